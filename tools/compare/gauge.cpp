#include "tools/compare/gauge.hpp"

#include "graph/float_format.hpp"
#include "ops/arrays.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace reweave::comparing {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

bool differs_only_where_open(const Tensor& a, const Tensor& b, const ir::Shape& declared) {
    if (a.rank() != b.rank() || (declared.has_rank() && declared.rank() != a.rank()))
        return false;
    for (std::size_t axis = 0; axis < declared.rank(); ++axis)
        if (a.shape()[axis] != b.shape()[axis] && declared[axis].is_known())
            return false;
    return true;
}

Tensor common_part(const Tensor& tensor, const Tensor& other) {
    Tensor::Dims shape = tensor.shape();
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        shape[axis] = std::min(shape[axis], other.shape()[axis]);
    return element_count(shape) == 0 ? Tensor::zeros(tensor.dtype(), shape)
                                     : ops::strided_copy(tensor, shape, ops::strides_of(tensor.shape()));
}

long double energy(const Tensor& tensor) {
    long double total = 0;
    for (const long double x : tensor.to_doubles())
        total += std::isfinite(x) ? x * x : 0;
    return total;
}

} // namespace

void Gauge::add(const Tensor& a, const Tensor& b, const ir::Shape& declared) {
    type_ = a.dtype();
    const auto shapes = [&] { return cat(type_, list_text(a.shape()), " against ", b.dtype(), list_text(b.shape())); };
    if (type_ == b.dtype() && a.shape() == b.shape()) {
        if (is_plain(type_))
            add_elements(a, b);
        else if (a != b)
            mismatch_ = "other values";
    } else if (type_ == b.dtype() && is_plain(type_) && differs_only_where_open(a, b, declared)) {
        const Tensor x = common_part(a, b);
        const Tensor y = common_part(b, a);
        add_elements(x, y);
        aa_ += energy(a) - energy(x);
        bb_ += energy(b) - energy(y);
        resized_ = shapes();
    } else {
        mismatch_ = shapes();
    }
}

void Gauge::add_elements(const Tensor& a, const Tensor& b) {
    if (!is_float(type_) && a != b) // large integers that differ may be one double
        max_error_ = std::max(max_error_, 1.0);
    const std::vector<double> first = a.to_doubles();
    const std::vector<double> second = b.to_doubles();
    for (std::size_t i = 0; i < first.size(); ++i) {
        if (std::isfinite(first[i]))
            largest_ = std::max(largest_, std::abs(first[i]));
        if (std::isfinite(first[i]) && std::isfinite(second[i])) {
            const long double x = first[i];
            const long double y = second[i];
            ab_ += x * y;
            aa_ += x * x;
            bb_ += y * y;
            squared_error_ += (x - y) * (x - y);
            max_error_ = std::max(max_error_, std::abs(first[i] - second[i]));
        } else if (first[i] != second[i] && !(std::isnan(first[i]) && std::isnan(second[i]))) {
            max_error_ = infinity;
        }
    }
}

double Gauge::cosine() const {
    if (!mismatch_.empty())
        return 0;
    if (max_error_ == 0 && resized_.empty())
        return 1;
    if (aa_ <= 0 || bb_ <= 0)
        return aa_ <= 0 && bb_ <= 0 && max_error_ < infinity ? 1 : 0;
    return std::clamp(static_cast<double>(ab_ / std::sqrt(aa_) / std::sqrt(bb_)), -1.0, 1.0);
}

double Gauge::relative_error() const {
    if (!mismatch_.empty() || max_error_ == infinity)
        return infinity;
    return squared_error_ == 0 ? 0 : static_cast<double>(std::sqrt(squared_error_ / (aa_ > 0 ? aa_ : bb_)));
}

Difference Gauge::difference(const std::string& name, const Tolerance& tolerance) const {
    if (!mismatch_.empty() || (!resized_.empty() && !tolerance.lengths_may_move))
        return {name, false, infinity, 0, mismatch_.empty() ? resized_ : mismatch_};
    const double usual = is_float(type_) ? std::max(1e-4, 4 * float_format(type_).epsilon()) : 0;
    const double allowed = is_float(type_) ? tolerance.absolute + tolerance.relative.value_or(usual) * largest_ : 0;
    const bool is_near = !tolerance.by_element || (max_error_ <= allowed && resized_.empty());
    const bool agrees = max_error_ < infinity && is_near && cosine() >= tolerance.min_cosine.value_or(-1);
    return {name, agrees, max_error_, cosine(), {}, resized_};
}

} // namespace reweave::comparing
