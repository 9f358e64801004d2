// Measuring a model's values on samples. `name_results` must have run. Bodies are not looked into.
#pragma once

#include "graph/model.hpp"
#include "tools/convert/flow.hpp"
#include "tools/convert/samples.hpp"

namespace reweave::converting {

struct Quantisation {
    enum class Ranges : std::uint8_t { minmax, percentile, least_error };
    Ranges ranges = Ranges::minmax;
    double percentile = 99.99;
    /// Activations are `i8` around zero, in place of `u8` with a zero point.
    bool symmetric = false;
    /// Weights reach ±127, in place of ±64.
    bool full_range = false;
};

/// The tables of the rules, as JSON.
struct Calibration {
    /// For `std.int8`. A value that no one step suits has no range, and so stays in floats.
    std::string ranges;
    /// For `std.smooth`.
    std::string scales, smoothed_ranges;
};

/// Runs each sample once, and once more if a value is smoothed.
Calibration calibrate(const ir::Model& model, const Samples& samples, const Quantisation& how,
                      const Progress& progress);

/// The largest magnitude of each `f32` input and result.
ByName<double> measure_magnitudes(const ir::Model& model, const Samples& samples, const Progress& progress);

} // namespace reweave::converting
