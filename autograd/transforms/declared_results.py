"""The shapes and dtypes that a user declares for the results of a primitive."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import (
    FLOAT64,
    INEXACT,
    Array,
    DType,
    Shape,
    as_dtype,
)

Shapes = int | Sequence[int | Sequence[int]]
DTypes = Any


class Declaration:
    """What one call must return: a result of each of the `types`, which come in a tuple if it `is_tuple`."""

    def __init__(
        self,
        name: str,
        shape: Shapes | Callable[..., Shapes],
        dtype: DTypes,
        operands: Sequence[Array],
        settings: dict[str, Any],
    ) -> None:
        def evaluated(given: Any) -> Any:
            if not callable(given) or isinstance(given, type):
                return given
            return given(*[np.broadcast_to(np.zeros((), x.dtype), x.shape) for x in operands], **settings)

        self._name, self._has_dtype = name, dtype is not None
        shapes, dtypes = evaluated(shape), evaluated(dtype)
        self.is_tuple = isinstance(shapes, Sequence) and any(isinstance(x, Sequence) for x in shapes)
        shapes = [self._as_shape(x) for x in (shapes if self.is_tuple else [shapes])]
        if dtypes is None:
            dtypes = np.result_type(*[x.dtype for x in operands if x.dtype.kind in INEXACT] or [FLOAT64])
        dtypes = dtypes if isinstance(dtypes, (tuple, list)) else [dtypes] * len(shapes)
        if len(dtypes) != len(shapes):
            raise ValueError(f"{name}: shape= declares {len(shapes)} results, but dtype= declares {len(dtypes)}")
        self.types: list[tuple[Shape, DType]] = list(zip(shapes, map(as_dtype, dtypes)))

    def _as_shape(self, given: Any) -> Shape:
        lengths = given if isinstance(given, Sequence) else [given]
        if not all(isinstance(x, (int, np.integer)) and x >= 0 for x in lengths):
            raise TypeError(
                f"{self._name}: shape= gave {given!r}; give a tuple of lengths, or a list of those for several results"
            )
        return tuple(map(operator.index, lengths))

    def checked(self, results: Sequence[Array], is_tuple: bool) -> tuple[Array, ...]:
        """The real results. Floats take the operands' dtype if none was declared."""
        if (len(results), is_tuple) != (len(self.types), self.is_tuple):
            found, wanted = _counted(len(results), is_tuple), _counted(len(self.types), self.is_tuple)
            raise ValueError(f"{self._name}: it returned {found}, but shape= declares {wanted}")
        for place, (x, (shape, dtype)) in enumerate(zip(results, self.types)):
            which = f"{self._name}: result {place}" if is_tuple else f"{self._name}: its result"
            if x.shape != shape:
                raise ValueError(f"{which} has shape {x.shape}, but shape= declares {shape}; correct one of them")
            if x.dtype != dtype and (self._has_dtype or x.dtype.kind not in INEXACT):
                raise TypeError(
                    f"{which} has dtype {x.dtype}, but {dtype} was expected; convert it, or say so in dtype="
                )
        return tuple([x.astype(dtype, copy=False) for x, (_, dtype) in zip(results, self.types)])


def _counted(count: int, is_tuple: bool) -> str:
    return f"a tuple of {count}" if is_tuple else "one array"
