#include "command.hpp"
#include "console.hpp"
#include "json.hpp"
#include "reports.hpp"
#include "rule_options.hpp"
#include "shapes.hpp"

#include "api/access.hpp"
#include "fusion/prepare.hpp"
#include "io/opset.hpp"
#include "io/tensor_io.hpp"
#include "ops/evaluate.hpp"
#include "schema/schema.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <reweave/session.hpp>

#include <algorithm>
#include <filesystem>

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, inputs, outputs, engine = "jit", fusion = "full";
    std::vector<std::string> files, shapes, dims, rules;
    Numerics numerics = Numerics::rounding;
    int threads = 0, repeat = 0;
    bool profile = false, json = false;
};

struct Outcome {
    std::vector<Tensor> outputs;
    Profile trace;
    /// Ascending.
    std::vector<double> latencies;
    double compile_ms = 0, first_result_ms = 0;
    Peak peak;
    /// Of the model as it was loaded, and after the rules and laws.
    Summary before, after;

    [[nodiscard]] double median() const { return latencies[latencies.size() / 2]; }
};

std::vector<Tensor> read_inputs(const ir::Graph& graph, const Arguments& arguments) {
    io::Feeds feeds = arguments.inputs.empty() ? io::Feeds() : io::load_feeds(graph, arguments.inputs);
    for (const std::string& pair : arguments.files) {
        const std::size_t equals = pair.find('=');
        if (equals == std::string::npos)
            fail<UsageError>("--input takes NAME=FILE, not ", quote(pair));
        feeds[pair.substr(0, equals)] = io::load_tensor(pair.substr(equals + 1));
    }
    if (arguments.inputs.empty() && arguments.files.empty())
        io::add_random_feeds(graph, feeds, 0);
    return io::bind_feeds(graph, feeds);
}

void time_runs(Outcome& outcome, int repeat, const std::function<std::vector<Tensor>()>& run) {
    if (repeat > 0)
        outcome.latencies.clear();
    for (int round = 0; round < repeat; ++round) {
        outcome.outputs.clear();
        const Stopwatch watch;
        outcome.outputs = run();
        outcome.latencies.push_back(watch.milliseconds());
    }
    std::sort(outcome.latencies.begin(), outcome.latencies.end());
}

Outcome run_reference(ir::Model model, const std::vector<Tensor>& inputs, int repeat) {
    Outcome outcome;
    const ir::Graph& graph = model.graph;
    outcome.before = outcome.after = summarize(graph);
    io::convert_opset(model, schema::newest_opset());
    for (const ir::NodeId node : graph.order()) {
        fusion::require_supported(graph, node);
        outcome.trace.interpreted.insert(to_string(graph[node].op));
        outcome.trace.kernels.emplace_back();
    }
    const auto run = [&] { return ops::evaluate(graph, inputs); };
    time_runs(outcome, 1, run);
    time_runs(outcome, repeat, run);
    return outcome;
}

/// Gives each kernel its median time over several runs.
void profile(Session& session, const std::vector<Tensor>& inputs, int rounds, Outcome& outcome) {
    std::vector<Profile::Kernel>& kernels = outcome.trace.kernels;
    std::vector<std::vector<double>> times(kernels.size());
    for (int round = 0; round < rounds; ++round) {
        Profile trace;
        session.run_in_order(inputs, {.profile = &trace});
        for (std::size_t i = 0; i < kernels.size(); ++i) // random control flow may take another path
            times[i].push_back((trace.kernels.size() == kernels.size() ? trace.kernels : kernels)[i].milliseconds);
    }
    for (std::size_t i = 0; i < kernels.size(); ++i) {
        std::sort(times[i].begin(), times[i].end());
        kernels[i].milliseconds = std::max(times[i][rounds / 2], 1e-6);
    }
    outcome.peak = session.measure_peak();
}

Outcome run_compiled(ir::Model model, std::vector<Tensor> inputs, const Arguments& arguments, const Stopwatch& start) {
    Outcome outcome;
    io::adopt_shapes(model, inputs);
    outcome.before = summarize(model.graph);
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) // a default is a constant only if it is left out
        if (const Tensor& fallback = model.graph[model.graph.inputs()[slot]].fallback;
            fallback && fallback.bytes().data() == inputs[slot].bytes().data())
            inputs[slot] = {};
    Session session(detail::Access::model(std::move(model)),
                    {arguments.threads, *parse_fusion(arguments.fusion), arguments.numerics});
    const double before = session.statistics().compile_milliseconds;
    const Stopwatch first;
    outcome.outputs = session.run_in_order(inputs, {.profile = &outcome.trace});
    const Statistics statistics = session.statistics();
    outcome.after = {.nodes = statistics.nodes, .flops = statistics.flops, .traffic = statistics.bytes};
    outcome.compile_ms = statistics.compile_milliseconds;
    outcome.latencies = {first.milliseconds() - (outcome.compile_ms - before)};
    outcome.first_result_ms = start.milliseconds();
    time_runs(outcome, arguments.repeat, [&] { return session.run_in_order(inputs); });
    if (arguments.profile)
        profile(session, inputs, std::max(arguments.repeat, 5), outcome);
    return outcome;
}

void write_outputs(const std::vector<Tensor>& outputs, const std::string& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error)
        fail("cannot make the folder ", quote(folder), ": ", error.message());
    for (std::size_t i = 0; i < outputs.size(); ++i)
        io::save_npy(outputs[i], cat(folder, "/output_", i, ".npy"));
}

struct Rates {
    double gflops, gigabytes, share;
};

/// The share is of whichever limit the kernel is nearer to.
Rates rates_of(const Profile::Kernel& kernel, const Peak& peak) {
    const double gflops = kernel.flops / kernel.milliseconds / 1e6,
                 gigabytes = kernel.bytes / kernel.milliseconds / 1e6;
    const double limit = kernel.is_integer ? peak.integer_gops : peak.gflops;
    return {gflops, gigabytes, std::max(gflops / limit, gigabytes / peak.gigabytes_per_second)};
}

Json totals(const Summary& summary) {
    return {{"nodes", summary.nodes}, {"flops", summary.flops}, {"bytes", summary.traffic}};
}

void print_json(const Outcome& outcome, bool profiled) {
    const Profile& trace = outcome.trace;
    Json report{{"compile_ms", outcome.compile_ms},
                {"first_result_ms", outcome.first_result_ms},
                {"latency_ms", {{"min", outcome.latencies[0]}, {"median", outcome.median()}}},
                {"before", totals(outcome.before)},
                {"after", totals(outcome.after)},
                {"kernels", trace.kernels.size()},
                {"interpreted", trace.interpreted}};
    if (profiled) {
        Json kernels = Json::array();
        for (const Profile::Kernel& kernel : trace.kernels) {
            const Rates rates = rates_of(kernel, outcome.peak);
            kernels.push_back({{"nodes", kernel.operators},
                               {"method", kernel.method},
                               {"ms", kernel.milliseconds},
                               {"gflops", rates.gflops},
                               {"integer", kernel.is_integer},
                               {"gb_per_s", rates.gigabytes},
                               {"share_of_peak", rates.share}});
        }
        report["peak"] = {{"gflops", outcome.peak.gflops},
                          {"integer_gops", outcome.peak.integer_gops},
                          {"gb_per_s", outcome.peak.gigabytes_per_second}};
        report["profile"] = kernels;
    }
    print(driver::json_text(report));
}

void print_profile(const Outcome& outcome) {
    std::vector<std::vector<std::string>> rows{{"#", "ms", "Gop/s", "GB/s", "of peak", "method", "operators"}};
    for (const Profile::Kernel& kernel : outcome.trace.kernels) {
        const Rates rates = rates_of(kernel, outcome.peak);
        rows.push_back({cat(rows.size()), fixed_text(kernel.milliseconds, 3), fixed_text(rates.gflops, 1),
                        fixed_text(rates.gigabytes, 1), fixed_text(100 * rates.share, 0) + "%", kernel.method,
                        join(kernel.operators, " ")});
    }
    print_table(rows, "rrrrrll");
    print(cat("peak: ", fixed_text(outcome.peak.gflops, 1), " Gop/s of floats, ",
              fixed_text(outcome.peak.integer_gops, 1), " of bytes, ", fixed_text(outcome.peak.gigabytes_per_second, 1),
              " GB/s from memory"));
}

void print_summary(const Outcome& outcome, const std::vector<std::string>& names) {
    for (std::size_t i = 0; i < names.size(); ++i)
        print(cat("output ", quote(names[i]), ": ", outcome.outputs[i].dtype(), list_text(outcome.outputs[i].shape())));
    const Summary &before = outcome.before, &after = outcome.after;
    print(cat("rewriting: ", before.nodes, " -> ", after.nodes, " nodes, ", amount_text(before.flops), " -> ",
              amount_text(after.flops), " operations, ", size_text(before.traffic), " -> ", size_text(after.traffic),
              " moved", before.is_static ? "" : " (open sizes as 32)"));
    print(cat(outcome.trace.kernels.size(), " kernels, compiled in ", fixed_text(outcome.compile_ms, 0), " ms"));
    if (!outcome.trace.interpreted.empty())
        print(cat("interpreted: ", join(outcome.trace.interpreted)));
    print(cat("latency: median ", fixed_text(outcome.median(), 3), " ms, least ", fixed_text(outcome.latencies[0], 3),
              " ms, of ", outcome.latencies.size()));
}

int run(const Arguments& arguments) {
    if (arguments.profile && arguments.engine != "jit")
        fail<UsageError>("--profile needs --engine jit");
    const Stopwatch start;
    ir::Model model = load_model(arguments.model, arguments.rules);
    if (!arguments.shapes.empty() || !arguments.dims.empty())
        apply_shapes(model, arguments.shapes, arguments.dims);
    const std::vector<Tensor> inputs = read_inputs(model.graph, arguments);
    std::vector<std::string> names;
    for (const ir::Graph::Output& output : model.graph.outputs())
        names.push_back(output.name);
    const Outcome outcome = arguments.engine == "jit" ? run_compiled(std::move(model), inputs, arguments, start)
                                                      : run_reference(std::move(model), inputs, arguments.repeat);
    if (!arguments.outputs.empty())
        write_outputs(outcome.outputs, arguments.outputs);
    if (arguments.json) {
        print_json(outcome, arguments.profile);
        return 0;
    }
    if (arguments.profile)
        print_profile(outcome);
    print_summary(outcome, names);
    return 0;
}

} // namespace

void define_run(Command& command) {
    command.describe(
        "Optimise, compile and run a model",
        "reweave run model.onnx --inputs data --outputs results\nreweave run model.onnx --repeat 100 --profile");
    Arguments& arguments = command.runs(run);
    command.option({"MODEL", "", "The model", true}, arguments.model);
    command.option({"--inputs", "DIR", "Read <input name>.npy or input_<i>.pb (default: seeded random inputs)"},
                   arguments.inputs);
    command.option({"--input", "NAME=FILE", "Read one input from a .npy or .pb file"}, arguments.files);
    command.option({"--outputs", "DIR", "Write output_<i>.npy"}, arguments.outputs);
    command.option({"--shape", "NAME=1x3x224x224", "The shape of a random input"}, arguments.shapes);
    command.option({"--dim", "NAME=N", "The size of a named dimension of the random inputs"}, arguments.dims);
    command.option({"--threads", "N", "Threads to use (default: one for each core)"}, arguments.threads, 1, 1024);
    command.option({"--repeat", "N", "Time N runs after a warm-up"}, arguments.repeat, 1, 100000000);
    command.choice({"--engine", "ENGINE", "jit (the default), or reference: plain loops on the model as it is"},
                   arguments.engine, {"jit", "reference"});
    command.choice({"--fusion", "SCHEME", "none, classic (TVM's scheme) or full (the default)"}, arguments.fusion,
                   {"none", "classic", "full"});
    define_extern_ops(command, arguments.rules);
    command.numerics(arguments.numerics);
    command.flag("--profile", arguments.profile, "Show each kernel's time and its share of the machine's peak");
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
