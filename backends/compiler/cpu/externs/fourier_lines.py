"""Fourier transforms of a few lines at a time, by the C loops behind `numpy.fft`."""

from __future__ import annotations

import numpy as np

from tapegrad.backends.arrays.dtypes import complex_dtype
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.externs.numpy_loops import emit_ufunc
from tapegrad.backends.compiler.cpu.externs.stepping import WIDTH, in_blocks
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer


def _gather(function: Function, re: Item, im: Item, pairs: Item) -> None:
    """Puts the parts side by side. If the lines are columns, it crosses them first, as they lie in memory."""
    lines, length = re.shape

    def copy(line: Index, start: Index, lanes: int) -> None:
        a, b = (x.load(line, start, lanes=lanes) for x in (re, im))
        if lanes == 1:
            pairs.store(a, line, start, 0)
            pairs.store(b, line, start, 1)
        else:
            pairs.at(line, start).store(a.shuffle([i + lanes * part for i in range(lanes) for part in (0, 1)], b))

    def copy_across(start: Index, lanes: int) -> None:
        for line in function.range(0, lines):
            copy(line, start, lanes)

    if abs(re.strides[0]) < abs(re.strides[1]):
        return in_blocks(function, length, WIDTH, copy_across)
    for line in function.range(0, lines):
        in_blocks(function, length, WIDTH, lambda start, lanes, line=line: copy(line, start, lanes))  # type: ignore[misc]
    return None


def _as_complex(pairs: Item) -> Item:
    start = Pointer(pairs.start.function, complex_dtype(pairs.dtype), pairs.start.name)
    return Item(start, pairs.shape[:2], (pairs.shape[1], 1))


def _run(function: Function, ufunc: np.ufunc, scale: float, source: Item, target: Item) -> None:
    factor = function.stack(np.finfo(source.dtype).dtype, 1)
    factor[0] = scale
    emit_ufunc(function, source, Item(factor, source.shape[:1], (0,)), target, ufunc)


def emit_fft(function: Function, re: Item, im: Item, result: Item, ufunc: np.ufunc, scale: float) -> None:
    _gather(function, re, im, result)
    _run(function, ufunc, scale, _as_complex(result), _as_complex(result))


def emit_rfft(function: Function, x: Item, result: Item, ufunc: np.ufunc, scale: float) -> None:
    _run(function, ufunc, scale, x, _as_complex(result))


def emit_irfft(function: Function, re: Item, im: Item, result: Item, work: Item, ufunc: np.ufunc, scale: float) -> None:
    _gather(function, re, im, work)
    _run(function, ufunc, scale, _as_complex(work), result)
