#include <reweave/reweave.hpp>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include <fstream>
#include <thread>

using namespace reweave;

namespace {

/// y = Relu(Relu(x * 2)), transposed.
Model small_model() {
    Model model(13);
    const Value x = model.add_input("x", DType::f32, {"batch", 3});
    const Value scaled = model.node("Mul", {x, model.constant(Tensor::scalar(DType::f32, 2), "two")});
    const Value relu = model.node("Relu", {model.node("Relu", {scaled})});
    model.add_output("y", model.node("Transpose", {relu}, {{"perm", std::vector<std::int64_t>{1, 0}}}));
    return model;
}

std::string listing(const Model& model) {
    std::string text;
    for (const Node& node : model.nodes())
        text += node.op() + " ";
    return text;
}

std::uint64_t checksum(std::string_view bytes) {
    std::uint64_t hash = 0xCBF29CE484222325ULL;
    for (const char byte : bytes)
        hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001B3ULL;
    return hash;
}

} // namespace

TEST_CASE("a model built in memory survives bytes, and can be walked") {
    const Model model = load_bytes(save_bytes(small_model()));
    CHECK(model.opset() == 13);
    CHECK(listing(model) == "Mul Relu Relu Transpose ");
    const Value y = model.value("y");
    CHECK(y.is_output());
    CHECK(y.shape() == std::vector<Dimension>{3, "batch"});
    CHECK(y.producer().attribute("perm") == Attribute(std::vector<std::int64_t>{1, 0}));
    const std::vector<Use> uses = model.value("two").uses();
    REQUIRE(uses.size() == 1);
    CHECK(uses[0].node.op() == "Mul");
    CHECK(uses[0].input == 1);
    CHECK(model.value("two").constant().double_at(0) == 2);
    CHECK_FALSE(model.value("nothing"));
}

TEST_CASE("fixing a size reaches the outputs and the saved model, and a refusal changes nothing") {
    Model model = small_model();
    const Value y = model.value("y");
    CHECK_THROWS_AS(model.fix_dimension("width", 2), Error);
    CHECK_THROWS_AS(model.fix_dimension("batch", -1), Error);
    CHECK_THROWS_AS(model.fix_shape("x", {2, 4}), Error);
    CHECK_THROWS_AS(model.fix_shape("x", {-2, 3}), Error);
    model.fix_shape("x", {-1, 3});
    CHECK(y.shape() == std::vector<Dimension>{3, "batch"});
    SECTION("by its name") {
        model.fix_dimension("batch", 5);
    }
    SECTION("by its place") {
        model.fix_shape("x", {5, -1});
    }
    CHECK(y.shape() == std::vector<Dimension>{3, 5});
    CHECK(load_bytes(save_bytes(model)).value("y").shape() == y.shape());
}

TEST_CASE("a node that is not valid is refused and leaves no trace") {
    Model model = small_model();
    const Value x = model.inputs()[0];
    CHECK_THROWS_AS(model.node("Add", {x, model.add_input("n", DType::i64, {3})}), TypeError);
    CHECK_THROWS_AS(model.node("Gelu", {x}), TypeError);
    CHECK_THROWS_AS(model.node("Cast", {x}), TypeError);
    CHECK_THROWS_AS(model.node("Transpose", {x}, {{"perm", 1.5F}}), TypeError);
    CHECK_THROWS_AS(model.node("Rleu", {x}), Error);
    const Model other = small_model();
    CHECK_THROWS_AS(model.node("Relu", {other.inputs()[0]}), Error);
    CHECK_THROWS_AS(Value().name(), Error);
    CHECK(listing(model) == "Mul Relu Relu Transpose ");
}

TEST_CASE("matches carry values, dimensions and attributes") {
    const Model model = small_model();
    const std::vector<Match> matches = find(model, compile("pattern P = Transpose(v: f32[n, c], perm = p);"));
    REQUIRE(matches.size() == 1);
    CHECK(matches[0].root.name() == "y");
    CHECK(matches[0]["v"].as<Value>().producer().op() == "Relu");
    CHECK(matches[0]["n"].as<Dimension>() == Dimension("batch"));
    CHECK(matches[0]["c"].as<std::int64_t>() == 3);
    CHECK(matches[0]["p"].as<std::vector<std::int64_t>>() == std::vector<std::int64_t>{1, 0});
    CHECK_THROWS_AS(matches[0]["q"], Error);
    CHECK_THROWS_AS(compile("rule r: Rleu(x) => x;"), CompileError);
}

TEST_CASE("a callback is a replacement, under the guarantees") {
    Model model = small_model();
    const RuleSet rules = compile("pattern Doubled = x * 2;");
    const auto apply = [&](const Replace& replace) { return rewrite(model, rules, "Doubled", replace); };

    CHECK(apply([](const Match&, Builder&) { return Value(); }).fired.empty());
    const Report held = apply([](const Match& m, Builder& b) { return b.node("Transpose", {m["x"].as<Value>()}); });
    CHECK(held.blocked.contains("Doubled"));
    CHECK_THROWS_AS(apply([](const Match& m, Builder&) { return m.root.uses()[0].node.outputs()[0]; }), Error);
    CHECK(listing(model) == "Mul Relu Relu Transpose ");

    const Report done =
        apply([](const Match& m, Builder& b) { return b.node("Add", {m["x"].as<Value>(), m["x"].as<Value>()}); });
    CHECK(done.fired.at("Doubled") == 1);
    CHECK(listing(model) == "Add Relu Relu Transpose ");
}

TEST_CASE("threads share a rule set") {
    const RuleSet rules =
        compile("pattern Relus(x) = x | Relu(Relus(x)); rule once_only: Relu(Relu(Relus(x @ Mul))) => Relu(x);");
    std::vector<std::string> results(4);
    {
        std::vector<std::jthread> threads;
        threads.reserve(results.size());
        for (std::string& result : results)
            threads.emplace_back([&rules, &result] {
                for (int round = 0; round < 50; ++round) {
                    Model model = small_model();
                    optimize(model, {rules});
                    result = listing(model);
                }
            });
    }
    CHECK(results == std::vector<std::string>(4, "Mul Relu Transpose "));
}

TEST_CASE("an archive with a right checksum and wrong contents is refused or harmless") {
    std::ifstream file(GENERATE("tests/fixtures/version1.rwa", "tests/fixtures/version2.rwa"), std::ios::binary);
    const std::string original(std::istreambuf_iterator<char>(file), {});
    const Model model = load("tests/fixtures/version1.onnxtxt");
    int refused = 0;
    for (std::size_t at = 28; at < original.size(); at += 7) {
        std::string bytes = original;
        bytes[at] = static_cast<char>(bytes[at] + 1 + at % 3);
        const std::uint64_t sum = checksum(std::string_view(bytes).substr(28));
        for (unsigned i = 0; i < 8; ++i)
            bytes[20 + i] = static_cast<char>(sum >> (8 * i));
        try {
            Model copy = model;
            rewrite(copy, RuleSet::load_bytes(bytes), {.laws = false});
        } catch (const Error&) {
            ++refused;
        }
    }
    CHECK(refused > 50);
}
