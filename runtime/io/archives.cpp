#include "io/archives.hpp"

#include "io/npy.hpp"
#include "io/weights.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#define ZLIB_CONST
#include <zlib.h>

namespace reweave::io {
namespace {

using Bytes = std::span<const std::byte>;

Bytes part(Bytes bytes, std::uint64_t at, std::uint64_t size) {
    if (at > bytes.size() || size > bytes.size() - at)
        fail("it is cut short");
    return bytes.subspan(at, size);
}

/// Little-endian.
std::uint64_t number(Bytes bytes, std::uint64_t at, std::uint64_t size) {
    const Bytes field = part(bytes, at, size);
    std::uint64_t value = 0;
    for (auto byte = field.rbegin(); byte != field.rend(); ++byte)
        value = value << 8U | std::to_integer<std::uint64_t>(*byte);
    return value;
}

std::string_view text_of(Bytes bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

DType safetensors_type(const std::string& name) {
    constexpr std::array<std::pair<std::string_view, DType>, 13> types{{{"F64", DType::f64},
                                                                        {"F32", DType::f32},
                                                                        {"F16", DType::f16},
                                                                        {"BF16", DType::bf16},
                                                                        {"I64", DType::i64},
                                                                        {"I32", DType::i32},
                                                                        {"I16", DType::i16},
                                                                        {"I8", DType::i8},
                                                                        {"U64", DType::u64},
                                                                        {"U32", DType::u32},
                                                                        {"U16", DType::u16},
                                                                        {"U8", DType::u8},
                                                                        {"BOOL", DType::boolean}}};
    for (const auto& [spelling, type] : types)
        if (spelling == name)
            return type;
    fail("the element type ", quote(name), " is unsupported");
}

NamedTensors read_safetensors(Bytes file) {
    const std::uint64_t length = number(file, 0, 8);
    if (file.size() < 9 || text_of(file)[8] != '{')
        fail("it is not a safetensors file");
    const nlohmann::json header = nlohmann::json::parse(text_of(part(file, 8, length)));
    const Bytes data = file.subspan(8 + length);
    NamedTensors tensors;
    std::uint64_t total = 0;
    for (const auto& [name, entry] : header.items()) {
        if (name == "__metadata__")
            continue;
        const DType type = safetensors_type(entry.at("dtype"));
        const auto shape = entry.at("shape").get<Tensor::Dims>();
        const auto [begin, end] = entry.at("data_offsets").get<std::array<std::uint64_t, 2>>();
        const Bytes bytes = part(data, begin, end - begin);
        total += bytes.size();
        if (bytes.size() % size_of(type) != 0 || bytes.size() / size_of(type) != element_count(shape) ||
            total > data.size())
            fail("the bytes of ", quote(name), " do not fit its shape, or overlap another's");
        tensors.emplace(name, Tensor::copy(type, shape, bytes));
    }
    return tensors;
}

/// Memory grows with what the data gives, not with the size that it claims.
std::vector<std::byte> inflated(Bytes packed, std::uint64_t size) {
    constexpr std::size_t step = std::size_t{1} << 20U;
    z_stream stream{};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        throw std::bad_alloc();
    const std::unique_ptr<z_stream, decltype(&inflateEnd)> closer(&stream, inflateEnd);
    std::vector<std::byte> out;
    int status = Z_OK;
    while (status == Z_OK && stream.total_out <= size) {
        const std::size_t room = std::min<std::uint64_t>(step - 1, size - stream.total_out) + 1;
        out.resize(stream.total_out + room);
        stream.next_in = reinterpret_cast<const Bytef*>(packed.data()) + stream.total_in;
        stream.avail_in = static_cast<uInt>(std::min(step, packed.size() - stream.total_in));
        stream.next_out = reinterpret_cast<Bytef*>(out.data()) + stream.total_out;
        stream.avail_out = static_cast<uInt>(room);
        status = inflate(&stream, Z_NO_FLUSH);
    }
    if (status != Z_STREAM_END || stream.total_out != size)
        fail("its compressed data is damaged");
    out.resize(size);
    return out;
}

/// The entries of a zip file's central directory.
Bytes zip_directory(Bytes file) {
    const std::size_t end = text_of(file).rfind("PK\x05\x06");
    if (end == std::string_view::npos)
        fail("it is not a zip file, or is cut short");
    constexpr std::size_t locator = 20;
    if (end < locator || !text_of(file).substr(end - locator).starts_with("PK\x06\x07"))
        return part(file, number(file, end + 16, 4), number(file, end + 12, 4));
    const Bytes wide = part(file, number(file, end - locator + 8, 8), 56);
    return part(file, number(wide, 48, 8), number(wide, 40, 8));
}

/// The size, the packed size and the offset of an entry. Those that overflow 32 bits stand in its extra field 1.
std::array<std::uint64_t, 3> zip_extents(Bytes entry, Bytes extra) {
    std::array extents{number(entry, 24, 4), number(entry, 20, 4), number(entry, 42, 4)};
    while (extra.size() >= 4 && number(extra, 0, 2) != 1)
        extra = extra.subspan(part(extra, 0, 4 + number(extra, 2, 2)).size());
    std::size_t next = 4;
    for (std::uint64_t& extent : extents)
        if (extent == 0xFFFFFFFF)
            extent = number(extra, std::exchange(next, next + 8), 8);
    return extents;
}

void add_array(const std::string& name, Bytes bytes, NamedTensors& tensors) {
    try {
        if (!holds_text_or_objects(bytes))
            tensors.emplace(name, read_npy(bytes));
    } catch (const Error& error) {
        fail("its array ", quote(name), ": ", error.what());
    }
}

NamedTensors read_npz(Bytes file) {
    constexpr std::size_t entry_size = 46, header_size = 30;
    NamedTensors tensors;
    std::uint64_t total = 0;
    for (Bytes entry = zip_directory(file); !entry.empty();) {
        const std::uint64_t name_size = number(entry, 28, 2), extra_size = number(entry, 30, 2);
        std::string name(text_of(part(entry, entry_size, name_size)));
        const auto [size, packed_size, offset] = zip_extents(entry, part(entry, entry_size + name_size, extra_size));
        const Bytes header = part(file, offset, header_size);
        Bytes bytes = part(file, offset + header_size + number(header, 26, 2) + number(header, 28, 2), packed_size);
        if (total += packed_size; total > file.size())
            fail("its entries overlap");
        std::vector<std::byte> unpacked;
        if (const std::uint64_t method = number(entry, 10, 2); method == Z_DEFLATED)
            bytes = unpacked = inflated(bytes, size);
        else if (method != 0)
            fail(quote(name), " is compressed in a way that NumPy does not use");
        if (crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != number(entry, 16, 4))
            fail("the checksum of ", quote(name), " is wrong");
        // macOS adds a file of attributes for each one that it zips.
        if (name.ends_with(".npy") && !name.starts_with("__MACOSX/"))
            add_array(name.substr(0, name.size() - 4), bytes, tensors);
        entry = entry.subspan(part(entry, 0, entry_size + name_size + extra_size + number(entry, 32, 2)).size());
    }
    return tensors;
}

NamedTensors load_with(NamedTensors (*read)(Bytes), const std::string& path) {
    const MappedFile file = map_file(path);
    require_contents(file, path);
    try {
        return read(file.bytes);
    } catch (const Error& error) {
        fail("cannot read ", quote(path), ": ", error.what());
    } catch (const nlohmann::json::exception& error) {
        const std::string_view message = error.what();
        fail("cannot read ", quote(path), ": its header is damaged: ", message.substr(message.find("] ") + 2));
    }
}

} // namespace

NamedTensors load_safetensors(const std::string& path) {
    return load_with(read_safetensors, path);
}

NamedTensors load_npz(const std::string& path) {
    return load_with(read_npz, path);
}

} // namespace reweave::io
