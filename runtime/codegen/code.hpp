// The function of one stage, as generated.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::codegen {

/// Takes its pointers and a `fusion::Block`. Gives 0, or the number of a failure.
using KernelFunction = int (*)(void* const*, std::int64_t, std::int64_t, std::int64_t, std::int64_t);

// The places of a function's pointers; its inputs follow these.
constexpr std::size_t output_slot = 0, scratch_slot = 1, weights_slot = 2, first_input_slot = 3;

struct Failure {
    ir::NodeId node;
    std::string cause;
};

struct StageCode {
    std::string module;
    std::vector<fusion::TensorId> inputs;
    /// Private to the calling thread.
    std::int64_t scratch_bytes = 0;
    /// From number 1.
    std::vector<Failure> failures;
};

/// If `banded`, the stage's lines are exact parts of its result; otherwise a stage without
/// natural lines may share its work among them as it likes.
StageCode generate(const fusion::Plan& plan, const fusion::Stage& stage, bool banded);

} // namespace reweave::codegen
