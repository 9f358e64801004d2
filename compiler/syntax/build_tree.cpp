#include "compiler/syntax/limits.hpp"
#include "compiler/syntax/tokens.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <charconv>
#include <typeinfo>

// Last, because ANTLR's headers undefine EOF.
#include "compiler/syntax/build_tree.hpp"

namespace reweave::compiler {
namespace {

using P = grammar::RulesParser;
using Tree = antlr4::ParserRuleContext;
using Kind = Syntax::Kind;
using detail::Term;

/// The alternatives of a grammar rule are final classes, and this is far quicker than `dynamic_cast`.
template <class Alternative> Alternative* as(Tree* tree) {
    return typeid(*tree) == typeid(Alternative) ? static_cast<Alternative*>(tree) : nullptr;
}

template <class Number> Number read_number(const std::string& text, Span span) {
    Number value{};
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{})
        throw SyntaxError{span, "this number does not fit in 64 bits"};
    return value;
}

std::string read_string(Span span) {
    const std::string_view text = span.text();
    std::string out;
    for (std::size_t at = 1; at + 1 < text.size(); ++at) {
        if (text[at] != '\\') {
            out += text[at];
            continue;
        }
        const std::size_t which = std::string_view("\"\\nrt").find(text[++at]);
        if (which == std::string_view::npos)
            throw SyntaxError{{span.source, span.begin + at - 1, span.begin + at},
                              "unknown escape in a string",
                              R"(the escapes are \" \\ \n \r and \t)"};
        out += "\"\\\n\r\t"[which];
    }
    return out;
}

class TreeBuilder {
  public:
    explicit TreeBuilder(const Source& source) : source_(source) {}

    Declaration declaration(P::DeclarationContext* tree) {
        Declaration out{.span = span(tree)};
        if (auto* import = as<P::ImportContext>(tree))
            fill(out, import);
        else if (auto* op_class = as<P::ClassContext>(tree))
            fill(out, op_class);
        else if (auto* pattern = as<P::PatternContext>(tree))
            fill(out, pattern);
        else if (auto* rule = as<P::RewriteContext>(tree))
            fill(out, rule);
        else if (auto* law = as<P::LawContext>(tree))
            fill(out, law);
        else if (auto* op = as<P::OpContext>(tree))
            fill(out, op);
        else if (auto* external = as<P::ExternContext>(tree))
            fill(out, external);
        else if (auto* param = as<P::ParamContext>(tree))
            fill(out, param);
        else if (auto* example = as<P::ExampleContext>(tree))
            fill(out, example);
        else if (auto* extern_op = as<P::ExternOpContext>(tree))
            fill(out, extern_op);
        else if (auto* function = as<P::FunctionContext>(tree))
            fill(out, function);
        else if (auto* test = as<P::TestContext>(tree))
            fill(out, test);
        else if (auto* phase = as<P::PhaseContext>(tree))
            fill(out, phase);
        else
            out.kind = Declaration::Kind::phase_end;
        return out;
    }

  private:
    [[nodiscard]] Span span(const antlr4::Token* first, const antlr4::Token* last) const {
        return {&source_, first->getStartIndex(), last->getStopIndex() + 1};
    }
    [[nodiscard]] Span span(const Tree* tree) const { return span(tree->start, tree->stop); }
    [[nodiscard]] Name name(const antlr4::Token* token) const {
        return {std::string(span(token, token).text()), span(token, token)};
    }

    void fill(Declaration& out, P::ImportContext* tree) const {
        out.quoted = tree->file != nullptr;
        if (out.quoted)
            out.name = {read_string(name(tree->file).span), name(tree->file).span};
        else
            out.name = {join(tree->path, ".", [&](const Tree* word) { return name(word->start).text; }),
                        span(tree->path.front()->start, tree->path.back()->stop)};
    }

    void fill(Declaration& out, P::ClassContext* tree) const {
        out.kind = Declaration::Kind::op_class;
        out.name = name(tree->id);
        for (const antlr4::Token* member : tree->members)
            out.members.push_back(name(member));
    }

    void fill(Declaration& out, P::PatternContext* tree) {
        out.kind = Declaration::Kind::pattern;
        out.name = name(tree->id);
        out.formals = formals(tree->formals());
        out.roots.push_back(expression(tree->body));
        out.clauses = clauses(tree->clauses);
    }

    void fill(Declaration& out, P::RewriteContext* tree) {
        out.kind = Declaration::Kind::rule;
        out.name = name(tree->id->start);
        out.flags = flags(tree->flags());
        out.roots = items(tree->roots->list);
        out.clauses = clauses(tree->clauses);
        out.results = items(tree->results->list);
    }

    void fill(Declaration& out, P::LawContext* tree) {
        out.kind = Declaration::Kind::law;
        out.name = name(tree->id->start);
        out.flags = flags(tree->flags());
        for (const antlr4::Token* member : tree->members)
            out.members.push_back(name(member));
        if (tree->arrow == nullptr)
            return;
        out.one_way = name(tree->arrow).text == "=>";
        out.roots.push_back(expression(tree->left));
        out.results.push_back(expression(tree->right));
        out.clauses = clauses(tree->clauses);
    }

    void fill(Declaration& out, P::OpContext* tree) {
        out.kind = Declaration::Kind::op;
        out.name = name(tree->id);
        out.domain = {read_string(name(tree->domain).span), name(tree->domain).span};
        out.formals = formals(tree->formals());
        if (tree->body != nullptr)
            out.results.push_back(expression(tree->body));
        else
            out.like = name(tree->like->start);
    }

    void fill(Declaration& out, P::ExternContext* tree) {
        out.kind = Declaration::Kind::external;
        out.name = name(tree->id->start);
        out.formals = formals(tree->formals());
        out.returns = type(tree->type());
    }

    void fill(Declaration& out, P::ParamContext* tree) {
        out.kind = Declaration::Kind::param;
        out.formals.push_back(formal(tree->formal()));
        out.name = out.formals[0].name;
    }

    void fill(Declaration& out, P::ExampleContext* tree) {
        out.kind = Declaration::Kind::example;
        out.name = name(tree->id->start);
        out.results = items(tree->results->list);
    }

    void fill(Declaration& out, P::ExternOpContext* tree) {
        out.kind = Declaration::Kind::op;
        out.is_extern = true;
        out.name = name(tree->id);
        out.domain = {read_string(name(tree->domain).span), name(tree->domain).span};
        if (tree->alias != nullptr)
            out.alias = {read_string(name(tree->alias).span), name(tree->alias).span};
        if (tree->least != nullptr)
            out.least_outputs = name(tree->least);
        out.formals = formals(tree->formals());
        out.clauses = clauses(tree->clauses);
        out.types_only = tree->results == nullptr;
        if (!out.types_only)
            out.results = items(tree->results->list);
        for (const P::TypedContext* result : tree->types)
            out.results.push_back(typed(result));
    }

    void fill(Declaration& out, P::FunctionContext* tree) {
        out.kind = Declaration::Kind::function;
        out.name = name(tree->id->start);
        out.formals = formals(tree->formals());
        out.returns = type(tree->type());
        out.clauses = clauses(tree->clauses);
        out.results.push_back(expression(tree->body));
    }

    void fill(Declaration& out, P::TestContext* tree) {
        out.kind = Declaration::Kind::test;
        out.name = name(tree->id->start);
        out.flags = flags(tree->flags());
        out.roots = items(tree->roots->list);
        out.results = items(tree->results->list);
    }

    void fill(Declaration& out, P::PhaseContext* tree) const {
        out.kind = Declaration::Kind::phase;
        out.name = name(tree->id->start);
        out.flags = flags(tree->flags());
        if (tree->anchor != nullptr)
            out.before = name(tree->anchor->start);
    }

    Syntax typed(const P::TypedContext* tree) {
        if (tree->like != nullptr) {
            Syntax out = make(Kind::like, tree);
            out.children.push_back(atom(tree->like->start));
            return out;
        }
        const auto* shaped = as<P::SubscriptContext>(tree->value);
        if (shaped == nullptr && name(tree->start).text == "_" && tree->start == tree->stop)
            return expression(tree->value);
        if (shaped == nullptr || shaped->colon != nullptr || shaped->replacement != nullptr)
            throw SyntaxError{span(tree), "expected the type of an output",
                              "write 'f32[n, 3]', 'x.dtype[x.shape[0], 3]', 'like x' or '_'"};
        Syntax out = make(Kind::typed, tree, {shaped->subject});
        out.children.push_back(make(Kind::list, tree));
        out.children.back().children = items(shaped->indices);
        return out;
    }

    std::vector<Name> flags(const P::FlagsContext* tree) const {
        std::vector<Name> out;
        if (tree != nullptr)
            for (const Tree* flag : tree->list)
                out.push_back(name(flag->start));
        return out;
    }

    TypeSyntax type(P::TypeContext* tree) const {
        std::uint32_t lists = 0;
        for (; tree->type() != nullptr; tree = tree->type())
            ++lists;
        return {name(tree->start), lists};
    }

    Formal formal(P::FormalContext* tree) {
        Formal out{name(tree->start), tree->optional != nullptr, tree->word()->name() == nullptr};
        out.variadic = tree->spread != nullptr;
        if (tree->type() != nullptr)
            out.type = type(tree->type());
        if (tree->fallback != nullptr)
            out.fallback = expression(tree->fallback);
        return out;
    }

    std::vector<Formal> formals(const P::FormalsContext* tree) {
        std::vector<Formal> out;
        if (tree != nullptr)
            for (P::FormalContext* one : tree->list)
                out.push_back(formal(one));
        return out;
    }

    std::vector<Clause> clauses(const std::vector<P::ClauseContext*>& trees) {
        std::vector<Clause> out;
        out.reserve(trees.size());
        for (P::ClauseContext* tree : trees)
            out.push_back(
                {tree->name() != nullptr ? name(tree->name()->start) : Name{}, expression(tree->value), span(tree)});
        return out;
    }

    /// The children are the expressions among `parts` that are there.
    Syntax make(Kind kind, const Tree* tree, const std::vector<P::ExpressionContext*>& parts = {},
                const antlr4::Token* word = nullptr) {
        Syntax out{kind, span(tree), span(tree)};
        if (word != nullptr) {
            out.mark = span(word, word);
            out.name = out.mark.text();
        }
        for (P::ExpressionContext* part : parts)
            if (part != nullptr)
                out.children.push_back(expression(part));
        return out;
    }

    Syntax item(const P::ItemContext* tree) {
        return tree->spread != nullptr ? make(Kind::spread, tree, {tree->value}, tree->spread)
                                       : expression(tree->value);
    }

    std::vector<Syntax> items(const std::vector<P::ItemContext*>& trees) {
        std::vector<Syntax> out;
        out.reserve(trees.size());
        for (const P::ItemContext* tree : trees)
            out.push_back(item(tree));
        return out;
    }

    Syntax expression(P::ExpressionContext* tree) {
        if (++depth_ > limits::nesting)
            throw too_deep(span(tree->start, tree->start));
        Syntax out = dispatch(tree);
        --depth_;
        return out;
    }

    Syntax dispatch(P::ExpressionContext* tree) {
        if (as<P::AtomContext>(tree) != nullptr)
            return atom(tree->start);
        if (auto* part = as<P::CallContext>(tree))
            return call(part);
        if (auto* part = as<P::BinaryContext>(tree))
            return binary(part);
        if (auto* part = as<P::ConstrainedContext>(tree))
            return constrained(part);
        if (auto* part = as<P::PrefixContext>(tree))
            return prefix(part);
        if (auto* part = as<P::SubscriptContext>(tree))
            return subscript(part);
        if (auto* part = as<P::ListContext>(tree))
            return list(part);
        if (auto* part = as<P::OutputContext>(tree))
            return output(part);
        if (auto* part = as<P::GroupContext>(tree))
            return group(part);
        if (auto* part = as<P::FieldContext>(tree))
            return make(Kind::field, tree, {part->subject}, tree->stop);
        if (auto* part = as<P::OptionalContext>(tree))
            return make(Kind::optional, tree, {part->subject}, tree->stop);
        if (auto* part = as<P::ConditionalContext>(tree))
            return make(Kind::conditional, tree, {part->condition, part->yes, part->no});
        return make(Kind::each, tree, {}, tree->stop);
    }

    Syntax atom(const antlr4::Token* token, const std::string& sign = "") const {
        const Span where = span(token, token);
        Syntax out{Kind::literal, where, where, std::string(where.text())};
        switch (token->getType()) {
        case P::INTEGER: out.literal = Term::integer(read_number<std::int64_t>(sign + out.name, where)); break;
        case P::REAL: out.literal = Term::real(read_number<double>(sign + out.name, where)); break;
        case P::STRING: out.literal = Term::string(read_string(where)); break;
        case P::BOOLEAN: out.literal = Term::boolean(out.name == "true"); break;
        case P::WILDCARD: out.kind = Kind::wildcard; break;
        case P::UPPER: out.kind = Kind::capitalised; break;
        case P::TYPE:
            if (const std::optional<DType> dtype = parse_dtype(out.name))
                out.literal = Term::dtype(*dtype);
            else
                out.kind = Kind::family;
            break;
        default: out.kind = Kind::variable;
        }
        return out;
    }

    Syntax group(const P::GroupContext* tree) {
        if (tree->list.size() == 1 && tree->list[0]->spread == nullptr && tree->comma == nullptr)
            return expression(tree->list[0]->value);
        Syntax out = make(Kind::tuple, tree);
        out.children = items(tree->list);
        return out;
    }

    Syntax prefix(P::PrefixContext* tree) {
        const antlr4::Token* first = tree->operand->start;
        const bool number = first == tree->stop && (first->getType() == P::INTEGER || first->getType() == P::REAL);
        if (!number || name(tree->op).text != "-")
            return make(Kind::prefix, tree, {tree->operand}, tree->op);
        Syntax out = atom(first, "-");
        out.span = out.mark = span(tree);
        return out;
    }

    Syntax binary(P::BinaryContext* tree) {
        const std::string op = name(tree->op).text;
        if (op != "|")
            return make(op == "@"   ? Kind::bind
                        : op == "&" ? Kind::both
                                    : Kind::binary,
                        tree, {tree->left, tree->right}, tree->op);
        // Flattened without recursion, so that many alternatives do not count as nesting.
        std::vector<P::ExpressionContext*> parts{tree->right};
        P::ExpressionContext* left = tree->left;
        for (auto* more = as<P::BinaryContext>(left); more != nullptr && name(more->op).text == "|";
             more = as<P::BinaryContext>(left)) {
            parts.push_back(more->right);
            left = more->left;
        }
        parts.push_back(left);
        std::reverse(parts.begin(), parts.end());
        return make(Kind::either, tree, parts, tree->op);
    }

    Syntax call(P::CallContext* tree) {
        Syntax out = make(Kind::call, tree, {tree->callee});
        for (P::ArgumentContext* argument : tree->arguments)
            out.children.push_back(argument->rest != nullptr ? make(Kind::rest, argument, {argument->value})
                                   : argument->value != nullptr
                                       ? make(Kind::attribute, argument, {argument->value}, argument->start)
                                       : item(argument->item()));
        return out;
    }

    Syntax constrained(P::ConstrainedContext* tree) {
        Syntax out = make(Kind::constrained, tree, {tree->subject}, tree->element);
        out.constant = tree->qualifier != nullptr;
        out.scalar = out.constant && tree->qualifier->getType() == P::SCALAR;
        if (tree->shape != nullptr)
            out.children.push_back(make(Kind::list, tree, tree->dims));
        return out;
    }

    Syntax subscript(P::SubscriptContext* tree) {
        const bool plain = tree->colon == nullptr && tree->replacement == nullptr;
        // The grammar reads the dimensions of `x: f32[n, 3]` as a subscript, which keeps it unambiguous.
        if (auto* typed = as<P::ConstrainedContext>(tree->subject);
            typed != nullptr && typed->shape == nullptr && plain) {
            Syntax out = constrained(typed);
            out.span = span(tree);
            out.children.push_back(make(Kind::list, tree));
            out.children.back().children = items(tree->indices);
            return out;
        }
        if (tree->indices.size() > 1 ||
            (tree->indices.empty() ? tree->colon == nullptr : tree->indices[0]->spread != nullptr))
            throw SyntaxError{span(tree), "a subscript holds one index, a range 'i:j', or 't := x'"};
        if (tree->colon == nullptr)
            return make(plain ? Kind::index : Kind::rebuild, tree,
                        {tree->subject, tree->indices[0]->value, tree->replacement});
        Syntax out = make(Kind::slice, tree, {tree->subject});
        for (P::ExpressionContext* bound : {tree->indices.empty() ? nullptr : tree->indices[0]->value, tree->end})
            out.children.push_back(bound != nullptr ? expression(bound) : make(Kind::omitted, tree));
        return out;
    }

    Syntax output(P::OutputContext* tree) {
        Syntax out = make(Kind::output, tree, {tree->subject, tree->which});
        if (tree->which == nullptr)
            out.children.push_back(atom(tree->stop));
        return out;
    }

    Syntax list(P::ListContext* tree) {
        Syntax out = make(Kind::list, tree);
        if (tree->source == nullptr) {
            out.children = items(tree->list);
            return out;
        }
        for (const Tree* variable : tree->variables)
            out.children.push_back(atom(variable->start));
        Syntax whole = make(Kind::comprehension, tree, {tree->source, tree->filter});
        whole.children.insert(whole.children.begin() + 1, item(tree->list[0]));
        whole.children.insert(whole.children.begin(), std::move(out));
        return whole;
    }

    const Source& source_;
    std::size_t depth_ = 0;
};

} // namespace

Declaration build_tree(const Source& source, P::DeclarationContext* tree) {
    return TreeBuilder(source).declaration(tree);
}

} // namespace reweave::compiler
