// What kind of operator something is, and what it costs.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// How output elements depend on input elements, weakest first.
enum class Mapping : std::uint8_t { one_to_one, one_to_many, many_to_many, opaque };

struct Traits {
    /// `opaque` for control flow, sequences, and operators that Reweave does not know.
    Mapping mapping = Mapping::opaque;
    /// One output element from the same position of each input, after broadcasting.
    bool elementwise = false;
    /// Elementwise with one input.
    bool unary = false;
    /// `Transpose`, `Reshape`, `Flatten`, `Squeeze`, `Unsqueeze`.
    bool layout = false;
    /// The `Reduce*` operators.
    bool reduce = false;
    /// Keeps the elements and their order: `Identity`, and `layout` apart from `Transpose`.
    bool reshape = false;
};

/// Constant time.
const Traits& traits(ir::Op op);

/// The shapes of the outputs depend on the data of this input and later ones, and of no others.
std::size_t first_sizing_input(ir::Op op);

/// Whether the outputs are only copies of elements of the inputs.
bool only_moves(ir::Op op);

/// Whether equal inputs always give equal outputs. Not so for random and unknown operators, nor for
/// bodies and functions that hold one; such a node is never merged, folded or duplicated.
bool is_pure(const ir::Graph& graph, ir::NodeId node);

struct Cost {
    double flops = 0;
    /// Read and written, if nothing is fused.
    double bytes = 0;
};

/// A symbolic dimension counts as a fixed, typical size. An input that is left out is null.
Cost cost(ir::Op op, const ir::Attributes& attributes, std::span<const ir::Facts* const> inputs,
          std::span<const ir::Facts* const> outputs);
Cost cost(const ir::Graph& graph, ir::NodeId node);

} // namespace reweave::ops
