#include "naive_rewriter.hpp"

#include "compiler/syntax/parser.hpp"
#include "naive.hpp"

#include <algorithm>

namespace reweave::naive {
namespace {

using compiler::Declaration;
using compiler::Syntax;
using ir::NodeId;
using ir::ValueId;
using Nodes = std::set<NodeId>;

bool has_flag(const Declaration& declaration, const std::string& flag) {
    return std::ranges::count(declaration.flags, flag, &compiler::Name::text) > 0;
}

/// The nodes that the operators of a pattern stand for.
void add_matched(const Syntax& pattern, const ir::Graph& graph, ValueId value, Nodes& nodes) {
    if (pattern.is(Syntax::Kind::bind) || pattern.is(Syntax::Kind::constrained))
        return add_matched(pattern[pattern.is(Syntax::Kind::bind) ? 1 : 0], graph, value, nodes);
    if (!pattern.is(Syntax::Kind::call))
        return;
    nodes.insert(graph[value].producer);
    const auto inputs = graph.producer(value)->inputs();
    for (std::size_t i = 0; i < inputs.size(); ++i)
        add_matched(pattern[i + 1], graph, inputs[i], nodes);
}

/// Takes out of `nodes` those that `value` is computed from, by way of them alone.
void remove_cone(const ir::Graph& graph, ValueId value, Nodes& nodes) {
    if (nodes.erase(graph[value].producer) > 0)
        for (const ValueId operand : graph.producer(value)->operands)
            remove_cone(graph, operand, nodes);
}

/// The second guarantee.
bool repeats_work(const ir::Graph& before, const ir::Graph& after, ValueId result, const Nodes& matched) {
    const auto is_heavy = [&](NodeId id) {
        return after[id].op.is("Einsum") || after[id].op.is("If") || !after[id].op.domain().empty();
    };
    Nodes added, dropped;
    for (const NodeId id : after.order()) {
        if (id.index >= before.node_limit())
            added.insert(id);
        if (added.contains(id) || matched.contains(id))
            dropped.insert(id);
    }
    remove_cone(after, result, dropped);
    return !dropped.empty() && (after.node_count() > before.node_count() ||
                                (std::ranges::any_of(added, is_heavy) && std::ranges::any_of(dropped, is_heavy)));
}

/// In place of inference.
void give_types(ir::Graph& graph) {
    for (ValueId value{0}; value.index < graph.value_limit(); ++value.index)
        if (!graph[value].facts.constant)
            graph[value].facts = ir::Facts::tensor(DType::f32, ir::Shape::of(Tensor::Dims{2, 2}));
}

bool has_calls(const ir::Graph& graph) {
    return std::ranges::any_of(graph.order(), [&](NodeId id) {
        return graph[id].callee ||
               std::ranges::any_of(graph[id].bodies, [](const ir::Body& body) { return has_calls(body.graph); });
    });
}

/// The rules of one phase, or those outside any.
struct Stage {
    const File& file;
    Counts& counts;
    std::vector<const Declaration*> rules = {};
    bool largest_first = false;
};

/// The language leaves the order of roots open, so this takes the engine's: the graph's, with new nodes next.
class Rewriter {
  public:
    /// `once` rules apply only if this `is_first` time that the stage meets the graph.
    Rewriter(const Stage& stage, ir::Graph& graph, bool is_first)
        : stage_(stage), graph_(graph), once_limit_(is_first ? graph.node_limit() : 0) {}

    void settle() {
        graph_.remove_dead();
        give_types(graph_);
        while (std::exchange(changed_, false)) {
            for (const NodeId id : graph_.order())
                visit(id);
            if (stage_.largest_first)
                apply_largest_first();
            once_limit_ = 0;
        }
    }

  private:
    void visit(NodeId id) {
        if (graph_[id].removed)
            return;
        for (ir::Body& body : graph_[id].bodies)
            Rewriter(stage_, body.graph, id.index < once_limit_).settle();
        const std::size_t captures = graph_[id].capture_count;
        graph_.prune_captures(id);
        graph_.remove_dead();
        changed_ |= graph_[id].capture_count != captures;
        const std::uint32_t first_new = graph_.node_limit();
        if (stage_.largest_first ||
            std::ranges::none_of(stage_.rules, [&](const Declaration* rule) { return apply(*rule, id); }))
            return;
        for (std::uint32_t index = first_new, end = graph_.node_limit(); index < end; ++index)
            visit({index});
    }

    void apply_largest_first() {
        std::multimap<std::size_t, std::pair<const Declaration*, NodeId>, std::greater<>> by_size;
        for (const Declaration* rule : stage_.rules)
            for (const NodeId id : graph_.order())
                if (!assignments(*rule, id, false).empty())
                    by_size.emplace(matched(*rule, id).size(), std::pair(rule, id));
        for (const auto& [size, match] : by_size)
            if (const auto [rule, id] = match;
                !graph_[id].removed && !assignments(*rule, id).empty() && matched(*rule, id).size() == size)
                apply(*rule, id);
    }

    [[nodiscard]] std::vector<Row> assignments(const Declaration& rule, NodeId id, bool guarded = true) const {
        Declaration asked = rule;
        if (!guarded)
            asked.clauses.clear();
        return solve(stage_.file, asked, graph_, graph_[id].outputs[0]);
    }

    [[nodiscard]] Nodes matched(const Declaration& rule, NodeId id) const {
        Nodes nodes;
        add_matched(rule.roots[0], graph_, graph_[id].outputs[0], nodes);
        return nodes;
    }

    bool apply(const Declaration& rule, NodeId id) {
        const std::vector<Row> rows = assignments(rule, id);
        if (rows.empty() || (has_flag(rule, "once") && id.index >= once_limit_))
            return false;
        ir::Graph after = graph_;
        ValueId result;
        try {
            result = {Evaluator(stage_.file, after, graph_[id].position).evaluate(rule.results[0], rows[0]).as_value()};
        } catch (const Failure&) {
            return false;
        }
        for (NodeId made{graph_.node_limit()}; made.index < after.node_limit(); ++made.index)
            after[made].is_copy |= has_flag(rule, "copies");
        after.replace_uses(graph_[id].outputs[0], result);
        after.remove_dead();
        if (!has_flag(rule, "copies") && repeats_work(graph_, after, result, matched(rule, id)))
            return false;
        graph_ = std::move(after);
        give_types(graph_);
        ++stage_.counts[rule.name.text];
        changed_ = true;
        return true;
    }

    const Stage& stage_;
    ir::Graph& graph_;
    /// The nodes below it are open to `once` rules.
    std::uint32_t once_limit_;
    bool changed_ = true;
};

} // namespace

Counts rewrite(std::string_view rules, ir::Model& model) {
    const compiler::Source source("naive.rules", rules);
    compiler::Diagnostics diagnostics;
    const File file = compiler::parse(source, diagnostics);
    Counts counts;
    const auto run = [&](const Declaration& phase) {
        Stage stage{.file = file, .counts = counts, .largest_first = has_flag(phase, "largest_first")};
        for (const Declaration& rule : file)
            if (rule.kind == Declaration::Kind::rule && rule.phase == phase.name.text)
                stage.rules.push_back(&rule);
        Rewriter(stage, model.graph, true).settle();
        if (has_calls(model.graph))
            Rewriter(stage, std::const_pointer_cast<ir::Function>(model.functions.at(0))->body, true).settle();
    };
    for (const bool is_early : {true, false}) {
        if (!is_early)
            run({});
        for (const Declaration& phase : file)
            if (phase.kind == Declaration::Kind::phase && phase.before.text.empty() != is_early)
                run(phase);
    }
    return counts;
}

void expand_externs(std::string_view rules, ir::Graph& graph) {
    const compiler::Source source("naive.rules", rules);
    compiler::Diagnostics diagnostics;
    const File file = compiler::parse(source, diagnostics);
    for (const NodeId id : graph.order())
        if (const Declaration* op = find(file, Declaration::Kind::op, graph[id].op.name())) {
            const ValueId meaning{Evaluator(file, graph, graph[id].position).expand(*op, id).as_value()};
            graph.replace_uses(graph[id].outputs[0], meaning);
        }
    graph.remove_dead();
}

} // namespace reweave::naive
