"""Dropout."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.random import rand_like
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import FLOAT32
from tapegrad.nn.activations import written_back
from tapegrad.nn.module import Module


def _check(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p is the probability of dropping an element, from 0 to 1, but got {p}")


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zeroes each element with probability `p`, and scales the others so that the mean is kept."""
    _check(p)
    x = as_tensor(input)
    if not training or p == 0:
        return x
    return written_back(input, x * (rand_like(x, FLOAT32) >= p) * (1 / (1 - p) if p < 1 else 0.0), inplace)


class Dropout(Module):
    """`dropout` in training mode, and nothing after `eval()`.

    >>> nn.Dropout(0.9).eval()([1.0, 2.0])
    Tensor([1., 2.])
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        _check(p)
        self.p, self.inplace = p, inplace

    def forward(self, input: Any) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}"
