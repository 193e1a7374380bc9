"""A schedule that lowers the rate when the loss has stopped falling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.optim.scheduler import LRScheduler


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

    def step(self, metrics: SupportsFloat) -> None:  # type: ignore[override]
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
