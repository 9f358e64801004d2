// The whole core IR as rule text. What the laws in force did to a pattern shows as `any_order` and
// `any_grouping`, and each direction of a law as a law of its own, so the text needs no context.
#include "compiler/compiler.hpp"
#include "compiler/print/expressions.hpp"
#include "compiler/print/patterns.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <set>

namespace reweave::compiler {
namespace {

using core::Slot;
using core::Term;
using Names = std::set<std::string>;

void add_standard_names(const Term& term, Names& names) {
    if (term.is(Term::Kind::op) && schema::find(term.as_op()) != nullptr)
        names.insert(term.as_op().name());
    if (term.is(Term::Kind::list))
        for (const Term& item : term.as_list())
            add_standard_names(item, names);
}

void add_standard_names(const core::Expression& expression, Names& names) {
    add_standard_names(expression.literal, names);
    for (const core::Expression& operand : expression.operands)
        add_standard_names(operand, names);
}

void add_standard_names(const core::Pattern& pattern, Names& names) {
    for (const ir::Op op : pattern.ops.ops)
        add_standard_names(Term::op(op), names);
    for (const core::OpClass op_class : pattern.ops.classes)
        names.emplace(to_string(op_class));
    for (const core::Input& input : pattern.inputs)
        add_standard_names(input.pattern, names);
}

/// The standard operators and classes that the program uses. In one file, no declaration may hide them.
Names standard_names(const core::Program& program) {
    Names names;
    for (const core::Definition& definition : program.definitions) {
        for (const core::Input& root : definition.roots)
            add_standard_names(root.pattern, names);
        for (const core::Step& step : definition.steps)
            add_standard_names(step.expression, names);
    }
    for (const core::Rule& rule : program.rules)
        for (const core::Expression& result : rule.results)
            add_standard_names(result, names);
    for (const core::Example& example : program.examples)
        for (const core::Expression& result : example.results)
            add_standard_names(result, names);
    const auto add_part = [&](const core::Expression& part) { add_standard_names(part.literal, names); };
    for (const core::CustomOp& op : program.ops) {
        if (op.body)
            add_standard_names(*op.body, names);
        if (op.foreign)
            core::for_each_part_of(op.foreign->meaning, add_part);
    }
    for (const core::Function& function : program.functions)
        core::for_each_part_of(function.body, add_part);
    for (const core::Test& test : program.tests)
        for (const auto* side : {&test.given.results, &test.expected})
            for (const core::Expression& result : *side)
                add_standard_names(result, names);
    return names;
}

std::string unique(std::string name, Names& taken) {
    while (!taken.insert(name).second)
        name += '_';
    return name;
}

std::string doc_text(const std::string& doc) {
    std::string out = doc.empty() ? "" : "/// ";
    for (const char c : doc)
        out += c == '\n' ? "\n/// " : std::string(1, c);
    return doc.empty() ? out : out + '\n';
}

std::string formal_text(const core::Parameter& formal) {
    return cat(formal.name, ": ", formal.type,
               formal.fallback.is(Term::Kind::absent) ? "" : cat(" = ", formal.fallback));
}

std::string input_text(const core::Example::TypedInput& input) {
    const auto dim = [](const Term& size) { return size.is(Term::Kind::string) ? size.as_string() : to_string(size); };
    return cat('(', input.name, ": ", input.constant ? "const " : "", input.dtype, '[', join(input.dims, ", ", dim),
               "])");
}

class Printer {
  public:
    explicit Printer(const core::Program& program)
        : program_(program), is_rule_(program.definitions.size()), names_(program.definitions.size()) {
        for (const core::Rule& rule : program.rules) {
            is_rule_[rule.definition] = true;
            rule_names_.insert(rule.name);
        }
        name_definitions();
    }

    std::string run() {
        for (const core::Parameter& parameter : program_.parameters)
            add(cat("param ", formal_text(parameter)));
        for (const core::Extern& function : program_.externs)
            add(cat(doc_text(function.doc), "extern fn ", function.name, '(',
                    join(function.arguments, ", ", formal_text), ") -> ", function.result));
        for (const core::Function& function : program_.functions)
            add(cat(doc_text(function.doc), "fn ", function.name, '(', join(function.arguments, ", ", formal_text),
                    ") -> ", function.result, routine(function.body, false)));
        for (const core::CustomOp& op : program_.ops)
            op.foreign ? add_foreign(op) : add_op(op);
        for (std::size_t index = 0; index < names_.size(); ++index)
            if (!is_rule_[index])
                add_pattern(program_.definitions[index], names_[index]);
        add_rules("");
        for (const core::Phase& phase : program_.phases) {
            out_ +=
                cat(out_.empty() ? "" : "\n", doc_text(phase.doc), "phase ", phase.name,
                    phase.largest_first ? " [largest_first]" : "", phase.before_standard ? " before std" : "", " {");
            add_rules(phase.name);
            out_ += "}\n";
        }
        for (const core::Example& example : program_.examples)
            add(cat("example ", example.rule, ": ", graph(example, example.results, true)));
        for (const core::Test& test : program_.tests)
            add(cat("test ", test.given.rule, " [", test.level, "]:\n    ", graph(test.given, test.given.results, true),
                    "\n    => ", graph(test.given, test.expected, false)));
        return out_;
    }

  private:
    void name_definitions() {
        Names taken = standard_names(program_);
        for (const core::CustomOp& op : program_.ops)
            if (!op.foreign && !taken.insert(op.op.name()).second)
                fail<Unsupported>("unsupported: one file cannot name both ", op.op, " and the standard ", op.op.name());
        for (core::CustomOp& op : program_.ops)
            if (op.foreign)
                op.foreign->name = unique(op.foreign->name, taken);
        Names functions{"provable"};
        for (const core::Builtin& builtin : core::builtins())
            functions.emplace(builtin.spelling);
        for (const core::Extern& function : program_.externs)
            functions.insert(function.name);
        for (core::Function& function : program_.functions)
            function.name = unique(function.name, functions);
        // Those that `match` reports choose first; the others must stay unreported.
        for (const bool reported : {true, false})
            for (std::size_t index = 0; index < names_.size(); ++index) {
                const core::Definition& definition = program_.definitions[index];
                const bool hide = !reported && definition.parameter_count == 0 && !definition.name.starts_with('_');
                if (!is_rule_[index] && definition.reported == reported)
                    names_[index] = unique((hide ? "_" : "") + definition.name, taken);
            }
    }

    void add(const std::string& declaration) { out_ += cat(out_.empty() ? "" : "\n", declaration, ";\n"); }

    [[nodiscard]] std::string print(const core::Expression& expression, const core::Definition& definition) const {
        return print_expression(program_, expression, [&](Slot slot) { return definition.variables[slot].name; });
    }

    /// The slots past `names` are those of comprehensions.
    [[nodiscard]] std::string print(const core::Expression& expression, const std::vector<std::string>& names) const {
        return print_expression(program_, expression,
                                [&](Slot slot) { return slot < names.size() ? names[slot] : cat("_item", slot); });
    }

    [[nodiscard]] std::string body(const core::Definition& definition) const {
        std::string out = cat("\n    ", print_roots(program_, definition, names_));
        for (const core::Step& step : definition.steps)
            out += cat("\n    ",
                       step.slot == core::no_slot ? "where " : cat("let ", definition.variables[step.slot].name, " = "),
                       print(step.expression, definition));
        return out;
    }

    [[nodiscard]] std::string routine(const core::Routine& body, bool types_only) const {
        std::string out;
        for (const core::Step& step : body.steps)
            out += cat("\n    ", step.slot == core::no_slot ? "where " : cat("let ", body.variables[step.slot], " = "),
                       print(step.expression, body.variables));
        const auto result = [&](const core::Expression& one) {
            return (types_only && one.kind == core::Expression::Kind::variable ? "like " : "") +
                   print(one, body.variables);
        };
        return cat(out, types_only ? "\n    -> " : "\n    = ", join(body.results, ", ", result));
    }

    void add_foreign(const core::CustomOp& op) {
        const core::Foreign& foreign = *op.foreign;
        std::vector<std::string> formals;
        formals.reserve(foreign.arities.size());
        for (const core::Input::Arity arity : foreign.arities)
            formals.push_back(op.inputs[formals.size()] + (arity == core::Input::Arity::optional   ? "?"
                                                           : arity == core::Input::Arity::repeated ? "..."
                                                                                                   : ""));
        for (const core::Parameter& attribute : op.attributes)
            formals.push_back(formal_text(attribute));
        add(cat(doc_text(foreign.doc), "extern op ", foreign.name, " in ",
                Term::string(op.op.domain() == core::early_domain ? "" : op.op.domain()),
                foreign.name == op.op.name() ? "" : cat(" as ", Term::string(op.op.name())), " (", join(formals), ')',
                foreign.least_outputs > 1 ? cat(" outputs >= ", foreign.least_outputs) : "",
                routine(foreign.meaning, foreign.types_only)));
    }

    void add_op(const core::CustomOp& op) {
        std::vector<std::string> names = op.inputs, formals = op.inputs;
        for (const core::Parameter& attribute : op.attributes) {
            names.push_back(attribute.name);
            formals.push_back(formal_text(attribute));
        }
        add(cat("op ", op.op.name(), " in ", Term::string(op.op.domain()), " (", join(formals), ')',
                op.body ? " = " + print(*op.body, names) : " -> like " + op.inputs[op.like]));
    }

    void add_pattern(const core::Definition& definition, const std::string& name) {
        const std::string parameters =
            join(std::span(definition.variables).first(definition.parameter_count), ", ",
                 [](const core::Variable& one) { return one.name + (one.optional ? "?" : ""); });
        add(cat(doc_text(definition.doc), "pattern ", name, parameters.empty() ? "" : cat('(', parameters, ')'), " =",
                body(definition)));
    }

    void add_rules(std::string_view phase) {
        for (const core::Rule& rule : program_.rules)
            if (rule.phase == phase)
                add_rule(rule,
                         printed_.insert(rule.name).second ? rule.name : unique(rule.name + "_reversed", rule_names_));
    }

    void add_rule(const core::Rule& rule, const std::string& name) {
        const core::Definition& definition = program_.definitions[rule.definition];
        add(cat(doc_text(rule.doc), rule.law ? "law " : "rule ", name, " [", to_string(rule.level),
                rule.once ? ", once" : "", rule.copies ? ", copies]:" : "]:", body(definition), "\n    => ",
                join(rule.results, ", ", [&](const core::Expression& result) { return print(result, definition); })));
    }

    [[nodiscard]] std::string graph(const core::Example& example, std::span<const core::Expression> results,
                                    bool is_typed) const {
        std::vector<std::string> inputs;
        inputs.reserve(example.inputs.size());
        for (const core::Example::TypedInput& input : example.inputs)
            inputs.push_back(is_typed ? input_text(input) : input.name);
        return join(results, ", ", [&](const core::Expression& result) { return print(result, inputs); });
    }

    /// A copy, in which names are made unique.
    core::Program program_;
    std::vector<bool> is_rule_;
    std::vector<std::string> names_;
    Names rule_names_, printed_;
    std::string out_;
};

} // namespace

std::string emit_core(const core::Program& program) {
    return Printer(program).run();
}

} // namespace reweave::compiler
