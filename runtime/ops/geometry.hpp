// Where the windows of a convolution or a pooling lie, for code that does not evaluate it here.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ops {

/// One entry for each spatial axis. A transposed convolution's pads are cut from its result.
struct Geometry {
    ir::Ints kernel, strides, dilations;
    std::vector<ir::Dim> before, after;
};

/// Of a `Conv`, a `ConvTranspose` or a pooling whose result has this shape. Nothing unless the kernel's sizes are
/// numbers.
std::optional<Geometry> geometry(const ir::Graph& graph, const ir::Node& node, std::span<const ir::Dim> result);

/// Whether the node is a pooling whose only window may be longer than this axis of its padded input.
/// The result then has one element there, which the inferred expression does not say.
bool may_overhang(const ir::Graph& graph, const ir::Node& node, std::size_t axis);

} // namespace reweave::ops
