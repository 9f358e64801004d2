#include "tools/convert/smoothing.hpp"

#include "ops/arrays.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::converting {
namespace {

/// A layer's weights, as `[inputs, outputs]` or `[outputs, inputs, taps]`.
class Matrix {
  public:
    Matrix(const ir::Graph& graph, const ir::Node& layer)
        : tensor_(graph[layer.input(1)].facts.constant),
          lanes_(tensor_.shape(), layer.op.is("Conv") || layer.attributes.get_int("transB", 0) != 0 ? 1 : 0),
          is_by_input_(!layer.op.is("Conv") && layer.attributes.get_int("transB", 0) == 0) {}

    [[nodiscard]] std::size_t inputs() const { return lanes_.length; }
    [[nodiscard]] std::size_t outputs() const { return is_by_input_ ? lanes_.inner : lanes_.outer; }
    [[nodiscard]] double taps() const { return is_by_input_ ? 1 : static_cast<double>(lanes_.inner); }

    /// Calls `visit(input, output, magnitude)`.
    template <class Visit> void each(Visit visit) const {
        const float* weight = tensor_.data<float>().data();
        for (std::int64_t outer = 0; outer < lanes_.outer; ++outer)
            for (std::int64_t input = 0; input < lanes_.length; ++input)
                for (std::int64_t inner = 0; inner < lanes_.inner; ++inner)
                    visit(input, is_by_input_ ? inner : outer, std::abs(*weight++));
    }

  private:
    Tensor tensor_;
    ops::Lanes lanes_;
    bool is_by_input_;
};

/// Of each output, up to a constant factor: each operand's rounding, times the other's energy.
std::vector<double> predicted_errors(const Matrix& weights, std::span<const Channel> channels,
                                     std::span<const float> scales, bool symmetric, int levels) {
    Extent whole;
    double operand_energy = 0;
    for (std::size_t k = 0; k < channels.size(); ++k) {
        whole = {std::min(whole.min, channels[k].extent.min / scales[k]),
                 std::max(whole.max, channels[k].extent.max / scales[k])};
        operand_energy += channels[k].squares / channels[k].count / scales[k] / scales[k];
    }
    std::vector<double> largest(weights.outputs());
    std::vector<double> errors(weights.outputs());
    weights.each([&](std::size_t input, std::size_t output, double magnitude) {
        const double scaled = magnitude * scales[input];
        largest[output] = std::max(largest[output], scaled);
        errors[output] += scaled * scaled;
    });
    for (std::size_t n = 0; n < errors.size(); ++n)
        errors[n] = std::pow(whole.span(symmetric) / 255, 2) * errors[n] +
                    std::pow(largest[n] / levels, 2) * weights.taps() * operand_energy;
    return errors;
}

/// Each output counts the same, however small its weights: it may be a score beside a coordinate.
double mean_ratio(std::span<const double> after, std::span<const double> before) {
    double total = 0, count = 0;
    for (std::size_t n = 0; n < after.size(); ++n) {
        if (before[n] != 0) {
            total += after[n] / before[n];
            ++count;
        }
    }
    return count > 0 ? total / count : 1;
}

std::vector<float> scales_for(std::span<const Channel> channels, std::span<const float> rows, double share) {
    double widest = 0;
    for (const Channel& channel : channels)
        widest = std::max(widest, channel.extent.reach());
    const double heaviest = std::ranges::max(rows);
    std::vector<float> scales(channels.size());
    for (std::size_t k = 0; k < scales.size(); ++k) {
        // A channel that was silent on the samples may not always be.
        const double reach = channels[k].extent.reach() / widest;
        scales[k] = static_cast<float>(std::pow(reach > 1e-5 ? reach : 1, share) /
                                       std::pow(std::max(rows[k] / heaviest, 1e-3), 1 - share));
    }
    return scales;
}

} // namespace

void add_channels(std::vector<Channel>& channels, const Tensor& tensor, int axis) {
    if (tensor.size() == 0)
        return;
    const ops::Lanes lanes(tensor.shape(), axis < 0 ? tensor.rank() + axis : axis);
    channels.resize(std::max<std::size_t>(channels.size(), lanes.length));
    const float* next = tensor.data<float>().data();
    for (std::int64_t outer = 0; outer < lanes.outer; ++outer) {
        for (Channel& channel : std::span(channels).first(lanes.length)) {
            for (std::int64_t inner = 0; inner < lanes.inner; ++inner) {
                const double x = *next++;
                channel.extent = {std::min(channel.extent.min, x), std::max(channel.extent.max, x)};
                channel.squares += x * x;
            }
            channel.count += static_cast<double>(lanes.inner);
        }
    }
}

std::optional<int> summed_axis(const ir::Graph& graph, const ir::Node& node) {
    const Tensor weights = node.input(1) ? graph[node.input(1)].facts.constant : Tensor();
    if (node.legacy || !weights || weights.dtype() != DType::f32 || weights.size() == 0)
        return std::nullopt;
    if (node.op.is("Conv") && node.attributes.get_int("group", 1) == 1)
        return 1;
    if ((node.op.is("MatMul") && weights.rank() == 2) ||
        (node.op.is("Gemm") && node.attributes.get_int("transA", 0) == 0))
        return -1;
    return std::nullopt;
}

bool drowns_a_channel(const ir::Graph& graph, const ir::Node& convolution, std::span<const Channel> channels,
                      bool symmetric) {
    const Tensor& weights = graph[convolution.input(1)].facts.constant;
    if (weights.dtype() != DType::f32 || weights.size() == 0 || weights.rank() < 3)
        return false;
    const std::span<const float> values = weights.data<float>();
    const std::int64_t rows = weights.shape()[0], columns = weights.shape()[1],
                       taps = std::ssize(values) / rows / columns;
    const std::int64_t groups = convolution.attributes.get_int("group", 1);
    const bool is_transposed = convolution.op.is("ConvTranspose");
    if (std::ssize(channels) != (is_transposed ? rows : groups * columns))
        return false;
    Extent all;
    for (const Channel& channel : channels)
        all = {std::min(all.min, channel.extent.min), std::max(all.max, channel.extent.max)};
    const double step = all.span(symmetric) / 255;
    double signal = 0, noise = 0;
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
        const std::int64_t row = i / taps / columns, column = i / taps % columns;
        const double span =
            channels[is_transposed ? row : row * groups / rows * columns + column].extent.span(symmetric);
        signal = std::max(signal, std::abs(values[i]) * span);
        noise = std::max(noise, std::abs(values[i]) * std::min(step, span));
    }
    return 16 * noise > signal;
}

Smoothing choose_smoothing(const ir::Graph& graph, std::span<const ir::NodeId> layers,
                           std::span<const Channel> channels, bool symmetric, int levels) {
    std::vector<Matrix> matrices;
    std::vector<std::vector<double>> plain_errors;
    std::vector<float> rows(channels.size());
    for (const ir::NodeId layer : layers) {
        const Matrix& matrix = matrices.emplace_back(graph, graph[layer]);
        if (matrix.inputs() != channels.size())
            return {};
        matrix.each([&](std::size_t input, std::size_t, float size) { rows[input] = std::max(rows[input], size); });
        plain_errors.push_back(
            predicted_errors(matrix, channels, std::vector<float>(rows.size(), 1), symmetric, levels));
    }
    Smoothing best;
    if (channels.empty())
        return best;
    for (const double share : {0.35, 0.5, 0.65, 0.8}) {
        Smoothing tried{scales_for(channels, rows, share), 0};
        for (std::size_t i = 0; i < matrices.size(); ++i)
            tried.error +=
                mean_ratio(predicted_errors(matrices[i], channels, tried.scales, symmetric, levels), plain_errors[i]) /
                static_cast<double>(matrices.size());
        if (tried.error < best.error && std::ranges::all_of(tried.scales, [](float x) { return std::isnormal(x); }))
            best = std::move(tried);
    }
    return best;
}

} // namespace reweave::converting
