#include "fusion/bodies.hpp"

#include "fusion/lower.hpp"
#include "fusion/markers.hpp"
#include "ops/evaluate.hpp"
#include "ops/fragility.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::fusion {
namespace {

using ir::Facts;
using ir::NodeId;
using ir::ValueId;

/// Copies nodes into a new graph. What they read from elsewhere becomes its inputs.
class Extractor {
  public:
    explicit Extractor(const ir::Graph& whole) : whole_(whole), copies_(whole.value_limit()) {}

    /// A constant is better read as one than through an input.
    void add_input(ValueId value) {
        Facts facts = whole_[value].facts;
        const bool is_constant = static_cast<bool>(std::exchange(facts.constant, {}));
        facts.items = nullptr;
        const ValueId input = graph.add_input(whole_[value].name, std::move(facts));
        copies_[value.index] = is_constant ? ValueId() : input;
        inputs.push_back(value);
    }

    void add_node(NodeId id) {
        const ir::Node& node = whole_[id];
        std::vector<ValueId> operands = node.operands;
        for (ValueId& operand : operands)
            operand = copy_of(operand);
        const NodeId copy = graph.add_copy(node, std::move(operands));
        for (std::size_t slot = 0; slot < node.outputs.size(); ++slot) {
            const ValueId output = copies_[node.outputs[slot].index] = graph[copy].outputs[slot];
            graph[output].name = whole_[node.outputs[slot]].name;
            graph[output].facts = whole_[node.outputs[slot]].facts;
            graph[output].facts.identity = graph.identity(output);
        }
    }

    void add_output(ValueId value) { graph.add_output(copy_of(value), whole_[value].name); }

    ir::Graph graph;
    /// In the whole.
    std::vector<ValueId> inputs;

  private:
    ValueId copy_of(ValueId value) {
        if (!value)
            return value;
        if (const Tensor& constant = whole_[value].facts.constant; constant && !copies_[value.index])
            copies_[value.index] = graph.add_constant(constant, whole_[value].name);
        if (!copies_[value.index])
            add_input(value);
        return copies_[value.index];
    }

    const ir::Graph& whole_;
    std::vector<ValueId> copies_;
};

ir::Graph closed(const ir::Graph& body) {
    Extractor extractor(body);
    for (const auto* values : {&body.inputs(), &body.captures()})
        for (const ValueId value : *values)
            extractor.add_input(value);
    for (const NodeId id : body.order())
        extractor.add_node(id);
    for (const ir::Graph::Output& output : body.outputs())
        extractor.add_output(output.value);
    return std::move(extractor.graph);
}

ir::Graph outline(const ir::Graph& body) {
    const auto bare = [&](ValueId value) { return Facts::tensor(body[value].facts.dtype, body[value].facts.shape); };
    ir::Graph ends;
    for (const ValueId input : body.inputs())
        ends.add_input({}, bare(input));
    for (const ir::Graph::Output& output : body.outputs())
        ends.add_output(ends.add_capture({}, bare(output.value)), {});
    return ends;
}

/// The item that each trip of a `Loop` appends to the carried sequence `slot`, if it starts empty and nothing else
/// is done with it.
ValueId appended_item(const ir::Graph& graph, const ir::Node& loop, std::size_t slot) {
    const ir::Graph& body = loop.bodies[0].graph;
    const ir::Node* start = graph.producer(loop.input(slot + 2));
    const ValueId before = body.inputs()[slot + 2], after = body.outputs()[slot + 1].value;
    const ir::Node* insertion = body.producer(after);
    const bool appends = start != nullptr && start->op.is("SequenceEmpty") && insertion != nullptr &&
                         insertion->op.is("SequenceInsert") && insertion->input(0) == before && !insertion->input(2) &&
                         body[before].uses.size() == 1 && !body[before].is_output() && body[after].uses.empty() &&
                         body[after].output_count == 1;
    return appends ? insertion->input(1) : ValueId();
}

/// Lets the `Loop` itself give what the readers of a filled sequence make of it.
std::optional<ir::Attributes> absorb_readers(ir::Graph& graph, ValueId sequence, const Facts& item) {
    const std::vector<ir::Use> uses = graph[sequence].uses;
    const auto all_are = [&](std::string_view name) {
        return !uses.empty() && !graph[sequence].is_output() && item.shape.has_rank() &&
               std::ranges::all_of(uses, [&](const ir::Use& use) { return graph[use.node].op.is(name); });
    };
    const bool is_joined = uses.size() == 1 && all_are("ConcatFromSequence");
    if (!is_joined && !(all_are("SequenceAt") && std::ranges::none_of(item.shape.dims(), ir::has_unknown)))
        return std::nullopt;
    ir::Attributes joining{{"axis", Int{0}}, {"new_axis", Int{1}}};
    if (is_joined)
        joining = graph[uses[0].node].attributes;
    Sizes shape = item.shape.dims();
    const bool stacks = joining.get_int("new_axis", 0) != 0;
    const Int rank = std::ssize(shape) + (stacks ? 1 : 0), given = joining.get_int("axis", 0);
    if (given < -rank || given >= rank)
        return std::nullopt;
    const auto axis = shape.begin() + (given + rank) % rank;
    *(stacks ? shape.insert(axis, 0) : axis) = Size::unknown(graph.identity(sequence));
    graph[sequence].facts = Facts::tensor(item.dtype, shape);
    graph[sequence].facts.identity = graph.identity(sequence);
    for (const ir::Use& use : uses) {
        graph[use.node].op = ir::Op(is_joined ? "Identity" : "Gather");
        graph[use.node].attributes = {};
    }
    return joining;
}

std::vector<Control::Filling> take_fillings(ir::Graph& graph, NodeId id) {
    std::vector<Control::Filling> fillings;
    for (std::size_t slot = 0; graph[id].op.is("Loop") && slot + 2 < graph[id].inputs().size(); ++slot) {
        const ValueId item = appended_item(graph, graph[id], slot);
        if (!item)
            continue;
        ir::Graph& body = graph[id].bodies[0].graph;
        std::vector<ir::Graph::Output> outputs = body.outputs();
        outputs[slot + 1].value = item;
        body.set_outputs(std::move(outputs));
        body.remove_dead();
        graph.set_operand(id, slot + 2, {});
        fillings.push_back({slot, absorb_readers(graph, graph[id].outputs[slot], body[item].facts)});
    }
    return fillings;
}

} // namespace

std::set<NodeId> keep_fragility(ir::Graph& graph) {
    std::vector<NodeId> nodes = graph.order();
    std::erase_if(nodes, [&](NodeId id) { return graph[id].bodies.empty(); });
    std::set<NodeId> read;
    if (nodes.empty())
        return read;
    const ops::Fragility fragility(graph);
    for (const NodeId id : nodes) {
        for (const ir::Body& body : graph[id].bodies)
            if (fragility.reads_outputs_of(id, body))
                read.insert(id);
        for (const ValueId operand : std::vector(graph[id].operands))
            if (operand && fragility.is_read_exactly(operand))
                markers::add_probe(graph, markers::step(), operand);
    }
    return read;
}

void detach_bodies(ir::Graph& graph, NodeId id, bool results_are_read, std::vector<Control>& controls) {
    if (graph[id].legacy || ops::why_unsupported(graph, id))
        return;
    Control& control = controls.emplace_back();
    control.fillings = take_fillings(graph, id);
    ir::Node& node = graph[id];
    std::vector<ir::Body> bodies = std::exchange(node.bodies, {});
    control.node = node;
    for (const ir::Body& body : bodies) {
        ir::Graph& own = control.bodies.emplace_back(closed(body.graph));
        for (const ir::Graph::Output& output : std::vector(own.outputs()))
            if (results_are_read && own[output.value].facts.shape.has_rank())
                markers::add_probe(own, markers::step(), output.value);
        control.node.bodies.push_back({body.attribute, outline(body.graph)});
    }
    for (std::size_t slot = node.inputs().size(); slot < node.operands.size(); ++slot)
        if (graph[node.operands[slot]].facts.constant)
            graph.set_operand(id, slot, {});
    control.subject = ir::describe(graph, id);
    node.op = markers::control();
    node.capture_count = 0;
    node.attributes = {{"index", std::ssize(controls) - 1}};
    for (const ValueId output : node.outputs)
        graph[output].facts.elements = nullptr;
}

void detach_unranked(ir::Graph& graph, std::vector<Control>& controls) {
    std::vector<bool> is_late(graph.node_limit());
    const auto waits = [&](ValueId value) {
        if (!value)
            return false;
        const Facts& facts = graph[value].facts;
        return (facts.kind == Facts::Kind::tensor && (!facts.shape.has_rank() || facts.dtype == DType::undefined)) ||
               (graph[value].producer && is_late[graph[value].producer.index]);
    };
    std::vector<NodeId> late;
    for (const NodeId id : graph.order()) {
        is_late[id.index] = graph[id].op != markers::step() && std::ranges::any_of(graph[id].operands, waits);
        if (is_late[id.index])
            late.push_back(id);
    }
    if (std::ranges::none_of(late, [&](NodeId id) { return has_lowering(graph[id].op) || !graph[id].bodies.empty(); }))
        return;
    Extractor extractor(graph);
    std::vector<ValueId> results;
    for (const NodeId id : late) {
        if (markers::is_marker(graph[id]))
            fail<TooGeneral>("a rank is lost in rewriting");
        extractor.add_node(id);
        for (const ValueId output : graph[id].outputs)
            if (graph[output].is_output())
                extractor.add_output(results.emplace_back(output));
    }
    // Probes on what has moved go, and what is handed over gets its own.
    const ops::Fragility fragility(graph);
    for (const ir::Graph::Output& output : std::vector(graph.outputs()))
        if (const ir::Node* probe = graph.producer(output.value);
            markers::is_probe(graph, output.value) && waits(probe->operands[0]))
            graph.replace_uses(output.value, graph.add_constant(Tensor::scalar(DType::boolean, 0)));
    for (const ValueId input : extractor.inputs)
        if (fragility.is_read_exactly(input))
            markers::add_probe(graph, markers::step(), input);
    const NodeId call =
        graph.add_node(markers::control(), extractor.inputs, results.size(), {{"index", std::ssize(controls)}});
    for (std::size_t slot = 0; slot < results.size(); ++slot) {
        graph[graph[call].outputs[slot]].facts.kind = Facts::Kind::other;
        graph.replace_uses(results[slot], graph[call].outputs[slot]);
    }
    graph.remove_dead();
    controls.emplace_back().bodies.push_back(std::move(extractor.graph));
}

} // namespace reweave::fusion
