#include "tools/lsp/trials.hpp"

#include "compiler/automaton/build.hpp"
#include "compiler/verify/verify.hpp"
#include "io/io.hpp"
#include "rewrite/explain.hpp"
#include "tools/driver/matches.hpp"

#include <algorithm>

namespace reweave::lsp {
namespace {

namespace fs = std::filesystem;

/// Each round drops the declarations that used one which the last has dropped.
constexpr int most_rounds = 6;
constexpr std::size_t most_roots = 3;

/// The draft with spaces in place of the declarations that have errors, so that all else stays where it was.
std::unique_ptr<Snapshot> without_errors(const Draft& draft) {
    auto snapshot = std::make_unique<Snapshot>(draft.text, draft.path, draft.unsaved);
    for (int round = 0; snapshot->analysis.diagnostics.error_count() > 0; ++round) {
        const Mentions& mentions = snapshot->mentions();
        std::string text(snapshot->source().text());
        for (const compiler::Diagnostic& fault : snapshot->analysis.diagnostics.sorted()) {
            if (!fault.is_error)
                continue;
            const std::size_t word = mentions.before(fault.span.end);
            if (fault.span.source != &snapshot->source() || word == nowhere || round == most_rounds)
                fail("the error at ", fault.span.location(), " has to be mended first");
            const Span span = mentions.span_of(mentions.statements[mentions.words[word].statement]);
            std::replace_if(&text[span.begin], &text[span.end], [](char c) { return c != '\n'; }, ' ');
        }
        snapshot = std::make_unique<Snapshot>(text, draft.path, draft.unsaved);
    }
    return snapshot;
}

std::string describe_matches(std::span<const rewriting::Found> found) {
    const auto root = [](const rewriting::Found& match) {
        return quote(driver::name_of(*match.graph, match.roots[0]));
    };
    return cat(found.size(), found.size() == 1 ? " match" : " matches", ", at ",
               join(found.first(std::min(found.size(), most_roots)), ", ", root),
               found.size() > most_roots ? ", …" : "");
}

/// A text for each target. They are looked for together; if that fails, as for a `param` with no value, then in halves.
std::vector<std::string> describe_targets(ir::Model& model, const matching::Compiled& rules,
                                          std::span<const rewriting::Target> targets) {
    try {
        std::map<const core::Definition*, std::vector<rewriting::Found>> found;
        for (rewriting::Found& match : rewriting::find(model, rules, targets))
            found[match.definition].push_back(std::move(match));
        std::vector<std::string> texts;
        std::vector<rewriting::Target> idle;
        for (const rewriting::Target& target : targets) {
            const auto& own = found[&rules.program.definitions[target.definition]];
            texts.push_back(own.empty() ? "" : describe_matches(own));
            if (own.empty())
                idle.push_back(target);
        }
        if (!idle.empty())
            for (const rewriting::Miss& miss : rewriting::nearest_misses(model, rules, idle))
                *std::ranges::find(texts, "") = "no match: " + miss.text;
        return texts;
    } catch (const Error& error) {
        if (targets.size() <= 1)
            return {targets.size(), cat("not tried: ", error.what())};
    }
    std::vector<std::string> texts = describe_targets(model, rules, targets.first(targets.size() / 2));
    std::ranges::move(describe_targets(model, rules, targets.subspan(targets.size() / 2)), std::back_inserter(texts));
    return texts;
}

} // namespace

std::optional<Remark> model_comment(const Mentions& mentions) {
    constexpr std::string_view key = "model:";
    for (const Span comment : mentions.comments) {
        std::string_view text = comment.text();
        if (!text.starts_with("//") || text.starts_with("///"))
            continue;
        text.remove_prefix(std::min(text.find_first_not_of(" \t", 2), text.size()));
        const std::size_t start = text.find_first_not_of(" \t\"", key.size());
        if (text.starts_with(key) && start != std::string_view::npos)
            return Remark{comment.begin, comment.end,
                          std::string(text.substr(start, text.find_last_not_of(" \t\"") + 1 - start))};
    }
    return std::nullopt;
}

ir::Model& MatchCounter::load(const fs::path& path) {
    std::error_code error; // which loading reports better
    const std::tuple stamp{path, fs::last_write_time(path, error), fs::file_size(path, error)};
    if (!error && model_ && stamp == stamp_)
        return *model_;
    model_.reset();
    stamp_ = stamp;
    return model_.emplace(io::load(path));
}

std::vector<Remark> MatchCounter::remarks(const Draft& draft) {
    Snapshot whole(draft.text, draft.path, draft.unsaved);
    const std::optional<Remark> comment = model_comment(whole.mentions());
    if (!comment)
        return {};
    std::vector<Remark> remarks{*comment};
    try {
        ir::Model& model = load(fs::path(draft.path).parent_path() / comment->text);
        remarks[0].text = compiler::counted(total_nodes(model.graph), "node");
        const std::unique_ptr<Snapshot> mended = without_errors(draft);
        const compiler::Context& context = mended->analysis.context;
        const matching::Compiled rules = compiler::build_automaton(context.program);
        const std::vector<rewriting::Target> targets = rewriting::targets(rules);
        const std::vector<std::string> texts = describe_targets(model, rules, targets);
        for (std::size_t i = 0; i < targets.size(); ++i) {
            const compiler::Symbol* symbol = context.find(
                targets[i].rule ? compiler::Space::rule : compiler::Space::capitalised,
                rules.program.definitions[targets[i].definition].name, mended->analysis.unit.files.front());
            if (symbol != nullptr)
                remarks.push_back({symbol->declaration->name.span.begin, symbol->declaration->name.span.end, texts[i]});
        }
    } catch (const Error& error) {
        remarks[0].text = error.what();
    }
    std::ranges::stable_sort(remarks, {}, &Remark::begin);
    return remarks;
}

Judgement verify_rule(const Draft& draft, const std::string& name) {
    const matching::Compiled rules = compiler::build_automaton(without_errors(draft)->analysis.context.program);
    if (std::ranges::count(rules.program.rules, name, &core::Rule::name) == 0)
        fail("there is no rule or law named ", quote(name), " that is free of errors");
    verify::Solver solver;
    const verify::Verdict verdict = verify::verify(rules, name, {}, solver);
    const std::string outcome = !verdict.passed() ? cat(verdict.kind, ": ", verdict.reason)
                                : verdict.kind == verify::Verdict::Kind::proved
                                    ? "proved"
                                    : "tested on " + compiler::counted(verdict.instances, "instance");
    const std::string loss =
        verdict.worst_error ? cat("; the worst error is ", fixed_text(100 * *verdict.worst_error, 3), '%') : "";
    return {verdict.passed(), cat(verdict.kind), cat(name, ": ", outcome, loss),
            verdict.passed() ? verdict.remark : verdict.counterexample};
}

} // namespace reweave::lsp
