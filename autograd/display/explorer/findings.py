"""The numbers of both passes, and what is wrong with them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.display.explorer.glimpses import Glimpse
from tapegrad.autograd.display.explorer.lost_values import Recomputed
from tapegrad.autograd.display.explorer.watched_pass import WatchedPass
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.reading import Reading, Value, on_host, op_name
from tapegrad.autograd.recording.attachments import hooks_of
from tapegrad.autograd.recording.keepsakes import MOST_LINES

_NEARLY_ALL = 0.9


def _idle_units(x: np.ndarray) -> tuple[int, int]:
    """How many features, or channels of images, are 0 for every example, and of how many."""
    axis = 1 if x.ndim > 3 else x.ndim - 1
    is_active = x.any(tuple(other for other in range(x.ndim) if other != axis))
    return int((~is_active).sum()), is_active.size


class Findings:
    """`values` and `gradients` have those that are known."""

    def __init__(self, reading: Reading) -> None:
        self._reading, forward = reading, Recomputed(reading)
        self.watched = WatchedPass(reading, forward)
        self.gradients: dict[Any, Glimpse] = self.watched.gradients
        arrays: dict[Any, Any] = {x: x.value for x in reading.uses if isinstance(x, Given)}
        for known in (forward.data, reading.data, forward.values):
            arrays.update(known)
        self.values = {x: Glimpse(array) for x, array in arrays.items() if not isinstance(array, str | tuple | None)}
        rectified = (x for x in reading.recorded if op_name(x) == "relu" and x.shape and x in self.values)
        self._idle: dict[Value, tuple[int, int]] = {x: _idle_units(on_host(arrays[x])) for x in rectified}
        self._has_failed = any(self.values[x].trouble for x in reading.outputs if x in self.values)

    def is_dead(self, x: Value) -> bool:
        idle, units = self._idle.get(x, (0, 1))
        return idle >= _NEARLY_ALL * units > 0

    def bad_value(self, x: Value) -> str:
        """Either "nan" or "inf", or nothing. A mask has infinities on purpose, as have the scores that it hides."""
        if (value := self.values.get(x)) is None:
            return ""
        is_masked = value.bounds is not None and math.isfinite(value.bounds[1]) and not self._has_failed
        return "" if value.trouble == "inf" and (is_masked or isinstance(x, Given)) else value.trouble

    def bad_gradient(self, x: Value) -> str:
        return self.gradients[x].trouble if x in self.gradients else ""

    def first_trouble(self) -> tuple[str, Value, bool] | None:
        """The first NaN or else the first infinity, what made it, and whether that was in the backward pass."""
        values: list[Value] = [*(x for x in self._reading.uses if isinstance(x, Given)), *self._reading.recorded]
        shares = sorted(self.watched.shares.items(), key=lambda pair: -pair[0][0].number)
        found: list[tuple[str, Value, bool]] = [(self.bad_value(x), x, False) for x in values]
        found += [(share.trouble, use, True) for (use, _), share in shares]
        return next((x for trouble in ("nan", "inf") for x in found if x[0] == trouble), None)

    def remarks(self, x: Entry) -> Iterator[str]:
        if x in self._reading.insides.copies:
            yield "This is inside a compiled function, which keeps no values. Call it without jit to see them."
            return
        if (idle := self._idle.get(x)) and idle[0]:
            yield "{:,} of {:,} units are 0 for every example, so no gradient passes them.".format(*idle)
        stored = None if x.op or x.shape or x not in self.gradients else self._reading.gradient(x)
        if stored is not None and (text := Glimpse(stored).inline) != self.gradients[x].inline:
            yield f"Its .grad is {text}, from the backward passes that you have run. This page shows one pass alone."
        if x.op and x.op.results:
            return
        if x not in self.values:
            yield "The tape does not have these values."
        if x.args and not hasattr(x, "line"):
            yield (
                f"Its line is not known, since only the first {MOST_LINES:,} ops of a cell or a script note theirs. "
                "Compute it in a cell of its own, or pass a function: tg.explore(lambda: ...)."
            )

    def general_remarks(self) -> Iterator[str]:
        outputs = self._reading.outputs
        if not self.watched.is_whole:
            yield (
                "backward() has freed this graph's arrays, and they cannot be computed again. So only the values and "
                "gradients that were kept are shown. To see all of them, call tg.explore before backward()."
            )
            return
        if len(outputs) > 1 or outputs[0].shape:
            yield "You passed more than one number, so the gradients are those of their sum."
        if any(map(hooks_of, self._reading.recorded)):
            yield "The gradients are shown as they would be without your hooks."
