"""Index arrays, which under `jit` or `vmap` may have no values yet.

They are built into the program where that is possible, since most work on a structure is then done only once.
"""

from __future__ import annotations

import operator
from typing import Any, TypeAlias

import numpy as np

from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.jit.built_in import InputValues
from tapegrad.autograd.recording.leaving import values_of
from tapegrad.autograd.recording.operands import as_operand, as_tensor, roaming
from tapegrad.autograd.scipy.sparse.structure import Structure, structure_of
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import INT64, Array
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError


def _built_in(x: Tensor, caller: str, if_steady: bool = False) -> np.ndarray | None:
    data = x._live()._data
    if type(data) is not Symbol:
        return None if if_steady and type(data) is Batched else np.asarray(values_of(x, f"{caller}'s index"))
    inputs = InputValues()
    known = inputs.of(data.variable)
    return None if known is None or (if_steady and inputs.has_changed(known)) else np.asarray(inputs.build_in(known))


def known_indices(x: Any, caller: str) -> np.ndarray:
    """The values of an index, which may be the user's own array."""
    x = as_operand(x)
    if (known := _built_in(x, caller) if isinstance(x, Tensor) else x) is None:
        raise TraceError(
            f"{caller} must know where a sparse array's entries are, but that is computed by the compiled program; "
            "compute the indices before the call"
        )
    return known


def as_indices(x: Any, caller: str, name: str) -> Tensor | np.ndarray:
    x = as_operand(x)
    if x.ndim != 1 or (x.dtype.kind not in "iu" and x.size and (isinstance(x, Tensor) or (x % 1).any())):
        raise ValueError(
            f"{caller}: {name} must be a vector of whole numbers, but is {x.dtype} of shape {x.shape}; "
            "use .ravel() and .astype('int64')"
        )
    return x


class TracedStructure:
    """Stands in for a `Structure` whose indices differ between calls or examples. They must lie within the shape."""

    def __init__(self, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
        self.indices, self.shape, self.size = (rows, columns), shape, rows.shape[0]

    @property
    def rows(self) -> Array:
        return self.indices[0]._live()._data

    @property
    def columns(self) -> Array:
        return self.indices[1]._live()._data

    @property
    def T(self) -> TracedStructure:
        return TracedStructure(*self.indices[::-1], self.shape[::-1])

    def known(self, caller: str) -> Structure:
        rows, columns = (known_indices(x, caller) for x in self.indices)
        return structure_of(rows, columns, fixed(self.shape), caller)


AnyStructure: TypeAlias = Structure | TracedStructure


def fixed(shape: tuple[int, int]) -> tuple[int, int]:
    """A shape in plain ints. Under `jit`, that builds it in."""
    return operator.index(shape[0]), operator.index(shape[1])


def any_structure(rows: Any, columns: Any, shape: tuple[int, int] | None, caller: str) -> AnyStructure:
    """The structure for the index arrays that a user has given."""
    indices = [as_indices(x, caller, name) for x, name in ((rows, "row"), (columns, "col"))]
    if indices[0].shape != indices[1].shape:
        raise ValueError(f"{caller}: row has {len(indices[0])} elements but col has {len(indices[1])}; make them equal")
    known = [_built_in(x, caller, if_steady=True) if isinstance(x, Tensor) else x for x in indices]
    if shape is None or all(x is not None for x in known):
        rows, columns = (known_indices(x, caller) if y is None else y for x, y in zip(indices, known))
        return structure_of(rows, columns, shape and fixed(shape), caller)
    checked = []
    for x, name, side in zip(indices, ("row", "column"), shape):
        data = as_tensor(x, INT64)._live()._data
        complaint = f"{caller}: {name} index {{}} lies outside the shape; indices count from 0, and may not be negative"
        checked.append(roaming(wrap(namespace_of(data).check_range(data, 0, side - 1, complaint))))
    return TracedStructure(checked[0], checked[1], shape)
