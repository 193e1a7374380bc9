"""Convolutions and correlations of signals and images, with SciPy's modes and boundaries."""

from __future__ import annotations

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis
from tapegrad.autograd.ops.arranging import flip, pad
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.ops.settings import as_axes, one_of
from tapegrad.autograd.recording.errors import broadcast_problem
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.matrices.matrix_input import in_common_dtype, recorder
from tapegrad.autograd.scipy.signals.convolution_op import CONVOLVE, Part, by_fft, cut, suits_fft
from tapegrad.backends.arrays.dtypes import INT64, Array, Shape, is_complex
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.routines import Routine

published = function_of("scipy.signal")

_PADDINGS = {"fill": "constant", "pad": "constant", "wrap": "wrap", "circular": "wrap"}
_PADDINGS |= {"symm": "symmetric", "symmetric": "symmetric"}


def _of_integers(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray]:
    """SciPy looks at their sizes, to see whether an FFT would be exact."""
    import scipy.signal

    return (scipy.signal.convolve(a, b),)


_OF_INTEGERS = Routine(
    "convolve",
    _of_integers,
    lambda a, b: [(tuple([m + n - 1 for m, n in zip(a.shape, b.shape)]), INT64)],
    takes_stacks=False,
)


def _convolve_integers(xp: Namespace, a: Array, b: Array, part: Part, may_transform: bool) -> Array:
    dtype, a, b = a.dtype, xp.astype(a, INT64), xp.astype(b, INT64)
    if may_transform and suits_fft(a.shape, b.shape, part.shape):
        return xp.astype(cut(xp, xp.routine(_OF_INTEGERS, (a, b))[0], *part), dtype)
    return xp.astype(xp.run(CONVOLVE, a, b, part), dtype)


_CONVOLVE_INTEGERS = Op("convolve", _convolve_integers, [None, None])


def _convolved(a: Tensor, b: Tensor, part: Part, may_transform: bool) -> Tensor:
    count = len(part.shape)
    if a.dtype.kind not in "fc":
        return apply(_CONVOLVE_INTEGERS, a, b, part, may_transform)
    if may_transform and suits_fft(a.shape[-count:], b.shape[-count:], part.shape):
        return by_fft(recorder(a), a, b, part).copy()
    return apply(CONVOLVE, a, b, part)


def _signals(caller: str, a: Tensor, b: Tensor) -> list[Tensor]:
    if a.ndim != b.ndim:
        raise ValueError(
            f"{caller}: in1 has shape {a.shape} and in2 has {b.shape}, but they need as many axes; add one with x[None]"
        )
    if 0 in a.shape or 0 in b.shape:
        raise ValueError(f"{caller}: the shapes are {a.shape} and {b.shape}; give signals that are not empty")
    return in_common_dtype(a, b)


def _part(caller: str, mode: str, a: Shape, b: Shape) -> Part:
    pairs = list(zip(a, b))
    if one_of(caller, "mode", mode, ("full", "same", "valid")) == "full":
        return Part((0,) * len(a), tuple([m + n - 1 for m, n in pairs]))
    if mode == "same":
        return Part(tuple([(n - 1) // 2 for n in b]), a)
    if not all(m >= n for m, n in pairs) and not all(m <= n for m, n in pairs):
        raise ValueError(
            f"{caller}: in mode 'valid' one signal must be at least as long as the other along every axis, but the "
            f"lengths are {a} and {b}; use 'full' or 'same'"
        )
    return Part(tuple([min(pair) - 1 for pair in pairs]), tuple([max(pair) - min(pair) + 1 for pair in pairs]))


def _reversed(x: Tensor) -> Tensor:
    return flip(x.conj() if is_complex(x) else x)


def _along_all_axes(caller: str, a: Tensor, b: Tensor, mode: str, method: str) -> Tensor:
    a, b = _signals(caller, a, b)
    part, method = _part(caller, mode, a.shape, b.shape), one_of(caller, "method", method, ("auto", "direct", "fft"))
    return _convolved(a, b, part, method != "direct") if a.ndim else a * b


@published
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Tensor:
    """The convolution of two arrays with as many axes, along all of those.

    For lengths m and n, `mode` "full" gives m + n - 1 results. "same" gives the middle m, and "valid" those that
    need no padding. `method` "direct" adds up the products. "auto" and "fft" use the FFT where that is quicker, and
    then a NaN spreads to all results.

    >>> from tapegrad.scipy import signal
    >>> signal.convolve([1.0, 2.0, 3.0], [1.0, 1.0])
    Tensor([1., 3., 5., 3.])
    """
    return _along_all_axes("convolve", as_tensor(in1), as_tensor(in2), mode, method)


@published
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Tensor:
    """The cross-correlation: `convolve` with `in2` reversed and conjugated.

    >>> from tapegrad.scipy import signal
    >>> signal.correlate([1.0, 2.0, 4.0], [-1.0, 1.0], "valid")
    Tensor([1., 2.])
    """
    return _along_all_axes("correlate", as_tensor(in1), _reversed(as_tensor(in2)), mode, method)


def _along_some_axes(caller: str, in1: ArrayLike, in2: ArrayLike, mode: str, axes: Axis | None) -> Tensor:
    a, b = _signals(caller, as_float_tensor(in1), as_float_tensor(in2))
    named = as_axes(caller, axes, a.ndim)
    if axes is not None and not named:
        raise ValueError(f"{caller}: axes is empty; name one or more, or leave it out")
    sliding = [axis for axis in sorted(named) if 1 not in (a.shape[axis], b.shape[axis])]  # the others just multiply
    others = [axis for axis in range(a.ndim) if axis not in sliding]
    if problem := broadcast_problem(*[tuple([x.shape[axis] for axis in others]) for x in (a, b)]):
        raise ValueError(f"{caller}: in {a.shape} and {b.shape}, without the axes to convolve along, {problem}")
    if mode == "same":  # it has the shape of in1 even along the others, so takes the middle of a longer in2
        middles = {axis: (b.shape[axis] - 1) // 2 for axis in others if a.shape[axis] == 1}
        b = b[tuple([slice(middles[i], middles[i] + 1) if i in middles else slice(None) for i in range(b.ndim)])]
    part = _part(caller, mode, *[tuple([x.shape[axis] for axis in sliding]) for x in (a, b)])
    if not sliding:
        return a * b
    order = (*others, *sliding)
    result = _convolved(a.transpose(order), b.transpose(order), part, True)
    return result.transpose(tuple(map(order.index, range(a.ndim))))


@published
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axis | None = None) -> Tensor:
    """`convolve` in floats, along some `axes` or all. The other axes broadcast.

    >>> from tapegrad.scipy import signal
    >>> signal.fftconvolve([[1, 2], [3, 4]], [[1, 1]], axes=1)
    Tensor([[1., 3., 2.],
            [3., 7., 4.]])
    """
    return _along_some_axes("fftconvolve", in1, in2, mode, axes)


@published
def oaconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axis | None = None) -> Tensor:
    """The same as `fftconvolve`, which chooses its own way for a short kernel."""
    return _along_some_axes("oaconvolve", in1, in2, mode, axes)


def _of_images(caller: str, a: Tensor, b: Tensor, mode: str, boundary: str, fillvalue: ArrayLike) -> Tensor:
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError(f"{caller}: expected two matrices, but got shapes {a.shape} and {b.shape}; use tg.vmap")
    padding, (a, b) = _PADDINGS[one_of(caller, "boundary", boundary, tuple(_PADDINGS))], _signals(caller, a, b)
    part = _part(caller, mode, a.shape, b.shape)
    if mode == "same" and caller == "correlate2d":  # SciPy puts the middle of an even kernel one place further here
        part = Part(tuple([n // 2 for n in b.shape]), a.shape)
    if mode == "valid" or (padding == "constant" and type(fillvalue) is int and fillvalue == 0):
        return _convolved(a, b, part, False)
    fill = as_tensor(fillvalue)
    if fill.size != 1 or (is_complex(fill) and not is_complex(a)) or (fill.requires_grad and a.dtype.kind not in "fc"):
        raise ValueError(f"{caller}: fillvalue is {fill.dtype} of shape {fill.shape}; give one number like in1's")
    widths = [(n - 1 - start, start + length - m) for m, n, start, length in zip(a.shape, b.shape, *part)]
    a = pad(a, widths, padding, constant_values=fill.reshape(()))
    return _convolved(a, b, _part(caller, "valid", a.shape, b.shape), False)


@published
def convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: ArrayLike = 0
) -> Tensor:
    """The convolution of two matrices, by direct sums. The modes are those of `convolve`.

    Beyond its edges, `in1` has `fillvalue` if `boundary` is "fill". With "wrap" it repeats, and with "symm" it is
    mirrored.

    >>> from tapegrad.scipy import signal
    >>> signal.convolve2d([[1.0, 2.0, 4.0]], [[1.0, -1.0]], "same", "wrap")
    Tensor([[-3.,  1.,  2.]])
    """
    return _of_images("convolve2d", as_tensor(in1), as_tensor(in2), mode, boundary, fillvalue)


@published
def correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: ArrayLike = 0
) -> Tensor:
    """The cross-correlation of two matrices, with the modes and boundaries of `convolve2d`."""
    return _of_images("correlate2d", as_tensor(in1), _reversed(as_tensor(in2)), mode, boundary, fillvalue)
