"""`--shape` with -1, `--freeze-defaults` and `--distinct-dims`, and when the report names them."""

import numpy as np
import onnx
import pytest
from harness import assert_close, attempt, load, operators, oracle, refusal, report, reweave

LENGTHS = """(float[1,seq,4] query, float[1,seq,4] memory) => (int64[1] a, float[1,n] mask) <int64[1] one = {1}> {
    a = Shape <start = 1, end = 2> (query)
    b = Shape <start = 1, end = 2> (memory)
    size = Concat <axis = 0> (one, b)
    mask = ConstantOfShape <value = float[1] {1.0}> (size) }"""
TWO_LENGTHS = {"query": np.ones((1, 1, 4), "f"), "memory": np.ones((1, 7, 4), "f")}
DEFAULTS = """(float[1,1,2,2] x, float[1,1,1,1] w = {3}, float[1] v = {2}) => (float[1,1,2,2] y) {
    c = Conv (x, w)
    y = BatchNormalization (c, v, v, v, v) }"""
IMAGE = {"x": np.arange(4, dtype="f").reshape(1, 1, 2, 2)}
COMMANDS = [["optimize"], ["convert", "--fix-strides"]]


@pytest.fixture
def files(tmp_path):
    """Writes a model, and gives the arguments that name it and the result."""

    def write(graph):
        (tmp_path / "in.onnxtxt").write_text(f'<ir_version: 8, opset_import: ["" : 18, "my" : 1]> g {graph}')
        return tmp_path / "in.onnxtxt", "-o", tmp_path / "out.onnx"

    return write


def input_sizes(path):
    def sizes(value):
        return [dim.dim_value or dim.dim_param or None for dim in value.type.tensor_type.shape.dim]

    return [sizes(value) for value in load(path).graph.input]


def assert_kept(paths, feeds):
    onnx.checker.check_model(load(paths[2]), full_check=True)
    assert_close(oracle(load(paths[2]), feeds), oracle(load(paths[0]), feeds))


@pytest.mark.parametrize(
    ("declared", "fixed"),
    [("[?,3,?,?]", [1, 3, None, None]), ("[n,c,h,5]", [1, 3, "h", 5]), ("[n,3,n,w]", [1, 3, 1, "w"])],
)
def test_minus_one_leaves_a_size_as_declared(files, declared, fixed):
    paths = files(f"(float{declared} x) => (float{declared} y) {{ y = Relu (x) }}")
    reweave("optimize", *paths, "--shape", "x=1x3x-1x-1")
    assert input_sizes(paths[2]) == [fixed]


def test_minus_one_gives_an_input_its_rank(files):
    paths = files("(float[] x) => (float[] y) { y = Relu (x) }")
    assert report("info", paths[0], "--shape", "x=-1x2")["outputs"][0]["shape"] == [None, 2]


@pytest.mark.parametrize("flags", [("--shape", "query=1x-2x4"), ("--dim", "seq=-1")])
def test_no_other_size_is_negative(files, flags):
    assert attempt("optimize", *files(LENGTHS), *flags).returncode == 2


@pytest.mark.parametrize("command", COMMANDS)
def test_defaults_are_frozen_on_request(files, command):
    paths = files(DEFAULTS)
    assert "'w', 'v'" in report(*command, *paths)["assumptions"]["--freeze-defaults"]
    assert "--freeze-defaults" in reweave(*command, *paths)
    assert len(load(paths[2]).graph.input) == 3
    assert report(*command, *paths, "--freeze-defaults", "--check")["assumptions"] == {}
    assert operators(load(paths[2])) == ["Conv"]
    assert input_sizes(paths[2]) == [[1, 1, 2, 2]]
    assert_kept(paths, IMAGE)


def test_a_frozen_default_may_be_an_output_or_decide_a_branch(files):
    paths = files("""(float[1,1,2,2] x, bool c = {1}, float[1] w = {3}) => (float[1,1,2,2] y, float[1] w) {
        y = If (c) <then_branch = a () => (float[1,1,2,2] t) { t = Mul (x, w) },
                    else_branch = b () => (float[1,1,2,2] e) { e = Neg (x) }> }""")
    reweave("optimize", *paths, "--freeze-defaults")
    assert "If" not in operators(load(paths[2]))
    assert [output.name for output in load(paths[2]).graph.output] == ["y", "w"]
    assert_kept(paths, IMAGE)


@pytest.mark.parametrize("command", COMMANDS)
def test_sizes_of_one_name_are_kept_apart_on_request(files, command, tmp_path):
    paths = files(LENGTHS)
    assert "'seq'" in report(*command, *paths)["assumptions"]["--distinct-dims"]
    for name, array in TWO_LENGTHS.items():
        np.save(tmp_path / f"{name}.npy", array)
    assert report(*command, *paths, "--distinct-dims", "--check", "--inputs", tmp_path)["assumptions"] == {}
    assert input_sizes(paths[2]) == [[1, "seq", 4], [1, "seq", 4]]
    assert_kept(paths, TWO_LENGTHS)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_name_that_changed_nothing_is_not_reported(files, command):
    paths = files("(float[m,k] a, float[k,2] b) => (float[m,2] y) { r = Relu (a)  s = Relu (r)  y = MatMul (s, b) }")
    assert report(*command, *paths)["assumptions"] == {}
    assert report(*command, *paths, "--distinct-dims", "--check")["check"]["agrees"]


def test_the_declared_size_of_an_unknown_operator_is_kept_apart_too(files):
    paths = files("""(float[n] x) => (int64[1] a, int64[1] b) <float[n] kept> {
        kept = my.Filter (x)  a = Shape (x)  b = Shape (kept) }""")
    assert "--distinct-dims" in report("optimize", *paths)["assumptions"]
    reweave("optimize", *paths, "--distinct-dims")
    assert operators(load(paths[2])) == ["Filter", "Shape", "Shape"]


def test_a_shape_fixes_only_its_own_input(files):
    paths = files(LENGTHS)
    first, second = ("--shape", "query=1x1x4"), ("--shape", "memory=1x7x4")
    assert "--distinct-dims" in refusal("optimize", *paths, *first, *second)
    assert "--distinct-dims" not in refusal("optimize", *paths, "--shape", "query=1x1x5")
    assert "--distinct-dims" in report("optimize", *paths, *first)["assumptions"]
    for flags, sizes in ((first, [1, "seq"]), (first + second, [1, 7]), (("--dim", "seq=3"), [3, 3])):
        reweave("optimize", *paths, *flags, "--distinct-dims")
        assert [shape[1] for shape in input_sizes(paths[2])] == sizes
