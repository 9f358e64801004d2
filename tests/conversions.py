"""What the tests of `convert` share. They import it before it is loaded for its fixtures: PYTEST_DONT_REWRITE."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
import pytest
from harness import oracle, random_feeds, report
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

CNN = """(float[n, 3, 12, 12] x) => (float[n, 10] y) {
    a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
    b = Relu(a)
    c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
    d = Conv<group = 6, pads = [1, 1, 1, 1]>(c, w2)
    e = Relu(d)
    f = Conv(e, w3)
    g = Add(f, c)
    h = Relu(g)
    i = Conv<strides = [2, 2]>(h, w4)
    j = GlobalAveragePool(i)
    k = Flatten(j)
    y = Gemm<transB = 1>(k, w5, b5)
}"""
CNN_WEIGHTS = {
    "w1": (6, 3, 3, 3),
    "b1": (6,),
    "w2": (6, 1, 3, 3),
    "w3": (6, 6, 1, 1),
    "w4": (11, 6, 1, 1),
    "w5": (10, 11),
    "b5": (10,),
}


def build(text, opset=17, **weights):
    """Each weight is an array, or the shape of a seeded one."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> g {text}')
    generator = np.random.default_rng(0)
    for name, weight in weights.items():
        values = 0.4 * generator.standard_normal(weight) if isinstance(weight, tuple) else weight
        model.graph.initializer.append(numpy_helper.from_array(np.array(values, np.float32), name))
    return model


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def computed_types(model, op):
    graph = onnx.shape_inference.infer_shapes(model).graph
    types = {value.name: value.type.tensor_type.elem_type for value in [*graph.value_info, *graph.output]}
    return [types[node.output[0]] for node in graph.node if node.op_type == op]


def cosine(a, b):
    a, b = a.ravel().astype(float), b.ravel().astype(float)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def runtime(model, feeds):
    """ONNX Runtime with its default settings, which fuse quantised layers."""
    return ort.InferenceSession(model.SerializeToString()).run(None, feeds)


def rounded(model, feeds):
    """ONNX's evaluator rounds each node to `f16`, which ONNX Runtime does not on a CPU."""
    return ReferenceEvaluator(model).run(None, feeds)


def assert_similar(before, after, least, feeds=None):
    feeds = feeds or random_feeds(before)
    for got, want in zip(oracle(after, feeds), oracle(before, feeds), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert cosine(got, want) >= least


@pytest.fixture
def cnn():
    return build(CNN, **CNN_WEIGHTS)


@pytest.fixture
def convert(tmp_path):
    def run(model, *flags, check=True):
        onnx.save(model, tmp_path / "in.onnx")
        run.report = report("convert", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", *["--check"] * check, *flags)
        converted = onnx.load(tmp_path / "out.onnx")
        onnx.checker.check_model(converted, full_check=True)
        return converted

    return run


@pytest.fixture
def samples(tmp_path):
    def write(*all_feeds):
        for index, feeds in enumerate(all_feeds):
            (tmp_path / f"samples/{index}").mkdir(parents=True)
            for name, value in feeds.items():
                np.save(tmp_path / f"samples/{index}/{name}.npy", value)
        return tmp_path / "samples"

    return write
