// A spelling may use operators that need a spelling themselves, so the work goes in rounds. Meanwhile the model counts
// as one of the newest opset, and the rules are told by name which nodes the target lacks.
#include "optimize/opset.hpp"

#include "io/agreement.hpp"
#include "io/libonnx.hpp"
#include "io/opset.hpp"
#include "ops/defaults.hpp"
#include "ops/infer.hpp"
#include "optimize/ceil_mode.hpp"
#include "optimize/shipped.hpp"
#include "optimize/tables.hpp"
#include "rewrite/engine.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::optimizing {
namespace {

using ir::NodeId;
using ir::ValueId;

/// Far above the longest chain of spellings.
constexpr int most_rounds = 32;

/// ONNX's body of the first draws with the opposite chance, and that of the second divides by zero on zeros.
bool has_faulty_body(ir::Op op) {
    return op.is("Bernoulli") || op.is("DynamicQuantizeLinear");
}

/// Whether it replaced the node. The new values are named after its result, so that a refusal leads back to it.
bool expand(ir::Graph& graph, NodeId id) {
    const ir::Node node = graph[id];
    if (!node.bodies.empty() || has_faulty_body(node.op))
        return false;
    std::vector<const ir::Facts*> inputs;
    for (const ValueId input : node.inputs())
        inputs.push_back(input ? &graph[input].facts : nullptr);
    const std::optional<ir::Graph> body = io::function_body(node.op, node.attributes, inputs, node.outputs.size());
    if (!body || body->outputs().size() < node.outputs.size())
        return false;
    const ir::Graph::Checkpoint start = graph.checkpoint();
    const std::vector<ValueId> results = ir::splice(graph, *body, node.inputs(), {}, node.position);
    try {
        for (NodeId made{static_cast<std::uint32_t>(start.nodes)}; made.index < graph.node_limit(); ++made.index)
            ops::infer(graph, made);
    } catch (const TypeError&) { // the body does not take all the types that the operator does
        graph.roll_back(start);
        return false;
    }
    for (ValueId made{static_cast<std::uint32_t>(start.values)}; made.index < graph.value_limit(); ++made.index)
        graph[made].name = cat(graph[node.outputs[0]].name, '/', node.op.name(), '/', graph[made].name);
    for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
        if (!graph[node.outputs[slot]].is_used())
            continue;
        if (results[slot].index >= start.values)
            graph[results[slot]].name = graph[node.outputs[slot]].name;
        graph.replace_uses(node.outputs[slot], results[slot]);
    }
    graph.remove(id);
    return true;
}

class Speller {
  public:
    Speller(ir::Model& model, std::int64_t target) : model_(model), target_(target) {}

    void run(const Rewriting& rewrite) {
        spell();
        if (!rewrite)
            return;
        model_.set_opset("", target_);
        rewrite(model_);
        spell();
    }

  private:
    [[nodiscard]] bool lacks(const ir::Graph& graph, NodeId id) const { return !io::expressible(graph, id, target_); }

    [[nodiscard]] bool is_done() const {
        bool done = true;
        for_each_node(model_.graph, [&](const ir::Graph& graph, NodeId id) { done = done && !lacks(graph, id); });
        return done;
    }

    Report apply(const matching::Compiled* rules, const Options& options, rewriting::Pass pass) {
        Report report;
        model_.set_opset("", schema::newest_opset());
        rewriting::rewrite_greedily(model_, {&rules, rules != nullptr ? 1U : 0U}, options, pass, report);
        return report;
    }

    void spell() {
        for (int round = 0; round < most_rounds && !is_done(); ++round) {
            apply(nullptr, {.simplify = true}, rewriting::Pass::later);
            drop_idle_attributes();
            if (!apply_rules() && !expand_bodies())
                return;
        }
    }

    /// To a rule, the node without such an attribute is the same node.
    void drop_idle_attributes() {
        change_each_node(model_.graph, [&](ir::Graph& graph, NodeId id) {
            if (graph[id].op.is("Reshape") && lacks(graph, id) && ops::is_default(graph, id, "allowzero"))
                graph[id].attributes.erase("allowzero");
        });
    }

    bool apply_rules() {
        name_results(model_.graph);
        NameSet lacking;
        for_each_node(model_.graph, [&](const ir::Graph& graph, NodeId id) {
            if (lacks(graph, id))
                add_results(graph, id, lacking);
        });
        const Options options{.parameters = {{"lacking", json_set(lacking)}, {"target", cat(target_)}}};
        return !apply(shipped("std.opset").get(), options, rewriting::Pass::lowering).fired.empty();
    }

    bool expand_bodies() {
        bool expanded = false;
        change_each_node(model_.graph,
                         [&](ir::Graph& graph, NodeId id) { expanded |= lacks(graph, id) && expand(graph, id); });
        if (expanded)
            ops::infer(model_.graph);
        return expanded;
    }

    ir::Model& model_;
    std::int64_t target_;
};

} // namespace

std::vector<std::string> move_to_opset(ir::Model& model, std::int64_t opset, const Rewriting& rewrite) {
    const std::int64_t from = model.opset();
    if (opset >= from) {
        io::convert_opset(model, opset);
        std::vector<std::string> warnings = ceil_mode_warnings(model.graph, from, opset);
        if (rewrite)
            rewrite(model);
        return warnings;
    }
    ir::Model moved = model;
    inline_ceil_mode_calls(moved.graph, from, opset);
    io::convert_opset(moved, opset, [&](ir::Model& lifted) {
        spell_ceil_mode(lifted.graph, from, opset);
        Speller(lifted, opset).run(rewrite);
    });
    if (!io::library_agrees(moved.graph, opset) && io::library_agrees(model.graph, from))
        fail("opset ", opset,
             " cannot express this model: ONNX would infer other shapes for it, and runtimes refuse it");
    model = std::move(moved);
    return {};
}

} // namespace reweave::optimizing
