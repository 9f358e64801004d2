"""No `rounding` rule or law moves an integer or a comparison, or makes an infinity or a NaN, on ordinary inputs.

Each graph is fed numbers that lie on its steps and edges.
"""

import numpy as np
import onnx
import onnx.parser
import pytest
from graphs import Graph
from harness import assert_close, load, operators, oracle, report, reweave

WHOLE = np.arange(1, 513, dtype=np.float32)
SHARES = np.clip(np.linspace(-0.5, 1.5, 512, dtype=np.float32), 0, 1)
LARGE = np.full(512, 50, np.float32)
# `x` and `y` are fed the same numbers.
CASES = {
    "cast": ("Cast(x * 0.7 * 10, to=i32)", WHOLE),
    "floor": ("Floor(x / 3 * f32([3]))", WHOLE),
    "round": ("Round((x + 0.1) + 0.4)", WHOLE),
    "behind layout": ("Ceil(Transpose(Reshape(x / 7 * 7 * 3, [2, -1])))", WHOLE),
    "common divisor": ("k = ReduceMin(y) * 3; Cast(x * 224 / k + y * 224 / k, to=i64)", WHOLE),
    "equal": ("Equal(x * 0.1 + y * 0.1, x * 0.2), Less(x * 0.3 + x * 0.4, y * 0.7)", WHOLE),
    "stretch": ("Cast((x - ReduceMin(x)) / (ReduceMax(x) - ReduceMin(x)) * 255, to=u8)", WHOLE * 0.37),
    "remainder": ("Mod(x * 0.1 * 30, 3, fmod=1)", WHOLE),
    "quantise": ("QuantizeLinear(x * 0.1 * 5, f32(1))", WHOLE),
    "epsilon": ("Log(1 - x + 1e-8)", SHARES),
    "larger epsilon": ("Log(1 - x + 0.003)", SHARES),
    "epsilon before": ("1 / (1e-8 + (1 - Clip(x, 0, 1)))", SHARES),
    "epsilon from an input": ("Log(ReduceMax(x) - x + ReduceMax(y) * 1e-9)", SHARES),
    "scaled epsilon": ("Log((1 - Clip(x, 0, 1)) * 3 + f32([1e-7] * 512))", SHARES),
    "root": ("k = ReduceMax(y); Sqrt(1 - x * 3 / k / 3)", WHOLE * 0.37),
    "arc": ("k = ReduceMax(y); Acos(x * 7 / (k * 7))", WHOLE * 0.37),
    "exponentials": ("Exp(ReduceMax(x)) * Sigmoid(-y) * Exp(ReduceMin(x))", LARGE),
    "quotients": ("Exp(x) / Cosh(ReduceMax(y)) / Sinh(ReduceMin(y))", LARGE),
    "huge factors": ("s = ReduceMax(x) * 1e20; s * (y * 1e-20) * (ReduceMin(x) * 1e20)", LARGE),
    "tiny factors": ("x * 1e15 * 1e-9 * 1e-9 * 1e-9 * 1e-9 * 1e-9 * 1e-9 * 1e15", LARGE),
    "sigmoid": ("Sqrt(1 - Clip(Sigmoid(x), 0, 1))", np.linspace(14, 19, 512, dtype=np.float32)),
    "tanh": ("Asin(Clip(Tanh(-x), -1, 1))", np.linspace(8, 9.5, 512, dtype=np.float32)),
}


def optimized(before, tmp_path, *flags):
    onnx.save(before, tmp_path / "in.onnx")
    done = report("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", *flags)
    return load(tmp_path / "out.onnx"), done


def built(source):
    graph = Graph(18)
    return graph.model(graph.run(f"x = f32[512]; y = f32[512]; {source}"))


@pytest.mark.parametrize("name", CASES)
def test_steps_and_edges_stay(name, tmp_path):
    source, numbers = CASES[name]
    before, feeds = built(source), {"x0": numbers, "x1": numbers}
    expected = oracle(before, feeds)
    assert all(np.isfinite(array).all() for array in expected)
    actual = oracle(optimized(before, tmp_path)[0], feeds)
    assert_close(actual, expected, 1e-6)


def test_the_rest_of_the_graph_is_still_rewritten(tmp_path):
    after, _ = optimized(built("z = Floor(x * 0.7 * 10); z * y + z * x"), tmp_path)
    assert sorted(operators(after)) == ["Add", "Floor", "Mul", "Mul", "Mul"]


def test_exact_laws_still_apply(tmp_path):
    after, _ = optimized(built("Floor(-(x - y))"), tmp_path)
    assert operators(after) == ["Sub", "Floor"]


def test_the_reason_is_given(tmp_path):
    before = built("Floor(x * 0.7 * 10)")
    _, done = optimized(before, tmp_path)
    assert "could move an integer" in done["blocked"]["merge_factors"]
    (tmp_path / "my.rules").write_text("rule mine [rounding]: (x * a: const) * b: const => x * (a * b);")
    why = reweave("match", tmp_path / "in.onnx", "-r", tmp_path / "my.rules", "--pattern", "mine", "--why", "v1")
    assert "could move an integer" in why
    assert operators(optimized(before, tmp_path, "--numerics", "lossy")[0]) == ["Mul", "Floor"]


SCALED = "a = Mul (x, p)  b = Mul (a, q)"
NESTED = {
    "step in a branch": f"""{SCALED}
        y = If (c) <then_branch = t () => (float[512] u) {{ u = Floor (b) }},
                    else_branch = e () => (float[512] v) {{ v = Ceil (b) }}> }}""",
    "step after a branch": f"""
        r = If (c) <then_branch = t () => (float[512] b) {{ {SCALED} }},
                    else_branch = e () => (float[512] v) {{ v = Neg (x) }}>
        y = Floor (r) }}""",
    "step in the next turn": f"""
        y, z = Loop (two, c, x, x) <body = turn (int64 i, bool go, float[512] s, float[512] t)
            => (bool on, float[512] f, float[512] b) {{ on = Identity (go)  f = Floor (t)  {SCALED} }}> }}""",
    "step in a function": f"""{SCALED}  y = local.Step (b) }}
        <domain: "local", opset_import: ["" : 18]> Step (s) => (t) {{ t = Floor (s) }}""",
}


@pytest.mark.parametrize("name", NESTED)
def test_steps_are_seen_across_bodies(name, tmp_path):
    before = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["" : 18, "local" : 1]>
        g (float[512] x, bool c) => (float[512] y) <float p = {0.7}, float q = {10}, int64 two = {2}> {"""
        + NESTED[name]
    )
    feeds = {"x": WHOLE / np.float32(7), "c": np.array(True)}
    after, done = optimized(before, tmp_path)
    assert_close(oracle(after, feeds), oracle(before, feeds), 0)
    assert "merge_factors" in done["blocked"]
