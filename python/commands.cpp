// A function for each command. It reads the keywords, lets go of the GIL, calls the driver of tools/, and gives what
// `--json` prints. The model is the call's own, and may be changed or emptied.
#include "flags.hpp"

#include "io/io.hpp"
#include "tools/driver/comparison.hpp"
#include "tools/driver/conversion.hpp"
#include "tools/driver/edits.hpp"
#include "tools/driver/findings.hpp"
#include "tools/driver/json.hpp"
#include "tools/driver/matches.hpp"
#include "tools/driver/optimization.hpp"
#include "tools/driver/picture.hpp"
#include "tools/driver/planning.hpp"
#include "tools/driver/rules.hpp"
#include "tools/driver/tests.hpp"
#include "tools/driver/verification.hpp"

namespace reweave::python {
namespace {

using driver::json_text;
using RuleSets = std::vector<const compiler::Rules*>;

std::vector<matching::Compiled> compiled(const RuleSets& sets) {
    std::vector<matching::Compiled> copies;
    copies.reserve(sets.size());
    for (const compiler::Rules* rules : sets)
        copies.push_back(rules->compiled);
    return copies;
}

/// Wherever the command would show progress, Ctrl-C ends the work.
converting::Progress interruptible(Unlocked& unlocked) {
    return [&unlocked](std::string_view) { unlocked.poll(); };
}

std::string saved(driver::Json report, const ir::Model& model, const std::optional<std::string>& output) {
    if (output)
        report["file_bytes"] = io::save(model, *output);
    return json_text(report);
}

std::string optimize(ir::Model& model, const RuleSets& rules, const nb::dict& keywords) {
    const Flags flags(keywords);
    driver::OptimizeRequest request{.shapes = flags.shapes(), .options = flags.options(), .gates = flags.gates()};
    flags.read("inputs", request.inputs);
    flags.read("opset", request.opset);
    flags.read("no_std", request.no_std);
    flags.read("check", request.check);
    flags.read("target", request.target);
    flags.read("inline_functions", request.inline_functions);
    std::vector<std::pair<std::string, std::optional<std::size_t>>> expected;
    flags.read("expect", expected, "names of rules, or a dict from those to counts");
    for (const auto& [rule, times] : expected)
        request.expect.push_back({rule, times});

    const nb::object trace = flags["trace"];
    if (!trace.is_none()) {
        request.options.trace = [&trace](std::string_view line) {
            const Locked held;
            const nb::str text = to_str(line);
            or_wait_for_exit([&] { trace(text); });
        };
    }
    const auto page = flags.get<std::string>("page");
    view::Trace steps(flags.get<std::string>("title"));
    if (!page.empty())
        request.options.observe = [&steps](const rewriting::Step& step) { steps.add(step); };
    const std::optional<std::string> output = flags.output();

    Unlocked unlocked;
    request.options.progress = interruptible(unlocked);
    const driver::Optimization done = optimize_model(model, compiled(rules), request);
    driver::save_with_page(model, output, steps, page);
    return json_text(to_json(done));
}

std::string convert(ir::Model& model, const RuleSets& rules, const nb::dict& keywords) {
    const Flags flags(keywords);
    driver::ConvertRequest request{
        .conversion = {.options = flags.options()}, .shapes = flags.shapes(), .gates = flags.gates()};
    converting::Conversion& asked = request.conversion;
    flags.read("fp16", asked.fp16);
    flags.read("int8", asked.int8);
    flags.read("dynamic", asked.dynamic);
    flags.read("int4", asked.int4);
    flags.read("block", asked.block);
    flags.read("embeddings", asked.embeddings);
    flags.read("calibrate", request.calibrate);
    flags.read("ranges", request.ranges);
    flags.read("percentile", request.percentile);
    flags.read("symmetric", asked.quantisation.symmetric);
    flags.read("full_range", asked.quantisation.full_range);
    flags.read("keep", asked.keep);
    flags.read("force", asked.force);
    flags.read("why", asked.why);
    flags.read("pad_channels", asked.pad_channels);
    flags.read("nhwc_inputs", asked.nhwc_inputs);
    flags.read("fix_strides", asked.fix_strides);
    flags.read("opset", asked.opset);
    flags.read("check", request.check);
    flags.read("inputs", request.inputs);
    const std::optional<std::string> output = flags.output();

    Unlocked unlocked;
    asked.options.progress = interruptible(unlocked);
    return saved(to_json(convert_model(model, compiled(rules), request)), model, output);
}

/// Each is "A=B" with no second name, or both names.
std::vector<editing::Assignment> assignments(const Flags& flags, const char* name) {
    std::vector<std::pair<std::string, std::optional<std::string>>> given;
    flags.read(name, given, "a dict of names, or a list of pairs");
    std::vector<editing::Assignment> found;
    found.reserve(given.size());
    for (const auto& [left, right] : given)
        found.push_back(right ? editing::Assignment(left, *right) : editing::Assignment(left));
    return found;
}

std::optional<driver::Attachment> attachment(const Flags& flags, const char* name) {
    if (flags[name].is_none())
        return std::nullopt;
    const auto [model, path] = nb::cast<std::pair<ir::Model*, nb::bytes>>(flags[name]);
    return driver::Attachment{std::move(*model), text_of(path)};
}

std::string edit(ir::Model& model, const nb::dict& keywords) {
    const Flags flags(keywords);
    driver::EditRequest request{.append = attachment(flags, "append"),
                                .prepend = attachment(flags, "prepend"),
                                .connect = assignments(flags, "connect"),
                                .rename = assignments(flags, "rename")};
    flags.read("inputs", request.cut.inputs);
    flags.read("outputs", request.cut.outputs);
    flags.read("add_output", request.cut.added);
    const std::optional<std::string> output = flags.output();
    const Unlocked unlocked;
    return saved(to_json(edit_model(model, std::move(request))), model, output);
}

std::string compare(ir::Model& model, ir::Model& other, const RuleSets& rules, const nb::dict& keywords) {
    const Flags flags(keywords);
    driver::CompareRequest request{.sizes = flags.shapes().sizes, .gates = flags.gates()};
    flags.read("inputs", request.inputs);
    flags.read("layers", request.layers);
    Unlocked unlocked;
    request.progress = interruptible(unlocked);
    return json_text(to_json(compare_pair(std::move(model), std::move(other), compiled(rules), request)));
}

std::string info(ir::Model& model, const nb::dict& keywords) {
    const io::Sizes sizes = Flags(keywords).shapes().sizes;
    const Unlocked unlocked;
    return json_text(to_json(driver::describe_model(std::move(model), sizes)));
}

std::string audit(ir::Model& model, const nb::dict& keywords) {
    const io::Sizes sizes = Flags(keywords).shapes().sizes;
    const Unlocked unlocked;
    return json_text(driver::to_json(driver::audit_model(std::move(model), sizes)));
}

/// With `emit`, the listing as a JSON string.
std::string plan(ir::Model& model, const RuleSets& rules, const nb::dict& keywords) {
    const Flags flags(keywords);
    driver::PlanRequest request{.sizes = flags.shapes().sizes, .numerics = flags.options().numerics};
    flags.read("fusion", request.fusion);
    flags.read("threads", request.threads);
    flags.read("emit", request.emit);
    const Unlocked unlocked;
    const driver::PlanResult done = plan_kernels(std::move(model), compiled(rules), request);
    return json_text(request.emit.empty() ? to_json(done) : driver::Json(done.listing));
}

std::string match(ir::Model& model, const compiler::Rules& rules, const nb::dict& keywords) {
    const Flags flags(keywords);
    driver::MatchRequest request{.options = flags.options()};
    flags.read("pattern", request.pattern);
    flags.read("value", request.why);
    flags.read("after_std", request.after_std);
    const Unlocked unlocked;
    return json_text(to_json(match_model(model, rules.compiled, request)));
}

void draw(ir::Model& model, const RuleSets& rules, const nb::dict& keywords) {
    const Flags flags(keywords);
    driver::ViewRequest request{.shapes = flags.shapes(), .options = flags.options()};
    flags.read("title", request.title);
    flags.read("against", request.against, "a model");
    flags.read("plan", request.plan);
    flags.read("around", request.around);
    flags.read("depth", request.depth);
    const auto output = flags.get<std::string>("output");
    const Unlocked unlocked;
    request.rules = compiled(rules);
    write_picture(std::move(model), std::move(request), output);
}

/// Each source is a path or text, and whether it is a path.
std::string check(const std::vector<std::pair<nb::bytes, bool>>& given) {
    std::vector<driver::RuleSource> sources;
    sources.reserve(given.size());
    for (const auto& [source, is_path] : given)
        sources.push_back(is_path ? driver::RuleSource{text_of(source)}
                                  : driver::RuleSource{driver::text_path, text_of(source)});
    const Unlocked unlocked;
    return json_text(to_json(check_rules(sources)));
}

std::string verify_sets(const RuleSets& rules, const nb::dict& keywords) {
    const Flags flags(keywords);
    const Options options = flags.options();
    driver::VerifyRequest request{.only = options.only, .parameters = options.parameters};
    flags.read("std", request.standard);
    flags.read("instances", request.instances);
    flags.read("seed", request.seed);
    Unlocked unlocked;
    request.observe = [&unlocked](const driver::RuleVerdict&) { unlocked.poll(); };
    return json_text(to_json(verify_rules(compiled(rules), request)));
}

std::string test(const RuleSets& rules, const nb::dict& keywords) {
    const Options options = Flags(keywords).options();
    const Unlocked unlocked;
    return json_text(to_json(driver::run_tests(compiled(rules), options.parameters)));
}

void declare(ir::Model& model, const RuleSets& rules) {
    const Unlocked unlocked;
    driver::declare_externs(model, compiled(rules));
}

} // namespace

void define_commands(nb::module_& module) {
    module.def("optimize", optimize).def("convert", convert).def("edit", edit).def("compare", compare);
    module.def("info", info).def("audit", audit).def("plan", plan).def("match", match).def("view", draw);
    module.def("check", check).def("verify", verify_sets).def("test", test).def("declare", declare);
}

} // namespace reweave::python
