"""Rules that ask for too much work, and functions whose names are taken."""

import resource

import onnx.parser
import pytest
from harness import assert_close, attempt, load, operators, oracle, random_feeds, report, reweave

HEADER = '<ir_version: 9, opset_import: ["" : 18, "com.microsoft" : 1]>\n'
RELU = "g (float[4] x) => (float[4] y) { y = Relu (x) }"
EXCUSE = "limit of work"


def doubling(first, step, count=60):
    """`let` steps, each of which makes something twice the size of the last."""
    return f"let v0 = {first} " + " ".join(f"let v{i + 1} = {step.format(f'v{i}')}" for i in range(count))


TOO_MUCH = {
    "long lists": "rule r: Relu(x) where len([range(1000000) for i in range(1000000)]) > 0 => Abs(x);",
    "shared lists": "rule r: Relu(x) let a = repeat(repeat(range(1000000), 1000000), 1000000) where a == a => Abs(x);",
    "sums": "rule r: Relu(x) let a = range(1000000) where all([sum(a) > i for i in a]) => Abs(x);",
    "strings": f"""rule r: Relu(x) {doubling('"ab"', "{0} + {0}")} where v60 != "" => Abs(x);""",
    "nodes": "rule r: Relu(x) => Sum([Abs(x) for i in range(1000000)]...);",
    "provable": "rule r: Relu(x) => if provable(len([range(99999) for i in range(99999)]) > 0) then x else Abs(x);",
    "ops": 'op O0 in "d" (x) = Abs(x); rule r: Relu(x) => O40(x);'
    + "".join(f'op O{i + 1} in "d" (x) = O{i}(O{i}(x));' for i in range(40)),
    "assignments": "rule r: Relu(x) & " + " & ".join(f"(a{i} | b{i})" for i in range(40)) + " => Abs(x);",
}


def write(folder, rules, graph=RELU):
    (folder / "my.rules").write_text(rules)
    (folder / "in.onnxtxt").write_text(HEADER + graph)
    return folder / "in.onnxtxt", "-r", folder / "my.rules"


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_rule_that_needs_too_much_work_is_held_back(tmp_path, name):
    result = report("optimize", *write(tmp_path, TOO_MUCH[name]), "-o", tmp_path / "out.onnx", "--no-std")
    assert EXCUSE in result["blocked"]["r"]
    assert operators(load(tmp_path / "out.onnx")) == ["Relu"]


def test_other_rules_go_on_after_one_has_run_out(tmp_path):
    chain = " ".join(f"v{i + 1} = Relu (v{i})" for i in range(2000))
    rules = TOO_MUCH["shared lists"] + "rule twice: Relu(r @ Relu(_)) => r;"
    arguments = write(tmp_path, rules, f"g (float[4] v0) => (float[4] v2000) {{ {chain} }}")
    assert report("optimize", *arguments, "-o", tmp_path / "out.onnx", "--no-std")["fired"] == {"twice": 1999}


def test_constants_stop_doubling(tmp_path):
    rules = f"rule r: Relu(x) {doubling('f32([1, 2])', 'Concat({0}, {0}, axis = 0)', 36)} => Abs(x);"
    reweave("optimize", *write(tmp_path, rules), "-o", tmp_path / "out.onnx", "--no-std")
    assert operators(load(tmp_path / "out.onnx")) == ["Abs"]
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss < 2_000_000


def test_match_says_that_it_cannot_tell(tmp_path):
    arguments = write(tmp_path, TOO_MUCH["shared lists"])
    done = attempt("match", *arguments)
    assert done.returncode == 1
    assert EXCUSE in done.stderr


def test_verify_gives_up_on_a_huge_pattern(tmp_path):
    patterns = "".join(f"pattern P{i + 1} = P{i} + P{i};" for i in range(40))
    write(tmp_path, "pattern P0 = Relu(_); rule r: Neg(x @ P40) => x;" + patterns)
    assert "never fired" in attempt("verify", tmp_path / "my.rules").stdout


def test_a_new_function_leaves_the_nodes_of_its_name_alone(tmp_path):
    graph = """g (float[2,2] x, float[2,2] w) => (float[2,2] a, float[2,2] b) <float k = {2}> {
        a = com.microsoft.FusedMatMul <alpha = -3.0> (x, w)  m = MatMul (w, x)  b = Mul (m, k) }"""
    rules = """op FusedMatMul in "com.microsoft" (a, b, alpha: float = 1.0) = MatMul(a, b) * alpha;
        rule fuse [rounding]: MatMul(a, b) * k: scalar => FusedMatMul(a, b, alpha = value(k));"""
    reweave("optimize", *write(tmp_path, rules, graph), "-o", tmp_path / "out.onnx", "--no-std")
    before, after = onnx.parser.parse_model(HEADER + graph), load(tmp_path / "out.onnx")
    assert [function.name for function in after.functions] == ["FusedMatMul_2"]
    feeds = random_feeds(before)
    assert_close(oracle(after, feeds), oracle(before, feeds))
