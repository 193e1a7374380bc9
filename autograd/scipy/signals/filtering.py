"""Linear filters with feedback. Each is a convolution, and then a recurrence on its own results."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any, SupportsIndex, overload

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.arithmetic import as_float_tensor
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.joining import concatenate, stack
from tapegrad.autograd.ops.settings import as_axis, one_of
from tapegrad.autograd.ops.shapes import broadcast_to, moveaxis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.matrices.matrix_input import in_common_dtype, recorder, refuse
from tapegrad.autograd.scipy.signals.convolution_op import CONVOLVE, Part, cut, flipped, share_of
from tapegrad.autograd.scipy.signals.convolving import published
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.routines import Routine


def _feed_back(weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray]:
    """`y[i] = x[i] - weights[0]*y[i-1] - weights[1]*y[i-2] - ...`, for weights (..., 1, k) and x (..., m, n)."""
    from scipy.signal import lfilter

    one = np.ones(1, x.dtype)
    if not x.size:
        return (x.copy(),)
    if x.ndim == 2 or not any(weights.strides[:-2]):  # all have the same weights
        return (lfilter(one, np.concatenate([one, weights[(0,) * (x.ndim - 1)]]), x),)
    return (np.stack([_feed_back(*pair)[0] for pair in zip(weights, x)]),)


def _native(walker: Any, equation: Any, operands: Sequence[Any]) -> Any:
    from tapegrad.backends.compiler.cpu.externs.feedback import feedback_extern  # it loads LLVM

    builder, (weights, x) = walker.builder, operands
    if not (extern := feedback_extern(weights.shape[-1], x.shape, x.dtype)):
        return None
    groups = builder.reshape(x, extern.stack + extern.results[0].shape)
    (y,) = builder.extern(extern, [weights.broadcast((*extern.stack, weights.shape[-1])), groups])
    return [builder.reshape(y, x.shape)]


_RECURRENCE = Routine("feedback", _feed_back, lambda weights, x: [(x.shape, x.dtype)], native=_native)


def _by_x(xp: Any, g: Array, y: Array, weights: Array, x: Array) -> Array:
    """The same recurrence, from the last sample to the first."""
    return flipped(xp, xp.run(_FEEDBACK, weights, flipped(xp, g, 1)), 1)


def _by_weights(xp: Any, g: Array, y: Array, weights: Array, x: Array) -> Array:
    """What is fed back is the convolution of the weights and y, one sample late."""
    return -share_of(xp, _by_x(xp, g, y, weights, x), y, weights.shape, Part((-1,), y.shape[-1:]))


_FEEDBACK: Op = Op(
    "lfilter",
    lambda xp, weights, x: xp.routine(_RECURRENCE, (weights, x))[0],
    [_by_weights, _by_x],
    ("y weights", "weights"),
)
holomorphic(_FEEDBACK)


def _check_leading(xp: Any, a: Array, caller: str) -> Array:
    is_zero = xp.astype(xp.getitem(a, (slice(1),)) == 0, np.dtype("int64"))
    return xp.check_range(is_zero, 0, 0, f"{caller}: a[0] is 0, but the filter is divided by it; leave it out")


_CHECK_LEADING = Op("check_filter", _check_leading, [None])


def _coefficients(caller: str, name: str, given: ArrayLike) -> Tensor:
    x = as_tensor(given)
    if x.ndim > 1 or not x.size:
        raise ValueError(f"{caller}: {name} has shape {x.shape}; give a vector of one or more coefficients")
    return x if x.ndim else x.reshape(1)


def _normalised(caller: str, b: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
    """`b`, and the weights of the feedback, for a filter whose `a` starts with 1."""
    apply(_CHECK_LEADING, a, caller)
    return b / a[0], a[1:] / a[0]


def _in_floats(*tensors: Tensor) -> list[Tensor]:
    return list(map(as_float_tensor, in_common_dtype(*tensors)))


def _filtered(b: Tensor, weights: Tensor, x: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """Along the last axis. A state has what earlier samples still add to each of the next."""
    xp, (*lines, n), order = recorder(x), x.shape, max(b.shape[0] - 1, weights.shape[0])
    count, b, weights = math.prod(lines), b[None], weights[None]
    x = x.reshape(count, n)
    y = apply(CONVOLVE, x, b, Part((0,), (n,)))
    if state is not None:
        state = broadcast_to(state, (*lines, order)).reshape(count, order)
        y = y + cut(xp, state, (0,), (n,))
    if weights.size:
        y = apply(_FEEDBACK, weights, y)
    if state is not None:
        last = min(n, order)  # only so many samples reach beyond the end
        ahead = apply(CONVOLVE, x[:, n - last :], b, Part((last,), (order,)))
        ahead = ahead - apply(CONVOLVE, y[:, n - last :], weights, Part((last - 1,), (order,)))
        state = (ahead + cut(xp, state, (n,), (order,))).reshape(*lines, order)
    return y.reshape(*lines, n), state


def _signal(caller: str, x: ArrayLike, axis: SupportsIndex) -> tuple[Tensor, int]:
    x = as_tensor(x)
    if not x.ndim:
        raise ValueError(f"{caller}: x is a single number; give an array of samples")
    return x, as_axis(caller, axis, x.ndim)


@overload
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: SupportsIndex = -1, zi: None = None) -> Tensor: ...
@overload
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: SupportsIndex, zi: ArrayLike) -> tuple[Tensor, Tensor]: ...
@overload
def lfilter(b: ArrayLike, a: ArrayLike, x: ArrayLike, *, zi: ArrayLike) -> tuple[Tensor, Tensor]: ...
@published
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: SupportsIndex = -1, zi: ArrayLike | None = None
) -> Tensor | tuple[Tensor, Tensor | None]:
    """The y with `a[0]*y[i] + a[1]*y[i-1] + ... == b[0]*x[i] + b[1]*x[i-1] + ...`, along an axis of `x`.

    It starts at rest, or from the state `zi`, and then returns the last state too. A state is shaped like `x`, with
    `max(len(a), len(b)) - 1` along the axis. There are gradients by `b`, `a`, `x` and `zi`, in linear time.

    >>> from tapegrad.scipy import signal
    >>> signal.lfilter([1], [1, -0.5], [8, 0, 0, 0])
    Tensor([8., 4., 2., 1.])
    """
    x, axis = _signal("lfilter", x, axis)
    given = [] if zi is None else [as_tensor(zi)]
    b, a, x, *given = _in_floats(_coefficients("lfilter", "b", b), _coefficients("lfilter", "a", a), x, *given)
    shape, state = (*x.shape[:axis], max(a.shape[0], b.shape[0]) - 1, *x.shape[axis + 1 :]), None
    if given:
        lengths = given[0].shape
        if len(lengths) != x.ndim or any(n != shape[i] and (n != 1 or i == axis) for i, n in enumerate(lengths)):
            raise ValueError(f"lfilter: zi has shape {lengths}; for this filter and x, give one of shape {shape}")
        state = moveaxis(given[0], axis, -1)
    y, state = _filtered(*_normalised("lfilter", b, a), moveaxis(x, axis, -1), state)
    return moveaxis(y, -1, axis) if state is None else (moveaxis(y, -1, axis), moveaxis(state, -1, axis))


def _steady_state(b: Tensor, weights: Tensor) -> Tensor:
    """When the input has always been 1, the output is the gain, and each part of the state sums the terms to come."""
    xp, order = recorder(b), max(b.shape[0] - 1, weights.shape[0])
    gain = b.sum() / (1 + weights.sum())
    return (cut(xp, b, (1,), (order,)) - gain * cut(xp, weights, (0,), (order,)))[::-1].cumsum()[::-1]


@published
def lfilter_zi(b: ArrayLike, a: ArrayLike) -> Tensor:
    """The state of `lfilter` after an endless run of ones, with shape (max(len(a), len(b)) - 1,)."""
    b, a = _in_floats(_coefficients("lfilter_zi", "b", b), _coefficients("lfilter_zi", "a", a))
    return _steady_state(*_normalised("lfilter_zi", b, a))


def _extended(x: Tensor, padtype: str, edge: int) -> Tensor:
    first, last, before, after = x[..., :1], x[..., -1:], x[..., edge:0:-1], x[..., -2 : -edge - 2 : -1]
    if padtype == "odd":
        before, after = 2 * first - before, 2 * last - after
    elif padtype == "constant":
        before, after = broadcast_to(first, before.shape), broadcast_to(last, after.shape)
    return concatenate([before, x, after], -1)


@published
def filtfilt(
    b: ArrayLike,
    a: ArrayLike,
    x: ArrayLike,
    axis: SupportsIndex = -1,
    padtype: str | None = "odd",
    padlen: int | None = None,
    method: str = "pad",
    irlen: int | None = None,
) -> Tensor:
    """`lfilter` forwards and then backwards, which delays no frequency. The result has the shape of `x`.

    First `x` is extended by `padlen` samples at each end, in the way of `padtype`: "odd", "even", "constant" or None.
    """
    if method != "pad":
        refuse("filtfilt", "method", method, "use 'pad'")
    if irlen is not None:
        refuse("filtfilt", "irlen", irlen, "leave it out")
    x, axis = _signal("filtfilt", x, axis)
    b, a, x = _in_floats(_coefficients("filtfilt", "b", b), _coefficients("filtfilt", "a", a), moveaxis(x, axis, -1))
    edge = 0 if padtype is None else 3 * max(a.shape[0], b.shape[0]) if padlen is None else operator.index(padlen)
    n = x.shape[-1]
    if not 0 <= edge < n:
        raise ValueError(f"filtfilt: padlen is {edge}, and x has {n} samples; give a padlen from 0 to {n - 1}")
    if padtype is not None:
        x = _extended(x, one_of("filtfilt", "padtype", padtype, ("odd", "even", "constant")), edge)
    b, weights = _normalised("filtfilt", b, a)
    steady = _steady_state(b, weights)
    for _ in range(2):
        x = _filtered(b, weights, x, steady * x[..., :1])[0][..., ::-1]
    return moveaxis(x[..., edge : edge + n], -1, axis)


@overload
def sosfilt(sos: ArrayLike, x: ArrayLike, axis: SupportsIndex = -1, zi: None = None) -> Tensor: ...
@overload
def sosfilt(sos: ArrayLike, x: ArrayLike, axis: SupportsIndex, zi: ArrayLike) -> tuple[Tensor, Tensor]: ...
@overload
def sosfilt(sos: ArrayLike, x: ArrayLike, *, zi: ArrayLike) -> tuple[Tensor, Tensor]: ...
@published
def sosfilt(
    sos: ArrayLike, x: ArrayLike, axis: SupportsIndex = -1, zi: ArrayLike | None = None
) -> Tensor | tuple[Tensor, Tensor]:
    """`lfilter` by each row of `sos` (sections, 6) in turn, which has three coefficients of b and then three of a.

    A filter of high order loses fewer digits in this form. `zi` has a state for each section, along its first axis.
    """
    x, axis = _signal("sosfilt", x, axis)
    sos, x, *given = _in_floats(as_tensor(sos), x, *[] if zi is None else [as_tensor(zi)])
    sos = sos[None] if sos.ndim == 1 else sos
    if sos.ndim != 2 or sos.shape[1] != 6 or not sos.size:
        raise ValueError(f"sosfilt: sos has shape {sos.shape}; give a row of 6 coefficients for each section")
    shape = (sos.shape[0], *x.shape[:axis], 2, *x.shape[axis + 1 :])
    if given and given[0].shape != shape:
        raise ValueError(f"sosfilt: zi has shape {given[0].shape}; for this filter and x, give one of shape {shape}")
    y, states = moveaxis(x, axis, -1), []
    for i in range(sos.shape[0]):
        start = moveaxis(given[0][i], axis, -1) if given else None
        y, state = _filtered(*_normalised("sosfilt", sos[i, :3], sos[i, 3:]), y, start)
        states += [] if state is None else [moveaxis(state, -1, axis)]
    return (moveaxis(y, -1, axis), stack(states)) if given else moveaxis(y, -1, axis)
