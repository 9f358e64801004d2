#include "compiler/syntax/imports.hpp"

#include "compiler/syntax/limits.hpp"
#include "compiler/syntax/parser.hpp"
#include "compiler/syntax/shipped.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

namespace reweave::compiler {
namespace {

namespace fs = std::filesystem;

std::string suggest_file(const fs::path& path, const std::string& written) {
    std::vector<std::string> names;
    std::error_code error;
    for (fs::directory_iterator at(path.has_parent_path() ? path.parent_path() : ".", error);
         !error && at != fs::directory_iterator(); at.increment(error))
        if (at->path().extension() == ".rules")
            names.push_back(at->path().stem().string());
    std::sort(names.begin(), names.end());
    const std::string fallback = "an import's path is relative to the file that imports it";
    for (const std::string& name : names)
        if (name == path.filename() || !suggest(path.stem().string(), {name}).empty())
            return cat("did you mean ", quote(fs::path(written).replace_filename(name + ".rules").string()), '?');
    return written.starts_with("std.") ? "a shipped file is imported without quotes" : fallback;
}

template <class Visit> void for_each_capitalised(const Syntax& syntax, const Visit& visit) {
    if (syntax.is(Syntax::Kind::capitalised))
        visit(syntax.name);
    for (const Syntax& child : syntax.children)
        for_each_capitalised(child, visit);
}

/// The capitalised names that the unit uses, but does not declare.
std::set<std::string> undeclared_names(const Unit& unit) {
    std::set<std::string> names;
    const auto note = [&](const std::string& name) { names.insert(name); };
    for (const auto& [file, declaration] : unit.entries) {
        for (const Name& member : declaration.members)
            note(member.text);
        for (const std::vector<Syntax>* side : {&declaration.roots, &declaration.results})
            for (const Syntax& syntax : *side)
                for_each_capitalised(syntax, note);
        for (const Clause& clause : declaration.clauses)
            for_each_capitalised(clause.value, note);
    }
    for (const Unit::Entry& entry : unit.entries)
        names.erase(entry.declaration.name.text);
    return names;
}

class Loader {
  public:
    Loader(Unit& unit, Diagnostics& diagnostics, const Unsaved& unsaved)
        : unit_(unit), diagnostics_(diagnostics), unsaved_(unsaved) {}

    /// Recurses through `import`, at most `limits::import_depth` deep.
    const File* add(const std::string& key, Source source, bool shipped) {
        File& file = unit_.files.emplace_back(File{std::move(source), shipped});
        file.visible.insert(&file);
        known_[key] = &file;
        open_.push_back(&file);
        for (Declaration& declaration : parse(file.source, diagnostics_)) {
            if (declaration.kind == Declaration::Kind::phase_end)
                continue;
            if (declaration.kind == Declaration::Kind::import && !declaration.phase.empty())
                diagnostics_.error(declaration.span, "an import cannot stand inside a phase");
            if (declaration.kind != Declaration::Kind::import)
                unit_.entries.push_back({&file, std::move(declaration)});
            else if (const File* imported = declaration.broken ? nullptr : import(file, declaration))
                file.imports.emplace_back(declaration.name.span, imported);
        }
        for (const auto& [span, imported] : file.imports)
            file.visible.insert(imported->visible.begin(), imported->visible.end());
        open_.pop_back();
        return &file;
    }

    /// Every file knows the operators of `std.contrib`. Few name one, so the others are spared reading it.
    void add_contrib() {
        const std::vector<ShippedFile> shipped = shipped_files();
        const auto contrib = std::ranges::find(shipped, "std.contrib", &ShippedFile::name);
        const auto declares = [&](const std::string& name) {
            return contrib->text.find(cat("\nextern op ", name, ' ')) != std::string_view::npos;
        };
        if (!std::ranges::any_of(undeclared_names(unit_), declares))
            return;
        const File* imported = import_shipped(std::string(contrib->name), {&unit_.files.front().source});
        for (File& file : unit_.files)
            file.visible.insert(imported);
    }

  private:
    const File* import(const File& from, const Declaration& declaration) {
        const Name& name = declaration.name;
        if (!declaration.quoted)
            return import_shipped(name.text, name.span);
        if (from.shipped)
            return import_shipped(beside_shipped(from.source.path(), name.text), name.span);
        const fs::path path = fs::path(from.source.path()).parent_path() / name.text;
        const std::string key = file_identity(path.string());
        std::error_code error;
        if (!known_.contains(key) && !unsaved_.contains(key) && !fs::is_regular_file(path, error)) {
            diagnostics_.error(name.span, cat("cannot import ", quote(name.text), ": there is no such file"),
                               suggest_file(path, name.text));
            return nullptr;
        }
        try {
            if (!is_new(key, name.span))
                return find(key);
            return add(key,
                       Source(path.string(), unsaved_.contains(key) ? unsaved_.at(key) : read_rule_file(path.string())),
                       false);
        } catch (const Error& failure) {
            diagnostics_.error(name.span, failure.what());
            return nullptr;
        }
    }

    /// `import "laws.rules";` in std.all means std.laws.
    static std::string beside_shipped(std::string importer, const std::string& relative) {
        std::replace(importer.begin(), importer.end(), '.', '/');
        std::string name =
            (fs::path(importer).parent_path() / relative).lexically_normal().replace_extension().generic_string();
        std::replace(name.begin(), name.end(), '/', '.');
        return name;
    }

    const File* import_shipped(const std::string& name, Span span) {
        std::vector<std::string> names;
        for (const ShippedFile& file : shipped_files()) {
            if (file.name == name)
                return is_new(name, span) ? add(name, Source(name, file.text), true) : find(name);
            names.emplace_back(file.name);
        }
        diagnostics_.error(span, cat("unknown import ", quote(name)),
                           suggest(name, names, "a file of your own is imported in quotes: import \"other.rules\";"));
        return nullptr;
    }

    [[nodiscard]] const File* find(const std::string& key) const {
        const auto at = known_.find(key);
        return at == known_.end() ? nullptr : at->second;
    }

    /// Whether the file is still to be read, and may be.
    bool is_new(const std::string& key, Span span) {
        if (const File* file = find(key)) {
            const auto first = std::find(open_.begin(), open_.end(), file);
            if (first != open_.end())
                diagnostics_.error(span, "import cycle",
                                   cat(join(std::span(first, open_.end()), " imports ",
                                            [](const File* open) { return open->source.path(); }),
                                       " imports ", file->source.path()));
            return false;
        }
        if (open_.size() > limits::import_depth)
            diagnostics_.error(span, cat("imports are nested more than ", limits::import_depth, " deep"));
        else if (unit_.files.size() > limits::files)
            diagnostics_.error(span, cat("more than ", limits::files, " files are imported"));
        else
            return true;
        return false;
    }

    Unit& unit_;
    Diagnostics& diagnostics_;
    const Unsaved& unsaved_;
    std::map<std::string, const File*> known_;
    /// The chain of imports that is being read.
    std::vector<const File*> open_;
};

} // namespace

std::string file_identity(const std::string& path) {
    std::error_code error;
    const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
    return error ? path : resolved.string();
}

void load(Unit& unit, std::string_view text, const std::string& path, Diagnostics& diagnostics,
          const Unsaved& unsaved) {
    Loader loader(unit, diagnostics, unsaved);
    loader.add(file_identity(path), Source(path, text), false);
    loader.add_contrib();
}

std::string read_rule_file(const std::string& path) {
    return read_file(path, limits::file_bytes);
}

} // namespace reweave::compiler
