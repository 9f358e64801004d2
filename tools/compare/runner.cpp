#include "tools/compare/runner.hpp"

#include "api/access.hpp"
#include "io/inlining.hpp"
#include "io/opset.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "optimize/tables.hpp"
#include "schema/schema.hpp"
#include "tools/compare/summary.hpp"

#include <reweave/session.hpp>

#include <algorithm>

namespace reweave::comparing {
namespace {

using ir::NodeId;

/// About what the reference engine does in the time that compiling a network takes.
constexpr double flops_worth_compiling = 3e9;

bool draws(const ir::Graph& graph, NodeId id) {
    const schema::Schema* schema = schema::find(graph[id].op);
    return schema != nullptr && schema->attribute("seed") != nullptr && !graph[id].attributes.has("seed") &&
           !ops::is_pure(graph, id);
}

struct Draw {
    ir::Node* node;
    std::string name;
    bool is_seeded = false;

    void seed(std::size_t number) {
        const bool is_whole = schema::find(node->op)->attribute("seed")->kind == ir::AttributeKind::integer;
        node->attributes.set("seed", is_whole ? ir::Attribute(static_cast<std::int64_t>(number))
                                              : ir::Attribute(static_cast<float>(number)));
        is_seeded = true;
    }
};

/// Functions are shared, so the calls that draw are inlined first.
std::vector<Draw> draws_of(ir::Graph& root) {
    for (bool inlined = true; inlined;) { // calls nest to a bounded depth
        inlined = false;
        optimizing::change_each_node(root, [&](ir::Graph& graph, NodeId id) {
            if (graph[id].callee && !ops::is_pure(graph, id)) {
                io::inline_call(graph, id);
                inlined = true;
            }
        });
        if (inlined)
            ops::infer(root);
    }
    std::vector<Draw> found;
    optimizing::change_each_node(root, [&](ir::Graph& graph, NodeId id) {
        if (draws(graph, id))
            found.push_back({&graph[id], graph[graph[id].outputs[0]].name});
    });
    return found;
}

bool computes_in_half(const ir::Graph& root) {
    bool found = false;
    optimizing::for_each_node(root, [&](const ir::Graph& graph, NodeId id) {
        found = found || (!graph[id].outputs.empty() && graph[graph[id].outputs[0]].facts.dtype == DType::f16);
    });
    return found;
}

} // namespace

ir::Model runnable(ir::Model model) {
    io::convert_opset(model, schema::newest_opset());
    return model;
}

void share_noise(ir::Model& a, ir::Model& b) {
    std::vector<Draw> first = draws_of(a.graph);
    std::vector<Draw> second = draws_of(b.graph);
    std::multimap<std::string_view, Draw*> by_name;
    for (Draw& draw : second)
        by_name.emplace(draw.name, &draw);
    std::vector<std::size_t> unpaired;
    for (std::size_t i = 0; i < first.size(); ++i) {
        first[i].seed(i);
        if (const auto [namesake, end] = by_name.equal_range(first[i].name); namesake != end) {
            namesake->second->seed(i);
            by_name.erase(namesake);
        } else {
            unpaired.push_back(i);
        }
    }
    std::size_t next = 0;
    for (Draw& draw : second) {
        if (draw.is_seeded)
            continue;
        draw.seed(next < unpaired.size() ? unpaired[next] : first.size() + next);
        ++next;
    }
}

std::vector<Tensor> own_feeds(const ir::Graph& graph, const io::Feeds& feeds) {
    io::Feeds own;
    for (const ir::ValueId input : graph.inputs())
        if (const auto fed = feeds.find(graph[input].name); fed != feeds.end())
            own.insert(*fed);
    return io::bind_feeds(graph, own);
}

Runner::Runner(ir::Model model, std::size_t runs) : model_(std::move(model)) {
    if (summarize(model_.graph).flops * static_cast<double>(runs) < flops_worth_compiling ||
        computes_in_half(model_.graph))
        return;
    try {
        session_ = std::make_unique<Session>(detail::Access::model(model_));
    } catch (const InternalError&) {
        throw;
    } catch (const Error&) { // the reference engine takes it, or says why not
        return;
    }
}

Runner::~Runner() = default;

std::vector<Tensor> Runner::run(const io::Feeds& feeds) {
    const std::vector<Tensor> inputs = own_feeds(model_.graph, feeds);
    if (!session_)
        return ops::evaluate(model_.graph, inputs);
    std::vector<Tensor> given = inputs;
    for (std::size_t i = 0; i < given.size(); ++i) // a default is a constant only if it is left out
        if (!feeds.contains(model_.graph[model_.graph.inputs()[i]].name))
            given[i] = {};
    return session_->run_in_order(given);
}

} // namespace reweave::comparing
