"""Layer normalisation."""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.op import define
from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.ops.reductions import average
from tapegrad.autograd.publish import as_shape
from tapegrad.autograd.record import apply
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import Array, Shape
from tapegrad.nn import init
from tapegrad.nn.linear import new_parameter
from tapegrad.nn.module import Module


def _centre_and_scale(xp: Any, x: Array, axes: Shape, eps: float) -> tuple[Array, Array]:
    centred = x - average(xp, x, axes, True)
    return centred, 1 / xp.sqrt(average(xp, centred * centred, axes, True) + eps)


def _standardize(xp: Any, x: Array, axes: Shape, eps: float) -> Array:
    centred, scale = _centre_and_scale(xp, x, axes, eps)
    return centred * scale


def _standardize_rule(xp: Any, g: Array, out: Array, x: Array, axes: Shape, eps: float) -> Array:
    _, scale = _centre_and_scale(xp, x, axes, eps)
    return (g - average(xp, g, axes, True) - out * average(xp, g * out, axes, True)) * scale


STANDARDIZE = define("standardize", _standardize, [_standardize_rule], saves=["out x"])


def layer_norm(input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1; then scales and shifts them."""
    shape = as_shape("layer_norm", (normalized_shape,))
    weight, bias = (None if x is None else as_tensor(x) for x in (weight, bias))
    x = as_tensor(input, weight.dtype) if weight is not None and weight.dtype.kind == "f" else as_tensor(input)
    first = x.ndim - len(shape)
    for name, given in (("input", x), ("weight", weight), ("bias", bias)):
        if given is not None and (given.shape[first:] if given is x and first >= 0 else given.shape) != shape:
            raise ValueError(
                f"layer_norm: the {name} has shape {given.shape} but normalized_shape is {shape}; "
                "make it the shape of the input's last axes, and of the weight and bias"
            )
    x = apply(STANDARDIZE, x, tuple(range(first, x.ndim)), eps)
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


class LayerNorm(Module):
    """Standardises each example's features, then applies a learned scale and shift.

    >>> nn.LayerNorm(2)([[1.0, 3.0]]).numpy().round(3)
    array([[-1.,  1.]], dtype=float32)
    """

    def __init__(
        self,
        normalized_shape: int | Shape,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = as_shape("LayerNorm", (normalized_shape,))
        self.eps = eps
        self.weight = init.ones_(new_parameter("LayerNorm", shape, dtype, device)) if elementwise_affine else None
        self.bias = new_parameter("LayerNorm", shape, dtype, device) if elementwise_affine and bias else None

    def forward(self, input: Any) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"
