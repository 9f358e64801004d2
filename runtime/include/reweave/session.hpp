// Running a model: load, bind, run.
#pragma once

#include <reweave/error.hpp>
#include <reweave/fusion.hpp>
#include <reweave/numerics.hpp>
#include <reweave/tensor.hpp>

#include <functional>
#include <map>
#include <set>

namespace reweave {

class Model;

struct SessionOptions {
    /// 0 for one on each core that the process may use, within its control group's quota.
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

/// What one run did.
struct Profile {
    struct Kernel {
        std::vector<std::string> operators;
        /// As `plan` shows it: "loop > tiled 6x16".
        std::string method;
        double flops = 0, bytes = 0, milliseconds = 0;
        /// Its products are of bytes.
        bool is_integer = false;
    };
    /// In the order in which they ran, those of a loop's body once for each trip.
    std::vector<Kernel> kernels;
    /// The operators that ran on the reference engine.
    std::set<std::string> interpreted;
};

struct RunOptions {
    /// If set, each kernel is timed and added to it.
    Profile* profile = nullptr;
    /// Called on the running thread, every few kernels. It may throw to end the run.
    std::function<void()> poll;
};

struct Statistics {
    /// How often the session has compiled: once, unless an input needed code of its own.
    std::size_t compilations = 0;
    double compile_milliseconds = 0;
    /// The memory that large constants take, packed or not.
    std::size_t weight_bytes = 0;
    /// Of the graph after the standard rules, as `info` counts them.
    std::size_t nodes = 0;
    double flops = 0, bytes = 0;
};

/// The limits that kernels are measured against.
struct Peak {
    /// Of bare multiply-adds in registers.
    double gflops = 0;
    /// Of reading memory that is larger than the caches.
    double gigabytes_per_second = 0;
    /// Of bytes: four times `gflops` where an instruction multiplies that many more of them.
    double integer_gops = 0;
};

/// A model, compiled when it is opened, that runs at any size which it leaves open:
///
///     Session session("encoder.onnx", {.threads = 2});
///     std::vector<Tensor> outputs = session.run({{"input_ids", ids}, {"attention_mask", mask}});
///
/// Inputs are read where they are, never copied. Results are the caller's own, and share no memory.
/// Several threads may run it at once. Every failure is an `Error`.
class Session {
  public:
    using Feeds = std::map<std::string, Tensor, std::less<>>;

    explicit Session(const std::string& path, const SessionOptions& options = {});
    /// From a serialised `ModelProto`.
    explicit Session(std::span<const std::byte> bytes, const SessionOptions& options = {});
    explicit Session(const Model& model, const SessionOptions& options = {});
    /// Frees each of the model's weights as soon as it is packed.
    explicit Session(Model&& model, const SessionOptions& options = {});
    Session(Session&& other) noexcept;
    Session& operator=(Session&& other) noexcept;
    ~Session();

    [[nodiscard]] const std::vector<Port>& inputs() const;
    [[nodiscard]] const std::vector<Port>& outputs() const;

    /// Gives the input this tensor in every later run.
    void bind(std::string_view name, Tensor tensor);
    /// The outputs, in their order, from the bound inputs and `feeds`, which come first.
    std::vector<Tensor> run(const Feeds& feeds = {});
    std::vector<Tensor> run(const Feeds& feeds, const RunOptions& options);
    /// The same with no names to look up: a tensor for each of `inputs()`, or none where it is bound or has a default.
    std::vector<Tensor> run_in_order(std::span<const Tensor> tensors, const RunOptions& options = {});

    [[nodiscard]] Statistics statistics() const;
    /// On the session's threads. Takes a few tenths of a second.
    Peak measure_peak();

  private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace reweave
