"""Linear filters with feedback. Each is a convolution, and then a recurrence on its own results."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, overload

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.joining import concatenate, stack
from tapegrad.autograd.ops.settings import as_axis, one_of
from tapegrad.autograd.ops.shapes import broadcast_to, moveaxis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.matrices.matrix_input import in_common_dtype, recorder, refuse
from tapegrad.autograd.scipy.signals.convolution_op import CONVOLVE, Part, cut, flipped, share_of
from tapegrad.autograd.scipy.signals.convolving import published
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.routines import Routine

if TYPE_CHECKING:
    from tapegrad.backends.compiler.ir.graph import Equation
    from tapegrad.backends.compiler.lowering.walker import Walker


def _feed_back(weights: np.ndarray, x: np.ndarray) -> tuple[np.ndarray]:
    """`y[i] = x[i] - weights[0]*y[i-1] - weights[1]*y[i-2] - ...`, for weights (..., 1, k) and x (..., m, n)."""
    from scipy.signal import lfilter

    one = np.ones(1, x.dtype)
    if not x.size:
        return (x.copy(),)
    if x.ndim == 2 or not any(weights.strides[:-2]):  # all have the same weights
        return (lfilter(one, np.concatenate([one, weights[(0,) * (x.ndim - 1)]]), x),)
    return (np.stack([_feed_back(*pair)[0] for pair in zip(weights, x)]),)


def _native(walker: Walker, equation: Equation, operands: Sequence[Any]) -> Any:
    from tapegrad.backends.compiler.cpu.externs.feedback import feedback_extern  # it loads LLVM

    builder, (weights, x) = walker.builder, operands
    if not (extern := feedback_extern(weights.shape[-1], x.shape, x.dtype)):
        return None
    groups = builder.reshape(x, extern.stack + extern.results[0].shape)
    (y,) = builder.extern(extern, [weights.broadcast((*extern.stack, weights.shape[-1])), groups])
    return [builder.reshape(y, x.shape)]


_RECURRENCE = Routine("feedback", _feed_back, lambda weights, x: [(x.shape, x.dtype)], native=_native)


def _check_leading(xp: Namespace, a: Array, caller: str) -> Array:
    is_zero = xp.astype(xp.getitem(a, (slice(1),)) == 0, np.dtype("int64"))
    return xp.check_range(is_zero, 0, 0, f"{caller}: a[0] is 0, but the filter is divided by it; leave it out")


_CHECK_LEADING = Op("check_filter", _check_leading, [None])


def _filter(xp: Namespace, b: Array, a: Array, x: Array) -> Array:
    """Along the last axis, from rest. `b` and `a` are vectors."""
    if xp is NUMPY and a.size > 1 and x.size and a[0]:
        from scipy.signal import lfilter

        return lfilter(b, a, x)
    _check_leading(xp, a, "lfilter")
    (*lines, n), first = x.shape, xp.getitem(a, (0,))
    y = xp.reshape(x, (math.prod(lines), n))
    y = xp.run(CONVOLVE, y, xp.getitem(b, (None,)) / first, Part((0,), (n,)))
    if a.shape[0] > 1:
        (y,) = xp.routine(_RECURRENCE, (xp.getitem(a, (None, slice(1, None))) / first, y))
    return xp.reshape(y, x.shape)


def _share(xp: Namespace, g: Array, a: Array, other: Array, length: int) -> Array:
    """The convolution of a and y equals that of b and x. This is the share of one factor there, given the other.

    The gradient of either side is `g` after the feedback alone, from the last sample to the first.
    """
    g = flipped(xp, xp.run(_FILTER, xp.full((1,), 1, g.dtype), a, flipped(xp, g, 1)), 1)
    other = xp.reshape(other, (1,) * (g.ndim - other.ndim) + other.shape)
    return share_of(xp, g, other, (length,), Part((0,), g.shape[-1:]))


_FILTER: Op = Op(
    "lfilter",
    _filter,
    [
        lambda xp, g, y, b, a, x: _share(xp, g, a, x, b.shape[0]),
        lambda xp, g, y, b, a, x: -_share(xp, g, a, y, a.shape[0]),
        lambda xp, g, y, b, a, x: _share(xp, g, a, b, x.shape[-1]),
    ],
    ("a x", "a y", "a b"),
)
holomorphic(_FILTER)


def _coefficients(caller: str, name: str, given: ArrayLike) -> Tensor:
    x = as_tensor(given)
    if x.ndim > 1 or not x.size:
        raise ValueError(f"{caller}: {name} has shape {x.shape}; give a vector of one or more coefficients")
    return x if x.ndim else x.reshape(1)


def _normalised(caller: str, b: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
    """The same filter, with an `a` that starts with 1."""
    apply(_CHECK_LEADING, a, caller)
    return b / a[0], a / a[0]


def _in_floats(*tensors: Tensor) -> list[Tensor]:
    return list(map(as_float_tensor, in_common_dtype(*tensors)))


def _from_state(b: Tensor, a: Tensor, x: Tensor, state: Tensor) -> Tensor:
    """A state has what earlier samples still add to each of the next, so it is more input to the feedback."""
    xp = recorder(x)
    one = xp.full((1,), 1, x.dtype)
    return apply(_FILTER, one, a, apply(_FILTER, b, one, x) + cut(xp, state, (0,), x.shape[-1:]))


def _with_states(b: Tensor, a: Tensor, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    """The result along the last axis and the last state, of a filter that is normalised."""
    y, n, order = _from_state(b, a, x, state), x.shape[-1], state.shape[-1]
    last = min(n, order)  # only so many samples reach beyond the end

    def ahead(samples: Tensor, coefficients: Tensor) -> Tensor:
        return apply(CONVOLVE, samples[..., n - last :], coefficients[(None,) * (x.ndim - 1)], Part((last,), (order,)))

    return y, ahead(x, b) - ahead(y, a) + cut(recorder(x), state, (n,), (order,))


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    return x if source % x.ndim == destination % x.ndim else moveaxis(x, source, destination)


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
) -> Tensor | tuple[Tensor, Tensor]:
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
    if not given:
        return _moved(apply(_FILTER, b, a, _moved(x, axis, -1)), -1, axis)
    shape, lengths = (*x.shape[:axis], max(a.shape[0], b.shape[0]) - 1, *x.shape[axis + 1 :]), given[0].shape
    if len(lengths) != x.ndim or any(n != shape[i] and (n != 1 or i == axis) for i, n in enumerate(lengths)):
        raise ValueError(f"lfilter: zi has shape {lengths}; for this filter and x, give one of shape {shape}")
    y, state = _with_states(*_normalised("lfilter", b, a), _moved(x, axis, -1), _moved(given[0], axis, -1))
    return _moved(y, -1, axis), _moved(state, -1, axis)


def _steady_state(b: Tensor, a: Tensor) -> Tensor:
    """When the input has always been 1, the output is the gain, and each part of the state sums the terms to come."""
    xp, order = recorder(b), max(b.shape[0], a.shape[0]) - 1
    gain = b.sum() / a.sum()
    return (cut(xp, b, (1,), (order,)) - gain * cut(xp, a, (1,), (order,)))[::-1].cumsum()[::-1]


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
    b, a = _normalised("filtfilt", b, a)
    steady = _steady_state(b, a)
    for _ in range(2):
        x = _from_state(b, a, x, steady * x[..., :1])[..., ::-1]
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
        if given:
            y, state = _with_states(*_normalised("sosfilt", sos[i, :3], sos[i, 3:]), y, _moved(given[0][i], axis, -1))
            states.append(_moved(state, -1, axis))
        else:
            y = apply(_FILTER, sos[i, :3], sos[i, 3:], y)
    return (moveaxis(y, -1, axis), stack(states)) if given else moveaxis(y, -1, axis)
