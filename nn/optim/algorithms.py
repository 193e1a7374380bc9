"""The optimizers, with PyTorch's formulas and defaults."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.nn.optim.optimizer import Optimizer, Params
from tapegrad.nn.optim.update_kernels import Settings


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
        params: Params,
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

    def update(self, xp: Namespace, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        direction = grad = _with_decay(weight, grad, settings)
        if state:
            damped = xp.where(state["step"] == 1, grad, (1 - settings["dampening"]) * grad) if "step" in state else grad
            direction = state["momentum_buffer"] = settings["momentum"] * state["momentum_buffer"] + damped
            if settings["nesterov"]:
                direction = grad + settings["momentum"] * direction
        return weight - settings["lr"] * direction


class Adam(Optimizer):
    """Steps along a running mean of the gradient, divided by the root of a running mean of its square.

    `weight_decay` adds that multiple of θ to the gradient. With `amsgrad`, the divisor comes from the largest that
    the second mean has ever been.

    >>> w = Tensor(10.0, requires_grad=True)
    >>> (3 * w).backward()
    >>> optim.Adam([w], lr=0.5).step(); round(w.item(), 6)
    9.5
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(state_dict, Mapping) and "param_groups" in state_dict:  # release 0.1.0 had no amsgrad
            state_dict = {**state_dict, "param_groups": [{"amsgrad": False, **x} for x in state_dict["param_groups"]]}
        super().load_state_dict(state_dict)

    def check(self, settings: Settings) -> None:
        if np.shape(settings["betas"]) != (2,) or max(settings["betas"]) >= 1:
            raise ValueError(f"{type(self).__name__}: betas must be two numbers below 1, but got {settings['betas']}")

    def state_names(self, settings: Settings) -> tuple[str, ...]:
        names = ("step", "exp_avg", "exp_avg_sq")
        return (*names, "max_exp_avg_sq") if settings.get("amsgrad") else names

    def update(self, xp: Namespace, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        grad, (first, second) = _with_decay(weight, grad, settings), settings["betas"]
        mean = state["exp_avg"] = first * state["exp_avg"] + (1 - first) * grad
        square = state["exp_avg_sq"] = second * state["exp_avg_sq"] + (1 - second) * grad * grad
        if "max_exp_avg_sq" in state:
            square = state["max_exp_avg_sq"] = xp.maximum(state["max_exp_avg_sq"], square)
        # Both means start at 0, which these factors make up for.
        rate = xp.astype(settings["lr"] / (1 - first ** state["step"]), weight.dtype)
        scale = xp.astype(1 / xp.sqrt(1 - second ** state["step"]), weight.dtype)
        return weight - rate * mean / (xp.sqrt(square) * scale + settings["eps"])


class AdamW(Adam):
    """Adam, with a `weight_decay` that shrinks θ by the factor 1 - lr · weight_decay and stays out of the gradient.

    >>> w = Tensor(10.0, requires_grad=True)
    >>> (3 * w).backward()
    >>> optim.AdamW([w], lr=0.5, weight_decay=0.2).step(); round(w.item(), 6)
    8.5
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
    ) -> None:
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "amsgrad": amsgrad}
        Optimizer.__init__(self, params, settings | {"decoupled_weight_decay": True})

    def check(self, settings: Settings) -> None:
        super().check(settings)
        if not settings["decoupled_weight_decay"]:
            raise ValueError("AdamW: these settings are Adam's, whose weight decay differs; use optim.Adam")

    def update(self, xp: Namespace, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        shrunk = weight * (1 - settings["lr"] * settings["weight_decay"])
        return super().update(xp, shrunk, grad, state, settings | {"weight_decay": 0.0})


class Adamax(Adam):
    """Adam, with the largest recent size of the gradient for its divisor."""

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        Optimizer.__init__(self, params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    def state_names(self, settings: Settings) -> tuple[str, ...]:
        return ("step", "exp_avg", "exp_inf")

    def update(self, xp: Namespace, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        grad, (first, second) = _with_decay(weight, grad, settings), settings["betas"]
        mean = state["exp_avg"] = first * state["exp_avg"] + (1 - first) * grad
        largest = state["exp_inf"] = xp.maximum(second * state["exp_inf"], abs(grad) + settings["eps"])
        return weight - xp.astype(settings["lr"] / (1 - first ** state["step"]), weight.dtype) * mean / largest


class RMSprop(Optimizer):
    """Steps along the gradient, divided by the root of a running mean of its square, or of its variance if `centered`.

    >>> w = Tensor(10.0, requires_grad=True)
    >>> (3 * w).backward()
    >>> optim.RMSprop([w], lr=0.1).step(); round(w.item(), 6)
    9.0
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
    ) -> None:
        settings = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        super().__init__(params, settings | {"centered": centered})

    def check(self, settings: Settings) -> None:
        if settings["alpha"] > 1:
            raise ValueError(f"RMSprop: alpha must be from 0 to 1, but got {settings['alpha']}")

    def state_names(self, settings: Settings) -> tuple[str, ...]:
        optional = {"momentum_buffer": settings["momentum"], "grad_avg": settings["centered"]}
        return ("step", "square_avg", *(name for name, is_needed in optional.items() if is_needed))

    def update(self, xp: Namespace, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        grad, alpha = _with_decay(weight, grad, settings), settings["alpha"]
        spread = state["square_avg"] = alpha * state["square_avg"] + (1 - alpha) * grad * grad
        if "grad_avg" in state:
            mean = state["grad_avg"] = alpha * state["grad_avg"] + (1 - alpha) * grad
            spread = xp.maximum(spread - mean * mean, 0)  # rounding can take a steady gradient's variance below 0
        direction = grad / (xp.sqrt(spread) + settings["eps"])
        if "momentum_buffer" in state:
            direction = state["momentum_buffer"] = settings["momentum"] * state["momentum_buffer"] + direction
        return weight - settings["lr"] * direction


class Adagrad(Optimizer):
    """Steps along the gradient, divided by the root of the sum of all its squares so far.

    That sum starts at `initial_accumulator_value`. After t steps, the rate is lr / (1 + t · lr_decay).

    >>> w = Tensor(10.0, requires_grad=True)
    >>> (3 * w).backward()
    >>> optim.Adagrad([w], lr=0.5).step(); round(w.item(), 6)
    9.5
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
    ) -> None:
        settings = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings | {"initial_accumulator_value": initial_accumulator_value})

    def state_names(self, settings: Settings) -> tuple[str, ...]:
        return ("step", "sum")

    def update(self, xp: Namespace, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        grad, total = _with_decay(weight, grad, settings), state["sum"]
        if settings["initial_accumulator_value"]:
            total = xp.where(state["step"] == 1, settings["initial_accumulator_value"], total)
        total = state["sum"] = total + grad * grad
        rate = xp.astype(settings["lr"] / (1 + (state["step"] - 1) * settings["lr_decay"]), weight.dtype)
        return weight - rate * grad / (xp.sqrt(total) + settings["eps"])


class Adadelta(Optimizer):
    """Steps along the gradient, times the typical size of the recent steps over that of the recent gradients.

    Both sizes are roots of running means of squares, which keep the fraction `rho` at each step.
    """

    def __init__(
        self, params: Params, lr: float = 1.0, rho: float = 0.9, eps: float = 1e-6, weight_decay: float = 0.0
    ) -> None:
        super().__init__(params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay})

    def check(self, settings: Settings) -> None:
        if settings["rho"] > 1:
            raise ValueError(f"Adadelta: rho must be from 0 to 1, but got {settings['rho']}")

    def state_names(self, settings: Settings) -> tuple[str, ...]:
        return ("step", "square_avg", "acc_delta")

    def update(self, xp: Namespace, weight: Array, grad: Array, state: dict[str, Array], settings: Settings) -> Array:
        grad, rho, eps = _with_decay(weight, grad, settings), settings["rho"], settings["eps"]
        square = state["square_avg"] = rho * state["square_avg"] + (1 - rho) * grad * grad
        change = xp.sqrt((state["acc_delta"] + eps) / (square + eps)) * grad
        state["acc_delta"] = rho * state["acc_delta"] + (1 - rho) * change * change
        return weight - settings["lr"] * change
