"""The benchmark networks: real exported graphs, filled with seeded weights on first use.

In a skeleton under models/, each emptied weight and each input has a JSON recipe as its doc string.
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from measure import WORK, Feeds
from numpy.typing import NDArray

SKELETONS = Path(__file__).resolve().parent / "models"
CLASSIC_SIX = ("squeezenet1_1", "mobilenet_v2", "densenet201", "resnet152", "inception_v4", "vgg19")
NAMES = (*CLASSIC_SIX, "resnet18", "bert_minilm", "distilgpt2", "vit_tiny")
SIZES = {"batch": 1, "sequence": 128}


@dataclass(frozen=True)
class Network:
    name: str
    model: Path
    inputs: Path

    def feeds(self) -> Feeds:
        return {path.stem: np.load(path) for path in self.inputs.glob("*.npy")}


def _weight(shape: list[int], seed: int, mean: float, std: float) -> NDArray[np.float32]:
    """Uniform, so that a variance cannot come out negative."""
    unit = np.random.default_rng(seed).random(shape, np.float32)
    return np.asarray((unit - 0.5) * (std * 12**0.5) + mean, np.float32)


def _input(value: onnx.ValueInfoProto) -> NDArray[Any]:
    recipe = json.loads(value.doc_string)
    shape = [SIZES.get(dim.dim_param, dim.dim_value) for dim in value.type.tensor_type.shape.dim]
    generator = np.random.default_rng(0)
    if recipe["kind"] == "ids":
        return generator.integers(recipe["count"], size=shape)
    if recipe["kind"] == "mask":
        return np.broadcast_to(np.arange(shape[-1]) < shape[-1] * 7 // 8, shape).astype(np.int64)
    # Noise on a slope: pooling would average pure noise to nothing.
    return np.asarray(generator.standard_normal(shape) + np.linspace(-1, 2, shape[-1]), np.float32)


def _fill(name: str, folder: Path) -> None:
    model = onnx.load(SKELETONS / f"{name}.onnx")
    (folder / "inputs").mkdir(parents=True)
    for value in model.graph.input:
        if value.doc_string:
            np.save(folder / "inputs" / f"{value.name}.npy", _input(value))
            value.ClearField("doc_string")
    for tensor in model.graph.initializer:
        if tensor.doc_string:
            tensor.raw_data = _weight(list(tensor.dims), **json.loads(tensor.doc_string)).tobytes()
            tensor.ClearField("doc_string")
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def network(name: str) -> Network:
    """Each file appears whole, and the model last, since tests that run side by side ask for the same one."""
    ready = Network(name, WORK / name / "model.onnx", WORK / name / "inputs")
    if not ready.model.exists():
        ready.inputs.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=WORK) as scratch:
            _fill(name, Path(scratch))
            for path in Path(scratch).glob("inputs/*"):
                path.replace(ready.inputs / path.name)
            Path(scratch, "model.onnx").replace(ready.model)
    return ready
