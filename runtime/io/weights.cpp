#include "io/weights.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace reweave::io {
namespace {

constexpr std::size_t chunk_size = std::size_t{8} << 20U;

/// As a deleter, marks an owner whose pages come from a file. Dropping any others would lose data.
struct FileBacked {
    std::shared_ptr<const void> mapping;
    std::string path;
    struct stat status;
    void operator()(const void* /*start*/) { mapping.reset(); }
};

std::size_t page_size() {
    return static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
}

std::size_t misalignment(const std::byte* address, std::size_t alignment) {
    return reinterpret_cast<std::uintptr_t>(address) % alignment;
}

bool is_aligned(DType type, const MappedFile& data) {
    return misalignment(data.bytes.data(), std::max<std::size_t>(size_of(type), 1)) == 0;
}

bool is_regular_file(const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode);
}

/// With its last slash; empty for a bare name.
std::string folder_of(const std::string& path) {
    return path.substr(0, path.rfind('/') + 1);
}

bool is_inside(const std::string& path, const std::string& folder) {
    const std::string real = real_path(folder + ".");
    return cat(path, '/').starts_with(real.ends_with('/') ? real : real + '/');
}

/// Advises on the whole pages within `bytes`. It is only advice, so failure does not matter.
void advise(std::span<const std::byte> bytes, int advice) {
    const std::size_t page = page_size();
    const std::size_t skip = (page - misalignment(bytes.data(), page)) % page;
    if (bytes.size() >= skip + page)
        ::madvise(const_cast<std::byte*>(bytes.data()) + skip, (bytes.size() - skip) / page * page, advice);
}

template <class Consume> void stream(const MappedFile& data, Consume consume) {
    for (std::size_t at = 0; at < data.bytes.size(); at += chunk_size) {
        const auto chunk = data.bytes.subspan(at, std::min(chunk_size, data.bytes.size() - at));
        consume(at, chunk);
        // Reading a page also maps its neighbours, some of which the last round gave back.
        const std::size_t behind = std::min(at, chunk_size);
        release_pages({data.bytes.subspan(at - behind, behind + chunk.size()), data.owner});
    }
}

/// An aligned copy in a file that has no name, so that it takes no memory until it is read.
MappedFile spill(const MappedFile& data) {
    const char* folder = std::getenv("TMPDIR");
    const std::string path = cat(folder != nullptr && *folder != 0 ? folder : "/tmp", "/reweave-XXXXXX");
    std::string name = path;
    const int descriptor = ::mkstemp(name.data());
    if (descriptor < 0)
        fail("cannot make the temporary file ", quote(path));
    ::close(descriptor);
    const std::unique_ptr<const char, int (*)(const char*)> removal(name.c_str(), ::unlink);
    AtomicFile file(name);
    stream(data, [&](std::size_t, std::span<const std::byte> chunk) { file.write(chunk); });
    file.commit();
    return map_weights(name);
}

} // namespace

void require_contents(const MappedFile& file, const std::string& path) {
    const std::string_view text(reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size());
    if (text.size() <= 1024 && text.starts_with("version https://git-lfs."))
        fail(quote(path), " is a Git LFS pointer, not the file itself; `git lfs pull` fetches that");
}

MappedFile map_weights(const std::string& path) {
    MappedFile file = map_file(path);
    require_contents(file, path);
    struct stat status{};
    if (!file.bytes.empty() && misalignment(file.bytes.data(), page_size()) == 0 &&
        ::stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode))
        file.owner = std::shared_ptr<const void>(file.bytes.data(), FileBacked{file.owner, real_path(path), status});
    return file;
}

void require_intact(const std::shared_ptr<const void>& owner) {
    const auto* source = std::get_deleter<FileBacked>(owner);
    struct stat now{};
    if (source == nullptr || ::stat(source->path.c_str(), &now) != 0)
        return;
    const struct stat& then = source->status;
    if (now.st_dev == then.st_dev && now.st_ino == then.st_ino &&
        (now.st_size != then.st_size || now.st_mtim.tv_sec != then.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != then.st_mtim.tv_nsec))
        fail(quote(source->path),
             " has been overwritten since the model was loaded from it, so its weights are lost; load it again");
}

bool is_mapped(const std::shared_ptr<const void>& owner) {
    return std::get_deleter<FileBacked>(owner) != nullptr;
}

void release_pages(const MappedFile& data) {
    if (is_mapped(data.owner))
        advise(data.bytes, MADV_DONTNEED);
}

Tensor adopt(DType type, Tensor::Dims shape, const MappedFile& data) {
    const bool is_bool = type == DType::boolean;
    if (data.owner && data.bytes.size() >= 4096 && is_aligned(type, data) && !is_bool)
        return Tensor::borrow(type, std::move(shape), data.bytes, data.owner);
    Tensor copy = Tensor::zeros(DType::u8, {static_cast<std::int64_t>(data.bytes.size())});
    stream(data, [&](std::size_t at, std::span<const std::byte> chunk) {
        std::memcpy(&copy.mutable_bytes()[at], chunk.data(), chunk.size());
    });
    if (is_bool) // C++ allows only 0 and 1
        for (std::uint8_t& element : copy.mutable_data<std::uint8_t>())
            element = element != 0 ? 1 : 0;
    return Tensor::borrow(type, std::move(shape), copy.bytes(), copy.owner());
}

void write_data(AtomicFile& file, const Tensor& tensor) {
    stream({tensor.bytes(), tensor.owner()}, [&](std::size_t, std::span<const std::byte> chunk) { file.write(chunk); });
}

std::string real_path(const std::string& path) {
    const std::unique_ptr<char, void (*)(void*)> real(::realpath(path.c_str(), nullptr), std::free);
    return real ? real.get() : "";
}

const MappedFile& DataFiles::open(const std::string& location) {
    if (model_path_.empty())
        fail("its external data ", quote(location), " can be read only for a model that is loaded from a file");
    if (const auto known = locations_.find(location); known != locations_.end())
        return known->second;
    const std::string folder = folder_of(model_path_), target = real_path(model_path_);
    const std::string store = target.empty() ? folder : folder_of(target);
    const bool climbs = location.starts_with('/') || cat('/', location, '/').find("/../") != std::string::npos;
    std::string path;
    for (const std::string& start : {folder, store})
        if (path.empty() && !climbs && location.find('\0') == std::string::npos)
            path = real_path(start + location);
    if (climbs || (!path.empty() && !is_inside(path, folder) && !is_inside(path, store)))
        fail("the external data ", quote(location), " is outside the model's folder");
    if (!is_regular_file(path))
        fail("the external data file ", quote(folder + location), " is missing");
    auto at = files_.find(path);
    if (at == files_.end())
        at = files_.emplace(path, map_weights(path)).first;
    return locations_.emplace(location, at->second).first->second;
}

Tensor DataFiles::read(DType type, Tensor::Dims shape, const std::string& location, std::size_t offset,
                       std::size_t length) {
    const MappedFile& file = open(location);
    if (offset > file.bytes.size() || length > file.bytes.size() - offset)
        fail("the external data file ", quote(location), " is truncated: it has ", file.bytes.size(),
             " bytes, and the tensor takes ", length, " from offset ", offset);
    MappedFile data{file.bytes.subspan(offset, length), file.owner};
    if (!is_aligned(type, data)) {
        constexpr std::size_t memory_budget = std::size_t{256} << 20U;
        misaligned_bytes_ += length;
        if (misaligned_bytes_ > memory_budget && length >= chunk_size / 32)
            data = spill(data);
    }
    return adopt(type, std::move(shape), data);
}

std::vector<std::string> DataFiles::paths() const {
    std::vector<std::string> paths;
    paths.reserve(files_.size());
    for (const auto& entry : files_)
        paths.push_back(entry.first);
    return paths;
}

} // namespace reweave::io
