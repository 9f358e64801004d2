// The slow questions about a file: what its rules match in the model that it names, and whether one is right.
// They work on a copy of the text, so another thread can answer them while the author types on.
#pragma once

#include "graph/model.hpp"
#include "tools/lsp/workspace.hpp"

#include <filesystem>

namespace reweave::lsp {

struct Draft {
    std::string path, text;
    compiler::Unsaved unsaved;
};

/// A line to show above the bytes from `begin` to `end` of the draft's `Source`.
struct Remark {
    std::size_t begin, end;
    std::string text;
};

/// The first comment `// model: PATH`, with the path as its text.
std::optional<Remark> model_comment(const Mentions& mentions);

/// Keeps the last model, until its file changes.
class MatchCounter {
  public:
    /// One for the comment, and one for each rule and each pattern without parameters that has no error.
    std::vector<Remark> remarks(const Draft& draft);

  private:
    ir::Model& load(const std::filesystem::path& path);

    std::optional<ir::Model> model_;
    std::tuple<std::filesystem::path, std::filesystem::file_time_type, std::uintmax_t> stamp_;
};

struct Judgement {
    bool passed;
    /// As `reweave verify` has them.
    std::string verdict, summary, details;
};

/// Other declarations may have errors. Throws `Error` if this one has, or needs one that has.
Judgement verify_rule(const Draft& draft, const std::string& name);

} // namespace reweave::lsp
