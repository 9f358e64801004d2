// Compiled code on disk, one file for each kernel.
//
// A file holds its whole key and a checksum, and appears by renaming. So a collision, a damaged
// file and a concurrent writer each cost a compilation at worst. A failure to write is ignored.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace reweave::jit {

class CodeCache {
  public:
    /// In `$REWEAVE_CACHE_DIR`, or else in the user's cache folder. An empty name turns it off.
    CodeCache();

    [[nodiscard]] std::optional<std::string> find(std::string_view key) const;
    void store(std::string_view key, std::string_view object) const;

  private:
    [[nodiscard]] std::string path_of(std::string_view key) const;
    void trim() const;

    std::string folder_;
};

} // namespace reweave::jit
