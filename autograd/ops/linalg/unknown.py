"""NaN for a part of a gradient that cannot be had, and for every derivative of that part."""

from __future__ import annotations

import functools
import math

import numpy as np

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.linalg.matrices import any_along
from tapegrad.backends.arrays.dtypes import Array, DType, is_complex
from tapegrad.backends.arrays.namespace import Namespace


@functools.cache
def epsilon(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def resolution(dtype: DType) -> float:
    """Numbers that differ by less than this share count as equal: 1e-11 in float64, and 1e-5 in float32.

    A rule that divides by their difference would keep less than a third of its digits.
    """
    return epsilon(dtype) ** 0.7


def unknown(xp: Namespace, g: Array, a: Array, sources: Array, targets: Array) -> Array:
    """A term to add to the gradient of matrices `a`: NaN at `targets`, where `g` at `sources` has no known effect.

    It is NaN even if `g` is 0. Its transpose, which `jvp` uses, is NaN at `sources` if `a` moves at `targets`.
    """
    return xp.run(_UNKNOWN, g, a, xp.broadcast_to(sources, g.shape), xp.broadcast_to(targets, a.shape), True)


def _unknown(xp: Namespace, x: Array, a: Array, sources: Array, targets: Array, is_certain: bool) -> Array:
    if not is_certain:
        targets = targets & any_along(xp, sources & (x != 0), -2, -1)
    return xp.where(targets, complex(math.nan, math.nan) if is_complex(x) else math.nan, xp.full((), 0, x.dtype))


def _by_x(xp: Namespace, g: Array, out: Array, x: Array, a: Array, sources: Array, targets: Array, _: bool) -> Array:
    return xp.run(_UNKNOWN, g, a, targets, sources, False)


def _by_a(xp: Namespace, g: Array, out: Array, x: Array, a: Array, sources: Array, targets: Array, _: bool) -> Array:
    """As the matrix moves, the unknown part spreads to all of it."""
    has_any = any_along(xp, targets, -2, -1)
    return xp.run(_UNKNOWN, g, a, xp.broadcast_to(has_any, g.shape), xp.broadcast_to(has_any, a.shape), False)


_UNKNOWN = Op("unknown", _unknown, [_by_x, _by_a, None, None], ["a sources targets", "a targets"])
takes_complex(_UNKNOWN)
