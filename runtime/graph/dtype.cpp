#include "graph/float_format.hpp"
#include "support/text.hpp"

#include <array>
#include <cmath>

namespace reweave {
namespace {

struct Row {
    std::string_view name;
    std::size_t size;
    FloatFormat format = {};
};

constexpr std::array<Row, 27> rows{{
    {"undefined", 0},  {"f32", 4, {8, 24}}, {"u8", 1},         {"i8", 1},   {"u16", 2},          {"i16", 2},
    {"i32", 4},        {"i64", 8},          {"string", 0},     {"bool", 1}, {"f16", 2, {5, 11}}, {"f64", 8, {11, 53}},
    {"u32", 4},        {"u64", 8},          {"c64", 0},        {"c128", 0}, {"bf16", 2, {8, 8}}, {"f8e4m3fn", 0},
    {"f8e4m3fnuz", 0}, {"f8e5m2", 0},       {"f8e5m2fnuz", 0}, {"u4", 0},   {"i4", 0},           {"f4e2m1", 0},
    {"f8e8m0", 0},     {"u2", 0},           {"i2", 0},
}};

} // namespace

std::size_t size_of(DType type) {
    const auto index = static_cast<std::size_t>(type);
    return index < rows.size() ? rows[index].size : 0;
}

FloatFormat float_format(DType type) {
    if (!is_float(type))
        fail<InternalError>(type, " is not a float type");
    return rows[static_cast<std::size_t>(type)].format;
}

double FloatFormat::epsilon() const {
    return std::ldexp(1.0, 1 - precision);
}

double FloatFormat::largest() const {
    return std::ldexp(2 - epsilon(), (1 << (exponent_bits - 1)) - 1);
}

double FloatFormat::smallest() const {
    return std::ldexp(epsilon(), 2 - (1 << (exponent_bits - 1)));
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
