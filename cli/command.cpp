#include "command.hpp"

#include "support/file.hpp"
#include "support/suggest.hpp"
#include "support/text.hpp"

#include <CLI/CLI.hpp>

namespace reweave::cli {
namespace {

template <class T> CLI::Option* add(CLI::App& app, const Spec& spec, T& target) {
    return app.add_option(spec.names, target, spec.help)->type_name(spec.value)->required(spec.required);
}

/// The type of a `flag_or_file`, before its extension.
constexpr std::string_view file_mark = "FILE";

/// Last first, as CLI11 takes them. It lets a flag have a value only after "=", so the path of a `flag_or_file` goes
/// there.
std::vector<std::string> words_for(const CLI::App* command, std::span<char* const> given) {
    std::vector<std::string> words;
    for (const std::string word : given) {
        const CLI::Option* flag = command != nullptr && !words.empty() && words.back().starts_with("--")
                                      ? command->get_option_no_throw(words.back())
                                      : nullptr;
        const std::string type = flag != nullptr && flag->get_expected_max() == 0 ? flag->get_type_name() : "";
        if (type.starts_with(file_mark) && has_extension(word, type.substr(file_mark.size())))
            words.back() += '=' + word;
        else
            words.push_back(word);
    }
    std::ranges::reverse(words);
    return words;
}

/// Throws if a word that `command` did not take is nearly one of its flags.
void suggest_flag(const CLI::App& command) {
    std::vector<std::string> flags;
    for (const CLI::Option* option : command.get_options())
        flags.insert(flags.end(), option->get_lnames().begin(), option->get_lnames().end());
    for (const std::string& word : command.remaining())
        if (word.starts_with("--"))
            if (const auto near = nearest_name(word.substr(2, word.find('=') - 2), flags))
                fail<UsageError>(command.get_name(), " has no flag ", quote(word), "; did you mean '--", *near, "'?");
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

void Command::option(const Spec& spec, std::optional<double>& target, double most) {
    const auto set = [&target, most, name = spec.names](double value) {
        if (!(value >= 0 && value <= most))
            throw CLI::ValidationError(name, most < 1e300 ? cat("must be from 0 to ", most) : "must be 0 or more");
        target = value;
    };
    app_->add_option_function<double>(spec.names, set, spec.help)->type_name(spec.value);
}

void Command::flag_or_file(const Spec& spec, std::string& target, const std::string& extension) {
    app_->add_flag(spec.names, target, spec.help)
        ->type_name(cat(file_mark, extension))
        ->option_text(cat('[', file_mark, extension, ']'));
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
    const std::string_view first = argc > 1 ? argv[1] : "-";
    const CLI::App* chosen = nullptr;
    std::vector<std::string> names;
    for (const Subcommand& subcommand : subcommands) {
        CLI::App* added = app.add_subcommand(names.emplace_back(subcommand.name));
        Command command(*added, action);
        subcommand.define(command);
        chosen = first == subcommand.name ? added : chosen;
    }
    if (chosen == nullptr && !first.starts_with('-'))
        fail<UsageError>("there is no command ", quote(first),
                         or_did_you_mean(first, names, "; there are " + join(names)));
    try {
        app.parse(words_for(chosen, std::span(argv, argc).subspan(std::min(argc, 1))));
    } catch (const CLI::ParseError& error) {
        if (chosen != nullptr && error.get_exit_code() != 0)
            suggest_flag(*chosen);
        return app.exit(error) == 0 ? 0 : 2;
    }
    if (action)
        return action();
    std::cerr << app.help();
    return 2;
}

} // namespace reweave::cli
