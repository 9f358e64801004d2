#include "tools/compare/structure.hpp"

#include <algorithm>

namespace reweave::comparing {
namespace {

using ir::ValueId;

bool same_fixed_sizes(const ir::Shape& a, const ir::Shape& b) {
    return std::ranges::equal(a.dims(), b.dims(), [](const ir::Dim& x, const ir::Dim& y) {
        return x == y || (!x.is_known() && !y.is_known());
    });
}

} // namespace

bool same_structure(const ir::Graph& a, const ir::Graph& b) {
    std::vector<ValueId> twins(a.value_limit());
    const auto pair = [&](ValueId x, ValueId y) {
        twins[x.index] = y;
        return true;
    };
    const auto same_input = [&](ValueId x, ValueId y) {
        return same_fixed_sizes(a[x].facts.shape, b[y].facts.shape) && pair(x, y);
    };
    const auto same_value = [&](ValueId x, ValueId y) {
        if (!x || !y)
            return x == y;
        return twins[x.index] == y || (a[x].facts.constant && a[x].facts.constant == b[y].facts.constant && pair(x, y));
    };
    const auto same_node = [&](ir::NodeId first, ir::NodeId second) {
        const ir::Node &x = a[first], &y = b[second];
        return x.op == y.op && x.attributes == y.attributes && std::ranges::equal(x.operands, y.operands, same_value) &&
               std::ranges::equal(x.bodies, y.bodies, same_structure, &ir::Body::graph, &ir::Body::graph) &&
               std::ranges::equal(x.outputs, y.outputs, pair);
    };
    constexpr auto value = &ir::Graph::Output::value;
    return std::ranges::equal(a.inputs(), b.inputs(), same_input) &&
           std::ranges::equal(a.captures(), b.captures(), pair) &&
           std::ranges::equal(a.order(), b.order(), same_node) &&
           std::ranges::equal(a.outputs(), b.outputs(), same_value, value, value);
}

} // namespace reweave::comparing
