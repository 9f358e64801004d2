// A node in the making. Its recipe proposes inputs and attributes that would be valid; the pattern
// may overrule each, so every call gives back what was really made, and the recipe goes on from that.
#pragma once

#include "compiler/verify/plan.hpp"

namespace reweave::verify {

using ir::Ints;

/// What a node would like one of its inputs to be.
struct Want {
    std::optional<Dims> shape = {};
    DType dtype = DType::undefined;
    /// These very elements, as for `axes`.
    Tensor data = {};
    /// The result's shape does not depend on `data`, so it may be fed rather than stored.
    bool may_be_fed = false;
    bool positive = false;
    /// A scalar would do as well.
    bool broadcasts = false;
};

/// Builds one instance. Element types and sizes follow a theme, so that distant parts fit together.
class InstanceBuilder {
  public:
    InstanceBuilder(Subject& subject, Choices& choices, std::span<const Pin> pins, std::int64_t length);

    Instance build() &&;
    ir::ValueId value(const Plan& plan, Want want);

    /// One dimension.
    std::int64_t size();
    Dims shape(std::size_t least_rank = 0, std::size_t most_rank = max_rank);
    DType type(schema::TypeSet allowed, DType wish);
    ir::ValueId input(DType dtype, const Dims& shape, Tensor fixed = {});

    Subject& subject;
    Choices& choices;
    Planner planner;
    Instance instance;
    matching::Site site;
    /// Outputs that no pattern has asked for yet.
    std::vector<ir::ValueId> spare_outputs;

  private:
    ir::ValueId sibling(const Plan& plan);
    void narrow(const Plan& plan, Want& want);
    ir::ValueId leaf(const Plan& plan, const Want& want);
    Tensor stated_data(const Plan& plan, const Want& want);
    ir::ValueId bounded_input(DType dtype, const Dims& shape);
    ir::ValueId named_node(std::string_view op, std::vector<ir::ValueId> operands, ir::Attributes attributes = {});
    ir::Op choose_operator(const Plan& plan, const Want& want);
    void bind(const Plan& plan, ir::ValueId value);
    void grow_region();
    void expose_values();
    void name_dimensions();

    /// If not 0, one dimension has this size, and the others are small.
    std::int64_t length_;
    bool length_is_used_ = false;
    DType type_;
    std::size_t rank_;
    /// If not 0, nearly every dimension has this size: then a wrong axis still gives the right shape.
    std::int64_t side_;
    bool allows_empty_;
    /// The most elements that a value may have.
    std::size_t room_;
    bool has_needless_constant_ = false;
    /// A member of the region, which the next free input of its type reads.
    ir::ValueId neighbour_;
};

class Draft {
  public:
    Draft(InstanceBuilder& builder, const Plan& plan, const Want& want, ir::Op op);

    /// Fills in what the recipe has left, adds the node, and gives the output that the pattern means.
    ir::ValueId finish();

    [[nodiscard]] std::size_t input_count() const { return plans_.size(); }
    [[nodiscard]] bool has(std::size_t index) const { return index < plans_.size() && plans_[index]; }
    /// The inputs that are present, those whose shape is hardest to steer first.
    [[nodiscard]] std::vector<std::size_t> rigid_first() const;
    /// The list that the pattern has already settled for an input.
    [[nodiscard]] std::optional<Ints> stated_list(std::size_t index) const;
    /// The shape wanted of the result, if its rank is within the bounds; otherwise a new one.
    Dims start_shape(std::size_t least_rank = 0, std::size_t most_rank = max_rank);
    DType input_type(std::size_t index);
    /// Of an input that has been made.
    [[nodiscard]] const ir::Facts& facts(std::size_t index) const;

    // Each makes an input, unless it is left out, and gives its shape.
    Dims input(std::size_t index, Want wanted);
    Dims input(std::size_t index, const Dims& shape) { return input(index, Want{shape}); }
    Dims indices(std::size_t index, const Dims& shape, const Ints& values);
    /// Makes a constant list of integers, and gives what it holds.
    Ints list(std::size_t index, const Ints& values);

    /// The attribute that the node gets; nothing if it is left out.
    std::optional<ir::Attribute> offer(std::string_view name, const ir::Attribute& proposal);
    std::int64_t offer_int(std::string_view name, std::int64_t proposal, std::int64_t fallback);
    Ints offer_ints(std::string_view name, const Ints& proposal, const Ints& fallback);
    /// Leaves the attribute out, unless the pattern says what it is.
    void withhold(std::string_view name);
    /// The attribute, if the pattern says what it is.
    std::optional<ir::Attribute> stated(std::string_view name);
    /// Offers `axis`, of either sign, and gives it counted from the front.
    std::size_t axis(std::size_t rank, std::int64_t fallback);

    InstanceBuilder& builder;
    Choices& choices;
    const Want& want;
    const ir::Op op;
    /// How many outputs the node has, at least.
    std::size_t outputs = 1;
    /// Each body has all the captures.
    std::vector<ir::Body> bodies;
    std::vector<ir::ValueId> captures;

  private:
    [[nodiscard]] const schema::Parameter* parameter(std::size_t index) const;
    [[nodiscard]] bool is_free(std::string_view name) const;
    ir::ValueId add_custom(const core::CustomOp& custom);
    ir::ValueId add_standard();
    ir::ValueId add_with_bodies();

    const Plan& plan_;
    const schema::Schema* form_;
    std::vector<std::optional<Plan>> plans_;
    std::vector<ir::ValueId> inputs_;
    ir::Attributes attributes_;
    std::vector<std::string> settled_;
};

using Recipe = void (*)(Draft&);
struct NamedRecipe {
    std::string_view op;
    Recipe recipe;
};
/// Operators that move elements about.
std::span<const NamedRecipe> layout_recipes();
/// Operators that branch or repeat.
std::span<const NamedRecipe> control_recipes();
/// Null for an operator that has none; all its inputs then get one shape.
Recipe find_recipe(ir::Op op);

/// A value for an attribute that does not depend on shapes; nothing if it is not such a one.
std::optional<ir::Attribute> propose_attribute(ir::Op op, const schema::AttributeSchema& attribute, const Hints& hints,
                                               Choices& choices);
/// A shape that broadcasts to `shape`.
Dims broadcast_source(const Dims& shape, Choices& choices);
/// Some of the axes below `rank`, at least one, in any order and of either sign.
Ints some_axes(std::size_t rank, Choices& choices);
/// Gives up on the instance if the axis is out of range.
std::size_t from_front(std::int64_t axis, std::size_t rank);

} // namespace reweave::verify
