"""`run` and `plan`, against ONNX Runtime."""

import os

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import assert_close, oracle, random_feeds, refusal, report, reweave
from onnx import numpy_helper


def write(folder, graph, opset=20, **weights):
    """The model of `graph`, with seeded weights of the given shapes."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}, "my" : 1]> g {graph}')
    generator = np.random.default_rng(1)
    for name, shape in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(generator.normal(0, 0.3, shape).astype("f"), name))
    onnx.save(model, folder / "model.onnx")
    return model


def run(folder, feeds, *flags, **options):
    for name, data in feeds.items():
        np.save(folder / f"{name}.npy", data)
    text = reweave("run", folder / "model.onnx", "--inputs", folder, "--outputs", folder / "out", *flags, **options)
    return text, [np.load(path) for path in sorted((folder / "out").iterdir())]


def interpreted(folder, model, feeds=None, *flags):
    """Checks the results, and gives the operators that were not compiled."""
    feeds = feeds or random_feeds(model)
    assert_close(run(folder, feeds, *flags)[1], oracle(model, feeds))
    return report("run", folder / "model.onnx", "--inputs", folder, *flags)["interpreted"]


BLOCK = """(float[n, 3, 17, 17] x) => (float[n, 5] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w)
    b = Relu(a)
    c = Conv<pads = [1, 1, 1, 1]>(b, v)
    d = Add(b, c)
    e = GlobalAveragePool(d)
    f = Flatten(e)
    y = Gemm<transB = 1>(f, u)
}"""
BLOCK_WEIGHTS = {"w": (24, 3, 3, 3), "v": (24, 24, 3, 3), "u": (5, 24)}

COMPILED = {
    "attention": (
        """(float[2, 7, 48] x, bool[7, 7] mask) => (float[2, 3, 7, 16] y) <int64[4] heads = {2, 7, 3, 16}> {
            n = LayerNormalization(x, scale)
            p = MatMul(n, w)
            r = Reshape(p, heads)
            q = Transpose<perm = [0, 2, 1, 3]>(r)
            k = Transpose<perm = [0, 2, 3, 1]>(r)
            s = MatMul(q, k)
            low = Constant<value_float = -10000.0>()
            m = Where(mask, s, low)
            a = Softmax(m)
            o = MatMul(a, q)
            y = Gelu(o)
        }""",
        {"scale": (48,), "w": (48, 48)},
    ),
    "upsampling": (
        """(float[1, 4, 5, 6] x) => (float[1, 2, 60, 72] y)
            <float[4] twice = {1, 1, 2, 2}, float[4] more = {1, 1, 1.5, 1.5}> {
            a = ConvTranspose<strides = [2, 2], group = 2>(x, w)
            b = InstanceNormalization(a, scale, bias)
            c = Resize<mode = "linear">(b, , more)
            d = Mish(c)
            e = DepthToSpace<blocksize = 2, mode = "CRD">(d)
            y = Resize(e, , twice)
        }""",
        {"w": (4, 4, 2, 2), "scale": (8,), "bias": (8,)},
    ),
    "decompositions": (
        """(float[2, 4, 4, 6] x) => (float[2, 1, 4, 6] y, float[2, 4, 4] z) <int64[1] one = {1}, int64[1] last = {-1}> {
            a = SpaceToDepth<blocksize = 2>(x)
            s = Softsign(a)
            b = DepthToSpace<blocksize = 2>(s)
            y = ReduceL2(b, one)
            z = ReduceL1<keepdims = 0>(b, last)
        }""",
        {},
    ),
    "positions": (
        """(bool[2, 5] m, float[2, 5, 5] x) => (int64[2, 5] p, float[2, 5, 5] y, int64[2, 5] best)
            <int64 last = {-1}, int64[2, 2] places = {1, -1, 0, 2}> {
            i = Cast<to = 7>(m)
            p = CumSum(i, last)
            s = Softplus(x)
            t = Trilu<upper = 0>(s, last)
            y = ScatterND(t, places, w)
            best = ArgMax<axis = 1, keepdims = 0>(y)
        }""",
        {"w": (2, 5)},
    ),
    "lenient forms": (
        """(float[1, 2, 2, 5] x) => (float[1, 3, 1, 2] y, float[1, 2, 2, 5] e) <int64 five = {5}> {
            c = Conv<auto_pad = "", pads = [0, 1, 0, 1]>(x, w)
            y = AveragePool<kernel_shape = [2, 3], strides = [2, 2]>(c)
            e = Expand(x, five)
        }""",
        {"w": (3, 2, 2, 3)},
    ),
    "a stride beyond the kernel": (
        """(float[1, 2, 6, 6] x) => (float[1, 3, 2, 2] y, float[1, 2, 2, 2] z) {
            y = Conv<auto_pad = "SAME_UPPER", strides = [4, 4]>(x, w)
            z = ConvTranspose<auto_pad = "">(y, w)
        }""",
        {"w": (3, 2, 1, 1)},
    ),
    "einsum": (
        """(float[2, 5, 3, 4] q, float[2, 6, 3, 4] k) => (float[2, 3, 5, 6] s, float[7, 2, 5] p, float[4, 2, 5, 3] t) {
            s = Einsum<equation = "bqhd,bkhd->bhqk">(q, k)
            p = Einsum<equation = "...hd,dho->o...">(q, w)
            t = Einsum<equation = "bcda">(q)
        }""",
        {"w": (4, 3, 7)},
    ),
    "quantisation": (
        """(float[2, 3, 4, 5] x) => (uint8[2, 3, 4, 5] q, float[2, 3, 4, 5] y, float[2, 3, 4, 5] z)
        <float s = {0.01}, uint8 o = {100}, float[3] each = {0.5, 0.003, 0.1}, int8[3] shift = {0, -7, 120}> {
            q = QuantizeLinear(x, s, o)
            y = DequantizeLinear(q, s, o)
            r = QuantizeLinear<axis = -3>(x, each, shift)
            z = DequantizeLinear(r, each, shift)
        }""",
        {},
    ),
    "branches": (
        """(float[3] x, bool c) => (float[3] y) {
            r = Relu(x)
            t = If(c) <then_branch = a () => (float[3] p) { p = Add(r, w) },
                       else_branch = b () => (float[3] q) { q = Neg(r) }>
            y = Exp(t)
        }""",
        {"w": (3,)},
    ),
    "loop": (
        """(float[3] x) => (float[3] y, float[4, 3] steps) <int64 n = {4}, bool go = {1}> {
            y, steps = Loop(n, go, x) <body = b (int64 i, bool c, float[3] s) => (bool d, float[3] t, float[3] u) {
                d = Identity(c)
                t = Mul(s, w)
                f = Cast<to = 1>(i)
                u = Add(t, f)
            }>
        }""",
        {"w": (3,)},
    ),
}


@pytest.mark.parametrize("fusion", ["none", "classic", "full"])
def test_every_scheme_is_right_and_runs_the_kernels_of_its_plan(tmp_path, fusion):
    model = write(tmp_path, BLOCK, **BLOCK_WEIGHTS)
    assert interpreted(tmp_path, model, None, "--fusion", fusion, "--threads", 3) == []
    common = (tmp_path / "model.onnx", "--fusion", fusion, "--dim", "n=2")
    kernels = report("plan", *common)["kernels"]
    assert report("run", *common)["kernels"] == len(kernels)
    assert len(kernels) == 6 if fusion == "none" else len(kernels) <= 4
    assert all(kernel["flops"] > 0 and kernel["bytes"] > 0 and kernel["reason"] for kernel in kernels)


@pytest.mark.parametrize("name", COMPILED)
def test_nothing_is_interpreted(tmp_path, name):
    graph, weights = COMPILED[name]
    assert interpreted(tmp_path, write(tmp_path, graph, **weights)) == []


def test_what_follows_a_shape_from_the_data_is_compiled(tmp_path):
    graph = """(float[9] x) => (float[1, k] y) {
        r = Relu(x)
        i = NonZero(r)
        g = Gather(x, i)
        y = Sqrt(g)
    }"""
    assert interpreted(tmp_path, write(tmp_path, graph)) == ["NonZero"]
    planned = report("plan", tmp_path / "model.onnx")
    assert [kernel["nodes"] for kernel in planned["kernels"]] == [["Relu"], ["NonZero"], ["Gather", "Sqrt"]]
    assert planned["deferred"] == []


def test_a_real_signal_may_lack_its_last_axis_as_pytorch_exports_it(tmp_path):
    graph = """(float[2, 40] x) => (float[2, 9, 5, 2] y) <int64 step = {4}> { y = STFT(x, step, w) }"""
    assert interpreted(tmp_path, write(tmp_path, graph, w=(8,))) == []


def test_a_shape_that_is_an_input_is_compiled_in(tmp_path):
    model = write(tmp_path, "(float[6] x, int64[2] s) => (float[a, b] y) { r = Reshape(x, s)\n y = Softmax(r) }")
    assert interpreted(tmp_path, model, {"x": np.arange(6, dtype="f"), "s": np.array([2, -1])}) == []


def test_the_arithmetic_is_that_of_the_sizes_that_ran(tmp_path):
    write(tmp_path, BLOCK, **BLOCK_WEIGHTS)
    np.save(tmp_path / "x.npy", np.ones((3, 3, 17, 17), "f"))
    ran = report("run", tmp_path / "model.onnx", "--inputs", tmp_path)
    assert ran["before"]["flops"] == report("info", tmp_path / "model.onnx", "--dim", "n=3")["flops"]


@pytest.mark.parametrize("operator", ["Tanh", "Softmax"])
def test_info_and_plan_count_the_same_arithmetic(tmp_path, operator):
    write(tmp_path, f"(float[1000, 1000] x) => (float[1000, 1000] y) {{ y = {operator}(x) }}")
    (kernel,) = report("plan", tmp_path / "model.onnx")["kernels"]
    assert kernel["flops"] == report("info", tmp_path / "model.onnx")["flops"] > 1e6


def test_plan_emits_the_primitives_and_the_llvm_ir(tmp_path):
    write(tmp_path, "(float[n, 4] x) => (float[n, 3] y) { p = MatMul(x, w)\n y = Relu(p) }", w=(4, 3))
    assert reweave("plan", tmp_path / "model.onnx", "--emit", "program").splitlines() == [
        "t0: f32[n0, 4] = input #0",
        "t1: f32[4, 3] = constant",
        "t2: f32[n0, 3] = matmul(t0, t1)",
        "t3: f32[1, 1] = constant 0",
        "t4: f32[n0, 3] = at_least(t2, t3)",
        "return t4",
    ]
    code = reweave("plan", tmp_path / "model.onnx", "--emit", "llvm")
    assert code.startswith("; kernel 1 (tiled ")
    assert code.count("define i32 @kernel(") == 1
    assert "@llvm.fmuladd" in code


def test_the_reference_engine_interprets_everything(tmp_path):
    model = write(tmp_path, BLOCK, **BLOCK_WEIGHTS)
    assert "Conv" in interpreted(tmp_path, model, None, "--engine", "reference")


def test_the_profile_has_each_kernel_and_the_peak(tmp_path):
    write(tmp_path, BLOCK, **BLOCK_WEIGHTS)
    result = report("run", tmp_path / "model.onnx", "--profile", "--repeat", 3)
    assert len(result["profile"]) == result["kernels"]
    assert result["profile"][0]["nodes"][0] == "Conv"
    assert min(result["peak"].values()) > 0
    planned = report("plan", tmp_path / "model.onnx")["kernels"]
    done = [kernel["gflops"] * kernel["ms"] * 1e6 for kernel in result["profile"]]
    assert done == pytest.approx([kernel["flops"] for kernel in planned], abs=1)


def test_a_product_of_bytes_is_held_to_the_peak_for_bytes(tmp_path):
    weights = f"<int8[64, 64] w = {{{', '.join(['1'] * 64 * 64)}}}>"
    write(tmp_path, f"(uint8[64, 64] x) => (int32[64, 64] y) {weights} {{ y = MatMulInteger(x, w) }}")
    result = report("run", tmp_path / "model.onnx", "--profile")
    (kernel,), peak = result["profile"], result["peak"]
    assert kernel["integer"]
    assert kernel["gflops"] * kernel["ms"] * 1e6 == pytest.approx(2 * 64**3)
    shares = kernel["gflops"] / peak["integer_gops"], kernel["gb_per_s"] / peak["gb_per_s"]
    assert kernel["share_of_peak"] == pytest.approx(max(shares))


def test_the_size_of_a_result_may_depend_on_the_elements_of_a_shape(tmp_path):
    write(tmp_path, "(float[n, m] x) => (int64[k] y) { s = Shape(x)\n y = Unique(s) }")
    for shape, expected in ((3, 3), [3]), ((4, 2), [2, 4]):
        assert run(tmp_path, {"x": np.zeros(shape, "f")})[1][0].tolist() == expected


def test_a_damaged_or_unwritable_cache_changes_nothing(tmp_path):
    feeds = random_feeds(write(tmp_path, BLOCK, **BLOCK_WEIGHTS))
    cache = tmp_path / "cache"
    expected = run(tmp_path, feeds, env=os.environ | {"REWEAVE_CACHE_DIR": str(cache)})[1]
    files = {path: path.read_bytes() for path in sorted(cache.iterdir())}
    assert len(files) > 2
    for index, (path, data) in enumerate(files.items()):
        path.write_bytes([b"", data[:-9], data[:-200] + bytes(200)][index % 3])
    for folder in (cache, cache, tmp_path / "model.onnx" / "below"):
        assert_close(run(tmp_path, feeds, env=os.environ | {"REWEAVE_CACHE_DIR": str(folder)})[1], expected, 0)
    assert {path: path.read_bytes() for path in cache.iterdir()} == files


@pytest.mark.parametrize(
    ("graph", "feed", "words"),
    [
        (
            "(float[2] x) => (float[2] y) { [odd] y = my.Strange(x) }",
            np.ones(2, "f"),
            ["unsupported", "Strange", "odd"],
        ),
        ("(float[2] x) => (float[2] y) { y = Relu(x) }", np.ones(3, "f"), ["'x'", "[3]"]),
        ("(float[2] x) => (float[2] y) { y = Relu(x) }", np.ones(2), ["'x'", "f64"]),
        ("(int64[2] x) => (float[2, 4] y) { [embed] y = Gather(w, x) }", np.array([1, 3]), ["embed", "out of range"]),
        ("(int32[2] x) => (int32[2] y) { y = Mod(x, x) }", np.array([1, 0], "i"), ["division by zero"]),
        ("(int64[2] x) => (float[a, b] y) { y = ConstantOfShape(x) }", np.array([2**21, 2**21]), ["memory"]),
    ],
)
def test_refusals_are_one_line_and_write_nothing(tmp_path, graph, feed, words):
    write(tmp_path, graph, w=(3, 4))
    np.save(tmp_path / "x.npy", feed)
    message = refusal("run", tmp_path / "model.onnx", "--inputs", tmp_path, "--outputs", tmp_path / "out")
    assert all(word in message for word in words), message
    assert message.count("\n") == 1
    assert not (tmp_path / "out").exists()


STEPS = {
    "in a branch": """y = If(k) <then_branch = t () => (int32[1] u) { u = Cast<to = 6>(q) },
                                 else_branch = e () => (int32[1] v) { v = Cast<to = 6>(q) }>""",
    "after a branch": """r = If(k) <then_branch = t () => (double[1] u) { s = Mul(d, a)\n u = Mul(s, b) },
                                    else_branch = e () => (double[1] v) { z = Mul(d, a)\n v = Mul(z, b) }>
                         y = Cast<to = 6>(r)""",
}


@pytest.mark.parametrize("place", STEPS)
def test_what_a_step_reads_keeps_its_rounding_across_a_body(tmp_path, place):
    graph = f"""(double[1] d, bool k) => (int32[1] y) <double a = {{0.7}}, double b = {{10}}> {{
        p = Mul(d, a)
        q = Mul(p, b)
        {STEPS[place]}
    }}"""
    assert interpreted(tmp_path, write(tmp_path, graph), {"d": np.array([3.0]), "k": np.array(True)}) == []


def test_what_a_step_reads_is_no_fused_multiply_add(tmp_path):
    graph = """(float[64] x, float[64] c) => (float[64] y) {
        p = Mul(x, x)\n q = Sub(p, c)\n r = Add(p, q)\n y = Sign(r) }"""
    x = np.linspace(1, 2, 64, dtype="f")
    assert interpreted(tmp_path, write(tmp_path, graph), {"x": x, "c": 2 * (x * x)}) == []
