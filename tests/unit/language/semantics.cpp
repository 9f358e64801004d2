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

/// For each "pattern at root", its bindings.
using Matches = std::map<std::string, std::string>;

core::Program compile(const std::string& text) {
    return compiler::compile_text(text, "random.rules").program;
}

void record(Matches& matches, const core::Definition& definition, const ir::Value& root, const naive::Row& row) {
    std::set<std::string> bindings;
    for (const auto& [slot, term] : row)
        if (!definition.variables[slot].hidden && !term.is(core::Term::Kind::absent))
            bindings.insert(cat(definition.variables[slot].name, '=', term));
    matches[cat(definition.name, " at ", root.name)] = join(bindings, " ");
}

Matches real_matches(const core::Program& program, ir::Model& model, Numerics level) {
    const matching::Compiled compiled = compiler::build_automaton(program);
    Matches matches;
    for (const rewriting::Found& found :
         rewriting::find(model, compiled, rewriting::targets(compiled), {.numerics = level})) {
        naive::Row row;
        for (const core::Term& term : found.bindings)
            row.emplace(row.size(), term);
        record(matches, *found.definition, model.graph[found.roots[0]], row);
    }
    return matches;
}

Matches naive_matches(const core::Program& program, const ir::Graph& graph, Numerics level) {
    Matches matches;
    for (const core::Definition& definition : program.definitions)
        for (ir::ValueId root{0}; root.index < graph.value_limit(); ++root.index) {
            const bool looked_at = graph[root].is_used() || graph[root].kind == ir::Value::Kind::input;
            if (!looked_at || !(definition.reported || definition.roots.size() > 1))
                continue;
            if (const std::optional<naive::Row> row = naive::best_match(program, definition, graph, root, level))
                record(matches, definition, graph[root], *row);
        }
    return matches;
}

void check_same(const Matches& expected, const Matches& actual, bool also_bindings = true) {
    std::string out;
    for (const auto& [place, bindings] : expected)
        if (!actual.contains(place))
            out += cat("missing: ", place, ' ', bindings, '\n');
        else if (also_bindings && actual.at(place) != bindings)
            out += cat(place, ": ", actual.at(place), ", not ", bindings, '\n');
    for (const auto& [place, bindings] : actual)
        if (!expected.contains(place))
            out += cat("unexpected: ", place, ' ', bindings, '\n');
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
        check_same(naive_matches(program, model.graph, level), matches);
        check_same(matches, real_matches(compile(compiler::emit_core(program)), model, level));
        // Which of two `...` is the leftmost is the one thing that the order decides.
        const bool ranks_by_order = random.rules.find("..., ") != std::string::npos;
        check_same(matches, real_matches(compile(random.shuffled), model, level), !ranks_by_order);
    }
    CHECK(match_count > 5 * seeds.size());
}
