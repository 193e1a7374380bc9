"""Learning-rate schedules, with PyTorch's formulas.

A schedule writes the rates in `optimizer.param_groups`, which a compiled step reads on every call.
Most compute a rate from the one before, so several can act on one optimizer.
"""

from __future__ import annotations

import bisect
import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tapegrad.autograd.core.context import current_trace
from tapegrad.backends.compiler.ir.tracer import TraceError
from tapegrad.nn.optim.optimizer import Optimizer

__all__ = [
    "ConstantLR", "CosineAnnealingLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "ReduceLROnPlateau", "SequentialLR", "StepLR",
]  # fmt: skip


class LRScheduler:
    """The base of schedules. A subclass defines `get_lr`. Call `step()` after each epoch, or after each batch.

    To go on with a run, load a `state_dict()`, or pass the number of its last epoch, from 0, as `last_epoch`.
    """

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
        """The optimizer's rates mostly include that epoch's step already, so it is taken only if it is missing."""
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
        if current_trace() is not None:
            raise TraceError(
                f"{type(self).__name__}.step() would run only once; call it outside the jitted function, "
                "which takes the new rate without compiling again"
            )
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
        return {key: x for key, x in vars(self).items() if key not in ("optimizer", "lr_lambdas", "_schedulers")}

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


class StepLR(LRScheduler):
    """Multiplies the rate by `gamma` after every `step_size` steps.

    >>> optimizer = optim.SGD([nn.Parameter(0.0)], lr=1.0)
    >>> schedule = optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)]
    [1.0, 0.5, 0.5, 0.25]
    """

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self._require(step_size >= 1, f"step_size must be 1 or more, but got {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.gamma if self.last_epoch and not self.last_epoch % self.step_size else 1)


class MultiStepLR(LRScheduler):
    """Multiplies the rate by `gamma` at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        epochs = list(milestones)
        self.milestones, self.gamma = {epoch: epochs.count(epoch) for epoch in epochs}, gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.gamma ** self.milestones.get(self.last_epoch, 0))


class ExponentialLR(LRScheduler):
    """Multiplies the rate by `gamma` at every step."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.gamma if self.last_epoch else 1)


class CosineAnnealingLR(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine, in `T_max` steps. After that it rises again."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self._require(T_max >= 1, f"T_max must be 1 or more, but got {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        before, now = (
            (1 + math.cos(math.pi * max(epoch, 0) / self.T_max)) / 2 for epoch in (self.last_epoch - 1, self.last_epoch)
        )
        if not before:  # at the bottom, the last rate says nothing of the height
            return [rate + (base - self.eta_min) * now for rate, base in zip(self._rates(), self.base_lrs)]
        return [self.eta_min + (rate - self.eta_min) * now / before for rate in self._rates()]


class LinearLR(LRScheduler):
    """A warm-up: scales the rate by a factor that goes from `start_factor` to `end_factor` in `total_iters` steps.

    >>> optimizer = optim.SGD([nn.Parameter(0.0)], lr=1.0)
    >>> schedule = optim.lr_scheduler.LinearLR(optimizer, start_factor=0.25, total_iters=3)
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)]
    [0.5, 0.75, 1.0, 1.0]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._require(0 < start_factor <= 1, f"start_factor must be above 0 and at most 1, but got {start_factor}")
        self._require(0 <= end_factor <= 1, f"end_factor must be from 0 to 1, but got {end_factor}")
        self._require(total_iters >= 1, f"total_iters must be 1 or more, but got {total_iters}")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        done = epoch / self.total_iters
        return 1.0 if epoch < 0 else self.start_factor * (1 - done) + self.end_factor * done

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        return self._rates(self._factor(epoch) / self._factor(epoch - 1) if epoch <= self.total_iters else 1)


class ConstantLR(LRScheduler):
    """Scales the rate by `factor` for the first `total_iters` steps."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        self._require(0 < factor <= 1, f"factor must be above 0 and at most 1, but got {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return self._rates(self.factor ** ((self.last_epoch == 0) - (self.last_epoch == self.total_iters)))


class LambdaLR(LRScheduler):
    """Sets the rate to the first one times `lr_lambda(epoch)`. Give one function, or one for each group."""

    def __init__(
        self,
        optimizer: Optimizer,
        lr_lambda: Callable[[int], float] | Sequence[Callable[[int], float]],
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        self.lr_lambdas = self._per_group("lr_lambda", lr_lambda)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [float(base * factor(self.last_epoch)) for base, factor in zip(self.base_lrs, self.lr_lambdas)]


class SequentialLR(LRScheduler):
    """Runs schedules in turn, such as a warm-up and then a cosine. The next starts at each of the `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self._attach(optimizer)
        self._require(
            len(milestones) == len(schedulers) - 1 and list(milestones) == sorted(milestones),
            f"{len(schedulers)} schedules need {len(schedulers) - 1} rising milestones, but got {milestones}",
        )
        for each in schedulers:
            self._require(each.optimizer is optimizer, "a schedule belongs to another optimizer; give all the same one")
            self._require(not isinstance(each, ReduceLROnPlateau), "a plateau schedule needs the loss; step it apart")
        self._schedulers, self._milestones = list(schedulers), list(milestones)
        self._replay(last_epoch)

    def _restart(self) -> None:
        self.last_epoch = -1
        self.step()

    def step(self) -> None:
        self._advance()
        current = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        current._restart() if self.last_epoch in (0, *self._milestones) else current.step()
        self._last_lr = current.get_last_lr()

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


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once the value given to `step` has not improved for more than `patience` steps.

    To improve is to beat the best by `threshold`, as a fraction ("rel") or an amount ("abs"). After
    a cut, it ignores `cooldown` steps.

    >>> optimizer = optim.SGD([nn.Parameter(0.0)], lr=1.0)
    >>> schedule = optim.lr_scheduler.ReduceLROnPlateau(optimizer, patience=1)
    >>> [schedule.step(loss) or schedule.get_last_lr()[0] for loss in (3, 2, 2, 2)]
    [1.0, 1.0, 1.0, 0.1]
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0.0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._require(mode in ("min", "max"), f"mode is 'min' or 'max', but got {mode!r}")
        self._require(threshold_mode in ("rel", "abs"), f"threshold_mode is 'rel' or 'abs', but got {threshold_mode!r}")
        self._require(0 <= factor < 1, f"factor must be from 0 to below 1, but got {factor}")
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode, self.min_lrs = threshold, threshold_mode, self._per_group("min_lr", min_lr)
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        """Takes a number or a one-element tensor. A loss can still be differentiated afterwards."""
        self._advance()
        value = float(metrics.item() if hasattr(metrics, "item") else metrics)
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        is_better = value < bar if self.mode == "min" else value > bar
        self.best = value if is_better else self.best
        self.num_bad_epochs = 0 if is_better or self.cooldown_counter else self.num_bad_epochs + 1
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            lowered = [max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs)]
            rates = [new if old - new > self.eps else old for old, new in zip(rates, lowered)]
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._set(rates)
