// Instances from `example` lines: as written, and then with a few things changed.
#include "compiler/verify/draft.hpp"
#include "match/interpreter.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::verify {
namespace {

using ir::ValueId;

/// An example is written to be run, but never at any size.
constexpr std::size_t max_elements = 1U << 22U;

class ExampleBuilder {
  public:
    ExampleBuilder(const Subject& subject, bool mutated, Choices& choices, std::int64_t length)
        : subject_(subject), choices_(choices), graph_(instance_.graph), mutated_(mutated), length_(length),
          room_(length == 0 ? max_elements : std::max<std::size_t>(room_for(length), 1U << 16U)) {
        if (mutated && choices.one_in(3))
            float_type_ = choices.pick({DType::f64, DType::f64, DType::f16, DType::i32, DType::i64, DType::u8});
        if (mutated && choices.one_in(3))
            side_ = choices.between(1, 4);
    }

    Instance build(const core::Example& example) && {
        matching::Site site{graph_, subject_.setting, graph_.checkpoint()};
        matching::Scope scope(site, example.slot_count);
        if (length_ != 0)
            choose_long_dimension(example);
        for (core::Slot slot = 0; slot < example.inputs.size(); ++slot) {
            const Choices::Place place(choices_, slot);
            scope[slot] = Term::value(declare(example.inputs[slot]).index);
        }
        for (const core::Expression& result : example.results) {
            const ValueId value{matching::evaluate(result, scope).as_value()};
            graph_.add_output(value, cat('y', graph_.outputs().size()));
        }
        merge_repeats();
        graph_.remove_dead();
        const std::vector<ir::NodeId> order = graph_.order();
        if (mutated_ && !order.empty()) {
            for (std::uint32_t edits = choices_.below(3); edits > 0; --edits)
                mutate(choices_.pick(order));
            ops::infer(graph_);
        }
        for (std::uint32_t index = 0; index < graph_.value_limit(); ++index)
            finish(graph_[ValueId{index}], index);
        for (auto node = order.rbegin(); node != order.rend(); ++node)
            instance_.roots.insert(instance_.roots.end(), graph_[*node].outputs.begin(), graph_[*node].outputs.end());
        return std::move(instance_);
    }

  private:
    void choose_long_dimension(const core::Example& example) {
        Term::List dims;
        for (const core::Example::TypedInput& input : example.inputs)
            dims.insert(dims.end(), input.dims.begin(), input.dims.end());
        require(!dims.empty());
        long_ = choices_.pick(dims);
    }

    void finish(ir::Value& value, std::uint32_t index) const {
        if (value.name.empty())
            value.name = cat(value.producer ? 't' : 'c', index);
        if (value.facts.shape.is_static() && element_count(value.facts.shape.sizes()) > room_)
            fail("it is too large to run");
    }

    /// An example cannot name a value, so what it writes twice is one value. Quadratic in its text.
    void merge_repeats() {
        std::vector<ValueId> constants;
        for (std::uint32_t index = 0; index < graph_.value_limit(); ++index) {
            const ir::Value& value = graph_[ValueId{index}];
            if (!value.facts.constant || !value.name.empty())
                continue;
            const auto twin = std::ranges::find_if(
                constants, [&](ValueId other) { return graph_[other].facts.constant == value.facts.constant; });
            if (twin == constants.end())
                constants.push_back({index});
            else
                graph_.replace_uses({index}, *twin);
        }
        std::vector<ir::NodeId> kept;
        for (const ir::NodeId id : graph_.order()) {
            const ir::Node& node = graph_[id];
            const auto twin = std::ranges::find_if(kept, [&](ir::NodeId other) {
                const ir::Node& first = graph_[other];
                return first.op == node.op && first.operands == node.operands && first.attributes == node.attributes &&
                       first.outputs.size() == node.outputs.size();
            });
            if (twin == kept.end() || !ops::is_pure(graph_, id))
                kept.push_back(id);
            else
                for (std::size_t slot = 0; slot < node.outputs.size(); ++slot)
                    graph_.replace_uses(node.outputs[slot], graph_[*twin].outputs[slot]);
        }
    }

    ValueId declare(const core::Example::TypedInput& input) {
        const DType type = input.dtype == DType::f32 ? float_type_ : input.dtype;
        Dims sizes;
        std::vector<ir::Dim> dims;
        for (const Term& dim : input.dims) {
            if (dim.is(Term::Kind::string)) {
                const std::int64_t size = dim == long_ ? length_ : choices_.between(1, 4);
                sizes.push_back(symbols_.try_emplace(dim.as_string(), size).first->second);
                dims.push_back(ir::Dim::symbol(dim.as_string()));
            } else {
                sizes.push_back(dim == long_ ? length_ : side_ != 0 && dim.as_int() > 1 ? side_ : dim.as_int());
                dims.emplace_back(sizes.back());
            }
        }
        if (element_count(sizes) > room_)
            fail("it is too large to run");
        if (input.constant)
            return graph_.add_constant(random_constant(type, sizes, choices_.one_in(2), subject_.palette, choices_),
                                       input.name);
        instance_.feeds.push_back({sizes});
        return graph_.add_input(input.name, ir::Facts::tensor(type, dims));
    }

    Ints nudged(Ints values) {
        if (values.empty())
            return values;
        std::int64_t& one = values[choices_.below(values.size())];
        if (choices_.one_in(2))
            std::swap(one, values[choices_.below(values.size())]);
        else if (one > -1000 && one < 1000)
            one = choices_.pick<std::int64_t>({0, one + 1, one - 1, -one, -1});
        return values;
    }

    void mutate(ir::NodeId id) {
        const ir::Node& node = graph_[id];
        const schema::Schema* form = schema::find(node.op);
        if (form != nullptr && !form->attributes.empty() && choices_.one_in(2))
            mutate_attribute(graph_[id], form->attributes[choices_.below(form->attributes.size())]);
        else if (!node.operands.empty())
            mutate_constant(id, choices_.below(node.operands.size()));
    }

    void mutate_attribute(ir::Node& node, const schema::AttributeSchema& attribute) {
        const ir::Attribute* old = node.attributes.find(attribute.name);
        if (const auto proposal = propose_attribute(node.op, attribute, subject_.hints, choices_))
            node.attributes.set(attribute.name, *proposal);
        else if (attribute.name == "axis")
            node.attributes.set(attribute.name, choices_.between(-2, 3));
        else if (old != nullptr && attribute.kind == ir::AttributeKind::ints)
            node.attributes.set(attribute.name, nudged(std::get<Ints>(*old)));
    }

    void mutate_constant(ir::NodeId id, std::size_t operand) {
        const ValueId value = graph_[id].operands[operand];
        const Tensor old = value ? graph_[value].facts.constant : Tensor();
        if (!old || !is_plain(old.dtype()))
            return;
        const Tensor changed = is_float(old.dtype())
                                   ? random_constant(old.dtype(), old.shape(), true, subject_.palette, choices_)
                                   : Tensor::from_ints(old.dtype(), old.shape(), nudged(old.to_ints()));
        graph_.set_operand(id, operand, graph_.add_constant(changed));
    }

    const Subject& subject_;
    Choices& choices_;
    Instance instance_;
    ir::Graph& graph_;
    bool mutated_;
    std::int64_t length_;
    std::size_t room_;
    /// The dimension, a name or a number, that becomes `length_`.
    Term long_;
    /// What `f32` inputs become.
    DType float_type_ = DType::f32;
    /// If not 0, what every dimension above 1 becomes.
    std::int64_t side_ = 0;
    std::map<std::string, std::int64_t> symbols_;
};

} // namespace

Instance instance_of_example(const Subject& subject, const core::Example& example, bool mutated, Choices& choices,
                             std::int64_t length) {
    return ExampleBuilder(subject, mutated, choices, length).build(example);
}

} // namespace reweave::verify
