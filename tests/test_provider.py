"""The execution provider, inside ONNX Runtime, beside that runtime alone."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import harness
import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from harness import assert_close

BUILD = Path(harness.REWEAVE).parent
if not (BUILD / "python/reweave/libreweave_provider.so").exists():
    pytest.skip("configured without REWEAVE_PROVIDER", allow_module_level=True)
sys.path.insert(0, str(BUILD / "python"))

import reweave  # noqa: E402

NAME = "ReweaveExecutionProvider"
ort.set_default_logger_severity(4)
rng = np.random.default_rng(0)


def model(graph, **shapes):
    result = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> g {graph}')
    for name, shape in shapes.items():
        result.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape), name))
    return result.SerializeToString()


def noise(*shape):
    return rng.normal(size=shape).astype("f")


def opened(source, settings=(), **options):
    session_options = ort.SessionOptions()
    session_options.intra_op_num_threads = 1
    for key, value in {"session.record_ep_graph_assignment_info": "1", **dict(settings)}.items():
        session_options.add_session_config_entry(key, value)
    reweave.add_provider(session_options, **options)
    return ort.InferenceSession(source, session_options, enable_fallback=False)


def alone(source):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(source, options)


def left(session):
    parts = session.get_provider_graph_assignment_info()
    return sorted(node.op_type for part in parts if part.ep_name != NAME for node in part.get_nodes())


def agree(session, source, *feeds):
    for each in feeds:
        assert_close(session.run(None, each), alone(source).run(None, each))


LAYER = model("(float[n, 64] x) => (float[n, 48] y) { p = MatMul(x, w)\n y = Relu(p) }", w=(64, 48))


def test_a_model_is_taken_whole_and_runs_at_any_size():
    session = opened(LAYER, threads=2)
    assert left(session) == []
    agree(session, LAYER, *({"x": noise(rows, 64)} for rows in (1, 0, 70)))


def test_what_has_no_kernel_is_left_and_the_rest_is_taken_around_it():
    source = model(
        """(float[n, 64] x, string[2] words) => (float[n, 8] y, string[2] same, float[n, 48] p) <int64[1] k = {5}> {
            p = MatMul(x, w)
            best, places = TopK(p, k)
            y = MatMul(best, v)
            same = Identity(words)
        }""",
        w=(64, 48),
        v=(5, 8),
    )
    session = opened(source, threads=2)
    assert left(session) == ["Identity", "TopK"]
    feeds = {"x": noise(3, 64), "words": np.array(["a", "b"], object)}
    assert_close(session.run(["y", "p"], feeds), alone(source).run(["y", "p"], feeds))


def test_the_bodies_of_a_branch_are_taken_with_the_weights_from_outside():
    source = model(
        """(float[n, 64] x, bool c) => (float[n, 48] y) {
            y = If(c) <then_branch = a () => (float[n, 48] u) { u = MatMul(x, w) },
                       else_branch = b () => (float[n, 48] v) { p = MatMul(x, w)\n v = Tanh(p) }>
        }""",
        w=(64, 48),
    )
    session = opened(source)
    assert left(session) == ["If"]
    agree(session, source, *({"x": noise(2, 64), "c": np.array(side)} for side in (True, False)))


def test_a_default_can_be_overridden_and_an_output_written_in_place():
    source = model("(float[n, 64] x, float[64, 48] w) => (float[n, 48] y) { y = MatMul(x, w) }", w=(64, 48))
    session, x = opened(source), noise(2, 64)
    agree(session, source, {"x": x}, {"x": x, "w": noise(64, 48)})
    binding, target = session.io_binding(), np.zeros((2, 48), "f")
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, target.dtype, target.shape, target.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close([target], alone(source).run(None, {"x": x}))


def test_runs_may_overlap():
    session, feeds = opened(LAYER, threads=2), [{"x": noise(rows, 64)} for rows in range(1, 300, 3)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: session.run(None, each)[0], feeds))
    assert_close(results, [alone(LAYER).run(None, each)[0] for each in feeds])


def test_a_users_rules_apply(tmp_path):
    (tmp_path / "own.rules").write_text("rule softer [lossy]: Relu(x) => LeakyRelu(x, alpha = 0.5);")
    x = {"x": noise(4, 64)}
    assert opened(LAYER, rules=tmp_path / "own.rules", numerics="lossy").run(None, x)[0].min() < 0
    assert opened(LAYER, rules=tmp_path / "own.rules").run(None, x)[0].min() == 0


def test_a_bad_option_or_input_is_an_error_that_names_it(tmp_path):
    (tmp_path / "bad.rules").write_text("rule r: Rellu(x) => x;")
    for options, word in [
        ({"threads": "many"}, "threads"),
        ({"threads": 10**11}, "threads"),
        ({"numerics": "best"}, "numerics"),
        ({"rules": tmp_path / "bad.rules"}, "Rellu"),
        ({"rules": tmp_path / "none.rules"}, "none.rules"),
        ({"settings": {"ep.context_enable": "1"}}, "EPContext"),
    ]:
        with pytest.raises(Exception, match=word):
            opened(LAYER, **options)
    lookup = opened(model("(int64[n] i) => (float[n, 3] y) { y = Gather(table, i) }", table=(5, 3)))
    with pytest.raises(Exception, match="out of range"):
        lookup.run(None, {"i": np.array([5])})


def test_it_links_no_onnx_runtime_and_exports_only_its_entry_points():
    def listing(*command):
        return subprocess.run([*command, reweave.provider_path()], capture_output=True, text=True, check=True).stdout

    assert "onnxruntime" not in listing("ldd")
    exported = listing("llvm-nm", "--dynamic", "--defined-only", "--just-symbol-name").split()
    assert exported == ["CreateEpFactories", "ReleaseEpFactory"]


def test_a_program_in_cpp_uses_it(tmp_path):
    (tmp_path / "model.onnx").write_bytes(LAYER)
    program = [BUILD / "examples/provider/with_provider", reweave.provider_path(), tmp_path / "model.onnx"]
    printed = subprocess.run(program, capture_output=True, text=True, check=True).stdout
    assert_close([np.array(printed.split(), "f")[None]], alone(LAYER).run(None, {"x": np.ones((1, 64), "f")}))


def tensors(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"), key=lambda path: int(path.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def is_right(session, folder):
    names = [port.name for port in session.get_inputs()]
    results = session.run(None, dict(zip(names, tensors(folder, "input"), strict=True)))
    return all(
        got.shape == want.shape and np.allclose(got, want, 2e-3, 1e-3 if got.dtype == "e" else 1e-5, equal_nan=True)
        for got, want in zip(results, tensors(folder, "output"), strict=True)
    )


def test_no_operator_test_that_onnx_runtime_passes_goes_wrong():
    wrong, taken = [], 0
    for case in sorted((Path(onnx.__file__).parent / "backend/test/data/node").iterdir()):
        try:
            if not is_right(alone(case / "model.onnx"), case / "test_data_set_0"):
                continue
        except Exception:  # a type or an operator that it lacks
            continue
        try:
            session = opened(case / "model.onnx")
            taken += not left(session)
            if not is_right(session, case / "test_data_set_0"):
                wrong.append(case.name)
        except Exception as error:
            wrong.append(f"{case.name}: {error}")
    assert wrong == []
    assert taken > 700


def test_a_state_may_be_updated_in_place():
    source = model(
        """(float[4096] x) => (float[4096] y) <int64[1] s = {0}, int64[1] e = {-1}, float[1] one = {1}> {
            old = Slice(x, s, e)
            y = Concat<axis = 0>(one, old)
        }"""
    )
    session, state = opened(source), noise(4096)
    expected, binding = alone(source).run(None, {"x": state}), session.io_binding()
    binding.bind_cpu_input("x", state)
    binding.bind_output("y", "cpu", 0, state.dtype, state.shape, state.ctypes.data)
    session.run_with_iobinding(binding)
    assert_close([state], expected)


def test_a_body_whose_state_outgrows_its_declared_shape_still_runs():
    source = model(
        """(float[1, 8] x, int64 trips) => (float[n, 8] y) {
            y = Loop(trips, , x) <body = b (int64 i, bool c, float[1, 8] s) => (bool d, float[m, 8] t) {
                d = Identity(c)
                p = MatMul(s, w)
                t = Concat<axis = 0>(s, p)
            }>
        }""",
        w=(8, 8),
    )
    agree(opened(source), source, {"x": noise(1, 8), "trips": np.array(3)})


@pytest.mark.parametrize(
    ("constants", "node"),
    [
        ("", "AveragePool<kernel_shape = [2], strides = [2], ceil_mode = 1, count_include_pad = 1>(x)"),
        ("", 'MaxPool<kernel_shape = [1], strides = [5], auto_pad = "SAME_UPPER">(x)'),
        ("<float[1, 1, 1] w = {2}>", 'Conv<strides = [5], auto_pad = "SAME_LOWER">(x, w)'),
        ("<float[3] s = {1, 1, 1.1}>", 'Resize<mode = "linear">(x, , s)'),
        (f"<int64[1] back = {{-1}}, int64[1] end = {{{2**63 - 1}}}>", "Slice(x, back, end, back, back)"),
        (f"<int64[1] back = {{-1}}, int64[1] end = {{{2**31 - 1}}}>", "Slice(x, back, end, back, back)"),
    ],
)
def test_a_form_on_which_the_runtimes_differ_is_left(constants, node):
    source = model(f"(float[1, 1, n] x) => (float[1, 1, m] y) {constants} {{ y = {node} }}")
    session = opened(source)
    assert len(left(session)) == 1
    agree(session, source, {"x": noise(1, 1, 9)}, {"x": noise(1, 1, 5)})


def test_rules_see_the_model_as_it_was_saved_and_take_parameters(tmp_path):
    source = model("(float[2, 4] x) => (float[2, 4] y) { p = MatMul(x, w)\n y = Add(p, b) }", w=(4, 4), b=(4,))
    (tmp_path / "own.rules").write_text(
        "param k: float; rule r [lossy, once]: MatMul(x, w: const) => MatMul(x, w * k);"
    )
    session = opened(source, rules=tmp_path / "own.rules", numerics="lossy", param={"k": 3.0})
    x = noise(2, 4)
    assert_close(session.run(None, {"x": x}), alone(source).run(None, {"x": 3 * x}))


@pytest.mark.parametrize(
    ("rules", "word"),
    [
        ("param slope: float; rule r [lossy]: Relu(x) => LeakyRelu(x, alpha = slope);", "slope"),
        (
            "extern fn twice(w: const) -> const; rule r [lossy, once]: MatMul(x, w: const) => MatMul(x, twice(w));",
            "twice",
        ),
        ("rule there [lossy]: Relu(x) => Abs(x); rule back [lossy]: Abs(x) => Relu(x);", "there"),
    ],
)
def test_rules_that_cannot_be_applied_fail_the_session(rules, word, tmp_path):
    (tmp_path / "own.rules").write_text(rules)
    with pytest.raises(Exception, match=f"(?s)cannot apply its rules.*{word}"):
        opened(LAYER, rules=tmp_path / "own.rules", numerics="lossy")
