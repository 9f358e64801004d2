#include "tools/lsp/channel.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <poll.h>
#include <unistd.h>

namespace reweave::lsp {
namespace {

constexpr std::size_t longest_header = 4096, longest_body = std::size_t{256} << 20U;

std::size_t content_length(std::string header) {
    constexpr std::string_view key = "content-length:";
    std::ranges::transform(header, header.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
    const std::size_t at = header.find(key);
    const std::size_t start = at == std::string::npos ? at : header.find_first_not_of(' ', at + key.size());
    std::size_t length = 0;
    if (start == std::string::npos ||
        std::from_chars(&header[start], header.data() + header.size(), length).ec != std::errc() ||
        length > longest_body)
        fail("a message needs a Content-Length of at most ", longest_body >> 20U, " MiB");
    return length;
}

} // namespace

bool Channel::read_more() {
    std::array<char, 1U << 16U> block{};
    ssize_t count = 0;
    while ((count = ::read(input_, block.data(), block.size())) < 0 && errno == EINTR) {
    }
    buffer_.append(block.data(), std::max<ssize_t>(count, 0));
    return count > 0;
}

std::optional<std::string> Channel::receive() {
    constexpr std::string_view gap = "\r\n\r\n";
    while (buffer_.find(gap) == std::string::npos) {
        if (buffer_.size() > longest_header)
            fail("the input is not the Language Server Protocol; an editor starts this command");
        if (!read_more())
            return std::nullopt;
    }
    const std::size_t start = buffer_.find(gap) + gap.size(), length = content_length(buffer_.substr(0, start));
    while (buffer_.size() < start + length)
        if (!read_more())
            return std::nullopt;
    std::string body = buffer_.substr(start, length);
    buffer_.erase(0, start + length);
    return body;
}

bool Channel::has_more() const {
    pollfd wanted{input_, POLLIN, 0};
    return !buffer_.empty() || ::poll(&wanted, 1, 0) > 0;
}

void Channel::send(std::string_view body) {
    const std::string message = cat("Content-Length: ", body.size(), "\r\n\r\n", body);
    const std::scoped_lock guard(lock_);
    for (std::size_t done = 0; done < message.size();) {
        const ssize_t count = ::write(output_, &message[done], message.size() - done);
        if (count < 0 && errno != EINTR)
            return;
        done += std::max<ssize_t>(count, 0);
    }
}

} // namespace reweave::lsp
