#include "compiler/verify/draft.hpp"

#include "compiler/verify/parameters.hpp"
#include "match/attributes.hpp"
#include "match/replacement.hpp"
#include "ops/infer.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::verify {
namespace {

using ir::ValueId;

int rigidity(const Plan& plan) {
    if (plan.scalar || plan.literal.is_number())
        return 0;
    if (plan.bound())
        return 4;
    if (!plan.nodes.empty()) // a `Split` goes before the inputs that may want its other pieces
        return std::ranges::count(plan.nodes[0].pattern->ops.ops, ir::Op("Split")) > 0 ? 3 : 2;
    return plan.shapes.empty() ? 1 : 2;
}

} // namespace

std::size_t from_front(std::int64_t axis, std::size_t rank) {
    const auto count = static_cast<std::int64_t>(rank);
    require(axis >= -count && axis < count);
    return axis < 0 ? axis + count : axis;
}

Draft::Draft(InstanceBuilder& builder, const Plan& plan, const Want& want, ir::Op op)
    : builder(builder), choices(builder.choices), want(want), op(op), plan_(plan), form_(schema::find(op)),
      plans_(builder.planner.inputs(plan.nodes, op)), inputs_(plans_.size()) {
    if (form_ != nullptr)
        outputs = std::max<std::size_t>(form_->min_outputs, 1);
    for (const Goal& node : plan.nodes)
        if (node.pattern->output != core::Pattern::any_output)
            outputs = std::max<std::size_t>(outputs, node.pattern->output + 1);
    for (const Goal& tuple : plan.outputs) {
        const Arity arity = arity_of({&tuple, 1});
        const auto most = static_cast<std::int64_t>(std::min(arity.most, arity.least + 2));
        outputs = std::max<std::size_t>(outputs, choices.between(static_cast<std::int64_t>(arity.least), most));
    }
}

std::vector<std::size_t> Draft::rigid_first() const {
    std::vector<std::size_t> order;
    for (int level = 4; level >= 0; --level)
        for (std::size_t i = 0; i < plans_.size(); ++i)
            if (plans_[i] && rigidity(*plans_[i]) == level)
                order.push_back(i);
    return order;
}

std::optional<Ints> Draft::stated_list(std::size_t index) const {
    if (!has(index))
        return std::nullopt;
    const Plan& plan = *plans_[index];
    if (const ValueId value = plan.bound()) {
        const Tensor& constant = builder.instance.graph[value].facts.constant;
        return constant ? std::optional(constant.to_ints()) : std::nullopt;
    }
    const Term* pinned = plan.pinned(Pin::Aspect::value);
    const Term& term = pinned != nullptr ? *pinned : plan.literal;
    if (!term.is(Term::Kind::list))
        return std::nullopt;
    return matching::term_tensor(term, DType::i64).to_ints();
}

Dims Draft::start_shape(std::size_t least_rank, std::size_t most_rank) {
    if (want.shape && want.shape->size() >= least_rank && want.shape->size() <= most_rank)
        return *want.shape;
    return builder.shape(least_rank, most_rank);
}

const schema::Parameter* Draft::parameter(std::size_t index) const {
    if (form_ == nullptr || form_->inputs.empty())
        return nullptr;
    return &form_->inputs[std::min(index, form_->inputs.size() - 1)];
}

DType Draft::input_type(std::size_t index) {
    const ir::Graph& graph = builder.instance.graph;
    const schema::Parameter* own = parameter(index);
    schema::TypeSet allowed = own != nullptr && own->types != 0 ? own->types : ~schema::TypeSet{0};
    for (std::size_t i = 0; i < plans_.size(); ++i) {
        const bool is_tied = i == index || own == nullptr ||
                             (!own->type_variable.empty() && parameter(i)->type_variable == own->type_variable);
        if (!plans_[i] || !is_tied)
            continue;
        if (const ValueId value = inputs_[i] ? inputs_[i] : plans_[i]->bound())
            return graph[value].facts.dtype;
        if (const Term* pinned = plans_[i]->pinned(Pin::Aspect::dtype))
            return pinned->as_dtype();
        allowed &= plans_[i]->types;
    }
    if (own == nullptr || (!own->type_variable.empty() && own->type_variable == form_->outputs[0].type_variable))
        return builder.type(allowed, want.dtype);
    if (op.name().starts_with("Cast") && choices.one_in(2))
        return builder.type(allowed, DType::string); // never allowed, so any type may come
    if (index > 0 && inputs_[0] && (allowed & schema::type_bit(DType::f32)) != 0 && !choices.one_in(6))
        return builder.type(allowed, graph[inputs_[0]].facts.dtype);
    const bool is_index = (allowed & (schema::type_bit(DType::f32) | schema::type_bit(DType::u8))) == 0;
    return builder.type(allowed, is_index && !choices.one_in(8) ? DType::i64 : DType::undefined);
}

const ir::Facts& Draft::facts(std::size_t index) const {
    require(has(index));
    return builder.instance.graph[inputs_[index]].facts;
}

Dims Draft::input(std::size_t index, Want wanted) {
    if (!has(index))
        return {};
    const Choices::Place place(choices, index);
    if (wanted.dtype == DType::undefined)
        wanted.dtype = input_type(index);
    if (wanted.data) {
        wanted.shape = wanted.data.shape();
        wanted.data = is_float(wanted.data.dtype())
                          ? Tensor::from_doubles(wanted.dtype, *wanted.shape, wanted.data.to_doubles())
                          : Tensor::from_ints(wanted.dtype, *wanted.shape, wanted.data.to_ints());
    }
    const Dims wish = wanted.shape.value_or(Dims());
    inputs_[index] = builder.value(*plans_[index], std::move(wanted));
    const ir::Shape& shape = builder.instance.graph[inputs_[index]].facts.shape;
    return shape.is_static() ? shape.sizes() : wish;
}

Dims Draft::indices(std::size_t index, const Dims& shape, const Ints& values) {
    return input(index, Want{.data = Tensor::of(shape, values), .may_be_fed = true});
}

Ints Draft::list(std::size_t index, const Ints& values) {
    if (!has(index))
        return {};
    input(index, Want{.data = Tensor::list(values)});
    const Tensor& constant = builder.instance.graph[inputs_[index]].facts.constant;
    return constant ? constant.to_ints() : values;
}

bool Draft::is_free(std::string_view name) const {
    return std::ranges::all_of(plan_.nodes, [&](const Goal& node) {
        const auto names = [&](std::string_view wanted) {
            return std::ranges::count(node.pattern->attributes, wanted, &core::Pattern::Attribute::name) > 0;
        };
        return node.pattern->open_attributes || names(name) || (name == "auto_pad" && names("pads"));
    });
}

std::optional<ir::Attribute> Draft::stated(std::string_view name) {
    const Term* term = plan_.pinned(Pin::Aspect::attribute, name);
    for (const Goal& node : plan_.nodes) {
        for (const auto& [attribute, operand] : node.pattern->attributes) {
            const Term& given =
                operand.slot == core::no_slot ? operand.literal : builder.planner.variable(node, operand.slot).term;
            if (attribute == name && !given.is(Term::Kind::absent))
                term = &given;
        }
    }
    if (term == nullptr)
        return std::nullopt;
    ir::Attributes written;
    matching::write_attribute(builder.site, op, name, *term, written);
    // One that equals its default is not written.
    return written.has(name) ? *written.find(name) : form_->attribute(name)->fallback;
}

void Draft::withhold(std::string_view name) {
    settled_.emplace_back(name);
    if (const std::optional<ir::Attribute> value = stated(name))
        attributes_.set(name, *value);
}

std::optional<ir::Attribute> Draft::offer(std::string_view name, const ir::Attribute& proposal) {
    const schema::AttributeSchema* known = form_->attribute(name);
    if (known == nullptr)
        return std::nullopt;
    withhold(name);
    const Choices::Place place(choices, hash_text(name));
    if (!attributes_.has(name) && (known->required || (is_free(name) && choices.below(3) != 0)))
        attributes_.set(name, proposal);
    const ir::Attribute* value = attributes_.find(name);
    if (value == nullptr)
        return std::nullopt;
    return *value;
}

std::int64_t Draft::offer_int(std::string_view name, std::int64_t proposal, std::int64_t fallback) {
    offer(name, proposal);
    return attributes_.get_int(name, fallback);
}

Ints Draft::offer_ints(std::string_view name, const Ints& proposal, const Ints& fallback) {
    offer(name, proposal);
    return attributes_.get_ints(name, fallback);
}

std::size_t Draft::axis(std::size_t rank, std::int64_t fallback) {
    const std::int64_t proposal = choices.below(rank);
    const std::int64_t shift = choices.one_in(3) ? static_cast<std::int64_t>(rank) : 0;
    return from_front(offer_int("axis", proposal - shift, fallback), rank);
}

ValueId Draft::add_custom(const core::CustomOp& custom) {
    detail::NewNode node{Term::op(op)};
    for (const ValueId value : inputs_)
        node.inputs.push_back({value ? Term::value(value.index) : Term()});
    for (const core::Parameter& attribute : custom.attributes) {
        const bool varies = (attribute.fallback.is(Term::Kind::absent) && !custom.foreign) ||
                            (is_free(attribute.name) && choices.one_in(2));
        Term term = varies ? make_term(attribute.type, builder.subject.hints, choices) : attribute.fallback;
        for (const Goal& goal : plan_.nodes)
            for (const auto& [name, operand] : goal.pattern->attributes)
                if (name == attribute.name && !operand.literal.is(Term::Kind::absent))
                    term = operand.literal;
        node.attributes.push_back({attribute.name, term});
    }
    const std::vector<ValueId> results = matching::outputs_of(builder.site, matching::make_node(builder.site, node));
    const std::uint32_t wanted = plan_.nodes[0].pattern->output;
    require(builder.instance.graph[results[0]].producer &&
            (wanted < results.size() || wanted == core::Pattern::any_output));
    return results[wanted < results.size() ? wanted : 0];
}

ValueId Draft::add_with_bodies() {
    ir::Graph& graph = builder.instance.graph;
    const ir::NodeId node = graph.add_node(op, inputs_, outputs, attributes_);
    graph[node].bodies = std::move(bodies);
    for (const ValueId value : captures)
        graph.capture(node, value);
    ops::infer(graph, node);
    return graph[node].outputs[0];
}

ValueId Draft::add_standard() {
    require(form_ != nullptr);
    for (const schema::AttributeSchema& attribute : form_->attributes) {
        if (std::ranges::count(settled_, attribute.name) > 0)
            continue;
        const Choices::Place place(choices, hash_text(attribute.name));
        if (const auto proposal = propose_attribute(op, attribute, builder.subject.hints, choices))
            offer(attribute.name, *proposal);
        else
            withhold(attribute.name);
    }
    ir::Graph& graph = builder.instance.graph;
    const ValueId first = bodies.empty() ? ops::emit(graph, op, inputs_, attributes_, outputs) : add_with_bodies();
    const std::vector<ValueId>& results = graph.producer(first)->outputs;
    for (const Goal& node : plan_.nodes) {
        if (node.pattern->output == core::Pattern::any_output)
            continue;
        require(node.pattern->output < results.size());
        return results[node.pattern->output];
    }
    return choices.pick(results);
}

ValueId Draft::finish() {
    std::optional<Dims> shape;
    for (const std::size_t index : rigid_first())
        if (!inputs_[index])
            shape = input(index, shape ? *shape : start_shape());
    const core::Program& program = builder.subject.setting.rules->program;
    const core::CustomOp* custom = matching::find_custom(program, op);
    const ValueId result = custom != nullptr ? add_custom(*custom) : add_standard();

    ir::Graph& graph = builder.instance.graph;
    const ir::NodeId node = graph[result].producer;
    for (const ValueId output : graph[node].outputs) {
        graph[output].name = cat('t', output.index);
        if (output != result && graph[output].facts.dtype != DType::undefined)
            builder.spare_outputs.push_back(output);
    }
    for (const Goal& goal : plan_.nodes)
        for (const auto& [name, operand] : goal.pattern->attributes)
            if (operand.slot != core::no_slot)
                builder.planner.variable(goal, operand.slot).term =
                    matching::read_attribute(graph, program, node, name);
    return result;
}

} // namespace reweave::verify
