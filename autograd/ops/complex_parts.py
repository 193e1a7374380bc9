"""The parts of complex numbers, their conjugates and their angles."""

from __future__ import annotations

import math

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.casting import as_float_tensor, positive
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.trigonometry import arctan2
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.views import view
from tapegrad.backends.arrays.dtypes import is_complex

# A view passes its op one setting, which the first two have no use for.
REAL = define("real", lambda xp, z, *_: xp.real(z), [lambda xp, g, out, z, *_: g], kind=Kind.ELEMENTWISE)
IMAG = define(
    "imag",
    lambda xp, z, *_: xp.imag(z),
    [lambda xp, g, out, z, *_: xp.complex(xp.full((), 0, g.dtype), g)],
    kind=Kind.ELEMENTWISE,
)
CONJUGATE = define(
    "conjugate", lambda xp, z: xp.conjugate(z), [lambda xp, g, out, z: xp.conjugate(g)], kind=Kind.ELEMENTWISE
)
FROM_PARTS = define(
    "complex",
    lambda xp, re, im: xp.complex(re, im),
    [lambda xp, g, out, re, im: xp.real(g), lambda xp, g, out, re, im: xp.imag(g)],
    kind=Kind.ELEMENTWISE,
)
takes_complex(REAL, IMAG, CONJUGATE)


@function
def real(x: ArrayLike) -> Tensor:
    """The real parts, as a view.

    >>> tg.real([1 + 2j, 3j])
    Tensor([1., 0.])
    """
    x = as_tensor(x)
    return view(REAL, x) if is_complex(x) else x


@function
def imag(x: ArrayLike) -> Tensor:
    """The imaginary parts, as a view. Those of a real tensor are zeros."""
    x = as_tensor(x)
    return view(IMAG, x) if is_complex(x) else where(False, x, False)


def set_real(z: Tensor, value: ArrayLike) -> None:
    real(z)[...] = value


def set_imag(z: Tensor, value: ArrayLike) -> None:
    if not is_complex(z):
        raise TypeError(f"imag: a tensor of {z.dtype} has no imaginary part to set; make it with dtype=complex")
    imag(z)[...] = value


@function
def conjugate(x: ArrayLike) -> Tensor:
    """x with the opposite sign on each imaginary part."""
    x = as_tensor(x)
    return apply(CONJUGATE, x) if is_complex(x) else positive(x)


def conjugate_if_complex(x: Tensor) -> Tensor:
    """`conjugate`, with no op for a real tensor."""
    return conjugate(x) if is_complex(x) else x


def from_parts(re: Tensor, im: Tensor) -> Tensor:
    """re + i * im, for floats of one dtype. It keeps infinities and the signs of zeros."""
    return apply(FROM_PARTS, re, im)


@function
def angle(x: ArrayLike, deg: bool = False) -> Tensor:
    """The angle from the positive real axis, from -pi to pi. Its gradient at 0 is 0.

    >>> tg.angle([1j, -1], deg=True)
    Tensor([ 90., 180.])
    """
    x = as_float_tensor(x)
    radians = arctan2(imag(x) if is_complex(x) else 0, real(x))
    return radians * (180 / math.pi) if deg else radians


@function
def iscomplex(x: ArrayLike) -> Tensor:
    """Whether the imaginary part is other than 0."""
    return imag(x) != 0


@function
def isreal(x: ArrayLike) -> Tensor:
    """Whether the imaginary part is 0."""
    return imag(x) == 0


@function
def real_if_close(x: ArrayLike, tol: float = 100) -> Tensor:
    """The real parts if all imaginary ones are below `tol`, which counts epsilons if it is above 1. Or else x."""
    x = as_tensor(x)
    if not is_complex(x):
        return x
    return real(x) if (abs(imag(x)) < (tol * np.finfo(x.dtype).eps if tol > 1 else tol)).all() else x
