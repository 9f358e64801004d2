// The reference engine: plain loops, one operator at a time. It folds constants, runs rare
// operators, and is the oracle for the generated kernels.
//
// Bad data (an index out of range, an integer division by zero) throws `Error`; an operator, type
// or attribute with no implementation throws `Unsupported`.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// A value at run time.
struct Datum {
    /// Unset for a sequence, for an empty optional, and for an input that is left out.
    Tensor tensor;
    std::shared_ptr<const std::vector<Tensor>> sequence;
};

/// What a node needs to know of the run that it is part of.
struct Context {
    /// Which part of its seed's stream a random operator draws from. A loop changes it for each trip.
    std::uint64_t stream = 0;
    /// Called before each node of a graph or a body, and for each trip. It may throw to end the run.
    const std::function<void()>* poll = nullptr;
    /// Makes it an `Error` to cast a float to an integer that cannot hold it. Runtimes differ there,
    /// so no such result may be put into a model.
    bool strict = false;

    /// For one trip of a loop.
    [[nodiscard]] Context trip(std::int64_t index) const;
};

/// An operator on tensors, with no bodies; an input that is left out is unset.
std::vector<Tensor> evaluate(ir::Op op, const ir::Attributes& attributes, std::span<const Tensor> inputs,
                             std::size_t outputs, const Context& context = {});

/// The same on tensors, sequences and optionals.
std::vector<Datum> evaluate(ir::Op op, const ir::Attributes& attributes, std::span<const Datum> inputs,
                            std::size_t outputs, const Context& context = {});

/// Runs the body of this number on its inputs and its captures.
using BodyRunner =
    std::function<std::vector<Datum>(std::size_t, std::span<const Datum>, std::span<const Datum>, const Context&)>;
/// An `If`, `Loop`, `Scan` or `SequenceMap`. Of its bodies it reads only the facts of the inputs and the outputs.
std::vector<Datum> evaluate_control(const ir::Node& node, std::span<const Datum> operands, const Context& context,
                                    const BodyRunner& run_body);

/// Any node, from one datum for each of its operands.
std::vector<Datum> evaluate(const ir::Graph& graph, ir::NodeId node, std::span<const Datum> operands,
                            const Context& context = {});

/// Sees each result of the outermost graph as it is computed.
using Observer = std::function<void(ir::ValueId, const Datum&)>;

/// A whole graph, from one tensor for each of its inputs. An error names the node.
std::vector<Tensor> evaluate(const ir::Graph& graph, std::span<const Tensor> inputs, const Observer& observe = {},
                             const Context& context = {});

/// Why `evaluate` would refuse the node, as far as its facts tell; nothing if it would not.
std::optional<std::string> why_unsupported(const ir::Graph& graph, ir::NodeId node);

} // namespace reweave::ops
