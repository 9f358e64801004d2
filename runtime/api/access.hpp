// Between the public handles and what they stand for.
#pragma once

#include "graph/model.hpp"

#include <reweave/rules.hpp>

namespace reweave::detail {

struct Access {
    static Model model(ir::Model model);
    static ir::Model& internal(const Model& model) { return *model.model_; }

    template <class Handle, class Id> static Handle handle(const ir::Graph& graph, Id id) {
        Handle result;
        result.graph_ = id ? &graph : nullptr;
        result.index_ = id ? id.index : 0;
        return result;
    }
    /// Throws `Error` if the value is of another graph.
    static ir::ValueId id(const ir::Graph& graph, Value value);

    static Builder builder(ir::Graph& graph, std::int64_t opset, std::uint32_t position);
    static Binding binding(const ir::Graph& graph, Term term);

    static RuleSet rule_set(std::shared_ptr<const matching::Compiled> compiled);
    static const matching::Compiled& compiled(const RuleSet& rules) { return *rules.compiled_; }
    static std::vector<const matching::Compiled*> compiled(const std::vector<RuleSet>& sets);
};

Dimension to_dimension(const ir::Dim& dim);

} // namespace reweave::detail

namespace reweave {

inline const ir::Model& internal(const Model& model) {
    return detail::Access::internal(model);
}

} // namespace reweave
