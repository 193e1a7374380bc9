"""What eager code keeps of the kernels that it has compiled, and the limits on it."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from tapegrad.backends.arrays.threads import state_lock

T = TypeVar("T")

MOST_CODE_BYTES = 64 << 20
MOST_CALLS = 4096  # each is a few kilobytes of tables
_ENTRY_BYTES = 2048

calls: dict[Hashable, Callable[[Any], Any]] = {}
"""For a kernel and the layout of its arguments, the function that runs it. Many may share one piece of code."""

_code: dict[Hashable, tuple[Any, int]] = {}  # with its bytes; what was asked for last comes last


def remember(key: Hashable, prepare: Callable[..., Any], *details: Any) -> Any:
    """Puts `prepare(*details)` among the `calls`."""
    with state_lock:
        if len(calls) >= MOST_CALLS:
            calls.clear()
        return calls.setdefault(key, prepare(*details))


def compiled(compile: Callable[..., tuple[T, int]], *details: Hashable) -> T:
    """The code that `compile(*details)` returns beside its size in bytes. It is compiled only if it is not kept."""
    key = (compile, details)
    with state_lock:
        if key not in _code:
            _code[key] = compile(*details)
            if _held_bytes() > MOST_CODE_BYTES:
                _drop_older_half()
        _code[key] = _code.pop(key)
        return _code[key][0]


def _held_bytes() -> int:
    return sum(_ENTRY_BYTES + nbytes for _, nbytes in _code.values())


def _drop_older_half() -> None:
    calls.clear()  # they hold code too. Those still in use will ask for theirs again, which makes it recent
    while len(_code) > 1 and _held_bytes() > MOST_CODE_BYTES // 2:
        del _code[next(iter(_code))]
