// Running a model: load, bind, run.
#pragma once

#include <reweave/error.hpp>
#include <reweave/fusion.hpp>
#include <reweave/numerics.hpp>
#include <reweave/tensor.hpp>

#include <map>

namespace reweave {

class Model;

struct SessionOptions {
    /// 0 for one on each core.
    int threads = 0;
    Fusion fusion = Fusion::full;
    Numerics numerics = Numerics::rounding;
};

/// An input or an output, as the model declares it.
struct Port {
    std::string name;
    DType dtype = DType::undefined;
    /// -1 for a dimension that is not fixed; nothing if even the rank is not.
    std::optional<Tensor::Dims> shape;
    /// An input with a default, which need not be bound.
    bool optional = false;
};

/// A model, compiled for each set of input shapes when it is first met. Inputs are read where they
/// are, never copied. Runs from several threads take turns. Every failure is an `Error`.
class Session {
  public:
    using Feeds = std::map<std::string, Tensor, std::less<>>;

    explicit Session(const std::string& path, const SessionOptions& options = {});
    /// From a serialised `ModelProto`.
    explicit Session(std::span<const std::byte> bytes, const SessionOptions& options = {});
    explicit Session(const Model& model, const SessionOptions& options = {});
    Session(Session&& other) noexcept;
    Session& operator=(Session&& other) noexcept;
    ~Session();

    [[nodiscard]] const std::vector<Port>& inputs() const;
    [[nodiscard]] const std::vector<Port>& outputs() const;

    /// Gives the input this tensor in every later run.
    void bind(std::string_view name, Tensor tensor);
    /// The outputs, in their order, from the bound inputs and `feeds`, which come first.
    std::vector<Tensor> run(const Feeds& feeds = {});

  private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace reweave
