"""`--opset`, going down."""

import re

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import assert_close, assert_equivalent, attempt, operators, oracle, refusal, report


@pytest.fixture
def source(tmp_path):
    def write(opset, text):
        model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')
        onnx.save(model, tmp_path / "in.onnx")
        return model, ["optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--opset"]

    return write


@pytest.mark.parametrize(
    ("own", "target", "ir_version", "text"),
    [
        (
            20,
            13,
            7,
            """(float[n, 4] x, float[4] g) => (float[n, 4] y) {
                a = LayerNormalization(x, g, g) b = Gelu(a) y = HardSwish(b) }""",
        ),
        (
            18,
            13,
            7,
            """(float[n, 6] x) => (float[n, 2, 3] y, float[6, n] z) <int64[2] rest = {2, 3}, int64[1] six = {6}> {
                n = Shape<end = 1>(x) s = Concat<axis = 0>(n, rest) y = Reshape<allowzero = 1>(x, s)
                t = Concat<axis = 0>(six, n) z = Reshape<allowzero = 1>(x, t) }""",
        ),
        (13, 12, 7, "(float[n, 3, 4] x) => (float[n, 3, 4] y) { y = Softmax<axis = 1>(x) }"),
        (
            18,
            17,
            8,
            """(float[n, 8] x) => (float[n, 1] y) <int64 last = {-1}, int64[1] flat = {-1}> {
                axes = Reshape(last, flat) y = ReduceMean(x, axes) }""",
        ),
        (
            22,
            19,
            9,
            """(float[1, 2, 6] x, float[1, 2, 3] skip) => (float[1, 2, 3] y) {
                p = AveragePool<kernel_shape = [1], strides = [2], ceil_mode = 1>(x) y = Add(p, skip) }""",
        ),
        (
            19,
            17,
            8,
            """(float[1, 1, 6, w] x) => (float[1, 1, 4, v] y) { y = AveragePool<kernel_shape = [3, 3],
                strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1, count_include_pad = 1>(x) }""",
        ),
        (
            20,
            11,
            6,
            """(float[n, n] x, bool c) => (float[n, n] y) { y = If(c) <
                then_branch = a () => (float[n, n] p) { p = Trilu(x) },
                else_branch = b () => (float[n, n] q) { q = Gelu<approximate = "tanh">(x) }> }""",
        ),
    ],
)
def test_what_is_lacking_is_spelled(source, tmp_path, own, target, ir_version, text):
    model, command = source(own, text)
    assert report(*command, target, "--check")["warnings"] == []
    result = onnx.load(tmp_path / "out.onnx")
    assert (result.opset_import[0].version, result.ir_version) == (target, ir_version)
    assert_equivalent(model, result, seeds=range(4))


def test_a_refusal_names_every_node_and_own_rules_may_help(source, tmp_path):
    text = "(float[2, 2] x) => (float y, float z) { y = Det(x) a = Neg(x) z = Det(a) }"
    model, command = source(22, text)
    assert re.findall(r"Det node[^\n]*'(\w)'", refusal(*command, 9)) == ["y", "z"]
    assert not (tmp_path / "out.onnx").exists()
    (tmp_path / "det.rules").write_text("""rule det [rounding]: Det(x: [2, 2]) let v = Reshape(x, [4])
        => Gather(v, 0) * Gather(v, 3) - Gather(v, 1) * Gather(v, 2);""")
    assert report(*command, 9, "-r", tmp_path / "det.rules")["fired"]["det"] == 2
    result = onnx.load(tmp_path / "out.onnx")
    assert "Det" not in operators(result)
    feeds = {"x": np.float32([[1, 2], [3, 5]])}
    assert_close(oracle(result, feeds), oracle(model, feeds))


def test_a_meaning_that_runtimes_change_is_a_warning(source):
    text = """(float[1, 1, 6] x) => (float[1, 1, 4] y) {
        y = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1, count_include_pad = 1>(x) }"""
    _, command = source(17, text)
    assert "count_include_pad" in attempt(*command, 20).stderr
    assert report(*command, 18)["warnings"] == []
