#include "tools/driver/json.hpp"

#include "support/text.hpp"
#include "tools/driver/comparison.hpp"
#include "tools/driver/conversion.hpp"
#include "tools/driver/edits.hpp"
#include "tools/driver/findings.hpp"
#include "tools/driver/inspection.hpp"
#include "tools/driver/matches.hpp"
#include "tools/driver/optimization.hpp"
#include "tools/driver/planning.hpp"
#include "tools/driver/tests.hpp"
#include "tools/driver/verification.hpp"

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

Json comparison_json(const comparing::Comparison& comparison) {
    Json outputs = Json::array();
    for (const comparing::Difference& output : comparison.outputs)
        outputs.push_back(difference_json(output));
    Json json{{"agrees", comparison.agrees()},
              {"outputs", std::move(outputs)},
              {"first_difference", comparison.first ? difference_json(*comparison.first) : Json()}};
    if (!comparison.sample.empty())
        json["sample"] = comparison.sample;
    return json;
}

Json layers_json(const std::vector<comparing::LayerError>& layers) {
    Json json = Json::array();
    for (const comparing::LayerError& layer : layers)
        json.push_back({{"name", layer.name},
                        {"op", layer.op},
                        {"own_error", std::isfinite(layer.own_error) ? Json(layer.own_error) : Json()}});
    return json;
}

Json ends_json(const std::vector<Interface::End>& ends, bool are_inputs) {
    Json json = Json::array();
    for (const auto& [name, facts, has_default] : ends) {
        const bool is_tensor = facts.kind == ir::Facts::Kind::tensor;
        Json shape = is_tensor && facts.shape.has_rank() ? Json::array() : Json();
        for (std::size_t axis = 0; is_tensor && axis < facts.shape.rank(); ++axis) {
            const ir::Dim& dim = facts.shape[axis];
            shape.push_back(dim.is_known() ? Json(dim.value()) : dim_text(dim) == "?" ? Json() : Json(dim_text(dim)));
        }
        json.push_back({{"name", name},
                        {"type", is_tensor ? to_string(facts.dtype) : to_string(facts)},
                        {"shape", std::move(shape)}});
        if (are_inputs)
            json.back()["has_default"] = has_default;
    }
    return json;
}

Json verdict_json(const RuleVerdict& rule) {
    const verify::Verdict& verdict = rule.verdict;
    Json entry{{"name", rule.name},
               {"location", rule.location},
               {"level", cat(rule.level)},
               {"verdict", cat(verdict.kind)},
               {"instances", verdict.instances}};
    if (!verdict.passed())
        entry["reason"] = verdict.reason;
    if (!verdict.counterexample.empty())
        entry["counterexample"] = verdict.counterexample;
    if (verdict.passed() && !verdict.remark.empty())
        entry["remark"] = verdict.remark;
    if (verdict.worst_error)
        entry["worst_error"] = *verdict.worst_error;
    return entry;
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

Json to_json(const converting::Audit& audit) {
    Json nodes = Json::array();
    for (const converting::AuditedNode& node : audit.nodes) {
        Json misses = Json::array();
        for (const converting::Miss& miss : node.misses)
            misses.push_back({{"reason", miss.reason}, {"fix", miss.fix.empty() ? Json() : Json(miss.fix)}});
        nodes.push_back({{"name", node.name},
                         {"op", node.op},
                         {"type", cat(node.dtype)},
                         {"flops", node.flops},
                         {"ready", node.misses.empty()},
                         {"misses", std::move(misses)}});
    }
    return {{"ready_share", audit.share(audit.ready_flops)},
            {"ready_flops", audit.ready_flops},
            {"flops", audit.flops},
            {"nodes", std::move(nodes)},
            {"advice", audit.advice}};
}

Json to_json(const CompareResult& done) {
    Json json = comparison_json(done.comparison);
    if (done.layers)
        json["layers"] = layers_json(*done.layers);
    return json;
}

Json to_json(const EditResult& done) {
    return {{"inputs", ends_json(done.interface.inputs, true)},
            {"outputs", ends_json(done.interface.outputs, false)},
            {"notes", done.notes},
            {"warnings", done.warnings}};
}

Json to_json(const Info& info) {
    Json opsets = Json::object();
    for (const ir::Opset& opset : info.opsets)
        opsets[opset.domain] = opset.version;
    Json operators = Json::object();
    for (const comparing::Tally& tally : info.summary.operators)
        operators[tally.op] = tally.nodes;
    return {{"ir_version", info.ir_version},
            {"opsets", std::move(opsets)},
            {"inputs", ends_json(info.interface.inputs, true)},
            {"outputs", ends_json(info.interface.outputs, false)},
            {"nodes", info.summary.nodes},
            {"operators", std::move(operators)},
            {"functions", info.functions},
            {"parameters", info.summary.parameters},
            {"parameter_bytes", info.summary.parameter_bytes},
            {"external_data", info.external_data},
            {"flops", info.summary.flops},
            {"assumed", info.assumed},
            {"static_shapes", info.summary.is_static}};
}

Json to_json(const PlanResult& plan) {
    const auto whole = [](double amount) { return static_cast<std::int64_t>(std::min(amount, 9e18)); };
    Json kernels = Json::array();
    for (const fusion::PlannedKernel& kernel : plan.kernels)
        kernels.push_back({{"nodes", kernel.operators},
                           {"flops", whole(kernel.flops)},
                           {"bytes", whole(kernel.bytes)},
                           {"cycles", whole(kernel.cycles)},
                           {"method", kernel.method},
                           {"reason", kernel.reason}});
    return {{"kernels", std::move(kernels)}, {"deferred", plan.deferred}};
}

Json to_json(const Verification& verification) {
    Json rules = Json::array();
    for (const RuleVerdict& rule : verification.rules)
        rules.push_back(verdict_json(rule));
    return {{"ok", verification.ok()}, {"rules", std::move(rules)}};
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
        json["check"] = comparison_json(*done.comparison);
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
        json["check"] = comparison_json(*done.comparison);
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
