#include "jit/code_cache.hpp"

#include "support/file.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cstdlib>
#include <dirent.h>
#include <sys/stat.h>
#include <tuple>
#include <unistd.h>
#include <vector>

namespace reweave::jit {
namespace {

constexpr std::string_view extension = ".kernel";
constexpr std::int64_t most_bytes = std::int64_t{512} << 20U;

std::string header(std::string_view key, std::string_view object) {
    return cat(key.size(), " ", hash_text(object), "\n");
}

void make_folders(const std::string& path) {
    for (std::size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1))
        mkdir(path.substr(0, end).c_str(), 0700);
    mkdir(path.c_str(), 0700);
}

} // namespace

CodeCache::CodeCache() : folder_(cache_folder()) {}

std::string CodeCache::path_of(std::string_view key) const {
    return cat(folder_, "/", hash_text(key), extension);
}

std::optional<std::string> CodeCache::find(std::string_view key) const {
    const std::string path = path_of(key);
    struct stat status{};
    // Another user's file is not code to be trusted.
    if (folder_.empty() || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_uid != geteuid())
        return std::nullopt;
    try {
        const std::string contents = read_file(path);
        const std::size_t start = contents.find('\n') + 1;
        if (std::string_view(contents).substr(start, key.size()) != key)
            return std::nullopt;
        std::string object = contents.substr(start + key.size());
        return contents.starts_with(header(key, object)) ? std::optional(std::move(object)) : std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
}

// Not an `AtomicFile`, which waits for the disk: the checksum makes that needless.
void CodeCache::store(std::string_view key, std::string_view object) const {
    if (folder_.empty())
        return;
    make_folders(folder_);
    std::string temporary = folder_ + "/partial.XXXXXX";
    const int file = mkstemp(temporary.data());
    if (file < 0)
        return;
    const std::string contents = cat(header(key, object), key, object);
    const bool written = write(file, contents.data(), contents.size()) == static_cast<ssize_t>(contents.size());
    if (close(file) != 0 || !written || rename(temporary.c_str(), path_of(key).c_str()) != 0)
        unlink(temporary.c_str());
    if (hash_text(key) % 128 == 0)
        trim();
}

/// Removes the oldest files beyond the limit.
void CodeCache::trim() const {
    DIR* folder = opendir(folder_.c_str());
    if (folder == nullptr)
        return;
    std::vector<std::tuple<std::int64_t, std::int64_t, std::string>> files;
    while (const dirent* entry = readdir(folder)) {
        const std::string path = cat(folder_, "/", static_cast<const char*>(entry->d_name));
        if (struct stat status{}; path.ends_with(extension) && stat(path.c_str(), &status) == 0)
            files.emplace_back(-status.st_mtime, status.st_size, path);
    }
    closedir(folder);
    std::sort(files.begin(), files.end());
    std::int64_t total = 0;
    for (const auto& [age, size, path] : files) {
        total += size;
        if (total > most_bytes)
            unlink(path.c_str());
    }
}

} // namespace reweave::jit
