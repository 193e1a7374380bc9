"""Externs: routines such as a factorisation or a sort, which are not loops of elementwise steps.

They run in native code like any other kernel, and never raise. One that can fail gives a flag among its results, for
an ordinary check to read. Only the CPU has them, so they appear only when a graph is lowered for it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.graph import Type


class Extern(NamedTuple):
    """A routine that runs once for each item of a `stack`, whose axes come first in every operand and result.

    `emit(function, *operands, *results, *workspace, *settings)` writes the code for one item. The types and the
    estimated `cycles` are those of one item too. Threads may share out the items, unless the routine `runs_alone`, as
    one must that calls a library with threads of its own. Then one workspace serves all the items.
    """

    emit: Callable[..., None]
    stack: Shape
    results: tuple[Type, ...]
    cycles: float
    settings: tuple[Any, ...] = ()
    workspace: tuple[Type, ...] = ()
    runs_alone: bool = False
    takes_lengths: bool = False  # whether those of an item may be given when it runs, as those of the stack may

    def __str__(self) -> str:
        return self.emit.__name__.removeprefix("emit_")
