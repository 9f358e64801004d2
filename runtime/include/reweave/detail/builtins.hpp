// The operators, fields and functions of the rule language's expressions, and what those can replace.
#pragma once

#include <cstdint>

// X(enumerator, spelling, signatures, in_laws). Compiled rule files name these by enumerator, so none is
// ever renamed. A spelling that starts with "." is a field. The checker types a call by the first
// signature that fits: `T` is any one type, `N` is `int` or `float` (`float` if any `N` is), `[T]` is
// a list, and a last parameter with `...` repeats. An `int` may be symbolic, and serves as a `float`.
// The checker itself types the forms that have no signature. `in_laws` is a `core::InLaws`.
// clang-format off
#define REWEAVE_BUILTINS(X) \
    X(equal, "==", "", plain) X(not_equal, "!=", "", plain) \
    X(less, "<", "", plain) X(less_equal, "<=", "", plain) \
    X(greater, ">", "", plain) X(greater_equal, ">=", "", plain) \
    X(add, "+", "", plain) X(subtract, "-", "", plain) X(multiply, "*", "", plain) \
    X(divide, "/", "", plain) X(remainder, "%", "", plain) \
    X(negate, "-", "", plain) X(logical_not, "!", "", plain) X(contains, "in", "", plain) \
    X(index, "[]", "", plain)         /* (list, int), or (table, tensor or string) */ \
    X(slice, "[:]", "", plain)        /* (list, from or absent, to or absent) */ \
    X(output, "#", "", barred)         /* (tensor, int) */ \
    X(rebuild, "[:=]", "", barred)     /* (out, t, x) */ \
    X(field, ".", "", plain)          /* (tensor, name) is an attribute of its node; (table, name) an entry */ \
    X(dtype, ".dtype", "(tensor) -> dtype", plain) \
    X(rank, ".rank", "(tensor) -> int", plain) \
    X(shape, ".shape", "(tensor) -> [int]", plain) \
    X(uses, ".uses", "(tensor) -> int", contextual) \
    X(name, ".name", "(tensor) -> string", contextual) \
    X(is_output, ".is_output", "(tensor) -> bool", contextual) \
    X(lowest, ".min", "(tensor) -> float", contextual) \
    X(highest, ".max", "(tensor) -> float", contextual) \
    X(op, ".op", "(tensor) -> op", plain) \
    X(len, "len", "([T]) -> int; (string) -> int", plain) \
    X(gather, "gather", "([T], [int]) -> [T]", plain) \
    X(concat, "concat", "([T]...) -> [T]", plain) \
    X(range, "range", "(int) -> [int]; (int, int) -> [int]", plain) \
    X(repeat, "repeat", "(T, int) -> [T]", plain) \
    X(inverse, "inverse", "([int]) -> [int]", plain) \
    X(reverse, "reverse", "([T]) -> [T]", plain) \
    X(position, "position", "([T], T) -> int", plain) \
    X(zip, "zip", "", plain)          /* two or more lists, to a list of lists */ \
    X(all, "all", "([bool]) -> bool", plain) \
    X(any, "any", "([bool]) -> bool", plain) \
    X(sum, "sum", "([N]) -> N", plain) \
    X(product, "product", "([N]) -> N", plain) \
    X(min, "min", "([N]) -> N; (N, N...) -> N", plain) \
    X(max, "max", "([N]) -> N; (N, N...) -> N", plain) \
    X(sort, "sort", "([N]) -> [N]", plain) \
    X(abs, "abs", "(N) -> N", plain) \
    X(sqrt, "sqrt", "(float) -> float", plain) \
    X(floor, "floor", "(float) -> int", plain) \
    X(to_float, "to_float", "(float) -> float", plain) \
    X(known, "known", "(int) -> bool; ([int]) -> bool", plain) \
    X(same, "same", "(T, T) -> bool", plain) \
    X(value, "value", "(tensor) -> float", plain) \
    X(ints, "ints", "(tensor) -> [int]", plain) \
    X(floats, "floats", "(tensor) -> [float]", contextual) \
    X(axes, "axes", "(tensor, int) -> [int]; ([int], int) -> [int]; (int, int) -> int", plain) \
    X(near, "near", "(tensor, float) -> bool; (float, float) -> bool", contextual) \
    X(lossless, "lossless", "(tensor, dtype) -> bool", contextual) \
    X(sealed, "sealed", "(tensor, tensor) -> bool", barred) \
    X(present, "present", "(T) -> bool", plain) \
    X(is_const, "is_const", "(tensor) -> bool", plain) \
    X(is_float, "is_float", "(dtype) -> bool", plain) \
    X(outputs, "outputs", "(tensor) -> [tensor]", barred) \
    X(has, "has", "(table, tensor) -> bool; (table, string) -> bool", plain) \
    X(constant, "constant", "(dtype, float) -> tensor; (dtype, [float]) -> tensor; (dtype, bool) -> tensor", plain) \
    X(opset, "opset", "() -> int", plain) \
    X(outline, "outline", "(string, string) -> tensor", barred) /* a third operand is `constants` */ \
    X(split, "split", "(string, string) -> [string]", plain) \
    X(join, "join", "([string], string) -> string", plain) \
    X(users, "users", "(tensor) -> [tensor]", barred) \
    X(nodes, "nodes", "(tensor) -> [tensor]; (graph) -> [tensor]", barred) \
    X(inline_body, "inline", "(graph, [tensor]) -> [tensor]", barred) \
    X(typed, "->", "", barred)        /* (dtype, [int]) is a value of which only the type is known */
// clang-format on

namespace reweave::detail {

#define REWEAVE_ENUMERATOR(enumerator, spelling, signatures, in_laws) enumerator,
enum class Fn : std::uint8_t { REWEAVE_BUILTINS(REWEAVE_ENUMERATOR) };
#undef REWEAVE_ENUMERATOR

/// What the replacement of a definition's match stands for.
enum class Extent : std::uint8_t {
    values, ///< one value for each root
    node,   ///< all the outputs of the root's node
    region, ///< a largest set of nodes that each fit the root
};

} // namespace reweave::detail
