// What the editor shows of a name: its hover, in Markdown, and the signatures of a call.
#pragma once

#include "compiler/check/operators.hpp"
#include "tools/lsp/mentions.hpp"

namespace reweave::lsp {

struct Formal {
    /// As in "pads", and as in "pads: [int]".
    std::string name, label;
    std::string doc = {};
    /// Of an attribute: its type, and the strings that it may be.
    std::optional<core::Type> type = {};
    std::vector<std::string> choices = {};
    bool repeats = false;
};

struct Signature {
    std::string name;
    /// Inputs, then attributes.
    std::vector<Formal> formals = {};
    /// " -> int".
    std::string result = {};
    std::string doc = {};

    [[nodiscard]] std::string label() const;
};

/// Of the operator, class, pattern or function with this name. A built-in function may have several.
std::vector<Signature> signatures_of(const Mentions& mentions, const std::string& name);
/// The names of the functions that need no declaration.
std::vector<std::string> builtin_functions();
/// The attributes of the operator or class that the mention `owner` names; none for `nowhere`.
std::vector<Formal> attributes_of(const Mentions& mentions, std::size_t owner);
/// Each flag that a declaration of this kind takes, with its meaning.
std::vector<std::pair<std::string, std::string>> flags_of(std::string_view kind);
/// "tensor of f16 or f32".
std::string type_text(const compiler::Variable& variable);
/// Empty if there is nothing to tell.
std::string hover(const Mentions& mentions, std::size_t index);

struct CallHelp {
    std::vector<Signature> signatures;
    /// The signature that fits, and its formal that the cursor is at, if any.
    std::size_t signature = 0, formal = nowhere;
};
/// For the innermost call around `offset`.
CallHelp call_help(const Mentions& mentions, std::size_t offset);

} // namespace reweave::lsp
