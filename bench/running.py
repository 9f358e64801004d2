"""Latency beside the other runtimes, and the time and memory from a cold or warm start."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import peers
from measure import REWEAVE, WORK, command, median_ms, print_table, relative_error, report
from networks import CLASSIC_SIX, Network, network

MODES = ("none", "classic", "full")
TOLERANCE = 1e-3
# Milliseconds by model, then by runtime.
Latencies = dict[str, dict[str, float]]

_FIRST_RESULT = """
import sys, time, pathlib, numpy, onnxruntime
start = time.perf_counter()
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = int(sys.argv[3])
feeds = {path.stem: numpy.load(path) for path in pathlib.Path(sys.argv[2]).glob("*.npy")}
onnxruntime.InferenceSession(sys.argv[1], options).run(None, feeds)
print(time.perf_counter() - start)
"""


def _sessions(net: Network, threads: int, with_tvm: bool) -> dict[str, peers.Run]:
    """ONNX Runtime gets the model as exported or as optimised, whichever it runs faster."""
    clean = net.model.with_name("clean.onnx")
    command(REWEAVE, "optimize", net.model, "-o", clean)
    candidates = [peers.onnx_runtime(model, net.feeds(), threads) for model in (net.model, clean)]
    sessions = {"ONNX Runtime": min(candidates, key=lambda session: median_ms(session, 3))}
    for name, load in [("OpenVINO", peers.openvino), *([("TVM", peers.tvm)] if with_tvm else [])]:
        try:
            sessions[name] = load(net.model, net.feeds(), threads)
        except Exception as error:  # a peer may fail in any way; the others are still measured
            print(f"{name} does not take {net.name}: {str(error)[:200]}", file=sys.stderr)
    return sessions


def _latencies(net: Network, threads: int, rounds: int, with_tvm: bool) -> dict[str, float]:
    """The best median of several rounds, taken in turns so that a noisy spell hits all alike."""
    sessions = _sessions(net, threads, with_tvm)
    repeats = {name: max(1, round(400 / median_ms(session, 1))) for name, session in sessions.items()}
    expected, outputs = sessions["ONNX Runtime"](), WORK / "outputs"
    run = ("run", net.model, "--inputs", net.inputs, "--outputs", outputs, "--threads", threads)
    repeats["ONNX Runtime"] = max(3, repeats["ONNX Runtime"])
    times: dict[str, list[float]] = {name: [] for name in (*MODES, *sessions)}
    for _ in range(rounds):
        for name, session in sessions.items():
            if sum(times[name]) < 5000:  # one turn is enough for a peer that takes many seconds
                times[name].append(median_ms(session, repeats[name]))
        for mode in MODES:
            result = report(*run, "--fusion", mode, "--repeat", repeats["ONNX Runtime"])
            times[mode].append(result["latency_ms"]["median"])
            if not relative_error(outputs, expected) <= TOLERANCE:
                raise RuntimeError(f"{net.name} is wrong with --fusion {mode}")
    return {name: min(values) for name, values in times.items()}


def _latency_rows(
    names: Sequence[str], threads: int, rounds: int, with_tvm: bool, out: Latencies
) -> Iterator[list[str]]:
    baselines = ("ONNX Runtime", "classic")
    for name in names:
        ms = out[name] = _latencies(network(name), threads, rounds, with_tvm)
        columns = (*MODES, "ONNX Runtime", "OpenVINO", *(["TVM"] if with_tvm else []))
        cells = [f"{ms[column]:.1f}" if column in ms else "-" for column in columns]
        yield [name, *cells, *(f"{ms[baseline] / ms['full']:.2f}x" for baseline in baselines)]
    if set(CLASSIC_SIX) <= set(names):
        means = [
            statistics.geometric_mean(out[n][baseline] / out[n]["full"] for n in CLASSIC_SIX) for baseline in baselines
        ]
        yield ["geometric mean of the first six", *[""] * len(cells), *(f"{mean:.2f}x" for mean in means)]


def latency(names: Sequence[str], thread_counts: Sequence[int], rounds: int, with_tvm: bool) -> dict[int, Latencies]:
    peers.install()
    results: dict[int, Latencies] = {}
    for threads in thread_counts:
        header = ["model", *MODES, "ONNX Runtime", "OpenVINO", *(["TVM"] if with_tvm else [])]
        rows = _latency_rows(names, threads, rounds, with_tvm, results.setdefault(threads, {}))
        print_table(
            f"Latency in ms, threads: {threads}", [*header, "full against ONNX Runtime", "full against classic"], rows
        )
        net = network(names[0])
        print(f"\nPeak: {json.dumps(report('run', net.model, '--threads', threads, '--profile')['peak'])}")
    return results


def _start_row(net: Network, threads: int) -> list[str]:
    run = (REWEAVE, "run", net.model, "--inputs", net.inputs, "--threads", threads, "--json")
    with tempfile.TemporaryDirectory() as cache:
        cold, *warm = (command(*run, environment={"REWEAVE_CACHE_DIR": cache}) for _ in range(3))
    theirs = [command(sys.executable, "-c", _FIRST_RESULT, net.model, net.inputs, threads) for _ in range(2)]
    first, *later = (json.loads(done.output)["first_result_ms"] / 1000 for done in (cold, *warm))
    whole = min(done.seconds for done in warm)
    seconds = (first, min(later), min(float(done.output) for done in theirs), whole)
    peaks = (cold.peak_bytes, max(done.peak_bytes for done in warm), theirs[0].peak_bytes)
    return [net.name, *(f"{value:.2f}" for value in seconds), *(f"{value / 1e6:.0f}" for value in peaks)]


def start_up(names: Sequence[str], threads: int) -> None:
    header = ["model", "cold, s", "warm, s", "ONNX Runtime, s", "whole warm command, s"]
    header += ["cold, peak MB", "warm, peak MB", "ONNX Runtime, peak MB"]
    print_table("Load to first result", header, (_start_row(network(name), threads) for name in names))


def write_chart(results: dict[int, Latencies], path: Path) -> None:
    """Bars of Reweave's speed as a multiple of ONNX Runtime's."""
    left, width, bar = 110, 440, 11
    ratios = {t: {name: ms["ONNX Runtime"] / ms["full"] for name, ms in table.items()} for t, table in results.items()}
    scale = width / max(1, *(ratio for table in ratios.values() for ratio in table.values()))
    step = bar * len(ratios) + 8
    height = 44 + step * len(next(iter(ratios.values())))
    parts = [
        f'<rect width="100%" height="100%" fill="#fff"/><text x="{left}" y="14">Speed, with ONNX Runtime as 1</text>'
    ]
    for series, (threads, table) in enumerate(ratios.items()):
        colour = ("#8ab4d8", "#1f5f99")[series % 2]
        parts.append(f'<text x="{left + 250 + 90 * series}" y="14" fill="{colour}">&#9632; threads: {threads}</text>')
        for row, (name, ratio) in enumerate(table.items()):
            y = 30 + row * step + series * bar
            parts.append(f'<rect x="{left}" y="{y}" width="{ratio * scale:.0f}" height="{bar - 1}" fill="{colour}"/>')
            parts.append(f'<text x="{left + ratio * scale + 4:.0f}" y="{y + 9}" font-size="10">{ratio:.2f}</text>')
            if series == 0:
                parts.append(f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{name}</text>')
    parts.append(f'<path d="M{left + scale:.0f} 24V{height - 14}" stroke="#222" stroke-dasharray="3"/>')
    size = f'width="{left + width + 50}" height="{height}" font-family="sans-serif" font-size="12"'
    path.write_text("\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"]))
