"""Primitives that the targets lack, written in those that they have. The operands come in one dtype."""

from __future__ import annotations

from typing import Any

from tapegrad.backends.arrays.dtypes import Array


def _rounds_up(rest: Array, b: Array) -> Array:
    """C rounds a quotient towards 0, and NumPy down. This is where they differ, given C's remainder."""
    return (rest != 0) & ((rest < 0) != (b < 0))


def remainder(xp: Any, a: Array, b: Array) -> Array:
    rest = xp.fmod(a, b)
    if a.dtype.kind == "u":
        return rest
    rest = xp.where(_rounds_up(rest, b), rest + b, rest)
    return xp.copysign(rest, b) if a.dtype.kind == "f" else rest  # a zero too has the sign of b


def overshoot(xp: Any, a: Array, b: Array) -> Array:
    """1 where C's quotient is more than NumPy's, and 0 elsewhere."""
    return xp.astype(_rounds_up(xp.fmod(a, b), b), a.dtype)


def floor_divide_floats(xp: Any, a: Array, b: Array) -> Array:
    excess = overshoot(xp, a, b)
    quotient = (a - xp.fmod(a, b)) / b - excess
    whole, exact = xp.floor(quotient), a / b
    return xp.where(b == 0, exact, xp.copysign(xp.where(quotient - whole > 0.5, whole + 1, whole), exact))


def heaviside(xp: Any, a: Array, b: Array) -> Array:
    return xp.where(a == 0, b, xp.maximum(xp.sign(a), 0))


def first_extreme(xp: Any, x: Array, reduction: str, axis: int) -> Array:
    """The place of the first greatest or least element, or of the first NaN."""
    extreme, length = getattr(xp, reduction)(x, (axis,), True), x.shape[axis]
    places = xp.reshape(xp.arange(length), (length,) + (1,) * (x.ndim - 1 - axis))
    return xp.min(xp.where((x == extreme) | (x != x), places, length - 1), (axis,), False)


def is_outside(xp: Any, x: Array, low: float, high: float) -> Array:
    """A NaN is outside every range."""
    return ~((x >= low) & (x <= high))
