// What must be settled before two models become one: their opsets, their functions, and what feeds each input.
#pragma once

#include "tools/edit/edit.hpp"

#include <map>

namespace reweave::editing {

/// Gives both models the same opsets, each the newer one. Throws `Error` if that could change a node.
void align_opsets(ir::Model& main, ir::Model& added, Names& notes);

/// Renames each function of `model` whose name `other` uses. Overloads would not do: ONNX Runtime ignores them.
void separate_functions(ir::Model& model, const ir::Model& other);

/// For each input of `second`, the index of the output of `first` that feeds it, if one does.
/// Throws `Error` if no link can be told.
std::vector<std::optional<std::size_t>> wire(const ir::Graph& first, const ir::Graph& second, const Seam& seam);

using InputIndex = std::map<std::string_view, ir::ValueId>;
/// The inputs by name, without those that have a default: such a one is a weight of one model.
InputIndex required_inputs(const ir::Graph& graph);

/// Whether no element type, rank or size that both state differs.
bool may_agree(const ir::Facts& a, const ir::Facts& b);

} // namespace reweave::editing
