// Fourier transforms, by the definition: quadratic in the length.
#include "ops/arrays.hpp"

#include <cmath>
#include <numbers>

namespace reweave::ops {
namespace {

using I = std::int64_t;

/// The axis of a DFT, which cannot be the last: that holds the real and imaginary parts.
std::size_t signal_axis(const Site& site, I given) {
    const std::size_t axis = checked_axis(given, site.shape(0).rank());
    require(axis + 1 < site.shape(0).rank(), "a DFT cannot be along the last axis");
    return axis;
}

/// The inverse of a one-sided transform gives a real signal.
bool makes_real(const Site& site) {
    return site.flag("inverse") && site.flag("onesided");
}

Dim signal_length(const Site& site, const Dim& size) {
    Dim length = site.has(1) ? as_size(site.scalar(1)) : (makes_real(site) ? (size - 1) * 2 : size);
    require(!ir::is_less(length, 1).value_or(false), "the length of a DFT must be positive");
    return length;
}

void infer_transform(const Site& site) {
    if (!site.shape(0).has_rank())
        return;
    SymDims dims = site.shape(0).dims();
    require(dims.size() >= 2 && (!dims.back().is_known() || dims.back() == 1 || dims.back() == 2),
            "the last dimension of a signal must be 1 or 2");
    if (const Dim axis = site.has(2) ? site.scalar(2) : -2; axis.is_known()) {
        Dim& size = dims[signal_axis(site, axis.value())];
        size = signal_length(site, size);
        if (site.flag("onesided") && !site.flag("inverse"))
            size = floor_div(size, 2) + 1;
    } else {
        dims = site.unknowns(dims.size());
    }
    dims.back() = makes_real(site) ? 1 : 2;
    site.set(std::move(dims));
}

void transform(const Call& call) {
    const std::size_t axis = signal_axis(call, call.has(2) ? call[2].int_at(0) : -2);
    const Ints shape = call.sizes();
    const I parts = call[0].shape().back();
    const Lanes from({call[0].shape().begin(), call[0].shape().end() - 1}, axis);
    const Lanes to({shape.begin(), shape.end() - 1}, axis);
    const I n = signal_length(call, from.length).value();
    const bool real = makes_real(call);
    const double turn = (call.flag("inverse") ? 2 : -2) * std::numbers::pi / static_cast<double>(n);
    const double scale = call.flag("inverse") ? 1 / static_cast<double>(n) : 1;
    Reals cosines(n);
    Reals sines(n);
    for (I i = 0; i < n; ++i) {
        cosines[i] = scale * std::cos(turn * static_cast<double>(i));
        sines[i] = scale * std::sin(turn * static_cast<double>(i));
    }
    const Reals x = reals(call[0]);
    Reals y(count(shape));
    for (I lane = 0; lane < from.size(); ++lane) {
        double* const out = &y[to.at(lane, 0) * shape.back()];
        for (I j = 0; j < std::min(from.length, real ? n / 2 + 1 : n); ++j) {
            // Each bin of a one-sided spectrum also stands for its mirror image.
            const double copies = real && j > 0 && 2 * j < n ? 2 : 1;
            const double re = copies * x[from.at(lane, j) * parts];
            const double im = parts == 2 ? copies * x[from.at(lane, j) * 2 + 1] : 0;
            for (I k = 0, phase = 0; k < to.length; ++k, phase += phase + j >= n ? j - n : j) {
                out[k * to.inner * shape.back()] += re * cosines[phase] - im * sines[phase];
                if (!real)
                    out[k * to.inner * 2 + 1] += re * sines[phase] + im * cosines[phase];
            }
        }
    }
    call.give(y);
}

Dim frame_length(const Site& site) {
    require(site.has(2) || site.has(3), "an STFT needs a window or a frame length");
    return site.has(3) ? as_size(site.scalar(3)) : site.dims(2, 1)[0];
}

void infer_short_time(const Site& site) {
    // PyTorch leaves out the last axis of a real signal, and ONNX Runtime takes that.
    const SymDims signal = site.dims(0, site.shape(0).rank() == 2 ? 2 : 3);
    const Dim step = as_size(site.scalar(1));
    const Dim length = frame_length(site);
    require(!ir::is_less(min(step, length), 1).value_or(false), "the step and the length of a frame must be positive");
    site.expect(2, {length});
    site.set(SymDims{signal[0], floor_div(signal[1] - length, step) + 1,
                     site.flag("onesided", true) ? floor_div(length, 2) + 1 : length, 2});
}

void short_time(const Call& call) {
    Ints signal = call[0].shape();
    signal.resize(3, 1);
    const I length = frame_length(call).value();
    const I frames = call.sizes()[1];
    const I step = frames > 1 ? call[1].int_at(0) : 0;
    Tensor framed = strided_copy(cast(call[0], DType::f64), {signal[0], frames, length, signal[2]},
                                 {signal[1] * signal[2], step * signal[2], signal[2], 1});
    if (call.has(2))
        framed = compute("Mul", {framed, cast(call[2], DType::f64).reshaped({length, 1})});
    call.give(compute("DFT", {framed}, {{"onesided", call.attributes.get_int("onesided", 1)}}));
}

} // namespace

Family signal_operators() {
    return {
        {"DFT", many_to_many, 1, infer_transform, transform},
        {"STFT", many_to_many, 1, infer_short_time, short_time},
    };
}

} // namespace reweave::ops
