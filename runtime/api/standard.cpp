// The part of the API that needs the shipped rules.
#include "api/access.hpp"
#include "optimize/shipped.hpp"

namespace reweave {

RuleSet RuleSet::standard() {
    return detail::Access::rule_set(optimizing::shipped());
}

Report optimize(Model& model, const std::vector<RuleSet>& first, Options options) {
    std::vector<RuleSet> sets = first;
    sets.push_back(RuleSet::standard());
    options.simplify = true;
    return rewrite(model, sets, options);
}

} // namespace reweave
