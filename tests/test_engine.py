"""What a case in tests/language cannot state: explanations, traces, bodies, params and random operators."""

import json

import pytest
from harness import assert_equivalent, attempt, load, operators, refusal, report, reweave


@pytest.fixture
def case(tmp_path):
    """Writes a model and its rules, and gives the arguments that name them."""

    def write(graph, rules):
        (tmp_path / "in.onnxtxt").write_text(f'<ir_version: 9, opset_import: ["" : 18]>\n{graph}')
        (tmp_path / "case.rules").write_text(rules)
        return tmp_path / "in.onnxtxt", "-r", tmp_path / "case.rules"

    return write


def optimized(arguments, *flags):
    output = arguments[0].with_name("out.onnx")
    reweave("optimize", *arguments, "--no-std", "-o", output, *flags)
    return load(output)


SCALED = """g (float[3] x) => (float[2,3] y) <float[2,3] ones = {1, 1, 1, 1, 1, 1}> {
  inner = Tanh (x)
  y = Mul (inner, ones)
}"""


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ("Relu(x) * 1 => x", ["Relu(x)", "inner", "Tanh"]),
        ("Tanh(x) * 1 where x.rank == 2 => x", ["x.rank == 2"]),
        ("Tanh(x) * 1 where x.shape[4] == 2 => x", ["x.shape[4] == 2", "out of range"]),
        ("x * 1 => x", ["[2, 3]", "[3]"]),
    ],
    ids=["sub-pattern", "guard", "failed guard", "guarantee"],
)
def test_why_names_the_cause(case, rule, words):
    answer = reweave("match", *case(SCALED, f"rule tried: {rule};"), "--why", "y")
    assert all(word in answer for word in ["tried", *words]), answer


def test_trace_lists_each_rewrite(case, tmp_path):
    graph = "g (float[2] x) => (float[2] y) { a = Abs (x)\n b = Neg (a)\n c = Abs (b)\n y = Relu (c) }"
    arguments = case(graph, "rule abs_neg: Abs(-x) => Abs(x);\nrule abs_abs: Abs(a @ Abs(_)) => a;")
    done = attempt("optimize", *arguments, "--no-std", "-o", tmp_path / "out.onnx", "--trace", "--json")
    assert json.loads(done.stdout)["fired"] == {"abs_neg": 1, "abs_abs": 1}
    traced = [line for line in done.stderr.splitlines() if not line.startswith("[")]  # a slow run tells its progress
    assert [line.split(":")[0].split()[0] for line in traced] == ["abs_neg", "abs_abs"]


def test_rules_apply_inside_bodies(case):
    graph = """g (float[2] x, bool flag) => (float[2] y) <int64 trips = {3}, bool go = {1}> {
      y = Loop (trips, go, x) <body = step (int64 i, bool more, float[2] v) => (bool again, float[2] next) {
        again = Identity (more)
        r = Relu (v)
        rr = Relu (r)
        next = If (flag) <
          then_branch = yes () => (float[2] p) { a = Add (rr, x)\n b = Relu (a)\n p = Relu (b) },
          else_branch = no () => (float[2] q) { q = Sub (rr, x) }>
      }>
    }"""
    arguments = case(graph, "rule twice: Relu(r @ Relu(_)) => r;")
    after = optimized(arguments)
    body = after.graph.node[-1].attribute[0].g
    branches = {attribute.name: attribute.g for attribute in body.node[-1].attribute}
    assert [node.op_type for node in body.node].count("Relu") == 1
    assert [node.op_type for node in branches["then_branch"].node] == ["Add", "Relu"]
    assert_equivalent(load(arguments[0]), after, seeds=range(4))


TWO_RELUS = "g (float[2] a, float[8] b) => (float[2] p, float[8] q) { p = Relu (a)\n q = Relu (b) }"
WIDE = "param least: int = 4;\nrule wide: Relu(x: [n]) where n >= least => Max(x, 0);"


@pytest.mark.parametrize(
    ("flags", "result"),
    [([], ["Relu", "Max"]), (["--param", "least=2"], ["Max", "Max"]), (["--param", "least=9"], ["Relu", "Relu"])],
)
def test_param_overrides_its_default(case, flags, result):
    assert operators(optimized(case(TWO_RELUS, WIDE), *flags)) == result


@pytest.mark.parametrize(
    ("rules", "flags", "name"),
    [
        (WIDE, ["--param", "least=many"], "least"),
        (WIDE, ["--param", "lest=2"], "lest"),
        (WIDE.replace(" = 4", ""), [], "least"),
        ("extern fn fits(x: tensor) -> bool;\nrule r: Relu(x) where fits(x) => Max(x, 0);", [], "fits"),
    ],
    ids=["wrong type", "unknown", "no value", "extern"],
)
def test_what_is_not_supplied_is_named(case, tmp_path, rules, flags, name):
    assert name in refusal("optimize", *case(TWO_RELUS, rules), "--no-std", "-o", tmp_path / "out.onnx", *flags)


def test_table_is_keyed_by_value_name(case, tmp_path):
    (tmp_path / "table.json").write_text(json.dumps({"b": {"max": 6, "tiles": [2, 4]}}))
    rules = "param t: table;\nrule cap [lossy]: Relu(x) where t[x].tiles[1] == 4 => Clip(x, 0, t[x].max);"
    after = optimized(case(TWO_RELUS, rules), "--numerics", "lossy", "--param", f"t={tmp_path / 'table.json'}")
    assert operators(after) == ["Relu", "Clip"]


def test_random_operators_are_not_duplicated(case):
    graph = "g () => (float[2] y) <float[2] like = {0, 0}> { r = RandomUniformLike (like)\n y = Add (r, r) }"
    arguments = case(graph, "rule careless: Add(r @ RandomUniformLike(x), r) => r + RandomUniformLike(x);")
    assert len(report("match", *arguments)["matches"]) == 1
    assert operators(optimized(arguments)) == ["RandomUniformLike", "Add"]


def test_outlined_blocks_may_differ(case):
    graph = """g (float[2,3] x) => (float[2,3] y) {
      a = Softmax <axis = 0> (x)
      a1 = Tanh (a)
      a2 = Relu (a1)
      b = Softmax <axis = 1> (a2)
      b1 = Tanh (b)
      b2 = Relu (b1)
      c = Softmax <axis = 0> (b2)
      c1 = Exp (c)
      y = Relu (c1)
    }"""
    rules = """
    rule offload: Relu(Unary(Softmax(_, ..))) => outline("com.example", "Block");
    """
    arguments = case(graph, rules)
    after = optimized(arguments)
    assert [node.domain for node in after.graph.node] == ["com.example"] * 3
    assert_equivalent(load(arguments[0]), after)


def test_uses_of_a_custom_operator_may_differ(case):
    graph = """g (float[4] x, double[2,2] d) => (float[4] plain, float[4] steep, double[2,2] wide) <float k = {3}> {
      s = Sigmoid (x)
      plain = Mul (x, s)
      kx = Mul (x, k)
      t = Sigmoid (kx)
      steep = Mul (x, t)
      u = Sigmoid (d)
      wide = Mul (d, u)
    }"""
    rules = """
    op Swish in "com.example" (x, beta: float = 1.0) = x * Sigmoid(x * beta);
    rule plain [rounding]: x * Sigmoid(x) => Swish(x);
    rule scaled [rounding]: x * Sigmoid(x * k: scalar) => Swish(x, beta = value(k));
    """
    arguments = case(graph, rules)
    after = optimized(arguments)
    assert [node.domain for node in after.graph.node] == ["com.example"] * 3
    assert_equivalent(load(arguments[0]), after)


def test_folding_does_not_spell_out_a_broadcast(case):
    graph = "g (float[512,512] x) => (float[512,512] y) <float k = {2}> { y = Mul (x, k) }"
    after = optimized(case(graph, "rule spread [once]: x * k: scalar => x * Expand(k, x.shape);"))
    assert after.ByteSize() < 2000
