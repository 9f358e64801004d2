#include "naive.hpp"

#include "compiler/syntax/parser.hpp"
#include "naive_attributes.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::naive {
namespace {

using compiler::Declaration;
using compiler::Syntax;
using detail::Term;
using ir::ValueId;
using Kind = Syntax::Kind;
using Rows = std::vector<Row>;
using Values = std::span<const ValueId>;
using Parts = std::vector<const Syntax*>;
using Names = std::set<std::string>;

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
            for (const auto& [name, term] : b)
                agree &= row.emplace(name, term).first->second == term;
            if (agree)
                add(out, {row});
        }
    return out;
}

Rows assign(const std::string& name, const Term& term) {
    return {Row{{name, term}}};
}

/// Rows also hold how many inputs each `...` took, under a name that no variable has.
bool is_count(const std::string& name) {
    return name.starts_with('#');
}

/// The names of all the parts of this kind.
Names names_in(const Syntax& syntax, Kind kind) {
    Names names;
    if (syntax.is(kind))
        names.insert(syntax.name);
    for (const Syntax& child : syntax.children)
        names.merge(names_in(child, kind));
    return names;
}

/// The variable that stands for the value itself in `v?`, `v?: scalar` and `(v @ p)?`; empty if there is none.
std::string subject_of(const Syntax& syntax) {
    if (syntax.is(Kind::optional) || syntax.is(Kind::constrained) || syntax.is(Kind::bind))
        return subject_of(syntax[0]);
    return syntax.is(Kind::variable) ? syntax.name : "";
}

bool is_marked(const Syntax& syntax) {
    return syntax.is(Kind::optional) || (syntax.is(Kind::constrained) && is_marked(syntax[0]));
}

bool marks(const Syntax& syntax, const std::string& name) {
    return (is_marked(syntax) && subject_of(syntax) == name) ||
           std::ranges::any_of(syntax.children, [&](const Syntax& child) { return marks(child, name); });
}

Term literal_of(const Syntax& syntax) {
    Term::List items;
    for (const Syntax& child : syntax.children)
        items.push_back(child.literal);
    return syntax.is(Kind::list) ? Term::list(std::move(items)) : syntax.literal;
}

/// A pattern for a node, however it is written.
struct NodeForm {
    Names operators;
    Parts inputs, attributes;
    bool open = false;
    std::optional<std::int64_t> output;

    [[nodiscard]] bool is_class() const {
        return operators.size() > 1 || operators.contains("Any") || operators.contains("Elementwise") ||
               operators.contains("Unary");
    }
    [[nodiscard]] bool is_binary() const {
        return inputs.size() == 2 &&
               std::ranges::none_of(inputs, [](const Syntax* p) { return p->is(Kind::spread) || is_marked(*p); });
    }
};

NodeForm form_of(const Syntax& syntax) {
    NodeForm form;
    if (syntax.is(Kind::output)) {
        form = form_of(syntax[0]);
        form.output = syntax[1].literal.as_int();
    } else if (syntax.is(Kind::binary)) {
        form = {{syntax.name == "+" ? "Add" : "Mul"}, {&syntax[0], &syntax[1]}};
    } else if (syntax.is(Kind::capitalised)) {
        form = {.operators = {syntax.name}, .open = true};
    } else if (syntax.is(Kind::call)) {
        form.operators = names_in(syntax[0], Kind::capitalised);
        for (const Syntax& argument : std::span(syntax.children).subspan(1)) {
            form.open |= argument.is(Kind::rest);
            if (!argument.is(Kind::rest))
                (argument.is(Kind::attribute) ? form.attributes : form.inputs).push_back(&argument);
        }
    }
    return form;
}

/// The operands of a sum or a product, through nested ones of the same operator.
void add_operands(const Syntax& syntax, const Names& op, Parts& operands) {
    if (syntax.is(Kind::both) && (syntax[0].is(Kind::wildcard) || syntax[1].is(Kind::wildcard)))
        return add_operands(syntax[syntax[0].is(Kind::wildcard) ? 1 : 0], op, operands);
    const NodeForm form = form_of(syntax);
    if (form.operators != op || !form.is_binary())
        return operands.push_back(&syntax);
    for (const Syntax* input : form.inputs)
        add_operands(*input, op, operands);
}

class Matcher {
  public:
    Matcher(const File& file, const Declaration& declaration, const ir::Graph& graph, Numerics level)
        : file_(file), declaration_(declaration), graph_(graph), level_(level) {}

    Rows solve(ValueId root) {
        Rows rows = roots(declaration_.roots, root, {});
        std::erase_if(rows, [&](const Row& row) { return !holds(row); });
        return rows;
    }

  private:
    /// The roots are distinct nodes.
    Rows roots(std::span<const Syntax> patterns, ValueId first, std::vector<ir::NodeId> taken) {
        Rows rows = match(patterns[0], first);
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

    [[nodiscard]] bool is_optional(const std::string& name) const {
        const auto declares = [&](const compiler::Formal& formal) {
            return formal.optional && formal.name.text == name;
        };
        return std::ranges::any_of(declaration_.formals, declares) ||
               std::ranges::any_of(declaration_.roots, [&](const Syntax& root) { return marks(root, name); });
    }

    bool holds(Row row) {
        for (const compiler::Formal& formal : declaration_.formals)
            if (!formal.optional && !row.contains(formal.name.text))
                return false;
        return Evaluator(file_, graph_).holds(declaration_, row);
    }

    /// The random cases state each law of `Add` and `Mul` together.
    [[nodiscard]] bool has_law(const std::string& law, ir::Op op) const {
        return (op.is("Add") || op.is("Mul")) && find(file_, Declaration::Kind::law, law) != nullptr;
    }

    Rows match(const Syntax& syntax, ValueId value) {
        Rows rows;
        switch (syntax.kind) {
        case Kind::wildcard: return when(true);
        case Kind::variable:
        case Kind::each: return assign(syntax.name, Term::value(value.index));
        case Kind::optional: return match(syntax[0], value);
        case Kind::literal:
        case Kind::list: return when(equals(graph_[value].facts.constant, literal_of(syntax)));
        case Kind::constrained: return combine(match(syntax[0], value), constraint(syntax, graph_[value].facts));
        case Kind::prefix: return when(match(syntax[0], value).empty());
        case Kind::tuple: return outputs(syntax, value);
        case Kind::bind:
        case Kind::both:
            rows = match(syntax[0], value);
            return rows.empty() ? rows : combine(rows, match(syntax[1], value));
        case Kind::either:
            for (const Syntax& alternative : syntax.children)
                add(rows, match(alternative, value));
            return rows;
        default: break;
        }
        if (syntax.is(Kind::call) && syntax[0].name == "dominates")
            return dominates(syntax[1], syntax[2], syntax[3], value);
        if (const Declaration* named =
                syntax.is(Kind::call) ? find(file_, Declaration::Kind::pattern, syntax[0].name) : nullptr)
            return call(*named, syntax, value);
        return node(syntax, value);
    }

    /// An output that nothing reads counts only where the tuple requires it.
    Rows outputs(const Syntax& tuple, ValueId value) {
        if (!graph_[value].producer)
            return {};
        std::vector<ValueId> given = graph_.producer(value)->outputs;
        Parts patterns;
        for (const Syntax& item : tuple.children)
            patterns.push_back(&item);
        for (std::size_t slot = 0; slot < given.size(); ++slot)
            if (!graph_[given[slot]].is_used() && !patterns.back()->is(Kind::spread) &&
                (slot >= patterns.size() || is_marked(*patterns[slot])))
                given[slot] = {};
        while (!given.empty() && !given.back())
            given.pop_back();
        return inputs(patterns, given, false);
    }

    static Rows constraint(const Syntax& syntax, const ir::Facts& facts) {
        Rows rows = when((!syntax.constant || facts.constant) && (!syntax.scalar || facts.constant.size() == 1) &&
                         (syntax.name.empty() || syntax.name == to_string(facts.dtype)));
        if (syntax.children.size() == 1)
            return rows;
        if (facts.shape.rank() != syntax[1].children.size())
            return {};
        for (std::size_t axis = 0; axis < facts.shape.rank(); ++axis)
            if (const Syntax& dim = syntax[1][axis]; !dim.is(Kind::wildcard))
                rows = combine(rows, dim.is(Kind::literal) ? when(dim.literal == Term::dim(facts.shape[axis]))
                                                           : assign(dim.name, Term::dim(facts.shape[axis])));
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

    static bool is_member(const Names& operators, const ir::Node& node) {
        // An `op` is matched whatever number its function was given.
        const std::string name = node.op.name().substr(0, node.callee ? node.op.name().find('_') : std::string::npos);
        return operators.contains(name) || operators.contains("Any") ||
               (operators.contains("Elementwise") && ops::traits(node.op).elementwise) ||
               (operators.contains("Unary") && ops::traits(node.op).unary);
    }

    Rows node(const Syntax& syntax, ValueId value) {
        const NodeForm form = form_of(syntax);
        const ir::Node* node = graph_.producer(value);
        const std::int64_t slot = graph_[value].slot;
        if (node == nullptr || !is_member(form.operators, *node) ||
            slot != form.output.value_or(form.operators.contains("Any") ? slot : 0))
            return {};
        Parts operands;
        if (!form.is_class() && has_law("associative", node->op) && level_ >= Numerics::rounding)
            add_operands(syntax, form.operators, operands);
        if (operands.size() >= 3 && operands.size() <= 6)
            return regrouped(operands, value, node->op);

        std::vector<ValueId> given(node->inputs().begin(), node->inputs().end());
        while (!given.empty() && !given.back())
            given.pop_back();
        Rows rows = inputs(form.inputs, given, form.open);
        if (form.is_binary() && has_law("commutative", node->op))
            add(rows, inputs(Parts{form.inputs[1], form.inputs[0]}, given, form.open));
        return combine(rows, attributes(form, *node));
    }

    [[nodiscard]] Rows attributes(const NodeForm& form, const ir::Node& node) const {
        Rows rows = when(true);
        Names named;
        for (const Syntax* attribute : form.attributes) {
            const Syntax& wanted = (*attribute)[0];
            named.insert(attribute->name);
            if (wanted.is(Kind::variable))
                rows = combine(rows, assign(wanted.name, attribute_of(graph_, node, attribute->name)));
            else if (!wanted.is(Kind::wildcard))
                rows = combine(rows, when(attribute_means(graph_, node, attribute->name, literal_of(wanted))));
        }
        return form.open || form.is_class() || others_are_default(graph_, node, named) ? rows : Rows();
    }

    Rows inputs(std::span<const Syntax* const> patterns, Values given, bool open) {
        if (patterns.empty())
            return when(open || given.empty());
        const Syntax& first = *patterns[0];
        if (!first.is(Kind::spread))
            return combine(single(first, given.empty() ? ValueId{} : given[0]),
                           inputs(patterns.subspan(1), given.subspan(given.empty() ? 0 : 1), open));
        Rows rows;
        // With no pattern after it, it takes every remaining input.
        for (std::size_t taken = patterns.size() == 1 ? given.size() : 0; taken <= given.size(); ++taken) {
            Rows own = repeated(first[0], given.first(taken));
            if (patterns.size() > 1)
                own = combine(own, assign(cat('#', first.span.begin), Term::integer(static_cast<std::int64_t>(taken))));
            add(rows, combine(own, inputs(patterns.subspan(1), given.subspan(taken), open)));
        }
        return rows;
    }

    Rows single(const Syntax& input, ValueId value) {
        if (value || !is_marked(input))
            return value ? match(input, value) : Rows();
        return subject_of(input).empty() ? when(true) : assign(subject_of(input), Term());
    }

    Rows repeated(const Syntax& input, Values given) {
        const Names lists = names_in(input, Kind::each);
        if (given.empty()) {
            Row row;
            for (const std::string& name : lists)
                row[name] = Term::list({});
            return {row};
        }
        Rows before = repeated(input, given.first(given.size() - 1));
        if (!given.back())
            return before;
        Rows rows;
        for (const Row& last : match(input, given.back()))
            for (Row row : before) {
                Row shared;
                for (const auto& [name, term] : last) {
                    if (!lists.contains(name) && !is_count(name)) {
                        shared[name] = term;
                        continue;
                    }
                    Term::List items = row.contains(name) ? row[name].as_list() : Term::List();
                    items.push_back(term);
                    row[name] = Term::list(std::move(items));
                }
                add(rows, combine({row}, {shared}));
            }
        return rows;
    }

    Rows call(const Declaration& callee, const Syntax& syntax, ValueId value) {
        Rows out;
        for (const Row& inner : Matcher(file_, callee, graph_, level_).solve(value)) {
            Rows rows = when(true);
            for (std::size_t i = 0; i < callee.formals.size(); ++i) {
                const std::string& parameter = callee.formals[i].name.text;
                const Syntax& argument = syntax[i + 1];
                const Syntax& plain = argument.is(Kind::optional) ? argument[0] : argument;
                if (const Term term = read(inner, parameter); term != Term())
                    rows = combine(rows, match(argument, {term.as_value()}));
                else if (!plain.is(Kind::wildcard) && !is_marked(argument) &&
                         !(plain.is(Kind::variable) && is_optional(plain.name)))
                    rows.clear();
                else if (plain.is(Kind::variable) && inner.contains(parameter))
                    rows = combine(rows, assign(plain.name, term));
            }
            add(out, rows);
        }
        return out;
    }

    /// Whether `value` has chains of non-constant inputs, and each leads through `path` to `top`. Gives their nodes.
    bool chains_lead(ValueId value, ValueId top, const Syntax& path, std::set<ir::NodeId>& region) {
        bool any = false;
        for (const ValueId input : graph_[value].producer ? graph_.producer(value)->inputs() : Values()) {
            if (!input || graph_[input].facts.constant)
                continue;
            if (input != top && (match(path, input).empty() || !chains_lead(input, top, path, region)))
                return false;
            any = true;
        }
        region.insert(graph_[value].producer);
        return any;
    }

    Rows dominates(const Syntax& top, const Syntax& path, const Syntax& bottom, ValueId value) {
        Rows tops;
        for (ValueId candidate{0}; candidate < value; ++candidate.index)
            if (std::set<ir::NodeId> region;
                chains_lead(value, candidate, path, region) && stays_inside(graph_, region, candidate, value))
                add(tops, match(top, candidate));
        return tops.empty() ? tops : combine(tops, match(bottom, value));
    }

    /// Every way to read `value` as a tree of `op` with `count` operands, left to right.
    [[nodiscard]] std::vector<std::vector<ValueId>> operand_lists(ValueId value, ir::Op op, std::size_t count) const {
        if (count == 1)
            return {{value}};
        std::vector<std::vector<ValueId>> lists;
        const ir::Node* node = graph_.producer(value);
        for (std::size_t left = 1; node != nullptr && node->op == op && left < count; ++left)
            for (const std::vector<ValueId>& first : operand_lists(node->input(0), op, left))
                for (const std::vector<ValueId>& second : operand_lists(node->input(1), op, count - left)) {
                    lists.push_back(first);
                    lists.back().insert(lists.back().end(), second.begin(), second.end());
                }
        return lists;
    }

    Rows regrouped(const Parts& patterns, ValueId value, ir::Op op) {
        const bool any_order = has_law("commutative", op);
        Rows rows;
        for (std::vector<ValueId> operands : operand_lists(value, op, patterns.size())) {
            if (any_order)
                std::sort(operands.begin(), operands.end());
            do
                add(rows, inputs(patterns, operands, false));
            while (any_order && std::next_permutation(operands.begin(), operands.end()));
        }
        return rows;
    }

    const File& file_;
    const Declaration& declaration_;
    const ir::Graph& graph_;
    Numerics level_;
};

/// Whether `a` is used in preference to `b`. The leftmost fit wins; then, in name order, the earlier value,
/// and any value before an absent one.
bool precedes(const Row& a, const Row& b) {
    Names names;
    for (const Row* row : {&a, &b})
        for (const auto& entry : *row)
            names.insert(entry.first);
    bool takes_less = false;
    for (const std::string& name : names) { // the counts come first
        const Term x = read(a, name), y = read(b, name);
        if (x == y)
            continue;
        if (!is_count(name))
            return takes_less || y == Term() || (x != Term() && compare(x, y) < 0);
        if (x == Term() || y == Term() || compare(x, y) > 0)
            return false;
        takes_less = true;
    }
    return takes_less;
}

} // namespace

std::vector<Row> solve(const File& file, const Declaration& declaration, const ir::Graph& graph, ValueId root) {
    return Matcher(file, declaration, graph, Numerics::rounding).solve(root);
}

std::vector<Match> matches(std::string_view rules, const ir::Graph& graph, Numerics level) {
    const compiler::Source source("naive.rules", rules);
    compiler::Diagnostics diagnostics;
    const File file = compiler::parse(source, diagnostics);
    std::vector<Match> found;
    for (const Declaration& declaration : file) {
        const bool is_reported = !declaration.roots.empty() && declaration.formals.empty();
        for (ValueId root{0}; is_reported && root.index < graph.value_limit(); ++root.index) {
            if (!graph[root].is_used() && graph[root].kind != ir::Value::Kind::input)
                continue;
            const Rows rows = Matcher(file, declaration, graph, level).solve(root);
            Rows best;
            for (Row row : rows) {
                if (std::ranges::any_of(rows, [&](const Row& other) { return precedes(other, row); }))
                    continue;
                std::erase_if(row, [](const auto& entry) { return is_count(entry.first) || entry.second == Term(); });
                add(best, {row});
            }
            if (!rows.empty())
                found.push_back({declaration.name.text, root, std::move(best)});
        }
    }
    return found;
}

} // namespace reweave::naive
