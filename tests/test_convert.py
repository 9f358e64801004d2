"""`convert` of layout and padding, its flags, and `audit`, with ONNX Runtime as the oracle."""

import numpy as np
import onnx
import onnx.parser
import pytest
from conversions import assert_similar, build
from harness import assert_close, assert_equivalent, attempt, operators, oracle, random_feeds, refusal, report, reweave

pytest_plugins = ["conversions"]


def test_padding_is_carried_through(convert, cnn):
    padded = convert(cnn, "--pad-channels", "8")
    assert operators(padded) == ["Pad", *operators(cnn), "Slice"]
    assert_equivalent(cnn, padded)


@pytest.mark.parametrize(
    ("body", "slices"),
    [
        ("b = Sigmoid(a) c = Mul(a, b)", 1),
        ("b = Abs(a) l = Log(b) c = Reciprocal(l)", 1),
        ("b = Tanh(a) c = Div(k, b)", 1),
        ("b = Relu(a) c = BatchNormalization(b, u, u, u, u)", 1),
        ("b = ReduceMean<axes = [2, 3]>(a) c = Sub(a, b)", 1),
        ("c = Softmax<axis = 3>(a)", 1),
        ("c = Softmax<axis = 1>(a)", 2),
        ("b = ReduceMean<axes = [1]>(a) c = Sub(a, b)", 3),
        ("c = Add(a, x)", 2),
    ],
)
def test_padding_changes_nothing(convert, body, slices):
    text = f"(float[n, 5, 3, 3] x) => (float[n, 5, 3, 3] y) {{ a = Conv(x, w) {body} y = Conv(c, w) }}"
    model = build(text, w=(5, 5, 1, 1), k=(5, 1, 1), u=np.arange(1, 6))
    padded = convert(model, "--pad-channels", "8")
    assert operators(padded).count("Slice") <= slices
    assert_equivalent(model, padded)


def test_padding_does_not_read_past_the_models_own_slice(convert, samples):
    model = build(
        """(float[8, 8] x) => (float[8, 8] y) <int64[1] zero = {0}, int64[1] five = {5}, int64[1] one = {1}> {
            a = Slice(x, zero, five, one) y = MatMul(a, w) }""",
        w=(5, 8),
    )
    feeds = random_feeds(model)
    feeds["x"][:, 5:] = np.nan
    assert_close(oracle(convert(model, "--pad-channels", "8"), feeds), oracle(model, feeds))


@pytest.mark.parametrize(
    "text",
    [
        "(float[3, 5] x) => (float[3, 3] y) { a = MatMul(x, w) b = Transpose(a) y = MatMul(a, b) }",
        "(float[5, 5] x) => (float[5, 5] y) { a = MatMul(x, w) b = Exp(a) y = MatMul(a, b) }",
        "(float[5, 3] x) => (float[3, 5] y) { y = Gemm<transA = 1, transB = 1, alpha = 2.0>(x, w, c) }",
        "(float[1, 5, 4] x) => (float[1, 3, 8] y) { y = ConvTranspose<strides = [2]>(x, t) }",
    ],
)
def test_padded_products_are_ready(convert, tmp_path, text):
    model = build(text, w=(5, 5), c=(3, 1), t=(5, 3, 2))
    assert_equivalent(model, convert(model, "--pad-channels", "8"))
    misses = [miss["fix"] for node in report("audit", tmp_path / "out.onnx")["nodes"] for miss in node["misses"]]
    assert set(misses) == {"--fp16"}


def test_a_cache_of_three_heads_is_no_image(tmp_path):
    (tmp_path / "m.onnxtxt").write_text("""<ir_version: 8, opset_import: ["" : 18]>
        g (float[1, 3, n, 8] past, float[1, 3, 1, 8] new) => (float[1, 3, m, 8] y) {
            y = Concat<axis = 2>(past, new)
        }""")
    assert "image input" in refusal("convert", tmp_path / "m.onnxtxt", "-o", tmp_path / "out.onnx", "--nhwc-inputs")


def test_nhwc_sinks_the_transpose(convert):
    model = build(
        """(uint8[n, 3, 4, 6] x, float[n, 1, 4, 6] mask) => (float[n, 2, 4, 6] y) {
            a = Cast<to = 1>(x) b = Sub(a, mean) c = Relu(b) d = Conv(c, w) y = Add(d, mask) }""",
        mean=(3, 1, 1),
        w=(2, 3, 1, 1),
    )
    moved = convert(model, "--nhwc-inputs")
    assert convert.report["channels_last"] == ["x"]
    assert operators(moved).count("Transpose") == 1
    feeds = random_feeds(model)
    assert_close(oracle(moved, feeds | {"x": feeds["x"].transpose(0, 2, 3, 1)}), oracle(model, feeds))


def test_audit_names_flags_that_work(convert, cnn, tmp_path, samples):
    onnx.save(cnn, tmp_path / "cnn.onnx")
    before = report("audit", tmp_path / "cnn.onnx")
    assert before["ready_share"] == 0
    fixes = {miss["fix"] for node in before["nodes"] for miss in node["misses"]}
    assert fixes == {"--fp16", "--pad-channels 8", "--fix-strides"}
    assert_similar(cnn, convert(cnn, *" ".join(fixes).split()), 0.9999)
    after = report("audit", tmp_path / "out.onnx")
    assert [node["ready"] for node in after["nodes"]] == [True] * 5
    assert 0.9 < after["ready_share"] < 1

    convert(cnn, "--int8", "--calibrate", samples(random_feeds(cnn)), "--pad-channels", "8", "--nhwc-inputs")
    first = report("audit", tmp_path / "out.onnx")["nodes"][0]
    assert (first["type"], {miss["fix"] for miss in first["misses"]}) == ("i8", {"--pad-channels 16"})


@pytest.mark.parametrize(
    ("operand", "size", "kind", "ready"),
    [
        ("Cast <to = 16> (x)", 8, "bf16", True),
        ("Cast <to = 16> (x)", 12, "bf16", False),
        ("DequantizeLinear (q, s)", 16, "f8e5m2", True),
        ("DequantizeLinear (q, s)", 8, "f8e5m2", False),
    ],
)
def test_audit_knows_narrow_floats(operand, size, kind, ready, tmp_path):
    (tmp_path / "m.onnxtxt").write_text(f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[{size},{size}] x, float s) => (float[{size},{size}] y)
        {{ q = QuantizeLinear <output_dtype = 19> (x, s) a = {operand} p = MatMul (a, a) y = Cast <to = 1> (p) }}""")
    (node,) = report("audit", tmp_path / "m.onnxtxt")["nodes"]
    assert (node["type"], node["ready"]) == (kind, ready)


def test_refusals(tmp_path, samples):
    onnx.save(build("(float[2, 3] x) => (float[2, 3] y) { y = MatMul(x, w) }", w=(3, 3)), tmp_path / "in.onnx")
    command = ["convert", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx"]
    good = np.ones((2, 3), np.float32)
    folder = samples({"x": good}, {"x": good.T}, {"z": good}, {"x": good * np.nan}, {})
    for name, words in [
        ("", "shape"),
        ("2", "'x' is missing"),
        ("3", "not finite"),
        ("4", "no samples"),
        ("5", "read"),
    ]:
        assert words in refusal(*command, "--int8", "--calibrate", folder / name)
    assert "'Cnov'" in refusal(*command, "--fp16", "--keep", "Cnov")
    assert "image input" in refusal(*command, "--nhwc-inputs")
    for flags in ["", "--int8", "--pad-channels 0", "--fp16 --symmetric", "--dynamic --fp16", "--int4 --block 48"]:
        assert attempt(*command, *flags.split()).returncode == 2
    assert not (tmp_path / "out.onnx").exists()


def test_rules_opset_and_gates(convert, tmp_path):
    model = build("(float[2, 4] x) => (float[2, 4] y) { a = MatMul(x, w) b = Gelu(a) y = Softsign(b) }", 20, w=(4, 4))
    (tmp_path / "own.rules").write_text("rule plain [rounding]: Softsign(x) => x / (1 + Abs(x));")
    flags = ["--fp16", "--opset", 13, "-r", tmp_path / "own.rules", "--forbid", "Softsign"]
    half = convert(model, *flags, "--min-cosine", 0.999)
    assert (half.opset_import[0].version, convert.report["fired"]) == (13, {"plain": 1})
    assert_similar(model, half, 0.9999)
    command = ["convert", tmp_path / "in.onnx", "-o", tmp_path / "bad.onnx", *flags]
    assert "--forbid Softsign" in refusal(*command, "--skip", "plain")
    assert "--rtol" in refusal(*command, "--rtol", 1e-9, "--atol", 0)
    assert "'plian'" in refusal(*command, "--skip", "plian")
    assert not (tmp_path / "bad.onnx").exists()


def test_both_sides_of_a_check_draw_the_same_noise(convert, tmp_path):
    text = """(float[4, 8] x) => (float[4, 8] y) {
        a = RandomNormalLike(x) b = RandomUniformLike(x) c = Identity(x) d = Sum(a, c) e = Sub(d, b)
        y = MatMul(e, w) }"""
    convert(build(text, w=(8, 8)), "--fp16", "--min-cosine", 0.9999)
    assert not any(a.name == "seed" for node in onnx.load(tmp_path / "out.onnx").graph.node for a in node.attribute)
    reweave("compare", tmp_path / "in.onnx", tmp_path / "in.onnx")
    reweave("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--check")
    onnx.save(build(text.replace("Sub(d, b)", "Sub(d, a)"), w=(8, 8)), tmp_path / "other.onnx")
    refusal("compare", tmp_path / "in.onnx", tmp_path / "other.onnx")


def test_a_check_copes_with_a_length_that_moves(convert, tmp_path):
    text = """(float[1, 16] x) => (float[n] y) {
        d = MatMul(x, w) a = Abs(d) s = ReduceSum<keepdims = 0>(a) frames = Ceil(s) y = Range(zero, frames, one) }"""
    convert(
        build(text, w=100 * np.random.default_rng(0).standard_normal((16, 16)), zero=0, one=1), "--int8", "--dynamic"
    )
    (output,) = convert.report["check"]["outputs"]
    assert " against " in output["resized"]
    assert 0.9 < output["cosine"] < 1
    refusal("compare", tmp_path / "in.onnx", tmp_path / "out.onnx")
    reweave("compare", tmp_path / "in.onnx", tmp_path / "out.onnx", "--min-cosine", 0.9)
