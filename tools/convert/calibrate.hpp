// Measuring the range of each value on sample inputs, with the reference engine.
#pragma once

#include "io/tensor_io.hpp"

#include <limits>

namespace reweave::converting {

struct Sample {
    std::string folder;
    io::Feeds feeds;
};

/// `folder` if it holds tensors; otherwise each of its subfolders, by name. Throws `Error` if there is no sample.
std::vector<std::string> sample_folders(const std::string& folder);
/// Throws `Error`, naming the folder, if its tensors do not suit the graph's inputs.
Sample load_sample(const ir::Graph& graph, const std::string& folder);

/// Empty while `min > max`. A NaN makes it infinite.
struct Extent {
    double min = std::numeric_limits<double>::infinity(), max = -std::numeric_limits<double>::infinity();
};
/// By value name.
using Extents = std::map<std::string, Extent>;

/// Runs the graph, and widens the extents of its `f32` inputs and results. Bodies are not looked into.
void measure(const ir::Graph& graph, const Sample& sample, Extents& extents);

} // namespace reweave::converting
