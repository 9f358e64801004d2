#include "fusion/guesses.hpp"

#include "fusion/markers.hpp"
#include "ops/externs.hpp"
#include "support/text.hpp"

namespace reweave::fusion {

void guess_usual_forms(ir::Graph& graph) {
    for (const ir::NodeId id : graph.order()) {
        if (graph[id].meaning || ops::meaning_of(graph[id]) == nullptr)
            continue;
        ir::Node usual = graph[id];
        const std::vector<ir::ValueId> outputs = usual.outputs;
        usual.op = ir::Op(cat("Usual", usual.op.name()), "reweave.contrib");
        const std::size_t count = ops::meaning_of(usual) != nullptr ? ops::meaning_of(usual)->least_outputs(usual) : 0;
        if (count == 0 || outputs.size() + 1 != count)
            continue;
        const ir::Graph::Checkpoint before = graph.checkpoint();
        const ir::NodeId guess = graph.add_node(usual.op, usual.operands, count, usual.attributes, usual.position);
        graph[guess].name = usual.name;
        const ops::Expansion expansion = ops::expand(graph, guess);
        if (!expansion) {
            graph.roll_back(before);
            continue;
        }
        ops::take_facts(graph, guess, expansion);
        for (std::size_t slot = 0; slot < outputs.size(); ++slot)
            graph.replace_uses(outputs[slot], graph[guess].outputs[slot]);
        graph.remove(id);
        markers::add_probe(graph, markers::assumed(), graph[guess].outputs.back(), usual.position);
    }
}

} // namespace reweave::fusion
