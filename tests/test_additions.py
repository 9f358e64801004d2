"""What a back end is written with works alike from text, core and archive, in each command and in Python.

The cases are those of tests/language, which test_generated.py also runs as generated C++.
"""

import sys
from pathlib import Path

import pytest
from harness import REWEAVE, ROOT, load, report
from harness import reweave as command

BUILT = Path(REWEAVE).parent / "python"
if not BUILT.is_dir():
    pytest.skip("configured without REWEAVE_PYTHON", allow_module_level=True)
sys.path.insert(0, str(BUILT))
import reweave  # noqa: E402

CASES = [
    "copy-for-each-reader",
    "einsum-taken-apart",
    "extern-op-with-a-second-result",
    "function-that-recurses",
    "if-becomes-where",
    "largest-match-wins",
    "loop-is-unrolled",
    "phases-run-in-order",
    "region-with-many-results-and-weights",
    "rule-with-negation-and-readers",
    "rules-apply-inside-a-function",
    "whole-node-with-any-outputs",
    "whole-node-with-optional-outputs",
]


@pytest.fixture(params=CASES)
def case(request, tmp_path):
    """The model, and its rules in each form."""
    source = ROOT / f"tests/language/{request.param}.rules"
    command("compile", source, "--emit", "core", "-o", tmp_path / "core.rules")
    command("compile", source, "-o", tmp_path / "compiled.rwa")
    return source.with_suffix(".onnxtxt"), [source, tmp_path / "core.rules", tmp_path / "compiled.rwa"]


def test_match_and_why(case):
    model, forms = case
    matches = report("match", model, "-r", forms[0])["matches"]
    assert matches
    for rules in forms:
        assert report("match", model, "-r", rules)["matches"] == matches
        assert [(m.name, m.root, m.bindings) for m in reweave.match(model, rules)] == [
            (m["name"], m["root"], m["bindings"]) for m in matches
        ]
        for match in matches:
            why = report("match", model, "-r", rules, "--why", match["root"])["why"]
            assert why[match["name"]].startswith("matches")
            assert reweave.why(model, rules, match["root"]) == why
        first_input = load(model).graph.input[0].name
        assert not any(text.startswith("matches") for text in reweave.why(model, rules, first_input).values())


def test_verify(case):
    _, forms = case
    for rules in forms[:2]:
        verdicts = {rule["name"]: rule["verdict"] for rule in report("verify", rules, "--instances", 20)["rules"]}
        assert verdicts
        assert set(verdicts.values()) <= {"proved", "tested"}, verdicts


def test_python_optimizes_as_the_command_does(case, tmp_path):
    model, forms = case
    fired = report("optimize", model, "-o", tmp_path / "out.onnx", "-r", forms[0], "--no-std")["fired"]
    assert fired
    for rules in forms:
        done = {}
        assert reweave.optimize(model, rules, no_std=True, report=done) == load(tmp_path / "out.onnx")
        assert done["fired"] == fired


def test_constants_from_python(tmp_path):
    source, model = tmp_path / "halve.rules", ROOT / "tests/fixtures/version1.onnxtxt"
    source.write_text("""extern fn halved(w: const) -> const;
        rule halve [once, rounding]: MatMul(x, w: const) where halved(w).max < 100 => MatMul(x, halved(w)) * 2;""")
    command("compile", source, "--emit", "core", "-o", tmp_path / "core.rules")
    command("compile", source, "-o", tmp_path / "compiled.rwa")
    right, large = {"halved": lambda w: w / 2}, {"halved": lambda w: w + 1000}
    for rules in source, tmp_path / "core.rules", tmp_path / "compiled.rwa":
        matches, done = reweave.match(model, rules, functions=right), {}
        assert reweave.why(model, rules, matches[0].root, functions=right)["halve"].startswith("matches")
        assert "halved(w).max < 100" in reweave.why(model, rules, matches[0].root, functions=large)["halve"]
        reweave.optimize(model, rules, no_std=True, functions=right, check=True, report=done)
        assert done["fired"] == {"halve": len(matches)}
