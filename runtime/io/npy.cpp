#include "io/npy.hpp"

#include "io/tensor_io.hpp"
#include "io/weights.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

namespace reweave::io {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 12> codes{{
    {"b1", DType::boolean},
    {"i1", DType::i8},
    {"i2", DType::i16},
    {"i4", DType::i32},
    {"i8", DType::i64},
    {"u1", DType::u8},
    {"u2", DType::u16},
    {"u4", DType::u32},
    {"u8", DType::u64},
    {"f2", DType::f16},
    {"f4", DType::f32},
    {"f8", DType::f64},
}};

std::string_view as_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string_view skip(std::string_view text, std::string_view letters) {
    return text.substr(std::min(text.find_first_not_of(letters), text.size()));
}

/// The header, a Python dictionary, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
    const std::size_t at = header.find(key);
    if (at == std::string_view::npos)
        fail("its header has no ", quote(key));
    return skip(skip(header.substr(at + key.size()), "'\" "), ": ");
}

Tensor::Dims parse_shape(std::string_view text) {
    Tensor::Dims shape;
    if (!text.starts_with('('))
        fail("its header has a malformed shape");
    for (text = skip(text.substr(1), " "); !text.starts_with(')');) {
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
        if (error != std::errc())
            fail("its header has a malformed shape");
        text = skip(text.substr(end - text.data()), "L, "); // Python 2 wrote 3L
    }
    return shape;
}

/// Copies column-major elements into row-major order.
Tensor from_columns(const Tensor& columns) {
    const Tensor::Dims& shape = columns.shape();
    const std::size_t width = size_of(columns.dtype());
    Tensor rows = Tensor::zeros(columns.dtype(), shape);
    for (std::size_t source = 0; source < rows.size(); ++source) {
        std::size_t rest = source;
        std::size_t target = 0;
        for (const std::int64_t size : shape) {
            target = target * size + rest % size;
            rest /= size;
        }
        std::memcpy(&rows.mutable_bytes()[target * width], &columns.bytes()[source * width], width);
    }
    return rows;
}

} // namespace

bool is_npy(std::span<const std::byte> bytes) {
    return as_text(bytes).starts_with(magic);
}

bool holds_text_or_objects(std::span<const std::byte> bytes) {
    return is_npy(bytes) && skip(value_of(as_text(bytes), "descr"), "'\"<>|=").substr(0, 1).find_first_of("OSU") == 0;
}

Tensor read_npy(std::span<const std::byte> bytes) {
    if (!is_npy(bytes))
        fail(as_text(bytes).starts_with("PK") ? "it is a .npz archive, not one array" : "it is not a .npy file");
    if (bytes.size() < 12)
        fail("it is truncated");
    const auto version = static_cast<int>(bytes[magic.size()]);
    if (version < 1 || version > 3)
        fail<Unsupported>("unsupported .npy version ", version);
    const std::size_t start = version == 1 ? 10 : 12;
    std::size_t length = 0;
    std::memcpy(&length, &bytes[8], start - 8);
    if (length > bytes.size() - start)
        fail("it is truncated");
    const std::string_view header = as_text(bytes.subspan(start, length));
    const auto data = bytes.subspan(start + length);

    std::string_view code = skip(value_of(header, "descr"), "'\"");
    code = code.substr(0, code.find_first_of("'\""));
    const auto* row = std::ranges::find_if(codes, [&](const auto& one) { return one.first == skip(code, "<>|="); });
    if (row == codes.end())
        fail<Unsupported>("unsupported element type ", quote(code.substr(0, 40)), "; use booleans, integers or floats");
    const DType type = row->second;
    const std::size_t width = size_of(type);
    const Tensor::Dims shape = parse_shape(value_of(header, "shape"));
    if (data.size() != element_count(shape) * width)
        fail("its data disagree with its shape: ", type, list_text(shape), " takes ", element_count(shape) * width,
             " bytes, but it has ", data.size());
    Tensor tensor = adopt(type, shape, {data, nullptr});
    if (code.starts_with('>'))
        for (std::size_t i = 0; i < tensor.size(); ++i)
            std::ranges::reverse(tensor.mutable_bytes().subspan(i * width, width));
    const std::string_view order = value_of(header, "fortran_order");
    if (!order.starts_with("True") && !order.starts_with("False"))
        fail("its header has a malformed 'fortran_order'");
    return order.starts_with("True") ? from_columns(tensor) : tensor;
}

void save_npy(const Tensor& tensor, const std::string& path) {
    const auto* row = std::ranges::find_if(codes, [&](const auto& one) { return one.second == tensor.dtype(); });
    if (row == codes.end())
        fail<Unsupported>("cannot write ", quote(path), ": unsupported element type ", tensor.dtype(), " in .npy");
    std::string header =
        cat("{'descr': '", size_of(tensor.dtype()) == 1 ? '|' : '<', row->first,
            "', 'fortran_order': False, 'shape': (", join(tensor.shape()), tensor.rank() == 1 ? "," : "", "), }");
    header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n'); // the data starts at a multiple of 64
    if (header.size() > 0xFFFF)
        fail("cannot write ", quote(path), ": the tensor has too many dimensions");
    AtomicFile file(path);
    file.write(cat(magic, '\1', '\0', static_cast<char>(header.size() & 0xFFU), static_cast<char>(header.size() >> 8U),
                   header));
    write_data(file, tensor);
    file.commit();
}

} // namespace reweave::io
