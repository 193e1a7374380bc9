"""`spsolve`, and the factors that its gradient uses again."""

from __future__ import annotations

import weakref
import zlib
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import is_grad_enabled
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.settings import one_of
from tapegrad.autograd.recording.sparse_kinds import is_sparse
from tapegrad.autograd.scipy.sparse.adjoints import Adjoints, as_sparse_system, published
from tapegrad.autograd.scipy.sparse.recent import MOST_BYTES
from tapegrad.autograd.scipy.sparse.sparse_array import SparseLike
from tapegrad.autograd.scipy.sparse.sparse_factors import Factors, factored
from tapegrad.autograd.scipy.sparse.sparse_products import as_columns, as_examples
from tapegrad.autograd.scipy.sparse.structure import Structure
from tapegrad.backends.arrays.batches import Batched, BatchedNamespace
from tapegrad.backends.arrays.contents import Contents
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.arrays.threads import state_lock


class _Kept:
    """The factors for some values."""

    def __init__(self, structure: Structure, values: np.ndarray) -> None:
        self.factors, self.values = factored(structure, values), Contents(values)
        self.nbytes = self.factors.nbytes + self.values.nbytes


_in_use: weakref.WeakValueDictionary[tuple[Structure, int], _Kept] = weakref.WeakValueDictionary()
"""By a checksum of the values. So the steps of a loop share the factors of one matrix, while the tape has any."""


class _Solver(Adjoints):
    """Keeps the factors that one call of `spsolve` has made, for as long as its entry on the tape or its program.

    Under `vmap` or in a compiled loop, one call meets many matrices. If a gradient may need them, it `keeps_all` that
    fit in `MOST_BYTES`, until another matrix comes after that gradient. Otherwise it keeps the last.
    """

    def __init__(self, structure: Structure, keeps_all: bool) -> None:
        super().__init__(structure)
        self._room = MOST_BYTES if keeps_all else 0
        self._kept: list[_Kept] = []
        self._nbytes, self._has_served = 0, False

    def factors(self, values: np.ndarray, is_transposed: bool) -> Factors:
        with state_lock:
            was_served, self._has_served = self._has_served, is_transposed
            if self._kept and self._kept[-1].values.match(values):
                return self._kept[-1].factors
            if was_served and not is_transposed:
                self._kept, self._nbytes = [], 0
            key = self.structure, zlib.crc32(np.ascontiguousarray(values).data)
            kept = _in_use.get(key)
            is_known = kept is not None and kept.values.match(values)
            while self._kept and self._nbytes > self._room and not (is_known and is_transposed):
                self._nbytes -= self._kept.pop().nbytes
            if kept is None or not is_known:
                kept = _in_use[key] = _Kept(self.structure, values)
            if not (is_known and is_transposed):
                self._kept.append(kept)
                self._nbytes += kept.nbytes
            return kept.factors


def _divided(values: np.ndarray, b: np.ndarray, solver: _Solver, is_transposed: bool) -> tuple[np.ndarray]:
    if not b.size:
        return (b.copy(),)
    columns = b.reshape(len(b), -1).astype(np.promote_types(b.dtype, FLOAT64), copy=False)
    x = solver.factors(values, is_transposed).solve(columns, is_transposed)
    return (x.reshape(b.shape).astype(b.dtype, copy=False),)


def _on_batches(xp: BatchedNamespace, values: Array, b: Array, *settings: Any) -> tuple[Array] | None:
    """One factorisation serves all examples, as more columns on the right."""
    if type(values) is Batched:
        return None
    b_columns = b if b.ndim == 2 else xp.reshape(b, (*b.shape, 1))
    (x,) = xp.inner.routine(_DIVIDE, (values, as_columns(xp, b_columns)), *settings)
    return (xp.reshape(as_examples(xp, x, b_columns), b.shape),)


_DIVIDE = Routine(
    "spsolve", _divided, lambda values, b, *settings: [(b.shape, b.dtype)], takes_stacks=False, on_batches=_on_batches
)

SPSOLVE: Op = Op(
    "spsolve",
    lambda xp, values, b, *settings: xp.routine(_DIVIDE, (values, b), *settings)[0],
    [
        lambda xp, g, out, values, b, solver, is_transposed: solver.by_values(
            xp, g, out, is_transposed, xp.run(SPSOLVE, values, g, solver, not is_transposed)
        ),
        lambda xp, g, out, values, b, solver, is_transposed: solver.by_right_side(
            g, lambda: xp.run(SPSOLVE, values, g, solver, not is_transposed)
        ),
    ],
    ("out values", "values"),
)
holomorphic(SPSOLVE)


@published
def spsolve(A: SparseLike, b: ArrayLike, permc_spec: str | None = None, use_umfpack: bool = True) -> Tensor:
    """The x with `A @ x == b`, for a sparse A of shape (n, n) and a dense b of shape (n,) or (n, k).

    A singular matrix raises LinAlgError. As in SciPy, a b of shape (n, 1) gives (n,).

    >>> from tapegrad.scipy.sparse import diags_array, linalg
    >>> stiffness = Tensor([2.0, 4.0], requires_grad=True)
    >>> linalg.spsolve(diags_array(stiffness), [1.0, 1.0]).sum().backward()
    >>> stiffness.grad
    Tensor([-0.25  , -0.0625])
    """
    one_of("spsolve", "permc_spec", permc_spec, (None,))
    if is_sparse(b):
        raise TypeError("spsolve: b is sparse, but a solution is dense; pass b.toarray()")
    values, structure, right = as_sparse_system("spsolve", A, b)
    is_recorded = is_grad_enabled() and (values.requires_grad or right.requires_grad)
    return apply(SPSOLVE, values, right, _Solver(structure, is_recorded), False)
