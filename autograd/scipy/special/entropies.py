"""The terms of entropies and divergences, and sums of exponentials."""

from __future__ import annotations

import math
from typing import Any, Literal, overload

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis
from tapegrad.autograd.ops import elementary, reductions
from tapegrad.autograd.ops.activations import LOG_SOFTMAX, SOFTMAX
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.settings import as_axes
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.special.formulas import Formula, nan_unless, over
from tapegrad.autograd.scipy.special.ufuncs import published, ufunc
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

ENTR = Formula(
    "entr", lambda xp, x: xp.where(x < 0, -math.inf, 0 - xp.run(OPS["xlogy"], x, x)), lambda xp, x: -1 - xp.log(x)
)
entr = ufunc(ENTR, "x", "-x * log(x), which is 0 at 0 and -inf below.")


def _relative_entropy(xp: Namespace, x: Array, y: Array) -> Array:
    """`log1p` keeps the digits of a ratio near 1. The ratio of the square roots stands in for one that overflows."""
    small, large = xp.minimum(x, y), xp.maximum(x, y)
    excess = (large - small) / small
    overflows = excess == math.inf
    size = xp.log1p(xp.where(overflows, xp.sqrt(large) / xp.sqrt(small), excess))
    value = xp.where(overflows, 2 * x, x) * xp.copysign(size, x - y)
    return xp.where(small < 0, math.inf, xp.where((x == 0) & (y >= 0), 0, value))


def _log_ratio(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.log(x) - xp.log(y)


def _ratio(xp: Namespace, x: Array, y: Array) -> Array:
    return nan_unless(xp, (x >= 0) & (y >= 0), over(xp, x, y))


rel_entr = ufunc(
    Formula(
        "rel_entr", _relative_entropy, lambda xp, x, y: _log_ratio(xp, x, y) + 1, lambda xp, x, y: -_ratio(xp, x, y)
    ),
    "x, y",
    "x * log(x / y), which is 0 where x is 0, and inf where either is negative.",
)
kl_div = ufunc(
    Formula(
        "kl_div",
        lambda xp, x, y: _relative_entropy(xp, x, y) + xp.where((x < 0) | (y < 0), 0, y - x),
        _log_ratio,
        lambda xp, x, y: 1 - _ratio(xp, x, y),
    ),
    "x, y",
    "rel_entr(x, y) - x + y, which is never negative.",
)

_WEIGHTED: Formula = Formula(
    "logsumexp",
    lambda xp, x, weight: xp.where(weight == 0, 0, weight * xp.exp(x)),
    lambda xp, x, weight: xp.run(_WEIGHTED, x, weight),
    lambda xp, x, weight: xp.exp(x),
)


@overload
def logsumexp(
    a: ArrayLike,
    axis: Axis | None = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: Literal[False] = False,
) -> Tensor: ...
@overload
def logsumexp(
    a: ArrayLike, axis: Axis | None = None, b: ArrayLike | None = None, keepdims: bool = False, *, return_sign: bool
) -> Any: ...
@published
def logsumexp(
    a: ArrayLike,
    axis: Axis | None = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """log(sum(b * exp(a))) along `axis`, without overflow. The weights `b` broadcast against `a`.

    A negative sum gives NaN. With `return_sign`, the results are the logarithm of the sum's size, and its sign.

    >>> from tapegrad.scipy.special import logsumexp
    >>> logsumexp([1000.0, 1000.0], b=[1.0, -2.0], return_sign=True)
    (Tensor(1000.), Tensor(-1.))
    """
    a = as_tensor(a)
    a = a if a.ndim else a.reshape(1)
    if b is None:
        result = reductions.logsumexp(a, axis, keepdims=keepdims)
        return (
            (result, elementary.sign(where(result == -math.inf, 0, abs(result.detach()) + 1)))
            if return_sign
            else result
        )
    b = b if isinstance(b, (int, float)) else as_tensor(b)
    counted = where(b != 0, a.detach(), -math.inf)
    largest = (reductions.max if counted.size else reductions.sum)(counted, axis, keepdims=True)
    largest = where(abs(largest) == math.inf, 0, largest)
    total = where(a == -math.inf, 0, _WEIGHTED(a - largest, b)).sum(axis, keepdims=keepdims)
    result = elementary.log(abs(total) if return_sign else total) + largest.reshape(total.shape)
    return (result, elementary.sign(total.detach())) if return_sign else result


@published
def softmax(x: ArrayLike, axis: Axis | None = None) -> Tensor:
    """exp(x), scaled to sum to 1 along `axis`. As in SciPy, that is by default the whole array."""
    x = as_tensor(x)
    return apply(SOFTMAX, x, as_axes("softmax", axis, x.ndim))


@published
def log_softmax(x: ArrayLike, axis: Axis | None = None) -> Tensor:
    """log(softmax(x, axis)), accurate where the softmax is tiny."""
    x = as_tensor(x)
    return apply(LOG_SOFTMAX, x, as_axes("log_softmax", axis, x.ndim))
