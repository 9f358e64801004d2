#include "compiler/verify/values.hpp"

#include "graph/float_format.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reweave::verify {
namespace {

double hundredths(Random& random, std::int64_t low, std::int64_t high) {
    return static_cast<double>(random.between(low, high)) / 100;
}

double near_mentioned(const Palette& palette, Random& random) {
    const double number = palette.numbers[random.below(palette.numbers.size())];
    return random.pick({number, number, number, number, -number, number + 1, number - 1, number * 1.25, number * 0.75,
                        number * 4, number * -4});
}

double awkward_float(DType type, double sign, const Palette& palette, Random& random) {
    if (!palette.numbers.empty() && random.below(3) == 0)
        if (const double number = near_mentioned(palette, random); !palette.real || std::abs(number) <= 60000)
            return number;
    if (palette.real || random.below(2) == 0)
        return sign * random.pick({0.0, 0.0, 1.0, 1.0, 0.5, 1.5, 2.0, 2.5, 6.0});
    const FloatFormat limits = float_format(type);
    return sign * random.pick({std::numeric_limits<double>::infinity(), std::numeric_limits<double>::quiet_NaN(),
                               limits.largest(), limits.largest() / 3, limits.smallest(), limits.smallest() * 3,
                               1 + limits.epsilon(), limits.epsilon() / 2, 2 / limits.epsilon(), 1e5, 1e-9});
}

double extreme_float(DType type, Random& random) {
    const FloatFormat limits = float_format(type);
    const double least_normal = limits.smallest() / limits.epsilon();
    return random.pick({limits.largest(), limits.largest() / 3, 2 * std::sqrt(limits.largest()), least_normal,
                        std::sqrt(least_normal) / 2, 1.0, 0.25});
}

/// Nearer 1 more often than not: most mistakes show long before a type's limits.
double random_scale(DType type, Random& random) {
    const int most = std::ilogb(float_format(type).largest()) - 3;
    const int reach = std::min(most, random.pick({12, 24, 48, most}));
    return std::ldexp(1.0, static_cast<int>(random.between(-reach, reach)));
}

double random_float(DType type, Style style, const Palette& palette, Random& random) {
    const double sign = random.pick({1.0, -1.0});
    switch (style) {
    case Style::whole: return static_cast<double>(random.between(-3, 3));
    case Style::scaled:
    case Style::rising:
    case Style::falling:
    case Style::ordinary: return sign * hundredths(random, 10, 400);
    case Style::positive: return hundredths(random, 25, 400);
    case Style::unit: return hundredths(random, -99, 99);
    case Style::tiny: return sign * hundredths(random, 10, 400) / 1000;
    case Style::large: return sign * hundredths(random, 100, 999) * random.pick({1.0, 10.0, 10.0, 100.0, 1000.0});
    case Style::extreme: return sign * extreme_float(type, random);
    case Style::mentioned: {
        const double number = palette.numbers.empty() ? sign : near_mentioned(palette, random);
        return std::abs(number) <= float_format(type).largest() ? number : sign;
    }
    case Style::awkward: break;
    }
    return awkward_float(type, sign, palette, random);
}

/// Wraps when it is stored in `type`.
std::int64_t awkward_integer(DType type, const Palette& palette, Random& random) {
    if (!palette.numbers.empty() && random.below(3) == 0)
        if (const double number = near_mentioned(palette, random); std::abs(number) < 0x1p62)
            return static_cast<std::int64_t>(number);
    if (random.below(4) == 0) // where a narrower type, or a float, gives out
        return random.pick({1, -1}) *
               ((std::int64_t{1} << random.pick({7, 8, 11, 15, 16, 24, 31, 32, 53})) + random.between(-1, 1));
    const std::uint64_t top = std::uint64_t{1} << (8 * size_of(type) - 1);
    return static_cast<std::int64_t>(random.pick<std::uint64_t>(
        {top, top - 1, top + 1, top / 2, top / 2 + 1, ~std::uint64_t{0}, 1, 2, 3, random.next(), random.below(3)}));
}

std::int64_t random_integer(DType type, Style style, const Palette& palette, Random& random) {
    if (type == DType::boolean)
        return random.between(0, 1);
    const std::int64_t sign = is_signed(type) ? random.pick({1, -1}) : 1;
    switch (style) {
    case Style::whole: return sign * random.between(0, 3);
    case Style::rising:
    case Style::falling:
    case Style::ordinary: return sign * random.between(1, 11);
    case Style::positive: return random.between(1, 7);
    case Style::unit:
    case Style::tiny: return random.between(0, 1);
    case Style::large: return sign * random.between(1, size_of(type) == 1 ? 127 : 30000);
    case Style::scaled: return sign * static_cast<std::int64_t>(random.next() >> random.between(1, 56));
    case Style::mentioned:
    case Style::extreme:
    case Style::awkward: break;
    }
    return awkward_integer(type, palette, random);
}

Tensor ramp(DType type, Tensor::Dims shape, bool rises, Random& random) {
    const auto count = static_cast<double>(element_count(shape));
    const double low = is_float(type) ? hundredths(random, -400, 50) : 0;
    const double span = is_float(type) ? hundredths(random, 100, 350)
                        : type == DType::boolean
                            ? 1
                            : std::min(count, std::ldexp(1.0, static_cast<int>(8 * size_of(type)) - 1) - 1);
    std::vector<double> values(element_count(shape));
    for (std::size_t i = 0; i < values.size(); ++i)
        values[rises ? i : values.size() - 1 - i] = low + span * static_cast<double>(i + 1) / count;
    return Tensor::from_doubles(type, std::move(shape), values);
}

} // namespace

OrdinaryRange ordinary_range(DType type) {
    return type == DType::f16 ? OrdinaryRange{0x1p-7, 8} : OrdinaryRange{0x1p-14, 10000};
}

Tensor random_tensor(DType type, Tensor::Dims shape, Style style, const Palette& palette, Random& random) {
    if (style == Style::rising || style == Style::falling)
        return ramp(type, std::move(shape), style == Style::rising, random);
    const std::size_t count = element_count(shape);
    if (is_float(type)) {
        double scale = style == Style::scaled ? random_scale(type, random) : 1;
        if (palette.real && size_of(type) == 2 && (style == Style::tiny || style == Style::large)) {
            scale = style == Style::large ? 2 : 1;
            style = Style::ordinary;
        }
        std::vector<double> reals(count);
        for (double& real : reals)
            real = scale * random_float(type, style, palette, random);
        return Tensor::from_doubles(type, std::move(shape), reals);
    }
    std::vector<std::int64_t> integers(count);
    for (std::int64_t& integer : integers)
        integer = random_integer(type, style, palette, random);
    return Tensor::from_ints(type, std::move(shape), integers);
}

Tensor random_constant(DType type, Tensor::Dims shape, bool positive, const Palette& palette, Choices& choices) {
    Style style = choices.pick({Style::whole, Style::ordinary, Style::ordinary, Style::ordinary, Style::positive,
                                Style::positive, Style::awkward, Style::awkward, Style::unit, Style::tiny});
    if (positive && !choices.one_in(8))
        style = Style::positive;
    const bool uniform = choices.one_in(8);
    Random random(mix(choices.key(), choices.below(1U << 16U)));
    if (uniform)
        return filled(random_tensor(type, {}, style, palette, random), std::move(shape));
    return random_tensor(type, std::move(shape), style, palette, random);
}

Tensor filled(const Tensor& source, Tensor::Dims shape) {
    Tensor tensor = Tensor::zeros(source.dtype(), std::move(shape));
    const std::span<const std::byte> element = source.bytes().first(size_of(source.dtype()));
    for (std::size_t i = 0; i < tensor.size(); ++i)
        std::ranges::copy(element, tensor.mutable_bytes().subspan(i * element.size()).begin());
    return tensor;
}

} // namespace reweave::verify
