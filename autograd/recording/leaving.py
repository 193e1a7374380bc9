"""When a tensor's values may leave the tape: they must be known, and no gradient may be lost in silence."""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.core.context import current_trace, is_grad_enabled
from tapegrad.autograd.core.entry import FRESH
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.scipy_callers import scipy_remedy
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

_WITHOUT_VALUES = (
    "use tg.where to choose between values, and make a NumPy array a Tensor before you index it or assign to it"
)
_REMEDIES = {
    "`if tensor`": "use tg.where, tg.cond or tg.while_loop, and write `&` for `and`, and tg.maximum for max",
    "using a tensor as a Python int": "index a Tensor, not a list, and keep the lengths of slices fixed",
}


def values_of(x: Tensor, action: str) -> np.ndarray | np.generic:
    return NUMPY.asarray(known_values(x, action))


def known_values(x: Tensor, action: str) -> Array:
    data, remedy = x._live()._data, _REMEDIES.get(action, _WITHOUT_VALUES)
    if type(data) is Batched:
        raise ValueError(f"vmap: {action} needs one value, but each example has its own; {scipy_remedy() or remedy}")
    if type(data) is not Symbol:
        return data
    known = known_or_guessed(data)
    if known is None:
        raise TraceError(
            f"{action} needs a tensor's values, which are not known while a function is traced; "
            f"{scipy_remedy() or remedy}, or return the tensor and look at it outside"
        )
    return known


def known_or_guessed(x: Symbol) -> Array:
    """A symbol's values if they are constant. For one bool or int, a trace may guess. Else None."""
    draft, trace = x.xp.draft, current_trace()
    had_refused, known = getattr(draft, "has_refused", False), x.xp.known_value(x)
    if (
        known is None
        and trace is not None
        and x.size == 1
        and x.dtype.kind != "f"
        and (known := trace.guess(x)) is not None
    ):
        draft.has_refused = had_refused
        return np.full(x.shape, known)
    return known


def leave_tape(x: Tensor, action: str) -> None:
    """Allows a conversion that the user may not know to cut the gradient, if nothing can be lost."""
    entry = x._live()._entry
    if entry is None or not is_grad_enabled():
        return
    if entry.state == FRESH:
        if remedy := scipy_remedy():
            raise TypeError(f"SciPy would cut this tensor's gradient; {remedy}, or pass .detach()")
        raise TypeError(
            f"{action} would cut this tensor's gradient. To keep it, use tapegrad's functions (tg.sin), "
            "tg.asarray or tg.array for lists of tensors, `A @ t` for `A.dot(t)`, `A.to_numpy() @ t` for a frame, "
            "and np.zeros_like(t) for an array to assign to. To cut it, use .item(), .numpy() or .detach()"
        )
    entry.release()  # a later pass would miss whatever is computed from the converted value
