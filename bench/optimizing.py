"""The whole `optimize` command beside the other simplifiers, and the cost of the search over laws."""

import json
import shutil
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
from measure import REWEAVE, WORK, Finished, command, print_table
from networks import network
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

OUT = WORK / "out.onnx"
# Each peer times its own load, optimise and save, so Python's start and its imports are left out.
_TIMED = "import sys, time, onnx, {}\nstart = time.perf_counter()\n{}\nprint(time.perf_counter() - start)"
PEERS = {
    "onnxslim": _TIMED.format("onnxslim", "onnxslim.slim(sys.argv[1], sys.argv[2])"),
    "onnxscript": _TIMED.format(
        "onnxscript.optimizer",
        "model = onnxscript.ir.load(sys.argv[1]); onnxscript.optimizer.optimize(model)\n"
        "onnxscript.ir.save(model, sys.argv[2])",
    ),
}


def _writing(*arguments: object) -> Finished:
    """Each tool writes a new file: replacing one makes some file systems wait for the disk."""
    OUT.unlink(missing_ok=True)
    return command(*arguments)


def _nodes(path: Path) -> int:
    return sum(node.op_type != "Constant" for node in onnx.load(path).graph.node)


def _rows(names: Sequence[str]) -> Iterator[list[str]]:
    whole, inner, searching = [], [], []
    for name in names:
        model = network(name).model
        peer_seconds, inner_seconds, cells = [], [], []
        for script in PEERS.values():
            try:
                done = _writing(sys.executable, "-c", script, model, OUT)
            except RuntimeError:
                cells.append("fails")
                continue
            peer_seconds.append(done.seconds)
            inner_seconds.append(float(done.output.split()[-1]))
            cells.append(f"{done.seconds:.1f} s, {_nodes(OUT)}")
        ours = min(
            (_writing(REWEAVE, "optimize", model, "-o", OUT, "--json") for _ in range(3)), key=lambda d: d.seconds
        )
        result = json.loads(ours.output)
        whole.append(min(peer_seconds) / ours.seconds)
        inner.append(min(inner_seconds) / ours.seconds)
        searching.append(result["search"]["ms"] / (1000 * ours.seconds - result["search"]["ms"]))
        memory = f"{ours.peak_bytes / 1e6:.0f} / {2 * model.stat().st_size / 1e6 + 100:.0f}"
        ratios = [f"{whole[-1]:.1f}x", f"{inner[-1]:.1f}x"]
        yield [name, *cells, f"{ours.seconds:.2f} s, {result['nodes_after']}", *ratios, memory, f"{searching[-1]:.1%}"]
    means = [f"{statistics.geometric_mean(ratios):.1f}x" for ratios in (whole, inner)]
    yield ["geometric mean", "", "", "", *means, "", ""]


def _save(
    nodes: list[onnx.NodeProto], inputs: list[str], size: int, weights: list[onnx.TensorProto], path: Path
) -> Path:
    names = (*inputs, nodes[-1].output[0])
    *ins, out = (make_tensor_value_info(name, onnx.TensorProto.FLOAT, [16, size]) for name in names)
    graph = make_graph(nodes, "g", ins, [out], weights)
    path.write_bytes(make_model(graph, opset_imports=[make_opsetid("", 18)], ir_version=9).SerializeToString())
    return path


def sum_of_products(count: int) -> Path:
    """a0 * b0 + a1 * b1 + ..., where each of ten a's recurs."""
    nodes = [make_node("Mul", [f"a{i % 10}", f"b{i}"], [f"p{i}"]) for i in range(count)]
    nodes += [make_node("Add", [f"s{i - 1}" if i > 1 else "p0", f"p{i}"], [f"s{i}"]) for i in range(1, count)]
    inputs = [f"a{i}" for i in range(10)] + [f"b{i}" for i in range(count)]
    return _save(nodes, inputs, 16, [], WORK / "sum.onnx")


def three_gigabytes(folder: Path) -> Path:
    """48 layers of 4096 x 4096 weights, in external data."""
    size, nodes, weights = 4096, [], []
    with (folder / "weights.bin").open("wb") as data:
        for i in range(48):
            weight = onnx.TensorProto(name=f"w{i}", data_type=onnx.TensorProto.FLOAT, dims=[size, size])
            weight.data_location = onnx.TensorProto.EXTERNAL
            for key, value in (("location", "weights.bin"), ("offset", data.tell()), ("length", 4 * size * size)):
                weight.external_data.add(key=key, value=str(value))
            np.full((size, size), 1 / (size + i), np.float32).tofile(data)
            weights.append(weight)
            nodes += [make_node("MatMul", [f"x{i}", f"w{i}"], [f"m{i}"]), make_node("Relu", [f"m{i}"], [f"x{i + 1}"])]
    return _save(nodes, ["x0"], size, weights, folder / "model.onnx")


def run(names: Sequence[str]) -> None:
    peers = [f"{name}: time, nodes" for name in PEERS]
    columns = ["speed", "without Python's start", "peak MB / twice the model + 100", "search adds"]
    print_table("The whole command", ["model", *peers, "Reweave: time, nodes", *columns], _rows(names))

    done = command(REWEAVE, "optimize", sum_of_products(1000), "-o", OUT, "--json")
    result = json.loads(done.output)
    change = f"{result['nodes_before']} to {result['nodes_after']} nodes"
    print(f"\nA sum of 1,000 products: {change} in {done.seconds:.2f} s (search: {result['search']['end']}).")

    folder = WORK / "large"
    folder.mkdir(exist_ok=True)
    try:
        done = command(REWEAVE, "optimize", three_gigabytes(folder), "-o", folder / "out.onnx")
    finally:
        shutil.rmtree(folder)
    print(f"A 3.2 GB model with external data: {done.seconds:.1f} s, with a peak of {done.peak_bytes / 1e6:.0f} MB.")
