#include <reweave/reweave.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <algorithm>
#include <cmath>

using namespace reweave;
using Catch::Matchers::ContainsSubstring;

namespace {

Tensor wave(Tensor::Dims shape, float step) {
    std::vector<float> values(element_count(shape));
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = std::sin(step * static_cast<float>(i + 1));
    return Tensor::of(std::move(shape), values);
}

/// y = Tanh(x w).
Model dense() {
    Model model(18);
    const Value x = model.add_input("x", DType::f32, {"batch", 32});
    model.add_output("y", model.node("Tanh", {model.node("MatMul", {x, model.constant(wave({32, 32}, 0.7F), "w")})}));
    return model;
}

Model unary(const char* op, const char* input, const char* output) {
    Model model(18);
    model.add_output(output, model.node(op, {model.add_input(input, DType::f32, {"batch", 32})}));
    return model;
}

std::size_t count(const Model& model, const char* op) {
    return std::ranges::count(model.nodes(), op, &Node::op);
}

std::vector<tools::Feeds> samples() {
    return {{{"x", wave({4, 32}, 0.71F)}}, {{"x", wave({2, 32}, 0.68F)}}};
}

} // namespace

TEST_CASE("tools::convert calibrates on samples in memory, and fixes sizes") {
    const Model original = dense();
    Model model = original;
    const tools::Converted done =
        tools::convert(model, {.int8 = true, .calibrate = samples(), .gates = {.min_cosine = 0.9}});
    CHECK(count(model, "QuantizeLinear") > 0);
    CHECK(done.weight_bytes_after < done.weight_bytes_before / 2);
    CHECK(done.report.nodes_before == 2);
    CHECK(done.check.value().outputs.at(0).cosine > 0.9);

    const tools::Comparison found = tools::compare(original, model, {.inputs = samples(), .layers = true});
    CHECK_FALSE(found.agrees);
    CHECK(found.sample == "0");
    CHECK(found.layers.at(0).own_error > 0);
    CHECK(tools::compare(original, model, {.inputs = samples(), .min_cosine = 0.9}).agrees);

    model = original;
    tools::convert(model, {.opset = 21, .shapes = {.shape = {{"x", {3, -1}}}}});
    CHECK(model.opset() == 21);
    CHECK(model.outputs()[0].shape() == std::vector<Dimension>{3, 32});
}

TEST_CASE("tools::compare finds the same layers in memory as in the saved model") {
    const Model original = load_bytes(save_bytes(dense()));
    for (const tools::ConvertOptions& options :
         {tools::ConvertOptions{.fp16 = true}, {.int8 = true, .calibrate = samples()}, {.int4 = true}}) {
        Model model = original;
        tools::convert(model, options);
        const auto layers = [&](const Model& other) {
            std::map<std::string, double> errors;
            for (const tools::LayerError& layer : tools::compare(original, other, {.layers = true}).layers)
                errors[layer.name] = layer.own_error;
            return errors;
        };
        CHECK(layers(model).contains("y"));
        CHECK(layers(model) == layers(load_bytes(save_bytes(model))));
    }
}

TEST_CASE("tools::optimize has the command's gates and reasons") {
    const RuleSet rules = compile("rule drop [lossy]: Tanh(x) => x;\nrule idle: Neg(Neg(x)) => x;");
    Model model = dense();
    const tools::Optimized done = tools::optimize(model, {.rules = {rules},
                                                          .options = {.numerics = Numerics::lossy},
                                                          .check = true,
                                                          .expect = {{"drop", 1}},
                                                          .gates = {.forbid = {"Tanh"}}});
    CHECK(done.report.nodes_after == 1);
    CHECK_THAT(done.unused.at("idle"), ContainsSubstring("no node has"));
    CHECK_FALSE(done.check.value().agrees);
}

TEST_CASE("tools::edit joins models, and takes names as they are") {
    Model model = unary("Relu", "a", "a=b");
    const tools::Edited done = tools::edit(model, {.add_output = {"a=b"},
                                                   .append = unary("Neg", "in", "out"),
                                                   .connect = {{"a=b", "in"}},
                                                   .rename = {{"a=b", "c"}}});
    CHECK_THAT(done.notes.at(0), ContainsSubstring("'in'"));
    CHECK(model.inputs().at(0).name() == "a");
    CHECK(model.value("out").producer().inputs().at(0).name() == "c");
}

TEST_CASE("a tool that fails leaves the model as it was") {
    Model model = dense();
    const std::string before = save_bytes(model);
    const Value input = model.inputs()[0];
    CHECK_THROWS_WITH(tools::optimize(model, {.shapes = {.dim = {{"batch", 1}}}, .gates = {.forbid = {"Tanh"}}}),
                      ContainsSubstring("--forbid Tanh fails"));
    CHECK_THROWS_WITH(tools::convert(model, {.fp16 = true, .gates = {.rtol = 0, .atol = 0}}),
                      ContainsSubstring("--rtol 0"));
    CHECK_THROWS_WITH(tools::convert(model, {.int8 = true, .calibrate = std::vector<tools::Feeds>()}),
                      ContainsSubstring("empty"));
    CHECK_THROWS_WITH(tools::convert(model, {.int8 = true, .calibrate = tools::Feeds{{"x", Tensor()}}}),
                      ContainsSubstring("'x' is missing"));
    CHECK_THROWS_WITH(tools::edit(model, {.outputs = {"w"}, .rename = {{"nothing", "z"}}}),
                      ContainsSubstring("'nothing'"));
    CHECK_THROWS_WITH(tools::compare(model, model, {.min_cosine = 2}), ContainsSubstring("from 0 to 1"));
    CHECK(save_bytes(model) == before);
    CHECK(input.name() == "x");
}
