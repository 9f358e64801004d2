#include "command.hpp"

#include <CLI/CLI.hpp>

namespace reweave::cli {
namespace {

template <class T> CLI::Option* add(CLI::App& app, const Spec& spec, T& target) {
    return app.add_option(spec.names, target, spec.help)->type_name(spec.value)->required(spec.required);
}

} // namespace

void Command::describe(const std::string& summary, const std::string& examples) {
    app_->description(summary)->footer(examples);
}

void Command::flag(const std::string& names, bool& target, const std::string& help) {
    app_->add_flag(names, target, help);
}

void Command::option(const Spec& spec, std::string& target) {
    add(*app_, spec, target);
}

void Command::option(const Spec& spec, std::vector<std::string>& target) {
    CLI::Option* option = add(*app_, spec, target);
    if (spec.names.starts_with('-')) // or it would swallow a positional argument after it
        option->allow_extra_args(false);
}

void Command::list(const Spec& spec, std::vector<std::string>& target) {
    add(*app_, spec, target)->allow_extra_args(false)->delimiter(',');
}

void Command::option(const Spec& spec, int& target, int least, int most) {
    add(*app_, spec, target)->check(CLI::Range(least, most).description(""));
}

void Command::option(const Spec& spec, double& target) {
    add(*app_, spec, target)->check(CLI::Range(0.0, 1e300).description(""));
}

void Command::choice(const Spec& spec, std::string& target, const std::vector<std::string>& choices) {
    add(*app_, spec, target)->check(CLI::IsMember(choices))->capture_default_str();
}

void Command::numerics(Numerics& target) {
    const auto set = [&target](const std::string& name) { target = parse_numerics(name).value_or(target); };
    app_->add_option_function<std::string>("--numerics", set, "How far results may change")
        ->type_name("LEVEL")
        ->check(CLI::IsMember({"exact", "rounding", "fast", "lossy"}))
        ->default_str(std::string(to_string(target)));
}

void Command::sizes(std::vector<std::string>& shapes, std::vector<std::string>& dims) {
    option({"--shape", "NAME=1x3x224x224", "Fix the shape of an input; -1 leaves a size open"}, shapes);
    option({"--dim", "NAME=SIZE", "Fix a named dimension"}, dims);
}

void Command::on_run(std::function<int()> run) {
    app_->callback([action = action_, run = std::move(run)] { *action = run; });
}

int dispatch(int argc, char** argv, const std::vector<Subcommand>& subcommands) {
    CLI::App app("Rewrite rules, fusion and JIT compilation for ONNX models.", "reweave");
    app.set_version_flag("--version", "reweave " REWEAVE_VERSION);
    app.require_subcommand(0, 1);
    app.get_formatter()->enable_footer_formatting(false);
    app.footer("'reweave COMMAND --help' describes one command.");
    std::function<int()> action;
    for (const Subcommand& subcommand : subcommands) {
        Command command(*app.add_subcommand(subcommand.name), action);
        subcommand.define(command);
    }
    try {
        app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    }
    if (action)
        return action();
    std::cerr << app.help();
    return 2;
}

} // namespace reweave::cli
