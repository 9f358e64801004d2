#include "tools/compare/comparison.hpp"

#include "ops/evaluate.hpp"
#include "support/text.hpp"
#include "tools/compare/gauge.hpp"
#include "tools/compare/runner.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>

namespace reweave::comparing {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Difference mismatched(const std::string& name, std::string reason) {
    return {name, false, infinity, 0, std::move(reason)};
}

Difference measure(const std::string& name, const Tensor& a, const Tensor& b, const ir::Shape& declared,
                   const Tolerance& tolerance) {
    if (a == b)
        return {name};
    Gauge gauge;
    gauge.add(a, b, declared);
    return gauge.difference(name, tolerance);
}

std::vector<Tensor> run(const ir::Graph& graph, const io::Feeds& feeds, const ops::Observer& observe) {
    return ops::evaluate(graph, own_feeds(graph, feeds), observe);
}

std::map<std::string_view, std::size_t> output_places(const ir::Graph& graph) {
    std::map<std::string_view, std::size_t> places;
    for (std::size_t i = 0; i < graph.outputs().size(); ++i)
        places.emplace(graph.outputs()[i].name, i);
    return places;
}

io::Feeds random_feeds(const ir::Graph& leader, const ir::Graph& follower) {
    io::Feeds feeds;
    io::add_random_feeds(leader, feeds, 0);
    io::add_random_feeds(follower, feeds, 0);
    return feeds;
}

} // namespace

bool Comparison::agrees() const {
    return std::ranges::all_of(outputs, &Difference::agrees);
}

io::Feeds shared_feeds(const ir::Model& a, const ir::Model& b, const std::string& folder) {
    if (!folder.empty()) {
        io::Feeds feeds = io::load_feeds(a.graph, folder);
        const auto lacks = [&](ir::ValueId input) {
            return !b.graph[input].fallback && !feeds.contains(b.graph[input].name);
        };
        if (std::ranges::any_of(b.graph.inputs(), lacks))
            feeds.merge(io::load_feeds(b.graph, folder));
        return feeds;
    }
    try {
        return random_feeds(a.graph, b.graph);
    } catch (const Error&) { // the second may fix sizes that the first leaves open
        return random_feeds(b.graph, a.graph);
    }
}

Comparison compare_models(const ir::Model& a, const ir::Model& b, const io::Feeds& feeds, Tolerance tolerance) {
    return compare_models(a, feeds, b, feeds, tolerance);
}

Comparison compare_models(const ir::Model& a, const io::Feeds& a_feeds, const ir::Model& b, const io::Feeds& b_feeds,
                          Tolerance tolerance) {
    ir::Model right = runnable(a);
    ir::Model judged = runnable(b);
    share_noise(right, judged);
    const ir::Graph& first = right.graph;
    const ir::Graph& second = judged.graph;
    std::map<std::string, Tensor> shared; // the first model's values that the second has too
    for (const ir::NodeId id : second.order())
        for (const ir::ValueId output : second[id].outputs)
            if (!second[output].name.empty())
                shared[second[output].name];
    const std::vector<Tensor> expected = run(first, a_feeds, [&](ir::ValueId value, const ops::Datum& datum) {
        if (const auto at = shared.find(first[value].name); at != shared.end())
            at->second = datum.tensor;
    });

    Comparison comparison;
    const std::vector<Tensor> actual = run(second, b_feeds, [&](ir::ValueId value, const ops::Datum& datum) {
        const auto at = shared.find(second[value].name);
        if (comparison.first || at == shared.end() || !at->second || !datum.tensor)
            return;
        if (Difference difference = measure(at->first, at->second, datum.tensor, second[value].facts.shape, tolerance);
            !difference.agrees) {
            comparison.first = std::move(difference);
            comparison.culprit = describe(second, second[value].producer);
        }
        shared.erase(at);
    });

    const auto first_places = output_places(first), second_places = output_places(second);
    for (std::size_t i = 0; i < expected.size(); ++i) {
        const std::string& name = first.outputs()[i].name;
        const auto other = second_places.find(name);
        comparison.outputs.push_back(other != second_places.end()
                                         ? measure(name, expected[i], actual[other->second],
                                                   first[first.outputs()[i].value].facts.shape, tolerance)
                                         : mismatched(name, "only the first model has it"));
    }
    for (const ir::Graph::Output& output : second.outputs())
        if (!first_places.contains(output.name))
            comparison.outputs.push_back(mismatched(output.name, "only the second model has it"));
    if (comparison.agrees()) {
        comparison.first.reset();
        comparison.culprit.clear();
    } else if (!comparison.first) {
        comparison.first = *std::ranges::find(comparison.outputs, false, &Difference::agrees);
    }
    return comparison;
}

std::string error_text(double error) {
    std::array<char, 32> text{};
    return {text.data(),
            std::to_chars(text.data(), text.data() + text.size(), error, std::chars_format::general, 3).ptr};
}

std::string verdict(const Comparison& comparison) {
    if (!comparison.first)
        return "the models agree";
    const Difference& first = *comparison.first;
    return cat("the first value that differs is ", quote(first.name),
               comparison.culprit.empty() ? "" : ", from the " + comparison.culprit,
               comparison.sample.empty() ? "" : ", on the sample " + quote(comparison.sample), ": ",
               first.mismatch.empty() ? "by up to " + error_text(first.max_error) : first.mismatch);
}

} // namespace reweave::comparing
