"""What a back end needs beyond single rewrites: meanings, phases, tables of tensors, local functions and `test`."""

import json
import struct
import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import ROOT, assert_close, assert_equivalent, attempt, load, operators, oracle, refusal, report, reweave

SWISH = """
extern op Swishy in "npu" (x, gain?, beta: float = 1.0) where beta > 0 = (gain ?? 1) * x * Sigmoid(x * beta);
rule fuse [rounding]: x * Sigmoid(x) => Swishy(x);
"""


def model(folder, text, opset=18, domains=""):
    path = folder / "in.onnx"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}{domains}]>\n{text}'), path)
    return path


def rules(folder, text):
    (folder / "my.rules").write_text(text)
    return folder / "my.rules"


def test_meaning_serves_every_command(tmp_path):
    source = model(tmp_path, "g (float[2,3] x) => (float[2,3] y) { s = Sigmoid (x) m = Mul (x, s) y = Neg (m) }")
    out, file = tmp_path / "out.onnx", rules(tmp_path, SWISH)
    reweave("optimize", source, "-o", out, "-r", file, "--check")
    assert operators(load(out)) == ["Swishy", "Neg"]
    assert not load(out).functions
    assert "Swishy" in refusal("run", out)
    for path, folder in (source, "want"), (out, "got"):
        reweave("run", path, "-r", file, "--outputs", tmp_path / folder)
    assert_close(*([np.load(tmp_path / folder / "output_0.npy")] for folder in ("got", "want")))
    reweave("compare", source, out, "-r", file)
    assert report("plan", out, "-r", file)["deferred"] == []
    assert report("verify", file)["rules"][0]["verdict"] == "tested"


def test_wrong_meaning_is_found(tmp_path):
    source = model(tmp_path, "g (float[2,3] x) => (float[2,3] y) { s = Sigmoid (x) y = Mul (x, s) }")
    file = rules(tmp_path, SWISH.replace("Swishy(x)", "Swishy(x, beta = 2)"))
    assert "check failed" in refusal("optimize", source, "-o", tmp_path / "out.onnx", "-r", file, "--check")
    assert "refuted" in attempt("verify", file).stdout
    file = rules(tmp_path, SWISH.replace("Swishy(x)", "Swishy(x, beta = -1)"))
    assert "beta > 0" in report("optimize", source, "-o", tmp_path / "out.onnx", "-r", file)["blocked"]["fuse"]


@pytest.mark.parametrize(("least", "written"), [("", [True]), ("outputs >= 2", [True, True])])
def test_new_node_has_the_outputs_that_are_read(tmp_path, least, written):
    source = model(tmp_path, "g (float[2] x) => (float[2] y) { y = Relu (x) }")
    text = f'extern op Three in "npu" (x) {least} = Relu(x), -x, _; rule r: Relu(x) => Three(x);'
    reweave("optimize", source, "-o", tmp_path / "out.onnx", "-r", rules(tmp_path, text))
    assert [bool(name) for name in load(tmp_path / "out.onnx").graph.node[0].output] == written


def test_lowering_and_copies_are_not_undone(tmp_path):
    text = "g (float[2] x) => (float[2] y, float[2] z) { g = Gelu (x) y = Abs (g) z = Neg (g) }"
    source, out = model(tmp_path, text, 20), tmp_path / "out.onnx"
    lower = "phase lower { rule erf [rounding]: Gelu(x) => 0.5 * x * (1 + Erf(x / 1.4142135623730951)); }"
    copy = "rule own [once, copies]: r @ Unary(g @ Gelu(x)) where g.uses > 1 => r.op(Gelu(x));"
    for text, op, count in (lower, "Erf", 1), (copy, "Gelu", 2):
        reweave("optimize", source, "-o", out, "-r", rules(tmp_path, text))
        assert operators(load(out)).count(op) == count
        assert_equivalent(load(source), load(out))


def save_safetensors(path, **tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in tensors.items():
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


SAVERS = {
    "t.safetensors": save_safetensors,
    "t.npz": np.savez,
    "packed.NPZ": lambda path, **t: np.savez_compressed(path.open("wb"), **t),
}
LORA = """param lora: table;
rule merge [lossy, once]: MatMul(x, w: const) => MatMul(x, w + MatMul(lora[w.name + ".a"], lora[w.name + ".b"]));
"""


@pytest.mark.parametrize("name", SAVERS)
def test_table_of_tensors(tmp_path, name):
    generator = np.random.default_rng(0)
    w, a, b = (generator.standard_normal(shape, np.float32) for shape in [(256, 256), (256, 2), (2, 256)])
    source = model(tmp_path, "g (float[3,256] x) => (float[3,256] y) { y = MatMul (x, w) }")
    before = load(source)
    before.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    onnx.save(before, source)
    table = tmp_path / name
    SAVERS[name](table, **{"w.a": a, "w.b": np.asfortranarray(b)})
    arguments = "optimize", source, "-o", tmp_path / "out.onnx", "-r", rules(tmp_path, LORA), "--numerics", "lossy"
    reweave(*arguments, "--param", f"lora={table}")
    (merged,) = load(tmp_path / "out.onnx").graph.initializer
    assert_close([onnx.numpy_helper.to_array(merged)], [w + a @ b])

    whole = table.read_bytes()
    for damaged in b"", whole[:5], whole[:-40], whole[:20] + b"\xff" * 90 + whole[110:], b"version https://git-lfs":
        table.write_bytes(damaged)
        assert name in refusal(*arguments, "--param", f"lora={table}")


def test_tables_as_users_save_them(tmp_path):
    source, out = model(tmp_path, "g (float[2] x) => (float[2] y) { y = Relu (x) }"), tmp_path / "out.onnx"
    file = rules(tmp_path, 'param t: table; rule add [lossy]: Relu(x) => x + t["w"];')
    arguments = "optimize", source, "-o", out, "-r", file, "--numerics", "lossy", "--param"
    np.savez(tmp_path / "t.npz", w=np.array([1, 2], ">f4"), note="rank 2", settings={"rank": 2})
    with zipfile.ZipFile(tmp_path / "t.npz", "a") as archive:
        archive.writestr("__MACOSX/._w.npy", bytes(20))
    reweave(*arguments, f"t={tmp_path / 't.npz'}")
    assert onnx.numpy_helper.to_array(load(out).graph.initializer[0]).tolist() == [1, 2]

    np.savez(tmp_path / "complex.npz", w=np.complex64([1, 2]))
    save_safetensors(tmp_path / "adapter.bin", w=np.float32([1, 2]))
    (tmp_path / "pointer.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    for name, cause in ("complex.npz", "array 'w'"), ("adapter.bin", ".safetensors"), ("pointer.safetensors", "LFS"):
        assert cause in refusal(*arguments, f"t={tmp_path / name}")


BLOCK = """<domain: "local", opset_import: ["" : 18]> Block <order> (a, k) => (b) {
  t = Transpose <perm = [1, 0]> (a)
  u = Transpose <perm = [1, 0]> (t)
  sizes = Constant <value_ints = [2, -1]> ()
  r = Reshape (u, sizes)
  m = Mul (r, k)
  i = Identity (m)
  b = Transpose <perm: ints = @order> (i)
}"""


@pytest.mark.parametrize(("second", "left"), [("2,4", ["Mul", "Transpose"]), ("4,2", ["Reshape", "Mul", "Transpose"])])
def test_rules_inside_a_function_hold_for_every_call(tmp_path, second, left):
    text = f"""g (float[2,4] x, float[{second}] w) => (float[?,?] y, float[?,?] z)
        <float one = {{1}}, float two = {{2}}> {{
        y = local.Block <order = [0, 1]> (x, one)  z = local.Block <order = [1, 0]> (w, two) }}\n{BLOCK}"""
    source, out = model(tmp_path, text, domains=', "local" : 1'), tmp_path / "out.onnx"
    reweave("optimize", source, "-o", out)
    assert [node.op_type for node in load(out).functions[0].node if node.op_type != "Constant"] == left
    assert_equivalent(load(source), load(out))
    reweave("optimize", source, "-o", out, "--inline-functions")
    assert not load(out).functions
    assert operators(load(out)).count("Mul") == 1
    assert_equivalent(load(source), load(out))


@pytest.mark.parametrize("numbers", [[3, -1], [2**63 - 5, 1 - 2**62]])
def test_a_function_before_opset_9_gets_constants_that_are_no_floats(tmp_path, numbers):
    text = """g (int64[2] x) => (int64[2] y) { y = local.Block (x) }
        <domain: "local", opset_import: ["" : 8]> Block (a) => (b) { n = Neg (a) b = Abs (n) }"""
    source, out = model(tmp_path, text, 8, ', "local" : 1'), tmp_path / "out.onnx"
    file = rules(tmp_path, f"rule shift [lossy]: Abs(Neg(x)) => x + i64({numbers});")
    assert report("optimize", source, "-o", out, "-r", file, "--numerics", "lossy")["fired"] == {"shift": 1}
    onnx.checker.check_model(load(out), full_check=True)
    assert oracle(load(out), {"x": np.int64([0, 0])})[0].tolist() == numbers


def test_partitioning_twice_changes_nothing(tmp_path):
    source = model(tmp_path, "g (float[2] x) => (float[2] y) { a = Tanh (x) y = Relu (a) }")
    file = rules(tmp_path, 'rule offload: region(Tanh | Relu) => outline("npu", "Part");')
    assert report("optimize", source, "-o", source, "-r", file)["fired"] == {"offload": 1}
    done = report("optimize", source, "-o", source, "-r", file)
    assert (done["fired"], done["blocked"]) == ({}, {})


def test_why_of_the_new_forms(tmp_path):
    source = model(
        tmp_path, "g (float[2] x) => (float[1] y) { a = Neg (x) b = Relu (a) y, z = Split <num_outputs = 2> (b) }"
    )
    text = """pattern Fresh = Relu(!Neg); pattern Single = (_, _, _) @ Split(..);
        rule big: r @ region(Neg | Relu) where len(nodes(r)) > 2 => outline("npu", "Part");"""
    why = {value: report("match", source, "-r", rules(tmp_path, text), "--why", value)["why"] for value in "aby"}
    assert "`!Neg` fails at 'a'" in why["b"]["Fresh"]
    assert "it has 2, and 1 is read" in why["y"]["Single"]
    assert "len(nodes(r)) > 2` is false" in why["a"]["big"]


TESTED = """
law commutative Mul;
rule twice: Relu(r @ Relu(_)) => r;
rule scale [rounding]: MatMul(x, w: const) * k: scalar => MatMul(x, w * k);
rule narrow: Neg(Neg(x: f16)) => x;
test once: Relu(Relu(x: f32[n, 2])) => Relu(x);
test folded: 3 * MatMul(x: f32[2, 3], w: const f32[3, 4]) => MatMul(x, w + w + w);
test exactly [exact]: MatMul(x: f32[2, 3], w: const f32[3, 4]) * 3 => MatMul(x, w) * 3;
test spelt: Softmax(x: f32[2, 3], axis = 1), Relu(Relu(x)) => Softmax(x), Relu(x);
"""


@pytest.mark.parametrize("form", ["automaton", "core"])
def test_tests_pass(tmp_path, form):
    reweave("compile", rules(tmp_path, TESTED), "--emit", form, "-o", tmp_path / "compiled")
    assert reweave("test", tmp_path / "my.rules", tmp_path / "compiled") == "8 passed, 0 failed\n"


@pytest.mark.parametrize(
    ("test", "words"),
    [
        ("Neg(Neg(x: f32[2])) => x", ["expected: x\n", "actual:   Neg(Neg(x))", "narrow is nearest", "f32[2]"]),
        ("MatMul(x: f32[2, 3], w: const f32[3, 4]) * 3 => MatMul(x, w * 2)", ["fired: scale"]),
        ("Softmax(x: f32[2, 3], axis = 0) => Softmax(x)", ["Softmax(x, axis = 0)"]),
        ("Sub(x: f32[2], y: f32[2]) => y - x", ["expected: Sub(y, x)"]),
        ("MatMul(x: f32[2, 3], x) => x", ["the left side cannot be built"]),
    ],
)
def test_failure_is_shown(tmp_path, test, words):
    done = attempt("test", rules(tmp_path, f"{TESTED}test bad: {test};"))
    assert done.returncode == 1
    assert all(word in done.stdout for word in ["my.rules:10: bad failed", "4 passed, 1 failed", *words]), done.stdout


def test_example_back_end(tmp_path):
    folder, out = ROOT / "examples/npu", tmp_path / "out.onnx"
    assert reweave("test", folder / "npu.rules").endswith(" passed, 0 failed\n")
    reweave("verify", folder / "npu.rules", "--instances", 20)
    reweave("optimize", folder / "model.onnxtxt", "-o", out, "-r", folder / "npu.rules", "--check")
    assert operators(load(out)) == ["Part", "Softmax"]
    inside = [node.op_type for node in load(out).functions[0].node if node.op_type != "Constant"]
    assert inside.count("Conv") == 4
    assert set(inside) <= {"Conv", "Add", "Mul", "Clip", "GlobalAveragePool", "Reshape", "Flatten"}
