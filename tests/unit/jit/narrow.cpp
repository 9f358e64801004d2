// Integer, coded and 16-bit forms, on each instruction set, against the reference engine.
#include "graph/float_format.hpp"
#include "ops/arrays.hpp"
#include "ops/nibbles.hpp"
#include "support.hpp"

using namespace reweave;
using namespace reweave::test;

namespace {

constexpr int seeds = 36;

/// How weights are spread decides how many steps share a 16-bit sum, and what is left over.
enum class Spread : std::uint8_t { small, bell, any, extreme };

Tensor codes(Net& net, DType type, const Dims& shape, Spread spread = Spread::any) {
    const Int half = type == ops::i4 || type == ops::u4 ? 8 : 128;
    Dims values(fusion::product(shape));
    for (Int& value : values) {
        value = net.pick(-half, half - 1);
        if (spread == Spread::extreme)
            value = value < -half / 2 ? -half : half - 1;
        else if (spread != Spread::any && net.pick(0, 2000) > 0)
            value = (value + net.pick(-half, half - 1)) / (spread == Spread::small ? 24 : 4);
        value += type == DType::u8 || type == ops::u4 ? half : 0;
    }
    return ops::cast(Tensor::from_ints(DType::i64, shape, values), type);
}

ValueId constant(Net& net, Tensor tensor) {
    return net.model.graph.add_constant(std::move(tensor));
}

DType byte_type(Net& net) {
    return net.pick(0, 1) == 0 ? DType::u8 : DType::i8;
}

/// Powers of two, so that no rounding can move a step of the next quantiser.
ValueId scales(Net& net, const Dims& shape, int exponent) {
    std::vector<double> values(fusion::product(shape));
    std::ranges::generate(values, [&] { return std::ldexp(1, exponent - static_cast<int>(net.pick(0, 1))); });
    return constant(net, Tensor::from_doubles(DType::f32, shape, values));
}

ValueId cast(Net& net, ValueId x, DType type) {
    return net.op("Cast", {x}, {{"to", static_cast<Int>(type)}});
}

/// Bytes of the whole range, from an input of floats.
ValueId byte_input(Net& net, const Sizes& shape, DType type) {
    const Tensor middle = Tensor::scalar(type, type == DType::u8 ? 128 : 0);
    return net.op("QuantizeLinear", {net.open_input(shape), scales(net, {}, -7), constant(net, middle)});
}

ValueId requantized(Net& net, ValueId x, int exponent) {
    const ValueId scale = scales(net, {}, exponent), zero = constant(net, codes(net, byte_type(net), {}, Spread::bell));
    return net.op("DequantizeLinear", {net.op("QuantizeLinear", {x, scale, zero}), scale, zero});
}

/// With open sizes for an odd seed, and with fixed ones for an even one.
Size maybe_open(int seed, int number, Int fixed) {
    return seed % 2 == 1 ? symbol(number) : fixed;
}

Profile compare(Net& net, int seed, const std::vector<Dims>& sizes, double tolerance = 1e-5) {
    const auto all = machines(1 + seed % 3);
    return compare_sizes(net, {all[seed / 2 % all.size()]}, sizes, tolerance);
}

} // namespace

TEST_CASE("integer products are exact, whatever the weights and the zero points") {

    for (int seed = 0; seed < seeds; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        const Int depth = net.pick(0, 2) == 0 ? net.pick(1, 70) : 32 * net.pick(1, 5), columns = net.pick(1, 70);
        const DType left = byte_type(net), right = byte_type(net);
        const Sizes shape{maybe_open(seed, 0, net.pick(1, 30)), depth};
        const auto spread = static_cast<Spread>(net.pick(0, 3));
        const ValueId weights = seed % 9 == 8 ? byte_input(net, {depth, columns}, right)
                                              : constant(net, codes(net, right, {depth, columns}, spread));
        const Tensor zeros = codes(net, right, net.pick(0, 1) == 0 ? Dims() : Dims{columns}, spread);
        const ValueId zero = byte_input(net, seed % 5 == 0 ? Sizes{shape[0]} : Sizes(), left);
        net.output(net.op("MatMulInteger", {byte_input(net, shape, left), weights, zero, constant(net, zeros)}));
        const Profile profile = compare(net, seed, {{1}, {3}, {17}, {0}});
        CHECK(has_method(profile, "int8 by int8") == (seed % 9 != 8));
    }
}

TEST_CASE("the smaller the weights, the more steps share a 16-bit sum") {
    if (fusion::host_machine().lanes < 8)
        return;
    for (const auto& [spread, method] : {std::pair{Spread::small, "by int8/"}, {Spread::extreme, "by int8"}}) {
        Net net;
        const Tensor weights = codes(net, DType::i8, {256, 64}, spread);
        net.output(net.op("MatMulInteger", {byte_input(net, {symbol(0), 256}, DType::u8), constant(net, weights)}));
        const fusion::Options options{fusion::host_machine(1, "avx2")};
        CHECK(has_method(compare_sizes(net, options, {{1}, {8}}), method));
        CHECK(Engine(net.model, options).context.weights.bytes() < weights.size() * 3 / 2);
    }
}

TEST_CASE("integer convolutions are exact: padded, strided, grouped and depthwise") {
    for (int seed = 0; seed < seeds; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        const Int groups = seed % 4 == 0 ? net.pick(2, 19) : 1, axes = net.pick(1, 2);
        const bool is_depthwise = seed % 8 == 0;
        const Int channels = is_depthwise ? 1 : std::array{1, 3, 6, 16, 32}[net.pick(0, 4)];
        Sizes shape{2, groups * channels};
        Dims filter{groups * (is_depthwise ? 1 : net.pick(1, 24)), channels}, pads, strides;
        for (Int axis = 0; axis < axes; ++axis) {
            shape.push_back(maybe_open(seed / 8 + seed, static_cast<int>(axis), net.pick(5, 14)));
            filter.push_back(net.pick(1, 3));
            strides.push_back(net.pick(1, 2));
            pads.insert(pads.end(), {net.pick(0, 1), net.pick(0, 1)});
        }
        const DType left = byte_type(net), right = byte_type(net);
        const auto spread = static_cast<Spread>(net.pick(0, 3));
        const ValueId weights = seed % 9 == 7 ? byte_input(net, fusion::sizes_of(filter), right)
                                              : constant(net, codes(net, right, filter, spread));
        const Tensor zeros = codes(net, right, net.pick(0, 1) == 0 ? Dims() : Dims{filter[0]}, spread);
        const ValueId zero = seed % 3 == 0 ? byte_input(net, {}, left) : constant(net, codes(net, left, {}));
        net.output(net.op("ConvInteger", {byte_input(net, shape, left), weights, zero, constant(net, zeros)},
                          {{"group", groups}, {"pads", pads}, {"strides", strides}}));
        compare(net, seed, {{3, 4}, {12, 21}});
    }
}

TEST_CASE("a network of quantised pairs runs on integers, with bytes between its layers") {
    for (int seed = 0; seed < 12; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        const auto weights = [&](const Dims& shape) {
            const ValueId bytes = constant(net, codes(net, DType::i8, shape, Spread::bell));
            return net.op("DequantizeLinear", {bytes, scales(net, {shape[0]}, -7)}, {{"axis", Int{0}}});
        };
        const auto layer = [&](ValueId x, const Dims& filter, Int groups) {
            const ValueId y = net.op("Conv", {x, weights(filter), scales(net, {filter[0]}, -3)},
                                     {{"pads", Dims(4, filter[2] / 2)}, {"group", groups}});
            return requantized(net, y, -5);
        };
        const ValueId image = requantized(net, net.open_input({maybe_open(seed, 0, 2), 3, 12, 10}), -6);
        const ValueId pooled = net.op("MaxPool", {layer(image, {16, 3, 3, 3}, 1)}, {{"kernel_shape", Dims{2, 2}}});
        const ValueId trunk = requantized(net, pooled, -5);
        const ValueId branch = layer(layer(layer(trunk, {24, 16, 1, 1}, 1), {24, 1, 3, 3}, 24), {16, 24, 1, 1}, 1);
        const ValueId flat = net.op("Flatten", {requantized(net, net.op("Add", {trunk, branch}), -4)});
        net.output(net.op("Gemm", {flat, weights({10, 16 * 11 * 9}), net.weights({10})}, {{"transB", Int{1}}}));
        const Profile profile = compare(net, seed, {{1}, {3}});
        for (const Profile::Kernel& kernel : profile.kernels)
            CHECK(kernel.method.find("tiled") <= kernel.method.find("int8 by int8"));
        CHECK(!has_method(profile, "winograd"));
    }
}

TEST_CASE("the dynamic and the operator forms run on integers") {
    for (int seed = 0; seed < 12; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        ir::Graph& graph = net.model.graph;
        const ValueId x = net.open_input({maybe_open(seed, 0, 2), 8, maybe_open(seed, 1, 9)});
        const ir::NodeId node =
            graph.add_node(ir::Op("DynamicQuantizeLinear"), {seed % 3 == 0 ? net.op("Abs", {x}) : x}, 3);
        ops::infer(graph, node);
        const std::vector<ValueId> parts = graph[node].outputs;
        const DType type = byte_type(net);
        const ValueId filter = constant(net, codes(net, type, {20, 8, 3})), scale = scales(net, {}, -7);
        const ValueId zero = constant(net, codes(net, type, {}, Spread::small));
        net.output(parts[1]);
        net.output(
            net.op("QLinearConv", {parts[0], scale, parts[2], filter, scales(net, {20}, -7), zero, scales(net, {}, -4),
                                   zero, constant(net, ops::cast(codes(net, DType::i8, {20}), DType::i32))}));
        net.output(
            net.op("QLinearMatMul", {net.op("Transpose", {parts[0]}, {{"perm", Dims{0, 2, 1}}}), scale, parts[2],
                                     constant(net, codes(net, type, {8, 5})), scale, zero, scales(net, {}, -5), zero}));
        CHECK(has_method(compare(net, seed, {{1, 3}, {3, 40}, {0, 5}}), "int8 by int8"));
    }
}

TEST_CASE("coded weights beside floats are widened in registers") {
    for (int seed = 0; seed < seeds; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        const DType type = std::array{ops::i4, ops::u4, DType::i8, DType::u8}[net.pick(0, 3)];
        const Int depth = net.pick(1, 130), columns = net.pick(2, 50), block = 8 * net.pick(0, 4),
                  turn = net.pick(0, 1);
        const auto turned = [&](Int a, Int b) { return turn == 0 ? Dims{a, b} : Dims{b, a}; };
        const Dims each = block > 0       ? turned(fusion::ceil_div(depth, block), columns)
                          : seed % 3 == 0 ? Dims()
                                          : Dims{columns};
        const ValueId weights = net.op("DequantizeLinear",
                                       {constant(net, codes(net, type, turned(depth, columns))),
                                        net.pick(0, 1) == 0 ? scales(net, each, -3) : net.weights(each),
                                        net.pick(0, 1) == 0 ? constant(net, codes(net, type, each)) : ValueId()},
                                       {{"axis", block > 0 ? turn : 1 - turn}, {"block_size", block}});
        const ValueId x = net.open_input({maybe_open(seed, 0, net.pick(1, 20)), depth});
        net.output(net.op("MatMul", {x, turn == 0 ? weights : net.op("Transpose", {weights})}));
        CHECK(has_method(compare(net, seed, {{1}, {2}, {15}}), " by f32"));
    }
}

TEST_CASE("a table of codes stays narrow, and only the rows that are looked up are dequantised") {
    for (const Int block : {0, 16, 24}) {
        Net net(block);
        const Tensor table = codes(net, DType::i8, {400, 64});
        const Dims each = block == 0 ? Dims{400} : Dims{400, fusion::ceil_div(64, block)};
        const ValueId rows = net.op(
            "DequantizeLinear", {constant(net, table), net.weights(each), constant(net, codes(net, DType::i8, each))},
            {{"axis", Int{block == 0 ? 0 : 1}}, {"block_size", block}});
        net.output(net.op("Gather", {rows, net.open_input({symbol(0), 3}, DType::i64)}));
        compare(net, 1, {{1}, {5}});
        CHECK(Engine(net.model, {fusion::host_machine(1)}).context.weights.bytes() < 2 * table.size());
    }
}

TEST_CASE("a model in 16-bit floats is compiled, and its weights stay narrow") {
    for (int seed = 0; seed < 12; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        const DType type = seed % 4 < 2 ? DType::f16 : DType::bf16;
        const auto weights = [&](const Dims& shape) { return constant(net, ops::cast(net.noise(shape, 0.2), type)); };
        const ValueId x = cast(net, net.open_input({maybe_open(seed, 0, 5), 48}), type);
        const ValueId hidden =
            net.op("Tanh", {net.op("Add", {net.op("MatMul", {x, weights({48, 64})}), weights({64})})});
        const ValueId normal = net.op("LayerNormalization", {hidden, weights({64})});
        const ValueId joined = net.op("Concat", {x, normal}, {{"axis", Int{1}}});
        net.output(net.op("Gemm", {joined, weights({30, 112})}, {{"transB", Int{1}}}));
        net.output(net.op("Transpose", {x}));
        const Profile profile = compare(net, seed, {{1}, {9}}, 4 * float_format(type).epsilon());
        CHECK((has_method(profile, to_string(type)) ||
               (type == DType::f16 && !machines(1)[seed / 2 % machines(1).size()].fma)));
    }
}

TEST_CASE("conversions to and from the narrow types round and saturate as the reference engine does") {
    std::vector<float> values{0.F,      -0.F,     65504,      65519.9F,     65520,        1e38F,        3.4e38F,
                              0x1p-24F, 0x1p-25F, 0x1.8p-24F, 0x1.ffcp-15F, 1 + 0x1p-11F, 1 + 0x3p-11F, 1 + 0x1p-8F,
                              255.9F,   128,      0.99F,      INFINITY,     NAN};
    for (const float value : std::vector(values))
        values.push_back(-value);
    for (const fusion::Machine& machine : machines(1)) {
        Net net;
        const ValueId x = net.input(Tensor::of({std::ssize(values)}, values));
        for (const DType type : {DType::f16, DType::bf16, DType::u8, DType::i8, DType::u16, DType::i16})
            net.output(cast(net, cast(net, x, type), DType::f32));
        require_close(Engine(net.model, {machine}).run(net.feeds), ops::evaluate(net.model.graph, net.feeds), 0);
    }
}

TEST_CASE("coded weights are held once, and serve when the model is compiled again") {
    for (const DType type : {DType::i8, DType::u8, ops::i4, DType::f16}) {
        INFO(to_string(type));
        Net net;
        const Dims shape{256, 128};
        const Tensor weights =
            type == DType::f16 ? ops::cast(net.noise(shape), type) : codes(net, type, shape, Spread::bell);
        const ValueId x = net.op("Add", {net.open_input({symbol(0), 256}), net.open_input({symbol(1), 256})});
        const ValueId w = constant(net, weights), zero = constant(net, Tensor::scalar(DType::u8, 128));
        if (type == DType::f16)
            net.output(net.op("MatMul", {cast(net, x, type), w}));
        else if (type == DType::u8)
            net.output(
                net.op("MatMulInteger", {net.op("QuantizeLinear", {x, scales(net, {}, -6), zero}), w, zero, zero}));
        else
            net.output(net.op("MatMul", {x, net.op("DequantizeLinear", {w, scales(net, {128}, 0)})}));
        Engine engine(net.model, {fusion::host_machine(1)});
        for (const Dims& sizes : {Dims{3, 3}, Dims{1, 4}}) {
            const std::vector<Tensor> feeds = net.feeds_for(sizes);
            require_close(engine.run(feeds), ops::evaluate(net.model.graph, feeds), type == DType::f16 ? 2e-3 : 1e-5);
            CHECK(engine.context.weights.bytes() < weights.bytes().size() * 3 / 2);
        }
        CHECK(engine.context.statistics.compilations == 2);
    }
}

TEST_CASE("MatMulNBits keeps its codes, and rounds its input to bytes only where the model allows it") {
    for (int seed = 0; seed < seeds; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        net.model.set_opset("com.microsoft", 1);
        const Int bits = seed % 6 == 5 ? 8 : 4, block = Int{16} << net.pick(0, 3), level = net.pick(0, 2) == 0 ? 0 : 4;
        const Int depth = net.pick(1, 300), columns = net.pick(1, 50), blocks = fusion::ceil_div(depth, block);
        const Int form = net.pick(0, 2);
        const ValueId zeros = form == 0 ? ValueId()
                              : form == 1
                                  ? constant(net, codes(net, DType::u8, {columns, fusion::ceil_div(blocks * bits, 8)}))
                                  : net.weights({columns, blocks}, 9);
        const ValueId x = net.open_input({2, maybe_open(seed, 0, net.pick(1, 30)), depth});
        net.output(ops::emit(
            net.model.graph, ir::Op("MatMulNBits", "com.microsoft"),
            {x, constant(net, codes(net, DType::u8, {columns, blocks, block * bits / 8})),
             seed % 4 < 2 ? scales(net, {columns, blocks}, -4) : net.weights({columns, blocks}, 0.1), zeros, ValueId(),
             net.weights({columns})},
            {{"K", depth}, {"N", columns}, {"bits", bits}, {"block_size", block}, {"accuracy_level", level}}));
        const bool rounds = level == 4 && bits == 4;
        const Profile profile = compare(net, seed, {{1}, {7}, {26}}, rounds ? 0.02 : 1e-5);
        CHECK(has_method(profile, rounds ? "int4 by int8" : " by f32"));
        CHECK(profile.kernels.back().flops >= static_cast<double>(2 * depth * columns));
    }
}

TEST_CASE("a quantised LSTM keeps its weights narrow") {
    for (int seed = 0; seed < 14; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        net.model.set_opset("com.microsoft", 1);
        const Int directions = net.pick(1, 2), depth = net.pick(1, 140), hidden = net.pick(17, 70);
        const bool fits_bytes = seed % 3 != 0;
        const DType type = fits_bytes ? DType::i8 : byte_type(net);
        const Dims each = net.pick(0, 1) == 0 ? Dims{directions} : Dims{directions, 4 * hidden};
        const auto weights = [&](Int rows) { return constant(net, codes(net, type, {directions, rows, 4 * hidden})); };
        const auto zeros = [&] {
            return constant(net, fits_bytes ? Tensor::zeros(type, each) : codes(net, type, each, Spread::extreme));
        };
        const ValueId given = net.open_input({maybe_open(seed, 0, 5), net.pick(1, 7), depth}), none;
        const ValueId x = seed % 4 < 2 ? given : net.op("Relu", {given});
        net.output(ops::emit(
            net.model.graph, ir::Op("DynamicQuantizeLSTM", "com.microsoft"),
            {x, weights(depth), weights(hidden), net.weights({directions, 8 * hidden}), none, none, none, none,
             scales(net, each, -10), zeros(), scales(net, each, -11), zeros()},
            {{"hidden_size", hidden}, {"direction", std::string(directions == 2 ? "bidirectional" : "reverse")}}));
        const Profile profile = compare(net, seed, {{1}, {6}}, 1e-4);
        CHECK(has_method(profile, fits_bytes ? " i8" : " bf16"));
        const auto walks = [](const Profile::Kernel& kernel) { return kernel.method.starts_with("recurrent"); };
        CHECK(std::ranges::find_if(profile.kernels, walks)->flops >=
              static_cast<double>(8 * hidden * (hidden + depth)));
    }
}

TEST_CASE("a quantised LSTM that has no kernel runs as its meaning") {
    Net net;
    net.model.set_opset("com.microsoft", 1);
    const ValueId none, scale = scales(net, {1}, -8), zero = constant(net, Tensor::zeros(DType::i8, {1}));
    const ValueId weights = constant(net, codes(net, DType::i8, {1, 4, 16}));
    net.output(ops::emit(
        net.model.graph, ir::Op("DynamicQuantizeLSTM", "com.microsoft"),
        {net.input(net.noise({3, 2, 4})), weights, weights, none, none, none, none, none, scale, zero, scale, zero},
        {{"hidden_size", Int{4}}, {"activations", std::vector<std::string>{"Sigmoid", "Softsign", "Tanh"}}}));
    require_close(Engine(net.model, {fusion::host_machine(1)}).run(net.feeds),
                  ops::evaluate(net.model.graph, net.feeds));
}

TEST_CASE("a requantisation keeps what its step cannot be folded into") {
    struct Case {
        double factor, step;
        Dims zeros;
    };
    for (const Case& each : {Case{0x1p-8, 0x1p-1, {}}, Case{0x1p-8, 0x1p-1, {12}}, Case{1e30, 1e-12, {}}}) {
        Net net;
        const ValueId sums = net.op(
            "MatMulInteger", {byte_input(net, {12, 8}, DType::u8), constant(net, codes(net, DType::i8, {8, 12}))});
        const auto number = [&](double value) { return constant(net, Tensor::scalar(DType::f32, value)); };
        const ValueId scaled = net.op("Mul", {cast(net, sums, DType::f32), number(each.factor)});
        net.output(net.op("QuantizeLinear",
                          {net.op("Add", {scaled, number(-each.factor * 0x1p13)}), number(each.step),
                           constant(net, codes(net, DType::u8, each.zeros))},
                          {{"axis", Int{0}}}));
        compare(net, 0, {{}}, 0);
    }
}

TEST_CASE("one model may code its weights in several ways") {
    Net net;
    ValueId x = net.open_input({symbol(0), 32});
    for (const Int block : {0, 16, 32}) {
        const ValueId scale = scales(net, block == 0 ? Dims{32} : Dims{32 / block, 32}, -9);
        const ValueId weights = net.op("DequantizeLinear", {constant(net, codes(net, DType::i8, {32, 32})), scale},
                                       {{"axis", Int{block == 0 ? 1 : 0}}, {"block_size", block}});
        x = net.op("MatMul", {x, weights});
    }
    net.output(x);
    CHECK(has_method(compare(net, 0, {{1}, {9}}), "int8 by f32"));
}
