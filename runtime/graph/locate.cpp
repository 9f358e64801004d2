#include "graph/locate.hpp"

#include "graph/names.hpp"
#include "support/suggest.hpp"
#include "support/text.hpp"

namespace reweave::ir {

std::pair<Graph*, ValueId> locate(Graph& graph, std::string_view name) {
    std::vector<Graph*> graphs{&graph};
    for (std::size_t next = 0; next < graphs.size(); ++next) {
        Graph& part = *graphs[next];
        if (const ValueId value = find_value(part, name))
            return {&part, value};
        for (const NodeId id : part.order())
            for (Body& body : part[id].bodies)
                graphs.push_back(&body.graph);
    }
    std::vector<std::string> names;
    for (Graph* part : graphs)
        for (const NodeId id : part->order()) {
            const Node& node = (*part)[id];
            if (node.name == name && !name.empty() && !node.outputs.empty())
                return {part, node.outputs[0]};
            names.push_back(node.name);
            for (const ValueId output : node.outputs)
                names.push_back(public_name(*part, output));
        }
    fail("the model has no value named ", quote(name), ", and no such node", or_did_you_mean(name, names));
}

} // namespace reweave::ir
