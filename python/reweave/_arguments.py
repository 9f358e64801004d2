"""From Python's values to those that the native module takes."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, TypeAlias

import onnx

from . import _native

Path: TypeAlias = str | os.PathLike[str]
ModelSource: TypeAlias = onnx.ModelProto | Path | bytes
Numerics: TypeAlias = Literal["exact", "rounding", "fast", "lossy"]
Shapes: TypeAlias = Mapping[str, Sequence[int] | str]
Parameters: TypeAlias = Mapping[str, bool | int | float | Path | Sequence[float] | Mapping[str, object]]


def load(model: ModelSource) -> _native.Model:
    if isinstance(model, onnx.ModelProto):
        return _native.load(model.SerializeToString(), False)
    if isinstance(model, bytes):
        return _native.load(model, False)
    if isinstance(model, str | os.PathLike):
        return _native.load(encode(model), True)
    raise TypeError(f"a model is an onnx.ModelProto, a path or serialised bytes, not {type(model).__name__}")


def encode(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise ValueError("embedded null byte")
    return encoded


def _is_text(source: str) -> bool:
    """Every declaration has a space in it. A path may too, but then it exists, or ends like a rule file."""
    if "\n" in source or "=>" in source:
        return True
    has_space = any(character.isspace() for character in source)
    return has_space and not source.endswith((".rules", ".rwa")) and not os.path.exists(source)


def compile_rules(rules: Path | Iterable[Path] | None) -> list[_native.Rules]:
    sets = []
    for source in [rules] if isinstance(rules, str | os.PathLike) else rules or []:
        if isinstance(source, str) and _is_text(source):
            sets.append(_native.compile(source.encode(), False))
        else:
            sets.append(_native.compile(encode(source), True))
        if sets[-1].warnings:
            warnings.warn(sets[-1].warnings, stacklevel=3)
    return sets


def names(listed: str | Iterable[str] | None) -> list[str]:
    return listed.split(",") if isinstance(listed, str) else list(listed or [])


def _size(value: object) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", str(value)):
        raise _native.Error(f"a size is a whole number, not {value!r}")
    return int(str(value))


def shapes(
    shape: Shapes | None, dim: Mapping[str, int] | None, freeze_defaults: bool = False, distinct_dims: bool = False
) -> _native.Shapes:
    def sizes(given: Sequence[int] | str) -> list[int]:
        return list(map(_size, re.split("[x,]", given) if isinstance(given, str) and given else given))

    return _native.Shapes(
        [(name, sizes(given)) for name, given in (shape or {}).items()],
        [(name, _size(size)) for name, size in (dim or {}).items()],
        bool(freeze_defaults),
        bool(distinct_dims),
    )


def parameters(given: Parameters | None) -> dict[str, str]:
    def spell(value: object) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, Mapping):
            return json.dumps(dict(value))
        if isinstance(value, list | tuple):
            return ",".join(map(spell, value))
        return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)

    return {name: spell(value) for name, value in (given or {}).items()}
