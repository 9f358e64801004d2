#include "match/attributes.hpp"
#include "match/interpreter.hpp"
#include "match/search.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace reweave::detail {
namespace {

using ir::ValueId;
using matching::Cell;
using matching::Fit;
using matching::Row;
using matching::RowStore;

/// Whether an element of `tensor` is `number`, once that is rounded to the tensor's float type.
class ElementTest {
  public:
    ElementTest(const Tensor& tensor, const Term& number) : tensor_(tensor) {
        const double real = number.is(Term::Kind::boolean) ? static_cast<double>(number.as_bool()) : number.as_real();
        if (is_float(tensor.dtype())) {
            real_ = Tensor::scalar(tensor.dtype(), real).double_at(0);
            possible_ = std::isinf(real_) == std::isinf(real);
            return;
        }
        possible_ = number.is(Term::Kind::integer) || (real == std::floor(real) && std::abs(real) < 0x1p63);
        if (possible_)
            integer_ = number.is(Term::Kind::integer) ? number.as_int() : static_cast<std::int64_t>(real);
        possible_ &= integer_ >= 0 || is_signed(tensor.dtype());
    }

    bool operator()(std::size_t index) const {
        return possible_ &&
               (is_float(tensor_.dtype()) ? tensor_.double_at(index) == real_ : tensor_.int_at(index) == integer_);
    }

  private:
    const Tensor& tensor_;
    bool possible_ = false;
    double real_ = 0;
    std::int64_t integer_ = 0;
};

/// Matches a node's inputs from left to right. `reached[i]` holds the rows for the patterns so far
/// taking exactly the first i inputs; with k repeats in the pattern that is O(inputs^k) rows at most.
class InputFit {
  public:
    InputFit(Matcher& matcher, RowStore& store, std::span<const ValueId> inputs)
        : matcher_(matcher), store_(store), inputs_(inputs.begin(), inputs.end()) {
        while (!inputs_.empty() && !inputs_.back())
            inputs_.pop_back();
    }

    Rows run(std::span<const InputPattern> patterns, bool open) {
        const std::size_t count = inputs_.size();
        std::vector<Rows> reached(count + 1);
        reached[0] = Matcher::always();
        for (std::size_t p = 0; p < patterns.size(); ++p) {
            std::vector<Rows> next(count + 1);
            const InputPattern* follower = p + 1 < patterns.size() ? &patterns[p + 1] : nullptr;
            for (std::size_t i = 0; i <= count; ++i) {
                if (reached[i] == nullptr)
                    continue;
                if (patterns[p].arity == Arity::repeated) {
                    repeat(patterns[p], follower, reached[i], i, next);
                } else {
                    Rows& target = next[std::min(i + 1, count)];
                    target = store_.unite(target, store_.join(reached[i], one(patterns[p], i)));
                }
            }
            reached = std::move(next);
        }
        Rows rows = reached[count];
        for (std::size_t i = 0; open && i < count; ++i)
            rows = store_.unite(rows, reached[i]);
        return rows;
    }

  private:
    Rows one(const InputPattern& pattern, std::size_t index) {
        if (index < inputs_.size() && inputs_[index])
            return matcher_.match(pattern.pattern, inputs_[index].index);
        if (pattern.arity == Arity::one)
            return nullptr;
        Row row;
        for (const Slot slot : pattern.collects)
            row = store_.with(row, slot, matching::absent_cell);
        return store_.single(row);
    }

    /// While a repeat runs, each row has its lists as chains of (rest, item) cells in `links_`.
    struct Partial {
        Row row;
        std::vector<std::uint32_t> lists;
    };

    void repeat(const InputPattern& pattern, const InputPattern* follower, Rows before, std::size_t from,
                std::vector<Rows>& next) {
        Rows plain = Matcher::always();
        std::vector<Partial> partials{{{}, std::vector<std::uint32_t>(pattern.collects.size())}};
        for (std::size_t end = from; plain != nullptr && !partials.empty(); ++end) {
            // A repeat that comes last takes all that remain.
            const bool may_stop = follower == nullptr ? end == inputs_.size()
                                                      : follower->arity != Arity::one || one(*follower, end) != nullptr;
            if (may_stop) {
                Rows rows = pattern.collects.empty() ? plain : finish(pattern, partials);
                if (pattern.count != no_slot)
                    rows = store_.join(
                        rows, matcher_.bind(pattern.count, Term::integer(static_cast<std::int64_t>(end - from))));
                next[end] = store_.unite(next[end], store_.join(before, rows));
            }
            if (end == inputs_.size())
                return;
            if (!inputs_[end])
                continue;
            if (pattern.collects.empty())
                plain = store_.join(plain, one(pattern, end));
            else
                partials = extend(pattern, partials, one(pattern, end));
        }
    }

    /// Of the rows that agree on the shared variables, only those with the earliest lists go on:
    /// keeping all would make an `each` under a commutative operator exponential in the inputs.
    std::vector<Partial> extend(const InputPattern& pattern, const std::vector<Partial>& partials, Rows rows) {
        constexpr std::size_t max_ways = 64;
        std::vector<Partial> extended;
        for (const Partial& partial : partials) {
            for (const Row& row : store_.all(rows)) {
                store_.work.spend(std::ssize(extended) + matching::Work::item * std::ssize(pattern.collects));
                Row shared = row;
                for (const Slot slot : pattern.collects)
                    shared = store_.with(shared, slot, matching::unassigned);
                const auto merged = store_.merge(partial.row, shared);
                const auto same = [&](const Partial& other) {
                    return std::ranges::equal(other.row.cells, merged->cells);
                };
                if (!merged || std::cmp_greater_equal(std::ranges::count_if(extended, same), max_ways))
                    continue;
                Partial& added = extended.emplace_back(Partial{*merged, partial.lists});
                for (std::size_t i = 0; i < pattern.collects.size(); ++i) {
                    links_.emplace_back(added.lists[i], row[pattern.collects[i]]);
                    added.lists[i] = static_cast<std::uint32_t>(links_.size());
                }
            }
        }
        return extended;
    }

    Rows finish(const InputPattern& pattern, const std::vector<Partial>& partials) {
        std::vector<Row> rows;
        for (const Partial& partial : partials) {
            Row& row = rows.emplace_back(partial.row);
            for (std::size_t i = 0; i < pattern.collects.size(); ++i) {
                Term::List items;
                for (std::uint32_t link = partial.lists[i]; link != 0; link = links_[link - 1].first)
                    items.push_back(store_.term(links_[link - 1].second));
                std::ranges::reverse(items);
                row = store_.with(row, pattern.collects[i], store_.cell(Term::list(std::move(items))));
            }
        }
        return store_.make(rows);
    }

    Matcher& matcher_;
    RowStore& store_;
    std::vector<ValueId> inputs_;
    std::vector<std::pair<std::uint32_t, Cell>> links_;
};

/// Deals the leaves in `mask` out over the tree at `value`. At most six leaves bound the work.
Rows deal(Matcher& m, const ir::Graph& graph, ValueIndex value, std::string_view op, bool commutative,
          std::span<const Subpattern> leaves, unsigned mask) {
    if (std::has_single_bit(mask))
        return m.match(leaves[static_cast<std::size_t>(std::countr_zero(mask))], value);
    const ir::Node* node = graph.producer({value});
    if (node == nullptr || node->legacy || !m.is_op(value, op) || node->inputs().size() != 2 || !node->input(0) ||
        !node->input(1) || graph[ValueId{value}].slot != 0)
        return nullptr;
    const Rows own = m.plain_node(value, {});
    if (own == nullptr)
        return nullptr;
    Rows rows = nullptr;
    for (unsigned left = (mask - 1) & mask; left != 0; left = (left - 1) & mask) {
        const unsigned right = mask & ~left;
        if (!commutative && left >= (right & (0 - right)))
            continue;
        if (const Rows first = deal(m, graph, m.input(value, 0), op, commutative, leaves, left))
            rows = m.either(rows, m.both(first, deal(m, graph, m.input(value, 1), op, commutative, leaves, right)));
    }
    return m.both(own, rows);
}

} // namespace

bool Matcher::has_item(ValueIndex value, std::uint32_t item) const {
    return search_->labels.has({value}, item);
}

bool Matcher::is_const(ValueIndex value) const {
    return static_cast<bool>(search_->graph[ValueId{value}].facts.constant);
}

bool Matcher::is_scalar(ValueIndex value) const {
    return is_const(value) && search_->graph[ValueId{value}].facts.constant.size() == 1;
}

bool Matcher::has_type(ValueIndex value, std::uint64_t types) const {
    const ir::Facts& facts = search_->graph[ValueId{value}].facts;
    const auto bit = static_cast<unsigned>(facts.dtype);
    return facts.kind == ir::Facts::Kind::tensor && bit < 64 && (types >> bit & 1U) != 0;
}

bool Matcher::has_rank(ValueIndex value, std::size_t rank) const {
    const ir::Facts& facts = search_->graph[ValueId{value}].facts;
    return facts.kind == ir::Facts::Kind::tensor && facts.shape.has_rank() && facts.shape.rank() == rank;
}

bool Matcher::equals(ValueIndex value, const Term& literal) const {
    const Tensor& tensor = search_->graph[ValueId{value}].facts.constant;
    if (!tensor || !is_plain(tensor.dtype()))
        return false;
    if (literal.is(Term::Kind::list)) {
        const Term::List& items = literal.as_list();
        bool same = tensor.rank() == 1 && tensor.size() == items.size();
        for (std::size_t i = 0; same && i < items.size(); ++i)
            same = ElementTest(tensor, items[i])(i);
        return same;
    }
    // An empty constant is no number: empty `axes` do not mean axis 0.
    const ElementTest test(tensor, literal);
    bool same = tensor.size() > 0;
    for (std::size_t i = 0; same && i < tensor.size(); ++i)
        same = test(i);
    return same;
}

Term Matcher::dim(ValueIndex value, std::size_t axis) const {
    return Term::dim(search_->graph[ValueId{value}].facts.shape[axis]);
}

bool Matcher::is_op(ValueIndex value, std::string_view name) const {
    return matching::declared_op(search_->setting.rules->program, *search_->graph.producer({value})).name() == name;
}

ValueIndex Matcher::input(ValueIndex value, std::size_t index) const {
    const ir::Node* node = search_->graph.producer({value});
    return node == nullptr ? absent_value : node->input(index).index;
}

Term Matcher::attribute(ValueIndex value, std::string_view name) const {
    const ir::Graph& graph = search_->graph;
    return matching::read_attribute(graph, search_->setting.rules->program, graph[ValueId{value}].producer, name);
}

bool Matcher::fits(const Term& term, const Term& literal) {
    return matching::provably_equal(term, literal).value_or(false);
}

Rows Matcher::always() {
    return RowStore::unit();
}

Rows Matcher::node(ValueIndex value) {
    return search_->store.matched(search_->graph[ValueId{value}].producer);
}

Rows Matcher::plain_node(ValueIndex value, std::span<const std::string_view> named) {
    const ir::Graph& graph = search_->graph;
    const ir::NodeId id = graph[ValueId{value}].producer;
    for (const ir::Body& body : graph[id].bodies)
        if (std::ranges::count(named, body.attribute) == 0)
            return nullptr;
    Rows rows = always();
    for (const auto& entry : graph[id].attributes) {
        const Fit fit = matching::fit_unnamed(graph, search_->setting.rules->program, id, entry.name, named);
        if (fit == Fit::none)
            return nullptr;
        if (fit == Fit::by_meaning)
            rows = both(rows, search_->store.matched(id, {entry.name, {}}));
    }
    return rows == always() ? node(value) : rows;
}

Rows Matcher::with_attribute(Rows rows, ValueIndex value, std::string_view name, const Term& literal) {
    if (rows == nullptr)
        return nullptr;
    const ir::NodeId id = search_->graph[ValueId{value}].producer;
    const Fit fit = matching::fit_attribute(search_->graph, search_->setting.rules->program, id, name, literal);
    if (fit == Fit::by_meaning)
        return both(rows, search_->store.matched(id, {std::string(name), literal}));
    return fit == Fit::none ? nullptr : rows;
}

Rows Matcher::bind(Slot slot, ValueIndex value) {
    return search_->store.single(slot, RowStore::cell(ValueId{value}));
}

Rows Matcher::bind(Slot slot, const Term& term) {
    return search_->store.single(slot, search_->store.cell(term));
}

Rows Matcher::match(Subpattern pattern, ValueIndex value) {
    if (value == absent_value)
        return nullptr;
    return pattern.code != nullptr ? pattern.code(*this, value)
                                   : matching::match_pattern(*this, *pattern.pattern, value);
}

Rows Matcher::both(Rows a, Rows b) {
    return search_->store.join(a, b);
}

Rows Matcher::both(Rows rows, Subpattern pattern, ValueIndex value) {
    return rows == nullptr ? nullptr : both(rows, match(pattern, value));
}

Rows Matcher::either(Rows a, Rows b) {
    return search_->store.unite(a, b);
}

Rows Matcher::inputs(ValueIndex value, std::span<const InputPattern> patterns, bool open) {
    return InputFit(*this, search_->store, search_->graph.producer({value})->inputs()).run(patterns, open);
}

Rows Matcher::outputs(ValueIndex value, std::span<const InputPattern> patterns) {
    const ir::Node* node = search_->graph.producer({value});
    if (node == nullptr)
        return nullptr;
    std::vector<ValueId> outputs = node->outputs;
    const bool takes_all = !patterns.empty() && patterns.back().arity == Arity::repeated;
    for (std::size_t slot = 0; slot < outputs.size(); ++slot) {
        const bool is_needed = slot < patterns.size() ? patterns[slot].arity != Arity::optional : takes_all;
        if (!is_needed && !search_->graph[outputs[slot]].is_used())
            outputs[slot] = {};
    }
    return InputFit(*this, search_->store, outputs).run(patterns, false);
}

Rows Matcher::unless(Subpattern pattern, std::uint32_t item, ValueIndex value) {
    search_->refresh_labels({value}, item);
    return match(pattern, value) == nullptr ? always() : nullptr;
}

Rows Matcher::regrouped(ValueIndex value, std::string_view op, bool commutative, Numerics level,
                        std::span<const Subpattern> leaves) {
    if (level > search_->setting.numerics)
        return nullptr;
    return deal(*this, search_->graph, value, op, commutative, leaves, (1U << leaves.size()) - 1);
}

Rows Matcher::call(std::uint32_t definition, ValueIndex value, std::span<const Argument> arguments) {
    const Rows table = search_->table(definition, {value});
    if (table == nullptr)
        return nullptr;
    const auto& parameters = search_->setting.rules->program.definitions[definition].variables;
    bool passes_on = true;
    for (Slot slot = 0; slot < arguments.size(); ++slot)
        passes_on &= arguments[slot].slot == slot && (arguments[slot].optional || !parameters[slot].optional);
    if (passes_on)
        return table;

    RowStore& store = search_->store;
    std::vector<Row> found;
    for (const Row& row : store.all(table)) {
        Rows rows = store.single({{}, row.trail});
        for (Slot slot = 0; slot < arguments.size() && rows != nullptr; ++slot) {
            const Argument& argument = arguments[slot];
            const Cell cell = row[slot];
            if (cell <= matching::absent_cell && parameters[slot].optional && !argument.optional)
                rows = nullptr;
            else if (RowStore::value(cell))
                rows = both(rows, argument.pattern, RowStore::value(cell).index);
            else if (argument.slot != no_slot && cell != matching::unassigned)
                rows = both(rows, store.single(argument.slot, cell));
        }
        const auto all = store.all(rows);
        found.insert(found.end(), all.begin(), all.end());
    }
    return store.make(found);
}

} // namespace reweave::detail
