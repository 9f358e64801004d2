"""The search over laws. Each file of algebra/ states in its first comments what `optimize` must reach."""

import random
import re

import numpy as np
import onnx
import onnx.parser
import pytest
from harness import ROOT, assert_equivalent, load, operators, refusal, report, reweave

CASES = sorted((ROOT / "tests/algebra").glob("*.onnxtxt"))
HEADER = '<ir_version: 9, opset_import: ["" : 18]>\n'


def outline(model, value=None):
    """The expression that computes a value, without its constants: `Relu(Conv(x))`."""
    value = value or model.graph.output[0].name
    node = next((node for node in model.graph.node if value in node.output), None)
    if node is None:
        return value
    constants = {tensor.name for tensor in model.graph.initializer} | {""}
    return f"{node.op_type}({', '.join(outline(model, name) for name in node.input if name not in constants)})"


def run_case(case, out, *flags):
    text = case.read_text()
    level = "fast" if "# numerics fast" in text else "rounding"
    report("optimize", case, "-o", out, "--numerics", level, *flags)
    after = load(out)
    for limit in re.findall(r"^# at most (\d+)", text, re.MULTILINE):
        assert len(operators(after)) <= int(limit), outline(after)
    for start in re.findall(r"^# ends with (.*)", text, re.MULTILINE):
        assert outline(after).startswith(start)
    assert_equivalent(load(case), after, positive="# positive inputs" in text)
    return out.read_bytes()


def shuffled_laws(path, seed):
    laws = re.findall(r"^law .*?;$", (ROOT / "rules/laws.rules").read_text(), re.MULTILINE | re.DOTALL)
    random.Random(seed).shuffle(laws)
    path.write_text("\n".join(laws))
    return path


def optimize(folder, graph, rules=None, *flags, positive=False):
    """The optimised model, checked against the original, and the report of the search."""
    source, out = folder / "in.onnx", folder / "out.onnx"
    before = onnx.parser.parse_model(HEADER + graph)
    onnx.save(before, source)
    if rules is not None:
        (folder / "own.rules").write_text(rules)
        flags = ("-r", folder / "own.rules", "--no-std", *flags)
    search = report("optimize", source, "-o", out, *flags).get("search")
    after = load(out)
    assert_equivalent(before, after, positive=positive)
    return after, search


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_case(case, tmp_path):
    run_case(case, tmp_path / "out.onnx")


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("orders")
    files = [shuffled_laws(folder / f"{seed}.rules", seed) for seed in range(2)]
    for path in files:
        reweave("compile", path, "-o", path.with_suffix(".rwa"))
    return [path.with_suffix(".rwa") for path in files]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_the_order_of_laws_does_not_matter(case, orders, tmp_path):
    first, second = (run_case(case, tmp_path / "out.onnx", "--no-std", "-r", rules) for rules in orders)
    assert first == second


def square(body, inputs="a b c"):
    return f"g ({', '.join(f'float[8,8] {name}' for name in inputs.split())}) => (float[8,8] y) {body}"


FACTOR = square("{ p = Mul(a, b) q = Mul(a, c) y = Add(p, q) }")
DISTRIBUTE = "law distribute [rounding]: a * b + a * c <=> a * (b + c);"

OWN_LAWS = {
    "alone": (DISTRIBUTE, FACTOR, "Mul(a, Add(b, c))"),
    "undeclared commutativity": (
        DISTRIBUTE,
        square("{ p = Mul(a, b) q = Mul(c, a) y = Add(p, q) }"),
        "Add(Mul(a, b), Mul(c, a))",
    ),
    "commutativity spelt out": (
        DISTRIBUTE + "law swap: a * b <=> b * a;",
        square("{ p = Mul(a, b) q = Mul(c, a) y = Add(p, q) }"),
        "Mul(a, Add(b, c))",
    ),
    "right to left": ("law l: Relu(x) <=> Relu(Relu(x));", square("{ r = Relu(a) y = Relu(r) }", "a"), "Relu(a)"),
    "range holds": (
        "law l: Abs(x) <=> x where x.min >= 0;",
        square("{ r = Relu(a) y = Abs(r) }", "a"),
        "Relu(a)",
    ),
    "range fails in a twin region": (
        "law l: Abs(x) <=> x where x.min >= 0;",
        square("{ t = Tanh(a) u = Abs(t) r = Softplus(u) y = Abs(r) }", "a"),
        "Softplus(Abs(Tanh(a)))",
    ),
    "attribute": (
        "law l: Transpose(a, perm = p) + Transpose(b, perm = p) <=> Transpose(a + b, perm = p);",
        square("{ s = Transpose(a) t = Transpose <perm = [1, 0]> (b) y = Add(s, t) }", "a b"),
        "Transpose(Add(a, b))",
    ),
    "attribute differs": (
        "law l: Transpose(a, perm = p) + Transpose(b, perm = p) <=> Transpose(a + b, perm = p);",
        square("{ s = Transpose(a) t = Transpose <perm = [0, 1]> (b) y = Add(s, t) }", "a b"),
        "Add(Transpose(a), Transpose(b))",
    ),
    "attribute is not the default": (
        "law l: Softmax(x + c: scalar) => Softmax(x);",
        square("<float k = {3}> { s = Add(a, k) y = Softmax <axis = 0> (s) }", "a"),
        "Softmax(Add(a))",
    ),
    "rest": (
        "law l [rounding]: s @ Softmax(x + c: scalar, ..) => Softmax(x, ..s);",
        square("<float k = {3}> { s = Add(a, k) y = Softmax <axis = 0> (s) }", "a"),
        "Softmax(a)",
    ),
    "literal": (
        "law l [rounding]: 1 / (1 + Exp(-x)) <=> Sigmoid(x);",
        square("<float k = {1}> { n = Neg(a) e = Exp(n) s = Add(k, e) y = Div(k, s) }", "a"),
        "Sigmoid(a)",
    ),
    "other literal": (
        "law l [rounding]: 1 / (1 + Exp(-x)) <=> Sigmoid(x);",
        square("<float k = {2}> { n = Neg(a) e = Exp(n) s = Add(k, e) y = Div(k, s) }", "a"),
        "Div(Add(Exp(Neg(a))))",
    ),
    "recursive pattern": (
        "pattern Signs(x) = x | -Signs(x); law l: Abs(Signs(x)) => Abs(x);",
        square("{ n = Neg(a) m = Neg(n) o = Neg(m) y = Abs(o) }", "a"),
        "Abs(a)",
    ),
    "list": (
        "law l: Concat(Relu(each xs)..., axis = n) => Relu(Concat(xs..., axis = n));",
        "g (float[4,8] a, float[4,8] b) => (float[8,8] y) { p = Relu(a) q = Relu(b) y = Concat <axis = 0> (p, q) }",
        "Relu(Concat(a, b))",
    ),
    "shape would change": (
        "law l [rounding]: a * 0 => 0;",
        square("<float k = {0}> { y = Mul(a, k) }", "a"),
        "Mul(a)",
    ),
    "opset lacks the target": (
        "law l [rounding]: x * (1 + Erf(x / _: scalar)) * 0.5 => Gelu(x);",
        square(
            "<float r = {1.4142135}, float k = {1}, float h = {0.5}>"
            "{ d = Div(a, r) e = Erf(d) s = Add(k, e) m = Mul(a, s) y = Mul(m, h) }",
            "a",
        ),
        "Mul(Mul(a, Add(Erf(Div(a)))))",
    ),
}


@pytest.mark.parametrize("name", OWN_LAWS)
def test_own_law(name, tmp_path):
    rules, graph, expected = OWN_LAWS[name]
    assert outline(optimize(tmp_path, graph, rules)[0]) == expected


@pytest.mark.parametrize("flags", [("--numerics", "exact"), ("--skip", "distribute")])
def test_a_law_that_is_off_does_nothing(flags, tmp_path):
    assert operators(optimize(tmp_path, FACTOR, DISTRIBUTE, *flags)[0]) == ["Mul", "Mul", "Add"]


def test_a_law_that_cannot_be_searched_is_refused(tmp_path):
    (tmp_path / "own.rules").write_text("law sink: out @ Relu(t @ Transpose(x, ..)) => Transpose(out[t := x], ..t);")
    message = refusal("optimize", CASES[0], "-o", tmp_path / "out.onnx", "-r", tmp_path / "own.rules")
    assert "'sink' cannot be searched" in message
    assert not (tmp_path / "out.onnx").exists()


def test_the_report_says_why_the_search_ended(tmp_path):
    search = optimize(tmp_path, FACTOR, DISTRIBUTE)[1]
    assert (search["end"], search["gains"]) == ("settled", 1)
    endless = "law grow [rounding]: Sin(x) => Sin(x + 6.283185307);"
    after, search = optimize(tmp_path, square("{ y = Sin(a) }", "a"), endless)
    assert (operators(after), search["gains"]) == (["Sin"], 0)
    assert search["end"].endswith("limit")


def test_bodies_are_searched(tmp_path):
    graph = """g (float[8,8] a, float[8,8] b, float[8,8] c, bool k) => (float[8,8] y) {
        y = If(k) <then_branch = t () => (float[8,8] u) { p = Mul(a, b) q = Mul(a, c) u = Add(p, q) },
                   else_branch = e () => (float[8,8] v) { v = Relu(a) }> }"""
    branches = {body.name: body.g for body in optimize(tmp_path, graph)[0].graph.node[0].attribute}
    assert [node.op_type for node in branches["then_branch"].node] == ["Add", "Mul"]


def sum_of_products(count, factor, signs=("Add",)):
    inputs = sorted({f"x{factor(i)}" for i in range(count)}) + [f"w{i}" for i in range(count)]
    lines = [f"p{i} = Mul(x{factor(i)}, w{i})" for i in range(count)]
    lines += [f"s{i} = {signs[i % len(signs)]}({f's{i - 1}' if i > 1 else 'p0'}, p{i})" for i in range(1, count)]
    return (
        f"g ({', '.join(f'float[4,4] {name}' for name in inputs)}) => (float[4,4] s{count - 1}) {{{' '.join(lines)}}}"
    )


@pytest.mark.parametrize("factors", [1, 7, 300])
def test_a_long_sum_keeps_one_product_for_each_factor(factors, tmp_path):
    after, _ = optimize(tmp_path, sum_of_products(300, lambda i: i % factors))
    assert (operators(after).count("Mul"), operators(after).count("Add")) == (factors, 299)


def test_a_long_sum_with_signs_factors_too(tmp_path):
    after, _ = optimize(tmp_path, sum_of_products(300, lambda i: i % 4, ("Add", "Sub", "Sub")))
    assert operators(after).count("Mul") == 4
    assert len(operators(after)) == 4 + 299


def random_graph(generator, dtype):
    """Arithmetic over shapes that broadcast, with shared values and two outputs. Floats stay positive."""
    shapes = {"a": "[4,4]", "b": "[4,4]", "c": "[4]", "d": "[4,1]"}
    binary = ["Add", "Mul", "Mul", "Div"] if dtype == "float" else ["Add", "Mul", "Sub"]
    unary = ["Sqrt", "Reciprocal", "Abs"] if dtype == "float" else ["Neg", "Abs"]
    values, lines = [*shapes, "two"], []
    for i in range(generator.randint(4, 12)):
        first, second = generator.choice(values[-3:]), generator.choice(values)
        call = f"{generator.choice(binary)}({first}, {second})"
        lines.append(f"t{i} = {call if generator.random() < 0.8 else f'{generator.choice(unary)}({first})'}")
        values.append(f"t{i}")
    lines += [f"y = Mul(a, {values[-1]})", f"z = Add(b, {generator.choice(values[-4:])})"]
    inputs = ", ".join(f"{dtype}{shape} {name}" for name, shape in shapes.items())
    return f"g ({inputs}) => ({dtype}[4,4] y, {dtype}[4,4] z) <{dtype} two = {{2}}> {{{' '.join(lines)}}}"


@pytest.mark.parametrize("seed", range(16))
def test_random_arithmetic_keeps_its_results(seed, tmp_path):
    graph = random_graph(random.Random(seed), "int32" if seed % 3 == 0 else "float")
    optimize(tmp_path, graph, None, "--numerics", "fast", positive=True)


def layers(inputs, body, **weights):
    model = onnx.parser.parse_model(f"{HEADER}g ({inputs}) => (float y) {body}")
    for name, shape in weights.items():
        values = np.random.default_rng(len(shape) + sum(shape)).normal(size=shape).astype("f")
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return onnx.shape_inference.infer_shapes(model)


IMAGE, TOKENS = "float[1,32,16,16] x", "float[2,40,32] x"
POOL = "AveragePool<kernel_shape = [2, 2], strides = [2, 2]>"
BLUR = "AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1], count_include_pad = {}>"
NARROW = {"w": (8, 32, 1, 1), "b": (8,)}
EVERY_OTHER = "<int64[2] s = {0, 0}, int64[2] e = {99, 99}, int64[2] a = {2, 3}, int64[2] k = {2, 2}>"
LAYERS = {
    "a pooling goes first": (layers(IMAGE, f"{{ c = Conv(x, w, b) y = {POOL}(c) }}", **NARROW), "Conv(AveragePool(x))"),
    "a blur goes last": (
        layers(IMAGE, f"{{ p = {BLUR.format(0)}(x) y = Conv(p, w, b) }}", **NARROW),
        "AveragePool(Conv(x))",
    ),
    "a bias stays out of the padding": (
        layers(IMAGE, f"{{ p = {BLUR.format(1)}(x) y = Conv(p, w, b) }}", **NARROW),
        "Conv(AveragePool(x))",
    ),
    "a bias stays out of a window that overhangs": (
        layers(
            "float[1,32,15,15] x",
            f"{{ c = Conv(x, w, b) y = {POOL[:-1]}, ceil_mode = 1, count_include_pad = 1>(c) }}",
            **NARROW,
        ),
        "AveragePool(Conv(x))",
    ),
    "a mean goes first": (
        layers(IMAGE, "{ c = Conv(x, w, b) y = GlobalAveragePool(c) }", **NARROW),
        "Conv(GlobalAveragePool(x))",
    ),
    "an enlargement goes last": (
        layers(
            IMAGE, '<float[4] s = {1, 1, 2, 2}> { r = Resize<mode = "linear">(x, , s) y = Conv(r, w, b) }', **NARROW
        ),
        "Resize(Conv(x))",
    ),
    "a reduction goes first": (
        layers(IMAGE, "<float[4] s = {1, 1, 0.5, 0.5}> { c = Conv(x, w, b) y = Resize(c, , s) }", **NARROW),
        "Conv(Resize(x))",
    ),
    "branches add up": (
        layers(
            IMAGE, "{ p = Conv<pads = [1, 1, 1, 1]>(x, v) q = Conv(x, w, b) y = Add(p, q) }", v=(8, 32, 3, 3), **NARROW
        ),
        "Conv(x)",
    ),
    "a joined enlargement goes last": (
        layers(
            f"{IMAGE}, float[1,480,2,2] z",
            "<float[4] s = {1, 1, 8, 8}> { r = Resize(z, , s) j = Concat<axis = 1>(x, r) y = Conv(j, w) }",
            w=(8, 512, 1, 1),
        ),
        "Add(Conv(x), Resize(Conv(z)))",
    ),
    "convolutions collapse": (
        layers(IMAGE, "{ p = Conv(x, v, a) y = Conv(p, w, b) }", v=(32, 32, 3, 3), a=(32,), **NARROW),
        "Conv(x)",
    ),
    "a bottleneck stays": (
        layers(IMAGE, "{ p = Conv(x, w, b) y = Conv(p, v) }", v=(32, 8, 1, 1), **NARROW),
        "Conv(Conv(x))",
    ),
    "linear layers collapse": (
        layers(TOKENS, "{ p = MatMul(x, v) q = Add(p, a) y = MatMul(q, w) }", v=(32, 128), a=(128,), w=(128, 16)),
        "Add(MatMul(x))",
    ),
    "a subsampling is a stride": (
        layers(IMAGE, f"{EVERY_OTHER} {{ c = Conv(x, w) r = Relu(c) y = Slice(r, s, e, a, k) }}", w=(8, 32, 3, 3)),
        "Relu(Conv(x))",
    ),
    "only the last row is computed": (
        layers(
            TOKENS,
            "<int64 i = {-1}> { n = LayerNormalization(x, g) p = MatMul(n, w) t = Tanh(p) y = Gather<axis = 1>(t, i) }",
            g=(32,),
            w=(32, 64),
        ),
        "Tanh(MatMul(LayerNormalization(Gather(x))))",
    ),
    "a rising function goes last": (
        layers(IMAGE, "{ s = Sigmoid(x) y = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(s) }"),
        "Sigmoid(MaxPool(x))",
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_laws_reach_through_layers(name, tmp_path):
    before, expected = LAYERS[name]
    onnx.save(before, tmp_path / "in.onnx")
    report("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    after = load(tmp_path / "out.onnx")
    assert outline(after) == expected
    assert_equivalent(before, after)


def test_a_deep_network_computes_only_the_row_that_is_read_of_its_last_layers(tmp_path):
    block = "p{0} = MatMul(x{0}, v) t{0} = Tanh(p{0}) q{0} = MatMul(t{0}, w) s{0} = Add(q{0}, x{0}) {1} = {2}"
    mixed = [block.format(i, f"x{i + 1}", f"Softmax<axis = 1>(s{i})") for i in range(12)]
    last = block.format(12, "n", "LayerNormalization(s12, g)")
    body = f"<int64 i = {{0}}> {{ {' '.join(mixed)} {last} y = Gather<axis = 1>(n, i) }}"
    before = layers("float[2,40,32] x0", body, v=(32, 128), w=(128, 32), g=(32,))
    onnx.save(before, tmp_path / "in.onnx")
    report("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    kinds = operators(load(tmp_path / "out.onnx"))
    assert kinds[kinds.index("Gather") - 1] == "Softmax"
    assert kinds[-1] == "LayerNormalization"
