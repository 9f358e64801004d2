// Backtracking in continuation style: each function calls `next` once for each way in which its pattern
// fits, and then undoes what it bound. Every call takes a step, and `max_depth` bounds the stack.
//
// In a chain each sub-pattern takes one operand, except that one variable may take all that are left.
// That is polynomial, and the partitions that it leaves out are reached over several rounds.
#include "laws/match.hpp"

#include "laws/apply.hpp"
#include "match/attributes.hpp"
#include "match/refusal.hpp"

#include <algorithm>

namespace reweave::laws {
namespace {

using core::Input;
using core::Pattern;
using core::Term;
using Kind = Pattern::Kind;

constexpr int max_depth = 200;
constexpr int max_calls = 12;
constexpr std::size_t max_split = 64;

/// A reference to a callable that outlives it; `std::function` would allocate at each step.
class Next {
  public:
    template <class F>
    Next(const F& function) // NOLINT(google-explicit-constructor)
        : function_(&function), call_([](const void* f) { (*static_cast<const F*>(f))(); }) {}
    void operator()() const { call_(function_); }

  private:
    const void* function_;
    void (*call_)(const void*);
};

bool equals_literal(const Tensor& tensor, const Term& literal) {
    if (!tensor || !is_plain(tensor.dtype()) || tensor.size() == 0)
        return tensor && tensor.rank() == 1 && tensor.size() == 0 && literal == Term::list({});
    try {
        const Tensor wanted = matching::term_tensor(literal, tensor.dtype());
        if (wanted.rank() == 1 && wanted.shape() != tensor.shape())
            return false;
        for (std::size_t i = 0; i < tensor.size(); ++i) {
            const std::size_t j = wanted.rank() == 1 ? i : 0;
            if (is_float(tensor.dtype()) ? tensor.double_at(i) != wanted.double_at(j)
                                         : tensor.int_at(i) != wanted.int_at(j))
                return false;
        }
        return true;
    } catch (const matching::Refusal&) { // the type has no such number
        return false;
    }
}

/// A variable or `_`, perhaps with a type: it may stand for several operands of a chain.
bool is_open(const Pattern& pattern) {
    if (pattern.kind == Kind::both)
        return std::all_of(pattern.inputs.begin(), pattern.inputs.end(),
                           [](const Input& input) { return is_open(input.pattern); });
    return pattern.kind == Kind::any || pattern.kind == Kind::variable ||
           (pattern.kind == Kind::constraint && !pattern.constant && !pattern.scalar);
}

core::Slot slot_of(const Pattern& pattern) {
    if (pattern.kind == Kind::both)
        for (const Input& input : pattern.inputs)
            if (const core::Slot slot = slot_of(input.pattern); slot != core::no_slot)
                return slot;
    return pattern.kind == Kind::variable ? pattern.slot : core::no_slot;
}

bool is_binary(const Pattern& pattern) {
    return pattern.inputs.size() == 2 && pattern.inputs[0].arity == Input::Arity::one &&
           pattern.inputs[1].arity == Input::Arity::one;
}

/// The operands of a tree of `op`, with the open ones last.
void add_parts(const Pattern& pattern, ir::Op op, std::vector<const Pattern*>& parts) {
    for (const Input& input : pattern.inputs) {
        const Pattern& part = input.pattern;
        if (part.kind == Kind::node && part.ops.classes.empty() && part.ops.ops.size() == 1 && part.ops.ops[0] == op &&
            is_binary(part))
            add_parts(part, op, parts);
        else if (is_open(part))
            parts.push_back(&part);
        else
            parts.insert(std::find_if(parts.begin(), parts.end(), [](const Pattern* p) { return is_open(*p); }), &part);
    }
}

/// With `..` or a field. A match keeps no spellings here, so such a law takes a literal only as written.
bool reads_attributes(const core::Expression& expression) {
    using Form = core::Expression::Kind;
    return (expression.kind == Form::node && expression.operands[1].kind != Form::literal) ||
           (expression.kind == Form::builtin && expression.fn == core::Fn::field) ||
           std::any_of(expression.operands.begin(), expression.operands.end(), reads_attributes);
}

class Matcher {
  public:
    Matcher(EGraph& egraph, const Law& law, std::int64_t& steps)
        : egraph_(egraph), law_(law), program_(law.setting->rules->program), steps_(steps) {}

    std::vector<Match> run(ClassId at) {
        Frame frame(law_.definition->row_width);
        match(law_.definition->roots[0].pattern, at, frame, true, [&] {
            if (is_complete(*law_.definition, frame))
                found_.push_back({with_nodes(frame), trail_.empty() ? none : trail_[0], taken_, rest_});
        });
        return std::move(found_);
    }

  private:
    using Frame = std::vector<Binding>;

    /// One attempt to share out the operands of a chain.
    struct Deal {
        HeadId head;
        Classes operands;
        std::vector<const Pattern*> parts;
        /// The part that takes what the others leave; null if none does.
        const Pattern* taker;
        bool may_leave;
        Frame& frame;
        Next next;
    };

    static bool is_complete(const core::Definition& definition, const Frame& frame) {
        for (std::size_t slot = 0; slot < frame.size(); ++slot)
            if (definition.variables[slot].required && frame[slot].kind == Binding::Kind::unbound)
                return false;
        return true;
    }

    [[nodiscard]] Frame with_nodes(Frame frame) const {
        for (Binding& binding : frame)
            for (const ENodeId id : trail_)
                if (binding.kind == Binding::Kind::value && binding.node == none &&
                    egraph_.find(egraph_.node(id).owner) == egraph_.find(binding.id))
                    binding.node = id;
        return frame;
    }

    [[nodiscard]] bool same(const Binding& a, const Binding& b) const {
        if (a.kind != b.kind || a.items.size() != b.items.size())
            return false;
        if (a.kind == Binding::Kind::value)
            return egraph_.find(a.id) == egraph_.find(b.id);
        for (std::size_t i = 0; i < a.items.size(); ++i)
            if (!same(a.items[i], b.items[i]))
                return false;
        return a.data == b.data;
    }

    void bind(Binding& slot, Binding to, Next next) const {
        if (slot.kind == Binding::Kind::unbound) {
            slot = std::move(to);
            next();
            slot = {};
        } else if (same(slot, to)) {
            next();
        }
    }

    void constrain(const core::Operand& operand, const Term& term, Frame& frame, Next next) const {
        if (operand.slot != core::no_slot)
            bind(frame[operand.slot], {.kind = Binding::Kind::data, .data = term}, next);
        else if (operand.literal.is(Term::Kind::absent) ||
                 matching::provably_equal(term, operand.literal).value_or(false))
            next();
    }

    void match(const Pattern& pattern, ClassId at, Frame& frame, bool is_root, Next next) {
        if (--steps_ < 0 || depth_ == max_depth || at == absent || at == none)
            return;
        ++depth_;
        switch (pattern.kind) {
        case Kind::any: next(); break;
        case Kind::variable: bind(frame[pattern.slot], {Binding::Kind::value, at}, next); break;
        case Kind::constraint: match_constraint(pattern, at, frame, next); break;
        case Kind::literal:
            if (equals_literal(egraph_.constant(at), pattern.literal))
                next();
            break;
        case Kind::node: match_node(pattern, at, frame, is_root, next); break;
        case Kind::both: match_all(pattern.inputs, at, frame, next); break;
        case Kind::either:
            for (const Input& input : pattern.inputs)
                match(input.pattern, at, frame, is_root, next);
            break;
        case Kind::call: match_call(pattern, at, frame, next); break;
        case Kind::negation:
        case Kind::outputs:          // no law that has these is searched
        case Kind::regrouped: break; // the grouping as written stands beside it, and a chain fits that
        }
        --depth_;
    }

    void match_all(std::span<const Input> inputs, ClassId at, Frame& frame, Next next) {
        if (inputs.empty())
            return next();
        match(inputs[0].pattern, at, frame, false, [&] { match_all(inputs.subspan(1), at, frame, next); });
    }

    void match_constraint(const Pattern& pattern, ClassId at, Frame& frame, Next next) {
        const ir::Facts& type = egraph_.type(at);
        const auto bit = static_cast<unsigned>(type.dtype);
        const bool is_constant = egraph_[at].is_constant() || egraph_.constant(at);
        if ((pattern.constant && !is_constant) ||
            (pattern.scalar && !(egraph_.constant(at) && egraph_.constant(at).size() == 1)) ||
            (pattern.types != 0 && (bit >= 64 || (pattern.types >> bit & 1U) == 0)) ||
            (pattern.dims && !(type.shape.has_rank() && type.shape.rank() == pattern.dims->size())))
            return;
        match_dims(pattern, at, 0, frame, next);
    }

    void match_dims(const Pattern& pattern, ClassId at, std::size_t axis, Frame& frame, Next next) {
        if (!pattern.dims || axis == pattern.dims->size())
            return next();
        constrain((*pattern.dims)[axis], Term::dim(egraph_.type(at).shape[axis]), frame,
                  [&] { match_dims(pattern, at, axis + 1, frame, next); });
    }

    void match_node(const Pattern& pattern, ClassId at, Frame& frame, bool is_root, Next next) {
        if (egraph_[at].kind != EClass::Kind::computed)
            return;
        const std::vector<ENodeId>& members = egraph_[at].nodes;
        for (std::size_t i = 0; i < members.size(); ++i) { // NOLINT(modernize-loop-convert): the list may move
            const ENodeId id = members[i];
            const ENode& node = egraph_.node(id);
            const Head& head = egraph_.head(node.head);
            if (node.inert || !pattern.ops.contains(head.prototype.op) || !has_defaults(pattern, id))
                continue;
            trail_.push_back(id);
            match_attributes(pattern.attributes, id, frame, [&] {
                if (head.chain && is_binary(pattern))
                    return match_chain(pattern, node, frame, is_root, next);
                if (node.children.size() > head.arity && !pattern.inputs.empty())
                    return;
                match_inputs(pattern.inputs, node.children, pattern.open_inputs, frame, next);
                if (head.commutative && !pattern.inputs.empty() && node.children[0] != node.children[1])
                    match_inputs(pattern.inputs, Classes{node.children[1], node.children[0]}, pattern.open_inputs,
                                 frame, next);
            });
            trail_.pop_back();
        }
    }

    ir::NodeId real_node(ENodeId id) {
        const ir::ValueId value = egraph_.value_of_node(id);
        return value ? egraph_.graph()[value].producer : ir::NodeId{};
    }

    bool has_defaults(const Pattern& pattern, ENodeId id) {
        for (const auto& entry : egraph_.head(egraph_.node(id).head).prototype.attributes) {
            const auto is_named = [&](const Pattern::Attribute& attribute) { return attribute.name == entry.name; };
            if (pattern.open_attributes || std::any_of(pattern.attributes.begin(), pattern.attributes.end(), is_named))
                continue;
            const ir::NodeId node = real_node(id);
            if (!node || !matching::has_default(egraph_.graph(), program_, node, entry.name))
                return false;
        }
        return true;
    }

    [[nodiscard]] bool reads_attributes() const {
        return laws::reads_attributes(law_.rule->results[0]) ||
               std::any_of(law_.definition->steps.begin(), law_.definition->steps.end(), [](const core::Step& step) {
                   return step.slot != core::no_slot && laws::reads_attributes(step.expression);
               });
    }

    void match_attributes(std::span<const Pattern::Attribute> attributes, ENodeId id, Frame& frame, Next next) {
        if (attributes.empty())
            return next();
        const auto& [name, operand] = attributes[0];
        const auto others = [&] { match_attributes(attributes.subspan(1), id, frame, next); };
        const ir::NodeId node = real_node(id);
        if (node && !operand.literal.is(Term::Kind::absent) && !reads_attributes() &&
            matching::fit_attribute(egraph_.graph(), program_, node, name, operand.literal) != matching::Fit::none)
            others();
        else if (node)
            constrain(operand, matching::read_attribute(egraph_.graph(), program_, node, name), frame, others);
    }

    /// Binds each of `slots` to its item of `values`.
    void bind_all(std::span<const core::Slot> slots, std::span<const Binding> values, Frame& frame, Next next) {
        if (slots.empty())
            return next();
        bind(frame[slots[0]], values[0], [&] { bind_all(slots.subspan(1), values.subspan(1), frame, next); });
    }

    void match_inputs(std::span<const Input> inputs, std::span<const ClassId> children, bool open, Frame& frame,
                      Next next) {
        if (inputs.empty()) {
            if (open || children.empty())
                next();
            return;
        }
        const Input& input = inputs[0];
        if (input.arity == Input::Arity::repeated) {
            Frame lists(input.collects.size(), {Binding::Kind::list});
            return match_repeat(inputs, children, open, lists, frame, next);
        }
        const auto others = [&] {
            match_inputs(inputs.subspan(1), children.subspan(children.empty() ? 0 : 1), open, frame, next);
        };
        if (!children.empty() && children[0] != absent)
            match(input.pattern, children[0], frame, false, others);
        else if (input.arity == Input::Arity::optional)
            bind_all(input.collects, Frame(input.collects.size(), {Binding::Kind::data}), frame, others);
    }

    /// The first of `inputs` is repeated, and has collected `lists` so far.
    void match_repeat(std::span<const Input> inputs, std::span<const ClassId> children, bool open, Frame& lists,
                      Frame& frame, Next next) {
        const Input& input = inputs[0];
        if (inputs.size() > 1 || children.empty())
            bind_all(input.collects, lists, frame,
                     [&] { match_inputs(inputs.subspan(1), children, open, frame, next); });
        if (children.empty())
            return;
        if (children[0] == absent)
            return match_repeat(inputs, children.subspan(1), open, lists, frame, next);
        match(input.pattern, children[0], frame, false, [&] {
            for (std::size_t i = 0; i < lists.size(); ++i)
                std::swap(lists[i].items.emplace_back(), frame[input.collects[i]]);
            match_repeat(inputs, children.subspan(1), open, lists, frame, next);
            for (std::size_t i = 0; i < lists.size(); ++i) {
                frame[input.collects[i]] = std::move(lists[i].items.back());
                lists[i].items.pop_back();
            }
        });
    }

    void match_call(const Pattern& pattern, ClassId at, Frame& frame, Next next) {
        if (calls_ == max_calls) // an e-graph has cycles, so recursion need not reach a leaf
            return;
        const core::Definition& callee = program_.definitions[pattern.definition];
        Frame inner(callee.row_width);
        ++calls_;
        match(callee.roots[0].pattern, at, inner, false, [&] {
            const Frame row = with_nodes(inner);
            if (is_complete(callee, row) && passes(egraph_, *law_.setting, callee, row))
                match_arguments(pattern.inputs, row, frame, next);
        });
        --calls_;
    }

    void match_arguments(std::span<const Input> arguments, std::span<const Binding> row, Frame& frame, Next next) {
        if (arguments.empty())
            return next();
        const auto others = [&] { match_arguments(arguments.subspan(1), row.subspan(1), frame, next); };
        const Pattern& pattern = arguments[0].pattern;
        const Binding& given = row[0];
        if (given.kind == Binding::Kind::value)
            return match(pattern, given.id, frame, false, others);
        const bool is_absent = given.kind != Binding::Kind::list && given.data.is(Term::Kind::absent);
        if (is_absent && arguments[0].arity != Input::Arity::optional)
            return;
        if (pattern.kind == Kind::variable && given.kind != Binding::Kind::unbound)
            bind(frame[pattern.slot], given, others);
        else
            others();
    }

    void match_chain(const Pattern& pattern, const ENode& node, Frame& frame, bool is_root, Next next) {
        // Splitting a long chain in every way would swamp the budget.
        if (node.children.size() > (is_root ? short_chain : law_.growth < 0 ? max_split : 2 * short_chain))
            return;
        Deal deal{node.head, node.children, {}, nullptr, is_root, frame, next};
        add_parts(pattern, egraph_.head(node.head).prototype.op, deal.parts);
        if (deal.parts.size() > deal.operands.size())
            return;
        if (deal.parts.size() < deal.operands.size()) {
            for (const Pattern* part : deal.parts) {
                const core::Slot slot = slot_of(*part);
                if (!is_open(*part) || (is_root && slot != core::no_slot && law_.mentions[slot] > 1))
                    continue;
                deal.taker = part;
                // With a variable to take them, leaving operands out adds little but more nodes.
                deal.may_leave &= !law_.definition->steps.empty() || part->kind == Kind::both;
                share_out(deal, 0);
            }
        }
        deal.taker = nullptr;
        share_out(deal, 0);
    }

    void share_out(Deal& deal, std::size_t index) {
        if (index == deal.parts.size())
            return finish(deal);
        const Pattern& part = *deal.parts[index];
        if (&part == deal.taker)
            return share_out(deal, index + 1);
        Classes& operands = deal.operands;
        for (std::size_t i = 0; i < operands.size() && steps_ > 0; ++i) {
            const ClassId operand = operands[i];
            if (i > 0 && operand == operands[i - 1])
                continue;
            match(part, operand, deal.frame, false, [&] {
                operands.erase(operands.begin() + static_cast<std::ptrdiff_t>(i));
                share_out(deal, index + 1);
                operands.insert(operands.begin() + static_cast<std::ptrdiff_t>(i), operand);
            });
        }
        if (const core::Slot slot = slot_of(part); slot != core::no_slot && deal.frame[slot].id != none)
            take_bound_chain(deal, index, deal.frame[slot].id);
    }

    /// A variable that stands for a chain of the same operator takes all of its operands.
    void take_bound_chain(Deal& deal, std::size_t index, ClassId bound) {
        for (std::size_t i = 0; i < egraph_[bound].nodes.size(); ++i) {
            const ENode& chain = egraph_.node(egraph_[bound].nodes[i]);
            if (chain.head != deal.head || chain.inert ||
                !std::includes(deal.operands.begin(), deal.operands.end(), chain.children.begin(),
                               chain.children.end()))
                continue;
            Classes left = without(deal.operands, chain.children);
            std::swap(left, deal.operands);
            match(*deal.parts[index], bound, deal.frame, false, [&] { share_out(deal, index + 1); });
            std::swap(left, deal.operands);
        }
    }

    void finish(Deal& deal) {
        if (deal.taker != nullptr) {
            if (deal.operands.size() > 1)
                match(*deal.taker, egraph_.add(deal.head, deal.operands), deal.frame, false, deal.next);
        } else if (deal.operands.empty()) {
            deal.next();
        } else if (deal.may_leave) {
            rest_ = deal.operands;
            taken_ = without(egraph_.node(trail_[0]).children, rest_);
            deal.next();
            rest_.clear();
            taken_.clear();
        }
    }

    EGraph& egraph_;
    const Law& law_;
    const core::Program& program_;
    std::int64_t& steps_;
    int depth_ = 0, calls_ = 0;
    /// The nodes matched so far, the root first.
    std::vector<ENodeId> trail_;
    Classes taken_, rest_;
    std::vector<Match> found_;
};

} // namespace

std::vector<Match> find_matches(EGraph& egraph, const Law& law, ClassId at, std::int64_t& steps) {
    const Pattern& source = law.definition->roots[0].pattern;
    const auto fits = [&](ENodeId id) {
        const ENode& node = egraph.node(id);
        return node.head != none && !node.inert && source.ops.contains(egraph.head(node.head).prototype.op);
    };
    if (source.kind == Kind::node && std::none_of(egraph[at].nodes.begin(), egraph[at].nodes.end(), fits))
        return {};
    return Matcher(egraph, law, steps).run(at);
}

} // namespace reweave::laws
