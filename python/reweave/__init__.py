"""Rewrite ONNX models with rules, and run them.

smaller = reweave.optimize("model.onnx", rules="my.rules")
outputs = reweave.Session(smaller, threads=2).run(None, {"x": x})
"""

import importlib
from typing import TYPE_CHECKING

from . import _native

__version__ = _native.version

if TYPE_CHECKING:
    from ._api import *  # noqa: F403
else:
    # The command starts in this package too, and must not wait for NumPy and ONNX to load.
    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            api = importlib.import_module("._api", __name__)
            globals().update({key: getattr(api, key) for key in api.__all__}, __all__=[*api.__all__, "__version__"])
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")
