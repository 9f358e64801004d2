#include "optimize/embedded.hpp"

#include "match/archive.hpp"
#include "match/routines.hpp"
#include "optimize/optimize.hpp"
#include "optimize/shipped.hpp"
#include "rewrite/engine.hpp"
#include "support/text.hpp"

#include <mutex>

const reweave::ir::Meaning* reweave::ops::shipped_meaning() {
    static const std::shared_ptr<const ir::Meaning> meaning =
        matching::meaning_of({optimizing::shipped("std.contrib").get()});
    return meaning.get();
}

namespace reweave::optimizing {

std::shared_ptr<const matching::Compiled> shipped(std::string_view set) {
    // Each set is decoded on first use and never changes.
    static std::mutex lock;
    static std::map<std::string_view, std::shared_ptr<const matching::Compiled>> decoded;
    for (const EmbeddedSet& embedded : embedded_sets()) {
        if (embedded.name != set)
            continue;
        const std::scoped_lock guard(lock);
        auto& rules = decoded[embedded.name];
        if (!rules)
            rules = std::make_shared<const matching::Compiled>(matching::read_archive(embedded.archive, set));
        return rules;
    }
    fail("there is no shipped rule set ", quote(set));
}

std::vector<std::string> shipped_names() {
    std::vector<std::string> names;
    for (const EmbeddedSet& embedded : embedded_sets())
        names.emplace_back(embedded.name);
    return names;
}

Report optimize_with_standard(ir::Model& model, std::vector<const matching::Compiled*> own, Options options) {
    own.push_back(shipped().get());
    options.simplify = true;
    return optimize(model, own, options);
}

void apply_standard(ir::Model& model, Numerics numerics, bool laws) {
    optimize_with_standard(model, {}, {.numerics = numerics, .laws = laws});
}

void apply_shipped(ir::Model& model, std::string_view set, Numerics numerics) {
    const matching::Compiled* rules = shipped(set).get();
    Report report;
    rewriting::rewrite_greedily(model, {&rules, 1}, {.numerics = numerics, .simplify = true}, rewriting::Pass::lowering,
                                report);
}

} // namespace reweave::optimizing
