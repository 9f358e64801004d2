#include "codegen/narrow.hpp"

#include <cmath>

namespace reweave::codegen {
namespace {

Value word(Int value) {
    return IrWriter::integer(value, DType::i32);
}

Value bits_of(IrWriter& b, const Value& single) {
    return b.convert("bitcast", single, DType::i32);
}

Value single_of(IrWriter& b, const Value& bits) {
    return b.convert("bitcast", bits, DType::f32);
}

/// Without its low `count` bits.
Value rounded(IrWriter& b, const Value& bits, Int count) {
    const Value odd = b.both(b.binary("lshr", bits, word(count)), word(1));
    return b.binary("lshr", b.add(b.add(bits, (Int{1} << (count - 1)) - 1), odd), word(count));
}

} // namespace

Value from_half(IrWriter& b, const Value& bits, DType type) {
    if (type == DType::f16 && b.has_f16)
        return b.convert_f16(bits);
    const Value high = b.binary("shl", b.convert("zext", bits, DType::i32), word(16));
    if (type == DType::bf16)
        return single_of(b, high);
    const Value size = b.binary("lshr", b.both(high, word(0x7FFF0000)), word(3));
    const Value tiny = bits_of(b, b.sub(single_of(b, b.add(size, 113 << 23)), IrWriter::real(0x1p-14)));
    const Value usual = b.add(size, b.select(b.less(size, word(31 << 23)), word(112 << 23), word(224 << 23)));
    return single_of(b, b.either(b.select(b.less(size, word(1 << 23)), tiny, usual), b.both(high, word(0x80000000))));
}

Value to_half(IrWriter& b, const Value& single, DType type) {
    if (type == DType::f16 && b.has_f16)
        return b.convert_f16(single);
    const Value bits = bits_of(b, single), is_nan = b.compare("uno", single, single);
    if (type == DType::bf16)
        return b.convert("trunc", b.select(is_nan, word(0x7FC0), rounded(b, bits, 16)), type);
    // Adding a half leaves the steps of a subnormal in the low bits.
    const Value size = b.both(bits, word(0x7FFFFFFF));
    const Value tiny = b.both(bits_of(b, b.binary("fadd", single_of(b, size), IrWriter::real(0.5))), word(0x7FFF));
    const Value usual = b.min(rounded(b, b.add(size, -(112 << 23)), 13), word(0x7C00));
    const Value result = b.select(is_nan, word(0x7E00), b.select(b.less(size, word(113 << 23)), tiny, usual));
    return b.convert("trunc", b.either(result, b.both(b.binary("lshr", bits, word(16)), word(0x8000))), type);
}

Value to_narrow_integer(IrWriter& b, const Value& single, DType type) {
    const double count = std::ldexp(1, 8 * static_cast<int>(size_of(type))), least = is_signed(type) ? -count / 2 : 0;
    const Value low = IrWriter::real(least), high = IrWriter::real(least + count - 1);
    const Value x = least == 0 ? single : b.select(b.compare("uno", single, single), IrWriter::real(0), single);
    const Value raised = b.select(b.compare("ogt", x, low), x, low);
    const Value inside = b.select(b.compare("olt", raised, high), raised, high);
    return b.convert("trunc", b.convert("fptosi", inside, DType::i32), type);
}

Values load_floats(IrWriter& b, const Value& start, Int first, DType storage, Int lanes, Int count) {
    const Int words = storage == DType::bf16 ? lanes : lanes * static_cast<Int>(size_of(storage)) / 4;
    Values vectors;
    for (Int at = first; std::ssize(vectors) < count; at += words) {
        const Value loaded = b.load(b.offset(start, at), {storage == DType::bf16 ? DType::i32 : storage, lanes});
        if (storage != DType::bf16) {
            vectors.push_back(storage == DType::f16 ? from_half(b, loaded, storage)
                              : storage == DType::i8
                                  ? b.convert("sitofp", b.convert("sext", loaded, DType::i32), DType::f32)
                                  : loaded);
            continue;
        }
        vectors.push_back(single_of(b, b.binary("shl", loaded, word(16))));
        if (std::ssize(vectors) < count)
            vectors.push_back(single_of(b, b.both(loaded, word(0xFFFF0000))));
    }
    return vectors;
}

} // namespace reweave::codegen
