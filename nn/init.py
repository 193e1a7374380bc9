"""Initialisers. Each fills a tensor in place, off the tape, and returns it."""

from __future__ import annotations

import math
from typing import TypeVar

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.linalg import qr
from tapegrad.autograd.ops.random import normal, randn_like, uniform
from tapegrad.autograd.ops.special import ndtr, ndtri
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import FLOAT64

__all__ = [
    "calculate_gain", "constant_", "dirac_", "eye_", "kaiming_normal_", "kaiming_uniform_", "normal_", "ones_",
    "orthogonal_", "trunc_normal_", "uniform_", "xavier_normal_", "xavier_uniform_", "zeros_",
]  # fmt: skip

T = TypeVar("T", bound=Tensor)

_FARTHEST_TAIL = 37  # standard deviations. Beyond that, the chance of a draw is too small for a float64
_LINEAR = ["linear", *(f"{name}{axes}d" for name in ("conv", "conv_transpose") for axes in (1, 2, 3))]
_GAINS = {**dict.fromkeys(_LINEAR, 1.0), "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 0.75}


def constant_(tensor: T, val: float) -> T:
    """Sets every element to `val`."""
    with no_grad():
        tensor.fill_(val)
    return tensor


def zeros_(tensor: T) -> T:
    """Sets every element to 0."""
    return constant_(tensor, 0)


def ones_(tensor: T) -> T:
    """Sets every element to 1."""
    return constant_(tensor, 1)


def eye_(tensor: T) -> T:
    """The identity matrix, or as much of it as fits."""
    if tensor.ndim != 2:
        raise ValueError(f"eye_: expected a matrix, but got shape {tensor.shape}; for a convolution use dirac_")
    tensor.data.copy_(np.eye(tensor.shape[0], tensor.shape[1]))
    return tensor


def dirac_(tensor: T, groups: int = 1) -> T:
    """The weight of a convolution that passes on its input, in as many channels of each group as it can."""
    if tensor.ndim < 3 or len(tensor) % groups:
        raise ValueError(
            f"dirac_: expected a weight of shape (outputs, inputs, *window) whose outputs divide into {groups} groups, "
            f"but got shape {tensor.shape}; for a matrix use eye_"
        )
    outputs, inputs, *window = tensor.shape
    centre = np.zeros(window)
    centre[tuple([length // 2 for length in window])] = 1
    tensor.data.copy_(np.multiply.outer(np.tile(np.eye(outputs // groups, inputs), (groups, 1)), centre))
    return tensor


def uniform_(tensor: T, a: float = 0.0, b: float = 1.0) -> T:
    """Draws each element uniformly from between `a` and `b`."""
    return uniform(tensor.dtype).then(lambda u: a + (b - a) * u).fill(tensor)


def normal_(tensor: T, mean: float = 0.0, std: float = 1.0) -> T:
    """Draws each element from the normal distribution with this `mean` and standard deviation."""
    return normal(tensor.dtype).then(lambda z: mean + std * z).fill(tensor)


def trunc_normal_(tensor: T, mean: float = 0.0, std: float = 1.0, a: float = -2.0, b: float = 2.0) -> T:
    """Like `normal_`, but it draws only values between `a` and `b`."""
    scale = -std if a > mean else std  # far above the mean `ndtr` rounds to 1, so such draws are mirrored
    low, high = (ndtr(as_tensor((limit - mean) / scale)) for limit in (a, b))
    if max(a - mean, mean - b) > _FARTHEST_TAIL * std:
        raise ValueError(
            f"trunc_normal_: the interval from {a} to {b} lies more than {_FARTHEST_TAIL} standard deviations from the "
            f"mean {mean}, too far to draw from; a and b are values, not multiples of std"
        )
    return uniform(FLOAT64).then(lambda u: (mean + scale * ndtri(low + (high - low) * u)).clip(a, b)).fill(tensor)


def orthogonal_(tensor: T, gain: float = 1.0) -> T:
    """A random matrix whose rows, or whose columns if they are fewer, are orthogonal and of length `gain`."""
    matrix = randn_like(tensor, FLOAT64).reshape(-1, _fans(tensor)["fan_in"])
    is_wide = matrix.shape[0] < matrix.shape[1]
    q, r = qr(matrix.T if is_wide else matrix)
    q = gain * q * r.diagonal().sign()  # QR's own choice of signs is not uniform
    tensor.data.copy_((q.T if is_wide else q).reshape(tensor.shape))
    return tensor


def fan_in_uniform_(inputs: int, *tensors: Tensor | None) -> None:
    """Uniform in ±1/√inputs, which is how most layers start their weights and biases."""
    bound = 1 / math.sqrt(max(inputs, 1))
    for tensor in tensors:
        if tensor is not None:
            uniform_(tensor, -bound, bound)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for an activation's effect on variance. `param` is leaky ReLU's slope."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: unknown nonlinearity {nonlinearity!r}; use one of {[*_GAINS, 'leaky_relu']}")
    return _GAINS[nonlinearity]


def _fans(tensor: Tensor) -> dict[str, int]:
    if tensor.ndim < 2:
        raise ValueError(
            f"init: expected a weight of shape (outputs, inputs, ...), but got shape {tensor.shape}; "
            "for a bias use zeros_ or uniform_"
        )
    outputs, inputs, *window = tensor.shape
    return {"fan_in": max(inputs * math.prod(window), 1), "fan_out": max(outputs * math.prod(window), 1)}


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _he_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    fans = _fans(tensor)
    if mode not in fans:
        raise ValueError(f"init: unknown mode {mode!r}; use 'fan_in' or 'fan_out'")
    return calculate_gain(nonlinearity, a) / math.sqrt(fans[mode])


def _uniform_with_std(tensor: T, std: float) -> T:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std)


def xavier_uniform_(tensor: T, gain: float = 1.0) -> T:
    """Draws uniformly, with variance gain² · 2 / (inputs + outputs), which suits tanh and sigmoid."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain))


def xavier_normal_(tensor: T, gain: float = 1.0) -> T:
    """Draws from a normal distribution, with the variance of `xavier_uniform_`."""
    return normal_(tensor, 0, _xavier_std(tensor, gain))


def kaiming_uniform_(tensor: T, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> T:
    """He's initialisation: uniform with variance 2 / inputs by default, which suits ReLU.

    >>> weight = nn.init.kaiming_uniform_(nn.Linear(200, 300).weight)
    >>> round(weight.std().item(), 2)
    0.1
    """
    return _uniform_with_std(tensor, _he_std(tensor, a, mode, nonlinearity))


def kaiming_normal_(tensor: T, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> T:
    """Draws from a normal distribution, with the variance of `kaiming_uniform_`."""
    return normal_(tensor, 0, _he_std(tensor, a, mode, nonlinearity))
