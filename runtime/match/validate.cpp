// A checksum catches damage. This catches a file that was written wrongly, before it can cause a
// stray access: the matcher and the interpreter trust every index.
#include "match/archive.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace reweave::matching {
namespace {

using core::Expression;
using core::Fn;
using core::Pattern;
using core::Slot;

constexpr std::uint32_t max_slots = 1'000'000;

void require(bool condition) {
    if (!condition)
        fail("an index or a count in it is out of range");
}

std::size_t least_operands(Fn fn) {
    const std::string_view signatures = core::builtins()[static_cast<std::size_t>(fn)].signatures;
    if (signatures.empty())
        return fn == Fn::negate || fn == Fn::logical_not || fn == Fn::zip ? 1
               : fn == Fn::slice || fn == Fn::rebuild                     ? 3
                                                                          : 2;
    const std::string_view first = signatures.substr(1, signatures.find(')') - 1);
    return first.empty() || fn == Fn::concat ? 0 : static_cast<std::size_t>(std::ranges::count(first, ',')) + 1;
}

struct Validator {
    const core::Program& program;
    const Automaton& automaton;

    void expression(const Expression& e, std::size_t slots) const {
        const std::size_t count = e.operands.size();
        switch (e.kind) {
        case Expression::Kind::literal:
        case Expression::Kind::list: break;
        case Expression::Kind::variable: require(e.index < slots); break;
        case Expression::Kind::parameter: require(e.index < program.parameters.size()); break;
        case Expression::Kind::external:
            require(e.index < program.externs.size() && count == program.externs[e.index].arguments.size());
            break;
        case Expression::Kind::function:
            require(e.index < program.functions.size() && count == program.functions[e.index].arguments.size());
            break;
        case Expression::Kind::builtin: require(count >= least_operands(e.fn)); break;
        case Expression::Kind::conditional: require(count == 3); break;
        case Expression::Kind::otherwise: require(count == 2); break;
        case Expression::Kind::provable: require(count == 1); break;
        case Expression::Kind::comprehension: require(count >= 2 && below(e.slots, slots)); break;
        case Expression::Kind::node: require(count >= 2 + e.names.size()); break;
        default: require(false);
        }
        for (const Expression& operand : e.operands)
            expression(operand, slots);
    }

    static bool below(std::span<const Slot> slots, std::size_t limit) {
        return std::ranges::all_of(slots, [&](Slot slot) { return slot < limit; });
    }

    /// Only a value that a node makes can have such an item.
    [[nodiscard]] bool implies_node(const Item& item) const {
        const auto is_node = [&](const ItemOperand& operand) {
            return automaton.items[operand.item].kind == Item::Kind::node;
        };
        return item.kind == Item::Kind::node ||
               (item.kind == Item::Kind::either && std::ranges::all_of(automaton.operands_of(item), is_node));
    }

    void input(const core::Input& in, std::size_t width) const {
        const auto fits = [&](Slot slot) { return slot < width || slot == core::no_slot; };
        const Pattern& p = in.pattern;
        require(in.arity <= core::Input::Arity::repeated && below(in.collects, width) && fits(in.count));
        require(p.kind <= Pattern::Kind::outputs && p.item < automaton.items.size());
        require(p.kind != Pattern::Kind::negation || p.inputs.size() == 1);
        require(p.kind != Pattern::Kind::variable || p.slot < width);
        require(p.kind != Pattern::Kind::node || implies_node(automaton.items[p.item]));
        require(p.kind != Pattern::Kind::regrouped ||
                (p.ops.ops.size() == 1 && !p.inputs.empty() && p.inputs.size() <= 6));
        require(p.kind != Pattern::Kind::call ||
                (p.definition < program.definitions.size() &&
                 p.inputs.size() == program.definitions[p.definition].parameter_count));
        require(!p.dims || std::ranges::all_of(*p.dims, fits, &core::Operand::slot));
        for (const Pattern::Attribute& attribute : p.attributes)
            require(fits(attribute.operand.slot));
        for (const core::Input& part : p.inputs)
            input(part, width);
    }

    void definition(const core::Definition& d) const {
        require(!d.roots.empty() && d.parameter_count <= d.row_width && d.row_width <= d.variables.size());
        require(d.extent == core::Extent::values || (d.extent <= core::Extent::region && d.roots.size() == 1));
        require(d.extent != core::Extent::node || d.roots[0].pattern.kind == Pattern::Kind::both);
        require(below(d.preference, d.row_width) && below(d.shared, d.row_width));
        for (const core::Variable& variable : d.variables)
            require(variable.type.base <= core::Type::Base::last && variable.type.lists < 1000);
        for (const core::Input& root : d.roots)
            input(root, d.row_width);
        steps(d.steps, d.variables.size());
    }

    void steps(std::span<const core::Step> all, std::size_t slots) const {
        for (const core::Step& step : all) {
            require(step.slot == core::no_slot || step.slot < slots);
            expression(step.expression, slots);
        }
    }

    void routine(const core::Routine& r, std::size_t arguments) const {
        require(arguments <= r.variables.size() && !r.results.empty());
        steps(r.steps, r.variables.size());
        for (const Expression& result : r.results)
            expression(result, r.variables.size());
    }

    void example(const core::Example& e, std::span<const Expression> expected) const {
        require(e.inputs.size() <= e.slot_count && e.slot_count < max_slots);
        for (const auto& results : {std::span(e.results), expected})
            for (const Expression& result : results)
                expression(result, e.slot_count);
    }

    void tables() const {
        require(!automaton.items.empty());
        for (const ItemOperand& operand : automaton.operands)
            require(operand.item < automaton.items.size());
        for (const Item& item : automaton.items) {
            require(std::size_t{item.first} + item.count <= automaton.operands.size());
            require(item.kind <= Item::Kind::either &&
                    (item.kind != Item::Kind::node || item.ops < automaton.op_sets.size()));
        }
    }
};

} // namespace

void validate(const Compiled& rules) {
    const core::Program& program = rules.program;
    const Validator check{program, rules.automaton};
    check.tables();
    for (const core::Definition& definition : program.definitions)
        check.definition(definition);
    for (const core::Rule& rule : program.rules) {
        require(rule.definition < program.definitions.size() && rule.level <= Numerics::lossy);
        for (const Expression& result : rule.results)
            check.expression(result, program.definitions[rule.definition].variables.size());
    }
    for (const core::CustomOp& op : program.ops) {
        if (op.foreign) {
            require(op.foreign->arities.size() == op.inputs.size() && !op.body);
            require(op.foreign->least_outputs >= 1 && op.foreign->least_outputs < max_slots);
            check.routine(op.foreign->meaning, op.inputs.size() + op.attributes.size());
            continue;
        }
        require(op.body ? op.inputs.size() + op.attributes.size() <= op.slot_count && op.slot_count < max_slots
                        : op.like < op.inputs.size());
        if (op.body)
            check.expression(*op.body, op.slot_count);
    }
    for (const core::Function& function : program.functions)
        check.routine(function.body, function.arguments.size());
    for (const core::Example& example : program.examples)
        check.example(example, {});
    for (const core::Test& test : program.tests) {
        require(test.level <= Numerics::lossy && test.expected.size() == test.given.results.size());
        check.example(test.given, test.expected);
    }
}

} // namespace reweave::matching
