// Rounds each run of a row to signed bytes under a scale of its own, for a product with 4-bit weights.
#include "codegen/emitter.hpp"
#include "codegen/scalars.hpp"

namespace reweave::codegen {
namespace {

void quantize_run(Emitter& e, const Value& run, const Value& target) {
    using fusion::Scalar;
    IrWriter& b = e.builder;
    // As integers, so that a NaN is the greatest and spoils the scale.
    const Value sizes = b.convert("bitcast", b.intrinsic("fabs", {run}), DType::i32);
    const Value most = b.convert("bitcast", reduce_lanes(b, Scalar::max, DType::i32, sizes), DType::f32);
    const Value inverse = b.select(b.compare("ogt", most, IrWriter::real(1e-35)),
                                   b.binary("fdiv", IrWriter::real(127), most), IrWriter::real(0));
    // Adding 1.5 * 2^23 rounds to a whole number, which is then in the low bits.
    const Value shifted = b.convert("bitcast", b.fma(run, inverse, IrWriter::real(12582912)), DType::i32);
    const Value steps = b.add(shifted, -0x4B400000);
    const Value scale = b.binary("fmul", most, IrWriter::real(1.0 / 127));
    const Value sum = b.convert("sitofp", reduce_lanes(b, Scalar::add, DType::i32, steps), DType::f32);
    b.store(scale, target);
    b.store(b.mul(b.mul(sum, IrWriter::real(e.program[e.stage.anchor].epsilon)), scale), b.offset(target, 1));
    b.store(b.convert("trunc", steps, DType::i8), b.offset(target, 2));
}

} // namespace

void generate_blocks(Emitter& e) {
    IrWriter& b = e.builder;
    const fusion::Primitive& anchor = e.program[e.stage.anchor];
    const auto outer = std::span(anchor.shape).first(anchor.shape.size() - 1);
    const Int length = anchor.axis, words = 2 + length / 4, runs = anchor.columns().value() / words;
    const Value buffer = e.scratch(4 * runs * length);
    b.loop(IrWriter::parameter(0), IrWriter::parameter(1), 1, [&](const Value& line) {
        Coordinates at = e.unflatten(e.variable(line, product(outer)), outer);
        at.emplace_back();
        e.for_vectors(IrWriter::integer(0), IrWriter::integer(runs * length), runs * length,
                      [&](const Index& first, Int lanes) {
                          at.back() = first + e.lane(lanes);
                          b.store(b.splat(e.pull(anchor.operands[0], at), lanes), b.offset(buffer, e.value(first)));
                      });
        b.loop(IrWriter::integer(0), IrWriter::integer(runs), 1, [&](const Value& run) {
            at.back() = e.variable(run, runs) * words;
            quantize_run(e, b.load(b.offset(buffer, b.mul(run, length)), {DType::f32, length}), e.place(at));
        });
    });
}

} // namespace reweave::codegen
