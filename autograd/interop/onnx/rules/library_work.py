"""What tapegrad leaves to LAPACK and to an FFT library. It is done in float64.

ONNX has no solver, so elimination is a Loop over the columns, on all the matrices of a stack at once.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.interop.onnx.onnx_nodes import Unsupported, Value
from tapegrad.autograd.interop.onnx.rules.control_nodes import repeat
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.compiler.ir.graph import Type
from tapegrad.backends.compiler.ir.lengths import has_unknown

if TYPE_CHECKING:
    from tapegrad.autograd.interop.onnx.translator import Translator

NO_OPERATOR = "ONNX has no operator for it; compute it outside the exported function"
_LARGEST_MATRIX = 1024  # for a transform


def _line(xp: Translator, matrices: Value, place: Value, axis: int) -> Value:
    """A row or a column, which keeps its axis."""
    return xp("Gather", matrices, xp.reshape(place, (1,)), axis=axis)


def _rows(xp: Translator, count: int) -> Value:
    return xp.reshape(xp.arange(count), (count, 1))


def _eliminated(xp: Translator, matrices: Value, side: int, ndim: int) -> list[Value]:
    """Gauss-Jordan elimination of the first columns, with a stack of the pivots. One that took a swap is negated."""
    rows, down, across = _rows(xp, side), ndim - 2, ndim - 1

    def step(k: Value, matrices: Value) -> list[Value]:
        sizes = xp.where(rows >= k, abs(_line(xp, matrices, k, across)), -1)
        best = xp("ArgMax", sizes, axis=down, keepdims=1)
        row = xp.along("ReduceSum", xp.where(rows == best, matrices, 0), [down], keepdims=1)
        swapped = xp.where(rows == best, _line(xp, matrices, k, down), matrices)
        pivot = _line(xp, row, k, across)
        row = row / xp.where(pivot == 0, 1, pivot)
        rest = swapped - _line(xp, swapped, k, across) * row
        return [xp.where(rows == k, row, rest), xp.where(best == k, pivot, -pivot)]

    return repeat(xp, side, [matrices], step)


def _solve(xp: Translator, a: Value, b: Value, shape: Sequence[int]) -> Value:
    side, ndim = shape[-1], len(shape)
    matrices, pivots = _eliminated(xp, xp("Concat", a, b, axis=ndim - 1), side, ndim)
    xp.check(xp.any(pivots == 0), f"the matrix is singular ({xp.place()})")
    return xp("Slice", matrices, *[xp.integers([n]) for n in (side, 2**62, ndim - 1)])


def _cholesky(xp: Translator, a: Value, shape: Sequence[int]) -> Value:
    side, ndim = shape[-1], len(shape)
    rows, swapped = _rows(xp, side), (*range(ndim - 2), ndim - 1, ndim - 2)

    def step(k: Value, rest: Value, factor: Value) -> list[Value]:
        column = _line(xp, rest, k, ndim - 1)
        pivot = _line(xp, column, k, ndim - 2)
        xp.check(xp.any(pivot <= 0), f"the matrix is not positive definite ({xp.place()})")
        column = xp.where(rows >= k, column / xp.sqrt(pivot), 0)
        return [rest - column * xp.transpose(column, swapped), xp.where(xp.arange(side) == k, column, factor)]

    return repeat(xp, side, [a, a], step)[1]


def linalg(xp: Translator, out: Type, *arguments: Any) -> list[Value]:
    *given, name = arguments
    shape, (a, *others) = given[0].shape, [xp.astype(x, FLOAT64) for x in given]
    side, ndim = shape[-1], len(shape)
    if name in ("solve", "transposed_solve"):
        a = a if name == "solve" else xp.transpose(a, (*range(ndim - 2), ndim - 1, ndim - 2))
        results = [_solve(xp, a, others[0], shape)]
    elif name in ("inv", "lower_inverse"):
        identity = xp.astype(_rows(xp, side) == xp.arange(side), FLOAT64)
        results = [_solve(xp, a, xp.broadcast_to(identity, shape), shape)]
    elif name == "cholesky":
        results = [_cholesky(xp, a, shape)]
    elif name in ("det", "slogdet"):
        pivots = (
            _eliminated(xp, a, side, ndim)[1] if type(side) is not int or side else xp.full((1, *out.shape), 1, FLOAT64)
        )
        parts = [("Prod", pivots)] if name == "det" else [("Prod", xp.sign(pivots)), ("Sum", xp.log(abs(pivots)))]
        results = [xp.reshape(xp.along(f"Reduce{op}", x, [0], keepdims=0), out.shape) for op, x in parts]
    else:
        raise Unsupported(NO_OPERATOR)
    return [xp.astype(x, out.dtype) for x in results]


def _transformed(xp: Translator, re: Value, im: Value, length: int, is_inverse: bool) -> Value:
    """From the parts of (lines, length), the unscaled transform in shape (lines, length, 2)."""
    is_power_of_two = not has_unknown(length) and not length & (length - 1)
    if has_unknown(length) or length > _LARGEST_MATRIX or (is_power_of_two and xp.opset > 16):
        pairs = xp("Concat", *[xp.along("Unsqueeze", x, [2]) for x in (re, im)], axis=2)
        return xp("DFT", pairs, inverse=1) * length if is_inverse else xp("DFT", pairs)
    angles = xp.astype(_rows(xp, length) * xp.arange(length) % length, FLOAT64) * (2 * math.pi / length)
    cos, sin = xp.cos(angles), xp.sin(angles if is_inverse else -angles)
    parts = xp("MatMul", re, cos) - xp("MatMul", im, sin), xp("MatMul", re, sin) + xp("MatMul", im, cos)
    return xp("Concat", *[xp.along("Unsqueeze", x, [2]) for x in parts], axis=2)


def fourier_lines(xp: Translator, out: Type, *arguments: Any) -> Value:
    *parts, kind, length, scale = arguments
    *stack, width = parts[0].shape
    lines = [xp.reshape(xp.astype(x, FLOAT64), (math.prod(stack), width)) for x in parts]
    re, im = lines if lines[1:] else (lines[0], xp.full((math.prod(stack), width), 0, FLOAT64))
    if kind == "irfft":  # the other half of the spectrum is the mirror image
        places = xp.arange(length)
        sources = xp.minimum(places, length - places)
        re, im = (xp("Gather", x, sources, axis=1) for x in (re, im))
        im = xp.where(places == sources, im, -im)
    result = _transformed(xp, re, im, length, kind.startswith("i"))
    if kind == "rfft":
        result = xp("Slice", result, *[xp.integers([n]) for n in (0, length // 2 + 1, 1)])
    elif kind == "irfft":
        result = xp("Gather", result, xp.number(0), axis=2)
    return xp.astype(xp.reshape(result * float(scale), out.shape), out.dtype)
