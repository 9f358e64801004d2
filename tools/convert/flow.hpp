// What the analyses of precision share. They know values by name, so `name_results` must have run: a capture then
// has the name of its outer value, and a result crosses into a body for free.
#pragma once

#include "graph/graph.hpp"

#include <functional>
#include <unordered_map>

namespace reweave::converting {

template <class T> using ByName = std::unordered_map<std::string, T>;

/// Standard operators, with membership in constant time.
class OpSet {
  public:
    OpSet(std::initializer_list<std::string_view> names);
    [[nodiscard]] bool has(ir::Op op) const { return op.index() < members_.size() && members_[op.index()]; }

  private:
    std::vector<bool> members_;
};

/// A node goes by the name of its first result that is used.
const std::string& key_of(const ir::Graph& graph, ir::NodeId node);
bool is_single(const ir::Graph& graph, ir::ValueId value);
/// Its results are copies of elements of its operands.
bool copies_elements(ir::Op op);

/// One of ONNX Runtime's own operators whose floats may all be `f16`. ONNX has no schema that would say so.
bool is_runtime_layer(const ir::Node& node);

struct Crossing {
    const ir::Value &source, &target;
    /// From one iteration to the next.
    bool returns = false;
};
/// How values pass between a node and the inputs and outputs of one of its bodies.
std::vector<Crossing> crossings(const ir::Graph& graph, const ir::Node& node, const ir::Graph& body);

/// What the stored operand of a product, or the table of a `Gather`, looks like.
enum class Weights : std::uint8_t {
    /// There is none, or each result has a single term, as in positions times frequencies.
    none,
    /// Fractions of one sign: an average, a filter bank.
    shares,
    /// Round numbers: a selection, a count, an edge filter.
    round,
    learned,
};
Weights weights_of(const ir::Graph& graph, const ir::Node& node);
/// Sums products of its first two operands.
bool is_product(ir::Op op);

} // namespace reweave::converting
