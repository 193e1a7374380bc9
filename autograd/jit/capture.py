"""Traces one call of a function, and makes sure that the trace can stand for later calls."""

from __future__ import annotations

import contextlib
import random
import sys
import types
from collections import Counter
from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.context import (
    current_context,
    is_grad_enabled,
)
from tapegrad.autograd.jit.arguments import Arguments
from tapegrad.autograd.jit.effects import watching_calls
from tapegrad.autograd.jit.guards import guard_hooks, guard_state
from tapegrad.autograd.jit.launcher import Launcher
from tapegrad.autograd.jit.reach import Reach
from tapegrad.autograd.jit.refusals import Refusal
from tapegrad.autograd.jit.results import Results
from tapegrad.autograd.jit.snapshot import Changes, Snapshot
from tapegrad.autograd.jit.stream_positions import as_stream
from tapegrad.autograd.jit.trace import Trace
from tapegrad.backends.arrays import switch
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.threads import if_loaded
from tapegrad.backends.compiler.ir.symbols import TraceError

_MOST_ATTEMPTS = 4


def capture(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], new_trace: Callable[[], Trace]
) -> tuple[Trace, Launcher]:
    recognised: set[int] = set()
    for _ in range(_MOST_ATTEMPTS):
        trace = new_trace()
        try:
            launcher = _attempt(trace, function, args, kwargs, recognised)
        finally:
            trace.draft.close(may_resume=trace.has_calls)
        if launcher is not None:
            return trace, launcher
    raise TraceError("the function makes new state on every call; make it once, outside")


def _attempt(
    trace: Trace, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], recognised: set[int]
) -> Launcher | None:
    """None if it has learnt something that calls for another trace.

    That is something loaded or set up on first use, or arguments to add to `recognised`, which get no stand-in.
    """
    script, arguments = trace.script, Arguments(trace, recognised)
    script.guard(f"{script.constant(is_grad_enabled)}() is {is_grad_enabled()}", "no_grad")
    in_transform = "is not None" if current_context().in_transform else "is None"
    script.guard(f"{script.constant(current_context)}().in_transform {in_transform}", "the enclosing transform")
    if current_context().in_transform:
        trace.levels.guard()
    # Until the GPU has been asked for there is one backend, and nothing quicker to test than that.
    in_use = f"{script.constant(switch.current)}() == {switch.current()!r}"
    script.guard(in_use if DEVICE_ARRAYS else f"not {script.constant(DEVICE_ARRAYS)}", "the backend")
    positional = arguments.bind(args, "args", "the arguments")
    keywords = arguments.bind(kwargs, "kwargs", "the keyword arguments")

    snapshot = Snapshot(script)
    reach = _reach(snapshot, function, args, arguments.objects)
    if recognisable := reach.recognisable():
        if not recognisable.isdisjoint(trace.sources):
            recognised |= recognisable
            return None
        for source in trace.sources.values():
            script.guard(
                f"id({source.variable}) not in {script.constant(recognisable)}", f"the identity of {source.path}"
            )
    try:
        with trace.running(), watching_calls() if reach.is_suspect else contextlib.nullcontext():
            result = function(*positional, **keywords)
    finally:
        changes, moved = snapshot.undo_changes(), snapshot.rewind_streams()

    _check_repeatable(trace, reach, arguments, changes, moved)
    if changes.has_set_up or any(name in sys.modules for name in reach.unloaded):
        return None

    with trace.running():
        launcher = Launcher(
            trace,
            Results(trace, reach.seen, arguments.variables, {}),
            result,
            [statement for _, statement in changes.flags],
        )
    guard_state(trace, reach)
    guard_hooks(trace)
    return launcher


def _check_repeatable(trace: Trace, reach: Reach, arguments: Arguments, changes: Changes, moved: list[str]) -> None:
    if changed := [f"`{path}`" for path in changes.refused] + arguments.changed():
        raise Refusal(
            f"the function changes {' and '.join(changed)}, which would happen only once. Do that outside it, or keep "
            "the value in a Tensor and write to it in place (t += 1, t[...] = v). If it is a one-time set-up, "
            "call the function once without jit first",
            reach.where(changes.refused[0]) if changes.refused else "",
        )
    if moved:
        raise Refusal(
            f"the function advances `{moved[0]}`, which would happen only once; "
            "use tg.rand, tg.randn or tg.randint for random numbers, or do that outside and pass the values in",
            reach.where(moved[0]),
        )
    if trace.draft.has_refused:
        raise TraceError(
            "the function asks for a tensor's values, which are not known while it is traced, and catches the error; "
            "eager code would take another path, so move that part outside"
        )
    if trace.draft.has_failed:
        raise TraceError(
            "the function catches an error that a loop or a branch raised while it was traced; "
            "eager code might not get there, so catch it inside the loop or the branch"
        )


def _reach(snapshot: Snapshot, function: Any, args: tuple[Any, ...], objects: list[tuple[Any, str]]) -> Reach:
    reach, known, passed = Reach(snapshot), {}, Counter(id(thing) for thing, _ in objects)
    if isinstance(function, types.FunctionType):
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        known = {name: x for name, x in zip(names, args) if id(x) in passed}
        reach.function(function, known)
    else:
        reach.escape(function, getattr(function, "__name__", type(function).__name__))
    unnamed = passed - Counter(map(id, known.values()))
    for thing, path in objects:
        if id(thing) in unnamed:
            reach.escape(thing, path)
    reach.finish()
    reach.seen.update({id(x): x for x in known.values()})
    for module, path in ((random, "random"), (if_loaded("numpy.random"), "np.random")):
        if (stream := as_stream(module)) is not None:
            snapshot.stream(stream, path)
        else:
            reach.unloaded.add("numpy.random")
    return reach
