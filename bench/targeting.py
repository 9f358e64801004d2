"""ONNX Runtime on a transformer as exported, after its own optimiser, and after `optimize --target onnxruntime`."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import peers
import published
from measure import REWEAVE, Feeds, command, median_ms, print_table
from networks import network
from onnxruntime.transformers.fusion_options import FusionOptions
from onnxruntime.transformers.onnx_model_bert import BertOnnxModel
from onnxruntime.transformers.onnx_model_gpt2 import Gpt2OnnxModel

FAMILIES = {"bert": BertOnnxModel, "gpt2": partial(Gpt2OnnxModel, num_heads=9, hidden_size=576)}
LAYERS, GROUPS, HEAD_SIZE = 30, 3, 64  # of SmolLM2


def forms(source: Path, family: str) -> list[Path]:
    """ONNX Runtime's optimiser is told the family, and starts from the model with its constants folded."""
    theirs, ours = (source.with_suffix(f".{whose}.onnx") for whose in ("theirs", "ours"))
    if not theirs.exists():
        model = FAMILIES[family](published.fold(source, ours))
        model.optimize(FusionOptions(family))
        published.save_sorted(model, theirs)
    command(REWEAVE, "optimize", source, "-o", ours, "--target", "onnxruntime")
    return [source, theirs, ours]


def tokens(old: int, new: int) -> Feeds:
    generator = np.random.default_rng(0)
    cache = generator.standard_normal((1, GROUPS, old, HEAD_SIZE), np.float32)
    return {
        "input_ids": generator.integers(1000, size=(1, new)),
        "attention_mask": np.ones((1, old + new), np.int64),
        "position_ids": np.arange(old, old + new)[None],
    } | {f"past_key_values.{layer}.{part}": cache for layer in range(LAYERS) for part in ("key", "value")}


def timed(title: str, models: Sequence[Path], feeds: Feeds, threads: int, rounds: int) -> list[str]:
    sessions = [peers.onnx_runtime(model, feeds, threads) for model in models]
    expected, found = sessions[0]()[0], sessions[-1]()[0]
    if not np.abs(found - expected).max() <= 1e-3 * np.abs(expected).max():
        raise RuntimeError(f"{title} is wrong with --target")
    repeat = max(3, round(300 / median_ms(sessions[0], 1)))
    best = np.min([[median_ms(session, repeat) for session in sessions] for _ in range(rounds)], axis=0)
    nodes = [sum(node.op_type != "Constant" for node in onnx.load(model).graph.node) for model in models]
    return [title, *(f"{ms:.1f}, {count}" for ms, count in zip(best, nodes, strict=True)), f"{best[1] / best[2]:.2f}x"]


def rows(threads: int, rounds: int) -> Iterator[list[str]]:
    minilm = network("bert_minilm")
    yield timed("MiniLM, 128 tokens", forms(minilm.model, "bert"), minilm.feeds(), threads, rounds)
    smollm = forms(published.model("smollm2_plain"), "gpt2")
    yield timed("SmolLM2, a prompt of 64", smollm, tokens(0, 64), threads, rounds)
    yield timed("SmolLM2, the 257th token", smollm, tokens(256, 1), threads, rounds)


def run(threads: int, rounds: int) -> None:
    header = ["model", "as exported: ms, nodes", "its own optimiser", "`--target`", "speed"]
    print_table(f"In ONNX Runtime, on {threads} threads", header, rows(threads, rounds))
