"""Sample inputs: a folder, a dict of arrays, or an iterable of such dicts."""

import os
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from numpy.typing import ArrayLike

from . import _native
from ._arguments import Path, encode
from ._session import CODES, DTYPES, dense

Samples: TypeAlias = Path | Mapping[str, ArrayLike] | Iterable[Mapping[str, ArrayLike]]


def samples(flag: str, given: Samples | None, *models: _native.Model) -> bytes | list[dict[str, _native.Tensor]] | None:
    """Each array is copied as it comes, since a generator may fill one buffer again and again."""
    if given is None:
        return None
    if isinstance(given, str | os.PathLike):
        return encode(given)
    dtypes = {name: DTYPES.get(code) for model in reversed(models) for name, code in model.input_types().items()}

    def copy(name: str, value: ArrayLike) -> _native.Tensor:
        if not isinstance(name, str):
            raise TypeError(f"{flag} is keyed by the names of inputs, not by {name!r}")
        array = dense(dtypes, name, value)
        return _native.Tensor.copy(CODES[array.dtype], array.shape, array.tobytes())

    def read(sample: object) -> dict[str, _native.Tensor]:
        if not isinstance(sample, Mapping):
            kind = type(sample).__name__
            raise TypeError(
                f"{flag} is a folder, a dict of arrays by input, or an iterable of such dicts; found {kind}"
            )
        return {name: copy(name, value) for name, value in sample.items()}

    return [read(given)] if isinstance(given, Mapping) or not isinstance(given, Iterable) else list(map(read, given))
