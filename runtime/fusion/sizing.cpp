#include "fusion/sizing.hpp"

#include "fusion/lower.hpp"
#include "fusion/markers.hpp"
#include "ops/einsum.hpp"
#include "ops/geometry.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>

namespace reweave::fusion {
namespace {

using ir::Facts;
using ir::NodeId;
using ir::ValueId;

/// A longer size gets a symbol, so that a product of several still has a normal form.
constexpr std::size_t longest_size = 12;
constexpr Int most_elements = 64;

bool is_small(const Facts& facts) {
    return facts.kind == Facts::Kind::tensor && facts.shape.is_static() &&
           ir::is_at_most(product(facts.shape.dims()), most_elements);
}

bool are_computable(const Sizes& sizes) {
    return std::ranges::all_of(sizes, ir::is_computable);
}

bool is_unranked(const Facts& facts) {
    return facts.kind == Facts::Kind::tensor && (!facts.shape.has_rank() || facts.dtype == DType::undefined);
}

/// Whether the shapes of the node's outputs follow from sizes and constants alone.
bool follows_from_sizes(const ir::Graph& graph, const ir::Node& node) {
    if (markers::is_marker(node) || node.legacy || node.callee)
        return false;
    // Inference does not count what a `NonZero` or its kin select, even from a constant.
    if (!has_lowering(node.op) && ops::traits(node.op).mapping == ops::Mapping::many_to_many &&
        ops::first_sizing_input(node.op) < node.operands.size())
        return false;
    for (std::size_t slot = 0; slot < node.operands.size(); ++slot) {
        if (!node.operands[slot])
            continue;
        const Facts& facts = graph[node.operands[slot]].facts;
        if (facts.kind != Facts::Kind::tensor || !are_computable(facts.shape.dims()) ||
            (slot >= ops::first_sizing_input(node.op) && !facts.constant &&
             !(facts.elements && are_computable(*facts.elements))))
            return false;
    }
    return true;
}

/// Replaces each size in `facts` that is no number.
void change_sizes(std::optional<Facts>& facts, const std::function<Size(const Size&)>& change) {
    const auto all = [&](Sizes sizes) {
        for (Size& size : sizes)
            size = size.is_known() ? size : change(size);
        return sizes;
    };
    if (!facts)
        return;
    facts->shape = all(facts->shape.dims());
    if (facts->elements)
        facts->elements = std::make_shared<const Sizes>(all(*facts->elements));
}

} // namespace

std::vector<Shaping> shaping_values(const ir::Graph& graph) {
    std::vector<Shaping> shaping(graph.value_limit());
    const std::vector<NodeId> order = graph.order();
    for (auto id = order.rbegin(); id != order.rend(); ++id) {
        const ir::Node& node = graph[*id];
        Shaping passed = Shaping::none;
        for (const ValueId output : node.outputs)
            passed = std::max(passed, shaping[output.index]);
        if (node.op.is("Shape") || node.op.is("Size") || markers::is_marker(node) || !node.bodies.empty())
            continue;
        for (std::size_t slot = 0; slot < node.operands.size(); ++slot) {
            const ValueId operand = node.operands[slot];
            if (!operand)
                continue;
            const Facts& facts = graph[operand].facts;
            Shaping need = passed;
            if (has_lowering(node.op) && slot >= ops::first_sizing_input(node.op))
                need = std::max(need, shaping_need(node.op, slot));
            if (need == Shaping::sizes && !is_integer(facts.dtype) && facts.dtype != DType::boolean)
                continue;
            if (!facts.shape.is_static() || is_small(facts))
                shaping[operand.index] = std::max(shaping[operand.index], need);
        }
    }
    return shaping;
}

void Sizing::run(bool is_last) {
    read_exactly_ = keep_fragility(graph_);
    sizing_.clear();
    for (const Shaping shaping : shaping_values(graph_))
        sizing_.push_back(shaping == Shaping::sizes && !symbols_.is_cautious());
    lists_.clear();
    versions_.clear();
    for (const ValueId input : std::vector(graph_.inputs()))
        name_elements(input);
    // What follows a result of unknown rank is sized when the rank is known.
    std::vector<bool> waits(graph_.node_limit());
    const auto is_late = [&](ValueId value) {
        const NodeId producer = value ? graph_[value].producer : NodeId();
        return value && (is_unranked(graph_[value].facts) || (producer.index < waits.size() && waits[producer.index]));
    };
    for (const NodeId id : graph_.order()) {
        symbols_.subject = ir::describe(graph_, id);
        for (const ValueId operand : graph_[id].operands)
            refresh(operand);
        try {
            waits[id.index] = std::ranges::any_of(graph_[id].operands, is_late);
            if (waits[id.index])
                ops::infer(graph_, id);
            else
                visit(id, is_last);
        } catch (const TypeError& error) {
            fail<TypeError>(symbols_.subject, ": ", error.what());
        }
    }
    graph_.remove_dead();
    for (ValueId value{0}; value.index < graph_.value_limit(); ++value.index)
        refresh(value);
}

void Sizing::refresh(ValueId value) {
    versions_.resize(graph_.value_limit());
    if (value && std::exchange(versions_[value.index], equations_.version()) != equations_.version())
        equations_.resolve(graph_[value].facts);
}

void Sizing::visit(NodeId id, bool is_last) {
    if (markers::is_marker(graph_[id]))
        return;
    equate_operands(id);
    bool is_unsure = false;
    const std::optional<Sizes> declared = literal_target(graph_[id], is_unsure);
    ops::infer(graph_, id);
    if (const ir::Node& node = graph_[id]; !node.bodies.empty()) {
        if (!is_last && node.op.is("If") && node.input(0) && graph_[node.input(0)].facts.constant)
            return;
        detach_bodies(graph_, id, read_exactly_.contains(id), controls_);
    }
    for (std::size_t slot = 0; slot < graph_[id].outputs.size(); ++slot) {
        const ValueId output = graph_[id].outputs[slot];
        const Facts& facts = graph_[output].facts;
        if (!graph_[output].is_used() || facts.kind != Facts::Kind::tensor || is_unranked(facts))
            continue;
        if (facts.elements && facts.shape.is_static() && are_computable(*facts.elements))
            replace_by_sizes(output);
        else if (facts.shape.is_static())
            name_elements(output);
        else if (markers::sizer_of(graph_, output) == nullptr)
            name_axes(id, slot, declared, is_unsure);
    }
}

void Sizing::equate_operands(NodeId id) {
    const ir::Node node{graph_[id].op, graph_[id].operands};
    const auto rank = [&](std::size_t operand) {
        return node.input(operand) ? std::ssize(graph_[node.input(operand)].facts.shape.dims()) : 0;
    };
    // The sizes that must agree, by a label. `axis` counts from the end if it is negative.
    std::map<Int, std::vector<Place>> broadcast, equal;
    const auto add = [&](std::vector<Place>& places, std::size_t operand, Int axis) {
        if (axis += axis < 0 ? rank(operand) : 0; axis >= 0 && axis < rank(operand))
            places.push_back({graph_[node.input(operand)].facts.shape[axis], operand, static_cast<std::size_t>(axis)});
    };
    const auto align = [&](std::size_t operands, Int skipped) {
        for (std::size_t operand = 0; operand < operands; ++operand)
            for (Int axis = -1 - skipped; axis >= -rank(operand); --axis)
                add(broadcast[axis], operand, axis);
    };
    if (node.op.is("Expand") && node.input(1)) {
        align(1, 0);
        const Sizes target = ops::symbolic_elements(graph_[node.input(1)].facts).value_or(Sizes());
        for (std::size_t axis = 0; axis < target.size(); ++axis)
            broadcast[static_cast<Int>(axis) - std::ssize(target)].push_back({target[axis], nowhere, 0});
    } else if (node.op.is("MatMul")) {
        align(2, 2);
        add(equal[0], 0, -1);
        add(equal[0], 1, rank(1) == 1 ? -1 : -2);
    } else if (node.op.is("Concat") && rank(0) > 0) {
        const Int joined = (graph_[id].attributes.get_int("axis", 0) + rank(0)) % rank(0);
        for (std::size_t operand = 0; operand < node.operands.size(); ++operand)
            for (Int axis = 0; axis < rank(0); ++axis)
                if (axis != joined)
                    add(equal[axis], operand, axis);
    } else if (node.op.is("Attention")) {
        for (const std::size_t operand : {0, 1, 2, 4, 5})
            add(equal[0], operand, 0);
        for (const std::size_t operand : {1, 2, 4, 5})
            add(equal[operand < 3 ? 1 : 2], operand, -2);
    } else if (node.op.is("Einsum")) {
        const ops::EinsumLabels labels = ops::einsum_labels(graph_, graph_[id]);
        for (std::size_t operand = 0; operand < labels.inputs.size(); ++operand)
            for (std::size_t axis = 0; axis < labels.inputs[operand].size(); ++axis)
                add(broadcast[labels.inputs[operand][axis]], operand, static_cast<Int>(axis));
    } else if (ops::traits(node.op).elementwise && !node.op.is("CastLike")) {
        align(node.operands.size(), 0);
    }
    for (const auto& [label, places] : equal)
        equate(id, places, false);
    for (const auto& [label, places] : broadcast)
        equate(id, places, true);
    for (const ValueId operand : graph_[id].operands)
        refresh(operand);
}

void Sizing::equate(NodeId id, const std::vector<Place>& places, bool broadcasts) {
    const auto counts = [&](const Size& size) { return ir::is_computable(size) && !(broadcasts && size == 1); };
    std::optional<Size> best;
    for (const Place& place : places)
        if (counts(place.size) && (!best || ir::length_of(place.size) < ir::length_of(*best)))
            best = place.size;
    for (const Place& place : places) {
        if (!counts(place.size) || place.size == *best)
            continue;
        const Size size = equations_.resolve(place.size), wanted = equations_.resolve(*best);
        if (ir::is_equal(size, wanted).has_value() || (broadcasts && !symbols_.guess_equal(size, wanted)))
            continue;
        symbols_.require_equal(size, wanted);
        // Without a solution, inference would still see two sizes that may broadcast.
        if (equations_.solve(size, wanted) || !broadcasts || place.operand == nowhere)
            continue;
        const ValueId operand = graph_[id].operands[place.operand];
        Sizes shape = graph_[operand].facts.shape.dims();
        shape[place.axis] = wanted;
        const NodeId marker = graph_.add_node(markers::sized(), {operand}, 1, {}, graph_[id].position);
        Facts& facts = graph_[graph_[marker].outputs[0]].facts;
        facts.dtype = graph_[operand].facts.dtype;
        facts.shape = std::move(shape);
        graph_.set_operand(id, place.operand, graph_[marker].outputs[0]);
    }
}

std::optional<Sizes> Sizing::literal_target(const ir::Node& node, bool& is_unsure) {
    if (!node.op.is("Reshape") || node.operands.size() != 2 || !node.input(0) || !node.input(1))
        return std::nullopt;
    const Sizes& input = graph_[node.operands[0]].facts.shape.dims();
    const auto& target = graph_[node.operands[1]].facts.elements;
    if (!target || !are_computable(*target) || !are_computable(input))
        return std::nullopt;
    const bool copies = node.attributes.get_int("allowzero", 0) == 0;
    Sizes sizes = *target;
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
        const bool has_source = copies && axis < input.size();
        if (sizes[axis] == 0 && has_source)
            sizes[axis] = input[axis];
        const bool may_copy = has_source && !ir::zero_implies_zero(sizes[axis], input[axis]);
        if (!sizes[axis].is_known() && std::ranges::count(input, sizes[axis]) * (may_copy ? 0 : 1) == 0)
            is_unsure = !symbols_.guess_at_most(may_copy ? 1 : 0, sizes[axis]) || is_unsure;
    }
    if (const auto rest = std::ranges::find(sizes, Size(-1)); rest != sizes.end()) {
        *rest = 1;
        if (product(sizes) == 0)
            return std::nullopt;
        *rest = floor_div(product(input), product(sizes));
    }
    return is_unsure ? std::nullopt : std::optional(sizes);
}

void Sizing::name_axes(NodeId id, std::size_t slot, const std::optional<Sizes>& declared, bool is_unsure) {
    const ValueId value = graph_[id].outputs[slot];
    const Sizes inferred = graph_[value].facts.shape.dims();
    Sizes shape = declared && !are_computable(inferred) ? *declared : inferred;
    Dims bound(shape.size(), -1);
    const bool is_measurable = follows_from_sizes(graph_, graph_[id]);
    // A body's sizes hold only under guesses that its own code makes and checks.
    is_unsure = is_unsure || graph_[id].op == markers::control();
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        Size& size = shape[axis];
        const bool is_exact = ir::is_computable(size) && !is_unsure && !ops::may_overhang(graph_, graph_[id], axis);
        if (size.is_known() || (is_exact && ir::length_of(size) <= longest_size))
            continue;
        std::uint64_t key = size.hash();
        if (ir::is_computable(size) && !is_exact)
            key = mix(mix(graph_.identity(value), axis), key);
        const auto [named, is_new] = names_.try_emplace(key);
        if (is_new && is_exact)
            named->second = symbols_.derived({size}, [](std::span<const Int> numbers) { return numbers[0]; });
        else if (is_new)
            named->second = is_measurable ? measured(id, slot, axis) : symbols_.of_data();
        const std::size_t number = Symbols::number(*named->second.name());
        bound[axis] = symbols_.all()[number].formula ? -1 : static_cast<Int>(number);
        size = equations_.resolve(named->second);
    }
    if (shape != inferred)
        mark(value, Facts::tensor(graph_[value].facts.dtype, shape), {{"axes", bound}});
}

Size Sizing::measured(NodeId id, std::size_t slot, std::size_t axis) {
    const ir::Node& node = graph_[id];
    std::vector<std::optional<Facts>> inputs(node.operands.size());
    Sizes parameters;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if (node.operands[i]) {
            const Facts& facts = graph_[node.operands[i]].facts;
            inputs[i] = i >= ops::first_sizing_input(node.op) ? facts : Facts::tensor(facts.dtype, facts.shape);
        }
        change_sizes(inputs[i], [&](const Size& size) { return parameters.emplace_back(size); });
    }
    const auto infer = [inputs, slot, axis, op = node.op, attributes = node.attributes, count = node.outputs.size(),
                        subject = symbols_.subject](std::span<const Int> numbers) {
        std::vector<std::optional<Facts>> actual = inputs;
        std::vector<const Facts*> given;
        std::size_t next = 0;
        for (std::optional<Facts>& facts : actual) {
            change_sizes(facts, [&](const Size&) { return numbers[next++]; });
            given.push_back(facts ? &*facts : nullptr);
        }
        try {
            const ir::Shape shape = ops::infer(op, attributes, given, count)[slot].shape;
            if (axis >= shape.rank() || !shape[axis].is_known())
                fail<Unsupported>(subject, " is unsupported for these sizes");
            return shape[axis].value();
        } catch (const TypeError& error) {
            fail<TypeError>(subject, ": ", error.what());
        }
    };
    return symbols_.derived(std::move(parameters), infer);
}

void Sizing::name_elements(ValueId value) {
    const Facts facts = graph_[value].facts;
    const auto is_marked = [&](const ir::Use& use) { return graph_[use.node].attributes.has("elements"); };
    if (value.index >= sizing_.size() || !sizing_[value.index] || facts.constant || !is_signed(facts.dtype) ||
        !is_small(facts) || std::ranges::any_of(graph_[value].uses, is_marked))
        return;
    Sizes elements = facts.elements ? *facts.elements : Sizes(product(facts.shape.dims()).value(), ir::arbitrary(0));
    Dims bound(elements.size(), -1);
    for (std::size_t i = 0; i < elements.size(); ++i) {
        if (ir::is_computable(elements[i]))
            continue;
        bound[i] = std::ssize(symbols_.all());
        elements[i] = symbols_.of_data();
        symbols_.guess_not_negative(elements[i]);
    }
    Facts marked = Facts::tensor(facts.dtype, facts.shape);
    marked.elements = std::make_shared<const Sizes>(std::move(elements));
    mark(value, std::move(marked), {{"elements", bound}});
}

ValueId Sizing::mark(ValueId value, Facts facts, ir::Attributes attributes) {
    const Dims bound = attributes.get_ints("axes", attributes.get_ints("elements"));
    const ir::Node* producer = graph_.producer(value);
    const NodeId marker =
        graph_.add_node(markers::sized(), {}, 1, std::move(attributes), producer != nullptr ? producer->position : 0);
    const ValueId marked = graph_[marker].outputs[0];
    facts.identity = graph_.identity(marked);
    graph_[marked].facts = std::move(facts);
    graph_[marked].name = graph_[value].name;
    graph_.replace_uses(value, marked);
    graph_.set_inputs(marker, {value});
    // As an output it stays, even if only its size is used.
    for (const Int number : bound)
        if (number >= 0 && sources_.emplace(symbols_.all()[number].epoch, graph_.outputs().size()).second)
            graph_.add_output(marked, {});
    return marked;
}

void Sizing::replace_by_sizes(ValueId value) {
    const Facts facts = graph_[value].facts;
    const std::uint64_t key =
        mix(mix(facts.shape.hash(), ir::Shape(*facts.elements).hash()), static_cast<std::uint64_t>(facts.dtype));
    ValueId& list = lists_[key];
    if (!list && are_known(*facts.elements)) {
        list = graph_.add_constant(Tensor::from_ints(facts.dtype, facts.shape.sizes(), numbers_of(*facts.elements)));
    } else if (!list) {
        std::size_t epoch = 0;
        for (const Size& element : *facts.elements)
            epoch = std::max(epoch, symbols_.epoch(element));
        std::vector<ValueId> after;
        if (epoch > 0)
            after.push_back(graph_.outputs()[sources_.at(epoch)].value);
        const NodeId marker = graph_.add_node(markers::sizes(), after, 1, {}, graph_.producer(value)->position);
        list = graph_[marker].outputs[0];
        graph_[list].facts = facts;
        graph_[list].facts.identity = graph_.identity(list);
    }
    graph_.replace_uses(value, list);
}

} // namespace reweave::fusion
