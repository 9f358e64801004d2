// Hints to the kernel and the processor about memory. None changes what a program computes.
#pragma once

#include <cstddef>

namespace reweave {

constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// For a block that is about to be filled: taking its pages one by one costs more than most work on them.
void ask_for_huge_pages(void* start, std::size_t size);

/// Starts to fetch each cache line of `object`.
template <class T> void prefetch(const T& object) {
    constexpr std::size_t line = 64;
    const char* start = reinterpret_cast<const char*>(&object);
    for (std::size_t offset = 0; offset < sizeof(T); offset += line)
        __builtin_prefetch(start + offset);
    __builtin_prefetch(start + sizeof(T) - 1);
}

} // namespace reweave
