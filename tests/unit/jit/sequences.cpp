// Attention and recurrent layers, at open sizes, against the reference engine.
#include "support.hpp"

#include <catch2/generators/catch_generators.hpp>

#include <limits>

using namespace reweave;
using namespace reweave::test;

namespace {

void add_outputs(Net& net, const char* name, std::vector<ValueId> inputs, std::size_t count,
                 ir::Attributes attributes) {
    ir::Graph& graph = net.model.graph;
    const ir::NodeId node = graph.add_node(ir::Op(name), std::move(inputs), count, std::move(attributes));
    ops::infer(graph, node);
    for (const ValueId output : std::vector(graph[node].outputs))
        net.output(output);
}

} // namespace

TEST_CASE("attention is one kernel, for one token and for many, with any mask, a cap, and a cache of any length") {
    const Size batch = symbol(0), fresh = symbol(1), past = symbol(2);
    std::size_t turn = 0;
    for (const int form : {0, 1, 2, 3, 4, 5}) {
        INFO("form " << form);
        Net net(form);
        const Int heads = form % 2 == 0 ? 6 : 2, size = form < 3 ? 16 : 13;
        const bool has_cache = form != 2;
        std::vector<ValueId> inputs{net.open_input({batch, heads, fresh, size}),
                                    net.open_input({batch, 2, fresh, size}),
                                    net.open_input({batch, 2, fresh, 20}),
                                    {}};
        const Size total = has_cache ? past + fresh : fresh;
        if (form % 3 == 1)
            inputs[3] = net.open_input({batch, 1, form == 1 ? fresh : 1, total});
        if (has_cache)
            inputs.insert(inputs.end(), {net.open_input({batch, 2, past, size}), net.open_input({batch, 2, past, 20})});
        add_outputs(
            net, "Attention", inputs, has_cache ? 3 : 1,
            {{"is_causal", Int{form >= 2 && form != 4 ? 1 : 0}}, {"softcap", form == 1 || form == 5 ? 0.5F : 0.0F}});
        const auto all = machines(1 + form % 3);
        const Profile profile = compare_sizes(net, {all[turn++ % all.size()]},
                                              {{1, 1, 0}, {2, 1, 70}, {1, 2, 5}, {2, 37, 0}, {1, 110, 19}, {0, 3, 3}});
        const auto is_attention = [](const Profile::Kernel& kernel) { return kernel.method.starts_with("attention"); };
        CHECK(std::ranges::count_if(profile.kernels, is_attention) == 6);
        // One more brings the heads before the positions, and another pads a mask that may be shorter than the keys.
        CHECK(profile.kernels.size() == (form % 3 == 1 ? 18 : 12));
    }
}

TEST_CASE("a block that a mask hides is skipped only if that hides no NaN") {
    constexpr Int length = 120;
    Net net;
    Tensor values = net.noise({1, 1, length, 8}), mask = Tensor::zeros(DType::f32, {length});
    std::ranges::fill(mask.mutable_data<float>().subspan(10),
                      GENERATE(-std::numeric_limits<float>::infinity(), -3e38F));
    values.mutable_data<float>().back() = GENERATE(1.0F, std::nanf(""));
    add_outputs(net, "Attention",
                {net.input({1, 1, length, 8}), net.input({1, 1, length, 8}), net.input(values), net.input(mask)}, 1,
                {});
    require_close(Engine(net.model, {fusion::host_machine(2)}).run(net.feeds),
                  ops::evaluate(net.model.graph, net.feeds));
}

TEST_CASE("recurrent layers are compiled, in each direction and layout") {
    const std::array<std::pair<const char*, Int>, 4> cells{{{"LSTM", 4}, {"GRU", 3}, {"GRU", 3}, {"RNN", 1}}};
    for (std::size_t turn = 0; turn < 8; ++turn) {
        const auto [name, gates] = cells[turn % 4];
        INFO(name << ", turn " << turn);
        Net net(turn);
        const bool is_full = turn >= 4;
        const Int directions = turn % 3 == 0 ? 2 : 1, hidden = is_full ? 21 : 64;
        ir::Attributes attributes{{"hidden_size", hidden},
                                  {"direction", std::string(directions == 2 ? "bidirectional"
                                                            : turn % 3 == 1 ? "reverse"
                                                                            : "forward")}};
        if (turn % 4 == 1)
            attributes.set("linear_before_reset", Int{1});
        std::vector<ValueId> inputs{net.open_input({symbol(0), symbol(1), 10}),
                                    net.weights({directions, gates * hidden, 10}, 0.4),
                                    net.weights({directions, gates * hidden, hidden}, 0.2)};
        if (is_full) {
            attributes.set("clip", 1.5F);
            inputs.insert(inputs.end(),
                          {net.weights({directions, 2 * gates * hidden}), net.open_input({symbol(1)}, DType::i32),
                           net.open_input({directions, symbol(1), hidden})});
        }
        if (is_full && gates == 4)
            inputs.insert(inputs.end(),
                          {net.open_input({directions, symbol(1), hidden}), net.weights({directions, 3 * hidden})});
        add_outputs(net, name, inputs, gates == 4 ? 3 : 2, attributes);
        const auto all = machines(1 + static_cast<int>(turn % 3));
        compare_sizes(net, {all[turn % all.size()]}, {{5, 3}, {1, 1}, {12, 8}, {30, 1}, {2, 0}});
    }
}
