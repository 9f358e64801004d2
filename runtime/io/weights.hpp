// Tensor data that stays in its file: mapped when read, and let go of once copied or written.
#pragma once

#include "support/file.hpp"

#include <reweave/tensor.hpp>

#include <map>

namespace reweave::io {

/// Throws `Error` if the file is only Git LFS's pointer to its contents.
void require_contents(const MappedFile& file, const std::string& path);

/// Like `map_file`, but `write_data` and `adopt` may give its pages back to the system.
MappedFile map_weights(const std::string& path);

/// A tensor of `data`, which it shares if that is large, aligned and has an owner, or else copies.
Tensor adopt(DType type, Tensor::Dims shape, const MappedFile& data);

/// Throws `Error` if `owner` maps a file that has been written to since. Replacing it by another does no harm.
void require_intact(const std::shared_ptr<const void>& owner);

/// Whether `owner` is that of data that stays in its file.
bool is_mapped(const std::shared_ptr<const void>& owner);

/// Gives back the pages of `data`, if it is mapped. They are read again when touched.
void release_pages(const MappedFile& data);

/// Writes the tensor's bytes; no more than a few megabytes of a mapped one are resident at a time.
void write_data(AtomicFile& file, const Tensor& tensor);

/// The absolute path without links; empty if there is no such file.
std::string real_path(const std::string& path);

/// The external data of one model.
class DataFiles {
  public:
    /// With no path, as for a model in memory, all external data is refused.
    explicit DataFiles(std::string model_path = {}) : model_path_(std::move(model_path)) {}

    /// Throws `Error` if the file is too short, or in neither the model's folder nor, if the model is a
    /// link, that of its target. A download cache links both files into one store.
    Tensor read(DType type, Tensor::Dims shape, const std::string& location, std::size_t offset, std::size_t length);
    /// The real paths of the files read so far.
    [[nodiscard]] std::vector<std::string> paths() const;

  private:
    const MappedFile& open(const std::string& location);

    std::string model_path_;
    /// By real path, and by location.
    std::map<std::string, MappedFile> files_, locations_;
    std::size_t misaligned_bytes_ = 0;
};

} // namespace reweave::io
