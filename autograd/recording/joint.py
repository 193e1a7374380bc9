"""Ops whose rules are computed all at once: a compiled loop, a compiled branch, and a call of a jitted function.

Masks (see `masks.py`) only ever turn a NaN into 0, and carrying them through a loop would slow it down. So a program
is first compiled without that, and checks its gradients. If it ever meets a NaN, it is traced again, *carefully*.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import Op, Rule
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.backends.arrays.batches import Level
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.compiler.ir.graph import Operand

Take = Callable[[int], Any]
"""Hands over the total that the operand at some place has had so far, or None. Its share must then include that."""


def _unused(*arguments: Any) -> Array:
    raise AssertionError("a joint op has no kernel, and no rule for one operand alone")


class JointOp(Op):
    """A subclass defines `shares`. `inner_entries` are those of the tape inside it."""

    takes_masks = False  # whether its results' gradients come with masks even where no trace is careful

    def __init__(self, name: str, operands: int, results: int, inner_entries: Sequence[Entry] = ()) -> None:
        super().__init__(name, _unused, [_unused] * operands, results=[name] * results)
        self.inner_entries = inner_entries

    def shares(self, entry: Entry, gradients: Any, wanted: list[int], take: Take) -> dict[int, Any]:
        """The share of each `wanted` operand that gets one, given the gradient of each result, or None.

        With `take`, a loop that reads one row of an array in each pass can add to one row of its total.
        """
        raise NotImplementedError

    def variables_read(self) -> list[Operand]:
        """For a loop or a branch, the variables of the graph around it that its backward pass may read."""
        return []

    def as_rules(
        self, entry: Entry, gradient: Any, parents: Sequence[Entry | None], totals: dict[Entry, Any]
    ) -> tuple[list[Rule], list[Entry | None]]:
        """Computes the shares. Returns rules that give them, and the parents that get one."""

        def take(place: int) -> Any:
            parent = parents[place]
            if parent not in totals:
                return None
            total, totals[parent] = totals[parent], None
            return total

        def giving(place: int) -> Rule:
            return lambda xp, g, out: shares.pop(place)

        if trace := current_trace():
            trace.care.is_lacking = not trace.care.is_on
        wanted = [place for place in self.places if parents[place]]
        shares = self.shares(entry, getattr(gradient, "each", gradient), wanted, take)
        return list(map(giving, self.places)), [parents[place] if place in shares else None for place in self.places]


class Sweeping(Protocol):
    """What a loop, a branch or a call needs of forward mode. `forward/sweep.py` explains each member."""

    records: bool
    width: int
    levels: tuple[Level, ...]

    def run(self, outputs: Sequence[Entry | None], known: dict[Any, Any]) -> list[Any]: ...
    def parts(self, carried: Any) -> list[Any]: ...
    def whole(self, parts: Iterator[Any]) -> Any: ...


class TracedOp(JointOp):
    """Has a tape inside, along which forward mode goes too. A subclass also defines `tangents`."""

    def tangents(self, entry: Entry, given: list[Any], wanted: Mapping[int, Any], sweep: Sweeping) -> dict[int, Any]:
        """The tangents of the results at the `wanted` places, given that of each operand, or None."""
        raise NotImplementedError

    def stacks_read(self) -> dict[int, int]:
        """For each operand that is another loop's entry, the place of the result that this op scans."""
        return {}


def expecting_no_nan(gradient: Array) -> Array:
    if isinstance(gradient, Tensor):
        return wrap(expecting_no_nan(gradient._live()._data), gradient._live()._entry)
    return namespace_of(gradient).expect_no_nan(gradient)
