// What guards and replacements mean, on the syntax tree. Only what the random cases use is covered.
#pragma once

#include "compiler/syntax/tree.hpp"
#include "graph/graph.hpp"

#include <map>

namespace reweave::naive {

using File = std::vector<compiler::Declaration>;
/// An assignment of some variables, by name.
using Row = std::map<std::string, detail::Term>;

/// Thrown by an expression that fails its guard, or keeps its rule from firing.
struct Failure : std::exception {};

/// Null if there is none.
const compiler::Declaration* find(const File& file, compiler::Declaration::Kind kind, const std::string& name);
/// Absent if it is not assigned.
detail::Term read(const Row& row, const std::string& name);
/// Whether `top`, and what the nodes of `region` other than the last make, is used only within it.
bool stays_inside(const ir::Graph& graph, const std::set<ir::NodeId>& region, ir::ValueId top, ir::ValueId root);
/// What the host gives for each `extern fn` of the random cases.
Tensor host_function(const Tensor& constant, std::int64_t term);

class Evaluator {
  public:
    Evaluator(const File& file, const ir::Graph& graph) : file_(file), graph_(graph) {}
    /// This one can make nodes. They get no facts.
    Evaluator(const File& file, ir::Graph& graph, std::uint32_t position)
        : file_(file), graph_(graph), target_(&graph), position_(position) {}

    detail::Term evaluate(const compiler::Syntax& syntax, const Row& row);
    /// Whether no clause is false or fails. Each `let` adds to `row`.
    bool holds(const compiler::Declaration& declaration, Row& row);
    /// The meaning of a node of an `extern op`.
    detail::Term expand(const compiler::Declaration& op, ir::NodeId node);

  private:
    detail::Term call(const compiler::Syntax& syntax, const Row& row);
    detail::Term on_graphs(const std::string& name, const detail::Term::List& operands);
    detail::Term make_node(const compiler::Syntax& syntax, const Row& row);
    [[nodiscard]] Row arguments_of(const compiler::Declaration& op, ir::NodeId node) const;

    const File& file_;
    const ir::Graph& graph_;
    ir::Graph* target_ = nullptr;
    std::uint32_t position_ = 0;
};

} // namespace reweave::naive
