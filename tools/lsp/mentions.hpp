// What each token of a file is, and which names are the same.
//
// A role follows from the token's neighbours and from what the checker has declared. So it is known also in a
// declaration that does not parse, as the one that is being typed seldom does.
#pragma once

#include "compiler/analysis.hpp"
#include "compiler/syntax/tokens.hpp"

namespace reweave::lsp {

using compiler::Span;

enum class Role : std::uint8_t {
    none,
    keyword,
    number,
    string,
    type,
    flag,
    import,
    capitalised,
    rule,
    label, ///< the name of a phase or a test
    function,
    param,
    variable,
    attribute,
    field,
};

constexpr std::size_t nowhere = -1;

struct Mention {
    compiler::Token token;
    Role role = Role::none;
    /// Into `Mentions::statements`.
    std::size_t statement = 0;
    /// The innermost bracket that is open before it.
    std::size_t bracket = nowhere;
    /// The mention that introduces its name: of a variable, and of the name of a declaration, which is itself.
    std::size_t binder = nowhere;

    [[nodiscard]] bool is(std::string_view other) const { return token.is(other); }
    [[nodiscard]] std::string text() const { return std::string(token.span.text()); }
    [[nodiscard]] bool is_word() const { return token.kind <= compiler::Token::Kind::reserved; }
};

/// The mentions of one declaration, whole or not.
struct Statement {
    std::size_t begin, end;
    /// "rule", "op" and so on, without an `extern`; empty if it begins with no such word.
    std::string_view kind = {};
    /// Its name, and the brackets that open its flags and its formals.
    std::size_t name = nowhere, flags = nowhere, formals = nowhere;
};

class Mentions {
  public:
    /// Of the analysis's main file. Linear in it.
    explicit Mentions(const compiler::Analysis& analysis);

    /// The word or string that `offset` is in or at the end of.
    [[nodiscard]] std::size_t at(std::size_t offset) const;
    /// The last token that begins before `offset`.
    [[nodiscard]] std::size_t before(std::size_t offset) const;
    /// The innermost bracket that is open once that token is read.
    [[nodiscard]] std::size_t open_after(std::size_t index) const;
    [[nodiscard]] Span span_of(const Statement& statement) const;

    /// The declaration that a capitalised name, a rule, a function or a param stands for; or null.
    [[nodiscard]] const compiler::Symbol* symbol_of(std::size_t index) const;
    /// The file that an import names; or null.
    [[nodiscard]] const compiler::File* file_of(const Statement& import) const;
    /// The capitalised name whose attribute or field that mention is, where the text tells.
    [[nodiscard]] std::size_t owner_of(std::size_t index) const;
    /// The same for the arguments of this bracket, and for the node that this variable is bound to.
    [[nodiscard]] std::size_t callee_of(std::size_t bracket) const;
    [[nodiscard]] std::size_t maker_of(std::size_t variable) const;
    /// What the checker found of a variable; null if it did not get that far.
    [[nodiscard]] const compiler::Variable* variable_of(std::size_t index) const;
    /// Where the name is introduced. Two mentions are of one thing if these are the same.
    [[nodiscard]] std::optional<Span> definition_of(std::size_t index) const;

    const compiler::Analysis& analysis;
    const compiler::File& file;
    /// The last is the end of the file.
    std::vector<Mention> words;
    std::vector<Statement> statements;
    std::vector<Span> comments;

  private:
    void read(Statement& statement);
    [[nodiscard]] Role role_in_head(const Statement& statement, std::size_t index) const;
    [[nodiscard]] Role role_of_word(const Statement& statement, std::size_t index) const;
    void bind_comprehensions(const Statement& statement);
    void bind_variables(const Statement& statement);
};

/// What a name is looked up in.
struct Names {
    const compiler::Context& context;
    const compiler::File& file;
};
/// Those of `std.contrib`. Every file knows its operators, but the checker reads it only for one that uses them.
Names contributed_names();
/// Those of the file; or the contributed ones, for such an operator that the checker has not read.
Names names_for(const Mentions& mentions, const std::string& name);

/// The namespace of a role's names, if they are declared.
std::optional<compiler::Space> space_of(Role role);

} // namespace reweave::lsp
