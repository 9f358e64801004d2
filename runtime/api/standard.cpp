// The part of the API that needs the shipped rules.
#include "api/access.hpp"
#include "optimize/shipped.hpp"

namespace reweave {

RuleSet RuleSet::standard() {
    return detail::Access::rule_set(optimizing::shipped());
}

Report optimize(Model& model, const std::vector<RuleSet>& first, Options options) {
    using detail::Access;
    return optimizing::optimize_with_standard(Access::internal(model), Access::compiled(first), std::move(options));
}

} // namespace reweave
