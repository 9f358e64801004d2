// Reading and writing files. Every failure is an `Error` that names the path and the cause.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace reweave {

/// The whole file. Refuses one of more than `limit` bytes.
std::string read_file(const std::string& path, std::size_t limit = std::size_t{1} << 31U);

struct MappedFile {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
};

/// The file mapped read-only; what cannot be mapped (a pipe) is read.
MappedFile map_file(const std::string& path);

/// A file that appears whole at `commit`, or not at all. Until then an old one stays as it was.
/// While one lives, a SIGINT, SIGTERM or SIGHUP that would end the process makes `write` throw, and
/// ends it once the last is destroyed. So no temporary file is left, and commits in a row all happen.
class AtomicFile {
  public:
    explicit AtomicFile(std::string path);
    ~AtomicFile();
    AtomicFile(const AtomicFile&) = delete;
    AtomicFile& operator=(const AtomicFile&) = delete;

    void write(std::span<const std::byte> bytes);
    void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
    [[nodiscard]] std::size_t size() const { return size_; }
    void commit();

  private:
    std::shared_ptr<const void> signals_;
    std::string path_, target_, temporary_;
    int descriptor_ = -1;
    std::size_t size_ = 0;
};

/// `$REWEAVE_CACHE_DIR`, or else Reweave's in the user's cache folder. Empty if there is to be none.
std::string cache_folder();

/// In either case. `extension` is lower case, with its dot.
bool has_extension(std::string_view path, std::string_view extension);

/// Writes through an `AtomicFile`.
void write_file(const std::string& path, std::string_view contents);

} // namespace reweave
