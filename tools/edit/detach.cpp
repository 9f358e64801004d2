#include "tools/edit/detach.hpp"

#include "graph/dim_bounds.hpp"
#include "ops/infer.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace reweave::editing {
namespace {

using ir::Dim;
using ir::ValueId;

/// The whole number nearest to how much faster `a` grows than `b`; 0 if there is none.
std::int64_t ratio(const Dim& a, const Dim& b) {
    const auto growth = [](const Dim& dim) { return ir::estimate(dim, 8192) - ir::estimate(dim, 4096); };
    const double quotient = growth(a) / growth(b);
    return std::abs(quotient) < 0x1p20 ? std::llround(quotient) : 0;
}

/// Builds sizes from those of the values that the new inputs suffice for. Each is a list of one element.
class Ruler {
  public:
    explicit Ruler(ir::Graph& graph) : graph_(graph) {}

    void offer(ValueId value, const ir::Shape& shape) {
        for (std::size_t axis = 0; axis < shape.rank(); ++axis)
            if (!shape[axis].is_known() && sources_.try_emplace(shape[axis].hash(), value, axis).second &&
                terms_.size() < most_terms)
                terms_.push_back(shape[axis]);
    }

    /// Some tensor has these sizes, so none is negative.
    void note_sizes(const ir::Shape& shape) {
        for (const Dim& size : shape.dims())
            sizes_.insert(size.hash());
    }

    /// A value equal to `result`, whose elements inference has followed; no value if there is none.
    ValueId rebuild(ValueId result) {
        const ir::Facts facts = graph_[result].facts;
        if (!facts.elements)
            return {};
        position_ = graph_.producer(result)->position;
        if (facts.elements->empty())
            return graph_.add_constant(Tensor::zeros(facts.dtype, facts.shape.sizes()));
        std::vector<ValueId> parts;
        for (const Dim& element : *facts.elements)
            if (!parts.emplace_back(measure(element, most_steps)))
                return {};
        ValueId whole = add("Concat", parts, {{"axis", std::int64_t{0}}});
        if (facts.shape.rank() != 1)
            whole = add("Reshape", {whole, graph_.add_constant(Tensor::list(facts.shape.sizes()))});
        return facts.dtype == DType::i64 ? whole : add("Cast", {whole}, {{"to", std::int64_t(facts.dtype)}});
    }

  private:
    /// A formula is sought among so many sizes, and with so many sums and products.
    static constexpr std::size_t most_terms = 16;
    static constexpr int most_steps = 2;

    ValueId add(std::string_view op, std::vector<ValueId> inputs, ir::Attributes attributes = {}) {
        const ir::NodeId node = graph_.add_node(ir::Op(op), std::move(inputs), 1, std::move(attributes), position_);
        ops::infer(graph_, node);
        return graph_[node].outputs[0];
    }

    ValueId number(std::int64_t value) { return graph_.add_constant(Tensor::list({&value, 1})); }

    ValueId with_number(std::string_view op, ValueId value, std::int64_t operand) {
        return operand == (op == "Add" ? 0 : 1) ? value : add(op, {value, number(operand)});
    }

    ValueId read(const Dim& size) {
        const auto [value, axis] = sources_.at(size.hash());
        return add("Gather", {add("Shape", {value}), number(static_cast<std::int64_t>(axis))});
    }

    ValueId measure(const Dim& wanted, int steps) {
        if (wanted.is_known())
            return number(wanted.value());
        if (sources_.contains(wanted.hash()))
            return read(wanted);
        if (ir::is_arbitrary(wanted) || failed_.contains({wanted.hash(), sources_.size(), steps}))
            return {};
        for (const Dim& term : terms_)
            if (const ValueId found = from_one(wanted, term))
                return found;
        for (std::size_t i = 0; i < terms_.size() && steps > 0; ++i) {
            const Dim& term = terms_[i];
            if (const std::optional<Dim> factor = exact_div(wanted, term))
                if (const ValueId other = measure(*factor, steps - 1))
                    return add("Mul", {read(term), other});
            for (const auto& [op, rest] : {std::pair("Add", wanted - term), std::pair("Sub", wanted + term)})
                if (const ValueId other = measure(rest, steps - 1))
                    return add(op, {other, read(term)});
        }
        failed_.insert({wanted.hash(), sources_.size(), steps});
        return {};
    }

    /// What windows, pads and resizes make of a size, and their inverses: `k * term + c`, or `(term + c) / k`.
    ValueId from_one(const Dim& wanted, const Dim& term) {
        const std::int64_t factor = ratio(wanted, term), divisor = ratio(term, wanted);
        if (const Dim rest = wanted - term * factor; rest.is_known())
            return with_number("Add", with_number("Mul", read(term), factor), rest.value());
        if (divisor < 2 || divisor > 1024)
            return {};
        const double middle = ir::estimate(wanted * divisor - term, 4096);
        if (!(std::abs(middle) < 0x1p30))
            return {};
        for (std::int64_t offset = std::llround(middle) - divisor; offset <= std::llround(middle) + divisor; ++offset)
            if (floor_div(term + offset, divisor) == wanted && // Div rounds towards zero
                (sizes_.contains(wanted.hash()) || ir::is_at_most(0, wanted)))
                return with_number("Div", with_number("Add", read(term), offset), divisor);
        return {};
    }

    ir::Graph& graph_;
    std::uint32_t position_ = 0;
    /// By the hash of a size: a value that has it, and on which axis.
    std::unordered_map<std::uint64_t, std::pair<ValueId, std::size_t>> sources_;
    std::vector<Dim> terms_;
    std::unordered_set<std::uint64_t> sizes_;
    std::set<std::tuple<std::uint64_t, std::size_t, int>> failed_;
};

} // namespace

void detach(ir::Graph& graph, std::span<const ValueId> old_inputs, std::span<const Start> starts) {
    Ruler ruler(graph);
    for (const auto& [input, shape] : starts)
        ruler.offer(input, shape);
    std::set<ValueId> lost; // what the starts do not suffice for
    for (const ValueId input : old_inputs) {
        ruler.note_sizes(graph[input].facts.shape);
        if (!graph[input].fallback)
            lost.insert(input);
    }
    const auto is_lost = [&](ValueId value) { return lost.contains(value); };
    for (const ir::NodeId id : graph.order()) {
        const ValueId like = graph[id].op.is("CastLike") ? graph[id].input(1) : ValueId{};
        if (is_lost(like) && is_plain(graph[like].facts.dtype))
            graph.set_operand(id, 1, graph.add_constant(Tensor::scalar(graph[like].facts.dtype, 0)));
        const bool is_out_of_reach = std::ranges::any_of(graph[id].operands, is_lost);
        for (const ValueId output : std::vector(graph[id].outputs)) {
            ruler.note_sizes(graph[output].facts.shape);
            if (!is_out_of_reach) {
                ruler.offer(output, graph[output].facts.shape);
            } else if (const ValueId again = graph[output].is_used() ? ruler.rebuild(output) : ValueId{}) {
                graph[again].name = std::exchange(graph[output].name, "");
                graph.replace_uses(output, again);
            } else {
                lost.insert(output);
            }
        }
    }
}

} // namespace reweave::editing
