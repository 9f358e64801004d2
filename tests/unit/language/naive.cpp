#include "naive.hpp"

#include "ops/defaults.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::naive {
namespace {

using core::Expression;
using core::Fn;
using core::Input;
using core::Pattern;
using core::Slot;
using core::Term;
using ir::ValueId;
using Rows = std::vector<Row>;
using Values = std::span<const ValueId>;

Rows when(bool holds) {
    return Rows(holds ? 1 : 0);
}

void add(Rows& rows, const Rows& more) {
    for (const Row& row : more)
        if (std::find(rows.begin(), rows.end(), row) == rows.end())
            rows.push_back(row);
}

/// Two rows combine if they agree wherever both assign.
Rows combine(const Rows& left, const Rows& right) {
    Rows out;
    for (const Row& a : left)
        for (const Row& b : right) {
            Row row = a;
            bool agree = true;
            for (const auto& [slot, term] : b)
                agree &= row.emplace(slot, term).first->second == term;
            if (agree)
                add(out, {row});
        }
    return out;
}

Rows assign(Slot slot, const Term& term) {
    return slot == core::no_slot ? when(true) : Rows{Row{{slot, term}}};
}

Term read(const Row& row, Slot slot) {
    return row.contains(slot) ? row.at(slot) : Term();
}

Rows fit(const core::Operand& operand, const Term& term) {
    return operand.literal == Term() ? assign(operand.slot, term) : when(operand.literal == term);
}

/// Earlier values first, and any value before an absent one.
bool precedes(const core::Definition& definition, const Row& a, const Row& b) {
    for (const Slot slot : definition.preference) {
        const Term x = read(a, slot), y = read(b, slot);
        if (x != y)
            return y == Term() || (x != Term() && compare(x, y) < 0);
    }
    return false;
}

class Matcher {
  public:
    Matcher(const core::Program& program, const ir::Graph& graph, Numerics level)
        : program_(program), graph_(graph), level_(level) {}

    Rows solve(const core::Definition& definition, ValueId root) {
        Rows rows = roots(definition.roots, root, {});
        std::erase_if(rows, [&](const Row& row) { return !holds(definition, row); });
        return rows;
    }

  private:
    /// The roots are distinct nodes.
    Rows roots(std::span<const Input> patterns, ValueId first, std::vector<ir::NodeId> taken) {
        Rows rows = match(patterns[0].pattern, first);
        if (patterns.size() == 1 || rows.empty())
            return rows;
        taken.push_back(graph_[first].producer);
        Rows others;
        for (const ir::NodeId node : graph_.order())
            if (std::find(taken.begin(), taken.end(), node) == taken.end())
                for (const ValueId next : graph_[node].outputs)
                    add(others, roots(patterns.subspan(1), next, taken));
        return combine(rows, others);
    }

    bool holds(const core::Definition& definition, Row row) {
        for (Slot slot = 0; slot < definition.row_width; ++slot)
            if (definition.variables[slot].required && !row.contains(slot))
                return false;
        for (const core::Step& step : definition.steps)
            if (step.slot != core::no_slot)
                row[step.slot] = evaluate(step.expression, row);
            else if (!evaluate(step.expression, row).as_bool())
                return false;
        return true;
    }

    Rows match(const Pattern& pattern, ValueId value) {
        Rows rows = when(pattern.kind != Pattern::Kind::either);
        switch (pattern.kind) {
        case Pattern::Kind::any: return rows;
        case Pattern::Kind::variable: return assign(pattern.slot, Term::value(value.index));
        case Pattern::Kind::constraint: return constraint(pattern, graph_[value].facts);
        case Pattern::Kind::literal: return when(equals(graph_[value].facts.constant, pattern.literal));
        case Pattern::Kind::node: return node(pattern, value);
        case Pattern::Kind::call: return call(pattern, value);
        case Pattern::Kind::regrouped: return regrouped(pattern, value);
        case Pattern::Kind::both:
            for (const Input& part : pattern.inputs)
                rows = combine(rows, match(part.pattern, value));
            return rows;
        case Pattern::Kind::either:
            for (const Input& part : pattern.inputs)
                add(rows, match(part.pattern, value));
            return rows;
        }
        return {};
    }

    static Rows constraint(const Pattern& pattern, const ir::Facts& facts) {
        Rows rows = when((!pattern.constant || facts.constant) && (!pattern.scalar || facts.constant.size() == 1) &&
                         (pattern.types == 0 || (pattern.types >> static_cast<unsigned>(facts.dtype) & 1U) != 0) &&
                         (!pattern.dims || (facts.shape.has_rank() && facts.shape.rank() == pattern.dims->size())));
        for (std::size_t axis = 0; !rows.empty() && pattern.dims && axis < pattern.dims->size(); ++axis)
            rows = combine(rows, fit((*pattern.dims)[axis], Term::dim(facts.shape[axis])));
        return rows;
    }

    static bool equals(const Tensor& tensor, const Term& literal) {
        const bool list = literal.is(Term::Kind::list);
        bool same =
            tensor && (list ? tensor.rank() == 1 && tensor.size() == literal.as_list().size() : tensor.size() > 0);
        for (std::size_t i = 0; same && i < tensor.size(); ++i)
            same = tensor.double_at(i) == (list ? literal.as_list()[i] : literal).as_real();
        return same;
    }

    Rows node(const Pattern& pattern, ValueId value) {
        const ir::Node* node = graph_.producer(value);
        if (node == nullptr || !pattern.ops.contains(node->op) ||
            (pattern.output != Pattern::any_output && pattern.output != graph_[value].slot))
            return {};
        std::vector<ValueId> given(node->inputs().begin(), node->inputs().end());
        while (!given.empty() && !given.back())
            given.pop_back();
        Rows rows = inputs(pattern.inputs, given, pattern.open_inputs);
        if (std::find(pattern.swappable.begin(), pattern.swappable.end(), node->op) != pattern.swappable.end())
            add(rows, inputs(std::vector{pattern.inputs[1], pattern.inputs[0]}, given, pattern.open_inputs));
        return combine(rows, attributes(pattern, graph_[value].producer));
    }

    [[nodiscard]] Rows attributes(const Pattern& pattern, ir::NodeId node) const {
        Rows rows = when(true);
        for (const auto& [name, operand] : pattern.attributes)
            rows = combine(
                rows, fit(operand, Term::real(std::get<float>(ops::effective_attribute(graph_, node, name).value()))));
        for (const auto& attribute : graph_[node].attributes) {
            const auto names_it = [&](const Pattern::Attribute& named) { return named.name == attribute.name; };
            if (!pattern.open_attributes &&
                std::none_of(pattern.attributes.begin(), pattern.attributes.end(), names_it))
                rows = combine(rows, when(ops::is_default(graph_, node, attribute.name)));
        }
        return rows;
    }

    Rows inputs(std::span<const Input> patterns, Values given, bool open) {
        if (patterns.empty())
            return when(open || given.empty());
        const Input& first = patterns[0];
        if (first.arity != Input::Arity::repeated)
            return combine(single(first, given.empty() ? ValueId{} : given[0]),
                           inputs(patterns.subspan(1), given.subspan(given.empty() ? 0 : 1), open));
        Rows rows;
        for (std::size_t taken = 0; taken <= given.size(); ++taken) {
            const Rows own = combine(repeated(first, given.first(taken)),
                                     assign(first.count, Term::integer(static_cast<std::int64_t>(taken))));
            add(rows, combine(own, inputs(patterns.subspan(1), given.subspan(taken), open)));
        }
        return rows;
    }

    Rows single(const Input& input, ValueId value) {
        if (value)
            return match(input.pattern, value);
        Rows rows = when(input.arity == Input::Arity::optional);
        for (const Slot slot : input.collects)
            rows = combine(rows, assign(slot, Term()));
        return rows;
    }

    Rows repeated(const Input& input, Values given) {
        if (given.empty()) {
            Row row;
            for (const Slot slot : input.collects)
                row[slot] = Term::list({});
            return {row};
        }
        Rows before = repeated(input, given.first(given.size() - 1));
        if (!given.back())
            return before;
        Rows rows;
        for (const Row& last : match(input.pattern, given.back()))
            for (Row row : before) {
                Row shared = last;
                for (const Slot slot : input.collects) {
                    Term::List items = row[slot].as_list();
                    items.push_back(read(last, slot));
                    row[slot] = Term::list(std::move(items));
                    shared.erase(slot);
                }
                add(rows, combine({row}, {shared}));
            }
        return rows;
    }

    Rows call(const Pattern& pattern, ValueId value) {
        Rows out;
        for (const Row& inner : solve(program_.definitions[pattern.definition], value)) {
            Rows rows = when(true);
            for (Slot parameter = 0; parameter < pattern.inputs.size(); ++parameter) {
                const Input& argument = pattern.inputs[parameter];
                const Term term = read(inner, parameter);
                if (term.is(Term::Kind::value))
                    rows = combine(rows, match(argument.pattern, {term.as_value()}));
                else if (term == Term() && argument.arity != Input::Arity::optional)
                    rows.clear();
                else if (inner.contains(parameter))
                    rows = combine(rows, assign(argument.pattern.slot, term));
            }
            add(out, rows);
        }
        return out;
    }

    /// Every way to read `value` as a tree of `op` with `count` operands, left to right.
    [[nodiscard]] std::vector<std::vector<ValueId>> operand_lists(ValueId value, ir::Op op, std::size_t count) const {
        if (count == 1)
            return {{value}};
        std::vector<std::vector<ValueId>> lists;
        const ir::Node* node = graph_.producer(value);
        for (std::size_t left = 1; node != nullptr && node->op == op && node->inputs().size() == 2 && left < count;
             ++left)
            for (const std::vector<ValueId>& first : operand_lists(node->input(0), op, left))
                for (const std::vector<ValueId>& second : operand_lists(node->input(1), op, count - left)) {
                    lists.push_back(first);
                    lists.back().insert(lists.back().end(), second.begin(), second.end());
                }
        return lists;
    }

    Rows regrouped(const Pattern& pattern, ValueId value) {
        if (pattern.level > level_)
            return {};
        Rows rows;
        for (std::vector<ValueId> operands : operand_lists(value, pattern.ops.ops[0], pattern.inputs.size())) {
            if (!pattern.swappable.empty())
                std::sort(operands.begin(), operands.end());
            do
                add(rows, inputs(pattern.inputs, operands, false));
            while (!pattern.swappable.empty() && std::next_permutation(operands.begin(), operands.end()));
        }
        return rows;
    }

    Term evaluate(const Expression& expression, const Row& row) {
        const auto operand = [&](std::size_t i) { return evaluate(expression.operands[i], row); };
        const auto value = [&](std::size_t i) { return ValueId{operand(i).as_value()}; };
        if (expression.kind == Expression::Kind::literal)
            return expression.literal;
        if (expression.kind == Expression::Kind::variable)
            return read(row, expression.index);
        if (expression.kind == Expression::Kind::conditional)
            return operand(operand(0).as_bool() ? 1 : 2);
        switch (expression.fn) {
        case Fn::equal: return Term::boolean(operand(0) == operand(1));
        case Fn::logical_not: return Term::boolean(!operand(0).as_bool());
        case Fn::present: return Term::boolean(operand(0) != Term());
        case Fn::is_output: return Term::boolean(graph_[value(0)].is_output());
        case Fn::uses:
            return Term::integer(
                static_cast<std::int64_t>(graph_[value(0)].uses.size() + graph_[value(0)].output_count));
        case Fn::sealed: return Term::boolean(sealed(value(0), value(1)));
        default: fail<InternalError>("the naive matcher lacks a built-in");
        }
    }

    [[nodiscard]] bool leads_to(ValueId from, ValueId to) const {
        const ir::Node* node = to ? graph_.producer(to) : nullptr;
        return from == to || (node != nullptr && std::any_of(node->operands.begin(), node->operands.end(),
                                                             [&](ValueId input) { return leads_to(from, input); }));
    }

    /// Nothing that `top` feeds escapes, except through the node of `root`.
    [[nodiscard]] bool sealed(ValueId root, ValueId top) const {
        if (root == top)
            return true;
        bool inside = !graph_[top].is_output() && leads_to(top, root);
        for (const ir::Use use : graph_[top].uses)
            for (const ValueId output : graph_[use.node].outputs)
                inside = inside && (use.node == graph_[root].producer || sealed(root, output));
        return inside;
    }

    const core::Program& program_;
    const ir::Graph& graph_;
    Numerics level_;
};

} // namespace

std::optional<Row> best_match(const core::Program& program, const core::Definition& definition, const ir::Graph& graph,
                              ValueId root, Numerics level) {
    std::optional<Row> best;
    for (const Row& row : Matcher(program, graph, level).solve(definition, root))
        if (!best || precedes(definition, row, *best))
            best = row;
    return best;
}

} // namespace reweave::naive
