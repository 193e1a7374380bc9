"""Small networks that are ready made: stacks of dense layers, and residual connections."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Sequence
from typing import Any, SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.layers.containers import Layer, Sequential, as_module
from tapegrad.nn.layers.dropout import Dropout
from tapegrad.nn.layers.feature_norm import LayerNorm
from tapegrad.nn.layers.linear import Linear
from tapegrad.nn.layers.nonlinearities import GELU, ReLU
from tapegrad.nn.module import Module

Activation = type[Module] | Layer
"""A class of modules, a module to copy, or a function."""


def _new_activation(caller: str, activation: Any) -> Module:
    return as_module(caller, activation() if isinstance(activation, type) else copy.deepcopy(activation))


class MLP(Sequential):
    """Dense layers of the given widths, with an activation between them and a linear output.

    `activation` is a module class, a module to copy, or a function. `bias`, `device` and `dtype` go to each `Linear`.

    >>> nn.MLP([4, 8, 6, 3], activation=nn.Tanh).num_parameters()
    115
    """

    def __init__(
        self,
        sizes: Sequence[SupportsIndex],
        activation: Activation = ReLU,
        dropout: float = 0.0,
        *,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        if not hasattr(sizes, "__len__") or len(sizes) < 2:
            raise ValueError(f"MLP: expected a list of widths from input to output, such as [4, 8, 3], but got {sizes}")
        super().__init__()
        for inputs, outputs in itertools.pairwise(sizes):
            if len(self):
                self.append(_new_activation("MLP", activation))
                if dropout:
                    self.append(Dropout(dropout))
            self.append(Linear(inputs, outputs, bias, device, dtype))


class Residual(Module):
    """x + body(x), or shortcut(x) + body(x). The two must have the same shape.

    >>> nn.Residual(nn.Linear(4, 8), shortcut=nn.Linear(4, 8))(tg.ones((2, 4))).shape
    (2, 8)
    """

    def __init__(self, body: Layer, shortcut: Layer | None = None) -> None:
        super().__init__()
        self.body = as_module("Residual", body)
        self.shortcut = None if shortcut is None else as_module("Residual", shortcut)

    def forward(self, input: ArrayLike) -> Tensor:
        x = as_tensor(input)
        skip = x if self.shortcut is None else self.shortcut(x)
        change = as_tensor(self.body(x))
        if change.shape != skip.shape:
            raise ValueError(
                f"Residual: the body returns shape {change.shape} but the skip has shape {skip.shape}; "
                "make the body keep the shape, or pass a shortcut that changes it in the same way"
            )
        return (as_tensor(skip, change.dtype) if change.dtype.kind == "f" else skip) + change


class ResidualBlock(Residual):
    """x + Linear(GELU(Linear(LayerNorm(x)))), through `hidden` features, which default to `width`.

    >>> nn.ResidualBlock(16, hidden=32)(tg.ones((2, 16))).shape
    (2, 16)
    """

    def __init__(
        self,
        width: SupportsIndex,
        hidden: SupportsIndex | None = None,
        activation: Activation = GELU,
        dropout: float = 0.0,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        hidden = width if hidden is None else hidden
        body = Sequential(
            LayerNorm(width, device=device, dtype=dtype),
            Linear(width, hidden, device=device, dtype=dtype),
            _new_activation("ResidualBlock", activation),
            Linear(hidden, width, device=device, dtype=dtype),
        )
        super().__init__(body.append(Dropout(dropout)) if dropout else body)
