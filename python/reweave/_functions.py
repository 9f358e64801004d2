"""Python functions for the `extern fn`s of rule files."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._session import CODES, DTYPES, port

Functions: TypeAlias = Mapping[str, Callable[..., Any]]


def _dtype(code: int) -> np.dtype[Any]:
    if code not in DTYPES:
        raise _native.Unsupported("only tensors of numbers and booleans become arrays")
    return DTYPES[code]


def _from_array(value: Any) -> tuple[int, tuple[int, ...], bytes]:
    array = np.asarray(value)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return CODES[dtype], array.shape, array.astype(dtype, copy=False).tobytes()


_INWARD: dict[str, Callable[[Any], Any]] = {
    "const": lambda value: np.frombuffer(value[2], _dtype(value[0])).reshape(value[1]),
    "tensor": lambda value: port(*value),
    "dtype": _dtype,
}
_OUTWARD: dict[str, Callable[[Any], Any]] = {
    "const": _from_array,
    "tensor": _from_array,
    "dtype": lambda value: CODES[np.dtype(value)],
    "bool": bool,
    "int": lambda value: int(np.int64(operator.index(value))),
    "float": float,
    "string": str,
}


def _convert(table: Mapping[str, Callable[[Any], Any]], kind: str, value: Any) -> Any:
    if value is not None and kind.startswith("["):
        return [_convert(table, kind[1:-1], item) for item in value]
    return table[kind](value) if value is not None and kind in table else value


def _call(name: str, function: Callable[..., Any], kinds: list[str], result: str, arguments: list[Any]) -> Any:
    value = function(*map(partial(_convert, _INWARD), kinds, arguments))
    try:
        return _convert(_OUTWARD, result, value)
    except (KeyError, OverflowError, TypeError, ValueError):
        raise TypeError(f"{name} is declared to give {result}, but gave {value!r:.80}") from None


def define(sets: Iterable[_native.Rules], functions: Functions | None) -> None:
    given = dict(functions or {})
    for name, function in given.items():
        if not callable(function):
            raise TypeError(f"functions[{name!r}] is a function, not {type(function).__name__}")
    unused = set(given)
    for rules in sets:
        for index, (name, kinds, result) in enumerate(_native.signatures(rules)):
            if name in given:
                _native.define(rules, index, partial(_call, name, given[name], kinds, result))
                unused.discard(name)
    if unused:
        raise _native.Error(f"no rule file declares an extern fn {min(unused)!r}")
