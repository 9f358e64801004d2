"""`reweave verify`. Every rule of a file in verify/VERDICT/ must get that verdict."""

import json
import re
from math import inf, nan

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import ROOT, attempt, oracle, refusal, report, reweave

CASES = sorted((ROOT / "tests/verify").glob("*/*.rules"))


def verdicts(*arguments):
    done = attempt("verify", *arguments, "--json")
    return done.returncode, json.loads(done.stdout)["rules"]


def write(tmp_path, text, name="case.rules"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def parse(counterexample):
    """The two models, and the feeds."""
    graphs, _, inputs = counterexample.partition("\nresults before:")[0].partition("\ninputs:")
    before, after = (onnx.parser.parse_model(text) for text in re.split(r"^(?=<\s+ir_version)", graphs, flags=re.M)[1:])
    feeds = {}
    for value, line in zip(before.graph.input, inputs.strip().splitlines(), strict=True):
        shape, elements = re.fullmatch(r"\s*\w+: \w+(\[.*?\]) = (.*)", line).groups()
        names = {"inf": inf, "nan": nan, "true": True, "false": False}
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        feeds[value.name] = np.array(eval(elements, names), dtype).reshape(json.loads(shape))
    return before, after, feeds


@pytest.mark.parametrize("path", CASES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_each_rule_gets_its_verdict(path):
    expected = path.parent.name.replace("-", " ")
    status, rules = verdicts(path, *(["--instances", 150] if expected in ("proved", "tested") else []))
    assert rules
    assert [rule for rule in rules if rule["verdict"] != expected] == []
    assert status == (0 if expected in ("proved", "tested") else 1)
    for rule in rules:
        if expected == "tested":
            assert rule["instances"] >= 20, rule
        if expected == "refuted":
            before, after, feeds = parse(rule["counterexample"])
            onnx.checker.check_model(before, full_check=True)
            onnx.checker.check_model(after, full_check=True)
            assert sum(feed.size for feed in feeds.values()) <= 256, rule


@pytest.mark.parametrize(
    "rule",
    [
        "rule r [once]: a @ ArgMax(x, ..) => Cast(Cast(ArgMax(x, ..a), to = u8), to = i64);",
        "rule r [once]: a @ ArgMin(x, ..) => Cast(Cast(ArgMin(x, ..a), to = u16), to = i64);",
        "rule r [once]: Shape(x) => Cast(Cast(Shape(x), to = i16), to = i64);",
        "rule r [once]: g @ Gather(x, i) => Gather(x, Cast(Cast(i, to = i16), to = i32), ..g);",
        "rule r: x - -y => if provable(product(x.shape) > 1000000) then x - y else x + y;",
        "rule r: x: [n] - -y => if provable(n >= 512 * 1024) then x - y else x + y;",
    ],
)
def test_a_rule_that_fails_only_on_a_long_axis_is_refuted(tmp_path, rule):
    status, [result] = verdicts(write(tmp_path, rule))
    assert (status, result["verdict"]) == (1, "refuted")


def test_an_overflow_near_the_limits_is_a_remark(tmp_path):
    text = """rule mean [rounding]: Mean(a: f32, b) => a / 2 + b / 2 + 0;
        rule magnitude [rounding]: Abs(x: f32) => Sqrt(x * x);
        rule softplus [fast]: Softplus(x: f32) => Log(Exp(x) + 1);"""
    mean, magnitude, softplus = report("verify", write(tmp_path, text))["rules"]
    assert "remark" not in mean
    assert "overflow on extreme values" in magnitude["remark"]
    assert "overflow" in softplus["remark"]
    assert "remark: a new overflow" in reweave("verify", tmp_path / "case.rules")


def test_a_lossy_rule_has_its_worst_error(tmp_path):
    path = write(tmp_path, "rule r [lossy, once]: Neg(x: f32) => Cast(-Cast(x, to = f16), to = f32);")
    [rule] = report("verify", path)["rules"]
    assert 2**-12 < rule["worst_error"] <= 2**-11
    assert f"the worst error is {rule['worst_error']:.3%}" in reweave("verify", path)


def test_parameters_can_be_set(tmp_path):
    text = """param k: float = 2.0; param t: table;
        rule by_number [rounding]: x: f32 + x => x * k;
        rule by_table [rounding]: x: f32 + x => x * t["factor"];"""
    path, right, wrong = write(tmp_path, text), 't={"factor": 2}', 't={"factor": 3}'
    assert verdicts(path, "--param", right)[0] == 0
    assert [rule["verdict"] for rule in verdicts(path, "--param", "k=3", "--param", wrong)[1]] == ["refuted"] * 2
    assert "no parameter 'j'" in refusal("verify", path, "--param", "j=3")
    assert "'many'" in refusal("verify", path, "--param", "k=many")


def test_roots_that_are_outputs_of_one_node(tmp_path):
    # It fires only where the axis is empty, and there it is right.
    assert verdicts(write(tmp_path, "rule r: Split(x, s)#0, Split(x, s)#2 => x, x;"))[1][0]["verdict"] == "tested"


def test_another_engine_confirms_the_counterexamples():
    for name in ("swapped-operands", "wrong-axes-and-ranks"):
        for rule in verdicts(ROOT / f"tests/verify/refuted/{name}.rules")[1]:
            before, after, feeds = parse(rule["counterexample"])
            pairs = zip(oracle(before, feeds), oracle(after, feeds), strict=True)
            assert not all(np.allclose(a, b, rtol=1e-5, equal_nan=True) for a, b in pairs), rule


def test_every_shipped_rule_and_law_is_proved_or_tested():
    status, rules = verdicts("--std")
    assert [rule for rule in rules if rule["verdict"] not in ("proved", "tested")] == []
    assert status == 0
    assert len({(rule["name"], rule["location"]) for rule in rules}) == len(rules) > 100


def test_a_refuted_rule_shows_both_graphs_and_both_results(tmp_path):
    path = write(tmp_path, "rule fine: Relu(r @ Relu(_)) => r;\nrule wrong: Abs(x) => x;\n")
    done = attempt("verify", path)
    assert done.returncode == 1
    lines = [line.strip() for line in done.stdout.splitlines()]
    assert lines[0] == "fine: proved"
    assert re.fullmatch(r"wrong: refuted: \w+ is (\d) before and -\1 after", lines[1])
    assert lines[2] == f"the rule is at {path}:2, and its level is exact"
    assert {"inputs:", "results before:", "results after:"} <= set(lines)
    assert lines[-1] == "1 proved, 1 refuted"


def test_the_output_depends_only_on_the_seed():
    arguments = ("verify", ROOT / "tests/verify/refuted/swapped-operands.rules")
    assert attempt(*arguments).stdout == attempt(*arguments).stdout != attempt(*arguments, "--seed", 1).stdout


def test_a_proof_over_the_reals_does_not_prove_an_exact_rule(tmp_path):
    path = write(tmp_path, "rule r: x: f32 * 3 => x + x + x;\nrule s [rounding]: x: f32 * 3 => x + x + x;")
    assert [rule["verdict"] for rule in report("verify", path)["rules"]] == ["tested", "proved"]


def test_never_fired_says_why():
    reasons = {rule["name"]: rule["reason"] for rule in verdicts(ROOT / "tests/verify/never-fired/reasons.rules")[1]}
    assert "x.rank < 0" in reasons["impossible_guard"]
    assert "not provably the root's" in reasons["other_shape"]
    assert "reasons.rules:5" in reasons["misses_its_example"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("extern fn good(x: tensor) -> bool;\nrule r: Relu(x) where good(x) => x;", "extern fn 'good'"),
        ('op Magic in "com.example" (x) -> like x;\nrule r: Relu(x) => Magic(x);', "com.example.Magic"),
    ],
)
def test_a_rule_that_cannot_be_run_is_not_passed(tmp_path, text, cause):
    status, [rule] = verdicts(write(tmp_path, text))
    assert (status, rule["verdict"]) == (1, "cannot be run")
    assert cause in rule["reason"]


def test_own_imports_are_verified_and_shipped_ones_are_not(tmp_path):
    write(tmp_path, "rule imported: -(-x) => x;", "other.rules")
    path = write(tmp_path, 'import std.standard;\nimport "other.rules";')
    assert [rule["name"] for rule in report("verify", path)["rules"]] == ["imported"]


def test_bad_arguments(tmp_path):
    assert attempt("verify").returncode == 2
    assert "absent.rules" in refusal("verify", tmp_path / "absent.rules")
    assert "Rleu" in refusal("verify", write(tmp_path, "rule r: Rleu(x) => x;"))
    assert "no rule or law named 'nothing'" in refusal("verify", "--std", "--only", "nothing")
    assert "no rule or law" in reweave("verify", write(tmp_path, "pattern P = Relu(_);"))
