// The operators, fields and functions of the rule language's expressions.
#pragma once

#include <cstdint>

// X(enumerator, spelling, signatures). Compiled rule files name these by enumerator, so none is ever
// renamed. A spelling that starts with "." is a field. The checker types a call by the first
// signature that fits: `T` is any one type, `N` is `int` or `float` (`float` if any `N` is), `[T]` is
// a list, and a last parameter with `...` repeats. An `int` may be symbolic, and serves as a `float`.
// The checker itself types the forms that have no signature.
// clang-format off
#define REWEAVE_BUILTINS(X) \
    X(equal, "==", "") X(not_equal, "!=", "") \
    X(less, "<", "") X(less_equal, "<=", "") X(greater, ">", "") X(greater_equal, ">=", "") \
    X(add, "+", "") X(subtract, "-", "") X(multiply, "*", "") X(divide, "/", "") X(remainder, "%", "") \
    X(negate, "-", "") X(logical_not, "!", "") X(contains, "in", "") \
    X(index, "[]", "")         /* (list, int), or (table, tensor or string) */ \
    X(slice, "[:]", "")        /* (list, from or absent, to or absent) */ \
    X(output, "#", "")         /* (tensor, int) */ \
    X(rebuild, "[:=]", "")     /* (out, t, x) */ \
    X(field, ".", "")          /* (tensor, name) is an attribute of its node; (table, name) an entry */ \
    X(dtype, ".dtype", "(tensor) -> dtype") \
    X(rank, ".rank", "(tensor) -> int") \
    X(shape, ".shape", "(tensor) -> [int]") \
    X(uses, ".uses", "(tensor) -> int") \
    X(name, ".name", "(tensor) -> string") \
    X(is_output, ".is_output", "(tensor) -> bool") \
    X(lowest, ".min", "(tensor) -> float") \
    X(highest, ".max", "(tensor) -> float") \
    X(op, ".op", "(tensor) -> op") \
    X(len, "len", "([T]) -> int") \
    X(gather, "gather", "([T], [int]) -> [T]") \
    X(concat, "concat", "([T]...) -> [T]") \
    X(range, "range", "(int) -> [int]; (int, int) -> [int]") \
    X(repeat, "repeat", "(T, int) -> [T]") \
    X(inverse, "inverse", "([int]) -> [int]") \
    X(reverse, "reverse", "([T]) -> [T]") \
    X(position, "position", "([T], T) -> int") \
    X(zip, "zip", "")          /* two or more lists, to a list of lists */ \
    X(all, "all", "([bool]) -> bool") \
    X(any, "any", "([bool]) -> bool") \
    X(sum, "sum", "([N]) -> N") \
    X(product, "product", "([N]) -> N") \
    X(min, "min", "([N]) -> N; (N, N...) -> N") \
    X(max, "max", "([N]) -> N; (N, N...) -> N") \
    X(sort, "sort", "([N]) -> [N]") \
    X(abs, "abs", "(N) -> N") \
    X(sqrt, "sqrt", "(float) -> float") \
    X(floor, "floor", "(float) -> int") \
    X(to_float, "to_float", "(float) -> float") \
    X(known, "known", "(int) -> bool; ([int]) -> bool") \
    X(same, "same", "(T, T) -> bool") \
    X(value, "value", "(tensor) -> float") \
    X(ints, "ints", "(tensor) -> [int]") \
    X(floats, "floats", "(tensor) -> [float]") \
    X(axes, "axes", "(tensor, int) -> [int]; ([int], int) -> [int]; (int, int) -> int") \
    X(near, "near", "(tensor, float) -> bool; (float, float) -> bool") \
    X(lossless, "lossless", "(tensor, dtype) -> bool") \
    X(sealed, "sealed", "(tensor, tensor) -> bool") \
    X(present, "present", "(T) -> bool") \
    X(is_const, "is_const", "(tensor) -> bool") \
    X(is_float, "is_float", "(dtype) -> bool") \
    X(outputs, "outputs", "(tensor) -> [tensor]") \
    X(has, "has", "(table, tensor) -> bool; (table, string) -> bool") \
    X(constant, "constant", "(dtype, float) -> tensor; (dtype, [float]) -> tensor; (dtype, bool) -> tensor") \
    X(opset, "opset", "() -> int") \
    X(outline, "outline", "(string, string) -> tensor")
// clang-format on

namespace reweave::detail {

#define REWEAVE_ENUMERATOR(enumerator, spelling, signatures) enumerator,
enum class Fn : std::uint8_t { REWEAVE_BUILTINS(REWEAVE_ENUMERATOR) };
#undef REWEAVE_ENUMERATOR

} // namespace reweave::detail
