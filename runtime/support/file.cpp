#include "support/file.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <mutex>
#include <sys/mman.h>
#include <sys/stat.h>
#include <system_error>
#include <unistd.h>

namespace reweave {
namespace {

[[noreturn]] void fail_on(std::string_view action, const std::string& path, int code = errno) {
    fail("cannot ", action, ' ', quote(path), ": ", std::generic_category().message(code));
}

class Reader {
  public:
    explicit Reader(const std::string& path) : path_(path), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
        if (descriptor_ < 0)
            fail_on("read", path);
    }
    ~Reader() { ::close(descriptor_); }
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;

    [[nodiscard]] int descriptor() const { return descriptor_; }

    [[nodiscard]] std::string rest(std::size_t limit) const {
        std::string contents;
        std::array<char, 65536> buffer{};
        while (contents.size() <= limit) {
            const ssize_t count = ::read(descriptor_, buffer.data(), buffer.size());
            if (count == 0)
                return contents;
            if (count > 0)
                contents.append(buffer.data(), static_cast<std::size_t>(count));
            else if (errno != EINTR)
                fail_on("read", path_);
        }
        fail(quote(path_), " is larger than the limit of ", size_text(static_cast<double>(limit)));
    }

  private:
    std::string path_;
    int descriptor_;
};

/// Puts off the signals that would end the process. Those that it handles or ignores are left alone.
class HeldSignals {
  public:
    HeldSignals() {
        const std::scoped_lock guard(lock);
        if (holders++ == 0)
            swap_handler(SIG_DFL, note);
    }
    ~HeldSignals() {
        const std::scoped_lock guard(lock);
        if (--holders > 0)
            return;
        swap_handler(note, SIG_DFL);
        if (const int number = pending.exchange(0))
            ::kill(::getpid(), number);
    }
    HeldSignals(const HeldSignals&) = delete;
    HeldSignals& operator=(const HeldSignals&) = delete;

    static bool any_pending() { return pending != 0; }

  private:
    static void note(int number) { pending = number; }

    static void swap_handler(void (*from)(int), void (*to)(int)) {
        for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
            struct sigaction action{};
            if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == from) {
                action.sa_handler = to;
                ::sigaction(number, &action, nullptr);
            }
        }
    }

    // Dispositions belong to the process, so this state does too.
    static inline std::mutex lock;
    static inline int holders = 0;
    static inline std::atomic<int> pending = 0;
};

} // namespace

std::string read_file(const std::string& path, std::size_t limit) {
    return Reader(path).rest(limit);
}

MappedFile map_file(const std::string& path) {
    const Reader reader(path);
    struct stat status{};
    if (::fstat(reader.descriptor(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) {
        auto text = std::make_shared<const std::string>(reader.rest(std::size_t{1} << 31U));
        return {std::as_bytes(std::span(*text)), text};
    }
    const auto size = static_cast<std::size_t>(status.st_size);
    void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, reader.descriptor(), 0);
    if (start == MAP_FAILED)
        fail_on("map", path);
    return {{static_cast<const std::byte*>(start), size},
            std::shared_ptr<void>(start, [size](void* at) { ::munmap(at, size); })};
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)), target_(path_) {
    struct stat old{};
    const bool exists = ::stat(path_.c_str(), &old) == 0;
    if (exists && !S_ISREG(old.st_mode)) { // renaming would replace the device or pipe itself
        descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    } else {
        signals_ = std::make_shared<const HeldSignals>();
        // Write through a symbolic link, not over it.
        const std::unique_ptr<char, void (*)(void*)> real(::realpath(path_.c_str(), nullptr), std::free);
        if (real)
            target_ = real.get();
        for (int attempt = 0; attempt < 1000 && descriptor_ < 0; ++attempt) {
            temporary_ = cat(target_, '.', ::getpid(), '-', attempt, ".tmp");
            descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
            if (descriptor_ < 0 && errno != EEXIST)
                break;
        }
        if (exists && descriptor_ >= 0)
            ::fchmod(descriptor_, old.st_mode & 0777U);
    }
    if (descriptor_ < 0)
        fail_on("write", path_);
}

AtomicFile::~AtomicFile() {
    if (descriptor_ >= 0)
        ::close(descriptor_);
    if (!temporary_.empty())
        ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::span<const std::byte> bytes) {
    size_ += bytes.size();
    while (!bytes.empty()) {
        if (HeldSignals::any_pending())
            fail_on("write", path_, EINTR);
        const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
        if (count >= 0)
            bytes = bytes.subspan(static_cast<std::size_t>(count));
        else if (errno != EINTR)
            fail_on("write", path_);
    }
}

void AtomicFile::commit() {
    const int closed = ::close(descriptor_);
    descriptor_ = -1;
    if (closed != 0 || (!temporary_.empty() && std::rename(temporary_.c_str(), target_.c_str()) != 0))
        fail_on("write", path_);
    temporary_.clear();
}

std::string cache_folder() {
    if (const char* chosen = std::getenv("REWEAVE_CACHE_DIR"))
        return chosen;
    if (const char* base = std::getenv("XDG_CACHE_HOME"); base != nullptr && base[0] == '/')
        return cat(base, "/reweave");
    const char* home = std::getenv("HOME");
    return home != nullptr ? cat(home, "/.cache/reweave") : "";
}

bool has_extension(std::string_view path, std::string_view extension) {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; };
    return path.size() >= extension.size() &&
           std::ranges::equal(path.substr(path.size() - extension.size()), extension, {}, lower);
}

void write_file(const std::string& path, std::string_view contents) {
    AtomicFile file(path);
    file.write(contents);
    file.commit();
}

} // namespace reweave
