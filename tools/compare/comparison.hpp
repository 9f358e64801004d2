// Running two models on the same inputs with the reference engine, for `compare` and `--check`.
#pragma once

#include "graph/model.hpp"
#include "io/tensor_io.hpp"

namespace reweave::comparing {

/// Floats agree within `absolute + relative * m`, where `m` is the largest finite magnitude in the
/// first model's tensor. NaNs and infinities must match, and other types must be equal.
struct Tolerance {
    /// If unset, 1e-4, or four units in the last place of a 16-bit type.
    std::optional<double> relative;
    double absolute = 1e-6;
    /// The least cosine that agrees, for any type.
    std::optional<double> min_cosine = {};
    /// If not, the cosine alone decides.
    bool by_element = true;
    /// Two tensors may differ in a size that the model leaves open. They then agree by the cosine alone, if at all.
    bool lengths_may_move = false;
};

struct Difference {
    std::string name;
    bool agrees = true;
    /// Infinite if a NaN or an infinity has no match, or there is a `mismatch`.
    double max_error = 0;
    /// Over the elements that are finite in both.
    double cosine = 1;
    /// Why the two cannot be compared element by element; empty if they can.
    std::string mismatch;
    /// The two shapes, if they differ under `lengths_may_move`.
    std::string resized = {};
};

struct Comparison {
    /// Matched by name.
    std::vector<Difference> outputs;
    /// If an output differs: the first value of the second model that differs from its namesake.
    std::optional<Difference> first;
    /// The node that makes it.
    std::string culprit;
    /// Of several samples, the one on which it differs.
    std::string sample;

    [[nodiscard]] bool agrees() const;
};

/// The inputs in `folder`; if that is empty, seeded ones that suit both models.
io::Feeds shared_feeds(const ir::Model& a, const ir::Model& b, const std::string& folder);

/// Each model takes the feeds that name its inputs. Throws `Error` if one cannot run.
Comparison compare_models(const ir::Model& a, const ir::Model& b, const io::Feeds& feeds, Tolerance tolerance = {});
/// For models whose inputs differ, as in layout.
Comparison compare_models(const ir::Model& a, const io::Feeds& a_feeds, const ir::Model& b, const io::Feeds& b_feeds,
                          Tolerance tolerance = {});

/// With three significant digits.
std::string error_text(double error);
/// One line: that the models agree, or where they first differ.
std::string verdict(const Comparison& comparison);

} // namespace reweave::comparing
