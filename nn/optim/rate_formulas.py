"""Schedules whose rate is a formula of the epoch. The formulas are PyTorch's.

Most compute a rate from the one before, so several can act on one optimizer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence

from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.optim.scheduler import LRScheduler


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


class MultiplicativeLR(LambdaLR):
    """Multiplies the rate by `lr_lambda(epoch)` at every step. Give one function, or one for each group."""

    def get_lr(self) -> list[float]:
        epoch = self.last_epoch
        return [float(rate * factor(epoch)) if epoch else rate for rate, factor in zip(self._rates(), self.lr_lambdas)]


class PolynomialLR(LRScheduler):
    """Lowers the rate to 0 in `total_iters` steps, as the fraction of them that is left, to some `power`."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self._require(total_iters >= 1, f"total_iters must be 1 or more, but got {total_iters}")
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        left = self.total_iters - self.last_epoch
        return self._rates((left / (left + 1)) ** self.power if self.last_epoch and left >= 0 else 1)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Lowers the rate to `eta_min` along half a cosine, and starts again from the top.

    The first fall takes `T_0` steps, and each is `T_mult` times as long as the one before.

    >>> optimizer = optim.SGD([nn.Parameter(0.0)], lr=1.0)
    >>> schedule = optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, T_0=2)
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)]
    [0.5, 1.0, 0.5, 1.0]
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        self._require(T_0 >= 1 and T_mult >= 1, f"T_0 and T_mult must be 1 or more, but got {T_0} and {T_mult}")
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: float | None = None) -> None:
        """Moves on by one epoch, or to `epoch`, which may have a fraction: `step(epoch + batch / len(loader))`."""
        time = self.last_epoch + 1 if epoch is None else epoch
        if time < 0:
            raise ValueError(f"CosineAnnealingWarmRestarts: the epoch must be 0 or more, but got {epoch}")
        if self.T_mult == 1:
            done, period = time % self.T_0, self.T_0
        else:  # the periods are a geometric series, and rounding must not put a restart off
            restarts = math.floor(math.log(1 + time / self.T_0 * (self.T_mult - 1)) / math.log(self.T_mult) + 1e-12)
            period = self.T_0 * self.T_mult**restarts
            done = time - (period - self.T_0) // (self.T_mult - 1)
        self.last_epoch, self.T_cur, self.T_i = math.floor(time), done, period
        self._set(self.get_lr())

    def get_lr(self) -> list[float]:
        height = (1 + math.cos(math.pi * self.T_cur / self.T_i)) / 2
        return [self.eta_min + (base - self.eta_min) * height for base in self.base_lrs]
