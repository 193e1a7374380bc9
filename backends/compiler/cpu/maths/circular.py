"""The circular functions and their inverses."""

from __future__ import annotations

import math

import numpy as np

from tapegrad.backends.compiler.cpu.llvm_text import Value
from tapegrad.backends.compiler.cpu.maths import coefficients
from tapegrad.backends.compiler.cpu.maths.steps import (
    as_float,
    nearest_whole,
    polynomial,
    reduced,
    replace_rare,
    times_sign,
)

# Up to here, the count of quarter turns times a leading part of `HALF_PI` is exact.
_LARGEST_ANGLE = {"float32": 1.5 * 2**12, "float64": 1.5 * 2**20}


def sin(x: Value) -> Value:
    return _libm_if_huge("sin", x, times_sign(sine(abs(x), quarter_turns=0), x))


def cos(x: Value) -> Value:
    return _libm_if_huge("cos", x, sine(abs(x), quarter_turns=1))


def tan(x: Value) -> Value:
    quadrant, rise, run = _in_first_quadrant(abs(x), quarter_turns=0)
    is_even = (quadrant & 1).eq(0)
    return _libm_if_huge("tan", x, times_sign(is_even.select(rise, -run) / is_even.select(run, rise), x))


def arctan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    lesser, greater = is_steep.select(run, rise), is_steep.select(rise, run)
    # The slope at the origin is 0, and between two infinities it is 1.
    slope = rise.eq(run).select(rise.ne(0).astype(x.dtype), lesser / greater)
    angle = _angle(slope, is_steep)
    # Read as an integer, -0.0 is negative too, as it must be here.
    return times_sign((x.view(np.dtype(f"i{x.dtype.itemsize}")) < 0).select(math.pi - angle, angle), y)


def arctan(x: Value) -> Value:
    size = abs(x)
    return times_sign(_angle((size > 1).select(1 / size, size), size > 1), x)


def arcsin(x: Value) -> Value:
    return arctan2(x, _other_side(x))


def arccos(x: Value) -> Value:
    return arctan2(_other_side(x), x)


def sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + quarter_turns π/2), for an x that is not huge."""
    quadrant, rise, run = _in_first_quadrant(x, quarter_turns)
    # Bit 0 of the quadrant chooses the curve, and bit 1 its sign.
    result = (quadrant & 1).eq(0).select(rise, run)
    return times_sign(result, as_float(quadrant << (8 * x.dtype.itemsize - 2)))


def _in_first_quadrant(x: Value, quarter_turns: int) -> tuple[Value, Value, Value]:
    """Splits x into n quarter turns and a small angle r. Returns n + `quarter_turns`, sin(r) and cos(r)."""
    n, quadrant = nearest_whole(x, 2 / math.pi, offset=quarter_turns)
    r = reduced(x, n, coefficients.HALF_PI)
    square = r * r
    rise = polynomial(square, coefficients.SIN).fma(square * r, r)
    return quadrant, rise, polynomial(square, coefficients.COS).fma(square, 1)


def _libm_if_huge(name: str, x: Value, result: Value) -> Value:
    """Replaces the lanes whose reduction needs more digits of π than `HALF_PI` has."""
    return replace_rare(result, abs(x) > _LARGEST_ANGLE[x.dtype.name], lambda: x.intrinsic(name))


def _angle(slope: Value, is_steep: Value) -> Value:
    """The arctangent of a slope from 0 to 1, or where `is_steep` that of its reciprocal."""
    square = slope * slope
    angle = polynomial(square, coefficients.ARCTAN).fma(square * slope, slope)
    return is_steep.select(math.pi / 2 - angle, angle)


def _other_side(x: Value) -> Value:
    """sqrt(1 - x²), the other side of a right triangle with hypotenuse 1. The factors keep its digits near |x| = 1."""
    return ((1 - x) * (1 + x)).intrinsic("sqrt")
