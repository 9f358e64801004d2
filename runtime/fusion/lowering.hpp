// What the lowering of one operator works with.
//
// A convolution's result is a transposed view of a channels-last tensor. The operators after it
// work on that tensor and put the view back, so it sinks until it meets its inverse.
#pragma once

#include "fusion/plan.hpp"

#include <map>

namespace reweave::fusion {

class Lowering {
  public:
    Lowering(const ir::Graph& graph, ir::NodeId node, const Options& options, Program& program,
             std::vector<TensorId>& values);

    [[nodiscard]] const ir::Graph& graph() const { return graph_; }
    [[nodiscard]] std::size_t input_count() const { return node.inputs().size(); }
    [[nodiscard]] bool has(std::size_t input) const { return static_cast<bool>(node.input(input)); }
    [[nodiscard]] TensorId in(std::size_t input) const { return values_[node.input(input).index]; }
    [[nodiscard]] Dims shape(std::size_t input) const { return program[in(input)].shape; }
    [[nodiscard]] DType type(std::size_t input = 0) const { return program[in(input)].dtype; }
    /// Unset if the input is left out or is not a constant.
    [[nodiscard]] Tensor constant(std::size_t input) const;
    [[nodiscard]] Dims result_shape(std::size_t output = 0) const;
    [[nodiscard]] DType result_type() const { return graph_[node.outputs[0]].facts.dtype; }
    [[nodiscard]] bool is_used(std::size_t output) const { return graph_[node.outputs[output]].is_used(); }
    /// Whether no output but the first is used.
    [[nodiscard]] bool has_one_result() const;
    /// The attribute `axis`, counted from the front of the first input.
    [[nodiscard]] Int axis(Int fallback) const;

    TensorId number(double value, DType type) { return program.constant(Tensor::scalar(type, value)); }
    /// 0, 1, .. along `axis` of a tensor of this `shape`, to be broadcast along the others.
    TensorId positions(const Dims& shape, std::size_t axis);
    /// The order in which the axes of `tensor` lie in memory, if a layout view hides it.
    [[nodiscard]] Dims order_of(TensorId tensor) const;
    /// The order of the first input of the result's rank that has one.
    [[nodiscard]] Dims common_order() const;
    /// `tensor` at the rank of `order`, with its axes in that order.
    TensorId reorder(TensorId tensor, const Dims& order);
    /// Gives an output, which may have any shape of the right size. Always true.
    bool give(TensorId tensor, std::size_t output = 0);
    /// The same, from a tensor whose axes are in `order`.
    bool give_from(TensorId tensor, const Dims& order, std::size_t output = 0);

    const ir::Node& node;
    const ir::Attributes& attributes;
    const Options& options;
    Program& program;

  private:
    const ir::Graph& graph_;
    std::vector<TensorId>& values_;
};

/// False leaves the node to the reference engine; what was added is then dropped.
using Lowerer = bool (*)(Lowering&);
using Lowerers = std::map<std::string_view, Lowerer>;

void add_elementwise(Lowerers& table);
void add_movement(Lowerers& table);
void add_many_to_many(Lowerers& table);
void add_attention(Lowerers& table);
void add_einsum(Lowerers& table);

/// The product of matrices; the axes before the last two are broadcast.
TensorId multiply(Program& program, TensorId a, TensorId b);

} // namespace reweave::fusion
