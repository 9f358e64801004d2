// What all the code of one session shares, and what one run carries along.
#pragma once

#include "graph/model.hpp"
#include "jit/output_pool.hpp"
#include "jit/weight_store.hpp"
#include "ops/evaluate.hpp"

#include <reweave/session.hpp>

namespace reweave::jit {

struct Context {
    explicit Context(const fusion::Options& options) : options(options), pool(options.machine.threads) {}

    fusion::Options options;
    std::int64_t ir_version = 0;
    std::vector<ir::Opset> opsets;
    ThreadPool pool;
    OutputPool outputs;

    /// Held while compiling. It guards what follows.
    std::mutex compiling;
    WeightStore weights;
    Statistics statistics;
};

struct Call {
    ops::Context reference;
    Profile* profile = nullptr;
};

} // namespace reweave::jit
