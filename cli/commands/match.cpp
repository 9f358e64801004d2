#include "command.hpp"
#include "console.hpp"
#include "graph/names.hpp"
#include "json.hpp"
#include "onnx/io.hpp"
#include "rewrite/find.hpp"
#include "rewrite/settings.hpp"
#include "rewrite/standard.hpp"
#include "rule_options.hpp"
#include "summary.hpp"
#include "support/text.hpp"

namespace reweave::cli {
namespace {

using matching::Term;
using rewriting::Found;

struct Arguments {
    std::string model, rules, pattern, why;
    std::vector<std::string> parameters;
    Numerics numerics = Numerics::rounding;
    bool after_std = false, json = false;
};

/// A value that `--after-std` has made may have no name yet.
std::string name_of(const ir::Graph& graph, ir::ValueId value) {
    const std::string& name = ir::public_name(graph, value);
    return name.empty() ? cat('%', value.index) : name;
}

std::string term_text(const ir::Graph& graph, const Term& term) {
    if (term.is(Term::Kind::list))
        return cat('[', join(term.as_list(), ", ", [&](const Term& item) { return term_text(graph, item); }), ']');
    return term.is(Term::Kind::value) ? name_of(graph, {term.as_value()}) : to_string(term);
}

Json term_json(const ir::Graph& graph, const Term& term) {
    switch (term.kind()) {
    case Term::Kind::absent: return {};
    case Term::Kind::boolean: return term.as_bool();
    case Term::Kind::integer: return term.as_int();
    case Term::Kind::real: return term.as_real();
    case Term::Kind::string: return term.as_string();
    case Term::Kind::list: break;
    default: return term_text(graph, term);
    }
    Json items = Json::array();
    for (const Term& item : term.as_list())
        items.push(term_json(graph, item));
    return items;
}

std::map<std::string, Term> named_bindings(const Found& match) {
    std::map<std::string, Term> bindings;
    for (std::size_t slot = 0; slot < match.bindings.size(); ++slot)
        if (!match.definition->variables[slot].hidden && !match.bindings[slot].is(Term::Kind::absent))
            bindings.emplace(match.definition->variables[slot].name, match.bindings[slot]);
    return bindings;
}

Json matches_json(const std::vector<Found>& found) {
    Json matches = Json::array();
    for (const Found& match : found) {
        Json bindings = Json::object();
        for (const auto& [name, term] : named_bindings(match))
            bindings.set(name, term_json(*match.graph, term));
        Json roots = Json::array();
        for (const ir::ValueId root : match.roots)
            roots.push(name_of(*match.graph, root));
        Json entry = Json::object();
        entry.set("name", match.definition->name)
            .set("root", name_of(*match.graph, match.roots[0]))
            .set("bindings", std::move(bindings));
        if (match.roots.size() > 1)
            entry.set("roots", std::move(roots));
        matches.push(std::move(entry));
    }
    return matches;
}

void print_matches(const std::vector<Found>& found) {
    std::vector<std::vector<std::string>> rows;
    for (const Found& match : found) {
        const auto root = [&](ir::ValueId value) { return name_of(*match.graph, value); };
        const auto binding = [&](const auto& entry) {
            return cat(entry.first, " = ", term_text(*match.graph, entry.second));
        };
        rows.push_back({match.definition->name, "at " + plain(join(match.roots, ", ", root)),
                        plain(join(named_bindings(match), ", ", binding))});
    }
    print_table(rows, "lll");
    print(cat(found.size(), found.size() == 1 ? " match" : " matches",
              found.empty() ? "; --why VALUE tells what fails at a value" : ""));
}

int match(const Arguments& arguments) {
    const matching::Compiled rules = load_rules(arguments.rules);
    const std::vector<rewriting::Target> targets = rewriting::targets(rules, arguments.pattern);
    const Options options{.numerics = arguments.numerics, .parameters = parse_parameters(arguments.parameters)};
    rewriting::check_options(std::vector{&rules}, options);
    ir::Model model = io::load(arguments.model);
    if (arguments.after_std)
        rewriting::apply_standard(model, arguments.numerics, true);

    Json why = Json::object();
    for (std::size_t i = 0; !arguments.why.empty() && i < targets.size(); ++i) {
        const std::string& name = rules.program.definitions[targets[i].definition].name;
        const std::string reason = rewriting::explain(model, rules, targets[i], arguments.why, options);
        why.set(name, reason);
        if (!arguments.json)
            print(cat(name, ": ", reason));
    }
    if (arguments.json) {
        Json json = Json::object().set("matches", matches_json(rewriting::find(model, rules, targets, options)));
        print((arguments.why.empty() ? json : json.set("why", std::move(why))).dump());
    } else if (arguments.why.empty()) {
        print_matches(rewriting::find(model, rules, targets, options));
    }
    return 0;
}

} // namespace

void define_match(Command& command) {
    Arguments& arguments = command.runs(match);
    command.describe("List where a file's rules and patterns match, or explain why they do not",
                     "Examples:\n"
                     "  reweave match model.onnx -r my.rules\n"
                     "  reweave match model.onnx -r my.rules --pattern gelu --why block0_out");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-r,--rules", "RULES", "A .rules or .rwa file", true}, arguments.rules);
    command.option({"--pattern", "NAME", "Only this pattern or rule"}, arguments.pattern);
    command.option({"--why", "VALUE", "Name the sub-pattern, guard or guarantee that fails at this value"},
                   arguments.why);
    command.flag("--after-std", arguments.after_std, "Apply the standard rules first");
    command.numerics(arguments.numerics);
    command.option({"--param", "NAME=VALUE", "Set a rule file's param; for a table, VALUE is a JSON file"},
                   arguments.parameters);
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
