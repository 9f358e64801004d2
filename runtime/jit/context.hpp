// What all the code of one session shares, and what one run carries along.
#pragma once

#include "fusion/prepare.hpp"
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
    /// Inputs may have other shapes than they are declared with.
    bool shapes_are_hints = false;
    ThreadPool pool;
    OutputPool outputs;

    /// Held while compiling. It guards what follows.
    std::mutex compiling;
    WeightStore weights;
    Statistics statistics;
    /// If set, sees each plan before its code is made, and may throw.
    std::function<void(const fusion::PlannedGraph&)> vet;
};

struct Call {
    ops::Context reference;
    Profile* profile = nullptr;
    /// If set, gives the memory for an output of this shape, or null. A result that lies elsewhere was not written
    /// there.
    std::function<std::byte*(std::size_t output, const Tensor::Dims& shape)> place = {};
};

} // namespace reweave::jit
