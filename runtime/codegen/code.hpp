// The function of one stage, as generated.
#pragma once

#include "fusion/plan.hpp"

namespace reweave::codegen {

/// Takes its pointers and a `fusion::Block`. Gives 0, or the number of a failure.
using KernelFunction = int (*)(void* const*, std::int64_t, std::int64_t, std::int64_t, std::int64_t);

// The places of a function's pointers; its inputs follow these.
constexpr std::size_t output_slot = 0, scratch_slot = 1, weights_slot = 2, remainders_slot = 3, numbers_slot = 4,
                      first_input_slot = 5;
// The places of its numbers: the rounds of a recurrence that it is to do, then its sizes.
constexpr std::size_t first_round_number = 0, end_round_number = 1, first_size_number = 2;

struct Failure {
    ir::NodeId node;
    std::string cause;
};

struct StageCode {
    std::string module;
    /// The anchor's further results are among them.
    std::vector<fusion::TensorId> inputs;
    /// Numbered for this function alone, so that equal layers share their code.
    fusion::Sizes sizes;
    /// Private to the calling thread: so many bytes, and so many more for each line of a call.
    fusion::Size scratch_bytes = 0, scratch_per_line = 0;
    /// From number 1.
    std::vector<Failure> failures;
};

/// For each stage of a kernel; none for what runs outside the kernels.
std::vector<StageCode> generate(const fusion::Plan& plan, const fusion::FusionGroup& group);
/// The modules of all kernels, each after a comment that numbers it as `plan` does.
std::string listing(const fusion::Plan& plan);

} // namespace reweave::codegen
