#include "tools/driver/json.hpp"
#include "tools/compare/layers.hpp"
#include "tools/driver/conversion.hpp"

#include "tools/driver/findings.hpp"
#include "tools/driver/matches.hpp"
#include "tools/driver/optimization.hpp"
#include "tools/driver/tests.hpp"

#include <cmath>

namespace reweave::driver {
namespace {

using matching::Term;

Json difference_json(const comparing::Difference& difference) {
    Json json{{"name", difference.name},
              {"agrees", difference.agrees},
              {"max_error", std::isfinite(difference.max_error) ? Json(difference.max_error) : Json()},
              {"cosine", difference.cosine}};
    if (!difference.mismatch.empty())
        json["mismatch"] = difference.mismatch;
    if (!difference.resized.empty())
        json["resized"] = difference.resized;
    return json;
}

Json term_json(const ir::Graph& graph, const Term& term) {
    switch (term.kind()) {
    case Term::Kind::absent: return {};
    case Term::Kind::boolean: return term.as_bool();
    case Term::Kind::integer: return term.as_int();
    case Term::Kind::real: return term.as_real();
    case Term::Kind::string: return term.as_string();
    case Term::Kind::list: break;
    default: return term_text(graph, term);
    }
    Json items = Json::array();
    for (const Term& item : term.as_list())
        items.push_back(term_json(graph, item));
    return items;
}

Json match_json(const rewriting::Found& match) {
    Json bindings = Json::object();
    for (const auto& [name, term] : named_bindings(match))
        bindings[name] = term_json(*match.graph, term);
    Json json{{"name", match.definition->name},
              {"root", name_of(*match.graph, match.roots[0])},
              {"bindings", std::move(bindings)}};
    if (match.roots.size() > 1)
        for (const ir::ValueId root : match.roots)
            json["roots"].push_back(name_of(*match.graph, root));
    return json;
}

} // namespace

std::string json_text(const Json& json) {
    return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

Json to_json(const comparing::Comparison& comparison) {
    Json outputs = Json::array();
    for (const comparing::Difference& output : comparison.outputs)
        outputs.push_back(difference_json(output));
    return {{"agrees", comparison.agrees()},
            {"outputs", std::move(outputs)},
            {"first_difference", comparison.first ? difference_json(*comparison.first) : Json()}};
}

Json to_json(const Findings& findings) {
    Json diagnostics = Json::array();
    for (const Finding& finding : findings.diagnostics)
        diagnostics.push_back({{"file", finding.file},
                               {"line", finding.line},
                               {"column", finding.column},
                               {"severity", finding.is_error ? "error" : "warning"},
                               {"message", finding.message},
                               {"hint", finding.hint}});
    return {{"ok", findings.ok()}, {"diagnostics", std::move(diagnostics)}};
}

Json to_json(const std::vector<comparing::LayerError>& layers) {
    Json json = Json::array();
    for (const comparing::LayerError& layer : layers)
        json.push_back({{"name", layer.name},
                        {"op", layer.op},
                        {"own_error", std::isfinite(layer.own_error) ? Json(layer.own_error) : Json()}});
    return json;
}

Json to_json(const ConvertResult& done) {
    const converting::Converted& converted = done.converted;
    Json json{{"nodes_before", done.before.nodes},
              {"nodes_after", done.after.nodes},
              {"weight_bytes_before", done.before.parameter_bytes},
              {"weight_bytes_after", done.after.parameter_bytes},
              {"fired", converted.report.fired},
              {"channels_last", converted.channels_last},
              {"kept", converted.kept},
              {"why", converted.why},
              {"notes", converted.notes},
              {"assumptions", done.assumptions}};
    if (done.comparison)
        json["check"] = to_json(*done.comparison);
    return json;
}

Json to_json(const Matches& matches) {
    Json json{{"matches", Json::array()}};
    for (const rewriting::Found& match : matches.found)
        json["matches"].push_back(match_json(match));
    for (const auto& [name, reason] : matches.reasons)
        json["why"][name] = reason;
    return json;
}

Json to_json(const Optimization& done) {
    const Report& report = done.report;
    Json json{{"nodes_before", done.before.nodes},
              {"nodes_after", done.after.nodes},
              {"fired", report.fired},
              {"blocked", report.blocked},
              {"unused", done.unused},
              {"rewrite_ms", report.rewrite_ms},
              {"folded", report.folded},
              {"merged", report.merged},
              {"flops_before", done.before.flops},
              {"flops_after", done.after.flops},
              {"bytes_before", done.before.traffic},
              {"bytes_after", done.after.traffic},
              {"search", {{"end", report.search_end}, {"gains", report.search_gains}, {"ms", report.search_ms}}},
              {"assumptions", done.assumptions},
              {"warnings", done.warnings}};
    if (done.comparison)
        json["check"] = to_json(*done.comparison);
    return json;
}

Json to_json(const Tests& tests) {
    Json list = Json::array();
    for (const TestResult& test : tests.tests)
        list.push_back({{"name", test.name},
                        {"location", test.location},
                        {"passed", test.passed},
                        {"expected", test.expected},
                        {"actual", test.actual},
                        {"reason", test.reason}});
    return {{"ok", tests.ok()}, {"tests", std::move(list)}};
}

} // namespace reweave::driver
