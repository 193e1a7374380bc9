"""The context: what is attached to the tape for the length of a block. Each thread and asyncio task has its own."""

from __future__ import annotations

from ast import AST
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Protocol

from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.batches import Level
from tapegrad.backends.arrays.threads import mode_variable

Line = tuple[CodeType, int | AST]
"""A place in a function: the offset of an instruction or, under `jit`, a node of its source."""


@dataclass(slots=True)
class Care:
    """Whether a trace takes masks through loops and branches, and if not, whether a gradient has been through one."""

    is_on: bool
    is_lacking: bool = False


class Trace(Protocol):
    """What the tape needs of `jit` while that runs a function on symbols. `jit/trace.py` explains each method."""

    xp: Any
    draft: Any
    care: Care

    def entered(self) -> AbstractContextManager[None]: ...
    def owner_of(self, tensor: Any) -> Trace: ...

    made_in: dict[int, tuple[Any, Any]]

    def follow(self, function: Any, is_body: bool = False) -> Any: ...
    def callers_globals(self) -> dict[str, Any]: ...
    def running_line(self) -> Line | None: ...
    def field(self, record: Any, name: str) -> Any: ...
    def guess(self, x: Any) -> Any: ...
    def ask(self, function: Any, operands: Any) -> Any: ...
    def original(self, tensor: Any) -> Any: ...
    def note_use(self, tensor: Any, live: Any) -> None: ...
    def forbid_use(self, tensor: Any, refusal: Exception) -> None: ...
    def adopt(self, tensor: Any) -> Any: ...
    def as_plain(self, tensor: Any) -> Any: ...
    def is_plain(self, array: Any) -> bool: ...
    def settings(self, holder: Any, name: str) -> Any: ...
    def depend_on(self, holder: Any, name: str) -> None: ...
    def check_gradient(self, outputs: list[Any], inputs: list[Any]) -> None: ...
    def recomputing(self) -> AbstractContextManager[None]: ...


class Following(Protocol):
    """What the tape needs of forward mode in eager code. `forward/follower.py` explains each method."""

    def note(self, entry: Any) -> None: ...
    def keep_up(self) -> None: ...
    def wait_for(self, holder: object, since: int) -> None: ...
    def is_alone(self) -> bool: ...


@dataclass(slots=True)
class Context:
    """Nothing changes a context: `attaching` makes another one."""

    trace: Trace | None = None
    """Set while `jit` runs a function on symbols."""
    levels: Mapping[Level, list[Any]] = field(default_factory=dict)
    """The mappings of `vmap` that are under way, each with the tensors that were first written a batch in it."""
    witnesses: tuple[Callable[..., None], ...] = ()
    """They see each op as `witness(op, args, out, entry)`, for `checkpoint` and `detect_anomaly`."""
    in_transform: Callable[..., Any] | None = None
    """Set while tensors stand for a user's plain numbers. It is offered each op, since pandas would tell them apart."""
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
    """A function of the user's, for our code to call. Under `jit` the trace must see what it reads and does."""
    trace = current_context().trace
    return function if trace is None else trace.follow(function)


def attaching(**changes: Any) -> Setting[Context]:
    """Changes some fields of the context until the end of a `with` block."""
    now = current_context()
    kept: dict[str, Any] = {name: getattr(now, name) for name in Context.__match_args__}
    return Setting(CONTEXT, Context(**kept | changes))
