"""What the commands find. Each attribute is a key of the command's JSON, and is `None` where that leaves it out."""

import dataclasses
import json
from dataclasses import dataclass
from typing import Any, Literal, TypeVar, cast, get_args, get_origin

from ._arguments import Numerics

_Result = TypeVar("_Result")


def _build(kind: Any, data: Any) -> Any:
    if isinstance(data, dict | list):
        for option in (kind, *get_args(kind)):  # it may be `X | None`
            if isinstance(data, list) and get_origin(option) is list:
                return [_build(get_args(option)[0], item) for item in data]
            if isinstance(data, dict) and isinstance(option, type) and dataclasses.is_dataclass(option):
                kinds = {field.name: field.type for field in dataclasses.fields(option)}
                return option(**{key: _build(kinds[key], value) for key, value in data.items()})
    return data


def parse(kind: type[_Result], text: str) -> _Result:
    return cast(_Result, _build(kind, json.loads(text)))


@dataclass(frozen=True)
class Match:
    """One match of the rule or pattern `name`. Values appear by their names in the model."""

    name: str
    root: str
    bindings: dict[str, Any]
    roots: tuple[str, ...]


@dataclass(frozen=True)
class Difference:
    """`max_error` is `None` if a NaN or an infinity has no match, or there is a `mismatch`."""

    name: str
    agrees: bool
    max_error: float | None
    cosine: float
    mismatch: str | None = None
    resized: str | None = None


@dataclass(frozen=True)
class LayerError:
    """`name` is that of the layer's result in the first model. `own_error` is `None` if it is not finite."""

    name: str
    op: str
    own_error: float | None


@dataclass(frozen=True)
class Comparison:
    """True if the models agree. Of several samples, `sample` is the first on which they do not."""

    agrees: bool
    outputs: list[Difference]
    first_difference: Difference | None
    sample: str | None = None
    layers: list[LayerError] | None = None

    def __bool__(self) -> bool:
        return self.agrees


@dataclass(frozen=True)
class ValueInfo:
    """A size is a number or a name. `None` stands for a size or a rank that is not known."""

    name: str
    type: str
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class InputInfo(ValueInfo):
    has_default: bool


@dataclass(frozen=True)
class Info:
    """`flops` is counted at the `assumed` sizes, and is a guess without `static_shapes`."""

    ir_version: int
    opsets: dict[str, int]
    inputs: list[InputInfo]
    outputs: list[ValueInfo]
    nodes: int
    operators: dict[str, int]
    functions: int
    parameters: int
    parameter_bytes: int
    external_data: bool
    flops: float
    assumed: list[str]
    static_shapes: bool


@dataclass(frozen=True)
class Miss:
    """`fix` is the flag of `convert` that mends it."""

    reason: str
    fix: str | None


@dataclass(frozen=True)
class AuditedNode:
    name: str
    op: str
    type: str
    flops: float
    ready: bool
    misses: list[Miss]


@dataclass(frozen=True)
class Audit:
    """`ready_share` is the part of the arithmetic, from 0 to 1, that Tensor Cores can take."""

    ready_share: float
    ready_flops: float
    flops: float
    nodes: list[AuditedNode]
    advice: list[str]


@dataclass(frozen=True)
class PlannedKernel:
    """`nodes` are its operators, and `reason` is why it ends. `flops` and `bytes` count open sizes as 1."""

    nodes: list[str]
    flops: int
    bytes: int
    cycles: int
    method: str
    reason: str


@dataclass(frozen=True)
class Plan:
    """The `deferred` operators have plans of their own."""

    kernels: list[PlannedKernel]
    deferred: list[str]


@dataclass(frozen=True)
class Diagnostic:
    """Lines and columns count from 1."""

    file: str
    line: int
    column: int
    severity: Literal["error", "warning"]
    message: str
    hint: str


@dataclass(frozen=True)
class Findings:
    """True if no diagnostic is an error."""

    ok: bool
    diagnostics: list[Diagnostic]

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class Verdict:
    """On one rule or law. Only a `lossy` rule has a `worst_error`."""

    name: str
    location: str
    level: Numerics
    verdict: Literal["proved", "tested", "never fired", "cannot be run", "refuted"]
    instances: int
    reason: str | None = None
    counterexample: str | None = None
    remark: str | None = None
    worst_error: float | None = None


@dataclass(frozen=True)
class Verification:
    """True if each rule and law is proved or tested."""

    ok: bool
    rules: list[Verdict]

    def __bool__(self) -> bool:
        return self.ok


@dataclass(frozen=True)
class RuleTest:
    """If it failed: both graphs as expressions, and why the nearest rule did not fire."""

    name: str
    location: str
    passed: bool
    expected: str
    actual: str
    reason: str


@dataclass(frozen=True)
class RuleTests:
    """True if all passed."""

    ok: bool
    tests: list[RuleTest]

    def __bool__(self) -> bool:
        return self.ok
