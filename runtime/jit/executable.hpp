// A plan made ready to run: its code compiled, its weights packed, its memory laid out.
#pragma once

#include "codegen/code.hpp"
#include "jit/thread_pool.hpp"

#include <array>
#include <map>
#include <set>

namespace reweave::jit {

using namespace codegen; // NOLINT(google-build-using-namespace)

/// What one run did.
struct Trace {
    struct Kernel {
        std::vector<std::string> operators;
        std::string method;
        double flops = 0, bytes = 0, milliseconds = 0;
    };
    std::vector<Kernel> kernels;
    /// The operators that ran on the reference engine.
    std::set<std::string> interpreted;
};

/// What all the executables of one model share.
struct Context {
    struct Packed {
        /// While the source lives, no other constant has its address.
        std::weak_ptr<const void> source;
        std::weak_ptr<std::byte> data;
    };

    explicit Context(const fusion::Options& options) : options(options), pool(options.machine.threads) {}

    fusion::Options options;
    ThreadPool pool;
    /// By `packing_key`, so that a new input shape seldom means another copy of the weights.
    std::map<fusion::Dims, Packed> weights;
    /// Spent on planning and compiling so far.
    double compile_milliseconds = 0;
};

class Executable {
  public:
    /// `graph` is the one that was lowered. Weights that only these two hold are freed once packed.
    Executable(ir::Graph graph, fusion::Plan plan, Context& context);

    /// Allocates only outputs, and only while the caller still holds earlier ones.
    std::vector<Tensor> run(std::span<const Tensor> inputs, Trace* trace);

  private:
    using TensorId = fusion::TensorId;

    struct Function {
        KernelFunction call = nullptr;
        std::vector<TensorId> inputs;
        std::vector<Failure> failures;
        std::shared_ptr<std::byte> weights;
        /// Where its band is in a thread's memory, and the bytes of a line.
        std::int64_t band = 0, line = 0;
    };
    struct Kernel {
        std::vector<Function> functions;
        /// Where the functions' own memory starts, after the bands.
        std::int64_t scratch = 0;
        Trace::Kernel summary;
        /// Of an external.
        ir::Node node;
        std::vector<TensorId> results;
    };

    void describe_kernels(const ir::Graph& graph);
    void generate_code();
    void lay_out_memory();
    void pack_weights();
    [[nodiscard]] std::byte* address(TensorId id) const;
    void run_task(std::size_t group, std::size_t task, std::size_t thread);
    void interpret(std::size_t group);
    [[nodiscard]] Tensor view(TensorId id, fusion::Dims shape, std::shared_ptr<const void> owner) const;

    fusion::Plan plan_;
    Context& context_;
    std::vector<Kernel> kernels_;
    std::map<ir::NodeId, std::string> names_;
    std::shared_ptr<void> code_;
    std::shared_ptr<std::byte> arena_;
    std::byte* scratch_ = nullptr;
    std::int64_t scratch_bytes_ = 0;
    /// By tensor, for those that are their own home.
    std::vector<std::byte*> homes_;
    std::vector<TensorId> inputs_;
    /// The one in use and a spare, since callers tend to hold one result while they ask for the next.
    std::map<TensorId, std::array<std::shared_ptr<std::byte>, 2>> outputs_;
    /// By thread.
    std::vector<std::vector<void*>> arguments_;
};

} // namespace reweave::jit
