// Blocks that repeat in a sequence, such as the layers of a network whose nodes have no name scopes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace reweave::view {

/// `count` equal blocks of `period` items, side by side from `first`.
struct Repeat {
    std::size_t first, period, count;
};

/// Ascending and without overlap; those that cover most are chosen first. A block has `shortest` items or more, and is
/// no repeat of a shorter one. Where blocks could begin at several places, they do where `cut`, which has one entry
/// more than `items`, is least. Only the likeliest periods are tried, so the time is linear.
std::vector<Repeat> find_repeats(std::span<const std::uint64_t> items, std::span<const std::size_t> cut,
                                 std::size_t shortest);

} // namespace reweave::view
