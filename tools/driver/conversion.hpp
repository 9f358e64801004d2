// What `convert` does between loading and saving.
#pragma once

#include "tools/compare/gates.hpp"
#include "tools/compare/summary.hpp"
#include "tools/convert/convert.hpp"
#include "tools/driver/assumptions.hpp"
#include "tools/driver/samples.hpp"

namespace reweave::driver {

/// The flags of the same names. In `conversion`, the least cosine and the way to take ranges are set from these.
struct ConvertRequest {
    converting::Conversion conversion;
    shapes::Request shapes;
    tools::Samples calibrate, inputs;
    /// Empty, or one of `range_methods()`.
    std::string ranges;
    std::optional<double> percentile;
    bool check = false;
    comparing::Gates gates;
};

/// In the order of `Quantisation::Ranges`.
const std::vector<std::string>& range_methods();

struct ConvertResult {
    converting::Converted converted;
    comparing::Summary before, after;
    Assumptions assumptions;
    /// If a check was asked for.
    std::optional<comparing::Comparison> comparison;
};

/// Why the flags do not go together; empty if they do.
std::string usage_fault(const ConvertRequest& request);

/// Throws `Error` if the check or a gate fails.
ConvertResult convert_model(ir::Model& model, std::span<const matching::Compiled> own, const ConvertRequest& request);

} // namespace reweave::driver
