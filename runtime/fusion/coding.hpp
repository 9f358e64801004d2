// Weights that are held as integer codes, and how a product reads them.
#pragma once

#include "fusion/machine.hpp"
#include "fusion/symbols.hpp"

#include <reweave/tensor.hpp>

namespace reweave::fusion {

/// Each weight is its code less a zero, times a scale.
struct Coding {
    enum class Form : std::uint8_t {
        integer, ///< no scale; the first operand is unsigned bytes, and the sums are exact
        scaled,  ///< the first operand is `f32`
        blocks   ///< 4 bits; the first operand has been through `Norm::blocks`
    };
    Form form = Form::integer;
    Int bits = 8;
    bool is_signed = false;
    /// [matrices, taps, depth, columns], as a view of the codes.
    Dims shape, strides;
    /// So many codes along the depth are one step of the sum, in which they share a scale or, for `integer`, a word.
    /// They meet `span` elements of the first operand.
    Int block = 4, span = 4;
    /// Of `f32`, with these steps from block to block and from column to column. One zero may serve for all.
    Tensor zeros, scales;
    Int block_step = 0, column_step = 1;

    [[nodiscard]] Int blocks() const { return ceil_div(shape[2], block); }
    /// How many values a block has for each column before its codes: a scale, and perhaps a zero.
    [[nodiscard]] Int headers() const { return form == Form::integer ? 0 : zeros.size() > 1 ? 2 : 1; }
    /// Of `blocks`: the elements of the first operand that share a scale.
    [[nodiscard]] Int run() const { return std::min<Int>(block, 32); }
    /// What makes a code unsigned.
    [[nodiscard]] Int shift() const { return is_signed ? Int{1} << (bits - 1) : 0; }

    friend bool operator==(const Coding&, const Coding&) = default;
};

/// Some neighbouring columns of one matrix, as [taps][depth, in whole blocks][width]. What lies beyond the matrix
/// is 0. For `integer` these are the weights, and otherwise the codes, made unsigned.
struct Strip {
    Int matrix = 0, first = 0, width = 0;
    std::vector<std::int16_t> values;
};

void read_codes(const Coding& coding, const std::byte* codes, Strip& strip);
/// The reverse, into memory that starts as zeros.
void write_codes(const Coding& coding, const Strip& strip, std::byte* codes);

/// The sum of the weights in each column of each matrix, as `i32`.
Tensor column_sums(const Coding& coding, const Tensor& codes);

/// What a step of a strip, which is four rows, could not keep.
struct Remainder {
    Int step = 0;
    std::vector<std::int16_t> values;
};

/// Lessens integer weights until each is an `i8` and, for `Dot::pairs`, no bytes can overflow a 16-bit sum of `group`
/// steps. Such a sum has the first two rows of each step, or the last two; it is safe while its positive weights add
/// up to at most 128, and its negative ones too. Each remainder is safe alone.
std::vector<Remainder> take_remainders(Strip& strip, Dot dot, Int group);

/// In place of a group: the even and the odd bytes are multiplied apart, as 16-bit numbers, so that no two products
/// meet in 16 bits. That takes half as long again, but weights of the whole range then leave nothing over.
constexpr Int bytes_apart = 0;

/// The group that is fastest, by a sample of the weights: a longer one widens its sums less often, and leaves more
/// over.
Int choose_group(const Coding& coding, const Tensor& codes, Dot dot);

} // namespace reweave::fusion
