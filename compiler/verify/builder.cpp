// Builds an instance bottom-up: wishes for types and shapes go down the pattern, values come back.
#include "compiler/verify/draft.hpp"
#include "match/attributes.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <utility>

namespace reweave::verify {
namespace {

using ir::ValueId;
using schema::type_bit;

constexpr std::size_t max_elements = 1U << 14U;
constexpr std::array plain_types = {DType::f32, DType::f64, DType::i32,    DType::i64, DType::i8,
                                    DType::u8,  DType::f16, DType::bf16,   DType::i16, DType::u16,
                                    DType::u32, DType::u64, DType::boolean};

DType theme_type(const Hints& hints, Choices& choices) {
    const DType common = choices.pick({DType::f32, DType::f32, DType::f32, DType::f32, DType::f64, DType::f64,
                                       DType::i32, DType::undefined, DType::undefined, DType::undefined});
    const DType any = plain_types[choices.below(plain_types.size())];
    if (!hints.types.empty() && choices.one_in(3))
        return choices.pick(hints.types);
    return common == DType::undefined ? any : common;
}

/// Now and then a high one, which may be just past a number that the rule compares ranks with.
std::size_t theme_rank(const Hints& hints, std::int64_t length, Choices& choices) {
    const std::size_t usual = choices.pick({0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3, 4, 4, 4, 5});
    std::vector<std::size_t> high{6, 7, 8};
    for (const double number : hints.reads_rank ? hints.numbers : std::vector<double>())
        for (const double rank : {number + 1, number + 2})
            if (rank > 6 && rank <= max_rank)
                high.push_back(static_cast<std::size_t>(rank));
    const std::size_t unusual = choices.pick(high);
    const bool is_high = choices.one_in(high.size() > 3 ? 4 : 10);
    return length != 0 ? std::max<std::size_t>(1, usual - usual / 3) : is_high ? unusual : usual;
}

/// Whether a small input could have this list as its shape.
bool could_be_shape(const Tensor& list) {
    if (list.dtype() != DType::i64 || list.rank() != 1)
        return false;
    double count = 1;
    for (const double size : list.to_doubles())
        count *= size > 0 ? size : 2.0 * max_elements;
    return count <= max_elements;
}

/// Those that a conjunction of node patterns allows, and that there is a way to make valid. One that branches or
/// repeats has to be named.
std::vector<ir::Op> fitting_operators(const Plan& plan) {
    std::vector<ir::Op> ops;
    for (const Goal& node : plan.nodes)
        if (ops.empty() && node.pattern->ops.classes.empty())
            ops = node.pattern->ops.ops;
    if (ops.empty())
        for (const schema::Schema* form : schema::all())
            if (find_recipe(form->op) != nullptr &&
                std::ranges::count(control_recipes(), form->op.name(), &NamedRecipe::op) == 0)
                ops.push_back(form->op);
    const Arity arity = arity_of(plan.nodes);
    std::erase_if(ops, [&](ir::Op op) {
        const schema::Schema* form = schema::find(op);
        return (form != nullptr && (form->min_inputs > arity.most || form->max_inputs < arity.least)) ||
               !std::ranges::all_of(plan.nodes, [&](const Goal& node) { return node.pattern->ops.contains(op); });
    });
    return ops;
}

} // namespace

void require(bool condition) {
    if (!condition)
        throw Error("no valid graph fits its pattern");
}

InstanceBuilder::InstanceBuilder(Subject& subject, Choices& choices, std::span<const Pin> pins, std::int64_t length)
    : subject(subject), choices(choices), planner(subject, choices, pins),
      site{instance.graph, subject.setting, instance.graph.checkpoint()}, length_(length),
      type_(theme_type(subject.hints, choices)), rank_(theme_rank(subject.hints, length, choices)),
      side_(choices.pick({0, 0, 0, 2, 2, 3})), allows_empty_(choices.one_in(10)),
      room_(subject.hints.needs_room && choices.one_in(4) ? 64 * max_elements : max_elements) {
    room_ = std::max(room_, room_for(length));
}

Instance InstanceBuilder::build() && {
    ir::Graph& graph = instance.graph;
    const std::vector<Goal> roots = planner.roots();
    for (std::size_t i = 0; i < roots.size(); ++i) {
        const Choices::Place place(choices, i);
        const ValueId root = value(planner.plan({roots[i]}), {});
        require(graph[root].producer && !graph[root].is_output());
        graph.add_output(root, graph[root].name);
        instance.roots.push_back(root);
    }
    instance.bindings = planner.bindings();
    if (subject.setting.rules->program.definitions[subject.rule.definition].extent == core::Extent::region)
        grow_region();
    require(length_ == 0 || length_is_used_);
    // On constants alone any replacement folds, so even one that changes nothing would seem to fire.
    require(!instance.feeds.empty() || !instance.bindings.empty() || !has_needless_constant_);
    expose_values();
    if (choices.one_in(6))
        name_dimensions();
    return std::move(instance);
}

/// Further nodes that fit the pattern, each of which reads an earlier one if it can.
void InstanceBuilder::grow_region() {
    ir::Graph& graph = instance.graph;
    for (std::int64_t more = choices.between(0, 4); more > 0; --more) {
        const Choices::Place place(choices, hash_text("member") + instance.roots.size());
        neighbour_ = choices.one_in(3) ? choices.pick(instance.roots) : instance.roots.back();
        const ir::Facts facts = graph[neighbour_].facts;
        require(facts.shape.is_static());
        instance.roots.push_back(value(planner.plan(planner.roots()), {facts.shape.sizes(), facts.dtype}));
    }
    graph.set_outputs({});
    for (const ValueId member : instance.roots)
        if (!graph[member].is_used())
            graph.add_output(member, graph[member].name);
}

std::int64_t InstanceBuilder::size() {
    const std::int64_t free = choices.pick({1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 6});
    const std::uint32_t kind = choices.below(12);
    if (length_ != 0)
        return kind % 3 != 0 && !std::exchange(length_is_used_, true) ? length_ : 1 + free % 2;
    if (kind >= 10 && !subject.hints.sizes.empty())
        return choices.pick(subject.hints.sizes) + choices.pick({0, 0, 0, 1, -1});
    if (kind >= 9 && allows_empty_)
        return 0;
    return side_ == 0 || kind == 8 ? free : side_;
}

Dims InstanceBuilder::shape(std::size_t least_rank, std::size_t most_rank) {
    const std::size_t other = choices.between(least_rank, std::clamp<std::size_t>(4, least_rank, most_rank));
    Dims dims(choices.one_in(6) || rank_ < least_rank || rank_ > most_rank ? other : rank_);
    for (std::int64_t& dim : dims) {
        dim = size();
        if (dims.size() > 3 && dim > 3 && dim <= 6 && subject.hints.sizes.empty())
            dim -= 2;
        if (dims.size() > 5 && length_ == 0)
            dim = std::min<std::int64_t>(dim, 2);
    }
    return dims;
}

DType InstanceBuilder::type(schema::TypeSet allowed, DType wish) {
    std::vector<DType> options;
    for (const DType option : plain_types)
        if ((allowed & type_bit(option)) != 0)
            options.push_back(option);
    require(!options.empty());
    if (std::ranges::count(options, wish) > 0)
        return wish;
    if (wish == DType::undefined && std::ranges::count(options, type_) > 0)
        return type_;
    return choices.one_in(2) ? choices.pick(options) : options[0];
}

ValueId InstanceBuilder::value(const Plan& plan, Want want) {
    ValueId made = plan.bound();
    if (!made)
        made = sibling(plan);
    if (!made) {
        narrow(plan, want);
        if (plan.nodes.empty()) {
            made = leaf(plan, want);
        } else {
            Draft draft(*this, plan, want, choose_operator(plan, want));
            if (const Recipe recipe = find_recipe(draft.op))
                recipe(draft);
            made = draft.finish();
        }
        const ir::Shape& shape = instance.graph[made].facts.shape;
        require(!shape.is_static() || element_count(shape.sizes()) <= room_);
    }
    bind(plan, made);
    return made;
}

/// Often a spare output of a node that is already there: patterns on `Split` are about its pieces.
ValueId InstanceBuilder::sibling(const Plan& plan) {
    if (plan.constant)
        return {};
    const auto fits = [&](const ValueId spare) {
        const ir::Value& value = instance.graph[spare];
        return std::ranges::all_of(plan.nodes, [&](const Goal& node) {
            return node.pattern->ops.contains(instance.graph[value.producer].op) && node.pattern->output == value.slot;
        });
    };
    const auto at = std::ranges::find_if(spare_outputs, fits);
    if (at == spare_outputs.end() || choices.one_in(3))
        return {};
    const ValueId taken = *at;
    spare_outputs.erase(at);
    return taken;
}

/// The pattern's constraints overrule the wish.
void InstanceBuilder::narrow(const Plan& plan, Want& want) {
    if (const Term* dtype = plan.pinned(Pin::Aspect::dtype))
        want.dtype = dtype->as_dtype();
    else if (plan.types != ~schema::TypeSet{0})
        want.dtype = type(plan.types, want.dtype);
    for (const Goal& goal : plan.shapes) {
        Dims dims = want.shape.value_or(Dims());
        const std::vector<core::Operand>& stated = *goal.pattern->dims;
        while (dims.size() < stated.size())
            dims.insert(dims.begin(), want.broadcasts ? 1 : size());
        dims.erase(dims.begin(), dims.end() - std::ssize(stated));
        for (std::size_t i = 0; i < dims.size(); ++i) {
            Term* named = stated[i].slot == core::no_slot ? nullptr : &planner.variable(goal, stated[i].slot).term;
            if (const Term& known = named != nullptr ? *named : stated[i].literal; known.is(Term::Kind::integer))
                dims[i] = known.as_int();
            else if (named != nullptr && plan.nodes.empty())
                *named = Term::integer(dims[i]);
        }
        want.shape = std::move(dims);
        want.broadcasts = false;
    }
    if (const Term* shape = plan.pinned(Pin::Aspect::shape)) {
        want.shape.emplace();
        for (const Term& dim : shape->as_list())
            want.shape->push_back(dim.as_int());
        want.broadcasts = false;
    }
}

void InstanceBuilder::bind(const Plan& plan, ValueId value) {
    for (Variable* variable : plan.variables)
        variable->term = Term::value(value.index);
    const ir::Shape& shape = instance.graph[value].facts.shape;
    for (const Goal& goal : plan.shapes)
        for (std::size_t i = 0; i < std::min(shape.rank(), goal.pattern->dims->size()); ++i)
            if (const core::Slot slot = (*goal.pattern->dims)[i].slot; slot != core::no_slot)
                planner.variable(goal, slot).term = Term::dim(shape[i]);
}

/// The elements that a literal, a pin or the node dictates; unset if none does.
Tensor InstanceBuilder::stated_data(const Plan& plan, const Want& want) {
    const Term* pinned = plan.pinned(Pin::Aspect::value);
    const Term& stated = pinned != nullptr && plan.literal.is(Term::Kind::absent) ? *pinned : plan.literal;
    if (stated.is(Term::Kind::absent)) {
        if (!want.data || want.data.shape() == *want.shape)
            return want.data;
        require(want.data.size() > 0);
        return filled(want.data, *want.shape);
    }
    const bool is_bits = stated.is(Term::Kind::integer) && want.dtype == DType::u64;
    const Tensor data =
        is_bits ? Tensor::from_ints(DType::u64, {}, Ints{stated.as_int()}) : matching::term_tensor(stated, want.dtype);
    if (data.rank() == 0)
        return filled(data, *want.shape);
    return pinned != nullptr && element_count(*want.shape) == data.size() ? data.reshaped(*want.shape) : data;
}

ValueId InstanceBuilder::leaf(const Plan& plan, const Want& wanted) {
    Want want = wanted;
    want.dtype = type(plan.types, want.dtype);
    if (!want.shape)
        want.shape = shape();
    Dims& dims = *want.shape;
    const bool is_number = plan.literal.is_number() || (plan.constant && plan.pinned(Pin::Aspect::value) != nullptr);
    if (want.broadcasts && (plan.scalar || (is_number && !choices.one_in(4))))
        dims.assign(choices.pick<std::size_t>({0, 0, 0, 0, 0, 1, dims.size(), dims.size() + 1}), 1);
    else if (plan.scalar)
        dims.assign(dims.size(), 1);
    require(element_count(dims) <= room_);

    ir::Graph& graph = instance.graph;
    if (neighbour_ && !plan.constant && !want.data && graph[neighbour_].facts.dtype == want.dtype)
        return std::exchange(neighbour_, {});
    Tensor data = stated_data(plan, want);
    if (want.data && !plan.constant && could_be_shape(data) && choices.one_in(subject.hints.reads_constancy ? 2 : 6))
        return named_node("Shape", {input(DType::f32, data.to_ints())});
    const bool by_chance = choices.one_in(data ? 2 : 10);
    if (plan.constant || by_chance || (want.data && !want.may_be_fed)) {
        has_needless_constant_ |= !plan.constant && !want.data;
        if (!data)
            data = random_constant(want.dtype, dims, want.positive, subject.palette, choices);
        return graph.add_constant(data, cat('c', graph.value_limit()));
    }
    if (data)
        return input(data.dtype(), data.shape(), data);
    if (choices.one_in(16)) // two variables may stand for one value
        for (const ValueId other : graph.inputs())
            if (graph[other].facts.dtype == want.dtype && graph[other].facts.shape == ir::Shape::of(dims))
                return other;
    return subject.hints.reads_ranges && choices.one_in(2) ? bounded_input(want.dtype, dims) : input(want.dtype, dims);
}

ValueId InstanceBuilder::input(DType dtype, const Dims& shape, Tensor fixed) {
    instance.feeds.push_back({shape, std::move(fixed)});
    return instance.graph.add_input(cat('x', instance.feeds.size() - 1),
                                    ir::Facts::tensor(dtype, ir::Shape::of(shape)));
}

/// A value whose range can be proved, for guards that ask for it.
ValueId InstanceBuilder::bounded_input(DType dtype, const Dims& shape) {
    ir::Graph& graph = instance.graph;
    const std::string_view name = choices.pick<std::string_view>({"Relu", "Cast", "Clip", "Clip", "Abs", "Sigmoid"});
    const DType source = choices.pick({DType::u8, DType::i8, DType::boolean, DType::i16, DType::f16, DType::i32});
    std::vector<ValueId> operands{input(name == "Cast" ? source : dtype, shape)};
    ir::Attributes attributes;
    if (name == "Cast")
        attributes.set("to", static_cast<std::int64_t>(dtype));
    if (name == "Clip") {
        Tensor low = random_constant(dtype, {}, false, subject.palette, choices);
        Tensor high = random_constant(dtype, {}, false, subject.palette, choices);
        if (high.double_at(0) < low.double_at(0))
            std::swap(low, high);
        for (const Tensor& limit : {low, high})
            operands.push_back(graph.add_constant(limit, cat('c', graph.value_limit())));
    }
    return named_node(name, std::move(operands), std::move(attributes));
}

ValueId InstanceBuilder::named_node(std::string_view op, std::vector<ValueId> operands, ir::Attributes attributes) {
    const ValueId result = ops::emit(instance.graph, ir::Op(op), std::move(operands), std::move(attributes));
    instance.graph[result].name = cat('t', result.index);
    return result;
}

ir::Op InstanceBuilder::choose_operator(const Plan& plan, const Want& want) {
    const core::OpSet& first = plan.nodes[0].pattern->ops;
    if (first.classes.empty() && first.ops.size() == 1)
        return first.ops[0];
    std::vector<const core::Pattern*> key(plan.nodes.size());
    std::ranges::transform(plan.nodes, key.begin(), &Goal::pattern);
    std::vector<ir::Op>& known = subject.operators[key];
    if (known.empty())
        known = fitting_operators(plan);
    std::vector<ir::Op> options = known;
    std::erase_if(options, [&](ir::Op op) {
        const schema::Schema* form = schema::find(op);
        return form != nullptr && want.dtype != DType::undefined &&
               (form->outputs[0].types & type_bit(want.dtype)) == 0;
    });
    require(!options.empty());
    const ir::Op any = choices.pick(options);
    const ir::Op named = subject.hints.ops.empty() || !choices.one_in(3) ? any : choices.pick(subject.hints.ops);
    return std::ranges::count(options, named) > 0 ? named : any;
}

/// Now and then a value inside the match has a use outside it too.
void InstanceBuilder::expose_values() {
    ir::Graph& graph = instance.graph;
    const bool any = choices.one_in(subject.hints.reads_uses ? 2 : 12);
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index) {
        const ir::Value& value = graph[ValueId{index}];
        if (value.producer && !value.is_output() && value.facts.kind == ir::Facts::Kind::tensor &&
            value.facts.dtype != DType::undefined && (any || !value.is_used()) && choices.one_in(2))
            graph.add_output({index}, value.name);
    }
}

/// Turns some sizes into symbols, as a dynamic model has them.
void InstanceBuilder::name_dimensions() {
    ir::Graph& graph = instance.graph;
    const bool only_leading = !choices.one_in(2);
    const std::uint32_t sizes = ~choices.below(1U << 8U);
    for (const ValueId input : graph.inputs()) {
        std::vector<ir::Dim> dims = graph[input].facts.shape.dims();
        for (std::size_t i = 0; i < dims.size() && (i == 0 || !only_leading); ++i)
            if (dims[i].value() > 1 && (sizes >> (dims[i].value() % 8) & 1U) != 0)
                dims[i] = ir::Dim::symbol(cat('n', dims[i].value()));
        graph[input].facts.shape = std::move(dims);
    }
    ops::infer(graph);
}

Instance instance_of_pattern(Subject& subject, Choices& choices, std::span<const Pin> pins, std::int64_t length) {
    return InstanceBuilder(subject, choices, pins, length).build();
}

} // namespace reweave::verify
