"""`bincount`, which adds up the weights that share a label."""

from __future__ import annotations

import operator

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.recording.leaving import known_or_guessed
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import FLOAT64, INT64, Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError


def _totals(xp: Namespace, labels: Array, weights: Array, length: int) -> Array:
    complaint = "bincount: got the label {}; use 0 or more, and under vmap or in a compiled loop less than minlength="
    labels = xp.check_range(labels, 0, length - 1, complaint)
    return xp.add_at(xp.full((length,), 0, weights.dtype), xp.broadcast_to(weights, labels.shape), (labels,), True)


def _to_weights(xp: Namespace, g: Array, out: Array, labels: Array, weights: Array, length: int) -> Array:
    return g[labels] if xp.records else xp.getitem(g, (labels,))  # a recorded pass has the labels as a tensor


BINCOUNT = define("bincount", _totals, [None, _to_weights], ["", "labels"])


def _length(labels: Tensor, least: int) -> int:
    """Under `jit` each length has a program of its own. Where there can be only one, that is the `least`."""
    data = (labels.max(initial=least - 1) + 1)._live()._data
    if type(data) is Symbol:
        had_refused, known = data.xp.draft.has_refused, known_or_guessed(data)
        if known is None and least:
            data.xp.draft.has_refused = had_refused
    else:
        known = None if type(data) is Batched else data
    if known is None and not least:
        raise (TraceError if type(data) is Symbol else ValueError)(
            "bincount: the length depends on the labels, so it could differ between the examples of vmap or the "
            "passes of a compiled loop; give minlength="
        )
    return least if known is None else int(known)


@function
def bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Tensor:
    """For each label 0, 1, 2, ..., how often it occurs in the vector `x`, or the sum of its `weights` in float64.

    The result has `max(x) + 1` elements, or `minlength` if that is more. Labels that `vmap` maps need a `minlength`.

    >>> tg.bincount([0, 2, 2], weights=[1.0, 0.5, 0.25])
    Tensor([1.  , 0.  , 0.75])
    """
    labels, least = as_tensor(x), operator.index(minlength)
    if labels.dtype.kind not in "biu" and labels.size:
        raise TypeError(f"bincount: labels must be integers, not {labels.dtype}; use .astype('int64')")
    if labels.ndim != 1 or least < 0:
        raise ValueError(
            f"bincount: got labels of shape {labels.shape} and minlength={least}; give a vector, and 0 or more"
        )
    amounts = as_tensor(1, INT64) if weights is None else as_tensor(weights, FLOAT64)
    if weights is not None and amounts.shape != labels.shape:
        raise ValueError(f"bincount: got {labels.shape[0]} labels but weights of shape {amounts.shape}; match them")
    labels = as_tensor(labels, INT64)
    return apply(BINCOUNT, labels, amounts, _length(labels, least))
