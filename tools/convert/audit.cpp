#include "tools/convert/audit.hpp"

#include "io/inlining.hpp"
#include "ops/float8.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <set>

namespace reweave::converting {
namespace {

using ir::NodeId;
using ir::ValueId;

struct Form {
    std::string_view op;
    bool is_convolution;
    /// The position of the second operand.
    std::size_t weights;
};

constexpr std::array<Form, 8> forms{{{"Conv", true, 1},
                                     {"ConvTranspose", true, 1},
                                     {"ConvInteger", true, 1},
                                     {"QLinearConv", true, 3},
                                     {"MatMul", false, 1},
                                     {"Gemm", false, 1},
                                     {"MatMulInteger", false, 1},
                                     {"QLinearMatMul", false, 3}}};

/// The type that Tensor Cores multiply two such operands in, if it is one of 8 bits.
std::optional<DType> narrow_type(DType a, DType b) {
    const auto is_byte = [](DType type) { return type == DType::i8 || type == DType::u8; };
    if (is_byte(a) && is_byte(b))
        return DType::i8;
    return ops::is_float8(a) && ops::is_float8(b) ? std::optional(a) : std::nullopt;
}

/// Whether an input is transposed from channels-last before a convolution, as after `--nhwc-inputs`.
bool has_channels_last_input(const ir::Graph& graph) {
    constexpr std::size_t most_steps = 16;
    for (ValueId value : graph.inputs()) {
        for (std::size_t step = 0; step < most_steps && !graph[value].uses.empty(); ++step) {
            const ir::Node& reader = graph[graph[value].uses[0].node];
            if (reader.op.is("Transpose") && reader.attributes.get_ints("perm") == ir::Ints{0, 3, 1, 2})
                return true;
            if (!ops::traits(reader.op).elementwise && !reader.op.name().ends_with("uantizeLinear"))
                break;
            value = reader.outputs[0];
        }
    }
    return false;
}

class Inspection {
  public:
    Inspection(const ir::Graph& graph, NodeId id, const Form& form, std::set<std::string>& advice)
        : graph_(graph), node_(graph[id]), x_(node_.input(0)), w_(node_.input(form.weights)), advice_(advice) {
        result_.name = node_.name.empty() ? graph[node_.outputs[0]].name : node_.name;
        result_.op = form.op;
        result_.flops = ops::cost(graph, id).flops;
        check_type();
        if (!shape(w_).has_rank() || (!form.is_convolution && !shape(x_).has_rank()))
            miss("the rank of an operand is unknown", "");
        else if (form.is_convolution)
            check_convolution();
        else
            check_product();
    }

    AuditedNode result() && { return std::move(result_); }

  private:
    [[nodiscard]] const ir::Shape& shape(ValueId value) const { return graph_[value].facts.shape; }

    [[nodiscard]] DType stored_type(ValueId value) const {
        const ir::Node* source = graph_.producer(value);
        return graph_[source != nullptr && source->op.is("DequantizeLinear") ? source->input(0) : value].facts.dtype;
    }

    void miss(std::string reason, std::string fix) { result_.misses.push_back({std::move(reason), std::move(fix)}); }

    void check_type() {
        const std::optional<DType> narrow = narrow_type(stored_type(x_), stored_type(w_));
        const DType type = result_.dtype = narrow.value_or(graph_[x_].facts.dtype);
        is_narrow_ = narrow.has_value();
        if (type != DType::f16 && type != DType::bf16 && !is_narrow_)
            miss(cat("computes in ", type), type == DType::f32 ? "--fp16" : "");
    }

    void check_size(std::string_view what, const ir::Dim& size, bool can_pad) {
        const std::int64_t multiple = is_narrow_ ? 16 : 8;
        if (!size.is_known() && !exact_div(size, multiple))
            advice_.insert(cat("Sizes that are open are taken to be ready: feed multiples of ", multiple, '.'));
        else if (size.is_known() && size.value() % multiple != 0)
            miss(cat(what, " = ", size, ", not a multiple of ", multiple),
                 can_pad ? cat("--pad-channels ", multiple) : "");
    }

    void check_convolution() {
        const ir::Shape& filter = shape(w_);
        if (filter.rank() < 3)
            return miss("the filter has no spatial axis", "");
        const std::int64_t groups = std::max<std::int64_t>(1, node_.attributes.get_int("group", 1));
        const bool transposed = node_.op.is("ConvTranspose");
        const bool can_pad = graph_[w_].facts.constant || result_.dtype == DType::i8;
        const ir::Dim first = floor_div(filter[0], groups);
        if (groups > 1 && first == 1 && filter[1] == 1) {
            check_size("channels", groups, can_pad);
            advice_.emplace(
                "A depthwise convolution is judged by all its channels, but gains little from Tensor Cores.");
        } else {
            const std::string_view each = groups > 1 ? " per group" : "";
            check_size(cat("input channels", each), transposed ? first : filter[1], can_pad && groups == 1);
            check_size(cat("output channels", each), transposed ? filter[1] : first, can_pad && groups == 1);
        }
        check_strides(filter);
    }

    void check_strides(const ir::Shape& filter) {
        const ir::Ints strides = node_.attributes.get_ints("strides");
        const ir::Ints pads = node_.attributes.get_ints("pads", ir::Ints(2 * strides.size()));
        for (std::size_t i = 0; i < std::min({strides.size(), filter.rank() - 2, pads.size() / 2}); ++i) {
            const ir::Dim& width = filter[2 + i];
            if (!width.is_known() || strides[i] <= width.value())
                continue;
            const bool can_fix = node_.op.is("Conv") && width == 1 && pads[i] == 0 && pads[pads.size() / 2 + i] == 0;
            return miss(cat("stride ", strides[i], " is larger than the filter, ", width),
                        can_fix ? "--fix-strides" : "");
        }
    }

    /// A vector counts as a matrix of one row or column.
    void check_product() {
        const ir::Shape& a = shape(x_);
        const ir::Shape& b = shape(w_);
        const auto from_end = [](const ir::Shape& of, std::size_t back) {
            return back <= of.rank() ? of[of.rank() - back] : ir::Dim(1);
        };
        const bool turn_a = node_.attributes.get_int("transA", 0) != 0;
        const bool turn_b = node_.attributes.get_int("transB", 0) != 0;
        const bool can_pad = a.rank() >= 2 && b.rank() >= 2;
        check_size("M", from_end(a, turn_a ? 1 : 2), can_pad);
        check_size("N", b.rank() < 2 ? ir::Dim(1) : from_end(b, turn_b ? 2 : 1), can_pad);
        check_size("K", from_end(b, turn_b || b.rank() < 2 ? 1 : 2), can_pad);
    }

    const ir::Graph& graph_;
    const ir::Node& node_;
    ValueId x_, w_;
    std::set<std::string>& advice_;
    AuditedNode result_;
    bool is_narrow_ = false;
};

void audit_graph(const ir::Graph& graph, Audit& audit, std::set<std::string>& advice) {
    bool convolves = false;
    for (const NodeId id : graph.order()) {
        const ir::Node& node = graph[id];
        if (node.callee)
            audit_graph(io::called_body(graph, node), audit, advice);
        for (const ir::Body& body : node.bodies)
            audit_graph(body.graph, audit, advice);
        // Runtimes fuse quantisation into the nodes around it.
        if (node.callee || !node.bodies.empty() || node.op.is("QuantizeLinear") || node.op.is("DequantizeLinear"))
            continue;
        audit.flops += ops::cost(graph, id).flops;
        if (node.op.is("Einsum") || node.op.is("Attention") || node.op.is("LSTM") || node.op.is("GRU") ||
            node.op.is("RNN"))
            advice.insert(cat("The products inside ", node.op, " are not audited, and count as not ready."));
        const auto* form = std::ranges::find_if(forms, [&](const Form& known) { return node.op.is(known.op); });
        if (form == forms.end() || !node.input(0) || !node.input(form->weights))
            continue;
        const AuditedNode& audited = audit.nodes.emplace_back(Inspection(graph, id, *form, advice).result());
        audit.ready_flops += audited.misses.empty() ? audited.flops : 0;
        convolves |= form->is_convolution;
    }
    if (convolves && !has_channels_last_input(graph))
        advice.emplace("Convolutions run fastest channels-last; --nhwc-inputs feeds images that way.");
}

} // namespace

Audit audit(const ir::Graph& graph) {
    Audit result;
    std::set<std::string> advice;
    audit_graph(graph, result, advice);
    result.advice.assign(advice.begin(), advice.end());
    return result;
}

} // namespace reweave::converting
