#include "compiler/emit/cpp_code.hpp"

#include "compiler/emit/cpp_text.hpp"
#include "match/interpreter.hpp"
#include "support/text.hpp"

#include <cmath>
#include <limits>

namespace reweave::compiler {
namespace {

using core::Expression;
using core::Pattern;
using core::Term;

std::string unless(const std::string& condition) {
    return cat("    if (!", condition, ")\n        return nullptr;\n");
}

std::string real_code(double value) {
    if (std::isnan(value))
        return "std::numeric_limits<double>::quiet_NaN()";
    if (std::isinf(value))
        return cat(value < 0 ? "-" : "", "std::numeric_limits<double>::infinity()");
    return to_string(Term::real(value));
}

std::string array_code(std::string_view type, std::string_view name, const std::vector<std::string>& items) {
    return items.empty() ? "" : cat("    static constexpr ", type, ' ', name, "[] = {", join(items), "};\n");
}

} // namespace

std::string term_code(const Term& term) {
    switch (term.kind()) {
    case Term::Kind::boolean: return cat("Term::boolean(", term, ')');
    case Term::Kind::integer:
        return cat("Term::integer(",
                   term.as_int() == std::numeric_limits<std::int64_t>::min()
                       ? "std::numeric_limits<std::int64_t>::min()"
                       : cat(term),
                   ')');
    case Term::Kind::real: return cat("Term::real(", real_code(term.as_real()), ')');
    case Term::Kind::string:
        return cat("Term::string({", string_literal(term.as_string()), ", ", term.as_string().size(), "})");
    case Term::Kind::dtype:
        return cat("Term::dtype(reweave::DType{", static_cast<int>(term.as_dtype()), "} /* ", term, " */)");
    case Term::Kind::list: return cat("Term::list({", join(term.as_list(), ", ", term_code), "})");
    case Term::Kind::op:
        return cat("Scope::op(", string_literal(term.as_op().name()), ", ", string_literal(term.as_op().domain()), ')');
    default: return "Term()";
    }
}

std::string slots_code(std::span<const core::Slot> slots) {
    return cat('{', join(slots), '}');
}

std::string arity_code(detail::Arity arity) {
    return arity == detail::Arity::one        ? "Arity::one"
           : arity == detail::Arity::optional ? "Arity::optional"
                                              : "Arity::repeated";
}

std::string level_code(Numerics level) {
    return cat("reweave::Numerics::", level);
}

std::string CodeWriter::function(std::string_view result, std::string_view stem, std::string_view parameters,
                                 const std::string& body, std::string_view doc) {
    const auto [at, fresh] = functions_.try_emplace(cat(result, body), identifier(cat(stem, '_', functions_.size())));
    if (fresh)
        text_ += cat(comment(doc, "//"), result, ' ', at->second, '(', parameters, ") {\n", body, "}\n\n");
    return at->second;
}

std::string CodeWriter::slot(core::Slot slot) const {
    if (slot == core::no_slot)
        return "no_slot";
    return definition_ == nullptr ? cat(slot) : cat(slot, " /* ", definition_->variables[slot].name, " */");
}

/// A term that takes an allocation or a look-up is made once.
std::string CodeWriter::constant(const Term& term) {
    if (!term.is(Term::Kind::op) && !term.is(Term::Kind::list) && !term.is(Term::Kind::string))
        return term_code(term);
    const std::string stem = term.is(Term::Kind::op) ? "op_" + term.as_op().name() : "constant";
    return function("const Term&", stem, "",
                    cat("    static const Term term = ", term_code(term), ";\n    return term;\n"), "") +
           "()";
}

std::string CodeWriter::pattern(const Pattern& pattern, const core::Definition& definition) {
    definition_ = &definition;
    const std::string body =
        (pattern.item == 0 ? "" : unless(cat("m.has_item(v, ", pattern.item, ')'))) + pattern_body(pattern);
    const bool is_trivial = pattern.kind == Pattern::Kind::any;
    return function("Rows", "match", is_trivial ? "Matcher&, ValueIndex" : "Matcher& m, ValueIndex v", body,
                    pattern.text);
}

std::string CodeWriter::part(const core::Input& input) {
    return cat('{', pattern(input.pattern, *definition_), '}');
}

/// A statement that keeps, of `rows`, those under which `value` matches too.
std::string CodeWriter::narrow(const core::Input& input, const std::string& rows, const std::string& value) {
    const Pattern& p = input.pattern;
    if (p.kind == Pattern::Kind::any)
        return "";
    if (p.kind == Pattern::Kind::variable && p.item == 0)
        return cat("    ", rows, " = m.both(", rows, ", m.bind(", slot(p.slot), ", ", value, "));\n");
    return cat("    ", rows, " = m.both(", rows, ", ", part(input), ", ", value, ");\n");
}

std::string CodeWriter::operand(const core::Operand& operand, const std::string& term) {
    if (operand.slot != core::no_slot)
        return cat("    rows = m.both(rows, m.bind(", slot(operand.slot), ", ", term, "));\n");
    return operand.literal.is(Term::Kind::absent)
               ? ""
               : unless(cat("Matcher::fits(", term, ", ", constant(operand.literal), ')'));
}

std::string CodeWriter::constraint(const Pattern& p) {
    std::string code = p.scalar ? unless("m.is_scalar(v)") : p.constant ? unless("m.is_const(v)") : "";
    if (p.types != 0)
        code += unless(cat("m.has_type(v, ", p.types, "U)"));
    if (!p.dims)
        return code + (code.empty() ? "    return m.has_item(v, 0) ? Matcher::always() : nullptr;\n"
                                    : "    return Matcher::always();\n");
    code += unless(cat("m.has_rank(v, ", p.dims->size(), ')')) + "    Rows rows = Matcher::always();\n";
    for (std::size_t axis = 0; axis < p.dims->size(); ++axis)
        code += operand((*p.dims)[axis], cat("m.dim(v, ", axis, ')'));
    return code + "    return rows;\n";
}

std::string CodeWriter::inputs(const Pattern& p) {
    std::string code;
    std::vector<std::string> entries;
    for (const core::Input& input : p.inputs) {
        const std::string name = input.collects.empty() ? "{}" : cat("collects_", entries.size());
        if (!input.collects.empty())
            code += cat("    static constexpr Slot ", name, "[] = ", slots_code(input.collects), ";\n");
        entries.push_back(cat('{', part(input), ", ", arity_code(static_cast<detail::Arity>(input.arity)), ", ", name,
                              ", ", slot(input.count), '}'));
    }
    return code + array_code("InputPattern", "inputs", entries);
}

std::string CodeWriter::node(const Pattern& p) {
    std::string code;
    if (!p.open_attributes) {
        std::vector<std::string> named;
        named.reserve(p.attributes.size());
        for (const Pattern::Attribute& attribute : p.attributes)
            named.push_back(string_literal(attribute.name));
        code += cat(array_code("std::string_view", "named", named), "    Rows rows = m.plain_node(v, ",
                    named.empty() ? "{}" : "named", ");\n", unless("rows"));
    } else {
        code += "    Rows rows = m.node(v);\n";
    }
    for (const auto& [name, wanted] : p.attributes) {
        if (wanted.literal.is(Term::Kind::absent))
            code += operand(wanted, cat("m.attribute(v, ", string_literal(name), ')'));
        else
            code += cat("    rows = m.with_attribute(rows, v, ", string_literal(name), ", ", constant(wanted.literal),
                        ");\n", unless("rows"));
    }
    if (!matching::has_plain_inputs(p))
        return cat(code, inputs(p), "    return m.both(rows, m.inputs(v, inputs, ", p.open_inputs ? "true" : "false",
                   "));\n");

    const bool swaps = p.inputs.size() == 2 && !p.swappable.empty();
    if (swaps) {
        const std::string ops =
            join(p.swappable, " || ", [](ir::Op op) { return cat("m.is_op(v, ", string_literal(op.name()), ')'); });
        code += cat("    Rows swapped = m.input(v, 0) != m.input(v, 1) && (", ops, ") ? rows : nullptr;\n");
        code += narrow(p.inputs[0], "swapped", "m.input(v, 1)");
        code += narrow(p.inputs[1], "swapped", "m.input(v, 0)");
    }
    for (std::size_t i = 0; i < p.inputs.size(); ++i)
        code += narrow(p.inputs[i], "rows", cat("m.input(v, ", i, ')'));
    return code + (swaps ? "    return m.either(rows, swapped);\n" : "    return rows;\n");
}

std::string CodeWriter::call(const Pattern& p) {
    std::vector<std::string> arguments;
    for (const core::Input& input : p.inputs) {
        const bool is_variable = input.pattern.kind == Pattern::Kind::variable;
        arguments.push_back(cat('{', part(input),
                                input.arity == core::Input::Arity::optional ? ", true, " : ", false, ",
                                slot(is_variable ? input.pattern.slot : core::no_slot), '}'));
    }
    return array_code("Argument", "arguments", arguments) + cat("    return m.call(", p.definition, " /* ",
                                                                program_.definitions[p.definition].name, " */, v, ",
                                                                arguments.empty() ? "{}" : "arguments", ");\n");
}

std::string CodeWriter::pattern_body(const Pattern& p) {
    std::string code;
    switch (p.kind) {
    case Pattern::Kind::any: return "    return Matcher::always();\n";
    case Pattern::Kind::variable: return cat("    return m.bind(", slot(p.slot), ", v);\n");
    case Pattern::Kind::literal:
        return cat("    return m.equals(v, ", constant(p.literal), ") ? Matcher::always() : nullptr;\n");
    case Pattern::Kind::constraint: return constraint(p);
    case Pattern::Kind::node: return node(p);
    case Pattern::Kind::call: return call(p);
    case Pattern::Kind::negation:
        return cat("    return m.unless(", part(p.inputs[0]), ", ", p.inputs[0].pattern.item, ", v);\n");
    case Pattern::Kind::outputs: return inputs(p) + "    return m.outputs(v, inputs);\n";
    case Pattern::Kind::regrouped: {
        std::vector<std::string> leaves;
        leaves.reserve(p.inputs.size());
        for (const core::Input& input : p.inputs)
            leaves.push_back(part(input));
        return array_code("Subpattern", "leaves", leaves) +
               cat("    return m.regrouped(v, ", string_literal(p.ops.ops.at(0).name()),
                   p.swappable.empty() ? ", false, " : ", true, ", level_code(p.level), ", leaves);\n");
    }
    case Pattern::Kind::both:
        for (const core::Input& input : p.inputs)
            code += narrow(input, "rows", "v");
        return cat(
            "    Rows rows = ", code.empty() ? "m.has_item(v, 0) ? Matcher::always() : nullptr" : "Matcher::always()",
            ";\n", code, "    return rows;\n");
    case Pattern::Kind::either:
        for (const core::Input& input : p.inputs)
            code += cat("    rows = m.either(rows, ", pattern(input.pattern, *definition_), "(m, v));\n");
        break;
    }
    return cat("    Rows rows = nullptr;\n", code, "    return rows;\n");
}

std::string CodeWriter::parts(std::span<const Expression> expressions) {
    const auto one = [&](const Expression& e) { return cat("Part{", expression(e), e.spread ? ", true}" : "}"); };
    return cat('{', join(expressions, ", ", one), '}');
}

std::string CodeWriter::new_node(const Expression& e) {
    const std::span<const Expression> operands = e.operands;
    const std::size_t first_attribute = operands.size() - e.names.size();
    std::string code = "s.node({" + expression(operands[0]);
    code += ", " + expression(operands[1]);
    code += ", " + parts(operands.subspan(2, first_attribute - 2)) + ", {";
    for (std::size_t i = 0; i < e.names.size(); ++i)
        code +=
            cat(i == 0 ? "{" : ", {", string_literal(e.names[i]), ", ", expression(operands[first_attribute + i]), '}');
    return code + "}})";
}

std::string CodeWriter::expression(const Expression& e) {
    switch (e.kind) {
    case Expression::Kind::literal: return constant(e.literal);
    case Expression::Kind::variable: return cat("s[", slot(e.index), ']');
    case Expression::Kind::parameter:
        return cat("s.parameter(", e.index, " /* ", program_.parameters[e.index].name, " */)");
    case Expression::Kind::list: return cat("s.list(", parts(e.operands), ')');
    case Expression::Kind::node: return new_node(e);
    default: break;
    }
    std::vector<std::string> x; // in order, since writing one may number a function
    x.reserve(e.operands.size());
    for (const Expression& operand : e.operands)
        x.push_back(expression(operand));
    const auto later = [&](std::size_t i) { return i < x.size() ? cat("[&]() -> Term { return ", x[i], "; }") : "{}"; };
    switch (e.kind) {
    case Expression::Kind::conditional: return cat('(', x[0], ".as_bool() ? Term(", x[1], ") : Term(", x[2], "))");
    case Expression::Kind::otherwise: return cat("Scope::otherwise(", x[0], ", ", later(1), ')');
    case Expression::Kind::provable: return cat("Scope::provable(", later(0), ')');
    case Expression::Kind::comprehension:
        return cat("s.comprehension(", x[0], ", std::initializer_list<Slot>", slots_code(e.slots), ", ", later(1), ", ",
                   later(2), ')');
    case Expression::Kind::external:
        return cat("call_extern(s, &::", space_, "::", extern_name(program_.externs[e.index].name),
                   ", std::initializer_list<Term>{", join(x), "})");
    case Expression::Kind::function:
        return cat("s.call(", e.index, " /* ", program_.functions[e.index].name, " */, {", join(x), "})");
    default: return cat("s(Fn::", core::builtins()[static_cast<std::size_t>(e.fn)].enumerator, ", {", join(x), "})");
    }
}

std::string CodeWriter::steps(const core::Definition& definition) {
    definition_ = &definition;
    std::string code;
    for (const core::Step& step : definition.steps) {
        const std::string value = expression(step.expression);
        code += comment(step.text, "    //");
        code += step.slot == core::no_slot ? cat("    if (!", value, ".as_bool())\n        return false;\n")
                                           : cat("    s[", slot(step.slot), "] = ", value, ";\n");
    }
    return code.empty() ? "nullptr"
                        : function("bool", "guard_" + definition.name, "[[maybe_unused]] Scope& s",
                                   code + "    return true;\n", "");
}

std::string CodeWriter::results(const core::Rule& rule) {
    definition_ = &program_.definitions[rule.definition];
    return function("std::vector<Part>", "replace_" + rule.name, "[[maybe_unused]] Scope& s",
                    cat("    return ", parts(rule.results), ";\n"), rule.source);
}

std::string CodeWriter::body(const core::CustomOp& op) {
    definition_ = nullptr;
    return op.body ? function("Term", "body_" + op.op.name(), "[[maybe_unused]] Scope& s",
                              cat("    return ", expression(*op.body), ";\n"), "")
                   : "nullptr";
}

std::string CodeWriter::external(const core::Extern& callee) {
    return function("Term", "extern_" + callee.name, "Scope& s, std::span<const Term> terms",
                    cat("    return call_extern(s, &::", space_, "::", extern_name(callee.name), ", terms);\n"), "");
}

std::string extern_name(std::string_view name) {
    return name == "rules" ? "rules_" : identifier(name);
}

} // namespace reweave::compiler
