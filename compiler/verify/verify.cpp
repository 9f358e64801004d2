// The search for a counterexample. Fresh instances keep it broad; mutants of those that came furthest
// get it past narrow guards. The number of trials is bounded, and nothing depends on the clock.
#include "compiler/verify/verify.hpp"

#include "compiler/verify/counterexample.hpp"
#include "compiler/verify/prove.hpp"
#include "rewrite/settings.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <set>

namespace reweave::verify {
namespace {

using Stage = Trial::Stage;

constexpr int rounds = 8;
/// Trials for each instance that is asked for.
constexpr int trials_per_instance = 10;
/// A rule that has hardly fired gets this many trials before the search gives up.
constexpr int patience = 20'000;
/// Of `Bench::work`. A rule on large tensors gets fewer instances, not more time.
constexpr std::size_t work_per_instance = 48'000, most_work_in_vain = 100'000'000;
/// Of `Bench::goals`, likewise for a large pattern.
constexpr std::size_t goals_per_instance = 1'000, most_goals_in_vain = 600'000;
/// Past what 8 and 16 bits can count.
constexpr std::int64_t long_axes[] = {300, 66'000};
constexpr std::size_t corpus_size = 48;

class Campaign {
  public:
    Campaign(Bench& bench, std::uint64_t seed) : bench_(bench), random_(seed) {}

    Genome fresh(const core::Example* example = nullptr, bool mutated = false) {
        return {example, mutated, {}, random_.next() | 1U, random_.next()};
    }

    /// Whether the rule fired.
    bool attempt(Genome genome) {
        Trial trial = bench_.run(std::move(genome), rounds);
        last_reason = trial.reason;
        const bool fired = trial.fired();
        if (trial.stage == Stage::passed && !seen_.insert(fingerprint(trial.genome)).second)
            return fired;
        note(trial);
        const auto rank = [](const Trial& t) { return std::pair(t.stage, t.conditions); };
        if (rank(trial) > rank(best))
            corpus_.clear();
        if (rank(trial) >= rank(best) && trial.genome.length == 0)
            (corpus_.size() < corpus_size ? corpus_.emplace_back() : corpus_[random_.below(corpus_size)]) =
                trial.genome;
        if (rank(trial) > rank(best) || (rank(trial) == rank(best) && best.reason.empty()))
            best = std::move(trial);
        return fired;
    }

    void explore(std::span<const core::Example* const> examples, std::size_t wanted) {
        const std::size_t enough = std::min<std::size_t>(wanted, 30);
        for (std::size_t trial = 0; !refuted() && instances() < wanted; ++trial) {
            if (trial >= trials_per_instance * wanted && (instances() >= enough || trial >= patience))
                return;
            if (bench_.work() > (instances() >= 3 ? 0 : most_work_in_vain) + work_per_instance * wanted)
                return;
            if (bench_.goals() > most_goals_in_vain + goals_per_instance * wanted)
                return;
            if (!examples.empty() && random_.below(5) == 0)
                attempt(fresh(examples[random_.below(examples.size())], true));
            else if (corpus_.empty() || best.stage == Stage::unbuilt || random_.below(3) < (is_easy(trial) ? 3 : 1))
                attempt(fresh());
            else
                attempt(mutant());
        }
    }

    /// Tries for `wanted` instances that have an axis of this length.
    void stretch(std::span<const core::Example* const> examples, std::int64_t length, std::size_t wanted) {
        const std::size_t goal = instances() + wanted, limit = bench_.work() + 12 * wanted * length + work_per_instance;
        for (std::size_t trial = 0; trial < 12 * wanted && instances() < goal && bench_.work() < limit && !refuted();
             ++trial) {
            Genome genome = !examples.empty() && trial % 3 == 2  ? fresh(examples[random_.below(examples.size())])
                            : !corpus_.empty() && trial % 2 == 1 ? mutant()
                                                                 : fresh();
            genome.length = length;
            attempt(std::move(genome));
        }
    }

    /// Refutes a `lossy` rule if most of its results were unrelated to the original's.
    void weigh_losses() {
        constexpr std::size_t enough = 8;
        if (refuted() || compared_ < enough || 2 * unrelated_.size() <= compared_)
            return;
        bench_.refutes_unrelated = true;
        best = bench_.run(unrelated_[0], rounds);
    }
    [[nodiscard]] std::string losses() const { return cat(" on ", unrelated_.size(), " of ", compared_, " instances"); }

    [[nodiscard]] bool refuted() const { return best.stage == Stage::refuted; }
    [[nodiscard]] std::size_t instances() const { return seen_.size(); }

    /// The trial that came furthest.
    Trial best;
    std::string last_reason, remark;
    std::optional<double> worst_error;

  private:
    void note(const Trial& trial) {
        if (remark.empty())
            remark = trial.remark;
        if (!trial.loss)
            return;
        worst_error = std::max(worst_error.value_or(0), trial.loss->error);
        compared_ += trial.loss->distance ? 1 : 0;
        if (trial.loss->is_unrelated())
            unrelated_.push_back(trial.genome);
    }

    /// Mutants resemble each other, so they are used only while fresh instances seldom fire.
    [[nodiscard]] bool is_easy(std::size_t trials) const { return 4 * instances() >= trials; }

    static std::uint64_t fingerprint(const Genome& genome) {
        std::uint64_t hash = genome.data_seed;
        for (const auto& [key, answer] : genome.tape)
            hash = mix(hash, key + answer);
        return hash;
    }

    Genome mutant() {
        Genome genome = corpus_[random_.below(corpus_.size())];
        const std::uint64_t changes = random_.pick<std::uint64_t>({2, 4, 8, genome.tape.size() / 3});
        const std::uint64_t size = genome.tape.size();
        std::erase_if(genome.tape, [&](const auto&) { return random_.below(size) < changes; });
        if (random_.below(2) == 0)
            genome.pins.clear();
        genome.seed = random_.next() | 1U;
        genome.data_seed = random_.next();
        return genome;
    }

    Bench& bench_;
    Random random_;
    std::vector<Genome> corpus_;
    std::set<std::uint64_t> seen_;
    std::size_t compared_ = 0;
    std::vector<Genome> unrelated_;
};

/// What became of the examples: for each one that has not fired yet, why not.
using Unfired = std::map<const core::Example*, std::string>;

void run_examples(Campaign& campaign, std::span<const core::Example* const> examples, Unfired& unfired) {
    for (const core::Example* example : examples) {
        // Its constants are made up, so a guard on them may take some tries.
        int fired = 0;
        for (int tries = 0; tries < 200 && fired < 3 && !campaign.refuted(); ++tries)
            fired += campaign.attempt(campaign.fresh(example)) ? 1 : 0;
        if (fired > 0)
            unfired.erase(example);
        else if (unfired.contains(example) && unfired[example].empty())
            unfired[example] = campaign.last_reason;
    }
}

Verdict verify_direction(const matching::Compiled& rules, std::size_t index, const Options& options, Solver& solver,
                         std::span<const core::Example* const> examples, Unfired& unfired) {
    using Kind = Verdict::Kind;
    const core::Rule& rule = rules.program.rules[index];
    try {
        rewriting::require_runnable(rules, rule.definition, &rule);
    } catch (const Error& error) {
        return {Kind::untestable, 0, error.what()};
    }
    Bench bench(rules, index);
    Campaign campaign(bench, mix(options.seed, hash_text(rule.name)));
    run_examples(campaign, examples, unfired);
    campaign.explore(examples, options.instances);
    campaign.weigh_losses();
    const auto share = static_cast<std::size_t>(options.instances);
    for (const std::int64_t length : long_axes)
        if (campaign.instances() > 0)
            campaign.stretch(examples, length, std::max<std::size_t>(1, share / (length < 1000 ? 20 : 60)));
    for (const std::int64_t length : bench.hints().lengths)
        for (const std::int64_t past : {1, 0})
            campaign.stretch(examples, length + past, past == 1 ? 4 : 1);
    const Proof proof = campaign.refuted() ? Proof() : prove(rules.program, rule, solver);
    for (const std::vector<Pin>& witness : proof.witnesses) {
        for (int tries = 0; tries < 20 && !campaign.refuted(); ++tries) {
            Genome genome = campaign.fresh();
            genome.pins = witness;
            campaign.attempt(std::move(genome));
        }
    }

    if (campaign.refuted()) {
        const Trial smallest = options.shrinks ? shrink(bench, std::move(campaign.best)) : std::move(campaign.best);
        return {Kind::refuted,
                campaign.instances(),
                smallest.reason + (bench.refutes_unrelated ? campaign.losses() : ""),
                to_string(*smallest.counterexample),
                {},
                campaign.worst_error};
    }
    if (campaign.instances() > 0)
        return {proof.complete ? Kind::proved : Kind::tested,
                campaign.instances(),
                {},
                {},
                campaign.remark,
                campaign.worst_error};
    return {campaign.best.fired() ? Kind::untestable : Kind::never_fired, 0, campaign.best.reason};
}

} // namespace

std::string_view to_string(Verdict::Kind kind) {
    switch (kind) {
    case Verdict::Kind::proved: return "proved";
    case Verdict::Kind::tested: return "tested";
    case Verdict::Kind::never_fired: return "never fired";
    case Verdict::Kind::untestable: return "cannot be run";
    case Verdict::Kind::refuted: break;
    }
    return "refuted";
}

matching::Compiled with_parameters(matching::Compiled rules, const std::map<std::string, std::string>& values) {
    rewriting::Functions functions;
    const std::vector<Term> terms = rewriting::make_setting(rules, {}, {.parameters = values}, functions).parameters;
    for (std::size_t i = 0; i < terms.size(); ++i)
        rules.program.parameters[i].fallback = terms[i];
    return rules;
}

Verdict verify(const matching::Compiled& rules, std::string_view name, const Options& options, Solver& solver) {
    std::vector<const core::Example*> examples;
    Unfired unfired;
    for (const core::Example& example : rules.program.examples) {
        if (example.rule == name) {
            examples.push_back(&example);
            unfired[&example] = {};
        }
    }
    const auto& all = rules.program.rules;
    Options share = options;
    share.instances = std::max<std::int64_t>(
        1, options.instances / std::max<std::int64_t>(1, std::ranges::count(all, name, &core::Rule::name)));

    Verdict verdict;
    std::size_t instances = 0;
    for (std::size_t index = 0; index < all.size() && verdict.kind != Verdict::Kind::refuted; ++index) {
        if (all[index].name != name)
            continue;
        Verdict direction = verify_direction(rules, index, share, solver, examples, unfired);
        instances += direction.instances;
        std::string remark = verdict.remark.empty() ? direction.remark : verdict.remark;
        const std::optional<double> worst_error = std::max(verdict.worst_error, direction.worst_error);
        if (direction.kind > verdict.kind)
            verdict = std::move(direction);
        verdict.remark = std::move(remark);
        verdict.worst_error = worst_error;
    }
    for (const core::Example* example : examples)
        if (verdict.passed() && unfired.contains(example))
            verdict = {Verdict::Kind::never_fired, 0,
                       cat("on the example at ", example->location, ", ", unfired[example])};
    verdict.instances = instances;
    return verdict;
}

} // namespace reweave::verify
