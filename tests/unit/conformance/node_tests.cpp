// ONNX's own operator tests, read from the installed package, on both engines.
#include "io/io.hpp"
#include "io/opset.hpp"
#include "io/tensor_io.hpp"
#include "schema/schema.hpp"
#include "support/file.hpp"
#include "tests/unit/ops/check.hpp"

#include <reweave/session.hpp>

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <set>

namespace reweave {
namespace {

std::vector<std::string> node_tests() {
    // NOLINTNEXTLINE(bugprone-command-processor): a fixed command
    FILE* python = popen("python -c \"import importlib.util as u; print(u.find_spec('onnx').origin, end='')\"", "r");
    REQUIRE(python != nullptr);
    std::array<char, 4096> origin{};
    const std::size_t length = std::fread(origin.data(), 1, origin.size(), python);
    REQUIRE(pclose(python) == 0);
    const std::filesystem::path package = std::filesystem::path(std::string(origin.data(), length)).parent_path();
    std::vector<std::string> folders;
    for (const auto& entry : std::filesystem::directory_iterator(package / "backend/test/data/node"))
        folders.push_back(entry.path().string());
    std::sort(folders.begin(), folders.end());
    return folders;
}

bool has_plain_interface(const ir::Graph& graph) {
    const auto plain = [&](ir::ValueId value) {
        return graph[value].facts.kind == ir::Facts::Kind::tensor && is_plain(graph[value].facts.dtype);
    };
    return std::ranges::all_of(graph.inputs(), plain) &&
           std::ranges::all_of(graph.outputs(), plain, &ir::Graph::Output::value);
}

/// Floats within a thousandth of the largest finite magnitude; the rest exactly.
bool agree(const Tensor& expected, const Tensor& actual) {
    if (!is_float(expected.dtype()) || expected.dtype() != actual.dtype() || expected.shape() != actual.shape())
        return expected == actual;
    const std::vector<double> want = expected.to_doubles();
    const std::vector<double> got = actual.to_doubles();
    double scale = 0;
    for (const double x : want)
        scale = std::isfinite(x) ? std::max(scale, std::abs(x)) : scale;
    const double tolerance =
        expected.dtype() == DType::bf16 ? 0x1p-6 : (expected.dtype() == DType::f16 ? 0x1p-8 : 1e-3);
    return std::equal(want.begin(), want.end(), got.begin(), [&](double a, double b) {
        return a == b || (std::isnan(a) && std::isnan(b)) || std::abs(a - b) <= tolerance * scale + 1e-7;
    });
}

/// With every input a constant, only a shape that depends on data may stay unknown.
void require_static_shapes(ir::Graph graph, std::span<const Tensor> inputs) {
    const ir::Node& node = graph[graph.order().at(0)];
    for (const char* op : {"Compress", "NonZero", "Unique", "NonMaxSuppression", "Loop", "OptionalGetElement"})
        if (node.op.is(op))
            return;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        ir::Facts& facts = graph[graph.inputs()[i]].facts;
        facts.shape = ir::Shape::of(inputs[i].shape());
        facts.constant = inputs[i];
    }
    ops::infer(graph);
    for (const ir::Graph::Output& output : graph.outputs())
        if (!graph[output.value].facts.shape.is_static())
            fail("the shape ", graph[output.value].facts.shape, " of ", quote(output.name), " is not static");
    testing::FactChecker().run(graph, inputs);
}

using Engine = std::vector<Tensor> (*)(const std::string& path, ir::Model& model, std::span<const Tensor> inputs);

/// Also holds each inferred fact against the value that it describes.
std::vector<Tensor> reference(const std::string& /*path*/, ir::Model& model, std::span<const Tensor> inputs) {
    io::convert_opset(model, schema::newest_opset());
    std::vector<Tensor> outputs = testing::FactChecker().run(model.graph, inputs);
    if (model.graph.node_count() == 1)
        require_static_shapes(model.graph, inputs);
    return outputs;
}

std::vector<Tensor> compiled(const std::string& path, ir::Model& /*model*/, std::span<const Tensor> inputs) {
    Session session(path, {.threads = 1});
    for (std::size_t i = 0; i < inputs.size(); ++i)
        session.bind(session.inputs().at(i).name, inputs[i]);
    return session.run();
}

/// Whether the test is in scope. Throws if it fails.
bool run_node_test(Engine engine, const std::string& folder) {
    const std::string path = folder + "/model.onnx";
    ir::Model model = io::load(path);
    if (!has_plain_interface(model.graph) || model.opset() == 0 || model.opsets.size() > 1)
        return false;
    const std::string data = folder + "/test_data_set_0/";
    std::vector<Tensor> inputs(model.graph.inputs().size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = io::load_tensor(cat(data, "input_", i, ".pb"));
    const std::vector<Tensor> outputs = engine(path, model, inputs);
    const bool random =
        folder.find("test_bernoulli") != std::string::npos || folder.find("test_training_dropout") != std::string::npos;
    for (std::size_t i = 0; i < model.graph.outputs().size(); ++i) {
        const Tensor expected = io::load_tensor(cat(data, "output_", i, ".pb"));
        if (random ? expected.shape() != outputs.at(i).shape() : !agree(expected, outputs.at(i)))
            fail("output ", i, " is wrong");
    }
    return true;
}

std::set<std::string> listed_refusals() {
    std::set<std::string> names;
    const std::string text = read_file("tests/unit/conformance/refusals.txt");
    for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos; start = end + 1)
        if (end > start && text[start] != '#')
            names.insert(text.substr(start, end - start));
    return names;
}

void run_node_tests(Engine engine) {
    std::size_t in_scope = 0;
    std::set<std::string> unseen = listed_refusals();
    for (const std::string& folder : node_tests()) {
        const std::string name = std::filesystem::path(folder).filename().string();
        try {
            in_scope += run_node_test(engine, folder) ? 1 : 0;
        } catch (const Unsupported& error) {
            ++in_scope;
            if (unseen.erase(name) == 0)
                FAIL_CHECK(cat(name, " is refused, but not listed: ", error.what()));
        } catch (const Error& error) {
            FAIL_CHECK(cat(name, ": ", error.what()));
        }
    }
    for (const std::string& name : unseen)
        FAIL_CHECK(name + " is listed, but not refused");
    CHECK(in_scope >= 1513);
}

TEST_CASE("the reference engine passes ONNX's node tests, and no inferred fact is contradicted", "[reference]") {
    run_node_tests(reference);
}

TEST_CASE("the compiled engine passes ONNX's node tests", "[compiled]") {
    run_node_tests(compiled);
}

} // namespace
} // namespace reweave
