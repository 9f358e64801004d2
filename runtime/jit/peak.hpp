// The limits that kernels are measured against.
#pragma once

#include "jit/executable.hpp"

namespace reweave::jit {

struct Peak {
    /// Of bare multiply-adds in registers.
    double gflops = 0;
    /// Of reading memory that is larger than the caches.
    double gigabytes_per_second = 0;
};

/// On all of the context's threads. Takes a few tenths of a second.
Peak measure_peak(Context& context);

} // namespace reweave::jit
