"""`convert --int8`, `--int4` and `--embeddings`, and finding the layers that they spoil."""

import json

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from conversions import CNN, CNN_WEIGHTS, assert_similar, build, cosine, runtime
from harness import assert_close, attempt, operators, oracle, random_feeds
from onnx import TensorProto, numpy_helper

pytest_plugins = ["conversions"]


@pytest.mark.parametrize(("opset", "flags"), [(11, []), (17, ["--pad-channels", "16"]), (17, ["--fp16"])])
def test_int8_is_fused_by_onnx_runtime(convert, samples, tmp_path, opset, flags):
    model = build(CNN, opset, **CNN_WEIGHTS)
    small = convert(model, "--int8", "--calibrate", samples(random_feeds(model, 0), random_feeds(model, 1)), *flags)
    assert small.opset_import[0].version == max(opset, 13)
    assert any("opset" in note for note in convert.report["notes"]) == (opset < 13)
    assert_similar(model, small, 0.995)
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    ort.InferenceSession(small.SerializeToString(), options)
    fused = operators(onnx.load(tmp_path / "fused.onnx"))
    assert fused.count("QLinearConv") == 4
    assert not {"Conv", "Gemm", "Add", "Relu"} & set(fused)


@pytest.mark.parametrize("flags", [[], ["--symmetric"]])
def test_int8_has_a_step_for_each_channel(convert, samples, flags):
    model = build("(float[4, 3] x) => (float[4, 3] y) { y = MatMul(x, w) }", w=np.diag([100, 0.01, 0]))
    feeds = random_feeds(model)
    small = convert(model, "--int8", "--calibrate", samples(feeds) / "0", *flags)
    assert (TensorProto.UINT8 in {weight.data_type for weight in small.graph.initializer}) != bool(flags)
    assert_close(oracle(small, feeds)[0].T, oracle(model, feeds)[0].T, 0.03)


IMAGE = "(float[1, 4, 6, 6] x) => (float[n, c, h, w] y)"


@pytest.mark.parametrize("flags", [[], ["--symmetric"]])
@pytest.mark.parametrize(
    "body",
    [
        "p = AveragePool<kernel_shape = [2, 2], dilations = [1, 1]>(a) y = Conv(p, k)",
        "p = AveragePool<kernel_shape = [2, 2], dilations = [2, 2]>(a) y = Conv(p, k)",
        """p = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1,
            count_include_pad = 1>(a) y = Conv(p, k)""",
        "p = Softmax<axis = 1>(a) y = Conv(p, k)",
        "p = LeakyRelu(a) y = Conv(p, k)",
        "p = MaxPool<kernel_shape = [2, 2], dilations = [2, 2]>(a) y = ConvTranspose<group = 2>(p, k)",
        "p = Abs(a) c = Conv(p, heavy) y = Relu(c)",
        """f = Flatten<axis = 3>(a) g = Gemm<alpha = 3.0>(f, m, b) h = Gemm<beta = 2.0, transB = 1>(g, m, b)
            axes = Constant<value_ints = [0, 1]>() y = Unsqueeze(h, axes)""",
    ],
)
def test_onnx_runtime_computes_what_is_written(convert, samples, body, flags):
    weights = {"k": (4, 4, 1, 1), "heavy": np.ones((4, 4, 3, 3)), "m": (6, 6), "b": np.arange(6)}
    model = build(f"{IMAGE} {{ a = Conv(x, k) {body} }}", 19, **weights)
    feeds = random_feeds(model)
    small = convert(model, "--int8", "--calibrate", samples(feeds), *flags)
    assert_close(runtime(small, feeds), oracle(model, feeds), 0.05)


@pytest.mark.parametrize(
    "body",
    [
        "b = Conv(x, wide) c = Conv(x, k) s = Relu(c) j = Concat<axis = 1>(b, s) y = Neg(j)",
        "j = Conv(x, both) y = Neg(j)",
        "b = Conv(x, wide) c = Conv(x, k) s = Relu(c) j = Concat<axis = 1>(b, s) y = Conv(j, back)",
    ],
)
def test_values_of_very_different_ranges_share_no_step(convert, samples, body):
    k, other = 0.4 * np.random.default_rng(1).standard_normal((2, 4, 4, 1, 1))
    back = np.diag([0.001] * 4 + [1] * 4)[..., None, None]
    model = build(f"{IMAGE} {{ {body} }}", k=k, wide=1000 * other, both=np.concatenate([1000 * other, k]), back=back)
    feeds = random_feeds(model)
    small = convert(model, "--int8", "--calibrate", samples(feeds))
    assert_close([runtime(small, feeds)[0][:, 4:]], [oracle(model, feeds)[0][:, 4:]], 0.05)


@pytest.mark.parametrize(
    "body",
    [
        "m = Mul(x, gains) u = Abs(m) y = Conv<group = 4>(u, thin)",
        "m = Mul(x, gains) u = Abs(m) y = ConvTranspose<group = 4>(u, thin)",
        "a = Conv(x, up) r = Relu(a) y = Conv(r, down)",
        "a = Conv(x, up) r = Relu(a) y = Conv<group = 4>(r, thin)",
    ],
)
def test_a_small_channel_with_large_weights_is_not_drowned(convert, samples, body):
    gains = np.array([1000, 1, 1, 1]).reshape(4, 1, 1)
    first, second = 0.4 * np.random.default_rng(1).standard_normal((2, 4, 4, 1, 1))
    weights = {"gains": gains, "thin": 1 / gains[:, None], "up": first * gains[:, None], "down": second / gains}
    model = build(f"{IMAGE} {{ {body} }}", **weights)
    feeds = random_feeds(model)
    small = convert(model, "--int8", "--calibrate", samples(feeds))
    assert cosine(runtime(small, feeds)[0], oracle(model, feeds)[0]) > 0.999


def test_outliers_move_into_the_weights(convert, samples):
    gain = np.where(np.arange(32) == 3, 200, 1)
    weights = np.random.default_rng(1).standard_normal((32, 32)) / gain[:, None]
    text = "(float[16, 32] x) => (float[16, 32] y) { n = LayerNormalization(x, gain) y = MatMul(n, w) }"
    model = build(text, gain=gain, w=weights)
    flags = ["--int8", "--calibrate", samples(*(random_feeds(model, seed) for seed in range(8)))]
    unseen = random_feeds(model, 99)
    (want,) = oracle(model, unseen)
    assert cosine(runtime(convert(model, *flags, "--skip", "smooth_operand"), unseen)[0], want) < 0.9
    smoothed = convert(model, *flags)
    assert cosine(runtime(smoothed, unseen)[0], want) > 0.995
    assert "Mul" not in operators(smoothed)


@pytest.mark.parametrize(
    ("flags", "least", "most"),
    [([], 50, 50.1), (["--ranges", "least-error"], 20, 49), (["--percentile", 99.9], 2.8, 3.4)],
)
def test_a_range_may_leave_out_a_rare_value(convert, samples, flags, least, most):
    model = build("(float[n, 1] x) => (float[n, 4] y) { y = MatMul(x, w) }", w=(1, 4))
    x = np.abs(np.random.default_rng(0).standard_normal((400_000, 1), np.float32))
    x[0] = 50
    small = convert(model, "--int8", "--calibrate", samples({"x": x}), *flags, check=False)
    name = next(node.input[1] for node in small.graph.node if node.op_type == "QuantizeLinear")
    step = next(numpy_helper.to_array(weight) for weight in small.graph.initializer if weight.name == name)
    assert least - 0.001 <= 255 * step <= most


LANGUAGE = """(int64[n, t] ids) => (float[m, 70] y) {
    e = Gather(table, ids) a = MatMul(e, w) b = Tanh(a) f = Flatten<axis = 2>(b)
    y = Gemm<transB = 1, alpha = 0.5>(f, v, c) }"""


@pytest.mark.parametrize(
    ("flags", "opset", "kernel", "share", "least"),
    [
        ("--int8 --dynamic", 9, "MatMulInteger", 0.65, 0.999),
        ("--int4", 17, "MatMulNBits", 0.62, 0.99),
        ("--int4 --embeddings --fp16", 17, "MatMulNBits", 0.18, 0.99),
        ("--int4 --block 16 --embeddings", 21, "DequantizeLinear", 0.22, 0.99),
        ("--int8 --dynamic --embeddings", 17, "MatMulInteger", 0.3, 0.999),
        ("--int8 --dynamic --embeddings --fp16", 17, "MatMulInteger", 0.3, 0.999),
    ],
)
def test_without_samples(convert, flags, opset, kernel, share, least):
    model = build(LANGUAGE, opset, table=(200, 64), w=(64, 81), v=(70, 81), c=(70,))
    small = convert(model, *flags.split())
    assert operators(small).count(kernel) == 2
    assert small.ByteSize() < (share + 0.05) * model.ByteSize()
    feeds = {"ids": np.arange(-6, 200).reshape(2, -1)}
    assert cosine(runtime(small, feeds)[0], oracle(model, feeds)[0]) > least
    assert convert.report["check"]["outputs"][0]["cosine"] > least - 0.005


def test_branches_share_quantised_weights_and_angles_are_spared(convert):
    text = """(float[2, 64] x, float[2, 1] at, bool c) => (float[2, 200] y) { p = MatMul(at, f) s = Sin(p) y = If(c) <
        then_branch = a () => (float[2, 200] u) { u = MatMul(s, w) },
        else_branch = b () => (float[2, 200] v) { v = MatMul(x, w) }> }"""
    model = build(text, w=(64, 200), f=np.geomspace(1, 1000, 64)[None])
    small = convert(model, "--int8", "--dynamic", "--why", "p")
    assert "an angle" in convert.report["why"]["p"]
    assert small.ByteSize() < 0.33 * model.ByteSize()
    for taken in (True, False):
        feeds = random_feeds(model) | {"c": np.array(taken)}
        assert cosine(runtime(small, feeds)[0], oracle(model, feeds)[0]) > 0.999


@pytest.fixture
def touchy():
    """The result of `bad` is a small difference of large terms."""
    text = """(float[16, 16] x) => (float[16, 16] y) {
        a = MatMul(x, u) b = Tanh(a) c = Add(b, far) bad = MatMul(c, w) d = Tanh(bad) e = MatMul(d, v) f = Elu(e)
        y = MatMul(f, u) }"""
    weights = 0.3 * np.random.default_rng(1).standard_normal((16, 16))
    return build(text, u=(16, 16), v=(16, 16), w=weights - weights.mean(axis=0), far=30)


def test_compare_blames_the_layer_and_not_what_follows(convert, touchy, tmp_path):
    convert(touchy, "--int8", "--dynamic")
    done = attempt("compare", tmp_path / "in.onnx", tmp_path / "out.onnx", "--layers", "--json")
    layers = json.loads(done.stdout)["layers"]
    assert (layers[0]["name"], layers[0]["op"]) == ("bad", "MatMul")
    assert layers[0]["own_error"] > 10 * layers[1]["own_error"]
    assert {layer["name"] for layer in layers if layer["own_error"] > 0} == {"a", "bad", "e", "y"}
    assert "'bad'" in attempt("compare", tmp_path / "in.onnx", tmp_path / "out.onnx", "--layers").stdout.split("\n")[1]


@pytest.mark.parametrize("flags", [["--int8"], ["--int8", "--dynamic"]])
def test_min_cosine_keeps_the_fewest_layers(convert, touchy, samples, flags):
    flags = [*flags, "--calibrate", samples(*(random_feeds(touchy, seed) for seed in range(10))), "--min-cosine"]
    for least, kept in ((0.1, []), (0.998, ["bad"])):
        small = convert(touchy, *flags, least)
        assert convert.report["kept"] == kept
        assert_similar(touchy, small, least - 0.001, random_feeds(touchy, 99))
    convert(touchy, *flags, 0.9999999)
    assert len(convert.report["kept"]) == 4
