#include "io/agreement.hpp"

#include "io/forms.hpp"
#include "io/inlining.hpp"
#include "io/libonnx.hpp"
#include "io/proto.hpp"
#include "ops/traits.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <deque>
#include <unordered_set>

namespace reweave::io {
namespace {

bool contradicts(const ir::Facts& a, const ir::Facts& b) {
    if (a.kind != ir::Facts::Kind::tensor || b.kind != ir::Facts::Kind::tensor)
        return false;
    if (a.dtype != b.dtype && a.dtype != DType::undefined && b.dtype != DType::undefined)
        return true;
    const auto fit = [](const ir::Dim& x, const ir::Dim& y) { return !x.is_known() || !y.is_known() || x == y; };
    return a.shape.has_rank() && b.shape.has_rank() && !std::ranges::equal(a.shape.dims(), b.shape.dims(), fit);
}

/// ONNX infers a body from what its inputs declare, and Reweave from what they are given.
bool has_stale_input(const ir::Graph& body) {
    return std::ranges::any_of(body.inputs(), [&](ir::ValueId input) {
        onnx::ValueInfoProto info;
        from_extra(body[input].extra, info);
        ir::Facts declared = read_type(info.type(), 0);
        declared.dtype = DType::undefined; // saving brings that up to date
        return contradicts(declared, body[input].facts);
    });
}

/// Equal for nodes that get the same answer.
std::uint64_t question(const ir::Graph& graph, const ir::Node& node) {
    std::uint64_t key = mix(node.op.hash(), node.attributes.hash());
    for (const auto* values : {&node.operands, &node.outputs}) {
        for (const ir::ValueId value : *values) {
            key = mix(key, value ? mix(graph[value].facts.shape.hash(), std::uint64_t(graph[value].facts.dtype)) : 0);
            if (value && graph[value].facts.constant && graph[value].facts.constant.size() <= 16)
                key = mix(key, ir::sample_hash(graph[value].facts.constant));
        }
    }
    return key;
}

class Inquiry {
  public:
    explicit Inquiry(std::int64_t opset) : opset_(opset) {}

    /// Throws `TypeError` where ONNX rejects a node. One outside a body has passed our own inference.
    bool agrees(const ir::Graph& graph, bool nested) {
        for (const ir::NodeId id : graph.order()) {
            const ir::Node& node = graph[id];
            if (!std::ranges::all_of(node.bodies, [&](const ir::Body& body) {
                    return !has_stale_input(body.graph) && agrees(body.graph, true);
                }))
                return false;
            const ops::Traits& traits = ops::traits(node.op);
            if ((!nested && (traits.elementwise || traits.layout)) || !node.bodies.empty() || is_opaque(node) ||
                !asked_.insert(question(graph, node)).second)
                continue;
            if (!(node.callee ? agrees(called_body(graph, node), nested) : agrees_on(graph, id)))
                return false;
        }
        return true;
    }

  private:
    [[nodiscard]] bool agrees_on(const ir::Graph& graph, ir::NodeId id) const {
        const ir::Node& node = graph[id];
        std::optional<OldForm> form = OldForm{node.op, {}, node.attributes};
        for (const ir::ValueId input : node.inputs())
            form->inputs.push_back({input, {}});
        if (needs_lowering(node, opset_))
            form = lower(graph, id, opset_);
        if (!form)
            return true; // writing it will say so
        std::deque<ir::Facts> made;
        std::vector<const ir::Facts*> inputs;
        for (const Operand& input : form->inputs)
            inputs.push_back(input.value      ? &graph[input.value].facts
                             : input.constant ? &made.emplace_back(ir::Facts::of(input.constant))
                                              : nullptr);
        const std::vector<ir::Facts> theirs =
            library_infer(form->op, form->attributes, inputs, node.outputs.size(), 0, opset_);
        for (std::size_t slot = 0; slot < theirs.size(); ++slot) {
            const ir::Value& ours = graph[node.outputs[slot]];
            if ((ours.is_used() || !ours.name.empty()) && contradicts(theirs[slot], ours.facts))
                return false;
        }
        return true;
    }

    std::int64_t opset_;
    std::unordered_set<std::uint64_t> asked_;
};

} // namespace

bool library_agrees(const ir::Graph& graph, std::int64_t opset) {
    try {
        return Inquiry(opset).agrees(graph, false);
    } catch (const TypeError&) {
        return false;
    }
}

} // namespace reweave::io
