"""The two ends of a `with` block."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls import purity
from tapegrad.autograd.capture.language import attributes
from tapegrad.autograd.capture.tracebacks import Stopped, is_for_the_user
from tapegrad.autograd.capture.values import Late

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def enter(interpreter: Interpreter, manager: Any) -> tuple[Any, Any]:
    """What a `with` gives, and the function that ends it."""
    if not _is_opaque(interpreter, manager):
        leave = functools.partial(interpreter.call, attributes.special(interpreter, manager, "__exit__"))
        return interpreter.call(attributes.special(interpreter, manager, "__enter__")), leave
    journal, interpreter.statement = interpreter.trace.journal, None
    is_late = type(manager) is Late and manager.function is np.printoptions  # as the prints inside it are
    entered = interpreter.effects.call(journal.enter, (manager,), {}, is_late=is_late)
    return entered, lambda *error: interpreter.effects.call(journal.leave, (manager, *error), {}, is_late=is_late)


def _is_opaque(interpreter: Interpreter, manager: Any) -> bool:
    return type(manager) is Late or not (
        purity.is_seen_into(manager)
        or purity.is_plumbing(attributes.special(interpreter, manager, "__exit__"), interpreter.frame.is_library)
    )


def leave_with(interpreter: Interpreter, manager: Any, leave: Any, error: BaseException) -> bool:
    """Calls an `__exit__` for an exception. Returns whether that swallows it."""
    if is_for_the_user(error, interpreter.raised):
        error = error.stop if type(error) is Stopped else error
        return interpreter.decide(leave(type(error), error, error.__traceback__))
    if not _is_opaque(interpreter, manager):
        with contextlib.suppress(BaseException):  # the trace is given up, but a mode such as `no_grad` must end
            leave(None, None, None)
    return False
