// Packs integer codes, a word for each column and four or eight steps of the depth.
#include "codegen/packers.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <utility>

namespace reweave::codegen {
namespace {

using fusion::Coding;
using fusion::Int;
using fusion::Strip;
using Word = std::uint32_t;

/// What turns a value of a strip into its packed bits, and back.
Word flip_of(const Packing& packing) {
    return packing.is_centred() ? 1U << (packing.coding->bits - 1) : 0;
}

/// One row of words, which start as zeros, from as many rows of a strip as they hold.
void join_rows(const Packing& packing, const std::int16_t* rows, Word* __restrict words) {
    const Int bits = packing.coding->bits, width = packing.panel;
    const Word mask = (1U << bits) - 1, flip = flip_of(packing);
    for (Int index = 0; index < 32 / bits; ++index) {
        const auto shift = static_cast<Word>(code_shift(index, bits));
        for (Int column = 0; column < width; ++column)
            words[column] |= ((static_cast<Word>(rows[index * width + column]) ^ flip) & mask) << shift;
    }
}

/// Adds a row of words to those rows.
void add_rows(const Packing& packing, const Word* words, std::int16_t* rows) {
    const Int bits = packing.coding->bits;
    const bool is_signed = packing.coding->form == Coding::Form::integer;
    for (Int index = 0; index < 32 / bits; ++index) {
        for (Int column = 0; column < packing.panel; ++column, ++rows) {
            const Word code = (words[column] >> code_shift(index, bits) & ((1U << bits) - 1)) ^ flip_of(packing);
            *rows = static_cast<std::int16_t>(*rows +
                                              (is_signed ? static_cast<std::int8_t>(code) : static_cast<int>(code)));
        }
    }
}

/// The sizes of the axes of the sum.
fusion::Dims axes_of(const Packing& packing) {
    fusion::Dims axes = packing.kernel;
    axes.push_back(packing.coding->blocks());
    return axes;
}

Int header_words(const Packing& packing) {
    return packing.row - packing.panel * packing.coding->block * packing.coding->bits / 32;
}

void pack_headers(const Packing& packing, Int first, float* target) {
    const Coding& coding = *packing.coding;
    const Int columns = std::min(packing.panel, coding.shape[3] - first);
    const std::span<const float> scales = coding.scales.data<float>(), zeros = coding.zeros.data<float>();
    std::vector<float> header(coding.headers() * packing.panel);
    for (Int block = 0; block < coding.blocks(); ++block) {
        for (Int column = 0; column < columns; ++column) {
            const Int at = block * coding.block_step + (first + column) * coding.column_step;
            header[column] = scales[at];
            if (coding.headers() == 2)
                header[packing.panel + column] = zeros[at] + static_cast<float>(coding.shift());
        }
        narrow_floats(packing, header.data(), std::ssize(header), target + block * packing.row);
    }
}

/// `visit` takes each row of words in a panel, and the rows of a strip that it holds.
template <class Words, class Visit> void for_words(const Packing& packing, Words* panel, Strip& strip, Visit visit) {
    const Int headers = header_words(packing), rows = 32 / packing.coding->bits * packing.panel;
    std::int16_t* values = strip.values.data();
    for (Int step = 0; step < packing.depth; ++step)
        for (Int word = headers; word < packing.row; word += packing.panel, values += rows)
            visit(panel + step * packing.row + word, values);
}

} // namespace

void pack_codes(const Packing& packing, Int panel, const std::byte* source, float* packed, Remainders& remainders) {
    const Coding& coding = *packing.coding;
    const fusion::Dims axes = axes_of(packing), steps = fusion::dense_strides(axes);
    for (Strip strip{0, panel * packing.panel, packing.panel}; strip.matrix < packing.matrices; ++strip.matrix) {
        const Int number = strip.matrix * packing.panels + panel;
        float* const target = packed + number * packing.panel_size();
        read_codes(coding, source, strip);
        if (coding.form != Coding::Form::integer)
            pack_headers(packing, strip.first, target);
        else
            for (const fusion::Remainder& remainder : take_remainders(strip, packing.dot, packing.group)) {
                std::vector<Word>& entries = remainders[number];
                for (std::size_t axis = 0; axis < axes.size(); ++axis)
                    entries.push_back(remainder.step / steps[axis] % axes[axis]);
                entries.resize(entries.size() + packing.panel);
                join_rows(packing, remainder.values.data(), &entries[entries.size() - packing.panel]);
            }
        for_words(packing, reinterpret_cast<Word*>(target), strip,
                  [&](Word* words, const std::int16_t* rows) { join_rows(packing, rows, words); });
    }
}

std::vector<Word> table_of(const Remainders& remainders) {
    std::vector<Word> table(remainders.size() + 1);
    for (std::size_t panel = 0; panel <= remainders.size(); ++panel) {
        if (!std::in_range<Word>(table.size()))
            fail<Unsupported>("unsupported: a matrix of integer weights needs more than 16 GB");
        table[panel] = table.size();
        if (panel < remainders.size())
            table.insert(table.end(), remainders[panel].begin(), remainders[panel].end());
    }
    return table;
}

void unpack_codes(const Packing& packing, Int panel, const float* packed, std::span<const Word> table,
                  std::byte* source) {
    const fusion::Dims steps = fusion::dense_strides(axes_of(packing));
    for (Strip strip{0, panel * packing.panel, packing.panel}; strip.matrix < packing.matrices; ++strip.matrix) {
        const Int number = strip.matrix * packing.panels + panel;
        strip.values.assign(packing.depth * packing.coding->block * packing.panel, 0);
        for_words(packing, reinterpret_cast<const Word*>(packed) + number * packing.panel_size(), strip,
                  [&](const Word* words, std::int16_t* rows) { add_rows(packing, words, rows); });
        for (std::size_t at = table[number]; at < table[number + 1]; at += packing.panel) {
            Int step = 0;
            for (const Int stride : steps)
                step += table[at++] * stride;
            add_rows(packing, &table[at], &strip.values[4 * step * packing.panel]);
        }
        write_codes(*packing.coding, strip, source);
    }
}

} // namespace reweave::codegen
