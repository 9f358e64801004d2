#include "compiler/check/recursion.hpp"

#include "compiler/check/graph.hpp"

#include <algorithm>

namespace reweave::compiler {
namespace {

using core::Input;
using core::Pattern;
using Kind = Pattern::Kind;

struct Call {
    std::uint32_t caller, callee;
    Span span;
    /// It is matched against a value strictly before the caller's.
    bool under_operator;
    bool plain_arguments;
    bool negated;
};

/// Whether the variable can be the very value that `pattern` matches, and not only one before it.
bool may_be_root(const Pattern& pattern, core::Slot slot) {
    if (pattern.kind == Kind::node || pattern.kind == Kind::regrouped)
        return false;
    return pattern.slot == slot ||
           std::ranges::any_of(pattern.inputs, [&](const Input& input) { return may_be_root(input.pattern, slot); });
}

class RecursionChecker {
  public:
    explicit RecursionChecker(Context& context)
        : context_(context), definitions_(context.program.definitions), can_end_(definitions_.size()) {
        for (std::uint32_t index = 0; index < definitions_.size(); ++index)
            for (Input& root : definitions_[index].roots)
                find_calls(root.pattern, index, false, false);
        component_ = components(edges(true));
    }

    void check_calls() {
        const std::vector<std::uint32_t> on_one_value = components(edges(false));
        for (const Call& call : calls_) {
            if (component_[call.caller] != component_[call.callee])
                continue;
            const std::string name = quote(definitions_[call.callee].name);
            if (call.negated)
                context_.diagnostics.error(
                    call.span, cat("the recursion of ", quote(definitions_[call.caller].name), " passes through '!'"),
                    "what a pattern matches cannot depend on what it does not match");
            if (!call.under_operator && on_one_value[call.caller] == on_one_value[call.callee])
                context_.diagnostics.error(call.span,
                                           cat("unguarded recursion: ", name, " comes back to the same value"),
                                           "a recursive call must sit under at least one operator");
            if (!call.plain_arguments)
                context_.diagnostics.error(
                    call.span, cat("the arguments of a recursive call of ", name, " must be plain variables or '_'"),
                    "constrain the argument where the pattern is used");
            if (const std::optional<Span>& each = context_.origins[call.caller].each)
                context_.diagnostics.error(
                    *each, "'each' may not stand in a recursive pattern, nor in the path of 'dominates'");
        }
    }

    void check_ways_out() {
        Edges callers(definitions_.size());
        for (const Call& call : calls_)
            if (component_[call.caller] == component_[call.callee])
                callers[call.callee].push_back(call.caller);
        // A least fixed point. A definition is tried again only when one that it calls is found to end.
        std::vector<std::uint32_t> waiting;
        for (std::uint32_t index = 0; index < definitions_.size(); ++index)
            if (!callers[index].empty())
                waiting.push_back(index);
        while (!waiting.empty()) {
            const std::uint32_t index = waiting.back();
            waiting.pop_back();
            if (can_end_[index] ||
                !(context_.origins[index].faulty || can_end(definitions_[index].roots[0].pattern, index)))
                continue;
            can_end_[index] = true;
            waiting.insert(waiting.end(), callers[index].begin(), callers[index].end());
        }
        for (std::uint32_t index = 0; index < definitions_.size(); ++index)
            if (!callers[index].empty() && !can_end_[index])
                context_.diagnostics.error(context_.origins[index].name,
                                           cat("the recursive pattern ", quote(definitions_[index].name),
                                               " has no way out, so it matches nothing"),
                                           "add an alternative that does not recurse, as in 'x | Relu(Name(x))'");
    }

  private:
    /// Whether an input of `pattern` is matched against a value strictly before its own.
    [[nodiscard]] bool lies_before(const Pattern& pattern, core::Slot input) const {
        if (pattern.kind != Kind::call)
            return pattern.kind == Kind::node || pattern.kind == Kind::regrouped;
        return std::ranges::none_of(definitions_[pattern.definition].roots,
                                    [&](const Input& root) { return may_be_root(root.pattern, input); });
    }

    void find_calls(Pattern& pattern, std::uint32_t caller, bool under_operator, bool negated) {
        bool plain = true;
        for (core::Slot slot = 0; slot < pattern.inputs.size(); ++slot) {
            Pattern& part = pattern.inputs[slot].pattern;
            plain &= part.kind == Kind::any || part.kind == Kind::variable;
            find_calls(part, caller, under_operator || lies_before(pattern, slot),
                       negated || pattern.kind == Kind::negation);
        }
        if (pattern.kind == Kind::call)
            calls_.push_back(
                {caller, pattern.definition, context_.call_sites[pattern.item], under_operator, plain, negated});
        pattern.item = 0;
    }

    [[nodiscard]] Edges edges(bool also_under_operators) const {
        Edges out(definitions_.size());
        for (const Call& call : calls_)
            if (also_under_operators || !call.under_operator)
                out[call.caller].push_back(call.callee);
        return out;
    }

    /// A call that leaves the cycle of `owner` counts as ending: if it cannot, that is reported there.
    [[nodiscard]] bool can_end(const Pattern& pattern, std::uint32_t owner) const {
        if (pattern.kind == Kind::negation)
            return true;
        if (pattern.kind == Kind::call && component_[pattern.definition] == component_[owner] &&
            !can_end_[pattern.definition])
            return false;
        // `Concat(P...)` cannot end by taking no inputs, but `Any(P...)` can.
        const bool needs_one = pattern.inputs.size() == 1 && pattern.output != Pattern::any_output;
        bool all = true, some = false;
        for (const Input& input : pattern.inputs) {
            const bool needed =
                input.arity == Input::Arity::one || (input.arity == Input::Arity::repeated && needs_one);
            const bool ends = !needed || can_end(input.pattern, owner);
            all &= ends;
            some |= ends;
        }
        return pattern.kind == Kind::either ? some : all;
    }

    Context& context_;
    std::vector<core::Definition>& definitions_;
    std::vector<Call> calls_;
    std::vector<std::uint32_t> component_;
    std::vector<bool> can_end_;
};

} // namespace

void check_recursion(Context& context) {
    RecursionChecker checker(context);
    checker.check_calls();
    checker.check_ways_out();
}

} // namespace reweave::compiler
