#include "fusion/partition.hpp"

#include "fusion/lower.hpp"
#include "fusion/prepare.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

bool is_tensor(const ir::Facts& facts) {
    return facts.kind == ir::Facts::Kind::tensor;
}

bool is_static(const ir::Facts& facts) {
    return is_tensor(facts) && is_plain(facts.dtype) && facts.shape.is_static();
}

bool is_static(const ir::Graph& graph, const ir::Node& node) {
    const auto fits = [&](ir::ValueId value) {
        return !value || !graph[value].is_used() || is_static(graph[value].facts);
    };
    return node.bodies.empty() && !node.callee && std::all_of(node.operands.begin(), node.operands.end(), fits) &&
           std::all_of(node.outputs.begin(), node.outputs.end(), fits);
}

/// Copies nodes into a new graph. What they read from elsewhere becomes its inputs.
class Extractor {
  public:
    explicit Extractor(const ir::Graph& whole) : whole_(whole), copies_(whole.value_limit()) {}

    void add_input(ir::ValueId value) {
        const ir::Facts& facts = whole_[value].facts;
        copies_[value.index] = part.graph.add_input(whole_[value].name, ir::Facts::tensor(facts.dtype, facts.shape));
        part.inputs.push_back(value);
    }

    ir::ValueId copy_of(ir::ValueId value) {
        if (!value)
            return value;
        if (const Tensor& constant = whole_[value].facts.constant; constant && !copies_[value.index])
            copies_[value.index] = part.graph.add_constant(constant, whole_[value].name);
        if (!copies_[value.index])
            add_input(value);
        return copies_[value.index];
    }

    void add_node(ir::NodeId id) {
        const ir::Node& node = whole_[id];
        std::vector<ir::ValueId> operands = node.operands;
        for (ir::ValueId& operand : operands)
            operand = copy_of(operand);
        const ir::NodeId copy = part.graph.add_copy(node, std::move(operands));
        for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
            const ir::ValueId output = copies_[node.outputs[slot].index] = part.graph[copy].outputs[slot];
            part.graph[output].name = whole_[node.outputs[slot]].name;
            part.graph[output].facts = whole_[node.outputs[slot]].facts;
            part.graph[output].facts.identity = part.graph.identity(output);
        }
    }

    void add_output(ir::ValueId value) {
        part.graph.add_output(copy_of(value), whole_[value].name);
        part.outputs.push_back(value);
    }

    /// A constant is better read as one than through an input.
    void forget(ir::ValueId value) { copies_[value.index] = {}; }

    Part part;

  private:
    const ir::Graph& whole_;
    std::vector<ir::ValueId> copies_;
};

enum class Place : std::uint8_t { head, middle, tail };

Part extract(const ir::Graph& graph, const std::vector<ir::NodeId>& order, const std::vector<Place>& places,
             Place place) {
    Extractor extractor(graph);
    const auto is_outside = [&](const ir::Use& use) { return places[use.node.index] != place; };
    for (const ir::NodeId id : order) {
        if (places[id.index] != place)
            continue;
        extractor.add_node(id);
        for (const ir::ValueId output : graph[id].outputs)
            if (graph[output].is_output() ||
                std::any_of(graph[output].uses.begin(), graph[output].uses.end(), is_outside))
                extractor.add_output(output);
    }
    return std::move(extractor.part);
}

} // namespace

Partition partition(const ir::Graph& graph) {
    const std::vector<ir::NodeId> order = graph.order();
    std::vector<Place> places(graph.node_limit(), Place::head);
    const auto place_of = [&](ir::ValueId value) {
        return graph.producer(value) != nullptr ? places[graph[value].producer.index] : Place::head;
    };
    for (const ir::NodeId id : order) {
        const ir::Node& node = graph[id];
        bool waits = false, continues = false;
        for (const ir::ValueId operand : node.operands) {
            waits = waits || place_of(operand) != Place::head;
            // Only plain tensors can be the inputs of the tail.
            continues = continues || (operand && place_of(operand) == Place::middle &&
                                      !(is_tensor(graph[operand].facts) && is_plain(graph[operand].facts.dtype)));
        }
        if (continues || (!waits && !is_static(graph, node)))
            places[id.index] = Place::middle;
        else if (waits)
            places[id.index] = Place::tail;
    }
    // What the middle reads from the tail joins it. That may be another sequence, whose other
    // readers must then follow; each round moves a node.
    for (bool moved = true; moved;) {
        moved = false;
        for (auto id = order.rbegin(); id != order.rend(); ++id) {
            for (const ir::ValueId operand : graph[*id].operands) {
                const Place reader = places[id->index], writer = place_of(operand);
                if ((reader == Place::middle && writer == Place::tail) ||
                    (reader == Place::tail && writer == Place::middle && !is_tensor(graph[operand].facts))) {
                    places[id->index] = places[graph[operand].producer.index] = Place::middle;
                    moved = true;
                }
            }
        }
    }
    Partition result{extract(graph, order, places, Place::head), {}, extract(graph, order, places, Place::tail)};
    for (const ir::NodeId id : order)
        if (places[id.index] == Place::middle)
            result.middle.push_back(id);
    return result;
}

ir::Graph close_body(const ir::Graph& body) {
    Extractor extractor(body);
    for (const ir::ValueId input : body.inputs())
        extractor.add_input(input);
    for (const ir::ValueId capture : body.captures()) {
        extractor.add_input(capture);
        if (body[capture].facts.constant)
            extractor.forget(capture);
    }
    for (const ir::NodeId id : body.order())
        extractor.add_node(id);
    for (const ir::Graph::Output& output : body.outputs())
        extractor.add_output(output.value);
    return std::move(extractor.part.graph);
}

PlannedModel plan_model(ir::Model model, const Options& options) {
    simplify(model, options);
    std::vector<ir::Facts> inputs;
    for (const ir::ValueId id : model.graph.inputs()) {
        const ir::Value& input = model.graph[id];
        if (!input.fallback && (!is_tensor(input.facts) || !input.facts.shape.has_rank()))
            fail("input ", quote(input.name), " is no tensor of known rank; give its shape");
        Dims shape;
        for (const ir::Dim& dim : input.facts.shape.dims())
            shape.push_back(dim.is_known() ? dim.value() : 1);
        inputs.push_back(input.fallback ? ir::Facts::of(input.fallback)
                                        : ir::Facts::tensor(input.facts.dtype, ir::Shape::of(shape)));
    }
    specialise(model, inputs, options);
    Partition parts = partition(model.graph);
    PlannedModel planned{std::move(parts.head.graph)};
    planned.plan = make_plan(lower(planned.graph, options), options);
    for (const ir::NodeId node : parts.middle)
        planned.deferred.push_back(to_string(model.graph[node].op));
    for (const ir::NodeId node : parts.tail.graph.order())
        planned.deferred.push_back(to_string(parts.tail.graph[node].op));
    return planned;
}

} // namespace reweave::fusion
