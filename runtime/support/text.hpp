// Building messages. <format> and <sstream> cost seconds of compile time in every file.
#pragma once

#include <reweave/error.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace reweave {

/// The shortest text that reads back as `value`.
std::string number_text(double value);
std::string number_text(float value);
/// `value` with `decimals` digits after the point.
std::string fixed_text(double value, int decimals);
/// "1.5 MB".
std::string size_text(double bytes);
/// In single quotes, on one line: control characters and invalid UTF-8 are escaped.
std::string quote(std::string_view text);
/// "[1, 3, 224]".
std::string list_text(std::span<const std::int64_t> values);
/// The length of the valid UTF-8 sequence that starts `text`; 0 if there is none.
std::size_t utf8_length(std::string_view text);

/// Strings and numbers as they are; anything else through its `to_string`.
template <class T> void append_text(std::string& out, const T& part) {
    if constexpr (std::is_convertible_v<const T&, std::string_view> || std::is_same_v<T, char>)
        out += part;
    else if constexpr (std::is_floating_point_v<T>)
        out += number_text(part);
    else if constexpr (std::is_integral_v<T>)
        out += std::to_string(part);
    else
        out += to_string(part);
}

template <class... Parts> std::string cat(const Parts&... parts) {
    std::string out;
    (append_text(out, parts), ...);
    return out;
}

template <class Range, class Spell> std::string join(const Range& items, std::string_view separator, Spell spell) {
    std::string out;
    bool first = true;
    for (const auto& item : items) {
        if (!first)
            out += separator;
        first = false;
        append_text(out, spell(item));
    }
    return out;
}

template <class Range> std::string join(const Range& items, std::string_view separator = ", ") {
    return join(items, separator, [](const auto& item) { return cat(item); });
}

/// Throws `Kind` with the parts as its message.
template <class Kind = Error, class... Parts> [[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
    throw Kind(cat(parts...));
}

} // namespace reweave
