// From a user's options to what the matcher needs: the selected rules and the parameters' values.
#pragma once

#include "match/site.hpp"

#include <reweave/report.hpp>

namespace reweave::rewriting {

using Functions = std::vector<std::shared_ptr<const ir::Function>>;

/// Throws `Error` on a name in `only`, `skip` or `parameters` that no set has.
void check_options(std::span<const matching::Compiled* const> sets, const Options& options);
/// Whether `only` and `skip` let the rule or law apply.
bool is_selected(const core::Rule& rule, const Options& options);
/// Throws `Error` on a parameter whose text is not of its type.
matching::Setting make_setting(const matching::Compiled& rules, const ir::Model& model, const Options& options,
                               Functions& functions);
/// Throws `Error` if the definition, or the results of `rule`, would call an `extern fn` that has no code.
void require_runnable(const matching::Compiled& rules, std::uint32_t definition, const core::Rule* rule);

/// Gives the model's nodes the meanings of the set's `extern op`s, and infers what follows from them.
void declare_externs(ir::Model& model, const matching::Compiled& rules, const Options& options = {});

/// A `.safetensors` or `.npz` file as a table of tensors. Of a JSON file, objects become tables, and arrays lists.
matching::Term load_table(const std::string& path);
/// The same from text, which may hold any JSON value.
matching::Term parse_json(std::string_view text);

} // namespace reweave::rewriting
