"""The relatives of `erfc` that the top of the library does not have."""

from __future__ import annotations

import math

from tapegrad.autograd.ops.special import normal_excess
from tapegrad.autograd.scipy.special.formulas import Formula
from tapegrad.autograd.scipy.special.ufuncs import ufunc
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace


def _erfcx_slope(xp: Namespace, out: Array, x: Array) -> Array:
    """2 * x * out - 2 / sqrt(pi), in a form that does not cancel for a large x."""
    return -math.sqrt(2) * out * normal_excess(xp, x * -math.sqrt(2), math.sqrt(2 / math.pi) / out)


erfcx = ufunc(
    Formula("erfcx", lambda xp, x: xp.special(x, "erfcx"), _erfcx_slope, widens=True, reads_result=True),
    "x",
    "exp(x ** 2) * erfc(x), which does not underflow.",
)
erfcinv = ufunc(
    Formula(
        "erfcinv",
        lambda xp, y: 0 - math.sqrt(0.5) * xp.special(0.5 * y, "ndtri"),
        lambda xp, out, y: -math.sqrt(math.pi) / 2 * xp.exp(out * out),
        reads_result=True,
    ),
    "y",
    "The inverse of erfc.",
)
