#include "tools/convert/accuracy.hpp"

#include "ops/infer.hpp"
#include "support/text.hpp"
#include "tools/compare/gauge.hpp"
#include "tools/compare/runner.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reweave::converting {
namespace {

using comparing::Gauge;
using comparing::Runner;
using ir::NodeId;
using ir::ValueId;
using optimizing::NameSet;

/// Of the worst output; -1 if one has lost a finite number.
double least_cosine(const comparing::Comparison& comparison) {
    double least = 1;
    for (const comparing::Difference& output : comparison.outputs)
        least = std::min(least, std::isfinite(output.max_error) ? output.cosine : -1);
    return least;
}

void add_outputs(std::vector<Gauge>& gauges, const ir::Graph& graph, std::span<const Tensor> expected,
                 std::span<const Tensor> actual) {
    for (std::size_t i = 0; i < gauges.size(); ++i)
        gauges[i].add(expected[i], actual[i], graph[graph.outputs()[i].value].facts.shape);
}

comparing::Comparison summary(std::span<const Gauge> gauges, const ir::Graph& graph, comparing::Tolerance tolerance) {
    tolerance.lengths_may_move = true;
    comparing::Comparison comparison;
    for (std::size_t i = 0; i < gauges.size(); ++i) {
        comparison.outputs.push_back(gauges[i].difference(graph.outputs()[i].name, tolerance));
        if (!comparison.first && !comparison.outputs.back().agrees)
            comparison.first = comparison.outputs.back();
    }
    return comparison;
}

/// The model in which each layer is there twice, converted and not, and a `Where` takes one.
class Switchboard {
  public:
    Switchboard(const ir::Model& model, const Samples& samples, const AccuracySearch& search)
        : runner_(wired(model, search), search.layers.size() * samples.size()) {
        samples.each("running in floats", search.progress, [&](const io::Feeds& feeds) {
            feeds_.push_back(feeds);
            expected_.push_back(run(feeds, std::vector(layers_.size(), true)));
        });
    }

    [[nodiscard]] const std::vector<std::string>& layers() const { return layers_; }

    /// On the first `samples`.
    double cosine(const std::vector<bool>& is_kept, std::size_t samples = ~std::size_t{0}) {
        std::vector<Gauge> gauges(runner_.graph().outputs().size());
        for (std::size_t i = 0; i < std::min(samples, feeds_.size()); ++i)
            add_outputs(gauges, runner_.graph(), expected_[i], run(feeds_[i], is_kept));
        return least_cosine(summary(gauges, runner_.graph(), {}));
    }

  private:
    static std::string switch_name(std::size_t layer) { return cat("is kept:", layer); }

    ir::Model wired(ir::Model model, const AccuracySearch& search) {
        ir::Graph& graph = model.graph;
        NameSet kept;
        for (const NodeId id : graph.order()) {
            if (graph[id].outputs.size() != 1 || !search.layers.contains(graph[graph[id].outputs[0]].name))
                continue;
            const ValueId result = graph[id].outputs[0];
            const std::string name = graph[result].name;
            const auto copy = [&](std::string_view suffix) {
                const NodeId twin = graph.add_copy(graph[id], graph[id].operands, graph[id].position);
                ir::Value& value = graph[graph[twin].outputs[0]];
                value.facts = graph[result].facts;
                value.name = cat(name, suffix);
                return graph[twin].outputs[0];
            };
            const ValueId choice = graph.add_input(switch_name(layers_.size()), ir::Facts::tensor(DType::boolean, {}));
            const NodeId where =
                graph.add_node(ir::Op("Where"), {choice, copy(":kept"), copy(":lowered")}, 1, {}, graph[id].position);
            ops::infer(graph, where);
            graph.replace_uses(result, graph[where].outputs[0]);
            graph[graph[where].outputs[0]].name = name; // the next layer's range goes by it
            graph.remove(id);
            kept.insert(name + ":kept");
            layers_.push_back(name);
        }
        model = comparing::runnable(search.lower(std::move(model), kept, false));
        ir::Model none;
        comparing::share_noise(model, none);
        return model;
    }

    std::vector<Tensor> run(io::Feeds feeds, const std::vector<bool>& is_kept) {
        for (std::size_t i = 0; i < layers_.size(); ++i)
            feeds[switch_name(i)] = Tensor::scalar(DType::boolean, is_kept[i] ? 1 : 0);
        return runner_.run(feeds);
    }

    std::vector<std::string> layers_;
    Runner runner_;
    std::vector<io::Feeds> feeds_;
    std::vector<std::vector<Tensor>> expected_;
};

struct Guess {
    /// Worst first.
    std::vector<std::string> layers;
    std::vector<bool> is_kept;
};

Guess guess(const ir::Model& model, const Samples& samples, const AccuracySearch& search, double goal) {
    constexpr std::size_t samples_to_choose = 8, samples_to_rank = 4;
    Switchboard board(model, samples.some(samples_to_choose), search);
    const std::size_t count = board.layers().size();
    const auto say = [&](const auto&... parts) {
        if (search.progress)
            search.progress(cat(parts...));
    };
    std::vector<double> alone(count);
    for (std::size_t i = 0; i < count; ++i) {
        say("trying layer ", i + 1, " of ", count);
        std::vector<bool> is_kept(count, true);
        is_kept[i] = false;
        alone[i] = board.cosine(is_kept, samples_to_rank);
    }
    std::vector<std::size_t> worst(count);
    std::iota(worst.begin(), worst.end(), 0);
    std::ranges::stable_sort(worst, {}, [&](std::size_t i) { return alone[i]; });

    const auto keeping = [&](std::size_t first) {
        std::vector<bool> is_kept(count);
        for (const std::size_t i : std::span(worst).first(first))
            is_kept[i] = true;
        return is_kept;
    };
    std::size_t enough = count;
    for (std::size_t too_few = 0; too_few + 1 < enough;) {
        const std::size_t middle = (too_few + enough) / 2;
        say("trying ", middle, " layers in floats");
        (board.cosine(keeping(middle)) >= goal ? enough : too_few) = middle;
    }
    std::vector<bool> is_kept = keeping(enough);
    for (std::size_t rank = enough; enough > 1 && rank-- > 0;) {
        say("trying to spare layer ", enough - rank, " of ", enough);
        is_kept[worst[rank]] = false;
        is_kept[worst[rank]] = board.cosine(is_kept) < goal;
    }
    Guess found;
    for (const std::size_t i : worst) {
        found.layers.push_back(board.layers()[i]);
        found.is_kept.push_back(is_kept[i]);
    }
    return found;
}

} // namespace

comparing::Comparison compare_on(const ir::Model& a, const ir::Model& b, const Samples& samples,
                                 comparing::Tolerance tolerance, const Progress& progress, const Adapter& adapt) {
    ir::Model first = comparing::runnable(a);
    ir::Model second = comparing::runnable(b);
    comparing::share_noise(first, second);
    Runner right(std::move(first), samples.size());
    Runner judged(std::move(second), samples.size());
    std::vector<Gauge> gauges(a.graph.outputs().size());
    samples.each("checking", progress, [&](const io::Feeds& feeds) {
        const std::vector<Tensor> expected = right.run(feeds);
        add_outputs(gauges, a.graph, expected, judged.run(adapt ? adapt(feeds) : feeds));
    });
    return summary(gauges, a.graph, tolerance);
}

std::vector<std::string> fewest_kept(const ir::Model& model, const Samples& samples, const AccuracySearch& search) {
    // The gate compares with the model as it was before the standard rules, which rounds otherwise.
    const double goal = search.min_cosine + (1 - search.min_cosine) / 1000;
    const auto holds = [&](const std::vector<std::string>& kept) {
        const ir::Model lowered = search.lower(model, {kept.begin(), kept.end()}, true);
        const double cosine = least_cosine(compare_on(model, lowered, samples, {}, search.progress));
        if (search.progress)
            search.progress(cat(kept.size(), " layers in floats give a cosine of ", fixed_text(cosine, 6)));
        return cosine >= goal;
    };
    if (search.layers.empty() || holds({}))
        return {};
    const Guess found = guess(model, samples, search, goal);
    for (std::size_t more = 0;; more += 1 + more / 2) { // each round keeps more, until all are kept
        std::vector<std::string> kept;
        for (std::size_t i = 0, added = 0; i < found.layers.size(); ++i)
            if (found.is_kept[i] || added++ < more)
                kept.push_back(found.layers[i]);
        if (kept.size() == found.layers.size() || (!kept.empty() && holds(kept)))
            return kept;
    }
}

} // namespace reweave::converting
