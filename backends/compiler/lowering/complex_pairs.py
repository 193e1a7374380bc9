"""Complex arithmetic on the real and imaginary parts, in real primitives.

Sums, products and quotients take NumPy's steps, so that zeros get the same signs. Those decide the side of a branch
cut. The inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace

_MOST_MULTIPLIED = 100  # NumPy multiplies out a whole power below this size


class Pair(NamedTuple):
    """Two real arrays of one shape and dtype."""

    re: Array
    im: Array


def _turned(z: Pair) -> Pair:
    """z times i."""
    return Pair(-z.im, z.re)


def _turned_back(z: Pair) -> Pair:
    return Pair(z.im, -z.re)


def _scaled(z: Pair, factor: Array) -> Pair:
    return Pair(z.re * factor, z.im * factor)


def where(xp: Namespace, condition: Array, a: Pair, b: Pair) -> Pair:
    return Pair(xp.where(condition, a.re, b.re), xp.where(condition, a.im, b.im))


def _constant(xp: Namespace, like: Pair, re: float, im: float = 0.0) -> Pair:
    return Pair(*[xp.full(like.re.shape, part, like.re.dtype) for part in (re, im)])


def multiply(xp: Namespace, a: Pair, b: Pair) -> Pair:
    return Pair(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)


def divide(xp: Namespace, a: Pair, b: Pair) -> Pair:
    """Smith's way, which squares neither part of the divisor."""
    is_flat, is_zero = xp.absolute(b.re) >= xp.absolute(b.im), (b.re == 0) & (b.im == 0)
    large, small = where(xp, is_flat, b, Pair(b.im, b.re))
    ratio = xp.where(is_zero, 0, small / large)
    scale = 1 / xp.where(is_zero, 0, large + small * ratio)
    flat, steep = Pair(a.re + a.im * ratio, a.im - a.re * ratio), Pair(a.re * ratio + a.im, a.im * ratio - a.re)
    return _scaled(where(xp, is_flat, flat, steep), scale)


def divide_by_real(xp: Namespace, a: Pair, b: Array) -> Pair:
    """What `divide` comes to if the divisor has no imaginary part."""
    ratio, scale = xp.where(b == 0, 0, xp.copysign(0, b)), 1 / xp.where(b == 0, 0, b)
    return _scaled(Pair(a.re + a.im * ratio, a.im - a.re * ratio), scale)


def absolute(xp: Namespace, z: Pair) -> Array:
    return xp.hypot(*z)


def sign(xp: Namespace, z: Pair) -> Pair:
    size = xp.where((z.re == 0) & (z.im == 0), 1, xp.hypot(*z))
    return Pair(z.re / size, z.im / size)


def exp(xp: Namespace, z: Pair) -> Pair:
    size = xp.exp(z.re)
    return Pair(size * xp.cos(z.im), xp.where(z.im == 0, z.im, size * xp.sin(z.im)))


def expm1(xp: Namespace, z: Pair) -> Pair:
    half = xp.sin(z.im / 2)
    return Pair(xp.expm1(z.re) * xp.cos(z.im) - 2 * half * half, xp.exp(z.re) * xp.sin(z.im))


def log(xp: Namespace, z: Pair) -> Pair:
    size = xp.hypot(*z)
    large, small = xp.maximum(abs(z.re), abs(z.im)), xp.minimum(abs(z.re), abs(z.im))
    near_one = xp.log1p((large - 1) * (large + 1) + small * small) / 2
    return Pair(xp.where((size > 0.71) & (size < 1.73), near_one, xp.log(size)), xp.arctan2(z.im, z.re))


def sqrt(xp: Namespace, z: Pair) -> Pair:
    larger = xp.sqrt(abs(z.re) / 2 + xp.hypot(z.re / 2, z.im / 2))
    smaller = xp.where(larger == 0, 0, abs(z.im) / (2 * larger))
    re, im = where(xp, z.re >= 0, Pair(larger, smaller), Pair(smaller, larger))
    return Pair(re, xp.copysign(im, z.im))


def power(xp: Namespace, a: Pair, b: Pair) -> Pair:
    is_one, is_zero = (b.re == 0) & (b.im == 0), (a.re == 0) & (a.im == 0)
    at_zero = where(xp, b.re > 0, _constant(xp, a, 0), _constant(xp, a, math.nan, math.nan))
    return where(xp, is_one, _constant(xp, a, 1), where(xp, is_zero, at_zero, exp(xp, multiply(xp, b, log(xp, a)))))


def is_multiplied(exponent: complex) -> bool:
    return not exponent.imag and exponent.real.is_integer() and abs(exponent) < _MOST_MULTIPLIED


def whole_power(xp: Namespace, z: Pair, count: int) -> Pair:
    if count <= 0:
        return divide(xp, _constant(xp, z, 1), whole_power(xp, z, -count)) if count else _constant(xp, z, 1)
    result = z
    for bit in f"{count:b}"[1:]:
        result = multiply(xp, result, result)
        result = multiply(xp, result, z) if bit == "1" else result
    return result


def _times(xp: Namespace, wave: Array, size: Array) -> Array:
    """A wave of exactly 0 stays 0, though the size has overflowed."""
    return xp.where(wave == 0, wave * xp.copysign(1, size), wave * size)


def sinh(xp: Namespace, z: Pair) -> Pair:
    return Pair(xp.cos(z.im) * xp.sinh(z.re), _times(xp, xp.sin(z.im), xp.cosh(z.re)))


def cosh(xp: Namespace, z: Pair) -> Pair:
    return Pair(xp.cos(z.im) * xp.cosh(z.re), _times(xp, xp.sin(z.im), xp.sinh(z.re)))


def tanh(xp: Namespace, z: Pair) -> Pair:
    """In powers of e ** -2|x|, which cannot overflow."""
    decay, rise, cosine = xp.exp(-2 * abs(z.re)), -xp.expm1(-2 * abs(z.re)), xp.cos(z.im)
    divisor = rise * rise + 4 * decay * cosine * cosine
    return Pair(xp.copysign(rise * (1 + decay) / divisor, z.re), 4 * decay * xp.sin(z.im) * cosine / divisor)


def _roots_about_one(xp: Namespace, z: Pair) -> tuple[Pair, Pair]:
    """The square roots of 1 - z and 1 + z."""
    return sqrt(xp, Pair(1 - z.re, -z.im)), sqrt(xp, Pair(1 + z.re, z.im))


def arcsin(xp: Namespace, z: Pair) -> Pair:
    a, b = _roots_about_one(xp, z)
    return Pair(xp.arctan2(z.re, a.re * b.re - a.im * b.im), xp.arcsinh(a.re * b.im - a.im * b.re))


def arccos(xp: Namespace, z: Pair) -> Pair:
    a, b = _roots_about_one(xp, z)
    return Pair(2 * xp.arctan2(a.re, b.re), xp.arcsinh(b.re * a.im - b.im * a.re))


def arccosh(xp: Namespace, z: Pair) -> Pair:
    a, b = sqrt(xp, Pair(z.re - 1, z.im)), sqrt(xp, Pair(z.re + 1, z.im))
    return Pair(xp.arcsinh(a.re * b.re + a.im * b.im), 2 * xp.arctan2(a.im, b.re))


def arctanh(xp: Namespace, z: Pair) -> Pair:
    x, y = abs(z.re), z.im
    distance = xp.hypot(1 - x, y)
    re = xp.log1p(4 * x / distance / distance) / 4
    return Pair(xp.copysign(re, z.re), xp.arctan2(2 * y, (1 - x) * (1 + x) - y * y) / 2)


def equal(xp: Namespace, a: Pair, b: Pair) -> Array:
    return (a.re == b.re) & (a.im == b.im)


def _precedes(compare: np.ufunc, xp: Namespace, a: Pair, b: Pair) -> Array:
    """NumPy orders by the real parts, and then by the imaginary ones."""
    return ((a.re < b.re) & (a.im == a.im) & (b.im == b.im)) | ((a.re == b.re) & compare(a.im, b.im))


less, less_equal = functools.partial(_precedes, np.less), functools.partial(_precedes, np.less_equal)


def _by_parts(name: str) -> Callable[..., Pair]:
    return lambda xp, *operands: Pair(*map(getattr(xp, name), *operands))


def _of_turned(function: Callable[[Any, Pair], Pair]) -> Callable[[Any, Pair], Pair]:
    """From a hyperbolic function its circular one, or the other way round."""
    return lambda xp, z: _turned_back(function(xp, _turned(z)))


ELEMENTWISE: dict[str, Callable[..., Pair | Array]] = {
    **{f.__name__: f for f in (where, multiply, divide, absolute, sign, exp, expm1, log, sqrt, power, equal)},
    **{f.__name__: f for f in (sinh, cosh, tanh, arcsin, arccos, arccosh, arctanh)},
    **{name: _by_parts(name) for name in ("add", "subtract", "negative", "rint")},
    "real": lambda xp, z: z.re,
    "imag": lambda xp, z: z.im,
    "conjugate": lambda xp, z: Pair(z.re, -z.im),
    "complex": lambda xp, re, im: Pair(re, im),
    "exp2": lambda xp, z: exp(xp, _scaled(z, math.log(2))),
    "log2": lambda xp, z: _scaled(log(xp, z), 1 / math.log(2)),
    "log10": lambda xp, z: _scaled(log(xp, z), 1 / math.log(10)),
    "log1p": lambda xp, z: log(xp, Pair(z.re + 1, z.im)),
    "sin": _of_turned(sinh),
    "cos": lambda xp, z: cosh(xp, _turned(z)),
    "tan": _of_turned(tanh),
    "arcsinh": _of_turned(arcsin),
    "arctan": _of_turned(arctanh),
    "not_equal": lambda xp, a, b: ~equal(xp, a, b),
    "less": less,
    "less_equal": less_equal,
    "greater": lambda xp, a, b: less(xp, b, a),
    "greater_equal": lambda xp, a, b: less_equal(xp, b, a),
    "maximum": lambda xp, a, b: where(xp, less_equal(xp, b, a) | ~equal(xp, a, a), a, b),
    "minimum": lambda xp, a, b: where(xp, less_equal(xp, a, b) | ~equal(xp, a, a), a, b),
}
"""For each elementwise primitive, `function(xp, *operands)`, where a complex operand or result is a `Pair`."""
