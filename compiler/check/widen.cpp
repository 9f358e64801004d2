#include "compiler/check/widen.hpp"

#include "compiler/check/operators.hpp"
#include "compiler/syntax/limits.hpp"

#include <algorithm>
#include <utility>

namespace reweave::compiler {
namespace {

using core::Input;
using core::Pattern;
using Kind = Pattern::Kind;

bool has_plain_inputs(const Pattern& pattern, std::size_t count) {
    bool plain = pattern.kind == Kind::node && pattern.inputs.size() == count;
    for (const Input& input : pattern.inputs)
        plain &= input.arity == Input::Arity::one;
    return plain;
}

/// A node that says nothing but its one operator and its two inputs.
bool is_link(const Pattern& pattern) {
    return has_plain_inputs(pattern, 2) && pattern.ops.ops.size() == 1 && pattern.ops.classes.empty() &&
           pattern.output == 0 && pattern.attributes.empty() && !pattern.open_inputs;
}

/// The directly nested nodes of the operator of `link`, and the operands below them, left to right.
template <class P> void flatten(P& link, std::vector<P*>& links, std::vector<P*>& leaves) {
    links.push_back(&link);
    for (auto& input : link.inputs)
        if (is_link(input.pattern) && input.pattern.ops.ops == link.ops.ops)
            flatten(input.pattern, links, leaves);
        else
            leaves.push_back(&input.pattern);
}

std::size_t size_of(const Pattern& pattern) {
    std::size_t size = 1;
    for (const Input& input : pattern.inputs)
        size += size_of(input.pattern);
    return size;
}

class Widener {
  public:
    Widener(Context& context, const File& file) : context_(context), file_(file) {}

    bool widen(Pattern& pattern) {
        if (pattern.kind == Kind::either && pattern.inputs.back().pattern.kind == Kind::regrouped)
            return true; // written with `any_grouping`, which says all
        const std::optional<Numerics> level = is_link(pattern) ? associativity(pattern.ops.ops[0]) : std::nullopt;
        if (level && may_regroup(operand_count(pattern)))
            return widen_tree(pattern, *level);
        commute(pattern);
        for (Input& input : pattern.inputs)
            if (!widen(input.pattern))
                return false;
        return true;
    }

  private:
    bool widen_tree(Pattern& pattern, Numerics level) {
        std::vector<Pattern*> links, leaves;
        flatten(pattern, links, leaves);
        for (Pattern* link : links)
            commute(*link);
        for (Pattern* leaf : leaves)
            if (!widen(*leaf))
                return false;
        return regroup(pattern, level, context_);
    }

    /// The lowest level at which a law says so.
    [[nodiscard]] std::optional<Numerics> associativity(ir::Op op) const {
        std::optional<Numerics> level;
        for (const OperatorLaw& law : context_.laws)
            if (law.associative && law.op == op && file_.visible.contains(law.file))
                level = std::min(level.value_or(law.level), law.level);
        return level;
    }

    void commute(Pattern& pattern) const {
        // `Add(p, ..)` is `Add(p, _)`, since the operator has no other inputs.
        const bool short_form = has_plain_inputs(pattern, 1) && pattern.open_inputs && pattern.ops.classes.empty() &&
                                pattern.ops.ops.size() == 1 && always_binary(pattern.ops.ops[0]);
        if (!short_form && !has_plain_inputs(pattern, 2))
            return;
        core::OpSet swappable{pattern.swappable};
        for (const OperatorLaw& law : context_.laws)
            if (!law.associative && file_.visible.contains(law.file) && pattern.ops.contains(law.op))
                add_to(swappable, {{law.op}});
        pattern.swappable = std::move(swappable.ops);
        if (short_form && !pattern.swappable.empty())
            pattern.inputs.push_back({{.text = "_"}});
    }

    [[nodiscard]] bool always_binary(ir::Op op) const {
        const schema::Schema& schema = *context_.schema_of(op);
        return schema.min_inputs == 2 && schema.max_inputs == 2;
    }

    Context& context_;
    const File& file_;
};

} // namespace

bool widen(Pattern& pattern, Context& context, const File& file) {
    return context.laws.empty() || Widener(context, file).widen(pattern);
}

std::size_t operand_count(const Pattern& pattern) {
    std::vector<const Pattern*> links, leaves;
    if (is_link(pattern))
        flatten(pattern, links, leaves);
    return leaves.size();
}

bool regroup(Pattern& pattern, Numerics level, Context& context) {
    // The operands are copied, so sums of products of sums double at each level.
    context.widening += size_of(pattern);
    if (context.widening > limits::widening)
        return false;
    std::vector<const Pattern*> links, leaves;
    flatten(std::as_const(pattern), links, leaves);
    Pattern any{.kind = Kind::regrouped,
                .ops = pattern.ops,
                .swappable = pattern.swappable,
                .level = level,
                .text = pattern.text};
    for (const Pattern* leaf : leaves)
        any.inputs.push_back({*leaf});
    Pattern either{.kind = Kind::either, .text = pattern.text};
    either.inputs.push_back({std::move(pattern)});
    either.inputs.push_back({std::move(any)});
    pattern = std::move(either);
    return true;
}

} // namespace reweave::compiler
