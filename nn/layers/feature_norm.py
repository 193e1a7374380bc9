"""Normalisation of each example by itself, over its features: layer norm, RMS norm and unit vectors."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, MaybeNone, ShapeLike
from tapegrad.autograd.ops.arithmetic import maximum
from tapegrad.autograd.ops.linalg import norm
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.settings import as_shape
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.nn import init
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.standardizing import LAYER_NORM, RMS_NORM, affine_map, standardized
from tapegrad.nn.module import Module
from tapegrad.nn.parameter import Parameter, new_parameter


def _last_axes(caller: str, x: Tensor, normalized_shape: Any, weight: Tensor | None, bias: Tensor | None) -> Shape:
    shape = as_shape(caller, (normalized_shape,))
    ndim = x._data.ndim
    first = max(ndim - len(shape), 0)
    for name, given, start in (("input", x, first), ("weight", weight, 0), ("bias", bias, 0)):
        if given is not None and given._data.shape[start:] != shape:
            raise ValueError(
                f"{caller}: the {name} has shape {given.shape} but normalized_shape is {shape}; "
                "make it the shape of the input's last axes, and of the weight and bias"
            )
    return tuple(range(first, ndim))


def layer_norm(
    input: ArrayLike,
    normalized_shape: ShapeLike,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1; then scales and shifts them."""
    weight, bias = None if weight is None else as_tensor(weight), None if bias is None else as_tensor(bias)
    x = as_features(input, weight)
    return standardized(LAYER_NORM, x, weight, bias, _last_axes("layer_norm", x, normalized_shape, weight, bias), eps)


def rms_norm(
    input: ArrayLike, normalized_shape: ShapeLike, weight: ArrayLike | None = None, eps: float | None = None
) -> Tensor:
    """Divides the last axes by their root mean square, then scales them. `eps` defaults to the dtype's epsilon."""
    weight = None if weight is None else as_tensor(weight)
    x = as_features(input, weight)
    axes = _last_axes("rms_norm", x, normalized_shape, weight, None)
    return affine_map(apply(RMS_NORM, x, axes, float(np.finfo(x.dtype).eps if eps is None else eps)), weight, None)


def normalize(input: ArrayLike, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Divides the vectors along `dim` by their p-norm, or by `eps` where that is larger."""
    x = as_features(input)
    length = norm(x, p, axis=dim, keepdims=True)
    return x / where(length == math.inf, math.nan, maximum(length, float(eps)))  # an overflow must not give zeros


class LayerNorm(Module):
    """Standardises each example's features, then applies a learned scale and shift.

    >>> nn.LayerNorm(2)([[1.0, 3.0]]).numpy().round(3)
    array([[-1.,  1.]], dtype=float32)
    """

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = as_shape("LayerNorm", (normalized_shape,))
        self.eps = eps
        self.weight: Parameter | MaybeNone = (
            init.ones_(new_parameter("LayerNorm", shape, dtype, device)) if elementwise_affine else None
        )
        self.bias: Parameter | MaybeNone = (
            new_parameter("LayerNorm", shape, dtype, device) if elementwise_affine and bias else None
        )

    def forward(self, input: ArrayLike) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"


class RMSNorm(Module):
    """`rms_norm` with a learned scale.

    >>> nn.RMSNorm(2)([[-3.0, 3.0]]).numpy().round(3)
    array([[-1.,  1.]], dtype=float32)
    """

    def __init__(
        self,
        normalized_shape: ShapeLike,
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: str | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = shape = as_shape("RMSNorm", (normalized_shape,))
        self.eps = eps
        self.weight: Parameter | MaybeNone = (
            init.ones_(new_parameter("RMSNorm", shape, dtype, device)) if elementwise_affine else None
        )

    def forward(self, input: ArrayLike) -> Tensor:
        return rms_norm(input, self.normalized_shape, self.weight, self.eps)

    def extra_repr(self) -> str:
        return f"{self.normalized_shape}, eps={self.eps}"
