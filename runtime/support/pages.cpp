#include "support/pages.hpp"

#include <memory>
#include <sys/mman.h>

namespace reweave {

std::shared_ptr<std::byte> map_pages(std::size_t size) {
    const std::size_t mapped = size + (size >= huge_page ? huge_page : 0);
    void* const block = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        return nullptr;
    void* start = block;
    if (std::size_t room = mapped; size >= huge_page && std::align(huge_page, size, start, room) != nullptr)
        ::madvise(start, size / huge_page * huge_page, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(start), [block, mapped](std::byte*) { ::munmap(block, mapped); }};
}

} // namespace reweave
