"""All the tables that calling an eager kernel takes, as formulas. A new shape then costs only their arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.cpu import jobs
from tapegrad.backends.compiler.cpu.calling import Result, caller, caller_words
from tapegrad.backends.compiler.cpu.driver import Header
from tapegrad.backends.compiler.cpu.scratch import Scratch

MOST_SCRATCH_BYTES = 16 << 20  # a kernel that needs more has it for one call only

_scratch = Scratch(MOST_SCRATCH_BYTES)


class Launch:
    """Runs `stages` on the arguments numbered in `feeds` and on new arrays for the `results`, which it returns.

    The stages point into `code`. Their temporaries take `arena_bytes` of the one arena that all launches share.
    """

    def __init__(
        self,
        stages: Sequence[jobs.Stage],
        work: int,
        code: Any,
        feeds: Sequence[int],
        results: Sequence[Result],
        is_tuple: bool = False,
        arena_bytes: int = 0,
    ) -> None:
        words, self._tables = jobs.lay_out(stages, len(feeds) + len(results))
        self._keeps = code, [dtype for _, dtype, _ in results]
        self._formulas: Any = words, caller_words(feeds, results, is_tuple), work, arena_bytes

    def take_formulas(self) -> Any:
        """What `bound` needs the values of. They hold the whole trace, so the launch does not keep them."""
        formulas, self._formulas = self._formulas, None
        return formulas

    def bound(
        self, words: Sequence[int], for_caller: Sequence[int], work: int, arena_bytes: int
    ) -> Callable[[Sequence[Any]], Any]:
        """A function of the kernel's arguments, which any thread may call. This one must hold `state_lock`."""
        run, header = self._tables.started(words, work, self._keeps)
        if arena_bytes:
            run = functools.partial(_run_with_arena, run, header, arena_bytes)
        elif self._tables.threads > 1:  # or else it needs no worker, and the driver keeps its addresses on the stack
            run = functools.partial(_run_in_turn, run)
        return caller(run, for_caller)


def _run_in_turn(run: Callable[..., object], items: tuple[Any, ...]) -> None:
    with state_lock:
        run(items)


def _run_with_arena(run: Callable[..., object], header: Any, nbytes: int, items: tuple[Any, ...]) -> None:
    with state_lock:
        _, header[Header.ARENA] = arena = _scratch.take(nbytes)
        run(items)
        _scratch.give_back(arena)
