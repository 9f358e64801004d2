"""Each function of the Python package gives what its command gives."""

import dataclasses
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
import onnx
import pytest
from conversions import CNN, CNN_WEIGHTS, build
from harness import operators, random_feeds

BUILT = Path(harness.REWEAVE).parent / "python"
if not BUILT.is_dir():
    pytest.skip("configured without REWEAVE_PYTHON", allow_module_level=True)
sys.path.insert(0, str(BUILT))
import reweave  # noqa: E402

DENSE = "(float[n, 32] x) => (float[n, 32] y) { h = MatMul(x, w)  y = Tanh(h) }"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(build(CNN, **CNN_WEIGHTS), "cnn.onnx")
    onnx.save(build(DENSE, w=(32, 32)), "dense.onnx")
    onnx.save(build("(float[n, 10] p) => (float[n, 10] q) { q = Softmax(p) }"), "tail.onnx")
    for number, sample in enumerate(samples()):
        Path(f"samples/{number}").mkdir(parents=True)
        np.save(f"samples/{number}/x.npy", sample["x"])
    Path("my.rules").write_text(
        "param on: bool = false;\nrule drop [lossy]: Tanh(x) where on => x;\nrule twice: Neg(Neg(x)) => x;\n"
        "rule swap [once]: a - b => b - a;\ntest good: Neg(Neg(x: f32[2])) + x => x + x;\n"
        "test bad: Relu(x: f32[2]) => Abs(x);\n"
    )


def samples():
    return [random_feeds(build(CNN, **CNN_WEIGHTS), seed) for seed in range(3)]


def printed(*words, **keywords):
    """The command's JSON, whatever its verdict."""
    for name, value in keywords.items():
        flag = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        for item in value if isinstance(value, list) else [value]:
            words += (flag,) if item is True else (flag, item)
    done = harness.attempt(*words, "--json")
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def assert_same(result, data):
    if dataclasses.is_dataclass(result):
        assert set(data) <= set(vars(result))
        for key, value in vars(result).items():
            assert_same(value, data.get(key))
    elif isinstance(result, list):
        for item, entry in zip(result, data, strict=True):
            assert not isinstance(item, dict)
            assert_same(item, entry)
    else:
        assert result == data


@pytest.mark.parametrize(
    "command",
    ["optimize", "convert", "edit", "compare", "info", "audit", "plan", "match", "view", "check", "verify", "test"],
)
def test_each_flag_is_a_keyword(command):
    flags = set(re.findall(r"^ +(?:-\w, +)?--([a-z0-9-]+)", harness.reweave(command, "--help"), re.MULTILINE))
    keywords = {name.replace("_", "-") for name in inspect.signature(getattr(reweave, command)).parameters}
    assert "help" in flags
    assert flags - keywords - {"help", "json"} == ({"why"} if command == "match" else set())


@pytest.mark.parametrize(
    ("command", "model", "keywords"),
    [
        ("optimize", "cnn", {"target": "onnxruntime", "inputs": "samples", "min_cosine": 0.99, "forbid": "Erf"}),
        ("optimize", "dense", {"rules": "my.rules", "param": {"on": "true"}, "numerics": "lossy", "expect": "drop=1"}),
        ("convert", "cnn", {"fp16": True, "keep": "Gemm", "why": "y", "check": True, "dim": {"n": 2}}),
        ("convert", "cnn", {"int8": True, "calibrate": "samples", "percentile": 95, "symmetric": True}),
        ("convert", "cnn", {"int8": True, "calibrate": "samples", "ranges": "least-error", "full_range": True}),
        (
            "convert",
            "cnn",
            {"pad_channels": 8, "nhwc_inputs": True, "fix_strides": True, "inputs": "samples", "rtol": 1},
        ),
        ("convert", "dense", {"int8": True, "dynamic": True, "embeddings": True, "shape": {"x": "2x32"}}),
        ("convert", "dense", {"int4": True, "block": 16, "opset": 21}),
        ("edit", "cnn", {"inputs": "c", "outputs": "g,k", "rename": {"c": "start"}}),
        ("edit", "cnn", {"add_output": ["h"], "append": "tail.onnx", "connect": ["y=p"]}),
        ("edit", "tail", {"prepend": "cnn.onnx"}),
    ],
)
def test_models_and_reports_are_the_commands(command, model, keywords):
    expected = printed(command, f"{model}.onnx", output="command.onnx", **keywords)
    report = {}
    result = getattr(reweave, command)(f"{model}.onnx", output="python.onnx", report=report, **keywords)
    assert Path("python.onnx").read_bytes() == Path("command.onnx").read_bytes()
    assert result == onnx.load("command.onnx") == getattr(reweave, command)(onnx.load(f"{model}.onnx"), **keywords)
    timed = {"rewrite_ms": None, "search": None}
    assert report | timed == expected | timed


@pytest.mark.parametrize(
    ("command", "keywords"),
    [
        ("info", {}),
        ("info", {"dim": {"n": 3}}),
        ("audit", {"shape": {"x": "2x3x12x12"}}),
        ("plan", {"threads": 2}),
        ("plan", {"fusion": "none", "dim": {"n": 4}, "numerics": "exact"}),
    ],
)
def test_descriptions_are_the_commands(command, keywords):
    assert_same(getattr(reweave, command)("cnn.onnx", **keywords), printed(command, "cnn.onnx", **keywords))


def test_listings_and_pages_are_the_commands():
    assert reweave.plan("dense.onnx", emit="program") + "\n" == harness.reweave(
        "plan", "dense.onnx", "--emit", "program"
    )
    reweave.view("cnn.onnx", "a.dot", around="g", depth=1)
    harness.reweave("view", "cnn.onnx", "-o", "b.dot", "--around", "g", "--depth", 1)
    assert Path("a.dot").read_text() == Path("b.dot").read_text()
    reweave.optimize("dense.onnx", "my.rules", param={"on": True}, numerics="lossy", trace=Path("a.html"))
    printed(
        "optimize", "dense.onnx", output="o.onnx", rules="my.rules", param="on=true", numerics="lossy", trace="b.html"
    )
    assert Path("a.html").read_text() == Path("b.html").read_text()


def test_failed_verdicts_are_results():
    reweave.convert("cnn.onnx", fp16=True, output="half.onnx")
    keywords = {"inputs": "samples", "layers": True, "rtol": 1e-6}
    found = reweave.compare("cnn.onnx", "half.onnx", **keywords)
    assert_same(found, printed("compare", "cnn.onnx", "half.onnx", **keywords))
    assert not found and found.layers[0].own_error > 0 and found.sample == "samples/0"
    assert reweave.compare("cnn.onnx", "half.onnx", min_cosine=0.99)

    verified = reweave.verify("my.rules", only="twice,swap", instances=20, seed=3)
    assert_same(verified, printed("verify", "my.rules", only="twice,swap", instances=20, seed=3))
    assert not verified and [rule.verdict for rule in verified.rules] == ["proved", "refuted"]

    harness.reweave("compile", "my.rules")
    assert reweave.verify("my.rwa", only="twice,swap", instances=20, seed=3) == verified

    tested = reweave.test("my.rules")
    assert_same(tested, printed("test", "my.rules"))
    assert not tested and [test.passed for test in tested.tests] == [True, False]

    Path("bad.rules").write_text("\nrule r: Rleu(x) => x;")
    checked = reweave.check(["my.rules", "bad.rules", "missing.rules"])
    assert_same(checked, printed("check", "my.rules", "bad.rules", "missing.rules"))
    assert not checked and [(one.file, one.line) for one in checked.diagnostics] == [
        ("bad.rules", 2),
        ("missing.rules", 1),
    ]


def test_rules_as_text():
    assert reweave.check("rule r: Neg(Neg(x)) => x;")
    assert reweave.check("rule r: Relu(x) => y;").diagnostics[0].column == 20
    namesakes = reweave.verify(["rule r: Neg(Neg(x)) => x;", "rule r: Neg(x) => x;"], instances=10)
    assert [rule.verdict for rule in namesakes.rules] == ["proved", "refuted"]


def test_verify_calls_functions():
    rule = "extern fn negated(w: const) -> const;\nrule r [once]: Sub(x: f32, w: const) => Add(x, negated(w));"

    def verdict(**keywords):
        return reweave.verify(rule, instances=20, **keywords).rules[0].verdict

    assert verdict() == "cannot be run"
    assert verdict(functions={"negated": np.negative}) == "tested"
    assert verdict(functions={"negated": np.abs}) == "refuted"
    with pytest.raises(ZeroDivisionError):
        verdict(functions={"negated": lambda w: 1 / 0})


def test_samples_in_every_form():
    def one_buffer():
        buffer = np.zeros((4, 3, 12, 12), "f")
        for sample in samples():
            buffer[: len(sample["x"])] = sample["x"]
            yield {"x": buffer[: len(sample["x"])]}

    expected = reweave.convert("cnn.onnx", int8=True, calibrate=Path("samples"))
    lists = [{"x": sample["x"].tolist()} for sample in samples()]
    strided = [{"x": np.asfortranarray(sample["x"])} for sample in samples()]
    for form in (samples(), one_buffer(), lists, strided):
        assert reweave.convert("cnn.onnx", int8=True, calibrate=form, inputs=form, check=True) == expected
    alone = reweave.convert("cnn.onnx", int8=True, calibrate=samples()[0])
    assert alone == reweave.convert("cnn.onnx", int8=True, calibrate="samples/0") != expected


def test_each_sample_must_agree():
    relu, same = (build(f"(float[n] x) => (float[n] y) {{ y = {op}(x) }}") for op in ("Relu", "Identity"))
    given = [{"x": [1e6]}, {"x": [1, -2]}, {"x": [1, -3]}, {"x": [5]}]
    found = reweave.compare(relu, same, inputs=given, layers=True)
    assert (found.agrees, found.sample, found.first_difference.max_error) == (False, "1", 2)
    assert (found.outputs[0].max_error, found.layers[0].own_error) == (3, 3)
    assert operators(reweave.optimize(relu, "rule r: Relu(x) => Abs(x);", check=True, inputs=given[0])) == ["Abs"]
    with pytest.raises(reweave.Error, match="on the sample '1'"):
        reweave.optimize(relu, "rule r: Relu(x) => Abs(x);", check=True, inputs=given)


def test_a_folder_with_inputs_is_one_sample():
    model = build('(float[2] "a/x") => (float[2] y) { y = Relu("a/x") }')
    Path("one/a").mkdir(parents=True)
    np.save("one/a/x.npy", np.ones(2, "f"))
    assert reweave.compare(model, model, inputs="one")
    Path("samples/0/results").mkdir()
    assert reweave.compare("cnn.onnx", "cnn.onnx", inputs="samples/0")


def test_edit_takes_names_as_they_are():
    model = build('(float[2] a) => (float[2] "a=b") { "a=b" = Relu(a) }')
    renamed = reweave.edit(model, rename={"a=b": "c"})
    assert (renamed.graph.input[0].name, renamed.graph.output[0].name) == ("a", "c")
    twice = reweave.edit(renamed, append=model.SerializeToString(), connect=[("c", "a")])
    assert operators(twice) == ["Relu", "Relu"]


X = np.ones((1, 32), "f")


@pytest.mark.parametrize(
    ("command", "keywords", "kind", "message"),
    [
        ("convert", {}, reweave.Error, "name a conversion"),
        ("convert", {"int8": True}, reweave.Error, "needs --calibrate"),
        ("convert", {"int8": True, "calibrate": iter([])}, reweave.Error, "empty"),
        ("convert", {"int8": True, "calibrate": X}, TypeError, "calibrate is a folder.*found ndarray"),
        ("convert", {"int8": True, "calibrate": [{"x": X}, {}]}, reweave.Error, "sample '1'.*'x' is missing"),
        ("convert", {"int8": True, "calibrate": {"x": X.astype("d")}}, reweave.Error, "element type"),
        ("convert", {"int8": True, "calibrate": {"x": X * np.nan}}, reweave.Error, "not finite"),
        ("convert", {"int8": True, "calibrate": {0: X}}, TypeError, "calibrate is"),
        ("convert", {"int8": True, "calibrate": {"x": X}, "ranges": "best"}, reweave.Error, "one of minmax"),
        ("convert", {"int8": True, "calibrate": {"x": X}, "percentile": np.nan}, reweave.Error, "above 50"),
        ("convert", {"int4": True, "block": 0}, reweave.Error, "--block must be"),
        ("convert", {"int4": True, "block": 2**40}, TypeError, "block is a whole number"),
        ("convert", {"pad_channels": -8}, reweave.Error, "from 1 to 256"),
        ("convert", {"opset": 999}, reweave.Error, "999"),
        ("convert", {"fp16": True, "keep": [1]}, TypeError, "keep is a list of names"),
        ("convert", {"fp16": True, "rtol": 0, "atol": 0}, reweave.Error, "--rtol 0 --atol 0 fails"),
        ("convert", {"fp16": True, "report": []}, TypeError, "report is a dict"),
        ("optimize", {"forbid": "Tanh", "trace": "out.html"}, reweave.Error, "--forbid Tanh fails"),
        ("optimize", {"rules": "my.rules", "expect": {"twice": 2}}, reweave.Error, "--expect twice=2 fails"),
        ("optimize", {"expect": "a=b"}, reweave.Error, "RULE=N"),
        ("optimize", {"expect": {"a": -1}}, TypeError, "expect is"),
        ("optimize", {"inputs": {"x": X}}, reweave.Error, "goes with --check"),
        ("optimize", {"min_cosine": "high"}, TypeError, "min_cosine is a number, not 'high'"),
        ("optimize", {"atol": -1}, reweave.Error, "0 or more"),
        ("optimize", {"opset": -1}, reweave.Error, "--opset"),
        ("optimize", {"target": "gpu"}, reweave.Error, "no target 'gpu'"),
        ("optimize", {"trace": "out.txt"}, reweave.Error, ".html"),
        ("optimize", {"trace": "nowhere/out.html"}, reweave.Error, "nowhere"),
        ("optimize", {"rules": 3}, TypeError, "a path or text"),
        ("optimize", {"functions": {"f": 3}}, TypeError, "is a function"),
        ("optimize", {"shape": [1, 32]}, TypeError, "shape is a dict"),
        ("edit", {"outputs": "nothing"}, reweave.Error, "'nothing'"),
        ("edit", {"rename": "y"}, reweave.Error, "OLD=NEW"),
        ("edit", {"rename": {"y": 1}}, TypeError, "rename is"),
        ("edit", {"connect": {"y": "p"}}, reweave.Error, "goes with"),
        ("edit", {"append": "tail.onnx"}, reweave.Error, "cannot append 'tail.onnx'"),
        ("compare", {"other": None}, TypeError, "a model is"),
        ("compare", {"other": "dense.onnx", "inputs": {"x": X, "z": X}}, reweave.Error, "no input 'z'"),
        ("compare", {"other": "dense.onnx", "inputs": "nowhere"}, reweave.Error, "not a folder"),
        ("info", {"shape": {"x": (-2, 32)}}, reweave.Error, "cannot have the shape"),
        ("audit", {"dim": {"m": 1}}, reweave.Error, "no input has a dimension 'm'"),
        ("plan", {"fusion": "most"}, reweave.Error, "one of none"),
        ("plan", {"threads": -1}, reweave.Error, "from 1 to 1024"),
        ("plan", {"emit": "c"}, reweave.Error, "program or llvm"),
    ],
)
def test_bad_arguments_are_named_and_nothing_is_written(command, keywords, kind, message):
    function = getattr(reweave, command)
    output = {"output": "out.onnx"} if "output" in inspect.signature(function).parameters else {}
    before = sorted(os.listdir())
    with pytest.raises(kind, match=message):
        function("dense.onnx", **keywords, **output)
    assert sorted(os.listdir()) == before


def python(*words):
    environment = os.environ | {"PYTHONPATH": str(BUILT)}
    return subprocess.run([sys.executable, *words], env=environment, capture_output=True, text=True, timeout=120)


def test_the_package_runs_the_command_without_loading_numpy():
    done = python("-X", "importtime", "-m", "reweave", "info", "dense.onnx")
    assert (done.returncode, done.stdout) == (0, harness.reweave("info", "dense.onnx"))
    assert "reweave._native" in done.stderr and "numpy" not in done.stderr
    assert python("-m", "reweave", "nothing").returncode == 2
    assert python("-c", "from reweave import *; Session, Verdict, convert, __version__").returncode == 0


def test_other_threads_run_meanwhile_and_may_interrupt():
    script = """
import os, signal, threading, numpy as np, reweave
def samples():
    yield from [{"x": np.ones((1, 3, 12, 12), "f")}] * 20000
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    reweave.optimize("cnn.onnx", check=True, inputs=samples(), output="out.onnx")
except KeyboardInterrupt:
    print(os.path.exists("out.onnx"))
"""
    assert python("-c", script).stdout == "False\n"
