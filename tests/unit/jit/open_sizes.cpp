// Random graphs that are compiled once and run at several sizes, against the reference engine.
#include "layers.hpp"
#include "support.hpp"

#include "tests/seeds.hpp"

using namespace reweave;
using namespace reweave::test;

namespace {

Int any_axis(Net& net, ValueId x) {
    return net.pick(0, std::ssize(net.dims(x)) - 1);
}

/// As exporters spell a size.
ValueId size_of_axis(Net& net, ValueId x, Int axis) {
    return net.op("Gather", {net.op("Shape", {x}), net.list({axis})});
}

ValueId reshaped(Net& net, ValueId x, const std::vector<ValueId>& sizes) {
    return net.op("Reshape", {x, net.op("Concat", sizes, {{"axis", Int{0}}})}, {{"allowzero", Int{1}}});
}

/// Exchanges the sizes of two axes, exchanges the axes themselves, or joins two.
ValueId random_layout(Net& net, ValueId x) {
    const Int rank = std::ssize(net.dims(x)), axis = any_axis(net, x), other = any_axis(net, x), kind = net.pick(0, 4);
    Dims order = fusion::iota(rank);
    std::swap(order[axis], order[other]);
    if (kind < 2)
        return net.op("Transpose", {x}, {{"perm", order}});
    std::vector<ValueId> sizes;
    for (const Int from : order)
        sizes.push_back(size_of_axis(net, x, from));
    if (kind == 4 && rank > 2 && axis > 0) {
        sizes[axis - 1] = net.op("Mul", {sizes[axis - 1], sizes[axis]});
        sizes.erase(sizes.begin() + axis);
    }
    return reshaped(net, x, sizes);
}

ValueId random_movement(Net& net, ValueId x) {
    const Int axis = any_axis(net, x);
    const ValueId axes = net.list({axis});
    switch (net.pick(0, 5)) {
    case 0:
        return net.op("Slice", {x, net.list({net.pick(-3, 2)}), net.list({1 << 30}), axes, net.list({net.pick(1, 3)})});
    case 1: return net.op("Slice", {x, net.list({-1}), net.list({-(1 << 30)}), axes, net.list({-net.pick(1, 2)})});
    case 2: return net.op("Pad", {x, net.list({net.pick(0, 3), net.pick(0, 3)}), net.weights({}), axes});
    case 3: return net.op("Concat", {net.op("Neg", {x}), x}, {{"axis", axis}});
    case 4: {
        const ValueId half = net.op("Div", {size_of_axis(net, x, axis), net.list({2})});
        return net.op("Slice", {x, half, net.list({1 << 30}), axes});
    }
    default: {
        Dims repeats(net.dims(x).size(), 1);
        repeats[axis] = 2;
        return net.op("Tile", {x, net.list(repeats)});
    }
    }
}

ValueId random_arithmetic(Net& net, ValueId x) {
    const Sizes shape = net.dims(x);
    const Int axis = any_axis(net, x);
    switch (net.pick(0, 7)) {
    case 0: return net.op("Sub", {x, net.op("ReduceSum", {x, net.list({axis})})});
    case 1: return net.op("Softmax", {x}, {{"axis", axis}});
    case 2: return net.op("Mul", {x, net.op("Tanh", {x})});
    case 3:
        return net.op("CumSum",
                      {x, net.model.graph.add_constant(Tensor::scalar(DType::i64, static_cast<double>(axis)))},
                      {{"reverse", net.pick(0, 1)}, {"exclusive", net.pick(0, 1)}});
    case 4: return net.op("Trilu", {x}, {{"upper", net.pick(0, 1)}});
    case 5: {
        Dims order = fusion::iota(shape.size());
        std::swap(order.back(), order[shape.size() - 2]);
        return net.op("Tanh", {net.op("MatMul", {x, net.op("Transpose", {x}, {{"perm", order}})})});
    }
    default:
        if (!shape.back().is_known() || shape.back() == 0)
            return net.op("Relu", {x});
        return net.op("MatMul", {x, net.weights({shape.back().value(), net.pick(1, 50)}, 0.3)});
    }
}

/// `turn` rotates the widths and the numbers of threads. Small caches make small tensors take the paths of large ones.
fusion::Options options_of(std::size_t turn) {
    const auto all = machines(1 + static_cast<int>(turn % 3));
    fusion::Machine machine = all[turn / 3 % all.size()];
    machine.l2 = turn % 5 < 3 ? 24 << 10 : machine.l2;
    return {machine};
}

} // namespace

TEST_CASE("a random graph is compiled once, and is right at every size, 0 and 1 included") {
    for (const std::size_t seed : testing::seeds(30)) {
        INFO("seed " << seed);
        Net net(seed);
        Sizes shape(net.pick(2, 3));
        for (Size& size : shape)
            size = net.pick(0, 2) == 0 ? Size(net.pick(1, 19)) : symbol(static_cast<int>(&size - shape.data()));
        ValueId x = net.open_input(shape);
        for (int step = 0; step < 5; ++step) {
            const Int kind = net.pick(0, 2);
            x = (kind == 0 ? random_layout : kind == 1 ? random_movement : random_arithmetic)(net, x);
        }
        net.output(x);
        compare_sizes(net, options_of(seed), {{3, 9, 5}, {1, 1, 1}, {17, 2, 8}, {2, 0, 3}, {0, 4, 0}, {3, 9, 5}}, 1e-3);
    }
}

TEST_CASE("a random convolutional network is compiled once, and is right for every image") {
    for (const std::size_t seed : testing::seeds(12)) {
        INFO("seed " << seed);
        Net net(2000 + seed);
        Sizes shape{symbol(0), net.pick(1, 20), symbol(1), symbol(2)};
        shape.resize(seed % 3 == 0 ? 3 : 4);
        ValueId x = net.open_input(shape);
        for (int step = 0; step < 3; ++step)
            x = net.op("Relu", {random_layer(net, x)});
        net.output(x);
        compare_sizes(net, options_of(seed), {{1, 13, 10}, {2, 4, 21}, {1, 3, 3}, {0, 5, 5}, {1, 30, 7}});
    }
}

TEST_CASE("a long chain of reshapes and transposes of a large image moves each element to its place") {
    for (const std::size_t seed : testing::seeds(4)) {
        INFO("seed " << seed);
        Net net(3000 + seed);
        const bool is_open = seed % 2 == 0;
        ValueId x = net.open_input(is_open ? Sizes{3, symbol(0), symbol(1)} : Sizes{1, 1080, 1920}, DType::i32);
        for (int step = 0; step < (is_open ? 24 : 6); ++step)
            x = random_layout(net, x);
        net.output(x);
        Engine engine(net.model, options_of(seed));
        for (const Dims& sizes : is_open ? std::vector<Dims>{{211, 307}, {6, 35}} : std::vector<Dims>{{}}) {
            const Dims numbers = net.feeds_for(sizes)[0].shape();
            const Tensor counting = Tensor::from_ints(DType::i32, numbers, fusion::iota(fusion::product(numbers)));
            REQUIRE(engine.run({&counting, 1})[0] == ops::evaluate(net.model.graph, {&counting, 1})[0]);
        }
    }
}
