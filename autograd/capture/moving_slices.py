"""Slices such as `x[t : t + 3]`, whose place differs from pass to pass or call to call, but not their length."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.traced_numbers import Line, as_number, is_traced_number
from tapegrad.autograd.capture.values import is_a
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.floats import Live
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.recording.views import tied
from tapegrad.autograd.recording.weak import strong
from tapegrad.backends.arrays.dtypes import INT64

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def narrowed(interpreter: Interpreter, x: Any, key: Any) -> tuple[Any, Any]:
    """A view of `x` with each such slice of the key applied, and the rest of the key."""
    parts = list(key) if type(key) is tuple else [key]
    if any(getattr(part, "ndim", 0) for part in parts):
        return x, key
    for place, part in enumerate(parts):
        if type(part) is slice:
            is_from_end = any(y is ... for y in parts[:place])
            axes = sum(y is not None for y in (parts[place:] if is_from_end else parts[:place]))
            axis = x.ndim - axes if is_from_end else axes
            if 0 <= axis < x.ndim and (places := _places(interpreter, part, x.shape[axis])) is not None:
                base = (x._tensor if type(x) is Plain else x)._live()
                view = tied(GETITEM, base, (slice(None),) * axis + (places._data,))
                x, parts[place] = Plain(view) if type(x) is Plain else view, slice(None)
    return x, tuple(parts) if type(key) is tuple else parts[0]


def _places(interpreter: Interpreter, window: slice, size: int) -> Tensor | None:
    """The indexes that the slice stands for, if it moves, and lies inside the axis."""
    start, stop, step = window.start, window.stop, 1 if window.step is None else window.step
    if type(step) is not int or step < 1:
        return None
    if is_a(start, Live) and is_a(stop, Live) and isinstance(start, (int, np.integer)):
        if not 0 <= start < stop or not stop <= size:
            return None
        length = operator.index(stop - start)
    elif is_traced_number(start) and is_traced_number(stop) and start.dtype == stop.dtype == INT64:
        first, last = Line.at(start), Line.at(stop)
        length = last.offset - first.offset
        is_fixed = first.base is last.base and first.scale == last.scale and 0 < length <= size
        if not is_fixed or interpreter.site in interpreter.lessons.plain:
            return None
        is_inside = (start._tensor >= 0) & (stop._tensor <= size)
        interpreter.expect(is_inside, [interpreter.site], "a slice reaches past an end of its array")
    else:
        return None
    return strong(as_number(start)._tensor) + np.arange(0, length, step)
