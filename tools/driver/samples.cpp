#include "tools/driver/samples.hpp"

#include "support/text.hpp"
#include "tools/compare/runner.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

namespace reweave::driver {
namespace {

using converting::Samples;

/// Several are named by their numbers, from 0.
Samples in_memory(std::vector<io::Feeds> held) {
    if (held.empty())
        fail("the list of samples is empty");
    std::vector<std::string> names(held.size());
    for (std::size_t i = 0; held.size() > 1 && i < held.size(); ++i)
        names[i] = cat(i);
    return {std::move(names), [held = std::move(held)](std::size_t i) { return held[i]; }};
}

void require_suitable(const ir::Graph& a, const ir::Graph& b, io::Feeds feeds) {
    comparing::own_feeds(b, feeds);
    // What only the second model takes is no concern of the first.
    std::set<std::string_view> own;
    for (const ir::ValueId input : a.inputs())
        own.insert(a[input].name);
    for (const ir::ValueId input : b.inputs())
        if (!own.contains(b[input].name))
            feeds.erase(b[input].name);
    io::bind_feeds(a, feeds);
}

Samples from_folder(const ir::Model& a, const ir::Model& b, const std::string& folder) {
    std::error_code ignored; // reading the inputs gives the message
    const converting::SampleFolder found =
        std::filesystem::is_directory(folder, ignored) ? converting::look_into(folder) : converting::SampleFolder();
    if (found.has_tensors || found.subfolders.empty())
        return in_memory({comparing::shared_feeds(a, b, folder)});
    try { // the file of an input whose name holds a "/" may lie in a subfolder
        if (io::Feeds feeds = comparing::shared_feeds(a, b, folder); !feeds.empty())
            return in_memory({std::move(feeds)});
    } catch (const Error&) { // NOLINT(bugprone-empty-catch): it does not, so the subfolders are samples
    }
    return {found.subfolders,
            [a, b, folders = found.subfolders](std::size_t i) { return comparing::shared_feeds(a, b, folders[i]); }};
}

void keep_worst(comparing::Difference& worst, const comparing::Difference& other) {
    worst.agrees &= other.agrees;
    worst.max_error = std::max(worst.max_error, other.max_error);
    worst.cosine = std::min(worst.cosine, other.cosine);
    if (worst.mismatch.empty())
        worst.mismatch = other.mismatch;
    if (worst.resized.empty())
        worst.resized = other.resized;
}

} // namespace

Samples conversion_samples(const ir::Graph& graph, const tools::Samples& given) {
    if (!given)
        return {};
    Samples samples = given.held ? in_memory(*given.held) : converting::read_samples(graph, given.folder);
    converting::require_usable(graph, samples);
    return samples;
}

Samples shared_samples(const ir::Model& a, const ir::Model& b, const tools::Samples& given) {
    if (!given)
        return in_memory({comparing::shared_feeds(a, b, {})});
    if (!given.held)
        return from_folder(a, b, given.folder);
    Samples samples = in_memory(*given.held);
    samples.each("", {}, [&](const io::Feeds& feeds) { require_suitable(a.graph, b.graph, feeds); });
    return samples;
}

Samples check_samples(ir::Model original, const shapes::HiddenNames& hidden, const tools::Samples& given) {
    shapes::restore_names(original.graph, hidden);
    return shared_samples(original, original, given);
}

comparing::Comparison compare_on_each(const ir::Model& a, const ir::Model& b, const Samples& samples,
                                      const comparing::Tolerance& tolerance, const converting::Progress& progress,
                                      const converting::Adapter& adapt) {
    comparing::Comparison all;
    std::size_t number = 0;
    samples.each("checking", progress, [&](const io::Feeds& feeds) {
        const comparing::Comparison one =
            comparing::compare_models(a, feeds, b, adapt ? adapt(feeds) : feeds, tolerance);
        if (number == 0)
            all.outputs = one.outputs;
        for (std::size_t i = 0; i < one.outputs.size(); ++i)
            keep_worst(all.outputs[i], one.outputs[i]);
        if (one.first && !all.first) {
            all.first = one.first;
            all.culprit = one.culprit;
            all.sample = samples.size() > 1 ? samples.names[number] : "";
        }
        ++number;
    });
    return all;
}

} // namespace reweave::driver
