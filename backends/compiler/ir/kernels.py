"""Kernels: loops over buffers, as every target receives them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, DType, Shape
from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.ir.nodes import CONTROL, Passes, span

_ITEM_BYTES = 400  # of the Python objects for one step or access


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory for `size` elements: the caller's array number `slot`, constant `data`, or else a temporary."""

    size: int
    dtype: DType
    slot: int | None = None
    data: Any = None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_temporary(self) -> bool:
        return self.slot is None and self.data is None


class Access(NamedTuple):
    """At point i of a kernel's loops, element `offset + i · strides` of a buffer.

    With no buffer, it is that number itself. A `scattered` access adds an offset computed at run time.
    """

    buffer: Buffer | None
    offset: int
    strides: Shape
    writes: bool = False
    scattered: bool = False

    @property
    def storage(self) -> Buffer | int | None:
        """What identifies the memory. A result shares the slot of the input that it replaces."""
        return self.buffer if self.buffer is None or self.buffer.slot is None else self.buffer.slot


class Step(NamedTuple):
    """One line of a kernel's body. `operands` are the positions of earlier steps.

    | op | operands | detail |
    | --- | --- | --- |
    | constant | | the number |
    | load | perhaps an offset | the position of an access |
    | an elementwise op | its operands | |
    | set, add_to | a value, and perhaps an offset | the position of an access |
    | sum, prod, max, min | the value to reduce | the position of an access |
    """

    op: str
    dtype: DType
    operands: tuple[int, ...] = ()
    detail: Any = None


@dataclass(eq=False, slots=True)
class Kernel:
    """Loops over `shape`, of which the axes `reduced` are combined into one result.

    A "loop" runs `steps` at each point. A "matmul" has the axes (*batch, rows, columns, *inner) and
    the accesses (A, B, C). A "host" or "check" has no loops: it calls `function` on arrays of `shapes`.
    A host's last accesses are writes, which receive those of the function's results that are numbered in `kept`.
    An "extern" runs its `function`, an `Extern`, at each point. Its arrays have `shapes` that start with `shape`.

    A "repeat" runs its one plan in `regions` again and again. A "branch" runs its first if the bool at access 0 is
    true, and else its second. Slot i of a region is the run of elements that starts at access i, whose one stride is
    how far that start moves from one position of a loop to the next. So a region reads and writes the rows of stacks
    where they lie, and finds a carry where the pass before left it. The rest is in a repeat's `passes`:

    - Slot 0 is the position, an int64 for which the target finds room. Access 0 is the count if that is `Count.GIVEN`.
    - With `Count.WHILE`, the loop goes on while the bool in slot 1 is true.
    - After each pass, every slot k in `moves` gets the memory that slot `moves[k]` had, all at once. When the loop
      ends, those of them that are `carries` must be copied back to their own accesses, also all at once.
    - The access of a slot in `growing` is one int64 that stands for a stack, such as its address. The slot is a
      row of that stack. A loop that writes there makes it, and it must last until that loop runs again.
    """

    kind: str
    shape: Shape
    reduced: tuple[int, ...]
    accesses: list[Access]
    steps: tuple[Step, ...] = ()
    function: Any = None
    shapes: tuple[Shape, ...] = ()
    kept: tuple[int, ...] = ()
    regions: tuple[Plan, ...] = ()
    passes: Passes | None = None
    after: set[Kernel] = field(default_factory=set)  # those that must run first

    @property
    def on_host(self) -> bool:
        return self.kind in ("host", "check")

    @property
    def runs_alone(self) -> bool:
        """Whether it needs the thread that called the program, while the others wait."""
        return self.on_host or self.kind in CONTROL or (self.kind == "extern" and self.function.runs_alone)

    @property
    def can_fail(self) -> bool:
        """Any loop can, since Ctrl-C stops it."""
        inner = (kernel for region in self.regions for kernel in region.kernels)
        return self.on_host or self.kind == "repeat" or any(kernel.can_fail for kernel in inner)

    @property
    def is_copy(self) -> bool:
        return [step.op for step in self.steps] == ["load", "set"]

    def call(self, operands: Sequence[np.ndarray]) -> list[Any]:
        """Runs a host kernel's function, and gives the array for each access that writes."""
        results = self.function(*operands)
        return [results[place] for place in self.kept] if isinstance(results, (tuple, list)) else [results]

    def part(self, axis: int, start: int, stop: int) -> Kernel:
        """The same kernel over a range of one axis."""
        shape = (*self.shape[:axis], stop - start, *self.shape[axis + 1 :])
        accesses = [
            Access(x[0], x.offset + start * x.strides[axis], *x[2:]) if x.strides[axis] else x for x in self.accesses
        ]
        return self.changed(shape, self.reduced, accesses)

    def changed(self, shape: Shape, reduced: tuple[int, ...], accesses: list[Access]) -> Kernel:
        """As `dataclasses.replace`, in a fifth of the time."""
        rest = self.steps, self.function, self.shapes, self.kept, self.regions, self.passes, self.after
        return Kernel(self.kind, shape, reduced, accesses, *rest)

    def span(self, access: Access) -> tuple[int, int]:
        """The first element that an access may touch, and the one after the last."""
        if access.buffer and (access.scattered or self.shapes or self.regions):
            return 0, access.buffer.size
        return span(self.shape, access.strides, access.offset)

    def coalesced(self) -> Kernel:
        """The same loop, with neighbouring axes merged where every access allows."""
        axes: list[int] = []
        shape: list[int] = []
        for axis, length in enumerate(self.shape):
            if length == 1:
                continue
            if (
                axes
                and (axis in self.reduced) == (axes[-1] in self.reduced)
                and all(x.strides[axes[-1]] == x.strides[axis] * length for x in self.accesses)
            ):
                axes[-1], shape[-1] = axis, shape[-1] * length
            else:
                axes.append(axis)
                shape.append(length)
        if len(axes) == len(self.shape):
            return self
        accesses = [Access(x[0], x[1], tuple([x.strides[axis] for axis in axes]), x[3], x[4]) for x in self.accesses]
        reduced = tuple(place for place, axis in enumerate(axes) if axis in self.reduced)
        return self.changed(tuple(shape), reduced, accesses)

    @property
    def points(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        ops = [step.op for step in self.steps if step.op not in ("constant", "load", "set")]
        ops += [str(self.function)] if self.kind == "extern" else []
        return f"{self.kind}{list(self.shape)} {' '.join(ops)}".rstrip()


class Slot(NamedTuple):
    """An array that the caller passes, and whether it is an input that gets overwritten."""

    shape: Shape
    dtype: DType
    written: bool


class Plan(NamedTuple):
    """The slots are the graph's inputs, then those of its outputs that replace none."""

    slots: list[Slot]
    kernels: list[Kernel]

    def all_kernels(self) -> Iterator[Kernel]:
        """Each kernel, followed by those of its regions."""
        for kernel in self.kernels:
            yield kernel
            for region in kernel.regions:
                yield from region.all_kernels()

    @property
    def nbytes(self) -> int:
        """About how much memory it holds, constants included."""
        kernels = list(self.all_kernels())
        constants = {id(x.buffer.data): x.buffer for kernel in kernels for x in kernel.accesses if x.buffer}
        items = sum(len(kernel.steps) + len(kernel.accesses) for kernel in kernels)
        return _ITEM_BYTES * items + sum(x.nbytes for x in constants.values() if x.data is not None)


def copy_kernel(shape: Shape, source: Access, destination: Access) -> Kernel:
    assert source.buffer is not None
    steps = (Step("load", source.buffer.dtype, (), 0), Step("set", source.buffer.dtype, (0,), 1))
    return Kernel("loop", shape, (), [source._replace(writes=False), destination._replace(writes=True)], steps)


def reductions(kernel: Kernel) -> dict[int, str]:
    """The position of each access that receives a reduction, and the op."""
    return {2: "sum"} if kernel.kind == "matmul" else {x.detail: x.op for x in kernel.steps if x.op in REDUCTIONS}


def merge_kernel(op: str, partial: Buffer, parts: int, result: Buffer) -> Kernel:
    """Reduces `parts` partial results, which lie evenly spaced in one buffer."""
    accesses = [Access(partial, 0, (1, partial.size // parts)), Access(result, 0, (1, 0), writes=True)]
    steps = (Step("load", result.dtype, (), 0), Step(op, result.dtype, (0,), 1))
    return Kernel("loop", (result.size, parts), (1,), accesses, steps)


def neutral_value(op: str, dtype: DType) -> Any:
    """The number that a reduction starts from."""
    if op in ("sum", "prod"):
        return int(op == "prod")
    if dtype.kind in "iu":
        return np.iinfo(dtype).min if op == "max" else np.iinfo(dtype).max
    return op == "min" if dtype.kind == "b" else -np.inf if op == "max" else np.inf


def total_dtype(step: Step, terms: int) -> DType:
    """The dtype in which to accumulate. In a long float32 sum, rounding would outgrow NumPy's pairwise sum's."""
    return FLOAT64 if step.op == "sum" and step.dtype == FLOAT32 and terms > 512 else step.dtype
