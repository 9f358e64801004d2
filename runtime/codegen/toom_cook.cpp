#include "codegen/toom_cook.hpp"

#include <array>

namespace reweave::codegen {
namespace {

// Small, and exact in binary. The last point of every transform is at infinity.
constexpr std::array<double, 9> points{0, 1, -1, 2, -2, 0.5, -0.5, 0.75, -0.75};

/// The product of (x - p) over the first `count` points but `skipped`, lowest power first.
std::vector<double> with_roots(std::size_t count, std::size_t skipped) {
    std::vector<double> coefficients(count + 1);
    coefficients[0] = 1;
    for (std::size_t point = 0; point < count; ++point)
        for (std::size_t power = count + 1; point != skipped && power-- > 0;)
            coefficients[power] = (power > 0 ? coefficients[power - 1] : 0) - points.at(point) * coefficients[power];
    return coefficients;
}

} // namespace

// Filtering is the transpose of multiplying polynomials, which is evaluation at the points,
// a product at each, and Lagrange's interpolation.
ToomCook toom_cook(std::int64_t outputs, std::int64_t taps) {
    const auto finite = static_cast<std::size_t>(outputs + taps - 2);
    ToomCook result{{},
                    ToomCook::Matrix(finite + 1, std::vector<double>(taps)),
                    ToomCook::Matrix(outputs, std::vector<double>(finite + 1))};
    for (std::size_t point = 0; point < finite; ++point) {
        result.input.push_back(with_roots(finite, point));
        double scale = 1;
        for (std::size_t other = 0; other < finite; ++other)
            scale *= other == point ? 1 : points.at(point) - points.at(other);
        double power = 1;
        for (std::int64_t i = 0; i < outputs || i < taps; ++i) {
            if (i < taps)
                result.filter[point][i] = power / scale;
            if (i < outputs)
                result.output[i][point] = power;
            power *= points.at(point);
        }
    }
    result.input.push_back(with_roots(finite, finite));
    result.filter[finite].back() = 1;
    result.output.back()[finite] = 1;
    return result;
}

} // namespace reweave::codegen
