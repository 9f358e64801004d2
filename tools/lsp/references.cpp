#include "tools/lsp/references.hpp"

#include "compiler/syntax/parser.hpp"

#include <algorithm>

namespace reweave::lsp {
namespace {

bool is_same_place(const std::optional<Span>& a, const std::optional<Span>& b) {
    if (!a || !b)
        return !a && !b;
    return a->begin == b->begin &&
           (a->source == b->source || Workspace::identity_of(*a->source) == Workspace::identity_of(*b->source));
}

/// The inputs of an `op` are variables like any other, but its attributes are named in models.
bool is_attribute_formal(const Mentions& mentions, std::size_t index) {
    const std::size_t binder = mentions.words[index].binder;
    if (binder == nowhere)
        return false;
    const Statement& statement = mentions.statements[mentions.words[binder].statement];
    return statement.kind == "op" && statement.formals != nowhere &&
           mentions.words[binder].bracket == statement.formals &&
           (mentions.words[binder + 1].is(":") ||
            (mentions.words[binder + 1].is("?") && mentions.words[binder + 2].is(":")));
}

} // namespace

std::vector<std::size_t> same_in_file(const Mentions& file, const Mentions& origin, std::size_t index) {
    const Mention& wanted = origin.words[index];
    const std::optional<Span> definition = origin.definition_of(index);
    std::vector<std::size_t> found;
    for (std::size_t at = 0; wanted.role >= Role::capitalised && at < file.words.size(); ++at)
        if (file.words[at].is(wanted.token.span.text()) && (definition || file.words[at].role == wanted.role) &&
            is_same_place(file.definition_of(at), definition))
            found.push_back(at);
    return found;
}

std::vector<References> find_references(Workspace& workspace, const std::shared_ptr<Snapshot>& origin,
                                        std::size_t index) {
    const Mentions& mentions = origin->mentions();
    const bool is_shared = mentions.symbol_of(index) != nullptr || is_attribute_formal(mentions, index) ||
                           (mentions.words[index].role >= Role::attribute && mentions.definition_of(index));
    std::vector<References> all;
    for (const std::shared_ptr<Snapshot>& file :
         is_shared ? workspace.files_with(mentions.words[index].text(), *origin) : std::vector{origin})
        if (std::vector<std::size_t> found = same_in_file(file->mentions(), mentions, index); !found.empty())
            all.push_back({file, std::move(found)});
    return all;
}

void require_renamable(const Mentions& mentions, std::size_t index) {
    if (index == nowhere || mentions.words[index].role < Role::capitalised)
        fail("there is no name here to rename");
    const Mention& word = mentions.words[index];
    if (word.role >= Role::attribute || is_attribute_formal(mentions, index))
        fail(quote(word.text()), " is an attribute or a field, whose name models depend on");
    const std::optional<Span> definition = mentions.definition_of(index);
    if (!definition)
        fail(quote(word.text()), " is not declared in a rule file");
    if (Workspace::is_shipped(*definition->source))
        fail(quote(word.text()), " is declared in a file that ships with Reweave");
}

void require_free_name(std::span<const References> all, const std::string& name) {
    const compiler::Source spelled("", name);
    const compiler::Token token = tokenize(spelled).front();
    for (const auto& [file, indices] : all) {
        const Mentions& mentions = file->mentions();
        const Mention& old = mentions.words[indices[0]];
        if (token.kind != old.token.kind || !token.is(name))
            fail(quote(name), " will not do: ",
                 old.role == Role::capitalised ? "operators, classes and patterns are Capitalised"
                                               : "this name must be lower_case, and no reserved word");
        if (old.is(name))
            continue;
        // Also in the files that it imports, which may not use the name at all.
        const std::optional<compiler::Space> space = space_of(old.role);
        if (const compiler::Symbol* other =
                space ? mentions.analysis.context.find(*space, name, mentions.file) : nullptr)
            fail(quote(name), " is already declared at ", other->declaration->name.span.location());
        std::set<std::size_t> statements;
        for (const std::size_t index : indices)
            statements.insert(mentions.words[index].statement);
        const auto is_value = [](Role role) { return role == Role::variable || role == Role::param; };
        for (const Mention& other : mentions.words)
            if (other.is(name) && (is_value(old.role) ? is_value(other.role) && statements.contains(other.statement)
                                                      : other.role == old.role))
                fail(quote(name), " already means something else at ", other.token.span.location());
    }
}

} // namespace reweave::lsp
