// What the lowering of one operator works with.
//
// A convolution's result is a transposed view of a channels-last tensor. The operators after it
// work on that tensor and put the view back, so it sinks until it meets its inverse.
#pragma once

#include "fusion/lower.hpp"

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
    [[nodiscard]] Sizes shape(std::size_t input) const { return program[in(input)].shape; }
    [[nodiscard]] DType type(std::size_t input = 0) const { return program[in(input)].dtype; }
    /// Unset if the input is left out or is not a constant.
    [[nodiscard]] Tensor constant(std::size_t input) const;
    /// The elements of a small integer input, if sizes decide them.
    [[nodiscard]] std::optional<Sizes> elements(std::size_t input) const;
    /// The attribute as written, or its default.
    [[nodiscard]] float real(std::string_view name) const;
    [[nodiscard]] Sizes result_shape(std::size_t output = 0) const;
    [[nodiscard]] DType result_type() const { return graph_[node.outputs[0]].facts.dtype; }
    [[nodiscard]] bool is_used(std::size_t output) const { return graph_[node.outputs[output]].is_used(); }
    /// Whether no output but the first is used.
    [[nodiscard]] bool has_one_result() const;
    /// The attribute `axis`, counted from the front of the first input.
    [[nodiscard]] Int axis(Int fallback) const;

    TensorId number(double value, DType type) { return program.constant(Tensor::scalar(type, value)); }
    /// 0, 1, .. along `axis` of a tensor of this `shape`, to be broadcast along the others.
    TensorId positions(const Sizes& shape, std::size_t axis);
    /// The order in which the axes of `tensor` lie in memory, if a layout view hides it.
    [[nodiscard]] Dims order_of(TensorId tensor) const;
    /// The order of the first input of the result's rank that has one.
    [[nodiscard]] Dims common_order() const;
    /// `tensor` at the rank of `order`, with its axes in that order.
    TensorId reorder(TensorId tensor, const Dims& order);
    /// `tensor` under another spelling of its shape, in the order that it has.
    TensorId fit(TensorId tensor, const Sizes& shape);
    /// Later readers of an input read `tensor`, which has the same elements.
    void replace(std::size_t input, TensorId tensor) { values_[node.input(input).index] = tensor; }
    /// Gives an output, which may have any shape of the right size. Always true.
    bool give(TensorId tensor, std::size_t output = 0);
    /// The same, from a tensor whose axes are in `order`.
    bool give_from(TensorId tensor, const Dims& order, std::size_t output = 0);

    const ir::NodeId id;
    const ir::Node& node;
    const ir::Attributes& attributes;
    const Options& options;
    Program& program;
    /// Whether a rounding error in the result could flip a comparison or an integer.
    bool is_read_exactly = false;

  private:
    const ir::Graph& graph_;
    std::vector<TensorId>& values_;
};

/// False leaves the node to the reference engine; what was added is then dropped.
using Lowerer = bool (*)(Lowering&);
struct LowererEntry {
    LowererEntry(Lowerer lower, std::uint8_t sizes = 0, std::uint8_t plain = 0) // NOLINT(google-explicit-constructor)
        : lower(lower), sizes(sizes), plain(plain) {}

    Lowerer lower;
    /// Bit i: input i may hold sizes that are no numbers; it is plain data. Any other that decides the
    /// result's shape must be a constant.
    std::uint8_t sizes, plain;
};
/// By name, with its domain in front unless that is the standard one.
using Lowerers = std::map<std::string_view, LowererEntry>;

void add_elementwise(Lowerers& table);
void add_movement(Lowerers& table);
void add_indexing(Lowerers& table);
void add_reductions(Lowerers& table);
void add_products(Lowerers& table);
void add_coded(Lowerers& table);
void add_quantizers(Lowerers& table);
void add_windows(Lowerers& table);
void add_attention(Lowerers& table);
void add_recurrent(Lowerers& table);
void add_einsum(Lowerers& table);

/// The shape of a value, with the symbols that sizing gave it.
const Sizes& declared_shape(const ir::Graph& graph, ir::ValueId value);
/// ONNX's `Gather`.
TensorId take(Program& program, TensorId data, Int axis, TensorId indices);
/// `shape` with the axis `axis` replaced by `middle`.
Sizes replace_axis(Sizes shape, Int axis, const Sizes& middle);
inline Int from_front(Int axis, std::size_t rank) {
    return axis < 0 ? axis + static_cast<Int>(rank) : axis;
}
/// The product of matrices; the axes before the last two are broadcast.
TensorId multiply(Program& program, TensorId a, TensorId b);

} // namespace reweave::fusion
