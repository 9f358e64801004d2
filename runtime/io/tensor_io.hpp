// Tensors in files: NumPy's `.npy` and ONNX's `TensorProto`.
#pragma once

#include "graph/graph.hpp"

#include <map>

namespace reweave::io {

/// A `.npy` or `.pb` file.
Tensor load_tensor(const std::string& path);
void save_npy(const Tensor& tensor, const std::string& path);

/// Tensors by the name of the graph input that they feed.
using Feeds = std::map<std::string, Tensor, std::less<>>;

/// For each input, `<name>.npy` or else the `input_<i>.pb` that has its name or its number. Only one with a fallback
/// may be missing.
Feeds load_feeds(const ir::Graph& graph, const std::string& folder);
/// Adds seeded values for the inputs that have neither a feed nor a fallback.
void add_random_feeds(const ir::Graph& graph, Feeds& feeds, std::uint64_t seed);
/// Throws `Error`, naming the input, if `tensor` is unset or has a type or a size that the model rules out.
/// Two sizes need not be equal because the model gives them one name.
void check_feed(const ir::Value& input, const Tensor& tensor);

/// One tensor for each graph input, fallbacks filled in. Throws `Error`, naming the input, on an
/// unknown name, a missing input, or a type or shape that the model does not declare.
std::vector<Tensor> bind_feeds(const ir::Graph& graph, const Feeds& feeds);

} // namespace reweave::io
