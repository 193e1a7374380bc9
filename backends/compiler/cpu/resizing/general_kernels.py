"""Writes a kernel as a function that takes its varying lengths and strides as words."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import DType
from tapegrad.backends.arrays.namespace import REDUCTIONS
from tapegrad.backends.compiler.cpu.externs.items import emit_extern
from tapegrad.backends.compiler.cpu.kernel_functions import accessed, description
from tapegrad.backends.compiler.cpu.layout import Layout
from tapegrad.backends.compiler.cpu.llvm_text import Function, Pointer, Value, Word
from tapegrad.backends.compiler.cpu.loops import Choices, choices_for, emit_loop, meeting_writes, most_lanes
from tapegrad.backends.compiler.cpu.matmul.images import emit_matmul
from tapegrad.backends.compiler.cpu.operators import OPERATIONS
from tapegrad.backends.compiler.cpu.resizing.varying import Varying, has_varying, is_varying_stride
from tapegrad.backends.compiler.cpu.target import Library, Target, host
from tapegrad.backends.compiler.ir.kernels import Access, Buffer, Kernel, Step
from tapegrad.backends.compiler.ir.nodes import strides_for

_MOST_REMEMBERED = 8192  # kernels, of about half a kilobyte each
_USUAL = 64  # the length for which a loop with no sum is written


class Routine:
    """The function that `body(function, slots, words)` writes. Once it is compiled, it keeps its `library` alive."""

    def __init__(self, body: Callable[[Function, Pointer, Pointer], None]) -> None:
        self.body, self.address = body, 0
        self.library: Library | None = None


_routines: weakref.WeakValueDictionary[Hashable, Routine] = weakref.WeakValueDictionary()


def routine(key: Hashable, body: Callable[[Function, Pointer, Pointer], None]) -> Routine:
    """Equal keys stand for the same function, which all programs share for as long as one of them calls it."""
    return _routines.get((host(), key)) or _routines.setdefault((host(), key), Routine(body))


class Request(NamedTuple):
    """A call that is to be made."""

    routine: Routine
    words: list[Any]


class Requests:
    """Makes those for the kernels of one plan. It remembers them, since most kernels have only some of the lengths."""

    def __init__(self) -> None:
        self._known: dict[Hashable, tuple[Routine, list[int], Any]] = {}

    def of(self, kernel: Kernel, layout: Layout) -> Request:
        """The first words are the places of the accesses."""
        arrays = [(x.strides, x.buffer is None) for x in kernel.accesses]
        dtype = kernel.accesses[0].buffer and kernel.accesses[0].buffer.dtype  # a product has no steps to say so
        numbers = id(kernel.steps), kernel.shape, kernel.reduced, kernel.function, kernel.shapes, dtype, *arrays
        if (known := self._known.get(numbers)) is None:
            if len(self._known) == _MOST_REMEMBERED:
                self._known.clear()
            known = self._known[numbers] = *_general(kernel, host()), kernel.steps
        return Request(known[0], layout.words(kernel) + known[1])


def _general(kernel: Kernel, target: Target) -> tuple[Routine, list[int]]:
    kernel = kernel.coalesced() if kernel.kind == "loop" else kernel
    words: list[int] = []
    strides: dict[int, Word] = {}

    def word(number: int) -> Any:
        words.append(int(number))
        return Word(2 * len(kernel.accesses) + len(words) - 1)

    def given(number: int) -> Any:
        return word(number) if type(number) is Varying else number

    def stride(number: int) -> Any:
        if not is_varying_stride(number):
            return int(number)
        return strides.get(number) or strides.setdefault(number, word(number))

    shape, accesses = tuple(map(given, kernel.shape)), []
    count = len(shape) if kernel.kind == "extern" and not kernel.function.takes_lengths else None
    for x in kernel.accesses:
        if has_varying(*x.strides):
            steps = (*map(stride, x.strides[:count]), *map(int, () if count is None else x.strides[count:]))
            x = Access(x.buffer, 0, steps, x.writes, x.scattered)
        accesses.append(x)
    general = Kernel(kernel.kind, shape, kernel.reduced, accesses, kernel.steps, kernel.function)
    if kernel.kind == "extern":
        length = given if kernel.function.takes_lengths else int
        general.function = kernel.function._replace(stack=(), results=(), cycles=0)
        general.shapes = tuple([(*shape, *map(length, x[len(shape) :])) for x in kernel.shapes])
    choices = _choices(kernel, target) if kernel.kind == "loop" else None
    return routine((description(general), choices), functools.partial(_emit, general, choices)), words


def _choices(kernel: Kernel, target: Target) -> Choices:
    """The choices that a program of fixed shape would make, as far as they decide the rounding.

    Lanes beyond the end of an axis add only zeros.
    """
    if not kernel.reduced and not any(meeting_writes(kernel, axis) for axis in range(len(kernel.shape))):
        usual = tuple([_USUAL if type(x) is Varying else x for x in kernel.shape])
        return choices_for(kernel.changed(usual, (), kernel.accesses), target)
    choices = choices_for(kernel, target)
    if choices.axis is None or type(kernel.shape[choices.axis]) is not Varying:
        return choices
    return choices._replace(lanes=most_lanes(kernel, target))


def _emit(general: Kernel, choices: Choices | None, function: Function, slots: Pointer, words: Pointer) -> None:
    given: Callable[[Any], Any] = functools.cache(lambda x: words[x.place] if type(x) is Word else x)
    accesses = [x._replace(strides=tuple(map(given, x.strides))) for x in general.accesses]
    kernel = replace(general, shape=tuple(map(given, general.shape)), accesses=accesses)
    kernel.shapes = tuple([tuple(map(given, x)) for x in general.shapes])
    pointers = accessed(kernel, slots, words)
    if kernel.kind == "loop":
        emit_loop(function, kernel, pointers, choices)
    elif kernel.kind == "matmul":
        emit_matmul(function, kernel, pointers)
    else:
        emit_extern(function, kernel, pointers)


def is_known(kernel: Kernel) -> bool:
    """Whether straight-line code could be written for it, once for all lengths. That code can read a length."""
    return not has_varying(*kernel.shape) and not any(
        any(map(is_varying_stride, x.strides)) or (type(x.offset) is Varying and (x.buffer or any(x.strides)))
        for x in kernel.accesses
    )


def in_tiny_order(kernel: Kernel, layout: Layout, requests: Requests, keeps: list[Any]) -> list[Request]:
    """For a kernel that would be straight-line code at a fixed shape, where a sum folds each axis in half.

    The kernel stores its terms instead, in arrays that are added to `keeps`, and they are then folded in that way.
    """
    accesses, steps, folds = list(kernel.accesses), list(kernel.steps), []

    def room(dtype: DType) -> Access:
        keeps.append(np.empty(kernel.points, dtype))
        strides = tuple(map(Varying, strides_for(kernel.shape)))
        return Access(Buffer(kernel.points, dtype, data=keeps[-1]), 0, strides, writes=True)

    for place, step in enumerate(kernel.steps):
        if step.op in REDUCTIONS:
            result, terms, shape = accesses[step.detail], room(step.dtype), list(kernel.shape)
            steps[place], accesses[step.detail] = Step("set", step.dtype, step.operands, step.detail), terms
            for axis in kernel.reduced:
                totals = result if axis == kernel.reduced[-1] else room(step.dtype)
                length, shape[axis] = shape[axis], 1
                half = 1 << (length - 1).bit_length() >> 1
                sizes = math.prod(shape[:axis]), length, half, math.prod(shape[axis:])
                body = functools.partial(_fold, step.op, step.dtype)
                words = [*layout.place(terms), *layout.place(totals), *sizes]
                folds.append(Request(routine((_fold, step.op, step.dtype), body), words))
                terms = totals
    storing = replace(kernel, reduced=(), accesses=accesses, steps=tuple(steps)) if folds else kernel
    return [requests.of(storing, layout), *folds]


def _fold(op: str, dtype: DType, function: Function, slots: Pointer, words: Pointer) -> None:
    """Reduces the middle axis of dense terms of the shape (outer, length, inner), as `tiny_kernels.py` does."""
    terms, totals = ((slots[words[i]] + words[i + 1]).pointer(dtype) for i in (0, 2))
    outer, length, first_half, inner = (words[i] for i in range(4, 8))
    for i in function.range(0, outer):
        for j in function.range(0, inner):
            line = terms + (inner * length * i + j)

            def halve(left: Value, half: Value, line: Pointer = line) -> list[Value]:
                for k in function.range(0, left - half):
                    line[inner * k] = OPERATIONS[REDUCTIONS[op]](line[inner * k], line[inner * (half + k)])
                return [half > 1, half, half >> 1]

            function.branch(length > 1, functools.partial(function.repeat, halve, [length, first_half]))
            totals[inner * i + j] = line[0]
