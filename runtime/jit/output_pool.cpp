#include "jit/output_pool.hpp"

#include "jit/memory.hpp"

#include <array>
#include <bit>
#include <mutex>
#include <vector>

namespace reweave::jit {
namespace {

/// Blocks come in two sizes to each doubling, so a result that grows moves to a new one ever more seldom.
std::int64_t shelf_size(std::size_t shelf) {
    return static_cast<std::int64_t>(2 + shelf % 2) << (shelf / 2 + 5);
}

std::size_t shelf_for(std::int64_t bytes) {
    std::size_t shelf = 2 * std::bit_width(static_cast<std::uint64_t>(bytes) >> 7U);
    while (shelf_size(shelf) < bytes)
        ++shelf;
    return shelf;
}

} // namespace

struct OutputPool::Shelves {
    /// A block may serve a result of a quarter of its size.
    static constexpr std::size_t reach = 4;

    std::mutex mutex;
    std::array<std::vector<std::shared_ptr<std::byte>>, 128> free;
    /// Bytes. No more are kept free than callers have ever held at once.
    std::int64_t spare = 0, lent = 0, most_lent = 0;
    bool is_open = true;

    /// The smallest go first: they are what a growing result leaves behind.
    void trim() {
        for (std::size_t shelf = 0; shelf < free.size() && spare > most_lent; ++shelf)
            for (; !free[shelf].empty() && spare > most_lent; free[shelf].pop_back())
                spare -= shelf_size(shelf);
    }
};

OutputPool::OutputPool() : shelves_(std::make_shared<Shelves>()) {}

OutputPool::~OutputPool() {
    const std::scoped_lock lock(shelves_->mutex);
    shelves_->is_open = false;
    shelves_->free = {};
}

std::shared_ptr<std::byte> OutputPool::take(std::int64_t bytes) {
    if (bytes > std::int64_t{1} << 50U)
        require_memory(static_cast<double>(bytes));
    const std::size_t least = shelf_for(bytes);
    std::size_t shelf = least;
    std::shared_ptr<std::byte> block;
    std::unique_lock lock(shelves_->mutex);
    while (shelf < least + Shelves::reach && shelves_->free[shelf].empty())
        ++shelf;
    if (shelves_->free[shelf].empty()) {
        shelf = least;
        lock.unlock();
        block = allocate(bytes, "a result", shelf_size(shelf));
        lock.lock();
    } else {
        block = std::move(shelves_->free[shelf].back());
        shelves_->free[shelf].pop_back();
        shelves_->spare -= shelf_size(shelf);
    }
    shelves_->lent += shelf_size(shelf);
    shelves_->most_lent = std::max(shelves_->most_lent, shelves_->lent);
    lock.unlock();
    std::byte* const start = block.get();
    return {start, [shelves = shelves_, block = std::move(block), shelf](std::byte*) mutable {
                const std::scoped_lock held(shelves->mutex);
                shelves->lent -= shelf_size(shelf);
                if (!shelves->is_open)
                    return;
                shelves->free[shelf].push_back(std::move(block));
                shelves->spare += shelf_size(shelf);
                shelves->trim();
            }};
}

} // namespace reweave::jit
