"""ONNX's operator tests, read from the installed package, moved to older opsets in one process."""

import collections
import functools
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from harness import REWEAVE, assert_close
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator

BUILT = Path(REWEAVE).parent / "python"
if not BUILT.is_dir():
    pytest.skip("configured without REWEAVE_PYTHON", allow_module_level=True)
sys.path.insert(0, str(BUILT))
import reweave  # noqa: E402

NODE_TESTS = Path(onnx.__file__).parent / "backend/test/data/node"
PLAIN = "FLOAT DOUBLE FLOAT16 BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
PLAIN_TYPES = {getattr(TensorProto, name) for name in PLAIN.split()}
RANDOM = ("test_bernoulli", "test_training_dropout")


def runtime(model, feeds):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def evaluator(model, feeds):
    return [np.asarray(output) for output in ReferenceEvaluator(model).run(None, feeds)]


def fault(engine, model, feeds, expected):
    try:
        assert_close(engine(model, feeds), expected, 2e-3)
    except Exception as error:
        return f"{engine.__name__}: {str(error)[:300]}"
    return None


@functools.cache
def operator_tests():
    """Those on plain tensors. An `_expanded` one is another's function body, which `--opset` expands itself."""
    tests = []
    for folder in sorted(NODE_TESTS.iterdir()):
        model = onnx.load(folder / "model.onnx")
        graph = model.graph
        is_plain = all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in [*graph.input, *graph.output])
        is_standard = not any(node.domain for node in graph.node)
        if is_plain and is_standard and not folder.name.startswith(RANDOM) and "_expanded" not in folder.name:
            tests.append((folder, model))
    return tests


def tensors(folder, side):
    count = len(list(folder.glob(f"test_data_set_0/{side}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{side}_{i}.pb")) for i in range(count)]


def with_constant_operands(model, feeds):
    """The tests feed axes, sizes and scales that an exporter stores."""
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for value in list(model.graph.input)[1:]:
        data = feeds[value.name]
        if data.ndim <= 1 and (data.dtype == np.int64 or value.name in ("scales", "roi")):
            model.graph.input.remove(value)
            model.graph.initializer.append(numpy_helper.from_array(feeds.pop(value.name), value.name))
    return model


@pytest.mark.parametrize(("opset", "most_refused"), [(9, 0.31), (13, 0.18), (17, 0.15)])
def test_operator_tests_are_right_or_refused(opset, most_refused):
    moved, refused, faults = 0, collections.Counter(), {}
    for folder, original in operator_tests():
        if original.opset_import[0].version <= opset:
            continue
        moved += 1
        feeds = dict(zip((value.name for value in original.graph.input), tensors(folder, "input"), strict=True))
        model, expected = with_constant_operands(original, feeds), tensors(folder, "output")
        try:
            result = reweave.optimize(model, opset=opset)
        except reweave.Error as error:
            assert f"opset {opset} cannot express" in str(error), folder.name
            refused[model.graph.node[0].op_type] += 1
            continue
        onnx.checker.check_model(result, full_check=True)
        assert result.opset_import[0].version == opset
        # ONNX Runtime must get right whatever it did before. It has no kernel for some tests, and fails others.
        if found := fault(runtime, result, feeds, expected):
            if not fault(runtime, model, feeds, expected):
                faults[folder.name] = found
            elif fault(evaluator, result, feeds, expected) and not fault(evaluator, model, feeds, expected):
                faults[folder.name] = found + fault(evaluator, result, feeds, expected)
    print(f"opset {opset}: {refused.total()} of {moved} refused: {refused.most_common()}")
    assert not faults, "\n".join(f"{name}: {text!r}" for name, text in faults.items())
    assert refused.total() <= most_refused * moved
