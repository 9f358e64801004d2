#include "tools/convert/purposes.hpp"

#include "io/libonnx.hpp"
#include "ops/infer.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <unordered_set>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;
using Need = Purpose::Need;

/// What the node takes its operand for, if that needs every digit.
std::string_view exact_use(const ir::Graph& graph, const ir::Node& node, std::size_t operand) {
    static const OpSet rounding{"Floor", "Ceil", "Round", "Mod", "Range", "OneHot", "BitCast"};
    static const OpSet choosing{"ArgMax", "ArgMin", "Hardmax", "TopK", "NonZero", "Unique", "Multinomial"};
    static const OpSet comparing{"Equal",  "Less",      "LessOrEqual",     "Greater", "GreaterOrEqual",   "Sign",
                                 "Shrink", "Bernoulli", "ThresholdedRelu", "IsInf",   "NonMaxSuppression"};
    static const OpSet angles{"Sin", "Cos", "Tan"};
    static const OpSet edges{"Acos", "Asin", "Atanh", "Acosh"};
    static const OpSet sampling{"GridSample", "RoiAlign", "MaxRoiPool"};
    const ir::Op op = node.op;
    if (rounding.has(op) || (op.is("Cast") && !is_float(graph[node.outputs[0]].facts.dtype)))
        return "a whole number";
    if (choosing.has(op) || (op.is("MaxPool") && node.outputs.size() > 1 && graph[node.outputs[1]].is_used()))
        return "a choice of index";
    if (comparing.has(op))
        return "a threshold";
    if (angles.has(op))
        return "an angle";
    if (edges.has(op))
        return "a number near the edge of the domain";
    if ((op.is("Resize") || op.is("Upsample")) && operand > 0)
        return "a size";
    if ((sampling.has(op) && operand == 1) || op.is("AffineGrid") || (op.is("DeformConv") && operand == 2))
        return "a coordinate";
    if (op.is("Pow") && operand == 1 && !graph[node.input(1)].facts.constant)
        return "an exponent";
    const bool is_unknown = node.callee || (io::is_opaque(node) && !op.domain().empty() && !is_runtime_layer(node));
    return is_unknown ? "an operand of unknown use" : "";
}

/// The same, if its operands must not underflow.
std::string_view small_use(const ir::Graph& graph, const ir::Node& node) {
    const auto may_be_small = [&](ValueId value) {
        const ops::Range range = ops::value_range(graph, value);
        return !graph[value].facts.constant && range.min < 1e-3 && range.max > -1e-3;
    };
    const ir::Op op = node.op;
    if (op.is("Log") || op.is("ReduceLogSum"))
        return may_be_small(node.input(0)) ? "a logarithm that may underflow" : "";
    const bool inverts = op.is("Reciprocal") || (op.is("Pow") && ops::value_range(graph, node.input(1)).min < 0);
    const ValueId divisor = op.is("Div") ? node.input(1) : inverts ? node.input(0) : ValueId{};
    return divisor && may_be_small(divisor) ? "a quotient that may underflow" : "";
}

class Finder {
  public:
    ByName<Purpose> run(const ir::Graph& graph) && {
        find_activations(graph);
        do { // a need only rises, and has two levels
            state_changed_ = false;
            sweep(graph);
        } while (state_changed_);
        return std::move(nodes_);
    }

  private:
    /// What comes from float inputs, pixels, sound or embeddings, and not from positions and sizes alone.
    void find_activations(const ir::Graph& graph) {
        for (const ValueId input : graph.inputs())
            if (const DType type = graph[input].facts.dtype;
                !graph[input].fallback && type != DType::i64 && type != DType::i32 && type != DType::boolean)
                activations_.insert(graph[input].name);
        for (const NodeId id : graph.order()) {
            const ir::Node& node = graph[id];
            for (const ir::Body& body : node.bodies)
                find_activations(body.graph);
            const bool is_source = !node.bodies.empty() || node.callee || io::is_opaque(node) ||
                                   node.op.name().starts_with("Random") || node.op.is("OneHot") ||
                                   node.op.is("DequantizeLinear") || weights_of(graph, node) == Weights::learned;
            if (is_source || (!node.op.is("Shape") && !node.op.is("Size") && reads_activation(graph, node)))
                for (const ValueId output : node.outputs)
                    activations_.insert(graph[output].name);
        }
    }

    [[nodiscard]] bool reads_activation(const ir::Graph& graph, const ir::Node& node) const {
        return std::ranges::any_of(node.operands, [&](ValueId value) {
            return value && !graph[value].facts.constant && activations_.contains(graph[value].name);
        });
    }

    [[nodiscard]] bool ends(const ir::Graph& graph, const ir::Node& node, Need need) const {
        const Weights weights = weights_of(graph, node);
        if (node.op.is("Gather") || is_runtime_layer(node))
            return weights == Weights::learned;
        return (weights == Weights::learned || (weights == Weights::round && need == Need::small_numbers)) &&
               reads_activation(graph, node);
    }

    [[nodiscard]] Purpose of(const ir::Value& value) const {
        const auto at = value.is_used() && !value.facts.constant ? values_.find(value.name) : values_.end();
        return at != values_.end() ? at->second : Purpose{};
    }

    bool raise(const ir::Value& value, const Purpose& purpose) {
        // A need passes through sequences and through other floats.
        const bool may_be_float = is_float(value.facts.dtype) || value.facts.dtype == DType::undefined;
        if (!may_be_float || value.facts.constant || !value.is_used() || purpose.need <= of(value).need)
            return false;
        values_[value.name] = purpose;
        return true;
    }

    void sweep(const ir::Graph& graph) {
        const std::vector<NodeId> order = graph.order();
        for (auto id = order.rbegin(); id != order.rend(); ++id) {
            if (graph[*id].bodies.empty())
                pass_on(graph, *id);
            for (const ir::Body& body : graph[*id].bodies) {
                const std::vector<Crossing> border = crossings(graph, graph[*id], body.graph);
                for (const Crossing& crossing : border)
                    raise(crossing.source, of(crossing.target));
                sweep(body.graph);
                for (const Crossing& crossing : border)
                    state_changed_ |= raise(crossing.source, of(crossing.target)) && crossing.returns;
            }
        }
    }

    void pass_on(const ir::Graph& graph, NodeId id) {
        const ir::Node& node = graph[id];
        const auto stronger = [](const Purpose& a, const Purpose& b) { return b.need > a.need ? b : a; };
        Purpose passed;
        for (const ValueId output : node.outputs)
            passed = stronger(passed, of(graph[output]));
        if (passed.need != Need::none && ends(graph, node, passed.need))
            passed = {};
        if (const std::string_view use = node.legacy ? "" : small_use(graph, node); !use.empty())
            passed = stronger({Need::small_numbers, use, &graph, id}, passed);
        Purpose own = passed;
        const bool reads_shape = node.op.name().starts_with("Random") || node.op.is("EyeLike");
        for (std::size_t i = 0; i < node.inputs().size() && !reads_shape; ++i) {
            if (!node.input(i))
                continue;
            const std::string_view use = exact_use(graph, node, i);
            const Purpose purpose = use.empty() ? passed : Purpose{Need::digits, use, &graph, id};
            raise(graph[node.input(i)], purpose);
            if (!use.empty() && !node.op.is("Resize")) // its scales have a type of their own
                own = purpose;
        }
        own.is_own = own.graph == &graph && own.reader == id;
        if (own.need != Need::none)
            nodes_[key_of(graph, id)] = own;
    }

    std::unordered_set<std::string> activations_;
    ByName<Purpose> values_, nodes_;
    bool state_changed_ = false;
};

} // namespace

std::string reason_for(const Purpose& purpose) {
    return purpose.is_own ? cat("it works with ", purpose.what)
                          : cat("it leads to ", purpose.what, ", in the ", describe(*purpose.graph, purpose.reader));
}

ByName<Purpose> find_purposes(const ir::Graph& graph) {
    return Finder().run(graph);
}

} // namespace reweave::converting
