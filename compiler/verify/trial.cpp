#include "compiler/verify/trial.hpp"

#include "compiler/verify/parameters.hpp"
#include "rewrite/attempt.hpp"
#include "rewrite/editor.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::verify {
namespace {

using Stage = Trial::Stage;

constexpr int max_repairs = 8;
constexpr int ordinary_round = 1;

void reach(Trial& trial, Stage stage, std::string reason) {
    if (stage > trial.stage) {
        trial.stage = stage;
        trial.reason = std::move(reason);
    }
}

std::size_t elements_of(const Instance& instance, bool constant) {
    std::size_t total = 0;
    for (std::uint32_t index = 0; index < instance.graph.value_limit(); ++index) {
        const ir::Facts& facts = instance.graph[ir::ValueId{index}].facts;
        if (facts.shape.is_static() && (facts.constant || !constant))
            total += element_count(facts.shape.sizes());
    }
    return total;
}

/// The plain styles come first, since they make the most readable counterexamples.
Style style_of(int round, const Genome& genome, Random& random) {
    if (genome.length != 0)
        return round % 2 == 0 ? Style::rising : Style::falling;
    switch (round % 8) {
    case 0: return Style::whole;
    case ordinary_round: return Style::ordinary;
    case 2: return Style::awkward;
    case 3: return random.pick({Style::positive, Style::unit});
    case 4: return Style::large;
    case 5: return random.pick({Style::tiny, Style::awkward});
    case 6: return random.pick({Style::mentioned, Style::scaled});
    default: return random.pick({Style::scaled, Style::extreme});
    }
}

} // namespace

Bench::Bench(const matching::Compiled& rules, std::size_t rule)
    : index_(rule), rule_(rules.program.rules[rule]), setting_{&rules, 0, rule_.level, {}, &functions_},
      hints_(mine_hints(rules.program, rule_)),
      subject_{rule_, setting_, hints_, {hints_.numbers, rule_.level != Numerics::exact}} {}

Trial Bench::run(Genome genome, int rounds) {
    Trial best;
    for (int repairs = 0; repairs <= max_repairs; ++repairs) {
        std::optional<Pin> repair;
        Trial trial = run_once(genome, rounds, repair);
        const bool is_stuck = repairs > 2 && trial.conditions <= best.conditions;
        genome = trial.genome;
        if (std::tie(trial.stage, trial.conditions) >= std::tie(best.stage, best.conditions))
            best = std::move(trial);
        if (!repair || is_stuck)
            break;
        genome.pins.push_back(std::move(*repair));
    }
    return best;
}

Trial Bench::run_once(const Genome& genome, int rounds, std::optional<Pin>& repair) {
    Choices choices(genome.tape, genome.seed);
    Trial trial{
        .genome = {genome.example, genome.mutated, {}, genome.seed, genome.data_seed, genome.pins, genome.length}};
    functions_.clear();
    setting_.opset = schema::newest_opset();
    if (hints_.reads_opset && choices.one_in(2))
        setting_.opset = choices.between(7, setting_.opset);
    setting_.parameters.clear();
    for (const core::Parameter& parameter : setting_.rules->program.parameters)
        setting_.parameters.push_back(parameter.fallback);

    std::optional<Instance> instance;
    try {
        instance = genome.example != nullptr
                       ? instance_of_example(subject_, *genome.example, genome.mutated, choices, genome.length)
                       : instance_of_pattern(subject_, choices, genome.pins, genome.length);
    } catch (const InternalError&) {
        throw;
    } catch (const Error& error) {
        trial.reason = error.what();
    }
    if (instance) {
        work_ += elements_of(*instance, true);
        test(*instance, choices, rounds, trial);
        if (trial.stage <= Stage::guarded)
            repair = assess_guards(*instance, trial);
    }
    trial.genome.tape = std::move(choices.taken);
    return trial;
}

void Bench::test(Instance& instance, Choices& choices, int rounds, Trial& trial) {
    const Genome& genome = trial.genome;
    // A table describes one set of inputs, so that is the only one to which the rule is held.
    const int first = hints_.reads_table ? static_cast<int>(choices.below(4)) : 0;
    const int last = hints_.reads_table ? first + 1 : genome.length != 0 ? 2 : rounds;
    setting_.parameters =
        make_parameters(setting_.rules->program, hints_, instance.graph,
                        hints_.reads_table ? draw_feeds(instance, genome, first) : std::vector<Tensor>(), choices);
    std::optional<ir::Graph> after = rewrite(instance, trial);
    const std::size_t elements = after ? elements_of(instance, false) : 0;
    for (int round = first; after && round < last; ++round) {
        work_ += elements;
        std::vector<Tensor> feeds = draw_feeds(instance, genome, round);
        Finding finding = judge(instance.graph, *after, feeds, rule_.level);
        if (trial.remark.empty())
            trial.remark = finding.remark;
        if (round == ordinary_round && genome.length == 0 && finding.kind == Finding::Kind::kept &&
            !finding.before.empty())
            judge_loss(instance, round, finding, trial);
        if (finding.kind == Finding::Kind::broken) {
            reach(trial, Stage::refuted, finding.reason);
            trial.counterexample = {as_model(std::move(instance.graph)), as_model(std::move(*after)), std::move(feeds),
                                    std::move(finding)};
            return;
        }
        reach(trial, finding.kind == Finding::Kind::kept ? Stage::passed : Stage::not_run, std::move(finding.reason));
        if (finding.kind == Finding::Kind::unsupported || instance.feeds.empty())
            return;
    }
}

void Bench::judge_loss(const Instance& instance, int round, Finding& finding, Trial& trial) const {
    trial.loss =
        measure_loss(instance.graph, finding.before, finding.after, draw_feeds(instance, trial.genome, round, 1));
    if (refutes_unrelated && trial.loss->is_unrelated()) {
        finding.kind = Finding::Kind::broken;
        finding.reason = "the results are unrelated to the original's";
    }
}

/// Only a rule that computes far more than usual is charged for it.
void Bench::charge(const matching::Work& work) {
    constexpr std::int64_t usual = 1'000'000;
    work_ += static_cast<std::size_t>(std::clamp<std::int64_t>(work.spent() - usual, 0, matching::Work::step_limit));
}

/// As the engine would: the best candidate that the guards and the guarantees allow.
std::optional<ir::Graph> Bench::rewrite(Instance& instance, Trial& trial) {
    using Status = rewriting::Attempt::Status;
    ir::Graph& graph = instance.graph;
    matching::Search search(graph, setting_, {&rule_.definition, 1});
    search.labels.label_all();
    reach(trial, Stage::unmatched, "its pattern does not match");
    for (const ir::ValueId root : instance.roots) {
        for (const matching::Candidate& candidate : search.candidates(rule_.definition, root)) {
            matching::Site site = search.site(candidate);
            const rewriting::Attempt attempt = rewriting::attempt_rule(search, index_, candidate, site);
            std::optional<ir::Graph> after;
            // The engine keeps an Identity between an input and an output, which is what `Identity(x)` becomes here.
            const bool keeps_identity = attempt.status == Status::unchanged && attempt.results[0] != root &&
                                        attempt.results[0].index < site.start.values &&
                                        !graph[attempt.results[0]].facts.constant;
            if (attempt.status == Status::ready || keeps_identity) {
                after = graph;
                rewriting::Editor(*after).replace(site.roots, attempt.results, site.start);
            }
            graph.roll_back(site.start);
            if (after) {
                charge(search.store.work);
                return after;
            }
            if (search.is_exhausted())
                break;
            if (attempt.status == Status::no_match)
                reach(trial, Stage::guarded, "a guard does not hold");
            else
                reach(trial, Stage::held,
                      attempt.status == Status::held ? attempt.reason : "it would rebuild what it matched");
        }
        charge(search.store.work);
        if (search.is_exhausted())
            reach(trial, Stage::held, matching::Work::excuse);
    }
    return std::nullopt;
}

std::optional<Pin> Bench::assess_guards(Instance& instance, Trial& trial) {
    Random random(mix(trial.genome.data_seed, trial.genome.pins.size()));
    // Named patterns come after their callers, and must hold before those can.
    for (auto binding = instance.bindings.rbegin(); binding != instance.bindings.rend(); ++binding) {
        matching::Site site{instance.graph, setting_, instance.graph.checkpoint(), instance.roots};
        matching::Scope scope(site, binding->definition->variables.size());
        for (core::Slot slot = 0; slot < binding->terms.size(); ++slot)
            scope[slot] = binding->terms[slot];
        Assessment assessment = assess(*binding->definition, scope, random);
        instance.graph.roll_back(site.start);
        charge(site.work());
        trial.conditions += assessment.passed;
        if (assessment.failed == nullptr)
            continue;
        trial.reason = cat(quote(assessment.failed->text), " does not hold");
        if (assessment.repair)
            assessment.repair->frame = binding->frame;
        return std::move(assessment.repair);
    }
    return std::nullopt;
}

std::vector<Tensor> Bench::draw_feeds(const Instance& instance, const Genome& genome, int round,
                                      std::uint64_t salt) const {
    Random random(mix(genome.data_seed + salt, round));
    const Style style = style_of(round, genome, random);
    std::vector<Tensor> feeds;
    for (const Feed& feed : instance.feeds) {
        const DType type = instance.graph[instance.graph.inputs()[feeds.size()]].facts.dtype;
        feeds.push_back(feed.fixed ? feed.fixed : random_tensor(type, feed.shape, style, subject_.palette, random));
    }
    return feeds;
}

ir::Model Bench::as_model(ir::Graph graph) const {
    ir::Model model{.graph = std::move(graph)};
    model.set_opset("", setting_.opset);
    return model;
}

} // namespace reweave::verify
