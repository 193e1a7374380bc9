"""The mappings of `vmap` that a compiled call is made in. They are new on each call, so a trace has its own."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tapegrad.autograd.core.context import current_context
from tapegrad.autograd.jit.script import Script
from tapegrad.backends.arrays.batches import Level, new_level
from tapegrad.backends.compiler.ir.symbols import TraceError


def levels_now(earlier: tuple[Level, ...] = ()) -> tuple[Level, ...]:
    """The levels of an earlier call, and then any others that are under way."""
    return (*earlier, *sorted(x for x in current_context().levels if x not in earlier))


def _outline(levels: tuple[Level, ...]) -> list[tuple[int, bool, int]]:
    return [(x.size, x in current_context().levels, sorted(levels).index(x)) for x in levels]


def _own_levels(real: tuple[Level, ...], had: tuple[Level, ...]) -> tuple[Level, ...]:
    """A level of the trace's own for each real one.

    They must sort as the real ones do, since that is the order of a batch's axes. Forward mode may bring a level that
    is older than those that the trace already `had`.
    """
    own = dict(zip(real, had))
    for level in real[len(had) :]:
        if above := [own[x].number for x in own if x > level]:
            below = [math.ceil(min(above)) - 1, *(own[x].number for x in own if x < level)]
            own[level] = Level((max(below) + min(above)) / 2, level.size)  # type: ignore[arg-type]
        else:
            own[level] = new_level(level.size)
    return tuple(own.values())


class Levels:
    """Pairs the `real` levels of this call, which the launcher finds at `expression`, with the trace's `own`.

    The trace of a backward pass starts with those that the forward pass `had`.
    """

    def __init__(self, script: Script, expression: str, real: tuple[Level, ...], had: tuple[Level, ...] = ()) -> None:
        self.own = _own_levels(real, had)
        self.under_way = [own for own, x in zip(self.own, real) if x in current_context().levels]
        self._real, self._script, self._expression = real, script, expression

    @property
    def variable(self) -> str:
        """The launcher's tuple of the real levels."""
        return self._script.let(self._expression) if self.own else "()"

    def guard(self) -> None:
        script = self._script
        found = f"{script.constant(_outline)}({script.let(self._expression)})"
        script.guard(f"{found} == {_outline(self._real)}", "the number of examples of vmap")

    def owned(self, real: Sequence[Level]) -> tuple[Level, ...]:
        if not set(real) <= set(self._real):
            raise TraceError("a tensor has a value for each example of a vmap that has ended; return it from there")
        return tuple([self.own[self._real.index(x)] for x in real])

    def named(self, own: Sequence[Level]) -> str:
        """The launcher's expression for the real levels. One that began and ended inside the trace stays as it is."""
        names = [f"{self.variable}[{self.own.index(x)}]" if x in self.own else self._script.constant(x) for x in own]
        return f"({''.join(f'{name}, ' for name in names)})"
