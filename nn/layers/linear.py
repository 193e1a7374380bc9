"""The dense layers: linear and bilinear."""

from __future__ import annotations

import math
from typing import SupportsIndex

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, MaybeNone
from tapegrad.autograd.ops.complex_forms import holomorphic
from tapegrad.autograd.ops.products import as_rows
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.sparse_kinds import is_sparse
from tapegrad.backends.arrays.dtypes import INEXACT, Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.eager.thresholds import Fusion
from tapegrad.nn import init
from tapegrad.nn.checks import as_features
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter


def _times(xp: Namespace, x: Array, matrix: Array) -> Array:
    if x.ndim == 2:
        return xp.matmul(x, matrix)
    return xp.reshape(xp.matmul(as_rows(xp, x), matrix), (*x.shape[:-1], matrix.shape[1]))


def _linear(xp: Namespace, x: Array, weight: Array, bias: Array = None) -> Array:
    product = _times(xp, x, xp.transpose(weight, (1, 0)))
    return product if bias is None else xp.run(OPS["add"], product, bias)


_RULES = [
    lambda xp, g, out, x, weight, *bias: _times(xp, g, weight),
    lambda xp, g, out, x, weight, *bias: xp.matmul(xp.transpose(as_rows(xp, g), (1, 0)), as_rows(xp, x)),
    lambda xp, g, out, x, weight, bias: xp.sum(as_rows(xp, g), (0,), False) if bias.ndim == 1 else g,
]
LINEAR = define("linear", _linear, _RULES, saves=("weight", "x"), fusion=Fusion.PRODUCT)
LINEAR_WITHOUT_BIAS = define("linear_without_bias", _linear, _RULES[:2], saves=("weight", "x"), fusion=Fusion.PRODUCT)
holomorphic(LINEAR, LINEAR_WITHOUT_BIAS)


def _remedy(given: tuple[int, ...], inputs: int) -> str:
    """What most likely makes an input of this shape fit."""
    if inputs == 1 and len(given) < 2:
        return "use x.reshape(-1, 1)"
    if len(given) > 2 and math.prod(given[1:]) == inputs:
        return "flatten each example first, with nn.Flatten() or x.reshape(len(x), -1)"
    if len(given) > 3:
        return f"flatten each example first, and make in_features {math.prod(given[1:])}"
    change = f"make this layer's in_features {given[-1]}" if given else "give it an axis"
    if len(given) > 1 and given[-2] == inputs:
        return f"swap the last two axes with x.{'T' if len(given) == 2 else 'swapaxes(-1, -2)'}, or {change}"
    return change


def linear(input: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Tensor:
    """input @ weight.T + bias: (..., in) with a weight of (out, in) and a bias of (out,) gives (..., out).

    The input may be a sparse array.
    """
    weight = as_tensor(weight)
    shape, dtype = weight._data.shape, weight._data.dtype
    if not isinstance(input, Tensor) and is_sparse(input):
        product = (input @ weight.T).astype(dtype)
        return product if bias is None else product + bias
    x = as_tensor(input, dtype if dtype.kind in INEXACT else None)
    if len(shape) != 2:
        raise ValueError(f"linear: expected a weight of shape (outputs, inputs), but got shape {shape}")
    if not (given := x._data.shape) or given[-1] != shape[1]:
        raise ValueError(
            f"linear: the input has shape {x.shape} but the weight has shape {weight.shape}, "
            f"so the input's last axis must have length {shape[1]}; {_remedy(x.shape, shape[1])}"
        )
    if bias is None:
        return apply(LINEAR_WITHOUT_BIAS, x, weight)
    bias = as_tensor(bias)
    if bias._data.shape != (shape[0],):
        raise ValueError(
            f"linear: the bias has shape {bias.shape} but the weight has shape {weight.shape}; give one bias per output"
        )
    return apply(LINEAR, x, weight, bias)


class Linear(Module):
    """x Wᵀ + b, from (..., in_features) to (..., out_features). Both start uniform in ±1/√in_features.

    >>> nn.Linear(5, 3)(tg.ones((2, 5))).shape
    (2, 3)
    """

    def __init__(
        self,
        in_features: SupportsIndex,
        out_features: SupportsIndex,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.weight = new_parameter("Linear", (out_features, in_features), dtype, device)
        self.out_features, self.in_features = self.weight.shape
        self.bias: Parameter | MaybeNone = new_parameter("Linear", (out_features,), dtype, device) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the starting values again."""
        init.fan_in_uniform_(self.in_features, self.weight, self.bias)

    def forward(self, input: ArrayLike) -> Tensor:
        return linear(input, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"in_features={self.in_features}, out_features={self.out_features}, bias={self.bias is not None}"


def bilinear(input1: ArrayLike, input2: ArrayLike, weight: ArrayLike, bias: ArrayLike | None = None) -> Tensor:
    """Output k is input1 @ weight[k] @ input2 + bias[k], for inputs of (..., in1) and (..., in2)."""
    weight = as_features(weight)
    a, b = as_features(input1, weight), as_features(input2, weight)
    if weight.ndim != 3 or a.shape[-1:] + b.shape[-1:] != weight.shape[1:] or a.shape[:-1] != b.shape[:-1]:
        raise ValueError(
            f"bilinear: the inputs have shapes {a.shape} and {b.shape}, and the weight has shape {weight.shape}; "
            "make them (..., in1), (..., in2) and (outputs, in1, in2)"
        )
    outputs, first, second = weight.shape
    if outputs < first:  # then this makes a smaller array than that of all the pairs
        halfway = linear(b, weight.reshape(outputs * first, second)).reshape(*b.shape[:-1], outputs, first)
        y = (halfway * a[..., None, :]).sum(-1)
        return y if bias is None else y + as_tensor(bias, y.dtype)
    pairs = (a[..., :, None] * b[..., None, :]).reshape(*a.shape[:-1], first * second)
    return linear(pairs, weight.reshape(outputs, first * second), bias)


class Bilinear(Module):
    """`bilinear` with a learned weight and bias, which start uniform in ±1/√in1_features."""

    def __init__(
        self,
        in1_features: SupportsIndex,
        in2_features: SupportsIndex,
        out_features: SupportsIndex,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.weight = new_parameter("Bilinear", (out_features, in1_features, in2_features), dtype, device)
        self.out_features, self.in1_features, self.in2_features = self.weight.shape
        self.bias: Parameter | MaybeNone = new_parameter("Bilinear", (out_features,), dtype, device) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws the starting values again."""
        init.fan_in_uniform_(self.in1_features, self.weight, self.bias)

    def forward(self, input1: ArrayLike, input2: ArrayLike) -> Tensor:
        return bilinear(input1, input2, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in1_features}, {self.in2_features}, {self.out_features}, bias={self.bias is not None}"
