// Memory for results. A caller may keep a result for as long as it likes; once it lets go, the
// memory serves a later one, which then need not wait for the system to map and clear its pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace reweave::jit {

/// For any number of threads. Results may outlive it.
class OutputPool {
  public:
    OutputPool();
    ~OutputPool();
    OutputPool(const OutputPool&) = delete;
    OutputPool& operator=(const OutputPool&) = delete;

    /// Aligned to 64 bytes, and not cleared. Throws `Error` if it cannot be had.
    std::shared_ptr<std::byte> take(std::int64_t bytes);

  private:
    struct Shelves;
    std::shared_ptr<Shelves> shelves_;
};

} // namespace reweave::jit
