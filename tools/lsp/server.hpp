// A server of the Language Server Protocol for rule files; docs/editors.md says what it answers.
//
// One thread reads messages, and answers each from the real parser's and checker's analysis of the newest text. It
// publishes diagnostics whenever no message waits, so a burst of edits is checked once. Matching against a model and
// verifying have a thread each.
#pragma once

namespace reweave::lsp {

/// Serves on two file descriptors until `exit` or the end of the input. Gives the exit status that the protocol asks
/// for.
int serve(int input, int output);

} // namespace reweave::lsp
