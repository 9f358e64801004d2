#include "jit/memory.hpp"

#include "support/pages.hpp"
#include "support/text.hpp"

#include <reweave/tensor.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fcntl.h>
#include <fstream>
#include <malloc.h>
#include <map>
#include <sstream>
#include <sys/mman.h>
#include <unistd.h>

namespace reweave::jit {
namespace {

double memory_limit() {
    double limit = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    if (const int file = open("/sys/fs/cgroup/memory.max", O_RDONLY | O_CLOEXEC); file >= 0) {
        std::array<char, 32> text{};
        if (read(file, text.data(), text.size() - 1) > 0)
            if (const double allowed = std::strtod(text.data(), nullptr); allowed > 0)
                limit = std::min(limit, allowed);
        close(file);
    }
    return limit;
}

} // namespace

void require_memory(double bytes) {
    if (const double limit = memory_limit(); bytes > limit)
        fail("the model needs ", size_text(bytes), " of memory, and there are only ", size_text(limit));
}

std::shared_ptr<std::byte> allocate(std::int64_t bytes, std::string_view purpose) {
    if (static_cast<std::size_t>(bytes) < huge_page / 4) {
        Tensor small = Tensor::zeros(DType::u8, {bytes + 1});
        return {small.owner(), small.mutable_bytes().data()};
    }
    const std::size_t size = static_cast<std::size_t>(bytes) + 2 * huge_page;
    void* block = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
        fail("out of memory: cannot have ", size_text(static_cast<double>(bytes)), " for ", purpose);
    std::byte* start = static_cast<std::byte*>(block) + -reinterpret_cast<std::uintptr_t>(block) % huge_page;
    ask_for_huge_pages(block, size);
    return {start, [block, size](std::byte*) { munmap(block, size); }};
}

void release_compiler_pages() {
    const auto here = reinterpret_cast<std::uintptr_t>(&memory_limit);
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        std::istringstream fields(line);
        std::uintptr_t begin = 0, end = 0;
        char dash = 0;
        std::string access, offset, device, inode;
        fields >> std::hex >> begin >> dash >> end >> access >> offset >> device >> inode;
        // Code that a tool has copied to huge pages has no file to come back from.
        if (fields && begin <= here && here < end && access == "r-xp" && inode != "0" && !line.ends_with("(deleted)"))
            madvise(reinterpret_cast<void*>(begin), end - begin, MADV_DONTNEED); // NOLINT(performance-no-int-to-ptr)
    }
}

void FreedMemory::add(std::int64_t bytes) {
    bytes_ += bytes;
    if (bytes_ >= std::int64_t{4} << 20U)
        give_back();
}

void FreedMemory::give_back() {
    bytes_ = 0;
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

std::int64_t assign_offsets(std::span<Lifetime> buffers) {
    std::map<std::int64_t, const Lifetime*> live;
    std::int64_t total = 0;
    for (Lifetime& buffer : buffers) {
        std::erase_if(live, [&](const auto& entry) { return entry.second->last < buffer.first; });
        buffer.bytes = (buffer.bytes / 64 + 1) * 64;
        buffer.offset = 0;
        for (const auto& [offset, other] : live) {
            if (offset - buffer.offset >= buffer.bytes)
                break;
            buffer.offset = offset + other->bytes;
        }
        live[buffer.offset] = &buffer;
        total = std::max(total, buffer.offset + buffer.bytes);
    }
    return total;
}

} // namespace reweave::jit
