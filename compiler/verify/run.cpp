#include "compiler/verify/run.hpp"

#include "graph/float_format.hpp"
#include "graph/model.hpp"
#include "ops/evaluate.hpp"
#include "ops/externs.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>

namespace reweave::verify {
namespace {

using ops::Datum;

bool holds_floats(const Tensor& tensor) {
    return tensor && is_float(tensor.dtype());
}

bool within(const Tensor& tensor, double above, double below) {
    for (std::size_t i = 0; i < tensor.size(); ++i)
        if (const double value = tensor.double_at(i); !(value > above && value < below))
            return false;
    return true;
}

bool is_finite(const Datum& datum) {
    return !holds_floats(datum.tensor) || within(datum.tensor, -HUGE_VAL, HUGE_VAL);
}

/// An 8-bit float as `f32`.
Tensor readable(const Tensor& tensor) {
    if (is_plain(tensor.dtype()))
        return tensor;
    return ops::evaluate(ir::Op("Cast"), {{"to", static_cast<std::int64_t>(DType::f32)}}, {&tensor, 1}, 1)[0];
}

Tensor converted(const Tensor& tensor, DType type) {
    if (!holds_floats(tensor) || !is_float(type) || tensor.dtype() == type)
        return tensor;
    return Tensor::from_doubles(type, tensor.shape(), tensor.to_doubles());
}

bool is_cast(const ir::Node& node) {
    return node.op.is("Cast") || node.op.is("CastLike");
}

/// Runtimes differ on these, so no rule can be blamed for them.
bool is_undefined(const ir::Graph& graph, const ir::Node& node, std::span<const Datum> operands) {
    if (const DType to = graph[node.outputs[0]].facts.dtype; is_cast(node) && is_integer(to)) {
        const double limit = std::ldexp(1.0, static_cast<int>(8 * size_of(to)) - (is_signed(to) ? 1 : 0));
        const Tensor source = readable(operands[0].tensor);
        return holds_floats(source) && !within(source, is_signed(to) ? -limit - 1 : -1, limit);
    }
    if (node.op.is("BitShift"))
        return !within(operands[1].tensor, -1, 8.0 * static_cast<double>(size_of(operands[1].tensor.dtype())));
    if (node.op.is("Attention")) // its definition takes the root of the scale
        return !(node.attributes.get_float("scale", 1) > 0);
    // Whether padding is multiplied or skipped shows only with an infinite weight.
    if (node.op.is("Conv") || node.op.is("ConvTranspose"))
        return !is_finite(operands[1]);
    return node.op.is("QuantizeLinear") && !(is_finite(operands[0]) && within(operands[1].tensor, 0, HUGE_VAL));
}

/// ONNX defines `Attention` and its like by graphs whose `Reshape`s misread a dimension of 0.
void require_supported(const ir::Node& node, std::span<const Datum> operands) {
    const bool reshapes = node.op.is("Attention") || node.op.is("RotaryEmbedding") || node.op.is("GroupNormalization");
    if (reshapes && std::ranges::any_of(operands, [](const Datum& x) { return x.tensor && x.tensor.size() == 0; }))
        fail<Unsupported>("unsupported empty input of ", node.op);
}

class Machine {
  public:
    /// Native if `widening` is null.
    explicit Machine(const Widening* widening) : widening_(widening), random_(widening ? widening->seed : 0) {}

    Run run(const ir::Graph& graph, std::span<const Tensor> feeds) && {
        std::vector<Datum> inputs;
        for (const Tensor& feed : feeds)
            inputs.push_back({admit(feed, widening_ != nullptr && widening_->shakes_inputs)});
        for (const Datum& output : call(graph, inputs)) {
            if (output.sequence)
                run_.outputs.insert(run_.outputs.end(), output.sequence->begin(), output.sequence->end());
            else if (output.tensor)
                run_.outputs.push_back(readable(output.tensor));
        }
        return std::move(run_);
    }

  private:
    std::vector<Datum> call(const ir::Graph& graph, std::span<const Datum> inputs) {
        std::vector<Datum> values(graph.value_limit());
        for (std::size_t i = 0; i < std::min(inputs.size(), graph.inputs().size()); ++i)
            values[graph.inputs()[i].index] = inputs[i];
        const auto read = [&](ir::ValueId id) {
            if (id && graph[id].facts.constant && !values[id.index].tensor)
                values[id.index].tensor = admit(graph[id].facts.constant, looks_rounded(graph[id].facts.constant));
            return id ? values[id.index] : Datum();
        };
        for (const ir::NodeId id : graph.order()) {
            const ir::Node& node = graph[id];
            std::vector<Datum> data(node.operands.size());
            std::ranges::transform(node.operands, data.begin(), read);
            run_.undefined |= is_undefined(graph, node, data);
            require_supported(node, data);
            std::vector<Datum> results = node.callee ? call(ir::instantiate(*node.callee, node.attributes), data)
                                         : ops::meaning_of(node) != nullptr ? call_meaning(graph, id, data)
                                         : widening_ != nullptr             ? step_wide(graph, id, data)
                                                                            : ops::evaluate(graph, id, data);
            run_.left_domain =
                run_.left_domain || (!std::ranges::all_of(results, is_finite) && std::ranges::all_of(data, is_finite));
            data = std::move(results);
            for (std::size_t slot = 0; slot < std::min(data.size(), node.outputs.size()); ++slot)
                values[node.outputs[slot].index] = data[slot];
        }
        std::vector<Datum> outputs(graph.outputs().size());
        std::ranges::transform(graph.outputs(), outputs.begin(), read, &ir::Graph::Output::value);
        return outputs;
    }

    std::vector<Datum> call_meaning(const ir::Graph& graph, ir::NodeId id, std::span<const Datum> inputs) {
        const ops::Expansion expansion = ops::expand(graph, id);
        if (const std::optional<std::string> reason = ops::why_incomplete(graph, id, expansion))
            throw Unsupported(*reason);
        std::vector<Datum> results = call(expansion.body, inputs);
        for (std::size_t slot = 0; slot < expansion.results.size(); ++slot)
            if (!expansion.results[slot])
                results.emplace(results.begin() + static_cast<std::ptrdiff_t>(slot));
        return results;
    }

    /// A number that uses only the first few bits of its type was hardly rounded to it.
    [[nodiscard]] bool looks_rounded(const Tensor& constant) const {
        if (widening_ == nullptr || !holds_floats(constant))
            return false;
        return std::ranges::any_of(constant.to_doubles(), [&](double value) {
            int exponent = 0;
            const double digits = std::ldexp(std::frexp(value, &exponent), size_of(constant.dtype()) == 2 ? 4 : 12);
            return digits != std::floor(digits);
        });
    }

    Tensor admit(const Tensor& tensor, bool rounded) {
        if (widening_ == nullptr || !holds_floats(tensor))
            return tensor;
        std::vector<double> values = tensor.to_doubles();
        for (double& value : values) {
            if (rounded && widening_->noise != 0)
                value *= 1 + widening_->noise * random_.pick({-1.0, -0.75, -0.5, 0.5, 0.75, 1.0});
            if (std::isfinite(value))
                run_.magnitude = std::max(run_.magnitude, std::abs(value));
        }
        return Tensor::of(tensor.shape(), values);
    }

    std::vector<Datum> step_wide(const ir::Graph& graph, ir::NodeId id, std::vector<Datum> operands) {
        const ir::Node& node = graph[id];
        const DType result_type = graph[node.outputs[0]].facts.dtype;
        if (is_cast(node) && is_float(result_type)) {
            const Tensor source = readable(operands[0].tensor);
            const Tensor wide = Tensor::of(source.shape(), source.to_doubles());
            const Tensor narrow = converted(converted(wide, result_type), DType::f64);
            return {{spacing(result_type) > widening_->spacing ? narrow : admit(wide, narrow != wide)}};
        }
        const schema::Schema* form = schema::find(node.op);
        for (std::size_t i = 0; form != nullptr && i < node.inputs().size(); ++i) {
            const schema::Parameter& parameter = form->inputs[std::min(i, form->inputs.size() - 1)];
            if (node.operands[i] && (parameter.types & schema::type_bit(DType::f64)) == 0)
                operands[i].tensor = converted(operands[i].tensor, graph[node.operands[i]].facts.dtype);
        }
        std::feclearexcept(FE_ALL_EXCEPT);
        std::vector<Datum> results = ops::evaluate(graph, id, operands);
        const int raised = std::fetestexcept(FE_INEXACT | FE_OVERFLOW | FE_UNDERFLOW);
        run_.out_of_range |= (raised & (FE_OVERFLOW | FE_UNDERFLOW)) != 0;
        for (Datum& result : results)
            result.tensor = admit(result.tensor, raised != 0);
        return results;
    }

    const Widening* widening_;
    Random random_;
    Run run_;
};

} // namespace

double spacing(DType type) {
    return is_float(type) ? float_format(type).epsilon() : 0;
}

double spacing(const ir::Graph& graph) {
    double coarsest = 0;
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index)
        coarsest = std::max(coarsest, spacing(graph[ir::ValueId{index}].facts.dtype));
    return coarsest;
}

Run run_native(const ir::Graph& graph, std::span<const Tensor> feeds) {
    return Machine(nullptr).run(graph, feeds);
}

Run run_wide(const ir::Graph& graph, std::span<const Tensor> feeds, const Widening& widening) {
    return Machine(&widening).run(graph, feeds);
}

} // namespace reweave::verify
