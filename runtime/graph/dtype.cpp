#include "support/text.hpp"

#include <reweave/dtype.hpp>

#include <array>

namespace reweave {
namespace {

struct Row {
    std::string_view name;
    std::size_t size;
};

constexpr std::array<Row, 27> rows{{
    {"undefined", 0},  {"f32", 4},    {"u8", 1},         {"i8", 1},   {"u16", 2},  {"i16", 2},
    {"i32", 4},        {"i64", 8},    {"string", 0},     {"bool", 1}, {"f16", 2},  {"f64", 8},
    {"u32", 4},        {"u64", 8},    {"c64", 0},        {"c128", 0}, {"bf16", 2}, {"f8e4m3fn", 0},
    {"f8e4m3fnuz", 0}, {"f8e5m2", 0}, {"f8e5m2fnuz", 0}, {"u4", 0},   {"i4", 0},   {"f4e2m1", 0},
    {"f8e8m0", 0},     {"u2", 0},     {"i2", 0},
}};

} // namespace

std::size_t size_of(DType type) {
    const auto index = static_cast<std::size_t>(type);
    return index < rows.size() ? rows[index].size : 0;
}

std::string to_string(DType type) {
    const auto index = static_cast<std::size_t>(type);
    return index < rows.size() ? std::string(rows[index].name) : cat("type", index);
}

std::optional<DType> parse_dtype(std::string_view name) {
    for (std::size_t i = 1; i < rows.size(); ++i)
        if (rows[i].name == name)
            return static_cast<DType>(i);
    return std::nullopt;
}

} // namespace reweave
