"""Files as exporters, caches and other tools leave them, and saves that harm nothing."""

import os
import signal
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import REWEAVE, assert_close, assert_equivalent, load, oracle, random_feeds, refusal, report, reweave
from onnx import TensorProto, helper, numpy_helper
from test_files import copy, parse, round_trip, saved, weighty


def run(model, folder, feeds, *flags):
    for name, value in feeds.items():
        np.save(folder / f"{name}.npy", value)
    reweave("run", saved(model, folder / "in.onnx"), "--inputs", folder, "--outputs", folder / "out", *flags)
    return [np.load(folder / "out" / f"output_{i}.npy") for i in range(len(model.graph.output))]


def assert_taken(model, folder, seeds=(0,)):
    """It is copied, moved to a newer opset and run, each with the results of ONNX Runtime."""
    for flags in ((), ("--opset", 21)):
        assert_equivalent(model, round_trip(model, folder, *flags), seeds)
    for seed in seeds:
        feeds = random_feeds(model, seed)
        assert_close(run(model, folder, feeds), oracle(model, feeds))


WEIGHTS = "<float[2,2,2] w = {1, 2, 3, 4, 5, 6, 7, 8}, float[2] b = {0.5, -1}>"


@pytest.mark.parametrize("pads", ["0, -1", "-1, 0", "-2, 1"])
@pytest.mark.parametrize(
    "node",
    [
        "ConvTranspose <strides = [2], pads = [{}]> (x, w, b)",
        "Conv <pads = [{}]> (x, w, b)",
        "MaxPool <kernel_shape = [2], pads = [{}]> (x)",
        "AveragePool <kernel_shape = [2], pads = [{}]> (x)",
    ],
    ids=lambda node: node.split()[0],
)
def test_negative_pads(node, pads, tmp_path):
    assert_taken(parse(f"g (float[1,2,5] x) => (float[1,2,n] y) {WEIGHTS} {{ y = {node.format(pads)} }}", 13), tmp_path)


CENTRES = 'Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn", nearest_mode = "{}">'
SCALES = "<float[0] none = {}, float[3] s = {1, 0.6, 2.5}, int64[3] size = {2, 3, 7}>"


@pytest.mark.parametrize(
    ("opset", "rest"),
    [
        (10, f"{SCALES} {{ y = Resize (x, s) }}"),
        (11, f"{SCALES} {{ y = {CENTRES.format('floor')} (x, none, s) }}"),
        (12, f"{SCALES} {{ y = {CENTRES.format('round_prefer_floor')} (x, none, none, size) }}"),
        (
            7,
            """{ m = ReduceMean <axes = [0], keepdims = 0> (x) v = Abs (m)
                 y = BatchNormalization <spatial = 0> (x, m, v, m, v) }""",
        ),
    ],
    ids=["nearest shrinks", "centres", "centres and sizes", "statistics for each place"],
)
def test_old_forms_run(opset, rest, tmp_path):
    assert_taken(parse(f"g (float[2,7,3] x) => (float[a,b,c] y) {rest}", opset), tmp_path)


def test_a_scan_of_opset_8_runs_each_sample(tmp_path):
    text = """g (float[2,3] s, float[2,4,3] x, float[3] k) => (float[2,3] total, float[2,4,3] y) {
        total, y = Scan ("", s, x) <num_scan_inputs = 1, directions = [1],
            body = step (float[3] sum, float[3] item) => (float[3] next, float[3] out)
            { scaled = Mul (sum, k) next = Add (scaled, item) out = Neg (next) }> }"""
    assert_taken(parse(text, 8), tmp_path)


def test_a_function_that_has_no_newer_form_is_inlined(tmp_path):
    text = """g (float[2,3] x) => (float[2,1] y, float[1,3] z)
        { y = local.Outer <on = [1]> (x) z = local.Outer <on = [0]> (x) }
        <domain: "local", opset_import: ["" : 17]> Mean <along> (a) => (b) { b = ReduceMean <axes: ints = @along> (a) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Outer <on> (a) => (b) { m = local.Mean <along: ints = @on> (a) b = Neg (m) }"""
    assert_taken(parse(text, 17, imports=', "local" : 1'), tmp_path)


def test_a_branch_as_the_attribute_of_a_function(tmp_path):
    text = """g (float[3] p, float[3] q, bool k) => (float[3] y, float[3] z) {
          y = local.Pick <yes = a () => (float[3] u) { u = Sub (q, p) }> (p, k)
          z = local.Again <first = a () => (float[3] u) { u = Mul (y, q) }> (q, k) }
        <domain: "local", opset_import: ["" : 18]>
        Pick <yes> (x, c) => (r)
        { r = If (c) <then_branch: graph = @yes, else_branch = b () => (float[3] v) { v = Neg (x) }> }
        <domain: "local", opset_import: ["" : 18, "local" : 1]>
        Again <first> (x, c) => (r) { e = Exp (x) r = local.Pick <yes: graph = @first> (e, c) }"""
    model = parse(text, imports=', "local" : 1')
    after = round_trip(model, tmp_path)
    onnx.checker.check_model(after, full_check=True)
    p, q = np.float32([1, 2, 3]), np.float32([0.5, -1, 2])
    for taken, expected in ((True, [q - p, (q - p) * q]), (False, [-p, -np.exp(q)])):
        feeds = {"p": p, "q": q, "k": np.array(taken)}
        assert_close(oracle(after, feeds), expected)
        assert_close(run(model, tmp_path, feeds), expected)


def test_a_body_of_ir_version_3_lists_its_constants(tmp_path):
    text = """g (float[2] x, bool c) => (float[2] y) { y = If (c) <
        then_branch = yes (float[2] w = {1.0, 2.0}) => (float[2] u) { u = Add (x, w) },
        else_branch = no () => (float[2] v) { v = Neg (x) }> }"""
    assert_taken(parse(text, opset=8, ir_version=3), tmp_path, seeds=range(3))


def sparse(indices):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32([5, -7]), "w"), numpy_helper.from_array(np.int64(indices)), [2, 3]
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize("role", ["constant", "default", "node"])
def test_a_sparse_tensor_is_a_constant_that_stays_sparse(role, indices, tmp_path):
    model = parse("g (float[1,2] x) => (float[1,3] y) { y = MatMul (x, w) }")
    if role == "node":
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse(indices)))
    else:
        model.graph.sparse_initializer.append(sparse(indices))
    if role == "default":
        model.graph.input.append(helper.make_tensor_value_info("w", TensorProto.FLOAT, [2, 3]))
    feeds, expected = {"x": np.float32([[1, 2]])}, [np.float32([[0, 5, -14]])]
    assert_close(run(model, tmp_path, feeds), expected)
    after = round_trip(model, tmp_path)
    assert not after.graph.initializer
    assert len(after.graph.sparse_initializer) == len(model.graph.sparse_initializer)
    assert_close(oracle(after, feeds), expected)


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 2]], [1, 2, 3]])
def test_a_sparse_tensor_with_bad_indices_is_refused(indices, tmp_path):
    model = parse("g (float[1,2] x) => (float[1,3] y) { y = MatMul (x, w) }")
    model.graph.sparse_initializer.append(sparse(indices))
    assert "the sparse tensor 'w'" in refusal("info", saved(model, tmp_path / "m.onnx"))


def test_numbered_inputs_go_by_their_names(tmp_path):
    path = saved(parse("g (float[1] a, float[1] b) => (float[1] y) { y = Sub (a, b) }"), tmp_path / "m.onnx")
    flags = ("run", path, "--inputs", tmp_path, "--outputs", tmp_path, "--engine", "reference")
    for names, expected in ((("b", "a"), 4), (("", "other"), -4), (("b", ""), None)):
        for i, (name, value) in enumerate(zip(names, (1, 5), strict=True)):
            onnx.save_tensor(numpy_helper.from_array(np.float32([value]), name), tmp_path / f"input_{i}.pb")
        if expected is None:
            assert "both for the input 'b'" in refusal(*flags)
        else:
            reweave(*flags)
            assert np.load(tmp_path / "output_0.npy") == expected


def external(path, location=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(weighty(), path, save_as_external_data=True, location=location or path.name + ".data")
    return path


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.data", "x.npy"])
def test_a_git_lfs_pointer_is_called_that(name, tmp_path):
    path = external(tmp_path / "m.onnx")
    (tmp_path / name).write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 4682\n")
    assert f"{name}' is a Git LFS pointer" in refusal("run", path, "--inputs", tmp_path)


def test_links_into_a_store_are_followed(tmp_path):
    path = external(tmp_path / "snapshot" / "m.onnx")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(sorted(path.parent.iterdir())):
        file.rename(tmp_path / "blobs" / str(number))
        file.symlink_to(f"../blobs/{number}")
    assert_equivalent(weighty(), copy(path, tmp_path / "out.onnx"))

    (tmp_path / "current.onnx").symlink_to(external(tmp_path / "store" / "v1.onnx"))
    assert report("info", tmp_path / "current.onnx")["external_data"]


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def test_a_save_that_would_harm_a_model_is_refused(tmp_path):
    source, other = external(tmp_path / "in.onnx"), external(tmp_path / "store" / "v1.onnx", "weights")
    (tmp_path / "current.onnx").symlink_to(other)
    before = contents(tmp_path)
    assert "link into another folder" in refusal("edit", source, "-o", tmp_path / "current.onnx")
    for data in ("in.onnx.data", "store/weights"):
        assert "is the external data of" in refusal("edit", source, "-o", tmp_path / data)
    assert contents(tmp_path) == before


def test_data_that_a_neighbour_reads_stays_and_no_other(tmp_path):
    source, out = external(tmp_path / "in" / "m.onnx"), external(tmp_path / "out" / "m.onnx")
    backup = out.with_name("backup.onnx")
    backup.write_bytes(out.read_bytes())
    data = out.with_name("m.onnx.data").read_bytes()
    for _ in range(4):
        assert_equivalent(weighty(), copy(source, out))
        assert len(os.listdir(out.parent)) == 4
    assert out.with_name("m.onnx.data").read_bytes() == data
    copy(saved(weighty(), tmp_path / "whole.onnx"), out)
    assert sorted(os.listdir(out.parent)) == ["backup.onnx", "m.onnx", "m.onnx.data"]


def test_a_link_beside_its_target_is_saved_through(tmp_path):
    source, target = external(tmp_path / "in" / "m.onnx"), external(tmp_path / "out" / "v1.onnx")
    link = target.with_name("current.onnx")
    link.symlink_to(target.name)
    assert_equivalent(weighty(), copy(source, link))
    assert load(target) == load(link)
    assert sorted(os.listdir(link.parent)) == ["current.onnx", "v1.onnx", "v1.onnx.data"]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_save_leaves_no_litter(sent, tmp_path):
    model = parse("g (float[1] x) => (float[n] y) { y = Add (x, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones(16 << 20, "f4"), "w"))
    source, folder = saved(model, tmp_path / "in.onnx"), tmp_path / "out"
    folder.mkdir()
    with subprocess.Popen(
        [REWEAVE, "edit", source, "-o", folder / "m.onnx"], preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL)
    ) as child:
        while child.poll() is None and not os.listdir(folder):
            pass
        child.send_signal(sent)
    assert child.returncode in (0, -sent)
    assert os.listdir(folder) in ([], ["m.onnx"])


FLOAT8 = {17: "float8_e4m3fn", 18: "float8_e4m3fnuz", 19: "float8_e5m2", 20: "float8_e5m2fnuz"}


@pytest.mark.parametrize("engine", ["reference", "jit"])
@pytest.mark.parametrize("to", FLOAT8)
def test_casts_to_8_bit_floats(to, engine, tmp_path):
    kind = getattr(ml_dtypes, FLOAT8[to])
    every = np.arange(256, dtype="u1").view(kind).astype("f4")
    finite = np.unique(every[np.isfinite(every)])
    ties = np.append((finite[1:] + finite[:-1]) / 2, finite[-1] + (finite[-1] - finite[-2]) / 2)
    x = np.concatenate([every, ties, ties * 1.01, ties * 0.99, [1e9, -np.inf, -1e-20]], dtype="f4")
    text = f"""g (float[n] x) => (float[n] y, float[n] z, float[n] w) <float s = {{0.5}}> {{
        a = Cast <to = {to}, saturate = 0> (x) y = Cast <to = 1> (a) b = Cast <to = {to}> (x) z = Cast <to = 1> (b)
        q = QuantizeLinear <output_dtype = {to}> (x, s) w = DequantizeLinear (q, s) }}"""

    def saturated(values):
        return np.clip(values, finite[0], finite[-1]).astype(kind).astype("f4")

    results = run(parse(text, 21, 10), tmp_path, {"x": x}, "--engine", engine)
    for got, want in zip(results, [x.astype(kind).astype("f4"), saturated(x), saturated(x * 2) / 2], strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(("name", "kind"), [("float16", "f2"), ("float", "f4"), ("double", "f8")])
def test_a_clip_without_a_bound_is_finite(name, kind, tmp_path):
    model = parse(f"g ({name}[3] x, {name} b) => ({name}[3] y, {name}[3] z) {{ y = Clip (x, b) z = Clip (x, , b) }}")
    feeds, top = {"x": np.array([np.inf, -np.inf, np.nan], kind), "b": np.array(1, kind)}, np.finfo(kind).max
    np.testing.assert_array_equal(
        run(model, tmp_path, feeds, "--engine", "reference"), [[top, 1, np.nan], [1, -top, np.nan]]
    )


@pytest.mark.parametrize("engine", ["reference", "jit"])
def test_celu_with_a_negative_alpha(engine, tmp_path):
    model = parse("g (float[8] x) => (float[8] y) { y = Celu <alpha = -2.0> (x) }")
    feeds = random_feeds(model)
    assert_close(run(model, tmp_path, feeds, "--engine", engine), oracle(model, feeds))


def test_seeded_noise_moves_on_in_nested_loops(tmp_path):
    model = parse("""g (float[1] x) => (float[3,2,1] y) <int64 outer = {3}, int64 inner = {2}> {
        y = Loop (outer, "") <body = a (int64 i, bool go) => (bool on, float[2,1] row) { on = Identity (go)
            row = Loop (inner, "") <body = b (int64 j, bool more) => (bool still, float[1] draw)
                { still = Identity (more) draw = RandomUniformLike <seed = 1.0> (x) }> }> }""")
    first, second = (run(model, tmp_path, random_feeds(model), "--engine", "reference")[0] for _ in range(2))
    assert len(np.unique(first)) == 6
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("engine", ["jit", "reference"])
def test_attention_takes_an_input_with_no_tokens(engine, tmp_path):
    text = "g (float[2,4,s,d] q, float[2,2,s,d] k) => (float[2,4,s,d] y) { y = Attention <softcap = 9.0> (q, k, k) }"
    feeds = {"q": np.ones((2, 4, 0, 3), np.float32), "k": np.ones((2, 2, 0, 3), np.float32)}
    assert run(parse(text, 23), tmp_path, feeds, "--engine", engine)[0].shape == (2, 4, 0, 3)
