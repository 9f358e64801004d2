#include "compiler/check/laws.hpp"

#include "compiler/check/operators.hpp"
#include "compiler/check/patterns.hpp"
#include "compiler/syntax/limits.hpp"

#include <cctype>

namespace reweave::compiler {
namespace {

using Kind = Syntax::Kind;
using Names = std::set<std::string>;

Syntax make(Kind kind, Span span, std::string name, std::vector<Syntax> children = {}) {
    return {.kind = kind, .span = span, .mark = span, .name = std::move(name), .children = std::move(children)};
}

/// The variables that `syntax` mentions, apart from the names of functions and those that `for` binds.
void add_variables(const Syntax& syntax, Names& out) {
    if (syntax.is(Kind::variable) || syntax.is(Kind::each))
        out.insert(syntax.name);
    Names inner;
    for (const Syntax& child : syntax.children)
        if (!(syntax.is(Kind::call) && &child == &syntax[0] && child.is(Kind::variable)))
            add_variables(child, inner);
    if (syntax.is(Kind::comprehension))
        for (const Syntax& bound : syntax[0].children)
            inner.erase(bound.name);
    out.merge(inner);
}

Names variables_of(const Syntax& syntax) {
    Names out;
    add_variables(syntax, out);
    return out;
}

bool contains(const Syntax& syntax, Kind kind) {
    for (const Syntax& child : syntax.children)
        if (contains(child, kind))
            return true;
    return syntax.is(kind);
}

/// `_` is any input where it is matched but none where it is built, so its law reads only as written.
bool has_wildcard(const Syntax& syntax) {
    if (syntax.is(Kind::constrained))
        return has_wildcard(syntax[0]);
    for (const Syntax& child : syntax.children)
        if (has_wildcard(child))
            return true;
    return syntax.is(Kind::wildcard);
}

bool is_marked_variable(const Syntax& syntax) {
    return syntax.is(Kind::variable) ||
           ((syntax.is(Kind::constrained) || syntax.is(Kind::optional)) && is_marked_variable(syntax[0]));
}

/// One direction. Each step changes a copy of its side in place, and gives false if the side has no
/// such reading.
class Direction {
  public:
    Direction(const Context& context, const File& file, const Declaration& law)
        : context_(context), file_(file), rule_(law) {}

    std::optional<Declaration> from(Syntax source, Syntax target) {
        const Names mentioned = variables_of(target);
        find_marks(target);
        if (is_marked_variable(source) || !to_pattern(source))
            return std::nullopt;
        bound_ = variables_of(source);
        for (const Clause& clause : rule_.clauses)
            if (bound_.contains(clause.name.text))
                return std::nullopt;
        for (const std::string& name : bound_)
            if (!mentioned.contains(name) && is_param(name))
                return std::nullopt;
        if (!to_expression(target))
            return std::nullopt;
        place_binders();
        if (!all_bound(target))
            return std::nullopt;
        rule_.roots = {std::move(source)};
        rule_.results = {std::move(target)};
        return std::move(rule_);
    }

  private:
    [[nodiscard]] bool is_param(const std::string& name) const {
        return context_.find(Space::param, name, file_) != nullptr;
    }

    void find_marks(const Syntax& syntax) {
        if (!is_marked_variable(syntax)) {
            for (const Syntax& child : syntax.children)
                find_marks(child);
        } else if (!syntax.is(Kind::variable)) {
            marks_.emplace(subjects_of(syntax)[0]->name, syntax);
        }
    }

    bool to_pattern(Syntax& syntax) {
        switch (syntax.kind) {
        case Kind::variable: return add_marks(syntax);
        case Kind::wildcard:
        case Kind::each:
        case Kind::capitalised:
        case Kind::literal: return true;
        case Kind::list: return literal_of(syntax).has_value();
        case Kind::attribute: return syntax[0].children.empty() || literal_of(syntax[0]);
        case Kind::output: return syntax[1].is(Kind::literal) && to_pattern(syntax.children[0]);
        case Kind::constrained:
        case Kind::optional: return to_pattern(syntax.children[0]);
        case Kind::spread: return contains(syntax, Kind::each) && to_pattern(syntax.children[0]);
        case Kind::call: return call_to_pattern(syntax);
        case Kind::prefix:
        case Kind::binary:
            if (syntax.name.size() > 1 || std::string_view("+-*/").find(syntax.name) == std::string_view::npos)
                return false;
            break;
        case Kind::bind:
        case Kind::both:
        case Kind::either: break;
        default: return false;
        }
        return to_pattern(syntax.children.front()) && rest_to_pattern(syntax);
    }

    bool rest_to_pattern(Syntax& syntax) {
        for (Syntax& child : std::span(syntax.children).subspan(1))
            if (!child.is(Kind::rest) && !to_pattern(child))
                return false;
        return true;
    }

    /// `Op(x, ..c)` is matched as `c @ Op(x, ..)`.
    bool call_to_pattern(Syntax& call) {
        const std::string& name = call[0].name;
        const bool special =
            call[0].is(Kind::variable) && (name == "dominates" || name == "any_order" || name == "any_grouping");
        if (!(call[0].is(Kind::capitalised) || call[0].is(Kind::either) || special) || !rest_to_pattern(call))
            return false;
        for (Syntax& argument : call.children)
            if (argument.is(Kind::rest) && !argument.children.empty()) {
                const Syntax node = argument[0];
                argument.children.clear();
                call = make(Kind::bind, call.span, "@", {node, call});
                return node.is(Kind::variable);
            }
        return true;
    }

    /// Gives a variable the constraints and the `?` that the other side gives it.
    bool add_marks(Syntax& variable) {
        const auto [first, last] = marks_.equal_range(variable.name);
        if (first == last)
            return true;
        variable = make(Kind::both, variable.span, "&");
        for (auto mark = first; mark != last && copied_ <= limits::declaration_tokens; ++mark) {
            variable.children.push_back(mark->second);
            copied_ += mark->second.span.text().size();
        }
        return copied_ <= limits::declaration_tokens;
    }

    bool to_expression(Syntax& syntax) {
        if (is_marked_variable(syntax)) {
            const bool marked = !syntax.is(Kind::variable);
            syntax = Syntax(*subjects_of(syntax)[0]);
            return !marked || bound_.contains(syntax.name);
        }
        switch (syntax.kind) {
        case Kind::bind: return binder_to_expression(syntax);
        case Kind::each:
        case Kind::optional:
        case Kind::constrained:
        case Kind::both:
        case Kind::either:
        case Kind::capitalised: return false;
        case Kind::rest: return !syntax.children.empty();
        default: break;
        }
        for (Syntax& child : syntax.children) {
            const bool named = syntax.is(Kind::call) && &child == &syntax[0] && child.is(Kind::capitalised);
            if (named ? !may_build(child) : !to_expression(child))
                return false;
        }
        return true;
    }

    /// An unknown name passes, for the checker to report.
    [[nodiscard]] bool may_build(const Syntax& callee) const {
        const std::optional<Operators> operators = find_operators(context_, file_, callee.name);
        return operators ? operators->schema != nullptr
                         : context_.find(Space::capitalised, callee.name, file_) == nullptr;
    }

    /// If the source binds `r` too, `r @ Op(x, ..)` is built as `Op(x, ..r)`. Otherwise it is a `let`.
    bool binder_to_expression(Syntax& syntax) {
        const Syntax name = syntax[0];
        syntax = Syntax(syntax[1]);
        if (!is_marked_variable(name))
            return false;
        const Syntax& variable = *subjects_of(name)[0];
        if (!bound_.contains(variable.name)) {
            if (!name.is(Kind::variable) || !to_expression(syntax))
                return false;
            binders_.push_back({{name.name, name.span}, syntax, syntax.span});
            syntax = name;
            return true;
        }
        if (syntax.is(Kind::call) && syntax[0].is(Kind::capitalised)) {
            const bool is_class = !may_build(syntax[0]);
            if (is_class)
                syntax.children[0] = make(Kind::field, syntax[0].span, "op", {variable});
            if (std::erase_if(syntax.children, [](const Syntax& child) { return child.is(Kind::rest); }) > 0 ||
                is_class)
                syntax.children.push_back(make(Kind::rest, syntax.span, "", {variable}));
        }
        return to_expression(syntax);
    }

    /// Before the first clause that reads one of them.
    void place_binders() {
        auto at = rule_.clauses.begin();
        const auto reads_binder = [&](const Clause& clause) {
            const Names read = variables_of(clause.value);
            for (const Clause& binder : binders_)
                if (read.contains(binder.name.text))
                    return true;
            return false;
        };
        while (at != rule_.clauses.end() && !reads_binder(*at))
            ++at;
        rule_.clauses.insert(at, binders_.begin(), binders_.end());
    }

    bool all_bound(const Syntax& target) {
        Names read = variables_of(target);
        for (const Clause& clause : rule_.clauses) {
            add_variables(clause.value, read);
            bound_.insert(clause.name.text);
        }
        for (const std::string& name : read)
            if (!bound_.contains(name) && !is_param(name))
                return false;
        return true;
    }

    const Context& context_;
    const File& file_;
    Declaration rule_;
    /// The variables of the target that carry a constraint or a `?`.
    std::multimap<std::string, Syntax> marks_;
    /// The length of those that were copied to the source, which could otherwise grow quadratically.
    std::size_t copied_ = 0;
    Names bound_;
    std::vector<Clause> binders_;
};

} // namespace

std::vector<Declaration> directions(const Context& context, const File& file, const Declaration& law) {
    const Syntax &left = law.roots[0], &right = law.results[0];
    std::vector<Declaration> out;
    if (law.one_way)
        return is_marked_variable(left) ? out : std::vector{law};
    if (std::optional<Declaration> forward = Direction(context, file, law).from(left, right))
        out.push_back(std::move(*forward));
    if (has_wildcard(left) || has_wildcard(right))
        return out;
    if (std::optional<Declaration> backward = Direction(context, file, law).from(right, left))
        out.push_back(std::move(*backward));
    return out;
}

std::vector<Declaration> operator_law_directions(const Declaration& law, const Name& op) {
    const auto variable = [&](const char* name) { return make(Kind::variable, op.span, name); };
    const auto node = [&](const Syntax& a, const Syntax& b) {
        return make(Kind::call, op.span, "", {make(Kind::capitalised, op.span, op.text), a, b});
    };
    const Syntax a = variable("a"), b = variable("b"), c = variable("c");
    Declaration rule = law;
    rule.name = {cat(law.name.text, '_', op.text), op.span};
    for (char& letter : rule.name.text)
        letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const bool commutative = law.name.text == "commutative";
    rule.roots = {commutative ? node(a, b) : node(node(a, b), c)};
    rule.results = {commutative ? node(b, a) : node(a, node(b, c))};
    std::vector<Declaration> out{rule};
    if (!commutative) {
        std::swap(rule.roots, rule.results);
        out.push_back(std::move(rule));
    }
    return out;
}

} // namespace reweave::compiler
