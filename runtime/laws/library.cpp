// Recursion here follows the nesting of the source, which the compiler bounds.
#include "laws/library.hpp"

#include "match/attributes.hpp"
#include "ops/traits.hpp"
#include "rewrite/settings.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>

namespace reweave::laws {
namespace {

using core::Expression;
using core::Fn;
using core::Pattern;
using core::Term;

template <class T> bool add_once(std::vector<T>& items, const T& item) {
    const bool fresh = std::find(items.begin(), items.end(), item) == items.end();
    if (fresh)
        items.push_back(item);
    return fresh;
}

bool is_plain_target(const Expression& expression, const core::Definition& definition) {
    if (expression.spread)
        return false;
    if (expression.kind == Expression::Kind::variable) {
        const core::Variable& variable = definition.variables[expression.index];
        return expression.index < definition.row_width && !variable.optional && variable.type.lists == 0 &&
               variable.type.base == core::Type::Base::tensor;
    }
    if (!plain_operator(expression))
        return false;
    bool has_tensor = false;
    for (const Expression& operand : plain_operands(expression)) {
        if (is_plain_target(operand, definition))
            has_tensor = true;
        else if (expression.kind == Expression::Kind::node || !operand.literal.is_number())
            return false;
    }
    return has_tensor;
}

int operator_count(const Expression& expression) {
    int count = expression.kind == Expression::Kind::node || plain_operator(expression) ? 1 : 0;
    for (const Expression& operand : expression.operands)
        count += operator_count(operand);
    return count;
}

void survey_source(const Pattern& pattern, Law& law) {
    if (pattern.kind == Pattern::Kind::node || pattern.kind == Pattern::Kind::call)
        --law.growth;
    if (pattern.kind == Pattern::Kind::variable)
        ++law.mentions[pattern.slot];
    for (const core::Input& input : pattern.inputs)
        survey_source(input.pattern, law);
}

// A side as text, with variables lettered in order of appearance: "Add(Add(a,b),c)".
char letter(core::Slot slot, std::vector<core::Slot>& seen) {
    add_once(seen, slot);
    return static_cast<char>('a' + (std::find(seen.begin(), seen.end(), slot) - seen.begin()) % 26);
}

std::string spell(const Pattern& pattern, std::vector<core::Slot>& seen) {
    if (pattern.kind == Pattern::Kind::variable)
        return {letter(pattern.slot, seen)};
    if (pattern.kind != Pattern::Kind::node || pattern.ops.ops.size() != 1 || !pattern.attributes.empty() ||
        pattern.inputs.size() != 2)
        return "?";
    const std::string left = spell(pattern.inputs[0].pattern, seen);
    return cat(pattern.ops.ops[0], '(', left, ',', spell(pattern.inputs[1].pattern, seen), ')');
}

std::string spell(const Expression& expression, std::vector<core::Slot>& seen) {
    if (expression.kind == Expression::Kind::variable)
        return {letter(expression.index, seen)};
    const std::optional<ir::Op> op = plain_operator(expression);
    if (!op || plain_operands(expression).size() != 2)
        return "?";
    const std::string left = spell(plain_operands(expression)[0], seen);
    return cat(*op, '(', left, ',', spell(plain_operands(expression)[1], seen), ')');
}

enum class Property : std::uint8_t { none, commutative, associative };

/// By its form and not its name, so that a law that is spelt out counts too.
Property property_of(const Law& law) {
    const Pattern& source = law.definition->roots[0].pattern;
    if (!law.plain || law.growth != 0 || !law.definition->steps.empty() || source.ops.ops.size() != 1)
        return Property::none;
    std::vector<core::Slot> seen;
    const std::string left = spell(source, seen);
    const std::string right = spell(law.rule->results[0], seen);
    const std::string op = cat(source.ops.ops[0], '(');
    if (left == op + "a,b)" && right == op + "b,a)")
        return Property::commutative;
    const std::string first = op + op + "a,b),c)";
    const std::string second = op + "a," + op + "b,c))";
    return (left == first && right == second) || (left == second && right == first) ? Property::associative
                                                                                    : Property::none;
}

std::optional<Inverse> inverse_of(const Law& law) {
    const Pattern& source = law.definition->roots[0].pattern;
    const Expression& target = law.rule->results[0];
    if (!law.plain || !law.definition->steps.empty() || law.growth != 1 || source.ops.ops.size() != 1 ||
        plain_operands(target).size() != 2)
        return std::nullopt;
    std::vector<core::Slot> seen;
    const Expression& second = plain_operands(target)[1];
    if (spell(source, seen) != cat(source.ops.ops[0], "(a,b)") || spell(plain_operands(target)[0], seen) != "a" ||
        !plain_operator(second) || plain_operands(second).size() != 1 || spell(plain_operands(second)[0], seen) != "b")
        return std::nullopt;
    return Inverse{source.ops.ops[0], *plain_operator(target), *plain_operator(second)};
}

/// Walks a law and the named patterns that it uses: notes what they touch, and refuses what cannot be searched.
class Survey {
  public:
    Survey(const Law& law, Library& library) : law_(law), library_(library) {}

    void run() {
        reached_ = {law_.rule->definition};
        visit(law_.rule->results[0]);
        for (std::size_t next = 0; next < reached_.size(); ++next) { // NOLINT(modernize-loop-convert): it grows
            const core::Definition& definition = law_.setting->rules->program.definitions[reached_[next]];
            visit(definition.roots[0].pattern);
            for (const core::Step& step : definition.steps)
                visit(step.expression);
        }
        for (std::size_t next = 0; next < bodies_.size(); ++next) { // NOLINT(modernize-loop-convert): it grows
            for (const core::Step& step : bodies_[next]->steps)
                visit(step.expression);
            visit(bodies_[next]->results[0]);
        }
    }

  private:
    [[noreturn]] void refuse(std::string_view what) const {
        fail(law_.rule->location, ": the law ", quote(law_.rule->name), " cannot be searched, since it uses ", what,
             "; write it as a rule");
    }

    void visit(const Pattern& pattern) {
        if (pattern.kind == Pattern::Kind::node && pattern.output != 0 && pattern.output != Pattern::any_output)
            refuse("a node with several outputs");
        if (pattern.kind == Pattern::Kind::negation || pattern.kind == Pattern::Kind::outputs)
            refuse(pattern.kind == Pattern::Kind::negation ? "'!' in a pattern" : "a whole node");
        if (pattern.kind == Pattern::Kind::call)
            add_once(reached_, pattern.definition);
        for (const ir::Op op : pattern.ops.ops)
            add_once(library_.touched.ops, op);
        for (const core::OpClass op_class : pattern.ops.classes)
            add_once(library_.touched.classes, op_class);
        for (const core::Input& input : pattern.inputs)
            visit(input.pattern);
    }

    void visit(const Expression& expression) {
        if (expression.kind == Expression::Kind::builtin) {
            const core::Builtin& builtin = core::builtins()[static_cast<std::size_t>(expression.fn)];
            if (builtin.in_laws == core::InLaws::barred) // `dominates` is written with `sealed`
                refuse(cat(builtin.fn == Fn::sealed ? "'dominates' or " : "", quote(builtin.spelling)));
            library_.reads_context |= builtin.in_laws == core::InLaws::contextual;
        }
        if (const core::Program& program = law_.setting->rules->program;
            expression.kind == Expression::Kind::function && called_.insert(expression.index).second)
            bodies_.push_back(&program.functions[expression.index].body);
        else if (expression.literal.is(core::Term::Kind::op) &&
                 matching::find_foreign(program, expression.literal.as_op()) != nullptr)
            refuse("an 'extern op'");
        // A table is keyed by the names of values.
        library_.reads_context |= expression.kind == Expression::Kind::parameter;
        for (const Expression& operand : expression.operands)
            visit(operand);
    }

    const Law& law_;
    Library& library_;
    std::vector<std::uint32_t> reached_;
    std::set<std::uint32_t> called_;
    std::vector<const core::Routine*> bodies_;
};

Law make_law(const core::Rule& rule, const matching::Setting& setting) {
    rewriting::require_runnable(*setting.rules, rule.definition, &rule);
    const core::Definition& definition = setting.rules->program.definitions[rule.definition];
    if (definition.roots.size() != 1 || definition.roots[0].arity != core::Input::Arity::one ||
        rule.results.size() != 1)
        fail(rule.location, ": the law ", quote(rule.name), " cannot be searched, since it has several roots");
    Law law{&rule, &definition, &setting, operator_count(rule.results[0]),
            is_plain_target(rule.results[0], definition)};
    law.mentions.resize(definition.variables.size());
    survey_source(definition.roots[0].pattern, law);
    return law;
}

bool precedes(const Law& a, const Law& b) {
    if (a.growth != b.growth)
        return a.growth < b.growth;
    return a.rule->name != b.rule->name ? a.rule->name < b.rule->name : a.rule->source < b.rule->source;
}

} // namespace

std::optional<ir::Op> plain_operator(const Expression& expression) {
    if (expression.kind == Expression::Kind::node) {
        const auto& operands = expression.operands;
        if (!expression.names.empty() || !operands[0].literal.is(Term::Kind::op) ||
            operands[1].kind != Expression::Kind::literal)
            return std::nullopt;
        const ir::Op op = operands[0].literal.as_op();
        return ops::traits(op).elementwise || op.is("MatMul") ? std::optional(op) : std::nullopt;
    }
    if (expression.kind != Expression::Kind::builtin)
        return std::nullopt;
    static const ir::Op add("Add"), sub("Sub"), mul("Mul"), div("Div"), neg("Neg");
    switch (expression.fn) {
    case Fn::add: return add;
    case Fn::subtract: return sub;
    case Fn::multiply: return mul;
    case Fn::divide: return div;
    case Fn::negate: return neg;
    default: return std::nullopt;
    }
}

std::span<const Expression> plain_operands(const Expression& expression) {
    return std::span(expression.operands).subspan(expression.kind == Expression::Kind::node ? 2 : 0);
}

const Inverse* Library::inverse(ir::Op op) const {
    const auto at = std::find_if(inverses.begin(), inverses.end(), [&](const Inverse& of) { return of.op == op; });
    return at == inverses.end() ? nullptr : &*at;
}

std::optional<ir::Op> Library::chain_of(ir::Op op) const {
    const ir::Op chain = inverse(op) != nullptr ? inverse(op)->chain : op;
    return std::count(chains.begin(), chains.end(), chain) > 0 ? std::optional(chain) : std::nullopt;
}

Library make_library(std::span<const matching::Setting> settings, const Options& options, Numerics level) {
    Library library;
    std::vector<Law> all;
    std::vector<ir::Op> associative;
    for (const matching::Setting& setting : settings) {
        for (const core::Rule& rule : setting.rules->program.rules) {
            // Two sets may import the same file.
            const auto is_copy = [&](const Law& law) {
                return law.setting != &setting && law.rule->name == rule.name && law.rule->source == rule.source &&
                       law.rule->location == rule.location;
            };
            if (!rule.law || rule.level > level || !rewriting::is_selected(rule, options) ||
                std::any_of(all.begin(), all.end(), is_copy))
                continue;
            const Law& law = all.emplace_back(make_law(rule, setting));
            Survey(law, library).run();
            if (const Property property = property_of(law); property != Property::none)
                add_once(property == Property::commutative ? library.commutative : associative,
                         law.definition->roots[0].pattern.ops.ops[0]);
        }
    }
    for (const ir::Op op : associative)
        if (ops::traits(op).elementwise && std::count(library.commutative.begin(), library.commutative.end(), op) > 0)
            library.chains.push_back(op);
    for (Law& law : all) {
        const Property property = property_of(law);
        if (property == Property::commutative ||
            (property == Property::associative &&
             std::count(library.chains.begin(), library.chains.end(), law.definition->roots[0].pattern.ops.ops[0]) > 0))
            continue;
        const auto place = std::upper_bound(library.laws.begin(), library.laws.end(), law, precedes);
        library.laws.insert(place, std::move(law));
    }
    for (const Law& law : library.laws)
        if (const std::optional<Inverse> inverse = inverse_of(law); inverse && !library.chain_of(inverse->op))
            library.inverses.push_back(*inverse);
    return library;
}

} // namespace reweave::laws
