#include "laws/chains.hpp"
#include "laws/commit.hpp"
#include "ops/infer.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

using namespace reweave;
using laws::ClassId;

namespace {

const ir::Op add("Add"), mul("Mul"), relu("Relu");

struct Fixture {
    ir::Graph graph;
    laws::Library library{.commutative = {add, mul}, .chains = {add, mul}, .inverses = {}, .touched = {{add, mul}}};
    ir::ValueId a = input({8, 8}), b = input({8, 8}), c = input({8, 8}), row = input({8});

    ir::ValueId input(const ir::Ints& dims) {
        return graph.add_input("", ir::Facts::tensor(DType::f32, ir::Shape::of(dims)));
    }
    ir::ValueId emit(ir::Op op, std::vector<ir::ValueId> inputs) { return ops::emit(graph, op, std::move(inputs)); }
};

} // namespace

TEST_CASE_METHOD(Fixture, "a product is one class in any order and grouping") {
    laws::EGraph egraph(graph, library, 18);
    const laws::HeadId times = egraph.head_of(mul, 2);
    const ClassId x = egraph.add_leaf(a), y = egraph.add_leaf(b), z = egraph.add_leaf(c);
    const ClassId product = egraph.add_flat(times, {egraph.add_flat(times, {x, y}), z});
    CHECK(egraph.add_flat(times, {y, egraph.add_flat(times, {z, x})}) == product);
    CHECK(egraph.add_flat(times, {product, x}) != product);
}

TEST_CASE_METHOD(Fixture, "equal children make equal parents, and other shapes never merge") {
    laws::EGraph egraph(graph, library, 18);
    const laws::HeadId head = egraph.head_of(relu, 1);
    const ClassId x = egraph.add_leaf(a), y = egraph.add_leaf(b);
    const ClassId over_x = egraph.add(head, {egraph.add(head, {x})});
    const ClassId over_y = egraph.add(head, {egraph.add(head, {y})});
    CHECK_FALSE(egraph.merge(x, egraph.add_leaf(row)));
    REQUIRE(egraph.merge(x, y));
    egraph.rebuild();
    CHECK(egraph.find(over_x) == egraph.find(over_y));
}

TEST_CASE_METHOD(Fixture, "constants fold unless they overflow, and the graph is left as it was") {
    const std::uint32_t values = graph.value_limit();
    {
        laws::EGraph egraph(graph, library, 18);
        const auto number = [&](double value) { return egraph.add_constant(Tensor::scalar(DType::f32, value)); };
        const laws::HeadId times = egraph.head_of(mul, 2);
        const ClassId six = egraph.add(times, {number(2), number(3)});
        CHECK(six == number(6));
        CHECK_FALSE(egraph[egraph.add(times, {number(1e30), number(1e30)})].is_constant());
        CHECK(egraph.add(times, {six, egraph.add_constant(Tensor::scalar(DType::i32, 2))}) == laws::none);
    }
    CHECK(graph.value_limit() == values);
    CHECK(graph.node_count() == 0);
}

TEST_CASE_METHOD(Fixture, "extraction counts a shared value once, and keeps the input on a tie") {
    const bool shares = GENERATE(true, false);
    graph.add_output(emit(mul, {emit(mul, {a, c}), b}), "y");
    graph.add_output(emit(shares ? mul : add, {emit(mul, {a, input({8, 8})}), b}), "z");
    const laws::Region region = laws::describe_region(graph, graph.order());
    laws::EGraph egraph(graph, library, 18);
    const std::vector<laws::ENodeId> chains = laws::add_region(egraph, region.nodes);
    const laws::Classes roots{egraph.add_leaf(region.roots.at(0)), egraph.add_leaf(region.roots.at(1))};
    laws::Budget budget{1, 100, 1000, true};
    laws::group_chains(egraph, roots, chains, budget);
    const auto plan = laws::extract(egraph, roots, laws::baseline_of(graph, region.nodes), budget);
    REQUIRE(plan.has_value() == shares);
    if (plan)
        CHECK(plan->steps.size() == 4 + 3); // the inputs, and three products
}

TEST_CASE_METHOD(Fixture, "a long graph is cut into disjoint regions of bounded size") {
    ir::ValueId last = a;
    for (int i = 0; i < 100; ++i)
        last = emit(i % 2 == 0 ? add : mul, {last, b});
    graph.add_output(emit(relu, {last}), "y");
    const laws::Partition parts = laws::partition(graph, library, 16);
    CHECK(parts.is_cut);
    std::uint32_t next = 0;
    for (const laws::Nodes& region : parts.regions) {
        CHECK(region.size() <= 16);
        for (const ir::NodeId id : region)
            CHECK(id.index == next++);
    }
    CHECK(next == 100);
}
