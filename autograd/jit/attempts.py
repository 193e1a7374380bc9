"""Traces one call of a function, as often as it takes for the trace to stand for later calls."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

from tapegrad.autograd.capture.flow.aliasing import REASON
from tapegrad.autograd.capture.interpreter import Interpreter
from tapegrad.autograd.capture.lessons import Fatal, Restart
from tapegrad.autograd.capture.state.exports import Exports
from tapegrad.autograd.capture.state.freezing import leaves_within
from tapegrad.autograd.capture.state.write_back import write_arrays, write_containers
from tapegrad.autograd.capture.tracebacks import is_for_the_user, with_users_lines
from tapegrad.autograd.capture.values import Late, is_a, leaves
from tapegrad.autograd.core.context import RECORDING, current_context, is_grad_enabled
from tapegrad.autograd.core.entry import FRESH
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.guards import guard_hooks, guard_state
from tapegrad.autograd.jit.guesses import Guesses, Probe
from tapegrad.autograd.jit.journal import History
from tapegrad.autograd.jit.launcher import Launcher
from tapegrad.autograd.jit.trace import Trace
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays import switch
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.compiler.ir.symbols import TraceError

_MOST_ATTEMPTS = 100  # each but the last teaches something new
_FRAMES_PER_CALL = 12  # of the interpreter's own, for one that it interprets


def capture(
    function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], history: History, new_trace: Callable[[], Trace]
) -> tuple[Trace, Launcher, list[str]]:
    """The trace, its launcher, and what became of each loop."""
    for _ in range(_MOST_ATTEMPTS):
        trace = new_trace()
        interpreter = trace.interpreter = Interpreter(trace, history.lessons)
        trace.journal, trace.guesses = (
            history.journal,
            Guesses(trace.script, history.journal, history.lessons.confirmed, interpreter.line),
        )
        try:
            with _deeper_stack(), Setting(RECORDING, is_grad_enabled()):
                return trace, _attempt(interpreter, function, args, kwargs), list(interpreter.loops.values())
        except Restart:
            trace.has_calls = False
        except Fatal as fatal:
            raise with_users_lines(fatal.error) from None
        except interpreter.errors() as error:
            raise with_users_lines(error) from error.__cause__
        finally:
            interpreter.outside.take_back()
            del interpreter.outside.arguments  # the interpreter is in cycles, so it would keep the call's arrays alive
            trace.interpreter = None
            trace.draft.close(may_resume=trace.has_calls)
    raise TraceError("the function does something else each time that it is traced")


@contextlib.contextmanager
def _deeper_stack() -> Iterator[None]:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, min(limit * _FRAMES_PER_CALL, 4000)))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _guard_modes(trace: Trace) -> None:
    script = trace.script
    script.guard(f"{script.constant(is_grad_enabled)}() is {is_grad_enabled()}", "no_grad")
    script.guard(f"{script.constant(DEFAULT)}.choice is {script.constant(DEFAULT.choice)}", "the default dtype")
    in_transform = "is not None" if current_context().in_transform else "is None"
    script.guard(f"{script.constant(current_context)}().in_transform {in_transform}", "the enclosing transform")
    if current_context().in_transform:
        trace.levels.guard()
        relation = "is not" if current_context().follower else "is"
        script.guard(f"{script.constant(current_context)}().follower {relation} None", "the enclosing transform")
    # Until the GPU has been asked for there is one backend, and nothing quicker to test than that.
    in_use = f"{script.constant(switch.current)}() == {switch.current()!r}"
    script.guard(in_use if DEVICE_ARRAYS else f"not {script.constant(DEVICE_ARRAYS)}", "the backend")


def _attempt(interpreter: Interpreter, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Launcher:
    trace, outside, effects = interpreter.trace, interpreter.outside, interpreter.effects
    _guard_modes(trace)
    arguments = outside.arguments
    arguments.is_changing, arguments.shared = interpreter.lessons.has_changed, interpreter.lessons.shared
    positional = arguments.bind(args, "args", "the arguments")
    keywords = arguments.bind(kwargs, "kwargs", "the keyword arguments")
    outside.note(function, getattr(function, "__name__", type(function).__name__))

    steps, raises, passed = effects.steps, False, arguments.variables
    with trace.running():
        try:
            result = interpreter.call(function, *positional, **keywords)
            for x in leaves_within(outside, result):  # the caller may go on to call `backward`
                if is_a(x, Tensor) and x._entry and x._entry.state == FRESH:
                    interpreter.before_backward(x)
            _check_repeatable(interpreter)
            write_containers(interpreter, arguments.containers + outside.inputs.containers)
            arrays = [*arguments.arrays, *outside.inputs.arrays, *outside.arrays.values()]
            write_arrays(interpreter, arrays, interpreter.arrays.constants())
            passed |= outside.inputs.variables | {id(x.given): x.variable for x in arrays}
        except Probe:
            result, steps, raises = TraceError("jit: a value changed while it was being found"), [], True
        except interpreter.errors() as error:
            shows_values = any(is_a(x, (Late, Tensor, Proxy)) for x in leaves(error.args))
            if not is_for_the_user(error, interpreter.raised) or not (
                shows_values or trace.guesses.taken or effects.reports
            ):
                if trace.guesses.is_unsure:  # this call may never get there
                    trace.guesses.confirm()
                    raise Restart from None
                raise
            result, steps, raises = error, effects.reports, True
        if interpreter.early.has_any:
            steps = [Late(trace.journal.clear, (), {}), *steps]
        launcher = Launcher(trace, Exports(interpreter, passed, steps), result, raises)
    if sites := interpreter.aliases.broken():
        interpreter.reconsider(sites, REASON)
    outside.take_back()
    outside.guard_exchanged()
    guard_state(trace, outside.tensors)
    guard_hooks(trace)
    return launcher


def _check_repeatable(interpreter: Interpreter) -> None:
    draft = interpreter.trace.draft
    if interpreter.outside.is_stale:
        raise Restart
    interpreter.arrays.check_writes()
    interpreter.effects.check_readers()
    if draft.has_refused:
        raise TraceError(
            "the function asks for a tensor's values, which are not known while it is traced, and catches the error; "
            "eager code would take another path, so move that part outside"
        )
    if draft.has_failed:
        raise TraceError(
            "the function catches an error that a loop or a branch raised while it was traced; "
            "eager code might not get there, so catch it inside the loop or the branch"
        )
