// What `plan` does once its files are loaded.
#pragma once

#include "fusion/summary.hpp"
#include "io/sizes.hpp"
#include "match/compiled.hpp"

namespace reweave::driver {

/// The flags of the same names.
struct PlanRequest {
    io::Sizes sizes;
    std::string fusion = "full";
    Numerics numerics = Numerics::rounding;
    /// 0 for one on each core.
    int threads = 0;
    /// Empty, "program" or "llvm".
    std::string emit = {};
};

struct PlanResult {
    std::vector<fusion::PlannedKernel> kernels;
    /// The operators that have plans of their own.
    std::vector<std::string> deferred;
    /// A sentence for each input with open sizes.
    std::vector<std::string> notes;
    /// What `emit` asked for, in place of the kernels.
    std::string listing;
};

/// `rules` declare the model's `extern op`s.
PlanResult plan_kernels(ir::Model model, std::span<const matching::Compiled> rules, const PlanRequest& request);

} // namespace reweave::driver
