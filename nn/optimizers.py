"""The optimizers, with PyTorch's formulas and defaults."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tapegrad.backends.dtypes import Array
from tapegrad.nn.optimizer import Optimizer, Settings


def _with_decay(weight: Array, grad: Array, settings: Settings) -> Array:
    return grad + settings["weight_decay"] * weight if settings["weight_decay"] else grad


class SGD(Optimizer):
    """Gradient descent: d = g at first, then d = momentum · d + g; and θ = θ - lr · d.

    `weight_decay` adds that multiple of θ to g.

    >>> w = Tensor(10.0, requires_grad=True)
    >>> (3 * w).backward()
    >>> optim.SGD([w], lr=1.0).step(); w.item()
    7.0
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(
            params,
            {
                "lr": lr,
                "momentum": momentum,
                "dampening": dampening,
                "weight_decay": weight_decay,
                "nesterov": nesterov,
            },
        )

    def check(self, settings: Settings) -> None:
        if settings["nesterov"] and (settings["dampening"] or not settings["momentum"]):
            raise ValueError("SGD: nesterov needs a momentum above 0, and no dampening")

    def state_names(self, settings: Settings) -> tuple[str, ...]:
        if not settings["momentum"]:
            return ()
        return ("momentum_buffer", "step") if settings["dampening"] else ("momentum_buffer",)

    def update(self, xp: Any, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        direction = grad = _with_decay(weight, grad, settings)
        if state:
            damped = xp.where(state["step"] == 1, grad, (1 - settings["dampening"]) * grad) if "step" in state else grad
            direction = state["momentum_buffer"] = settings["momentum"] * state["momentum_buffer"] + damped
            if settings["nesterov"]:
                direction = grad + settings["momentum"] * direction
        return weight - settings["lr"] * direction


class Adam(Optimizer):
    """Steps along a running mean of the gradient, divided by the root of a running mean of its square.

    `weight_decay` adds that multiple of θ to the gradient.

    >>> w = Tensor(10.0, requires_grad=True)
    >>> (3 * w).backward()
    >>> optim.Adam([w], lr=0.5).step(); round(w.item(), 6)
    9.5
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    def check(self, settings: Settings) -> None:
        if np.shape(settings["betas"]) != (2,) or max(settings["betas"]) >= 1:
            raise ValueError(f"{type(self).__name__}: betas must be two numbers below 1, but got {settings['betas']}")

    def state_names(self, settings: Settings) -> tuple[str, ...]:
        return ("step", "exp_avg", "exp_avg_sq")

    def update(self, xp: Any, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        grad, (first, second) = _with_decay(weight, grad, settings), settings["betas"]
        mean = state["exp_avg"] = first * state["exp_avg"] + (1 - first) * grad
        square = state["exp_avg_sq"] = second * state["exp_avg_sq"] + (1 - second) * grad * grad
        # Both means start at 0, which these factors make up for.
        rate = xp.astype(settings["lr"] / (1 - first ** state["step"]), weight.dtype)
        scale = xp.astype(1 / xp.sqrt(1 - second ** state["step"]), weight.dtype)
        return weight - rate * mean / (xp.sqrt(square) * scale + settings["eps"])
