// Unique names for the values of a graph and all its bodies, in time linear in their number.
#pragma once

#include "graph/graph.hpp"

#include <deque>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>

namespace reweave::io {

class UniqueNames {
  public:
    /// Takes `name`, which must outlive this, if it is neither empty nor taken.
    bool claim(std::string_view name) { return !name.empty() && taken_.insert(name).second; }
    /// `stem` if it is free, or else `stem` with a number.
    std::string_view fresh(const std::string& stem);
    void reserve(std::size_t count) { taken_.reserve(count); }

  private:
    std::pmr::monotonic_buffer_resource arena_;
    std::pmr::unordered_set<std::string_view> taken_{&arena_};
    std::unordered_map<std::string, std::size_t> counters_;
    std::deque<std::string> made_;
};

/// The inputs and outputs of the outermost graph have the first claim to a name, then its other
/// values, then those of bodies. The body of another domain's operator keeps the names of its inputs
/// and outputs even so, since a runtime may find them by those. The graph must not change while this lives.
class Names {
  public:
    /// If `fixed`, callers know the inputs and outputs by name, and a clash among them is an `Error`.
    Names(const ir::Graph& graph, bool fixed);

    struct Scope {
        /// By value; empty for one that `of` has yet to name.
        std::vector<std::string_view> values;
        /// Where one is not its value's name, an `Identity` must join the two.
        std::vector<std::string_view> outputs;
    };

    Scope& scope(const ir::Graph& graph) { return scopes_.at(&graph); }
    /// Not for a capture, which has the name of the outer value.
    std::string_view of(const ir::Graph& graph, Scope& scope, ir::ValueId value);
    std::string_view fresh(const std::string& stem) { return names_.fresh(stem); }

  private:
    void claim_ends(const ir::Graph& graph, Scope& scope, bool fixed);
    void keep_ends(const ir::Graph& graph, Scope& scope);
    void claim_inside(const ir::Graph& graph, Scope& scope);

    UniqueNames names_;
    std::unordered_map<const ir::Graph*, Scope> scopes_;
};

} // namespace reweave::io
