#include "provider/differences.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::provider {

bool may_differ(const ir::Graph& graph, const ir::Node& node) {
    const ir::Attributes& attributes = node.attributes;
    const auto constant = [&](std::size_t input) {
        return node.input(input) ? graph[node.input(input)].facts.constant : Tensor();
    };
    if (node.op.is("Attention")) // it caps after masking, and a row that is all false is no NaN there
        return node.input(3) &&
               (attributes.get_float("softcap", 0) != 0 || graph[node.input(3)].facts.dtype == DType::boolean);
    if (node.op.is("AveragePool") && attributes.get_int("ceil_mode", 0) != 0 &&
        attributes.get_int("count_include_pad", 0) != 0)
        return true;
    if (node.op.name().ends_with("Pool"))
        return attributes.get_string("auto_pad", "").starts_with("SAME") &&
               std::ranges::any_of(attributes.get_ints("dilations"), [](std::int64_t step) { return step > 1; });
    if (node.op.is("Resize") && attributes.get_string("coordinate_transformation_mode", "") == "align_corners" &&
        !node.input(3)) {
        const Tensor scales = constant(2);
        return !scales ||
               std::ranges::any_of(scales.to_doubles(), [](double scale) { return scale != std::floor(scale); });
    }
    if (node.op.is("Slice") && node.input(4) && !constant(2) && !graph[node.input(2)].facts.elements)
        return !constant(4) || std::ranges::any_of(constant(4).to_ints(), [](std::int64_t step) { return step < 0; });
    return false;
}

} // namespace reweave::provider
