"""A plan whose lengths are unknown, and an executable for each of the sets of lengths that it has met."""

from __future__ import annotations

import functools
import math
from collections import deque
from collections.abc import Callable

from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.cpu.resizing.general_kernels import Requests
from tapegrad.backends.compiler.cpu.resizing.linker import link_general
from tapegrad.backends.compiler.cpu.resizing.varying import filled_in
from tapegrad.backends.compiler.cpu.scratch import GrowingScratch
from tapegrad.backends.compiler.garbage import without_collections
from tapegrad.backends.compiler.ir.kernels import Plan
from tapegrad.backends.compiler.ir.lengths import Unknowns

MOST_BYTES = 16 << 20  # of all its executables. Beyond that, the older half is dropped
_MOST_GROWTH = 8  # Lengths that come back after they were dropped make room for more, up to so many times as much.
_MOST_DROPPED = 2048  # that are remembered
_OWN_BYTES = 4 << 10  # of the Python objects for one
# Lengths that keep coming get code of their own, which is a little quicker and gives the same results. That is when
# they have run for about three times as long as it takes to compile. Both numbers are estimated cycles.
CYCLES_FOR_A_KERNEL, _CYCLES_OF_A_CALL = 30_000_000, 5_000


class Sized:
    """The `run`, `conform` and `finish` of an executable, and how many more calls it takes to earn a better one."""

    __slots__ = ("calls_left", "conform", "finish", "nbytes", "run")

    def __init__(self, executable: Executable, unread: frozenset[int], calls_left: float) -> None:
        executable.phases = []  # they hold the whole plan
        self.run, self.finish, self.calls_left = executable.run, executable.finish, calls_left
        self.conform = functools.partial(executable.conform, unread=unread)
        self.nbytes = executable.nbytes + _OWN_BYTES


class Resizable:
    """`holds()` says whether the plan is right for the values that the unknowns have. All sizes share one arena."""

    def __init__(self, plan: Plan, unknowns: Unknowns, holds: Callable[[], bool], unread: frozenset[int]) -> None:
        self._plan, self._unknowns, self._holds, self._unread = plan, unknowns, holds, unread
        self._scratch, self._kernels = GrowingScratch(), len(list(plan.all_kernels()))
        self._calls_python = any(x.on_host and not hasattr(x.function, "settings") for x in plan.all_kernels())
        self._link = functools.partial(link_general, Requests())
        self.known: dict[tuple[int, ...], Sized | None] = {}
        self.nbytes, self._room = 0, MOST_BYTES
        self._dropped: deque[tuple[int, ...]] = deque(maxlen=_MOST_DROPPED)
        self.left_out: tuple[int, ...] | None = None  # lengths for which there is probably a quicker program
        self.has_left_out = False

    def at(self, lengths: tuple[int, ...]) -> Sized | None:
        """None if the plan does not hold for these lengths."""
        found = self.known.get(lengths)
        if found is not None and found.calls_left > 0:
            found.calls_left -= 1
            if self._calls_python:  # whose functions may hold lengths
                self._unknowns.assume(lengths)
            return found
        if found is None and (lengths in self.known or lengths == self.left_out):
            self.has_left_out |= lengths == self.left_out
            return None
        self._unknowns.assume(lengths)
        with without_collections():
            return self._kept(lengths, self._fixed() if found else self._general() if self._holds() else None)

    def _fixed(self) -> Sized:
        return Sized(Executable(filled_in(self._plan), scratch=self._scratch), self._unread, math.inf)

    def _general(self) -> Sized:
        executable = Executable(filled_in(self._plan), scratch=self._scratch, link=self._link)
        calls = self._kernels * CYCLES_FOR_A_KERNEL // (executable.work + _CYCLES_OF_A_CALL)
        return Sized(executable, self._unread, calls)

    def _kept(self, lengths: tuple[int, ...], new: Sized | None) -> Sized | None:
        self.nbytes += _size(new) - (_size(self.known.pop(lengths)) if lengths in self.known else 0)
        if lengths in self._dropped:
            self._room = min(self._room + 2 * _size(new), _MOST_GROWTH * MOST_BYTES)
        if self.nbytes > self._room:
            for old in list(self.known)[: -(-len(self.known) // 2)]:
                self.nbytes -= _size(self.known.pop(old))
                self._dropped.append(old)
        self.known[lengths] = new
        return new


def _size(x: Sized | None) -> int:
    return x.nbytes if x else _OWN_BYTES
