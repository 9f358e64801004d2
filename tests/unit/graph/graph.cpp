#include "graph/model.hpp"
#include "support/half.hpp"
#include "support/text.hpp"

#include <catch2/catch_test_macros.hpp>

#include <cmath>

using namespace reweave;
using namespace reweave::ir;

namespace {

ValueId unary(Graph& graph, const char* op, ValueId input) {
    return graph[graph.add_node(Op(op), {input})].outputs[0];
}

std::string listing(const Graph& graph) {
    return join(graph.order(), " ", [&](NodeId id) { return graph[id].op.name(); });
}

} // namespace

TEST_CASE("replacing a value keeps the order topological") {
    Graph graph;
    const ValueId x = graph.add_input("x", {});
    const ValueId relu = unary(graph, "Relu", x);
    const ValueId tanh = unary(graph, "Tanh", relu);
    graph.add_output(tanh, "y");
    const ValueId abs = unary(graph, "Abs", x);
    graph.replace_uses(relu, abs);
    graph.remove_dead();
    CHECK(listing(graph) == "Abs Tanh");
    CHECK(graph[x].uses.size() == 1);
    CHECK(graph.depends_on(tanh, graph[abs].producer));
    CHECK_FALSE(graph.depends_on(abs, graph[tanh].producer));
}

TEST_CASE("rolling back restores the use lists") {
    Graph graph;
    const ValueId x = graph.add_input("x", {});
    graph.add_output(unary(graph, "Relu", x), "y");
    const auto point = graph.checkpoint();
    graph.add_node(Op("Add"), {x, unary(graph, "Neg", x)});
    graph.roll_back(point);
    CHECK(listing(graph) == "Relu");
    CHECK(graph[x].uses.size() == 1);
}

TEST_CASE("16-bit floats round to nearest even") {
    int wrong = 0;
    for (std::uint16_t bits = 0; bits < 0x7BFF; ++bits) {
        const double middle = (double{f16_to_float(bits)} + f16_to_float(bits + 1)) / 2;
        wrong += to_f16(f16_to_float(bits)) != bits || to_f16(middle) != bits + bits % 2;
    }
    CHECK(wrong == 0);
    CHECK(to_f16(65520) == 0x7C00);
    CHECK(to_bf16(-1.5) == 0xBFC0);
    CHECK(std::isnan(f16_to_float(to_f16(NAN))));
}

TEST_CASE("a tensor refuses data that disagree with its shape") {
    CHECK_THROWS_AS(Tensor::of<float>({2, 2}, {1, 2, 3}), Error);
    CHECK_THROWS_AS(Tensor::zeros(DType::f32, {1LL << 40, 1LL << 40}), Error);
    CHECK(Tensor::scalar(DType::i8, 300).int_at(0) == 127);
}

TEST_CASE("quoted names stay on one line") {
    CHECK(quote("a\nb\xff\xc3\xa9") == "'a\\x0ab\\xff\xc3\xa9'");
}
