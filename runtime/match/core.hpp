// The core IR: what a rule file means once names are resolved and the sugar is gone. The automaton,
// the matcher, the emitters, the search over laws and the verifier all work from it.
//
// Matching a pattern against a value gives a set of rows. A row assigns some of the enclosing
// definition's variables; two rows combine if they agree wherever both assign.
#pragma once

#include "graph/op.hpp"

#include <reweave/detail/builtins.hpp>
#include <reweave/detail/term.hpp>
#include <reweave/numerics.hpp>

#include <span>

namespace reweave::core {

using detail::Extent;
using detail::Fn;
using detail::Term;

/// Indexes `Definition::variables`.
using Slot = std::uint32_t;
constexpr Slot no_slot = 0xFFFFFFFF;

/// What it means for the search that a law calls a built-in.
enum class InLaws : std::uint8_t {
    /// Nothing: regions of one form, types and shapes get the same answer.
    plain,
    /// The answer depends on names, users, ranges or weights, so no region's outcome stands for another's.
    contextual,
    /// It reads or builds more than one expression of one result, which an e-graph cannot hold.
    barred,
};

struct Builtin {
    Fn fn;
    std::string_view enumerator, spelling, signatures;
    InLaws in_laws;
};
/// In the order of `Fn`.
std::span<const Builtin> builtins();

/// What an attribute or a dimension must be: a variable, else a literal, else (both unset) anything.
struct Operand {
    Slot slot = no_slot;
    /// A float attribute holds a real; `to` and other element types hold a dtype.
    Term literal;
};

/// The built-in classes. They stay symbolic, so a compiled file covers operators added later.
enum class OpClass : std::uint8_t { any, elementwise, unary, layout, reduce, one_to_one, one_to_many, many_to_many };
std::string_view to_string(OpClass op_class);

/// The union of some operators and classes.
struct OpSet {
    std::vector<ir::Op> ops;
    std::vector<OpClass> classes;

    [[nodiscard]] bool contains(ir::Op op) const;
};

struct Input;

struct Pattern {
    enum class Kind : std::uint8_t {
        any,
        /// Assigns the value to `slot`. `v @ p` is `both`; `each xs` is this under an `Input` that collects.
        variable,
        /// `constant`, `scalar`, `types` and `dims` all hold.
        constraint,
        /// A constant whose every element is the number `literal`, or a 1-D one equal to that list.
        literal,
        /// Output `output` of a node in `ops`, with `inputs` and `attributes`.
        node,
        /// Every one of `inputs` matches the value.
        both,
        /// The union over `inputs`.
        either,
        /// `definition` matches, and each of `inputs` matches its parameter. A parameter that is
        /// unassigned or absent fits only an `optional` input; one that is no value, only `variable` or `any`.
        call,
        /// A tree of nodes of the one operator in `ops`, in any grouping, whose leaves are the three to
        /// six `inputs`: in any order if `commutative`. Matches nothing below the numerics `level`, so it
        /// stands in an `either` beside the grouping as written.
        regrouped,
        /// The one of `inputs`, which has no variables, does not match.
        negation,
        /// `inputs` match the outputs of the node that makes the value.
        outputs,
    };
    /// `output` for the class `Any`.
    static constexpr std::uint32_t any_output = 0xFFFFFFFF;

    struct Attribute {
        std::string name;
        Operand operand;
    };

    Kind kind = Kind::any;
    Slot slot = no_slot;

    bool constant = false;
    /// A constant of one element.
    bool scalar = false;
    /// Bit n allows the `DType` numbered n; 0 allows all.
    std::uint64_t types = 0;
    std::optional<std::vector<Operand>> dims;

    Term literal;

    OpSet ops;
    std::uint32_t output = 0;
    std::vector<Input> inputs;
    std::vector<Attribute> attributes;
    /// `..`: the node may have inputs after those matched.
    bool open_inputs = false;
    /// `..`, or a class: attributes that are not named need not have their default.
    bool open_attributes = false;
    /// A `node` with two plain inputs also matches them swapped, if its operator is in `swappable`.
    /// In a `regrouped`, not empty means commutative.
    std::vector<ir::Op> swappable;
    Numerics level = Numerics::exact;

    /// Indexes `Program::definitions`.
    std::uint32_t definition = 0;

    /// The source on one line, cut short if long, for `match --why`.
    std::string text;
    /// The automaton's item that every matching value has. Set when the automaton is built.
    std::uint32_t item = 0;
};

struct Input {
    enum class Arity : std::uint8_t {
        one,
        /// Also fits an input that is left out, and then makes `collects` absent.
        optional,
        /// Any number of inputs; those left out are skipped.
        repeated,
    };

    Pattern pattern;
    Arity arity = Arity::one;
    /// If `repeated`: the `each` variables, which get a list of what each input gave them.
    /// If `optional` in a node: the variables that are absent when the input is.
    std::vector<Slot> collects;
    /// If `repeated` and followed by others: a hidden variable for how many inputs it took.
    Slot count = no_slot;
};

struct Expression {
    enum class Kind : std::uint8_t {
        literal,
        /// `index` is a slot. One that is unassigned reads as absent.
        variable,
        /// `index` is into `Program::parameters`.
        parameter,
        /// `fn` of `operands`. `+ - * /` and negation make a node if an operand is a tensor.
        builtin,
        /// `index` is into `Program::externs`.
        external,
        /// `operands` are condition, then, else. `&&` and `||` lower to it.
        conditional,
        /// The first operand unless it is absent, otherwise the second.
        otherwise,
        /// `provable(e)`: true if the operand is; false if it is false or cannot be proved.
        provable,
        /// A list of `operands`.
        list,
        /// `operands` are source, element and perhaps filter. One slot takes each item of the
        /// source; several take the members of each item.
        comprehension,
        /// A new node. `operands` are its operator (an op, usually a literal), the node after `..`
        /// (or a literal absent), its inputs, and last one value for each of `names`. `..c` copies
        /// the attributes of `c` that are not named, and its inputs past those given.
        node,
        /// `index` is into `Program::functions`.
        function,
    };

    Kind kind = Kind::literal;
    Term literal;
    std::uint32_t index = 0;
    Fn fn = Fn::equal;
    std::vector<Expression> operands;
    std::vector<Slot> slots;
    /// Attribute names.
    std::vector<std::string> names;
    /// `xs...` among a node's inputs or a list's items. As the result of a root group: the outputs
    /// of the node, or the items of the list, go to the group's members in order.
    bool spread = false;
};

/// The static types, as far as generated C++ and `--param` need them.
struct Type {
    /// A `constant` is a tensor that a function gets or gives as data.
    enum class Base : std::uint8_t {
        unknown,
        boolean,
        integer,
        real,
        string,
        dtype,
        tensor,
        op,
        table,
        constant,
        graph,
        last = graph
    };
    Base base = Base::unknown;
    /// How many levels of list are around it.
    std::uint32_t lists = 0;
};
std::string to_string(Type type);

struct Variable {
    /// Unique in its definition, and a valid name in the language.
    std::string name;
    Type type;
    /// May be absent, or stay unassigned.
    bool optional = false;
    /// A row that leaves it unassigned is no match. So are the parameters, and what steps and
    /// results read, unless `optional`.
    bool required = false;
    /// Made by lowering; not reported.
    bool hidden = false;
};

/// `let slot = expression`, or with no slot, `where expression`.
struct Step {
    Slot slot = no_slot;
    Expression expression;
    /// The source on one line.
    std::string text;
};

/// A named pattern, or the left side of a rule with its `where` and `let`.
struct Definition {
    std::string name, doc;
    /// The parameters, then the other variables that patterns assign, then those of `let` and
    /// comprehensions.
    std::vector<Variable> variables;
    std::uint32_t parameter_count = 0;
    /// How many variables patterns assign, parameters included.
    std::uint32_t row_width = 0;
    /// One, unless it is a rule's. A root group is `repeated`, and is the only root.
    std::vector<Input> roots;
    std::vector<Step> steps;
    /// The slots by which rows are ranked, earliest value first: the `count` variables in source
    /// order, the named variables in name order, then the other hidden ones.
    std::vector<Slot> preference;
    /// A pattern without parameters that the file itself declares: `match` reports it.
    bool reported = false;
    /// The variables that several roots, or the members of a group, have in common. Set when the
    /// automaton is built.
    std::vector<Slot> shared;
    /// Unless it is `values`, there is one root.
    Extent extent = Extent::values;
};

struct Rule {
    std::string name, doc;
    /// The declaration as written, and "file:line".
    std::string source, location;
    Numerics level = Numerics::exact;
    bool once = false;
    /// One usable direction of a law; the directions of a law share its name. `law commutative` and
    /// `law associative` give such rules too, named `commutative_add`, `associative_mul`. The
    /// patterns of laws are never widened.
    bool law = false;
    /// Declared by the file itself, not by one that it imports.
    bool own = true;
    std::uint32_t definition = 0;
    /// One for each root, or for each output of a whole node; or one whose outputs are handed out.
    std::vector<Expression> results;
    /// It may repeat work, and its nodes are not merged again.
    bool copies = false;
    /// Empty outside any.
    std::string phase;
};

/// Rules that run by themselves, to a fixed point of their own.
struct Phase {
    std::string name, doc;
    bool before_standard = false;
    bool largest_first = false;
};

/// A parameter of the rule file, an attribute of an `op`, or an argument of an `extern fn`.
struct Parameter {
    std::string name;
    Type type;
    /// Absent if it has no default.
    Term fallback;
};

/// The body of a `fn`, or the meaning of an `extern op`.
struct Routine {
    /// The name of each slot: the arguments, then those of `let` and comprehensions.
    std::vector<std::string> variables;
    std::vector<Step> steps;
    std::vector<Expression> results;
};

struct Function {
    std::string name, doc;
    std::vector<Parameter> arguments;
    Type result;
    Routine body;
};

/// Stands for the standard domain in an `extern op` whose name ONNX has taken since. Such a declaration
/// speaks only of nodes in an opset that lacks ONNX's operator.
constexpr std::string_view early_domain = "ai.onnx.early";

/// What an `extern op` has beyond an `op`.
struct Foreign {
    /// What rules call it.
    std::string name, doc;
    /// One for each input. Only the last may be `repeated`, and then its slot holds a list.
    std::vector<Input::Arity> arities;
    std::uint32_t least_outputs = 1;
    /// The results stand only for their types and shapes.
    bool types_only = false;
    /// Its arguments are the inputs, then the attributes. An absent result is an output with no stated meaning.
    Routine meaning;
};

struct CustomOp {
    ir::Op op;
    std::vector<std::string> inputs;
    std::vector<Parameter> attributes;
    /// Its slots are the inputs, then the attributes, then those of comprehensions.
    std::optional<Expression> body;
    std::uint32_t slot_count = 0;
    /// With no body: the input whose type and shape the result has.
    std::uint32_t like = 0;
    /// Set for an `extern op`, which has none of the three above.
    std::optional<Foreign> foreign;

    [[nodiscard]] const std::string& name() const { return foreign ? foreign->name : op.name(); }
};

struct Extern {
    std::string name, doc;
    std::vector<Parameter> arguments;
    Type result;
};

/// A graph on which a rule must fire.
struct Example {
    struct TypedInput {
        std::string name;
        DType dtype = DType::f32;
        /// Integers, or strings for symbolic dimensions.
        std::vector<Term> dims;
        bool constant = false;
    };
    std::string rule, location;
    /// They are the first slots of `results`.
    std::vector<TypedInput> inputs;
    std::uint32_t slot_count = 0;
    /// The graph's outputs; several for a rule with several roots.
    std::vector<Expression> results;
};

/// A graph, and what the file's rules must make of it.
struct Test {
    /// Its `rule` is the test's name.
    Example given;
    /// Over the same slots.
    std::vector<Expression> expected;
    Numerics level = Numerics::lossy;
};

/// A rule file with all that it imports.
struct Program {
    std::vector<Definition> definitions;
    /// In order of priority: as declared, with an import's rules where the import stands.
    std::vector<Rule> rules;
    std::vector<Parameter> parameters;
    std::vector<CustomOp> ops;
    std::vector<Extern> externs;
    std::vector<Example> examples;
    std::vector<Function> functions;
    /// As declared.
    std::vector<Phase> phases;
    /// Those of the file itself.
    std::vector<Test> tests;
};

/// Calls `visit` for the expression and each of its parts. `E` is `Expression`, const or not.
template <class E, class Visit> void for_each_part(E& expression, const Visit& visit) {
    visit(expression);
    for (E& operand : expression.operands)
        for_each_part(operand, visit);
}

/// The same for all the steps and results of a `Routine`.
template <class R, class Visit> void for_each_part_of(R& routine, const Visit& visit) {
    for (auto& step : routine.steps)
        for_each_part(step.expression, visit);
    for (auto& result : routine.results)
        for_each_part(result, visit);
}

} // namespace reweave::core
