#include "fusion/machine.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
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

bool has_vnni([[maybe_unused]] std::string_view isa) {
#ifdef __x86_64__
    return isa == "avx512" ? __builtin_cpu_supports("avx512vnni") : isa == "avx2" && __builtin_cpu_supports("avxvnni");
#else
    return false;
#endif
}

/// The cores that a control group's quota pays for: the least of its own and its ancestors'.
double quota_cores() {
    double cores = std::numeric_limits<double>::infinity();
    const auto read = [&](const std::string& quota_file, const std::string& period_file) {
        double quota = 0, period = 0;
        std::ifstream file(quota_file);
        file >> quota;
        if (period_file.empty())
            file >> period;
        else
            std::ifstream(period_file) >> period;
        cores = quota > 0 && period > 0 ? std::min(cores, quota / period) : cores;
    };
    std::ifstream groups("/proc/self/cgroup");
    for (std::string line; std::getline(groups, line);) { // "0::/a/b" in version 2, "4:cpu,cpuacct:/a/b" in version 1
        const std::size_t first = line.find(':'), second = line.find(':', first + 1);
        const std::string controllers = line.substr(first + 1, second - first - 1);
        for (std::filesystem::path group = line.substr(second + 1);; group = group.parent_path()) {
            const std::string folder = cat("/sys/fs/cgroup/", controllers, group.string());
            if (controllers.empty())
                read(folder + "/cpu.max", "");
            else if (cat(',', controllers, ',').find(",cpu,") != std::string::npos)
                read(folder + "/cpu.cfs_quota_us", folder + "/cpu.cfs_period_us");
            if (!group.has_relative_path())
                break;
        }
    }
    return cores;
}

std::int64_t usable_cores() {
    std::int64_t cores = std::max<std::int64_t>(1, sysconf(_SC_NPROCESSORS_ONLN));
#ifdef __linux__
    if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = CPU_COUNT(&allowed);
#endif
    return static_cast<std::int64_t>(std::min(static_cast<double>(cores), std::ceil(quota_cores())));
}

Machine with_isa(std::string_view isa) {
    const bool fma = widest_isa() != "sse";
    if (isa == "avx512")
        return {.isa = "avx512", .lanes = 16, .registers = 32, .fma = true, .dot = Dot::pairs};
    if (isa == "avx2")
        return {.isa = "avx2", .lanes = 8, .registers = 16, .fma = true, .dot = Dot::pairs};
    if (isa == "simulated-avx512" || isa == "simulated-avx512-vnni" || isa == "simulated-avx2-vnni") {
        Machine machine = with_isa(isa == "simulated-avx2-vnni" ? "avx2" : "avx512");
        machine.dot = isa.ends_with("vnni") ? Dot::quads : Dot::pairs;
        machine.is_simulated = true;
        return machine;
    }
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
    if ((machine.is_simulated ? with_isa("avx2") : machine).lanes > with_isa(widest_isa()).lanes)
        fail("this processor cannot run ", isa, "; its widest vectors are ", widest_isa());
    if (isa.empty() && has_vnni(machine.isa))
        machine.dot = Dot::quads;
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
