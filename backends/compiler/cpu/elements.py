"""The elements of tiny arrays, as the code that is being written has them: in scalars, in vectors or in memory.

Such an array is a NumPy array of `Element` objects. So a transpose, a slice or a copy only moves Python objects about,
and costs nothing when the code runs.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu.llvm_text import Function, Pointer, Value


@dataclass(eq=False, slots=True)
class Element:
    """A known `number`, or lane `place` of a value, or what lies `place` bytes beyond a pointer."""

    dtype: DType
    number: Any = None
    home: Value | Pointer | None = None
    place: int = 0

    @property
    def is_known(self) -> bool:
        return self.home is None

    @property
    def is_a_lane(self) -> bool:
        return isinstance(self.home, Value) and self.home.lanes > 1


Group = tuple[Element, ...]


def as_array(elements: Sequence[Element], shape: Shape) -> np.ndarray:
    return np.fromiter(elements, object, len(elements)).reshape(shape)


@functools.lru_cache(maxsize=256)
def groupings(shape: Shape, lanes: int) -> list[list[list[int]]]:
    """The ways to share an array's positions out among vectors. There is one for each axis, and the best comes first.

    A vector runs along that axis, but the short ends of all the lines are put together.
    """
    shape = tuple([length for length in shape if length > 1]) or (1,)
    ways: list[tuple[bool, int, int, list[list[int]]]] = []
    for axis in reversed(range(len(shape))):
        lines = np.moveaxis(np.arange(math.prod(shape)).reshape(shape), axis, -1).reshape(-1, shape[axis]).tolist()
        pieces = [line[i : i + lanes] for line in lines for i in range(0, len(line), lanes)]
        whole = [piece for piece in pieces if len(piece) >= min(3, lanes)]
        ends = [i for piece in pieces if len(piece) < min(3, lanes) for i in piece]
        runs = [*whole, *(ends[i : i + lanes] for i in range(0, len(ends), lanes))]
        if whole or not ways:
            ways.append((not whole, len(runs), -axis, runs))
    return [runs for *_, runs in sorted(ways)]


def _width(count: int) -> int:
    return 1 << (count - 1).bit_length()


class Elements:
    """The elements that one function has. Its vectors have at most as many lanes as a register has of `unit`."""

    def __init__(self, function: Function, unit: DType) -> None:
        self.function, self.lanes = function, function.target.lanes(unit)
        self._constants: dict[tuple[DType, bytes], Element] = {}
        self._known: dict[Hashable, Any] = {}  # all that has been computed on the way to the code being written

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """For code that may not run, such as a side of a branch. Later code cannot use what it computes."""
        count = len(self._known)
        yield
        while len(self._known) > count:
            self._known.popitem()

    # Where elements come from

    def constant(self, number: Any, dtype: DType) -> Element:
        number = dtype.type(number)
        return self._constants.setdefault((dtype, number.tobytes()), Element(dtype, number))

    def in_memory(self, base: Pointer, offset: int, dtype: DType) -> Element:
        """An element that lies in memory. It is loaded when it is used, so the memory must not change in between."""
        return self._known.setdefault((base, offset, dtype), Element(dtype, home=base, place=offset))

    def pointer(self, base: Pointer, offset: int, dtype: DType) -> Pointer:
        return Pointer(self.function, dtype, (base + offset).name)

    def moved(self, base: Pointer, count: Element, nbytes: int) -> Pointer:
        """A pointer to bytes, moved on by `count` times `nbytes`."""
        if (base, count, nbytes) not in self._known:
            self._known[base, count, nbytes] = base + self.scalar(count) * nbytes
        return self._known[base, count, nbytes]

    # Elements as values

    def scalar(self, x: Element) -> Value:
        if x.home is None:
            return self.function.constant(x.number, x.dtype)
        if isinstance(x.home, Value) and x.home.lanes == 1:
            return x.home
        if x not in self._known:
            if isinstance(x.home, Value):
                self._known[x] = x.home.shuffle([x.place])
            else:
                self._known[x] = self.pointer(x.home, x.place, x.dtype).load()
        return self._known[x]

    def vector(self, group: Group) -> Value:
        """The elements in its first lanes. Their number is rounded up to a power of two."""
        if group not in self._known:
            self._known[group] = self._gathered(group)
        return self._known[group]

    def _gathered(self, group: Group) -> Value:
        first, lanes = group[0], _width(len(group))
        padded = [*group, *[group[-1]] * (lanes - len(group))]
        if _is_in_order(group):
            if isinstance(first.home, Pointer):
                return self.pointer(first.home, first.place, first.dtype).load(lanes, len(group))
            if isinstance(first.home, Value) and first.home.lanes == lanes and not first.place:
                return first.home
        if len(set(group)) == 1 and (first in self._known or not first.is_a_lane):
            return self.scalar(first).splat(lanes)
        result = self.function.vector([x.number if x.is_known else 0 for x in padded], first.dtype)
        for source in dict.fromkeys(x.home for x in group if x.is_a_lane):
            assert isinstance(source, Value)
            picked = source.shuffle([x.place if x.home is source else 0 for x in padded])
            if result.name.startswith("%") or any(x.is_known for x in group):
                picked = result.shuffle([i + lanes * (x.home is source) for i, x in enumerate(padded)], picked)
            result = picked
        for lane, x in enumerate(group):
            if not x.is_known and not x.is_a_lane:
                result = result.with_lane(lane, self.scalar(x))
        return result

    def gathering_cost(self, group: Group) -> int:
        """About how many instructions `vector` would take."""
        homes = {x.home for x in group} - {None}
        if group in self._known or not homes or _is_in_order(group):
            return 0
        if len(set(group)) == 1:
            return int(not isinstance(group[0].home, Pointer))
        return len({x.home if x.is_a_lane else x for x in group if not x.is_known})

    def to_values(self, array: np.ndarray) -> list[Value]:
        """Each element as a scalar, and then again in vectors. LLVM drops whichever form turns out not to be used."""
        flat = array.ravel().tolist()
        groups = [tuple([flat[i] for i in run]) for run in groupings(array.shape, self.lanes)[0] if len(run) > 2]
        return [*map(self.scalar, flat), *map(self.vector, groups)]

    def from_values(self, values: Iterator[Value], shape: Shape) -> np.ndarray:
        """The inverse of `to_values`. It takes as many values as it needs."""
        scalars = [next(values) for _ in range(math.prod(shape))]
        flat = [Element(x.dtype, home=x) for x in scalars]
        for run in groupings(shape, self.lanes)[0]:
            if len(run) > 2:
                vector = next(values)
                for lane, i in enumerate(run):
                    flat[i] = Element(vector.dtype, home=vector, place=lane)
                    self._known[flat[i]] = scalars[i]
        return as_array(flat, shape)

    def loaded(self, base: Pointer, offsets: np.ndarray, dtype: DType) -> np.ndarray:
        """The elements at these byte offsets as they are now, for memory that may change."""
        cells = {offset: Element(dtype, home=base, place=offset) for offset in offsets.ravel().tolist()}
        shape = offsets.shape if len(cells) == offsets.size else (len(cells),)
        values = self.to_values(as_array(list(cells.values()), shape))
        found = dict(zip(cells, self.from_values(iter(values), shape).flat))
        return as_array([found[offset] for offset in offsets.flat], offsets.shape)

    def store(self, base: Pointer, cells: dict[int, Element]) -> None:
        """Writes an element at each byte offset. Neighbours that are at hand in a vector go together."""
        left = dict(sorted(cells.items()))
        while left:
            offset, first = next(iter(left.items()))
            size = first.dtype.itemsize
            group = tuple(
                map(
                    left.__getitem__,
                    itertools.takewhile(left.__contains__, range(offset, offset + self.lanes * size, size)),
                )
            )
            group = group[: _width(len(group) + 1) // 2]
            while len(group) > 1 and self.gathering_cost(group) >= min(len(group), 3):
                group = group[: len(group) // 2]
            self.pointer(base, offset, first.dtype).store(self.vector(group) if len(group) > 1 else self.scalar(first))
            for i in range(len(group)):
                del left[offset + i * size]


def _is_in_order(group: Group) -> bool:
    """Whether they follow one another in one vector, or in memory."""
    first = group[0]
    step = first.dtype.itemsize if isinstance(first.home, Pointer) else 1
    return all(x.home is first.home and x.place == first.place + i * step for i, x in enumerate(group))
