"""A division for the rules of functions with a singular point, such as a norm at 0.

`QUOTIENT` is x * factor / divisor, in which an x of 0 gives 0 whatever the rest is. So what does not move, or is not
used, adds nothing at that point, and all else there is NaN or infinite. A `where` would lose the slope by x as well,
and make a second derivative 0 that is not.
"""

from __future__ import annotations

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion

QUOTIENT: Op = Op(
    "quotient",
    lambda xp, x, factor, divisor: xp.where(x == 0, 0, factor * (x / divisor)),
    [
        lambda xp, g, out, x, factor, divisor: xp.run(QUOTIENT, g, factor, divisor),
        lambda xp, g, out, x, factor, divisor: xp.run(QUOTIENT, x, g, divisor),
        lambda xp, g, out, x, factor, divisor: xp.run(QUOTIENT, out, -g, divisor),
    ],
    ("factor divisor", "x divisor", "out divisor"),
    fusion=Fusion.ELEMENTS,
)
holomorphic(QUOTIENT)


def quotient(xp: Namespace, x: Array, divisor: Array) -> Array:
    return xp.run(QUOTIENT, x, xp.full((), 1, x.dtype), divisor)
