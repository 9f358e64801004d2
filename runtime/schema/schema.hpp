// ONNX's operator schemas, without its headers.
#pragma once

#include "graph/attributes.hpp"
#include "graph/op.hpp"

namespace reweave::schema {

/// The element types that a parameter takes: bit n for the `DType` numbered n.
using TypeSet = std::uint64_t;

constexpr TypeSet type_bit(DType type) {
    return static_cast<unsigned>(type) < 64 ? TypeSet{1} << static_cast<unsigned>(type) : 0;
}

struct Parameter {
    enum class Arity : std::uint8_t { single, optional, variadic };

    std::string name;
    Arity arity = Arity::single;
    /// Parameters with the same type variable have the same type. Empty where none is shared.
    std::string type_variable;
    TypeSet types = 0;
    /// Also takes sequences or optionals.
    bool non_tensor = false;
};

struct AttributeSchema {
    std::string name;
    ir::AttributeKind kind = ir::AttributeKind::other;
    bool required = false;
    /// Absent where ONNX gives none, or gives it only in prose; see `ops/defaults.hpp`.
    std::optional<ir::Attribute> fallback;
};

struct Schema {
    ir::Op op;
    /// The opset that introduced this form.
    std::int64_t since = 0;
    std::vector<Parameter> inputs, outputs;
    std::size_t min_inputs = 0, max_inputs = 0, min_outputs = 0, max_outputs = 0;
    /// Sorted by name.
    std::vector<AttributeSchema> attributes;
    bool has_function_body = false;

    [[nodiscard]] const AttributeSchema* attribute(std::string_view name) const;
};

/// The newest opset of the standard domain.
std::int64_t newest_opset();
/// The newest form of `op`; null if ONNX has none. Constant time, and safe from any thread.
const Schema* find(ir::Op op);
/// The form in force at `opset`; null if there is none yet, or it is deprecated.
const Schema* find(ir::Op op, std::int64_t opset);
/// The newest form of every operator of the standard domain, sorted by name.
const std::vector<const Schema*>& all();

} // namespace reweave::schema
