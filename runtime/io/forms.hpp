// One node, between an opset's form of its operator and the newest one.
#pragma once

#include "graph/model.hpp"
#include "schema/schema.hpp"

#include <reweave/error.hpp>

#include <array>

namespace reweave::io {

/// Throws `TypeError` if the node's arity or attributes are not those of `schema`.
void check_form(const ir::Node& node, const schema::Schema& schema);

/// Rewrites a node of `opset` in the newest form, or marks it `legacy` if none means the same.
/// It reads the facts of the inputs and leaves those of the outputs alone.
void lift(ir::Graph& graph, ir::NodeId node, std::int64_t opset);

/// A value of the graph, a constant that only the old form needs, or neither if left out.
struct Operand {
    ir::ValueId value;
    Tensor constant;

    explicit operator bool() const { return value || constant; }
};

struct OldForm {
    ir::Op op;
    std::vector<Operand> inputs;
    ir::Attributes attributes;
    /// False if it equals the newest form only on the data that the old one allows. That holds of
    /// a node that came from this opset, but cannot be assumed of a new one.
    bool proved = true;
};

/// Whether the node is written at `opset` in another form than it has.
bool needs_lowering(const ir::Node& node, std::int64_t opset);
/// The form that such a node has at `opset`, whatever its element types; nothing if it has none.
std::optional<OldForm> lower(const ir::Graph& graph, ir::NodeId node, std::int64_t opset);

/// Replaces a legacy node of opset `from` by several of the newest form that opset `to` has, and gives
/// their result; no value, and no change, if there are none. The new nodes are in dependency order.
ir::ValueId spell_legacy(ir::Graph& graph, ir::NodeId node, std::int64_t from, std::int64_t to);
/// The same for a convolution or a pooling with a negative pad, which ONNX forbids and runtimes take.
ir::ValueId spell_negative_pads(ir::Graph& graph, ir::NodeId node);

/// Moves one graph and its bodies from opset `from` to `to`, without inference.
void convert_graph(ir::Graph& graph, std::int64_t from, std::int64_t to);

// What lifting and lowering must agree on.

/// Attributes that became the inputs after the first, in this order, at opset `since`.
struct MovedAttributes {
    std::int64_t since = 0;
    std::array<std::string_view, 3> names;
};

/// The lists of integers that `op` once took as attributes; `since` is 0 if there are none.
MovedAttributes moved_lists(ir::Op op);
/// The first opset whose form of `op` is related to the newest.
std::int64_t oldest_liftable(ir::Op op);
bool is_softmax(ir::Op op);
/// Whether flattening from `axis`, as `Softmax` did before opset 13, merges no dimensions.
bool flattens_nothing(const ir::Shape& shape, std::int64_t axis);
/// Whether `b` is the last dimensions of `a`, which is all that broadcast before opset 7.
bool is_suffix(const ir::Shape& a, const ir::Shape& b);
/// Whether `scales` is a constant with no element below 1.
bool only_enlarges(const Tensor& scales);
/// Whether the pads of a `ConvTranspose` are implied; opset 11 moved the odd one to the other end.
bool has_implied_pads(const ir::Attributes& attributes);
bool has_references(const ir::Attributes& attributes);
/// The parameter that takes operand `index`; null if there is none.
const schema::Parameter* parameter_at(const std::vector<schema::Parameter>& parameters, std::size_t index);
/// Whether `parameter` takes such a value, as far as the facts tell.
bool accepts(const schema::Parameter& parameter, const ir::Facts& facts);

} // namespace reweave::io
