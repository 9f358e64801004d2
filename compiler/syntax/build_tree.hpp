// From ANTLR's parse tree to the syntax tree. Only the parser includes this.
#pragma once

#include "compiler/syntax/tree.hpp"

#include <RulesParser.h>

namespace reweave::compiler {

/// Throws `SyntaxError` for what the grammar lets through: a number out of range, too deep a tree.
Declaration build_tree(const Source& source, grammar::RulesParser::DeclarationContext* tree);

} // namespace reweave::compiler
