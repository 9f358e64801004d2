#include "tools/driver/comparison.hpp"

#include "support/text.hpp"
#include "tools/driver/rules.hpp"

#include <algorithm>

namespace reweave::driver {
namespace {

using comparing::LayerError;

std::vector<LayerError> worst_layers(const ir::Model& first, const ir::Model& second,
                                     const converting::Samples& samples, const converting::Progress& progress) {
    std::vector<LayerError> layers;
    std::map<std::string, std::size_t> places;
    samples.each("ranking layers", progress, [&](const io::Feeds& feeds) {
        for (const LayerError& layer : comparing::rank_layers(first, second, feeds)) {
            const auto [place, is_new] = places.emplace(layer.name, layers.size());
            LayerError& worst = is_new ? layers.emplace_back(layer) : layers[place->second];
            worst.own_error = std::max(worst.own_error, layer.own_error);
        }
    });
    std::ranges::stable_sort(layers, std::greater{}, &LayerError::own_error);
    return layers;
}

} // namespace

CompareResult compare_pair(ir::Model first, ir::Model second, std::span<const matching::Compiled> rules,
                           const CompareRequest& request) {
    if (const std::string fault = usage_fault(request.gates); !fault.empty())
        fail(fault);
    declare_externs(first, rules);
    declare_externs(second, rules);
    io::fix_sizes(first, request.sizes);
    const converting::Samples samples = shared_samples(first, second, request.inputs);
    CompareResult done{compare_on_each(first, second, samples, request.gates.tolerance(), request.progress)};
    if (request.layers)
        done.layers = worst_layers(first, second, samples, request.progress);
    return done;
}

} // namespace reweave::driver
