"""Whole jobs through the Python packages: streams of requests of changing size, each runtime in its own process."""

import pickle
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
import peers
import published
import streams
from measure import REWEAVE, Feeds, command, print_table
from numpy.typing import NDArray
from streams import Served


@dataclass(frozen=True)
class Job:
    stream: Callable[..., streams.Answers]
    models: Sequence[str]
    # How far the answers may be from ONNX Runtime's, by their norm. Quantised activations round apart.
    tolerance: float = 1e-3


JOBS = {
    "MiniLM, sentences": Job(streams.sentences, ["minilm"]),
    "MiniLM, long texts": Job(partial(streams.sentences, count=16, batch=1, low=350, high=512), ["minilm"]),
    "SmolLM2": Job(streams.text, ["smollm2_plain"]),
    "T5": Job(streams.translations, ["t5_encoder", "t5_decoder"]),
    "Piper": Job(streams.piper, ["piper"]),
    "Kokoro": Job(streams.kokoro, ["kokoro"], 0.1),
    "LSTM tagger": Job(streams.words, ["tagger"]),
    "MiniLM, fused": Job(streams.sentences, ["minilm_fused"]),
    "SmolLM2, fused": Job(streams.text, ["smollm2_fused"]),
    "SmolLM2, f16": Job(streams.text, ["smollm2_f16"], 0.01),
    "MiniLM, int8": Job(streams.sentences, ["minilm_int8"], 0.2),
    "SmolLM2, int8": Job(streams.text, ["smollm2_int8"], 0.2),
    "Kokoro, int8": Job(streams.kokoro, ["kokoro_int8"], 0.3),
    "ResNet-18, int8": Job(partial(streams.images, batch=4), ["resnet18_int8"], 0.05),
    "MobileNet, int8": Job(streams.images, ["mobilenet_int8"], 0.05),
    "SmolLM2, int4": Job(streams.text, ["smollm2_int4"], 0.05),
    "SmolLM2, int4, long": Job(partial(streams.text, prompts=3, low=600, high=900), ["smollm2_int4"], 0.05),
}
RUNTIMES = ("ONNX Runtime", "Reweave", "provider", "OpenVINO")


@dataclass(frozen=True)
class Outcome:
    first: float
    seconds: list[float]
    megabytes: float
    answers: NDArray[Any]


def _like_onnx_runtime(session: Any) -> Served:
    names = [port.name for port in session.get_outputs()]
    shapes = {port.name: port.shape for port in session.get_inputs()}
    return Served(shapes, lambda feeds: dict(zip(names, session.run(None, feeds), strict=True)))


def _openvino(path: Path, threads: int) -> Served:
    import openvino as ov

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    model = ov.Core().compile_model(path, "CPU", settings)
    request = model.create_infer_request()
    shapes = {port.any_name: [size.min_length for size in port.partial_shape] for port in model.inputs}
    # A port may have an inner value's name too.
    names = [
        min(port.names, key=lambda name: (not name.startswith(("logits", "present")), name)) for port in model.outputs
    ]
    return Served(shapes, lambda feeds: dict(zip(names, request.infer(feeds, share_inputs=True).values(), strict=True)))


def _opener(runtime: str, threads: int) -> Callable[[Path], Served]:
    if runtime == "OpenVINO":
        peers.install()
        __import__("openvino")
        return partial(_openvino, threads=threads)
    sys.path.insert(0, str(REWEAVE.parent / "python"))
    import reweave

    if runtime == "Reweave":
        return lambda path: _like_onnx_runtime(reweave.Session(path, threads=threads))
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if runtime == "provider":
        reweave.add_provider(options, threads=threads)
    return lambda path: _like_onnx_runtime(ort.InferenceSession(path, options))


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _serve(job: Job, runtime: str, threads: int) -> Outcome:
    seconds: list[float] = []

    def timed(call: Callable[[Feeds], Feeds], feeds: Feeds) -> Feeds:
        start = time.perf_counter()
        results = call(feeds)
        seconds.append(time.perf_counter() - start)
        return results

    open_model = _opener(runtime, threads)
    before, start = _megabytes("VmRSS"), time.perf_counter()
    models = [open_model(published.model(name)) for name in job.models]
    opening = time.perf_counter() - start
    served = [Served(model.shapes, partial(timed, model.call)) for model in models]
    answers = np.concatenate([answer.flatten() for answer in job.stream(np.random.default_rng(1), *served)])
    first, later = seconds[: len(models)], seconds[len(models) :]
    return Outcome(opening + sum(first), later, _megabytes("VmHWM") - before, answers)


def _measure(name: str, threads: int, rounds: int, runtimes: Sequence[str]) -> dict[str, Outcome]:
    """Each request's best time over the rounds, which the runtimes take in turns."""
    job = JOBS[name]
    for model in job.models:
        published.model(model)
    turns: dict[str, list[Outcome]] = {runtime: [] for runtime in runtimes}
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "outcome")
        for runtime in (runtime for _ in range(rounds) for runtime in list(turns)):
            try:
                command(sys.executable, __file__, name, runtime, threads, out, timeout=300)
                outcome = Outcome(**pickle.loads(out.read_bytes()))
                want = (turns[runtimes[0]] or [outcome])[0].answers
                if not np.linalg.norm(outcome.answers - want) <= job.tolerance * np.linalg.norm(want):
                    raise RuntimeError("its answers are wrong")
                turns[runtime].append(outcome)
            except Exception as error:  # that peer may fail in any way; the others are still measured
                if runtime != "OpenVINO":
                    raise RuntimeError(f"{runtime} fails on {name}") from error
                print(f"OpenVINO does not serve {name}: {str(error)[-200:]}", file=sys.stderr)
                del turns[runtime]
    return {
        runtime: Outcome(
            min(turn.first for turn in own),
            list(np.min([turn.seconds for turn in own], axis=0)),
            min(turn.megabytes for turn in own),
            own[0].answers,
        )
        for runtime, own in turns.items()
    }


def _rows(names: Sequence[str], threads: int, rounds: int) -> Iterator[list[str]]:
    ratios: dict[str, list[float]] = {runtime: [] for runtime in RUNTIMES[1:]}
    for name in names:
        outcomes = _measure(name, threads, rounds, RUNTIMES)
        theirs, ours = outcomes["ONNX Runtime"], outcomes["Reweave"]
        speeds = {runtime: sum(theirs.seconds) / sum(outcome.seconds) for runtime, outcome in outcomes.items()}
        for runtime in ratios.keys() & speeds.keys():
            ratios[runtime].append(speeds[runtime])
        cells = [f"{speeds[runtime]:.2f}x" if runtime in speeds else "-" for runtime in ratios]
        start = [f"{ours.first:.2f} / {theirs.first:.2f}", f"{ours.megabytes:.0f} / {theirs.megabytes:.0f}"]
        yield [name, f"{sum(theirs.seconds):.2f}", *cells, *start]
    means = [f"{statistics.geometric_mean(all_):.2f}x" if all_ else "-" for all_ in ratios.values()]
    yield ["geometric mean", "", *means, "", ""]


def run(words: Sequence[str], thread_counts: Sequence[int], rounds: int) -> None:
    peers.install()
    names = [name for name in JOBS if not words or any(word.lower() in name.lower() for word in words)]
    header = ["job", "ONNX Runtime, s", *RUNTIMES[1:], "first result, s", "peak MB"]
    for threads in thread_counts:
        print_table(f"Jobs, threads: {threads}", header, _rows(names, threads, rounds))


if __name__ == "__main__":
    Path(sys.argv[4]).write_bytes(pickle.dumps(vars(_serve(JOBS[sys.argv[1]], sys.argv[2], int(sys.argv[3])))))
