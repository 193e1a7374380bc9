"""Fills in a plan's unknown lengths, with ints that remember that they were unknown."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Plan, Slot
from tapegrad.backends.compiler.ir.lengths import Length


class Varying(int):
    """A number that is another for other lengths, as is all that is computed from it. Code takes it as a word.

    A number that has lost this mark is built into the code. That is right too, but takes a compilation for each value.
    No cache that is keyed on ints may be given one, or a trace would find it there.
    """

    __slots__ = ()


def _marking(name: str) -> Callable[..., Any]:
    operation = getattr(int, name)

    def method(self: Varying, *other: Any) -> Any:
        result = operation(self, *other)
        return Varying(result) if type(result) is int else result

    return method


for _name in ("add", "radd", "sub", "rsub", "mul", "rmul", "floordiv", "rfloordiv", "mod", "rmod", "neg", "abs"):
    setattr(Varying, f"__{_name}__", _marking(f"__{_name}__"))


def has_varying(*numbers: int) -> bool:
    return Varying in map(type, numbers)


def is_varying_stride(stride: int) -> bool:
    """Strides of 0 and 1 decide how a loop is written, so they are always built in."""
    return type(stride) is Varying and not 0 <= stride <= 1


def filled_in(plan: Plan) -> Plan:
    """A copy of the plan, for the values that its unknowns have now."""
    return _Filler().plan(plan)


class _Filler:
    def __init__(self) -> None:
        self._numbers: dict[int, Varying] = {}
        self._shapes: dict[int, tuple[int, ...]] = {}
        self._buffers: dict[Buffer | None, Buffer | None] = {None: None}

    def plan(self, plan: Plan) -> Plan:
        kernels: dict[Kernel, Kernel] = {}
        for x in plan.kernels:
            kernels[x] = Kernel(
                x.kind,
                self._shape(x.shape),
                x.reduced,
                list(map(self._access, x.accesses)),
                x.steps,
                x.function and self._inside(x.function),
                tuple(map(self._shape, x.shapes)),
                x.kept,
                tuple(map(self.plan, x.regions)),
                x.passes and x.passes._replace(count=self._inside(x.passes.count)),
                {kernels[earlier] for earlier in x.after},
            )
        return Plan([Slot(self._shape(x.shape), x.dtype, x.written) for x in plan.slots], list(kernels.values()))

    def _number(self, x: Any) -> int:
        if type(x) is int or not isinstance(x, Length):
            return x
        if id(x) not in self._numbers:
            self._numbers[id(x)] = Varying(x.example)
        return self._numbers[id(x)]

    def _shape(self, numbers: tuple[int, ...]) -> tuple[int, ...]:
        if id(numbers) not in self._shapes:
            self._shapes[id(numbers)] = tuple([x if type(x) is int else self._number(x) for x in numbers])
        return self._shapes[id(numbers)]

    def _access(self, x: Access) -> Access:
        if (buffer := x.buffer) and buffer not in self._buffers:
            self._buffers[buffer] = Buffer(self._number(buffer.size), buffer.dtype, buffer.slot, buffer.data)
        offset = x.offset if type(x.offset) is int else self._number(x.offset)
        return Access(self._buffers[buffer], offset, self._shape(x.strides), x.writes, x.scattered)

    def _inside(self, x: Any) -> Any:
        """An extern, or the settings of a call of NumPy."""
        if isinstance(x, tuple):
            return tuple.__new__(type(x), map(self._inside, x))
        if dataclasses.is_dataclass(x) and hasattr(x, "settings"):
            return dataclasses.replace(x, settings=self._inside(x.settings))  # type: ignore[type-var]
        return self._number(x)
