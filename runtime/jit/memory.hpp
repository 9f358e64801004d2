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

/// Zeroed, on huge pages where the system has them, with `room` to grow into if that is more than `bytes`.
/// Throws `Error`, naming `purpose`, on failure.
std::shared_ptr<std::byte> allocate(std::int64_t bytes, std::string_view purpose, std::int64_t room = 0);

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
/// The same where the sizes are only typical: each takes a whole buffer, whose number is its offset. Gives their count.
std::size_t assign_buffers(std::span<Lifetime> tensors);

} // namespace reweave::jit
