"""Prepares a kernel once for many shapes.

The kernel is prepared for arrays whose lengths and strides are unknown (`ir/lengths.py`). That gives a *case*: a small
Python function, which checks that some numbers would have led to the same code, and works out that code's tables for
them. Cases never overlap, since numbers that answer the first questions alike are asked the same further ones. So it
makes no difference which of them happen to be kept.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.threads import get_num_threads
from tapegrad.backends.compiler.cpu.launch import Launch
from tapegrad.backends.compiler.cpu.open_kernels import Load, Source
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.compiler.ir.lengths import Unknowns
from tapegrad.backends.eager.cache import compiled
from tapegrad.backends.eager.describing import Call, Outline, Spaced, describe
from tapegrad.backends.eager.thresholds import MOST_BUILT_IN, WHOLE

_MOST_CASES = 256  # that are tried for one kernel, with one choice of dtypes and settings
_CASE_BYTES = 16 << 10  # about what one takes, without its native code
_MAY_BE_LENGTHS = range(MOST_BUILT_IN + 1, 1 << 31)

Prepare = Callable[[Any, Sequence[Any], int, Load], Launch | Call]


class _Case:
    """`evaluate(*numbers)` gives what its launch needs, or None if the case does not hold for them."""

    def __init__(self, prepare: Prepare, kernel: Any, args: Sequence[Any], row_axes: int, numbers: list[int]) -> None:
        unknowns, self._sources = Unknowns(numbers), set[Source]()
        self._way = way = prepare(kernel, _stand_ins(args, row_axes, unknowns), row_axes, self._load)
        self.evaluate = unknowns.evaluator(way.take_formulas() if isinstance(way, Launch) else ())

    def _load(self, source: Source) -> Library:
        """Most of a kernel's cases differ only in their tables, and so share their code."""
        library, kept_source = compiled(_compile, source)
        self._sources.add(kept_source)  # and not a copy
        return library

    def call(self, values: Sequence[Any]) -> Call:
        # Only the cache keeps a case alive. It drops what is oldest, so code that is newer outlasts all that hold it.
        compiled(_kept, self)
        for source in self._sources:
            compiled(_compile, source)
        return self._way.bound(*values) if isinstance(self._way, Launch) else self._way


def prepared(prepare: Prepare, kernel: Hashable, args: Sequence[Any], row_axes: int) -> Call:
    """The call that `prepare(kernel, stand_ins, row_axes, load)` describes. It runs only if no case holds for `args`.

    The caller holds `state_lock`.
    """
    kinds, numbers = _taken_apart(args, row_axes)
    cases = compiled(_no_cases, kernel, row_axes, get_num_threads(), *kinds)
    for place, reference in enumerate(cases):
        if (case := reference()) and (values := case.evaluate(*numbers)) is not None:
            cases.insert(0, cases.pop(place))
            return case.call(values)
    case = _Case(prepare, kernel, args, row_axes, numbers)
    cases[:] = [weakref.ref(case), *(reference for reference in cases if reference())][:_MOST_CASES]
    return case.call(case.evaluate(*numbers))


def _taken_apart(args: Sequence[Any], row_axes: int) -> tuple[list[Any], list[int]]:
    """What each argument is, and then the numbers that this leaves out. `_stand_ins` puts them together again."""
    kinds: list[Any] = []
    numbers: list[int] = []
    for x in args:
        if type(x) is np.ndarray:
            numbers += x.shape + x.strides
            kinds.append((Spaced, x.ndim, x.dtype))
        elif _is_outline(x):
            numbers += x.shape
            kinds.append((Outline, x.ndim, x.dtype))
        elif type(x) in (int, tuple):
            kind, ints = _setting_apart(x, row_axes)
            kinds.append(kind)
            numbers += ints
        else:
            kinds.append(describe(x))
    return kinds, numbers


@functools.lru_cache(1024)
def _setting_apart(x: Any, row_axes: int) -> tuple[Any, list[int]]:
    ints: list[int] = []

    def noted(number: int) -> type:
        ints.append(number)
        return int

    return describe(_with_ints(x, row_axes, noted)), ints


def _is_outline(x: Any) -> bool:
    return hasattr(x, "dtype") and not isinstance(x, np.generic)


def _with_ints(x: Any, row_axes: int, replace: Callable[[int], Any]) -> Any:
    """An argument with something else in place of each int that may be a length, as in `x / len(x)` or a window."""
    if type(x) is int and x in _MAY_BE_LENGTHS and row_axes in (0, WHOLE):
        return replace(x)
    if isinstance(x, tuple) and row_axes == WHOLE:
        return tuple.__new__(type(x), [_with_ints(item, row_axes, replace) for item in x])
    return x


def _stand_ins(args: Sequence[Any], row_axes: int, unknowns: Unknowns) -> list[Any]:
    unread = iter(unknowns.lengths)

    def taken(count: int) -> tuple[Any, ...]:
        return tuple(itertools.islice(unread, count))

    def stand_in(x: Any) -> Any:
        if type(x) is np.ndarray:
            return Spaced(taken(x.ndim), taken(x.ndim), x.dtype)
        if _is_outline(x):
            return Outline(taken(x.ndim), x.ndim, x.dtype)
        return _with_ints(x, row_axes, lambda _: next(unread)) if type(x) in (int, tuple) else x

    return list(map(stand_in, args))


def _no_cases(*key: Hashable) -> tuple[list[weakref.ref[_Case]], int]:
    return [], 0


def _kept(case: _Case) -> tuple[_Case, int]:
    return case, _CASE_BYTES


def _compile(source: Source) -> tuple[tuple[Library, Source], int]:
    text, symbols = source
    library = Library(text, host(), dict(symbols))
    return (library, source), library.nbytes + len(text)
