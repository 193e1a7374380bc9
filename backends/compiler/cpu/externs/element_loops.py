"""Loops over float64 elements that are called as the loops of NumPy's ufuncs are: SciPy's, and those compiled here."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Sequence

import numpy as np

from tapegrad.backends.arrays.dtypes import FLOAT64, INT64
from tapegrad.backends.compiler.cpu.externs.items import Item, as_vector
from tapegrad.backends.compiler.cpu.externs.numpy_loops import call_loop
from tapegrad.backends.compiler.cpu.llvm_text import Function, Module, Pointer, Value
from tapegrad.backends.compiler.cpu.maths.jets import Jet
from tapegrad.backends.compiler.cpu.maths.series_kernels import KERNELS
from tapegrad.backends.compiler.cpu.target import host
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.graph import Type
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.ir.nodes import Strided
from tapegrad.backends.compiler.lowering.builder import Builder

_CYCLES = 200  # for one element
_LEAST_SHARED = 2048  # elements. A program this long releases the GIL, which SciPy's loops take to report an error
_MANY_DIVISORS = 240
_VECTORS = 2  # at a time, since each step of one waits for a division
_BETWEEN_SIGNALS = 1 << 16  # elements
_LOOP = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class CompiledLoop:
    """One of the `series_kernels`, differentiated by each operand as often as `orders` says."""

    def __init__(self, kernel: str, orders: tuple[int, ...]) -> None:
        module = Module(host())
        name = module.define(functools.partial(_emit_loop, kernel, orders), INT64, INT64, INT64, None)
        self._library = module.load()
        self.address = self._library.address(name)
        self._loop = _LOOP(self.address)

    def __call__(self, *operands: np.ndarray) -> np.ndarray:
        result = np.empty(np.broadcast(*operands).shape)
        rows = [np.ravel(x if x.size in (1, result.size) else np.broadcast_to(x, result.shape)) for x in operands]
        rows.append(result.reshape(-1))
        words, steps = ctypes.c_int64 * len(rows), [x.itemsize * (x.size > 1) for x in rows]
        for start in range(0, result.size, _BETWEEN_SIGNALS):
            count = ctypes.c_int64(min(_BETWEEN_SIGNALS, result.size - start))
            addresses = [x.ctypes.data + start * step for x, step in zip(rows, steps)]
            self._loop(words(*addresses), ctypes.byref(count), words(*steps), None)
        return result


compiled = functools.cache(CompiledLoop)
"""Programs hold the address of a loop, so it is never freed. There is one for each derivative that has been taken."""


def _emit_loop(
    kernel: str, orders: tuple[int, ...], function: Function, starts: Pointer, count: Pointer, steps: Pointer, _: Value
) -> None:
    """The lanes past the end repeat the last element."""
    lanes, length = _VECTORS * function.target.lanes(FLOAT64), count[0]

    def cells(array: int, places: Sequence[Value]) -> list[Pointer]:
        start, step = starts[array], steps[array]
        return [(start + place * step).pointer(FLOAT64) for place in places]

    for first in function.range(0, length, lanes):
        places = [(length > first + lane).select(first + lane, length - 1) for lane in range(lanes)]
        operands = [as_vector([cell[0] for cell in cells(array, places)]) for array in range(len(orders))]
        result = KERNELS[kernel](*Jet.variables(orders, operands))
        for lane, cell in enumerate(cells(len(orders), places)):
            cell.store(result.shuffle([lane]))


def emit_elements(function: Function, *arguments: Item | tuple[int, int]) -> None:
    """The arguments are the operands, the result, and the loop's address with its last argument."""
    *arrays, loop = arguments
    call_loop(function, loop, arrays)  # type: ignore[arg-type]


def lower_loop(builder: Builder, loop: tuple[int, int], operands: Sequence[Strided]) -> Strided:
    """The result of a loop on operands of one shape. They are cut into equal pieces, for threads to share."""
    shape, size = operands[0].shape, operands[0].size
    if not size:
        return builder.full(shape, 0, FLOAT64)
    pieces = 1 if has_unknown(size) or size < _LEAST_SHARED else math.gcd(size, _MANY_DIVISORS)
    piece = Type((size // pieces,), FLOAT64)
    extern = Extern(emit_elements, (pieces,), (piece,), _CYCLES * piece.size, (loop,), takes_lengths=True)
    (result,) = builder.extern(extern, [builder.reshape(x, (pieces, *piece.shape)) for x in operands])
    return builder.reshape(result, shape)
