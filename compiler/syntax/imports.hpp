// Reading a rule file with all that it imports.
#pragma once

#include "compiler/syntax/diagnostics.hpp"
#include "compiler/syntax/tree.hpp"

#include <deque>
#include <map>
#include <set>

namespace reweave::compiler {

struct File {
    Source source;
    bool shipped = false;
    /// The files whose names and laws it may use: itself and all that it imports, however indirectly.
    std::set<const File*> visible;
    /// Where it names each file that it imports itself.
    std::vector<std::pair<Span, const File*>> imports = {};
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

/// The same for every path to one file.
std::string file_identity(const std::string& path);
/// By identity: the texts that an editor holds, which imports read in place of the files.
using Unsaved = std::map<std::string, std::string>;

/// Throws `Error` if `text` cannot be decoded; all else is a diagnostic.
void load(Unit& unit, std::string_view text, const std::string& path, Diagnostics& diagnostics,
          const Unsaved& unsaved = {});
/// Throws `Error` if it cannot be read, or is too large.
std::string read_rule_file(const std::string& path);

} // namespace reweave::compiler
