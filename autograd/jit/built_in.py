"""Lets a trace have the values of what is computed from the program's inputs, such as a sparse array's indices.

Those inputs are then *built in*: the launcher checks on each call that they still have the same values.
"""

from __future__ import annotations

import functools
import zlib
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd.core.context import current_trace
from tapegrad.backends.arrays.batches import whole
from tapegrad.backends.arrays.contents import Contents
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.graph import Operand, Variable
from tapegrad.backends.compiler.ir.known_values import Known, Scope, sources_in


class _Input(NamedTuple):
    array: Any
    expression: str  # where the launcher finds it
    path: str
    is_global: bool = False  # whether it is a NumPy array that the function finds by itself, the same on each call


def _still_holds(contents: Contents, array: Any) -> bool:
    return contents.match(NUMPY.asarray(array))


class InputValues:
    """The values that the inputs have in the call that is being traced. The variables that are `hidden` have none."""

    def __init__(self, hidden: Collection[Variable] = ()) -> None:
        trace: Any = current_trace()
        while hasattr(trace, "outer"):  # the body of a loop or a branch
            trace = trace.outer
        self._trace, draft = trace, trace.draft
        self._inputs = {
            x.symbol.variable: _Input(whole(x.original._data), trace.feeds[x.slot], x.path)
            for x in trace.sources.values()
        }
        if trace.interpreter is not None:
            outside = trace.interpreter.outside
            for x in (*outside.arguments.arrays, *outside.inputs.arrays, *outside.arrays.values()):
                is_global = outside.arrays.get(id(x.original)) is x
                self._inputs[x.before.variable] = _Input(x.original, x.variable, x.path, is_global)
        # A body takes a tensor from outside for the same in every pass, until it is seen to write to it.
        self._imports = {x: y.inputs[0] for x, y in draft.sources.items() if y.primitive == "asarray"}
        given = {x: functools.partial(self._of_import, x) for x in self._imports} | dict.fromkeys(hidden, type(None))
        self.scope = Scope(sources_in(draft.outermost) | draft.sources, given, self._of_input)

    def _of_import(self, x: Variable) -> Known | None:
        known = self.scope.value(self._imports[x])
        return known and Known(known.value, known.inputs | {x})

    def _of_input(self, x: Variable) -> Known | None:
        return Known(NUMPY.asarray(self._inputs[x].array), frozenset([x])) if x in self._inputs else None

    def _inputs_of(self, known: Known) -> list[_Input]:
        return [source for x, source in self._inputs.items() if x in known.inputs]

    def has_changed(self, known: Known) -> bool:
        """Whether one of its inputs has had other values in another trace."""
        return any([self._has_changed(x) for x in self._inputs_of(known)])  # noqa: C419, since each must be noted

    def _has_changed(self, x: _Input) -> bool:
        fingerprint = zlib.crc32(np.ascontiguousarray(NUMPY.asarray(x.array)).data)
        return self._trace.interpreter.lessons.has_changed((InputValues, x.path, x.array.dtype), fingerprint)

    def is_fixed(self, known: Known, or_indices: bool) -> bool:
        """Whether it is part of the function: it comes from the function's own arrays, and those have not changed.

        With `or_indices`, any array of integers will do.
        """
        return all(
            (or_indices and x.array.ndim and x.array.dtype.kind in "iu") or (x.is_global and not self._has_changed(x))
            for x in self._inputs_of(known)
        )

    def build_in(self, known: Known) -> Any:
        """Returns the value."""
        script = self._trace.script
        for x in known.inputs:
            self._trace.draft.rely_on(x)
        for array, expression, path, _ in self._inputs_of(known):
            if not script.has_guard((expression, Contents)):
                check, contents = script.constant(_still_holds), script.constant(Contents(NUMPY.asarray(array)))
                script.guard(f"{check}({contents}, {expression})", f"the values in {path}", once=(expression, Contents))
        return known.value

    def of(self, x: Operand) -> Known | None:
        return self.scope.value(x)
