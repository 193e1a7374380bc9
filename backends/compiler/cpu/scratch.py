"""Lends programs the memory for their temporaries, so that compiling for another shape does not take more of it."""

from __future__ import annotations

import math
import weakref

import numpy as np

from tapegrad.backends.compiler.cpu.free_memory import require_memory
from tapegrad.backends.compiler.cpu.llvm_text import BYTE
from tapegrad.backends.compiler.cpu.native import address_of, aligned_empty

Arena = tuple[np.ndarray, int]
"""Memory and its address, which is slow to ask for."""


def new_arena(nbytes: int) -> Arena:
    require_memory(nbytes, "the temporaries of a program")
    memory = aligned_empty((nbytes,), BYTE)
    return memory, address_of(memory)


class Scratch:
    """Between calls it keeps one arena, of up to `most` bytes. A call made while that is out gets another.

    Only the thread that holds `state_lock` may use it.
    """

    def __init__(self, most: float = math.inf) -> None:
        self._most = most
        self._spare: Arena | None = None

    def take(self, nbytes: int) -> Arena:
        arena, self._spare = self._spare, None
        return arena if arena is not None and arena[0].size >= nbytes else new_arena(nbytes)

    def give_back(self, arena: Arena) -> None:
        if arena[0].size <= self._most:
            self._spare = arena


_by_size: weakref.WeakValueDictionary[int, Scratch] = weakref.WeakValueDictionary()


def shared_scratch(nbytes: int) -> Scratch:
    """The scratch of all programs that need this much, within a factor of two. It is freed with the last of them."""
    return _by_size.setdefault(nbytes.bit_length(), Scratch())


class GrowingScratch(Scratch):
    """The scratch of a program whose lengths change.

    It borrows from the shared one that suits its largest need so far.
    """

    def __init__(self) -> None:
        self._largest, self._shared = 0, Scratch()

    def take(self, nbytes: int) -> Arena:
        if nbytes > self._largest:
            self._largest, self._shared = nbytes, shared_scratch(nbytes)
        return self._shared.take(nbytes)

    def give_back(self, arena: Arena) -> None:
        self._shared.give_back(arena)
