// The algebra of coordinates, against integers.
#include "support.hpp"

#include "fusion/index.hpp"

using namespace reweave;
using namespace reweave::test;
using fusion::Index;
using fusion::IndexSpace;

namespace {

/// The variables are the first atoms, and have the values `at`.
Int value_of(const IndexSpace& space, const Index& index, const Dims& at) {
    Int sum = index.constant.value();
    for (const auto& [number, scale] : index.terms) {
        const IndexSpace::Atom& atom = space[number];
        if (atom.kind == IndexSpace::Atom::Kind::variable) {
            sum += scale.value() * at[number];
            continue;
        }
        const Int dividend = value_of(space, atom.dividend, at), quotient = floor_div(dividend, atom.divisor).value();
        sum += scale.value() *
               (atom.kind == IndexSpace::Atom::Kind::quotient ? quotient : dividend - quotient * atom.divisor.value());
    }
    return sum;
}

} // namespace

TEST_CASE("symbolic division equals integer division, and its bounds hold") {
    Net random;
    for (int round = 0; round < 300; ++round) {
        IndexSpace space;
        const Dims counts{random.pick(2, 6), random.pick(2, 6)};
        const Index x = space.variable(counts[0]), y = space.variable(counts[1]);
        const Index dividend = x * random.pick(-12, 24) + y * random.pick(-3, 4) + random.pick(-9, 9);
        const Int divisor = random.pick(1, 24);
        const auto [quotient, remainder] = space.divide(dividend, divisor);
        for (Int point = 0; point < counts[0] * counts[1]; ++point) {
            const Dims at{point / counts[1], point % counts[1]};
            const Int rest = value_of(space, remainder, at), whole = value_of(space, quotient, at);
            REQUIRE((rest >= 0 && rest < divisor && whole * divisor + rest == value_of(space, dividend, at)));
            REQUIRE_FALSE((space.is_below(quotient, whole) || space.is_at_least(quotient, whole + 1)));
        }
    }
}

TEST_CASE("splitting an index and joining it again cancels, at any size") {
    for (const Sizes& shape : {Sizes{3, 1, 5, 7}, Sizes{symbol(0), 4, symbol(1) + 2, symbol(0)}}) {
        IndexSpace space;
        const Index flat = space.variable(ir::product(shape));
        CHECK(space.dot(space.unflatten(flat, shape), fusion::dense_strides(shape)) == flat);
    }
}
