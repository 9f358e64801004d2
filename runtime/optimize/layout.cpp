#include "optimize/layout.hpp"

#include "io/opset.hpp"
#include "ops/defaults.hpp"
#include "ops/fragility.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "optimize/permuted.hpp"
#include "rewrite/editor.hpp"
#include "rewrite/step.hpp"
#include "support/text.hpp"

#include <reweave/error.hpp>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

namespace reweave::optimizing {
namespace {

using ir::Ints;
using ir::NodeId;
using ir::ValueId;
/// In dependency order.
using Nodes = std::vector<NodeId>;

/// Empty unless the node is a Transpose.
Ints permutation(const ir::Graph& graph, NodeId id) {
    if (!id || !graph[id].op.is("Transpose") || graph[id].legacy)
        return {};
    const std::optional<ir::Attribute> perm = ops::effective_attribute(graph, id, "perm");
    const Ints* order = perm ? std::get_if<Ints>(&*perm) : nullptr;
    return order != nullptr && std::ranges::all_of(*order, [](std::int64_t axis) { return axis >= 0; }) ? *order
                                                                                                        : Ints();
}

/// It broadcasts alike in any order of axes.
bool is_single(const ir::Value& value) {
    return std::ranges::all_of(value.facts.shape.dims(), [](const ir::Dim& dim) { return dim == 1; });
}

/// Transposes gained or lost.
struct Price {
    std::ptrdiff_t count = 0;
    double bytes = 0;

    void add(const ir::Value& value, int times) {
        const ir::Facts* facts = &value.facts;
        count += times;
        bytes += times * ops::cost(ir::Op("Transpose"), {}, {&facts, 1}, {&facts, 1}).bytes;
    }
    /// A node of its own costs about as much as moving this many bytes.
    [[nodiscard]] bool is_gain() const { return count < 0 && bytes + 8192 * static_cast<double>(count) <= 0; }
};

class Region {
  public:
    /// `widths` has each node's number of permutable operands.
    Region(ir::Graph& graph, Nodes nodes, const std::vector<std::size_t>& widths, std::size_t rank)
        : graph_(graph), nodes_(std::move(nodes)), members_(nodes_.begin(), nodes_.end()), widths_(widths),
          rank_(rank) {
        for (const NodeId id : nodes_)
            for (const ValueId value : data(id))
                if (!is_made_here(value) && !graph_[value].facts.constant)
                    ++leaves_[value];
    }

    /// Of the orders that would cancel a Transpose on the border, the one that gains most. Empty if none gains.
    [[nodiscard]] Ints best_order() const {
        constexpr std::size_t most_tried = 6;
        std::set<Ints> orders;
        const auto suggest = [&](const Ints& order) {
            if (order.size() == rank_ && orders.size() < most_tried && !std::ranges::is_sorted(order))
                orders.insert(order);
        };
        for (const auto& [leaf, uses] : leaves_)
            suggest(inverse(permutation(graph_, graph_[leaf].producer)));
        for (const NodeId id : nodes_)
            for (const ValueId value : graph_[id].outputs)
                for (const ir::Use use : graph_[value].uses)
                    suggest(permutation(graph_, use.node));
        Ints best;
        Price lowest;
        for (const Ints& order : orders) {
            const Price price = price_of(order);
            if (price.is_gain() && price.count < lowest.count && suits_runtimes(order))
                std::tie(best, lowest) = std::tie(order, price);
        }
        return best;
    }

    /// False, with the graph as it was, if the opset cannot express the result.
    bool permute(const Ints& order, std::int64_t opset, const Options& options) {
        const ir::Graph::Checkpoint start = graph_.checkpoint();
        std::vector<ValueId> roots, results;
        bool is_valid = true;
        try {
            for (const NodeId id : nodes_)
                add_twin(id, order);
            for (const NodeId id : nodes_)
                for (const ValueId value : std::vector(graph_[id].outputs))
                    add_exits(value, result_order(graph_, id, order), start, roots, results);
        } catch (const TypeError&) {
            is_valid = false;
        }
        for (auto id = NodeId{static_cast<std::uint32_t>(start.nodes)}; id.index < graph_.node_limit(); ++id.index)
            is_valid = is_valid && io::expressible(graph_, id, opset);
        if (!is_valid) {
            graph_.roll_back(start);
            return false;
        }
        // A twin may read what another node of the region makes as a leaf, or as its sizes.
        for (std::size_t i = 0; i < roots.size(); ++i)
            for (const ir::Use use : std::vector(graph_[roots[i]].uses))
                if (use.node.index >= start.nodes)
                    graph_.set_operand(use.node, use.operand, results[i]);
        if (options.observe)
            options.observe({"layout", graph_, nodes_, roots, results, start});
        rewriting::Editor(graph_).replace(roots, results, start);
        return true;
    }

  private:
    [[nodiscard]] std::span<const ValueId> data(NodeId id) const {
        return graph_[id].inputs().first(widths_[id.index]);
    }
    [[nodiscard]] bool is_inner(ir::Use use) const {
        return members_.contains(use.node) && use.operand < widths_[use.node.index];
    }
    /// Its twin has all the axes of the region.
    [[nodiscard]] bool is_made_here(ValueId value) const {
        const NodeId id = graph_[value].producer;
        return members_.contains(id) && graph_[value].facts.shape.rank() == rank_;
    }

    [[nodiscard]] Price price_of(const Ints& order) const {
        Price price;
        for (const auto& [leaf, uses] : leaves_)
            add_leaf_price(leaf, uses, order, price);
        for (const NodeId id : nodes_) {
            const Ints left = result_order(graph_, id, order);
            if (left.empty())
                continue;
            for (const ValueId value : graph_[id].outputs) {
                bool is_read = graph_[value].is_output();
                for (const ir::Use use : graph_[value].uses) {
                    const Ints next = permutation(graph_, use.node);
                    is_read |= next.empty() && !(is_inner(use) && is_made_here(value));
                    if (next == left)
                        price.add(graph_[value], -1);
                }
                if (is_read)
                    price.add(graph_[value], 1);
            }
        }
        return price;
    }

    void add_leaf_price(ValueId leaf, std::size_t uses, const Ints& order, Price& price) const {
        const ir::Value& value = graph_[leaf];
        if (is_single(value))
            return;
        const Ints before = permutation(graph_, value.producer);
        if (before.size() != rank_) {
            // Where only axes of size 1 move, the rules merge the Transpose with a reshape before it.
            const auto is_long = [](const ir::Dim& dim) { return dim != 1; };
            const std::vector<ir::Dim>& dims = value.facts.shape.dims();
            Ints moved;
            std::ranges::copy_if(dims.size() == rank_ ? order : Ints(), std::back_inserter(moved),
                                 [&](std::int64_t axis) { return is_long(dims[static_cast<std::size_t>(axis)]); });
            const bool is_free = dims.size() == rank_ && std::ranges::is_sorted(moved) && value.producer &&
                                 ops::traits(graph_[value.producer].op).reshape && value.uses.size() == uses;
            price.add(value, is_free ? 0 : (dims.size() == rank_ ? 1 : 2));
        } else if (is_made_here(graph_[value.producer].input(0))) { // it leaves the region and comes back
            price.add(value, 2);
        } else {
            const bool dies = value.uses.size() == uses && !value.is_output();
            price.add(value, (before == inverse(order) ? 0 : 1) - (dies ? 1 : 0));
        }
    }

    /// Runtimes interpolate only behind the first two axes.
    [[nodiscard]] bool suits_runtimes(const Ints& order) const {
        return std::ranges::all_of(nodes_, [&](NodeId id) {
            const ir::Node& node = graph_[id];
            if (!node.op.is("Resize") || node.attributes.get_string("mode", "nearest") == "nearest")
                return true;
            const auto is_kept = [&](std::int64_t axis) {
                const auto at = static_cast<std::size_t>(axis);
                return graph_[node.input(0)].facts.shape[at] == graph_[node.outputs[0]].facts.shape[at] &&
                       is_unscaled(node, at);
            };
            return rank_ == 4 && is_kept(order[0]) && is_kept(order[1]);
        });
    }

    /// A scale of 1.1 may leave a size as it is, and still interpolate.
    [[nodiscard]] bool is_unscaled(const ir::Node& resize, std::size_t axis) const {
        const Tensor scales = resize.input(2) ? graph_[resize.input(2)].facts.constant : Tensor();
        return !resize.attributes.has("axes") && (!scales || scales.size() == 0 || scales.double_at(axis) == 1);
    }

    ValueId emit(std::string_view op, std::vector<ValueId> inputs, ir::Attributes attributes, std::uint32_t position) {
        const NodeId id = graph_.add_node(ir::Op(op), std::move(inputs), 1, std::move(attributes), position);
        ops::infer(graph_, id);
        return graph_[id].outputs[0];
    }

    ValueId transposed(ValueId value, const Ints& order, std::uint32_t position) {
        return std::ranges::is_sorted(order) ? value : emit("Transpose", {value}, {{"perm", order}}, position);
    }

    ValueId twin_of_leaf(ValueId leaf, const Ints& order, std::uint32_t position) {
        if (const Ints before = permutation(graph_, graph_[leaf].producer); before.size() == rank_)
            return transposed(graph_.producer(leaf)->input(0), gather(before, order), position);
        Ints added(rank_ - graph_[leaf].facts.shape.rank());
        std::iota(added.begin(), added.end(), 0);
        if (!added.empty())
            leaf = emit("Unsqueeze", {leaf, graph_.add_constant(Tensor::list(added))}, {}, position);
        return transposed(leaf, order, position);
    }

    void add_twin(NodeId id, const Ints& order) {
        std::vector<ValueId> operands(data(id).begin(), data(id).end());
        for (ValueId& operand : operands) {
            if (is_made_here(operand)) {
                operand = twins_.at(operand);
            } else if (!is_single(graph_[operand])) {
                const auto [at, is_new] = leaf_twins_.try_emplace(operand);
                if (is_new)
                    at->second = twin_of_leaf(operand, order, graph_[id].position);
                operand = at->second;
            }
        }
        const std::vector<ValueId> results = add_permuted(graph_, id, std::move(operands), order);
        for (std::size_t slot = 0; slot < results.size(); ++slot)
            twins_[graph_[id].outputs[slot]] = results[slot];
    }

    /// What takes the place of `value`, and of each Transpose of it.
    void add_exits(ValueId value, const Ints& order, ir::Graph::Checkpoint start, std::vector<ValueId>& roots,
                   std::vector<ValueId>& results) {
        const ValueId twin = twins_.at(value);
        const std::uint32_t position = graph_.producer(value)->position;
        for (const ir::Use use : std::vector(graph_[value].uses)) {
            const Ints next = use.node.index < start.nodes ? permutation(graph_, use.node) : Ints();
            if (!next.empty() && !order.empty()) {
                roots.push_back(graph_[use.node].outputs[0]);
                results.push_back(transposed(twin, gather(inverse(order), next), position));
            }
        }
        roots.push_back(value);
        results.push_back(transposed(twin, inverse(order), position));
    }

    ir::Graph& graph_;
    Nodes nodes_;
    std::set<NodeId> members_;
    const std::vector<std::size_t>& widths_;
    std::size_t rank_;
    /// The computed values that it reads from outside, and how often.
    std::map<ValueId, std::size_t> leaves_;
    std::map<ValueId, ValueId> twins_, leaf_twins_;
};

/// That of the data; 0 unless the node can be in a region.
std::size_t working_rank(const ir::Graph& graph, const ir::Node& node, std::size_t width) {
    std::size_t rank = 0;
    for (const ValueId value : node.inputs().first(width))
        rank = std::max(rank, graph[value].facts.shape.rank());
    return rank > 1 ? rank : 0;
}

class Chooser {
  public:
    Chooser(const Options& options, std::int64_t opset) : options_(options), opset_(opset) {}

    // The reader bounds how deeply bodies nest.
    bool choose(ir::Graph& graph, bool outputs_are_read) {
        const Nodes order = graph.order();
        const auto matters = [&](NodeId id) { return graph[id].op.is("Transpose") || !graph[id].bodies.empty(); };
        if (std::ranges::none_of(order, matters))
            return false;
        const ops::Fragility fragility(graph, outputs_are_read);
        bool changed = false;
        std::vector<std::size_t> widths(graph.node_limit()), ranks(graph.node_limit());
        for (const NodeId id : order) {
            for (ir::Body& body : graph[id].bodies)
                changed |= choose(body.graph, fragility.reads_outputs_of(id, body));
            const bool may_round = options_.numerics >= Numerics::rounding && !graph[id].outputs.empty() &&
                                   !fragility.is_fragile(graph[id].outputs[0]);
            widths[id.index] = permutable_operands(graph, id, may_round);
            ranks[id.index] = working_rank(graph, graph[id], widths[id.index]);
        }
        for (Nodes& nodes : regions(graph, order, widths, ranks)) {
            const std::size_t size = nodes.size();
            const std::size_t rank = ranks[nodes[0].index];
            Region region(graph, std::move(nodes), widths, rank);
            const Ints best = region.best_order();
            if (best.empty() || !region.permute(best, opset_, options_))
                continue;
            changed = true;
            if (options_.trace)
                options_.trace(
                    cat("layout: ", size, size == 1 ? " node" : " nodes", " in the order [", join(best), "]"));
        }
        return changed;
    }

  private:
    /// Nodes belong together if one reads the other, or both read one value. Union-find over node ids.
    static std::vector<Nodes> regions(const ir::Graph& graph, const Nodes& order,
                                      const std::vector<std::size_t>& widths, const std::vector<std::size_t>& ranks) {
        std::vector<std::uint32_t> parents(graph.node_limit());
        std::iota(parents.begin(), parents.end(), 0);
        const auto find = [&](std::uint32_t index) {
            while (parents[index] != index)
                index = parents[index] = parents[parents[index]];
            return index;
        };
        std::vector<NodeId> holders(graph.value_limit());
        for (const NodeId id : order) {
            const auto hold = [&](ValueId value) {
                if (graph[value].facts.shape.rank() != ranks[id.index] || graph[value].facts.constant)
                    return;
                NodeId& holder = holders[value.index];
                holder = holder ? holder : id;
                parents[find(id.index)] = find(holder.index);
            };
            if (ranks[id.index] > 0) {
                std::ranges::for_each(graph[id].inputs().first(widths[id.index]), hold);
                std::ranges::for_each(graph[id].outputs, hold);
            }
        }
        std::vector<Nodes> found(graph.node_limit());
        for (const NodeId id : order)
            if (ranks[id.index] > 0)
                found[find(id.index)].push_back(id);
        std::erase_if(found, [](const Nodes& nodes) { return nodes.empty(); });
        return found;
    }

    const Options& options_;
    std::int64_t opset_;
};

} // namespace

bool choose_layouts(ir::Model& model, const Options& options) {
    return Chooser(options, model.opset()).choose(model.graph, false);
}

} // namespace reweave::optimizing
