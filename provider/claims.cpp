#include "provider/claims.hpp"

#include "ops/evaluate.hpp"
#include "ops/externs.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "optimize/shipped.hpp"
#include "provider/differences.hpp"
#include "provider/regions.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>

namespace reweave::provider {
namespace {

/// After so many rounds, a region that still has something to leave is left whole.
constexpr int most_rounds = 6;
/// A region of fewer light nodes saves less than it costs to enter.
constexpr std::size_t fewest_light_nodes = 8;

/// Nodes that would be interpreted or refused, as a model names them.
struct Leftover {
    ir::Op op;
    std::string name, output, reason;
};
using Leftovers = std::vector<Leftover>;

Leftover leftover(const ir::Graph& graph, ir::NodeId id, std::string reason) {
    return {graph[id].op, graph[id].name, graph[graph[id].outputs.at(0)].name, std::move(reason)};
}

void refuse_any(const ir::Graph& graph, const std::function<std::optional<std::string>(ir::NodeId)>& why) {
    Leftovers found;
    for (const ir::NodeId id : graph.order())
        if (const std::optional<std::string> reason = why(id))
            found.push_back(leftover(graph, id, *reason));
    if (!found.empty())
        throw found; // NOLINT(hicpp-exception-baseclass): it never leaves this file
}

void refuse_interpreted(const fusion::PlannedGraph& planned) {
    Leftovers found;
    for (const fusion::FusionGroup& group : planned.plan.groups)
        if (const fusion::Primitive& root = planned.plan.program[group.root()]; root.is_outside() && group.is_listed)
            found.push_back(leftover(planned.graph, root.node, "it has no kernel"));
    if (!found.empty())
        throw found; // NOLINT(hicpp-exception-baseclass)
}

class Claimer {
  public:
    Claimer(Offer& offer, Engine& engine, const std::function<void(const std::string&)>& note)
        : offer_(offer), nodes_(offer.nodes()), engine_(engine), note_(note) {
        for (const Offer::Node& node : nodes_)
            taken_.push_back(node.is_plain &&
                             (schema::find(node.op) != nullptr || ops::meaning_of({node.op, {}, {{}}}) != nullptr));
    }

    std::vector<Claim> run() {
        std::vector<Claim> claims;
        // Each round but the last leaves more nodes.
        for (bool is_settled = false; !is_settled; ++round_) {
            std::vector<Claim> earlier = std::exchange(claims, {});
            is_settled = true;
            for (Region& region : form_regions(offer_, taken_)) {
                if (const auto same = std::ranges::find(earlier, region, &Claim::nodes); same != earlier.end())
                    claims.push_back(std::move(*same));
                else if (std::optional<Claim> claim = attempt(region))
                    claims.push_back(std::move(*claim));
                else
                    is_settled = false;
            }
        }
        for (std::size_t node = 0; node < nodes_.size(); ++node)
            engine_.is_shared |= !taken_[node] && nodes_[node].source.GetSubgraphs().empty();
        return claims;
    }

  private:
    void leave(std::size_t node, const std::string& reason) {
        taken_[node] = false;
        note_(cat("leaves ", nodes_[node].op, " ", quote(nodes_[node].source.GetName()), " to ONNX Runtime: ", reason));
    }

    /// Rewriting may have renamed the node. Gives whether any was found.
    bool leave(const Region& region, const Leftover& left) {
        const std::array<std::function<bool(const Offer::Node&)>, 3> tests{
            [&](const Offer::Node& node) { return std::ranges::count(node.outputs, left.output) > 0; },
            [&](const Offer::Node& node) { return !left.name.empty() && node.source.GetName() == left.name; },
            [&](const Offer::Node& node) { return node.op == left.op; }};
        return std::ranges::any_of(tests, [&](const auto& is_it) {
            bool found = false;
            for (const std::size_t node : region) {
                if (is_it(nodes_[node])) {
                    leave(node, left.reason);
                    found = true;
                }
            }
            return found;
        });
    }

    [[nodiscard]] bool is_worthwhile(const Region& region) const {
        const auto is_heavy = [&](std::size_t node) {
            return ops::traits(nodes_[node].op).mapping >= ops::Mapping::many_to_many;
        };
        return region.size() == nodes_.size() || region.size() >= fewest_light_nodes || !engine_.rules.empty() ||
               std::ranges::any_of(region, is_heavy);
    }

    void apply_rules(ir::Model& model) {
        std::vector<const matching::Compiled*> own;
        own.reserve(engine_.rules.size());
        for (const matching::Compiled& rules : engine_.rules)
            own.push_back(&rules);
        const Report report = optimizing::optimize_with_standard(
            model, own, {.numerics = engine_.context.options.numerics, .parameters = engine_.parameters});
        for (const auto& [rule, times] : report.fired)
            note_(cat("applies ", quote(rule), " ", times, " times"));
    }

    Claim compile(const Region& region) {
        ir::Model model = offer_.model_of(region);
        ir::Graph& graph = model.graph;
        ops::infer(graph);
        if (graph.outputs().empty())
            fail("nothing reads its results");
        refuse_any(graph, [&](ir::NodeId id) -> std::optional<std::string> {
            if (may_differ(graph, graph[id]))
                return "ONNX Runtime computes this form otherwise than ONNX does";
            return std::nullopt;
        });
        Claim claim{region};
        for (const ir::ValueId input : graph.inputs())
            claim.inputs.push_back(graph[input].name);
        for (const ir::Graph::Output& output : graph.outputs())
            claim.outputs.push_back(output.name);
        if (!engine_.rules.empty()) {
            fusion::normalise(model);
            try {
                apply_rules(model);
            } catch (const Error& error) {
                claim.fault = error.what();
                return claim;
            }
        }
        refuse_any(graph, [&](ir::NodeId id) -> std::optional<std::string> {
            if (graph[id].legacy)
                return std::nullopt;
            const std::optional<std::string> reason = ops::why_unsupported(graph, id);
            return reason || ops::is_pure(graph, id) ? reason : "it draws random numbers";
        });
        engine_.context.options.shares_weights |= offer_.is_body();
        engine_.context.shapes_are_hints = offer_.is_body() || region.size() < nodes_.size();
        engine_.context.vet = refuse_interpreted;
        const std::unique_ptr<jit::Context, void (*)(jit::Context*)> vetting(
            &engine_.context, [](jit::Context* context) { context->vet = {}; });
        claim.routine = jit::open_routine(std::move(model), engine_.context);
        return claim;
    }

    std::optional<Claim> attempt(const Region& region) {
        std::string reason = "its region is too small";
        try {
            if (is_worthwhile(region))
                return compile(region);
        } catch (const Leftovers& leftovers) {
            if (round_ < most_rounds &&
                std::ranges::all_of(leftovers, [&](const Leftover& left) { return leave(region, left); }))
                return std::nullopt;
            reason = "its region has a node with no kernel";
        } catch (const std::exception& error) {
            reason = error.what();
        }
        for (const std::size_t node : region)
            leave(node, reason);
        return std::nullopt;
    }

    Offer& offer_;
    const std::vector<Offer::Node>& nodes_;
    Engine& engine_;
    const std::function<void(const std::string&)>& note_;
    std::vector<bool> taken_;
    int round_ = 0;
};

} // namespace

std::vector<Claim> claim(Offer& offer, Engine& engine, const std::function<void(const std::string&)>& note) {
    return Claimer(offer, engine, note).run();
}

} // namespace reweave::provider
