#include "compiler/print/patterns.hpp"

#include "compiler/check/types.hpp"
#include "compiler/print/expressions.hpp"
#include "match/attributes.hpp"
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
bool always_there(const core::Program& program, const Pattern& node, std::size_t position) {
    const auto repeated = [](const Input& input) { return input.arity == Input::Arity::repeated; };
    if (node.kind != Kind::node || node.ops.ops.size() != 1 || !node.ops.classes.empty() ||
        std::any_of(node.inputs.begin(), node.inputs.end(), repeated))
        return false;
    if (const core::CustomOp* custom = matching::find_foreign(program, node.ops.ops[0]))
        return position < custom->inputs.size() && custom->foreign->arities[position] == Input::Arity::one;
    const schema::Schema* schema = schema::find(node.ops.ops[0]);
    return schema == nullptr ||
           (position < schema->min_inputs &&
            schema->inputs[std::min(position, schema->inputs.size() - 1)].arity != schema::Parameter::Arity::optional);
}

class Printer {
  public:
    Printer(const core::Program& program, const core::Definition& definition, const std::vector<std::string>& names)
        : program_(program), definition_(definition), names_(names) {}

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

    /// Its variables name the region, and all else says which nodes may join.
    std::string region(const Pattern& pattern) {
        std::string names;
        Pattern member{.kind = Kind::both};
        for (const Input& part : pattern.kind == Kind::both ? pattern.inputs : std::vector<Input>{{pattern}}) {
            if (part.pattern.kind == Kind::variable)
                names += variable(part.pattern.slot, false) + " @ ";
            else
                member.inputs.push_back(part);
        }
        return cat(names, "region(", member.inputs.empty() ? "_" : both(member, false), ')');
    }

  private:
    std::string tight(const Pattern& pattern, bool may_mark) {
        const std::string text = print(pattern, may_mark);
        const bool loose = pattern.kind == Kind::both || pattern.kind == Kind::either ||
                           pattern.kind == Kind::negation || text.starts_with('-');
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
        case Kind::negation: return '!' + tight(pattern.inputs[0].pattern, false);
        case Kind::outputs: return outputs(pattern) + " @ _";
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

    std::string outputs(const Pattern& pattern) {
        const auto one = [&](const Input& output) { return input(output, false); };
        return cat('(', join(pattern.inputs, ", ", one), pattern.inputs.size() == 1 ? ",)" : ")");
    }

    std::string both(const Pattern& pattern, bool may_mark) {
        const auto is_outputs = [](const Input& part) { return part.pattern.kind == Kind::outputs; };
        if (const auto tuple = std::ranges::find_if(pattern.inputs, is_outputs); tuple != pattern.inputs.end()) {
            Pattern rest = pattern;
            rest.inputs.erase(rest.inputs.begin() + (tuple - pattern.inputs.begin()));
            return cat(outputs(tuple->pattern), " @ ", rest.inputs.empty() ? "_" : tight(rest, may_mark));
        }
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
            members.push_back(op_name(program_, op));
        bool any = false, repeats = false;
        for (const core::OpClass op_class : pattern.ops.classes) {
            members.emplace_back(to_string(op_class));
            any |= op_class == core::OpClass::any;
        }
        for (const Input& one : pattern.inputs) {
            arguments.push_back(input(one, always_there(program_, pattern, arguments.size())));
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
                members.push_back(op_name(program_, pattern.ops.ops[0]));
        }
        if (rest)
            arguments.emplace_back("..");
        std::string text =
            cat(members.size() == 1 ? members[0] : cat('(', join(members, " | "), ')'), '(', join(arguments), ')');
        if (pattern.output != (any ? Pattern::any_output : 0))
            text += cat('#', pattern.output);
        if (pattern.swappable.empty())
            return text;
        const std::string swappable = join(pattern.swappable, ", ", [&](ir::Op op) { return op_name(program_, op); });
        return cat("any_order(", text, members.size() == 1 && members[0] == swappable ? "" : ", " + swappable, ')');
    }

    const core::Program& program_;
    const core::Definition& definition_;
    const std::vector<std::string>& names_;
    /// By the `...` that enclose this place.
    std::vector<core::Slot> collected_;
};

} // namespace

std::string print_roots(const core::Program& program, const core::Definition& definition,
                        const std::vector<std::string>& names) {
    Printer printer(program, definition, names);
    if (definition.extent == core::Extent::region)
        return printer.region(definition.roots[0].pattern);
    return join(definition.roots, ", ", [&](const Input& root) {
        // A tuple in front would make the root a whole node.
        const auto is_tuple = [](const Pattern& part) { return part.kind == Pattern::Kind::outputs; };
        const bool has_tuple =
            is_tuple(root.pattern) || (root.pattern.kind == Pattern::Kind::both &&
                                       std::ranges::any_of(root.pattern.inputs, is_tuple, &Input::pattern));
        const bool hides =
            has_tuple && definition.extent == core::Extent::values && root.arity != Input::Arity::repeated;
        return (hides ? "_ & " : "") + printer.input(root, true);
    });
}

} // namespace reweave::compiler
