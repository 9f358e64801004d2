// Declaring a subcommand. CLI11 does the parsing, behind this so that only one file compiles it.
//
// The file `commands/NAME.cpp` defines `void define_NAME(Command&)`; the build finds it.
#pragma once

#include <reweave/error.hpp>
#include <reweave/numerics.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace CLI { // NOLINT(readability-identifier-naming)
class App;
}

namespace reweave::cli {

/// Wrong usage that only the command can tell: exit status 2.
class UsageError : public Error {
  public:
    using Error::Error;
};

/// Throws `UsageError` unless `fault` is empty.
inline void refuse_usage(const std::string& fault) {
    if (!fault.empty())
        throw UsageError(fault);
}

/// How an option appears in `--help`.
struct Spec {
    /// "-o,--output", or "MODEL" for a positional one.
    std::string names;
    /// The placeholder for its value.
    std::string value;
    std::string help;
    bool required = false;
};

class Command {
  public:
    Command(CLI::App& app, std::function<int()>& action) : app_(&app), action_(&action) {}

    /// One line for the list of commands, and examples for the end of `--help`.
    void describe(const std::string& summary, const std::string& examples);

    void flag(const std::string& names, bool& target, const std::string& help);
    void option(const Spec& spec, std::string& target);
    /// May be repeated; a positional one takes all that remain.
    void option(const Spec& spec, std::vector<std::string>& target);
    /// May be repeated, and each is split at commas.
    void list(const Spec& spec, std::vector<std::string>& target);
    void option(const Spec& spec, int& target, int least, int most);
    /// A number that is not negative.
    void option(const Spec& spec, double& target);
    void option(const Spec& spec, std::optional<double>& target, double most = 1e300);
    /// A flag that may be followed by a path with this extension. `target` becomes that path, or else "true".
    void flag_or_file(const Spec& spec, std::string& target, const std::string& extension);
    void choice(const Spec& spec, std::string& target, const std::vector<std::string>& choices);
    /// `--numerics LEVEL`.
    void numerics(Numerics& target);
    /// `--shape` and `--dim`, for `parse_sizes`.
    void sizes(std::vector<std::string>& shapes, std::vector<std::string>& dims);

    /// Makes the struct that the options fill. `run` gets it, and gives the exit status.
    template <class Arguments> Arguments& runs(int (*run)(const Arguments&)) {
        auto arguments = std::make_shared<Arguments>();
        on_run([arguments, run] { return run(*arguments); });
        return *arguments;
    }

  private:
    void on_run(std::function<int()> run);

    CLI::App* app_;
    std::function<int()>* action_;
};

struct Subcommand {
    const char* name;
    void (*define)(Command&);
};

/// Parses the command line and runs the chosen subcommand. Gives the exit status.
int dispatch(int argc, char** argv, const std::vector<Subcommand>& subcommands);

} // namespace reweave::cli
