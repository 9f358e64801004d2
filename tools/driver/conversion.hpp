// What `convert` does between loading and saving.
#pragma once

#include "tools/compare/gates.hpp"
#include "tools/compare/summary.hpp"
#include "tools/convert/convert.hpp"
#include "tools/driver/assumptions.hpp"

namespace reweave::driver {

/// The flags of the same names. `conversion.min_cosine` is taken from the gates.
struct ConvertRequest {
    converting::Conversion conversion;
    shapes::Request shapes;
    std::string calibrate, inputs;
    bool check = false;
    comparing::Gates gates;
};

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
