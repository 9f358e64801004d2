// The real matcher against the naive one, on random cases. REWEAVE_SEEDS=N tries more of them.
#include "compiler/automaton/build.hpp"
#include "compiler/compiler.hpp"
#include "io/io.hpp"
#include "naive.hpp"
#include "random_case.hpp"
#include "rewrite/find.hpp"
#include "support/text.hpp"
#include "tests/seeds.hpp"

#include <catch2/catch_test_macros.hpp>

#include <cstdlib>
#include <set>

using namespace reweave;

namespace {

/// For each "pattern at root", the bindings that it has or may have.
using Matches = std::map<std::string, std::set<std::string>>;

core::Program compile(const std::string& text) {
    return compiler::compile_text(text, "random.rules").program;
}

void record(Matches& matches, const std::string& name, const ir::Value& root, const naive::Row& row) {
    matches[cat(name, " at ", root.name)].insert(
        join(row, " ", [](const auto& entry) { return cat(entry.first, '=', entry.second); }));
}

Matches real_matches(const core::Program& program, ir::Model& model, Numerics level) {
    const matching::Compiled compiled = compiler::build_automaton(program);
    Matches matches;
    for (const rewriting::Found& found :
         rewriting::find(model, compiled, rewriting::targets(compiled), {.numerics = level})) {
        naive::Row row;
        for (core::Slot slot = 0; slot < found.bindings.size(); ++slot)
            if (const core::Variable& variable = found.definition->variables[slot];
                !variable.hidden && !found.bindings[slot].is(core::Term::Kind::absent))
                row[variable.name] = found.bindings[slot];
        record(matches, found.definition->name, model.graph[found.roots[0]], row);
    }
    return matches;
}

Matches naive_matches(const std::string& rules, const ir::Graph& graph, Numerics level) {
    Matches matches;
    for (const naive::Match& match : naive::matches(rules, graph, level))
        for (const naive::Row& row : match.best)
            record(matches, match.name, graph[match.root], row);
    return matches;
}

void check_same(const Matches& expected, const Matches& actual) {
    std::string out;
    for (const auto& [place, bindings] : expected)
        if (!actual.contains(place))
            out += cat("missing: ", place, ' ', join(bindings), '\n');
        else if (!bindings.contains(*actual.at(place).begin()))
            out += cat(place, ": ", join(actual.at(place)), ", not ", join(bindings, " or "), '\n');
    for (const auto& [place, bindings] : actual)
        if (!expected.contains(place))
            out += cat("unexpected: ", place, ' ', join(bindings), '\n');
    if (!out.empty())
        FAIL_CHECK(out);
}

} // namespace

TEST_CASE("the automaton finds what the naive matcher does, however the rules are written") {
    const std::vector<std::uint32_t> seeds = testing::seeds(150);
    std::size_t match_count = 0;
    for (const std::uint32_t seed : seeds) {
        const naive::RandomCase random = naive::random_case(seed);
        INFO("seed " << seed << '\n' << random.model << random.rules);
        const Numerics level = seed % 4 == 0 ? Numerics::exact : Numerics::rounding;
        ir::Model model = io::parse_text(random.model);
        const core::Program program = compile(random.rules);
        const Matches matches = real_matches(program, model, level);
        match_count += matches.size();
        const Matches expected = naive_matches(random.rules, model.graph, level);
        check_same(expected, matches);
        check_same(matches, real_matches(compile(compiler::emit_core(program)), model, level));
        check_same(expected, real_matches(compile(random.shuffled), model, level));
    }
    if (seeds.size() >= 50) // a few seeds say nothing of the generator
        CHECK(match_count > 5 * seeds.size());
}
