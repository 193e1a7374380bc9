"""Schedules that are made of others, which take turns or act together."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.optim.plateau import ReduceLROnPlateau
from tapegrad.nn.optim.scheduler import LRScheduler


class _Combined(LRScheduler):
    def _hold(self, schedulers: Sequence[LRScheduler]) -> None:
        for each in schedulers:
            self._require(
                each.optimizer is self.optimizer, "a schedule belongs to another optimizer; give all the same one"
            )
            self._require(not isinstance(each, ReduceLROnPlateau), "a plateau schedule needs the loss; step it apart")
        self._schedulers = list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [each.state_dict() for each in self._schedulers]}

    def _check_state(self, state_dict: Mapping[str, Any]) -> None:
        states = state_dict.get("_schedulers", ())
        self._require(len(states) == len(self._schedulers), f"the state is of {len(states)} schedules; use as many")
        super()._check_state(state_dict)
        for each, state in zip(self._schedulers, states):
            each._check_state(state)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        rates = self._rates()
        for each, state in zip(self._schedulers, state_dict["_schedulers"]):
            each.load_state_dict({**state, "_rates": rates})


class SequentialLR(_Combined):
    """Runs schedules in turn, such as a warm-up and then a cosine. The next starts at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self._attach(optimizer)
        self._require(
            len(milestones) == len(schedulers) - 1 and list(milestones) == sorted(milestones),
            f"{len(schedulers)} schedules need {len(schedulers) - 1} rising milestones, but got {milestones}",
        )
        self._hold(schedulers)
        self._milestones = list(milestones)
        self._replay(last_epoch)

    def _restart(self) -> None:
        self.last_epoch = -1
        self.step()

    def step(self) -> None:
        self._advance()
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        current._restart() if self.last_epoch in (0, *self._milestones) else current.step()
        self._last_lr = current.get_last_lr()


class ChainedScheduler(_Combined):
    """Steps several schedules with one call. Each changes the rates that the one before has left."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        self._require(schedulers, "got no schedules; pass a list of at least one")
        self._attach(schedulers[0].optimizer if optimizer is None else optimizer)
        self._hold(schedulers)

    def _restart(self) -> None:
        first, *others = self._schedulers
        first._restart()
        for each in others:
            each.last_epoch = -1
            each.step()
        self._last_lr = self._rates()

    def step(self) -> None:
        for each in self._schedulers:
            each.step()
        self._last_lr = self._rates()
