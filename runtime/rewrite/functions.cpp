// Recursion follows the nesting of calls and bodies, which loading bounds.
#include "rewrite/functions.hpp"

#include "ops/fragility.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"

#include <reweave/error.hpp>

#include <algorithm>
#include <map>
#include <set>

namespace reweave::rewriting {
namespace {

using ir::NodeId;
using ir::ValueId;
using Pointer = std::shared_ptr<const ir::Function>;

template <class Graph, class Visit> void for_each_call(Graph& graph, const Visit& visit) {
    for (NodeId id{0}; id.index < graph.node_limit(); ++id.index) {
        if (!graph[id].removed && graph[id].callee)
            visit(graph, graph[id]);
        for (auto& body : graph[id].bodies)
            for_each_call(body.graph, visit);
    }
}

void add_callees_first(const Pointer& function, std::set<Pointer>& seen, std::vector<Pointer>& order) {
    if (!seen.insert(function).second)
        return;
    for_each_call(function->body,
                  [&](const ir::Graph&, const ir::Node& call) { add_callees_first(call.callee, seen, order); });
    order.push_back(function);
}

bool has_references(const ir::Node& node) {
    const auto refers = [](const auto& entry) { return std::holds_alternative<ir::AttributeReference>(entry.value); };
    return std::ranges::any_of(node.attributes, refers) || std::ranges::any_of(node.bodies, [](const ir::Body& body) {
               return std::ranges::any_of(body.graph.order(),
                                          [&](NodeId id) { return has_references(body.graph[id]); });
           });
}

/// What all the calls of one function have in common.
struct Calls {
    std::vector<ir::Facts> inputs;
    bool is_seen = false, is_regular = true, is_read_exactly = false;

    void add(const ir::Graph& graph, const ir::Node& call) {
        const std::size_t count = call.callee->body.inputs().size();
        is_regular = is_regular && call.inputs().size() == count && std::ranges::count(call.inputs(), ValueId{}) == 0;
        for (std::size_t i = 0; is_regular && i < count; ++i) {
            const ir::Facts& given = graph[call.input(i)].facts;
            if (!is_seen)
                inputs.push_back({given.kind, given.dtype, given.shape});
            is_regular = given.kind == inputs[i].kind && given.dtype == inputs[i].dtype;
            inputs[i].shape = common(inputs[i].shape, given.shape);
        }
        is_seen = true;
    }

    /// An unknown is keyed by what it stands for in each call, so sizes that are equal in every call stay equal.
    static ir::Shape common(const ir::Shape& a, const ir::Shape& b) {
        if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank())
            return a == b ? a : ir::Shape::unranked(mix(a.hash(), b.hash()));
        std::vector<ir::Dim> dims = a.dims();
        for (std::size_t axis = 0; axis < dims.size(); ++axis)
            if (dims[axis] != b[axis])
                dims[axis] = ir::Dim::unknown(mix(dims[axis].hash(), b[axis].hash()));
        return dims;
    }
};

/// Hides the nodes that take an attribute from the caller, for as long as it lives.
class Veil {
  public:
    explicit Veil(ir::Graph& body) : body_(body) {
        for (const NodeId id : body.order()) {
            ir::Node& node = body[id];
            if (!has_references(node))
                continue;
            hidden_.emplace_back(id, node);
            node.op = ir::Op("Veiled", "reweave");
            node.legacy = true;
            node.callee = nullptr;
            node.bodies.clear();
            for (const ValueId output : node.outputs)
                body[output].facts = {.shape = ir::Shape::unranked(body.identity(output)),
                                      .identity = body.identity(output)};
        }
    }
    Veil(const Veil&) = delete;
    Veil& operator=(const Veil&) = delete;
    ~Veil() {
        for (auto& [id, original] : hidden_) {
            ir::Node& node = body_[id];
            if (node.removed)
                continue;
            node.op = original.op;
            node.legacy = original.legacy;
            node.callee = std::move(original.callee);
            node.bodies = std::move(original.bodies);
        }
    }

    /// Each call under the veil.
    template <class Visit> void for_each_hidden_call(const Visit& visit) const {
        for (const auto& [id, node] : hidden_) {
            if (node.callee)
                visit(body_, node);
            for (const ir::Body& body : node.bodies)
                for_each_call(body.graph, visit);
        }
    }

  private:
    ir::Graph& body_;
    std::vector<std::pair<NodeId, ir::Node>> hidden_;
};

} // namespace

void change_functions(ir::Model& model, const std::function<bool(const ir::Function&, ir::Graph&)>& change) {
    std::set<Pointer> seen;
    std::vector<Pointer> order;
    for (const Pointer& function : model.functions)
        add_callees_first(function, seen, order);
    std::vector<std::optional<ir::Graph>> bodies(order.size());
    for (std::size_t i = order.size(); i-- > 0;)
        if (ir::Graph body = order[i]->body; change(*order[i], body))
            bodies[i] = std::move(body);

    std::map<Pointer, Pointer> copies;
    const auto redirect = [&](ir::Graph& graph) {
        bool any = false;
        for_each_call(graph, [&](ir::Graph&, ir::Node& call) {
            if (const auto copy = copies.find(call.callee); copy != copies.end()) {
                call.callee = copy->second;
                any = true;
            }
        });
        return any;
    };
    for (std::size_t i = 0; i < order.size(); ++i) {
        if (!bodies[i] && copies.empty())
            continue;
        ir::Function copy = *order[i];
        if (bodies[i])
            copy.body = std::move(*bodies[i]);
        if (redirect(copy.body) || bodies[i])
            copies[order[i]] = std::make_shared<const ir::Function>(std::move(copy));
    }
    redirect(model.graph);
    for (Pointer& function : model.functions)
        if (copies.contains(function))
            function = copies[function];
}

void rewrite_functions(ir::Model& model, const std::function<bool(ir::Graph&, bool)>& rewrite) {
    if (std::ranges::none_of(model.functions, [](const Pointer& function) { return function->source != nullptr; }))
        return;
    std::map<const ir::Function*, Calls> calls;
    const auto note_calls = [&](const ir::Graph& outermost, bool is_read) {
        const ops::Fragility fragility(outermost, is_read);
        for_each_call(outermost, [&](const ir::Graph& graph, const ir::Node& call) {
            Calls& known = calls[call.callee.get()];
            known.add(graph, call);
            known.is_read_exactly |= &graph != &outermost || std::ranges::any_of(call.outputs, [&](ValueId output) {
                return fragility.is_read_exactly(output);
            });
        });
    };
    const auto give_up = [&](const ir::Graph&, const ir::Node& call) { calls[call.callee.get()].is_regular = false; };
    note_calls(model.graph, false);
    change_functions(model, [&](const ir::Function& function, ir::Graph& body) {
        const Calls& known = calls[&function];
        if (!known.is_seen || !known.is_regular) {
            for_each_call(body, give_up);
            return false;
        }
        for (std::size_t i = 0; i < known.inputs.size(); ++i) {
            ir::Facts& facts = body[body.inputs()[i]].facts = known.inputs[i];
            facts.identity = body.identity(body.inputs()[i]);
        }
        const Veil veil(body);
        veil.for_each_hidden_call(give_up);
        try {
            ops::infer(body);
        } catch (const TypeError&) { // its calls may be in branches that never run
            for_each_call(body, give_up);
            return false;
        }
        note_calls(body, known.is_read_exactly);
        return function.source && rewrite(body, known.is_read_exactly);
    });
}

} // namespace reweave::rewriting
