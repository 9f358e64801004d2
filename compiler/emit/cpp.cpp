// Writes a rule file as a C++ header of typed matches, and a source file of tables and functions.
#include "compiler/automaton/build.hpp"
#include "compiler/emit/cpp_code.hpp"
#include "compiler/emit/cpp_text.hpp"
#include "compiler/emit/emit.hpp"
#include "match/archive.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace reweave::compiler {
namespace {

using Base = core::Type::Base;
using detail::Item;

const char* flag(bool value) {
    return value ? "true" : "false";
}

std::string claim(std::set<std::string>& taken, std::string_view wanted) {
    std::string name = identifier(wanted);
    for (int number = 1; !taken.insert(name).second; ++number)
        name = number == 1 ? identifier(cat(wanted, '_')) : identifier(cat(wanted, '_', number));
    return name;
}

std::string type_code(core::Type type, bool may_be_symbolic = false) {
    if (type.lists > 0)
        return cat("std::vector<", type_code({type.base, type.lists - 1}, may_be_symbolic), '>');
    switch (type.base) {
    case Base::boolean: return "bool";
    case Base::integer: return may_be_symbolic ? "reweave::Dimension" : "std::int64_t";
    case Base::real: return "double";
    case Base::string:
    case Base::op: return "std::string";
    case Base::dtype: return "reweave::DType";
    case Base::tensor: return "reweave::Value";
    case Base::constant: return "reweave::Tensor";
    default: return "reweave::Binding";
    }
}

/// Whether a pattern binds `slot` to an attribute, which is never symbolic.
bool is_attribute(std::span<const core::Input> inputs, core::Slot slot) {
    return std::ranges::any_of(inputs, [&](const core::Input& input) {
        const auto binds = [&](const core::Pattern::Attribute& attribute) { return attribute.operand.slot == slot; };
        return std::ranges::any_of(input.pattern.attributes, binds) || is_attribute(input.pattern.inputs, slot);
    });
}

std::string extern_declaration(const core::Extern& function) {
    std::set<std::string> taken;
    const auto argument = [&](const core::Parameter& parameter) {
        const bool by_reference =
            parameter.type.lists > 0 || parameter.type.base == Base::string || parameter.type.base == Base::constant;
        const std::string type = type_code(parameter.type);
        return cat(by_reference ? cat("const ", type, '&') : type, ' ', claim(taken, parameter.name));
    };
    return cat(comment(function.doc, "///"), "/// The program defines this.\n", type_code(function.result), ' ',
               extern_name(function.name), '(', join(function.arguments, ", ", argument), ");\n\n");
}

/// The struct of one pattern or rule, and the definitions of its functions.
CppFiles match_struct(const core::Definition& definition, const std::string& doc, const std::string& name) {
    std::set<std::string> taken{name, "root", "roots", "find", "rewrite", "rules", "reweave_fill"};
    std::string members = "    reweave::Value root;\n";
    std::string reads = "    typed.root = match.root;\n";
    if (definition.roots.size() > 1 || definition.roots[0].arity == core::Input::Arity::repeated ||
        definition.extent != core::Extent::values) {
        members += "    std::vector<reweave::Value> roots;\n";
        reads += "    typed.roots = match.roots;\n";
    }
    for (core::Slot slot = 0; slot < definition.row_width; ++slot) {
        const core::Variable& variable = definition.variables[slot];
        if (variable.hidden)
            continue;
        const std::string member = claim(taken, variable.name);
        const std::string type = type_code(variable.type, !is_attribute(definition.roots, slot));
        members += cat("    ", type, ' ', member, "{};", variable.optional ? " ///< May be absent." : "", '\n');
        reads += cat("    typed.", member, " = match[", string_literal(variable.name), "].as<", type, ">();\n");
    }
    const std::string self = "struct " + name; // elaborated, so that no parameter can hide it
    const std::string find = "find(const reweave::Model& model, const reweave::Options& options";
    const std::string rewrite = cat("rewrite(reweave::Model& model, const std::function<reweave::Value(const ", name,
                                    "&, reweave::Builder&)>& replace,\n        const reweave::Options& options");
    const std::string key = string_literal(definition.name);
    return {
        cat(comment(doc, "///"), self, " {\n", members,
            "\n    /// One match for each root, in graph order.\n    static std::vector<", name, "> ", find,
            " = {});\n    /// Replaces each match by what `replace` builds; an absent value leaves the match alone.\n",
            "    static reweave::Report ", rewrite, " = {});\n};\n\n"),
        cat("static void reweave_fill(const reweave::Match& match, ", self, "& typed) {\n", reads, "}\n\n",
            "std::vector<", name, "> ", name, "::", find, ") {\n    return reweave::detail::find_as<", name,
            ">(model, rules(), ", key, ", options, reweave_fill);\n}\n\nreweave::Report ", name, "::", rewrite,
            ") {\n    return reweave::detail::rewrite_as<", name, ">(model, rules(), ", key,
            ", replace, options, reweave_fill);\n}\n\n")};
}

CppFiles interface(const core::Program& program) {
    CppFiles files{"/// The file's rules and laws, for `reweave::rewrite`.\nconst reweave::RuleSet& rules();\n\n", ""};
    std::set<std::string> taken{"rules", "reweave_fill", "find",    "rewrite", "root", "roots",
                                "model", "options",      "replace", "match",   "typed"};
    for (const core::Extern& function : program.externs) {
        taken.insert(extern_name(function.name));
        files.header += extern_declaration(function);
    }
    const auto add = [&](const core::Definition& definition, const std::string& doc) {
        const CppFiles one = match_struct(definition, doc, claim(taken, definition.name));
        files.header += one.header;
        files.source += one.source;
    };
    for (const core::Definition& definition : program.definitions)
        if (definition.reported)
            add(definition, definition.doc);
    for (const core::Rule& rule : program.rules)
        if (rule.own)
            add(program.definitions[rule.definition], rule.doc);
    return files;
}

std::string automaton_tables(const matching::Automaton& automaton) {
    constexpr std::array kinds{"any", "constant", "node", "both", "either"};
    std::string items = "// The automaton. Kind, first operand, operand count, operator set, output, more inputs "
                        "allowed.\nconstexpr Item items[] = {\n";
    std::string operands = "constexpr ItemOperand operands[] = {\n";
    for (std::size_t id = 0; id < automaton.items.size(); ++id) {
        const Item& item = automaton.items[id];
        items += cat("    /* ", id, " */ {Item::Kind::", kinds.at(static_cast<std::size_t>(item.kind)), ", ",
                     item.first, ", ", item.count, ", ", item.ops, ", ", item.output, "U, ", flag(item.open), "},\n");
        const auto spell = [](const detail::ItemOperand& operand) {
            return cat('{', operand.item, ", ", arity_code(operand.arity), "},");
        };
        if (item.count > 0)
            operands += cat("    /* of ", id, " */ ", join(automaton.operands_of(item), " ", spell), '\n');
    }
    return cat(items, "};\n\n", operands, "    {}, // so that the array is never empty\n};\n\n");
}

std::string op_name_code(ir::Op op) {
    return cat("OpName{", string_literal(op.name()), ", ", string_literal(op.domain()), '}');
}

std::string parameter_code(const core::Parameter& parameter) {
    return cat("ParameterTable{", string_literal(parameter.name), ", ", string_literal(to_string(parameter.type)), ", ",
               term_code(parameter.fallback), '}');
}

std::string definition_code(const core::Definition& definition, CodeWriter& writer) {
    const auto variable = [](const core::Variable& v) {
        return cat('{', string_literal(v.name), ", ", flag(v.optional), ", ", flag(v.required), ", ", flag(v.hidden),
                   '}');
    };
    const auto root = [&](const core::Input& input) {
        return cat('{', writer.pattern(input.pattern, definition), ", ", input.pattern.item, ", ",
                   arity_code(static_cast<detail::Arity>(input.arity)), ", ", slots_code(input.collects), '}');
    };
    constexpr std::array extents{"values", "node", "region"};
    const std::string roots = join(definition.roots, ", ", root);
    return cat("    set.definition({.name = ", string_literal(definition.name),
               ", .reported = ", flag(definition.reported), ",\n                    .variables = {",
               join(definition.variables, ", ", variable),
               "},\n                    .parameter_count = ", definition.parameter_count,
               ", .row_width = ", definition.row_width, ", .preference = ", slots_code(definition.preference),
               ", .shared = ", slots_code(definition.shared), ",\n                    .roots = {", roots,
               "}, .steps = ", writer.steps(definition),
               ", .extent = Extent::", extents.at(static_cast<std::size_t>(definition.extent)), "});\n");
}

/// Inference needs the meanings of `extern op`s wherever their nodes go, so they stay data, with the `fn`s.
std::string declarations_code(const core::Program& program, CodeWriter& writer) {
    std::set<std::uint32_t> called;
    const auto note = [&](const core::Expression& part) {
        if (part.kind == core::Expression::Kind::external)
            called.insert(part.index);
    };
    bool is_needed = !program.functions.empty() || !program.phases.empty();
    for (const core::Function& function : program.functions)
        core::for_each_part_of(function.body, note);
    for (const core::CustomOp& op : program.ops) {
        is_needed |= op.foreign.has_value();
        if (op.foreign)
            core::for_each_part_of(op.foreign->meaning, note);
    }
    if (!is_needed)
        return "";
    const core::Program data{.parameters = program.parameters,
                             .ops = program.ops,
                             .externs = program.externs,
                             .functions = program.functions,
                             .phases = program.phases};
    std::string code =
        cat("    set.declarations(", bytes_literal(matching::write_archive(build_automaton(data))), ");\n");
    for (const std::uint32_t index : called)
        code += cat("    set.external(", index, ", ", writer.external(program.externs[index]), ");\n");
    return code;
}

/// The statements that put the rule set together; `writer` gets the functions that they name.
std::string assembly(const matching::Compiled& rules, CodeWriter& writer) {
    std::string code;
    for (const core::OpSet& set : rules.automaton.op_sets)
        code += cat("    set.op_set({", join(set.ops, ", ", op_name_code), "}, {",
                    join(set.classes, ", ", [](core::OpClass c) { return string_literal(to_string(c)); }), "});\n");
    for (const core::Parameter& parameter : rules.program.parameters)
        code += cat("    set.parameter(", parameter_code(parameter), ");\n");
    for (const core::CustomOp& op : rules.program.ops)
        code += cat("    set.op({", op_name_code(op.op), ", {", join(op.inputs, ", ", string_literal), "}, {",
                    join(op.attributes, ", ", parameter_code), "}, ", writer.body(op), ", ", op.slot_count, ", ",
                    op.like, "});\n");
    for (const core::Definition& definition : rules.program.definitions)
        code += definition_code(definition, writer);
    for (const core::Rule& rule : rules.program.rules)
        code += cat("    set.rule({.name = ", string_literal(rule.name), ", .level = ", level_code(rule.level),
                    ", .once = ", flag(rule.once), ", .own = ", flag(rule.own), ", .definition = ", rule.definition,
                    ", .results = ", writer.results(rule), ", .copies = ", flag(rule.copies),
                    ", .phase = ", string_literal(rule.phase), "});\n");
    return code + declarations_code(rules.program, writer);
}

/// The search reads laws as equations and runs no matcher on them, so they stay data.
std::string laws_code(core::Program program) {
    std::erase_if(program.rules, [](const core::Rule& rule) { return !rule.law; });
    if (program.rules.empty())
        return "";
    program.examples.clear();
    program.tests.clear();
    for (core::Definition& definition : program.definitions)
        definition.reported = false;
    return cat("    // The laws, in the form that the search reads.\n    set.laws(",
               bytes_literal(matching::write_archive(build_automaton(program))), ");\n");
}

} // namespace

CppFiles emit_cpp(const core::Program& program, std::string_view stem, std::string_view header_name) {
    if (std::ranges::any_of(header_name,
                            [](char c) { return c == '"' || c == '\\' || static_cast<unsigned char>(c) < 0x20; }))
        fail("C++ cannot include a header named ", quote(header_name));
    core::Program greedy = program;
    std::erase_if(greedy.rules, [](const core::Rule& rule) { return rule.law; });
    for (core::Definition& definition : greedy.definitions) // here a pattern with parameters can be looked for too
        definition.reported |= definition.parameter_count > 0 && !definition.name.starts_with('_');
    const matching::Compiled rules = build_automaton(greedy);

    const std::string space = global_identifier(stem);
    const std::string inner = identifier("generated_" + space); // so that several files can share a unity build
    const std::string banner = comment(cat("Generated by Reweave from ", stem, ".rules. Do not edit."), "//");
    CodeWriter writer(rules.program, space);
    const std::string statements = assembly(rules, writer) + laws_code(program);
    const CppFiles typed = interface(greedy);
    return {cat(banner, "#pragma once\n\n#include <reweave/reweave.hpp>\n\nnamespace ", space, " {\n\n", typed.header,
                "} // namespace ", space, '\n'),
            cat(banner, "#include \"", header_name,
                "\"\n\n#include <reweave/detail/generated.hpp>\n\nnamespace reweave::detail::", inner,
                " {\nnamespace {\n\n", automaton_tables(rules.automaton), writer.text(),
                "reweave::RuleSet assemble() {\n    Assembler set(items, operands);\n", statements,
                "    return set.finish();\n}\n\n} // namespace\n} // namespace reweave::detail::", inner,
                "\n\nnamespace ", space,
                " {\n\nconst reweave::RuleSet& rules() {\n    static const reweave::RuleSet set = "
                "reweave::detail::",
                inner, "::assemble();\n    return set;\n}\n\n", typed.source, "} // namespace ", space, '\n')};
}

} // namespace reweave::compiler
