#include "compiler/syntax/source.hpp"

#include "compiler/syntax/limits.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>

namespace reweave::compiler {
namespace {

using namespace std::string_view_literals;

void append_utf8(std::string& out, std::uint32_t code) {
    constexpr std::array leads{0x00U, 0xC0U, 0xE0U, 0xF0U};
    const unsigned rest = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    out += static_cast<char>(leads.at(rest) | (code >> (6 * rest)));
    for (unsigned i = rest; i-- > 0;)
        out += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

/// A lone surrogate comes out as invalid UTF-8, and is reported where it stands.
std::string from_utf16(std::string_view bytes, bool big_endian, const std::string& path) {
    if (bytes.size() % 2 != 0)
        fail(quote(path), " looks like UTF-16 text, but ends in the middle of a character");
    const auto unit = [&](std::size_t at) -> std::uint32_t {
        const std::uint32_t first = static_cast<unsigned char>(bytes[at]);
        const std::uint32_t second = static_cast<unsigned char>(bytes[at + 1]);
        return big_endian ? first << 8U | second : second << 8U | first;
    };
    std::string out;
    for (std::size_t at = 0; at < bytes.size(); at += 2) {
        std::uint32_t code = unit(at);
        if (code >> 10U == 0x36 && at + 2 < bytes.size() && unit(at + 2) >> 10U == 0x37) {
            at += 2;
            code = 0x10000 + ((code & 0x3FFU) << 10U | (unit(at) & 0x3FFU));
        }
        append_utf8(out, code);
    }
    return out;
}

/// A rule file begins with an ASCII character, so its zero bytes tell the encoding where no BOM does.
std::string to_utf8(std::string_view bytes, const std::string& path) {
    const bool long_enough = bytes.size() >= 4;
    if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv))
        fail(quote(path), " is UTF-32 text; save it as UTF-8");
    if (bytes.starts_with("\xFF\xFE") || (long_enough && bytes[0] != 0 && bytes[1] == 0 && bytes[3] == 0))
        return from_utf16(bytes, false, path);
    if (bytes.starts_with("\xFE\xFF") || (long_enough && bytes[0] == 0 && bytes[1] != 0 && bytes[2] == 0))
        return from_utf16(bytes, true, path);
    return std::string(bytes);
}

/// The length of the comment that starts `text`, or 0.
std::size_t comment_length(std::string_view text) {
    if (text.starts_with("//"))
        return std::min(text.find('\n'), text.size());
    if (text.starts_with("/*"))
        return std::min(text.find("*/", 2), text.size() - 2) + 2;
    return 0;
}

} // namespace

Source::Source(std::string path, std::string_view bytes) : path_(std::move(path)), line_starts_{0} {
    if (bytes.size() > limits::file_bytes)
        fail(quote(path_), " is larger than ", limits::file_bytes >> 20U, " MiB, the limit for a rule file");
    const std::string decoded = to_utf8(bytes, path_);
    text_.reserve(decoded.size());
    for (std::size_t at = decoded.starts_with("\xEF\xBB\xBF") ? 3 : 0; at < decoded.size(); ++at) {
        if (decoded[at] == '\r' && decoded[at + 1] == '\n')
            continue;
        text_ += decoded[at] == '\r' ? '\n' : decoded[at];
        if (text_.back() == '\n')
            line_starts_.push_back(text_.size());
    }
}

std::size_t Source::line_of(std::size_t offset) const {
    return std::upper_bound(line_starts_.begin(), line_starts_.end(), offset) - line_starts_.begin();
}

std::size_t Source::first_invalid() const {
    std::size_t at = 0;
    while (at < text_.size() && text_[at] != 0) {
        const std::size_t length = utf8_length(text().substr(at));
        if (length == 0)
            break;
        at += length;
    }
    return at;
}

std::string Span::location() const {
    return cat(source->path(), ':', source->line_of(begin));
}

std::string Span::summary(std::size_t width) const {
    const std::string_view all = text();
    std::string out;
    bool in_string = false, escaped = false;
    for (std::size_t at = 0; at < all.size(); ++at) {
        const char c = all[at];
        if (out.size() >= width && !is_continuation(c))
            return out + " …";
        const std::size_t comment = in_string || c != '/' ? 0 : comment_length(all.substr(at));
        if (comment > 0 || (!in_string && static_cast<unsigned char>(c) <= ' ')) {
            at += std::max<std::size_t>(comment, 1) - 1;
            if (!out.ends_with(' '))
                out += ' ';
            continue;
        }
        out += c;
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
    }
    return out;
}

} // namespace reweave::compiler
