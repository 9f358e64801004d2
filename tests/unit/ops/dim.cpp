// Symbolic integers against plain ones.
#include "graph/dim_bounds.hpp"

#include <reweave/error.hpp>

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

namespace reweave::ir {
namespace {

constexpr std::size_t points = 12;

/// An expression, and what plain arithmetic makes of it at each point.
struct Sample {
    Dim dim;
    std::array<std::int64_t, points> values{};
};

class Generator {
  public:
    Generator() {
        for (const char* name : {"a", "b", "c"}) {
            Sample& symbol = symbols_.emplace_back(Sample{Dim::symbol(name)});
            for (std::int64_t& value : symbol.values)
                value = pick(2) == 0 ? pick(3) : pick(20);
        }
    }

    Sample expression(int depth) {
        if (depth == 0 || pick(5) == 0)
            return pick(2) == 0 ? symbols_[pick(3)] : number(pick(13) - 4);
        const std::int64_t kind = pick(7);
        Sample x = expression(depth - 1);
        const Sample y = kind == 5 ? number(pick(6) + 1) : expression(depth - 1);
        if (kind == 6 && std::ranges::count(y.values, 0) > 0)
            return x;
        x.dim = apply(kind, x.dim, y.dim);
        for (std::size_t i = 0; i < points; ++i) {
            const std::int64_t a = x.values[i];
            const std::int64_t b = y.values[i];
            const auto quotient =
                kind < 5 ? 0 : std::llround(std::floor(static_cast<double>(a) / static_cast<double>(b)));
            x.values[i] = kind < 5 ? std::array{a + b, a - b, a * b, std::min(a, b), std::max(a, b)}[kind] : quotient;
        }
        return x;
    }

    [[nodiscard]] Dim at(const Dim& dim, std::size_t point) const {
        return substitute(dim, [&](std::string_view name) { return Dim(symbols_[name[0] - 'a'].values[point]); });
    }

  private:
    std::int64_t pick(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }

    static Sample number(std::int64_t value) {
        Sample sample{value};
        sample.values.fill(value);
        return sample;
    }

    static Dim apply(std::int64_t kind, const Dim& a, const Dim& b) {
        switch (kind) {
        case 0: return a + b;
        case 1: return a - b;
        case 2: return a * b;
        case 3: return min(a, b);
        case 4: return max(a, b);
        default: return floor_div(a, b);
        }
    }

    std::mt19937 random_{7};
    std::vector<Sample> symbols_;
};

TEST_CASE("Whatever is derived from symbolic integers holds of the numbers") {
    Generator generator;
    for (int round = 0; round < 1500; ++round) {
        const Sample x = generator.expression(3);
        const Sample y = generator.expression(2);
        const DimBounds range = bounds(x.dim);
        const std::optional<bool> less = is_less(x.dim, y.dim);
        const std::optional<bool> equal = is_equal(x.dim, y.dim);
        const std::optional<Dim> quotient = exact_div(x.dim, y.dim);
        const std::optional<Dim> both = broadcast(x.dim, y.dim);
        const bool vanishes = zero_implies_zero(x.dim, y.dim);
        bool holds = true;
        for (std::size_t i = 0; i < points; ++i) {
            const std::int64_t a = x.values[i];
            const std::int64_t b = y.values[i];
            holds &= has_unknown(x.dim) || generator.at(x.dim, i) == a;
            holds &= range.low <= static_cast<double>(a) && static_cast<double>(a) <= range.high;
            holds &= less.value_or(a < b) == (a < b) && equal.value_or(a == b) == (a == b);
            holds &= !quotient || generator.at(*quotient, i) * b == a;
            holds &= !vanishes || a != 0 || b == 0;
            if (a >= 0 && b >= 0 && (a == b || a == 1 || b == 1))
                holds &= both && generator.at(*both, i) == (a == 1 ? b : a);
        }
        INFO(to_string(x.dim) + " and " + to_string(y.dim));
        REQUIRE(holds);
    }
}

TEST_CASE("Equal expressions have one normal form") {
    const Dim a = Dim::symbol("a");
    const Dim b = Dim::symbol("b");
    CHECK((a + b) * (a - b) == a * a - b * b);
    CHECK(exact_div(a * a - b * b, a + b) == a - b);
    CHECK(floor_div(floor_div(a, 2), 3) == floor_div(a, 6));
    CHECK(floor_div(a - 1, 2) + 1 == floor_div(2 * a + 2, 4));
    CHECK(min(min(a, 512), a) == min(512, a));
    CHECK(broadcast(*broadcast(a, b), a) == broadcast(b, a));
    CHECK(to_string(a * 2 + 1) == "2*a + 1");
    CHECK(Dim::unknown(1) == Dim::unknown(1));
    CHECK(Dim::unknown(1) != Dim::unknown(2));
}

TEST_CASE("What overflows or grows too long becomes an unknown of any sign") {
    const Dim largest = std::numeric_limits<std::int64_t>::max();
    CHECK(is_arbitrary(largest + 1));
    CHECK(is_arbitrary(floor_div(-1 - largest, -1)));
    CHECK(!is_less(largest * -2, 0).has_value());
    Dim power = Dim::symbol("a") + Dim::symbol("b");
    for (int i = 0; i < 100; ++i)
        power = power * power + 1;
    CHECK(has_unknown(power));
    CHECK_THROWS_AS(floor_div(power, 0), TypeError);
}

} // namespace
} // namespace reweave::ir
