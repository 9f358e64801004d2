// What the definitions of `ai.onnx.ml` share. No schema is checked for them: inference sets the types too.
#pragma once

#include "ops/arrays.hpp"

namespace reweave::ops {

Family ml_feature_operators();
Family ml_margin_operators();
Family ml_tree_operators();

/// Of the first input. One of rank 1 is a single row.
Dim row_count(const Site& site);

/// The first input of a call, as numbers.
struct Examples {
    explicit Examples(const Call& call);
    [[nodiscard]] std::span<const double> operator[](std::size_t row) const {
        return {data.data() + row * width, width};
    }

    Reals data;
    std::size_t rows, width;
};

/// A list of floats, or else the tensor `NAME_as_tensor`; empty if there is neither.
Reals numbers_of(const ir::Attributes& attributes, std::string_view name);
ir::Strings words_of(const ir::Attributes& attributes, std::string_view name);

/// The `classlabels_*` of a classifier, as a tensor of `i64` or of strings.
Tensor class_labels(const ir::Attributes& attributes);
/// A label for each row, and so many scores.
void infer_classifier(const Site& site, std::int64_t scores);
void give_labels(const Call& call, const Ints& classes);

/// In the order in which `TreeEnsemble` numbers them.
enum class Transform : std::uint8_t { none, softmax, logistic, softmax_zero, probit };
Transform transform_of(const Site& site);
void transform(std::span<double> scores, Transform how);

} // namespace reweave::ops
