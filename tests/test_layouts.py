"""`optimize` chooses the order of axes for whole regions, and leaves alone those where that gains nothing."""

import onnx
import pytest
from graphs import Graph
from harness import assert_equivalent, load, operators, reweave

PRELUDE = """
last = lambda x: Transpose(x, perm=[0, 2, 3, 1])
first = lambda x: Transpose(x, perm=[0, 3, 1, 2])
conv = lambda x, inputs=4, outputs=4: last(Conv(first(x), f32.random(outputs, inputs, 1, 1)))
"""
# Each starts from channels last, and must end with so many Transposes.
CASES = {
    "readers": ("y = conv(x); z = Relu(y) + conv(y); conv(z) * z", 2),
    "split": ("a, b = Split(conv(x), [1, 3], axis=-1, outputs=2); conv(Concat(conv(b, 3, 3), a, axis=3))", 2),
    "excite": ("y = conv(x); conv(y * Sigmoid(conv(ReduceMean(y, [1, 2]))) + f32.random(4))", 2),
    "flat excite": (
        "y = conv(x); s = ReduceMean(y, [1, 2], keepdims=0) @ f32.random(4, 4); conv(y * Reshape(s, [-1, 1, 1, 4]))",
        2,
    ),
    "pyramid": (
        "y = conv(x); up = lambda v: Resize(v, f32([]), f32([1, 2, 2, 1]));conv(Concat(up(y), up(conv(y)), axis=3), 8)",
        2,
    ),
    "bilinear": ("y = conv(x); conv(Resize(y, f32([]), f32([1, 1.5, 2, 1]), mode='linear')), first(y)", 2),
    "computed sizes": ("y = conv(x); conv(Resize(y, f32([]), f32([]), Shape(y) + [0, 1, 2, 0])), first(y)", 2),
    "crops": ("y = conv(x); conv(Pad(Slice(y, [0, 1], [9, 99]), [0, 0, 0, 0, 0, 1, 0, 0]) - Tile(y, [1, 1, 1, 1]))", 2),
    "shuffle": ("y = conv(x); conv(Gather(y, [2, 0, 3, 1], axis=3) + y)", 2),
    "side input": ("y = conv(x); z = y * f32['n', 'h', 5, 1] + y; conv(z), conv(Relu(z))", 4),
    "both orders": ("y = conv(f32[2, 4, 4, 4]); conv(Relu(y) + last(Abs(y)))", 5),
    "no gain": ("y = Transpose(x, perm=[0, 3, 1, 2]); y + f32['n', 4, 'h', 5], y", 1),
}


def optimized(source, opset, tmp_path, *flags):
    graph = Graph(opset)
    before = graph.model(graph.run(f"{PRELUDE}x = f32['n', 'h', 5, 4]; {source}"))
    onnx.save(before, tmp_path / "in.onnx")
    reweave("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", *flags)
    after = load(tmp_path / "out.onnx")
    assert_equivalent(before, after)
    return operators(after)


@pytest.mark.parametrize("opset", [11, 18])
@pytest.mark.parametrize("name", CASES)
def test_transposes_cancel(name, opset, tmp_path):
    source, most = CASES[name]
    assert optimized(source, opset, tmp_path).count("Transpose") <= most


@pytest.mark.parametrize("flags", [["--no-std"], ["--skip", "sink_transposes"]])
def test_it_is_selected_with_its_rule(flags, tmp_path):
    assert optimized(CASES["split"][0], 18, tmp_path, *flags).count("Transpose") > 2


def test_exact_numerics_keep_the_order_of_a_sum(tmp_path):
    assert optimized(CASES["excite"][0], 18, tmp_path, "--numerics", "exact").count("Transpose") > 2
