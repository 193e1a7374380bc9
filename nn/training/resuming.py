"""`fit`'s checkpoint: the file that a run is saved to, and goes on from."""

from __future__ import annotations

import contextlib
import os
from typing import Any

import numpy as np

from tapegrad.nn import files
from tapegrad.nn.parallel import ranks
from tapegrad.nn.training.compiling import Compiling
from tapegrad.nn.training.position import Position
from tapegrad.nn.training.state import State
from tapegrad.nn.training.totals import Totals

_OPTIONAL = {"position", "unfinished", "shapes"}


class Checkpoint:
    """Keeps the last whole epoch in memory, so that it can be written however the run ends.

    After a stop between two steps, the file also has the epoch that was under way, as "unfinished".
    """

    def __init__(
        self,
        path: files.Path,
        every: int,
        state: State,
        position: Position,
        totals: Totals,
        compiling: Compiling,
        is_parallel: bool,
    ) -> None:
        self._path, self._every, self._is_parallel = files.resolve_path("fit", path), every, is_parallel
        self._state, self._position, self._totals, self._compiling = state, position, totals, compiling
        self._kept: dict[str, Any] = {}
        self._epochs, self._is_written = 0, True

    def _epoch(self) -> dict[str, Any]:
        state = self._state
        position = {"position": self._position.state_dict()} if self._position.steps else {}
        best = {"best_epoch": state.history.best_epoch, "best": state.best}
        return state.snapshot() | position | self._compiling.state_dict() | best

    def keep_epoch(self) -> None:
        self._kept, self._epochs, self._is_written = self._epoch(), self._state.history.epochs, False
        if not self._epochs % self._every:
            self.write()

    def keep_unfinished(self, rate: float, length: int | None) -> None:
        """Keeps the epoch that is under way. It began with the learning `rate`, and has `length` batches."""
        progress = {"position": self._position.state_dict(), "sums": self._totals.sums.numpy()}
        progress |= self._compiling.state_dict()
        self._kept["unfinished"] = self._state.snapshot() | progress | {"rate": rate, "length": length}
        self._is_written = False

    def write(self, has_failed: bool = False) -> None:
        """Writes what is kept, if it is new. A rank that fails will end the others, so it cannot count on rank 0."""
        if self._is_written:
            return
        history = {name: np.array(values[: self._epochs]) for name, values in self._state.history.items()}
        with contextlib.suppress(*([] if ranks.is_first() else [OSError])):  # other machines may lack the folder
            files.write(self._kept | {"history": history}, self._path, ranks.is_first() or has_failed)
        self._is_written = True

    def resume(self) -> bool:
        """Loads the last whole epoch if there is a file. If that does not fit, nothing is changed."""
        name, state = self._path, self._state
        found = [files.load(name)] if os.path.exists(name) and (ranks.is_first() or not self._is_parallel) else []
        if self._is_parallel:
            found = ranks.join().broadcast(found)  # other machines may not see the file
        if not found:
            return False
        saved, before, remedy = found[0], self._epoch(), "call fit as before, or delete the file to start again"
        if not isinstance(saved, dict) or not {"best_epoch", "history"} <= saved.keys():
            raise ValueError(f"fit: {name} exists, but fit did not write it; name another file as the checkpoint")
        history = saved.pop("history")
        if odd := ((saved.keys() ^ before.keys()) - _OPTIONAL) or (history.keys() ^ state.history.keys()):
            raise ValueError(f"fit: this run and the one in {name} differ in {', '.join(sorted(odd))}; {remedy}")
        try:
            state.restore(saved)
        except ValueError as error:
            state.restore(before)
            raise ValueError(f"fit: {name} is from another run; {remedy}. {error}") from None
        for key, values in state.history.items():
            values[:] = history[key].tolist()
        state.history.best_epoch, state.best = saved["best_epoch"], saved["best"]
        if self._position.steps and "position" in saved:
            self._position.load_state_dict(saved["position"])
        self._compiling.load_state_dict(saved)
        self._kept, self._epochs = saved, state.history.epochs
        return True

    def resume_unfinished(self, length: int | None) -> float | None:
        """Goes on within an epoch, if one was saved and has as many batches as now. Returns its first rate."""
        saved, sums = self._kept.get("unfinished"), self._totals.sums
        if saved is None or self._is_parallel or (saved["length"], saved["sums"].shape) != (length, sums.shape):
            return None
        self._state.restore(saved)
        self._position.load_state_dict(saved["position"])
        self._compiling.load_state_dict(saved)
        sums.copy_(saved["sums"].copy())
        return saved["rate"]
