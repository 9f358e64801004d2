"""What keeps rules under test: the gates, the rules that never fired, `--why`, `check --json`, and suggestions."""

import json

import numpy as np
import pytest
from harness import attempt, refusal, report, reweave

HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>\n'
CHAIN = "g (float[2] x) => (float[2] y) { a = Relu(x)  [second] b = Relu(a)  y = Erf(b) }"
TWICE = "rule twice: Relu(r @ Relu(_)) => r;\n"


@pytest.fixture
def files(tmp_path):
    def write(rules, graph=CHAIN):
        (tmp_path / "m.onnxtxt").write_text(HEADER + graph)
        (tmp_path / "my.rules").write_text(rules)
        return tmp_path / "m.onnxtxt", "-r", tmp_path / "my.rules"

    return write


@pytest.fixture
def gate(tmp_path):
    """The message of a gate that fails, or None. Only then is nothing written."""

    def run(given, *flags):
        outputs = [tmp_path / "out.onnx", tmp_path / "steps.html"]
        for path in outputs:
            path.unlink(missing_ok=True)
        done = attempt("optimize", *given, "-o", outputs[0], "--trace", outputs[1], *flags)
        assert done.returncode in (0, 1) and [path.exists() for path in outputs] == [done.returncode == 0] * 2
        return done.stderr if done.returncode else None

    return run


def test_expect(files, gate):
    given = files(TWICE + "rule idle: Neg(Neg(x)) => x;")
    assert gate(given, "--expect", "twice") is None
    assert gate(given, "--expect", "twice=1,idle=0") is None
    assert "--expect twice=2 fails: it fired once" in gate(given, "--expect", "twice=2")
    assert "--expect idle fails: it never fired (no node has" in gate(given, "--expect", "twice", "--expect", "idle")
    assert "did you mean 'twice'?" in gate(given, "--expect", "twise")
    assert "is a law" in gate(given, "--expect", "distribute")
    assert attempt("optimize", *given, "-o", "unwritten.onnx", "--expect", "twice=-1").returncode == 2


def test_forbid(files, gate):
    assert gate(files(TWICE), "--forbid", "Tanh") is None
    assert "--forbid Erf fails: 1 is left, at 'y'" in gate(files(TWICE), "--forbid", "Tanh,Erf")
    assert "did you mean 'Relu'?" in gate(files(TWICE), "--forbid", "relu")
    body = """g (float[2] x, bool c) => (float[2] y) {
        y = If(c) <then_branch = t () => (float[2] a) { a = Exp(x) }, else_branch = e () => (float[2] b) { b = Abs(x) }>
    }"""
    assert "at 'a'" in gate(files(TWICE, body), "--forbid", "Exp")
    function = """g (float[2] x) => (float[2] y) { y = local.F(x) }
        <domain: "local", opset_import: ["" : 18]> F (p) => (q) { q = Exp(p) }"""
    assert "in the function 'F'" in gate(files(TWICE, function), "--forbid", "Exp")
    assert "--forbid local.F fails" in gate(files(TWICE, function), "--forbid", "local.F")


def test_tolerances_hold_under_lossy(files, gate, tmp_path):
    (tmp_path / "inputs").mkdir()
    np.save(tmp_path / "inputs/x.npy", np.float32([1, 2]))
    flags = ["--numerics", "lossy", "--inputs", tmp_path / "inputs"]
    given = [*files("rule scale [lossy, once]: Erf(x) => Erf(x) * 1.01;"), *flags]
    assert gate(given, "--check") is None
    assert gate(given, "--rtol", "0.011") is None
    assert "--rtol 0.009 fails: the output 'y'" in gate(given, "--rtol", "0.009")
    assert gate(given, "--atol", "0.011") is None
    assert "--atol 0.009 fails" in gate(given, "--atol", "0.009")
    assert gate(given, "--min-cosine", "0.9999") is None
    assert "--rtol 0.001 fails" in gate(given, "--min-cosine", "0.9999", "--rtol", "0.001")
    for result in ("-x", "x * 0", "Sqrt(-x)"):
        given = [*files(f"rule spoil [lossy]: Erf(x) => {result};"), *flags]
        assert "--min-cosine 0.9 fails" in gate(given, "--min-cosine", "0.9")


def test_compare_by_cosine(tmp_path):
    paths = [tmp_path / f"{factor}.onnxtxt" for factor in (1, 2, -1)]
    for path in paths:
        path.write_text(f"{HEADER}g (float[8] x) => (float[8] y) <float k = {{{path.stem}}}> {{ y = Mul(x, k) }}")
    reweave("compare", *paths[:2], "--min-cosine", "0.999")
    assert "--min-cosine 0.5 fails" in refusal("compare", *paths[::2], "--min-cosine", "0.5")
    assert attempt("compare", *paths[:2], "--min-cosine", "2").returncode == 2


def test_rules_that_never_fired_say_why(files, tmp_path):
    rules = """import std.laws;
        rule late: Relu(Relu(x)) => Abs(Relu(x));
        rule absent: Tanh(x) => x;
        rule near: Erf(Neg(x)) => -Erf(x);
        rule guarded: Erf(x) where x.rank == 7 => x;
        rule rough [lossy]: Erf(x) => Tanh(x);
        rule skipped: Erf(x) => x;"""
    command = ["optimize", *files(TWICE + rules), "-o", tmp_path / "out.onnx", "--no-std", "--skip", "skipped"]
    unused = report(*command)["unused"]
    assert sorted(unused) == ["absent", "guarded", "late", "near", "rough"]
    assert unused["late"] == "it matches at 'b', but 'twice' took its nodes first"
    assert unused["absent"] == "no node has the operator of its root"
    assert unused["near"].startswith("nearest at 'y'") and "Neg(x)" in unused["near"]
    assert "x.rank == 7" in unused["guarded"] and "lossy" in unused["rough"]
    assert "near: nearest at 'y'" in reweave(*command).split("Never fired:")[1]


def test_the_nearest_miss_is_where_most_of_the_pattern_fits(files, tmp_path):
    graph = """g (float[2] x) => (float[2] y) <float k = {2}> {
        a = Mul(x, x)  t = Tanh(a)  e = Exp(t)  s = Abs(x)  b = Mul(s, e)  y = Mul(b, k)
    }"""
    rules = "rule near: Neg(_) * Exp(Tanh(x)) => x; rule bound: c @ Conv(x, ..) => x;"
    unused = report("optimize", *files(rules, graph), "-o", tmp_path / "out.onnx", "--no-std")["unused"]
    assert unused["near"].startswith("nearest at 'b': `Neg(_)` fails at 's'")
    assert unused["bound"] == "no node has the operator of its root"


def test_why_takes_a_node_and_suggests_a_name(files):
    assert (
        report("match", *files(TWICE), "--why", "second")["why"] == report("match", *files(TWICE), "--why", "b")["why"]
    )
    assert "did you mean 'second'?" in refusal("match", *files(TWICE), "--why", "secnod")


@pytest.mark.parametrize(
    ("pattern", "answer"),
    [
        ("Exp(x) + Neg(x) * x", "swapping its two operands would match; 'law commutative Add;'"),
        ("x * Neg(x) + Exp(x)", "swapping its two operands would match; 'law commutative Mul;'"),
        ("Exp(x) + x * Neg(x)", "swapping its two operands, and two further up, would match"),
        ("Tanh(x) + Neg(x) * x", None),
    ],
)
def test_why_says_when_a_swap_would_match(files, pattern, answer):
    graph = "g (float[2] x) => (float[2] y) { n = Neg(x)  m = Mul(n, x)  e = Exp(x)  y = Add(m, e) }"
    text = report("match", *files(f"pattern P = {pattern};", graph), "--why", "y")["why"]["P"]
    assert answer in text if answer else "swap" not in text


def test_check_as_json(tmp_path):
    (tmp_path / "a.rules").write_text(
        '\n/* é */ rule r: Transpose(x, prem = p) => x;\npattern P = Pad(x, p, mode = "wrp");'
    )
    (tmp_path / "b.rules").write_text('import "a.rules";')
    done = attempt("check", "--json", "a.rules", "b.rules", "missing.rules", cwd=tmp_path)
    found = json.loads(done.stdout)["diagnostics"]
    assert done.returncode == 1 and done.stderr == ""
    assert [(one["file"], one["line"], one["column"], one["severity"]) for one in found] == [
        ("a.rules", 2, 30, "error"),
        ("a.rules", 3, 30, "warning"),
        ("missing.rules", 1, 1, "error"),
    ]
    assert "'prem'" in found[0]["message"] and found[1]["hint"] == "did you mean 'wrap'?"
    (tmp_path / "a.rules").write_text(TWICE)
    assert report("check", tmp_path / "b.rules") == {"ok": True, "diagnostics": []}


@pytest.mark.parametrize(
    ("words", "meant"), [(["optimise"], "'optimize'"), (["check", "a.rules", "--jsno"], "'--json'")]
)
def test_a_mistyped_command_or_flag_gets_a_suggestion(words, meant):
    done = attempt(*words)
    assert done.returncode == 2 and f"did you mean {meant}?" in done.stderr
