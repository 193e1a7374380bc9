"""Compiles a solver along with the user's function, so that a solve is quick even where the user has no `jit`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.jit.function import jit_or_else
from tapegrad.autograd.recording.short_errors import ShortErrors
from tapegrad.autograd.scipy.solving.closures import Outline, put_together, take_apart
from tapegrad.backends.compiler.ir.symbols import TraceError

R = TypeVar("R")

_MOST_SOLVERS = 32


class _Solver:
    """`work` for the functions of one outline."""

    def __init__(self, work: Callable[..., Any], outline: Outline) -> None:
        def solve(values: list[Any], data: tuple[Any, ...]) -> Any:
            return work(*put_together(outline, iter(values)), *data)

        self.jitted = jit_or_else(solve, lambda cause: lambda *unused: NotImplemented)
        self.is_refused = False


_solver = functools.lru_cache(_MOST_SOLVERS)(_Solver)


def run_compiled(jit: bool | None, work: Callable[..., R], users: tuple[Any, ...], *data: Any) -> R:
    """`work(*users, *data)`, where `users` has the user's functions and their arguments.

    With `jit` None, it runs as eager code if it cannot be compiled. False and True insist on one or the other.
    """
    if jit is not False and current_trace() is None:
        values: list[Any] = []
        solver = _solver(work, take_apart(users, values))
        if jit or not solver.is_refused:
            try:
                result = solver.jitted(values, data)
            except TraceError:
                if jit:
                    raise
                solver.is_refused = True
            else:
                if result is not NotImplemented:
                    return result
    with ShortErrors():
        return work(*users, *data)
