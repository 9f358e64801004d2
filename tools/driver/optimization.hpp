// What `optimize` does between loading and saving.
#pragma once

#include "match/compiled.hpp"
#include "tools/compare/gates.hpp"
#include "tools/compare/summary.hpp"
#include "tools/driver/assumptions.hpp"
#include "tools/driver/samples.hpp"
#include "tools/driver/unused.hpp"
#include "tools/view/trace.hpp"

#include <reweave/report.hpp>

namespace reweave::driver {

/// The flags of the same names.
struct OptimizeRequest {
    shapes::Request shapes;
    tools::Samples inputs;
    Options options;
    int opset = 0;
    bool no_std = false, check = false;
    comparing::Gates gates = {};
    std::vector<Expectation> expect = {};
    /// Empty, or one of `targets()`.
    std::string target = {};
    bool inline_functions = false;
};

/// The runtimes whose own operators a last phase can make.
const std::vector<std::string>& targets();

struct Optimization {
    Report report;
    comparing::Summary before, after;
    Assumptions assumptions;
    Unused unused;
    /// A sentence for each node that runtimes compute otherwise in the new opset.
    std::vector<std::string> warnings;
    /// If a check was asked for.
    std::optional<comparing::Comparison> comparison;
};

/// Why the flags do not go together; empty if they do.
std::string usage_fault(const OptimizeRequest& request);

/// Applies `own`, then the standard rules. Throws `Error` if the check or a gate fails.
Optimization optimize_model(ir::Model& model, std::span<const matching::Compiled> own, const OptimizeRequest& request);

/// Writes the page of `trace` and the model, or neither. An empty `page_path` leaves the page out. Gives the model's
/// bytes.
std::size_t save_with_page(const ir::Model& model, const std::optional<std::string>& path, const view::Trace& trace,
                           const std::string& page_path);

} // namespace reweave::driver
