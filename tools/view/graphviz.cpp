#include "tools/view/graphviz.hpp"

#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

namespace reweave::view {
namespace {

constexpr int time_limit_seconds = 180;

/// A file with no name. Unlike a pipe it never fills up, so neither side can block the other.
class Scratch {
  public:
    explicit Scratch(std::string_view contents = "") : file_(std::tmpfile(), std::fclose) {
        if (!file_ || std::fwrite(contents.data(), 1, contents.size(), file_.get()) != contents.size() ||
            std::fflush(file_.get()) != 0 || ::lseek(descriptor(), 0, SEEK_SET) != 0)
            fail("cannot write a temporary file: ", std::strerror(errno));
    }

    [[nodiscard]] int descriptor() const { return ::fileno(file_.get()); }

    [[nodiscard]] std::string read() const {
        std::string text;
        std::array<char, 65536> block{};
        while (true) {
            const ssize_t count = ::pread(descriptor(), block.data(), block.size(), static_cast<off_t>(text.size()));
            if (count <= 0)
                return text;
            text.append(block.data(), count);
        }
    }

  private:
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

std::string find_dot() {
    if (const char* chosen = std::getenv("REWEAVE_DOT"); chosen != nullptr && *chosen != '\0')
        return chosen;
    return ::access(REWEAVE_DOT_PROGRAM, X_OK) == 0 ? REWEAVE_DOT_PROGRAM : "dot";
}

pid_t start(std::string program, const std::array<int, 3>& streams) {
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < 3; ++stream)
        ::posix_spawn_file_actions_adddup2(&actions, streams.at(stream), stream);
    std::string format = "-Tplain";
    const std::array<char*, 3> arguments{program.data(), format.data(), nullptr};
    pid_t child = 0;
    const int error = ::posix_spawnp(&child, program.c_str(), &actions, nullptr, arguments.data(), environ);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0)
        fail("cannot run Graphviz's ", quote(program), ": ", std::strerror(error),
             "; install Graphviz, or set REWEAVE_DOT to its dot program, or write a .html or .dot file");
    return child;
}

void await(pid_t child) {
    const Stopwatch watch;
    int status = 0;
    while (::waitpid(child, &status, WNOHANG) == 0) {
        if (watch.milliseconds() > 1000.0 * time_limit_seconds) {
            ::kill(child, SIGKILL);
            ::waitpid(child, &status, 0);
            fail("Graphviz found no layout in ", time_limit_seconds,
                 " s; write a .html file, or draw a part with --around NODE");
        }
        ::usleep(5000);
    }
}

/// The words of Graphviz's `plain` format.
class Words {
  public:
    explicit Words(std::string_view text) : rest_(text) {}

    std::string_view next() {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(" \n\\"), rest_.size()));
        const std::string_view word = rest_.substr(0, rest_.find_first_of(" \n"));
        rest_.remove_prefix(word.size());
        return word;
    }
    double number() {
        const std::string_view word = next();
        double value = 0;
        if (std::from_chars(word.begin(), word.end(), value).ec != std::errc())
            fail("cannot read Graphviz's layout at ", quote(word));
        return value;
    }
    std::size_t index() {
        const double value = number();
        if (!(value >= 0 && value < 1e7))
            fail("cannot read Graphviz's layout at ", value);
        return static_cast<std::size_t>(value);
    }
    void skip_line() { rest_.remove_prefix(std::min(rest_.find('\n'), rest_.size())); }

  private:
    std::string_view rest_;
};

/// Only those that are complete.
std::vector<Drawing> read_drawings(std::string_view text) {
    Words words(text);
    std::vector<Drawing> drawings;
    Drawing drawing;
    const auto point = [&] {
        const double x = words.number() * pixels_per_inch;
        return Point{x, drawing.size.y - words.number() * pixels_per_inch};
    };
    for (std::string_view word = words.next(); !word.empty(); words.skip_line(), word = words.next()) {
        if (word == "graph") {
            words.number(); // the scale
            drawing.size.x = words.number() * pixels_per_inch;
            drawing.size.y = words.number() * pixels_per_inch;
        } else if (word == "node") {
            const std::size_t node = words.index();
            drawing.centres[node] = point();
        } else if (word == "edge") {
            const std::size_t tail = words.index();
            std::vector<Point>& points = drawing.curves[{tail, words.index()}];
            points.resize(words.index());
            std::ranges::generate(points, point);
        } else if (word == "stop") {
            drawings.push_back(std::exchange(drawing, {}));
        }
    }
    return drawings;
}

} // namespace

std::vector<Drawing> run_dot(std::string_view source, std::size_t count) {
    const Scratch input(source), output, errors;
    await(start(find_dot(), {input.descriptor(), output.descriptor(), errors.descriptor()}));
    // Its exit status is no guide: that is 1 also when one edge found no route, and the rest is good.
    std::vector<Drawing> drawings = read_drawings(output.read());
    if (drawings.size() != count) {
        const std::string message = errors.read();
        fail("Graphviz's dot gave no layout",
             message.empty() ? "" : ": " + quote(message.substr(0, message.find('\n'))));
    }
    return drawings;
}

} // namespace reweave::view
