#include "fusion/machine.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <cstdlib>
#include <sched.h>
#include <unistd.h>

namespace reweave::fusion {
namespace {

std::string_view widest_isa() {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"))
        return "avx512";
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? "avx2" : "sse";
#else
    return "neon";
#endif
}

std::int64_t usable_cores() {
#ifdef __linux__
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        return CPU_COUNT(&allowed);
#endif
    return std::max<std::int64_t>(1, sysconf(_SC_NPROCESSORS_ONLN));
}

Machine with_isa(std::string_view isa) {
    const bool fma = widest_isa() != "sse";
    if (isa == "avx512")
        return {.isa = "avx512", .lanes = 16, .registers = 32, .fma = true};
    if (isa == "avx2")
        return {.isa = "avx2", .lanes = 8, .registers = 16, .fma = true};
    if (isa == "neon")
        return {.isa = "neon", .lanes = 4, .registers = 32, .fma = fma};
    if (isa != "sse")
        fail("unknown instruction set ", quote(isa), "; expected sse, avx2, avx512 or neon");
    return {};
}

} // namespace

Machine host_machine(int threads, std::string_view isa) {
    if (threads < 0 || threads > 1024)
        fail("the number of threads must be from 0 to 1024, not ", threads);
    if (const char* forced = std::getenv("REWEAVE_ISA"); isa.empty() && forced != nullptr)
        isa = forced;
    Machine machine = with_isa(isa.empty() ? widest_isa() : isa);
    if (machine.lanes > with_isa(widest_isa()).lanes)
        fail("this processor cannot run ", isa, "; its widest vectors are ", widest_isa());
    machine.threads = threads > 0 ? threads : usable_cores();
#ifdef _SC_LEVEL1_DCACHE_SIZE
    if (const long size = sysconf(_SC_LEVEL1_DCACHE_SIZE); size > 0)
        machine.l1 = size;
    if (const long size = sysconf(_SC_LEVEL2_CACHE_SIZE); size > 0)
        machine.l2 = size;
#endif
    return machine;
}

} // namespace reweave::fusion
