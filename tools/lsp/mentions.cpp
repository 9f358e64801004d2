#include "tools/lsp/mentions.hpp"

#include "compiler/syntax/limits.hpp"
#include "compiler/syntax/parser.hpp"

#include <algorithm>

namespace reweave::lsp {
namespace {

using Kind = compiler::Token::Kind;

bool among(std::string_view text, std::initializer_list<std::string_view> texts) {
    return std::ranges::find(texts, text) != texts.end();
}

Role role_of_name(std::string_view kind) {
    return among(kind, {"class", "pattern", "op"})   ? Role::capitalised
           : among(kind, {"rule", "law", "example"}) ? Role::rule
           : kind == "fn"                            ? Role::function
           : kind == "param"                         ? Role::param
                                                     : Role::label;
}

} // namespace

std::optional<compiler::Space> space_of(Role role) {
    switch (role) {
    case Role::capitalised: return compiler::Space::capitalised;
    case Role::rule: return compiler::Space::rule;
    case Role::function: return compiler::Space::function;
    case Role::param: return compiler::Space::param;
    default: return std::nullopt;
    }
}

Names contributed_names() {
    static const compiler::Analysis analysis("import std.contrib;", "");
    return {analysis.context, analysis.unit.files.front()};
}

Names names_for(const Mentions& mentions, const std::string& name) {
    const Names own{mentions.analysis.context, mentions.file};
    if (own.context.find(compiler::Space::capitalised, name, own.file) != nullptr)
        return own;
    const Names contributed = contributed_names();
    const compiler::Symbol* symbol = contributed.context.find(compiler::Space::capitalised, name, contributed.file);
    return symbol != nullptr && symbol->is(compiler::Declaration::Kind::op) ? contributed : own;
}

Mentions::Mentions(const compiler::Analysis& analysis) : analysis(analysis), file(analysis.unit.files.front()) {
    std::vector<compiler::Token> tokens;
    for (const compiler::Token& token : tokenize(file.source)) {
        if (token.kind == Kind::comment)
            comments.push_back(token.span);
        else
            words.push_back({tokens.emplace_back(token)});
    }
    for (std::size_t begin = 0; begin + 1 < tokens.size(); begin = statements.back().end) {
        statements.push_back({begin, begin + compiler::declaration_length(std::span(tokens).subspan(begin))});
        read(statements.back());
    }
}

void Mentions::read(Statement& statement) {
    const std::size_t first = statement.begin + (words[statement.begin].is("extern") ? 1 : 0);
    if (first < statement.end && std::ranges::count(compiler::declaration_words(), words[first].text()) > 0)
        statement.kind = words[first].token.span.text();
    if (!among(statement.kind, {"", "import"}) && first + 1 < statement.end && words[first + 1].is_word())
        statement.name = first + 1;
    std::vector<std::size_t> open;
    bool in_head = true;
    for (std::size_t at = statement.begin; at < statement.end; ++at) {
        Mention& word = words[at];
        const std::string_view text = word.token.span.text();
        word.statement = statements.size() - 1;
        word.bracket = open.empty() ? nowhere : open.back();
        in_head = in_head && !(open.empty() && among(text, {"=", "where", "let"}));
        if (text == "(" && in_head && statement.formals == nowhere && among(statement.kind, {"pattern", "op", "fn"}))
            statement.formals = at;
        if (text == "[" &&
            (statement.kind == "phase" || (at == first + 2 && among(statement.kind, {"rule", "law", "test"}))))
            statement.flags = at;
        if (text == "(" || text == "[")
            open.push_back(at);
        else if ((text == ")" || text == "]") && !open.empty())
            open.pop_back();

        if (word.is_word() && in_head)
            word.role =
                at <= first && (at < first || !statement.kind.empty()) ? Role::keyword : role_in_head(statement, at);
        if (word.is_word() && word.role == Role::none)
            word.role = role_of_word(statement, at);
        if (word.token.kind == Kind::number)
            word.role = Role::number;
        if (word.token.kind == Kind::string || word.token.kind == Kind::open_string)
            word.role = Role::string;
    }
    const auto is_colon = [](const Mention& word) { return word.is(":"); };
    if (statement.kind == "law" && statement.name != nowhere &&
        among(words[statement.name].token.span.text(), {"commutative", "associative"}) &&
        std::none_of(&words[statement.begin], &words[statement.end], is_colon)) {
        words[statement.name].role = Role::keyword;
        statement.name = nowhere;
    }
    if (statement.name != nowhere && statement.kind != "example")
        words[statement.name].binder = statement.name;
    bind_comprehensions(statement);
    bind_variables(statement);
}

/// `Role::none` where the head is no different from an expression.
Role Mentions::role_in_head(const Statement& statement, std::size_t index) const {
    const Mention& word = words[index];
    if (statement.kind.empty())
        return Role::none;
    if (statement.kind == "import")
        return Role::import;
    if (index == statement.name)
        return role_of_name(statement.kind);
    if (word.bracket != nowhere && word.bracket == statement.flags)
        return Role::flag;
    if (statement.kind == "phase")
        return word.is("before") ? Role::keyword : Role::import;
    if (word.bracket == nowhere && statement.kind == "op" && (word.is("as") || word.is("outputs")))
        return Role::keyword;
    if (word.bracket != nowhere && word.bracket == statement.formals &&
        (words[index - 1].is("(") || words[index - 1].is(",")))
        return Role::variable;
    std::size_t lead = index - 1;
    while (words[lead].is("["))
        --lead;
    const bool is_typed = words[lead].is(":") ? among(statement.kind, {"op", "fn", "param"})
                                              : words[lead].is("->") && statement.kind == "fn";
    return is_typed ? Role::type : Role::none;
}

Role Mentions::role_of_word(const Statement& statement, std::size_t index) const {
    const Mention &word = words[index], &next = words[index + 1];
    const std::string_view previous = index > statement.begin ? words[index - 1].token.span.text() : "";
    if (previous == ".")
        return Role::field;
    if (next.is("=") && word.bracket != nowhere && (previous == "(" || previous == ","))
        return Role::attribute;
    if (word.token.kind == Kind::capitalised)
        return Role::capitalised;
    if (word.token.kind == Kind::name)
        return word.is("like") && next.token.kind == Kind::name ? Role::keyword : Role::variable;
    return among(word.token.span.text(),
                 {"where", "let", "in", "for", "if", "then", "else", "each", "const", "scalar", "true", "false"})
               ? Role::keyword
               : Role::type;
}

/// The variables of `[e for v in a if c]` hold in `e` and `c`.
void Mentions::bind_comprehensions(const Statement& statement) {
    struct Comprehension {
        std::map<std::string_view, std::size_t> names = {};
        std::size_t source = nowhere, filter = nowhere;
    };
    std::map<std::size_t, Comprehension> by_bracket;
    for (std::size_t at = statement.begin; at < statement.end; ++at) {
        const Mention& word = words[at];
        if (word.role == Role::keyword && word.is("for"))
            by_bracket.try_emplace(word.bracket);
        const auto found = by_bracket.find(word.bracket);
        if (found == by_bracket.end())
            continue;
        Comprehension& own = found->second;
        if (own.source == nowhere && word.role == Role::variable)
            own.names.emplace(word.token.span.text(), at);
        else if (own.source == nowhere && word.is("in"))
            own.source = at;
        else if (word.is("if") && words[at - 1].role != Role::keyword)
            own.filter = std::min(own.filter, at);
    }
    for (std::size_t at = statement.begin; at < statement.end && !by_bracket.empty(); ++at) {
        Mention& word = words[at];
        std::size_t bracket = word.role == Role::variable ? word.bracket : nowhere;
        for (std::size_t depth = 0; bracket != nowhere && word.binder == nowhere && depth < compiler::limits::nesting;
             bracket = words[bracket].bracket, ++depth)
            if (const auto found = by_bracket.find(bracket); found != by_bracket.end())
                if (const auto& [names, source, filter] = found->second;
                    names.contains(word.token.span.text()) && (at < source || at > filter))
                    word.binder = names.at(word.token.span.text());
    }
}

/// Of the other lower-case names, tells functions and params from variables.
void Mentions::bind_variables(const Statement& statement) {
    std::map<std::string_view, std::size_t> binders;
    // A `let` hides a param only after its own clause.
    std::size_t pending = nowhere;
    for (std::size_t at = statement.begin; at < statement.end; ++at) {
        Mention& word = words[at];
        const std::string_view name = word.token.span.text();
        if (pending != nowhere && word.bracket == nowhere &&
            (among(name, {"where", "let", "=>", "<=>", "->"}) || (name == "=" && at != pending + 1))) {
            binders.emplace(words[pending].token.span.text(), pending);
            pending = nowhere;
        }
        if (word.role != Role::variable || word.binder != nowhere)
            continue;
        if (const auto known = binders.find(name); known != binders.end() && !words[at + 1].is("(")) {
            word.binder = known->second;
        } else if (words[at + 1].is("(")) {
            const compiler::Variable* variable = known != binders.end() ? variable_of(known->second) : nullptr;
            if (variable != nullptr && variable->type.is(compiler::Base::op))
                word.binder = known->second;
            else
                word.role = Role::function;
        } else if (at > statement.begin && words[at - 1].is("let")) {
            word.binder = pending = at;
        } else {
            word.binder = at;
            const bool is_param = analysis.context.find(compiler::Space::param, word.text(), file) != nullptr;
            const compiler::Variable* variable = is_param ? variable_of(at) : nullptr;
            const bool is_bound = (word.bracket != nowhere && word.bracket == statement.formals) ||
                                  (variable != nullptr && variable->span.end == word.token.span.end);
            if (is_bound || !is_param)
                binders.emplace(name, at);
            else
                word = {word.token, Role::param, word.statement, word.bracket};
        }
    }
}

std::size_t Mentions::before(std::size_t offset) const {
    const auto next = std::partition_point(words.begin(), words.end() - 1,
                                           [&](const Mention& word) { return word.token.span.begin < offset; });
    return next == words.begin() ? nowhere : next - words.begin() - 1;
}

std::size_t Mentions::at(std::size_t offset) const {
    for (const std::size_t index : {before(offset + 1), before(offset)})
        if (index != nowhere && words[index].role != Role::none && offset <= words[index].token.span.end)
            return index;
    return nowhere;
}

std::size_t Mentions::open_after(std::size_t index) const {
    const Mention& word = words[index];
    if (word.is("(") || word.is("["))
        return index;
    return (word.is(")") || word.is("]")) && word.bracket != nowhere ? words[word.bracket].bracket : word.bracket;
}

Span Mentions::span_of(const Statement& statement) const {
    return {&file.source, words[statement.begin].token.span.begin, words[statement.end - 1].token.span.end};
}

const compiler::Symbol* Mentions::symbol_of(std::size_t index) const {
    const std::optional<compiler::Space> space = space_of(words[index].role);
    if (!space)
        return nullptr;
    const Names names = names_for(*this, words[index].text());
    return names.context.find(*space, words[index].text(), names.file);
}

const compiler::File* Mentions::file_of(const Statement& import) const {
    const Span whole = span_of(import);
    const auto found = std::ranges::find_if(file.imports, [&](const auto& entry) {
        return entry.first.begin >= whole.begin && entry.first.begin < whole.end;
    });
    return found != file.imports.end() ? found->second : nullptr;
}

std::size_t Mentions::maker_of(std::size_t variable) const {
    const Statement& statement = statements[words[variable].statement];
    for (std::size_t at = statement.begin; words[variable].role == Role::variable && at + 2 < statement.end; ++at)
        if (words[at].binder == words[variable].binder && words[at + 1].is("@") &&
            words[at + 2].role == Role::capitalised)
            return at + 2;
    return nowhere;
}

std::size_t Mentions::callee_of(std::size_t bracket) const {
    if (bracket == nowhere || bracket == 0 || !words[bracket].is("("))
        return nowhere;
    const Mention& callee = words[bracket - 1];
    if (callee.role == Role::field && callee.is("op") && bracket >= 3)
        return maker_of(bracket - 3);
    return (callee.role == Role::capitalised || callee.role == Role::function) && callee.binder == nowhere ? bracket - 1
                                                                                                           : nowhere;
}

std::size_t Mentions::owner_of(std::size_t index) const {
    return words[index].role == Role::attribute             ? callee_of(words[index].bracket)
           : words[index].role == Role::field && index >= 2 ? maker_of(index - 2)
                                                            : nowhere;
}

const compiler::Variable* Mentions::variable_of(std::size_t index) const {
    const Mention& word = words[index];
    if (word.binder == nowhere)
        return nullptr;
    const Span whole = span_of(statements[word.statement]);
    const auto& all = analysis.context.variables;
    const compiler::Variable* found = nullptr;
    for (auto scope = all.lower_bound({whole.source, whole.begin}); scope != all.lower_bound({whole.source, whole.end});
         ++scope)
        for (const compiler::Variable& variable : scope->second)
            if (word.is(variable.name) && (found == nullptr || variable.span.end == words[word.binder].token.span.end))
                found = &variable;
    return found;
}

std::optional<Span> Mentions::definition_of(std::size_t index) const {
    const Mention& word = words[index];
    if (word.binder != nowhere)
        return words[word.binder].token.span;
    if (const compiler::Symbol* symbol = symbol_of(index))
        return symbol->declaration->name.span;
    if (const Statement& statement = statements[word.statement]; statement.kind == "import")
        if (const compiler::File* imported = file_of(statement))
            return Span{&imported->source};
    if (const std::size_t owner = owner_of(index); owner != nowhere)
        if (const compiler::Symbol* symbol = symbol_of(owner))
            for (const compiler::Formal& formal : symbol->declaration->formals)
                if (formal.type && word.is(formal.name.text))
                    return formal.name.span;
    return std::nullopt;
}

} // namespace reweave::lsp
