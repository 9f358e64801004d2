#include "tools/convert/flow.hpp"

#include "ops/traits.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::converting {
namespace {

using ir::ValueId;

/// From a bounded sample of the elements.
Weights judge(const Tensor& tensor) {
    constexpr std::size_t samples = 4096;
    // So few learned numbers may well have one sign.
    constexpr std::size_t few = 8;
    if (!is_float(tensor.dtype()))
        return Weights::round;
    bool positive = false, negative = false, rough = false;
    double largest = 0;
    for (std::size_t i = 0; i < tensor.size(); i += (tensor.size() / samples) | 1U) {
        const double x = tensor.double_at(i);
        positive |= x > 0;
        negative |= x < 0;
        rough |= x * 16 != std::floor(x * 16);
        largest = std::max(largest, std::abs(x));
    }
    if (rough && ((positive && negative) || tensor.size() < few))
        return Weights::learned;
    return !(positive && negative) && (rough || largest < 1) ? Weights::shares : Weights::round;
}

/// Looks through the few nodes that may stand between stored weights and their use.
Weights judge(const ir::Graph& graph, ValueId value) {
    for (int step = 0; step < 4 && value; ++step) {
        const ir::Node* node = graph.producer(value);
        if (node == nullptr) {
            const Tensor& stored = graph[value].facts.constant ? graph[value].facts.constant : graph[value].fallback;
            return stored ? judge(stored) : Weights::none;
        }
        if (node->op.is("DequantizeLinear") && graph[node->input(0)].facts.constant)
            return Weights::learned;
        if (!ops::traits(node->op).layout && !node->op.is("Cast") && !node->op.is("Identity"))
            break;
        value = node->input(0);
    }
    return Weights::none;
}

bool has_one_term(const ir::Graph& graph, const ir::Node& node, std::size_t stored) {
    const ir::Shape& left = graph[node.input(0)].facts.shape;
    if (node.op.is("Einsum"))
        return graph[node.input(stored)].facts.shape.rank() == 1;
    if (node.op.is("Gemm"))
        return left.rank() == 2 && left[node.attributes.get_int("transA", 0) != 0 ? 0 : 1] == 1;
    return node.op.is("MatMul") && left.rank() > 0 && left.dims().back() == 1;
}

} // namespace

OpSet::OpSet(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
        const std::size_t index = ir::Op(name).index();
        members_.resize(std::max(members_.size(), index + 1));
        members_[index] = true;
    }
}

const std::string& key_of(const ir::Graph& graph, ir::NodeId node) {
    static const std::string none;
    for (const ValueId output : graph[node].outputs)
        if (graph[output].is_used())
            return graph[output].name;
    return none;
}

bool is_single(const ir::Graph& graph, ValueId value) {
    return value && graph[value].facts.kind == ir::Facts::Kind::tensor && graph[value].facts.dtype == DType::f32;
}

bool copies_elements(ir::Op op) {
    static const OpSet others{"Where", "Pad", "Trilu", "Split", "Compress", "Dropout", "ReverseSequence"};
    return ops::only_moves(op) || others.has(op);
}

bool is_runtime_layer(const ir::Node& node) {
    static const OpSet microsoft{"Attention",
                                 "BiasGelu",
                                 "EmbedLayerNormalization",
                                 "FastGelu",
                                 "FusedMatMul",
                                 "Gelu",
                                 "GroupQueryAttention",
                                 "MatMulNBits",
                                 "MultiHeadAttention",
                                 "QuickGelu",
                                 "RotaryEmbedding",
                                 "SkipLayerNormalization",
                                 "SkipSimplifiedLayerNormalization"};
    return !node.callee && (node.op.domain() == "com.microsoft" ? microsoft.has(ir::Op(node.op.name()))
                                                                : node.op.is("SimplifiedLayerNormalization"));
}

bool is_product(ir::Op op) {
    static const OpSet products{"Conv",   "ConvTranspose", "DeformConv", "MatMul", "Gemm",
                                "Einsum", "LSTM",          "GRU",        "RNN"};
    return products.has(op);
}

std::vector<Crossing> crossings(const ir::Graph& graph, const ir::Node& node, const ir::Graph& body) {
    std::vector<Crossing> found;
    // The last inputs and outputs of a body correspond to those of its node.
    const std::vector<ValueId>& inputs = body.inputs();
    const std::vector<ir::Graph::Output>& outputs = body.outputs();
    for (std::size_t back = 1; back <= std::min(inputs.size(), node.inputs().size()); ++back)
        if (const ValueId source = node.input(node.inputs().size() - back))
            found.push_back({graph[source], body[inputs[inputs.size() - back]]});
    for (std::size_t back = 1; back <= std::min(outputs.size(), node.outputs.size()); ++back)
        found.push_back({body[outputs[outputs.size() - back].value], graph[node.outputs[node.outputs.size() - back]]});
    // A Loop's first input is its counter, and a Scan's last ones are no state.
    const std::size_t first = node.op.is("Loop") ? 1 : 0;
    const auto scanned = static_cast<std::size_t>(node.attributes.get_int("num_scan_inputs", 0));
    for (std::size_t i = 0; i < outputs.size() && first + i + scanned < inputs.size(); ++i)
        found.push_back({body[outputs[i].value], body[inputs[first + i]], true});
    return found;
}

Weights weights_of(const ir::Graph& graph, const ir::Node& node) {
    if (is_runtime_layer(node)) {
        const std::string& name = node.op.name();
        return name == "MatMulNBits" || name == "EmbedLayerNormalization" ? Weights::learned
               : name == "Attention" || name == "FusedMatMul"             ? judge(graph, node.input(1))
                                                                          : Weights::none;
    }
    if (node.op.is("Gather"))
        return graph[node.input(0)].facts.shape.rank() >= 2 ? judge(graph, node.input(0)) : Weights::none;
    for (const std::size_t stored : {1, 0})
        if (const Weights weights = is_product(node.op) ? judge(graph, node.input(stored)) : Weights::none;
            weights != Weights::none)
            return has_one_term(graph, node, stored) ? Weights::none : weights;
    return Weights::none;
}

} // namespace reweave::converting
