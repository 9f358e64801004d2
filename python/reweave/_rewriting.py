"""The optimize, match and view commands as functions. Keyword arguments mirror their flags."""

import functools
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import onnx

from . import _arguments as arguments
from . import _native
from ._arguments import ModelSource, Numerics, Parameters, Path, Shapes
from ._functions import Functions, define

_LARGEST_MESSAGE = 2**31 - 1


@dataclass(frozen=True)
class Match:
    """One match of the rule or pattern `name`. Values appear by their names in the model."""

    name: str
    root: str
    bindings: dict[str, Any]
    roots: tuple[str, ...]


def optimize(
    model: ModelSource,
    rules: Path | Iterable[Path] | None = None,
    *,
    no_std: bool = False,
    only: str | Iterable[str] | None = None,
    skip: str | Iterable[str] | None = None,
    numerics: Numerics = "rounding",
    opset: int | None = None,
    shape: Shapes | None = None,
    dim: Mapping[str, int] | None = None,
    freeze_defaults: bool = False,
    distinct_dims: bool = False,
    param: Parameters | None = None,
    functions: Functions | None = None,
    target: Literal["onnxruntime"] | None = None,
    inline_functions: bool = False,
    check: bool = False,
    inputs: Path | None = None,
    trace: Callable[[str], object] | bool | None = None,
    output: Path | None = None,
    report: dict[str, Any] | None = None,
) -> onnx.ModelProto:
    """A copy of `model` rewritten with `rules` (paths or rule text), then with the standard rules.

    `output` also saves it. Weights that are saved as external data stay out of the returned model.
    `report` is filled with what `--json` prints, and `trace` is called with a line for each rewrite.
    """
    if inputs is not None and not check:
        raise _native.Error("inputs goes with check=True")
    if inputs is not None and not isinstance(inputs, str | os.PathLike):
        raise TypeError(f"inputs is a folder of .npy or .pb files, not {type(inputs).__name__}")
    if isinstance(trace, bool):
        trace = functools.partial(print, file=sys.stderr) if trace else None
    sets = arguments.compile_rules(rules)
    define(sets, functions)
    loaded = arguments.load(model)
    summary = _native.optimize(
        loaded,
        sets,
        bool(no_std),
        arguments.names(only),
        arguments.names(skip),
        numerics,
        opset or 0,
        arguments.shapes(shape, dim, freeze_defaults, distinct_dims),
        arguments.parameters(param),
        bool(check),
        os.fspath(inputs or ""),
        target or "",
        bool(inline_functions),
        trace,
    )
    if report is not None:
        report.update(json.loads(summary))
    if output is not None:
        loaded.save(arguments.encode(output))
        if os.fspath(output).endswith(".onnx"):
            return onnx.load(output, load_external_data=False)
    serialized = loaded.serialize()
    if len(serialized) > _LARGEST_MESSAGE:
        raise _native.Error("the result is over 2 GB, which a ModelProto cannot hold; pass output='name.onnx'")
    return onnx.load_model_from_string(serialized)


def match(
    model: ModelSource,
    rules: Path,
    *,
    pattern: str | None = None,
    after_std: bool = False,
    numerics: Numerics = "rounding",
    param: Parameters | None = None,
    functions: Functions | None = None,
) -> list[Match]:
    """The matches, in graph order, of each rule and parameterless pattern of `rules`, or only of `pattern`."""
    (compiled,) = arguments.compile_rules([rules])
    define([compiled], functions)
    found = _native.match(
        arguments.load(model), compiled, pattern or "", "", bool(after_std), numerics, arguments.parameters(param)
    )
    return [
        Match(entry["name"], entry["root"], entry["bindings"], tuple(entry.get("roots", [entry["root"]])))
        for entry in json.loads(found)["matches"]
    ]


def why(
    model: ModelSource,
    rules: Path,
    value: str,
    *,
    pattern: str | None = None,
    after_std: bool = False,
    numerics: Numerics = "rounding",
    param: Parameters | None = None,
    functions: Functions | None = None,
) -> dict[str, str]:
    """For each rule and pattern: that it matches at `value`, or what stops it. This is `match --why`."""
    (compiled,) = arguments.compile_rules([rules])
    define([compiled], functions)
    found = _native.match(
        arguments.load(model), compiled, pattern or "", value, bool(after_std), numerics, arguments.parameters(param)
    )
    return dict(json.loads(found).get("why", {}))


def test(rules: Path, *, param: Parameters | None = None, functions: Functions | None = None) -> dict[str, Any]:
    """Runs the `test`s of a rule file, and gives what `reweave test --json` prints."""
    (compiled,) = arguments.compile_rules([rules])
    define([compiled], functions)
    return dict(json.loads(_native.test(compiled, arguments.parameters(param))))


def view(
    model: ModelSource,
    output: Path,
    *,
    against: ModelSource | None = None,
    rules: Path | Iterable[Path] | None = None,
    plan: bool = False,
    numerics: Numerics = "rounding",
    shape: Shapes | None = None,
    dim: Mapping[str, int] | None = None,
    param: Parameters | None = None,
) -> None:
    """Draws `model` as a .html, .svg or .dot file. SVG needs Graphviz's `dot` program."""
    named = model if isinstance(model, str | os.PathLike) else os.path.splitext(output)[0]
    _native.view(
        arguments.load(model),
        arguments.encode(output),
        os.path.basename(arguments.encode(named)).decode(errors="replace"),
        None if against is None else arguments.load(against),
        arguments.compile_rules(rules),
        bool(plan),
        numerics,
        arguments.shapes(shape, dim),
        arguments.parameters(param),
    )
