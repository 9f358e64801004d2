#include "match/rows.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace reweave::matching {
namespace {

/// Up to this many rows, copying a set is cheaper than linking to it.
constexpr std::size_t small_set = 8;

std::size_t block_size(std::size_t index) {
    return std::size_t{512} << std::min<std::size_t>(index, 8);
}

bool is_large(Rows rows) {
    return rows->rest != nullptr || rows->own.size() > small_set;
}

bool assigns_nothing(Rows rows) {
    return rows->rest == nullptr && rows->own.size() == 1 && rows->own[0].cells.empty();
}

std::uint64_t assigned_in(const Row& row) {
    std::uint64_t mask = 0;
    for (std::size_t slot = 0; slot < std::min<std::size_t>(row.cells.size(), 64); ++slot)
        if (row.cells[slot] != unassigned)
            mask |= std::uint64_t{1} << slot;
    return mask;
}

int compare_cells(const Row& a, const Row& b) {
    for (Slot slot = 0; slot < std::max(a.cells.size(), b.cells.size()); ++slot)
        if (a[slot] != b[slot])
            return a[slot] < b[slot] ? -1 : 1;
    return 0;
}

} // namespace

void RowStore::clear() {
    blocks_used_ = 0;
    free_ = {};
    terms_.clear();
    spellings_.clear();
    if (!term_cells_.empty())
        term_cells_ = {}; // clearing would cost as much as it ever held
}

void RowStore::next_block(std::size_t words) {
    work.spend(2 * static_cast<std::int64_t>(std::max(words, block_size(blocks_used_))));
    while (blocks_used_ < blocks_.size() && blocks_[blocks_used_].size() < words)
        ++blocks_used_;
    if (blocks_used_ == blocks_.size())
        blocks_.emplace_back(std::max(words, block_size(blocks_used_)));
    free_ = blocks_[blocks_used_++];
}

Cell RowStore::cell(const Term& term) {
    if (term.is(Term::Kind::absent))
        return absent_cell;
    if (term.is(Term::Kind::value))
        return cell(ir::ValueId{term.as_value()});
    work.spend(Work::item * term.weight());
    for (std::size_t i = 0; i < small_set; ++i) {
        if (i == terms_.size())
            terms_.push_back(term);
        else if (terms_[i] != term)
            continue;
        return pooled + static_cast<Cell>(i);
    }
    const std::uint64_t hash = term.hash();
    for (auto [at, end] = term_cells_.equal_range(hash); at != end; ++at)
        if (terms_[at->second - pooled] == term)
            return at->second;
    terms_.push_back(term);
    return term_cells_.emplace(hash, pooled + static_cast<Cell>(terms_.size() - 1))->second;
}

Term RowStore::term(Cell cell) const {
    return cell >= pooled ? terms_[cell - pooled] : cell < 2 ? Term() : Term::value(value(cell).index);
}

Rows RowStore::unit() {
    static constexpr Row row;
    static constinit const RowSet set{.own = {&row, 1}};
    return &set;
}

Rows RowStore::link(std::span<const Row> own, std::uint64_t assigned, Rows rest, const Trail* via) {
    RowSet& set = allocate<RowSet>(1)[0];
    set = {own, rest, via, assigned};
    return &set;
}

Rows RowStore::single(Row row) {
    const std::span<Row> own = allocate<Row>(1);
    own[0] = row;
    return link(own, assigned_in(row), nullptr, nullptr);
}

Rows RowStore::matched(ir::NodeId node) {
    Trail& trail = allocate<Trail>(1)[0];
    trail.node = node;
    return single({{}, &trail});
}

Rows RowStore::matched(ir::NodeId node, Spelling spelling) {
    spellings_.push_back(std::move(spelling));
    Trail& trail = allocate<Trail>(1)[0];
    trail = {node, static_cast<std::uint32_t>(spellings_.size())};
    return single({{}, &trail});
}

const Trail* RowStore::combine(const Trail* a, const Trail* b) {
    if (a == nullptr || b == nullptr || a == b)
        return a == nullptr ? b : a;
    Trail& trail = allocate<Trail>(1)[0];
    trail = {{}, 0, a, b};
    return &trail;
}

Row RowStore::with(Row row, Slot slot, Cell cell) {
    const std::span<Cell> cells = allocate<Cell>(std::max<std::size_t>(row.cells.size(), slot + 1));
    std::ranges::copy(row.cells, cells.begin());
    cells[slot] = cell;
    return {cells, row.trail};
}

std::optional<Row> RowStore::merge(const Row& a, const Row& b) {
    if (a.cells.size() < b.cells.size())
        return merge(b, a);
    bool adds = false;
    for (Slot slot = 0; slot < b.cells.size(); ++slot) {
        if (b[slot] == unassigned || b[slot] == a[slot])
            continue;
        if (a[slot] != unassigned)
            return std::nullopt;
        adds = true;
    }
    if (!adds)
        return Row{a.cells, combine(a.trail, b.trail)};
    const std::span<Cell> cells = allocate<Cell>(a.cells.size());
    for (Slot slot = 0; slot < cells.size(); ++slot)
        cells[slot] = a[slot] != unassigned ? a[slot] : b[slot];
    return Row{cells, combine(a.trail, b.trail)};
}

Rows RowStore::make(std::span<const Row> rows) {
    if (rows.empty())
        return nullptr;
    const std::span<Row> own = allocate<Row>(rows.size());
    std::ranges::copy(rows, own.begin());
    std::ranges::sort(own, [](const Row& a, const Row& b) { return compare_cells(a, b) < 0; });
    std::size_t count = 0;
    std::uint64_t assigned = ~std::uint64_t{0};
    for (const Row row : own) {
        assigned &= assigned_in(row);
        if (count > 0 && compare_cells(own[count - 1], row) == 0)
            own[count - 1].trail = combine(own[count - 1].trail, row.trail);
        else
            own[count++] = row;
    }
    return link(own.first(count), assigned, nullptr, nullptr);
}

std::span<const Row> RowStore::all(Rows rows) {
    if (rows == nullptr)
        return {};
    if (rows->rest == nullptr)
        return rows->own;
    if (rows->flat.empty()) {
        std::vector<Row> found;
        const Trail* via = nullptr;
        for (Rows part = rows; part != nullptr; part = part->rest) {
            for (const Row& row : part->flat.empty() ? part->own : part->flat)
                found.push_back({row.cells, combine(row.trail, via)});
            if (!part->flat.empty())
                break;
            via = combine(via, part->via);
        }
        rows->flat = make(found)->own;
    }
    return rows->flat;
}

Rows RowStore::unite(Rows a, Rows b) {
    if (a == nullptr || b == nullptr || a == b)
        return a == nullptr ? b : a;
    if (is_large(a) != is_large(b))
        return link((is_large(a) ? b : a)->own, a->assigned & b->assigned, is_large(a) ? a : b, nullptr);
    const auto first = all(a);
    const auto second = all(b);
    std::vector<Row> rows(first.begin(), first.end());
    rows.insert(rows.end(), second.begin(), second.end());
    return make(rows);
}

void RowStore::join_by_key(std::span<const Row> a, std::span<const Row> b, Slot key, std::vector<Row>& out) {
    const auto key_of = [key](const Row& row) { return row[key]; };
    std::vector<Row> sorted(b.begin(), b.end());
    std::ranges::sort(sorted, {}, key_of);
    for (const Row& x : a) {
        const auto partners = std::ranges::equal_range(sorted, x[key], {}, key_of);
        work.spend(std::ssize(partners) * Work::call);
        for (const Row& y : partners)
            if (const auto row = merge(x, y))
                out.push_back(*row);
    }
}

Rows RowStore::join(Rows a, Rows b) {
    if (a == nullptr || b == nullptr)
        return nullptr;
    if (a == unit() || b == unit())
        return a == unit() ? b : a;
    if (assigns_nothing(b))
        std::swap(a, b);
    if (assigns_nothing(a) && a->own[0].trail == nullptr)
        return b;
    if (assigns_nothing(a) && is_large(b))
        return link({}, b->assigned, b, a->own[0].trail);
    const auto first = all(a);
    const auto second = all(b);
    if (first.size() == 1 && second.size() == 1) {
        const auto row = merge(first[0], second[0]);
        if (!row)
            return nullptr;
        const std::span<Row> own = allocate<Row>(1);
        own[0] = *row;
        return link(own, a->assigned | b->assigned, nullptr, nullptr);
    }
    std::vector<Row> rows;
    const std::uint64_t common = a->assigned & b->assigned;
    if (common != 0 && first.size() > small_set && second.size() > small_set) {
        join_by_key(first, second, static_cast<Slot>(std::countr_zero(common)), rows);
        return make(rows);
    }
    work.spend(std::ssize(first) * std::ssize(second) * Work::call);
    for (const Row& x : first)
        for (const Row& y : second)
            if (const auto row = merge(x, y))
                rows.push_back(*row);
    return make(rows);
}

template <class Visit> void RowStore::walk(const Trail* trail, Visit visit) {
    std::vector<const Trail*>& pending = trails_;
    ++visit_;
    while (trail != nullptr || !pending.empty()) {
        if (trail == nullptr) {
            trail = pending.back();
            pending.pop_back();
        }
        const bool fresh = std::exchange(trail->visit, visit_) != visit_;
        if (fresh && trail->node)
            visit(*trail);
        if (fresh && trail->right != nullptr)
            pending.push_back(trail->right);
        trail = fresh ? trail->left : nullptr;
    }
}

std::vector<Spelling> RowStore::spellings(const Trail* trail, ir::NodeId node) {
    std::vector<Spelling> found;
    if (!spellings_.empty())
        walk(trail, [&](const Trail& step) {
            if (step.node == node && step.spelling != 0)
                found.push_back(spellings_[step.spelling - 1]);
        });
    // Where alternatives disagree each is right, but their order must not show.
    std::ranges::sort(found, [](const Spelling& a, const Spelling& b) {
        return a.name != b.name ? a.name < b.name : compare(a.term, b.term) < 0;
    });
    return found;
}

std::vector<ir::NodeId> RowStore::nodes(const Trail* trail) {
    std::vector<ir::NodeId> found;
    found.reserve(small_set);
    walk(trail, [&](const Trail& step) { found.push_back(step.node); });
    std::ranges::sort(found);
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
}

} // namespace reweave::matching
