// Rules as users give them: as text, or compiled to a `.rwa` file.
#pragma once

#include "compiler/compiler.hpp"
#include "graph/model.hpp"

#include <reweave/report.hpp>

namespace reweave::driver {

/// What messages call rules that are given as text.
constexpr const char* text_path = "<rules>";

compiler::Rules load_rules(const std::string& path, const compiler::Options& options = {});
/// As if `bytes` were the file `path`.
compiler::Rules read_rules(std::string_view bytes, const std::string& path, const compiler::Options& options = {});

/// Tells the model what the sets' `extern op`s mean, so that it can be inferred and run. No rule is applied.
void declare_externs(ir::Model& model, std::span<const matching::Compiled> sets, const Options& options = {});

} // namespace reweave::driver
