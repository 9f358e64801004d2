// The syntax tree: a rule file as written, with spans. Nothing after the parser sees ANTLR.
#pragma once

#include "compiler/syntax/source.hpp"

#include <reweave/detail/term.hpp>

#include <optional>

namespace reweave::compiler {

/// A pattern or an expression. The comments list its `children`.
struct Syntax {
    enum class Kind : std::uint8_t {
        omitted, ///< a bound that a slice leaves out
        wildcard,
        literal,
        family,        ///< `float` or `int`
        variable,      ///< a lower-case name
        capitalised,   ///< an operator, a class or a pattern
        each,          ///< `each name`
        optional,      ///< subject
        constrained,   ///< subject, and perhaps a `list` of dimensions; `name` is the element type or empty
        bind,          ///< variable, pattern
        both,          ///< the parts
        either,        ///< two or more alternatives
        prefix,        ///< operand; `name` is the operator
        binary,        ///< left, right; `name` is the operator
        call,          ///< callee, arguments
        attribute,     ///< value; an argument `name = value`
        rest,          ///< perhaps a node to copy from; an argument `..` or `..c`
        spread,        ///< subject; `subject...`
        field,         ///< subject; `subject.name`
        index,         ///< subject, index
        slice,         ///< subject, from, to
        rebuild,       ///< out, t, x; `out[t := x]`
        output,        ///< subject, number
        list,          ///< items
        comprehension, ///< a `list` of variables, source, element, perhaps filter
        conditional,   ///< condition, then, else
        tuple,         ///< items; the outputs in `(a, b?) @ Op(..)`
        typed,         ///< element type, a `list` of dimensions; `f32[n, 3]` after the `->` of an `extern op`
        like,          ///< an input; `like x` in the same place
    };

    Kind kind = Kind::omitted;
    Span span;
    /// Where `name` stands.
    Span mark;
    std::string name;
    detail::Term literal;
    std::vector<Syntax> children;
    /// Of a constraint.
    bool constant = false, scalar = false;

    [[nodiscard]] bool is(Kind other) const { return kind == other; }
    [[nodiscard]] const Syntax& operator[](std::size_t index) const { return children[index]; }
};

struct Name {
    std::string text;
    Span span;
};

struct TypeSyntax {
    Name base;
    std::uint32_t lists = 0;
};

/// `name`, `name?`, `name...` or `name: type = fallback`.
struct Formal {
    Name name;
    bool optional = false;
    /// The name is a reserved word or capitalised, as only an attribute's may be.
    bool reserved = false;
    std::optional<TypeSyntax> type;
    std::optional<Syntax> fallback;
    bool variadic = false;
};

/// `let name = value`, or with no name, `where value`.
struct Clause {
    Name name;
    Syntax value;
    Span span;
};

struct Declaration {
    enum class Kind : std::uint8_t {
        import,
        op_class,
        pattern,
        rule,
        law,
        op,       ///< also an `extern op`
        external, ///< an `extern fn`
        param,
        example,
        function,
        test,
        phase,     ///< its head, up to the `{`; its members follow it
        phase_end, ///< the `}`
    };

    Kind kind = Kind::import;
    Span span;
    /// Of an import, the path or the dotted name.
    Name name;
    std::string doc;
    /// It has a syntax error, and only its kind and name are known.
    bool broken = false;
    /// An import of a file, not of a shipped name.
    bool quoted = false;
    /// A law written with `=>`.
    bool one_way = false;
    std::vector<Name> flags;
    /// Of a class, or of `law commutative`.
    std::vector<Name> members;
    std::vector<Formal> formals;
    /// Patterns; the left side of a law or a test.
    std::vector<Syntax> roots;
    std::vector<Clause> clauses;
    /// Replacements; the right side of a law or a test; the body of an op or a fn.
    std::vector<Syntax> results;
    Name domain, like;
    TypeSyntax returns;
    /// An `extern op`.
    bool is_extern = false;
    /// Its `results` follow `->`, and give only types.
    bool types_only = false;
    /// Its name in a model, after `as`; and the number after `outputs >=`. Empty if they are not given.
    Name alias, least_outputs;
    /// Of a phase: the name after `before`.
    Name before;
    /// The name of the phase that it stands in, if any.
    std::string phase;
};

} // namespace reweave::compiler
