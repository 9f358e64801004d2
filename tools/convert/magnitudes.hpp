// Which nodes need `f32` because a number that they read or make may not fit in `f16`.
//
// Inputs and the results of learned layers are taken to be of moderate size. From there an estimate is carried
// forwards: a square, a sum or a mask's constant makes it large, and it stays so until something bounds it, such as a
// `Softmax`, a division by a norm, or the next learned layer. At most four sweeps, since a loop's state comes back.
#pragma once

#include "tools/convert/flow.hpp"

namespace reweave::converting {

/// The largest magnitude that is trusted to `f16`. Two such numbers still have a finite sum.
inline constexpr double half_limit = 32000;

/// The reason for each such node, by `key_of`. `measured` has the largest magnitudes that samples gave.
ByName<std::string> find_misfits(const ir::Graph& graph, const ByName<double>& measured);

} // namespace reweave::converting
