"""What all learning-rate schedules share.

A schedule writes the rates in `optimizer.param_groups`, which a compiled step reads on every call.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any

from tapegrad.nn.optim.optimizer import Optimizer

_NOT_SAVED = ("optimizer", "lr_lambdas", "_scale_fn_custom", "_schedulers", "_batches")


class LRScheduler:
    """The base of schedules. A subclass defines `get_lr`. Call `step()` after each epoch, or after each batch.

    To go on with a run, load a `state_dict()`, or pass the number of its last epoch, from 0, as `last_epoch`.
    """

    _batches = 0  # in an epoch, for a schedule that has been told how many there are

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for group in optimizer.param_groups:
            self._require(
                last_epoch == -1 or "initial_lr" in group,
                "last_epoch needs an optimizer that a schedule has run on; leave it out, and use load_state_dict",
            )
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self.step() if last_epoch < 0 else self._go_on_after(last_epoch)

    def _go_on_after(self, epoch: int) -> None:
        """Sets the rates for a run that has finished this epoch.

        The optimizer's rates mostly include that epoch's step already, so it is taken only if it is missing.
        """
        found = self._rates()
        self._replay(epoch)
        unbroken, self.last_epoch = self._rates(), epoch
        self._set(found)
        self.step()
        if not all(map(math.isclose, self._rates(), unbroken)):
            self._set(found)

    def _replay(self, epoch: int) -> None:
        """Starts again, and takes the steps up to the end of that epoch."""
        self._restart()
        for _ in range(epoch + 1):
            self.step()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__}: expected an optimizer, but got a {type(optimizer).__name__}")
        self.optimizer = optimizer
        self._last_lr = self._rates()

    def _require(self, condition: object, problem: str) -> None:
        if not condition:
            raise ValueError(f"{type(self).__name__}: {problem}")

    def _rates(self, factor: float = 1.0) -> list[float]:
        return [float(group["lr"] * factor) for group in self.optimizer.param_groups]

    def _per_group(self, name: str, value: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, (list, tuple)) else [value] * count
        self._require(len(values) == count, f"{name} has {len(values)} items for {count} groups; give one for each")
        return values

    def _advance(self) -> None:
        self.last_epoch += 1

    def _set(self, rates: list[float]) -> None:
        groups = self.optimizer.param_groups
        self._require(len(rates) == len(groups), "the optimizer's groups have changed; make a new schedule")
        for group, rate in zip(groups, rates):
            group["lr"] = rate
        self._last_lr = rates

    def _restart(self) -> None:
        self._set(self.base_lrs)
        self.last_epoch = -1
        self.step()

    def get_lr(self) -> list[float]:
        """Each group's rate after `self.last_epoch` steps."""
        raise NotImplementedError(f"{type(self).__name__} has no get_lr method; define one that returns a list")

    def get_last_lr(self) -> list[float]:
        """The rate that it last gave each group."""
        return list(self._last_lr)

    def step(self) -> None:
        """Moves on by one epoch, and sets the optimizer's rates."""
        self._advance()
        self._set(self.get_lr())

    def _own_state(self) -> dict[str, Any]:
        return {key: x for key, x in vars(self).items() if key not in _NOT_SAVED}

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of its position and settings, and of the optimizer's rates."""
        return copy.deepcopy(self._own_state()) | {"_rates": self._rates()}

    def _check_state(self, state_dict: Mapping[str, Any]) -> None:
        missing = [key for key in self._own_state() if key not in state_dict]
        self._require(not missing, f"the state lacks {', '.join(missing)}; load it into the kind that saved it")
        self._per_group("the state", state_dict["_last_lr"])

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the position, settings and rates from `state_dict()`. If any is missing, nothing is changed."""
        self._check_state(state_dict)
        # Making a warm-up lowers the rates, even those of an optimizer that has been loaded.
        if "_rates" in state_dict:
            self._set(list(state_dict["_rates"]))
        elif self._rates() == self._last_lr:  # PyTorch's state has only the rates that this one schedule gave
            self._set([float(rate) for rate in state_dict["_last_lr"]])
        vars(self).update(copy.deepcopy({key: state_dict[key] for key in self._own_state()}))
