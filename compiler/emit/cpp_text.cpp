#include "compiler/emit/cpp_text.hpp"

#include "support/text.hpp"

#include <algorithm>

namespace reweave::compiler {
namespace {

/// Keywords, macros of the standard headers and of common compilers, and the namespaces in use.
constexpr std::string_view reserved =
    " alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char16_t char32_t char8_t "
    "class"
    " co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue contract_assert"
    " decltype default delete do double dynamic_cast else enum errno explicit export extern false float for friend goto"
    " i386 if inline int linux long main major minor mutable namespace new noexcept not not_eq nullptr offsetof "
    "operator"
    " or or_eq private protected public register reinterpret_cast requires return reweave short signed sizeof static"
    " static_assert static_cast std stderr stdin stdout struct switch template this thread_local throw true try typedef"
    " typeid typename typeof union unix unsigned using virtual void volatile wchar_t while xor xor_eq"
    " BUFSIZ DOMAIN EDOM EOF ERANGE FILE INFINITY NAN NDEBUG NULL OVERFLOW UNDERFLOW WEOF ";

/// Between spaces; list_global_names.py writes them.
constexpr std::string_view global_names =
#include "compiler/emit/global_names.inc"
    ;

bool is_alphanumeric(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

/// Those that make source code display in another order than it has.
bool is_bidirectional_control(std::string_view character) {
    return (character >= "\xE2\x80\xAA" && character <= "\xE2\x80\xAE") ||
           (character >= "\xE2\x81\xA6" && character <= "\xE2\x81\xA9");
}

} // namespace

std::string string_literal(std::string_view text) {
    std::string out = "\"";
    for (const char c : text) {
        const auto byte = static_cast<unsigned char>(c);
        if (c == '"' || c == '\\' || (c == '?' && out.back() == '?')) // two question marks may start a trigraph
            out += {'\\', c};
        else if (byte >= 0x20 && byte < 0x7F)
            out += c;
        else
            out += cat('\\', byte >> 6U, byte >> 3U & 7U, byte & 7U);
    }
    return out + '"';
}

std::string bytes_literal(std::string_view bytes) {
    constexpr std::size_t line = 32;
    std::string out = "{\"\"";
    for (std::size_t at = 0; at < bytes.size(); at += line)
        out += "\n        " + string_literal(bytes.substr(at, line));
    return cat(out, ", ", bytes.size(), '}');
}

std::string comment(std::string_view text, std::string_view prefix) {
    std::string out;
    while (!text.empty()) {
        std::string line;
        while (!text.empty() && text[0] != '\n') {
            const std::string_view character = text.substr(0, std::max<std::size_t>(1, utf8_length(text)));
            const bool plain = utf8_length(text) > 0 && static_cast<unsigned char>(text[0]) >= 0x20 &&
                               !is_bidirectional_control(character);
            line += plain ? character : " ";
            text.remove_prefix(character.size());
        }
        text.remove_prefix(std::min<std::size_t>(1, text.size()));
        line.erase(line.find_last_not_of(' ') + 1);
        // A backslash at the end, or its trigraph, would make the next line part of the comment.
        out +=
            cat(prefix, line.empty() ? "" : " ", line, line.ends_with('\\') || line.ends_with("?\?/") ? " .\n" : "\n");
    }
    return out;
}

std::string identifier(std::string_view name) {
    std::string out;
    for (const char c : name)
        if (is_alphanumeric(c) || !out.ends_with('_')) // two underscores are reserved
            out += is_alphanumeric(c) ? c : '_';
    if (out.empty() || out[0] == '_' || (out[0] >= '0' && out[0] <= '9'))
        out.insert(0, "n");
    return reserved.find(cat(' ', out, ' ')) == std::string_view::npos ? out : out + '_';
}

std::string global_identifier(std::string_view name) {
    const std::string out = identifier(name);
    return global_names.find(cat(' ', out, ' ')) == std::string_view::npos ? out : out + '_';
}

} // namespace reweave::compiler
