"""`tg.fft`: NumPy's discrete Fourier transforms. float32 stays in single precision."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, DTypeLike
from tapegrad.autograd.ops.arranging import pad, roll
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.complex_parts import conjugate
from tapegrad.autograd.ops.publish import function_of
from tapegrad.autograd.ops.settings import as_axes, as_axis, one_of
from tapegrad.autograd.ops.shapes import along
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays import fourier
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.dtypes import Array, complex_dtype, is_complex
from tapegrad.backends.arrays.fourier import OPPOSITE_NORMS, Transform
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.routines import Routine

__all__ = [
    *("fft", "ifft", "fft2", "ifft2", "fftn", "ifftn", "rfft", "irfft", "rfft2", "irfft2", "rfftn", "irfftn"),
    *("hfft", "ihfft", "fftfreq", "rfftfreq", "fftshift", "ifftshift"),
]

Sizes = Sequence[SupportsIndex] | None

_published = function_of("fft")


def _in_steps(xp: Namespace, x: Array, transform: Transform) -> tuple[Array] | None:
    from tapegrad.backends.compiler.lowering.fourier_steps import in_steps

    return in_steps(xp, x, transform)


_ROUTINE = Routine("fft", fourier.on_cpu, fourier.result_types, fourier.on_gpu, on_symbols=_in_steps)


def _forward(xp: Namespace, x: Array, transform: Transform) -> Array:
    if not x.size:
        ((shape, dtype),) = fourier.result_types(x, transform)
        return xp.full(shape, 0, dtype)
    return xp.routine(_ROUTINE, [x], transform)[0]


def _rule(xp: Namespace, g: Array, out: Array, x: Array, transform: Transform) -> Array:
    """A transform is linear, and its conjugate transpose is the one that goes the other way."""
    halved = transform.lengths[-1], transform.axes[-1], g.dtype
    if transform.name == "rfftn":
        g = g * (1 / fourier.multiplicities(xp, *halved))
    share = xp.run(FFT, g, transform.reversed)
    return share * fourier.multiplicities(xp, *halved) if transform.name == "irfftn" else share


FFT: Op = define("fft", _forward, [_rule])
takes_complex(FFT)


def _resized(x: Tensor, axis: int, length: int) -> Tensor:
    """Cut off, or padded with zeros."""
    if length > x.shape[axis]:
        return pad(x, [(0, length - n if i == axis else 0) for i, n in enumerate(x.shape)])
    return x if length == x.shape[axis] else x[along(axis, slice(length))]


def _transformed(caller: str, name: str, a: ArrayLike, s: Sizes, axes: Sizes, norm: str | None) -> Tensor:
    x, norm = as_float_tensor(a), one_of(caller, "norm", norm or "backward", tuple(OPPOSITE_NORMS))
    if name == "rfftn" and is_complex(x):
        raise TypeError(f"{caller}: expected real numbers, but got {x.dtype}; use fft, or take .real first")
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    places = [as_axis(caller, axis, x.ndim) for axis in axes]
    if s is not None and len(s) != len(places):
        raise ValueError(f"{caller}: got {len(s)} lengths in s for {len(places)} axes; give one for each")
    if len(set(places)) != len(places) or not places:
        raise ValueError(f"{caller}: got the axes {list(axes)} of shape {x.shape}; name one or more, each once")
    lengths = [x.shape[i] if s is None or n == -1 else n for i, n in zip(places, places if s is None else s)]
    if name == "irfftn" and s is None:
        lengths[-1] = 2 * (x.shape[places[-1]] - 1)
    sides = tuple(map(operator.index, lengths))
    if min(sides) < 1:
        raise ValueError(f"{caller}: the signal would have the lengths {sides}; each must be 1 or more")
    for i, length in zip(places, sides):
        x = _resized(x, i, length // 2 + 1 if name == "irfftn" and i == places[-1] else length)
    x = as_tensor(x, complex_dtype(x.dtype)) if name == "irfftn" else x
    return apply(FFT, x, Transform(name, sides, tuple([i - x.ndim for i in places]), norm))


def _along(
    caller: str, name: str, a: ArrayLike, n: SupportsIndex | None, axis: SupportsIndex, norm: str | None
) -> Tensor:
    if n is not None and operator.index(n) < 1:
        raise ValueError(f"{caller}: n is {n}; a signal must have 1 point or more")
    return _transformed(caller, name, a, None if n is None else [n], [axis], norm)


@_published
def fft(a: ArrayLike, n: SupportsIndex | None = None, axis: SupportsIndex = -1, norm: str | None = None) -> Tensor:
    """The spectrum along an axis, which is first cut or padded with zeros to length `n`.

    `norm` says which way is divided by n: "backward", which is the default, "forward", or "ortho" for the root of n.

    >>> tg.fft.fft([0, 1, 0, -1])
    Tensor([0.-0.j, 0.-2.j, 0.-0.j, 0.+2.j], dtype=complex128)
    """
    return _along("fft", "fftn", a, n, axis, norm)


@_published
def ifft(a: ArrayLike, n: SupportsIndex | None = None, axis: SupportsIndex = -1, norm: str | None = None) -> Tensor:
    """The inverse of `fft`."""
    return _along("ifft", "ifftn", a, n, axis, norm)


@_published
def rfft(a: ArrayLike, n: SupportsIndex | None = None, axis: SupportsIndex = -1, norm: str | None = None) -> Tensor:
    """The first n // 2 + 1 frequencies of a real signal's `fft`. The others are their conjugates."""
    return _along("rfft", "rfftn", a, n, axis, norm)


@_published
def irfft(a: ArrayLike, n: SupportsIndex | None = None, axis: SupportsIndex = -1, norm: str | None = None) -> Tensor:
    """The inverse of `rfft`: a real signal of length `n`, by default 2 * (m - 1) for m frequencies."""
    return _along("irfft", "irfftn", a, n, axis, norm)


def _opposite(norm: str | None) -> str | None:
    return OPPOSITE_NORMS.get(norm or "backward", norm)


@_published
def hfft(a: ArrayLike, n: SupportsIndex | None = None, axis: SupportsIndex = -1, norm: str | None = None) -> Tensor:
    """The real spectrum of a signal that has Hermitian symmetry, from the first half of that signal."""
    return _along("hfft", "irfftn", conjugate(a), n, axis, _opposite(norm))


@_published
def ihfft(a: ArrayLike, n: SupportsIndex | None = None, axis: SupportsIndex = -1, norm: str | None = None) -> Tensor:
    """The inverse of `hfft`."""
    return conjugate(_along("ihfft", "rfftn", a, n, axis, _opposite(norm)))


@_published
def fftn(a: ArrayLike, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Tensor:
    """`fft` along several axes, all by default, with the lengths `s`."""
    return _transformed("fftn", "fftn", a, s, axes, norm)


@_published
def ifftn(a: ArrayLike, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Tensor:
    """The inverse of `fftn`."""
    return _transformed("ifftn", "ifftn", a, s, axes, norm)


@_published
def rfftn(a: ArrayLike, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Tensor:
    """`rfft` along the last of the axes, and `fft` along the others."""
    return _transformed("rfftn", "rfftn", a, s, axes, norm)


@_published
def irfftn(a: ArrayLike, s: Sizes = None, axes: Sizes = None, norm: str | None = None) -> Tensor:
    """The inverse of `rfftn`."""
    return _transformed("irfftn", "irfftn", a, s, axes, norm)


@_published
def fft2(a: ArrayLike, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = None) -> Tensor:
    """`fftn` of images, which lie along the last two axes."""
    return _transformed("fft2", "fftn", a, s, axes, norm)


@_published
def ifft2(a: ArrayLike, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of `fft2`."""
    return _transformed("ifft2", "ifftn", a, s, axes, norm)


@_published
def rfft2(a: ArrayLike, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = None) -> Tensor:
    """`rfftn` of real images, which lie along the last two axes."""
    return _transformed("rfft2", "rfftn", a, s, axes, norm)


@_published
def irfft2(a: ArrayLike, s: Sizes = None, axes: Sizes = (-2, -1), norm: str | None = None) -> Tensor:
    """The inverse of `rfft2`."""
    return _transformed("irfft2", "irfftn", a, s, axes, norm)


@_published
def fftfreq(
    n: SupportsIndex, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequencies of `fft`, for `n` samples that are `d` apart."""
    return (Tensor(np.fft.fftfreq(operator.index(n)), device=device) / d).to(dtype=dtype or DEFAULT.of_tensors)


@_published
def rfftfreq(
    n: SupportsIndex, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequencies of `rfft`, for `n` samples that are `d` apart."""
    return (Tensor(np.fft.rfftfreq(operator.index(n)), device=device) / d).to(dtype=dtype or DEFAULT.of_tensors)


def _shifted(caller: str, x: ArrayLike, axes: Axis | None, direction: int) -> Tensor:
    x = as_tensor(x)
    places = as_axes(caller, axes, x.ndim)
    return roll(x, [direction * (x.shape[i] // 2) for i in places], places)


@_published
def fftshift(x: ArrayLike, axes: Axis | None = None) -> Tensor:
    """Moves the frequency 0 to the middle of these axes, or of all."""
    return _shifted("fftshift", x, axes, 1)


@_published
def ifftshift(x: ArrayLike, axes: Axis | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", x, axes, -1)
