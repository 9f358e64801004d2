// One box for each item, with arrows from its operands. Recursion shows as a cycle.
#include "compiler/emit/emit.hpp"

#include "support/text.hpp"

#include <map>
#include <set>

namespace reweave::compiler {
namespace {

using detail::Arity;
using detail::Item;

std::string label(const std::vector<std::string>& lines) {
    std::string out;
    for (const char c : join(lines, "\n"))
        out += c == '\n' ? "\\n" : c == '"' || c == '\\' ? cat('\\', c) : c == '&' ? "&amp;" : cat(c);
    return cat("label=\"", out, '"');
}

std::string title(const matching::Automaton& automaton, const Item& item) {
    switch (item.kind) {
    case Item::Kind::any: return "_";
    case Item::Kind::constant: return "const";
    case Item::Kind::both: return "&";
    case Item::Kind::either: return "|";
    case Item::Kind::node: break;
    }
    const core::OpSet& set = automaton.op_sets[item.ops];
    const bool other_output = item.output != 0 && item.output != core::Pattern::any_output;
    return cat(join(set.ops, " | "), set.ops.empty() || set.classes.empty() ? "" : " | ", join(set.classes, " | "),
               item.open ? " .." : "", other_output ? cat(" #", item.output) : "");
}

void name_calls(std::span<const core::Input> inputs, const core::Program& program,
                std::map<std::uint32_t, std::string>& names) {
    for (const core::Input& input : inputs) {
        if (input.pattern.kind == core::Pattern::Kind::call)
            names[input.pattern.item] = program.definitions[input.pattern.definition].name;
        name_calls(input.pattern.inputs, program, names);
    }
}

} // namespace

std::string emit_dot(const matching::Compiled& rules) {
    const matching::Automaton& automaton = rules.automaton;
    std::map<std::uint32_t, std::string> calls;
    std::map<std::uint32_t, std::set<std::string>> accepts;
    for (const core::Definition& definition : rules.program.definitions) {
        name_calls(definition.roots, rules.program, calls);
        if (definition.reported)
            accepts[definition.roots[0].pattern.item].insert(definition.name);
    }
    for (const core::Rule& rule : rules.program.rules)
        for (const core::Input& root : rules.program.definitions[rule.definition].roots)
            if (!rule.law)
                accepts[root.pattern.item].insert(rule.name);

    std::string out = "digraph automaton {\n  rankdir=BT;\n  node [shape=box, style=rounded, fontname=\"Helvetica\"];\n"
                      "  edge [fontname=\"Helvetica\", fontsize=10];\n";
    std::vector<std::uint32_t> pending;
    pending.reserve(accepts.size());
    for (const auto& [item, names] : accepts)
        pending.push_back(item);
    std::set<std::uint32_t> seen(pending.begin(), pending.end());
    while (!pending.empty()) {
        const std::uint32_t id = pending.back();
        pending.pop_back();
        const Item& item = automaton.items[id];
        std::vector<std::string> lines{calls.contains(id) ? calls[id] : title(automaton, item)};
        const std::set<std::string>& names = accepts[id];
        lines.insert(lines.end(), names.begin(), names.end());
        out += cat("  i", id, " [", label(lines), names.empty() ? "" : ", peripheries=2", "];\n");
        int index = 0;
        for (const detail::ItemOperand& operand : automaton.operands_of(item)) {
            const char* arity = operand.arity == Arity::optional ? "?" : operand.arity == Arity::repeated ? "..." : "";
            out += cat("  i", operand.item, " -> i", id, " [",
                       item.kind == Item::Kind::node ? label({cat(index++, arity)}) : "style=dashed", "];\n");
            if (seen.insert(operand.item).second)
                pending.push_back(operand.item);
        }
    }
    return out + "}\n";
}

} // namespace reweave::compiler
