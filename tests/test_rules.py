"""Each standard rule fires where it should and spares its near misses, and ONNX Runtime agrees with the result.

With REWEAVE_UPDATE=1 the operators after each `->` in tests/rules are rewritten.
"""

import functools
import os
import re

import numpy as np
import onnx
import pytest
from graphs import Graph
from harness import ROOT, assert_close, assert_equivalent, load, operators, oracle, random_feeds, report
from rule_cases import CASES

HAZARDS = sorted((ROOT / "tests/hazards").glob("*.onnxtxt"))
SOURCES = "".join(path.read_text() for path in sorted((ROOT / "rules/standard").glob("*.rules")))
RULES = re.findall(r"^rule (\w+)", SOURCES, re.MULTILINE)


@functools.cache
def shipped():
    return {rule["name"]: rule for rule in report("rules")["rules"]}


def assert_same_on_special_values(before, after):
    feeds = random_feeds(before)
    for array in feeds.values():
        if array.dtype.kind == "f":
            array.flat[: min(array.size, 3)] = [np.nan, np.inf, -np.inf]
    for got, want in zip(oracle(after, feeds), oracle(before, feeds), strict=True):
        np.testing.assert_array_equal(got, want)


def record(case, leaves):
    text = re.sub(r"\s+-> .*", "", case.text, flags=re.DOTALL)
    gap = " " if len(text.splitlines()[-1]) + len(leaves) <= 116 else "\n    "
    pattern = f"^{re.escape(case.text)}$"
    case.path.write_text(re.sub(pattern, lambda _: f"{text}{gap}-> {leaves}", case.path.read_text(), flags=re.M))


@pytest.mark.parametrize("case", CASES, ids=str)
def test_case(case, tmp_path):
    graph = Graph(case.opset)
    before = graph.model(graph.run(case.prelude + case.source))
    onnx.save(before, tmp_path / "in.onnx")
    flags = ("--numerics", case.numerics, "--only", ",".join(RULES))
    done = report("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", *flags)
    after = load(tmp_path / "out.onnx")
    assert (case.rule in done["fired"]) == case.fires, done
    assert_equivalent(before, after)
    if all(shipped()[rule]["level"] == "exact" for rule in done["fired"]):
        assert_same_on_special_values(before, after)
    if case.fires and os.environ.get("REWEAVE_UPDATE"):
        record(case, " ".join(operators(after)))
    elif case.fires:
        assert " ".join(operators(after)) == case.leaves


@pytest.mark.parametrize("fires", [True, False], ids=["fires", "spares"])
def test_every_rule_has_a_case(fires):
    assert {case.rule for case in CASES if case.fires == fires} == set(RULES)


def test_every_rule_is_shipped_and_documented():
    assert [rule for rule in RULES if not shipped()[rule]["doc"]] == []
    manual = (ROOT / "docs/rules.md").read_text()
    assert [rule for rule in RULES if f"`{rule}`" not in manual] == []


@pytest.mark.parametrize("path", HAZARDS, ids=lambda path: path.stem)
def test_hazard(path, tmp_path):
    report("optimize", path, "-o", tmp_path / "out.onnx")
    before, after = load(path), load(tmp_path / "out.onnx")
    assert_equivalent(before, after)
    assert after.ByteSize() <= 2 * before.ByteSize() + 65536
    for limit in re.findall(r"^# at most (\d+) nodes", path.read_text(), re.MULTILINE):
        assert len(operators(after)) <= int(limit)
    for op in re.findall(r"^# keeps (\w+)", path.read_text(), re.MULTILINE):
        assert operators(after).count(op) == operators(before).count(op) > 0


@pytest.mark.parametrize("path", [path for path in HAZARDS if "contrib" not in path.stem], ids=lambda path: path.stem)
def test_hazard_compiled(path, tmp_path):
    model, level = load(path), re.findall(r"^# numerics (\w+)", path.read_text(), re.MULTILINE) or ["rounding"]
    feeds = random_feeds(model, 1)
    for name, array in feeds.items():
        np.save(tmp_path / f"{name}.npy", array)
    report("run", path, "--inputs", tmp_path, "--outputs", tmp_path / "out", "--threads", 1, "--numerics", *level)
    results = [np.load(tmp_path / f"out/output_{i}.npy") for i in range(len(model.graph.output))]
    assert_close(results, oracle(model, feeds))


@pytest.mark.parametrize("flags", [[], ["--no-std"]])
def test_constant_arithmetic_is_folded_past_a_large_part(flags, tmp_path):
    (tmp_path / "lora.rules").write_text(
        "rule merge [rounding]: MatMul(x, w: const) + MatMul(MatMul(x, a: const), b: const)"
        " => MatMul(x, w + MatMul(a, b));"
    )
    graph = Graph(18)
    source = "x = f32[3, 256]; x @ f32.random(256, 256) + x @ f32.random(256, 2) @ f32.random(2, 256)"
    before = graph.model(graph.run(source))
    onnx.save(before, tmp_path / "in.onnx")
    report("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "-r", tmp_path / "lora.rules", *flags)
    assert operators(load(tmp_path / "out.onnx")) == ["MatMul"]
    assert_equivalent(before, load(tmp_path / "out.onnx"))
