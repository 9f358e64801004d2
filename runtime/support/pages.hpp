// Large blocks of memory, straight from the system.
#pragma once

#include <cstddef>
#include <memory>

namespace reweave {

constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// Zeroed memory that goes back to the system as soon as it is freed, which the C library's does not
/// once it has seen a large block freed. On huge pages where it fills one, since taking pages one by
/// one costs more than most work on them. Null if it cannot be had.
std::shared_ptr<std::byte> map_pages(std::size_t size);

} // namespace reweave
