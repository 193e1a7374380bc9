"""Calls the body of a loop or a branch, and refuses it if it changes Python's own state.

It is traced once, however often eager code would run it. So a counter or a list would end up wrong, even one that the
jitted function made itself.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapegrad.autograd.jit.reach import Reach
from tapegrad.autograd.jit.refusals import Refusal
from tapegrad.autograd.jit.script import Script
from tapegrad.autograd.jit.snapshot import Snapshot


def call_without_effects(function: Callable[..., Any], *args: Any) -> Any:
    snapshot = Snapshot(Script(), is_for_every_call=False)
    reach = Reach(snapshot)
    reach.escape(function, getattr(function, "__name__", type(function).__name__))
    reach.finish()
    try:
        result = function(*args)
    finally:
        changes, moved = snapshot.undo_changes(), snapshot.rewind_streams()
    if changed := [*changes.refused, *(path for path, _ in changes.flags), *moved]:
        raise Refusal(
            f"a loop or a branch changes `{changed[0]}`, but is traced just once, however often it runs. Keep the "
            "value in the carry or the result, or in a Tensor that you write to; for random numbers use tg.rand",
            reach.where(changed[0]),
        )
    return result
