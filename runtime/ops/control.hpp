// The operators with bodies: If, Loop, Scan and SequenceMap. Private to this folder.
#pragma once

#include "ops/definition.hpp"

namespace reweave::ops {

/// The facts of the node's outputs; sets those inside its bodies. `depth` bodies enclose the node.
std::vector<Facts> infer_control(ir::Graph& graph, ir::NodeId node, int depth);

/// Infers a body. It may never run, so a node that is ill-typed there only has unknown results.
void infer_body(ir::Graph& body, int depth);
/// The facts of the outputs of a function's body on these inputs. `seed` keys its own unknowns.
std::vector<Facts> infer_function(const ir::Graph& body, std::span<const Facts* const> inputs, std::uint64_t seed,
                                  int depth);
/// An input past the end of `inputs` is left out.
std::vector<Datum> evaluate_body(const ir::Graph& body, std::span<const Datum> inputs, std::span<const Datum> captures,
                                 const Context& context, const Observer& observe = {});

/// Throws `TypeError` if the node has no such body, or the body has other numbers of values.
std::size_t body_index(const ir::Node& node, std::string_view name, std::size_t inputs, std::size_t outputs);

/// How the inputs and outputs of a Scan divide up, with its lists filled in.
struct ScanLayout {
    explicit ScanLayout(const ir::Node& node);

    std::size_t states;
    Ints input_axes, input_directions, output_axes, output_directions;
};

} // namespace reweave::ops
