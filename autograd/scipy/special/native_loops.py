"""Elementwise work that a loop in native code does: SciPy's ufuncs, and loops of our own that are called like them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.scipy.special.formulas import Formula, Kernel
from tapegrad.backends.arrays.cpython import has_loop, ufunc_loop
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, DType, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes
from tapegrad.backends.eager.thresholds import Fusion

if TYPE_CHECKING:
    from tapegrad.backends.compiler.ir.graph import Equation
    from tapegrad.backends.compiler.ir.nodes import Strided
    from tapegrad.backends.compiler.lowering.walker import Walker

Orders = tuple[int | None, ...]

IN_CUPY = (
    *("beta", "betainc", "betaincinv", "gammainc", "gammaincc", "gammainccinv", "gammaincinv", "gammasgn"),
    *("i0", "i0e", "i1", "i1e", "j0", "j1", "k0", "k0e", "k1", "k1e", "rgamma", "y0", "y1"),
)
"""Those of our ufuncs that `cupyx.scipy.special` has. For the others, the operands visit the CPU."""


def from_scipy(xp: Namespace, name: str, *operands: Array) -> Array:
    """The ufunc of `scipy.special` that has this name, on float64 operands."""
    return _elementwise(xp, _ON_EITHER_DEVICE if name in IN_CUPY else _ON_THE_CPU, operands, name)


def count_quantile(xp: Namespace, distribution: str, method: str, *operands: Array) -> Array:
    """`ppf` or `isf` of one of SciPy's discrete distributions. Compiled code calls Python for it."""
    return _elementwise(xp, _COUNT_QUANTILE, operands, distribution, method)


@functools.cache
def own_loop_op(kernel: str, orders: Orders) -> Formula:
    """The op for a kernel of `series_kernels`, differentiated by each operand as often as `orders` says.

    Its slopes are ops of the same kind, so it has derivatives of every order. An operand of order None has none.
    """

    def slope_by(place: int, order: int) -> Kernel:
        higher = (*orders[:place], order + 1, *orders[place + 1 :])
        return lambda xp, *operands: xp.run(own_loop_op(kernel, higher), *operands)

    def value(xp: Namespace, *operands: Array) -> Array:
        return _elementwise(xp, _OWN_LOOP, operands, kernel, tuple([order or 0 for order in orders]))

    slopes = [None if order is None else slope_by(place, order) for place, order in enumerate(orders)]
    return Formula(kernel, value, *slopes, widens=True, fusion=Fusion.NEVER)


def _elementwise(xp: Namespace, routine: Routine, operands: Sequence[Array], *settings: Any) -> Array:
    if xp is not NUMPY:  # `vmap` puts its axes in front of each operand's own
        shape = broadcast_shapes(*[x.shape for x in operands])
        operands = [xp.broadcast_to(x, shape) for x in operands]
    return xp.routine(routine, operands, *settings)[0]


def _types(first: Array, *rest: Any) -> list[tuple[Shape, DType]]:
    return [(first.shape, FLOAT64)]


def _ufunc(name: str) -> np.ufunc:
    import scipy.special

    return getattr(scipy.special, name)


def _call_scipy(*arguments: Any) -> tuple[Array]:
    return (_ufunc(arguments[-1])(*arguments[:-1]),)


def _call_cupy(*arguments: Any) -> tuple[Array]:
    import cupyx.scipy.special

    return (getattr(cupyx.scipy.special, arguments[-1])(*arguments[:-1]),)


def _lower_scipy(walker: Walker, equation: Equation, operands: Sequence[Strided], name: str) -> Strided | None:
    from tapegrad.backends.compiler.cpu.externs.element_loops import lower_loop

    ufunc, dtypes = _ufunc(name), [FLOAT64] * (len(operands) + 1)
    return lower_loop(walker.builder, ufunc_loop(ufunc, dtypes), operands) if has_loop(ufunc, dtypes) else None


def _call_distribution(*arguments: Any) -> tuple[Array]:
    import scipy.stats

    *operands, distribution, method = arguments
    return (getattr(getattr(scipy.stats, distribution), method)(*operands),)


def _call_own(*arguments: Any) -> tuple[Array]:
    from tapegrad.backends.compiler.cpu.externs.element_loops import compiled

    *operands, kernel, orders = arguments
    return (compiled(kernel, orders)(*operands),)


def _lower_own(
    walker: Walker, equation: Equation, operands: Sequence[Strided], kernel: str, orders: tuple[int, ...]
) -> Strided:
    from tapegrad.backends.compiler.cpu.externs.element_loops import compiled, lower_loop

    return lower_loop(walker.builder, (compiled(kernel, orders).address, 0), operands)


_ON_THE_CPU = Routine("scipy.special", _call_scipy, _types, native=_lower_scipy)
_ON_EITHER_DEVICE = Routine("scipy.special", _call_scipy, _types, on_gpu=_call_cupy, native=_lower_scipy)
_COUNT_QUANTILE = Routine("scipy.stats", _call_distribution, _types)
_OWN_LOOP = Routine("element_loop", _call_own, _types, native=_lower_own)
