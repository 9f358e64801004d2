// The `reweave` command: turns every failure into one message and an exit status.
#include "command.hpp"
#include "console.hpp"
#include "subcommands.hpp"

#include <csignal>
#include <cstdio>
#include <string_view>
#include <unistd.h>

namespace {

int report(const char* prefix, const char* message, int status) {
    (void)std::fflush(stdout);
    (void)std::fprintf(stderr, "%s%s\n", prefix, message);
    return status;
}

/// Weights are mapped, so this is what reading them gives once their file has been cut short.
void report_lost_file(int /*signal*/) {
    constexpr std::string_view message = "error: a file was overwritten or became unreadable while it was in use\n";
    (void)!::write(STDERR_FILENO, message.data(), message.size());
    ::_exit(1);
}

} // namespace

int main(int argc, char** argv) {
    // A closed pipe or a full quota is an error from `write`, not a signal.
    (void)std::signal(SIGPIPE, SIG_IGN);
    (void)std::signal(SIGXFSZ, SIG_IGN);
    (void)std::signal(SIGBUS, report_lost_file);
    try {
        const int status = reweave::cli::dispatch(argc, argv, reweave::cli::subcommands());
        reweave::cli::finish_output();
        return status;
    } catch (const reweave::cli::UsageError& error) {
        return report("error: ", error.what(), 2);
    } catch (const reweave::CompileError& error) {
        return report("", error.what(), 1);
    } catch (const reweave::InternalError& error) {
        return report("internal error, please report it: ", error.what(), 1);
    } catch (const std::bad_alloc&) {
        return report("error: ", "not enough memory", 1);
    } catch (const std::exception& error) {
        return report("error: ", error.what(), 1);
    }
}
