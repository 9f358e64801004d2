#include "tools/convert/calibrate.hpp"

#include "ops/evaluate.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>

namespace reweave::converting {
namespace {

void widen(Extent& extent, const Tensor& tensor) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    for (const double x : tensor.data<float>()) {
        if (std::isnan(x))
            extent = {-infinity, infinity};
        extent.min = x < extent.min ? x : extent.min;
        extent.max = x > extent.max ? x : extent.max;
    }
}

bool is_single(const Tensor& tensor) {
    return tensor && tensor.dtype() == DType::f32;
}

} // namespace

std::vector<std::string> sample_folders(const std::string& folder) {
    std::vector<std::string> folders;
    bool has_tensors = false;
    try {
        for (const auto& entry : std::filesystem::directory_iterator(folder)) {
            const std::string name = entry.path().filename();
            if (name.starts_with('.'))
                continue;
            if (entry.is_directory())
                folders.push_back(entry.path());
            else
                has_tensors |= name.ends_with(".npy") || name.ends_with(".pb");
        }
    } catch (const std::filesystem::filesystem_error& error) {
        fail("cannot read the calibration folder ", quote(folder), ": ", error.code().message());
    }
    if (has_tensors && folders.empty())
        return {folder};
    if (folders.empty())
        fail("the calibration folder ", quote(folder),
             " has no samples: give NAME.npy or input_<i>.pb for each input, or a subfolder of those for each sample");
    std::ranges::sort(folders);
    if (has_tensors)
        folders.insert(folders.begin(), folder);
    return folders;
}

Sample load_sample(const ir::Graph& graph, const std::string& folder) {
    try {
        Sample sample{folder, io::load_feeds(graph, folder)};
        io::bind_feeds(graph, sample.feeds);
        for (const auto& [name, tensor] : sample.feeds) {
            Extent extent;
            if (is_single(tensor))
                widen(extent, tensor);
            // An additive mask may hold infinities of one sign.
            if (extent.min < extent.max && std::isinf(extent.min) && std::isinf(extent.max))
                fail("the input ", quote(name), " holds values that are not finite");
        }
        return sample;
    } catch (const Error& error) {
        fail("cannot calibrate on ", quote(folder), ": ", error.what());
    }
}

void measure(const ir::Graph& graph, const Sample& sample, Extents& extents) {
    const auto record = [&](ir::ValueId value, const ops::Datum& datum) {
        if (is_single(datum.tensor) && !graph[value].name.empty())
            widen(extents[graph[value].name], datum.tensor);
    };
    try {
        const std::vector<Tensor> inputs = io::bind_feeds(graph, sample.feeds);
        for (std::size_t i = 0; i < inputs.size(); ++i)
            record(graph.inputs()[i], {inputs[i]});
        ops::evaluate(graph, inputs, record);
    } catch (const InternalError&) {
        throw;
    } catch (const Error& error) {
        fail("cannot calibrate on ", quote(sample.folder), ": ", error.what());
    }
}

} // namespace reweave::converting
