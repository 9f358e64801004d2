// What the planner fuses and refuses.
#include "support.hpp"

#include "fusion/lower.hpp"
#include "support/text.hpp"

using namespace reweave;
using namespace reweave::test;

namespace {

/// The same everywhere, unlike the host.
fusion::Plan plan_of(const Net& net, Fusion fusion, Int registers = 16) {
    const fusion::Options options{{.isa = "avx2", .lanes = 8, .registers = registers, .fma = true}, fusion};
    return make_plan(lower(net.model.graph, net.model.graph.outputs().size(), fusion::Symbols(), options), options);
}

/// "Conv Relu | MaxPool".
std::string groups(const Net& net, Fusion fusion) {
    return join(plan_of(net, fusion).groups, " | ",
                [&](const fusion::FusionGroup& group) { return join(operator_names(net.model.graph, group), " "); });
}

bool has_reason(const fusion::Plan& plan, std::string_view words) {
    return std::any_of(plan.groups.begin(), plan.groups.end(),
                       [&](const fusion::FusionGroup& group) { return group.reason.find(words) != std::string::npos; });
}

} // namespace

TEST_CASE("each scheme fuses what it should, and a reshape is never a kernel") {
    Net net;
    const ValueId conv = net.conv(net.op("Abs", {net.input({1, 4, 96, 96})}), 64, {1, 1});
    const ValueId gated = net.op("Mul", {conv, net.op("Sigmoid", {conv})});
    const ValueId pooled = net.op("MaxPool", {gated}, {{"kernel_shape", Dims{2, 2}}, {"strides", Dims{2, 2}}});
    net.output(net.op("Flatten", {net.op("GlobalAveragePool", {pooled})}));
    CHECK(groups(net, Fusion::none) == "Abs | Conv | Sigmoid | Mul | MaxPool | GlobalAveragePool");
    CHECK(groups(net, Fusion::classic) == "Abs | Conv Sigmoid Mul | MaxPool | GlobalAveragePool");
    CHECK(groups(net, Fusion::full).find("Conv Sigmoid Mul MaxPool") != std::string::npos);
}

TEST_CASE("concatenations of growing lists are only addressing") {
    Net net;
    std::vector<ValueId> features{net.conv(net.input({1, 3, 8, 8}), 16, {1, 1})};
    for (int layer = 0; layer < 3; ++layer)
        features.push_back(net.conv(net.op("Concat", features, {{"axis", Int{1}}}), 16, {1, 1}));
    net.output(net.op("GlobalAveragePool", {net.op("Concat", features, {{"axis", Int{1}}})}));
    CHECK(groups(net, Fusion::full) == "Conv | Conv | Conv | Conv | GlobalAveragePool");
    CHECK(groups(net, Fusion::classic).find("Concat") != std::string::npos);
    require_close(Engine(net.model, {fusion::host_machine(2)}).run(net.feeds),
                  ops::evaluate(net.model.graph, net.feeds));
}

TEST_CASE("a fusion that would repeat heavy work is refused") {
    const auto broadcast_by = [](Int rows) {
        Net net;
        net.output(net.op("Add", {net.op("Erf", {net.input({1, 512})}), net.input({rows, 512})}));
        return net;
    };
    CHECK(groups(broadcast_by(1), Fusion::full) == "Erf Add");
    CHECK(groups(broadcast_by(300), Fusion::full) == "Erf | Add");
    CHECK(has_reason(plan_of(broadcast_by(300), Fusion::full), "repeat its work 300.0 times"));
    CHECK(groups(broadcast_by(300), Fusion::classic) == "Erf Add");
}

TEST_CASE("a fusion that would spill is refused") {
    // Every term is needed by both sums, so all are live between them.
    Net net;
    std::vector<ValueId> terms(20);
    for (ValueId& term : terms)
        term = net.op("Neg", {net.input(Dims{64})});
    ValueId total = terms[0];
    for (const char* name : {"Add", "Mul"})
        for (const ValueId term : terms)
            total = net.op(name, {total, term});
    net.output(total);
    CHECK(plan_of(net, Fusion::full, 32).groups.size() == 1);
    CHECK(has_reason(plan_of(net, Fusion::full, 16), "spill"));
}

TEST_CASE("a path around a many-to-many operator makes no cycle") {
    Net net;
    const ValueId first = net.op("MatMul", {net.input({9, 9}), net.weights({9, 9})});
    net.output(net.op("Add", {first, net.op("MatMul", {net.op("Relu", {first}), net.weights({9, 9})})}));
    const fusion::Plan plan = plan_of(net, Fusion::full);
    CHECK(operator_names(net.model.graph, plan.groups.front()) == std::vector<std::string>{"MatMul"});
    for (const fusion::FusionGroup& group : plan.groups)
        for (const fusion::Stage& stage : group.stages)
            CHECK(stage.inputs.back() < stage.root);
}
