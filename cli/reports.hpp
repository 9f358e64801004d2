// The tables that several commands print, on standard output.
#pragma once

#include "tools/compare/comparison.hpp"
#include "tools/compare/summary.hpp"
#include "tools/driver/assumptions.hpp"

#include <reweave/report.hpp>

namespace reweave::cli {

using comparing::Comparison;
using comparing::summarize;
using comparing::Summary;
using comparing::Tally;

/// The operators whose count changed, then the totals.
void print_changes(const Summary& before, const Summary& after);
/// What fired and what was held back.
void print_report(const Report& report);
void print_assumptions(const driver::Assumptions& assumptions);
/// Each output's error.
void print_comparison(const Comparison& comparison);

} // namespace reweave::cli
