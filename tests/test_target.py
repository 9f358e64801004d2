"""`optimize --target onnxruntime` makes that runtime's operators, and the same results under any mask."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from harness import assert_close, assert_equivalent, attempt, load, operators, oracle, random_feeds, reweave
from networks import network
from onnx import numpy_helper


def targeted(folder, graph, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>\n{graph}')
    for name, shape in weights.items():
        data = np.random.default_rng(len(model.graph.initializer)).normal(0, 0.3, shape)
        model.graph.initializer.append(numpy_helper.from_array(data.astype("f"), name))
    onnx.save(model, folder / "in.onnx")
    reweave("optimize", folder / "in.onnx", "-o", folder / "out.onnx", "--target", "onnxruntime", "--check")
    result = load(folder / "out.onnx")
    assert_equivalent(model, result)
    return result


HEADS = "".join(f"{x}4 = Reshape({x}, split) {x}h = Transpose<perm = [0, 2, 1, 3]>({x}4) " for x in "qkv")
ATTEND = """kt = Transpose<perm = [0, 1, 3, 2]>(keys) s = MatMul(qh, kt) masked = Add(s, mask) p = Softmax(masked)
    o = MatMul(p, values) ot = Transpose<perm = [0, 2, 1, 3]>(o) y = Reshape(ot, joined)"""
SIZES = "<int64[4] split = {0, 0, 2, 4}, int64[3] joined = {0, 0, 8}>"


def test_self_attention_takes_its_projections(tmp_path):
    result = targeted(
        tmp_path,
        f"""g (float[b, n, 8] x, float[b, 1, n, n] mask) => (float[b, n, 8] y) {SIZES} {{
            q = MatMul(x, wq) k = MatMul(x, wk) bare = MatMul(x, wv) v = Add(bias, bare) {HEADS}
            keys = Identity(kh) values = Identity(vh) {ATTEND} }}""",
        **dict.fromkeys(["wq", "wk", "wv"], (8, 8)),
        bias=(8,),
    )
    assert [(node.domain, node.op_type) for node in result.graph.node] == [("com.microsoft", "Attention")]
    assert result.opset_import[0].version == 18


def test_attention_takes_its_cache(tmp_path):
    result = targeted(
        tmp_path,
        f"""g (float[b, 3, 8] q, float[b, 3, 8] k, float[b, 3, 8] v, float[b, 2, 4, 4] old_k, float[b, 2, 4, 4] old_v,
               float[3, 7] mask) => (float[b, 3, 8] y, float[b, 2, 7, 4] keys, float[b, 2, 7, 4] values) {SIZES} {{
            {HEADS} keys = Concat<axis = 2>(old_k, kh) values = Concat<axis = 2>(old_v, vh) {ATTEND} }}""",
    )
    assert operators(result) == ["Unsqueeze", "MultiHeadAttention"]


@pytest.mark.parametrize(
    ("body", "opset", "left"),
    [
        ("s = Add(x, z) n = LayerNormalization(s, c) y = Mul(n, s)", 18, "SkipLayerNormalization Mul"),
        ("s = Add(x, z) y = RMSNormalization(s, c)", 23, "SkipSimplifiedLayerNormalization"),
        ("s = Add(c, x) y = Gelu(s)", 20, "BiasGelu"),
        ('s = Add(x, c) y = Gelu<approximate = "tanh">(s)', 20, "FastGelu"),
        ("s = Sigmoid(x) y = Mul(s, x)", 18, "QuickGelu"),
        ("s = Add(x, c) y = LayerNormalization(s, c)", 18, "Add LayerNormalization"),
    ],
)
def test_small_blocks(tmp_path, body, opset, left):
    graph = f"g (float[b, n, 8] x, float[b, n, 8] z) => (float[b, n, 8] y) {{ {body} }}"
    assert operators(targeted(tmp_path, graph, opset, c=(8,))) == left.split()


CACHED = """g (float[1, 3, 8] q, float[1, 3, 8] k, float[1, 3, {wide}] v, float[1, 2, 4, 4] old_k,
    float[1, 2, 4, {size}] old_v, float[3, 7] mask) => (float[1, 3, {wide}] y{more})
    <int64[4] split = {{0, 0, 2, -1}}, int64[3] joined = {{0, 0, -1}}> {{
    {heads} keys = Concat<axis = 2>(old_k, kh) values = Concat<axis = 2>(old_v, vh) {attend} }}"""


@pytest.mark.parametrize(
    ("size", "more"),
    [(4, ""), (4, ", float[1, 2, 7, 4] keys"), (6, ", float[1, 2, 7, 4] keys, float[1, 2, 7, 6] values")],
)
def test_caches_that_the_kernels_do_not_take_still_run(tmp_path, size, more):
    result = targeted(tmp_path, CACHED.format(size=size, wide=2 * size, more=more, heads=HEADS, attend=ATTEND))
    ort.InferenceSession(result.SerializeToString()).run(None, random_feeds(result))


def test_a_row_that_a_bool_mask_hides_stays_finite(tmp_path):
    graph = """g (float[1, 3, 8] q, float[1, 3, 8] k, float[1, 3, 8] v, bool[3, 3] mask) => (float[1, 3, 8] y) {
        y = Attention<q_num_heads = 2, kv_num_heads = 2>(q, k, v, mask) }"""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 23]>\n{graph}')
    onnx.save(model, tmp_path / "in.onnx")
    reweave("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--target", "onnxruntime")
    feeds = random_feeds(model) | {"mask": np.tri(3, k=-1, dtype=bool)}
    before, after = (ort.InferenceSession(tmp_path / name).run(None, feeds) for name in ("in.onnx", "out.onnx"))
    assert_close(after, before)


def test_doubles_are_left_to_the_plain_operators(tmp_path):
    graph = """g (double[1, 3, 2] x, double[1, 3, 2] z) => (double[1, 3, 2] y) <double[2] c = {0.5, 2}> {
        s = Add(x, z) t = Add(s, c) y = LayerNormalization(t, c) }"""
    assert operators(targeted(tmp_path, graph))[-1] == "LayerNormalization"


def test_bert_under_a_mask_with_holes(tmp_path):
    bert = network("bert_minilm")
    reweave("optimize", bert.model, "-o", tmp_path / "out.onnx", "--target", "onnxruntime")
    result, feeds = load(tmp_path / "out.onnx"), bert.feeds()
    assert operators(result).count("Attention") == 6
    feeds["attention_mask"][:, ::3] = 0
    assert_close(oracle(result, feeds), oracle(load(bert.model), feeds))


def test_unknown_target_is_refused(tmp_path):
    done = attempt("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--target", "tensorrt")
    assert done.returncode == 2
    assert "onnxruntime" in done.stderr
