// A model: its graph, its opsets and its local functions.
#pragma once

#include "graph/graph.hpp"

namespace reweave::ir {

struct Opset {
    std::string domain;
    std::int64_t version = 0;
};

/// A model-local function. Its body is in the newest operator forms, like every graph.
struct Function {
    Op op;
    std::string overload;
    /// The attributes with a default, and the names of those without.
    Attributes defaults;
    Strings required;
    Graph body;
    /// The `FunctionProto` that it was read from, written back while the opset is unchanged.
    Extra source;
};

struct Model {
    Graph graph;
    std::int64_t ir_version = 10;
    /// The standard domain is "". Saving lowers every node to these versions.
    std::vector<Opset> opsets;
    /// Those that the file had. Saving also writes every other `Node::callee`.
    std::vector<std::shared_ptr<const Function>> functions;
    /// Whether the file kept its weights in external data; saving then does too.
    bool external_data = false;
    Extra extra;

    /// 0 if the model does not import `domain`.
    [[nodiscard]] std::int64_t opset(std::string_view domain = "") const;
    void set_opset(std::string_view domain, std::int64_t version);
};

/// The nodes of `graph` and of all its bodies.
std::size_t total_nodes(const Graph& graph);

/// The body of `function` with the attributes of one call filled in.
Graph instantiate(const Function& function, const Attributes& call);

/// Copies `body` into `graph`, reading `inputs` and `captures` for its own, and gives its outputs.
/// The new nodes have ids from the old `node_limit()` up, in dependency order, and no facts yet.
std::vector<ValueId> splice(Graph& graph, const Graph& body, std::span<const ValueId> inputs,
                            std::span<const ValueId> captures = {}, std::optional<std::uint32_t> position = {});

} // namespace reweave::ir
