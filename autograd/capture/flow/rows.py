"""What a `for` goes through, where any item can be had from its position, even a traced one."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.flow import runs
from tapegrad.autograd.capture.language import brackets, operations
from tapegrad.autograd.capture.language.traced_numbers import is_python_number
from tapegrad.autograd.capture.values import Unknown, is_a
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.changing_sizes import is_fixed
from tapegrad.autograd.jit.proxies import Data, Plain
from tapegrad.backends.arrays.dtypes import SUPPORTED
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


MOST_PEELED = 2  # first passes of a loop that may differ from the rest
_LONG_LIST = 32  # arrays: a loop over more goes through their stack, which the launcher makes on each call


class Rows:
    """An iterator that has given `done` of its items. Its `length` may be traced, or None if it has no end."""

    def __init__(self, length: Any, row: Callable[[Any], Any], parts: Sequence[Rows] = ()) -> None:
        self.length, self.row, self._parts = length, row, parts
        self.done: Any = 0

    def __iter__(self) -> Rows:
        return self

    def __next__(self) -> Any:
        if type(self.done) is Unknown:
            self.done.give_up()
        if not is_fixed(self.length) or self.done > MOST_PEELED or self.done >= self.length:
            self.fix_length()
        if self.length is not None and self.done >= self.length:
            self.exhaust()
            raise StopIteration
        self.stop_at(self.done + 1)
        return self.row(self.done - 1)

    def stop_at(self, done: int | Unknown) -> None:
        """Somebody else may hold one of the iterators that it is zipped from."""
        self.done = done
        for part in self._parts:
            part.stop_at(done)

    def exhaust(self) -> None:
        """`zip` finds that one iterator has ended only after it has taken an item from each before it."""
        self.stop_at(self.length)
        for part in itertools.takewhile(lambda x: x.length != self.length, self._parts):
            part.stop_at(self.length + 1)

    def fix_length(self) -> None:
        if self.length is not None:
            self.length = operator.index(self.length)


def counting(interpreter: Interpreter, start: Any = 0, step: Any = 1, length: Any = None) -> Rows:
    def row(position: Any) -> Any:
        scaled = (
            position
            if type(step) is int and step == 1
            else operations.on_index(interpreter, operator.mul, position, step)
        )
        return (
            scaled
            if type(start) is int and start == 0
            else operations.on_index(interpreter, operator.add, scaled, start)
        )

    return interpreter.outside.born(Rows(length, row))


def of_range(interpreter: Interpreter, bounds: list[Any]) -> Any:
    """`range(*bounds)`, whose start and stop may differ from call to call."""
    start, stop, step = [0, *bounds, 1] if len(bounds) == 1 else [*bounds, 1][:3]
    are_ints = all(is_python_number(x) and issubclass(interpreter.type_of(x), int) for x in bounds)
    if (
        not are_ints
        or all(type(x) is int for x in bounds)
        or not 1 <= len(bounds) <= 3
        or not (step := operator.index(step))
    ):
        return interpreter.call(range, *bounds)
    distance = operations.on_index(interpreter, operator.sub, start, stop)
    count = operations.on_index(interpreter, operator.floordiv, distance, step)
    length = operations.on_index(interpreter, operator.sub, 0, count)
    return counting(interpreter, start, step, max(length, 0) if is_fixed(length) else length)


def _stack_alike(items: Any) -> np.ndarray | None:
    kinds = {(x.shape, x.dtype) if type(x) is np.ndarray and x.ndim else None for x in items}
    return np.array(items) if len(kinds) == 1 and None not in kinds and items[0].dtype in SUPPORTED else None


def as_rows(interpreter: Interpreter, x: Any) -> Rows | None:
    if type(x) is Rows:
        if interpreter.outside.regions and not interpreter.outside.is_own(x):
            raise TraceError("it takes items from an iterator that was made before it")
        return x if type(x.done) is int and x.done == 0 else None
    if type(x) is range:
        return counting(interpreter, x.start, x.step, len(x))
    if type(x) in (list, tuple) and x in interpreter.outside and len(x) > _LONG_LIST and _stack_alike(x) is not None:
        table, site = interpreter.arrays.stack_of(x, _stack_alike), interpreter.site
        if table is not None:
            return Rows(len(x), lambda i: interpreter.aliases.forbid_writes(site, brackets.get(interpreter, table, i)))
    is_array = (type(x) is np.ndarray or is_a(x, (Tensor, Plain))) and x.ndim > 0
    is_numbers = type(x) in (list, tuple) and len(x) > 8 and all(type(item) in (int, float) for item in x)
    if is_array or is_numbers or runs.has_runs(x) or (type(x) is Data and x._kind is list):
        length = brackets.length(interpreter, x)
        length = length if is_fixed(length) else operator.index(length)
        return interpreter.outside.born(Rows(length, functools.partial(brackets.get, interpreter, x)))
    return None


def zipped(interpreter: Interpreter, *sources: Any, strict: bool = False) -> Any:
    each = [as_rows(interpreter, x) for x in sources]
    lengths = {x.length for x in each if x and x.length is not None}
    is_repeated = len(set(map(id, each))) < len(each)
    if not all(each) or not each or is_repeated or (strict and len(lengths) > 1):
        return interpreter.outside.born(zip(*map(interpreter.iterate, sources), strict=strict))
    length, parts = min(lengths, default=None), [x for x in each if x]

    return interpreter.outside.born(Rows(length, lambda position: tuple([x.row(position) for x in parts]), parts))


def enumerated(interpreter: Interpreter, iterable: Any, start: Any = 0) -> Any:
    return zipped(interpreter, counting(interpreter, start, 1, None), iterable)


def in_pairs(interpreter: Interpreter, x: Any) -> Any:
    """`itertools.pairwise`."""
    rows = None if type(x) is Rows else as_rows(interpreter, x)
    if rows is None or rows.length < 2:
        return interpreter.outside.born(itertools.pairwise(interpreter.iterate(x)))

    def pair(i: Any) -> tuple[Any, Any]:
        return rows.row(i), rows.row(operations.on_index(interpreter, operator.add, i, 1))

    return interpreter.outside.born(Rows(rows.length - 1, pair))


def backwards(interpreter: Interpreter, x: Any) -> Any:
    if type(x) is range:
        return as_rows(interpreter, x[::-1])
    rows = None if type(x) is Rows else as_rows(interpreter, x)
    return NotImplemented if rows is None else from_the_end(interpreter, rows)


def from_the_end(interpreter: Interpreter, rows: Rows) -> Rows:
    last = operations.on_index(interpreter, operator.sub, rows.length, 1)
    return interpreter.outside.born(
        Rows(rows.length, lambda i: rows.row(operations.on_index(interpreter, operator.sub, last, i)))
    )
