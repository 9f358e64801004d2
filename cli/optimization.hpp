// What `optimize` does between loading and saving. Shared by the command and Python.
#pragma once

#include "comparison.hpp"
#include "match/compiled.hpp"
#include "summary.hpp"

#include <reweave/report.hpp>

namespace reweave::cli {

/// The flags of the same names.
struct OptimizeRequest {
    std::vector<std::string> shapes, dims;
    std::string inputs;
    Options options;
    int opset = 0;
    bool no_std = false, check = false;
};

struct Optimization {
    Report report;
    Summary before, after;
    /// If a check was asked for.
    std::optional<Comparison> comparison;
};

/// Applies `own`, then the standard rules. Throws `Error` if the check fails.
Optimization optimize_model(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request);
Json to_json(const Optimization& done);

} // namespace reweave::cli
