// The real engine against the naive rewriter, on random back ends. REWEAVE_SEEDS=N tries more of them.
#include "compiler/automaton/build.hpp"
#include "compiler/compiler.hpp"
#include "io/io.hpp"
#include "match/archive.hpp"
#include "match/site.hpp"
#include "naive_expressions.hpp"
#include "naive_rewriter.hpp"
#include "ops/externs.hpp"
#include "optimize/optimize.hpp"
#include "random_case.hpp"
#include "support/text.hpp"
#include "tests/seeds.hpp"

#include <catch2/catch_test_macros.hpp>

#include <algorithm>

using namespace reweave;
using detail::Term;

namespace {

/// The same text for two graphs that differ only in names and in the order of their nodes.
class Listing {
  public:
    explicit Listing(const ir::Graph& graph, const std::vector<std::string>& captures = {}, std::string prefix = "%")
        : graph_(graph), prefix_(std::move(prefix)) {
        for (const ir::ValueId input : graph.inputs())
            names_[input] = graph[input].name;
        for (std::size_t i = 0; i < captures.size(); ++i)
            names_[graph.captures()[i]] = captures[i];
        for (const ir::Graph::Output& output : graph.outputs()) {
            const std::string result = name(output.value);
            text += cat("gives ", result, '\n');
        }
    }

    std::string text;

  private:
    std::string name(ir::ValueId value) {
        if (const Tensor& constant = graph_[value].facts.constant)
            return cat('[', join(constant.to_doubles()), ']');
        if (names_.contains(value))
            return names_[value];
        const ir::Node& node = *graph_.producer(value);
        std::vector<std::string> operands;
        operands.reserve(node.operands.size());
        for (const ir::ValueId operand : node.operands)
            operands.push_back(name(operand));
        const std::string own = cat(prefix_, names_.size());
        const auto captures = operands.begin() + std::ssize(node.inputs());
        text +=
            cat(own, " = ", node.is_copy ? "copied " : "", node.op, '(', join(std::vector(operands.begin(), captures)),
                ") ", node.attributes.get_string("equation", ""), node.attributes.get_float("gain", 1), '\n');
        for (const ir::Body& body : node.bodies)
            text += cat("{\n", Listing(body.graph, {captures, operands.end()}, own + '.').text, "}\n");
        if (node.callee)
            text += cat("{\n", Listing(node.callee->body).text, "}\n");
        return names_[value] = own;
    }

    const ir::Graph& graph_;
    std::string prefix_;
    std::map<ir::ValueId, std::string> names_;
};

Term shifted(detail::Scope& scope, std::span<const Term> arguments) {
    ir::Graph& graph = scope.site().graph;
    const Tensor constant = graph[ir::ValueId{arguments[0].as_value()}].facts.constant;
    return Term::value(graph.add_constant(naive::host_function(constant, arguments[1].as_int())).index);
}

/// From the text, from the core that it is printed as, or from its archive.
matching::Compiled compile(const std::string& text, std::uint32_t form) {
    core::Program program = compiler::compile_text(text, "random.rules").program;
    if (form == 1)
        program = compiler::compile_text(compiler::emit_core(program), "core.rules").program;
    matching::Compiled rules = compiler::build_automaton(program);
    if (form == 2)
        rules = matching::read_archive(matching::write_archive(rules), "random.rwa");
    rules.code.externs = {shifted};
    return rules;
}

std::ptrdiff_t copies_in(const ir::Graph& graph) {
    return std::ranges::count_if(graph.order(), [&](ir::NodeId id) { return graph[id].is_copy; });
}

} // namespace

TEST_CASE("the engine leaves what the naive rewriter does, and no copy is merged again") {
    const std::vector<std::uint32_t> seeds = testing::seeds(300);
    std::map<std::string, std::size_t> seen;
    for (const std::uint32_t seed : seeds) {
        const naive::RandomBackEnd random = naive::random_back_end(seed);
        INFO("seed " << seed << '\n' << random.model << random.rules);
        ir::Model expected = io::parse_text(random.model), model = io::parse_text(random.model);
        const naive::Counts counts = naive::rewrite(random.rules, expected);
        const matching::Compiled rules = compile(random.rules, seed % 3);
        const std::array sets{&rules};
        CHECK(optimizing::optimize(model, sets, {}).fired == counts);
        CHECK(Listing(model.graph).text == Listing(expected.graph).text);

        ir::Model merged = model;
        optimizing::optimize(merged, {}, {.simplify = true});
        CHECK(copies_in(merged.graph) == copies_in(model.graph));

        ops::expand_externs(model.graph);
        naive::expand_externs(random.rules, expected.graph);
        CHECK(Listing(model.graph).text == Listing(expected.graph).text);

        for (const auto& [name, count] : counts) {
            const std::size_t start = random.rules.find(cat("rule ", name, ' '));
            const std::string rule = random.rules.substr(start, random.rules.find(';', start) - start);
            for (const char* word : {"once", "copies", "inline(", "nodes(", "shifted(", "split(", "Gain("})
                seen[word] += rule.find(word) != std::string::npos ? count : 0;
        }
    }
    for (const auto& [word, count] : seen) {
        INFO("rules with " << word);
        CHECK((seeds.size() < 100 || count > seeds.size() / 20)); // a few seeds say nothing of the generator
    }
}
