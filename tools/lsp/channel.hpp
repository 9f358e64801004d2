// JSON-RPC messages on two file descriptors, each after a header that gives its length.
#pragma once

#include <mutex>
#include <optional>
#include <string>

namespace reweave::lsp {

class Channel {
  public:
    Channel(int input, int output) : input_(input), output_(output) {}

    /// Nothing at the end of the input. Throws `Error` for a header after which no message can be found.
    std::optional<std::string> receive();
    /// Whether more input is there to be read at once.
    [[nodiscard]] bool has_more() const;
    /// From any thread. If the editor has gone, the input ends too, so a failure is ignored.
    void send(std::string_view body);

  private:
    bool read_more();

    int input_, output_;
    std::string buffer_;
    std::mutex lock_;
};

} // namespace reweave::lsp
