"""Kernels that are *open*: some of their lengths and strides are unknown, and reach the code as words.

Their code depends on which numbers are unknown, and not on the formulas, so many plans share it.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from tapegrad.backends.compiler.cpu.division import cycles
from tapegrad.backends.compiler.cpu.llvm_text import INT64, Function, Module, Pointer
from tapegrad.backends.compiler.cpu.loops import choices_for, emit_loop
from tapegrad.backends.compiler.cpu.matmul.images import emit_matmul
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.compiler.ir.kernels import Kernel
from tapegrad.backends.compiler.ir.lengths import as_length, has_unknown

Source = tuple[str, tuple[tuple[int, str], ...]]
"""LLVM text, and each address in it with its symbol."""

Load = Callable[[Source], Library]
"""Gives the code for a source, and compiles it only if it has to."""

# The numbers for which code is chosen, in place of those that are unknown.
_TINY, _SHORT, _USUAL, _MIDDLE, _LONG, _STRIDE = 4, 16, 64, 1 << 12, 1 << 20, 1 << 10


class Words:
    """The words that a function takes. `numbers` has a formula for each that has been asked for."""

    def __init__(self, words: Pointer, numbers: list[Any]) -> None:
        self._words, self._numbers = words, numbers

    def always(self, number: Any) -> Any:
        """The number as a value, even if it is known."""
        self._numbers.append(number)
        return self._words[len(self._numbers) - 1]

    def given(self, number: Any) -> Any:
        return self.always(number) if has_unknown(number) else number


def typical(kernel: Kernel) -> Kernel:
    """The kernel with a number in place of each that is unknown.

    The lengths of a reduction fall into a few classes. Only one that is not short has the elements for several
    registers of totals, and only a long sum needs double precision.
    """

    def length(axis: int, given: int) -> int:
        if not has_unknown(given):
            return given
        if kernel.reduced == (axis,):
            return _SHORT if given < _USUAL else _MIDDLE if given <= _MIDDLE else _LONG
        if axis in kernel.reduced:
            return _LONG
        is_last_unknown = not has_unknown(*kernel.shape[axis + 1 :])
        is_in_vectors = is_last_unknown and any(x.writes and x.strides[axis] == 1 for x in kernel.accesses)
        if kernel.reduced and is_in_vectors and given < _USUAL:
            return _TINY if given <= _TINY else _SHORT
        return _USUAL

    accesses = [
        x._replace(strides=tuple([_STRIDE if has_unknown(step) else step for step in x.strides]))
        for x in kernel.accesses
    ]
    return replace(kernel, shape=tuple(itertools.starmap(length, enumerate(kernel.shape))), accesses=accesses)


def open_cycles(kernel: Kernel) -> int:
    """`cycles`, as a formula."""
    if kernel.kind == "matmul":
        return as_length(cycles(kernel, host()))
    example = typical(kernel)
    return kernel.points * round(1024 * cycles(example, host()) / example.points) // 1024


def emit_open(function: Function, kernel: Kernel, pointers: Sequence[Pointer], words: Words) -> None:
    """Writes a loop or a product. A loop should have been coalesced."""
    numbers = [*kernel.shape, *(step for x in kernel.accesses for step in x.strides)]
    values = {x: words.given(x) for x in dict.fromkeys(numbers)}
    accesses = [x._replace(strides=tuple(map(values.__getitem__, x.strides))) for x in kernel.accesses]
    given = replace(kernel, shape=tuple(map(values.__getitem__, kernel.shape)), accesses=accesses)
    if kernel.kind == "matmul":
        emit_matmul(function, given, pointers)
    else:
        emit_loop(function, given, pointers, choices_for(typical(kernel), function.target))


def compile_open(emit: Callable[[Function, Pointer, Words], None], load: Load) -> tuple[int, list[Any], Library]:
    """The address of the code that `emit(function, slots, words)` writes, its words, and the library that holds it."""
    module, numbers = Module(host()), list[Any]()
    name = module.define(lambda function, slots, words: emit(function, slots, Words(words, numbers)), INT64, INT64)
    library = load((str(module), tuple(module.symbols.items())))
    return library.address(name), numbers, library
