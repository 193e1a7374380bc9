"""Prints and the like inside a compiled loop or branch. The program notes each, and the launcher then makes them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.flow.tables import Buffer
from tapegrad.autograd.capture.state.recipes import Recipe, called, recipe_for
from tapegrad.autograd.capture.values import Late
from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.ops.creation import zeros
from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


class Log:
    """The calls in one outermost loop or branch. Each has a buffer of its arguments, numbered by one `_clock`."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self.calls: list[tuple[Recipe, Buffer, bool]] = []  # and whether it only prints or logs
        with interpreter.trace.entered():
            self._clock = zeros((), INT64)

    def note(self, late: Late, is_report: bool) -> None:
        interpreter, row = self._interpreter, [self._clock + 0]
        if current_context().levels:
            raise TraceError("it prints or logs under vmap")
        recipe = recipe_for(interpreter, (late.function, late.args, late.kwargs), row)
        kinds = tuple([(x.shape, x.dtype) for x in row])
        key, is_in_loop = (late.site, kinds, len(self.calls)), any(x.is_loop for x in interpreter.outside.regions)
        with interpreter.trace.entered():
            buffer = Buffer(interpreter, key, kinds, None if is_in_loop else 1)
        buffer.push(row)
        self._clock[...] = self._clock + 1
        self.calls.append((recipe, buffer, is_report))

    def finish(self) -> tuple[Late, Late]:
        """The step that makes all the calls, and one that makes only those that print or log."""
        for _, buffer, _ in self.calls:
            buffer.check_room()
        noted = [(recipe, *map(_plain, (x.count, *x.tables))) for recipe, x, _ in self.calls]
        reports = [x for x, (_, _, is_report) in zip(noted, self.calls) if is_report]
        return Late(_replay, tuple(noted), {}, is_in_order=True), Late(_replay, tuple(reports), {}, is_in_order=True)


def _plain(x: Tensor) -> Plain:
    return Plain(x._off_tape())


def _replay(*noted: Sequence[Any]) -> None:
    calls: list[tuple[Any, Recipe, list[np.ndarray], int]] = []
    for recipe, count, *tables in noted:
        calls += [(time, recipe, tables, row) for row, time in enumerate(tables[0][:count].tolist())]
    for _, recipe, tables, row in sorted(calls, key=lambda call: call[0]):
        called(*recipe([table[row] for table in tables]))
