"""Capped and Where-masked attention, as exporters spell it, gives the same in every row, whoever runs it."""

import numpy as np
import onnx
import pytest
from graphs import Graph
from harness import assert_close, load, operators, oracle, report, reweave
from onnx.reference import ReferenceEvaluator

PRELUDE = """
lowest = -3.4028235e38
x, kept = f32["b", "n", 8], f32["b", "n"]
heads = lambda perm: Transpose(Reshape(x @ f32.random(8, 8), [0, 0, 2, 4]), perm=perm)
products = heads([0, 2, 1, 3]) @ heads([0, 2, 3, 1])
padding = Unsqueeze(Equal(kept, f32(0)), [1, 2])
added = lambda fill: Cast(padding, to=1) * fill
n = Shape(x, start=1, end=2)
causal = Slice(Slice(Cast(Trilu(f32([[[[1] * 64] * 64]]), upper=0), to=9), [0], n, [2]), [0], n, [3])
"""
ATTEND = "Reshape(Transpose(Softmax({}) @ heads([0, 2, 1, 3]), perm=[0, 2, 1, 3]), [0, 0, 8])"
# The scores, the level that fuses them, and whether a model may be written so.
FORMS = {
    "gpt2": ("Where(causal, products / 2, f32(lowest)) + added(lowest)", "rounding", True),
    "gptj": ("Where(causal, products, f32(lowest)) / 2 + added(lowest)", "rounding", True),
    "distilbert": ("Where(Expand(padding, Shape(products)), f32(lowest), products)", "rounding", True),
    "padding": ("Where(padding, f32(-1e9), products / 2)", "rounding", True),
    "shallow": ("Where(padding, f32(-3), products * 0.5)", "rounding", True),
    "both": ("Where(Or(padding, Not(causal)), f32(-1e4), products / 2)", "lossy", True),
    "gemma2": ("Tanh(products * 0.5 / 3) * 3 + Where(causal, added(lowest), f32(lowest))", "rounding", False),
    "capped": ("Where(Or(padding, Not(causal)), f32(lowest), Tanh(products / 3) * 3)", "rounding", False),
}


def build(scores, folder):
    """The rows of the batch are all padding, padded on the left, and padded on the right."""
    graph = Graph(18)
    model = graph.model(graph.run(PRELUDE + ATTEND.format(scores)))
    onnx.save(model, folder / "in.onnx")
    places = np.arange(40)
    kept = np.float32([places < 0, places >= 7, places < 30])
    return model, {"x0": np.random.default_rng(0).standard_normal((3, 40, 8), np.float32), "x1": kept}


@pytest.mark.parametrize("flags", [("--opset", 23), ("--opset", 24), ("--target", "onnxruntime")], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_written(form, flags, tmp_path):
    scores, level, is_fused = FORMS[form]
    model, feeds = build(scores, tmp_path)
    reweave("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--numerics", level, *flags)
    result = load(tmp_path / "out.onnx")
    assert ("Softmax" not in operators(result)) == is_fused
    assert_close(oracle(result, feeds), oracle(model, feeds))
    if flags[0] == "--opset":
        assert_close(ReferenceEvaluator(result).run(None, feeds), oracle(model, feeds))


@pytest.mark.parametrize("form", FORMS)
def test_run(form, tmp_path):
    scores, level, _ = FORMS[form]
    model, feeds = build(scores, tmp_path)
    kernels = report("plan", tmp_path / "in.onnx", "--numerics", level)["kernels"]
    assert "attention" in [kernel["method"] for kernel in kernels]
    for name, data in feeds.items():
        np.save(tmp_path / f"{name}.npy", data)
    reweave("run", tmp_path / "in.onnx", "--inputs", tmp_path, "--outputs", tmp_path / "out", "--numerics", level)
    assert_close([np.load(tmp_path / "out/output_0.npy")], oracle(model, feeds))


def test_a_shallow_fill_under_a_second_mask_stays(tmp_path):
    """A row that is padded on the left gives weight to the keys after it, as if their scores were 0."""
    build("Where(causal, products / 2, f32(-1e4)) + added(-1e4)", tmp_path)
    reweave("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--numerics", "lossy", "--opset", 23)
    assert "Softmax" in operators(load(tmp_path / "out.onnx"))
