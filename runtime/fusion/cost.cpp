#include "fusion/cost.hpp"

#include <algorithm>
#include <limits>

namespace reweave::fusion {
namespace {

// Bytes in a cycle, typical of server cores: from a core's own cache, and from beyond it.
constexpr double near_rate = 20, far_rate = 4.5;
// Vector instructions in a cycle, and the share of that which a register tile reaches.
constexpr double issue_rate = 2, tile_efficiency = 0.85;
// Cycles for one vector of one point in a Winograd transform, memory included.
constexpr double transform_cycles = 5;
// More points than this lose too many digits in single precision.
constexpr Int most_points_2d = 6, most_points_1d = 8;

double product_cycles(const Machine& machine, double rows, Int depth, Int columns) {
    return arithmetic_cycles(machine, rows * round_up(columns, machine.lanes), depth) / tile_efficiency;
}

struct WinogradSize {
    Int tiles, points;
};

WinogradSize winograd_size(const Dims& kernel, const Dims& tile, const Dims& output) {
    return {output[0] * ceil_div(output[1], tile[0]) * ceil_div(output[2], tile[1]),
            (tile[0] + kernel[0] - 1) * (tile[1] + kernel[1] - 1)};
}

StageCycles winograd_cycles(const Machine& machine, WinogradSize size, Int channels, Int columns) {
    const double rows = static_cast<double>(size.tiles) * size.points;
    const double transform = rows * transform_cycles / machine.lanes;
    return {product_cycles(machine, rows, channels, columns) + transform * columns, transform * channels};
}

/// One step along the depth: bound by the multipliers, their latency, the decoders or the cache.
double step_cycles(const Machine& machine, Tile tile, Int depth) {
    const double products = tile.rows * tile.vectors;
    const double loads = tile.rows + tile.vectors;
    const double bytes = 4.0 * tile.vectors * machine.lanes;
    const double stream = bytes * depth > machine.l1 / 2.0 ? bytes / near_rate : 0;
    return std::max({products / issue_rate, 4.5, (products + loads + 1) / 3.5, stream}) + 0.04 * loads + 0.15 * stream;
}

double tile_cycles(const Machine& machine, const Product& product, Tile tile) {
    Int tiles = 0;
    for (const Int run : product.runs)
        tiles += ceil_div(run, tile.rows);
    const auto panel = [&](Int vectors) {
        return product.depth * step_cycles(machine, {tile.rows, vectors}, product.depth) + 1.5 * tile.rows * vectors +
               30;
    };
    const Int vectors = ceil_div(product.columns, machine.lanes);
    const Int whole = vectors / tile.vectors;
    const Int rest = vectors % tile.vectors;
    if (product.parts > 1)
        return tiles * ceil_div(ceil_div(vectors, tile.vectors), product.parts) * panel(tile.vectors);
    return tiles * (whole * panel(tile.vectors) + (rest > 0 ? 1.02 * panel(product.padded ? tile.vectors : rest) : 0));
}

} // namespace

double work(const Primitive& primitive) {
    if (primitive.is_view())
        return 0;
    if (primitive.kind != Kind::map)
        return primitive.kind == Kind::gather ? 4 : 2;
    switch (primitive.function) {
    case Scalar::div: return is_float(primitive.dtype) ? 12 : 200;
    case Scalar::sqrt:
    case Scalar::sigmoid: return 20;
    case Scalar::exp:
    case Scalar::tanh:
    case Scalar::erf: return primitive.dtype == DType::f32 ? 24 : 400;
    case Scalar::mod:
    case Scalar::rem:
    case Scalar::pow:
    case Scalar::log:
    case Scalar::sin:
    case Scalar::cos: return 400; // one lane at a time
    default: return 1;
    }
}

double arithmetic_cycles(const Machine& machine, double elements, double instructions) {
    return elements * instructions / (issue_rate * machine.lanes);
}

double traffic_cycles(const Machine& machine, double bytes, double resident) {
    const double missed = std::clamp(resident / machine.l2 - 0.5, 0.0, 1.0);
    return bytes * (missed / far_rate + (1 - missed) / near_rate);
}

double streaming_cycles(double arithmetic, double weight_bytes) {
    const double reading = weight_bytes / far_rate;
    return std::max(arithmetic, reading) + 0.25 * std::min(arithmetic, reading);
}

double flops(const Program& program, TensorId id) {
    const Primitive& primitive = program[id];
    const double size = primitive.size();
    switch (primitive.kind) {
    case Kind::map: return size;
    case Kind::reduce: return program[primitive.operands[0]].size();
    case Kind::normalize: return 5 * size;
    case Kind::matmul: return 2 * size * program[primitive.operands[0]].columns();
    case Kind::conv: return 2 * size * product(std::span(program[primitive.operands[1]].shape).subspan(1, 2));
    case Kind::window: return size * primitive.operands.size() * product(primitive.window.kernel);
    default: return 0;
    }
}

StageCycles stage_cycles(const Plan& plan, const Stage& stage) {
    const Machine& machine = plan.options.machine;
    const Program& program = plan.program;
    StageCycles cycles{arithmetic_cycles(machine, program[stage.root].size(), stage.work + 2), 0};
    if (stage.anchor == no_tensor)
        return cycles;
    const Primitive& anchor = program[stage.anchor];
    const Primitive& input = program[anchor.operands[0]];
    if (!anchor.window.tile.empty()) {
        const WinogradSize size = winograd_size(anchor.window.kernel, anchor.window.tile, anchor.shape);
        const StageCycles own = winograd_cycles(machine, size, input.columns(), anchor.columns());
        return {cycles.shared + own.shared, own.repeated};
    }
    const double operations = flops(program, stage.anchor);
    if (anchor.is_contraction())
        cycles.shared += arithmetic_cycles(machine, operations / 2, 1 / tile_efficiency);
    else
        cycles.shared += arithmetic_cycles(machine, operations, anchor.kind == Kind::normalize ? 6 : 1.5);
    return cycles;
}

double weight_bytes(const Plan& plan, const Stage& stage) {
    if (stage.anchor == no_tensor || !plan.program[stage.anchor].is_contraction())
        return 0;
    const Primitive& anchor = plan.program[stage.anchor];
    const Primitive& weights = plan.program[anchor.operands[1]];
    if (anchor.kind == Kind::matmul)
        return 4.0 * product(std::span(weights.shape).last(2));
    const Window& window = anchor.window;
    if (window.tile.empty())
        return weights.bytes();
    return 4.0 * winograd_size(window.kernel, window.tile, anchor.shape).points * weights.shape[2] * weights.shape[3];
}

Int depth_passes(const Plan& plan, const Stage& stage) {
    if (!plan.has_weights(stage) || !plan.program[stage.anchor].window.tile.empty())
        return 1;
    const Primitive& anchor = plan.program[stage.anchor];
    const Dims& weights = plan.program[anchor.operands[1]].shape;
    Dims counts = anchor.window.kernel;
    counts.push_back(weights[weights.size() - 2]);
    const Int depth = product(counts), comfortable = std::max<Int>(plan.options.machine.l2 / 1024, 1);
    if (2 * depth <= 3 * comfortable || weights.back() != anchor.columns() || anchor.size() < 16 * anchor.columns())
        return 1;
    const Int outermost = *std::find_if(counts.begin(), counts.end(), [](Int count) { return count > 1; });
    const Int least = std::min(outermost, ceil_div(depth, comfortable));
    for (Int passes = least; passes <= 2 * least; ++passes)
        if (outermost % passes == 0)
            return passes;
    return 1;
}

Int winograd_batch(const Machine& machine, Int tiles, Int points, Int channels, Int columns) {
    const Int weights = 4 * points * channels * columns;
    const Int each = 4 * points * (channels + columns);
    // Weights that stay in the cache share it with the tiles. Others are read again for each
    // batch, which must then be long enough to hide that.
    const Int most = weights <= machine.l2 * 5 / 8 ? std::max<Int>(14, (machine.l2 * 7 / 8 - weights) / each)
                                                   : std::max(4 * machine.lanes, machine.l2 / each);
    return ceil_div(tiles, ceil_div(tiles, most));
}

Dims choose_winograd(const Machine& machine, const Window& window, Int channels, const Dims& output) {
    const Dims& kernel = window.kernel;
    if (kernel.size() != 2 || window.strides != Dims{1, 1} || window.dilations != Dims{1, 1} || channels < 8 ||
        product(kernel) == 1)
        return {};
    const Int columns = output[3];
    const Int depth = product(kernel) * channels;
    const double pixels = product(std::span(output).first(3));
    // The direct form is the more accurate and has the smaller weights, so it wins a near tie.
    // Its register tiles lie within one row, so a narrow image makes them slow.
    const double narrowness = output[2] < 12 && machine.registers > 16 ? 1.4 : 1;
    double least =
        0.9 * streaming_cycles(narrowness * product_cycles(machine, pixels, depth, columns), 4.0 * depth * columns);
    const Int points = kernel[0] == 1 || kernel[1] == 1 ? most_points_1d : most_points_2d;
    const auto longest = [&](Int taps) { return taps == 1 ? 1 : std::min<Int>(points - taps + 1, 4); };
    Dims best;
    for (Int height = 1; height <= longest(kernel[0]); ++height) {
        for (Int width = height == 1 ? 2 : 1; width <= longest(kernel[1]); ++width) {
            const WinogradSize size = winograd_size(kernel, {height, width}, output);
            const StageCycles own = winograd_cycles(machine, size, channels, columns);
            const double bytes = 4.0 * size.points * channels * columns;
            const Int batch = winograd_batch(machine, size.tiles, size.points, channels, columns);
            const Int passes = bytes > machine.l2 * 0.625 ? ceil_div(size.tiles, batch) : 1;
            const double moved = 4.0 * size.points * (channels + columns);
            const double cycles = streaming_cycles(own.shared, bytes * passes) + own.repeated +
                                  traffic_cycles(machine, moved * size.tiles, moved * batch);
            if (cycles < least) {
                least = cycles;
                best = {height, width};
            }
        }
    }
    return best;
}

Tile choose_tile(const Machine& machine, const Product& product) {
    const Int shortest = *std::min_element(product.runs.begin(), product.runs.end());
    const Int spare = machine.fma ? 1 : 2; // for the broadcast, and for a product before it is added
    Tile best;
    double least = std::numeric_limits<double>::max();
    for (Int vectors = 1; vectors <= std::min<Int>(8, ceil_div(product.columns, machine.lanes)); ++vectors) {
        const Int most = std::min<Int>((machine.registers - spare - vectors) / vectors, 16);
        for (Int rows = 1; rows <= (product.padded ? most : std::min(most, shortest)); ++rows) {
            if (const double cycles = tile_cycles(machine, product, {rows, vectors}); cycles < least) {
                least = cycles;
                best = {rows, vectors};
            }
        }
    }
    return best;
}

} // namespace reweave::fusion
