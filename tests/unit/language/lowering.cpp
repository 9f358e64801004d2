// What the sugar becomes, as `emit_core` prints it.
#include "compiler/compiler.hpp"
#include "compiler/syntax/shipped.hpp"
#include "support/text.hpp"

#include <catch2/catch_test_macros.hpp>

using namespace reweave;

namespace {

core::Program compile(std::string_view text) {
    return compiler::compile_text(text, "test.rules").program;
}

/// On one line. What is printed must print the same when it is compiled again.
std::string lowered(std::string_view text) {
    const std::string core = compiler::emit_core(compile(text));
    CHECK(compiler::emit_core(compile(core)) == core);
    std::string out;
    for (const char c : core)
        if (c != ' ' && c != '\n')
            out += c;
        else if (!out.ends_with(' '))
            out += ' ';
    return out.substr(0, out.size() - 1);
}

} // namespace

TEST_CASE("infix, classes and bare names are nodes") {
    CHECK(lowered("pattern P = -a + b * -1 | c @ Conv & _: f32[n, 3];") ==
          "pattern P = Add(Neg(a), Mul(b, -1)) | c @ Conv(..) & _: f32[n, 3];");
    CHECK(lowered("class Squash = Tanh | Unary; pattern P = Squash(x);") == "pattern P = (Tanh | Unary)(x);");
    CHECK(lowered("class One = Conv; pattern P = One(x, w);") == "pattern P = (Conv | Conv)(x, w);");
}

TEST_CASE("a dominator is recursion, with its guard in a helper unless it is the root") {
    const std::string path = "pattern Path1(_top) = _top | Relu(..) & Any((Path1(_top) | _: const)...);";
    CHECK(lowered("pattern P = dominates(c @ Conv, Relu, Add);") ==
          "pattern P = _bottom @ Add(..) & Region2(c @ Conv(..)) where !is_const(c) where sealed(_bottom, c); " + path +
              " pattern Region2(_top) = Any((Path1(_top) | _: const)...);");
    CHECK(lowered("pattern P = -dominates(Neg(x), Relu, s @ Add);") ==
          "pattern P = Neg(s @ Add(..) & Region2(Neg(x))); " + path +
              " pattern Region2(_top) = _bottom @ Any((Path1(_top) | _: const)...)"
              " where !is_const(_top) where sealed(_bottom, _top);");
}

TEST_CASE("laws widen patterns, but not their own") {
    const std::string laws = "law commutative Add; law associative [fast] Add; ";
    CHECK(lowered(laws + "pattern P = a + b + c;") ==
          "pattern P = any_grouping(any_order(Add(any_order(Add(a, b)), c)), fast); "
          "law commutative_add [exact]: Add(a, b) => Add(b, a); "
          "law associative_add [fast]: Add(Add(a, b), c) => Add(a, Add(b, c)); "
          "law associative_add_reversed [fast]: Add(a, Add(b, c)) => Add(Add(a, b), c);");
    CHECK(lowered(laws + "pattern P = s @ (a + b) + c;")
              .starts_with("pattern P = any_order(Add(s @ any_order(Add(a, b)), c));"));
    CHECK(compile(laws + laws).rules.size() == 3);
}

TEST_CASE("a law gives its usable directions") {
    CHECK(lowered("law l: Sqrt(a) * Sqrt(a) <=> a: float;") ==
          "law l [exact]: Mul(Sqrt(a: float), Sqrt(a: float)) => a;");
    CHECK(lowered("law l: a <=> -(-a);") == "law l [exact]: Neg(Neg(a)) => a;");
    CHECK(lowered("law l: a - a + b <=> b * 1;") == "law l [exact]: Add(Sub(a, a), b) => b * 1;");
    CHECK(lowered("law l: -r @ ReduceSum(x, a?, ..) <=> ReduceSum(-x, a, ..r);") ==
          "law l [exact]: Neg(r @ ReduceSum(x, a?, ..)) => ReduceSum(-x, a, ..r); "
          "law l_reversed [exact]: r @ ReduceSum(Neg(x), a?, ..) => -ReduceSum(x, a, ..r);");
    CHECK(lowered("law l: -a - b <=> -s @ (a + b) where s.rank == 1;") ==
          "law l [exact]: Sub(Neg(a), b) let s = a + b where s.rank == 1 => -s; "
          "law l_reversed [exact]: Neg(s @ Add(a, b)) where s.rank == 1 => -a - b;");
}

TEST_CASE("expressions keep their grouping") {
    const std::string rule =
        "rule r [lossy, once]: Clip(x, b?) let v = x.shape "
        "where !(v[0] - (1 - 2) < 3 || v[1:] == [2]) && provable((if x.is_output then 1 else 2) * -3 == 0) "
        "=> ((b ?? 0) - x) * f32(0.5) / Split(x, [d % 2 for d in v if d > 0])#1;";
    CHECK(lowered(rule) == rule);
}

TEST_CASE("the other declarations print as they were written") {
    const std::string text = R"(param sizes: [float] = [1.0, 2.5]; extern fn fits(x: tensor, s: string) -> bool; )"
                             R"(op Twice in "a\"b" (x, if: int = 2) = x + x; op Opaque in "c" (x, y) -> like y; )"
                             R"(rule r [exact]: Twice(x, if = 3) where fits(x, "\n") => Opaque(x, x * sizes[0]); )"
                             R"(example r: Twice((p: const f16[n, 2]), if = 3);)";
    CHECK(lowered(text) == text);
}

TEST_CASE("doc comments belong to the next declaration") {
    const core::Program program =
        compile("/// One.\n///  Two.\n// not this\nrule a: Relu(x) => x;\n////\nrule b: Neg(x) => x;");
    CHECK(program.rules[0].doc == "One.\n Two.");
    CHECK(program.rules[0].source == "rule a: Relu(x) => x;");
    CHECK(program.rules[1].doc.empty());
    CHECK(program.rules[1].location == "test.rules:6");
}

TEST_CASE("every shipped file can be imported, and printed as text that compiles") {
    for (const compiler::ShippedFile& file : compiler::shipped_files()) {
        INFO(file.name);
        const core::Program program = compile(cat("import ", file.name, ';'));
        CHECK(compile(compiler::emit_core(program)).rules.size() == program.rules.size());
    }
}
