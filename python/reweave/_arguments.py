"""From Python's values to those that the native module takes."""

import json
import os
import re
import warnings
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import onnx

from . import _native

Path: TypeAlias = str | os.PathLike[str]
ModelSource: TypeAlias = onnx.ModelProto | Path | bytes
Numerics: TypeAlias = Literal["exact", "rounding", "fast", "lossy"]
RuleSources: TypeAlias = Path | Iterable[Path]
Names: TypeAlias = str | Iterable[str]
Pairs: TypeAlias = Mapping[str, str] | str | Iterable[str | tuple[str, str]]
Dims: TypeAlias = Mapping[str, int]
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


def encode(path: Path | bytes) -> bytes:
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


def file_name(path: Path) -> str:
    return os.path.basename(encode(path)).decode(errors="replace")


def _rule_source(source: Any) -> tuple[bytes, bool]:
    if not isinstance(source, str | bytes | os.PathLike):
        raise TypeError(f"rules are a path or text, not {type(source).__name__}")
    return (source.encode(), False) if isinstance(source, str) and _is_text(source) else (encode(source), True)


def rule_sources(rules: RuleSources | None) -> list[tuple[bytes, bool]]:
    """Each path or text, and whether it is a path."""
    if rules is None:
        return []
    if isinstance(rules, Iterable) and not isinstance(rules, str | bytes):
        return list(map(_rule_source, rules))
    return [_rule_source(rules)]


def compile_rules(rules: RuleSources | None) -> list[_native.Rules]:
    sets = []
    for source, is_path in rule_sources(rules):
        sets.append(_native.compile(source, is_path))
        if sets[-1].warnings:
            warnings.warn(sets[-1].warnings, stacklevel=3)
    return sets


def listed(given: object) -> object:
    """What is not iterable is left for the native module to refuse."""
    return [given] if isinstance(given, str) else list(given) if isinstance(given, Iterable) else given


def split(given: object) -> object:
    """For the flags that take "a,b"."""
    return given.split(",") if isinstance(given, str) else listed(given)


def pairs(given: object) -> object:
    """The native module reads "A=B" itself, since a name may hold "="."""
    items = list(given.items()) if isinstance(given, Mapping) else listed(given)
    return [(item, None) if isinstance(item, str) else item for item in items] if isinstance(items, list) else items


def expectations(given: object) -> object:
    def parse(text: object) -> object:
        if not isinstance(text, str):
            return text
        if not (parts := re.fullmatch(r"([^=]*)(?:=([0-9]+))?", text)):
            raise _native.Error(f"--expect takes RULE or RULE=N, not {text!r}")
        return parts[1], parts[2] and int(parts[2])

    items = list(given.items()) if isinstance(given, Mapping) else split(given)
    return list(map(parse, items)) if isinstance(items, list) else items


def _size(value: object) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", str(value)):
        raise _native.Error(f"a size is a whole number, not {value!r}")
    return int(str(value))


def _sizes(given: object) -> list[int]:
    if not isinstance(given, Iterable):
        raise TypeError(f"a shape is a list of sizes, not {given!r}")
    return list(map(_size, re.split("[x,]", given) if isinstance(given, str) and given else given))


def _plain(value: object) -> object:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"a table holds numbers, text, lists, arrays and dicts, not {type(value).__name__}")
    return value.tolist()


def _spell(value: object) -> str:
    """As `--param` takes it."""
    if isinstance(value, np.ndarray | np.bool_):
        value = value.tolist()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return json.dumps(dict(value), default=_plain)
    if isinstance(value, list | tuple):
        return ",".join(map(_spell, value))
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


def flags(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """From a function's `locals()`. The native module reads them by name, and checks their types."""
    found = dict(keywords)
    for name, convert in (("shape", _sizes), ("dim", _size), ("param", _spell)):
        given = found.get(name) or {}
        if not isinstance(given, Mapping):
            raise TypeError(f"{name} is a dict, not {type(given).__name__}")
        found[name] = [(key, convert(value)) for key, value in given.items()]
    found["param"] = dict(found["param"])
    for name in found.keys() & {"only", "skip", "forbid", "outputs"}:
        found[name] = split(found[name])
    for name in found.keys() & {"keep", "force", "why", "add_output", "around"}:
        found[name] = listed(found[name])
    if found.get("output") is not None:
        found["output"] = encode(found["output"])
    if not isinstance(found.get("report"), MutableMapping | None):
        raise TypeError(f"report is a dict to fill, not {type(found['report']).__name__}")
    return found
