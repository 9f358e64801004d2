// What a result rests on that a flag would turn off.
#pragma once

#include "tools/shapes/request.hpp"

#include <functional>

namespace reweave::driver {

/// For each flag that would have changed the result, a sentence that names it.
using Assumptions = std::map<std::string, std::string>;
using Work = std::function<void(ir::Model&)>;

/// If not, `assumptions` would find none.
bool may_assume(const ir::Graph& loaded, const shapes::Request& request);
/// Whether shared names mattered is found by doing `work` again without them, so only a model that has
/// some takes longer. `result` is what `request` and `work` made of `loaded`; if null, it is made here.
Assumptions assumptions(const ir::Model& loaded, const shapes::Request& request, const Work& work,
                        const ir::Graph* result = nullptr);

} // namespace reweave::driver
