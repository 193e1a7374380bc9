"""Running totals. In a program their lengths and strides are known, and eager code gives them at run time.

A line is the elements that share one running total. Each line is summed in order, so the results are NumPy's to the
bit. The speed comes from running several lines side by side.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.division import shares
from tapegrad.backends.compiler.cpu.externs.items import Item
from tapegrad.backends.compiler.cpu.externs.stepping import in_blocks
from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.sizes import known_or, smaller
from tapegrad.backends.compiler.cpu.target import Library, Target, host
from tapegrad.backends.compiler.ir.externs import Extern
from tapegrad.backends.compiler.ir.graph import Type
from tapegrad.backends.compiler.ir.lengths import has_unknown

# For each primitive, the carry that a line starts with, and a step. The step takes the carry and one element of each
# operand, and gives an element of the result and the next carry. Adding to -0.0 keeps even the sign of a zero.
_STEPS: dict[str, tuple[float, Callable[..., tuple[Value, Value]]]] = {
    "cumsum": (-0.0, lambda carry, x: (total := carry + x, total)),
    "cumprod": (1, lambda carry, x: (total := carry * x, total)),
    "horner": (-0.0, lambda carry, term, factor: (total := carry + term, total * factor)),
}
_ABREAST = 4  # So many scalars or vectors advance together, and hide the latency of each other's steps.
_WIDE = 64  # lines that are neighbours in memory
_CYCLES = 1.5  # for an element


def scan(name: str, axis: int, *operands: np.ndarray) -> np.ndarray:
    """Runs "cumsum", "cumprod" or "horner" along an axis of operands that have one shape and dtype."""
    shape, dtype = operands[0].shape, operands[0].dtype
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    result = np.empty(shape, dtype)
    if operands[0].strides[axis] < 0:  # The caller has reversed the axis, and will reverse the result too.
        result = result[(*[slice(None)] * axis, slice(None, None, -1))]
    arrays = [x.reshape(outer, shape[axis], inner) for x in (result, *operands)]
    _prepare(name, dtype, arrays[0].shape, *[x.strides for x in arrays])(tuple(arrays))
    return result


def as_extern(name: str, shape: Shape, axis: int, dtype: DType) -> Extern:
    """A running total as an extern, whose items are of shape (outer, along, inner). Threads may share out its stack."""
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    if has_unknown(*shape):
        item = Type((outer, shape[axis], inner), dtype)
        return Extern(_EMITTERS[name], (1,), (item,), 2 * item.size, (), (Type((1,), dtype),), takes_lengths=True)
    count = outer if inner >= _ABREAST else math.gcd(outer, 8) if outer >= 16 * _ABREAST else 1
    item = Type((outer // count, shape[axis], inner), dtype)
    return Extern(_EMITTERS[name], (count,), (item,), _CYCLES * item.size, workspace=(Type((inner,), dtype),))


def _emitter(name: str) -> Callable[..., None]:
    def emit(function: Function, *items: Item) -> None:
        *operands, result, carries = items
        if carries.shape[0] >= _WIDE and all(x.strides[2] == 1 for x in operands):
            _emit_rows(function, name, operands, result, carries)
            return
        arrays, dtype = [result, *operands], result.dtype
        strides = [tuple([stride * dtype.itemsize for stride in x.strides]) for x in arrays]
        axes, lanes = _arrange(function.target, dtype, result.shape, strides)
        _emit_lines(function, name, dtype, lanes, [x.start.address() for x in arrays], *axes)

    emit.__name__ = name
    return emit


def _emit_rows(function: Function, name: str, operands: list[Item], result: Item, carries: Item) -> None:
    """Advances all the lines of a wide array together, with their carries in memory, and so reads it in order."""
    (first, step), (outer, along, inner), lanes = _STEPS[name], result.shape, function.target.lanes(result.dtype)

    def start(column: Index, width: int) -> None:
        carries.store(function.constant(first, result.dtype, width), column)

    def advance(block: Index, row: Index, column: Index, width: int) -> None:
        elements = [x.load(block, row, column, lanes=width) for x in operands]
        total, carry = step(carries.load(column, lanes=width), *elements)
        result.store(total, block, row, column)
        carries.store(carry, column)

    for block in function.range(0, outer):
        in_blocks(function, inner, lanes, start)
        for row in function.range(0, along):
            in_blocks(function, inner, lanes, functools.partial(advance, block, row))


_EMITTERS = {name: _emitter(name) for name in _STEPS}


def _arrange(target: Target, dtype: DType, shape: Shape, strides: Sequence[Shape]) -> tuple[list[Shape], int]:
    """The axes `blocks`, `across` and `along`, and the number of lanes.

    An axis is described by its length and each array's stride. Lines run `along` one, those that advance together lie
    `across` another, and the third counts `blocks` of them. Vectors are used if lines are neighbours in every array.
    """
    outer, along, inner = zip(shape, *strides)
    blocks, across = (
        (inner, outer) if known_or(inner[0], _ABREAST) < min(_ABREAST, known_or(outer[0], _ABREAST)) else (outer, inner)
    )
    has_vectors = known_or(across[0], 0) >= target.lanes(dtype) and set(across[1:]) == {dtype.itemsize}
    return [blocks, across, along], target.lanes(dtype) if has_vectors else 1


@functools.lru_cache(maxsize=1024)
def _prepare(name: str, dtype: DType, shape: Shape, *strides: Shape) -> Callable[[tuple[Any, ...]], object]:
    """A function of the result and the operands, all of the shape (outer, along, inner) and with these strides."""
    axes, lanes = _arrange(host(), dtype, shape, strides)
    address, library = _compile(name, dtype, lanes, len(strides))

    (blocks, across, _), work = axes, _CYCLES * math.prod(shape)
    # Threads divide the blocks (axis 0), or the lines of each (axis 1) if those make more pieces.
    split = int(across[0] // (_ABREAST * lanes) > blocks[0])
    length, *steps = axes[split]
    threads = jobs.threads_for(work, length // lanes if split else length)
    parts = []
    for start, stop in shares(length, threads):
        part = [*axes[:split], [stop - start, *steps], *axes[split + 1 :], [start * step for step in steps]]
        parts.append((address, list(itertools.chain(*part))))
    return jobs.load_kernel(parts, len(strides), work, library)


@functools.cache
def _compile(name: str, dtype: DType, lanes: int, arrays: int) -> tuple[int, Library]:
    return jobs.compile_kernel(functools.partial(_emit, name, dtype, lanes, arrays), host())


def _emit(name: str, dtype: DType, lanes: int, arrays: int, function: Function, slots: Pointer, words: Pointer) -> None:
    """The words are the three axes of `_arrange`, and then the offset at which this thread starts in each array.

    Strides and offsets are in bytes, and the result is the first array.
    """
    axes = [[words[(1 + arrays) * axis + i] for i in range(1 + arrays)] for axis in range(3)]
    starts = [slots[1 + i] + words[3 * (1 + arrays) + i] for i in range(arrays)]
    _emit_lines(function, name, dtype, lanes, starts, *axes)


def _emit_lines(
    function: Function, name: str, dtype: DType, lanes: int, starts: list[Value], *axes: Sequence[Index]
) -> None:
    (first, step), (blocks, across, along) = _STEPS[name], axes
    abreast = min(_ABREAST, -(-known_or(across[0], _ABREAST * lanes) // lanes))

    def moved(addresses: list[Value], axis: Sequence[Index], places: Index) -> list[Value]:
        return [address + stride * places for address, stride in zip(addresses, axis[1:])]

    def scan_group(block: Index, line: Index) -> None:
        # Lines past the end repeat the last ones, which then get the same values twice.
        places = [smaller(line + k * lanes, across[0] - lanes) for k in range(abreast)]
        lines = [moved(moved(starts, blocks, block), across, place) for place in places]

        def advance(place: Value, *carries: Value) -> list[Value]:
            cells = [[x.pointer(dtype) for x in moved(start, along, place)] for start in lines]
            stepped = [step(carry, *(x.load(lanes) for x in each[1:])) for carry, each in zip(carries, cells)]
            for each, (result, _) in zip(cells, stepped):
                each[0].store(result)
            return [carry for _, carry in stepped]

        function.loop(along[0], advance, [function.constant(first, dtype, lanes)] * abreast)

    for block in function.range(0, blocks[0]):
        for line in function.range(0, across[0], _ABREAST * lanes):
            scan_group(block, line)
