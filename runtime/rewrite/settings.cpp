#include "rewrite/settings.hpp"

#include "match/routines.hpp"
#include "ops/infer.hpp"
#include "rewrite/functions.hpp"
#include "support/suggest.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <charconv>
#include <set>

namespace reweave::rewriting {
namespace {

using Base = core::Type::Base;
using matching::Term;

template <class T> std::optional<T> parse_number(std::string_view text) {
    T value{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

/// Absent if the text is not of the type.
Term parse_scalar(std::string_view text, Base base) {
    switch (base) {
    case Base::boolean: return text == "true" || text == "false" ? Term::boolean(text == "true") : Term();
    case Base::integer:
        return parse_number<std::int64_t>(text) ? Term::integer(*parse_number<std::int64_t>(text)) : Term();
    case Base::real: return parse_number<double>(text) ? Term::real(*parse_number<double>(text)) : Term();
    case Base::dtype: return parse_dtype(text) ? Term::dtype(*parse_dtype(text)) : Term();
    case Base::string: return Term::string(std::string(text));
    case Base::table: return text.starts_with('{') ? parse_json(text) : load_table(std::string(text));
    default: return {};
    }
}

Term parse_parameter(const core::Parameter& parameter, std::string_view text) {
    const auto parse = [&](std::string_view part) {
        Term term = parameter.type.lists > 1 ? Term() : parse_scalar(part, parameter.type.base);
        if (term.is(Term::Kind::absent))
            fail("the parameter ", quote(parameter.name), " has the type ", parameter.type, ", and ", quote(part),
                 " does not");
        return term;
    };
    if (parameter.type.lists == 0)
        return parse(text);
    // In JSON, a string may hold a comma.
    if (parameter.type.base == Base::string && parameter.type.lists == 1 && text.starts_with("[\"")) {
        Term names = parse_json(text);
        if (!std::ranges::all_of(names.as_list(), [](const Term& item) { return item.is(Term::Kind::string); }))
            fail("the parameter ", quote(parameter.name), " takes only strings");
        return names;
    }
    if (text.starts_with('[') && text.ends_with(']'))
        text = text.substr(1, text.size() - 2);
    Term::List items;
    while (!text.empty()) {
        text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
        const std::string_view part = text.substr(0, text.find(','));
        items.push_back(parse(part));
        text.remove_prefix(std::min(part.size() + 1, text.size()));
    }
    return Term::list(std::move(items));
}

/// Gives whether any node has taken it.
bool give_meaning(ir::Graph& graph, const std::shared_ptr<const ir::Meaning>& meaning) {
    bool any = false;
    for (ir::NodeId id{0}; id.index < graph.node_limit(); ++id.index) {
        ir::Node& node = graph[id];
        if (!node.removed && !node.callee && meaning->least_outputs(node) > 0) {
            node.meaning = meaning;
            any = true;
        }
        for (ir::Body& body : node.bodies)
            any |= give_meaning(body.graph, meaning);
    }
    return any;
}

void add_callees(std::span<const core::Input> inputs, std::vector<std::uint32_t>& definitions) {
    for (const core::Input& input : inputs) {
        if (input.pattern.kind == core::Pattern::Kind::call &&
            std::ranges::count(definitions, input.pattern.definition) == 0)
            definitions.push_back(input.pattern.definition);
        add_callees(input.pattern.inputs, definitions);
    }
}

} // namespace

void check_options(std::span<const matching::Compiled* const> sets, const Options& options) {
    std::set<std::string_view> rules;
    std::set<std::string_view> parameters;
    for (const matching::Compiled* set : sets) {
        for (const core::Parameter& parameter : set->program.parameters)
            parameters.insert(parameter.name);
        for (const core::Phase& phase : set->program.phases)
            rules.insert(phase.name);
        for (const matching::Compiled* part : {set, set->laws.get()})
            if (part != nullptr && !(options.only.empty() && options.skip.empty()))
                for (const core::Rule& rule : part->program.rules)
                    rules.insert(rule.name);
    }
    for (const auto* names : {&options.only, &options.skip})
        for (const std::string& name : *names)
            if (!rules.contains(name))
                fail("there is no rule or law named ", quote(name),
                     or_did_you_mean(name, {rules.begin(), rules.end()}, "; 'reweave rules' lists the shipped ones"));
    for (const auto& [name, text] : options.parameters)
        if (!parameters.contains(name))
            fail("the rules have no parameter ", quote(name), parameters.empty() ? "" : "; they have ",
                 join(parameters));
}

bool is_selected(const core::Rule& rule, const Options& options) {
    const auto names_it = [&](const std::string& name) { return name == rule.name || name == rule.phase; };
    return (options.only.empty() || std::ranges::any_of(options.only, names_it)) &&
           std::ranges::none_of(options.skip, names_it);
}

matching::Setting make_setting(const matching::Compiled& rules, const ir::Model& model, const Options& options,
                               Functions& functions) {
    matching::Setting setting{&rules, model.opset(), options.numerics, {}, &functions, &model};
    for (const core::Parameter& parameter : rules.program.parameters) {
        const auto given = options.parameters.find(parameter.name);
        setting.parameters.push_back(given == options.parameters.end() ? parameter.fallback
                                                                       : parse_parameter(parameter, given->second));
    }
    return setting;
}

void require_runnable(const matching::Compiled& rules, std::uint32_t definition, const core::Rule* rule) {
    const core::Program& program = rules.program;
    if (program.externs.empty())
        return;
    std::vector<std::uint32_t> reached{definition}, called;
    const auto check = [&](const core::Expression& part) {
        if (part.kind == core::Expression::Kind::function && std::ranges::count(called, part.index) == 0)
            called.push_back(part.index);
        if (part.kind == core::Expression::Kind::external && !rules.code.defines(part.index))
            fail(quote(program.definitions[definition].name), " calls the extern fn ",
                 quote(program.externs[part.index].name),
                 ", which only a C++ program can define; link these rules with reweave_add_rules, or pass 'functions' "
                 "in Python");
    };
    for (const core::Expression& result :
         rule != nullptr ? std::span(rule->results) : std::span<const core::Expression>())
        core::for_each_part(result, check);
    for (std::size_t next = 0; next < reached.size(); ++next) {
        const core::Definition& source = program.definitions[reached[next]];
        add_callees(source.roots, reached);
        for (const core::Step& step : source.steps)
            core::for_each_part(step.expression, check);
    }
    for (std::size_t next = 0; next < called.size(); ++next) // NOLINT(modernize-loop-convert): it grows
        core::for_each_part_of(program.functions[called[next]].body, check);
}

void declare_externs(ir::Model& model, const matching::Compiled& rules, const Options& options) {
    if (std::ranges::none_of(rules.program.ops, [](const core::CustomOp& op) { return op.foreign.has_value(); }))
        return;
    Functions functions;
    const std::shared_ptr<const ir::Meaning> meaning = meaning_of(make_setting(rules, model, options, functions));
    bool any = give_meaning(model.graph, meaning);
    change_functions(model, [&](const ir::Function&, ir::Graph& body) {
        const bool given = give_meaning(body, meaning);
        any |= given;
        return given;
    });
    if (any)
        ops::infer(model.graph);
}

} // namespace reweave::rewriting
