// Element types.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace reweave {

/// Numbered as in ONNX. A type that has no name here passes through under its number.
enum class DType : std::uint8_t {
    undefined = 0,
    f32 = 1,
    u8 = 2,
    i8 = 3,
    u16 = 4,
    i16 = 5,
    i32 = 6,
    i64 = 7,
    string = 8,
    boolean = 9,
    f16 = 10,
    f64 = 11,
    u32 = 12,
    u64 = 13,
    bf16 = 16,
};

constexpr bool is_float(DType t) {
    return t == DType::f32 || t == DType::f64 || t == DType::f16 || t == DType::bf16;
}
constexpr bool is_signed(DType t) {
    return t == DType::i8 || t == DType::i16 || t == DType::i32 || t == DType::i64;
}
constexpr bool is_unsigned(DType t) {
    return t == DType::u8 || t == DType::u16 || t == DType::u32 || t == DType::u64;
}
constexpr bool is_integer(DType t) {
    return is_signed(t) || is_unsigned(t);
}
/// The types that Reweave computes with: floats, integers and `bool`.
constexpr bool is_plain(DType t) {
    return is_float(t) || is_integer(t) || t == DType::boolean;
}

/// Bytes in one element of a plain type; 0 for any other.
std::size_t size_of(DType type);
/// The name in the rule language: `f32`, `i64`, `bool`.
std::string to_string(DType type);
std::optional<DType> parse_dtype(std::string_view name);

/// The element type that the C++ type `T` stores.
template <class T> constexpr DType dtype_of() {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
    if constexpr (std::is_same_v<T, bool>)
        return DType::boolean;
    else if constexpr (std::is_floating_point_v<T>)
        return sizeof(T) == 4 ? DType::f32 : DType::f64;
    else if constexpr (sizeof(T) == 1)
        return std::is_signed_v<T> ? DType::i8 : DType::u8;
    else if constexpr (sizeof(T) == 2)
        return std::is_signed_v<T> ? DType::i16 : DType::u16;
    else if constexpr (sizeof(T) == 4)
        return std::is_signed_v<T> ? DType::i32 : DType::u32;
    else
        return std::is_signed_v<T> ? DType::i64 : DType::u64;
}

} // namespace reweave
