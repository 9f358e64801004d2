"""Reweave as an execution provider of ONNX Runtime."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

from . import _native
from ._arguments import Numerics, Parameters, compile_rules, flags

_NAME = "ReweaveExecutionProvider"
_REGISTERING = threading.Lock()


def provider_path() -> str:
    """The library to register with ONNX Runtime, from any language."""
    return str(Path(_native.__file__).with_name("libreweave_provider.so"))


def add_provider(
    session_options: Any,
    *,
    threads: int | None = None,
    numerics: Numerics = "rounding",
    rules: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    param: Parameters | None = None,
) -> None:
    """Makes the sessions of these `onnxruntime.SessionOptions` run on Reweave, as far as it has kernels.

    `threads` defaults to the options' own number, and `rules` are paths of `.rules` or `.rwa` files. So that they see
    the model as it was saved, they turn off ONNX Runtime's own rewriting, unless its level has been changed.
    """
    import onnxruntime

    paths = [os.fspath(path) for path in ([rules] if isinstance(rules, str | os.PathLike) else rules)]
    for path in paths:
        if ":" in path or not Path(path).is_file():
            raise _native.Error(f"rules for the provider are files with no ':' in their paths, not {path!r}")
    compile_rules([Path(path) for path in paths])  # ONNX Runtime would only print these errors, and go on
    if numerics not in get_args(Numerics):
        raise _native.Error(f"numerics is one of {', '.join(get_args(Numerics))}, not {numerics!r}")
    if not isinstance(threads, int | None):
        raise TypeError(f"threads is a number, not {threads!r}")
    levels = onnxruntime.GraphOptimizationLevel
    if paths and session_options.graph_optimization_level == levels.ORT_ENABLE_ALL:
        session_options.graph_optimization_level = levels.ORT_DISABLE_ALL
    count = session_options.intra_op_num_threads if threads is None else threads
    with _REGISTERING:
        if all(device.ep_name != _NAME for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(_NAME, provider_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == _NAME]
    options = {"threads": str(count), "numerics": numerics} | ({"rules": ":".join(paths)} if paths else {})
    options |= {f"param.{name}": value for name, value in flags({"param": param})["param"].items()}
    session_options.add_provider_for_devices(devices[:1], options)
