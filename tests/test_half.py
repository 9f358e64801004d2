"""`convert --fp16`."""

import numpy as np
import pytest
from conversions import CNN, CNN_WEIGHTS, assert_similar, build, computed_types, nodes, rounded
from harness import assert_close, assert_equivalent, operators, oracle, random_feeds, refusal
from onnx import TensorProto

pytest_plugins = ["conversions"]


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
    model = build(text, w=300 * np.eye(8) + np.cos(np.arange(8)), v=(8, 8), two=2, small=0.02, huge=-3e38, tiny=1e-12)
    half = convert(model, "--fp16")
    assert computed_types(half, wide_op) == [TensorProto.FLOAT]
    assert computed_types(half, "MatMul") == [TensorProto.FLOAT16] * 2
    assert_similar(model, half, 0.999)


def test_fp16_goes_through_splits_and_casts(convert):
    model = build(
        """(uint8[4, 8] x) => (float[4, 4] z) {
            a = Cast<to = 1>(x) b = MatMul(a, w) c, d = Split<axis = 1>(b) z = Mul(c, d)
        }""",
        w=np.eye(8),
    )
    half = convert(model, "--fp16")
    assert sorted(operators(half)) == ["Cast", "Cast", "MatMul", "Mul", "Split"]
    assert set(computed_types(half, "Split")) == {TensorProto.FLOAT16}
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


@pytest.mark.parametrize(
    ("use", "purpose"),
    [
        ("i = Cast<to = 7>(b) y = Cast<to = 1>(i)", "a whole number"),
        ("y = Sin(b)", "an angle"),
        ("i = Greater(b, x) y = Where(i, x, k)", "a threshold"),
        ("i = ArgMax(b) j = Cast<to = 1>(i) y = Add(x, j)", "a choice of index"),
        ("y = Div(x, b)", "a quotient"),
        ("g = Reshape(b, shape) h = Reshape(x, shape) s = GridSample(h, g) y = Reshape(s, rows)", "a coordinate"),
        (
            """t = Constant<value = bool {1}>() n = Constant<value_int = 2>()
            p, y = Loop(n, t, b, x) <body = l (int64 i, bool go, float[4, 8] s, float[4, 8] r)
                => (bool on, float[4, 8] s2, float[4, 8] r2) { on = Identity(go) s2 = Neg(s) r2 = Cos(s) }>""",
            "an angle",
        ),
    ],
)
def test_a_need_reaches_back_to_the_nearest_learned_layer(convert, use, purpose):
    text = f"""(float[4, 8] x) => (float[4, 8] y) <int64[4] shape = {{2, 2, 4, 2}}, int64[2] rows = {{4, 8}}> {{
        first = Tanh(x) layer = MatMul(first, w) a = Elu(layer) b = Add(a, x) {use} }}"""
    half = convert(build(text, w=(8, 8), k=(4, 8)), "--fp16", "--why", "a", "--why", "MatMul")
    assert computed_types(half, "Tanh") == computed_types(half, "MatMul") == [TensorProto.FLOAT16]
    assert computed_types(half, "Elu") == [TensorProto.FLOAT]
    assert purpose in convert.report["why"]["a"]
    assert "computes in f16" in convert.report["why"]["layer"]


@pytest.mark.parametrize("kind", ["int64", "float"])
def test_positions_times_frequencies_is_no_layer(convert, kind):
    text = f"""({kind}[t, 1] at, float[t, 8] x) => (float[t, 8] y) {{
        p = Cast<to = 1>(at) angle = MatMul(p, f) c = Cos(angle) q = MatMul(x, w) y = Mul(q, c) }}"""
    model = build(text, f=10000.0 ** -(np.arange(8)[None] / 8), w=(8, 8))
    half = convert(model, "--fp16")
    assert computed_types(half, "MatMul") == [TensorProto.FLOAT, TensorProto.FLOAT16]
    feeds = {"at": np.arange(3000, 3016, dtype=kind.replace("float", "f"))[:, None], "x": np.ones((16, 8), "f")}
    assert_close(rounded(half, feeds), oracle(model, feeds), 0.005)


def test_a_bounded_square_is_not_large(convert):
    text = """(float[1, 4, 8] x) => (float[1, 4, 8] y) {
        c = Conv(x, w) s = Sin(c) p = Pow(s, two) snake = Add(c, p) y = Conv(snake, v) }"""
    half = convert(build(text, w=(4, 4, 1), v=(4, 4, 1), two=2), "--fp16")
    assert computed_types(half, "Conv") + computed_types(half, "Pow") == [TensorProto.FLOAT16] * 3


def test_nothing_is_narrowed_only_to_be_moved(convert):
    text = """(float[2, 8] x, float[3, 8] past) => (float[5, 8] present, float[8, 2] t, float[5, 8] y) {
        new = MatMul(x, w) present = Concat<axis = 0>(past, new) t = Transpose(x) y = MatMul(present, w) }"""
    model = build(text, w=(8, 8))
    feeds = random_feeds(model)
    present, turned, _ = rounded(convert(model, "--fp16"), feeds)
    assert np.array_equal(present[:3], feeds["past"])
    assert np.array_equal(turned, feeds["x"].T)


def test_scales_stay_single_while_their_resize_does_not(convert):
    text = """(float[1, 2, 4, 4] x, float[4] given) => (float[1, 2, 8, 8] y, float[1, 2, h, w] z) {
        c = Conv(x, k) m = Mul(c, s) y = Resize(m, , s) computed = Mul(given, s) z = Resize(c, , computed) }"""
    model = build(text, k=(2, 2, 1, 1), s=[1, 1, 2, 2])
    half = convert(model, "--fp16", check=False)
    assert computed_types(half, "Resize") == [TensorProto.FLOAT16] * 2
    assert_similar(model, half, 0.9999, random_feeds(model) | {"given": np.float32([1, 1, 1.5, 1.2499])})


@pytest.mark.parametrize("opset", [9, 17])
def test_operators_with_gaps_and_several_results(convert, opset):
    text = """(float[3, 1, 4] x) => (float[3, 1, 1, 5] y, float[1, 1, 5] h) {
        a = Softplus(x) y, h = LSTM<hidden_size = 5>(a, w, r, , , start) }"""
    model = build(text, opset, w=(1, 20, 4), r=(1, 20, 5), start=(1, 1, 5))
    half = convert(model, "--fp16")
    assert {weight.data_type for weight in half.graph.initializer} == {TensorProto.FLOAT16}
    assert_similar(model, half, 0.9999)


@pytest.mark.parametrize(("flags", "most"), [([], 0.6), (["--keep", "h1"], 1.05)])
def test_a_shared_weight_is_stored_once(convert, flags, most):
    branch = (
        "b# () => (float[t, 2000] o#) { e# = Gather(table, ids) w# = Transpose(table) h# = MatMul(e#, w#) o# = OP(h#) }"
    )
    first, second = (branch.replace("#", n).replace("OP", op) for n, op in (("1", "Tanh"), ("2", "Relu")))
    text = (
        f"(int64[t] ids, bool c) => (float[t, 2000] y) {{ y = If(c) <then_branch = {first}, else_branch = {second}> }}"
    )
    model = build(text, table=(2000, 16))
    half = convert(model, "--fp16", *flags)
    assert half.ByteSize() < most * model.ByteSize()
    for taken in (True, False):
        assert_similar(model, half, 0.9999, random_feeds(model) | {"c": np.array(taken)})


def test_a_tied_head_has_no_copy_of_the_table(convert):
    text = """(int64[t] ids) => (float[t, 100] y) {
        e = Gather(table, ids) a = MatMul(e, u) b = Tanh(a) w = Transpose(table) y = MatMul(b, w) }"""
    model = build(text, table=(100, 64), u=(64, 64))
    half = convert(model, "--fp16")
    assert half.ByteSize() < 0.52 * model.ByteSize()
    assert_similar(model, half, 0.9999)


def test_the_more_exact_name_wins(convert):
    model = build("(float[4] x) => (float[4] y) { a1 = Tanh(x) a2 = Exp(a1) b = Elu(a2) y = Sin(b) }")
    model.graph.node[2].name = "a*"

    def narrow(*flags):
        half = convert(model, "--fp16", *flags)
        return [op for op in operators(model) if computed_types(half, op) == [TensorProto.FLOAT16]]

    assert narrow() == []
    assert narrow("--force", "a?") == ["Tanh", "Exp", "Elu"]
    assert narrow("--force", "a*") == ["Elu"]
    assert narrow("--force", "*", "--keep", "Exp") == ["Tanh", "Elu", "Sin"]
    assert narrow("--force", "a2", "--keep", "Exp", "--keep", "*") == ["Exp"]


def test_the_fused_layers_of_onnx_runtime_are_converted(convert):
    text = """(float[1, 3, 8] x) => (float[1, 3, 8] y, float[1, 3, 8] sum) <float[1, 3, 8] a, float[1, 3, 8] n> {
        a = com.microsoft.Attention<num_heads = 2>(x, w, b)
        n, , , sum = com.microsoft.SkipLayerNormalization(a, x, gain)
        y = com.microsoft.BiasGelu(n, gain) }"""
    model = build(text, w=(8, 24), b=(24,), gain=(8,))
    model.opset_import.add(domain="com.microsoft", version=1)
    half = convert(model, "--fp16", check=False)
    assert {weight.data_type for weight in half.graph.initializer} == {TensorProto.FLOAT16}
    assert operators(half).count("Cast") == 3
    assert_similar(model, half, 0.9999)
