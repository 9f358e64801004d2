// libFuzzer's entry point for the parser, the checker and the printer. See CMakeLists.txt beside it.
#include "compiler/compiler.hpp"

#include <reweave/error.hpp>

#include <cstdint>

namespace {

/// Imports of files resolve below a folder that does not exist.
reweave::core::Program compile(std::string_view text) {
    return reweave::compiler::compile_text(text, "/nonexistent/fuzz.rules").program;
}

/// Printing spells out what was implicit, and may thereby pass a limit that the source kept to.
bool is_past_limit(std::string_view message) {
    return message.find(" more than ") != std::string_view::npos ||
           message.find(" longer than ") != std::string_view::npos;
}

} // namespace

/// Any text may be refused, but none may crash; and what compiles must print as text that compiles.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    if (text.find("\"/") != std::string_view::npos) // an absolute import would read this machine's files
        return -1;
    std::string core;
    try {
        core = reweave::compiler::emit_core(compile(text));
    } catch (const reweave::InternalError&) {
        throw;
    } catch (const reweave::Error&) {
        return 0;
    }
    try {
        compile(core);
    } catch (const reweave::CompileError& error) {
        if (!is_past_limit(error.what()))
            throw;
    }
    return 0;
}
