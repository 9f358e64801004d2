// The graph: nodes and values in two arrays, named by typed ids and joined by use lists.
//
// Ids are never reused, so side tables can be plain vectors. References into a graph end at the
// next `add_*`. The body of an If, Loop or Scan is a graph of its own; each outer value that it
// reads is an extra operand of its node, so a use inside a body is a use like any other.
#pragma once

#include "graph/attributes.hpp"
#include "graph/facts.hpp"
#include "graph/op.hpp"

#include <set>

namespace reweave::ir {

template <class Tag> struct Id {
    static constexpr std::uint32_t none = 0xFFFFFFFF;
    std::uint32_t index = none;

    explicit operator bool() const { return index != none; }
    friend auto operator<=>(const Id&, const Id&) = default;
};

struct Node;
struct Value;
struct Body;
struct Function;
class Meaning;
using NodeId = Id<Node>;
/// A default one stands for an optional input that is left out.
using ValueId = Id<Value>;

/// Fields of the ONNX message that Reweave does not use, serialised, to be written back.
using Extra = std::shared_ptr<const std::string>;

struct Use {
    NodeId node;
    std::uint32_t operand = 0;
};

struct Value {
    enum class Kind : std::uint8_t { input, constant, result, capture };
    /// How the file held a constant or a fallback, and saving will. In memory every tensor is dense.
    enum class Encoding : std::uint8_t { dense, sparse_initializer, sparse_node };

    Kind kind = Kind::result;
    Encoding encoding = Encoding::dense;
    /// How many of the graph's outputs are this value.
    std::uint32_t output_count = 0;
    /// Of a result: its node, and which of the node's outputs it is.
    NodeId producer;
    std::uint32_t slot = 0;
    /// May be empty or clash with another; saving makes names unique.
    std::string name;
    Facts facts;
    /// In no particular order, but the same in every run.
    std::vector<Use> uses;
    /// Of an input that has an initializer: what it holds unless the caller feeds it.
    Tensor fallback;
    /// The `ValueInfoProto` of an input or a result, or the rest of a constant's `TensorProto`.
    Extra extra;
    /// The rest of the fallback's `TensorProto`.
    Extra fallback_extra;

    [[nodiscard]] bool is_output() const { return output_count > 0; }
    [[nodiscard]] bool is_used() const { return !uses.empty() || is_output(); }
};

struct Node {
    Op op;
    /// The inputs, then the captures. Changed only through the graph.
    std::vector<ValueId> operands;
    /// An optional output that the model leaves out is a value with no name and no use.
    std::vector<ValueId> outputs;
    Attributes attributes;
    std::vector<Body> bodies;
    /// The model-local function that this node calls.
    std::shared_ptr<const Function> callee;
    /// What a user's `extern op` says that it computes; see `ops/externs.hpp`.
    std::shared_ptr<const Meaning> meaning;
    std::string name;
    Extra extra;
    std::uint32_t capture_count = 0;
    /// Never less than that of a node that it reads.
    std::uint32_t position = 0;
    /// Still in the form of the model's opset, since no newest form equals it. No rule matches it.
    bool legacy = false;
    /// A `copies` rule made it, so it is never merged with an equal node.
    bool is_copy = false;
    bool removed = false;

    [[nodiscard]] std::span<const ValueId> inputs() const { return {operands.data(), operands.size() - capture_count}; }
    [[nodiscard]] std::span<const ValueId> captures() const { return std::span(operands).last(capture_count); }
    /// No value if it is left out or past the end.
    [[nodiscard]] ValueId input(std::size_t index) const {
        return index < inputs().size() ? operands[index] : ValueId{};
    }
};

class Graph {
  public:
    struct Output {
        ValueId value;
        /// What callers know it by. If the value cannot take this name, saving adds an `Identity`.
        std::string name;
        /// The declared `ValueInfoProto`.
        Extra extra;
    };
    struct Checkpoint {
        std::size_t nodes, values;
    };

    /// Keys the identities of this graph's values; nested graphs need different ones.
    Graph();
    explicit Graph(std::uint64_t seed);
    // Out of line, since `Body` is not complete here.
    Graph(const Graph& other);
    Graph(Graph&& other) noexcept;
    Graph& operator=(const Graph& other);
    Graph& operator=(Graph&& other) noexcept;
    ~Graph();

    const Node& operator[](NodeId id) const { return nodes_[id.index]; }
    Node& operator[](NodeId id) { return nodes_[id.index]; }
    const Value& operator[](ValueId id) const { return values_[id.index]; }
    Value& operator[](ValueId id) { return values_[id.index]; }
    /// One past the largest id, for sizing side tables.
    [[nodiscard]] std::uint32_t node_limit() const { return static_cast<std::uint32_t>(nodes_.size()); }
    [[nodiscard]] std::uint32_t value_limit() const { return static_cast<std::uint32_t>(values_.size()); }
    /// The nodes that are not removed, without those in bodies.
    [[nodiscard]] std::size_t node_count() const { return live_nodes_; }
    [[nodiscard]] const std::vector<ValueId>& inputs() const { return inputs_; }
    [[nodiscard]] const std::vector<Output>& outputs() const { return outputs_; }
    /// Where `value` stands among the outputs, ascending. Logarithmic in their number.
    [[nodiscard]] std::vector<std::uint32_t> output_places(ValueId value) const;
    /// Of a body: one for each of its node's captures, in their order.
    [[nodiscard]] const std::vector<ValueId>& captures() const { return captures_; }
    /// The node that makes `value`; null if there is none, or no value.
    [[nodiscard]] const Node* producer(ValueId value) const;
    /// The `Facts::identity` that belongs to `value`.
    [[nodiscard]] std::uint64_t identity(ValueId value) const;

    /// The nodes that are not removed, each after those it reads, otherwise by position and id.
    [[nodiscard]] std::vector<NodeId> order() const;

    void reserve(std::size_t nodes, std::size_t values);
    ValueId add_input(std::string name, Facts facts);
    ValueId add_capture(std::string name, Facts facts);
    ValueId add_constant(Tensor tensor, std::string name = {});
    /// The outputs have no facts until `ops::infer` has seen the node. It is placed at `position`,
    /// or after its inputs if that is later; with none given, after every other node.
    NodeId add_node(Op op, std::vector<ValueId> inputs, std::size_t outputs = 1, Attributes attributes = {},
                    std::optional<std::uint32_t> position = {});
    /// A copy of a node, which may be of another graph, on `operands` (inputs, then captures).
    NodeId add_copy(Node original, std::vector<ValueId> operands, std::optional<std::uint32_t> position = {});
    /// One more output for a node, without facts.
    ValueId add_result(NodeId node);
    void add_output(ValueId value, std::string name, Extra declared = {});
    /// Appends a capture to a node; each of its bodies must get one too.
    void capture(NodeId node, ValueId value);

    // None of these may close a cycle; `depends_on` tells.
    void set_operand(NodeId node, std::size_t operand, ValueId value);
    void set_inputs(NodeId node, std::vector<ValueId> inputs);
    /// Every use of `from`, graph outputs included, becomes a use of `to`.
    void replace_uses(ValueId from, ValueId to);
    void set_output(std::size_t place, ValueId value);
    void set_outputs(std::vector<Output> outputs);
    /// Takes unused values off the list of inputs.
    void remove_inputs(std::vector<ValueId> values);
    /// Drops each capture of a node that none of its bodies reads.
    void prune_captures(NodeId node);
    /// Removes a node whose outputs are unused.
    void remove(NodeId node);
    /// Removes every node that no output depends on, and lets go of unused constants.
    void remove_dead();
    /// Whether `value` is computed from an output of `node`.
    [[nodiscard]] bool depends_on(ValueId value, NodeId node) const;

    [[nodiscard]] Checkpoint checkpoint() const { return {nodes_.size(), values_.size()}; }
    /// Takes back the nodes and constants added since `point`. Nothing older may use them.
    void roll_back(Checkpoint point);

    std::string name;
    Extra extra;

  private:
    ValueId add_value(Value::Kind kind, std::string name, Facts facts);
    void link(NodeId node, std::size_t first_operand);
    void unlink(NodeId node, std::size_t operand);
    void place_after(NodeId node, ValueId value);

    std::vector<Node> nodes_;
    std::vector<Value> values_;
    std::vector<ValueId> inputs_, captures_;
    std::vector<Output> outputs_;
    std::set<std::pair<ValueId, std::uint32_t>> output_places_;
    /// For each operand of each node, where it stands in its value's `uses`: removal is O(1).
    std::vector<std::vector<std::uint32_t>> use_places_;
    std::size_t live_nodes_ = 0;
    std::uint32_t next_position_ = 0;
    /// Positions rise with the ids, as they do when a model has just been loaded.
    bool ascending_ = true;
    std::uint64_t seed_ = 0;
};

struct Body {
    /// `then_branch`, `body`.
    std::string attribute;
    Graph graph;
};

/// "Conv node 'stem'", or by its first output if it has no name.
std::string describe(const Graph& graph, NodeId node);

} // namespace reweave::ir
