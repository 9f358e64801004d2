"""Rewrite ONNX models with rules, and run them.

smaller = reweave.optimize("model.onnx", rules="my.rules")
outputs = reweave.Session(smaller, threads=2).run(None, {"x": x})
"""

try:  # first, so that the bundled C++ library is loaded before NumPy asks for the system's
    from ._native import CompileError, Error, InternalError, Unsupported
except ImportError as error:
    if "GLIBCXX" in str(error) or "CXXABI" in str(error):
        error.add_note("An older libstdc++ is loaded already: import reweave before numpy, onnx and the like.")
    raise
from ._native import version as __version__
from ._provider import add_provider, provider_path
from ._rewriting import Match, match, optimize, test, view, why
from ._session import Kernel, Port, Session, Statistics

__all__ = [
    "CompileError",
    "Error",
    "InternalError",
    "Kernel",
    "Match",
    "Port",
    "Session",
    "Statistics",
    "Unsupported",
    "__version__",
    "add_provider",
    "match",
    "optimize",
    "provider_path",
    "test",
    "view",
    "why",
]
