// A graph that can be run: a model's own, or a body.
//
// It is compiled once, for all sizes, as soon as the ranks of its inputs are known. That code may
// rest on guesses, chiefly that two open sizes which an operator broadcasts are equal. For inputs
// that break one, it is compiled again: first with the sizes that are 0 or 1 as numbers, which
// serves all inputs that broadcast alike, and only if that fails with all of them.
#pragma once

#include "fusion/lower.hpp"
#include "jit/workspace.hpp"

#include <list>

namespace reweave::jit {

class Routine {
  public:
    /// Of a normalised graph, `depth` bodies down. The caller holds `context.compiling`, and commits the weights after.
    Routine(ir::Graph graph, Context& context, int depth = 0);
    ~Routine();
    Routine(const Routine&) = delete;
    Routine& operator=(const Routine&) = delete;

    /// From one datum for each input. For any number of threads at once.
    std::vector<ops::Datum> run(std::span<const ops::Datum> inputs, const Call& call);

    /// Of the further forms, the least recently used makes way for a new one.
    static constexpr std::size_t most_variants = 16;

  private:
    /// The graph, compiled for some of its inputs.
    class Variant;
    /// Which sizes of the inputs are numbers in a variant.
    enum class Fixing : std::uint8_t { declared, small, all };
    struct Input {
        ir::Facts declared;
        fusion::Shaping shaping = fusion::Shaping::none;
        bool is_used = false;
    };

    [[nodiscard]] bool is_compiled_in(const Input& input, const Tensor& tensor, Fixing fixing) const;
    [[nodiscard]] bool fits_declared(std::span<const ops::Datum> inputs) const;
    [[nodiscard]] std::vector<ir::Facts> signature(std::span<const ops::Datum> inputs, Fixing fixing) const;
    std::shared_ptr<Variant> variant_for(std::span<const ops::Datum> inputs, Fixing fixing, bool cautious);
    void require_valid(std::span<const ops::Datum> inputs) const;

    Context& context_;
    int depth_;
    std::vector<Input> inputs_;
    /// For the inputs as they are declared; null if that leaves too much open.
    std::shared_ptr<Variant> general_;
    /// Only if further variants may be needed.
    std::optional<DormantGraph> graph_;
    /// Guarded by `context_.compiling`; the most recently used first.
    std::list<std::shared_ptr<Variant>> variants_;
};

/// Normalises the model, and compiles its graph.
std::unique_ptr<Routine> open_routine(ir::Model model, Context& context);

} // namespace reweave::jit
