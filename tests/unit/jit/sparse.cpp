// Products that leave out the zeros of a rectifier, against the reference engine.
#include "support.hpp"

using namespace reweave;
using namespace reweave::test;

namespace {

bool can_list(const fusion::Machine& machine) {
    return machine.lanes >= 8;
}

} // namespace

TEST_CASE("a convolution after a rectifier skips its zeros, and computes what leads to them as it lists") {
    for (int seed = 0; seed < 16; ++seed) {
        INFO("seed " << seed);
        Net net(seed);
        const Int channels = net.pick(90, 210), outputs = seed % 4 < 2 ? 192 : net.pick(120, 128),
                  taps = seed % 3 == 0 ? 3 : 1;
        const bool is_open = seed % 2 == 1;
        const ValueId x = net.open_input({2, channels, is_open ? symbol(0) : 9, is_open ? symbol(1) : 14});
        const ValueId scaled = net.op("Mul", {x, net.weights({channels, 1, 1})});
        const ValueId y = net.conv(net.op("Relu", {scaled}), outputs, {taps, taps}, taps == 3 ? 2 : net.pick(1, 2));
        net.output(seed % 5 == 0 ? net.op("Tanh", {y}) : y);
        const fusion::Machine machine = machines(1 + seed % 3)[seed / 8];
        const Profile profile = compare_sizes(net, {machine}, {{1, 1}, {13, 11}});
        CHECK(has_method(profile, "sparse") == can_list(machine));
    }
}

TEST_CASE("one row reads only the weights of what a rectifier leaves, in long rows") {
    for (const Int columns : {1000, 2048}) {
        Net net(columns);
        const ValueId x = net.op("Relu", {net.open_input({symbol(0), 300})});
        net.output(net.op("Gemm", {x, net.weights({columns, 300}), net.weights({columns})}, {{"transB", Int{1}}}));
        const fusion::Machine machine = fusion::host_machine(2);
        CHECK(has_method(compare_sizes(net, {machine}, {{1}, {3}, {140}, {0}}), "sparse") == can_list(machine));
    }
}

TEST_CASE("leaving out zeros hides no NaN") {
    for (const bool in_weights : {false, true}) {
        Net net;
        Tensor weights = net.noise({256, 192}), x = net.noise({90, 256});
        (in_weights ? weights : x).mutable_data<float>()[7] = in_weights ? INFINITY : NAN;
        net.output(net.op("MatMul", {net.op("Relu", {net.input(x)}), net.model.graph.add_constant(weights)}));
        Profile profile;
        const fusion::Machine machine = fusion::host_machine(1);
        require_close(Engine(net.model, {machine}).run(net.feeds, &profile), ops::evaluate(net.model.graph, net.feeds));
        CHECK(has_method(profile, "sparse") == (can_list(machine) && !in_weights));
    }
}

TEST_CASE("sibling convolutions are one kernel, and only under the full scheme") {
    for (const Fusion scheme : {Fusion::classic, Fusion::full}) {
        Net net;
        const ValueId x = net.open_input({1, 24, 6, 6});
        const ValueId a = net.op("Relu", {net.conv(x, 16, {1, 1})}), b = net.op("Relu", {net.conv(x, 32, {1, 1})});
        net.output(net.op("Add", {net.op("ReduceMax", {a, net.list({1})}), net.op("ReduceMax", {b, net.list({1})})}));
        const Profile profile = compare_sizes(net, {fusion::host_machine(1), scheme}, {{}});
        const auto is_conv = [](const Profile::Kernel& kernel) {
            return std::ranges::count(kernel.operators, "Conv") > 0;
        };
        CHECK(std::ranges::count_if(profile.kernels, is_conv) == (scheme == Fusion::full ? 1 : 2));
    }
}
