"""The commands that make a model. Keyword arguments mirror their flags.

Each returns a new model. `output` also saves it; weights that are saved as external data then stay out of the returned
one. `report` is filled with what `--json` prints.
"""

import functools
import json
import os
import sys
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Literal

import onnx

from . import _arguments as arguments
from . import _native
from ._arguments import Dims, ModelSource, Names, Numerics, Pairs, Parameters, Path, RuleSources, Shapes
from ._functions import Functions, define
from ._samples import Samples, samples

_LARGEST_MESSAGE = 2**31 - 1


def _finish(model: _native.Model, summary: str, output: Path | None, report: dict[str, Any] | None) -> onnx.ModelProto:
    found = json.loads(summary)
    if report is not None:
        report.update(found)
    for warning in found.get("warnings", []):
        warnings.warn(warning, stacklevel=3)
    if output is not None and os.fsdecode(output).endswith(".onnx"):
        return onnx.load(os.fsdecode(output), load_external_data=False)
    serialized = model.serialize()
    if len(serialized) > _LARGEST_MESSAGE:
        raise _native.Error("the result is over 2 GB, which a ModelProto cannot hold; pass output='name.onnx'")
    return onnx.load_model_from_string(serialized)


def _tracing(trace: object, model: ModelSource) -> dict[str, object]:
    if isinstance(trace, str | os.PathLike):
        if not os.fsdecode(trace).lower().endswith(".html"):
            raise _native.Error(f"trace takes a .html file, a function or True, not {os.fsdecode(trace)!r}")
        title = arguments.file_name(model) if isinstance(model, str | os.PathLike) else "model"
        return {"trace": None, "page": arguments.encode(trace), "title": title}
    if isinstance(trace, bool | None):
        return {"trace": functools.partial(print, file=sys.stderr) if trace else None}
    if not callable(trace):
        raise TypeError(f"trace is a .html file, a function or True, not {type(trace).__name__}")
    return {"trace": trace}


def optimize(
    model: ModelSource,
    rules: RuleSources | None = None,
    *,
    no_std: bool = False,
    only: Names | None = None,
    skip: Names | None = None,
    numerics: Numerics = "rounding",
    opset: int | None = None,
    shape: Shapes | None = None,
    dim: Dims | None = None,
    freeze_defaults: bool = False,
    distinct_dims: bool = False,
    param: Parameters | None = None,
    functions: Functions | None = None,
    target: Literal["onnxruntime"] | None = None,
    inline_functions: bool = False,
    check: bool = False,
    inputs: Samples | None = None,
    expect: Names | Mapping[str, int | None] | None = None,
    forbid: Names | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    min_cosine: float | None = None,
    trace: Callable[[str], object] | Path | bool | None = None,
    output: Path | None = None,
    report: dict[str, Any] | None = None,
) -> onnx.ModelProto:
    """A copy of `model` rewritten with `rules` (paths or rule text), then with the standard rules.

    A check or a gate that fails raises `Error`. `trace` is called with a line for each rewrite, or is a .html file.
    `output` also saves the result, and `report` is filled with what `--json` prints.
    """
    flags = arguments.flags(locals()) | _tracing(trace, model) | {"expect": arguments.expectations(expect)}
    sets = arguments.compile_rules(rules)
    define(sets, functions)
    loaded = arguments.load(model)
    flags["inputs"] = samples("inputs", inputs, loaded)
    return _finish(loaded, _native.optimize(loaded, sets, flags), output, report)


def convert(
    model: ModelSource,
    rules: RuleSources | None = None,
    *,
    fp16: bool = False,
    int8: bool = False,
    dynamic: bool = False,
    int4: bool = False,
    block: int = 32,
    embeddings: bool = False,
    calibrate: Samples | None = None,
    ranges: Literal["minmax", "percentile", "least-error"] | None = None,
    percentile: float | None = None,
    symmetric: bool = False,
    full_range: bool = False,
    keep: Names | None = None,
    force: Names | None = None,
    why: Names | None = None,
    pad_channels: int | None = None,
    nhwc_inputs: bool = False,
    fix_strides: bool = False,
    opset: int | None = None,
    param: Parameters | None = None,
    functions: Functions | None = None,
    skip: Names | None = None,
    numerics: Numerics = "rounding",
    shape: Shapes | None = None,
    dim: Dims | None = None,
    freeze_defaults: bool = False,
    distinct_dims: bool = False,
    check: bool = False,
    inputs: Samples | None = None,
    forbid: Names | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    min_cosine: float | None = None,
    output: Path | None = None,
    report: dict[str, Any] | None = None,
) -> onnx.ModelProto:
    """A copy of `model` with lower precision, padded channels or another input layout.

    `calibrate` and `inputs` are a folder, a dict of arrays, or an iterable of such dicts. A check or a gate that fails
    raises `Error`. `output` also saves the result, and `report` is filled with what `--json` prints.
    """
    flags = arguments.flags(locals())
    sets = arguments.compile_rules(rules)
    define(sets, functions)
    loaded = arguments.load(model)
    flags["calibrate"] = samples("calibrate", calibrate, loaded)
    # An iterator gives its samples only once.
    flags["inputs"] = flags["calibrate"] if inputs is calibrate else samples("inputs", inputs, loaded)
    return _finish(loaded, _native.convert(loaded, sets, flags), output, report)


def edit(
    model: ModelSource,
    *,
    outputs: Names | None = None,
    add_output: Names | None = None,
    inputs: Names | None = None,
    append: ModelSource | None = None,
    prepend: ModelSource | None = None,
    connect: Pairs | None = None,
    rename: Pairs | None = None,
    output: Path | None = None,
    report: dict[str, Any] | None = None,
) -> onnx.ModelProto:
    """A copy of `model` that is cut, joined with others and renamed, in the order of the keywords.

    `connect` maps outputs to the inputs that they feed, and `rename` old names to new.
    `output` also saves the result, and `report` is filled with what `--json` prints.
    """
    flags = arguments.flags(locals())
    flags |= {"inputs": arguments.split(inputs), "connect": arguments.pairs(connect), "rename": arguments.pairs(rename)}
    loaded = arguments.load(model)
    for name, other in (("append", append), ("prepend", prepend)):
        if other is not None:
            flags[name] = (
                arguments.load(other),
                arguments.encode(other) if isinstance(other, str | os.PathLike) else b"",
            )
    return _finish(loaded, _native.edit(loaded, flags), output, report)
