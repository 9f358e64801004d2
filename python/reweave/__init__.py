"""Rewrite ONNX models with rules, and run them.

smaller = reweave.optimize("model.onnx", rules="my.rules")
outputs = reweave.Session(smaller, threads=2).run(None, {"x": x})
"""

from ._native import CompileError, Error, InternalError, Unsupported
from ._native import version as __version__
from ._rewriting import Match, match, optimize, view, why
from ._session import Port, Session

__all__ = [
    "CompileError",
    "Error",
    "InternalError",
    "Match",
    "Port",
    "Session",
    "Unsupported",
    "__version__",
    "match",
    "optimize",
    "view",
    "why",
]
