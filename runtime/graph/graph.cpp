#include "graph/graph.hpp"

#include "graph/unused.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

namespace reweave::ir {

Graph::Graph() = default;
Graph::Graph(std::uint64_t seed) : seed_(seed) {}
Graph::Graph(const Graph& other) = default;
Graph::Graph(Graph&& other) noexcept = default;
Graph& Graph::operator=(const Graph& other) = default;
Graph& Graph::operator=(Graph&& other) noexcept = default;
Graph::~Graph() = default;

const Node* Graph::producer(ValueId value) const {
    return value && (*this)[value].producer ? &(*this)[(*this)[value].producer] : nullptr;
}

std::uint64_t Graph::identity(ValueId value) const {
    return mix(seed_, value.index);
}

std::vector<std::uint32_t> Graph::output_places(ValueId value) const {
    std::vector<std::uint32_t> places;
    for (auto at = output_places_.lower_bound({value, 0}); at != output_places_.end() && at->first == value; ++at)
        places.push_back(at->second);
    return places;
}

std::vector<NodeId> Graph::order() const {
    std::vector<NodeId> starts;
    starts.reserve(live_nodes_);
    for (std::uint32_t i = 0; i < node_limit(); ++i)
        if (live_nodes_ == nodes_.size() || !nodes_[i].removed)
            starts.push_back({i});
    if (ascending_)
        return starts;
    const auto position = [&](NodeId id) { return (*this)[id].position; };
    if (!std::ranges::is_sorted(starts, {}, position))
        std::ranges::stable_sort(starts, {}, position);

    // Positions may tie, so a depth-first walk settles the rest.
    std::vector<NodeId> sorted;
    sorted.reserve(starts.size());
    std::vector<bool> seen(nodes_.size());
    std::vector<Use> stack;
    const auto visit = [&](NodeId id) {
        if (id && !seen[id.index]) {
            seen[id.index] = true;
            stack.push_back({id, 0});
        }
    };
    for (const NodeId start : starts) {
        visit(start);
        while (!stack.empty()) {
            const auto& operands = (*this)[stack.back().node].operands;
            if (stack.back().operand == operands.size()) {
                sorted.push_back(stack.back().node);
                stack.pop_back();
            } else if (const ValueId operand = operands[stack.back().operand++]) {
                visit((*this)[operand].producer);
            }
        }
    }
    return sorted;
}

void Graph::reserve(std::size_t nodes, std::size_t values) {
    nodes_.reserve(nodes);
    use_places_.reserve(nodes);
    values_.reserve(values);
}

ValueId Graph::add_value(Value::Kind kind, std::string value_name, Facts facts) {
    const ValueId id{value_limit()};
    Value& value = values_.emplace_back();
    value.kind = kind;
    value.name = std::move(value_name);
    value.facts = std::move(facts);
    value.facts.identity = identity(id);
    return id;
}

ValueId Graph::add_input(std::string value_name, Facts facts) {
    return inputs_.emplace_back(add_value(Value::Kind::input, std::move(value_name), std::move(facts)));
}

ValueId Graph::add_capture(std::string value_name, Facts facts) {
    return captures_.emplace_back(add_value(Value::Kind::capture, std::move(value_name), std::move(facts)));
}

ValueId Graph::add_constant(Tensor tensor, std::string value_name) {
    return add_value(Value::Kind::constant, std::move(value_name), Facts::of(std::move(tensor)));
}

NodeId Graph::add_node(Op op, std::vector<ValueId> inputs, std::size_t outputs, Attributes attributes,
                       std::optional<std::uint32_t> position) {
    Node node{.op = op, .outputs = std::vector<ValueId>(outputs), .attributes = std::move(attributes)};
    return add_copy(std::move(node), std::move(inputs), position);
}

NodeId Graph::add_copy(Node original, std::vector<ValueId> operands, std::optional<std::uint32_t> position) {
    const NodeId id{node_limit()};
    Node& node = nodes_.emplace_back(std::move(original));
    use_places_.emplace_back();
    ++live_nodes_;
    node.operands = std::move(operands);
    node.removed = false;
    node.position = position.value_or(next_position_);
    ascending_ &= node.position >= next_position_;
    next_position_ = std::max(next_position_, node.position + 1);
    const std::size_t outputs = node.outputs.size();
    node.outputs.clear();
    for (std::size_t slot = 0; slot < outputs; ++slot)
        add_result(id);
    link(id, 0);
    return id;
}

ValueId Graph::add_result(NodeId node) {
    std::vector<ValueId>& outputs = (*this)[node].outputs;
    Value& value = (*this)[outputs.emplace_back(add_value(Value::Kind::result, {}, {}))];
    value.producer = node;
    value.slot = static_cast<std::uint32_t>(outputs.size() - 1);
    value.facts.shape = Shape::unranked(value.facts.identity);
    return outputs.back();
}

void Graph::add_output(ValueId value, std::string output_name, Extra declared) {
    ++(*this)[value].output_count;
    output_places_.emplace(value, outputs_.size());
    outputs_.push_back({value, std::move(output_name), std::move(declared)});
}

void Graph::capture(NodeId node, ValueId value) {
    (*this)[node].operands.push_back(value);
    ++(*this)[node].capture_count;
    link(node, (*this)[node].operands.size() - 1);
}

void Graph::link(NodeId node, std::size_t first_operand) {
    auto& operands = (*this)[node].operands;
    use_places_[node.index].resize(operands.size());
    for (std::size_t i = first_operand; i < operands.size(); ++i)
        set_operand(node, i, std::exchange(operands[i], {}));
}

void Graph::unlink(NodeId node, std::size_t operand) {
    const ValueId old = (*this)[node].operands[operand];
    if (!old)
        return;
    auto& uses = (*this)[old].uses;
    const std::uint32_t place = use_places_[node.index][operand];
    const Use moved = uses[place] = uses.back();
    use_places_[moved.node.index][moved.operand] = place;
    uses.pop_back();
}

void Graph::place_after(NodeId node, ValueId value) {
    const Node* source = producer(value);
    if (source == nullptr || source->position <= (*this)[node].position)
        return;
    ascending_ = false;
    const std::uint32_t position = source->position;
    std::vector<NodeId> pending{node};
    while (!pending.empty()) { // each node is raised once
        Node& next = (*this)[pending.back()];
        pending.pop_back();
        if (next.position >= position)
            continue;
        next.position = position;
        for (const ValueId output : next.outputs)
            for (const Use use : (*this)[output].uses)
                pending.push_back(use.node);
    }
}

void Graph::set_operand(NodeId node, std::size_t operand, ValueId value) {
    unlink(node, operand);
    (*this)[node].operands[operand] = value;
    if (!value)
        return;
    auto& uses = (*this)[value].uses;
    use_places_[node.index][operand] = static_cast<std::uint32_t>(uses.size());
    uses.push_back({node, static_cast<std::uint32_t>(operand)});
    place_after(node, value);
}

void Graph::set_inputs(NodeId node, std::vector<ValueId> inputs) {
    Node& target = (*this)[node];
    inputs.insert(inputs.end(), target.captures().begin(), target.captures().end());
    for (std::size_t i = 0; i < target.operands.size(); ++i)
        unlink(node, i);
    target.operands = std::move(inputs);
    link(node, 0);
}

void Graph::replace_uses(ValueId from, ValueId to) {
    if (from == to)
        return;
    while (!(*this)[from].uses.empty()) {
        const Use use = (*this)[from].uses.back();
        set_operand(use.node, use.operand, to);
    }
    for (const std::uint32_t place : output_places(from))
        set_output(place, to);
}

void Graph::set_output(std::size_t place, ValueId value) {
    const ValueId old = std::exchange(outputs_[place].value, value);
    --(*this)[old].output_count;
    ++(*this)[value].output_count;
    output_places_.erase({old, place});
    output_places_.emplace(value, place);
}

void Graph::set_outputs(std::vector<Output> outputs) {
    for (const Output& output : outputs_)
        --(*this)[output.value].output_count;
    outputs_.clear();
    output_places_.clear();
    for (Output& output : outputs)
        add_output(output.value, std::move(output.name), std::move(output.extra));
}

void Graph::remove_inputs(std::vector<ValueId> values) {
    std::ranges::sort(values);
    std::erase_if(inputs_, [&](ValueId input) { return std::ranges::binary_search(values, input); });
}

void Graph::prune_captures(NodeId id) {
    Node& node = (*this)[id];
    for (std::size_t i = node.capture_count; i-- > 0;) {
        const auto reads = [&](const Body& body) { return body.graph[body.graph.captures_[i]].is_used(); };
        if (std::ranges::any_of(node.bodies, reads))
            continue;
        for (Body& body : node.bodies) {
            body.graph.captures_[i] = body.graph.captures_.back();
            body.graph.captures_.pop_back();
        }
        const std::size_t last = node.operands.size() - 1;
        set_operand(id, node.inputs().size() + i, node.operands[last]);
        unlink(id, last);
        node.operands.pop_back();
        --node.capture_count;
    }
}

void Graph::remove(NodeId id) {
    Node& node = (*this)[id];
    for (std::size_t i = 0; i < node.operands.size(); ++i)
        unlink(id, i);
    node.operands.clear();
    node.capture_count = 0;
    node.bodies.clear();
    node.removed = true;
    --live_nodes_;
}

void Graph::remove_dead() {
    std::vector<ValueId> doubtful;
    for (std::uint32_t i = 0; i < value_limit(); ++i)
        if (!values_[i].is_used())
            doubtful.push_back({i});
    remove_unused(*this, doubtful);
}

void remove_unused(Graph& graph, std::vector<ValueId>& doubtful) {
    while (!doubtful.empty()) { // only a removal adds to it, and each node is removed once
        const ValueId id = doubtful.back();
        doubtful.pop_back();
        if (!id || graph[id].is_used())
            continue;
        Value& value = graph[id];
        if (value.kind == Value::Kind::constant)
            value.facts.constant = {};
        if (!value.producer || graph[value.producer].removed)
            continue;
        const Node& node = graph[value.producer];
        if (std::ranges::none_of(node.outputs, [&](ValueId output) { return graph[output].is_used(); })) {
            doubtful.insert(doubtful.end(), node.operands.begin(), node.operands.end());
            graph.remove(value.producer);
        }
    }
}

bool Graph::depends_on(ValueId value, NodeId node) const {
    std::vector<ValueId> pending{value};
    std::unordered_set<std::uint32_t> seen;
    while (!pending.empty()) {
        const NodeId source = pending.back() ? (*this)[pending.back()].producer : NodeId{};
        pending.pop_back();
        if (source == node)
            return true;
        if (source && (*this)[source].position >= (*this)[node].position && seen.insert(source.index).second)
            pending.insert(pending.end(), (*this)[source].operands.begin(), (*this)[source].operands.end());
    }
    return false;
}

void Graph::roll_back(Checkpoint point) {
    while (nodes_.size() > point.nodes) {
        if (!nodes_.back().removed)
            remove({node_limit() - 1});
        nodes_.pop_back();
        use_places_.pop_back();
    }
    values_.resize(point.values);
}

std::string describe(const Graph& graph, NodeId id) {
    const Node& node = graph[id];
    std::string op = quote(to_string(node.op));
    op = op.substr(1, op.size() - 2);
    if (!node.name.empty())
        return cat(op, " node ", quote(node.name));
    if (!node.outputs.empty() && !graph[node.outputs[0]].name.empty())
        return cat(op, " node that makes ", quote(graph[node.outputs[0]].name));
    return op + " node";
}

} // namespace reweave::ir
