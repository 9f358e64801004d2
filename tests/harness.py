"""What the tests of the command share: running it, seeded inputs, and ONNX Runtime as the oracle."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from onnx.reference import ReferenceEvaluator

ROOT = Path(__file__).resolve().parent.parent
REWEAVE = os.environ.get("REWEAVE", str(ROOT / "build/reweave"))
ort.set_default_logger_severity(4)


def seeds(usual):
    """The first `usual` seeds, unless REWEAVE_SEEDS is COUNT or FIRST+COUNT."""
    first, _, count = os.environ.get("REWEAVE_SEEDS", str(usual)).rpartition("+")
    return range(int(first or 0), int(first or 0) + int(count))


def attempt(*arguments, timeout=300, **options):
    """Runs the command, which may refuse but never die of a signal."""
    command = [REWEAVE, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=timeout, **options)
    assert done.returncode in (0, 1, 2), done.stderr
    assert "internal error" not in done.stderr
    return done


def reweave(*arguments, **options):
    done = attempt(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(*arguments):
    return json.loads(reweave(*arguments, "--json"))


def refusal(*arguments):
    """The message of a run that must end with status 1."""
    done = attempt(*arguments)
    assert done.returncode == 1, done.stdout + done.stderr
    return done.stderr


def load(path):
    path = Path(path)
    return onnx.parser.parse_model(path.read_text()) if path.suffix == ".onnxtxt" else onnx.load(path)


def operators(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Constant"]


def random_feeds(model, seed=0, positive=False):
    """Each symbolic dimension gets a size of its own."""
    generator = np.random.default_rng(seed)
    sizes, feeds = {}, {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [
            dim.dim_value if dim.HasField("dim_value") else sizes.setdefault(dim.dim_param, 2 + seed + len(sizes))
            for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if dtype.kind != "f":
            values = generator.integers(2 if dtype.kind == "b" else 4, size=shape)
        elif positive:
            values = generator.uniform(0.5, 2, shape)
        else:
            values = 2 * generator.standard_normal(shape)
        feeds[value.name] = np.array(values, dtype)
    return feeds


def oracle(model, feeds):
    """ONNX Runtime with its optimisations off; ONNX's evaluator where it has no kernel."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        return ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    except ort.capi.onnxruntime_pybind11_state.NotImplemented:
        return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feeds)]


def assert_close(actual, expected, tolerance=1e-4):
    """Floats within `tolerance` of the largest finite magnitude in their output; all else equal."""
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        if want.dtype.kind == "f":
            scale = float(np.abs(want[np.isfinite(want)]).max(initial=0))
            slack = scale * max(tolerance, 4 * float(np.finfo(want.dtype).eps)) + 1e-7
            np.testing.assert_allclose(got, want, rtol=0, atol=slack)
        else:
            np.testing.assert_array_equal(got, want)


def assert_equivalent(before, after, seeds=(0, 1), positive=False):
    onnx.checker.check_model(after, full_check=True)
    assert [v.name for v in after.graph.input] == [v.name for v in before.graph.input]
    assert [v.name for v in after.graph.output] == [v.name for v in before.graph.output]
    for seed in seeds:
        feeds = random_feeds(before, seed, positive)
        assert_close(oracle(after, feeds), oracle(before, feeds))
