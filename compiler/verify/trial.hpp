// One experiment: make an instance, apply the rule with the real engine, and run both graphs.
#pragma once

#include "compiler/verify/instance.hpp"
#include "compiler/verify/judge.hpp"
#include "compiler/verify/loss.hpp"

namespace reweave::verify {

/// All that decides a trial.
struct Genome {
    /// Null for an instance of the pattern.
    const core::Example* example = nullptr;
    bool mutated = false;
    Tape tape = {};
    /// For the decisions that the tape lacks.
    std::uint64_t seed = 0;
    std::uint64_t data_seed = 0;
    std::vector<Pin> pins = {};
    /// If not 0, the length of one axis.
    std::int64_t length = 0;
};

struct Counterexample {
    ir::Model before, after;
    std::vector<Tensor> feeds;
    Finding finding;
};

struct Trial {
    /// How far it came.
    enum class Stage : std::uint8_t { unbuilt, unmatched, guarded, held, not_run, passed, refuted };

    Stage stage = Stage::unbuilt;
    /// How many conditions of the guards held.
    int conditions = 0;
    /// Why it came no further.
    std::string reason;
    /// Replays this very trial.
    Genome genome;
    std::optional<Counterexample> counterexample;
    std::string remark = {};
    /// Of a `lossy` rule, on ordinary inputs.
    std::optional<Loss> loss = {};

    [[nodiscard]] bool fired() const { return stage >= Stage::not_run; }
};

/// Runs the trials of one rule, or of one direction of a law.
class Bench {
  public:
    Bench(const matching::Compiled& rules, std::size_t rule);

    /// Where a guard turns the instance away, mends it and tries again. Feeds it `rounds` sets of inputs.
    Trial run(Genome genome, int rounds);
    /// The elements made and computed so far: a measure of time that is the same on every machine.
    [[nodiscard]] std::size_t work() const { return work_; }
    [[nodiscard]] const Hints& hints() const { return hints_; }
    [[nodiscard]] std::size_t goals() const { return subject_.goals; }

    /// One unrelated result may be bad luck with a made-up step size. Once most are, each refutes the rule.
    bool refutes_unrelated = false;

  private:
    Trial run_once(const Genome& genome, int rounds, std::optional<Pin>& repair);
    void test(Instance& instance, Choices& choices, int rounds, Trial& trial);
    std::optional<ir::Graph> rewrite(Instance& instance, Trial& trial);
    std::optional<Pin> assess_guards(Instance& instance, Trial& trial);
    void judge_loss(const Instance& instance, int round, Finding& finding, Trial& trial) const;
    [[nodiscard]] std::vector<Tensor> draw_feeds(const Instance& instance, const Genome& genome, int round,
                                                 std::uint64_t salt = 0) const;
    void charge(const matching::Work& work);
    [[nodiscard]] ir::Model as_model(ir::Graph graph) const;

    std::size_t index_;
    const core::Rule& rule_;
    std::vector<std::shared_ptr<const ir::Function>> functions_;
    matching::Setting setting_;
    Hints hints_;
    Subject subject_;
    std::size_t work_ = 0;
};

} // namespace reweave::verify
