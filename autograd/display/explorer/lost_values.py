"""Computes again the values that the tape did not keep, or has freed.

The inputs may have changed since, as by an optimizer's step. So each result is compared with any that is still known,
and if one differs, none is believed.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import RECORDING
from tapegrad.autograd.core.entry import RELEASED, Entry
from tapegrad.autograd.core.several import Pick
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.display.inputs import Given
from tapegrad.autograd.display.reading import Reading, Value, is_finite, kept_data, on_host
from tapegrad.autograd.recording.joint import JointOp
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS

_MOST_BYTES = 2 << 30
_ROUNDING = 16  # times the dtype's precision


def _plain(x: Any) -> Array:
    return x._data if isinstance(x, Tensor) else x


def _involves_arrays(entry: Entry) -> bool:
    """The tape has all that there is to know of the other ops."""
    return entry.holds_arrays or isinstance(entry.op, Pick) or any(x and x.shape for x in (entry, *entry.parents))


def live_data(entry: Entry, i: int) -> Array | None:
    """An operand that needs no gradient, if it or the array that it was converted from still exists."""
    if (kept := kept_data(entry, i)) is not None:
        return kept
    for place, _, shape, dtype, reference, origin, _ in entry.constants or ():
        if place == i and (holder := reference()) is not None:
            return holder._data
        while place == i and origin and (not isinstance(origin[0], str) or origin[0] in ("reshape", "astype")):
            if (source := origin[1]()) is not None and source.size == math.prod(shape):
                return _plain(source).reshape(shape).astype(dtype)
            origin = origin[2]
    return None


def lacks_arrays(entry: Entry) -> bool:
    """Whether its rules need arrays that a backward pass has freed, or that `checkpoint` has dropped."""
    return entry.state == RELEASED or getattr(entry.attached and entry.attached.recipe, "is_dropped", False)


def _agree(new: Array, old: Array) -> bool:
    new, old = on_host(new), on_host(old)
    tolerance = _ROUNDING * np.finfo(old.dtype).eps * np.abs(old[np.isfinite(old)]).max(initial=0)
    return new.shape == old.shape and bool(np.allclose(new, old, 0, tolerance, equal_nan=True))


class Recomputed:
    """`values` has each result that is known, and `arguments` those of each op that ran again, among them `data`."""

    def __init__(self, reading: Reading) -> None:
        known = {x: value for x in reading.recorded if (value := _plain(reading.value(x))) is not None}
        self.values: dict[Entry, Any] = {**known}
        self.arguments: dict[Entry, list[Any]] = {}
        with Setting(RECORDING, False), np.errstate(all="ignore"):
            if not self._run(reading.recorded):
                self.values, self.arguments = {**known}, {}
        self.data: dict[Value, Array] = {
            x: array
            for entry, args in self.arguments.items()
            for i, x in reading.operands[entry]
            if isinstance(x, Given) and i < len(entry.parents) and not reading.passes.get((entry, i))
            if x.shape and (array := args[i]).shape == x.shape
        }

    def _run(self, entries: list[Entry]) -> bool:
        """Returns whether the results can be believed."""
        if sum(math.prod(x.shape) * x.dtype.itemsize for x in entries if x not in self.values) > _MOST_BYTES:
            return False
        # Any NaN agrees with any other, so a weight that has become one since could not be told from one that was.
        if any(x.state == RELEASED for x in entries) and not all(
            is_finite(self.values.get(x)) for x in entries if not x.op
        ):
            return False
        known, computed = set(self.values), set[Entry]()
        for entry in filter(_involves_arrays, entries):
            if (out := self._compute(entry)) is not None:
                if entry in known and not _agree(out, self.values[entry]):
                    return False
                self.values.setdefault(entry, out)
                computed.add(entry)
        # A result is confirmed by agreeing, or by leading to one that is confirmed.
        confirmed = known & computed
        for entry in reversed(entries):
            if entry in confirmed:
                confirmed.update(computed.intersection(entry.parents))
            elif entry not in known:
                self.values.pop(entry, None)
        self.arguments = {x: args for x, args in self.arguments.items() if x in confirmed}
        return True

    def _compute(self, entry: Entry) -> Any:
        op = entry.op
        if isinstance(op, Pick):
            whole = entry.parents[0]
            return self.values[whole][op.place] if whole and whole in self.values else None
        if op is None or isinstance(op, JointOp):
            return None
        args = [*getattr(entry.attached and entry.attached.recipe, "args", entry.args)]
        args += [None] * (op.arity - len(args))  # an op that joins tensors keeps none
        for i, parent in enumerate(entry.parents):
            if args[i] is None or isinstance(args[i], Entry):
                args[i] = self.values.get(parent) if parent else live_data(entry, i)
                if args[i] is None:
                    return None
        if op.name in ("setitem", "add_at"):
            args[-1] = False  # or it would write over its operand
        for xp in {DEVICE_ARRAYS[type(x)] for x in args if type(x) in DEVICE_ARRAYS}:  # data may be the host's original
            args[: op.arity] = [xp.asarray(x) if type(x) is np.ndarray else x for x in args[: op.arity]]
        operands = [wrap(x) if hasattr(x, "size") else x for x in args[: op.arity]]
        try:
            out = apply(op, *operands, *args[op.arity :])
        except (TypeError, ValueError, AttributeError, IndexError):  # a setting was an array, and has been freed
            return None
        self.arguments[entry] = args
        return tuple(map(_plain, out)) if op.results else out._data
