// From modules of LLVM IR to functions that can be called.
#pragma once

#include "codegen/code.hpp"
#include "jit/thread_pool.hpp"

namespace reweave::jit {

using codegen::KernelFunction;

struct CompiledCode {
    /// One for each module.
    std::vector<KernelFunction> functions;
    /// Keeps them in memory.
    std::shared_ptr<void> owner;
};

/// Equal modules are compiled once, those in the cache on disk not at all, the rest on all threads.
CompiledCode compile(const std::vector<std::string_view>& modules, const fusion::Machine& machine, ThreadPool& pool);

} // namespace reweave::jit
