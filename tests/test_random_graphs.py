"""`optimize` keeps the results of random graphs, as ONNX Runtime computes them."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from harness import assert_close, load, oracle, random_feeds, reweave, seeds
from random_graphs import mutant, program

SEEDS = seeds(60)


def first_feeds(graph):
    """A dimension that is named like `size3_0` is 3, which is what the graph was built for."""
    inputs = onnx.helper.make_model(onnx.helper.make_graph([], "inputs", graph.inputs, []))
    for value in inputs.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param.startswith("size"):
                dim.dim_value = int(dim.dim_param[4])
    return random_feeds(inputs)


def run(model, feeds):
    """Unlike `oracle`, this fails where ONNX Runtime has no kernel."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def valid_graph(source, seed):
    """The first graph from this seed that is valid and runs, with the inputs on which it does."""
    for attempt in range(100):
        try:
            graph, results = source(100 * seed + attempt)
            feeds = first_feeds(graph)
            model = graph.model(results, feeds)
            trials = [(feeds, run(model, feeds))]
        except Exception:
            continue
        for other in (random_feeds(model, 1), random_feeds(model, 2)):
            try:
                trials.append((other, oracle(model, other)))
            except Exception:  # the graph does not fit these sizes
                continue
        return model, trials
    raise AssertionError("no valid graph")


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("source", [program, mutant])
def test_results_are_kept(source, seed, tmp_path):
    before, trials = valid_graph(source, seed)
    onnx.save(before, tmp_path / "in.onnx")
    reweave("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    after = load(tmp_path / "out.onnx")
    onnx.checker.check_model(after, full_check=True)
    # ONNX Runtime computes a chain of f16 operators in f32, so a constant folded in f16 is the coarser.
    has_f16 = any(array.dtype == np.float16 for array in trials[0][0].values())
    for feeds, expected in trials:
        assert_close(run(after, feeds), expected, 2e-2 if has_f16 else 1e-3)
