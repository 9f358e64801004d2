// Bringing two models to one version of a domain other than the standard one.
#pragma once

#include "graph/model.hpp"

namespace reweave::editing {

/// Both import `domain`. Of their two versions the newer is taken, or the older if only that has all their nodes.
/// Throws `Error`, naming a node, if neither has.
void align_domain(ir::Model& a, ir::Model& b, const std::string& domain);

} // namespace reweave::editing
