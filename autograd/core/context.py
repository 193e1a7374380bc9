"""The context: what is attached to the tape for the length of a block. Each thread and asyncio task has its own."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tapegrad.autograd.recording.interfaces import Following, Trace
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.batches import Level
from tapegrad.backends.arrays.threads import mode_variable


@dataclass(slots=True)
class Context:
    """In plain code every field is empty. A context is never changed: `attaching` makes another one."""

    trace: Trace | None = None
    """Set while `jit` runs a function on symbols."""
    levels: Mapping[Level, list[Any]] = field(default_factory=dict)
    """The calls of `vmap` that are running. Each lists the tensors into which it has written a batch."""
    witnesses: tuple[Callable[..., None], ...] = ()
    """They see each op as `witness(op, args, out, entry)`, for `checkpoint` and `detect_anomaly`."""
    in_transform: Callable[..., Any] | None = None
    """Set inside a transform. It sees each op that has a plain operand, to keep to pandas' rules for labels."""
    differentiates: bool = False
    """Set inside `grad` and the like. It is only a hint, which saves tracing a loop's body twice."""
    lanes: Any = None
    """Set in a branch or a pass of a loop that only some of the examples of `vmap` take; see `recording/lanes.py`."""
    follower: Following | None = None
    """Set inside `jvp` and the like, where tangents are computed close behind the values."""
    intercepts: bool = field(init=False)
    """Whether even an op on plain tensors must go through the seam."""

    def __post_init__(self) -> None:
        self.intercepts = bool(self.trace or self.levels or self.witnesses or self.follower)


CONTEXT = mode_variable("context", Context())
RECORDING = mode_variable("recording", True)
current_context, is_grad_enabled = CONTEXT.get, RECORDING.get


def current_trace() -> Trace | None:
    return current_context().trace


def followed(function: Any) -> Any:
    """What the library calls in place of a user's function, so that under `jit` the trace sees what that does."""
    trace = current_context().trace
    return function if trace is None else trace.follow(function)


def attaching(**changes: Any) -> Setting[Context]:
    """Changes some fields of the context until the end of a `with` block."""
    now = current_context()
    kept: dict[str, Any] = {name: getattr(now, name) for name in Context.__match_args__}
    return Setting(CONTEXT, Context(**kept | changes))
