"""`convert` and `audit`, on small models, with ONNX Runtime as the oracle."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from harness import assert_close, assert_equivalent, attempt, operators, oracle, random_feeds, refusal, report
from onnx import TensorProto, numpy_helper

CNN = """(float[n, 3, 12, 12] x) => (float[n, 10] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Conv<group = 6, pads = [1, 1, 1, 1]>(c, w2)
    e = Relu(d)
    f = Conv(e, w3)
    g = Add(f, c)
    h = Relu(g)
    i = Conv<strides = [2, 2]>(h, w4)
    j = GlobalAveragePool(i)
    k = Flatten(j)
    y = Gemm<transB = 1>(k, w5, b5)
}"""
CNN_WEIGHTS = {
    "w1": (6, 3, 3, 3),
    "b1": (6,),
    "w2": (6, 1, 3, 3),
    "w3": (6, 6, 1, 1),
    "w4": (11, 6, 1, 1),
    "w5": (10, 11),
    "b5": (10,),
}


def build(text, opset=17, **weights):
    """Each weight is an array, or the shape of a seeded one."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> g {text}')
    generator = np.random.default_rng(0)
    for name, weight in weights.items():
        values = 0.4 * generator.standard_normal(weight) if isinstance(weight, tuple) else weight
        model.graph.initializer.append(numpy_helper.from_array(np.array(values, np.float32), name))
    return model


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def computed_types(model, op):
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    return [types[node.output[0]] for node in graph.node if node.op_type == op]


def assert_similar(before, after, least, feeds=None):
    feeds = feeds or random_feeds(before)
    for got, want in zip(oracle(after, feeds), oracle(before, feeds), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        got, want = got.ravel().astype(float), want.ravel().astype(float)
        assert got @ want / np.linalg.norm(got) / np.linalg.norm(want) >= least


@pytest.fixture
def cnn():
    return build(CNN, **CNN_WEIGHTS)


@pytest.fixture
def convert(tmp_path):
    def run(model, *flags):
        onnx.save(model, tmp_path / "in.onnx")
        run.report = report("convert", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--check", *flags)
        converted = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(converted, full_check=True)
        return converted

    return run


@pytest.fixture
def samples(tmp_path):
    def write(*all_feeds):
        for index, feeds in enumerate(all_feeds):
            (tmp_path / f"samples/{index}").mkdir(parents=True)
            for name, value in feeds.items():
                np.save(tmp_path / f"samples/{index}/{name}.npy", value)
        return tmp_path / "samples"

    return write


@pytest.mark.parametrize("opset", [9, 17])
def test_fp16_casts_only_at_the_ends(convert, opset):
    model = build(CNN, opset, **CNN_WEIGHTS)
    half = convert(model, "--fp16")
    assert operators(half) == ["Cast", *operators(model), "Cast"]
    assert half.opset_import[0].version == opset
    assert {weight.data_type for weight in half.graph.initializer} == {TensorProto.FLOAT16}
    assert_similar(model, half, 0.9999)


@pytest.mark.parametrize(
    ("body", "wide_op"),
    [
        ("b = Mul(a, a) c = ReduceMean<axes = [1]>(b) d = Sqrt(c) e = Div(a, d)", "ReduceMean"),
        ("b = Pow(a, two) c = ReduceMean<axes = [1]>(b) d = Sqrt(c) r = Reciprocal(d) e = Mul(a, r)", "Pow"),
        ("b = Mul(a, small) c = Exp(b) d = ReduceSum(c) e = Div(c, d)", "Exp"),
        ("b = Less(a, two) c = Where(b, huge, a) e = Softmax(c)", "Where"),
        ("b = Relu(a) c = Add(b, tiny) e = Log(c)", "Add"),
        ("b = Mul(a, small) c = Softmax(b) d = Log(c) e = Neg(d)", "Log"),
    ],
)
def test_fp16_leaves_what_would_overflow(convert, body, wide_op):
    text = f"(float[4, 8] x) => (float[4, 8] y) {{ a = MatMul(x, w) {body} y = MatMul(e, v) }}"
    model = build(text, w=300 * np.eye(8), v=(8, 8), two=2, small=0.02, huge=-3e38, tiny=1e-12)
    half = convert(model, "--fp16")
    assert computed_types(half, wide_op) == [TensorProto.FLOAT]
    assert computed_types(half, "MatMul") == [TensorProto.FLOAT16] * 2
    assert_similar(model, half, 0.999)


def test_fp16_goes_through_splits_and_casts(convert):
    model = build(
        """(uint8[4, 8] x) => (int64[4, 4] y, float[4, 4] z) {
            a = Cast<to = 1>(x) b = MatMul(a, w) c, d = Split<axis = 1>(b) z = Mul(c, d) y = Cast<to = 7>(z)
        }""",
        w=np.eye(8),
    )
    half = convert(model, "--fp16")
    assert sorted(operators(half)) == ["Cast", "Cast", "Cast", "MatMul", "Mul", "Split"]
    assert_equivalent(model, half)


def test_fp16_in_bodies(convert):
    model = build(
        """(float[4, 8] x, bool flag) => (float[4, 8] y, float total) {
            mask = Mul(x, huge)
            y = If(flag) <
                then_branch = t () => (float[4, 8] p) { a = MatMul(x, w) p = Tanh(a) },
                else_branch = e () => (float[4, 8] q) { b = Sub(mask, x) q = Softmax(b) }>
            count = Constant<value_int = 3000>()
            total = Loop(count, , one) <body = l (int64 i, bool go, float s) => (bool on, float next) {
                on = Identity(go) next = Add(s, one) }>
        }""",
        w=(8, 8),
        huge=1e9,
        one=1,
    )
    half = convert(model, "--fp16")
    branch = next(a.g for node in half.graph.node for a in node.attribute if a.name == "then_branch")
    assert [node.op_type for node in branch.node] == ["Cast", "MatMul", "Tanh", "Cast"]
    assert sum(node.op_type == "Cast" for node in nodes(half.graph)) == 2
    for flag in (True, False):
        assert_similar(model, half, 0.9999, random_feeds(model) | {"flag": np.array(flag)})


def test_fp16_learns_of_overflow_from_samples(convert, samples, tmp_path):
    text = "(float[2, 8] x) => (float[2, 8] y) { a = MatMul(x, w) b = Relu(a) y = MatMul(b, v) }"
    model = build(text, w=1000 * np.eye(8), v=np.eye(8) / 1000)
    folder = samples({"x": np.full((2, 8), 500, np.float32)})
    assert TensorProto.FLOAT16 not in computed_types(convert(model, "--fp16", "--calibrate", folder), "MatMul")
    flags = ["--fp16", "--check", "--inputs", folder / "0"]
    assert "not finite" in refusal("convert", tmp_path / "in.onnx", "-o", tmp_path / "bad.onnx", *flags)
    assert not (tmp_path / "bad.onnx").exists()


def test_keep_follows_a_node_that_was_fused(convert):
    text = "(float[1, 2, 4, 4] x) => (float[1, 2, 4, 4] y) { a = Conv(x, w) b = Mul(a, k) c = Relu(b) y = Conv(c, w) }"
    model = build(text, w=(2, 2, 1, 1), k=3)
    model.graph.node[0].name = "stem"
    model.graph.node[1].output[0] = model.graph.node[2].input[0] = 'odd, "name"'
    assert computed_types(convert(model, "--fp16", "--keep", "stem"), "Conv") == [
        TensorProto.FLOAT,
        TensorProto.FLOAT16,
    ]
    assert computed_types(convert(model, "--fp16", "--keep", "Conv"), "Conv") == [TensorProto.FLOAT] * 2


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
    for flags in [[], ["--int8"], ["--pad-channels", "0"], ["--fp16", "--symmetric"]]:
        assert attempt(*command, *flags).returncode == 2
    assert not (tmp_path / "out.onnx").exists()
