// Running the operators with bodies.
#include "ops/arrays.hpp"
#include "ops/control.hpp"

#include <algorithm>
#include <limits>

namespace reweave::ops {
namespace {

const Tensor& tensor_of(const Datum& datum) {
    require(static_cast<bool>(datum.tensor), "expected a tensor");
    return datum.tensor;
}

std::int64_t scalar_of(const Datum& datum) {
    require(tensor_of(datum).size() == 1, "a condition or a trip count must have one element");
    return datum.tensor.int_at(0);
}

/// With no items, `facts` has to tell the type and the other dimensions.
Datum stack(std::vector<Tensor> items, std::int64_t axis, const Facts& facts) {
    if (items.empty()) {
        Ints shape;
        for (const Dim& dim : facts.shape.dims())
            shape.push_back(dim.is_known() ? dim.value() : 0);
        const std::size_t at = facts.shape.has_rank() ? checked_axis(axis, shape.size() + 1) : 0;
        shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(at), 0);
        return {Tensor::zeros(facts.dtype, shape)};
    }
    const Tensor axes = Tensor::list(Ints{axis});
    for (Tensor& item : items)
        item = compute("Unsqueeze", {item, axes});
    return {compute("Concat", items, {{"axis", axis}})};
}

const Facts& result_facts(const ir::Graph& body, std::size_t i) {
    return body[body.outputs()[i].value].facts;
}

std::vector<Datum> branch(const ir::Node& node, std::span<const Datum> inputs, std::span<const Datum> captures,
                          const Context& context, const BodyRunner& run_body) {
    require(inputs.size() == 1, "an If needs a condition");
    const char* name = scalar_of(inputs[0]) != 0 ? "then_branch" : "else_branch";
    return run_body(body_index(node, name, 0, node.outputs.size()), {}, captures, context);
}

std::vector<Datum> loop(const ir::Node& node, std::span<const Datum> inputs, std::span<const Datum> captures,
                        const Context& context, const BodyRunner& run_body) {
    std::vector<Datum> state(inputs.begin(), inputs.end());
    state.resize(std::max<std::size_t>(state.size(), 2));
    const std::size_t carried = state.size() - 2;
    require(carried <= node.outputs.size(), "a Loop needs an output for each value that it carries");
    if (!state[0].tensor && !state[1].tensor)
        fail("a Loop with neither a trip count nor a condition never ends");
    const std::size_t index = body_index(node, "body", state.size(), node.outputs.size() + 1);
    const ir::Graph& body = node.bodies[index].graph;
    const std::int64_t limit = state[0].tensor ? scalar_of(state[0]) : std::numeric_limits<std::int64_t>::max();
    const auto as_input = [&](std::size_t i, DType type, std::int64_t value) {
        return Datum{Tensor::from_ints(type, Ints(body[body.inputs()[i]].facts.shape.rank(), 1), {&value, 1})};
    };
    std::vector<std::vector<Tensor>> scans(node.outputs.size() - carried);
    bool running = !state[1].tensor || scalar_of(state[1]) != 0;
    for (std::int64_t trip = 0; trip < limit && running; ++trip) {
        state[0] = as_input(0, DType::i64, trip);
        state[1] = as_input(1, DType::boolean, 1);
        const std::vector<Datum> results = run_body(index, state, captures, context.trip(trip));
        running = scalar_of(results[0]) != 0;
        std::copy_n(results.begin() + 1, carried, state.begin() + 2);
        for (std::size_t i = 0; i < scans.size(); ++i)
            scans[i].push_back(tensor_of(results[1 + carried + i]));
    }
    state.erase(state.begin(), state.begin() + 2);
    for (std::size_t i = 0; i < scans.size(); ++i)
        state.push_back(stack(std::move(scans[i]), 0, result_facts(body, 1 + carried + i)));
    return state;
}

std::vector<Datum> scan(const ir::Node& node, std::span<const Datum> inputs, std::span<const Datum> captures,
                        const Context& context, const BodyRunner& run_body) {
    const ScanLayout layout(node);
    const std::size_t index = body_index(node, "body", inputs.size(), node.outputs.size());
    const ir::Graph& body = node.bodies[index].graph;
    const std::span<const Datum> scanned = inputs.subspan(layout.states);
    std::int64_t length = 0;
    for (std::size_t i = 0; i < scanned.size(); ++i) {
        const Ints& shape = tensor_of(scanned[i]).shape();
        const std::int64_t size = shape[checked_axis(layout.input_axes[i], shape.size())];
        require(i == 0 || size == length, "the inputs of a Scan differ in length");
        length = size;
    }
    std::vector<Datum> state(inputs.begin(), inputs.end());
    std::vector<std::vector<Tensor>> scans(layout.output_axes.size());
    for (std::int64_t step = 0; step < length; ++step) {
        for (std::size_t i = 0; i < scanned.size(); ++i) {
            const Ints at{layout.input_directions[i] != 0 ? length - 1 - step : step};
            state[layout.states + i] = {
                compute("Gather", {scanned[i].tensor, Tensor::of({}, at)}, {{"axis", layout.input_axes[i]}})};
        }
        const std::vector<Datum> results = run_body(index, state, captures, context.trip(step));
        std::copy_n(results.begin(), layout.states, state.begin());
        for (std::size_t i = 0; i < scans.size(); ++i)
            scans[i].push_back(tensor_of(results[layout.states + i]));
    }
    state.resize(layout.states);
    for (std::size_t i = 0; i < scans.size(); ++i) {
        if (layout.output_directions[i] != 0)
            std::reverse(scans[i].begin(), scans[i].end());
        state.push_back(stack(std::move(scans[i]), layout.output_axes[i], result_facts(body, layout.states + i)));
    }
    return state;
}

std::vector<Datum> map(const ir::Node& node, std::span<const Datum> inputs, std::span<const Datum> captures,
                       const Context& context, const BodyRunner& run_body) {
    require(!inputs.empty() && inputs[0].sequence != nullptr, "expected a sequence");
    const std::size_t index = body_index(node, "body", inputs.size(), node.outputs.size());
    const std::size_t length = inputs[0].sequence->size();
    std::vector<std::vector<Tensor>> lists(node.outputs.size());
    for (std::size_t at = 0; at < length; ++at) {
        std::vector<Datum> items(inputs.begin(), inputs.end());
        for (Datum& item : items) {
            require(!item.sequence || item.sequence->size() == length, "the sequences differ in length");
            item = {item.sequence ? (*item.sequence)[at] : item.tensor};
        }
        const std::vector<Datum> results =
            run_body(index, items, captures, context.trip(static_cast<std::int64_t>(at)));
        for (std::size_t i = 0; i < lists.size(); ++i)
            lists[i].push_back(tensor_of(results[i]));
    }
    std::vector<Datum> outputs(lists.size());
    for (std::size_t i = 0; i < lists.size(); ++i)
        outputs[i].sequence = std::make_shared<const std::vector<Tensor>>(std::move(lists[i]));
    return outputs;
}

} // namespace

std::vector<Datum> evaluate_control(const ir::Node& node, std::span<const Datum> operands, const Context& context,
                                    const BodyRunner& run_body) {
    const auto run = node.op.is("If") ? branch : node.op.is("Loop") ? loop : node.op.is("Scan") ? scan : map;
    return run(node, operands.first(node.inputs().size()), operands.last(node.capture_count), context, run_body);
}

} // namespace reweave::ops
