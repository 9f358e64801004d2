#include "support/pages.hpp"

#include <memory>
#include <sys/mman.h>

namespace reweave {

void ask_for_huge_pages(void* start, std::size_t size) {
    if (std::align(huge_page, huge_page, start, size) != nullptr)
        ::madvise(start, size / huge_page * huge_page, MADV_HUGEPAGE);
}

} // namespace reweave
