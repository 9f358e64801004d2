#include "tools/convert/histogram.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace reweave::converting {
namespace {

constexpr unsigned dropped_bits = 18;
/// Magnitudes outside 2^-24 to 2^24 fall into the outermost bins.
constexpr std::uint32_t first_key = (127U - 24) * 32, keys = 48 * 32;

double edge(std::uint32_t bin) {
    return bin == 0      ? 0
           : bin == keys ? std::numeric_limits<double>::infinity()
                         : std::bit_cast<float>((first_key + bin) << dropped_bits);
}

} // namespace

void Extent::add(std::span<const float> numbers) {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    float low = infinity, high = -infinity;
    bool has_nan = false;
    for (const float x : numbers) {
        low = x < low ? x : low;
        high = x > high ? x : high;
        has_nan |= std::isnan(x);
    }
    min = std::min<double>(min, has_nan ? -infinity : low);
    max = std::max<double>(max, has_nan ? infinity : high);
}

bool Extent::is_finite() const {
    return std::isfinite(min) && std::isfinite(max);
}

double Extent::reach() const {
    return std::max({0.0, -min, max});
}

double Extent::span(bool symmetric) const {
    return symmetric ? 2 * reach() : std::max(max, 0.0) - std::min(min, 0.0);
}

void Histogram::add(std::span<const float> numbers) {
    counts_.resize(std::size_t{2} * keys);
    for (const float x : numbers) {
        const auto bits = std::bit_cast<std::uint32_t>(x);
        const std::uint32_t key = std::clamp((bits & 0x7FFFFFFFU) >> dropped_bits, first_key, first_key + keys - 1);
        ++counts_[(bits >> 31U) * keys + key - first_key];
    }
}

std::vector<Histogram::Bin> Histogram::bins(Extent whole) const {
    std::vector<Bin> found;
    const auto note = [&](std::uint64_t count, double low, double high) {
        if (count > 0)
            found.push_back({std::max(low, whole.min), std::min(high, whole.max), static_cast<double>(count)});
    };
    for (std::uint32_t bin = keys; !counts_.empty() && bin-- > 0;)
        note(counts_[keys + bin], -edge(bin + 1), -edge(bin));
    for (std::uint32_t bin = 0; !counts_.empty() && bin < keys; ++bin)
        note(counts_[bin], edge(bin), edge(bin + 1));
    return found;
}

Extent Histogram::percentile(Extent whole, double percent) const {
    const std::vector<Bin> all = bins(whole);
    double total = 0;
    for (const Bin& bin : all)
        total += bin.count;
    const double tail = total * (100 - percent) / 100;
    Extent inner = whole;
    double below = 0;
    for (const Bin& bin : all) {
        if (below <= tail)
            inner.min = bin.low;
        if (total - below > tail)
            inner.max = bin.high;
        below += bin.count;
    }
    return inner.span(false) > 1e-6 * whole.span(false) ? inner : whole; // a sparse value is all tail
}

Extent Histogram::least_error(Extent whole, bool symmetric) const {
    const std::vector<Bin> all = bins(whole);
    const auto error = [&](Extent range) {
        const double step = range.span(symmetric) / 255;
        if (symmetric)
            range = {-range.reach(), range.reach()};
        double total = 0;
        for (const Bin& bin : all) {
            const double x = (bin.low + bin.high) / 2;
            const double beyond = std::max({0.0, range.min - x, x - range.max});
            total += bin.count * (beyond * beyond + std::min(x * x, step * step / 12));
        }
        return total;
    };
    Extent best{std::min(whole.min, 0.0), std::max(whole.max, 0.0)};
    double least = error(best);
    // The ends move inwards together, and then one at a time, by 2% a try.
    for (const Extent factors : {Extent{0.98, 0.98}, Extent{0.98, 1}, Extent{1, 0.98}}) {
        Extent range = best;
        for (int tries = 0; tries < 128; ++tries) {
            range = {range.min * factors.min, range.max * factors.max};
            const double found = error(range);
            if (found > 2 * least)
                break;
            if (found < least) {
                least = found;
                best = range;
            }
        }
    }
    return best;
}

} // namespace reweave::converting
