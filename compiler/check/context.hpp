// What the checker knows of the whole program: the declared names, and the core IR built so far.
#pragma once

#include "compiler/check/types.hpp"
#include "compiler/syntax/imports.hpp"
#include "match/core.hpp"
#include "schema/schema.hpp"
#include "support/text.hpp"

#include <map>

namespace reweave::compiler {

/// Each is one namespace across all the files of a program. A user's name hides a shipped one.
enum class Space : std::uint8_t { capitalised, rule, function, param, phase, test };

struct Symbol {
    const File* file;
    const Declaration* declaration;
    /// Into the table for its kind: `Context::classes`, or one of the program's.
    std::uint32_t index = 0;

    [[nodiscard]] bool is(Declaration::Kind kind) const { return declaration->kind == kind; }
};

/// One operator of `law commutative` or `law associative`.
struct OperatorLaw {
    const File* file;
    ir::Op op;
    bool associative;
    Numerics level;
    const Declaration* declaration;
    Span span;
};

/// Where a definition came from.
struct Origin {
    Span name;
    /// Its first `each`, if it has one.
    std::optional<Span> each;
    /// It has errors of its own, so nothing more is concluded from its pattern.
    bool faulty = false;
};

/// A variable as an editor shows it.
struct Variable {
    std::string name;
    /// Where it first appears.
    Span span;
    StaticType type;
};

class Context {
  public:
    explicit Context(Diagnostics& diagnostics) : diagnostics(diagnostics) {}

    /// Reports a duplicate, and then gives false.
    bool declare(Space space, const Name& name, Symbol symbol);
    /// Null if there is none that `from` can see.
    [[nodiscard]] const Symbol* find(Space space, const std::string& name, const File& from) const;
    [[nodiscard]] std::vector<std::string> names(Space space, const File& from) const;
    /// For a name that `from` cannot see: where it is declared, or a near name among the declared and `others`.
    [[nodiscard]] std::string hint(Space space, const std::string& name, const File& from,
                                   std::vector<std::string> others = {}) const;

    /// Makes room for a definition, and gives its index.
    std::uint32_t reserve_definition(Span name);
    /// A name for a definition that lowering makes, unlike any other.
    std::string helper_name(const std::string& stem);
    /// Of a declared operator, or else a standard one; null if there is none.
    [[nodiscard]] const schema::Schema* schema_of(ir::Op op) const;

    Diagnostics& diagnostics;
    core::Program program;
    /// One for each of `program.definitions`.
    std::vector<Origin> origins;
    /// Until the recursion is checked, the `item` of each call pattern indexes this.
    std::vector<Span> call_sites;
    std::vector<core::OpSet> classes;
    /// For each named pattern; they are the first definitions.
    std::vector<std::vector<core::Type>> parameter_types;
    /// One for each of `program.ops`.
    std::vector<schema::Schema> custom_schemas;
    /// By `Op::index()`, into those two.
    std::map<std::uint32_t, std::uint32_t> custom_indexes;
    std::vector<OperatorLaw> laws;
    /// How many sub-patterns associativity has added.
    std::size_t widening = 0;
    /// By the file and the offset of the name of their declaration.
    std::map<std::pair<const Source*, std::size_t>, std::vector<Variable>> variables;

  private:
    /// By space, name, and whether it is shipped.
    std::map<std::tuple<Space, std::string, bool>, Symbol> symbols_;
    std::size_t helpers_ = 0;
};

} // namespace reweave::compiler
