// Hashes that are the same in every run and on every platform. None of them is cryptographic.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace reweave {

constexpr std::uint64_t mix(std::uint64_t seed, std::uint64_t value) {
    std::uint64_t h = (seed ^ (seed >> 29U)) * 0xBF58476D1CE4E5B9ULL + value + 0x9E3779B97F4A7C15ULL;
    h = (h ^ (h >> 31U)) * 0x94D049BB133111EBULL;
    return h ^ (h >> 32U);
}

inline std::uint64_t hash_bytes(std::span<const std::byte> bytes) {
    std::uint64_t hash = bytes.size();
    for (std::size_t at = 0; at < bytes.size(); at += 8) {
        std::uint64_t word = 0;
        std::memcpy(&word, &bytes[at], bytes.size() - at < 8 ? bytes.size() - at : 8);
        hash = mix(hash, word);
    }
    return hash;
}

inline std::uint64_t hash_text(std::string_view text) {
    return hash_bytes(std::as_bytes(std::span(text)));
}

} // namespace reweave
