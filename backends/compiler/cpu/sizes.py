"""Lets one generator serve lengths and strides that are known now, and those that are given when the code runs.

An `Index` is a Python int or a `Value`, and a `Condition` is a bool or a `Value`. Each function here computes its
answer in Python if it can, and otherwise writes the instructions that will. A `Value` equals no number, so in a
generator `stride == 1` means that the stride is known to be 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tapegrad.backends.compiler.cpu.llvm_text import Function, Index, Pointer, Value

Condition = Value | bool


def are_known(*sizes: Index) -> bool:
    return all(isinstance(size, int) for size in sizes)


def known_or(size: Index, bound: int) -> int:
    """The size if it is known, and otherwise the bound."""
    return size if isinstance(size, int) else bound


def smaller(size: Index, limit: Index) -> Index:
    if isinstance(size, Value):
        return size.intrinsic("smin", limit)
    return min(size, limit) if isinstance(limit, int) else smaller(limit, size)


def round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit


def even_size(total: Index, most: int, unit: int = 1) -> int:
    """The smallest multiple of `unit` that covers `total` in as few blocks as `most` does. For 100 and 64 it is 50.

    If the total is not known, the blocks are as large as they may be.
    """
    if isinstance(total, Value):
        return round_up(most, unit)
    count = -(-total // most)
    return round_up(-(-total // count), unit)


def both(first: Condition, second: Condition) -> Condition:
    if isinstance(first, bool):
        return first and second
    return both(second, first) if isinstance(second, bool) else first & second


def either(first: Condition, second: Condition) -> Condition:
    if isinstance(first, bool):
        return first or second
    return either(second, first) if isinstance(second, bool) else first | second


def choose(condition: Condition, if_true: Any, if_false: Any) -> Any:
    """One of two indices, or one of two pointers."""
    if isinstance(condition, bool):
        return if_true if condition else if_false
    if isinstance(if_true, Pointer):
        return condition.select(if_true.address(), if_false.address()).pointer(if_true.dtype)
    return condition.select(if_true, if_false)


def when(condition: Condition, then: Callable[[], Any], otherwise: Sequence[Value] = ()) -> Sequence[Value]:
    """`Function.branch`, with no branch if the condition is known."""
    if isinstance(condition, bool):
        return then() if condition else otherwise
    return condition.function.branch(condition, then, otherwise)


def each_case(condition: Condition, body: Callable[[bool], object]) -> None:
    """Runs `body(condition)`. If the condition is not known, the body is written once for each value."""
    if isinstance(condition, bool):
        body(condition)
    else:
        when(condition, lambda: body(True))
        when(~condition, lambda: body(False))


def blocks(function: Function, total: Index, size: int) -> Iterator[tuple[Index, Index]]:
    """Writes a loop over `total` positions, and yields the start and the length of a block inside it.

    If the total is known, a shorter last block comes after the loop and gets code of its own, so every length is
    known too. Otherwise the loop takes all the blocks.
    """
    if isinstance(total, int):
        whole = total - total % size
        for start in function.range(0, whole, size):
            yield start, size
        if whole < total:
            yield whole, total - whole
    else:
        for start in function.range(0, total, size):
            yield start, smaller(total - start, size)


def open_blocks(function: Function, total: Index, size: int) -> Iterator[tuple[Index, Index]]:
    """`blocks` whose code is written once, since the last one's length is left to run time."""
    return blocks(function, function.match(total)[0], size)
