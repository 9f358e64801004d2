// Bounds on rule files, far above real use. They keep every recursion in the compiler shallow, and
// every refusal quick. docs/language.md states them.
#pragma once

#include <cstddef>

namespace reweave::compiler::limits {

constexpr std::size_t file_bytes = std::size_t{4} << 20U;
/// Of brackets and operators together.
constexpr std::size_t nesting = 200;
constexpr std::size_t declaration_tokens = 50'000;
constexpr std::size_t import_depth = 64;
constexpr std::size_t files = 1'000;
/// Of one declaration.
constexpr std::size_t variables = 1'000;
/// Sub-patterns that associative laws may add to a program.
constexpr std::size_t widening = 200'000;
constexpr std::size_t diagnostics = 200;

} // namespace reweave::compiler::limits
