#include "match/routines.hpp"

#include "match/attributes.hpp"
#include "match/interpreter.hpp"
#include "match/refusal.hpp"
#include "schema/schema.hpp"

#include <algorithm>

namespace reweave::matching {
namespace {

using Arity = core::Input::Arity;
using Base = core::Type::Base;
using ir::ValueId;

/// Of all the bodies that are open at once. Each level is a frame of the interpreter on the native stack.
constexpr std::size_t max_levels = 16 * max_calls;

std::size_t height(const core::Expression& expression, Work& work) {
    work.spend(1);
    std::size_t deepest = 0;
    for (const core::Expression& operand : expression.operands)
        deepest = std::max(deepest, height(operand, work));
    return deepest + 1;
}

/// Counts one more open body for as long as it lives.
class OpenBody {
  public:
    OpenBody(Site& site, const core::Routine& routine, const std::string& name) : site_(site) {
        for (const core::Step& step : routine.steps)
            levels_ = std::max(levels_, height(step.expression, site.work()));
        for (const core::Expression& result : routine.results)
            levels_ = std::max(levels_, height(result, site.work()));
        if (site.calls >= max_calls || site.levels + levels_ > max_levels)
            fail("calls of ", quote(name), " nest more than ", site.calls, " deep; does its recursion end?");
        ++site.calls;
        site.levels += levels_;
    }
    OpenBody(const OpenBody&) = delete;
    OpenBody& operator=(const OpenBody&) = delete;
    ~OpenBody() {
        --site_.calls;
        site_.levels -= levels_;
    }

  private:
    Site& site_;
    std::size_t levels_ = 0;
};

Term::List run(Site& site, const core::Routine& routine, const std::string& name, Term::List arguments) {
    const OpenBody open(site, routine, name);
    site.work().spend(Work::item * std::ssize(routine.variables));
    Scope scope(site, routine.variables.size());
    for (Slot slot = 0; slot < arguments.size(); ++slot)
        scope[slot] = std::move(arguments[slot]);
    for (const core::Step& step : routine.steps)
        if (!run_step(step, scope))
            fail<Refusal>("in ", name, ", `", step.text, "` is false");
    Term::List results;
    for (const core::Expression& result : routine.results)
        results.push_back(evaluate(result, scope));
    return results;
}

/// An `int` serves as a `float`, but must then divide like one.
Term as_declared(Site& site, const Term& term, core::Type type) {
    if (term.is(Term::Kind::absent) || (type.base != Base::real && type.base != Base::constant))
        return term;
    if (type.lists == 0 && type.base == Base::constant)
        constant_of(site.graph, term);
    if (type.lists == 0)
        return term.is(Term::Kind::integer) ? Term::real(term.as_real()) : term;
    site.work().spend(Work::item * std::ssize(term.as_list()));
    Term::List items;
    for (const Term& item : term.as_list())
        items.push_back(as_declared(site, item, {type.base, type.lists - 1}));
    return Term::list(std::move(items));
}

/// Adds an input to the body for each of the node's, and gives one term for each formal input.
Term::List input_arguments(ir::Graph& body, const core::CustomOp& custom, std::span<const ir::Facts* const> inputs) {
    Term::List given;
    for (const ir::Facts* facts : inputs) {
        const ValueId input = body.add_input({}, {});
        given.push_back(facts != nullptr ? Term::value(input.index) : Term());
        if (facts != nullptr)
            body[input].facts = *facts;
    }
    while (!given.empty() && given.back().is(Term::Kind::absent))
        given.pop_back();
    const std::vector<Arity>& arities = custom.foreign->arities;
    const bool is_variadic = !arities.empty() && arities.back() == Arity::repeated;
    const std::size_t single = arities.size() - (is_variadic ? 1 : 0);
    if (given.size() > single && !is_variadic)
        fail<Refusal>("it has ", given.size(), " inputs, but ", single, " are declared");
    given.resize(std::max(given.size(), single));
    Term::List arguments(given.begin(), given.begin() + static_cast<std::ptrdiff_t>(single));
    for (std::size_t i = 0; i < single; ++i) {
        if (arities[i] == Arity::one && arguments[i].is(Term::Kind::absent))
            fail<Refusal>("its input ", quote(custom.inputs[i]), " is left out");
        if (!arguments[i].is(Term::Kind::absent))
            body[ValueId{arguments[i].as_value()}].name = custom.inputs[i];
    }
    if (is_variadic)
        arguments.push_back(Term::list({given.begin() + static_cast<std::ptrdiff_t>(single), given.end()}));
    return arguments;
}

/// An attribute that the declaration does not know might change anything.
void add_attribute_arguments(Site& site, const core::CustomOp& custom, const ir::Node& node, Term::List& arguments) {
    for (const auto& entry : node.attributes)
        if (std::ranges::count(custom.attributes, entry.name, &core::Parameter::name) == 0 ||
            std::holds_alternative<ir::AttributeReference>(entry.value))
            fail<Refusal>("its attribute ", quote(entry.name), " is not declared");
    const ir::NodeId reader = site.graph.add_node(custom.op, {}, 1, node.attributes);
    for (const core::Parameter& attribute : custom.attributes)
        arguments.push_back(read_attribute(site.graph, site.setting.rules->program, reader, attribute.name));
    site.graph.remove(reader);
}

/// `outer` is the site that makes the node, if one does.
ops::Expansion expand(const Setting& setting, const core::CustomOp& custom, const ir::Node& node,
                      std::span<const ir::Facts* const> inputs, std::uint64_t seed, Site* outer) {
    ops::Expansion expansion{.body = ir::Graph(seed), .types_only = custom.foreign->types_only};
    ir::Graph& body = expansion.body;
    try {
        Term::List arguments = input_arguments(body, custom, inputs);
        Site site{.graph = body, .setting = setting, .start = body.checkpoint(), .is_meaning = true};
        if (outer != nullptr) {
            site.nesting = outer->nesting;
            site.shared_work = &outer->work();
            site.calls = outer->calls;
            site.levels = outer->levels;
        }
        add_attribute_arguments(site, custom, node, arguments);
        const Term::List results = run(site, custom.foreign->meaning, custom.name(), std::move(arguments));
        expansion.results.resize(node.outputs.size());
        for (std::size_t slot = 0; slot < std::min(results.size(), node.outputs.size()); ++slot) {
            if (results[slot].is(Term::Kind::absent))
                continue;
            expansion.results[slot] = {results[slot].as_value()};
            body.add_output(expansion.results[slot], {});
        }
        body.remove_dead();
    } catch (const OutOfWork& refusal) {
        if (outer != nullptr)
            throw;
        expansion.refusal = refusal.what();
    } catch (const Refusal& refusal) {
        expansion.refusal = refusal.what();
    }
    return expansion;
}

class DeclaredMeaning final : public ir::Meaning, public std::enable_shared_from_this<DeclaredMeaning> {
  public:
    explicit DeclaredMeaning(const Setting& setting) : parameters_(setting.parameters) {
        const Compiled& source = *setting.rules;
        rules_.program.parameters = source.program.parameters;
        rules_.program.ops = source.program.ops;
        rules_.program.externs = source.program.externs;
        rules_.program.functions = source.program.functions;
        rules_.code.ops = source.code.ops;
        rules_.code.externs = source.code.externs;
    }

    [[nodiscard]] std::size_t least_outputs(const ir::Node& node) const override {
        const core::CustomOp* custom = find(node);
        return custom != nullptr ? custom->foreign->least_outputs : 0;
    }

    [[nodiscard]] ops::Expansion expand(const ir::Node& node, std::span<const ir::Facts* const> inputs,
                                        std::uint64_t seed) const override {
        std::vector<std::shared_ptr<const ir::Function>> functions;
        Setting setting{&rules_, schema::newest_opset(), Numerics::lossy, parameters_, &functions};
        setting.meaning = shared_from_this();
        return matching::expand(setting, *find(node), node, inputs, seed, nullptr);
    }

  private:
    [[nodiscard]] const core::CustomOp* find(const ir::Node& node) const {
        const bool is_early = node.legacy && node.op.domain().empty();
        return find_foreign(rules_.program, is_early ? ir::Op(node.op.name(), core::early_domain) : node.op);
    }

    Compiled rules_;
    std::vector<Term> parameters_;
};

} // namespace

Term call_function(Site& site, const core::Function& function, Term::List arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i)
        arguments[i] = as_declared(site, arguments[i], function.arguments[i].type);
    return as_declared(site, run(site, function.body, function.name, std::move(arguments))[0], function.result);
}

const std::shared_ptr<const ir::Meaning>& meaning_of(const Setting& setting) {
    if (!setting.meaning)
        setting.meaning = std::make_shared<DeclaredMeaning>(setting);
    return setting.meaning;
}

ops::Expansion expand_new(Site& site, const core::CustomOp& custom, ir::NodeId id) {
    const ir::Node& node = site.graph[id];
    std::vector<const ir::Facts*> inputs;
    for (const ValueId input : node.inputs())
        inputs.push_back(input ? &site.graph[input].facts : nullptr);
    // A meaning is the same in every model, so it sees neither this one's opset nor its functions.
    std::vector<std::shared_ptr<const ir::Function>> functions;
    Setting setting{site.setting.rules, schema::newest_opset(), Numerics::lossy, site.setting.parameters, &functions};
    setting.meaning = meaning_of(site.setting);
    return expand(setting, custom, node, inputs, site.graph.identity(node.outputs[0]), &site);
}

} // namespace reweave::matching
