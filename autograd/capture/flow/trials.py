"""Tries to compile a loop or a branch, and leaves no mark on the trace if that fails."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tapegrad.autograd.capture.flow.aliasing import REASON
from tapegrad.autograd.capture.flow.list_buffers import with_buffers
from tapegrad.autograd.capture.language import lists
from tapegrad.autograd.capture.values import ATOMS, is_a
from tapegrad.backends.compiler.ir.symbols import TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def attempt(
    interpreter: Interpreter, site: Any, compile: Callable[[], None], is_first_pass: bool = False
) -> Exception | None:
    """Tries to compile a loop or a branch. Returns why it could not, and then nothing has changed."""
    if site in interpreter.lessons.plain:
        return TraceError(interpreter.lessons.plain[site])
    if is_first_pass and site in interpreter.lessons.peeled:
        return TraceError(REASON)
    try:
        appended = with_buffers(interpreter, site, compile)
    except interpreter.errors() as error:
        refusals = [x for x in (error.__cause__, error) if isinstance(x, TraceError)]
        return refusals[0] if refusals else TraceError(f"it may raise {_outlined(error)}")  # no `except` sees this
    for target, run in appended:
        lists.append(interpreter, target, run)
    interpreter.effects.close_log()
    return None


def _outlined(error: Exception) -> str:
    return repr(error) if all(is_a(x, ATOMS) for x in error.args) else type(error).__name__
