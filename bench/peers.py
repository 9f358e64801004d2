"""The other runtimes, each as a function that runs one model on fixed inputs."""

import functools
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime as ort
from measure import WORK, Feeds

Run = Callable[[], Any]

# They are large and only this benchmark uses them. Without dependencies, OpenVINO has no telemetry.
_FOLDER = WORK / "peers"
_PACKAGES = ("openvino", "apache-tvm", "apache-tvm-ffi")


def install() -> None:
    """Best effort: a peer that is missing leaves its column empty."""
    if not _FOLDER.exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(_FOLDER)]
        subprocess.run([*pip, *_PACKAGES], check=False, stdout=sys.stderr)
    sys.path.append(str(_FOLDER))


def onnx_runtime(model: Path, feeds: Feeds, threads: int) -> Run:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Otherwise its idle pool would take a core from whatever is measured next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = ort.InferenceSession(model, options)
    return lambda: session.run(None, feeds)


def openvino(model: Path, feeds: Feeds, threads: int) -> Run:
    import openvino as ov

    core = ov.Core()
    graph = core.read_model(model)
    graph.reshape({name: list(value.shape) for name, value in feeds.items()})
    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(graph, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)


@functools.cache
def _tvm_machine(model: Path, shapes: tuple[tuple[str, tuple[int, ...]], ...]) -> tuple[Any, list[str]]:
    """The default pipeline, with no tuning: that takes hours for each model. Also gives the inputs' order."""
    import onnx
    import tvm
    from tvm.relax.frontend.onnx import from_onnx

    proto = onnx.load(model)
    module = from_onnx(proto, {name: list(shape) for name, shape in shapes})
    module = tvm.relax.get_pipeline("zero")(tvm.relax.transform.DecomposeOpsForInference()(module))
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    return tvm.relax.VirtualMachine(tvm.compile(module, target), tvm.cpu()), [value.name for value in proto.graph.input]


def tvm(model: Path, feeds: Feeds, threads: int) -> Run:
    import tvm

    machine, names = _tvm_machine(model, tuple((name, value.shape) for name, value in sorted(feeds.items())))
    tvm.get_global_func("runtime.config_threadpool")(1, threads)
    inputs = [tvm.runtime.tensor(feeds[name]) for name in names]
    return lambda: machine["main"](*inputs)
