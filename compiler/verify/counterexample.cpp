#include "compiler/verify/counterexample.hpp"

#include "io/io.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::verify {
namespace {

constexpr int max_trials = 1200;
constexpr std::size_t max_work = 20'000'000;
/// A smaller graph has fewer elements that could go wrong, so it gets more sets of inputs.
constexpr int rounds = 24;
constexpr std::size_t max_printed = 256;
constexpr std::int64_t common_opset = 21;

/// The size of the graph, then how far its decisions are from the simplest.
std::pair<std::size_t, std::size_t> cost(const Trial& trial) {
    const ir::Graph& graph = trial.counterexample->before.graph;
    std::size_t size = 8 * graph.node_count();
    for (std::uint32_t index = 0; index < graph.value_limit(); ++index) {
        const ir::Facts& facts = graph[ir::ValueId{index}].facts;
        size += facts.shape.rank() + (facts.constant ? facts.constant.size() : 0);
    }
    for (const auto* tensors : {&trial.counterexample->feeds, &trial.counterexample->finding.before})
        for (const Tensor& tensor : *tensors)
            size += tensor.size();
    std::size_t answers = 0;
    for (const auto& [key, answer] : trial.genome.tape)
        answers += answer;
    return {size, answers};
}

/// Nested lists, as NumPy reads them.
std::string elements_text(const Tensor& tensor, std::size_t axis, std::size_t& next) {
    if (axis == tensor.rank())
        return element_text(tensor, next++);
    std::string text = "[";
    for (std::int64_t i = 0; i < tensor.shape()[axis]; ++i) {
        if (next >= max_printed)
            return text + (i > 0 ? ", ...]" : "...]");
        text += cat(i > 0 ? ", " : "", elements_text(tensor, axis + 1, next));
    }
    return text + "]";
}

std::string tensor_line(std::string_view name, const Tensor& tensor) {
    std::size_t next = 0;
    return cat("  ", name, ": ", tensor.dtype(), list_text(tensor.shape()), " = ", elements_text(tensor, 0, next),
               '\n');
}

std::string results_text(const ir::Graph& graph, std::span<const Tensor> results) {
    std::string text;
    for (std::size_t i = 0; i < results.size(); ++i)
        text += tensor_line(results.size() == graph.outputs().size() ? graph.outputs()[i].name : cat(i), results[i]);
    return text;
}

std::string model_text(ir::Model model, std::string name) {
    model.graph.name = std::move(name);
    for (const ir::NodeId node : model.graph.order())
        if (const std::string& domain = model.graph[node].op.domain(); model.opset(domain) == 0)
            model.set_opset(domain, 1);
    // Few runtimes know the very newest opset.
    const std::int64_t newest = model.opset();
    for (std::int64_t opset = std::min(common_opset, newest);; ++opset) {
        model.set_opset("", opset);
        try {
            const std::string text = io::print_text(model);
            return text.substr(0, text.find_last_not_of('\n') + 1) + '\n';
        } catch (const Error& error) {
            if (opset >= newest)
                return cat(model.graph.name, " cannot be printed: ", error.what(), '\n');
        }
    }
}

} // namespace

Trial shrink(Bench& bench, Trial refuted) {
    int trials = 0;
    const std::size_t work_limit = bench.work() + max_work;
    const auto improves = [&](Genome genome) {
        trials = bench.work() > work_limit ? max_trials : trials + 1;
        genome.seed = 0;
        Trial trial = bench.run(std::move(genome), rounds);
        if (!trial.counterexample || cost(trial) >= cost(refuted))
            return false;
        refuted = std::move(trial);
        return true;
    };
    if (refuted.genome.length != 0) {
        Genome genome = refuted.genome;
        genome.length = 0;
        improves(std::move(genome));
    }
    for (bool progress = true; progress && trials < max_trials;) {
        progress = false;
        for (const auto& [key, answer] : Tape(refuted.genome.tape)) {
            const auto now = refuted.genome.tape.find(key);
            const std::uint32_t limit = now == refuted.genome.tape.end() ? 0 : std::min(now->second, 8U);
            for (std::uint32_t simpler = 0; simpler < limit && trials < max_trials; ++simpler) {
                Genome genome = refuted.genome;
                genome.tape[key] = simpler;
                if (improves(std::move(genome))) {
                    progress = true;
                    break;
                }
            }
        }
    }
    return refuted;
}

std::string to_string(const Counterexample& counterexample) {
    const ir::Graph& graph = counterexample.before.graph;
    std::string text = model_text(counterexample.before, "before") + model_text(counterexample.after, "after");
    if (!counterexample.feeds.empty())
        text += "inputs:\n";
    for (std::size_t i = 0; i < counterexample.feeds.size(); ++i)
        text += tensor_line(graph[graph.inputs()[i]].name, counterexample.feeds[i]);
    text += "results before:\n" + results_text(graph, counterexample.finding.before);
    if (!counterexample.finding.after.empty())
        text += "results after:\n" + results_text(graph, counterexample.finding.after);
    return text;
}

} // namespace reweave::verify
