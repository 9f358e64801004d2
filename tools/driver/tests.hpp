// What `reweave test` does: applies a file's rules to the left side of each `test`, and compares with the right.
#pragma once

#include "match/compiled.hpp"

#include <reweave/report.hpp>

namespace reweave::driver {

struct TestResult {
    std::string name, location;
    bool passed = false;
    /// Both graphs as expressions, and why the nearest rule did not fire. Empty if it passed.
    std::string expected = {}, actual = {}, reason = {};
};

struct Tests {
    std::vector<TestResult> tests;

    [[nodiscard]] bool ok() const;
};

/// Each set's tests apply its rules alone. A test whose graphs cannot be built fails.
Tests run_tests(std::span<const matching::Compiled> sets, const std::map<std::string, std::string>& parameters);

} // namespace reweave::driver
