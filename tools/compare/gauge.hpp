// How far one value is from another, over one run or several.
#pragma once

#include "tools/compare/comparison.hpp"

namespace reweave::comparing {

class Gauge {
  public:
    /// `declared` is the shape that the first model gives the value. Where that leaves a size open, the two may
    /// differ in it: the error is then that of the common part, and the cosine takes what one lacks as zeros.
    void add(const Tensor& a, const Tensor& b, const ir::Shape& declared = {});

    [[nodiscard]] Difference difference(const std::string& name, const Tolerance& tolerance) const;
    /// Over the elements that are finite in both.
    [[nodiscard]] double cosine() const;
    /// The length of the difference over that of the first; infinite where `max_error` is.
    [[nodiscard]] double relative_error() const;

  private:
    void add_elements(const Tensor& a, const Tensor& b);

    /// Wide enough for the square of any `f64`.
    long double ab_ = 0, aa_ = 0, bb_ = 0, squared_error_ = 0;
    double max_error_ = 0, largest_ = 0;
    DType type_ = DType::undefined;
    std::string mismatch_, resized_;
};

} // namespace reweave::comparing
