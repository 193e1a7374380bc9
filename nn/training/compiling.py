"""Decides which of `fit`'s steps run under `jit`, so that a resumed run decides as an unbroken one does."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.function import MOST_PROGRAMS, jit_or_else
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.nn.training.progress import note

Step = Callable[[Any], Any]

STEPS_TO_EARN_A_PROGRAM = 50
_MOST_COUNTED = 4096  # shapes


def undoing(function: Step, tensors: list[Tensor]) -> Step:
    """Gives an eager function what a compiled one has: if it raises, the tensors are as they were."""

    def call(key: Any) -> Any:
        before = [x._data for x in tensors]
        try:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # the step's checks report these
                return function(key)
        except BaseException:
            for x, data in zip(tensors, before):
                x._data = data
            raise

    return call


class Compiling:
    """Eager code rounds in another way than a program does, so it matters which of them takes a step.

    `jit` goes by the programs that it has, which a resumed run has lost. So once a step has compiled too often, it goes
    by how often each shape of batch has come, and those counts are saved with the run.
    """

    def __init__(self, state: list[Tensor], use_jit: bool) -> None:
        self._state, self._use_jit, self._has_explained = state, use_jit, False
        self._counts: dict[str, Counter[str]] = {}  # for each step that has compiled too often

    def state_dict(self) -> dict[str, Any]:
        return {"shapes": {name: dict(counts) for name, counts in self._counts.items()}} if self._counts else {}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        self._counts = {name: Counter(counts) for name, counts in saved.get("shapes", {}).items()}

    def _explain(self, reason: str) -> None:
        if not self._has_explained:
            note(f"running {reason}")
        self._has_explained = True

    def step(self, name: str, function: Step) -> Step:
        """The function under `jit` if that works and pays, and else eager."""
        eager, is_refused = undoing(function, self._state), False

        def instead(cause: str) -> Step:
            self._explain(f"some steps without jit, because {cause} keeps changing")
            self._counts.setdefault(name, Counter())
            return eager

        for_any_shape, for_one_shape = jit_or_else(function, instead), dict[str, Step]()

        def chosen(key: Any) -> Step:
            if name not in self._counts:
                return for_any_shape
            if not _earns(self._counts[name], shapes := _shapes_of(key)):
                return eager
            return for_one_shape.get(shapes) or for_one_shape.setdefault(shapes, jit_or_else(function, instead))

        def call(key: Any) -> Any:
            nonlocal is_refused
            if not is_refused:
                try:
                    return chosen(key)(key)
                except TraceError as error:
                    is_refused = True
                    self._explain(f"without jit, because {' '.join(str(error).removeprefix('jit: ').split())}")
            return eager(key)

        return call if self._use_jit else eager


def _shapes_of(key: Any) -> str:
    """A key is a batch, the numbers of some rows, or None."""
    return str([np.shape(x) for x in key] if isinstance(key, (tuple, list)) else np.shape(key))


def _earns(counts: Counter[str], shapes: str) -> bool:
    """Counts one more step. Of the shapes that have come often enough, the first few get programs."""
    if counts[shapes] == STEPS_TO_EARN_A_PROGRAM - 1:
        counts[shapes] += sum(count == STEPS_TO_EARN_A_PROGRAM for count in counts.values()) < MOST_PROGRAMS
    elif counts[shapes] < STEPS_TO_EARN_A_PROGRAM and (shapes in counts or len(counts) < _MOST_COUNTED):
        counts[shapes] += 1
    return counts[shapes] == STEPS_TO_EARN_A_PROGRAM
