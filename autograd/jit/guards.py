"""Writes the guards that can be known only once a trace has ended: those on the state and hooks that it met."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit import watch
from tapegrad.autograd.jit.trace import Trace
from tapegrad.autograd.recording.attachments import hooks_of
from tapegrad.autograd.recording.hooks import HOOKED
from tapegrad.backends.compiler.ir.symbols import TraceError


def guard_state(trace: Trace, tensors: dict[int, tuple[Tensor, str]]) -> None:
    """Guards the library's state, and the `tensors` that the function found outside, which come with their paths."""
    script = trace.script
    for holder, name in trace.library_state:
        path, state = f"`{type(holder).__name__}.{name}`", getattr(holder, name)
        script.guard(f"{script.constant(holder)}.{name} is {script.constant(state)}", path)
        if isinstance(state, dict):
            _guard_watched(trace, state, path)
            for x in _items(state):  # of its own state, an optimizer uses only the arrays
                if isinstance(x, Tensor) and x not in state and id(x) in trace.sources and id(x) not in tensors:
                    script.drop(f"{trace.sources[id(x)].variable}._entry is None")
    # The program checks the shapes of its own inputs, but Python code may have asked for another tensor's.
    for key, (tensor, path) in tensors.items():
        if key not in trace.sources and tensor._base is None:
            data = script.let(f"{script.constant(tensor)}._data")
            condition = f"{data}.shape == {tensor.shape} and {data}.dtype == {script.constant(tensor.dtype)}"
            script.guard(condition, f"the shape or dtype of `{path}`")


def _items(state: Any) -> list[Any]:
    return [y for key, x in state.items() for y in (key, x, *(_items(x) if isinstance(x, dict) else ()))]


def _guard_watched(trace: Trace, state: dict[Any, Any], path: str) -> None:
    """Nested dicts are looked through only if one of them has announced a change."""
    before = _items(state)
    checked: list[int | None] = [None]
    is_announced = all(isinstance(x, watch.WatchedDict) for x in (state, *before) if isinstance(x, dict))

    def is_as_before() -> bool:
        version, now = watch.version[0], _items(state)
        is_same = len(now) == len(before) and all(a is b for a, b in zip(now, before))
        checked[0] = version if is_same and is_announced else None
        return is_same

    script = trace.script
    script.guard(
        f"{script.constant(watch.version)}[0] == {script.constant(checked)}[0] or {script.constant(is_as_before)}()",
        path,
        once=(id(state), path),
    )


def _has_hooks(*tensors: Tensor) -> bool:
    return any(hooks_of(x._entry) for x in tensors if x._entry and x._entry.op is None)


def guard_hooks(trace: Trace) -> None:
    script, sources = trace.script, trace.sources.values()
    if _has_hooks(*(x.original for x in sources), *(x.stand_in for x in sources)):
        raise TraceError("a leaf tensor has a hook, which compiled code would not call; remove it, or run without jit")
    tensors = ", ".join(x.variable for x in sources)
    script.guard(f"not {script.constant(HOOKED)} or not {script.constant(_has_hooks)}({tensors})", "a hook")
