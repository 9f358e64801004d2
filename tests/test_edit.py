"""`reweave edit`, judged by ONNX's checker and by ONNX Runtime on the models that went in."""

import numpy as np
import onnx
import pytest
from harness import assert_close, attempt, load, oracle, random_feeds, refusal, reweave


def text(graph, opset=18, imports="", ir=10):
    return f'<ir_version: {ir}, opset_import: ["" : {opset}{imports}]>\n{graph}'


RESIDUAL = text("""g (float[N, 4] x, float[N, 4] mask) => (float[N, 4] y) <float[4] w = {1, 2, 3, 4}> {
    [scale] a = Mul(x, w)
    b = Relu(a)
    c = Mul(b, mask)
    y = Add(c, a)
}""")
BRANCH = text("""g (float[3] x, bool c) => (float[3] y) {
    a = Neg(x)
    y = If(c) <then_branch = t () => (float[3] inner) { inner = Exp(a) },
               else_branch = e () => (float[3] other) { other = Abs(a) }>
}""")


@pytest.fixture
def write(tmp_path):
    def write(name, source):
        (tmp_path / f"{name}.onnxtxt").write_text(source)
        return tmp_path / f"{name}.onnxtxt"

    return write


def edit(model, *flags):
    out = model.with_name("out.onnx")
    reweave("edit", model, "-o", out, *flags)
    result = load(out)
    onnx.checker.check_model(result, full_check=True)
    return result


def ends(model):
    return [value.name for value in model.graph.input], [value.name for value in model.graph.output]


def dims(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def assert_composes(joined, *paths):
    """For models of one input and one output each."""
    for seed in (0, 1):
        feeds = random_feeds(joined, seed)
        (value,) = feeds.values()
        for model in map(load, paths):
            (value,) = oracle(model, {model.graph.input[0].name: value})
        assert_close(oracle(joined, feeds), [value])


def test_added_outputs_have_types_and_the_inner_values(write):
    path = write("m", RESIDUAL)
    result = edit(path, "--add-output", "b", "--add-output", "y", "--add-output", "x", "--add-output", "w")
    assert ends(result) == (["x", "mask"], ["y", "b", "x", "w"])
    assert dims(result.graph.output[1]) == ["N", 4]
    feeds = random_feeds(result)
    w = np.arange(1, 5, dtype=np.float32)
    assert_close(oracle(result, feeds), [*oracle(load(path), feeds), np.maximum(feeds["x"] * w, 0), feeds["x"], w])


def test_the_two_halves_of_a_cut_compute_the_whole(write):
    path = write("m", RESIDUAL)
    top, bottom = edit(path, "--outputs", "b,a"), edit(path, "--inputs", "b,mask,a")
    assert (ends(top), ends(bottom)) == ((["x"], ["b", "a"]), (["b", "mask", "a"], ["y"]))
    assert (len(top.graph.node), len(bottom.graph.node), len(bottom.graph.initializer)) == (2, 2, 0)
    feeds = random_feeds(load(path))
    b, a = oracle(top, {"x": feeds["x"]})
    assert_close(oracle(bottom, {"a": a, "b": b, "mask": feeds["mask"]}), oracle(load(path), feeds))


def test_a_cut_may_pass_through_one_output_of_a_node_and_a_constant(write):
    graph = """g (float[4] x) => (float[2] y) <float[2] k = {1, 1}> {
        p, q = Split<num_outputs = 2>(x)
        s = Sub(p, q)
        y = Mul(s, k)
    }"""
    result = edit(write("m", text(graph)), "--inputs", "x,q,k")
    feeds = random_feeds(result)
    assert_close(oracle(result, feeds), [(feeds["x"][:2] - feeds["q"]) * feeds["k"]])


def test_a_cut_takes_sizes_and_types_from_its_own_inputs(write):
    graph = """g (float[N, 2, 3] x) => (float[N, 6] y) <int64[1] rest = {-1}, double two = {2}> {
        batch = Shape<end = 1>(x)
        target = Concat<axis = 0>(batch, rest)
        k = CastLike(two, x)
        t = Transpose<perm = [1, 0, 2]>(x)
        u = Mul(t, k)
        y = Reshape(u, target)
    }"""
    path = write("m", text(graph))
    result = edit(path, "--inputs", "t")
    assert ends(result) == (["t"], ["y"])
    feeds = random_feeds(load(path), 1)
    assert_close(oracle(result, {"t": feeds["x"].transpose(1, 0, 2).copy()}), oracle(load(path), feeds))


def test_bodies_follow_a_cut_and_a_rename(write):
    result = edit(write("m", BRANCH), "--inputs", "a,c", "--rename", "a=inner")
    value = np.float32([-1, 0, 2])
    assert_close(oracle(result, {"inner": value, "c": np.array(True)}), [np.exp(value)])


def test_renames_apply_at_once(write):
    path = write("m", RESIDUAL)
    result = edit(path, "--rename", "x=mask", "--rename", "mask=x", "--rename", "y=a=b", "--rename", "b=active")
    assert ends(result) == (["mask", "x"], ["a=b"])
    assert result.graph.node[1].output == ["active"]
    feeds = random_feeds(load(path))
    assert_close(oracle(result, {"mask": feeds["x"], "x": feeds["mask"]}), oracle(load(path), feeds))


@pytest.mark.parametrize(
    ("source", "flags", "message"),
    [
        (RESIDUAL, "--add-output nope", "no value 'nope'"),
        (RESIDUAL, "--outputs scale", "is a node, not a value; it makes 'a'"),
        (RESIDUAL, "--outputs a,a", "listed twice"),
        (RESIDUAL, "--inputs b", "also depend on 'x', 'mask'"),
        (RESIDUAL, "--rename a=b", "another value is named 'b'"),
        (RESIDUAL, "--rename a=z --rename b=z", "both be named 'z'"),
        (RESIDUAL, "--rename a=", "is empty"),
        (BRANCH, "--add-output inner", "inside the If node"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(write, tmp_path, source, flags, message):
    assert message in refusal("edit", write("m", source), "-o", tmp_path / "out.onnx", *flags.split())
    assert not (tmp_path / "out.onnx").exists()


@pytest.mark.parametrize("flags", ["--rename a", "--connect a=b"])
def test_wrong_usage(write, tmp_path, flags):
    assert attempt("edit", write("m", RESIDUAL), "-o", tmp_path / "out.onnx", *flags.split()).returncode == 2


# Every name clashes, and each of these operators changed its form or its meaning at some opset.
OLD = text(
    """g (float[N, 2, 3] x) => (float[N, 2, 3] y) <float[1] w = {2}> {
    [n] t = Softmax<axis = 1>(x)
    u = Clip<min = 0.1, max = 0.3>(t)
    m = ReduceSum<axes = [2]>(u)
    s = Add(u, m)
    y = Mul(s, w)
}""",
    opset=9,
    ir=4,
)
MIDDLE = text(
    """g (float[B, 2, 3] x) => (float[B, 2, 3] y) <float[1] w = {5}> {
    [n] t = Softmax<axis = 1>(x)
    m = ReduceMean<axes = [1]>(t)
    u = Sub(x, m)
    y = Mul(u, w)
}""",
    opset=13,
    ir=7,
)
NEW = text("g (float[N, 2, 3] x) => (float[N, 2, 3] y) <float[1] w = {7}> { [n] t = Gelu(x) y = Add(t, w) }", 20)


@pytest.mark.parametrize("sources", [(OLD, MIDDLE, NEW), (NEW, OLD, MIDDLE), (MIDDLE, NEW, OLD)])
def test_joining_across_opsets_and_clashing_names(write, sources):
    before, model, after = (write(name, source) for name, source in zip("abc", sources, strict=True))
    joined = edit(model, "--prepend", before, "--append", after)
    assert ends(joined) == (["x"], ["y"])
    assert [entry.version for entry in joined.opset_import] == [20]
    assert dims(joined.graph.output[0]) == dims(joined.graph.input[0])
    assert_composes(joined, before, model, after)


def test_an_added_output_survives_a_join(write):
    model, after = write("a", MIDDLE), write("b", NEW)
    joined = edit(model, "--append", after, "--add-output", "y", "--add-output", "t")
    assert ends(joined) == (["x"], ["y_1", "y", "t"])
    feeds = random_feeds(joined)
    middle = oracle(load(model), feeds)
    assert_close(oracle(joined, feeds)[:2], oracle(load(after), {"x": middle[0]}) + middle)


def test_functions_of_one_name_stay_apart(write):
    def calling(op, opset):
        function = f'<domain: "local", opset_import: ["" : {opset}]> f (a) => (b) {{ b = {op}(a) }}'
        return text("g (float[2, 3] x) => (float[2, 3] y) { y = local.f(x) }\n" + function, opset, ', "local" : 1')

    first, second = write("a", calling("Sigmoid", 13)), write("b", calling("Neg", 18))
    assert_composes(edit(first, "--append", second), first, second)


def test_bodies_of_both_models_keep_their_own_names(write):
    path = write("m", BRANCH)
    joined = edit(path, "--append", path)
    assert ends(joined) == (["x", "c"], ["y"])
    x = np.float32([-1, 0, 2])
    assert_close(oracle(joined, {"x": x, "c": np.array(True)}), [np.exp(-np.exp(-x))])


def test_dimension_names_have_the_scope_of_their_model(write):
    first = write("a", text("g (float[N, M] x) => (float[M, N] y) { y = Transpose(x) }"))
    second = write("b", text("g (float[N, K] y, float[K, M] v) => (float[N, M] z) { z = MatMul(y, v) }"))
    joined = edit(first, "--append", second)
    assert [dims(value) for value in [*joined.graph.input, *joined.graph.output]] == [
        ["N", "M"],
        ["N", "M_1"],
        ["M", "M_1"],
    ]
    feeds = random_feeds(joined)
    assert_close(oracle(joined, feeds), [feeds["x"].T @ feeds["v"]])


def test_a_size_that_the_second_model_needs_is_declared(write):
    first = write("a", MIDDLE)
    second = write("b", text("g (float[1, 2, 3] x) => (float[6] z) <int64[1] s = {6}> { z = Reshape(x, s) }"))
    joined = edit(first, "--append", second)
    assert dims(joined.graph.input[0]) == [1, 2, 3]
    assert_composes(joined, first, second)


def test_an_ambiguous_seam_needs_connect(write, tmp_path):
    model = write("m", RESIDUAL)
    before = write("p", text("g (uint8[N, 4] raw) => (float[N, 4] scaled) { scaled = Cast<to = 1>(raw) }"))
    flags = ["edit", model, "-o", tmp_path / "no.onnx", "--prepend", before]
    assert "--connect OUTPUT=INPUT" in refusal(*flags)
    assert "'scaled=typo' does not name" in refusal(*flags, "--connect", "scaled=x", "--connect", "scaled=typo")
    joined = edit(model, "--prepend", before, "--connect", "scaled=mask")
    assert ends(joined) == (["raw", "x"], ["y"])
    feeds = random_feeds(joined)
    assert_close(oracle(joined, feeds), oracle(load(model), {"x": feeds["x"], "mask": np.float32(feeds["raw"])}))


@pytest.mark.parametrize("declared", ["int32[N, 2, 3]", "float[N, 6]", "float[N, 2, 4]"])
def test_a_seam_of_two_types_is_refused(write, tmp_path, declared):
    after = write("b", text(f"g ({declared} v) => ({declared} z) {{ z = Neg(v) }}"))
    message = refusal("edit", write("a", MIDDLE), "-o", tmp_path / "no.onnx", "--append", after)
    assert "cannot feed the input 'v'" in message


def test_two_versions_of_an_unknown_domain_are_refused(write, tmp_path):
    graph = "g (float[2] x) => (float[2] y) { y = acme.Op(x) }"
    first, second = (write(f"v{version}", text(graph, imports=f', "acme" : {version}')) for version in (1, 2))
    assert "versions 1 and 2 of 'acme'" in refusal("edit", first, "-o", tmp_path / "no.onnx", "--append", second)
    assert len(edit(first, "--append", first).graph.node) == 2


@pytest.mark.parametrize(
    ("above", "size"),
    [
        ("a = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (x)", "s = Shape (x) k = Gather (s, zero)"),
        ("a = MaxPool <kernel_shape = [3, 2]> (x)", "k = Shape <start = 2, end = 3> (x)"),
        ("a = Concat <axis = 3> (x, x, x)", "k = Shape <start = 3> (x)"),
        ("a = Relu (x)", "n = Size (x) k = Unsqueeze (n, zero)"),
        ("a = Relu (x)", "p = MaxPool <kernel_shape = [3, 3], strides = [2, 2]> (x) k = Shape <start = 3> (p)"),
        ("a = Relu (x)", "t = Transpose <perm = [0, 1, 3, 2]> (x) f = Flatten (t) k = Shape <start = 1> (f)"),
    ],
    ids=["batch", "window", "multiple", "count", "stride", "product"],
)
def test_a_cut_measures_sizes_again(above, size, write):
    path = write(
        "m",
        text(f"""g (float[n,2,h,w] x) => (float[k] y, float[n,2,r,c] a) <int64[1] zero = {{0}}>
            {{ {above} {size} m = ReduceMean <keepdims = 0> (a) y = Expand (m, k) }}"""),
    )
    tail = edit(path, "--inputs", "a", "--outputs", "y")
    for shape in ((3, 2, 7, 10), (1, 2, 4, 5)):
        y, a = oracle(load(path), {"x": np.random.default_rng(0).standard_normal(shape, "f4")})
        assert_close(oracle(tail, {"a": a}), [y])


def test_a_cut_needs_a_size_that_pooling_has_lost(write):
    path = write(
        "m",
        text("""g (float[1,1,h] x) => (int64[1] y)
            { a = MaxPool <kernel_shape = [2], strides = [2]> (x) y = Shape <start = 2> (x) }"""),
    )
    assert "also depend on 'x'" in refusal("edit", path, "-o", path.with_name("out.onnx"), "--inputs", "a")
