"""Models with published weights, and what ONNX Runtime's own tools make of them. Each is made on first use.

A skeleton under models/ is a real export without its weights. Its doc string names the checkpoint, and each emptied
weight's names the tensors that it is stacked from, and whether the stack is transposed.
"""

import json
import logging
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from measure import WORK
from networks import SKELETONS, network
from numpy.typing import NDArray

FOLDER = WORK / "published"
MINILM, KOKORO = "Xenova/all-MiniLM-L6-v2", "onnx-community/Kokoro-82M-v1.0-ONNX"
_ON_THE_HUB = {
    "minilm": (MINILM, "onnx/model.onnx"),
    "minilm_int8": (MINILM, "onnx/model_quantized.onnx"),
    "kokoro": (KOKORO, "onnx/model.onnx"),
    "kokoro_int8": (KOKORO, "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}
_TAGGER = """<ir_version: 9, opset_import: ["" : 17]>
tagger (int64[time, batch] ids) => (float[time, batch, 16] tags) <int64[3] shape = {0, 0, -1}> {
    embedded = Gather(table, ids)
    directions = LSTM<hidden_size = 256, direction = "bidirectional">(embedded, w, r, b)
    turned = Transpose<perm = [0, 2, 1, 3]>(directions)
    features = Reshape(turned, shape)
    logits = MatMul(features, head)
    tags = Softmax(logits)
}"""


def checkpoint(repository: str) -> dict[str, NDArray[np.float32]]:
    data = np.memmap(hf_hub_download(repository, "model.safetensors"), np.uint8, "r")
    body = 8 + int(data[:8].view("<u8")[0])
    tensors = {}
    for name, entry in json.loads(data[8:body].tobytes()).items():
        if entry.get("dtype") in ("F32", "BF16"):
            raw = data[body:][slice(*entry["data_offsets"])]
            wide = raw if entry["dtype"] == "F32" else raw.view("<u2").astype("<u4") << 16
            tensors[name] = wide.view("<f4").reshape(entry["shape"])
    return tensors


def _initializers(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for body in (field.g for node in graph.node for field in node.attribute if field.HasField("g")):
        yield from _initializers(body)


def _restore(name: str, out: Path) -> None:
    skeleton = onnx.load(SKELETONS / f"{name}.onnx")
    tensors = checkpoint(skeleton.doc_string)
    for weight in _initializers(skeleton.graph):
        if weight.doc_string:
            recipe = json.loads(weight.doc_string)
            stack = np.concatenate([tensors[part] for part in recipe["stack"]])
            weight.raw_data, weight.doc_string = (stack.T if recipe["transposed"] else stack).tobytes(), ""
    onnx.save(skeleton, out)


def _tagger(out: Path) -> None:
    tagger, generator = onnx.parser.parse_model(_TAGGER), np.random.default_rng(0)
    shapes = {"table": (5000, 128), "w": (2, 1024, 128), "r": (2, 1024, 256), "b": (2, 2048), "head": (512, 16)}
    for name, shape in shapes.items():
        weights = generator.normal(0, 0.08, shape).astype(np.float32)
        tagger.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(tagger, out)


def fold(source: Path, out: Path) -> onnx.ModelProto:
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(out)
    ort.InferenceSession(source, options)
    return onnx.load(out)


def _static_int8(name: str, out: Path) -> None:
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    samples = iter([network(name).feeds()])
    reader = type("Reader", (CalibrationDataReader,), {"get_next": lambda _: next(samples, None)})()
    folded = fold(network(name).model, out)
    quantize_static(folded, out, reader, per_channel=True, reduce_range=True, activation_type=QuantType.QUInt8)


def _dynamic_int8(out: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(model("smollm2_plain"), out, per_channel=True, reduce_range=True)


def _int4(out: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    source = onnx.load(model("smollm2_fused"))
    quantizer = MatMulNBitsQuantizer(source, block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    quantizer.model.save_model_to_file(str(out))


def save_sorted(wrapper: Any, out: Path) -> None:
    wrapper.topological_sort()
    onnx.save(wrapper.model, out)


def _f16(out: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    save_sorted(OnnxModel(convert_float_to_float16(onnx.load(model("smollm2_fused")), keep_io_types=True)), out)


def _fused_bert(out: Path) -> None:
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.onnx_model_bert import BertOnnxModel

    bert = BertOnnxModel(fold(model("minilm"), out))
    bert.optimize(FusionOptions("bert"))
    save_sorted(bert, out)


def _settle_phases(path: Path) -> None:
    """Kokoro reads the angle of STFT bins that hold only rounding error. Moving them off zero lets runtimes agree."""
    voice = onnx.load(path)
    nodes = voice.graph.node
    at = [node.op_type for node in nodes].index("STFT")
    bins = nodes[at].output[0]
    nodes[at].output[0] = f"{bins}_bare"
    nodes.insert(at + 1, onnx.helper.make_node("Add", [f"{bins}_bare", f"{bins}_shift"], [bins]))
    voice.graph.initializer.append(onnx.numpy_helper.from_array(np.array(0.01, np.float32), f"{bins}_shift"))
    onnx.save(voice, path)


_DERIVED: dict[str, Callable[[Path], None]] = {
    "tagger": _tagger,
    "minilm_fused": _fused_bert,
    "smollm2_int8": _dynamic_int8,
    "smollm2_int4": _int4,
    "smollm2_f16": _f16,
    "resnet18_int8": lambda out: _static_int8("resnet18", out),
    "mobilenet_int8": lambda out: _static_int8("mobilenet_v2", out),
}


def model(name: str) -> Path:
    path = FOLDER / f"{name}.onnx"
    if path.exists():
        return path
    FOLDER.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft.onnx")
    logging.disable(logging.WARNING)  # the quantisers name every node
    if name in _ON_THE_HUB:
        shutil.copyfile(hf_hub_download(*_ON_THE_HUB[name]), draft)
        if _ON_THE_HUB[name][0] == KOKORO:
            _settle_phases(draft)
    elif name in _DERIVED:
        _DERIVED[name](draft)
    else:
        _restore(name, draft)
    return draft.replace(path)
