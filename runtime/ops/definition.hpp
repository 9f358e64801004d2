// How an operator is defined: one row in the table of its family, with its traits, inference,
// evaluation and cost. Private to this folder.
#pragma once

#include "graph/dim_bounds.hpp"
#include "ops/evaluate.hpp"
#include "ops/traits.hpp"
#include "support/text.hpp"

namespace reweave::ops {

using ir::Dim;
using ir::Facts;
using ir::Ints;
using ir::Shape;
using SymDims = std::vector<Dim>;
using Reals = std::vector<double>;

/// The largest tensor whose elements inference follows.
constexpr std::int64_t max_elements = 64;
/// For `Definition::first_operand`: the output shapes depend on no input's data.
constexpr std::size_t shapes_only = ~std::size_t{0};

/// One use of an operator, as inference sees it. Arity and element types are already checked, and
/// each output starts with the type that the schema implies and an unknown shape.
struct Site {
    ir::Op op;
    const ir::Attributes& attributes;
    std::span<const Facts* const> inputs;
    std::span<Facts> outputs;
    std::size_t first_operand = 0;

    [[nodiscard]] bool has(std::size_t i) const { return i < inputs.size() && inputs[i] != nullptr; }
    [[nodiscard]] const Shape& shape(std::size_t i) const { return inputs[i]->shape; }
    [[nodiscard]] DType dtype(std::size_t i) const { return inputs[i]->dtype; }
    [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const;
    /// The attribute `axis`, checked against the rank of the first input and made non-negative.
    [[nodiscard]] std::size_t axis(std::int64_t fallback) const;
    /// A string attribute that must be one of `options`, as its index. The first is the default.
    [[nodiscard]] std::size_t choice(std::string_view name, std::initializer_list<std::string_view> options) const;
    /// An attribute that numbers an element type.
    [[nodiscard]] DType type_attribute(std::string_view name, DType fallback) const;

    /// The elements of an integer input of known size; those that cannot be told are `arbitrary`.
    [[nodiscard]] std::optional<SymDims> list(std::size_t i) const;
    /// The same, if every one is a number. An input that is left out has none.
    [[nodiscard]] std::optional<Ints> ints(std::size_t i) const;
    /// The element of an integer input that must have exactly one.
    [[nodiscard]] Dim scalar(std::size_t i) const;
    /// The dimensions of an input that must have this rank; unknowns if it has none.
    [[nodiscard]] SymDims dims(std::size_t i, std::size_t rank) const;
    /// Throws `TypeError` if the input is there and provably has another shape.
    void expect(std::size_t i, const SymDims& expected) const;
    void expect_one_element(std::size_t i) const;

    /// Equal for two sites only if their outputs have equal shapes.
    [[nodiscard]] std::uint64_t key() const;
    /// Equal only if their inputs are equal, too.
    [[nodiscard]] std::uint64_t data_key() const;
    [[nodiscard]] Dim unknown(std::size_t salt) const;
    [[nodiscard]] SymDims unknowns(std::size_t rank) const;

    /// Ignores an output that the node does not have. Throws `TypeError` on a negative dimension.
    void set(Shape shape, std::size_t slot = 0) const;
};

/// A site whose inputs are all constants and have passed inference. A kernel may rely on whatever
/// its inference checks, and is not called if every output is known to be empty.
struct Call : Site {
    std::span<Tensor> results;
    Context context;

    const Tensor& operator[](std::size_t i) const { return inputs[i]->constant; }
    /// The inferred shape of an output.
    [[nodiscard]] Ints sizes(std::size_t slot = 0) const { return outputs[slot].shape.sizes(); }
    [[nodiscard]] Tensor zeros(std::size_t slot = 0) const;

    // Each converts to the output's type and inferred shape, and ignores an output that is not there.
    void give(const Tensor& result, std::size_t slot = 0) const;
    void give(const Reals& result, std::size_t slot = 0) const;
    void give(const Ints& result, std::size_t slot = 0) const;
};

struct Definition {
    std::string_view name;
    Traits traits;
    /// The output shapes depend on the data of this input and later ones, and of no others.
    std::size_t first_operand = 0;
    /// Null: ONNX's own inference.
    void (*infer)(const Site&) = nullptr;
    /// Empty: ONNX's own function body.
    std::function<void(const Call&)> evaluate;
    /// Null: one operation for each element of the largest tensor, or none if elements are `moved`.
    double (*flops)(const Site&) = nullptr;
    /// Bit i: the outputs are copies of elements of input i. The last bit covers all later inputs.
    std::uint8_t moved = 0;
    /// The symbolic elements of a small output, where they are not simply moved.
    std::function<std::optional<SymDims>(const Site&)> elements;
    /// In place of `evaluate`, for operators on sequences and optionals.
    Datum (*evaluate_data)(const ir::Attributes&, std::span<const Datum>) = nullptr;
    bool random = false;
    /// Its kernel also takes and gives 8-bit floats, and 4-bit integers.
    bool float8 = false, nibbles = false;

    [[nodiscard]] bool moves(std::size_t input) const { return (moved >> (input < 7 ? input : 7) & 1U) != 0; }
};

constexpr Traits one_to_one{Mapping::one_to_one};
constexpr Traits one_to_many{Mapping::one_to_many};
constexpr Traits many_to_many{Mapping::many_to_many};
constexpr Traits opaque{};

using Family = std::vector<Definition>;
Family unary_operators();
Family binary_operators();
Family layout_operators();
Family slicing_operators();
Family indexing_operators();
Family generator_operators();
Family reduction_operators();
Family normalization_operators();
Family matrix_operators();
Family convolution_operators();
Family pooling_operators();
Family sequence_operators();
Family resize_operators();
Family sampling_operators();
Family quantization_operators();
Family selection_operators();
Family einsum_operators();
Family recurrent_operators();
Family signal_operators();

/// Null if no family has `op`. Constant time.
const Definition* find_definition(ir::Op op);

/// Checks the site against its schema and sets the types and shapes of its outputs, but no elements.
void infer_shapes(const Site& site, const Definition* definition);
/// Sets the elements of the outputs that are small integer tensors.
void infer_elements(const Site& site, const Definition& definition);

// What several families share.

/// Throws `TypeError` unless `holds`.
void require(bool holds, const char* message);
/// In [-rank, rank), made non-negative.
std::size_t checked_axis(std::int64_t axis, std::size_t rank);
/// The same for each, and none may repeat.
Ints checked_axes(Ints axes, std::size_t rank);
/// The better known of two sizes that must be equal.
Dim unify(const Dim& a, const Dim& b);
/// An element that is used as a size, and so is not negative if the operator succeeds.
Dim as_size(const Dim& element);
Dim ceil_div(const Dim& a, const Dim& b);
Dim product(const Shape& shape, std::size_t first, std::size_t last);
Shape broadcast(const Shape& a, const Shape& b);
/// Throws `TypeError` if `from` provably does not broadcast to `to`.
void check_stretches(const Shape& from, const Shape& to);
/// The numbers, if every one is known.
std::optional<Ints> numbers(std::span<const Dim> dims);
/// Symbols count as a typical size.
double typical_size(const Dim& dim);
double typical_count(const Shape& shape);
/// Inference for an output of the first input's shape.
void same_shape(const Site& site);

} // namespace reweave::ops
