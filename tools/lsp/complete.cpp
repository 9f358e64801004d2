#include "tools/lsp/complete.hpp"

#include "compiler/syntax/parser.hpp"
#include "compiler/syntax/shipped.hpp"
#include "tools/lsp/describe.hpp"

#include <algorithm>
#include <filesystem>

namespace reweave::lsp {
namespace {

namespace fs = std::filesystem;
using compiler::Space;
using Kind = Completion::Kind;
using TokenKind = compiler::Token::Kind;

class Completer {
  public:
    Completer(const Mentions& mentions, std::size_t offset)
        : mentions_(mentions), words_(mentions.words), context_(mentions.analysis.context),
          out_{{&mentions.file.source, offset, offset}}, last_(mentions.before(offset)) {
        const Mention* typed = last_ != nowhere ? &words_[last_] : nullptr;
        if (typed == nullptr || offset > typed->token.span.end || typed->role == Role::none)
            return;
        if (typed->token.kind == TokenKind::string && offset == typed->token.span.end)
            return;
        typed_ = last_--;
        // A string that is not closed runs to the end of its line.
        out_.replaced = {&mentions.file.source, typed->token.span.begin,
                         typed->token.kind == TokenKind::string ? typed->token.span.end : offset};
    }

    Completions run() {
        const std::size_t offset = out_.replaced.end;
        const auto holds = [&](Span comment) {
            return comment.begin < offset && offset <= comment.end - (comment.text().starts_with("/*") ? 1 : 0);
        };
        if (std::ranges::any_of(mentions_.comments, holds) ||
            (typed_ != nowhere && words_[typed_].role == Role::number))
            return out_;
        if (last_ == nowhere || after(";") || after("{") || after("}"))
            add_all(compiler::declaration_words(), Kind::keyword);
        else
            in_statement(mentions_.statements[words_[last_].statement]);
        if (typed_ != nowhere && words_[typed_].role == Role::string)
            std::erase_if(out_.items, [](const Completion& item) { return !item.label.starts_with('"'); });
        return std::move(out_);
    }

  private:
    [[nodiscard]] bool after(std::string_view text) const { return words_[last_].is(text); }

    void add(Completion item) {
        if (seen_.insert(item.label + item.suffix).second)
            out_.items.push_back(std::move(item));
    }

    void add_all(const std::vector<std::string>& labels, Kind kind) {
        for (const std::string& label : labels)
            add({label, kind});
    }

    void in_statement(const Statement& statement) {
        const std::size_t bracket = mentions_.open_after(last_);
        const bool is_first = last_ == statement.begin;
        const bool in_formals = bracket != nowhere && bracket == statement.formals;
        const bool wants_type = (after(":") && (in_formals || statement.kind == "param")) ||
                                (after("->") && statement.kind == "fn") ||
                                (typed_ != nowhere && words_[typed_].role == Role::type && after("["));
        if (statement.kind == "import") {
            add_imports(statement);
        } else if (is_first || (last_ == statement.begin + 1 && words_[statement.begin].is("extern"))) {
            add_second_words();
        } else if (bracket != nowhere && bracket == statement.flags) {
            for (auto& [name, meaning] : flags_of(statement.kind))
                add({name, Kind::keyword, "", meaning});
        } else if (statement.kind == "phase") {
            add({after("before") ? "std" : "before", Kind::keyword});
        } else if (wants_type) {
            for (unsigned base = 1; base <= static_cast<unsigned>(compiler::Base::last); ++base)
                add({to_string(core::Type{static_cast<compiler::Base>(base)}), Kind::type});
        } else if (after(".")) {
            add_fields();
        } else if (after(":") && is_constraint(statement)) {
            add_all({"const", "scalar"}, Kind::keyword);
            add_element_types();
        } else if (after("const") || after("scalar")) {
            add_element_types();
            add_all({"where", "let"}, Kind::keyword);
        } else if (!in_formals && !after("let") && !after("each") && !after("for")) {
            in_expression(statement, bracket);
        }
    }

    /// Whether the colon before the cursor is neither the one after a declaration's name nor that of a range.
    [[nodiscard]] bool is_constraint(const Statement& statement) const {
        const Mention &colon = words_[last_], &previous = words_[last_ - 1];
        const bool ends_head = last_ - 1 == statement.name || (previous.is("]") && previous.bracket == statement.flags);
        return !ends_head && (colon.bracket == nowhere || !words_[colon.bracket].is("["));
    }

    void add_second_words() {
        if (after("extern"))
            add_all({"fn", "op"}, Kind::keyword);
        if (after("law"))
            add_all({"commutative", "associative"}, Kind::keyword);
        if (after("example"))
            for (const std::string& name : context_.names(Space::rule, mentions_.file))
                if (const auto* symbol = context_.find(Space::rule, name, mentions_.file); !symbol->file->shipped)
                    add({name, Kind::function, "", symbol->declaration->doc});
    }

    void add_imports(const Statement& statement) {
        if (last_ > statement.begin)
            out_.replaced.begin = words_[statement.begin + 1].token.span.begin;
        for (const compiler::ShippedFile& file : compiler::shipped_files())
            add({std::string(file.name), Kind::module});
        const fs::path own = mentions_.file.source.path();
        std::vector<std::string> names;
        std::error_code error;
        for (fs::directory_iterator at(own.parent_path(), error); !error && at != fs::directory_iterator();
             at.increment(error))
            if (at->path().extension() == ".rules" && at->path().filename() != own.filename())
                names.push_back(cat('"', at->path().filename().string(), '"'));
        std::ranges::sort(names);
        add_all(names, Kind::file);
    }

    void add_element_types() {
        std::string names = "float int";
        for (unsigned number = 1; number < 64; ++number)
            names += cat(' ', static_cast<DType>(number));
        const compiler::Source source("", names);
        for (const compiler::Token& token : tokenize(source))
            if (token.kind == TokenKind::reserved) // the language has no word for some
                add({std::string(token.span.text()), Kind::type});
    }

    void add_fields() {
        for (const Formal& formal : attributes_of(mentions_, mentions_.maker_of(last_ - 1)))
            add({formal.name, Kind::attribute, formal.label, formal.doc});
        for (const core::Builtin& builtin : core::builtins())
            if (builtin.spelling.starts_with('.') && !builtin.signatures.empty())
                add({std::string(builtin.spelling.substr(1)), Kind::field, std::string(builtin.signatures)});
    }

    /// The values of the attribute in `mode = ` or `p.mode == `, and the element types after `x.dtype == `.
    void add_choices() {
        if (!after("=") && !after("==") && !after("!="))
            return;
        const Mention& name = words_[last_ - 1];
        bool is_dtype = name.role == Role::field && name.is("dtype");
        for (const Formal& formal : attributes_of(mentions_, mentions_.owner_of(last_ - 1))) {
            if (!name.is(formal.name))
                continue;
            is_dtype |= formal.type && formal.type->base == compiler::Base::dtype;
            for (const std::string& choice : formal.choices)
                add({cat('"', choice, '"'), Kind::choice});
        }
        if (is_dtype)
            add_element_types();
    }

    void add_attributes(const Statement& statement, std::size_t bracket) {
        std::set<std::string> given;
        for (std::size_t at = bracket; at < statement.end; ++at)
            if (at != typed_ && words_[at].bracket == bracket && words_[at].role == Role::attribute)
                given.insert(words_[at].text());
        const bool has_sign = typed_ != nowhere && words_[typed_ + 1].is("=");
        for (const Formal& formal : attributes_of(mentions_, mentions_.callee_of(bracket)))
            if (!given.contains(formal.name))
                add({formal.name, Kind::attribute, formal.label, formal.doc, has_sign ? "" : " = "});
    }

    void add_variables(const Statement& statement) {
        for (std::size_t at = statement.begin; at < statement.end; ++at) {
            if (at == typed_ || words_[at].role != Role::variable || seen_.contains(words_[at].text()))
                continue;
            const compiler::Variable* variable = mentions_.variable_of(at);
            add({words_[at].text(), Kind::variable, variable != nullptr ? type_text(*variable) : ""});
        }
    }

    void add_callable(const std::string& name, Kind kind) {
        const std::vector<Signature> all =
            kind == Kind::op_class ? std::vector<Signature>() : signatures_of(mentions_, name);
        add({name, kind, all.empty() ? "" : all[0].label(),
             all.empty() ? "" : all[0].doc.substr(0, all[0].doc.find("\n\n"))});
    }

    void add_declared(Space space) {
        using Declared = compiler::Declaration::Kind;
        for (const std::string& name : context_.names(space, mentions_.file)) {
            const compiler::Symbol& symbol = *context_.find(space, name, mentions_.file);
            if (space == Space::param || symbol.is(Declared::op_class))
                add({name, space == Space::param ? Kind::param : Kind::op_class, symbol.declaration->span.summary(),
                     symbol.declaration->doc});
            else
                add_callable(name, space == Space::function  ? Kind::function
                                   : symbol.is(Declared::op) ? Kind::operation
                                                             : Kind::pattern);
        }
    }

    void in_expression(const Statement& statement, std::size_t bracket) {
        const Mention& last = words_[last_];
        const bool follows_operand = last.is(")") || last.is("]") || last.is("_") || last.is("?") ||
                                     (last.role != Role::none && last.role != Role::keyword);
        const bool lists_operators =
            statement.kind == "class" || (statement.kind == "law" && statement.name == nowhere);
        if (follows_operand && !lists_operators) {
            add_all({"where", "let", "in", "for", "if", "then", "else"}, Kind::keyword);
            return;
        }
        if (!lists_operators) {
            add_choices();
            if (bracket != nowhere && (after("(") || after(",")))
                add_attributes(statement, bracket);
            add_variables(statement);
            if (after(".."))
                return;
            add_declared(Space::param);
        }
        add_declared(Space::capitalised);
        for (const std::string& name : compiler::standard_names())
            add_callable(name, schema::find(ir::Op(name)) != nullptr ? Kind::operation : Kind::op_class);
        const auto [contributed, file] = contributed_names();
        for (const std::string& name : contributed.names(Space::capitalised, file))
            if (contributed.find(Space::capitalised, name, file)->is(compiler::Declaration::Kind::op))
                add_callable(name, Kind::operation);
        if (lists_operators)
            return;
        add_declared(Space::function);
        for (const std::string& name : builtin_functions())
            add_callable(name, Kind::function);
        add_all({"if", "each", "true", "false"}, Kind::keyword);
        add_element_types();
    }

    const Mentions& mentions_;
    const std::vector<Mention>& words_;
    const compiler::Context& context_;
    Completions out_;
    /// The token before what is being typed, and that itself.
    std::size_t last_, typed_ = nowhere;
    std::set<std::string> seen_;
};

} // namespace

Completions complete(const Mentions& mentions, std::size_t offset) {
    return Completer(mentions, offset).run();
}

} // namespace reweave::lsp
