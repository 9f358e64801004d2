"""The Python package, imported from the build folder, against the command and ONNX Runtime."""

import gc
import os
import subprocess
import sys
import threading
import tomllib
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import numpy as np
import onnx
import onnx.parser
import pytest
from harness import assert_close, assert_equivalent, operators, oracle, random_feeds

BUILT = Path(harness.REWEAVE).parent / "python"
if not BUILT.is_dir():
    pytest.skip("configured without REWEAVE_PYTHON", allow_module_level=True)
sys.path.insert(0, str(BUILT))
import reweave  # noqa: E402

RULES = "rule twice: Neg(Neg(x)) => x;\nrule inner: Abs(Relu(x)) => Relu(x);\n"


def parse(graph):
    return onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18]>\n' + graph)


@pytest.fixture
def model():
    return parse("""g (float[N, 4] x) => (float[N, 4] y, float[N, 4] r) {
        a = Neg(x)  b = Neg(a)  r = Relu(b)  y = Abs(r)
    }""")


@pytest.fixture
def files(model, tmp_path):
    onnx.save(model, tmp_path / "m.onnx")
    (tmp_path / "my own.rules").write_text(RULES)
    return tmp_path / "m.onnx", tmp_path / "my own.rules"


def test_the_wheel_has_the_version_of_the_library():
    assert tomllib.loads((harness.ROOT / "pyproject.toml").read_text())["project"]["version"] == reweave.__version__


def test_optimize_does_what_the_command_does(model, files, tmp_path):
    path, rules = files
    flags = ["-r", rules, "--dim", "N=2", "--opset", "20", "--check"]
    printed = harness.report("optimize", path, "-o", tmp_path / "out.onnx", *flags)
    original = model.SerializeToString()
    for source, given in [(model, RULES), (path, rules), (str(path), str(rules)), (original, [rules])]:
        report = {}
        result = reweave.optimize(source, rules=given, dim={"N": 2}, opset=20, check=True, report=report)
        assert result == onnx.load(tmp_path / "out.onnx")
        assert (report["fired"], report["check"]) == (printed["fired"], printed["check"])
    assert model.SerializeToString() == original
    assert_equivalent(model, reweave.optimize(model))


def test_keywords(model, tmp_path):
    assert operators(reweave.optimize(model, RULES, no_std=True, only=["twice"])) == ["Relu", "Abs"]
    assert operators(reweave.optimize(model, RULES, no_std=True, skip="twice,inner")) == operators(model)
    switch = "param on: bool = false; rule twice: Neg(Neg(x)) where on => x;"
    assert "Neg" in operators(reweave.optimize(model, switch, no_std=True))
    assert "Neg" not in operators(reweave.optimize(model, switch, no_std=True, param={"on": True}))
    lines = []
    fixed = reweave.optimize(model, RULES, shape={"x": (3, 4)}, trace=lines.append, output=tmp_path / "o.onnx")
    assert fixed.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
    assert fixed == onnx.load(tmp_path / "o.onnx") and any("twice" in line for line in lines)
    with pytest.raises(ZeroDivisionError):
        reweave.optimize(model, RULES, trace=lambda line: 1 / 0)


def test_tables_lists_and_the_forms_of_the_flags(model, capsys):
    rules = """param known: table;  param ranks: [int];
        rule twice: Neg(Neg(x)) where has(known, x) && x.rank in ranks => x;"""
    given = {"known": {"x": {"min": -1, "max": 1}}, "ranks": [2, 3]}
    result = reweave.optimize(model, rules, no_std=True, param=given, shape={"x": "3x4"}, trace=True)
    assert operators(result) == ["Relu", "Abs"]
    assert result.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 3
    assert capsys.readouterr().err.startswith("twice: ")
    arrays = {"known": {"x": {"min": np.float32(-1), "max": np.ones(())}}, "ranks": np.array([2, 3])}
    assert operators(reweave.optimize(model, rules, no_std=True, param=arrays)) == ["Relu", "Abs"]


def test_match_and_why(model):
    assert reweave.match(model, RULES) == [
        reweave.Match("twice", "b", {"x": "x"}, ("b",)),
        reweave.Match("inner", "y", {"x": "b"}, ("y",)),
    ]
    assert [match.name for match in reweave.match(model, RULES, pattern="inner")] == ["inner"]
    assert "Neg" in reweave.why(model, RULES, "a")["twice"]


def test_view(model, files, tmp_path):
    reweave.view(model, tmp_path / "a.dot", rules=RULES, against=model)
    harness.reweave("view", files[0], "-r", files[1], "--against", files[0], "-o", tmp_path / "b.dot")
    assert (tmp_path / "a.dot").read_text() == (tmp_path / "b.dot").read_text()


def test_exceptions_carry_the_commands_messages(model, files, tmp_path):
    def printed(*arguments):
        return harness.refusal("optimize", *arguments, "-o", tmp_path / "no.onnx").removeprefix("error: ").strip()

    path, rules = files
    with pytest.raises(reweave.Error) as caught:
        reweave.optimize(tmp_path / "missing.onnx")
    assert str(caught.value) == printed(tmp_path / "missing.onnx")
    with pytest.raises(reweave.Error) as caught:
        reweave.optimize(model, only=["nothing"])
    assert str(caught.value) == printed(path, "--only", "nothing")
    rules.write_bytes(b"rule r: Rleu(x) => x; // \xff\n")
    with pytest.raises(reweave.CompileError) as caught:
        reweave.match(model, rules)
    assert str(caught.value).strip() == printed(path, "-r", rules)
    with pytest.raises(reweave.Error, match="the check failed"):
        reweave.optimize(model, "rule wrong: Relu(x) => x;", check=True)
    with pytest.raises(reweave.Error, match="numerics is one of"):
        reweave.optimize(model, numerics="sloppy")
    with pytest.raises(reweave.Error):
        reweave.Session(b"not a model")


def test_session_agrees_with_onnx_runtime(model):
    session = reweave.Session(model, threads=2)
    assert session.get_inputs() == [reweave.Port("x", np.dtype("float32"), (None, 4))]
    assert [port.name for port in session.get_outputs()] == ["y", "r"]
    for seed in (0, 1):
        feeds = random_feeds(model, seed)
        assert_close(session.run(None, feeds), oracle(model, feeds))
    assert_close(session.run(["r"], feeds), oracle(model, feeds)[1:])

    x = feeds["x"]
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for form in (np.asfortranarray(x), np.repeat(x, 2, 1)[:, ::2], x.astype(">f4"), unaligned, x.tolist()):
        assert_close(session.run(None, {"x": form}), oracle(model, feeds))
    assert session.run(None, {"x": x[:0]})[0].shape == (0, 4)


@pytest.mark.parametrize("name", ["float16", "double", "int8", "uint64", "bool"])
def test_element_types_and_scalars(name):
    model = parse(f"g ({name}[3] x, {name} s) => (bool[3] y, {name} t) {{ y = Equal(x, s)  t = Identity(s) }}")
    feeds = random_feeds(model)
    assert_close(reweave.Session(model).run(None, feeds), [feeds["x"] == feeds["s"], feeds["s"]])


@pytest.mark.parametrize(
    ("outputs", "feeds", "message"),
    [
        (None, {}, "'x'"),
        (None, {"x": np.zeros((1, 4))}, "f64"),
        (None, {"x": np.zeros((1, 5), np.float32)}, "5"),
        (None, {"x": np.zeros((1, 4), np.float32), "z": np.zeros(1)}, "'z'"),
        (None, {"x": np.array(["text"])}, "unsupported element type"),
        (["q"], {}, "no output 'q'"),
    ],
)
def test_bad_feeds(model, outputs, feeds, message):
    with pytest.raises(reweave.Error, match=message):
        reweave.Session(model).run(outputs, feeds)


def test_arrays_are_not_copied_or_kept(model):
    session = reweave.Session(model)
    x = np.ones((1 << 18, 4), np.float32)
    x.flags.writeable = False
    references = sys.getrefcount(x)
    tracemalloc.start()  # it sees all that NumPy allocates
    y, _ = session.run(None, {"x": x})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10 and not y.flags.owndata
    assert sys.getrefcount(x) == references


def test_results_are_the_callers_own():
    model = parse("""g (float[2] x, bool c) => (float[2] y, float[2] z, float[2] k, float[2] same, float[2] branch)
        <float[2] k = {1, 2}> {
        y = Neg(x)  z = Identity(y)  same = Identity(x)
        branch = If(c) <then_branch = t () => (float[2] a) { a = Identity(k) },
                        else_branch = e () => (float[2] b) { b = Identity(x) }>
    }""")
    session = reweave.Session(model)
    for condition in (True, True, False, False):
        feeds = {"x": np.float32([3, 4]), "c": np.array(condition)}
        expected = oracle(model, feeds)
        for result, wanted in zip(session.run(None, feeds), expected, strict=True):
            assert_close([result], [wanted])
            result[:] = 99
        assert feeds["x"].tolist() == [3, 4]
    kept = session.run(None, feeds)
    session.run(None, {**feeds, "x": np.float32([5, 6])})
    del session
    gc.collect()
    assert_close(kept, expected)


def test_threads_may_share_a_session(model):
    session = reweave.Session(model, threads=2)
    feeds = [{"x": np.full((64, 4), number, np.float32)} for number in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feed: session.run(None, feed)[0], feeds))
    assert_close(results, [feed["x"] for feed in feeds])


def test_run_releases_the_gil():
    """With no forced switches, a waiting thread can move only while this one has let go."""
    model = parse("g (float[256, 256] x) => (float[256, 256] y) { y = MatMul(x, x) }")
    session, feeds = reweave.Session(model, threads=1), random_feeds(model)
    session.run(None, feeds)
    start, moved = threading.Event(), threading.Event()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        threading.Thread(target=lambda: start.wait() and moved.set()).start()
        start.set()
        assert any(session.run(None, feeds) and moved.is_set() for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)


SQUARES = """<ir_version: 9, opset_import: ["" : 19]>
g (float[n, n] x, int64 trips) => (float[n, n] y) {
    y = Loop(trips, , x) <body = b (int64 i, bool c, float[n, n] s) => (bool d, float[n, n] t) {
        d = Identity(c)
        p = MatMul(s, x)
        t = Tanh(p)
    }>
}"""
OPENING = f"""
import os, signal, threading, time, numpy as np, onnx.parser, reweave
session = reweave.Session(onnx.parser.parse_model({SQUARES!r}), threads=2)
x = np.eye(200, dtype="f")
def run(trips):
    return session.run(None, {{"x": x, "trips": np.array(trips)}})[0]
first = run(1)
"""
LIVES = {
    "fork": """
child = os.fork()
assert (run(1) == first).all()
if child == 0:
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
""",
    "interrupt": """
threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    run(10**12)
except KeyboardInterrupt:
    assert (run(1) == first).all()
""",
    "exit": """
threading.Thread(target=run, args=(10**12,), daemon=True).start()
time.sleep(0.1)
""",
    "exit in a callback": """
rule = "extern fn same(w: const) -> const; rule r [once]: x * w: const => x * same(w);"
functions = {"same": lambda w: time.sleep(0.001) or w}
threading.Thread(target=lambda: reweave.verify(rule, instances=10**4, functions=functions), daemon=True).start()
time.sleep(0.5)
""",
}


@pytest.mark.parametrize("event", LIVES)
def test_a_session_survives(event):
    environment = os.environ | {"PYTHONPATH": str(Path(reweave.__file__).parent.parent)}
    done = subprocess.run([sys.executable, "-c", OPENING + LIVES[event]], env=environment, timeout=120, check=False)
    assert done.returncode == 0


def test_a_session_does_not_depend_on_its_file(tmp_path):
    table = np.arange(40000, dtype="f").reshape(200, 200)
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 19]>
        g (int64[n] i) => (float[n, 200] y) { y = Gather(table, i) }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    onnx.save(model, tmp_path / "model.onnx")
    session = reweave.Session(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"")
    for rows in ([199, 3], [], [7]):
        assert (session.run(None, {"i": rows})[0] == table[rows]).all()
    assert session.statistics().compilations == 1
    assert [kernel.operators for kernel in session.profile({"i": [1]})] == [["Gather"]]


LOW_RANK = """extern fn factor(w: const, rank: int, side: string) -> const;
extern fn is_batched(x: tensor) -> bool;
rule low_rank [lossy, once]:
    MatMul(x, w: const [_, _]) where is_batched(x) => MatMul(MatMul(x, factor(w, 1, "left")), factor(w, 1, "right"));"""


def test_rules_call_python_functions():
    dense = parse("g (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, 6}> { y = MatMul(x, w) }")

    def factor(w, rank, side):
        left, values, right = np.linalg.svd(w)
        return left[:, :rank] * values[:rank] if side == "left" else right[:rank]

    def rewrite(**functions):
        functions = {"factor": factor, "is_batched": lambda x: x.shape == (None, 2)} | functions
        return reweave.optimize(dense, LOW_RANK, no_std=True, numerics="lossy", functions=functions)

    assert operators(rewrite()) == ["MatMul", "MatMul"]
    assert_equivalent(dense, rewrite())
    assert operators(rewrite(is_batched=lambda x: False)) == ["MatMul"]
    with pytest.raises(ZeroDivisionError):
        rewrite(factor=lambda *_: 1 / 0)
    with pytest.raises(TypeError, match="factor is declared to give const"):
        rewrite(factor=lambda *_: "text")
    with pytest.raises(reweave.Error, match="no rule file declares an extern fn 'other'"):
        rewrite(other=print)
    with pytest.raises(reweave.Error, match="calls the extern fn"):
        reweave.optimize(dense, LOW_RANK, numerics="lossy")


def test_session_takes_the_meanings_of_rules(model):
    rules = """extern op Ramp in "npu" (x) = Relu(x);
        rule offload: Relu(x) => Ramp(x);
        test offloads: Relu(x: f32[2]) => Ramp(x);"""
    assert reweave.test(rules).ok
    offloaded, feeds = reweave.optimize(model, rules), random_feeds(model)
    assert "Ramp" in operators(offloaded)
    assert_close(oracle(model, feeds), reweave.Session(offloaded, rules=rules).run(None, feeds))


GROUPED = """<ir_version: 9, opset_import: ["" : 19, "com.microsoft" : 1]>
g (float[b, s, 128] qkv, float[b, 2, p, 16] k, float[b, 2, p, 16] v, int32[b] ends, int32 total)
    => (float[b, s, 64] y, float[b, 2, t, 16] keys, float[b, 2, t, 16] values) {
    y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(qkv, , , k, v, ends, total)
}"""


def test_grouped_attention_is_compiled_again_only_for_padded_rows():
    model, rng = onnx.parser.parse_model(GROUPED), np.random.default_rng(0)
    session = reweave.Session(model)
    for fresh, past, ends, compilations in [(5, 0, [4], 1), (1, 5, [5, 5], 1), (1, 6, [6, 3], 2), (1, 9, [2, 9], 2)]:
        shapes = {"qkv": (len(ends), fresh, 128), "k": (len(ends), 2, past, 16), "v": (len(ends), 2, past, 16)}
        feeds = {name: rng.normal(size=shape).astype("f") for name, shape in shapes.items()}
        feeds |= {"ends": np.array(ends, np.int32), "total": np.array(past + fresh, np.int32)}
        assert_close(session.run(None, feeds), oracle(model, feeds))
        assert session.statistics().compilations == compilations
