"""Traces one call of a function, makes sure that it can be repeated, and compiles it."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import Any

from tapegrad.autograd import trees
from tapegrad.autograd.jit.launcher import Launcher
from tapegrad.autograd.jit.origins import users_line
from tapegrad.autograd.jit.reach import Reach
from tapegrad.autograd.jit.snapshot import Snapshot
from tapegrad.autograd.jit.trace import Trace
from tapegrad.autograd.modes import IN_TRANSFORM, RECORDING, TRACE, setting
from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.plan import plan
from tapegrad.backends.compiler.symbolic import TraceError


class Program:
    """`launch(args, kwargs)` returns the function's result, or a `Miss` if this program does not suit the call."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        trace = Trace()
        try:
            launcher = _run(trace, function, args, kwargs)
        except TraceError as error:
            line = users_line(error.__traceback__) or _definition(function)
            error.args = (f"jit: {error} ({line})",)
            raise
        finally:
            trace.xp.closed = True
        self.graph = launcher.graph
        self.plan = plan(self.graph)
        self.executable = Executable(self.plan)
        self.launch = launcher.define(self.executable)


def _definition(function: Any) -> str:
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}, line {code.co_firstlineno}" if code else f"in {type(function).__name__}"


def _run(trace: Trace, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Launcher:
    script = trace.script
    for mode, name in ((RECORDING, "no_grad"), (IN_TRANSFORM, "the enclosing transform")):
        script.guard(f"{script.constant(mode.get)}() is {mode.get()}", name)
    arguments = trace.bind(args, "args", "the arguments"), trace.bind(kwargs, "kwargs", "the keyword arguments")
    passed = trees.map_leaves(id, arguments)

    snapshot = Snapshot(script)
    snapshot.global_generators()
    reach = _reach(snapshot, function, args, trace.objects)
    try:
        with setting(TRACE, trace):
            result = function(*arguments[0], **arguments[1])
    finally:
        changed = snapshot.undo_changes()

    changed += ["a list or dict among its arguments"] if trees.map_leaves(id, arguments) != passed else []
    changed = [f"`{path}`" for path in changed] + [path for x, symbol, path in trace.arrays if x._data is not symbol]
    if changed:
        raise TraceError(
            f"the function changes {' and '.join(changed)}, which would happen only once; "
            "do that outside it, or keep the value in a Tensor and write to it in place (t += 1, t[...] = v)"
        )
    if drawn := snapshot.drawn_from():
        raise TraceError(
            f"the function draws from {drawn[0]}, which would give the same numbers on every call; "
            "use tg.rand, tg.randn or tg.randint, or draw outside and pass the numbers in"
        )
    with setting(TRACE, trace):
        launcher = Launcher(trace, result, reach.seen)
    snapshot.write_guards()
    trace.library_state.write_guards()
    return launcher


def _reach(snapshot: Snapshot, function: Any, args: tuple[Any, ...], objects: list[tuple[Any, str]]) -> Reach:
    reach, known = Reach(snapshot), {}
    if isinstance(function, types.FunctionType):
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        known = {name: x for name, x in zip(names, args) if any(x is thing for thing, _ in objects)}
        reach.function(function, known)
    else:
        reach.escape(function, getattr(function, "__name__", type(function).__name__))
    for thing, path in objects:
        if sum(thing is x for x in known.values()) < sum(thing is x for x, _ in objects):
            reach.escape(thing, path)
    reach.finish()
    reach.seen.update({id(x): x for x in known.values()})
    return reach
