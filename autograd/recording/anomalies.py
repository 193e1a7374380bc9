"""`detect_anomaly`: finds the op that first makes a NaN or an infinity."""

from __future__ import annotations

import contextlib
import linecache
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.context import attaching, current_context, current_trace
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.recording.keepsakes import users_frame
from tapegrad.autograd.recording.short_errors import name_of_line
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import TraceError


class AnomalyError(FloatingPointError):
    """An op made a NaN or an infinity from operands that had none."""


def _values(x: Any) -> Any:
    x = getattr(x, "_data", x)
    x = getattr(x, "value", x)  # of a batch, or of a share that is still being summed
    return _values(x) if hasattr(x, "_data") or hasattr(x, "value") else NUMPY.asarray(x) if hasattr(x, "size") else x


def _novelty(result: Array, operands: Sequence[Any]) -> str | None:
    """What `result` holds that none of the operands does."""
    result = _values(result)
    if np.isfinite(result).all():
        return None
    numbers = [x for x in map(_values, operands) if isinstance(x, (float, np.ndarray, np.generic))]
    if np.isnan(result).any() and not any(np.isnan(x).any() for x in numbers):
        return "a NaN"
    return "an infinity" if all(np.isfinite(x).all() for x in numbers) else None


def _users_line() -> str:
    frame = users_frame()
    file, line = frame.f_code.co_filename, frame.f_lineno
    return f"{name_of_line(file, line)}\n    {linecache.getline(file, line).strip()}".rstrip()


def witness(op: Op, args: Sequence[Any], out: Array, entry: Entry | None) -> None:
    if entry is not None:
        for each in (entry, entry.parents[0]) if op.results else (entry,):
            assert each is not None
            each.attachments().origin = _users_line()
    if (found := _novelty(out, args[: op.arity])) is not None:
        raise AnomalyError(f"{op.name} made {found} in the forward pass, at {_users_line()}")


def check_share(entry: Entry, gradient: Array, earlier: Array, total: Array) -> None:
    """Raises if `entry`'s rule has just spoilt an operand's total."""
    gradients = gradient if type(gradient) is tuple else [gradient]
    if (found := _novelty(total, [*gradients, earlier])) is not None and entry.op is not None:
        origin = (entry.attached and entry.attached.origin) or "a line outside detect_anomaly"
        raise AnomalyError(
            f"the gradient of {entry.op.name} made {found} in the backward pass; it was called at {origin}"
        )


@contextlib.contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raises at the first op that makes a NaN or an infinity, forward or backward, and names the line that called it.

    Jitted functions run eagerly meanwhile.

    >>> with tg.detect_anomaly():
    ...     tg.sqrt(Tensor(0.0, requires_grad=True)).backward()  # doctest: +IGNORE_EXCEPTION_DETAIL
    Traceback (most recent call last):
    AnomalyError: the gradient of sqrt made an infinity in the backward pass; it was called at ...
    """
    if current_trace():
        raise TraceError("detect_anomaly looks at values, so put it around the call of the jitted function")
    with attaching(witnesses=(*current_context().witnesses, witness)), np.errstate(all="ignore"):
        yield
