"""Running totals for eager code, with lengths and strides that are given at run time.

Each line is summed in order, so the results are NumPy's to the bit. The speed comes from running several side by side.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.llvm_text import Function, Pointer, Value
from tapegrad.backends.compiler.cpu.target import Library, host

# What is carried into a line; and from the carry and one element of each operand, the result and the next carry.
_STEPS: dict[str, tuple[float, Callable[..., tuple[Value, Value]]]] = {
    "cumsum": (-0.0, lambda carry, x: (total := carry + x, total)),
    "cumprod": (1, lambda carry, x: (total := carry * x, total)),
    "horner": (-0.0, lambda carry, term, factor: (total := carry + term, total * factor)),
}
_ABREAST = 4  # scalars or vectors, which hide the latency of each other's steps
_CYCLES = 1.5  # for an element


def scan(name: str, axis: int, *operands: np.ndarray) -> np.ndarray:
    """The primitive of that name, for arrays of one shape and dtype."""
    shape, dtype = operands[0].shape, operands[0].dtype
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    result = np.empty(shape, dtype)
    if operands[0].strides[axis] < 0:  # the caller has reversed the axis, and will turn the result round again
        result = result[(*[slice(None)] * axis, slice(None, None, -1))]
    arrays = [x.reshape(outer, shape[axis], inner) for x in (result, *operands)]
    _prepare(name, dtype, arrays[0].shape, *[x.strides for x in arrays])(tuple(arrays))
    return result


@functools.lru_cache(maxsize=1024)
def _prepare(name: str, dtype: DType, shape: Shape, *strides: Shape) -> Callable[[tuple[Any, ...]], object]:
    outer, along, inner = zip(shape, *strides)
    blocks, across = (inner, outer) if inner[0] < min(_ABREAST, outer[0]) else (outer, inner)
    lanes = host().lanes(dtype)
    if across[0] < lanes or set(across[1:]) != {dtype.itemsize}:
        lanes = 1
    address, library = _compile(name, dtype, lanes, len(strides))

    axes, work = [blocks, across, along], _CYCLES * math.prod(shape)
    split = int(across[0] // (_ABREAST * lanes) > blocks[0])
    length, *steps = axes[split]
    threads = jobs.threads_for(work, length // lanes if split else length)
    parts = []
    for start, stop in itertools.pairwise([length * i // threads for i in range(threads + 1)]):
        part = [*axes[:split], [stop - start, *steps], *axes[split + 1 :], [start * step for step in steps]]
        parts.append((address, list(itertools.chain(*part))))
    return jobs.load_kernel(parts, len(strides), work, library)


@functools.cache
def _compile(name: str, dtype: DType, lanes: int, arrays: int) -> tuple[int, Library]:
    return jobs.compile_kernel(functools.partial(_emit, name, dtype, lanes, arrays), host())


def _emit(name: str, dtype: DType, lanes: int, arrays: int, function: Function, slots: Pointer, words: Pointer) -> None:
    """For blocks of lines, the lines in one and the elements in those, the words are a count and each array's stride.

    Each array's offset follows. All are in bytes, and the result is the first array.
    """
    blocks, across, along = ([words[(1 + arrays) * axis + i] for i in range(1 + arrays)] for axis in range(3))
    starts = [slots[1 + i] + words[3 * (1 + arrays) + i] for i in range(arrays)]
    first, step = _STEPS[name]

    def moved(addresses: list[Value], axis: list[Value], places: Value) -> list[Value]:
        return [address + stride * places for address, stride in zip(addresses, axis[1:])]

    def group(block: Value, i: Value) -> None:
        # Lines past the end repeat the last ones, which then get the same values twice.
        places = [((i * _ABREAST + k) * lanes).intrinsic("smin", across[0] - lanes) for k in range(_ABREAST)]
        lines = [moved(moved(starts, blocks, block), across, place) for place in places]

        def advance(place: Value, *carries: Value) -> list[Value]:
            cells = [[x.pointer(dtype) for x in moved(line, along, place)] for line in lines]
            stepped = [step(carry, *(x.load(lanes) for x in each[1:])) for carry, each in zip(carries, cells)]
            for each, (result, _) in zip(cells, stepped):
                each[0].store(result)
            return [carry for _, carry in stepped]

        function.loop(along[0], advance, [function.constant(first, dtype, lanes)] * _ABREAST)

    groups = (across[0] - 1) / (_ABREAST * lanes) + 1
    function.loop(blocks[0], lambda block: function.loop(groups, functools.partial(group, block)))
