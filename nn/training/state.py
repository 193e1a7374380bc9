"""The parts of a run of `fit` that change as it trains."""

from __future__ import annotations

import copy
from typing import Any

from tapegrad.autograd.ops.random import get_rng_state, set_rng_state
from tapegrad.nn.module import Module
from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.training.history import History


class State:
    """A run's model, optimizer and history. Of `others`, the schedule and loaders, it saves any with a `state_dict`."""

    def __init__(self, model: Module, optimizer: Optimizer, history: History, others: dict[str, Any]) -> None:
        self.model, self._optimizer, self.history = model, optimizer, history
        own = dict.fromkeys([*model.parameters(), *model.buffers()])
        self._outside = [x for x in optimizer._parameters() if x not in own]  # such as a coefficient in the loss
        self.tensors = [*own, *self._outside]
        self._others = {name: x for name, x in others.items() if hasattr(x, "state_dict")}
        self.best: dict[str, Any] | None = None

    def weights(self) -> dict[str, Any]:
        return {"model": self.model.state_dict(), "other_parameters": [x.detach() for x in self._outside]}

    def set_weights(self, weights: dict[str, Any]) -> None:
        self.model.load_state_dict(weights["model"])
        for x, value in zip(self._outside, weights["other_parameters"], strict=True):
            x.data = value.to(x.device, x.dtype)

    def snapshot(self) -> dict[str, Any]:
        """All that a step changes. It shares the arrays, since a write gives a tensor a new one."""
        # A loader of the user's may hand out the very dict that it goes on changing.
        others = {name: copy.deepcopy(part.state_dict()) for name, part in self._others.items()}
        return {**self.weights(), "optimizer": self._optimizer.state_dict(), **others, "random": get_rng_state()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.set_weights(snapshot)
        self._optimizer.load_state_dict(snapshot["optimizer"])
        for name, part in self._others.items():
            part.load_state_dict(copy.deepcopy(snapshot[name]))
        set_rng_state(snapshot["random"])
