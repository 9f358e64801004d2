// How close a converted model is on samples, and which layers to keep in floats for it to be close enough.
#pragma once

#include "optimize/tables.hpp"
#include "tools/compare/comparison.hpp"
#include "tools/convert/samples.hpp"

namespace reweave::converting {

/// Inputs of the first model, as the second takes them.
using Adapter = std::function<io::Feeds(io::Feeds)>;

/// Each output is taken over all the samples, end to end. Its length may move where the model leaves it open.
comparing::Comparison compare_on(const ir::Model& a, const ir::Model& b, const Samples& samples,
                                 comparing::Tolerance tolerance, const Progress& progress, const Adapter& adapt = {});

struct AccuracySearch {
    /// The results of the layers that may be kept, all in the main graph.
    optimizing::NameSet layers;
    /// Converts a model, apart from the nodes with these results. Without `merges`, equal nodes must stay apart.
    std::function<ir::Model(ir::Model, const optimizing::NameSet& kept, bool merges)> lower;
    double min_cosine = 1;
    Progress progress;
};

/// As few layers as it can find, worst first, whose keeping gives every output that cosine; all if none do.
///
/// One model is built in which an input switches each layer between its two forms, so that it is compiled once. On a
/// few samples, each layer is tried alone; the worst are kept, as many as bisection finds, less those that can then be
/// spared. The real model is checked on all the samples, and gains layers until it holds. That is O(layers) runs.
std::vector<std::string> fewest_kept(const ir::Model& model, const Samples& samples, const AccuracySearch& search);

} // namespace reweave::converting
