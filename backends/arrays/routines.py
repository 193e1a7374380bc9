"""Routines: work that a library does in one call, such as an FFT or a sparse solve.

`xp.routine(routine, operands, *settings)` gives a tuple of results in every namespace, so a new routine needs no new
primitive. It has no gradient of its own: an op calls it from its kernel, and has the rules.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tapegrad.backends.arrays.dtypes import Array, DType, Shape


@dataclass(frozen=True, eq=False)
class Routine:
    """Each of these functions takes the operands, and then the settings, which must be hashable.

    `on_cpu` takes NumPy arrays, leaves them as they are, and returns a tuple of new ones. `types` takes anything with
    a shape and a dtype, and gives those of the results. `on_gpu` takes CuPy arrays. If there is none, or it returns
    None, they visit the CPU.

    A routine that `takes_stacks` accepts the same extra leading axes on all its operands, so settings count axes from
    the end. `vmap` calls any other once for each example, unless `on_batches(xp, ...)` returns the results.

    Compiled code calls Python for a routine, unless `on_symbols(xp, ...)` traces it as other primitives, or its arrays
    are real and `native(walker, equation, operands, *settings)` lowers it. Each of the last three may return None, to
    leave a case to the usual way.
    """

    name: str
    on_cpu: Callable[..., tuple[Array, ...]]
    types: Callable[..., Sequence[tuple[Shape, DType]]]
    on_gpu: Callable[..., tuple[Array, ...] | None] | None = None
    takes_stacks: bool = True
    on_batches: Callable[..., tuple[Array, ...] | None] | None = None
    on_symbols: Callable[..., tuple[Array, ...] | None] | None = None
    native: Callable[..., Any] | None = None

    def __repr__(self) -> str:
        return self.name
