"""Calls matrix products from eager code, with lengths and strides that are given at run time.

A handful of compilations then serves every shape. They run on our threads, with which BLAS's own would compete.
"""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple, Protocol

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.division import best_kept_axis, cycles, divide, is_columns
from tapegrad.backends.compiler.cpu.launch import Launch
from tapegrad.backends.compiler.cpu.llvm_text import Function, Pointer
from tapegrad.backends.compiler.cpu.matmul.blocking import emit_product
from tapegrad.backends.compiler.cpu.matmul.problem import Axis, Problem
from tapegrad.backends.compiler.cpu.matmul.register_tile import tile_width
from tapegrad.backends.compiler.cpu.native import address_of
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel
from tapegrad.backends.compiler.ir.lengths import as_length
from tapegrad.backends.compiler.ir.nodes import dense_strides

_AXES = 5  # two batch axes, then the rows, the columns and the terms


class Matrices(Protocol):
    """A view of the argument at `place`, or ones if that is None. Strides count elements; a length of 1 has 0."""

    @property
    def place(self) -> int | None: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def strides(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


class MatrixProduct(Protocol):
    """`a @ b + addend`, which has the shape `stack` and is returned in `shape`. The addend's rows are contiguous."""

    @property
    def a(self) -> Matrices: ...
    @property
    def b(self) -> Matrices: ...
    @property
    def addend(self) -> Matrices | None: ...
    @property
    def stack(self) -> Shape: ...
    @property
    def shape(self) -> Shape: ...


class Variant(NamedTuple):
    """All that is built into a compilation."""

    dtype: DType
    width: int
    has_one_row: bool
    is_b_transposed: bool  # whether the columns of B are contiguous, rather than its rows


def launch_product(product: MatrixProduct) -> Launch | None:
    """What computes the product from a kernel's arguments, or None for a layout too rare to compile for."""
    (rows, columns), terms, b_strides = product.stack[-2:], product.a.shape[-1], product.b.strides
    is_b_transposed = columns > 1 and b_strides[-1] != 1
    if len(product.stack) >= _AXES or (is_b_transposed and terms > 1 and b_strides[-2] != 1):
        return None
    target, dtype = host(), product.a.dtype
    kernel, feeds = _as_kernel(product)
    variant = Variant(dtype, int(tile_width(target, dtype, columns)), rows == 1, is_b_transposed)
    address, library = _compile(variant)

    work = as_length(cycles(kernel, target))
    tasks = [[(address, _words(part, product.addend is not None))] for part in _parts(kernel, work, variant.width)]
    return Launch([tasks], work, library, feeds, [(product.shape, dtype, tuple(range(len(product.shape))))])


def _as_kernel(product: MatrixProduct) -> tuple[Kernel, list[int]]:
    """A kernel with the accesses (A, B, C, D), and the arguments that fill its slots. The last slot is for C.

    The kernel is only divided among threads and never planned, so its buffers need no sizes.
    """
    a, b, d, shape, dtype = product.a, product.b, product.addend, product.stack, product.a.dtype
    feeds = [x.place for x in (a, b, d) if x is not None and x.place is not None]

    def access(matrices: Matrices, strides: Shape) -> Access:
        strides = (0,) * (len(shape) + 1 - len(strides)) + strides
        if matrices.place is None:
            return Access(Buffer(1, dtype, data=_one(dtype)), 0, strides)
        return Access(Buffer(0, dtype, feeds.index(matrices.place)), 0, strides)

    result = Access(Buffer(0, dtype, len(feeds)), 0, (*dense_strides(shape), 0), writes=True)
    accesses = [
        access(a, (*a.strides[:-1], 0, a.strides[-1])),
        access(b, (*b.strides[:-2], 0, b.strides[-1], b.strides[-2])),
        result,
        result if d is None else access(d, (*d.strides, 0)),
    ]
    return Kernel("matmul", (*shape, a.shape[-1]), (len(shape),), accesses), feeds


@functools.cache
def _one(dtype: DType) -> np.ndarray:
    return np.ones(1, dtype)


def _parts(kernel: Kernel, work: float, width: int) -> list[Kernel]:
    """A part for each thread that the work repays. Columns are handed out in whole panels."""
    threads = jobs.threads_for(work, kernel.points)
    # No other kernel shares the call, so threads have no rows to keep, and any B of several panels is worth cutting.
    axis = best_kept_axis(kernel, threads, width, large_b=4 * width * kernel.shape[-1]) if threads > 1 else None
    if axis is None:
        return [kernel]
    unit = width if is_columns(kernel, axis) else 1
    return divide(kernel, axis, int(min(threads, max(1, kernel.shape[axis] // unit))), unit)


def _words(part: Kernel, has_addend: bool) -> list[int]:
    """What `_emit` reads: the lengths; the strides, slot and byte offset of each access; and whether to add D."""
    missing = _AXES - len(part.shape)
    words = [*[1] * missing, *part.shape]
    for access in part.accesses:
        buffer = access.buffer
        assert buffer is not None
        words += [*[0] * missing, *access.strides]
        # The driver numbers the slots from 1, and its slot 0 is the address 0.
        if buffer.slot is None:
            words += [0, address_of(buffer.data)]
        else:
            words += [1 + buffer.slot, access.offset * buffer.dtype.itemsize]
    return [*words, has_addend]


def _emit(variant: Variant, function: Function, slots: Pointer, words: Pointer) -> None:
    """Writes the product that `_words` describes, and tells the generator what the variant has fixed."""
    unread = (words[i] for i in itertools.count())
    lengths, strides, pointers = list(itertools.islice(unread, _AXES)), [], []
    for _ in "ABCD":
        strides.append(list(itertools.islice(unread, _AXES)))
        pointers.append((slots[next(unread)] + next(unread)).pointer(variant.dtype))
    axes = [Axis(*numbers) for numbers in zip(lengths, *strides)]
    problem = Problem.of(axes, 1, pointers)._replace(adds_d=next(unread).ne(0))
    if variant.has_one_row:
        problem = problem.some_rows(0, 1)
    if variant.is_b_transposed:
        problem = problem.with_terms(problem.terms._replace(b=1))
    else:
        problem = problem._replace(columns=problem.columns._replace(b=1))
    emit_product(function, problem, variant.width)


@functools.cache
def _compile(variant: Variant) -> tuple[int, Library]:
    return jobs.compile_kernel(functools.partial(_emit, variant), host())
