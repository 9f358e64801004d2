// Runs a graph and holds every inferred fact against the value that it describes.
#pragma once

#include "graph/dim_bounds.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "support/text.hpp"

#include <cmath>
#include <map>

namespace reweave::testing {

class FactChecker {
  public:
    /// The graph's outputs. Throws `InternalError` on a fact that does not hold.
    std::vector<Tensor> run(const ir::Graph& graph, std::span<const Tensor> inputs) {
        for (std::size_t i = 0; i < inputs.size(); ++i)
            check(graph[graph.inputs()[i]].facts, inputs[i], "an input");
        return ops::evaluate(graph, inputs, [&](ir::ValueId value, const ops::Datum& datum) {
            const ir::Facts& facts = graph[value].facts;
            const std::string where = ir::describe(graph, graph[value].producer);
            if (datum.tensor && facts.kind != ir::Facts::Kind::other) {
                check(facts, datum.tensor, where);
                check_range(ops::value_range(graph, value), datum.tensor, where);
            }
            if (datum.sequence && facts.items) {
                check(std::ssize(*facts.items), std::ssize(*datum.sequence), where);
                for (std::size_t i = 0; i < facts.items->size(); ++i)
                    check((*facts.items)[i], (*datum.sequence)[i], where);
            }
        });
    }

  private:
    /// Symbols and unknowns take the size that they are first seen with.
    void check(const ir::Dim& dim, std::int64_t actual, const std::string& where) {
        const ir::Dim resolved = ir::substitute(dim, [&](std::string_view name) -> std::optional<ir::Dim> {
            const auto at = seen_.find(ir::Dim::symbol(name).hash());
            return at == seen_.end() ? std::nullopt : std::optional<ir::Dim>(at->second);
        });
        if ((resolved.is_known() ? resolved.value() : seen_.try_emplace(resolved.hash(), actual).first->second) !=
            actual)
            fail<InternalError>(where, ": inferred ", dim, ", but it is ", actual);
    }

    void check(const ir::Facts& facts, const Tensor& tensor, const std::string& where) {
        if ((facts.dtype != tensor.dtype() && facts.dtype != DType::undefined) ||
            (facts.shape.has_rank() && facts.shape.rank() != tensor.rank()))
            fail<InternalError>(where, ": inferred ", facts, ", but it is ", tensor.dtype(), list_text(tensor.shape()));
        if (!facts.shape.has_rank() &&
            shapes_.try_emplace(facts.shape.hash(), tensor.shape()).first->second != tensor.shape())
            fail<InternalError>(where, ": two different shapes were inferred to be equal");
        for (std::size_t i = 0; i < facts.shape.rank(); ++i)
            check(facts.shape[i], tensor.shape()[i], where);
        for (std::size_t i = 0; facts.elements && i < facts.elements->size(); ++i)
            check((*facts.elements)[i], tensor.int_at(i), where);
    }

    static void check_range(const ops::Range& range, const Tensor& tensor, const std::string& where) {
        for (const double x : tensor.to_doubles())
            if (std::isnan(x) ? !range.may_be_nan
                              : x < range.min || x > range.max || (range.integral && x != std::floor(x)))
                fail<InternalError>(where, ": ", x, " is outside the proved range");
    }

    std::map<std::uint64_t, std::int64_t> seen_;
    std::map<std::uint64_t, Tensor::Dims> shapes_;
};

} // namespace reweave::testing
