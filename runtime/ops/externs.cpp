#include "ops/externs.hpp"

#include "graph/model.hpp"
#include "ops/infer.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::ops {
namespace {

using ir::NodeId;
using ir::ValueId;

/// It may be in a branch that never runs. If not, whoever runs it reports it.
void infer_leniently(ir::Graph& graph, NodeId id) {
    try {
        infer(graph, id);
    } catch (const TypeError&) {
        return;
    }
}

void replace_by(ir::Graph& graph, NodeId id, const Expansion& expansion) {
    const ir::Node node = graph[id];
    const std::uint32_t first = graph.node_limit();
    const std::vector<ValueId> made = ir::splice(graph, expansion.body, node.operands, {}, node.position);
    for (NodeId added{first}; added.index < graph.node_limit(); ++added.index) {
        graph[added].name = node.name;
        infer_leniently(graph, added);
    }
    auto next = made.begin();
    for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
        if (!expansion.results[slot])
            continue;
        const ValueId result = *next++;
        if (graph[result].name.empty())
            graph[result].name = graph[node.outputs[slot]].name;
        graph.replace_uses(node.outputs[slot], result);
    }
    graph.remove(id);
}

} // namespace

const ir::Meaning* meaning_of(const ir::Node& node) {
    if (node.callee || !node.bodies.empty() || node.outputs.empty() ||
        (!node.legacy && schema::find(node.op) != nullptr))
        return nullptr;
    const ir::Meaning* meaning = node.meaning ? node.meaning.get() : shipped_meaning();
    return meaning != nullptr && meaning->least_outputs(node) > 0 ? meaning : nullptr;
}

Expansion expand(const ir::Graph& graph, NodeId id) {
    const ir::Node& node = graph[id];
    std::vector<const ir::Facts*> inputs;
    for (const ValueId input : node.inputs())
        inputs.push_back(input ? &graph[input].facts : nullptr);
    return meaning_of(node)->expand(node, inputs, graph.identity(node.outputs[0]));
}

std::optional<std::string> why_incomplete(const ir::Graph& graph, NodeId id, const Expansion& expansion) {
    const ir::Node& node = graph[id];
    const std::string subject = cat("unsupported operator ", quote(to_string(node.op)));
    if (!expansion)
        return cat(subject, " in this form: ", expansion.refusal);
    if (expansion.types_only)
        return cat(subject, ": only its types are declared");
    for (std::size_t slot = 0; slot < node.outputs.size(); ++slot)
        if (!expansion.results[slot] && graph[node.outputs[slot]].is_used())
            return cat(subject, ": its output ", slot, " has no stated meaning");
    return std::nullopt;
}

void take_facts(ir::Graph& graph, NodeId id, const Expansion& expansion) {
    for (std::size_t slot = 0; expansion && slot < expansion.results.size(); ++slot) {
        if (!expansion.results[slot])
            continue;
        const ir::Facts& told = expansion.body[expansion.results[slot]].facts;
        ir::Facts& facts = graph[graph[id].outputs[slot]].facts;
        facts.kind = told.kind;
        if (told.dtype != DType::undefined)
            facts.dtype = told.dtype;
        if (told.shape.has_rank() || !facts.shape.has_rank())
            facts.shape = told.shape;
        facts.elements = expansion.types_only ? nullptr : told.elements;
    }
}

bool expand_externs(ir::Graph& graph, const KeepExtern& keep) {
    bool changed = false;
    // A meaning may hold further ones, but no operator is defined in terms of itself.
    for (bool again = true; again;) {
        again = false;
        for (const NodeId id : graph.order()) {
            if (meaning_of(graph[id]) == nullptr || (keep && keep(graph, id))) {
                if (changed)
                    infer_leniently(graph, id);
            } else if (const Expansion expansion = expand(graph, id); !why_incomplete(graph, id, expansion)) {
                replace_by(graph, id, expansion);
                changed = again = true;
            }
        }
    }
    if (changed)
        graph.remove_dead();
    return changed;
}

} // namespace reweave::ops
