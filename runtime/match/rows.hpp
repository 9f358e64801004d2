// Sets of partial assignments, and the algebra on them that matching is written in.
//
// Everything is immutable and lives in one arena. A large set grows by linking to the old one, so a
// recursive pattern that passes its parameters on takes constant time and space at each step.
#pragma once

#include "graph/graph.hpp"
#include "match/work.hpp"

#include <reweave/detail/matcher.hpp>

#include <unordered_map>

namespace reweave::matching {

using detail::Rows;
using detail::Slot;
using detail::Term;

/// A term, interned: two cells are equal exactly if their terms are.
using Cell = std::uint32_t;
constexpr Cell unassigned = 0;
constexpr Cell absent_cell = 1;

/// An attribute as the pattern has it, where the node says the same in another way. A copy of the node
/// takes this, since on other inputs the two may differ: axis -1 is axis 2 only at rank 3.
struct Spelling {
    std::string name;
    /// Absent if the pattern leaves the attribute out.
    Term term;
};

/// The nodes that a row has matched, as a shared tree.
struct Trail {
    ir::NodeId node;
    /// From 1, among the store's spellings.
    std::uint32_t spelling = 0;
    const Trail* left = nullptr;
    const Trail* right = nullptr;
    mutable std::uint32_t visit = 0;
};

struct Row {
    std::span<const Cell> cells;
    const Trail* trail = nullptr;

    Cell operator[](Slot slot) const { return slot < cells.size() ? cells[slot] : unassigned; }
};

/// Never empty: its own rows, and those of `rest` with `via` added to their trails.
struct RowSet {
    std::span<const Row> own;
    Rows rest = nullptr;
    const Trail* via = nullptr;
    /// Bit n: every row assigns slot n.
    std::uint64_t assigned = 0;
    /// All the rows, once they have been asked for.
    mutable std::span<const Row> flat = {};
};

class RowStore {
  public:
    /// Forgets every row, cell and trail, and keeps the memory.
    void clear();

    static Cell cell(ir::ValueId value) { return value ? value.index + 2 : absent_cell; }
    Cell cell(const Term& term);
    /// No value unless the cell holds one.
    static ir::ValueId value(Cell cell) { return cell < 2 || cell >= pooled ? ir::ValueId{} : ir::ValueId{cell - 2}; }
    [[nodiscard]] Term term(Cell cell) const;

    static Rows unit();
    Rows single(Row row);
    Rows single(Slot slot, Cell cell) { return single(with({}, slot, cell)); }
    Rows matched(ir::NodeId node);
    Rows matched(ir::NodeId node, Spelling spelling);
    /// Equal rows become one, with the nodes of both: no order of alternatives shows in the result.
    Rows make(std::span<const Row> rows);
    Rows join(Rows a, Rows b);
    Rows unite(Rows a, Rows b);
    /// The distinct rows.
    std::span<const Row> all(Rows rows);

    Row with(Row row, Slot slot, Cell cell);
    /// The two rows as one, if they agree wherever both assign.
    std::optional<Row> merge(const Row& a, const Row& b);
    /// The distinct nodes of a trail, by id.
    std::vector<ir::NodeId> nodes(const Trail* trail);
    std::vector<Spelling> spellings(const Trail* trail, ir::NodeId node);

    template <class T> std::span<T> allocate(std::size_t count) {
        static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= 8);
        const std::size_t words = (count * sizeof(T) + 7) / 8;
        if (free_.size() < words)
            next_block(words);
        T* start = reinterpret_cast<T*>(free_.data());
        free_ = free_.subspan(words);
        std::uninitialized_value_construct_n(start, count);
        return {start, count};
    }

    /// Charged for the memory taken and the pairs of rows compared.
    Work work;

  private:
    static constexpr Cell pooled = 0x80000000;

    template <class Visit> void walk(const Trail* trail, Visit visit);
    void next_block(std::size_t words);
    const Trail* combine(const Trail* a, const Trail* b);
    Rows link(std::span<const Row> own, std::uint64_t assigned, Rows rest, const Trail* via);
    void join_by_key(std::span<const Row> a, std::span<const Row> b, Slot key, std::vector<Row>& out);

    std::vector<std::vector<std::uint64_t>> blocks_;
    std::size_t blocks_used_ = 0;
    std::span<std::uint64_t> free_;
    /// The first few are found by looking through them, the others by hash.
    std::vector<Term> terms_;
    std::unordered_multimap<std::uint64_t, Cell> term_cells_;
    std::vector<Spelling> spellings_;
    /// For walking trails.
    std::vector<const Trail*> trails_;
    std::uint32_t visit_ = 0;
};

} // namespace reweave::matching
