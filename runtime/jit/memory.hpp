// Large blocks of memory, and the packing of tensors into one by their lifetimes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace reweave::jit {

/// Throws `Error` if `bytes` are more than the machine, or the process's control group, has.
void require_memory(double bytes);

/// Zeroed, on huge pages where the system has them. Throws `Error`, naming `purpose`, on failure.
std::shared_ptr<std::byte> allocate(std::int64_t bytes, std::string_view purpose);

/// Unmaps the pages of this library's code, nearly all of it LLVM's, which a model that runs does not need.
/// They stay in the system's file cache, and come back when they are next used.
void release_compiler_pages();

/// Returns freed heap memory to the system every few megabytes. The allocator would keep it for good.
class FreedMemory {
  public:
    FreedMemory() { give_back(); }
    void add(std::int64_t bytes);

  private:
    void give_back();
    std::int64_t bytes_ = 0;
};

struct Lifetime {
    /// The steps that first write and last read it.
    std::size_t first = 0, last = 0;
    std::int64_t bytes = 0;
    std::int64_t offset = 0;
};

/// Sets offsets so that buffers that are live together do not overlap, and gives the total size.
/// Each takes the lowest gap that fits, which is the likeliest to be in the cache. `buffers` are
/// in the order of `first`; the time is their number times the number that are live at once.
std::int64_t assign_offsets(std::span<Lifetime> buffers);

} // namespace reweave::jit
