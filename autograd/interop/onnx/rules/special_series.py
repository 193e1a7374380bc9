"""The `special` primitive. ONNX has only Erf, so the others are series, which are summed in float64."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.special

from tapegrad.autograd.interop.onnx.onnx_nodes import Unsupported, Value
from tapegrad.autograd.interop.onnx.rules.scalar_maths import Rule, polynomial
from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64
from tapegrad.backends.compiler.lowering.polygamma import polygamma

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.translator import Translator

_ROOT_PI = math.sqrt(math.pi)
_MIDDLE = 4.0  # the x that is taken to the middle of the interval from -1 to 1
_STEPS = 12  # that an argument of gammaln is raised by, for Stirling's series


@functools.cache
def _scaled_tail() -> np.ndarray:
    """(1 + 2x) erfcx(x) hardly changes from 0 to infinity. These are its terms, in (x - 4) / (x + 4)."""

    def flattened(t: Any) -> Any:
        x = _MIDDLE * (1 + t) / (1 - t)
        return (1 + 2 * x) * scipy.special.erfcx(x)

    return np.polynomial.chebyshev.cheb2poly(np.polynomial.chebyshev.chebinterpolate(flattened, 24))


def _erfcx_of_size(x: Value) -> Value:
    return polynomial(1 - 2 * _MIDDLE / (abs(x) + _MIDDLE), _scaled_tail()) / (1 + 2 * abs(x))


def _erfcx(xp: Translator, x: Value) -> Value:
    return xp.where(x < 0, 2 * xp.exp(x * x) - _erfcx_of_size(x), _erfcx_of_size(x))


def _erfc(xp: Translator, x: Value) -> Value:
    tail = xp.exp(-x * x) * _erfcx_of_size(x)
    return xp.where(x < 0, 2 - tail, tail)


def _erf(xp: Translator, x: Value) -> Value:
    terms = [2 / _ROOT_PI * (-1) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(13)]
    return xp.where(abs(x) < 0.5, x * polynomial(x * x, terms), xp.copysign(1 - _erfc(xp, abs(x)), x))


def _inverse(xp: Translator, middle: Value, tail: Value) -> Value:
    """The x whose erf is `middle`, which has the size 1 - `tail`. Newton's method works on the smaller of the two."""
    height = -xp.log(tail)
    x = xp.where(tail > 0.5, abs(middle) * (_ROOT_PI / 2), xp.sqrt(height - xp.log(1 + math.pi * height) / 2))
    for _ in range(5):
        near = (abs(middle) - _erf(xp, x)) * xp.exp(x * x)
        far = (xp.log(_erfcx_of_size(x)) - x * x + height) * _erfcx_of_size(x)
        x = x + _ROOT_PI / 2 * xp.where(tail > 0.5, near, far)
    return xp.copysign(xp.where(tail == 0, math.inf, x), middle)


def _gammaln(xp: Translator, x: Value) -> Value:
    size = xp.where(x < 0, 1 - x, x)
    is_small = size < _STEPS
    z = xp.where(is_small, size + _STEPS, size)
    rising = xp.where(is_small, math.prod([size + k for k in range(1, _STEPS)], start=size), 1)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(scipy.special.bernoulli(14)[2::2], 1)]
    stirling = (z - 0.5) * (xp.log(z) - 1) + (math.log(2 * math.pi) - 1) / 2 + polynomial(1 / (z * z), terms) / z
    direct = stirling - xp.log(rising)
    reflected = math.log(math.pi) - xp.log(abs(xp.sin(math.pi * (x - xp.rint(x))))) - direct
    return xp.where(abs(x) == math.inf, x, xp.where((x == 1) | (x == 2), 0, xp.where(x < 0, reflected, direct)))


def _gamma(xp: Translator, x: Value) -> Value:
    size = xp.exp(_gammaln(xp, x))
    negative = xp.where(x == xp.floor(x), math.nan, xp.where(xp.floor(x) % 2 == 0, size, -size))
    return xp.where(x < 0, negative, xp.copysign(size, x))


_SERIES: dict[str, Rule] = {
    "erf": _erf,
    "erfc": _erfc,
    "erfcx": _erfcx,
    "erfinv": lambda xp, y: _inverse(xp, y, 1 - abs(y)),
    "ndtri": lambda xp, p: math.sqrt(2) * _inverse(xp, 2 * p - 1, 2 * xp.minimum(p, 1 - p)),
    "gammaln": _gammaln,
    "gamma": _gamma,
    "digamma": polygamma,
    "polygamma": polygamma,
}


def special(xp: Translator, x: Value, name: str, *order: int) -> Value:
    if name == "erf" and x.dtype == FLOAT32:
        return xp("Erf", x)
    if name not in _SERIES or max(order, default=0) > 6:
        raise Unsupported("ONNX has no operator for it")
    return xp.astype(_SERIES[name](xp, xp.astype(x, FLOAT64), *order), x.dtype)
