from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

_Port: TypeAlias = tuple[str, int, list[int] | None, bool]

version: str

class Error(Exception): ...
class CompileError(Error): ...
class Unsupported(Error): ...
class InternalError(Error): ...

class Rules:
    @property
    def warnings(self) -> str: ...

class Model:
    def save(self, path: bytes, /) -> None: ...
    def serialize(self) -> bytes: ...

class Shapes:
    def __init__(
        self,
        shapes: list[tuple[str, list[int]]],
        dims: list[tuple[str, int]],
        freeze_defaults: bool,
        distinct_dims: bool,
        /,
    ) -> None: ...

class Session:
    def inputs(self) -> list[_Port]: ...
    def outputs(self) -> list[_Port]: ...
    def run(self, feeds: dict[str, ArrayLike], /) -> list[NDArray[Any]]: ...
    def profile(self, feeds: dict[str, ArrayLike], /) -> list[tuple[list[str], str, float, float, float]]: ...
    def statistics(self) -> tuple[int, float, int]: ...

def compile(source: bytes, is_path: bool, /) -> Rules: ...
def signatures(rules: Rules, /) -> list[tuple[str, list[str], str]]: ...
def define(rules: Rules, index: int, function: Callable[[list[Any]], Any], /) -> None: ...
def declare(model: Model, rules: list[Rules], /) -> None: ...
def test(rules: Rules, parameters: dict[str, str], /) -> str: ...
def load(source: bytes, is_path: bool, /) -> Model: ...
def match(
    model: Model, rules: Rules, pattern: str, why: str, after_std: bool, numerics: str, parameters: dict[str, str], /
) -> str: ...
def optimize(
    model: Model,
    rules: list[Rules],
    no_std: bool,
    only: list[str],
    skip: list[str],
    numerics: str,
    opset: int,
    shapes: Shapes,
    parameters: dict[str, str],
    check: bool,
    inputs: str,
    target: str,
    inline_functions: bool,
    trace: Callable[[str], object] | None,
    /,
) -> str: ...
def view(
    model: Model,
    output: bytes,
    title: str,
    against: Model | None,
    rules: list[Rules],
    plan: bool,
    numerics: str,
    shapes: Shapes,
    parameters: dict[str, str],
    /,
) -> None: ...
def open_session(
    model: Model,
    threads: int,
    fusion: str,
    numerics: str,
    dtypes: dict[int, np.dtype[Any]],
    convert: Callable[[str, ArrayLike], NDArray[Any]],
    /,
) -> Session: ...
