// A file's diagnostics as its editor shows them, and the edits that their hints suggest.
#pragma once

#include "tools/lsp/workspace.hpp"

namespace reweave::lsp {

struct Fix {
    std::string title;
    Span span;
    std::string text;
};

struct Fault {
    /// In the file itself: for an error of an imported file, at the import.
    Span span;
    bool is_error;
    std::string message;
    /// Where that error is.
    std::optional<Span> origin = {};
    std::optional<Fix> fix = {};
};

std::vector<Fault> faults_of(const Snapshot& snapshot);

} // namespace reweave::lsp
