"""Arithmetic on tiny arrays, one element at a time, as the code for it is written.

An array is a NumPy array of `Element` objects. So a transpose, a slice or a copy only moves Python objects about, and
costs nothing when the code runs. Work on constants is done now, and equal work is done once. What is left of an op is
done in vectors where the operands are cheap to bring together, and in scalars elsewhere.
"""

from __future__ import annotations

import contextlib
import functools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.arrays.namespace import COMPARISONS, ONE_LANE_AT_A_TIME
from tapegrad.backends.compiler.cpu.llvm_text import Function, Pointer, Value
from tapegrad.backends.compiler.cpu.maths import FUNCTIONS
from tapegrad.backends.compiler.cpu.operators import OPERATIONS

_FOLDED = {"add", "subtract", "multiply", "negative", "bitwise_and", "bitwise_or", "invert", *COMPARISONS}
# How many plain instructions an op is worth. It decides whether gathering its operands into vectors pays.
_WEIGHTS = {**dict.fromkeys(FUNCTIONS, 20), "divide": 2, "sqrt": 3}
_MOST_INLINED = 48  # functions such as exp of a single number. Any more share one copy, which compiles faster.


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


Group = tuple[Element, ...]


def as_array(elements: Sequence[Element], shape: Shape) -> np.ndarray:
    return np.fromiter(elements, object, len(elements)).reshape(shape)


@functools.lru_cache(maxsize=256)
def _runs(size: int, row: int, lanes: int) -> list[Sequence[int]]:
    """The positions in an array that share a vector. The short ends of its rows are put together."""
    pieces = [range(i, min(i + lanes, end)) for end in range(row, size + 1, row) for i in range(end - row, end, lanes)]
    least = min(3, lanes)
    ends = [i for piece in pieces if len(piece) < least for i in piece]
    return [*(x for x in pieces if len(x) >= least), *(ends[i : i + lanes] for i in range(0, len(ends), lanes))]


def _width(count: int) -> int:
    return 1 << (count - 1).bit_length()


class Elements:
    """Writes such arithmetic into one function. Its vectors have at most as many lanes as a register has of `unit`."""

    def __init__(self, function: Function, unit: DType) -> None:
        self.function, self._lanes = function, function.target.lanes(unit)
        self._constants: dict[tuple[DType, bytes], Element] = {}
        self._known: dict[Hashable, Any] = {}  # all that has been computed on the way to the code being written
        self._inlined = 0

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
        """It is loaded when it is used, so the memory must not change in between."""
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
        if x.is_known:
            return self.function.constant(x.number, x.dtype)
        if isinstance(x.home, Value) and x.home.lanes == 1:
            return x.home
        if x not in self._known:
            is_loaded = isinstance(x.home, Value)
            self._known[x] = x.home.shuffle([x.place]) if is_loaded else self.pointer(x.home, x.place, x.dtype).load()  # type: ignore[union-attr, arg-type]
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
        if len(set(group)) == 1 and (first in self._known or not _is_a_lane(first)):
            return self.scalar(first).splat(lanes)
        result = self.function.vector([x.number if x.is_known else 0 for x in padded], first.dtype)
        for source in dict.fromkeys(x.home for x in group if _is_a_lane(x)):
            assert isinstance(source, Value)
            picked = source.shuffle([x.place if x.home is source else 0 for x in padded])
            if result.name.startswith("%") or any(x.is_known for x in group):
                picked = result.shuffle([i + lanes * (x.home is source) for i, x in enumerate(padded)], picked)
            result = picked
        for lane, x in enumerate(group):
            if not x.is_known and not _is_a_lane(x):
                result = result.with_lane(lane, self.scalar(x))
        return result

    def _gathering_cost(self, group: Group) -> int:
        """About how many instructions `vector` would take."""
        homes = {x.home for x in group} - {None}
        if group in self._known or not homes or _is_in_order(group):
            return 0
        if len(set(group)) == 1:
            return int(not isinstance(group[0].home, Pointer))
        return len({x.home if _is_a_lane(x) else x for x in group if not x.is_known})

    def _groups(self, shape: Shape) -> list[Sequence[int]]:
        return _runs(int(np.prod(shape)), next((n for n in reversed(shape) if n > 1), 1), self._lanes)

    def to_values(self, array: np.ndarray) -> list[Value]:
        """Each element as a scalar, and then again in vectors. LLVM drops whichever form turns out not to be used."""
        flat = array.ravel().tolist()
        groups = [tuple([flat[i] for i in run]) for run in self._groups(array.shape) if len(run) > 2]
        return [*map(self.scalar, flat), *map(self.vector, groups)]

    def from_values(self, values: Iterator[Value], shape: Shape) -> np.ndarray:
        """The inverse of `to_values`. It takes as many values as it needs."""
        scalars = [next(values) for _ in range(int(np.prod(shape)))]
        flat = [Element(x.dtype, home=x) for x in scalars]
        for run in self._groups(shape):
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
            count, size = self._lanes, first.dtype.itemsize
            while count > 1:
                group = tuple([left.get(offset + i * size) for i in range(count)])
                if all(group) and self._gathering_cost(group) < min(count, 3):  # type: ignore[arg-type]
                    break
                count //= 2
            group = tuple([left.pop(offset + i * size) for i in range(count)])
            self.pointer(base, offset, first.dtype).store(self.vector(group) if count > 1 else self.scalar(first))  # type: ignore[arg-type]

    # Arithmetic

    def map(self, op: str, dtype: DType, *operands: np.ndarray, drops_zeros: bool = True) -> np.ndarray:
        """An elementwise op on arrays of one shape. If it `drops_zeros`, then x + 0 is x, even where x is -0."""
        shape = operands[0].shape
        tasks = list(zip(*(x.ravel().tolist() for x in operands)))
        results = {
            task: self._known.get((op, dtype, task)) or self._simplified(op, dtype, task, drops_zeros) for task in tasks
        }
        unclaimed = dict.fromkeys(task for task, result in results.items() if result is None)
        weight = 0 if op in ONE_LANE_AT_A_TIME and dtype.itemsize == 8 else _WEIGHTS.get(op, 1)
        if weight > 3 and len(unclaimed) < len(tasks):  # Fill each vector, though the lanes then lose their places.
            tasks, shape = list(unclaimed), (len(unclaimed),)
        batches = [
            batch
            for run in (self._groups(shape) if unclaimed else ())
            if (batch := [tasks[i] for i in run if unclaimed.pop(tasks[i], False) is None])
        ]
        uses = Counter(group for batch in batches for group in zip(*batch))
        for batch in batches:
            groups = list(zip(*batch))
            saving = (len(batch) - 1) * weight - (len(batch) == 2 and not all(map(_is_a_lane, batch[0])))
            if saving > 0 and saving > sum(self._gathering_cost(group) / uses[group] for group in set(groups)):
                vector = self._compute(op, dtype, [self.vector(group) for group in groups])
                made = [Element(dtype, home=vector, place=lane) for lane in range(len(batch))]
            else:
                made = [self._alone(op, dtype, task, weight > 3) for task in batch]
            for task, result in zip(batch, made):
                results[task] = self._known[op, dtype, task] = result
        return as_array([results[task] for task in zip(*(x.flat for x in operands))], operands[0].shape)  # type: ignore[misc]

    def _alone(self, op: str, dtype: DType, task: Group, is_function: bool) -> Element:
        """A function of scalars would be a call, around which no value stays in a register. One of vectors is not."""
        self._inlined += is_function
        lanes = 2 if is_function and self._inlined <= _MOST_INLINED else 1
        value = self._compute(op, dtype, [self.scalar(x).splat(lanes) for x in task])
        return Element(dtype, home=value.shuffle([0]) if lanes > 1 else value)

    def _compute(self, op: str, dtype: DType, values: list[Value]) -> Value:
        if op == "cast":
            return values[0].astype(dtype)
        return Value.fma(*values) if op == "fma" else OPERATIONS[op](*values)

    def _simplified(self, op: str, dtype: DType, task: Group, drops_zeros: bool) -> Element | None:
        """The result, if it needs no code. NaN and infinity rule out x·0 and x - x."""
        first, last = task[0], task[-1]
        if op == "where":
            return last if task[1] is last else None if not first.is_known else task[1] if first.number else last
        if not (first.is_known or last.is_known):
            return None
        if first.is_known and last.is_known and (op in _FOLDED or (op == "cast" and first.dtype.kind != "f")):
            numbers = [x.number for x in task]
            with np.errstate(all="ignore"):
                return self.constant(numbers[0].astype(dtype) if op == "cast" else getattr(np, op)(*numbers), dtype)
        known, other = (first, last) if first.is_known else (last, first)
        if op in ("multiply", "divide") and known.number == 1 and (op == "multiply" or known is last):
            return other
        if op == "add" and known.number == 0 and (drops_zeros or dtype.kind != "f"):
            return other
        if op in ("bitwise_and", "bitwise_or") and dtype.kind == "b":
            return known if bool(known.number) == (op == "bitwise_or") else other
        return None


def _is_a_lane(x: Element) -> bool:
    return isinstance(x.home, Value) and x.home.lanes > 1


def _is_in_order(group: Group) -> bool:
    """Whether they follow one another in one vector, or in memory."""
    first = group[0]
    step = first.dtype.itemsize if isinstance(first.home, Pointer) else 1
    return all(x.home is first.home and x.place == first.place + i * step for i, x in enumerate(group))
