"""`optimize`, `--opset` and `run` keep the results of random graphs, as ONNX Runtime computes them."""

import copy
import faulthandler
import functools
import os
import random

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from harness import assert_close, attempt, load, random_feeds, reweave, seeds
from onnx.reference import ReferenceEvaluator
from random_graphs import NEWEST_OPSET, mutant, program
from random_hazards import dress, hazard
from random_layers import layers

SEEDS = seeds(32)
SOURCES = [program, mutant, hazard, layers]
# On these two runtimes may differ in the last bit, which a step that follows may make a whole one.
INEXACT = {"Conv", "ConvTranspose", "MatMul", "Gemm", "AveragePool", "Resize", "CumSum", "LSTM", "GRU", "RNN", "Pow"}
INEXACT |= {"Exp", "Log", "Sin", "Cos", "Erf", "Tanh", "Sigmoid", "Celu", "Elu", "Selu", "Gelu", "Mish"}
INEXACT |= {"Einsum", "Attention", "GlobalAveragePool"}
INEXACT_PARTS = ("Reduce", "Soft", "Normalization", "Hard")
# A model with a Reshape is taken to get no empty input. For the others ONNX Runtime errs on one.
NEEDS_ELEMENTS = ("Reshape", "Reduce", "Arg", "TopK", "Conv", "LSTM", "GRU", "RNN")


def all_operators(model):
    def within(nodes):
        for node in nodes:
            yield node.op_type
            for attribute in node.attribute:
                yield from within(attribute.g.node)

    return {*within(model.graph.node), *(op for function in model.functions for op in within(function.node))}


def is_inexact(op):
    return op in INEXACT or any(part in op for part in INEXACT_PARTS)


def with_noise(model, feeds, generator):
    """A copy in which the inexact nodes of the main graph are off by a bit or two, for feeds of these sizes."""
    names = [node.output[0] for node in model.graph.node if is_inexact(node.op_type)]
    probe, noisy = copy.deepcopy(model), copy.deepcopy(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    values = dict(zip(names, session(probe)(feeds)[len(model.graph.output) :], strict=True))
    del noisy.graph.node[:]
    for node in model.graph.node:
        noisy.graph.node.append(node)
        if (name := node.output[0]) in values and values[name].dtype == np.float32:
            factors = onnx.numpy_helper.from_array(generator.normal(1, 1e-7, values[name].shape).astype(np.float32))
            noisy.graph.node[-1].output[0] = f"{name}_bare"
            noisy.graph.node.append(onnx.helper.make_node("Constant", [], [f"{name}_noise"], value=factors))
            noisy.graph.node.append(onnx.helper.make_node("Mul", [f"{name}_bare", f"{name}_noise"], [name]))
    return noisy


def feeds_for(model, seed, size=None):
    """With no seed, a dimension that is named like `size3_0` is 3, which is what the graph was built for."""
    stored = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in stored]
    inputs = onnx.helper.make_model(onnx.helper.make_graph([], "inputs", inputs, []))
    for value in inputs.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param and size is not None:
                dim.dim_value = size
            elif dim.dim_param.startswith("size") and not seed:
                dim.dim_value = int(dim.dim_param[4:].partition("_")[0])
    return random_feeds(inputs, seed)


def changed(feeds, change):
    return {name: np.array(change(a), a.dtype) if a.dtype.kind == "f" else a for name, a in feeds.items()}


def session(model):
    """Unlike `oracle`, this fails where ONNX Runtime has no kernel."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return functools.partial(ort.InferenceSession(model.SerializeToString(), options).run, None)


def succeeds_in_a_child(action):
    """Some of ONNX Runtime's kernels divide by the size of an empty tensor, which ends the process."""
    if (child := os.fork()) == 0:
        try:
            faulthandler.disable()
            action()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


class Case:
    """The first graph from a seed that is valid and runs, with the inputs on which it does."""

    def __init__(self, source, seed):
        for number in range(100 * seed, 100 * seed + 100):
            try:
                graph, results = source(number)
                bare = onnx.helper.make_model(onnx.helper.make_graph([], "inputs", graph.inputs, []))
                self.model = dress(graph.model(results, feeds_for(bare, 0)), number)
                self.oracle, first = session(self.model), feeds_for(self.model, 0)
                self.trials = [(first, self.oracle(first))]
                break
            except Exception:
                continue
        self.operators = all_operators(self.model)
        # Whole numbers lie on the steps, and a size of 1 leaves nothing after a Slice.
        others = [changed(first, np.round), feeds_for(self.model, 1), feeds_for(self.model, 2, size=1)]
        if source is not mutant and not any(op.startswith(NEEDS_ELEMENTS) for op in self.operators):
            empty = feeds_for(self.model, 3, size=0)
            others += [empty] if succeeds_in_a_child(lambda: self.oracle(empty)) else []
        for feeds in others:
            try:
                self.trials.append((feeds, self.oracle(feeds)))
            except Exception:  # the graph does not fit these sizes
                continue
        # ONNX Runtime computes a chain of f16 operators in f32, so a constant folded in f16 is the coarser.
        self.tolerance = 2e-2 if any(array.dtype == np.float16 for array in first.values()) else 1e-3

    def is_ill_conditioned(self, feeds, expected):
        """Whether the graph rounds as it likes, and its results turn on that."""
        if not any(map(is_inexact, self.operators)):
            return False
        generator = np.random.default_rng(0)
        try:
            for _ in range(8):
                nudged = changed(feeds, lambda a: a + (abs(a) + 1) * generator.normal(0, 2e-6, a.shape))
                assert_close(self.oracle(nudged), expected, self.tolerance)
                assert_close(session(with_noise(self.model, feeds, generator))(feeds), expected, self.tolerance)
        except AssertionError:
            return True
        return False

    def follows_onnx(self, feeds, actual):
        """Whether these are the results of ONNX's own evaluator, from which ONNX Runtime departs in a few places."""
        try:
            assert_close(actual, ReferenceEvaluator(self.model).run(None, feeds), self.tolerance)
        except Exception:
            return False
        return True

    def check(self, compute, is_other_runtime=False):
        for feeds, expected in self.trials:
            actual = compute(feeds)
            try:
                assert_close(actual, expected, self.tolerance)
            except AssertionError:
                is_excused = is_other_runtime and self.follows_onnx(feeds, actual)
                if not is_excused and not self.is_ill_conditioned(feeds, expected):
                    raise

    def save(self, folder):
        onnx.save(self.model, folder / "in.onnx")
        return folder / "in.onnx"

    def check_written(self, path):
        after = load(path)
        onnx.checker.check_model(after, full_check=True)
        self.check(session(after))


case_of = functools.cache(Case)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("source", SOURCES)
def test_optimize(source, seed, tmp_path):
    case = case_of(source, seed)
    reweave("optimize", case.save(tmp_path), "-o", tmp_path / "out.onnx")
    case.check_written(tmp_path / "out.onnx")


@pytest.mark.parametrize("seed", SEEDS[::2])
@pytest.mark.parametrize("source", SOURCES)
def test_opset(source, seed, tmp_path):
    case, rng = case_of(source, seed), random.Random(seed)
    opset, flags = rng.randint(7, NEWEST_OPSET), rng.choice([[], ["--no-std"]])
    done = attempt("optimize", case.save(tmp_path), "-o", tmp_path / "out.onnx", "--opset", opset, *flags)
    if done.returncode != 0:
        assert opset < case.model.opset_import[0].version and "opset" in done.stderr, done.stderr
        return
    try:
        case.check_written(tmp_path / "out.onnx")
    except ort.capi.onnxruntime_pybind11_state.NotImplemented:  # ONNX Runtime has fewer types in older opsets
        assert opset < case.model.opset_import[0].version


@pytest.mark.parametrize("seed", SEEDS[::2])
@pytest.mark.parametrize("source", SOURCES)
def test_exact_numerics_keep_infinities(source, seed, tmp_path):
    case, generator = case_of(source, seed), np.random.default_rng(seed)
    reweave("optimize", case.save(tmp_path), "-o", tmp_path / "out.onnx", "--numerics", "exact")
    # A NaN has no integer, and ONNX Runtime's MaxPool sometimes starts from the least finite number.
    spikes = [0] if case.operators & {"Cast", "MaxPool"} else [0, 0, 0, 0, 0, 0, np.inf, -np.inf]
    feeds = changed(case.trials[0][0], lambda a: a + generator.choice(spikes, a.shape))
    assert_close(session(load(tmp_path / "out.onnx"))(feeds), case.oracle(feeds), case.tolerance)


@pytest.mark.parametrize("seed", SEEDS[::4])
@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("engine", ["jit", "reference"])
def test_run(engine, source, seed, tmp_path):
    case = case_of(source, seed)
    path = case.save(tmp_path)

    def compute(feeds):
        for name, array in feeds.items():
            np.save(tmp_path / f"{name}.npy", array)
        flags = ["--engine", engine] if engine == "reference" else ["--threads", 1]
        reweave("run", path, "--inputs", tmp_path, "--outputs", tmp_path / "out", *flags)
        return [np.load(tmp_path / f"out/output_{i}.npy") for i in range(len(case.model.graph.output))]

    case.check(compute, is_other_runtime=True)
