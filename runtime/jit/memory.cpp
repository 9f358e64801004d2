#include "jit/memory.hpp"

#include "support/pages.hpp"
#include "support/text.hpp"

#include <reweave/tensor.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fcntl.h>
#include <map>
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
    constexpr double trifle = 0x1p24; // not worth reading the limit for
    if (const double limit = bytes > trifle ? memory_limit() : trifle; bytes > limit)
        fail("the model needs ", size_text(bytes), " of memory, and there are only ", size_text(limit));
}

std::shared_ptr<std::byte> allocate(std::int64_t bytes, std::string_view purpose, std::int64_t room) {
    require_memory(static_cast<double>(bytes));
    bytes = std::max(bytes, room);
    const auto size = static_cast<std::size_t>(bytes);
    if (size < huge_page / 2) {
        Tensor small = Tensor::zeros(DType::u8, {bytes + 1});
        return {small.owner(), small.mutable_bytes().data()};
    }
    std::shared_ptr<std::byte> block = map_pages((size + huge_page - 1) / huge_page * huge_page);
    if (!block)
        fail("out of memory: cannot have ", size_text(static_cast<double>(bytes)), " for ", purpose);
    return block;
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

std::size_t assign_buffers(std::span<Lifetime> tensors) {
    std::vector<Lifetime> buffers;
    for (Lifetime& tensor : tensors) {
        // The nearest in size, so that a small tensor does not make a large one open another buffer; then the last
        // freed.
        const auto distance = [&](const Lifetime& buffer) {
            const double ratio = static_cast<double>(buffer.bytes + 1) / static_cast<double>(tensor.bytes + 1);
            return std::tuple(buffer.last >= tensor.first, std::max(ratio, 1 / ratio), tensor.first - buffer.last);
        };
        auto best = std::ranges::min_element(buffers, {}, distance);
        if (best == buffers.end() || best->last >= tensor.first)
            best = buffers.emplace(buffers.end());
        best->last = tensor.last;
        best->bytes = std::max(best->bytes, tensor.bytes);
        tensor.offset = best - buffers.begin();
    }
    return buffers.size();
}

} // namespace reweave::jit
