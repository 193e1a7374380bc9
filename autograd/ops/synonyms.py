"""Other names for the same functions, and NumPy's functions of complex numbers as they act on real ones."""

from __future__ import annotations

import math

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops import activations, arithmetic, joining, logic, reductions, rounding, shapes, special
from tapegrad.autograd.ops import trigonometry as trig
from tapegrad.autograd.ops.publish import FUNCTIONS, function
from tapegrad.autograd.recording.operands import as_tensor

acos = FUNCTIONS["acos"] = trig.arccos
acosh = FUNCTIONS["acosh"] = trig.arccosh
amax = FUNCTIONS["amax"] = reductions.max
amin = FUNCTIONS["amin"] = reductions.min
around = FUNCTIONS["around"] = rounding.round
asin = FUNCTIONS["asin"] = trig.arcsin
asinh = FUNCTIONS["asinh"] = trig.arcsinh
atan = FUNCTIONS["atan"] = trig.arctan
atan2 = FUNCTIONS["atan2"] = trig.arctan2
atanh = FUNCTIONS["atanh"] = trig.arctanh
concat = FUNCTIONS["concat"] = joining.concatenate
degrees = FUNCTIONS["degrees"] = trig.rad2deg
expit = FUNCTIONS["expit"] = activations.sigmoid
fix = FUNCTIONS["fix"] = rounding.trunc
mod = FUNCTIONS["mod"] = arithmetic.remainder
permute_dims = FUNCTIONS["permute_dims"] = shapes.transpose
pow = FUNCTIONS["pow"] = arithmetic.power
psi = FUNCTIONS["psi"] = special.digamma
radians = FUNCTIONS["radians"] = trig.deg2rad
true_divide = FUNCTIONS["true_divide"] = arithmetic.divide


@function
def conjugate(x: ArrayLike) -> Tensor:
    """A copy, since tensors are real."""
    return arithmetic.positive(x)


conj = FUNCTIONS["conj"] = conjugate


@function
def real(x: ArrayLike) -> Tensor:
    """The tensor itself, since tensors are real."""
    return as_tensor(x)


@function
def real_if_close(x: ArrayLike, tol: float = 100) -> Tensor:
    """The tensor itself, since tensors are real."""
    return as_tensor(x)


@function
def imag(x: ArrayLike) -> Tensor:
    """Zeros, since tensors are real."""
    x = as_tensor(x)
    return logic.where(False, x, False)


@function
def angle(x: ArrayLike, deg: bool = False) -> Tensor:
    """pi where x is negative, and 0 where it is positive."""
    return trig.arctan2(0, arithmetic.as_float_tensor(x)) * (180 / math.pi if deg else 1)
