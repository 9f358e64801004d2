#include "io/io.hpp"
#include "io/libonnx.hpp"
#include "io/npy.hpp"
#include "io/opset.hpp"
#include "io/tensor_io.hpp"
#include "ops/infer.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <catch2/catch_test_macros.hpp>

#include <cstdio>
#include <unistd.h>

namespace reweave {
namespace {

using ir::Ints;
using ir::Op;

ir::Model parse(std::int64_t opset, std::string_view graph) {
    return io::parse_text(cat("<ir_version: 8, opset_import: [\"\" : ", opset, "]> g ", graph));
}

/// One node on `x`, which is f32[n, 3, 1], `i`, which is i32[2], and the constant list `last`.
ir::Model one_node(std::int64_t opset, std::string_view node) {
    return parse(opset, cat("(float[n,3,1] x, int32[2] i, int64[1] axes) => (y) <int64[1] last = {-1}> {", node, "}"));
}

const ir::Node& result(const ir::Model& model) {
    return *model.graph.producer(model.graph.outputs()[0].value);
}

ir::Model reloaded(const ir::Model& model) {
    const std::string bytes = io::save_bytes(model);
    return io::load_bytes(std::as_bytes(std::span(bytes)));
}

Tensor npy(int version, std::string_view header, std::string_view data) {
    std::string file = cat("\x93NUMPY", static_cast<char>(version), '\0', static_cast<char>(header.size()));
    file += cat(std::string(version == 1 ? 1 : 3, '\0'), header, data);
    return io::read_npy(std::as_bytes(std::span(file)));
}

TEST_CASE("schemas follow the opset") {
    CHECK(schema::find(Op("Clip"), 6)->attribute("min") != nullptr);
    CHECK(schema::find(Op("Clip"))->attribute("min") == nullptr);
    CHECK(schema::find(Op("Gelu"), 19) == nullptr);
    CHECK(schema::find(Op("Upsample"), 9) != nullptr);
    CHECK(schema::find(Op("Upsample")) == nullptr);
    CHECK(schema::find(Op("Relu", "example")) == nullptr);
    CHECK(schema::find(Op("Shape"))->outputs[0].types == schema::type_bit(DType::i64));
    CHECK(schema::all().front()->op.is("Abs"));
}

TEST_CASE("attributes are lifted to constant inputs") {
    const ir::Model model = one_node(7, "y = Clip <max = 6.0> (x)");
    const ir::Node& clip = result(model);
    CHECK(clip.attributes.empty());
    CHECK(!clip.input(1));
    CHECK(model.graph[clip.input(2)].facts.constant == Tensor::scalar(DType::f32, 6));
}

TEST_CASE("a node is legacy only where no newest form equals it") {
    CHECK(!result(one_node(11, "y = Softmax (x)")).legacy);
    CHECK(!result(one_node(9, "y, mask = Dropout (x)")).legacy);
    CHECK(result(one_node(9, "kept, y = Dropout (x)")).legacy);
    CHECK(result(one_node(6, "y = Dropout (x)")).legacy);

    const ir::Model model = one_node(11, "y = Softmax <axis = 0> (x)");
    CHECK(result(model).legacy);
    CHECK(to_string(model.graph[result(model).outputs[0]].facts) == "f32[n, 3, 1]");
}

TEST_CASE("the first opset that can express a node") {
    const auto first = [](std::string_view node) {
        const ir::Model model = one_node(schema::newest_opset(), node);
        return io::opset_needed(model.graph, model.graph.order().back(), 6).value_or(0);
    };
    CHECK(first("y = Relu (x)") == 7);
    CHECK(first("y = Relu (i)") == 14);
    CHECK(first("y = ReduceMean (x, last)") == 7);
    CHECK(first("y = ReduceMean (x, axes)") == 18);
    CHECK(first("y = ReduceMean <noop_with_empty_axes = 1> (x)") == 18);
    CHECK(first("y = Softmax <axis = 0> (x)") == 13);
    CHECK(first("y = Shape <start = 0> (x)") == 7);
    CHECK(first("y = Shape <start = 1> (x)") == 15);
    CHECK(first("y = Pow (x, last)") == 12);
    CHECK(first("y = Slice (x, last, last, last, last)") == 10);
    CHECK(first("y, z = Split <num_outputs = 2> (x)") == 18);
    CHECK(first("y = Gelu (x)") == 20);
}

TEST_CASE("unnamed dimensions are different unknowns") {
    const ir::Model model = parse(18, R"((float[?, "?", -1, n, n] x) => (x) {})");
    const ir::Shape& shape = model.graph[model.graph.inputs()[0]].facts.shape;
    CHECK((shape[0] != shape[1] && shape[1] != shape[2] && !shape[2].is_known()));
    CHECK(shape[3] == shape[4]);
}

TEST_CASE("saving gives outputs their names, and other values new ones") {
    ir::Model model = parse(18, "(float[2] x) => (float[2] y, float[2] z) { y = Relu (x) z = Neg (y) }");
    ir::Graph& graph = model.graph;
    const ir::ValueId x = graph.inputs()[0];
    const ir::ValueId sum = ops::emit(graph, Op("Add"), {graph.outputs()[0].value, x});
    graph.add_constant(Tensor::scalar(DType::f32, 1), "dead");
    graph.set_outputs({{x, "y"}, {sum, "z"}, {sum, "twin"}});
    graph.remove_dead();

    const std::string text = io::print_text(model);
    for (const char* line : {"y_1 = Relu (x)", "z = Add (y_1, x)", "y = Identity (x)", "twin = Identity (z)"})
        CHECK(text.find(line) != std::string::npos);
    CHECK(text.find("dead") == std::string::npos);
}

TEST_CASE("functions that rules make are saved, each under its own overload") {
    ir::Model model = parse(11, "(float[2] x) => (float[2] y) { y = Relu (x) }");
    const Op op("Block", "example");
    ir::ValueId value = model.graph.outputs()[0].value;
    for (const char* inner : {"Add", "Mul"}) {
        ir::Function function{.op = op};
        const ir::ValueId input = function.body.add_input({}, {});
        const ir::ValueId two = function.body.add_constant(Tensor::scalar(DType::f32, 2));
        const ir::NodeId node = function.body.add_node(Op(inner), {input, two});
        function.body.add_output(function.body[node].outputs[0], {});
        const ir::NodeId call = model.graph.add_node(op, {value});
        model.graph[call].callee = std::make_shared<const ir::Function>(std::move(function));
        ops::infer(model.graph, call);
        value = model.graph[call].outputs[0];
    }
    model.graph.set_outputs({{value, "y"}});

    const ir::Model again = reloaded(model);
    CHECK(again.ir_version == 10);
    CHECK(again.opset("example") == 1);
    CHECK(again.functions.size() == 2);
    const ir::Graph& body = result(again).callee->body;
    CHECK(body.producer(body.outputs()[0].value)->op.is("Mul"));
}

TEST_CASE("ONNX's own inference and function bodies") {
    const ir::Dim length = ir::Dim::symbol("n") * 2;
    const ir::Facts x = ir::Facts::tensor(DType::f32, std::vector<ir::Dim>{length, 4, 4});
    const std::array inputs{&x};
    CHECK(io::library_infer(Op("Det"), {}, inputs, 1, 0)[0].shape == ir::Shape(std::vector{length}));
    const ir::Facts list = ir::Facts::tensor(DType::f32, ir::Shape::of(Ints{4}));
    CHECK_THROWS_AS(io::library_infer(Op("Det"), {}, std::array{&list}, 1, 0), TypeError);

    const std::optional<ir::Graph> body = io::function_body(Op("Selu"), {}, inputs, 1);
    REQUIRE(body);
    for (const ir::NodeId id : body->order())
        CHECK((!(*body)[id].legacy && !(*body)[id].op.is("Constant")));
    CHECK(!io::function_body(Op("Det"), {}, inputs, 1));
}

TEST_CASE("npy files of every version and order") {
    const Tensor rows = Tensor::from_ints(DType::u8, {2, 3}, Ints{1, 2, 3, 4, 5, 6});
    CHECK(npy(1, "{'descr': '|u1', 'fortran_order': False, 'shape': (2, 3), }", "\1\2\3\4\5\6") == rows);
    CHECK(npy(2, R"({"shape":(2L,3L),"fortran_order":True,"descr":"u1"})", "\1\4\2\5\3\6") == rows);
    CHECK(npy(3, "{'descr': '>i2', 'fortran_order': False, 'shape': ()}", "\1\2").int_at(0) == 258);
    CHECK_THROWS_AS(npy(1, "{'descr': '|O', 'fortran_order': False, 'shape': ()}", "x"), Unsupported);
    CHECK_THROWS_AS(npy(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}", "four"), Error);
    CHECK_THROWS_AS(npy(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (1", "four"), Error);

    const std::string path = cat(P_tmpdir, "/reweave-test-", ::getpid(), ".npy");
    io::save_npy(rows, path);
    CHECK(io::load_tensor(path) == rows);
    ::unlink(path.c_str());
}

TEST_CASE("a model outlives the replacement of its file, and says so if that is overwritten") {
    const std::string path = cat(P_tmpdir, "/reweave-test-", ::getpid(), ".onnx");
    ir::Model model = parse(18, "(uint8[1] x) => (x) {}");
    model.graph.add_output(model.graph.add_constant(Tensor::zeros(DType::u8, {1 << 16})), "weights");
    io::save(model, path);
    const ir::Model first = io::load(path);
    io::save(model, path);
    const ir::Model second = io::load(path);
    REQUIRE(::truncate(path.c_str(), 0) == 0);
    CHECK(io::save_bytes(first) == io::save_bytes(model));
    CHECK_THROWS_AS(io::save_bytes(second), Error);
    ::unlink(path.c_str());
}

TEST_CASE("feeds must be what the model declares") {
    const ir::Graph graph = parse(18, "(float[n,2] a, int64[n] b, float c = {3}) => (a) {}").graph;
    io::Feeds feeds{{"a", Tensor::zeros(DType::f32, {5, 2})}};
    CHECK_THROWS_AS(io::bind_feeds(graph, feeds), Error);
    io::add_random_feeds(graph, feeds, 1);
    const std::vector<Tensor> bound = io::bind_feeds(graph, feeds);
    CHECK(bound[1].shape() == Ints{5});
    CHECK(bound[2].double_at(0) == 3);
    feeds["b"] = Tensor::zeros(DType::i64, {4}); // exporters give one name to sizes that differ
    CHECK_NOTHROW(io::bind_feeds(graph, feeds));
    feeds["a"] = Tensor::zeros(DType::f32, {5, 3});
    CHECK_THROWS_AS(io::bind_feeds(graph, feeds), Error);
}

} // namespace
} // namespace reweave
