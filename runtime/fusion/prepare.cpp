#include "fusion/prepare.hpp"

#include "fusion/guesses.hpp"
#include "fusion/lower.hpp"
#include "fusion/markers.hpp"
#include "fusion/sizing.hpp"
#include "fusion/widen.hpp"
#include "io/libonnx.hpp"
#include "io/opset.hpp"
#include "ops/evaluate.hpp"
#include "ops/externs.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "optimize/shipped.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>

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

/// Whether an `extern op` stays one node, and is not replaced by its meaning.
bool is_lowered_whole(const ir::Graph& graph, ir::NodeId node) {
    return is_plain_blocked_matmul(graph, graph[node]) || is_plain_coded_lstm(graph, graph[node]);
}

/// A batch is usually small, and the side of an image long.
double typical_size(std::size_t axis, std::size_t rank) {
    return rank > 1 && axis == 0 ? 2 : rank < 4 ? 128 : 256;
}

/// Gives the inputs their facts, with a symbol for each size that is no number.
std::vector<std::optional<Sizes>> open_inputs(ir::Graph& graph, std::span<const ir::Facts> inputs, Symbols& symbols) {
    std::vector<std::optional<Sizes>> shapes(inputs.size());
    std::unordered_map<Size, Size, ir::DimHash> named;
    const auto is_read = [&](std::size_t slot) { return graph[graph.inputs()[slot]].is_used(); };
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        const ir::ValueId input = graph.inputs()[slot];
        const ir::Facts& given = inputs[slot];
        if (given.constant)
            graph.replace_uses(input, graph.add_constant(given.constant));
        ir::Facts facts{given.kind, given.dtype, ir::Shape::unranked(graph.identity(input))};
        facts.identity = graph.identity(input);
        if (given.kind == ir::Facts::Kind::tensor && given.shape.has_rank() && is_read(slot)) {
            Sizes& shape = shapes[slot].emplace(given.shape.dims());
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
                if (shape[axis].is_known())
                    continue;
                if (shape[axis] == open_size() || !named.contains(shape[axis]))
                    named[shape[axis]] = symbols.of_input(typical_size(axis, shape.size()));
                shape[axis] = named[shape[axis]];
            }
            facts.shape = shape;
        }
        graph[input].facts = std::move(facts);
    }
    // A body may be handed sizes that were read from the shapes of its other inputs.
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        Sizes elements;
        for (const Size& element : shapes[slot] && inputs[slot].elements ? *inputs[slot].elements : Sizes())
            elements.push_back(element.is_known() ? element : named.contains(element) ? named[element] : open_size());
        if (!elements.empty() && std::ranges::all_of(elements, ir::is_computable))
            graph[graph.inputs()[slot]].facts.elements = std::make_shared<const Sizes>(std::move(elements));
    }
    return shapes;
}

void count_work(const ir::Graph& graph, PlannedGraph& planned) {
    for (const ir::NodeId id : graph.order()) {
        if (markers::is_marker(graph[id]) && graph[id].op != markers::control())
            continue;
        const ops::Cost cost = ops::cost(graph, id);
        ++planned.nodes;
        planned.flops += cost.flops;
        planned.bytes += cost.bytes;
    }
}

} // namespace

void require_supported(const ir::Graph& graph, ir::NodeId node) {
    if (const auto reason = ops::why_unsupported(graph, node))
        fail<Unsupported>(ir::describe(graph, node),
                          reason->find("unsupported") == std::string::npos ? " is unsupported: " : ": ", *reason);
}

void normalise(ir::Model& model) {
    model.graph.remove_dead();
    for (const ir::NodeId id : model.graph.order())
        if (const ir::Node& node = model.graph[id];
            !node.callee && !node.legacy && schema::find(node.op) == nullptr && ops::meaning_of(node) == nullptr)
            require_supported(model.graph, id);
    expand_functions(model.graph, false);
    try {
        io::convert_opset(model, schema::newest_opset());
    } catch (const Error& error) {
        fail<Unsupported>("unsupported: ", error.what());
    }
    model.functions.clear();
}

ir::Facts declared_input(const ir::Value& input) {
    if (input.fallback)
        return ir::Facts::of(input.fallback);
    ir::Facts facts = input.facts;
    Sizes shape = facts.shape.dims();
    std::ranges::replace_if(shape, std::not_fn(&Size::is_known), open_size());
    if (facts.shape.has_rank())
        facts.shape = std::move(shape);
    return facts;
}

PlannedGraph plan_graph(ir::Model model, std::span<const ir::Facts> inputs, const Options& options, bool cautious) {
    ir::Graph& graph = model.graph;
    const auto is_result = [&](const ir::Graph::Output& output) { return !markers::is_probe(graph, output.value); };
    const auto outputs = static_cast<std::size_t>(std::ranges::count_if(graph.outputs(), is_result));
    Symbols symbols(cautious);
    PlannedGraph planned;
    expand_functions(graph, false);
    if (!cautious)
        guess_usual_forms(graph);
    ops::expand_externs(graph, is_lowered_whole);
    planned.inputs = open_inputs(graph, inputs, symbols);
    Sizing sizing(graph, symbols, planned.controls);
    sizing.run(false);
    if (ops::expand_externs(graph, is_lowered_whole)) // those whose meanings needed the inputs' ranks
        sizing.run(false);
    optimizing::optimize_with_standard(model, {optimizing::shipped("std.kernels").get()},
                                       {.numerics = options.numerics, .laws = options.fusion == Fusion::full});
    if (options.fusion == Fusion::full && options.numerics >= Numerics::rounding)
        optimizing::apply_shipped(model, "std.planning", Numerics::rounding);
    count_work(graph, planned);
    widen(graph, options.numerics);
    expand_functions(graph, true);
    optimizing::apply_shipped(model, "std.quantized", std::min(options.numerics, Numerics::rounding));
    // A decomposition is how the operator is defined here, so it holds at every level.
    optimizing::apply_shipped(model, "std.decompose", Numerics::rounding);
    sizing.run(true);
    detach_unranked(graph, planned.controls);
    planned.plan = make_plan(lower(graph, outputs, std::move(symbols), options), options);
    for (FusionGroup& group : planned.plan.groups) {
        const Primitive& root = planned.plan.program[group.root()];
        group.is_listed = !root.is_outside() || !markers::is_marker(graph[root.node]);
        if (root.is_outside() && group.is_listed)
            require_supported(graph, root.node);
    }
    planned.graph = std::move(graph);
    return planned;
}

PlannedGraph plan_model(ir::Model model, const Options& options) {
    normalise(model);
    std::vector<ir::Facts> inputs;
    for (const ir::ValueId id : model.graph.inputs()) {
        const ir::Facts& facts = inputs.emplace_back(declared_input(model.graph[id]));
        if (facts.kind != ir::Facts::Kind::tensor || !facts.shape.has_rank())
            fail("input ", quote(model.graph[id].name), " is no tensor of known rank; give its shape");
    }
    return plan_graph(std::move(model), inputs, options, false);
}

} // namespace reweave::fusion
