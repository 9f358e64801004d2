// Samples as users give them, in a folder or in memory, and comparing two models on each.
#pragma once

#include "tools/convert/accuracy.hpp"
#include "tools/shapes/names.hpp"

#include <reweave/tools.hpp>

namespace reweave::driver {

/// For `convert`, which takes ranges from them; none if none are given. Throws `Error` if one does not suit `graph`.
converting::Samples conversion_samples(const ir::Graph& graph, const tools::Samples& given);

/// For running both models; if none are given, a seeded one. A folder is one sample, or else each subfolder is.
converting::Samples shared_samples(const ir::Model& a, const ir::Model& b, const tools::Samples& given);
/// The same for checking a result. In a seeded sample, sizes with a hidden name are equal, as the model may need.
converting::Samples check_samples(ir::Model original, const shapes::HiddenNames& hidden, const tools::Samples& given);

/// The models agree if they do on each sample. An output's figures are its worst.
comparing::Comparison compare_on_each(const ir::Model& a, const ir::Model& b, const converting::Samples& samples,
                                      const comparing::Tolerance& tolerance, const converting::Progress& progress,
                                      const converting::Adapter& adapt = {});

} // namespace reweave::driver
