// Models: building, loading, saving and walking them.
//
// Operators are in ONNX's newest form whatever the model's opset; saving lowers them to it.
#pragma once

#include <reweave/error.hpp>
#include <reweave/tensor.hpp>

#include <map>
#include <variant>

namespace reweave {

namespace ir {
class Graph;
struct Model;
} // namespace ir
namespace detail {
struct Access;
}

class Node;
struct Use;

/// A number, or a symbolic size such as `batch`.
struct Dimension {
    Dimension(std::int64_t size = 0) : size(size) {}
    Dimension(int size) : size(size) {}
    Dimension(std::string symbol) : symbol(std::move(symbol)) {}
    Dimension(const char* symbol) : symbol(symbol) {}

    std::optional<std::int64_t> size;
    /// If there is no size: a name, or an expression over names. An unknown starts with "?".
    std::string symbol;

    friend bool operator==(const Dimension&, const Dimension&) = default;
};

using Attribute = std::variant<std::int64_t, float, std::string, Tensor, std::vector<std::int64_t>, std::vector<float>,
                               std::vector<std::string>>;
using Attributes = std::map<std::string, Attribute>;

/// A graph input, a constant, or one output of a node. Like `Node` it is a light handle, valid until
/// its model is rewritten or destroyed.
class Value {
  public:
    /// An absent value, such as an optional input that is left out. Asking anything of it throws.
    Value() = default;
    explicit operator bool() const { return graph_ != nullptr; }

    /// Empty for one that a rule made, until the model is saved and loaded again.
    [[nodiscard]] std::string name() const;
    /// `undefined` if it is unknown.
    [[nodiscard]] DType dtype() const;
    /// Nothing if the rank is unknown.
    [[nodiscard]] std::optional<std::vector<Dimension>> shape() const;
    /// No tensor unless it is a constant.
    [[nodiscard]] Tensor constant() const;
    /// Absent for an input or a constant.
    [[nodiscard]] Node producer() const;
    /// A use inside a body counts as one by the If, Loop or Scan, at an index past its inputs.
    [[nodiscard]] std::vector<Use> uses() const;
    [[nodiscard]] bool is_output() const;

    friend bool operator==(const Value&, const Value&) = default;

  private:
    friend struct detail::Access;
    const ir::Graph* graph_ = nullptr;
    std::uint32_t index_ = 0;
};

class Node {
  public:
    /// An absent node. Asking anything of it throws.
    Node() = default;
    explicit operator bool() const { return graph_ != nullptr; }

    [[nodiscard]] std::string op() const;
    /// Empty for the standard domain.
    [[nodiscard]] std::string domain() const;
    [[nodiscard]] std::string name() const;
    [[nodiscard]] std::vector<Value> inputs() const;
    [[nodiscard]] std::vector<Value> outputs() const;
    /// As written, or else its default.
    [[nodiscard]] std::optional<Attribute> attribute(std::string_view name) const;
    /// Those that are written.
    [[nodiscard]] Attributes attributes() const;
    /// The nodes of a graph attribute, such as `then_branch`, in dependency order.
    [[nodiscard]] std::vector<Node> body(std::string_view attribute) const;

    friend bool operator==(const Node&, const Node&) = default;

  private:
    friend struct detail::Access;
    const ir::Graph* graph_ = nullptr;
    std::uint32_t index_ = 0;
};

struct Use {
    Node node;
    std::size_t input = 0;
};

/// Adds nodes to a graph. A node that is not valid in the model's opset throws, and is not added.
class Builder {
  public:
    Value constant(Tensor tensor, std::string name = {});
    /// The first output. A custom operator is written "com.example.Name".
    Value node(std::string_view op, const std::vector<Value>& inputs, const Attributes& attributes = {});
    /// All of `outputs` outputs.
    std::vector<Value> node(std::string_view op, const std::vector<Value>& inputs, const Attributes& attributes,
                            std::size_t outputs);
    /// States the type of an output of a custom operator, which inference cannot tell.
    void declare(Value result, DType type, const std::vector<Dimension>& shape);
    /// The same, with the type and shape of another value, unknown dimensions included.
    void declare(Value result, Value like);

  protected:
    Builder() = default;
    friend struct detail::Access;

    ir::Graph* graph_ = nullptr;
    std::int64_t opset_ = 0;
    std::optional<std::uint32_t> position_;

  private:
    void declare(Value result, DType type, const std::vector<Dimension>& shape, Value like);
};

/// Copying one shares its weights. One thread at a time may use it, even to find matches.
class Model : public Builder {
  public:
    /// An empty model.
    explicit Model(std::int64_t opset = 18);
    Model(const Model& other);
    /// `other` may then only be assigned to or destroyed.
    Model(Model&& other) noexcept;
    Model& operator=(Model other) noexcept;
    ~Model();

    Value add_input(const std::string& name, DType type, const std::vector<Dimension>& shape);
    void add_output(const std::string& name, Value value);

    [[nodiscard]] std::int64_t opset() const;
    /// Throws `Error` if a node has no form in that opset.
    void set_opset(std::int64_t opset);
    /// Fixes the sizes of an input, apart from those given as -1, and infers the model again. Throws `Error`,
    /// and changes nothing, if the model cannot take them.
    void fix_shape(const std::string& input, const std::vector<std::int64_t>& sizes);
    /// The same for a named dimension, such as `batch`, wherever it appears.
    void fix_dimension(const std::string& name, std::int64_t size);
    [[nodiscard]] std::vector<Value> inputs() const;
    [[nodiscard]] std::vector<Value> outputs() const;
    /// In dependency order, without those in bodies.
    [[nodiscard]] std::vector<Node> nodes() const;
    /// Absent if no value has the name.
    [[nodiscard]] Value value(std::string_view name) const;

  private:
    friend struct detail::Access;
    std::unique_ptr<ir::Model> model_;
};

/// A `.onnx`, `.onnxtxt` or `.textproto` file.
Model load(const std::string& path);
/// A serialised `ModelProto`.
Model load_bytes(std::span<const std::byte> bytes);
Model load_bytes(std::string_view bytes);
/// The file appears whole or not at all.
void save(const Model& model, const std::string& path);
std::string save_bytes(const Model& model);

} // namespace reweave
