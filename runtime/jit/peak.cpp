#include "jit/peak.hpp"

#include "codegen/ir_writer.hpp"
#include "jit/compiler.hpp"
#include "jit/memory.hpp"
#include "support/stopwatch.hpp"

#include <cstring>

namespace reweave::jit {
namespace {

using codegen::IrWriter;
using codegen::Type;
using codegen::Value;
using codegen::Values;
using fusion::Int;

/// More than the latency of a multiply-add times the units, and fewer than the registers.
constexpr Int chains = 12;
constexpr Int steps = 1 << 20, buffer_bytes = Int{256} << 20U;

/// Independent chains of multiply-adds on numbers in registers or, if `reads`, from memory.
std::string probe(Int lanes, bool reads) {
    IrWriter b(true);
    const Type type{DType::f32, lanes};
    const Value data = b.argument(0), factor = b.load(data, type);
    Values start;
    for (Int chain = 0; chain < chains; ++chain)
        start.push_back(b.load(b.offset(data, chain), type));
    const auto step = [&](const Value& at, Values sums) {
        for (Int chain = 0; chain < chains; ++chain) {
            const Value term = reads ? b.load(b.offset(b.offset(data, at), chain * lanes), type) : sums[chain];
            sums[chain] = b.fma(term, factor, sums[chain]);
        }
        return sums;
    };
    const Values sums = b.loop(IrWriter::integer(0), IrWriter::parameter(0), reads ? chains * lanes : 1, start, step);
    for (Int chain = 0; chain < chains; ++chain)
        b.store(sums[chain], b.offset(data, chain * lanes));
    return b.finish();
}

} // namespace

Peak measure_peak(Context& context) {
    const fusion::Machine& machine = context.options.machine;
    const std::string arithmetic = probe(machine.lanes, false), reading = probe(machine.lanes, true);
    const CompiledCode code = compile({arithmetic, reading}, machine, context.pool);
    const Int share = buffer_bytes / machine.threads / 4096 * 4096;
    const std::shared_ptr<std::byte> buffer = allocate(buffer_bytes, "measuring the bandwidth");
    std::memset(buffer.get(), 0, buffer_bytes);
    const auto least_nanoseconds = [&](KernelFunction function, Int count, int rounds) {
        double least = 1e30;
        for (int round = 0; round < rounds; ++round) {
            const Stopwatch watch;
            context.pool.run(context.pool.size(), [&](std::size_t task, std::size_t) {
                void* data = buffer.get() + share * static_cast<Int>(task);
                function(&data, count, 0, 0, 0);
            });
            least = std::min(least, watch.milliseconds() * 1e6);
        }
        return least;
    };
    const Int floats = share / 4 - chains * machine.lanes;
    const double gflops =
        2.0 * chains * steps * machine.lanes * machine.threads / least_nanoseconds(code.functions[0], steps, 20);
    return {gflops, 4.0 * floats * machine.threads / least_nanoseconds(code.functions[1], floats, 4),
            machine.dot == fusion::Dot::plain ? gflops : 4 * gflops};
}

} // namespace reweave::jit
