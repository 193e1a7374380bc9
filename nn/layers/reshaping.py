"""Layers that leave the values as they are."""

from __future__ import annotations

import math
from typing import TypeVar

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.module import Module

T = TypeVar("T")


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer's class."""

    def __init__(self, *unused: object, **unused_options: object) -> None:
        super().__init__()

    def forward(self, input: T) -> T:
        return input


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default, all but the batch.

    >>> nn.Flatten()(tg.ones((5, 3, 2, 2))).shape
    (5, 12)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: ArrayLike) -> Tensor:
        x = as_tensor(input)
        first, last = (as_axis("Flatten", axis, x.ndim) for axis in (self.start_dim, self.end_dim))
        if first > last:
            raise ValueError(f"Flatten: in shape {x.shape}, start_dim is axis {first}, after end_dim {last}; swap them")
        return x.reshape(*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :])

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"
