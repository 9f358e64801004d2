#include "tools/driver/assumptions.hpp"

#include "support/text.hpp"
#include "tools/compare/structure.hpp"

namespace reweave::driver {
namespace {

/// "'a', 'b', 'c' and 40 more".
std::string some_of(const std::vector<std::string>& names) {
    const std::size_t shown = std::min<std::size_t>(names.size(), 3);
    return join(std::span(names).first(shown), ", ", quote) +
           (shown < names.size() ? cat(" and ", names.size() - shown, " more") : "");
}

std::vector<std::string> inputs_with_defaults(const ir::Graph& graph) {
    std::vector<std::string> names;
    for (const ir::ValueId input : graph.inputs())
        if (graph[input].fallback)
            names.push_back(graph[input].name);
    return names;
}

ir::Graph outcome(ir::Model model, const shapes::Request& request, const Work& work) {
    shapes::apply(model, request);
    work(model);
    return std::move(model.graph);
}

bool names_matter(const ir::Model& loaded, const shapes::Request& request, const Work& work, const ir::Graph* result) {
    shapes::Request apart = request;
    apart.distinct_dims = true;
    try {
        const ir::Graph other = outcome(loaded, apart, work);
        return result != nullptr ? !comparing::same_structure(*result, other)
                                 : !comparing::same_structure(outcome(loaded, request, work), other);
    } catch (const InternalError&) {
        throw;
    } catch (const Error&) { // a refusal is another result
        return true;
    }
}

} // namespace

bool may_assume(const ir::Graph& loaded, const shapes::Request& request) {
    return (!request.freeze_defaults && !inputs_with_defaults(loaded).empty()) ||
           (!request.distinct_dims && !shapes::shared_names(loaded).empty());
}

Assumptions assumptions(const ir::Model& loaded, const shapes::Request& request, const Work& work,
                        const ir::Graph* result) {
    Assumptions found;
    const std::vector<std::string> defaults = inputs_with_defaults(loaded.graph);
    if (!request.freeze_defaults && !defaults.empty())
        found["--freeze-defaults"] = cat("A caller may replace the stored value of ", some_of(defaults),
                                         ", so no rule read it; --freeze-defaults makes such inputs constants.");
    const std::set<std::string> shared = shapes::shared_names(loaded.graph);
    if (!request.distinct_dims && !shared.empty() && names_matter(loaded, request, work, result))
        found["--distinct-dims"] = cat("The result takes sizes of one name as equal (",
                                       some_of({shared.begin(), shared.end()}), "); --distinct-dims does not.");
    return found;
}

} // namespace reweave::driver
