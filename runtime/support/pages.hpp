// Hints to the kernel about memory. None changes what a program computes.
#pragma once

#include <cstddef>

namespace reweave {

constexpr std::size_t huge_page = std::size_t{2} << 20U;

/// For a block that is about to be filled: taking its pages one by one costs more than most work on them.
void ask_for_huge_pages(void* start, std::size_t size);

} // namespace reweave
