// The generated kernels against the reference engine.
#include "layers.hpp"
#include "support.hpp"

#include "tests/seeds.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>

using namespace reweave;
using namespace reweave::test;

namespace {

/// Twice, so that a kernel that relies on fresh memory shows.
Profile compare(const Net& net, const fusion::Options& options, const std::vector<Tensor>& expected) {
    INFO(options.machine.isa << ", " << options.machine.threads << " threads, fusion " << to_string(options.fusion));
    Engine engine(net.model, options);
    Profile trace;
    require_close(engine.run(net.feeds, &trace), expected);
    require_close(engine.run(net.feeds), expected);
    return trace;
}

/// In each fusion scheme; `turn` rotates the widths and the numbers of threads. Small caches make
/// small tensors take the paths of large ones.
void compare_schemes(const Net& net, std::size_t turn) {
    const std::vector<Tensor> expected = ops::evaluate(net.model.graph, net.feeds);
    for (const Fusion fusion : {Fusion::full, Fusion::classic, Fusion::none}) {
        const auto all = machines(1 + static_cast<int>(turn % 3));
        fusion::Machine machine = all[turn / 3 % all.size()];
        machine.l2 = turn % 5 < 3 ? 24 << 10 : machine.l2;
        compare(net, {machine, fusion}, expected);
        turn += 4;
    }
}

Int any_axis(Net& net, const Dims& shape) {
    return net.pick(0, static_cast<Int>(shape.size()) - 1);
}

/// An earlier value of the same shape, or weights that broadcast.
ValueId partner(Net& net, const std::vector<ValueId>& earlier, Dims shape) {
    for (const ValueId value : earlier)
        if (net.shape(value) == shape && net.pick(0, 2) > 0)
            return value;
    for (Int& size : shape)
        size = net.pick(0, 1) == 0 ? 1 : size;
    return net.weights(shape);
}

ValueId random_movement(Net& net, ValueId x, const std::vector<ValueId>& earlier) {
    Dims shape = net.shape(x);
    const Int axis = any_axis(net, shape), other = any_axis(net, shape), size = shape[axis];
    switch (net.pick(0, 5)) {
    case 0: {
        Dims perm = fusion::iota(shape.size());
        std::swap(perm[axis], perm[other]);
        return net.op("Transpose", {x}, {{"perm", perm}});
    }
    case 1: std::swap(shape[axis], shape[other]); return net.op("Reshape", {x, net.list(shape)});
    case 2: {
        const Int step = net.pick(0, 2) == 0 ? -net.pick(1, 2) : net.pick(1, 2);
        const Int start = step > 0 ? net.pick(0, size / 2) : size - 1;
        return net.op("Slice", {x, net.list({start}), net.list({step * 1000}), net.list({axis}), net.list({step})});
    }
    case 3: {
        const bool reflects = size > 3 && net.pick(0, 2) == 0;
        const Dims pads{net.pick(size > 1 && !reflects ? -1 : 0, 3), net.pick(0, 3)};
        return net.op("Pad", {x, net.list(pads), net.weights({}), net.list({axis})},
                      {{"mode", std::string(reflects ? "reflect" : "constant")}});
    }
    case 4: {
        Dims indices(net.pick(1, 19));
        for (Int& index : indices)
            index = net.pick(-size, size - 1);
        return net.op("Gather", {x, net.input(Tensor::list(indices))}, {{"axis", axis}});
    }
    default: {
        const ValueId second = partner(net, earlier, shape);
        return net.op("Concat", {net.shape(second) == shape ? second : net.input(shape), x}, {{"axis", axis}});
    }
    }
}

ValueId random_heavy(Net& net, ValueId x) {
    const Dims shape = net.shape(x);
    const Int axis = any_axis(net, shape);
    switch (net.pick(0, 5)) {
    case 0: return net.op(net.pick(0, 1) == 0 ? "ReduceMean" : "ReduceMax", {x, net.list({axis})});
    case 1: return net.op("Sub", {x, net.op("ReduceMean", {x, net.list({axis})})});
    case 2: return net.op(net.pick(0, 1) == 0 ? "Softmax" : "LogSoftmax", {x}, {{"axis", axis}});
    case 3: return net.op("LayerNormalization", {x, net.weights({shape.back()})}, {{"epsilon", 0.1F}});
    case 4: return net.op("MatMul", {x, net.weights({shape.back(), net.pick(1, 70)}, 0.3)});
    default: {
        Dims right = shape;
        right[right.size() - 2] = shape.back();
        right.back() = net.pick(1, 37);
        right[0] = right.size() > 2 && net.pick(0, 1) == 0 ? 1 : right[0];
        return net.op("MatMul", {x, net.pick(0, 2) == 0 ? net.weights(right) : net.input(right)});
    }
    }
}

ValueId random_elementwise(Net& net, ValueId x, const std::vector<ValueId>& earlier) {
    constexpr std::array unary{"Relu", "Tanh", "Sigmoid", "Erf", "Abs", "Neg", "HardSwish"};
    constexpr std::array binary{"Add", "Sub", "Mul", "Max"};
    if (net.pick(0, 1) == 0)
        return net.op(unary.at(net.pick(0, unary.size() - 1)), {x});
    return net.op(binary.at(net.pick(0, binary.size() - 1)), {x, partner(net, earlier, net.shape(x))});
}

} // namespace

TEST_CASE("random graphs of odd sizes agree with the reference engine") {
    for (const std::size_t seed : testing::seeds(24)) {
        INFO("seed " << seed);
        Net net(seed);
        Dims shape(net.pick(2, 4));
        for (Int& size : shape)
            size = net.pick(1, 6);
        shape[any_axis(net, shape)] = net.pick(0, 2) == 0 ? 32 : net.pick(7, 41);
        std::vector<ValueId> values{net.input(shape)};
        for (int step = 0; step < 7 && fusion::product(net.shape(values.back())) < 20000; ++step) {
            const ValueId x = values.back();
            const Int kind = net.pick(0, 4);
            values.push_back(kind < 2   ? random_elementwise(net, x, values)
                             : kind < 4 ? random_movement(net, x, values)
                                        : random_heavy(net, x));
            if (net.pick(0, 9) == 0)
                net.output(x);
        }
        net.output(values.back());
        compare_schemes(net, seed);
    }
}

TEST_CASE("random convolutional networks agree with the reference engine") {
    for (const std::size_t seed : testing::seeds(12)) {
        INFO("seed " << seed);
        Net net(1000 + seed);
        const std::size_t axes = seed % 6 == 4 ? 1 : seed % 6 == 5 ? 3 : 2;
        Dims shape{net.pick(1, 2), net.pick(1, 20)};
        for (std::size_t axis = 0; axis < axes; ++axis)
            shape.push_back(net.pick(2, axes == 3 ? 5 : 19));
        std::vector<ValueId> values{net.input(shape)};
        for (int step = 0; step < 3; ++step) {
            values.push_back(random_layer(net, values.back()));
            if (net.pick(0, 1) == 0)
                values.push_back(random_elementwise(net, values.back(), values));
        }
        net.output(values.back());
        compare_schemes(net, seed);
    }
}

TEST_CASE("Winograd in a chain of bands is right at every width, and exact numerics turn it off") {
    Net net;
    const ValueId wide = net.op("Relu", {net.conv(net.input({1, 24, 23, 18}), 37, {3, 3})});
    net.output(net.op("MaxPool", {wide}, {{"kernel_shape", Dims{3, 3}}, {"strides", Dims{2, 2}}}));
    const std::vector<Tensor> expected = ops::evaluate(net.model.graph, net.feeds);
    const auto uses_winograd = [](const Profile& profile) { return has_method(profile, "winograd"); };
    for (const fusion::Machine& machine : machines(3))
        CHECK(uses_winograd(compare(net, {machine}, expected)));
    CHECK_FALSE(uses_winograd(compare(net, {fusion::host_machine(2), Fusion::full, Numerics::exact}, expected)));
}

TEST_CASE("a deep sum is taken in passes") {
    Net net;
    net.output(net.op("Relu", {net.op("MatMul", {net.input({3, 23, 120}), net.weights({120, 77})})}));
    net.output(net.conv(net.input({2, 12, 9, 13}), 50, {3, 3}, 2));
    const std::vector<Tensor> expected = ops::evaluate(net.model.graph, net.feeds);
    for (fusion::Machine machine : machines(2)) {
        machine.l2 = 32 << 10;
        compare(net, {machine}, expected);
    }
}

TEST_CASE("taps that meet only padding are left out") {
    Net net;
    const ValueId image = net.input({2, 40, 9, 21});
    for (const Int dilation : {1, 4, 8, 12, 25})
        net.output(net.conv(image, 19, {3, 3}, dilation == 4 ? 2 : 1, 1, dilation));
    net.output(net.conv(image, 20, {5, 4}, 1, 2, 5));
    net.output(net.conv(net.input({1, 64, 30}), 24, {41}));
    for (const Dims& pads : {Dims{7, 0, 0, 30}, Dims{0, 30, 7, 0}, Dims{20, 20, 20, 20}})
        net.output(
            net.op("Conv", {image, net.weights({7, 40, 2, 3}, 0.1)}, {{"pads", pads}, {"dilations", Dims{11, 22}}}));
    const std::vector<Tensor> expected = ops::evaluate(net.model.graph, net.feeds);
    compare(net, {fusion::host_machine(1)}, expected);
    for (fusion::Machine machine : machines(2)) {
        machine.l2 = 128 << 10; // so that the sums are taken in passes
        compare(net, {machine}, expected);
    }
}

TEST_CASE("the vector approximations are accurate to a few units in the last place, everywhere") {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    std::vector<float> points{0,     infinity, -infinity, std::nanf(""), 1e-30F, -1e-12F,
                              3e38F, -3e38F,   88.7F,     88.8F,         -100};
    for (int step = -4000; step <= 4000; ++step)
        points.push_back(static_cast<float>(step * std::abs(step)) / 190001);
    for (const char* name : {"Exp", "Tanh", "Erf", "Sigmoid", "Log", "Sin", "Cos", "Atan"}) {
        const double least = std::string_view(name) == "Sigmoid" ? std::numeric_limits<float>::min() : 2e-45;
        Net net;
        net.output(net.op(name, {net.input(Tensor::of({static_cast<Int>(points.size())}, points))}));
        const Tensor want = ops::evaluate(net.model.graph, net.feeds)[0];
        for (const fusion::Machine& machine : machines(1)) {
            const Tensor got = Engine(net.model, {machine}).run(net.feeds)[0];
            for (std::size_t i = 0; i < points.size(); ++i) {
                const double a = got.double_at(i), b = want.double_at(i);
                if (std::isfinite(b) ? !(std::abs(a - b) <= 6e-7 * std::abs(b) + least)
                                     : a != b && std::isnan(a) != std::isnan(b))
                    FAIL(name << "(" << points[i] << ") is " << a << ", not " << b << ", on " << machine.isa);
            }
        }
    }
}

TEST_CASE("a power follows C at every special value, and is exact where the result is") {
    constexpr float infinity = std::numeric_limits<float>::infinity();
    const std::vector<float> points{0,  -0.0F, 1,   -1,     2,     -2,     3,        -3,        0.5F,         -0.5F,
                                    10, 7.25F, 127, 1e-40F, 3e38F, -3e38F, infinity, -infinity, std::nanf("")};
    const auto count = std::ssize(points);
    Net net;
    net.output(net.op("Pow", {net.input(Tensor::of({count, 1}, points)), net.input(Tensor::of({count}, points))}));
    for (const fusion::Machine& machine : machines(1)) {
        const Tensor got = Engine(net.model, {machine}).run(net.feeds)[0];
        for (Int i = 0; i < count * count; ++i) {
            const auto want = static_cast<float>(std::pow<double, double>(points[i / count], points[i % count]));
            const auto actual = static_cast<float>(got.double_at(i));
            if (std::isnan(want) ? !std::isnan(actual) : actual != want || std::signbit(actual) != std::signbit(want))
                FAIL(points[i / count] << " to the " << points[i % count] << " is " << actual << ", not " << want);
        }
    }
}

TEST_CASE("integers, bools and doubles are compiled, and exact") {
    const Dims values{
        0, 1, -1, 2, -7, 100, -128, 127, std::numeric_limits<Int>::min(), std::numeric_limits<Int>::max(), 1 << 20};
    for (const DType type : {DType::i8, DType::u8, DType::i32, DType::u32, DType::i64, DType::u64}) {
        INFO(to_string(type));
        Net net;
        const ValueId x =
            net.op("Cast", {net.input(Tensor::list(values).reshaped({11, 1}))}, {{"to", static_cast<Int>(type)}});
        const ValueId y = net.input(Tensor::from_ints(type, {5}, Dims{1, 3, is_signed(type) ? -2 : 2, 127, 5}));
        const ValueId choice = net.op("Where", {net.op("Less", {x, y}), net.op("Div", {x, y}), net.op("Mod", {x, y})});
        net.output(choice);
        net.output(net.op("Not", {net.op("GreaterOrEqual", {net.op("Max", {x, y}), net.op("Mul", {x, y})})}));
        net.output(net.op("Sqrt", {net.op("Cast", {choice}, {{"to", static_cast<Int>(DType::f64)}})}));
        CHECK(compare(net, {fusion::host_machine(1)}, ops::evaluate(net.model.graph, net.feeds)).interpreted.empty());
    }
}
