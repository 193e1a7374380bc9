"""Losses for a model that predicts a distribution's parameters: the negative log-likelihood of the target."""

from __future__ import annotations

import math

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.checks import CHECKED_RANGE
from tapegrad.nn.losses.criteria import Loss
from tapegrad.nn.losses.distances import as_pair
from tapegrad.nn.losses.reducing import reduce


def poisson_nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    log_input: bool = True,
    full: bool = False,
    *,
    eps: float = 1e-8,
    reduction: str = "mean",
) -> Tensor:
    """rate - count · log(rate). The input is log(rate), or without `log_input` the rate itself.

    `full` adds Stirling's approximation of log(count!), which does not depend on the input.
    """
    x, counts = as_pair("poisson_nll_loss", input, target)
    losses = x.exp() - counts * x if log_input else x - counts * (x + float(eps)).log()
    if full:
        n = counts.maximum(1)
        losses = losses + where(counts > 1, n * n.log() - n + 0.5 * (2 * math.pi * n).log(), 0)
    return reduce("poisson_nll_loss", losses, reduction)


def gaussian_nll_loss(
    input: ArrayLike, target: ArrayLike, var: ArrayLike, full: bool = False, eps: float = 1e-6, reduction: str = "mean"
) -> Tensor:
    """(log(var) + (input - target)² / var) / 2, and with `full` also log(2π) / 2.

    `var` broadcasts to the input, or lacks just its last axis. One below `eps` counts as `eps`, but keeps its gradient.
    """
    mean, wanted = as_pair("gaussian_nll_loss", input, target)
    variance = as_tensor(var, mean.dtype)
    if variance.shape == mean.shape[:-1] != mean.shape:
        variance = variance[..., None]
    if variance.ndim not in (0, mean.ndim) or any(n not in (1, m) for n, m in zip(variance.shape, mean.shape)):
        raise ValueError(
            f"gaussian_nll_loss: the input has shape {mean.shape} but var has shape {variance.shape}; "
            "give one variance for each element, or one for each row"
        )
    complaint = "gaussian_nll_loss: var must not be negative, but got {}; pass it through softplus or exp"
    values = apply(CHECKED_RANGE, variance.detach(), 0, math.inf, complaint)
    variance = where(values < eps, float(eps) + (variance - values), variance)
    losses = 0.5 * (variance.log() + (mean - wanted).square() / variance)
    return reduce("gaussian_nll_loss", losses + 0.5 * math.log(2 * math.pi) if full else losses, reduction)


class PoissonNLLLoss(Loss):
    """`poisson_nll_loss` as a module."""

    def __init__(
        self, log_input: bool = True, full: bool = False, *, eps: float = 1e-8, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self.log_input, self.full, self.eps = log_input, full, eps

    def forward(self, input: ArrayLike, target: ArrayLike) -> Tensor:
        return poisson_nll_loss(
            input, target, log_input=self.log_input, full=self.full, eps=self.eps, reduction=self.reduction
        )


class GaussianNLLLoss(Loss):
    """`gaussian_nll_loss` as a module."""

    def __init__(self, *, full: bool = False, eps: float = 1e-6, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self.full, self.eps = full, eps

    def forward(self, input: ArrayLike, target: ArrayLike, var: ArrayLike) -> Tensor:
        return gaussian_nll_loss(input, target, var, full=self.full, eps=self.eps, reduction=self.reduction)
