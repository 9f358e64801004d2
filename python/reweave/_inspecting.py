"""The commands that look at models. Keyword arguments mirror their flags."""

import json
import os
from typing import Literal, overload

from . import _arguments as arguments
from . import _native
from ._arguments import Dims, ModelSource, Names, Numerics, Parameters, Path, RuleSources, Shapes
from ._functions import Functions, define
from ._results import Audit, Comparison, Info, Plan, parse
from ._samples import Samples, samples


def compare(
    model: ModelSource,
    other: ModelSource,
    *,
    inputs: Samples | None = None,
    shape: Shapes | None = None,
    dim: Dims | None = None,
    layers: bool = False,
    rules: RuleSources | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    min_cosine: float | None = None,
) -> Comparison:
    """Runs both on each sample of `inputs`, or on a seeded one. The results of `model` are taken as right."""
    flags = arguments.flags(locals())
    first, second = arguments.load(model), arguments.load(other)
    flags["inputs"] = samples("inputs", inputs, first, second)
    return parse(Comparison, _native.compare(first, second, arguments.compile_rules(rules), flags))


def info(model: ModelSource, *, shape: Shapes | None = None, dim: Dims | None = None) -> Info:
    """The model's inputs, outputs, opsets, operators, parameters and arithmetic."""
    flags = arguments.flags(locals())
    return parse(Info, _native.info(arguments.load(model), flags))


def audit(model: ModelSource, *, shape: Shapes | None = None, dim: Dims | None = None) -> Audit:
    """Which convolutions and matrix products are ready for Tensor Cores."""
    flags = arguments.flags(locals())
    return parse(Audit, _native.audit(arguments.load(model), flags))


@overload
def plan(
    model: ModelSource,
    *,
    fusion: Literal["none", "classic", "full"] = ...,
    shape: Shapes | None = ...,
    dim: Dims | None = ...,
    threads: int = ...,
    rules: RuleSources | None = ...,
    numerics: Numerics = ...,
    emit: None = ...,
) -> Plan: ...
@overload
def plan(
    model: ModelSource,
    *,
    fusion: Literal["none", "classic", "full"] = ...,
    shape: Shapes | None = ...,
    dim: Dims | None = ...,
    threads: int = ...,
    rules: RuleSources | None = ...,
    numerics: Numerics = ...,
    emit: Literal["program", "llvm"],
) -> str: ...
def plan(
    model: ModelSource,
    *,
    fusion: Literal["none", "classic", "full"] = "full",
    shape: Shapes | None = None,
    dim: Dims | None = None,
    threads: int = 0,
    rules: RuleSources | None = None,
    numerics: Numerics = "rounding",
    emit: Literal["program", "llvm"] | None = None,
) -> Plan | str:
    """The kernels that a `Session` would run, and why each ends where it does. With `emit`, that listing."""
    flags = arguments.flags(locals())
    found = _native.plan(arguments.load(model), arguments.compile_rules(rules), flags)
    return str(json.loads(found)) if emit else parse(Plan, found)


def view(
    model: ModelSource,
    output: Path,
    *,
    against: ModelSource | None = None,
    rules: RuleSources | None = None,
    plan: bool = False,
    around: Names | None = None,
    depth: int = 4,
    numerics: Numerics = "rounding",
    shape: Shapes | None = None,
    dim: Dims | None = None,
    param: Parameters | None = None,
    functions: Functions | None = None,
) -> None:
    """Draws `model` as a .html, .svg or .dot file. SVG needs Graphviz's `dot` program."""
    flags = arguments.flags(locals())
    flags["title"] = arguments.file_name(model if isinstance(model, str | os.PathLike) else os.path.splitext(output)[0])
    flags["against"] = None if against is None else arguments.load(against)
    sets = arguments.compile_rules(rules)
    define(sets, functions)
    _native.view(arguments.load(model), sets, flags)
