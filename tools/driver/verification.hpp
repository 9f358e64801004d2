// What `verify` does once its files are compiled.
#pragma once

#include "compiler/verify/verify.hpp"

namespace reweave::driver {

struct RuleVerdict {
    std::string name, location;
    Numerics level = Numerics::exact;
    bool is_law = false;
    verify::Verdict verdict;
};

/// The flags of the same names.
struct VerifyRequest {
    bool standard = false;
    std::vector<std::string> only;
    std::map<std::string, std::string> parameters;
    /// 0 for the default.
    int instances = 0;
    int seed = 0;
    /// Gets each verdict as soon as it is reached.
    std::function<void(const RuleVerdict&)> observe;
};

struct Verification {
    std::vector<RuleVerdict> rules;

    [[nodiscard]] bool ok() const;
};

/// Each rule and law once, though several sets may import it.
Verification verify_rules(std::span<const matching::Compiled> sets, const VerifyRequest& request);

} // namespace reweave::driver
