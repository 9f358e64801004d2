"""Reweave as an execution provider of ONNX Runtime."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._arguments import Numerics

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
) -> None:
    """Makes the sessions of these `onnxruntime.SessionOptions` run on Reweave, as far as it has kernels.

    `threads` defaults to the options' own number, and `rules` are paths of `.rules` or `.rwa` files.
    """
    import onnxruntime

    paths = [os.fspath(path) for path in ([rules] if isinstance(rules, str | os.PathLike) else rules)]
    for path in paths:
        if ":" in path or not Path(path).is_file():
            raise _native.Error(f"rules for the provider are files with no ':' in their paths, not {path!r}")
    count = session_options.intra_op_num_threads if threads is None else threads
    with _REGISTERING:
        if all(device.ep_name != _NAME for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(_NAME, provider_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == _NAME]
    options = {"threads": str(count), "numerics": numerics} | ({"rules": ":".join(paths)} if paths else {})
    session_options.add_provider_for_devices(devices[:1], options)
