"""Schedules that raise the rate and lower it again, while the momentum does the opposite."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.optim.scheduler import LRScheduler

PerGroup = float | Sequence[float]
"""One number for all the groups of parameters, or one for each."""


class _Cycle(LRScheduler):
    """A subclass defines `_get_momenta` beside `get_lr`. For Adam, the momentum is the first of the `betas`."""

    def _attach_momentum(self, optimizer: Optimizer, cycle_momentum: bool) -> None:
        self._attach(optimizer)
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self.use_beta1 = "betas" in optimizer.defaults
            self._require(
                self.use_beta1 or "momentum" in optimizer.defaults,
                f"{type(optimizer).__name__} has no momentum to cycle; pass cycle_momentum=False",
            )

    def _put_in_groups(self, **settings: Sequence[float]) -> None:
        for key, values in settings.items():
            for group, value in zip(self.optimizer.param_groups, values):
                group[key] = value

    def _get_momenta(self) -> list[float]:
        raise NotImplementedError

    def _set_momenta(self, momenta: list[float]) -> None:
        for group, momentum in zip(self.optimizer.param_groups, momenta):
            if self.use_beta1:
                group["betas"] = (momentum, group["betas"][1])
            else:
                group["momentum"] = momentum

    def step(self) -> None:
        """Moves on by one batch, and sets the optimizer's rates and momenta."""
        super().step()
        if self.cycle_momentum:
            self._set_momenta(self._get_momenta())

    def state_dict(self) -> dict[str, Any]:
        groups = self.optimizer.param_groups if self.cycle_momentum else []
        return super().state_dict() | {"_momenta": [g["betas"][0] if self.use_beta1 else g["momentum"] for g in groups]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        if self.cycle_momentum:  # making the schedule has reset them, even in an optimizer that had been loaded
            self._set_momenta(state_dict.get("_momenta") or self._get_momenta())


# Where a phase of `OneCycleLR` may start or end, as the keys of a group's rate and momentum.
_FIRST, _PEAK, _LAST = ("initial_lr", "max_momentum"), ("max_lr", "base_momentum"), ("min_lr", "max_momentum")


def _phase(end_step: float, start: tuple[str, str], end: tuple[str, str]) -> dict[str, Any]:
    rates = {"start_lr": start[0], "end_lr": end[0]}
    return {"end_step": end_step, **rates, "start_momentum": start[1], "end_momentum": end[1]}


class OneCycleLR(_Cycle):
    """Raises the rate from `max_lr / div_factor` to `max_lr`, then lowers it to its start over `final_div_factor`.

    Call `step()` after each batch. Give `total_steps`, or `epochs` and `steps_per_epoch`. The rise takes the fraction
    `pct_start` of them. With `three_phase`, the rate first falls as fast as it rose.

    >>> optimizer = optim.SGD([nn.Parameter(0.0)])
    >>> schedule = optim.lr_scheduler.OneCycleLR(optimizer, 1.0, total_steps=6, pct_start=0.5)
    >>> [schedule.step() or round(schedule.get_last_lr()[0], 2) for _ in range(5)]
    [0.52, 1.0, 0.75, 0.25, 0.0]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach_momentum(optimizer, cycle_momentum)
        self._batches = (steps_per_epoch or 0) if total_steps is None else 0
        total = max(epochs or 0, 0) * self._batches if total_steps is None else total_steps
        self._require(total >= 1, "give total_steps, or else epochs and steps_per_epoch, as numbers of 1 or more")
        self._require(0 <= pct_start <= 1, f"pct_start must be from 0 to 1, but got {pct_start}")
        self._require(
            anneal_strategy in ("cos", "linear"), f"anneal_strategy is 'cos' or 'linear', but got {anneal_strategy!r}"
        )
        self.total_steps, self._anneal_func_type, rise = total, anneal_strategy, float(pct_start * total) - 1
        middle = [_phase(2 * rise, _PEAK, _FIRST)] if three_phase else []
        last = _phase(total - 1, _FIRST if three_phase else _PEAK, _LAST)
        self._schedule_phases = [_phase(rise, _FIRST, _PEAK), *middle, last]
        if last_epoch == -1:
            peaks = self._per_group("max_lr", max_lr)
            lows, highs = self._per_group("base_momentum", base_momentum), self._per_group("max_momentum", max_momentum)
            firsts = [peak / div_factor for peak in peaks]
            self._put_in_groups(initial_lr=firsts, max_lr=peaks, min_lr=[first / final_div_factor for first in firsts])
            if cycle_momentum:
                self._put_in_groups(max_momentum=highs, base_momentum=lows)
        super().__init__(optimizer, last_epoch)

    def _values(self, setting: str) -> list[float]:
        """Each group's "lr" or "momentum" at this step.

        Each phase in turn moves the values towards its end, by as much of it as is done. A choice of the current
        phase would compile a jitted step again for each.
        """
        groups, phases, now, start = self.optimizer.param_groups, self._schedule_phases, self.last_epoch, 0.0
        values = [group[phases[0][f"start_{setting}"]] for group in groups]
        for phase in phases:
            end, key = phase["end_step"], phase[f"end_{setting}"]
            done = max((now - start) / (end - start), 0.0) if end > start else float(now > end and now >= start)
            done = done if phase is phases[-1] else min(done, 1.0)
            left = (1 + math.cos(math.pi * done)) / 2 if self._anneal_func_type == "cos" else 1 - done
            values, start = [value * left + group[key] * (1 - left) for value, group in zip(values, groups)], end
        return values

    def _advance(self) -> None:
        if self.last_epoch >= self.total_steps:
            raise ValueError(
                f"OneCycleLR: all of its {self.total_steps} steps have been taken; "
                "make total_steps the number of epochs times the number of batches in each"
            )
        super()._advance()

    def get_lr(self) -> list[float]:
        return [max(rate, 0.0) for rate in self._values("lr")]  # a straight line passes 0 after the last step

    def _get_momenta(self) -> list[float]:
        return self._values("momentum")


class CyclicLR(_Cycle):
    """Takes the rate from `base_lr` to `max_lr` and back along straight lines, over and over. Step after each batch.

    In the mode "triangular2" each cycle is half as high as the last, and in "exp_range" the height shrinks by `gamma`
    at each step. Or `scale_fn` gives the height, from the count of "cycle"s or of "iterations", as `scale_mode` says.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach_momentum(optimizer, cycle_momentum)
        down, modes = (
            step_size_up if step_size_down is None else step_size_down,
            ("triangular", "triangular2", "exp_range"),
        )
        self._require(step_size_up > 0 and down >= 0, f"the steps must be positive, but got {step_size_up} and {down}")
        self._require(scale_fn or mode in modes, f"mode is one of {modes}, but got {mode!r}")
        self._require(
            scale_mode in ("cycle", "iterations"), f"scale_mode is 'cycle' or 'iterations', not {scale_mode!r}"
        )
        self.total_size, self.step_ratio = float(step_size_up + down), step_size_up / (step_size_up + down)
        self.mode, self.gamma, self._scale_fn_custom, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.max_lrs = self._per_group("max_lr", max_lr)
        if cycle_momentum:
            self.base_momentums = self._per_group("base_momentum", base_momentum)
            self.max_momentums = self._per_group("max_momentum", max_momentum)
        if last_epoch == -1:
            self._put_in_groups(initial_lr=self._per_group("base_lr", base_lr))
        super().__init__(optimizer, last_epoch)

    def _height(self) -> float:
        """How far the rate is from its base towards its maximum."""
        cycles, done = self.last_epoch // self.total_size, self.last_epoch % self.total_size / self.total_size
        height = min(done / self.step_ratio, (1 - done) / (1 - self.step_ratio) if self.step_ratio < 1 else 1.0)
        if self._scale_fn_custom is not None:
            return height * self._scale_fn_custom(int(cycles) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return height * self.gamma**self.last_epoch
        return height * 0.5**cycles if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        return [low + (high - low) * self._height() for low, high in zip(self.base_lrs, self.max_lrs)]

    def _get_momenta(self) -> list[float]:
        return [high - (high - low) * self._height() for low, high in zip(self.base_momentums, self.max_momentums)]
