// A program as text, one primitive to a line.
#pragma once

#include "fusion/program.hpp"

namespace reweave::fusion {

/// Its guards, its primitives ("t3: f32[n0, 8] = matmul(t1, t2)"), and its outputs.
std::string to_string(const Program& program);

} // namespace reweave::fusion
