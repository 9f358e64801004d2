#include "tools/lsp/workspace.hpp"

#include "compiler/syntax/shipped.hpp"
#include "support/file.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <filesystem>

namespace reweave::lsp {
namespace {

namespace fs = std::filesystem;

/// Of the entries of a folder and those below it, only so many are looked at.
constexpr std::size_t most_entries = 100'000;

std::string uri_of_path(const std::string& path) {
    constexpr std::string_view digits = "0123456789ABCDEF";
    std::string out = "file://";
    for (const char c : fs::absolute(path).lexically_normal().string()) {
        const auto byte = static_cast<unsigned char>(c);
        if (std::isalnum(byte) != 0 || std::string_view("/-._~").find(c) != std::string_view::npos)
            out += c;
        else
            out += cat('%', digits[byte / 16], digits[byte % 16]);
    }
    return out;
}

/// Named by its contents, so that two versions of Reweave do not share one.
const fs::path& shipped_folder() {
    static const fs::path folder = [] {
        std::uint64_t hash = 0;
        for (const compiler::ShippedFile& file : compiler::shipped_files())
            hash = mix(hash, hash_text(file.text));
        const std::string cache = cache_folder();
        return fs::path(compiler::file_identity(cache.empty() ? fs::temp_directory_path().string() : cache)) /
               cat("reweave-rules-", hash);
    }();
    return folder;
}

/// "standard/common.rules" in that folder, for "std.standard.common".
fs::path shipped_path(std::string_view name) {
    std::string relative(name.substr(name.find('.') + 1));
    std::ranges::replace(relative, '.', '/');
    return shipped_folder() / (relative + ".rules");
}

bool is_embedded(const compiler::Source& source) {
    return source.path().starts_with("std.") && !source.path().ends_with(".rules");
}

/// All of them, since they import each other.
void write_shipped_files() {
    for (const compiler::ShippedFile& file : compiler::shipped_files()) {
        const fs::path path = shipped_path(file.name);
        if (fs::exists(path))
            continue;
        fs::create_directories(path.parent_path());
        write_file(path, file.text);
        fs::permissions(path, fs::perms::owner_write | fs::perms::group_write, fs::perm_options::remove);
    }
}

void add_rule_files(const std::string& folder, std::set<std::string>& paths) {
    std::error_code error;
    fs::recursive_directory_iterator at(folder, fs::directory_options::skip_permission_denied, error);
    for (std::size_t count = 0; !error && at != fs::recursive_directory_iterator() && count < most_entries;
         at.increment(error), ++count) {
        std::error_code ignored;
        if (at->path().filename().string().starts_with('.'))
            at.disable_recursion_pending();
        else if (has_extension(at->path().native(), ".rules") && at->is_regular_file(ignored))
            paths.insert(compiler::file_identity(at->path()));
    }
}

} // namespace

std::string path_of_uri(std::string_view uri) {
    if (!uri.starts_with("file:"))
        return std::string(uri);
    uri.remove_prefix(std::min(uri.find('/', uri.starts_with("file://") ? 7 : 5), uri.size()));
    std::string path;
    for (std::size_t at = 0; at < uri.size(); ++at) {
        unsigned byte = 0;
        const bool is_escape = uri[at] == '%' && at + 2 < uri.size() &&
                               std::from_chars(&uri[at + 1], &uri[at + 2] + 1, byte, 16).ptr == &uri[at + 2] + 1;
        path += is_escape ? static_cast<char>(byte) : uri[at];
        at += is_escape ? 2 : 0;
    }
    return path;
}

void Workspace::update(const std::string& uri, std::string text, std::int64_t version) {
    const Document& document = documents[uri] = {uri, path_of_uri(uri), std::move(text), version};
    const std::string identity = compiler::file_identity(document.path);
    unsaved[identity] = document.text;
    forget_importers(identity);
}

void Workspace::close(const std::string& uri) {
    const std::string identity = compiler::file_identity(path_of_uri(uri));
    documents.erase(uri);
    unsaved.erase(identity);
    forget_importers(identity);
}

/// A file with errors is among them, since one of those may be that it found no such file.
void Workspace::forget_importers(const std::string& identity) {
    const auto is_it = [&](const compiler::File& file) {
        return !file.shipped && identity_of(file.source) == identity;
    };
    for (auto& [uri, document] : documents)
        if (document.snapshot && (document.snapshot->analysis.diagnostics.error_count() > 0 ||
                                  std::ranges::any_of(document.snapshot->analysis.unit.files, is_it))) {
            document.snapshot = nullptr;
            document.is_stale = true;
        }
}

void Workspace::forget_all() {
    for (auto& [uri, document] : documents) {
        document.snapshot = nullptr;
        document.is_stale = true;
    }
}

Document& Workspace::document(const std::string& uri) {
    const auto found = documents.find(uri);
    if (found == documents.end())
        fail(quote(uri), " is not open");
    return found->second;
}

std::shared_ptr<Snapshot> Workspace::snapshot(Document& document) {
    if (!document.snapshot)
        document.snapshot = std::make_shared<Snapshot>(document.text, document.path, unsaved);
    return document.snapshot;
}

std::vector<std::shared_ptr<Snapshot>> Workspace::files_with(std::string_view word, const Snapshot& from) {
    std::set<std::string> paths;
    for (const std::string& folder : folders)
        add_rule_files(folder, paths);
    for (const compiler::File& file : from.analysis.unit.files)
        if (!file.shipped)
            paths.insert(identity_of(file.source));
    std::vector<std::shared_ptr<Snapshot>> found;
    for (auto& [uri, document] : documents) {
        paths.erase(compiler::file_identity(document.path));
        if (document.text.find(word) != std::string::npos)
            found.push_back(snapshot(document));
    }
    for (const std::string& path : paths) {
        try {
            const compiler::Source source(path, compiler::read_rule_file(path));
            if (source.text().find(word) != std::string_view::npos)
                found.push_back(std::make_shared<Snapshot>(source.text(), path, unsaved));
        } catch (const Error&) {
            continue; // no program can import what cannot be read
        }
    }
    return found;
}

std::string Workspace::identity_of(const compiler::Source& source) {
    return is_embedded(source) ? shipped_path(source.path()).string() : compiler::file_identity(source.path());
}

bool Workspace::is_shipped(const compiler::Source& source) {
    return identity_of(source).starts_with(shipped_folder().string());
}

std::string Workspace::uri_of(const compiler::Source& source) {
    if (is_embedded(source))
        write_shipped_files();
    const std::string identity = identity_of(source);
    for (const auto& [uri, document] : documents)
        if (document.path == source.path() || compiler::file_identity(document.path) == identity)
            return uri;
    return uri_of_path(is_embedded(source) ? identity : source.path());
}

} // namespace reweave::lsp
