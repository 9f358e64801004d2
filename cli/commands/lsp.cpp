#include "command.hpp"
#include "tools/lsp/server.hpp"

#include <unistd.h>

namespace reweave::cli {
namespace {

struct Arguments {
    bool stdio = true;
};

int run(const Arguments& /*arguments*/) {
    return lsp::serve(STDIN_FILENO, STDOUT_FILENO);
}

} // namespace

void define_lsp(Command& command) {
    command.describe("Serve an editor, by the Language Server Protocol on standard input and output",
                     "An editor starts it. A comment '// model: PATH' in a rule file shows each rule's matches there.");
    command.flag("--stdio", command.runs(run).stdio, "What it does anyway; some editors pass this");
}

} // namespace reweave::cli
