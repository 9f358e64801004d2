// Reading a rule file with all that it imports.
#pragma once

#include "compiler/syntax/diagnostics.hpp"
#include "compiler/syntax/tree.hpp"

#include <deque>
#include <set>

namespace reweave::compiler {

struct File {
    Source source;
    bool shipped = false;
    /// The files whose names and laws it may use: itself and all that it imports, however indirectly.
    std::set<const File*> visible;
};

struct Unit {
    struct Entry {
        const File* file;
        Declaration declaration;
    };

    /// The main file first. Spans point into them, so they never move.
    std::deque<File> files;
    /// With each file's declarations where it is first imported, and without the imports.
    std::vector<Entry> entries;
};

/// Throws `Error` if `text` cannot be decoded; all else is a diagnostic.
void load(Unit& unit, std::string_view text, const std::string& path, Diagnostics& diagnostics);
/// Throws `Error` if it cannot be read, or is too large.
std::string read_rule_file(const std::string& path);

} // namespace reweave::compiler
