"""What each conversion costs in size and in accuracy, on published weights, beside ONNX Runtime's converters."""

import re
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnx.version_converter
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from measure import REWEAVE, WORK, Feeds, command, print_table
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

ENCODER = "Xenova/all-MiniLM-L6-v2"
OUT = WORK / "converted.onnx"
SAMPLES = 100

Converter = Callable[[Path], object]
Signature = Callable[[NDArray[Any]], NDArray[Any]]


def sentences() -> list[Feeds]:
    """Prose from the language reference that Python carries, in BERT's word pieces."""
    pieces = Path(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "vocab.txt")).read_text().splitlines()
    numbers = {piece: number for number, piece in enumerate(pieces)}

    def split(word: str, prefix: str = "") -> list[int]:
        for end in range(len(word), 0, -1):
            if prefix + word[:end] in numbers:
                return [numbers[prefix + word[:end]], *split(word[end:], "##")]
        return []

    prose = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    texts = list(dict.fromkeys(re.findall(r"(?<=\. )[A-Z][A-Za-z ,]{30,300}\.", prose)))
    requests = []
    for text in texts[: 2 * SAMPLES]:
        words = [number for word in re.findall(r"\w+|[,.]", text.lower()) for number in split(word)]
        ids = np.array([[numbers["[CLS]"], *words, numbers["[SEP]"]]], np.int64)
        requests.append({"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)})
    return requests


def ours(*flags: object) -> Converter:
    return lambda source: command(REWEAVE, "convert", source, "-o", OUT, *flags)


def their_half(source: Path) -> None:
    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, OUT)


def their_static(requests: Sequence[Feeds], source: Path) -> None:
    pending = iter(requests)

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        def get_next(self) -> Feeds | None:
            return next(pending, None)

    newer = onnx.version_converter.convert_version(onnx.load(source), 13)  # the first with a step for each channel
    options = {"op_types_to_quantize": ["MatMul", "Gather"], "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static(newer, OUT, Reader(), per_channel=True, reduce_range=True, **options)


def their_dynamic(source: Path) -> None:
    quantization.quantize_dynamic(source, OUT, per_channel=True, reduce_range=True)


def their_blocks(source: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=False)
    quantizer.process()
    quantizer.model.save_model_to_file(str(OUT))


def spectrum(wave: NDArray[Any]) -> NDArray[Any]:
    """The mean over frames. A wave's phase turns on the last bit of a sum, so waves themselves cannot be compared."""
    frames = wave.ravel()[: wave.size // 512 * 512].reshape(-1, 512) * np.hanning(512)
    return np.asarray(np.abs(np.fft.rfft(frames)).mean(axis=0))


def rows(
    source: Path, requests: Sequence[Feeds], signature: Signature, converters: dict[str, Converter]
) -> Iterator[list[str]]:
    def results(path: Path, **options: object) -> NDArray[np.float64]:
        session = ort.InferenceSession(path, **options)
        return np.concatenate([signature(session.run(None, feeds)[0]) for feeds in requests]).astype(np.float64)

    right = results(source)
    yield ["none", f"{source.stat().st_size / 1e6:.1f}", "", ""]
    for name, convert in converters.items():
        start = time.perf_counter()
        convert(source)
        seconds = time.perf_counter() - start
        try:
            found, remark = results(OUT), ""
        except ort.capi.onnxruntime_pybind11_state.Fail:
            plain = ort.SessionOptions()
            plain.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            found, remark = results(OUT, sess_options=plain), " (loads only unoptimised)"
        cosine = right @ found / np.linalg.norm(right) / np.linalg.norm(found)
        yield [name + remark, f"{OUT.stat().st_size / 1e6:.1f}", f"{cosine:.5f}", f"{seconds:.0f}"]


def encoder() -> Iterator[list[str]]:
    requests = sentences()
    seen, unseen = requests[::2], requests[1::2]
    folder = WORK / "sentences"
    shutil.rmtree(folder, ignore_errors=True)
    for number, feeds in enumerate(seen):
        (folder / str(number)).mkdir(parents=True)
        for name, data in feeds.items():
            np.save(folder / f"{number}/{name}.npy", data)
    flags = ["--fp16", "--int8 --dynamic --embeddings", "--int4", "--int4 --embeddings"]
    static = ["", " --skip smooth_operand", " --ranges percentile", " --ranges least-error", " --min-cosine 0.999"]
    converters = {f"`{text}`": ours(*text.split()) for text in flags}
    for text in static:
        converters[f"`--int8 --embeddings{text}`"] = ours(
            "--int8", "--embeddings", "--calibrate", folder, *text.split()
        )
    converters["ONNX Runtime, `f16`"] = their_half
    converters["ONNX Runtime, dynamic"] = their_dynamic
    converters["ONNX Runtime, 4 bits"] = their_blocks
    converters["ONNX Runtime, static"] = partial(their_static, seen)
    return rows(Path(hf_hub_download(ENCODER, "onnx/model.onnx")), unseen, np.ravel, converters)


def run() -> None:
    ort.set_default_logger_severity(4)
    header = ["conversion", "MB", "cosine", "seconds"]
    print_table("all-MiniLM-L6-v2", header, encoder())
    generator = np.random.default_rng(0)
    halves = {"`--fp16`": ours("--fp16"), "ONNX Runtime, `f16`": their_half}

    phonemes = generator.integers(14, 38, (1, 80)) * (np.arange(80) % 2 == 0)
    speech = {"input": phonemes, "input_lengths": np.array([80]), "scales": np.array([0, 1, 0], "f")}
    piper = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    print_table("Piper", header, rows(Path(piper), [speech], spectrum, halves))

    phonemes = np.pad(generator.integers(43, 68, (1, 16)), [(0, 0), (1, 1)])
    speech = {"input_ids": phonemes, "style": generator.normal(0, 0.1, (1, 256)).astype("f"), "speed": np.ones(1, "f")}
    kokoro = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    print_table("Kokoro", header, rows(Path(kokoro), [speech], spectrum, halves))
