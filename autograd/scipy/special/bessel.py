"""Bessel functions of a real argument. Their slopes are Bessel functions of the neighbouring orders."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapegrad.autograd.scipy.special.bessel_series import hankel_ratio, scaled_bessel_i
from tapegrad.autograd.scipy.special.formulas import Formula, Kernel, choose, no_slope
from tapegrad.autograd.scipy.special.native_loops import from_scipy, own_loop_op
from tapegrad.autograd.scipy.special.ufuncs import scipy_op, ufunc
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.compiler.ir.tracer import Tracer

_FAR, _FAR_TERMS = 100, 8  # from 100 (1 + v²) on, this many terms of Hankel's expansion are exact


def _of_neighbours(xp: Namespace, op: Formula, v: Array, x: Array, sign: int) -> Array:
    return 0.5 * xp.run(op, v - 1, x) + 0.5 * sign * xp.run(op, v + 1, x)


def _scaled_slope(
    xp: Namespace, out: Array, v: Array | float, x: Array, sign: int, nearby: Callable[[], Array]
) -> Array:
    """The slope of ive (sign -1) or kve (sign 1). The two parts of the usual form cancel for a large x."""

    def far() -> Array:
        term: Any = 1
        step, total, weighted = sign / xp.absolute(x), term, 0.5 * term
        for k in range(1, _FAR_TERMS):
            term = term * step * hankel_ratio(v, k)
            total, weighted = total + term, weighted + (k + 0.5) * term
        return -out * weighted / (total * x)

    return choose(xp, xp.absolute(x) > _FAR * (1 + v * v), far, nearby)


def _by_order(name: str) -> Kernel:
    return no_slope(f"{name}: there is no gradient by the order, which only kv and kve have; pass the order .detach()")


# Any order

_JV: Formula = scipy_op("jv", _by_order("jv"), lambda xp, v, x: _of_neighbours(xp, _JV, v, x, -1))
_YV: Formula = scipy_op("yv", _by_order("yv"), lambda xp, v, x: _of_neighbours(xp, _YV, v, x, -1))
_IV: Formula = scipy_op("iv", _by_order("iv"), lambda xp, v, x: _of_neighbours(xp, _IV, v, x, 1))
_IVE: Formula = scipy_op(
    "ive",
    _by_order("ive"),
    lambda xp, out, v, x: _scaled_slope(
        xp, out, v, x, -1, lambda: _of_neighbours(xp, _IVE, v, x, 1) - xp.sign(x) * out
    ),
    reads_result=True,
)
_KVE_BY_ORDER = own_loop_op("scaled_bessel_k", (1, 0))
_KV: Formula = scipy_op(
    "kv", lambda xp, v, x: xp.exp(-x) * xp.run(_KVE_BY_ORDER, v, x), lambda xp, v, x: -_of_neighbours(xp, _KV, v, x, 1)
)
_KVE: Formula = scipy_op(
    "kve",
    lambda xp, out, v, x: xp.run(_KVE_BY_ORDER, v, x),
    lambda xp, out, v, x: _scaled_slope(xp, out, v, x, 1, lambda: out - _of_neighbours(xp, _KVE, v, x, 1)),
    reads_result=True,
)


def _of_whole_order(name: str, sign: int) -> Formula:
    """Like SciPy, it cuts off the fraction of an order. SciPy's warning of that could not come from compiled code."""
    op: Formula = Formula(
        name,
        lambda xp, n, x: from_scipy(xp, name, xp.trunc(n), x),
        _by_order(name),
        lambda xp, n, x: -sign * _of_neighbours(xp, op, xp.trunc(n), x, sign),
        widens=True,
    )
    return op


jv = jn = ufunc(_JV, "v, x", "The Bessel function of the first kind, of order v.")
yv = ufunc(_YV, "v, x", "The Bessel function of the second kind, of order v.")
yn = ufunc(_of_whole_order("yn", -1), "n, x", "yv, for a whole order.")
iv = ufunc(_IV, "v, x", "The modified Bessel function of the first kind, of order v.")
ive = ufunc(_IVE, "v, x", "iv(v, x) * exp(-abs(x)), which does not overflow.")
kv = ufunc(_KV, "v, x", "The modified Bessel function of the second kind. It has a slope by its order v too.")
kve = ufunc(_KVE, "v, x", "kv(v, x) * exp(x), which does not underflow.")
kn = ufunc(_of_whole_order("kn", 1), "n, x", "kv, for a whole order.")


# Orders 0 and 1, for which SciPy has quicker functions


def _value(xp: Namespace, name: str, x: Array) -> Array:
    """Compiled code has its own i0, i1, i0e and i1e, since SciPy's take five times as long as its j0."""
    if name[0] != "i" or xp.name != Tracer.name:
        return from_scipy(xp, name, x)
    scaled = scaled_bessel_i(xp, int(name[1]), x)
    return scaled if name.endswith("e") else scaled * xp.exp(xp.absolute(x))


def _of_fixed_order(name: str, slope: Kernel, reads_result: bool = False) -> Formula:
    return Formula(name, lambda xp, x: _value(xp, name, x), slope, widens=True, reads_result=reads_result)


def _slope_of_first(zeroth: str, first: str, curvature: Kernel) -> Formula:
    """f0 - f1 / x, for a kind that is smooth at 0. The slope of that form would not be, so it is an op."""

    def value(xp: Namespace, x: Array) -> Array:
        return _value(xp, zeroth, x) - xp.where(xp.absolute(x) < 1e-100, 0.5, _value(xp, first, x) / x)

    return Formula(first, value, curvature, widens=True)


_J1_SLOPE = _slope_of_first("j0", "j1", lambda xp, x: 0.25 * xp.run(_JV, 3.0, x) - 0.75 * xp.run(_J1, x))
_I1_SLOPE = _slope_of_first("i0", "i1", lambda xp, x: 0.25 * xp.run(_IV, 3.0, x) + 0.75 * xp.run(_I1, x))
_SCALED_I1_SLOPE: Formula = _slope_of_first(
    "i0e",
    "i1e",
    lambda xp, x: 0.25 * xp.run(_IVE, 3.0, x) + 0.75 * xp.run(_I1E, x) - xp.sign(x) * xp.run(_SCALED_I1_SLOPE, x),
)


def _scaled(name: str, order: int, sign: int, nearby: Kernel) -> Formula:
    return _of_fixed_order(
        name, lambda xp, out, x: _scaled_slope(xp, out, order, x, sign, lambda: nearby(xp, out, x)), reads_result=True
    )


_J0 = _of_fixed_order("j0", lambda xp, x: -xp.run(_J1, x))
_J1: Formula = _of_fixed_order("j1", lambda xp, x: xp.run(_J1_SLOPE, x))
_Y0: Formula = _of_fixed_order("y0", lambda xp, x: -xp.run(_Y1, x))
_Y1: Formula = _of_fixed_order("y1", lambda xp, out, x: xp.run(_Y0, x) - out / x, reads_result=True)
_I0 = _of_fixed_order("i0", lambda xp, x: xp.run(_I1, x))
_I1: Formula = _of_fixed_order("i1", lambda xp, x: xp.run(_I1_SLOPE, x))
_K0: Formula = _of_fixed_order("k0", lambda xp, x: -xp.run(_K1, x))
_K1: Formula = _of_fixed_order("k1", lambda xp, out, x: -xp.run(_K0, x) - out / x, reads_result=True)
_I0E = _scaled("i0e", 0, -1, lambda xp, out, x: xp.run(_I1E, x) - xp.sign(x) * out)
_I1E: Formula = _scaled("i1e", 1, -1, lambda xp, out, x: xp.run(_SCALED_I1_SLOPE, x) - xp.sign(x) * out)
_K0E: Formula = _scaled("k0e", 0, 1, lambda xp, out, x: out - xp.run(_K1E, x))
_K1E: Formula = _scaled("k1e", 1, 1, lambda xp, out, x: out - xp.run(_K0E, x) - out / x)

j0 = ufunc(_J0, "x", "The Bessel function of the first kind, of order 0.")
j1 = ufunc(_J1, "x", "The Bessel function of the first kind, of order 1.")
y0 = ufunc(_Y0, "x", "The Bessel function of the second kind, of order 0.")
y1 = ufunc(_Y1, "x", "The Bessel function of the second kind, of order 1.")
i0 = ufunc(_I0, "x", "The modified Bessel function of the first kind, of order 0.")
i1 = ufunc(_I1, "x", "The modified Bessel function of the first kind, of order 1.")
k0 = ufunc(_K0, "x", "The modified Bessel function of the second kind, of order 0.")
k1 = ufunc(_K1, "x", "The modified Bessel function of the second kind, of order 1.")
i0e = ufunc(_I0E, "x", "i0(x) * exp(-abs(x)), which does not overflow.")
i1e = ufunc(_I1E, "x", "i1(x) * exp(-abs(x)), which does not overflow.")
k0e = ufunc(_K0E, "x", "k0(x) * exp(x), which does not underflow.")
k1e = ufunc(_K1E, "x", "k1(x) * exp(x), which does not underflow.")
