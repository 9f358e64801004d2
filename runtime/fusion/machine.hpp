// What the planner and the code generator need to know of the processor.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reweave::fusion {

/// How four products of bytes are summed.
enum class Dot : std::uint8_t {
    plain, ///< by ordinary multiplications
    pairs, ///< two at a time, into 16 bits that saturate: `vpmaddubsw`
    quads  ///< in one instruction, into 32 bits: VNNI
};

struct Machine {
    /// `sse`, `avx2`, `avx512` or `neon`.
    std::string isa = "sse";
    /// Floats in a vector register, and how many such registers there are.
    std::int64_t lanes = 4, registers = 16;
    bool fma = false;
    Dot dot = Dot::plain;
    /// The kernels are planned and packed for this machine, but spelt in AVX2's instructions.
    bool is_simulated = false;
    /// Bytes of data cache that one core has to itself.
    std::int64_t l1 = 32 << 10, l2 = 512 << 10;
    std::int64_t threads = 1;
};

/// This machine, on `threads` threads (0 for one a core). `isa`, or else `$REWEAVE_ISA`, narrows
/// the vectors and leaves out VNNI; `neon` on x86 gives only its width and register count. Throws
/// `Error` if the processor cannot run it. `simulated-avx512`, `simulated-avx512-vnni` and `simulated-avx2-vnni`
/// need only AVX2.
Machine host_machine(int threads = 0, std::string_view isa = {});

} // namespace reweave::fusion
