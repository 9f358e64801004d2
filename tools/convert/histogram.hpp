// What a value held on the samples, and the range to quantise it in.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace reweave::converting {

/// Empty while `min > max`. A NaN makes it infinite.
struct Extent {
    double min = std::numeric_limits<double>::infinity(), max = -std::numeric_limits<double>::infinity();

    void add(std::span<const float> numbers);
    [[nodiscard]] bool is_finite() const;
    /// The largest magnitude.
    [[nodiscard]] double reach() const;
    /// What the 255 steps must cover, which includes zero.
    [[nodiscard]] double span(bool symmetric) const;
};

/// Bins are the leading bits of the floats, 32 to an octave. So it needs no range in advance, and the order of the
/// samples does not matter.
class Histogram {
  public:
    void add(std::span<const float> numbers);

    /// Without the `100 - percent` per cent of the numbers at either end.
    [[nodiscard]] Extent percentile(Extent whole, double percent) const;
    /// The range in which rounding and clipping have the least squared error together.
    [[nodiscard]] Extent least_error(Extent whole, bool symmetric) const;

  private:
    struct Bin {
        double low, high, count;
    };
    /// Those that are not empty, ascending.
    [[nodiscard]] std::vector<Bin> bins(Extent whole) const;

    /// The negative numbers follow the others.
    std::vector<std::uint64_t> counts_;
};

} // namespace reweave::converting
