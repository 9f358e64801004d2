#include "api/access.hpp"
#include "match/archive.hpp"
#include "match/site.hpp"
#include "support/text.hpp"

#include <reweave/detail/generated.hpp>

namespace reweave::detail {
namespace {

/// The enumerator up to `last` that `spell` gives `name` for.
template <class Enum, class Spell> Enum by_name(std::string_view name, Enum last, Spell spell) {
    for (int i = 0; i <= static_cast<int>(last); ++i)
        if (spell(static_cast<Enum>(i)) == name)
            return static_cast<Enum>(i);
    fail("the generated code names ", quote(name), ", which this Reweave lacks; generate it again");
}

core::Parameter to_parameter(const ParameterTable& table) {
    const auto lists = static_cast<std::uint32_t>(table.type.find_first_not_of('['));
    const auto spell = [&](core::Type::Base base) { return to_string(core::Type{base, lists}); };
    return {std::string(table.name), {by_name(table.type, core::Type::Base::last, spell), lists}, table.fallback};
}

} // namespace

Assembler::Assembler(std::span<const Item> items, std::span<const ItemOperand> operands)
    : compiled_(std::make_shared<matching::Compiled>()) {
    compiled_->automaton.items.assign(items.begin(), items.end());
    compiled_->automaton.operands.assign(operands.begin(), operands.end());
}

void Assembler::op_set(std::initializer_list<OpName> ops, std::initializer_list<const char*> classes) {
    core::OpSet& set = compiled_->automaton.op_sets.emplace_back();
    for (const OpName& op : ops)
        set.ops.emplace_back(op.name, op.domain);
    for (const char* name : classes)
        set.classes.push_back(by_name(name, core::OpClass::many_to_many, [](core::OpClass c) { return to_string(c); }));
}

void Assembler::parameter(const ParameterTable& table) {
    compiled_->program.parameters.push_back(to_parameter(table));
}

void Assembler::op(const OpTable& table) {
    core::CustomOp op{.op = ir::Op(table.op.name, table.op.domain), .slot_count = table.slot_count, .like = table.like};
    op.inputs.assign(table.inputs.begin(), table.inputs.end());
    for (const ParameterTable& attribute : table.attributes)
        op.attributes.push_back(to_parameter(attribute));
    if (table.body != nullptr)
        op.body = core::Expression();
    compiled_->program.ops.push_back(std::move(op));
    compiled_->code.ops.push_back(table.body);
}

void Assembler::definition(const DefinitionTable& table) {
    core::Definition& definition = compiled_->program.definitions.emplace_back();
    matching::Code::Definition& code = compiled_->code.definitions.emplace_back();
    definition.name = table.name;
    definition.reported = table.reported;
    definition.parameter_count = table.parameter_count;
    definition.row_width = table.row_width;
    definition.preference = table.preference;
    definition.shared = table.shared;
    definition.extent = table.extent;
    for (const DefinitionTable::Variable& variable : table.variables)
        definition.variables.push_back(
            {std::string(variable.name), {}, variable.optional, variable.required, variable.hidden});
    for (const DefinitionTable::Root& root : table.roots) {
        definition.roots.push_back({{.item = root.item}, static_cast<core::Input::Arity>(root.arity), root.collects});
        code.roots.push_back({root.match});
    }
    code.steps = table.steps;
    if (table.steps != nullptr) // it stands for all of them
        definition.steps.emplace_back();
}

void Assembler::rule(const RuleTable& table) {
    compiled_->program.rules.push_back({.name = std::string(table.name),
                                        .level = table.level,
                                        .once = table.once,
                                        .own = table.own,
                                        .definition = table.definition,
                                        .copies = table.copies,
                                        .phase = std::string(table.phase)});
    compiled_->code.rules.emplace_back(table.results);
}

void Assembler::declarations(std::string_view archive) {
    core::Program data = matching::read_archive(archive, "the generated declarations").program;
    core::Program& program = compiled_->program;
    for (std::size_t i = 0; i < data.ops.size(); ++i)
        program.ops.at(i).foreign = std::move(data.ops[i].foreign);
    program.externs = std::move(data.externs);
    program.functions = std::move(data.functions);
    program.phases = std::move(data.phases);
    compiled_->code.externs.resize(program.externs.size());
}

void Assembler::external(std::uint32_t index, Term (*call)(Scope&, std::span<const Term>)) {
    compiled_->code.externs.at(index) = call;
}

void Assembler::laws(std::string_view archive) {
    compiled_->laws = std::make_shared<const matching::Compiled>(matching::read_archive(archive, "the generated laws"));
}

RuleSet Assembler::finish() {
    return Access::rule_set(std::move(compiled_));
}

Binding to_binding(const Scope& scope, const Term& term) {
    return Access::binding(scope.site().graph, term);
}

Term to_term(const Scope& scope, Value value) {
    return value ? Term::value(Access::id(scope.site().graph, value).index) : Term();
}

Term to_term(const Scope& scope, const Tensor& constant) {
    return constant ? Term::value(scope.site().graph.add_constant(constant).index) : Term();
}

} // namespace reweave::detail
