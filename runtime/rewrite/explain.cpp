// `match --why`: follows a failed pattern down to the part that fails by itself.
#include "rewrite/explain.hpp"

#include "graph/locate.hpp"
#include "match/attributes.hpp"
#include "match/interpreter.hpp"
#include "match/refusal.hpp"
#include "rewrite/attempt.hpp"
#include "rewrite/settings.hpp"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

namespace reweave::rewriting {
namespace {

using core::Pattern;
using ir::ValueId;
using matching::Rows;
using matching::Term;
using Arity = core::Input::Arity;

constexpr std::array<std::string_view, 13> commutative{
    "Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Max", "Mean", "Min", "Mul", "Or", "Sum", "Xor"};

struct Failure {
    /// How many nodes matched on the way. Of several failures, the one that got furthest tells most.
    int progress = -2;
    std::string text;
    /// Nothing is wrong but the order of operands.
    bool is_swap = false;
};

/// More than a failure inside a pattern comes to.
constexpr int pattern_fits = 1'000'000;

Failure furthest(Failure a, Failure b) {
    return b.progress > a.progress ? std::move(b) : std::move(a);
}

/// How many nodes a value that fits `p` is sure to have matched, by the text alone.
int nodes_in(const Pattern& p) {
    if (p.kind != Pattern::Kind::node && p.kind != Pattern::Kind::both)
        return 0;
    int count = p.kind == Pattern::Kind::node ? 1 : 0;
    for (const core::Input& input : p.inputs)
        count += input.arity == Arity::one ? nodes_in(input.pattern) : 0;
    return count;
}

class Explainer {
  public:
    explicit Explainer(matching::Search& search)
        : search_(search), graph_(search.graph), program_(search.setting.rules->program) {}

    /// Why a definition with one root has no row at `value`, or none that passes its steps.
    Failure definition(std::uint32_t index, ValueId value, int progress) {
        const core::Definition& source = program_.definitions[index];
        const core::Definition* outer = std::exchange(current_, &source);
        Failure failure = rows(source.roots[0].pattern, value) == nullptr
                              ? pattern(source.roots[0].pattern, value, progress)
                              : Failure{progress + (callers_.empty() ? pattern_fits : 1), after_patterns(index, value)};
        current_ = outer;
        return failure;
    }

  private:
    Rows rows(const Pattern& pattern, ValueId value) { return search_.solve({.pattern = &pattern}, value); }

    [[nodiscard]] std::string place(ValueId value) const {
        const ir::Value& v = graph_[value];
        if (!v.producer)
            return cat(quote(v.name), v.facts.constant ? " (a constant)" : " (an input)");
        const ir::Node& node = graph_[v.producer];
        return cat(quote(v.name), " (", node.name.empty() ? to_string(node.op) : describe(graph_, v.producer), ')');
    }

    [[nodiscard]] Failure at(const Pattern& pattern, ValueId value, int progress, const std::string& cause) const {
        return {progress, cat(pattern.text.empty() ? "the pattern" : cat('`', pattern.text, '`'), " fails at ",
                              place(value), ": ", cause)};
    }

    [[nodiscard]] std::string show(const Term& term) const {
        return term.is(Term::Kind::value) ? quote(graph_[ValueId{term.as_value()}].name) : to_string(term);
    }

    std::string after_patterns(std::uint32_t index, ValueId value) {
        const core::Definition& source = program_.definitions[index];
        const auto candidates = search_.candidates(index, value);
        if (candidates.empty() && source.roots[0].arity == Arity::repeated)
            return "the root fits, but no second node does with the same shared variables";
        if (candidates.empty() && source.roots.size() > 1)
            return cat("the first root fits, but no other node fits `", source.roots[1].pattern.text,
                       "` with the same variables");
        if (candidates.empty())
            return cat("the pattern fits at ", place(value), ", but no input binds every variable that is read");
        matching::Site site = search_.site(candidates[0]);
        matching::Scope scope = search_.scope(index, candidates[0].row, site);
        std::string text =
            cat("no assignment of ", source.name, "'s parameters at ", place(value), " fits its arguments");
        for (const core::Step& step : source.steps) {
            std::string cause = "is false";
            try {
                if (matching::run_step(step, scope))
                    continue;
            } catch (const matching::Refusal& refusal) {
                cause = cat("fails, since ", refusal.what());
            }
            text = cat(step.slot == core::no_slot ? "the guard `" : "the step `", step.text, "` ", cause, " at ",
                       place(value), bindings(source, scope));
            break;
        }
        graph_.roll_back(site.start);
        return text;
    }

    std::string bindings(const core::Definition& source, matching::Scope& scope) const {
        std::vector<std::string> parts;
        for (core::Slot slot = 0; slot < source.row_width; ++slot)
            if (!scope[slot].is(Term::Kind::list) && !scope[slot].is(Term::Kind::absent))
                parts.push_back(cat(source.variables[slot].name, " = ", show(scope[slot])));
        return parts.empty() ? "" : ", with " + join(parts);
    }

    Failure pattern(const Pattern& p, ValueId value, int progress) {
        const ir::Facts& facts = graph_[value].facts;
        switch (p.kind) {
        case Pattern::Kind::node: return node(p, value, progress);
        case Pattern::Kind::call: return call(p, value, progress);
        case Pattern::Kind::literal:
        case Pattern::Kind::constraint:
            if (facts.constant && facts.constant.size() == 1 && is_plain(facts.dtype))
                return at(p, value, progress,
                          cat("it is the ", facts, " constant ", matching::element_term(facts.constant, 0)));
            return at(p, value, progress, cat("it is ", facts, facts.constant ? " and constant" : " and not constant"));
        case Pattern::Kind::either: {
            Failure best;
            for (const core::Input& input : p.inputs)
                best = furthest(std::move(best), pattern(input.pattern, value, progress));
            return best.progress > progress ? best : at(p, value, progress, "no alternative fits");
        }
        case Pattern::Kind::both: return parts(p, std::vector(p.inputs.size(), value), value, progress);
        case Pattern::Kind::regrouped: return at(p, value, progress - 1, "no grouping of the operands fits");
        case Pattern::Kind::negation: return at(p, value, progress, "it matches what must not");
        case Pattern::Kind::outputs: return outputs(p, value, progress);
        default: return parameter(p, value, progress);
        }
    }

    [[nodiscard]] Failure outputs(const Pattern& p, ValueId value, int progress) const {
        const ir::Node* node = graph_.producer(value);
        if (node == nullptr)
            return at(p, value, progress, "no node makes it");
        const auto read =
            std::ranges::count_if(node->outputs, [&](ValueId output) { return graph_[output].is_used(); });
        return at(p, value, progress + 1,
                  cat("the node's outputs do not fit: it has ", node->outputs.size(), ", and ", read,
                      read == 1 ? " is" : " are", " read"));
    }

    /// A variable fails only as a parameter, where the automaton knows that the argument would.
    Failure parameter(const Pattern& p, ValueId value, int progress) {
        if (callers_.empty() || p.slot >= callers_.back().call->inputs.size())
            return at(p, value, progress - 1, "it does not fit");
        const Caller caller = callers_.back();
        callers_.pop_back();
        const core::Definition* inner = std::exchange(current_, caller.definition);
        Failure failure = pattern(caller.call->inputs[p.slot].pattern, value, progress);
        current_ = inner;
        callers_.push_back(caller);
        return failure;
    }

    /// Each of `p`'s inputs against its value: one fails, or two disagree about a variable.
    Failure parts(const Pattern& p, std::span<const ValueId> values, ValueId value, int progress) {
        constexpr int most_credit = 16;
        int fitting = 0; // a variable fits anything, so it is no progress
        for (std::size_t i = 0; i < std::min(values.size(), p.inputs.size()); ++i)
            if (const int count = values[i] ? nodes_in(p.inputs[i].pattern) : 0;
                count > 0 && rows(p.inputs[i].pattern, values[i]) != nullptr)
                fitting += count;
        progress += std::min(2 * fitting, most_credit);
        Rows joined = matching::RowStore::unit();
        for (std::size_t i = 0; i < values.size(); ++i) {
            if (!values[i])
                continue;
            const Pattern& part = p.inputs[std::min(i, p.inputs.size() - 1)].pattern;
            const Rows own = rows(part, values[i]);
            if (own == nullptr)
                return pattern(part, values[i], progress);
            const Rows next = search_.store.join(joined, own);
            if (next == nullptr)
                return at(p, value, progress + 2, disagreement(joined, own));
            joined = next;
        }
        return at(p, value, progress, "its parts fit one by one, but not with the same variables");
    }

    std::string disagreement(Rows first, Rows second) {
        const matching::Row a = search_.store.all(first)[0];
        const matching::Row b = search_.store.all(second)[0];
        core::Slot slot = 0;
        while (a[slot] == b[slot] || a[slot] == matching::unassigned || b[slot] == matching::unassigned)
            ++slot; // they do not join, so some slot differs
        return cat(current_->variables[slot].name, " would have to be both ", show(search_.store.term(a[slot])),
                   " and ", show(search_.store.term(b[slot])));
    }

    static std::string other_operator(const Pattern& p) {
        if (!p.ops.classes.empty() || p.ops.ops.size() > 4)
            return "the operator is not of the kind that the pattern asks for";
        return cat("the operator is not ", join(p.ops.ops, " or "));
    }

    Failure node(const Pattern& p, ValueId value, int progress) {
        const ir::NodeId id = graph_[value].producer;
        if (!id || !p.ops.contains(matching::declared_op(program_, graph_[id])))
            return at(p, value, progress, id ? other_operator(p) : "no node makes it");
        if (graph_[id].legacy)
            return at(p, value, progress + 1,
                      "in the model's opset this node has no equal in the newest form; see --opset");
        if (p.output != Pattern::any_output && p.output != graph_[value].slot)
            return at(p, value, progress + 1, cat("it is output ", graph_[value].slot, " of its node"));
        if (const std::string cause = attributes(p, id); !cause.empty())
            return at(p, value, progress + 1, cause);

        std::vector<ValueId> values(graph_[id].inputs().begin(), graph_[id].inputs().end());
        while (!values.empty() && !values.back())
            values.pop_back();
        const auto repeat = std::ranges::find(p.inputs, Arity::repeated, &core::Input::arity);
        if (repeat != p.inputs.end() && repeat + 1 != p.inputs.end())
            return at(p, value, progress + 1, "no way to deal out its inputs fits");
        if (repeat == p.inputs.end() && values.size() > p.inputs.size()) {
            if (!p.open_inputs)
                return at(p, value, progress + 1, cat("it has ", values.size(), " inputs; '..' allows further ones"));
            values.resize(p.inputs.size());
        }
        for (std::size_t i = 0; i < p.inputs.size(); ++i)
            if (p.inputs[i].arity == Arity::one && !graph_[id].input(i))
                return at(p, value, progress + 1, cat("its input ", i, " is left out; '?' allows that"));
        Failure failure = parts(p, values, value, progress + 2);
        if (values.size() != 2 || p.inputs.size() != 2 || !values[0])
            return failure;
        const std::vector swapped{values[1], values[0]};
        if (std::ranges::count(p.swappable, graph_[id].op) > 0)
            return furthest(std::move(failure), parts(p, swapped, value, progress + 2));
        return failure.is_swap ? failure : swap(p, swapped, value, progress + 2).value_or(failure);
    }

    /// If the node would fit with its operands `swapped`, perhaps after more swaps further up.
    std::optional<Failure> swap(const Pattern& p, std::span<const ValueId> swapped, ValueId value, int progress) {
        const ir::Op op = graph_.producer(value)->op;
        const bool commutes = std::ranges::count(commutative, op.name()) > 0;
        const Rows first = rows(p.inputs[0].pattern, swapped[0]), second = rows(p.inputs[1].pattern, swapped[1]);
        const bool fits = first != nullptr && second != nullptr && search_.store.join(first, second) != nullptr;
        if (!fits && !(commutes && (first != nullptr || second != nullptr) && ++swaps_ < most_swaps &&
                       parts(p, swapped, value, progress).is_swap))
            return std::nullopt;
        Failure failure = at(p, value, progress + 4 + 2 * nodes_in(p),
                             cat("swapping its two operands", fits ? "" : ", and two further up,", " would match",
                                 commutes ? cat("; 'law commutative ", op.name(), ";' allows either order") : ""));
        failure.is_swap = true;
        return failure;
    }

    [[nodiscard]] std::string attributes(const Pattern& p, ir::NodeId id) const {
        std::vector<std::string_view> named;
        for (const auto& [name, operand] : p.attributes) {
            named.emplace_back(name);
            if (!operand.literal.is(Term::Kind::absent) &&
                matching::fit_attribute(graph_, program_, id, name, operand.literal) == matching::Fit::none)
                return cat("its attribute ", name, " is ", matching::read_attribute(graph_, program_, id, name));
        }
        for (const ir::Body& body : graph_[id].bodies)
            if (!p.open_attributes && std::ranges::count(named, body.attribute) == 0)
                return cat("it has the body ", body.attribute, "; name it, or add '..'");
        for (const auto& [name, attribute] : graph_[id].attributes)
            if (!p.open_attributes && matching::fit_unnamed(graph_, program_, id, name, named) == matching::Fit::none)
                return cat("its attribute ", name, " is ", attribute, ", not the default; name it, or add '..'");
        return {};
    }

    Failure call(const Pattern& p, ValueId value, int progress) {
        // Each goal is opened once, and only so deep: the native stack is in use here.
        if (progress > 400 || !opened_.emplace(p.definition, value).second)
            return at(p, value, progress - 1, "nothing further up fits it");
        const core::Definition& source = program_.definitions[p.definition];
        const auto candidates = search_.candidates(p.definition, value);
        Failure best;
        for (const matching::Candidate& candidate : candidates.first(std::min<std::size_t>(candidates.size(), 8)))
            for (core::Slot slot = 0; slot < source.parameter_count; ++slot)
                if (const ValueId bound = matching::RowStore::value(candidate.row[slot]);
                    bound && rows(p.inputs[slot].pattern, bound) == nullptr)
                    best = furthest(std::move(best), pattern(p.inputs[slot].pattern, bound, progress + 2));
        if (!best.text.empty())
            return best;
        callers_.push_back({&p, current_});
        best = definition(p.definition, value, progress);
        callers_.pop_back();
        return best;
    }

    matching::Search& search_;
    ir::Graph& graph_;
    const core::Program& program_;
    const core::Definition* current_ = nullptr;
    struct Caller {
        const Pattern* call;
        const core::Definition* definition;
    };
    std::vector<Caller> callers_;
    /// Each swap that is tried doubles the work below it.
    static constexpr int most_swaps = 64;
    int swaps_ = 0;
    std::set<std::pair<std::uint32_t, ValueId>> opened_;
};

/// What becomes of the best match; empty if there is none. `nodes` gets those of one that would fire.
std::string outcome(matching::Search& search, Target target, ValueId root, std::optional<ops::Fragility>& fragility,
                    std::vector<ir::NodeId>& nodes) {
    std::string text;
    const auto candidates = search.candidates(target.definition, root);
    const bool is_careful = !candidates.empty() && target.rule &&
                            heeds_fragility(search.setting.rules->program.rules[*target.rule], search.setting.numerics);
    if (is_careful && !fragility)
        fragility.emplace(search.graph);
    for (const matching::Candidate& candidate : candidates) {
        matching::Site site = search.site(candidate);
        Attempt attempt;
        if (target.rule && search.graph[root].producer)
            attempt = attempt_rule(search, *target.rule, candidate, site);
        else if (matching::Scope scope = search.scope(target.definition, candidate.row, site);
                 search.passes(target.definition, scope))
            text = "matches";
        if (is_careful)
            hold_if_fragile(attempt, site, *fragility);
        if (attempt.status == Attempt::Status::ready)
            nodes = site.matched();
        if (attempt.status == Attempt::Status::ready)
            text = "matches, and would rewrite " + describe_rewrite(site, attempt.results);
        else if (attempt.status == Attempt::Status::held && text.empty())
            text = "matches, but is held back: " + attempt.reason;
        else if (attempt.status == Attempt::Status::unchanged && text.empty())
            text = "matches, but would rebuild exactly what it matched";
        search.graph.roll_back(site.start);
        if (attempt.status == Attempt::Status::ready || text == "matches")
            break;
    }
    return text;
}

} // namespace

Explanation explain_at(matching::Search& search, Target target, ValueId root,
                       std::optional<ops::Fragility>& fragility) {
    if (search.setting.rules->program.definitions[target.definition].extent == core::Extent::region) {
        const matching::Regions& regions = search.regions(target.definition);
        if (const ir::NodeId node = search.graph[root].producer;
            node && regions.of[node.index] != matching::Regions::none)
            root = search.graph[regions.all[regions.of[node.index]].back()].outputs[0];
    }
    Explanation found;
    found.text = outcome(search, target, root, fragility, found.nodes);
    if (search.is_exhausted())
        return {1, matching::Work::excuse};
    if (!found.text.empty()) {
        found.progress = (found.nodes.empty() ? 2 : 3) * pattern_fits;
        return found;
    }
    Failure failure = Explainer(search).definition(target.definition, root, 0);
    return {failure.progress, std::move(failure.text)};
}

std::string explain(ir::Model& model, const matching::Compiled& rules, Target target, std::string_view value,
                    const Options& options) {
    declare_externs(model, rules, options);
    const auto [graph, root] = locate(model.graph, value);
    Functions functions = model.functions;
    const matching::Setting setting = make_setting(rules, model, options, functions);
    matching::Search search(*graph, setting, {&target.definition, 1});
    search.labels.label_all();
    std::optional<ops::Fragility> fragility;
    return explain_at(search, target, root, fragility).text;
}

} // namespace reweave::rewriting
