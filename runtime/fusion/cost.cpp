#include "fusion/cost.hpp"

#include "ops/rates.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reweave::fusion {
namespace {

using ops::far_rate, ops::issue_rate, ops::near_rate, ops::shared_cache_rate, ops::tile_efficiency;

// Cycles for one vector of one point in a Winograd transform, memory included.
constexpr double transform_cycles = 5;
// Of a product that leaves out zeros: the share of the loads' rate that it reaches, the cycles for listing one
// element, and those for starting and ending a list, whose length is hard to predict.
constexpr double sparse_efficiency = 0.85, listing_cycles = 0.8, list_cycles = 30;
// More points than this lose too many digits in single precision.
constexpr Int most_points_2d = 8, most_points_1d = 10;
// Vector instructions for each element of a normalisation, each tap of a window or a reduction, each
// score of an attention beside its products, and each unit of a recurrent cell.
constexpr double normalize_work = 30, tap_work = 1.5, score_work = 24, cell_work = 100;
// Cycles for calling a stage's function on a band, and for all threads to meet after a round of a recurrence.
constexpr double call_cycles = 200, round_cycles = 1500;
// A band ends in a partial register tile, which wastes about this many rows; Winograd's rows are tiles of many pixels.
constexpr double wasted_rows = 1.5, winograd_pixels = 12;
// A second height of tile doubles the code to compile, so it must gain this much.
constexpr double second_height_price = 1.015;
// The share of a core's cache that weights and bands may fill, and how much more room than their size bands take there.
constexpr double usable_cache = 0.8, band_slack = 1.25;

struct StageCycles {
    double shared = 0, repeated = 0;
};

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

/// Against that of `f32`: the work for one element of a product's first operand.
double product_work(const Plan& plan, const Stage& stage) {
    const Coding* coding = plan.coding_of(stage);
    if (coding == nullptr)
        return plan.program[stage.anchor].dtype == DType::f32 ? 1 : 2;
    const Dot dot = plan.options.machine.dot;
    const double word = dot == Dot::quads                      ? 1
                        : dot == Dot::plain                    ? 7
                        : stage.group > 1 || coding->bits == 4 ? 1.5
                        : stage.group == bytes_apart           ? 2.9
                                                               : 2;
    const double step = coding->form == Coding::Form::scaled ? 1.1 * coding->block : word * coding->block / 4;
    return step / coding->span;
}

/// For one row and one tap: the products, and the listing of what is not zero.
StageCycles sparse_cycles(const Machine& machine, SparseTile tile, double density, Int channels, Int columns) {
    const double panels = ceil_div(columns, tile.vectors * machine.lanes), parts = ceil_div(channels, tile.channels);
    const double step = std::max(2.0, (tile.vectors + 0.5) / issue_rate) / sparse_efficiency;
    return {panels * (density * channels * step + parts * (list_cycles + tile.vectors)), listing_cycles * channels};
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
    Int tiles = 0, shorter = 0;
    for (const Int run : product.runs) {
        const Int count = ceil_div(run, tile.rows);
        tiles += count;
        shorter += tile.varies ? std::min(count, count * tile.rows - run) : 0;
    }
    const auto one = [&](Int rows, Int vectors) {
        return product.depth * step_cycles(machine, {rows, vectors}, product.depth) + 1.5 * rows * vectors + 30;
    };
    const auto panel = [&](Int vectors) {
        return (tiles - shorter) * one(tile.rows, vectors) + shorter * one(tile.rows - 1, vectors);
    };
    const Int vectors = ceil_div(product.columns, machine.lanes);
    const Int whole = vectors / tile.vectors;
    const Int rest = vectors % tile.vectors;
    if (product.parts > 1)
        return ceil_div(ceil_div(vectors, tile.vectors), product.parts) * panel(tile.vectors);
    return whole * panel(tile.vectors) + (rest > 0 ? 1.02 * panel(product.padded ? tile.vectors : rest) : 0);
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
    case Scalar::log:
    case Scalar::sin:
    case Scalar::cos:
    case Scalar::atan: return primitive.dtype == DType::f32 ? 50 : 400;
    case Scalar::pow: return primitive.dtype == DType::f32 ? 120 : 400;
    case Scalar::mod:
    case Scalar::rem: return 400; // one lane at a time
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

Int winograd_points(const Window& window) {
    return (window.tile[0] + window.kernel[0] - 1) * (window.tile[1] + window.kernel[1] - 1);
}

Size operations(const Plan& plan, const Stage& stage) {
    if (stage.anchor == no_tensor)
        return 0;
    const Primitive& anchor = plan.program[stage.anchor];
    const auto operand = [&](std::size_t slot) -> const Primitive& { return plan.program[anchor.operands[slot]]; };
    const Sizes& shape = anchor.shape;
    if (const Dims& tile = anchor.window.tile; !tile.empty())
        return shape[0] * ceil_div(shape[1], tile[0]) * ceil_div(shape[2], tile[1]);
    switch (anchor.kind) {
    case Kind::reduce: return operand(0).size;
    case Kind::scatter: return operand(1).size;
    case Kind::matmul: return anchor.size * operand(0).columns();
    case Kind::attention: {
        const Size past = anchor.attention.has_cache ? operand(Attention::past_key).shape[2] : 0;
        return anchor.rows() * (past + operand(Attention::key).shape[2]);
    }
    default: return anchor.size;
    }
}

void set_prices(const Plan& plan, const Stage& stage, StageForm& form) {
    const Machine& machine = plan.options.machine;
    form.element_cycles = arithmetic_cycles(machine, 1, stage.work + 2);
    if (stage.anchor == no_tensor)
        return;
    const Primitive& anchor = plan.program[stage.anchor];
    const auto shape = [&](std::size_t slot) {
        return plan.program.typical(plan.program[anchor.operands[slot]].shape);
    };
    const Window& window = anchor.window;
    if (!window.tile.empty()) {
        const StageCycles own = winograd_cycles(machine, {1, winograd_points(window)}, shape(1)[2], shape(1)[3]);
        form.operation_cycles = own.shared;
        form.repeated_cycles = own.repeated;
        return;
    }
    if (anchor.is_sparse()) {
        const Int channels = shape(1)[shape(1).size() - 2], columns = shape(1).back();
        const StageCycles own = sparse_cycles(machine, sparse_tile(plan, stage), anchor.density, channels, columns);
        const double share =
            static_cast<double>(product(window.kernel)) / columns / (anchor.kind == Kind::matmul ? channels : 1);
        form.operation_cycles = own.shared * share;
        form.repeated_cycles = own.repeated * share;
        return;
    }
    const auto products = [&](Int count) {
        return static_cast<double>(count) * product_work(plan, stage) / tile_efficiency;
    };
    double work = tap_work;
    switch (anchor.kind) {
    case Kind::matmul: work = products(1); break;
    case Kind::conv: work = products(shape(1)[1] * shape(1)[2]); break;
    case Kind::window: work *= static_cast<double>(anchor.operands.size() * product(window.kernel)); break;
    case Kind::normalize: work = normalize_work; break;
    case Kind::attention: work = products(shape(0)[3] + shape(2)[3]) + score_work; break;
    case Kind::recurrent: work = products(shape(1)[1] * shape(1)[2]) + cell_work; break;
    default: break;
    }
    form.operation_cycles = arithmetic_cycles(machine, 1, work);
}

Size weight_bytes(const Plan& plan, const Stage& stage) {
    if (stage.anchor == no_tensor)
        return 0;
    const Primitive& anchor = plan.program[stage.anchor];
    if (!anchor.is_contraction() && anchor.kind != Kind::recurrent)
        return 0;
    const Sizes& weights = plan.program[anchor.operands[1]].shape;
    const std::size_t axes = anchor.kind == Kind::recurrent                            ? 3
                             : anchor.kind == Kind::conv && anchor.window.tile.empty() ? 4
                                                                                       : 2;
    const Int points = anchor.window.tile.empty() ? 1 : winograd_points(anchor.window);
    const Int span = anchor.coding ? anchor.coding->span : 1;
    return floor_div(product(std::span(weights).last(axes)), span) * (points * plan.step_bytes(stage));
}

TaskCost::TaskCost(const Machine& machine, std::span<const Load> stages)
    : machine_(machine), stages_(stages), first_column_(first_column_stage(stages)) {
    for (std::size_t i = 0; i < stages.size(); ++i) {
        const auto& [form, size] = stages[i];
        const double lines = size.lines, elements = size.elements / lines, operations = size.operations / lines;
        lines_[i] = {elements * form.element_cycles + operations * form.operation_cycles,
                     operations * form.repeated_cycles,
                     size.inputs / lines,
                     size.sides / lines,
                     elements * form.element_bytes,
                     form.contraction ? elements / size.columns : 1};
    }
}

// Each round reads the weights again: from the core's own cache as far as they fit, since the kernel walks them
// to and fro. With the columns split, the threads meet after each.
double TaskCost::recurrence_cycles(Int lines, double share) const {
    const Extents<Int>& size = stages_[0].size;
    const double bytes = size.weights * share, directions = ceil_div(lines, size.output_rows);
    const double far = std::max(0.0, bytes - usable_cache * machine_.l2);
    const double reading = size.rounds * directions * ((bytes - far) / near_rate + far / shared_cache_rate);
    return std::max(lines * lines_[0].shared * share, reading) + (share < 1 ? size.rounds * round_cycles : 0);
}

double TaskCost::cycles(Int lines, Int band, double share, bool has_halo) const {
    if (stages_[0].form.recurrent)
        return recurrence_cycles(lines, share);
    const auto part = [&](std::size_t stage) { return stage >= first_column_ ? share : 1; };
    std::array<double, longest_chain> counts;
    const double bands = ceil_div(lines, band);
    double count = lines;
    double weights = 0, bands_held = 0, outside = 0;
    for (std::size_t i = stages_.size(); i-- > 0;) {
        const auto& [form, size] = stages_[i];
        const bool is_inner = i + 1 < stages_.size();
        counts[i] = count + (has_halo && is_inner ? (form.granule - 1) / 2.0 : 0);
        weights += size.weights * part(i);
        bands_held += is_inner ? counts[i] / bands * lines_[i].output * part(i) : 0;
        outside += counts[i] * (lines_[i].inputs + lines_[i].sides * part(i));
        count = counts[i] * size.input_rows / size.output_rows +
                (has_halo ? std::max<Int>(0, form.reach - form.stride) : 0);
    }
    const double buffers = bands_held + outside / bands;
    outside += lines * lines_[stages_.size() - 1].output * share;
    // Another thread wrote some of what a task reads, so none of it counts as wholly near.
    double total = traffic_cycles(machine_, outside, std::max(outside, machine_.threads > 1 ? machine_.l2 * 0.75 : 0));
    const bool weights_stay = weights + buffers <= machine_.l2 * usable_cache;
    if (bands_held > machine_.l2) // bands that leave the cache are no better than whole tensors
        total += traffic_cycles(machine_, 2 * bands_held * bands, bands_held);
    for (std::size_t i = 0; i < stages_.size(); ++i) {
        const auto& [form, size] = stages_[i];
        const Line& line = lines_[i];
        double arithmetic = counts[i] * (line.shared * part(i) + line.repeated);
        const double tile_rows = line.pixels * counts[i] / bands / (form.winograd ? winograd_pixels : 1);
        if (form.contraction && !form.sparse)
            arithmetic *= 1 + wasted_rows / std::max(tile_rows, 1.0);
        const double own_weights = size.weights * part(i);
        total += streaming_cycles(arithmetic, own_weights * (weights_stay ? 1 : bands)) + call_cycles * bands;
        // Each panel of a product reads the band again, which is free only from the cache.
        const double read = i > 0 ? lines_[i - 1].output * counts[i - 1] : counts[i] * line.inputs;
        const double passes = form.contraction && !form.winograd && own_weights > machine_.l2 / 4.0
                                  ? line.output * part(i) / line.pixels / (8 * machine_.lanes)
                                  : (i > 0 ? 2 : 0);
        const double partial_sums = counts[i] * line.output * part(i);
        const double resident =
            form.depth_passes == 1 ? buffers : bands_held + (read / form.depth_passes + partial_sums) / bands;
        total +=
            traffic_cycles(machine_, read * passes, resident * band_slack) - traffic_cycles(machine_, read * passes, 0);
    }
    return total;
}

Int depth_passes(const Plan& plan, const Stage& stage) {
    if (!plan.has_weights(stage) || !plan.program[stage.anchor].window.tile.empty() ||
        !plan.program[stage.anchor].is_contraction() || plan.program[stage.anchor].dtype != DType::f32 ||
        plan.coding_of(stage) != nullptr || plan.program[stage.anchor].is_sparse())
        return 1;
    const Primitive& anchor = plan.program[stage.anchor];
    const Dims weights = plan.program.typical(plan.program[anchor.operands[1]].shape);
    Dims counts = anchor.window.kernel;
    counts.push_back(weights[weights.size() - 2]);
    const Int depth = product(counts), comfortable = std::max<Int>(plan.options.machine.l2 / 1024, 1);
    if (2 * depth <= 3 * comfortable || weights.back() != anchor.columns() || anchor.count < 16.0 * weights.back())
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
    const auto longest = [&](Int taps) { return taps == 1 ? 1 : std::min<Int>(points - taps + 1, 6); };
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

SparseTile choose_sparse_tile(const Machine& machine, Int rows, Int channels, Int columns) {
    constexpr Int widest = 12, longest = 128;
    SparseTile best;
    double least = std::numeric_limits<double>::max();
    for (Int vectors = 2; vectors <= widest; vectors += 2) {
        const Int most = std::clamp<Int>(machine.l1 * 3 / 4 / (4 * vectors * machine.lanes) / 8 * 8, 8, longest);
        const SparseTile tile{vectors, round_up(ceil_div(channels, ceil_div(channels, most)), 8)};
        if (const double cycles = sparse_cycles(machine, tile, 0.5, channels, columns).shared; cycles < least) {
            least = cycles;
            best = tile;
        }
    }
    if (rows > few_sparse_rows || 4 * channels * columns <= machine.l2)
        return best;
    constexpr Int long_row = 1024, short_part = 16;
    const Int tiles = ceil_div(columns, 8 * machine.lanes);
    const Int panels = round_up(ceil_div(columns, long_row), machine.threads);
    return {8, std::min(short_part, round_up(channels, 8)), ceil_div(tiles, panels)};
}

SparseTile sparse_tile(const Plan& plan, const Stage& stage) {
    const Primitive& anchor = plan.program[stage.anchor];
    const Dims weights = plan.program.typical(plan.program[anchor.operands[1]].shape);
    const Int rows = plan.options.shares_weights ? few_sparse_rows + 1 : plan.program.typical(anchor.rows());
    return choose_sparse_tile(plan.options.machine, rows, weights[weights.size() - 2], weights.back());
}

bool gains_by_zeros(const Machine& machine, double density, Int rows, Int taps, Int channels, Int columns) {
    const StageCycles own =
        sparse_cycles(machine, choose_sparse_tile(machine, rows, channels, columns), density, channels, columns);
    const double bytes = 4.0 * taps * channels * columns, read = 1 - std::pow(1 - density, rows);
    const double sparse = streaming_cycles((own.shared + own.repeated) * rows * taps, bytes * read);
    return sparse < 0.95 * streaming_cycles(product_cycles(machine, rows, taps * channels, columns), bytes);
}

Tile choose_tile(const Machine& machine, const Product& product) {
    const Int shortest = *std::min_element(product.runs.begin(), product.runs.end());
    const Int spare = std::max<Int>(product.spare, machine.fma ? 1 : 2);
    Tile best;
    double least = std::numeric_limits<double>::max();
    const Int step = product.pairs ? 2 : 1, widest = round_up(ceil_div(product.columns, machine.lanes), step);
    for (Int vectors = step; vectors <= std::min<Int>(8, widest); vectors += step) {
        if (product.vectors != 0 && vectors != product.vectors)
            continue;
        const Int most = std::min<Int>((machine.registers - spare - vectors) / (vectors * product.each), 16);
        for (Int rows = 1; rows <= (product.padded ? most : std::min(most, shortest)); ++rows) {
            for (const Tile tile : {Tile{rows, vectors}, Tile{rows, vectors, !product.padded && rows > 2}}) {
                const double cycles = tile_cycles(machine, product, tile) * (tile.varies ? second_height_price : 1);
                if (cycles < least) {
                    least = cycles;
                    best = tile;
                }
            }
        }
    }
    return best;
}

} // namespace reweave::fusion
