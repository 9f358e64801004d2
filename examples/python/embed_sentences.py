"""Optimises, draws and runs a pretrained sentence encoder, beside ONNX Runtime.

Needs: pip install onnxruntime huggingface_hub tokenizers
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import reweave
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
SENTENCES = [
    "The compiler fuses the convolution with the activation that follows it.",
    "Neighbouring operators are merged into one kernel at compile time.",
    "We had soup and fresh bread for lunch.",
]


def tokenize(sentences: list[str]) -> dict[str, NDArray[np.int64]]:
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.enable_padding()  # to the longest sentence
    encodings = tokenizer.encode_batch(sentences)
    return {
        "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
        "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
        "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
    }


def pool(hidden: NDArray[Any], mask: NDArray[np.int64]) -> NDArray[np.float64]:
    """The mean over each sentence's tokens, scaled to length 1."""
    sums = (hidden * mask[..., None]).sum(axis=1)
    return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))


def median_ms(run: Callable[[], object], repeat: int) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeat", type=int, default=100)
    parser.add_argument("--folder", type=Path, default=Path(), help="where the pictures go")
    arguments = parser.parse_args()
    original = hf_hub_download(REPOSITORY, "onnx/model.onnx")
    feeds = tokenize(SENTENCES)

    report: dict[str, Any] = {}
    smaller = reweave.optimize(original, report=report)
    print(f"nodes: {report['nodes_before']} -> {report['nodes_after']}")
    for rule, reason in report["blocked"].items():
        print(f"held back: {rule} {reason}")

    arguments.folder.mkdir(parents=True, exist_ok=True)
    reweave.view(smaller, arguments.folder / "changes.html", against=original)
    shapes = {name: array.shape for name, array in feeds.items()}
    reweave.view(smaller, arguments.folder / "kernels.html", plan=True, shape=shapes)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = arguments.threads
    ours = reweave.Session(smaller, threads=arguments.threads)
    theirs = onnxruntime.InferenceSession(original, options, providers=["CPUExecutionProvider"])
    embeddings, expected = (pool(session.run(None, feeds)[0], feeds["attention_mask"]) for session in (ours, theirs))
    difference = np.abs(embeddings - expected).max()
    print(f"largest difference from ONNX Runtime: {difference:.1e}")
    if not difference < 1e-5:
        sys.exit("the embeddings differ")
    for sentence, similarity in zip(SENTENCES, embeddings @ embeddings[0], strict=True):
        print(f"{similarity:5.2f}  {sentence}")

    print(f"median of {arguments.repeat} runs on {shapes['input_ids']} tokens, threads={arguments.threads}")
    print(f"  Reweave       {median_ms(lambda: ours.run(None, feeds), arguments.repeat):6.2f} ms")
    print(f"  ONNX Runtime  {median_ms(lambda: theirs.run(None, feeds), arguments.repeat):6.2f} ms")


if __name__ == "__main__":
    main()
