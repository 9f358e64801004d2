// What `compare` does once its files are loaded.
#pragma once

#include "io/sizes.hpp"
#include "match/compiled.hpp"
#include "tools/compare/gates.hpp"
#include "tools/compare/layers.hpp"
#include "tools/driver/samples.hpp"

namespace reweave::driver {

/// The flags of the same names.
struct CompareRequest {
    tools::Samples inputs;
    io::Sizes sizes;
    comparing::Gates gates;
    bool layers = false;
    converting::Progress progress;
};

struct CompareResult {
    comparing::Comparison comparison;
    /// If they were asked for: each with its worst error on any sample, worst first.
    std::optional<std::vector<comparing::LayerError>> layers;
};

/// `rules` declare the models' `extern op`s. That the models differ is a result.
CompareResult compare_pair(ir::Model first, ir::Model second, std::span<const matching::Compiled> rules,
                           const CompareRequest& request);

} // namespace reweave::driver
