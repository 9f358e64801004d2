#include "compiler/print/patterns.hpp"

#include "compiler/check/types.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::compiler {
namespace {

using core::Input;
using core::Pattern;
using Kind = Pattern::Kind;

std::string constraint_text(const Pattern& pattern, const std::string& dims) {
    std::vector<std::string> words;
    if (pattern.constant)
        words.emplace_back(pattern.scalar ? "scalar" : "const");
    if (pattern.types != 0)
        words.push_back(element_name(pattern.types));
    return cat(": ", join(words, " "), dims);
}

/// Whether `?` on this input would only mark its variable, and not let the input be left out.
bool always_there(const Pattern& node, std::size_t position) {
    const auto repeated = [](const Input& input) { return input.arity == Input::Arity::repeated; };
    if (node.kind != Kind::node || node.ops.ops.size() != 1 || !node.ops.classes.empty() ||
        std::any_of(node.inputs.begin(), node.inputs.end(), repeated))
        return false;
    const schema::Schema* schema = schema::find(node.ops.ops[0]);
    return schema == nullptr ||
           (position < schema->min_inputs &&
            schema->inputs[std::min(position, schema->inputs.size() - 1)].arity != schema::Parameter::Arity::optional);
}

class Printer {
  public:
    Printer(const core::Definition& definition, const std::vector<std::string>& names)
        : definition_(definition), names_(names) {}

    /// `may_mark`: an optional variable that names this value may show its `?` here.
    std::string input(const Input& input, bool may_mark) {
        if (input.arity == Input::Arity::one)
            return print(input.pattern, may_mark);
        if (input.arity == Input::Arity::optional)
            return tight(input.pattern, false) + '?';
        const std::size_t outside = collected_.size();
        collected_.insert(collected_.end(), input.collects.begin(), input.collects.end());
        const std::string text = tight(input.pattern, true) + "...";
        collected_.resize(outside);
        return text;
    }

  private:
    std::string tight(const Pattern& pattern, bool may_mark) {
        const std::string text = print(pattern, may_mark);
        const bool loose = pattern.kind == Kind::both || pattern.kind == Kind::either || text.starts_with('-');
        return loose ? cat('(', text, ')') : text;
    }

    std::string print(const Pattern& pattern, bool may_mark) {
        switch (pattern.kind) {
        case Kind::any: return "_";
        case Kind::variable: return variable(pattern.slot, may_mark);
        case Kind::constraint: return '_' + constraint(pattern);
        case Kind::literal: return to_string(pattern.literal);
        case Kind::both: return both(pattern, may_mark);
        case Kind::either: return either(pattern);
        case Kind::call: return call(pattern);
        default: return node(pattern);
        }
    }

    [[nodiscard]] std::string variable(core::Slot slot, bool may_mark) const {
        const core::Variable& variable = definition_.variables[slot];
        const bool each = std::find(collected_.begin(), collected_.end(), slot) != collected_.end();
        const bool marked = may_mark && variable.optional && slot >= definition_.parameter_count;
        return cat(each ? "each " : "", variable.name, marked ? "?" : "");
    }

    [[nodiscard]] std::string operand(const core::Operand& operand) const {
        if (operand.slot != core::no_slot)
            return variable(operand.slot, true);
        return operand.literal.is(core::Term::Kind::absent) ? "_" : to_string(operand.literal);
    }

    [[nodiscard]] std::string constraint(const Pattern& pattern) const {
        const auto dim = [&](const core::Operand& one) { return operand(one); };
        return constraint_text(pattern, pattern.dims ? cat('[', join(*pattern.dims, ", ", dim), ']') : "");
    }

    std::string both(const Pattern& pattern, bool may_mark) {
        std::string out;
        Kind last = Kind::any;
        for (const Input& input : pattern.inputs) {
            const Pattern& part = input.pattern;
            if (last == Kind::variable && part.kind == Kind::constraint)
                out += constraint(part);
            else
                out += (out.empty() ? "" : last == Kind::variable ? " @ " : " & ") + tight(part, may_mark);
            last = part.kind;
        }
        return out;
    }

    std::string either(const Pattern& pattern) {
        if (const Pattern& last = pattern.inputs.back().pattern; last.kind == Kind::regrouped)
            return cat("any_grouping(", print(pattern.inputs[0].pattern, true), ", ", to_string(last.level), ')');
        return join(pattern.inputs, " | ", [&](const Input& part) { return print(part.pattern, true); });
    }

    std::string call(const Pattern& pattern) {
        const auto argument = [&](const Input& one) -> std::string {
            if (one.pattern.kind == Kind::any) // alone, it would also fit a parameter that is not bound
                return one.arity == Input::Arity::optional ? "_" : "_ & _";
            return input(one, false);
        };
        const std::string& name = names_[pattern.definition];
        return pattern.inputs.empty() ? name : cat(name, '(', join(pattern.inputs, ", ", argument), ')');
    }

    std::string node(const Pattern& pattern) {
        std::vector<std::string> members, arguments;
        for (const ir::Op op : pattern.ops.ops)
            members.push_back(op.name());
        bool any = false, repeats = false;
        for (const core::OpClass op_class : pattern.ops.classes) {
            members.emplace_back(to_string(op_class));
            any |= op_class == core::OpClass::any;
        }
        for (const Input& one : pattern.inputs) {
            arguments.push_back(input(one, always_there(pattern, arguments.size())));
            repeats |= one.arity == Input::Arity::repeated;
        }
        for (const Pattern::Attribute& attribute : pattern.attributes)
            arguments.push_back(cat(attribute.name, " = ", operand(attribute.operand)));

        // `..` opens inputs and attributes together. Where it would open too much, a class opens the attributes.
        bool rest = pattern.open_inputs;
        if (!rest && pattern.open_attributes && pattern.ops.classes.empty() && members.size() == 1) {
            const schema::Schema* schema = schema::find(pattern.ops.ops[0]);
            rest = repeats || (schema != nullptr && schema->max_inputs == pattern.inputs.size());
            if (!rest)
                members.push_back(pattern.ops.ops[0].name());
        }
        if (rest)
            arguments.emplace_back("..");
        std::string text =
            cat(members.size() == 1 ? members[0] : cat('(', join(members, " | "), ')'), '(', join(arguments), ')');
        if (pattern.output != (any ? Pattern::any_output : 0))
            text += cat('#', pattern.output);
        if (pattern.swappable.empty())
            return text;
        const std::string swappable = join(pattern.swappable, ", ", [](ir::Op op) { return op.name(); });
        return cat("any_order(", text, members.size() == 1 && members[0] == swappable ? "" : ", " + swappable, ')');
    }

    const core::Definition& definition_;
    const std::vector<std::string>& names_;
    /// By the `...` that enclose this place.
    std::vector<core::Slot> collected_;
};

} // namespace

std::string print_roots(const core::Definition& definition, const std::vector<std::string>& names) {
    Printer printer(definition, names);
    return join(definition.roots, ", ", [&](const Input& root) { return printer.input(root, true); });
}

} // namespace reweave::compiler
