#include "tools/shapes/request.hpp"

namespace reweave::shapes {

void apply(ir::Model& model, const Request& request) {
    io::fix_sizes(model, request.sizes);
}

} // namespace reweave::shapes
