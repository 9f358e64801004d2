// What may be typed at a place.
#pragma once

#include "tools/lsp/mentions.hpp"

namespace reweave::lsp {

struct Completion {
    /// Numbered as the protocol does.
    enum class Kind : std::uint8_t {
        function = 3,
        operation = 4,
        field = 5,
        variable = 6,
        op_class = 7,
        pattern = 8,
        module = 9,
        attribute = 10,
        keyword = 14,
        file = 17,
        choice = 20,
        param = 21,
        type = 25,
    };

    std::string label;
    Kind kind;
    std::string detail = {}, doc = {};
    /// After the label, as " = " is after an attribute.
    std::string suffix = {};
};

struct Completions {
    /// What is typed so far, which a completion takes the place of.
    Span replaced;
    /// The likeliest kinds first. The editor filters them.
    std::vector<Completion> items;
};

Completions complete(const Mentions& mentions, std::size_t offset);

} // namespace reweave::lsp
