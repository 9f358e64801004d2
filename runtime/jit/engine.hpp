// A model that compiles itself for each set of input shapes that it meets.
#pragma once

#include "graph/model.hpp"
#include "jit/executable.hpp"

namespace reweave::jit {

class Engine {
  public:
    /// Applies the standard rules. Throws `Unsupported` for an operator that nothing can run.
    Engine(ir::Model model, const fusion::Options& options);
    ~Engine();
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;

    /// From one tensor for each input, of the declared type and shape. Not for two threads at once.
    std::vector<Tensor> run(std::span<const Tensor> inputs, Trace* trace = nullptr);

    /// A promise that every run has the same inputs, so that the first may free the weights once it has packed them.
    void expect_one_variant() { is_fixed_ = true; }

    /// After the standard rules. The first run may take it away.
    [[nodiscard]] const ir::Graph& graph() const { return model_.graph; }
    [[nodiscard]] Context& context() const { return *context_; }
    /// How many compiled forms are held now; the least recently used makes way for a new one.
    [[nodiscard]] std::size_t variant_count() const { return variants_.size(); }
    static constexpr std::size_t most_variants = 16;

  private:
    /// The model for one set of input shapes.
    class Variant;

    /// A body of control flow, or what follows a result of unknown shape, within `outer`.
    Engine(ir::Graph graph, const Engine& outer);
    void inspect_inputs();
    /// The facts that a variant is compiled for.
    [[nodiscard]] std::vector<ir::Facts> signature(std::span<const Tensor> inputs) const;

    ir::Model model_;
    std::shared_ptr<Context> context_;
    int depth_ = 0;
    std::size_t compilations_ = 0;
    std::vector<bool> shaping_;
    std::vector<Tensor> fallbacks_;
    /// There can be only one variant, so it may take the model and free its weights.
    bool is_fixed_ = true;
    /// The most recently used first.
    std::vector<std::unique_ptr<Variant>> variants_;
    /// Why the one variant of a fixed model could not be made.
    std::exception_ptr failure_;
};

} // namespace reweave::jit
