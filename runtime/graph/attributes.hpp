// The attributes of a node, as written; `ops/defaults.hpp` supplies those left out.
#pragma once

#include <reweave/tensor.hpp>

#include <variant>

namespace reweave::ir {

using Ints = std::vector<std::int64_t>;
using Floats = std::vector<float>;
using Strings = std::vector<std::string>;

/// The first seven are in the order of `Attribute`'s alternatives.
enum class AttributeKind : std::uint8_t { integer, real, string, tensor, ints, floats, strings, graph, other };

/// In a function's body: the value that the call gives its attribute `name`.
struct AttributeReference {
    std::string name;
    AttributeKind kind = AttributeKind::other;
    friend bool operator==(const AttributeReference&, const AttributeReference&) = default;
};

/// A kind that is not understood, as the serialised `AttributeProto`.
struct OpaqueAttribute {
    std::string bytes;
    friend bool operator==(const OpaqueAttribute&, const OpaqueAttribute&) = default;
};

/// Graphs are not here, but in `Node::bodies`.
using Attribute =
    std::variant<std::int64_t, float, std::string, Tensor, Ints, Floats, Strings, AttributeReference, OpaqueAttribute>;

/// Kept sorted by name, so that equal sets compare equal.
class Attributes {
  public:
    struct Entry {
        std::string name;
        Attribute value;
    };

    Attributes() = default;
    Attributes(std::initializer_list<Entry> entries);

    [[nodiscard]] const Attribute* find(std::string_view name) const;
    [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }
    void set(std::string_view name, Attribute value);
    void erase(std::string_view name);

    // Each gives `fallback` for an absent attribute, and throws `TypeError` for one of another kind.
    [[nodiscard]] std::int64_t get_int(std::string_view name, std::int64_t fallback) const;
    [[nodiscard]] float get_float(std::string_view name, float fallback) const;
    [[nodiscard]] std::string get_string(std::string_view name, std::string_view fallback) const;
    [[nodiscard]] Ints get_ints(std::string_view name, Ints fallback = {}) const;
    [[nodiscard]] Floats get_floats(std::string_view name, Floats fallback = {}) const;
    [[nodiscard]] Tensor get_tensor(std::string_view name) const;

    [[nodiscard]] bool empty() const { return entries_.empty(); }
    [[nodiscard]] std::size_t size() const { return entries_.size(); }
    [[nodiscard]] auto begin() const { return entries_.begin(); }
    [[nodiscard]] auto end() const { return entries_.end(); }
    [[nodiscard]] std::uint64_t hash() const;

    friend bool operator==(const Attributes& a, const Attributes& b);

  private:
    std::vector<Entry> entries_;
};

std::string to_string(const Attribute& attribute);
/// From the type, the shape and a bounded sample of the data: mapped weights stay on disk.
std::uint64_t sample_hash(const Tensor& tensor);

} // namespace reweave::ir
