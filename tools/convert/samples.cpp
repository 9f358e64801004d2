#include "tools/convert/samples.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace reweave::converting {
namespace {

/// An additive mask may hold infinities of one sign.
bool has_no_range(const Tensor& tensor) {
    if (tensor.dtype() != DType::f32)
        return false;
    bool low = false, high = false;
    for (const float x : tensor.data<float>()) {
        low |= std::isnan(x) || (std::isinf(x) && x < 0);
        high |= std::isnan(x) || (std::isinf(x) && x > 0);
    }
    return low && high;
}

} // namespace

Samples Samples::some(std::size_t most) const {
    if (size() <= most)
        return *this;
    const auto place = [most, count = size()](std::size_t i) { return (2 * i + 1) * count / (2 * most); };
    Samples fewer{{}, [place, all = load](std::size_t i) { return all(place(i)); }};
    for (std::size_t i = 0; i < most; ++i)
        fewer.names.push_back(names[place(i)]);
    return fewer;
}

void Samples::each(std::string_view doing, const Progress& progress,
                   const std::function<void(const io::Feeds&)>& visit) const {
    for (std::size_t i = 0; i < size(); ++i) {
        if (progress)
            progress(cat(doing, ": sample ", i + 1, " of ", size()));
        try {
            visit(load(i));
        } catch (const InternalError&) {
            throw;
        } catch (const Error& error) {
            if (names[i].empty())
                throw;
            fail("cannot use the sample ", quote(names[i]), ": ", error.what());
        }
    }
}

SampleFolder look_into(const std::string& folder) {
    SampleFolder found;
    try {
        for (const auto& entry : std::filesystem::directory_iterator(folder)) {
            const std::string name = entry.path().filename();
            if (name.starts_with('.'))
                continue;
            if (entry.is_directory())
                found.subfolders.push_back(entry.path());
            else
                found.has_tensors |= name.ends_with(".npy") || name.ends_with(".pb");
        }
    } catch (const std::filesystem::filesystem_error& error) {
        fail("cannot read the folder of samples ", quote(folder), ": ", error.code().message());
    }
    std::ranges::sort(found.subfolders);
    return found;
}

Samples read_samples(const ir::Graph& graph, const std::string& folder) {
    auto ports = std::make_shared<ir::Graph>();
    for (const ir::ValueId input : graph.inputs())
        (*ports)[ports->add_input(graph[input].name, graph[input].facts)].fallback = graph[input].fallback;
    SampleFolder found = look_into(folder);
    std::vector<std::string> folders = std::move(found.subfolders);
    if (found.has_tensors)
        folders.insert(folders.begin(), folder);
    if (folders.empty())
        fail("the folder ", quote(folder),
             " has no samples: give NAME.npy or input_<i>.pb for each input, or a subfolder of those for each sample");
    return {folders, [folders, ports](std::size_t i) { return io::load_feeds(*ports, folders[i]); }};
}

void require_usable(const ir::Graph& graph, const Samples& samples) {
    samples.each("", {}, [&](const io::Feeds& feeds) {
        io::bind_feeds(graph, feeds);
        for (const auto& [name, tensor] : feeds)
            if (has_no_range(tensor))
                fail("the input ", quote(name), " holds values that are not finite");
    });
}

} // namespace reweave::converting
