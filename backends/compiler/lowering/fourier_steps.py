"""A Fourier transform in steps that need no call of Python: one axis at a time.

A small one becomes products with the matrices of a few short transforms, which fuse with the work around them. On the
CPU, any other is an extern, and our threads share its lines.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import Array, DType, Shape, complex_dtype, is_complex, real_dtype
from tapegrad.backends.arrays.fourier import Transform, multiplicities
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.graph import Equation, Type
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.ir.nodes import Strided
from tapegrad.backends.compiler.lowering.walker import Walker

_MOST_BY_MATRICES = 512  # elements
_RADIX, _LARGEST_MATRIX = 8, 32
_MOST_LINES = 16  # for one call of NumPy's loop, which makes its plan anew each time
_LEAST_SHARED = 4096  # elements. One call takes more lines if they have fewer, which no second thread would speed up


def in_steps(xp: Any, x: Array, transform: Transform) -> tuple[Array] | None:
    name, lengths, axes, norm = transform
    is_small = not has_unknown(x.size) and x.size <= _MOST_BY_MATRICES and max(map(_radix, lengths)) <= _LARGEST_MATRIX
    if not is_small and not xp.has_externs:
        return None
    is_inverse = name.startswith("i")
    steps = [("ifft" if is_inverse else "fft", axis + x.ndim, length) for axis, length in zip(axes, lengths)]
    if "r" in name:
        real_step = name.removesuffix("n"), *steps.pop()[1:]
        steps = [*steps, real_step] if is_inverse else [real_step, *steps]
    for kind, axis, length in steps:
        scale = length**-0.5 if norm == "ortho" else 1 / length if is_inverse == (norm == "backward") else 1.0
        x = (_by_matrices if is_small else _by_lines)(xp, x, kind, axis, length, scale)
    return (x,)


def _radix(length: int) -> int:
    """The length of the first short transform. All are to be about equal, and none longer than `_RADIX`."""
    count = max(math.ceil(math.log(length, _RADIX) - 1e-9), 1)
    divisors = [n for n in range(2, min(length, _MOST_BY_MATRICES) + 1) if length % n == 0]
    primes = [n for n in divisors if all(n % other for other in divisors if other < n)]
    if primes and primes[-1] > _RADIX:
        return primes[-1]
    return min(divisors, key=lambda n: abs(math.log(n**count / length)), default=length)


def _roots(rows: int, columns: int, length: int, is_inverse: bool) -> np.ndarray:
    """The root of unity to the power row * column. As the library has them, those on the axes are exact."""
    impulse = np.arange(length) == 1 % length
    roots = np.fft.ifft(impulse, norm="forward") if is_inverse else np.fft.fft(impulse)
    return roots[np.outer(range(rows), range(columns)) % length]


def _by_matrices(xp: Any, x: Array, kind: str, axis: int, length: int, scale: float) -> Array:
    """Cooley and Tukey's way: n = r * m points are m transforms of r, a turn of each result, and r transforms of m."""
    dtype, is_inverse = complex_dtype(x.dtype), kind.startswith("i")
    if kind == "irfft":
        x = x * multiplicities(xp, length, axis - x.ndim, x.dtype)
        rest = (*x.shape[:axis], length - x.shape[axis], *x.shape[axis + 1 :])
        x = xp.concatenate([x, xp.full(rest, 0, dtype)], axis)
    shape, count, n = x.shape, math.prod(x.shape[:axis]), length
    x = xp.astype(x, dtype) if n > 1 else xp.astype(x, dtype) * scale
    while n > 1:
        r = _radix(n)
        m, width = n // r, x.size // (count * n)
        matrix = (_roots(r, r, r, is_inverse) * (scale if n == length else 1)).astype(dtype)
        x = xp.matmul(matrix, xp.reshape(x, (count, r, m * width)))
        if m > 1:
            x = xp.reshape(x, (count, r, m, width)) * _roots(r, m, n, is_inverse).astype(dtype)[..., None]
            x = xp.transpose(x, (0, 2, 1, 3))
        n = m
    x = xp.reshape(x, shape)
    if kind == "rfft":
        return xp.getitem(x, (*[slice(None)] * axis, slice(length // 2 + 1)))
    return xp.real(x) if kind == "irfft" else x


def _by_lines(xp: Any, x: Array, kind: str, axis: int, length: int, scale: float) -> Array:
    order = (*[i for i in range(x.ndim) if i != axis], axis)
    x = xp.transpose(x, order)
    parts = [x] if kind == "rfft" else [xp.real(x), xp.imag(x)] if is_complex(x) else [x, xp.full(x.shape, 0, x.dtype)]
    (y,) = xp.routine(_LINES, parts, kind, length, scale)
    y = y if kind == "irfft" else xp.complex(xp.getitem(y, (..., 0)), xp.getitem(y, (..., 1)))
    return xp.transpose(y, tuple(map(order.index, range(x.ndim))))


# The routine takes the parts of the lines, and gives complex results with their parts side by side.


def _types(*arguments: Any) -> list[tuple[Shape, DType]]:
    x, *_, kind, length, _ = arguments
    ending = (length,) if kind == "irfft" else (length // 2 + 1 if kind == "rfft" else length, 2)
    return [((*x.shape[:-1], *ending), x.dtype)]


def _by_numpy(*arguments: Any) -> tuple[np.ndarray]:
    *parts, kind, length, scale = arguments
    x = parts[0] if kind == "rfft" else parts[0] + 1j * parts[1]
    y = getattr(np.fft, kind)(x, length, norm="forward" if kind.startswith("i") else "backward") * scale
    return (y if kind == "irfft" else y[..., None].view(real_dtype(y.dtype)),)


def _as_extern(
    walker: Walker, equation: Equation, parts: Sequence[Strided], kind: str, length: int, scale: float
) -> list[Strided] | None:
    from numpy.fft import _pocketfft_umath as loops  # type: ignore[attr-defined]

    from tapegrad.backends.compiler.cpu.externs import fourier_lines

    builder, result, (*stack, width) = walker.builder, equation.results[0].type, parts[0].shape
    if has_unknown(*stack):
        return None
    last = stack.pop() if stack else 1
    lines = max(n for n in range(1, max(_MOST_LINES, min(last, _LEAST_SHARED // length)) + 1) if last % n == 0)
    shape, item = (*stack, last // lines, lines, width), (lines, *result.shape[len(parts[0].shape) - 1 :])
    ufunc = getattr(loops, f"rfft_n_{'odd' if length % 2 else 'even'}" if kind == "rfft" else kind)
    extern = Extern(
        getattr(fourier_lines, "emit_fft" if kind == "ifft" else f"emit_{kind}"),
        shape[:-2],
        (Type(item, result.dtype),),
        lines * length * (2 + math.log2(length)),
        (ufunc, scale),
        (Type((lines, width, 2), result.dtype),) if kind == "irfft" else (),
    )
    (made,) = builder.extern(extern, [builder.reshape(x, shape) for x in parts])
    return [builder.reshape(made, result.shape)]


_LINES = Routine("fourier_lines", _by_numpy, _types, native=_as_extern)
