#include "tools/convert/sharing.hpp"

#include "ops/arrays.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace reweave::converting {
namespace {

using ir::ValueId;

constexpr std::size_t least_bytes = 256;

struct Copies {
    Tensor tensor;
    /// The number of the body, and the constant in it.
    std::vector<std::pair<std::size_t, ValueId>> places;
};

std::vector<Copies> constants_of(const ir::Node& node) {
    std::vector<Copies> all;
    std::multimap<std::uint64_t, std::size_t> by_hash;
    for (std::size_t b = 0; b < node.bodies.size(); ++b) {
        const ir::Graph& body = node.bodies[b].graph;
        for (ValueId id{0}; id.index < body.value_limit(); ++id.index) {
            const Tensor& tensor = body[id].facts.constant;
            if (body[id].kind != ir::Value::Kind::constant || body[id].uses.empty() || body[id].is_output() ||
                tensor.bytes().size() < least_bytes)
                continue;
            const auto [first, last] = by_hash.equal_range(ir::sample_hash(tensor));
            const auto twin =
                std::find_if(first, last, [&](const auto& at) { return all[at.second].tensor == tensor; });
            if (twin != last) {
                all[twin->second].places.emplace_back(b, id);
            } else {
                by_hash.emplace(ir::sample_hash(tensor), all.size());
                all.push_back({tensor, {{b, id}}});
            }
        }
    }
    return all;
}

/// The same for a matrix and its transpose.
std::uint64_t diagonal_hash(const Tensor& matrix) {
    const auto [least, most] = std::minmax(matrix.shape()[0], matrix.shape()[1]);
    std::uint64_t hash = mix(least, most);
    for (std::int64_t i = 0; i < least; ++i)
        hash = mix(hash, std::bit_cast<std::uint32_t>(matrix.data<float>()[i * (matrix.shape()[1] + 1)]));
    return hash;
}

} // namespace

void tie_transposes(ir::Graph& graph) {
    constexpr std::size_t least_elements = 4096;
    std::map<std::uint64_t, ValueId> firsts;
    const std::uint32_t limit = graph.value_limit();
    for (ValueId id{0}; id.index < limit; ++id.index) {
        const Tensor matrix = graph[id].facts.constant;
        if (graph[id].kind != ir::Value::Kind::constant || graph[id].uses.empty() || graph[id].is_output() ||
            matrix.dtype() != DType::f32 || matrix.rank() != 2 || matrix.size() < least_elements ||
            std::ranges::any_of(graph[id].uses, [&](ir::Use use) { return !graph[use.node].bodies.empty(); }))
            continue;
        const auto [first, is_new] = firsts.emplace(diagonal_hash(matrix), id);
        if (is_new || ops::transpose(matrix, {1, 0}) != graph[first->second].facts.constant)
            continue;
        const ir::NodeId turned =
            graph.add_node(ir::Op("Transpose"), {first->second}, 1, {{"perm", ir::Ints{1, 0}}}, 0);
        ops::infer(graph, turned);
        graph.replace_uses(id, graph[turned].outputs[0]);
    }
}

void share_weights(ir::Graph& graph) {
    for (const ir::NodeId id : graph.order()) {
        for (ir::Body& body : graph[id].bodies)
            share_weights(body.graph);
        for (const Copies& copies : constants_of(graph[id])) {
            if (copies.places.size() < 2)
                continue;
            const ValueId shared = graph.add_constant(copies.tensor);
            graph.capture(id, shared);
            for (ir::Body& body : graph[id].bodies)
                body.graph.add_capture({}, graph[shared].facts);
            for (const auto& [number, constant] : copies.places) {
                ir::Graph& body = graph[id].bodies[number].graph;
                body.replace_uses(constant, body.captures().back());
            }
        }
    }
}

} // namespace reweave::converting
