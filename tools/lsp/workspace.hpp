// The files that the editor has open, and those around them on disk.
#pragma once

#include "tools/lsp/mentions.hpp"

#include <memory>

namespace reweave::lsp {

/// One text, checked.
class Snapshot {
  public:
    Snapshot(std::string_view text, const std::string& path, const compiler::Unsaved& unsaved)
        : analysis(text, path, unsaved) {}

    [[nodiscard]] const compiler::Source& source() const { return analysis.unit.files.front().source; }
    /// Made on first use, since diagnostics do without.
    const Mentions& mentions() { return mentions_ ? *mentions_ : mentions_.emplace(analysis); }

    const compiler::Analysis analysis;

  private:
    std::optional<Mentions> mentions_;
};

struct Document {
    std::string uri, path, text;
    std::int64_t version = 0;
    /// The editor has not yet been told of its faults.
    bool is_stale = true;
    /// Null until it is needed.
    std::shared_ptr<Snapshot> snapshot = {};
};

class Workspace {
  public:
    /// Opens or changes a document.
    void update(const std::string& uri, std::string text, std::int64_t version);
    void close(const std::string& uri);
    /// After files have changed on disk.
    void forget_all();

    /// Throws `Error` if it is not open.
    Document& document(const std::string& uri);
    /// Throws `Error` if its text is too large.
    std::shared_ptr<Snapshot> snapshot(Document& document);
    /// Each file that holds `word`: the open ones, those below the folders, and those that `from` imports.
    std::vector<std::shared_ptr<Snapshot>> files_with(std::string_view word, const Snapshot& from);

    /// The editor's own spelling, for an open file. A shipped one is first written to the cache folder.
    std::string uri_of(const compiler::Source& source);
    /// Whether it is shipped, or a copy of one that is.
    [[nodiscard]] static bool is_shipped(const compiler::Source& source);
    /// The same for all names of one file.
    [[nodiscard]] static std::string identity_of(const compiler::Source& source);

    std::vector<std::string> folders;
    std::map<std::string, Document> documents;
    compiler::Unsaved unsaved;

  private:
    void forget_importers(const std::string& identity);
};

/// What is no `file:` URI, as that of an untitled buffer, serves as its own path.
std::string path_of_uri(std::string_view uri);

} // namespace reweave::lsp
