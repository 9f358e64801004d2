// The limits that kernels are measured against.
#pragma once

#include "jit/context.hpp"

namespace reweave::jit {

/// On all of the context's threads. Takes a few tenths of a second.
Peak measure_peak(Context& context);

} // namespace reweave::jit
