"""Running a model on NumPy arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray

from . import _arguments as arguments
from . import _native
from ._arguments import ModelSource, Numerics, Path

_ELEMENT_TYPES = "FLOAT DOUBLE FLOAT16 BFLOAT16 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL"
DTYPES: dict[int, np.dtype[Any]] = {
    code: onnx.helper.tensor_dtype_to_np_dtype(code)
    for code in map(onnx.TensorProto.DataType.Value, _ELEMENT_TYPES.split())
}
CODES = {dtype: code for code, dtype in DTYPES.items()}


@dataclass(frozen=True)
class Port:
    """An input or an output. `None` stands for a type, a rank or a size that is not fixed."""

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | None, ...] | None


def port(name: str, code: int, shape: list[int] | None) -> Port:
    return Port(name, DTYPES.get(code), None if shape is None else tuple(n if n >= 0 else None for n in shape))


@dataclass(frozen=True)
class Kernel:
    """One kernel of one run. Its `method` is "interpreted" if it ran on the reference engine."""

    operators: list[str]
    method: str
    flops: float
    bytes: float
    milliseconds: float


@dataclass(frozen=True)
class Statistics:
    """`compilations` stays 1 unless an input needed code of its own."""

    compilations: int
    compile_milliseconds: float
    weight_bytes: int


def dense(dtypes: Mapping[str, np.dtype[Any] | None], name: str, value: ArrayLike) -> NDArray[Any]:
    # Only Python's own lists and numbers take the input's type: an array of another is an error.
    array = np.asarray(value, None if hasattr(value, "dtype") else dtypes.get(name))
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    if dtype not in CODES:
        raise _native.Unsupported(f"input {name!r} has the unsupported element type {array.dtype}")
    return np.require(array, dtype, ["C", "A"]).view(DTYPES[CODES[dtype]])


class Session:
    """A model, compiled when it is opened, that runs at any size which it leaves open.

    Other Python threads go on while it runs, and several may run it at once. `rules` declare its `extern op`s.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        threads: int = 0,
        fusion: Literal["none", "classic", "full"] = "full",
        numerics: Numerics = "rounding",
        rules: Path | Iterable[Path] | None = None,
    ) -> None:
        if not 0 <= threads <= 1024:
            raise _native.Error(f"threads is from 1 to 1024, or 0 for one on each core, not {threads}")
        dtypes: dict[str, np.dtype[Any] | None] = {}
        loaded = arguments.load(model)
        if rules is not None:
            _native.declare(loaded, arguments.compile_rules(rules))
        self._session = _native.open_session(loaded, threads, fusion, numerics, DTYPES, partial(dense, dtypes))
        inputs = self._session.inputs()
        dtypes |= {name: DTYPES.get(code) for name, code, _, _ in inputs}
        self._inputs = [port(name, code, shape) for name, code, shape, has_default in inputs if not has_default]
        self._outputs = [port(name, code, shape) for name, code, shape, _ in self._session.outputs()]
        self._places = {output.name: place for place, output in enumerate(self._outputs)}

    def get_inputs(self) -> list[Port]:
        """Those that must be fed."""
        return list(self._inputs)

    def get_outputs(self) -> list[Port]:
        return list(self._outputs)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, ArrayLike]) -> list[NDArray[Any]]:
        """The named outputs, or all of them. A C-contiguous array is read where it is."""
        if isinstance(output_names, str):
            raise TypeError("output_names is a list of names, or None")
        for name in output_names or ():
            if name not in self._places:
                listed = ", ".join(map(repr, self._places))
                raise _native.Error(f"the model has no output {name!r}; its outputs are {listed}")
        arrays = self._session.run(dict(input_feed))
        return [arrays[self._places[name]] for name in output_names] if output_names else arrays

    def profile(self, input_feed: Mapping[str, ArrayLike]) -> list[Kernel]:
        """Runs the model once, and times each kernel."""
        return [Kernel(*fields) for fields in self._session.profile(dict(input_feed))]

    def statistics(self) -> Statistics:
        return Statistics(*self._session.statistics())
