"""Reading and writing real files: old opsets, the three formats, external data, and bad input."""

import json
import os
import random

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import assert_close, assert_equivalent, attempt, load, operators, oracle, refusal, report, reweave
from onnx import TensorProto, helper, numpy_helper

NEWER = 21


def parse(text, opset=18, ir_version=8, imports=""):
    return onnx.parser.parse_model(f'<ir_version: {ir_version}, opset_import: ["" : {opset}{imports}]>\n{text}')


def saved(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def copy(source, target, *flags):
    reweave("optimize", source, "-o", target, "--no-std", *flags)
    return load(target)


def round_trip(model, folder, *flags):
    return copy(saved(model, folder / "in.onnx"), folder / "out.onnx", *flags)


def side_by_side(opset, nodes, constants=""):
    """A model in which each line reads `x`, and all that they make are outputs."""
    model = parse(f"g (float[2,4,3,5] x) => () {constants} {{ {nodes} }}", opset)
    names = [name for node in model.graph.node for name in node.output if not name.startswith("t_")]
    inferred = {info.name: info for info in onnx.shape_inference.infer_shapes(model).graph.value_info}
    model.graph.output.extend(inferred[name] for name in names)
    return model


CHANNELS = "float[4] s = {1, 2, 3, 4}, float[4] b = {0.5, 0, -1, 2}"
SINCE_7 = """
    a = ReduceSum <axes = [1, 3], keepdims = 0> (x)
    c = ReduceMean (x)
    d = Unsqueeze <axes = [0, 5]> (x)
    e = Squeeze <axes = [5]> (d)
    f, g = Split <axis = 1> (x)
    h, i = Split <axis = 3, split = [1, 4]> (x)
    j = Softmax <axis = 3> (x)
    k = Softmax (x)
    l = LogSoftmax <axis = 2> (x)
    m = Hardmax <axis = 1> (x)
    n = BatchNormalization (x, s, b, b, s)
"""
BEFORE_10 = """
    o = Slice <starts = [1, 0], ends = [3, -1], axes = [1, 3]> (x)
    p, q = TopK <k = 2> (x)
"""
BEFORE_11 = """
    r = Clip <min = -0.5> (x)
    u = Clip <max = 0.25> (x)
    v = Pad <pads = [0, 0, 1, 2, 0, 0, 0, 1], value = 1.5> (x)
    w = Pad <pads = [0, 0, 1, 1, 0, 0, 1, 1], mode = "reflect"> (x)
    y, t_mask = Dropout <ratio = 0.3> (x)
"""
OLD_FORMS = {
    7: (
        SINCE_7 + BEFORE_10 + BEFORE_11 + "z = Upsample <scales = [1.0, 1.0, 2.0, 3.0]> (x)",
        CHANNELS,
    ),
    9: (
        SINCE_7 + BEFORE_10 + BEFORE_11 + 'z = Upsample <mode = "linear"> (x, up) zz = Scatter (s, at, b)',
        CHANNELS + ", float[4] up = {1, 1, 2, 1.5}, int64[4] at = {3, 1, 0, 2}",
    ),
    10: (
        SINCE_7 + BEFORE_11 + "z = Resize (x, up) zz = RoiAlign <output_height = 2, output_width = 2> (x, box, at)",
        CHANNELS + ", float[4] up = {1, 1, 2.5, 2}, float[1,4] box = {0.5, 0.5, 3, 2}, int64[1] at = {1}",
    ),
    11: (
        SINCE_7 + "z = Resize (x, none, none, size) zz = ReduceMax <axes = [-1]> (x)",
        CHANNELS + ", float[0] none = {}, int64[4] size = {2, 4, 5, 4}",
    ),
    17: (
        'a = GridSample <mode = "bicubic"> (x, at) c = GridSample (x, at) d = DFT (wave) e, f = Split <axis = 1> (x)',
        "float[2,1,1,2] at = {0.3, -0.2, 0.7, 0.1}, float[1,2,2,1] wave = {1, 2, 4, 8}",
    ),
}


@pytest.mark.parametrize("opset", OLD_FORMS)
def test_old_forms_keep_their_meaning(opset, tmp_path):
    nodes, constants = OLD_FORMS[opset]
    model = side_by_side(opset, nodes, f"<{constants}>")
    same = round_trip(model, tmp_path)
    assert operators(same) == operators(model)
    assert same.opset_import[0].version == opset
    assert_equivalent(model, same)

    newer = round_trip(model, tmp_path, "--opset", NEWER)
    assert newer.opset_import[0].version == NEWER
    assert_equivalent(model, newer)
    assert_equivalent(model, round_trip(newer, tmp_path, "--opset", max(opset, 14)))


def test_new_forms_are_lowered(tmp_path):
    nodes = """
        a, b, c = Split <axis = -1, num_outputs = 3> (x)
        d = Pad (x, pads, , last)
        e = Softmax (x)
        f = Unsqueeze (x, last)
        t_g = Flatten <axis = -1> (x)
        h = Gemm <transB = 1> (t_g, t_g)
        i = ReduceMin <noop_with_empty_axes = 1> (x, last)
    """
    model = side_by_side(18, nodes, "<int64[2] pads = {1, 2}, int64[1] last = {-1}>")
    older = round_trip(model, tmp_path, "--opset", 9)
    assert operators(older) == operators(model)
    assert_equivalent(model, older)


@pytest.mark.parametrize(
    ("node", "needed"),
    [
        ('y = Einsum <equation = "...i->..."> (x)', 12),
        ("y = LpPool <kernel_shape = [2, 2], dilations = [2, 2]> (x)", 18),
    ],
)
def test_an_opset_that_cannot_express_a_node_is_refused(node, needed, tmp_path):
    path = saved(side_by_side(18, node), tmp_path / "in.onnx")
    assert f"needs opset {needed}" in refusal("optimize", path, "-o", tmp_path / "out.onnx", "--no-std", "--opset", 11)
    assert not (tmp_path / "out.onnx").exists()


def test_group_normalization_gets_a_scale_for_each_channel(tmp_path):
    text = (
        "g (float[1,4,3] x, float[2] s, float[2] b) => (float[1,4,3] y) {y = GroupNormalization <num_groups=2> (x,s,b)}"
    )
    x = np.arange(12, dtype=np.float32).reshape(1, 4, 3) ** 2
    s, b = np.float32([2, 3]), np.float32([1, -1])
    groups = x.reshape(2, 6)
    normal = (groups - groups.mean(1, keepdims=True)) / np.sqrt(groups.var(1, keepdims=True) + 1e-5)
    newer = round_trip(parse(text), tmp_path, "--opset", 21)
    assert_close(oracle(newer, {"x": x, "s": s, "b": b}), [(normal * s[:, None] + b[:, None]).reshape(x.shape)])


def test_ir_version_3_lists_its_constants_as_inputs(tmp_path):
    text = "g (float[2] w, float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add (x, w) }"
    model = parse(text, opset=7, ir_version=3)
    after = round_trip(model, tmp_path)
    onnx.checker.check_model(after, full_check=True)
    assert (after.ir_version, [v.name for v in after.graph.input]) == (3, ["w", "x"])
    assert [v["name"] for v in report("info", tmp_path / "out.onnx")["inputs"]] == ["x"]

    text = "g (float[2] x) => (float[2] y) { w = Constant <value = float[2] {1, 2}> () y = Add (x, w) }"
    model = parse(text, opset=7, ir_version=3)
    assert_equivalent(model, round_trip(model, tmp_path))


NESTED = """
g (float[n,3] x, bool c) => (float[n,3] y, float[n,3] x, float[3] w, float[?,n,3] all)
<float[3] w = {1, 0.1, 1e-30}, int64 trips = {3}>
{
  y, all = Loop (trips, , z) <body = step (int64 i, bool go, float[n,3] v) => (bool go, float[n,3] t, float[n,3] u) {
    t = local.Scale <by = 0.5> (v)
    u = If (c) <
      then_branch = yes () => (float[n,3] r) { q = Mul (t, w) r = Neg (q) },
      else_branch = no () => (float[n,3] r) { q = local.Scale (x) r = Add (q, z) }>
  }>
  z = Relu (x)
}
<domain: "local", opset_import: ["" : 13]>
Scale <by: float = 0.123456789> (a) => (b) {
  k = Constant <value_float: float = @by> ()
  one = Constant <value_float = 1.0> ()
  factor = Add (k, one)
  b = Mul (a, factor)
}
"""


@pytest.mark.parametrize("suffix", [".onnx", ".onnxtxt", ".textproto"])
def test_bodies_functions_and_unsorted_nodes(suffix, tmp_path):
    model = parse(NESTED, opset=13, ir_version=9, imports=', "local" : 1')
    first = tmp_path / f"first{suffix}"
    after = copy(saved(model, tmp_path / "in.onnx"), first)
    model.graph.node.reverse()
    assert_equivalent(model, after)
    copy(first, tmp_path / f"second{suffix}")
    assert (tmp_path / f"second{suffix}").read_bytes() == first.read_bytes()


def constants_model(tensors):
    outputs = [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors]
    return helper.make_model(helper.make_graph([], "g", [], outputs, tensors), ir_version=10)


@pytest.mark.parametrize("suffix", [".onnx", ".onnxtxt", ".textproto"])
def test_every_name_and_value_survives(suffix, tmp_path):
    generator = np.random.default_rng(0)
    arrays = [np.array([0.1, -0.0, np.inf, np.nan, 1 / 3, 6e4], kind) for kind in ("f2", "f4", "f8")]
    arrays += [np.frombuffer(generator.bytes(32), kind) for kind in ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8")]
    arrays += [np.array([True, False]), np.float32(1e20), np.zeros((0, 2), "f4"), np.complex64([1 + 2j])]
    names = ["a b", 'q"uote', "back\\slash", "line\nbreak", "été", "#", "float", "0", "{", "a/b:0"]
    names += [f"v{i}" for i in range(len(arrays) - len(names))]
    tensors = [numpy_helper.from_array(array, name) for array, name in zip(arrays, names, strict=True)]
    tensors.append(helper.make_tensor("words", TensorProto.STRING, [2], [b"one", b'"two"']))
    tensors.append(helper.make_tensor("nibbles", TensorProto.INT4, [3], [-8, 7, 1]))
    tensors.append(helper.make_tensor("typed", TensorProto.INT16, [2], [-300, 7]))
    copy(saved(constants_model(tensors), tmp_path / "in.onnx"), tmp_path / f"out{suffix}")
    after = copy(tmp_path / f"out{suffix}", tmp_path / "again.onnx")
    assert [t.name for t in after.graph.initializer] == [t.name for t in tensors]
    for got, want in zip(after.graph.initializer, tensors, strict=True):
        assert (got.data_type, got.dims, got.string_data) == (want.data_type, want.dims, want.string_data)
        if not want.string_data:
            assert numpy_helper.to_array(got).tobytes() == numpy_helper.to_array(want).tobytes()


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_text_as_editors_save_it(ending, tmp_path):
    text = '# remark\n<ir_version: 9, opset_import: ["" : 18]>\ng (float[2] x) => (float[2] y) { y = Relu (x) }\n'
    path = tmp_path / "m.onnxtxt"
    path.write_bytes(text.replace("\n", ending).encode("utf-8-sig"))
    assert report("info", path)["operators"] == {"Relu": 1}
    path.write_bytes(text.encode("utf-16"))
    assert "UTF-16" in refusal("info", path)


def test_text_that_would_lose_something_is_refused(tmp_path):
    tensor = numpy_helper.from_array(np.uint32([0x7FC01234]).view("f4"), "nan_with_a_payload")
    path = saved(constants_model([tensor]), tmp_path / "in.onnx")
    assert "save it as .onnx" in refusal("optimize", path, "-o", tmp_path / "out.onnxtxt", "--no-std")
    assert not (tmp_path / "out.onnxtxt").exists()


def test_what_is_not_understood_passes_through(tmp_path):
    text = "g (float[2] x) => (float[2] y) <float[2] t> { [odd] t = my.Odd <k = [1, 2]> (x, , sparse) y = Relu (t) }"
    model = parse(text, imports=', "my" : 3', ir_version=10)
    graph = model.graph
    values, indices = numpy_helper.from_array(np.float32([5]), "sparse"), numpy_helper.from_array(np.int64([1]))
    graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2]))
    graph.node[0].attribute.append(helper.make_attribute("tensors", [indices]))
    model.producer_name = "someone"
    for part in (model, graph, graph.node[0], graph.input[0], graph.output[0]):
        part.doc_string = "remark"
        part.metadata_props.add(key="key", value="value")
    after = round_trip(model, tmp_path)
    assert onnx.printer.to_text(after) == onnx.printer.to_text(model)
    assert after.graph.sparse_initializer == graph.sparse_initializer
    assert after.graph.node[0].attribute == graph.node[0].attribute
    for part in (after, after.graph, after.graph.node[0], after.graph.input[0], after.graph.output[0]):
        assert (part.doc_string, part.metadata_props[0].value) == ("remark", "value")


def weighty():
    """The bytes come first, and leave the floats after them misaligned."""
    text = "g (float[2000] x) => (float[2000] y, uint8[1025] m) { t = Mul (x, w) y = Add (t, v) m = Identity (odd) }"
    model = parse(text)
    arrays = {"odd": np.arange(1025).astype("u1"), "w": np.arange(2000, dtype="f4"), "v": np.ones(2000, "f4")}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def test_external_data_survives_saving_over_it(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(weighty(), path, save_as_external_data=True, location="m.onnx.data")
    for _ in range(2):
        assert_equivalent(weighty(), copy(path, path))
        assert sorted(os.listdir(tmp_path)) == ["m.onnx", "m.onnx.data"]
        assert path.stat().st_size < 1000
    onnx.checker.check_model(path)


def test_the_data_of_a_renamed_input_is_left_alone(tmp_path):
    onnx.save(weighty(), tmp_path / "backup.onnx", save_as_external_data=True, location="m.onnx.data")
    data = (tmp_path / "m.onnx.data").read_bytes()
    assert_equivalent(weighty(), copy(tmp_path / "backup.onnx", tmp_path / "m.onnx"))
    assert (tmp_path / "m.onnx.data").read_bytes() == data


def test_a_failed_write_leaves_both_old_files(tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / "m.onnx"
    onnx.save(weighty(), path, save_as_external_data=True, location="m.onnx.data")
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    assert attempt("optimize", path, "-o", path, "--no-std", preexec_fn=limit_file_size).returncode == 1
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../outside.bin", "outside the model's folder"),
        ("location", "{root}/outside.bin", "outside the model's folder"),
        ("location", "link.bin", "outside the model's folder"),
        ("location", "absent.bin", "is missing"),
        ("offset", "1000000", "truncated"),
        ("offset", "-1", "not a number"),
        ("length", "4", "disagree with its shape"),
    ],
)
def test_bad_external_data_is_refused(key, value, message, tmp_path):
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    onnx.save(weighty(), path, save_as_external_data=True, location="data.bin")
    (tmp_path / "outside.bin").write_bytes((path.parent / "data.bin").read_bytes())
    (path.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    model = onnx.load(path, load_external_data=False)
    next(e for e in model.graph.initializer[1].external_data if e.key == key).value = value.format(root=tmp_path)
    assert message in refusal("info", saved(model, path))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{ y = Neg (a) a = Relu (b) b = Abs (a) }", "cycle"),
        ("{ y = Relu (ghost) }", "'ghost', which is not defined"),
        ("{ y = Relu (x) y = Abs (x) }", "'y' is defined twice"),
        ("{ z = Relu (x) }", "output 'y' is not defined"),
        ("<float[2] w = {1, 2, 3}> { y = Add (x, w) }", "disagree with its shape"),
        ("<float[3] w = {1, 2, 3}> { y = Add (x, w) }", "Add"),
        ("{ y = Relu (x, x) }", "at most 1"),
        ("{ y = Elu <alpha = [1, 2]> (x) }", "'alpha' is of the wrong kind"),
        ("{ y = Elu <alpha = 1e999> (x) }", "out of range"),
        ("{ y = Relu (x }", "syntax error (line: 2"),
        ("{ y = If (x) <then_branch = g () => (float y) " * 200, "nested"),
        ('{ y = f.F (x) } <domain: "f", opset_import: ["f" : 1]> F (a) => (b) { b = f.F (a) }', "calls itself"),
    ],
    ids=lambda text: text[:30],
)
def test_an_invalid_model_gets_one_clear_line(body, message, tmp_path):
    path = tmp_path / "m.onnxtxt"
    path.write_text(f'<ir_version: 9, opset_import: ["" : 18]>\ng (float[2] x) => (float[2] y) {body}')
    error = refusal("info", path)
    assert message in error
    assert error.count("\n") == 1


def test_damaged_files_never_crash(tmp_path):
    path = tmp_path / "m.onnx"
    assert "No such file" in refusal("info", path)
    whole = parse(NESTED, opset=13, ir_version=9, imports=', "local" : 1').SerializeToString()
    for contents, message in [(b"", "empty"), (b"<html>", "not ONNX"), (whole[:300], "truncated")]:
        path.write_bytes(contents)
        assert message in refusal("info", path)
    generator = random.Random(0)
    for _ in range(20):
        damaged = bytearray(whole)
        damaged[generator.randrange(len(whole))] ^= 1 << generator.randrange(8)
        path.write_bytes(damaged)
        assert attempt("optimize", path, "-o", tmp_path / "out.onnx", "--no-std").returncode in (0, 1)


def dense(bias=1):
    text = f"""g (float[batch,3] x, float[batch,?] other) => (float[batch,2] y, float[batch,?] z)
        <float[3,2] w = {{1, 2, 3, 4, 5, 6}}, float b = {{{bias}}}>
        {{ product = MatMul (x, w) [shift] sum = Add (product, b) y = Neg (sum) z = Abs (other) }}"""
    return parse(text)


def test_fixed_sizes_are_declared(tmp_path):
    graph = round_trip(dense(), tmp_path, "--shape", "other=4x7").graph
    shapes = [[dim.dim_value for dim in v.type.tensor_type.shape.dim] for v in [*graph.input, *graph.output]]
    assert shapes == [[4, 3], [4, 7], [4, 2], [4, 7]]
    path = tmp_path / "in.onnx"
    assert "cannot be both" in refusal("info", path, "--dim", "batch=1", "--shape", "x=2x3")
    assert "cannot have the shape" in refusal("info", path, "--shape", "x=2x4")
    assert "'batch'" in refusal("info", path, "--dim", "bach=1")
    assert attempt("info", path, "--shape", "x=2xx3").returncode == 2


def test_info(tmp_path):
    path = saved(dense(), tmp_path / "m.onnx")
    info = report("info", path, "--dim", "batch=1000")
    assert info["inputs"][1] == {"name": "other", "type": "f32", "shape": [1000, None], "has_default": False}
    assert info["operators"] == {"Abs": 1, "Add": 1, "MatMul": 1, "Neg": 1}
    assert (info["opsets"], info["parameters"], info["parameter_bytes"]) == ({"ai.onnx": 18}, 7, 28)
    assert info["flops"] >= 2 * 1000 * 3 * 2
    assert report("info", path)["assumed"] == ["batch=1"]
    assert "f32[batch, 2]" in reweave("info", path)


def test_compare_names_the_first_value_that_differs(tmp_path):
    first, second = saved(dense(), tmp_path / "a.onnx"), saved(dense(bias=1.5), tmp_path / "b.onnx")
    assert "the models agree" in reweave("compare", first, first)
    done = attempt("compare", first, second)
    assert done.returncode == 1
    assert "'sum', from the Add node 'shift'" in done.stdout
    reweave("compare", first, second, "--atol", 0.6)

    np.save(tmp_path / "x.npy", np.float32([[1, 0, 0]]))
    np.save(tmp_path / "other.npy", np.float32([[np.nan]]))
    y, z = json.loads(attempt("compare", first, second, "--inputs", tmp_path, "--json").stdout)["outputs"]
    assert (y["max_error"], y["agrees"], z["agrees"]) == (0.5, False, True)
    assert y["cosine"] == pytest.approx((2 * 2.5 + 3 * 3.5) / np.hypot(2, 3) / np.hypot(2.5, 3.5))
    np.save(tmp_path / "x.npy", np.float64([[1, 0, 0]]))
    assert "'x' has the wrong element type" in refusal("compare", first, second, "--inputs", tmp_path)
