"""The calls that a launcher makes before its program, such as draws of NumPy's random numbers.

A guard may fail after one, and then another launcher or a new trace starts over. The journal gives that the same
result, so that each call is made once.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.capture.lessons import Lessons
from tapegrad.backends.compiler.ir.symbols import TraceError


class Failure(NamedTuple):
    """Takes the place of the result of a call that raised."""

    error: Exception


class Journal:
    """The results of one call's early calls, and the `outcomes` that it has shown the trace's guesses to have."""

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}
        self.batches: list[Any] = []  # of calls that were made for all passes of a loop; see `capture/flow/draws.py`
        self._entered: list[Any] = []
        self.outcomes: tuple[Any, ...] = ()

    @property
    def has_calls(self) -> bool:
        return bool(self._results or self.batches)

    def has(self, key: Hashable) -> bool:
        for batch in self.batches if key not in self._results else ():
            if key in batch:
                self._results.update(batch.one_by_one())
        return key in self._results

    def enter(self, manager: Any) -> Any:
        """Begins a `with` block on another library's object, such as a lock."""
        result = manager.__enter__()
        self._entered.append(manager)
        return result

    def leave(self, manager: Any, *error: Any) -> Any:
        for place in [i for i, x in enumerate(self._entered) if x is manager][-1:]:
            del self._entered[place]
        return manager.__exit__(*error)

    def unwind(self, error: BaseException) -> None:
        """Ends the blocks that a call which raises has left open."""
        while self._entered:
            self._entered.pop().__exit__(type(error), error, error.__traceback__)

    def call(self, key: Hashable, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self.has(key):
            try:
                result = function(*args, **kwargs)
                is_reused = function is next and type(result) is np.ndarray  # an iterator may refill one array
                self._results[key] = result.copy() if is_reused else result
            except Exception as error:
                self._results[key] = Failure(error)
        return self._results[key]

    def clear(self) -> None:
        self._results.clear()
        self.batches.clear()
        self.outcomes = ()


class History:
    """What the programs of one function share."""

    def __init__(self) -> None:
        self.journal, self.lessons = Journal(), Lessons()
        self.is_careful = False
        self.is_on_gpu = False  # whether the last one was. There every length is built in


def unchanged(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a function on copies of lists and arrays that the traced code made, and goes on using as they were."""
    given = trees.map_leaves(lambda x: copy.copy(x) if type(x) in (np.ndarray, set) else x, (args, kwargs))
    result = function(*given[0], **given[1])
    before, after = trees.leaves((args, kwargs)), trees.leaves(given)
    if len(before) != len(after) or not all(map(_is_as_before, before, after)):
        raise TraceError(
            f"jit: `{getattr(function, '__name__', function)}` changes a list or an array that was made inside the "
            "function, which compiled code would not see; call it outside"
        )
    return result


def _is_as_before(a: Any, b: Any) -> bool:
    return a.tobytes() == b.tobytes() if type(a) is np.ndarray else a == b if type(a) is set else a is b
