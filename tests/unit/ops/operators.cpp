// Symbolic inference, and the corners of evaluation that ONNX's node tests leave out.
#include "check.hpp"
#include "io/io.hpp"
#include "ops/defaults.hpp"
#include "ops/traits.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <limits>

namespace reweave {
namespace {

using Catch::Matchers::ContainsSubstring;
using ir::Ints;

constexpr std::int64_t largest = std::numeric_limits<std::int64_t>::max();

/// The last value that `nodes` make must be named `y`.
ir::Graph parse(std::string_view inputs, std::string_view nodes) {
    return io::parse_text(cat("<ir_version: 10, opset_import: [\"\" : 21]> g (", inputs, ") => (int64 size) {", nodes,
                              "\n size = Size(y) }"))
        .graph;
}

ir::ValueId result(const ir::Graph& graph) {
    return graph.producer(graph.outputs()[0].value)->input(0);
}

/// Runs the graph with many sizes for `n` and `m`, checking every fact. Unknowns print as "?".
std::string checked_shape(std::string_view inputs, std::string_view nodes) {
    const ir::Graph graph = parse(inputs, nodes);
    int runs = 0;
    for (std::int64_t sizes = 1; sizes < 36; ++sizes) {
        std::vector<Tensor> feeds;
        for (const ir::ValueId input : graph.inputs()) {
            Ints shape;
            for (const ir::Dim& dim : graph[input].facts.shape.dims())
                shape.push_back(dim.is_known() ? dim.value() : (dim.name() == "n" ? sizes % 6 : sizes / 6));
            const Ints values(element_count(shape), sizes % 3);
            feeds.push_back(Tensor::from_ints(graph[input].facts.dtype, shape, values));
        }
        try {
            testing::FactChecker().run(graph, feeds);
            ++runs;
        } catch (const TypeError&) { // NOLINT(bugprone-empty-catch): the graph rules these sizes out
        }
    }
    CHECK(runs >= 5);
    const ir::Shape& shape = graph[result(graph)].facts.shape;
    const auto spell = [](const ir::Dim& dim) { return has_unknown(dim) ? "?" : to_string(dim); };
    return shape.has_rank() ? join(shape.dims(), ", ", spell) : "..";
}

std::string list(std::string_view name, const Ints& values) {
    return cat(name, " = Constant <value_ints = ", list_text(values), "> ()\n");
}

std::string scalar(std::string_view name, std::int64_t value) {
    return cat(name, " = Constant <value_int = ", value, "> ()\n");
}

Tensor one(std::string_view op, const std::vector<Tensor>& inputs, const ir::Attributes& attributes = {}) {
    return ops::evaluate(ir::Op(op), attributes, inputs, 1)[0];
}

Tensor of(DType type, const Ints& values) {
    return Tensor::from_ints(type, {std::ssize(values)}, values);
}

TEST_CASE("A symbol may be 0 or 1 under broadcasting") {
    CHECK(checked_shape("float[n, 1] a, float[m] b", "y = Add(a, b)") == "n, m");
    CHECK(checked_shape("float[n] a, float[3] b", "y = Add(a, b)") == "3");
    CHECK(checked_shape("float[n] a, float[m] b", "y = Add(a, b)").starts_with("broadcast("));
    CHECK(checked_shape("float[n] a, float[4] table",
                        list("z", {0}) + "s = Shape(a) cut = Slice(table, z, s) y = Add(a, cut)") == "n");
}

TEST_CASE("Shape arithmetic resolves to the input's symbols") {
    CHECK(checked_shape("float[n, m, 6] x",
                        list("t", {2, 3}) + "s = Shape <end = 2> (x) c = Concat <axis = 0> (s, t) y = Reshape(x, c)") ==
          "n, m, 2, 3");
    CHECK(checked_shape("float[n, m, 6] x", list("t", {-1, 6}) + "s = Shape(x) f = Reshape(x, t) y = Reshape(f, s)") ==
          "n, m, 6");
    CHECK(checked_shape("float[n, m] x", scalar("one", 1) + scalar("two", 2) +
                                             "s = Shape(x) d = Gather(s, one) e = Mul(d, two) z = CastLike(one, d)"
                                             "y = Range(z, e, two)") == "m");
    CHECK(checked_shape("float[n, m] x, float[1, 1] a",
                        list("no", {-1}) + list("ones", {1, 1}) +
                            "s = Shape(x) e = Equal(s, no) w = Where(e, ones, s) y = Expand(a, w)") == "n, m");
    CHECK(checked_shape("float[n, 7] x", scalar("three", 3) + scalar("last", -1) +
                                             "s = SplitToSequence <axis = 1> (x, three) y = SequenceAt(s, last)") ==
          "n, 1");
}

TEST_CASE("A named dimension in the target of a Reshape is taken not to be 0") {
    const ir::Graph graph =
        parse("float[n, 4, m, 16] x", list("t", {-1}) + "s = Shape <start = 2> (x)"
                                                        "c = Concat <axis = 0> (t, s) y = Reshape(x, c)");
    CHECK(to_string(graph[result(graph)].facts.shape) == "[4*n, m, 16]");
}

TEST_CASE("Shape arithmetic claims nothing where a zero or a wrap could change it") {
    const std::string to_columns = list("t", {-1}) + "c = Concat <axis = 0> (t, s) y = Reshape(x, c)";
    CHECK(checked_shape("float[n, 4] x, float[m] a", "s = Shape(a)" + to_columns) == "?, ?");
    CHECK(checked_shape("float[n] a", "z = NonZero(a) x = Transpose(z) s = Shape <end = 1> (x)" + to_columns) ==
          "?, ?");
    CHECK(checked_shape("float[n] x", list("big", {std::int64_t{1} << 62U}) +
                                          "s = Shape(x) p = Mul(s, big) q = Div(p, big) r = Abs(q)"
                                          "y = ConstantOfShape(r)") == "?");
    CHECK(checked_shape("float[n] x", list("three", {3}) + list("two", {2}) +
                                          "s = Shape(x) d = Sub(s, three) q = Div(d, two) r = Abs(q)"
                                          "y = ConstantOfShape(r)") == "?");
    CHECK(checked_shape("float[n] a, float[n] b", "c = Neg(b) d = Exp(c) p = NonZero(a) y = NonZero(d)") == "1, ?");
}

TEST_CASE("Slices and windows have the right size for every length") {
    for (const std::int64_t start : Ints{-largest, -2, 0, 3, largest})
        for (const std::int64_t end : Ints{-largest, -1, 2})
            for (const std::int64_t step : {-2, -1, 1, 3})
                CHECK(checked_shape("float[n] x", list("s", {start}) + list("e", {end}) + list("a", {0}) +
                                                      list("t", {step}) + "y = Slice(x, s, e, a, t)") != "?");
    CHECK(checked_shape("float[n] x",
                        list("s", {-1}) + list("e", {-largest}) + list("a", {0}) + "y = Slice(x, s, e, a, s)") == "n");
    CHECK(checked_shape("float[1, 1, n] x",
                        "y = MaxPool <kernel_shape = [2], strides = [3], pads = [1, 1], ceil_mode = 1> (x)") !=
          "1, 1, ?");
    CHECK(checked_shape("float[1, 1, n] x",
                        "y = AveragePool <kernel_shape = [3], strides = [2], auto_pad = \"SAME_UPPER\"> (x)") ==
          "1, 1, floor((n + 1)/2)");
}

TEST_CASE("Only what holds in every iteration and branch leaves a body") {
    const std::string loop = "y, all = Loop(trips, , x) <body = b (int64 i, bool c, float[n, 2] v) => (d, w, each) {"
                             "d = Identity(c) each = NonZero(x) ";
    CHECK(checked_shape("float[n, 2] x, int64 trips", loop + "w = Relu(v) }>") == "n, 2");
    CHECK(checked_shape("float[n, 2] x, int64 trips", loop + "w = Concat <axis = 0> (v, x) }>") == "?, 2");
    CHECK(checked_shape("float[n, 2] x, int64 trips", loop + list("z", {0}) + "w = Unsqueeze(v, z) }>") == "..");
    CHECK(checked_shape("float[n, 2] x, bool c",
                        "y = If(c) <then_branch = a () => (p) { p = Relu(x) },"
                        "else_branch = b () => (q) { q = Concat <axis = 1> (x, x) }>") == "n, ?");
}

TEST_CASE("Nodes that ONNX rules out are type errors") {
    CHECK_THROWS_WITH(parse("float[2] a, int64[2] b", "y = Add(a, b)"), ContainsSubstring("f32 and i64"));
    CHECK_THROWS_WITH(parse("float[2] a, float[3] b", "y = Add(a, b)"), ContainsSubstring("do not broadcast"));
    CHECK_THROWS_WITH(parse("int64[2] a", "y = Sqrt(a)"), ContainsSubstring("cannot be i64"));
    CHECK_THROWS_WITH(parse("float[6] a", list("s", {4, -1}) + "y = Reshape(a, s)"),
                      ContainsSubstring("cannot reshape"));
    CHECK_THROWS_WITH(parse("float[1, 3, 5] x, float[2, 4, 3] w", "y = Conv(x, w)"), ContainsSubstring("3 channels"));
}

TEST_CASE("Integers are exact, wrap, and never raise a signal") {
    CHECK(one("Add", {of(DType::i64, {largest, largest - 2}), of(DType::i64, {1})}).to_ints() ==
          Ints{-largest - 1, largest - 1});
    CHECK(one("Div", {of(DType::i64, {-largest - 1, -7}), of(DType::i64, {-1, 2})}).to_ints() ==
          Ints{-largest - 1, -3});
    CHECK(one("Mod", {of(DType::i64, {-largest - 1, -7}), of(DType::i64, {-1, 2})}).to_ints() == Ints{0, 1});
    CHECK(one("Div", {of(DType::u64, {-1}), of(DType::u64, {2})}).to_ints() == Ints{largest});
    CHECK(one("Pow", {of(DType::i64, {3}), of(DType::i64, {39})}).to_ints() == Ints{4052555153018976267});
    CHECK(one("Mul", {of(DType::i8, {100}), of(DType::i8, {2})}).to_ints() == Ints{-56});
    CHECK(one("BitShift", {of(DType::u8, {255}), of(DType::u8, {1, 200})}, {{"direction", "LEFT"}}).to_ints() ==
          Ints{254, 0});
    CHECK_THROWS_WITH(one("Div", {of(DType::i32, {1}), of(DType::i32, {0})}), ContainsSubstring("division by zero"));
}

TEST_CASE("Bad data is an error") {
    const Tensor pair = of(DType::f32, {1, 2});
    CHECK_THROWS_WITH(one("Gather", {pair, of(DType::i64, {2})}), ContainsSubstring("index 2 is out of range"));
    CHECK_THROWS_WITH(one("ScatterElements", {pair, of(DType::i64, {0, -3}), pair}), ContainsSubstring("out of range"));
    CHECK_THROWS_WITH(one("Tile", {pair, of(DType::i64, {largest})}), ContainsSubstring("overflows"));
    CHECK_THROWS_WITH(one("ConstantOfShape", {of(DType::i64, {1 << 30, 1 << 30})}), ContainsSubstring("memory"));
    CHECK_THROWS_WITH(one("Reshape", {pair, of(DType::i64, {largest, -1, 2})}), ContainsSubstring("cannot reshape"));
    CHECK_THROWS_AS(one("NoSuchOperator", {pair}), Unsupported);
}

TEST_CASE("A change of shape shares its storage") {
    const Tensor pair = of(DType::f32, {1, 2});
    CHECK(one("Reshape", {pair, of(DType::i64, {2, 1})}).bytes().data() == pair.bytes().data());
}

TEST_CASE("Defaults may depend on the inputs") {
    const ir::Graph graph =
        parse("float[n, 1, 5, 5] x, float[2, 1, 3, 3] w",
              list("t", {-1, 2}) +
                  "c = Conv <kernel_shape = [3, 3], strides = [1, 2], dilations = [1, 1]> (x, w) p = Transpose(c)"
                  "q = Reshape <allowzero = 1> (p, t) y = Softmax <axis = 1> (q)");
    const std::vector<ir::NodeId> nodes = graph.order();
    CHECK(ops::is_default(graph, nodes[0], "kernel_shape"));
    CHECK(ops::is_default(graph, nodes[0], "dilations"));
    CHECK(!ops::is_default(graph, nodes[0], "strides"));
    CHECK(ops::effective_attribute(graph, nodes[0], "pads") == ir::Attribute(Ints{0, 0, 0, 0}));
    CHECK(ops::effective_attribute(graph, nodes[1], "perm") == ir::Attribute(Ints{3, 2, 1, 0}));
    CHECK(ops::is_default(graph, nodes[2], "allowzero"));
    CHECK(ops::is_default(graph, nodes[3], "axis"));
}

TEST_CASE("Purity, cost and ranges") {
    const ir::Graph graph = parse("float[2, 3] a, float[3, 4] b, bool t", "r = RandomNormalLike(a) d = Dropout(r, , t)"
                                                                          "e = Dropout(d) y = MatMul(e, b)");
    const std::vector<ir::NodeId> nodes = graph.order();
    CHECK(!ops::is_pure(graph, nodes[0]));
    CHECK(!ops::is_pure(graph, nodes[1]));
    CHECK(ops::is_pure(graph, nodes[2]));
    CHECK(ops::cost(graph, nodes[3]).flops == 2 * 2 * 3 * 4);
    CHECK(ops::cost(graph, nodes[3]).bytes == 4 * (6 + 12 + 8));

    const std::string clipped = scalar("low", -3) + scalar("high", 200) + "c = Clip(x, low, high)";
    const ir::Graph kept = parse("int64[4] x", clipped + "y = Cast <to = 5> (c)");
    CHECK(ops::value_range(kept, result(kept)).min == -3);
    CHECK(ops::value_range(kept, result(kept)).max == 200);
    const ir::Graph wrapped = parse("int64[4] x", clipped + "y = Cast <to = 3> (c)");
    CHECK(ops::value_range(wrapped, result(wrapped)).min == -128);
}

} // namespace
} // namespace reweave
