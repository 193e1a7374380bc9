"""All that a run of `fit` needs to go on: in memory for the best epoch, and in a file for another day."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tapegrad.autograd.random import get_rng_state, set_rng_state
from tapegrad.nn import files, ranks
from tapegrad.nn.module import Module
from tapegrad.nn.optimizer import Optimizer
from tapegrad.nn.training.history import History


class State:
    """`others` are the schedule and the loaders, by name. Those that have a `state_dict` are saved too."""

    def __init__(self, model: Module, optimizer: Optimizer, history: History, others: dict[str, Any]) -> None:
        self.model, self.history = model, history
        own = dict.fromkeys([*model.parameters(), *model.buffers()])
        self._outside = [x for x in optimizer._parameters() if x not in own]  # such as a coefficient in the loss
        self.tensors = [*own, *self._outside]
        self._parts = {"optimizer": optimizer} | {name: x for name, x in others.items() if hasattr(x, "state_dict")}
        self.best: dict[str, Any] | None = None

    def weights(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "other_parameters": [x.detach() for x in self._outside]}

    def set_weights(self, weights: dict[str, Any]) -> None:
        self.model.load_state_dict(weights["model"])
        for x, value in zip(self._outside, weights["other_parameters"], strict=True):
            x.data = value.to(x.device, x.dtype)

    def _whole(self) -> dict[str, Any]:
        return {
            **self.weights(),
            **{name: part.state_dict() for name, part in self._parts.items()},
            "random": get_rng_state(),
            "history": {name: np.array(values) for name, values in self.history.items()},
            "best_epoch": self.history.best_epoch,
            "best": self.best,
        }

    def _set_whole(self, saved: dict[str, Any]) -> None:
        self.set_weights(saved)
        for name, part in self._parts.items():
            part.load_state_dict(saved[name])
        set_rng_state(saved["random"])
        for name, values in self.history.items():
            values[:] = saved["history"][name].tolist()
        self.history.best_epoch, self.best = saved["best_epoch"], saved["best"]

    def save(self, path: files.Path) -> None:
        files.save(self._whole(), path)

    def resume(self, path: files.Path, is_parallel: bool) -> bool:
        """Loads the file if there is one. If it does not fit, nothing is changed."""
        name = files.resolve_path("fit", path)
        saved = [files.load(name)] if os.path.exists(name) and (ranks.is_first() or not is_parallel) else []
        if is_parallel:
            saved = ranks.join().broadcast(saved)  # other machines may not see the file
        if not saved:
            return False
        before, remedy = self._whole(), "call fit as before, or delete the file to start again"
        if not isinstance(saved[0], dict) or "best_epoch" not in saved[0]:
            raise ValueError(f"fit: {name} exists, but fit did not write it; name another file as the checkpoint")
        if odd := (saved[0].keys() ^ before.keys()) or (saved[0]["history"].keys() ^ self.history.keys()):
            raise ValueError(f"fit: this run and the one in {name} differ in {', '.join(sorted(odd))}; {remedy}")
        try:
            self._set_whole(saved[0])
        except ValueError as error:
            self._set_whole(before)
            raise ValueError(f"fit: {name} is from another run; {remedy}. {error}") from None
        return True
