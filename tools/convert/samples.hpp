// Sample inputs. Each one in a folder is read when it is needed, so that their number costs no memory.
#pragma once

#include "io/tensor_io.hpp"

#include <functional>

namespace reweave::converting {

using Progress = std::function<void(std::string_view)>;

struct Samples {
    /// For messages.
    std::vector<std::string> names;
    std::function<io::Feeds(std::size_t)> load;

    [[nodiscard]] std::size_t size() const { return names.size(); }
    /// No more than `most`, spread evenly.
    [[nodiscard]] Samples some(std::size_t most) const;
    /// An `Error` of `visit` gets the sample's name. `doing` starts the lines of progress.
    void each(std::string_view doing, const Progress& progress,
              const std::function<void(const io::Feeds&)>& visit) const;
};

struct SampleFolder {
    bool has_tensors = false;
    /// Their paths, sorted.
    std::vector<std::string> subfolders;
};

SampleFolder look_into(const std::string& folder);
/// `folder` if it holds tensors, and each of its subfolders. Throws `Error` if there is no sample.
Samples read_samples(const ir::Graph& graph, const std::string& folder);
/// Throws `Error` if one does not suit the inputs of `graph`, or has no range. So a bad one is found before any work.
void require_usable(const ir::Graph& graph, const Samples& samples);

} // namespace reweave::converting
