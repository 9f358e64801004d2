#include "support/text.hpp"

#include <array>
#include <charconv>

namespace reweave {
namespace {

template <class... Arguments> std::string chars(Arguments... arguments) {
    std::array<char, 400> buffer{}; // the largest double has 309 digits
    char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), arguments...).ptr;
    return {buffer.data(), end};
}

} // namespace

std::string number_text(double value) {
    return chars(value);
}

std::string number_text(float value) {
    return chars(value);
}

std::string fixed_text(double value, int decimals) {
    return chars(value, std::chars_format::fixed, decimals);
}

std::string size_text(double bytes) {
    constexpr std::array units{"B", "kB", "MB", "GB", "TB"};
    std::size_t unit = 0;
    for (; bytes >= 1000 && unit + 1 < units.size(); ++unit)
        bytes /= 1000;
    return cat(fixed_text(bytes, unit == 0 ? 0 : 1), ' ', units[unit]);
}

std::size_t utf8_length(std::string_view text) {
    if (text.empty())
        return 0;
    const auto lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80)
        return 1;
    const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC2 || lead > 0xF4 || text.size() < length)
        return 0;
    std::uint32_t point = lead & (0x7FU >> length);
    for (std::size_t i = 1; i < length; ++i) {
        const auto next = static_cast<unsigned char>(text[i]);
        if ((next & 0xC0U) != 0x80)
            return 0;
        point = point << 6U | (next & 0x3FU);
    }
    const bool overlong = point < (length == 4 ? 0x10000U : length == 3 ? 0x800U : 0x80U);
    const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
    return overlong || surrogate || point > 0x10FFFF ? 0 : length;
}

std::string quote(std::string_view text) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string out = "'";
    while (!text.empty()) {
        const auto lead = static_cast<unsigned char>(text[0]);
        std::size_t length = utf8_length(text);
        if (length == 0 || lead < 0x20 || lead == 0x7F) {
            out += cat("\\x", digits[lead >> 4U], digits[lead & 15U]);
            length = 1;
        } else {
            out += text.substr(0, length);
        }
        text.remove_prefix(length);
    }
    return out + "'";
}

std::string list_text(std::span<const std::int64_t> values) {
    return cat('[', join(values), ']');
}

} // namespace reweave
