#include "fusion/prepare.hpp"

#include "fusion/lower.hpp"
#include "io/libonnx.hpp"
#include "io/opset.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "optimize/shipped.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace reweave::fusion {
namespace {

/// Bodies may call other functions; a model that nests deeper is left to the reference engine.
constexpr int most_expansions = 32;

/// Operators whose function body in ONNX is as accurate as the operator, and compiles.
bool has_good_body(ir::Op op) {
    constexpr std::array names{"Attention",       "Celu", "Elu",    "GroupNormalization", "MeanVarianceNormalization",
                               "RotaryEmbedding", "Selu", "Shrink", "ThresholdedRelu"};
    return std::any_of(names.begin(), names.end(), [&](const char* name) { return op.is(name); });
}

std::optional<ir::Graph> library_body(const ir::Graph& graph, ir::NodeId id) {
    const ir::Node& node = graph[id];
    const schema::Schema* schema = schema::find(node.op);
    const bool is_lowered = node.op.is("Attention") ? is_plain_attention(graph, node) : has_lowering(node.op);
    if (schema == nullptr || !schema->has_function_body || is_lowered)
        return std::nullopt;
    const bool is_single = node.input(0) && graph[node.operands[0]].facts.dtype == DType::f32;
    if (!(is_single && has_good_body(node.op)) && !ops::why_unsupported(graph, id))
        return std::nullopt;
    std::vector<const ir::Facts*> inputs;
    for (const ir::ValueId input : node.inputs())
        inputs.push_back(input ? &graph[input].facts : nullptr);
    return io::function_body(node.op, node.attributes, inputs, node.outputs.size());
}

void replace_by_body(ir::Graph& graph, ir::NodeId id, const ir::Graph& body) {
    const ir::Node node = graph[id];
    std::vector<ir::ValueId> inputs = node.operands;
    inputs.resize(body.inputs().size());
    const std::uint32_t first = graph.node_limit();
    const std::vector<ir::ValueId> outputs = ir::splice(graph, body, inputs, {}, node.position);
    for (ir::NodeId added{first}; added.index < graph.node_limit(); ++added.index) {
        graph[added].name = node.name;
        ops::infer(graph, added);
    }
    for (std::size_t slot = 0; slot < std::min(outputs.size(), node.outputs.size()); ++slot)
        if (graph[node.outputs[slot]].is_used())
            graph.replace_uses(node.outputs[slot], outputs[slot]);
}

/// Replaces calls of local functions and, if `library`, compound operators by their bodies.
bool expand_functions(ir::Graph& graph, bool library) {
    int round = 0;
    for (bool changed = true; changed && round < most_expansions; round += changed ? 1 : 0) {
        changed = false;
        for (const ir::NodeId id : graph.order()) {
            std::optional<ir::Graph> body;
            if (graph[id].callee)
                body = ir::instantiate(*graph[id].callee, graph[id].attributes);
            else if (library)
                body = library_body(graph, id);
            if (body)
                replace_by_body(graph, id, *body);
            changed = changed || body;
        }
        graph.remove_dead();
        if (changed)
            ops::infer(graph);
    }
    return round > 0;
}

/// Exporters write `Split` as a sequence that is read at constant positions.
void slice_sequences(ir::Graph& graph) {
    for (const ir::NodeId id : graph.order()) {
        const ir::Node* split = graph[id].op.is("SequenceAt") ? graph.producer(graph[id].input(0)) : nullptr;
        if (split == nullptr || !split->op.is("SplitToSequence") || !split->input(1))
            continue;
        const auto items = graph[split->outputs[0]].facts.items;
        const Tensor position = graph[graph[id].input(1)].facts.constant;
        const Int count = items ? static_cast<Int>(items->size()) : 0;
        if (!position || position.int_at(0) < -count || position.int_at(0) >= count ||
            !std::all_of(items->begin(), items->end(), [](const ir::Facts& item) { return item.shape.is_static(); }))
            continue;
        const auto rank = static_cast<Int>(items->front().shape.rank());
        const Int axis = (split->attributes.get_int("axis", 0) + rank) % rank;
        Int start = 0, end = 0;
        for (Int item = 0; item <= (position.int_at(0) + count) % count; ++item)
            start = std::exchange(end, end + (*items)[item].shape[axis].value());
        std::vector<ir::ValueId> inputs{split->input(0)};
        for (const Int number : {start, end, axis})
            inputs.push_back(graph.add_constant(Tensor::list(Dims{number})));
        const ir::ValueId piece = ops::emit(graph, ir::Op("Slice"), inputs);
        graph.replace_uses(graph[id].outputs[0], piece);
    }
    graph.remove_dead();
}

/// Whether the result's shape, or the choice of elements, is fixed by this operand's elements.
bool is_shaping(const ir::Node& node, std::size_t operand) {
    static const std::map<std::string_view, std::size_t> first_shaping{
        {"Reshape", 1},   {"Expand", 1}, {"Tile", 1}, {"Slice", 1},           {"Split", 1}, {"Squeeze", 1},
        {"Unsqueeze", 1}, {"Resize", 2}, {"TopK", 1}, {"ConstantOfShape", 0}, {"Range", 0}};
    if (node.op.is("Pad"))
        return operand == 1 || operand == 3;
    const auto found = first_shaping.find(node.op.name());
    return found != first_shaping.end() ? operand >= found->second
                                        : node.op.name().starts_with("Reduce") && operand == 1;
}

bool searches_laws(const Options& options) {
    return options.fusion == Fusion::full;
}

} // namespace

void require_supported(const ir::Graph& graph, ir::NodeId node) {
    if (const auto reason = ops::why_unsupported(graph, node))
        fail<Unsupported>(ir::describe(graph, node),
                          reason->find("unsupported") == std::string::npos ? " is unsupported: " : ": ", *reason);
}

void simplify(ir::Model& model, const Options& options) {
    model.graph.remove_dead();
    for (const ir::NodeId node : model.graph.order())
        if (!model.graph[node].callee && !model.graph[node].legacy && schema::find(model.graph[node].op) == nullptr)
            require_supported(model.graph, node);
    expand_functions(model.graph, false);
    try {
        io::convert_opset(model, schema::newest_opset());
    } catch (const Error& error) {
        fail<Unsupported>("unsupported: ", error.what());
    }
    optimizing::apply_standard(model, options.numerics, searches_laws(options));
}

std::vector<bool> shaping_inputs(const ir::Graph& graph) {
    std::vector<bool> shaping(graph.value_limit());
    const std::vector<ir::NodeId> order = graph.order();
    for (auto id = order.rbegin(); id != order.rend(); ++id) {
        const ir::Node& node = graph[*id];
        const bool passes = !node.op.is("Shape") && !node.op.is("Size") &&
                            std::any_of(node.outputs.begin(), node.outputs.end(),
                                        [&](ir::ValueId output) { return shaping[output.index]; });
        for (std::size_t slot = 0; slot < node.operands.size(); ++slot)
            if (node.operands[slot] && (passes || is_shaping(node, slot)))
                shaping[node.operands[slot].index] = true;
    }
    std::vector<bool> result;
    for (const ir::ValueId input : graph.inputs())
        result.push_back(shaping[input.index]);
    return result;
}

void specialise(ir::Model& model, const std::vector<ir::Facts>& inputs, const Options& options) {
    ir::Graph& graph = model.graph;
    bool changed = false;
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        const ir::ValueId input = graph.inputs()[slot];
        changed = changed || inputs[slot].constant || graph[input].facts.shape != inputs[slot].shape;
        graph[input].facts.dtype = inputs[slot].dtype;
        graph[input].facts.shape = inputs[slot].shape;
        if (inputs[slot].constant)
            graph.replace_uses(input, graph.add_constant(inputs[slot].constant));
    }
    if (changed) {
        ops::infer(graph);
        optimizing::apply_standard(model, options.numerics, searches_laws(options));
    }
    expand_functions(graph, true);
    // A decomposition is how the operator is defined here, so it holds at every level.
    optimizing::apply_shipped(model, "std.decompose", Numerics::rounding);
    slice_sequences(graph);
    for (const ir::NodeId node : graph.order())
        if (!has_lowering(graph[node].op))
            require_supported(graph, node);
}

} // namespace reweave::fusion
