"""Activation functions as modules, and with PyTorch's arguments."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.ops import activations, maths
from tapegrad.autograd.tensor import Tensor
from tapegrad.nn.module import Module


def softmax(input: Any, dim: int = -1) -> Tensor:
    """exp(input), scaled to sum to 1 along `dim`."""
    return activations.softmax(input, dim)


def log_softmax(input: Any, dim: int = -1) -> Tensor:
    """The logarithm of `softmax`, accurate where that is tiny."""
    return activations.log_softmax(input, dim)


class ReLU(Module):
    """max(x, 0). `inplace` is accepted for PyTorch's sake, and the input is never changed."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()

    def forward(self, input: Any) -> Tensor:
        return activations.relu(input)


class LeakyReLU(Module):
    """x where it is positive, and `negative_slope * x` elsewhere."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        super().__init__()
        self.negative_slope = negative_slope

    def forward(self, input: Any) -> Tensor:
        return activations.leaky_relu(input, self.negative_slope)

    def extra_repr(self) -> str:
        return f"negative_slope={self.negative_slope}"


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, input: Any) -> Tensor:
        return activations.sigmoid(input)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, input: Any) -> Tensor:
        return maths.tanh(input)


class GELU(Module):
    """x times the standard normal distribution function of x."""

    def forward(self, input: Any) -> Tensor:
        return activations.gelu(input)


class _AlongAxis(Module):
    def __init__(self, dim: int = -1) -> None:
        super().__init__()
        self.dim = dim

    def extra_repr(self) -> str:
        return f"dim={self.dim}"


class Softmax(_AlongAxis):
    """exp(x), scaled to sum to 1 along `dim`."""

    def forward(self, input: Any) -> Tensor:
        return softmax(input, self.dim)


class LogSoftmax(_AlongAxis):
    """The logarithm of `Softmax`."""

    def forward(self, input: Any) -> Tensor:
        return log_softmax(input, self.dim)
