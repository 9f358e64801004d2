// Takes the decisions that a pattern leaves open: which alternative, how deep a recursion, how many
// inputs. What remains for each value is a plain conjunction, which the generator then builds.
#pragma once

#include "compiler/verify/instance.hpp"
#include "schema/schema.hpp"

#include <deque>

namespace reweave::verify {

/// A pattern, and the use of a definition whose variables it means.
struct Goal {
    const core::Pattern* pattern;
    std::size_t frame;
};

struct Variable {
    /// Absent until it is bound.
    Term term;
    /// What its value must also match, wherever it is first met.
    std::vector<Goal> goals;
    std::vector<const Pin*> pins;
    /// Of an `each` list: the variable of each item.
    std::optional<std::vector<Variable*>> items;
};

/// All that is asked of one value.
struct Plan {
    std::vector<Variable*> variables;
    std::vector<Goal> nodes;
    /// The constraints that list dimensions.
    std::vector<Goal> shapes;
    /// The tuples that name the outputs of its node.
    std::vector<Goal> outputs;
    std::vector<const Pin*> pins;
    schema::TypeSet types = ~schema::TypeSet{0};
    bool constant = false, scalar = false;
    Term literal;

    /// The value, if one of the variables has it already.
    [[nodiscard]] ir::ValueId bound() const;
    /// The latest pin of that aspect; null if there is none.
    [[nodiscard]] const Term* pinned(Pin::Aspect aspect, std::string_view attribute = {}) const;
};

/// How many inputs the node patterns allow.
struct Arity {
    std::size_t least = 0, most = SIZE_MAX;
};
Arity arity_of(std::span<const Goal> nodes);

class Planner {
  public:
    Planner(Subject& subject, Choices& choices, std::span<const Pin> pins);

    /// One for each root of the rule, or each member of its group.
    std::vector<Goal> roots();
    Plan plan(std::vector<Goal> goals);
    /// For each input of an `op` node that fits all of `nodes`; nothing for one that is left out.
    std::vector<std::optional<Plan>> inputs(std::span<const Goal> nodes, ir::Op op);

    Variable& variable(const Goal& goal, core::Slot slot) { return *frames_[goal.frame].variables[slot]; }
    /// The definitions that have steps and were built in full.
    [[nodiscard]] std::vector<Binding> bindings() const;

  private:
    struct Frame {
        /// Null for the copy that one repetition of `p...` gets.
        const core::Definition* definition;
        std::uint64_t key;
        std::size_t depth;
        std::vector<Variable*> variables;
    };
    struct Operand {
        std::vector<Goal> goals;
        bool required = false;
    };

    std::size_t open(const core::Definition& definition, const Goal* call);
    void attach(const core::Pattern& pattern, std::size_t frame);
    Goal repetition(const core::Input& input, std::size_t frame);
    void expand(const Goal& goal, Plan& plan, std::vector<Goal>& pending);
    const core::Pattern& alternative(const Goal& goal);
    const core::Pattern& regroup(const core::Pattern& pattern);
    void distribute(const Goal& node, ir::Op op, std::vector<Operand>& operands);

    Subject& subject_;
    Choices& choices_;
    std::span<const Pin> pins_;
    std::deque<Variable> variables_;
    std::deque<core::Pattern> regrouped_;
    std::vector<Frame> frames_;
    /// Calls deeper than this take a way out.
    std::size_t max_depth_;
    /// Bounds the size of an instance, and so every recursion of the generator.
    static constexpr int max_goals = 1500;
    int fuel_ = max_goals;
};

} // namespace reweave::verify
