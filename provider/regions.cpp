#include "provider/regions.hpp"

#include <algorithm>
#include <limits>

namespace reweave::provider {

std::vector<Region> form_regions(const Offer& offer, const std::vector<bool>& taken) {
    const std::vector<Offer::Node>& nodes = offer.nodes();
    std::vector<std::size_t> levels(nodes.size());
    for (std::size_t node = 0; node < nodes.size(); ++node)
        for (const std::size_t producer : nodes[node].producers)
            levels[node] = std::max(levels[node], levels[producer] + (taken[producer] && !taken[node] ? 1 : 0));

    // Each node then moves as late as its readers allow. So a dequantised weight joins its product, and the
    // arithmetic of a shape joins its Reshape.
    constexpr std::size_t unread = std::numeric_limits<std::size_t>::max();
    std::vector<std::size_t> latest(nodes.size(), unread);
    for (std::size_t node = nodes.size(); node-- > 0;) {
        if (latest[node] != unread)
            levels[node] = latest[node];
        for (const std::size_t producer : nodes[node].producers)
            latest[producer] = std::min(latest[producer], levels[node] - (taken[producer] && !taken[node] ? 1 : 0));
    }
    std::vector<Region> regions;
    for (std::size_t node = 0; node < nodes.size(); ++node) {
        regions.resize(std::max(regions.size(), levels[node] + 1));
        if (taken[node])
            regions[levels[node]].push_back(node);
    }
    std::erase_if(regions, [](const Region& region) { return region.empty(); });
    return regions;
}

} // namespace reweave::provider
