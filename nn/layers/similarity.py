"""How alike two vectors are."""

from __future__ import annotations

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.linalg import norm
from tapegrad.autograd.ops.settings import as_axis
from tapegrad.autograd.ops.shapes import broadcast_to
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.feature_norm import normalize
from tapegrad.nn.module import Module


def cosine_similarity(x1: ArrayLike, x2: ArrayLike, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle between the vectors along `dim`. The two tensors broadcast.

    >>> nn.functional.cosine_similarity([[3.0, 4.0]], [[1.0, 0.0]])
    Tensor([0.6])
    """
    a, b = as_features(x1), as_features(x2)
    shape = broadcast_shapes(a.shape, b.shape)
    axis = as_axis("cosine_similarity", dim, len(shape)) - len(shape)

    def unit(x: Tensor) -> Tensor:
        is_whole = x.ndim >= -axis and x.shape[axis] == shape[axis]  # then each vector is measured just once
        return normalize(x if is_whole else broadcast_to(x, shape), 2, axis, eps)

    return (unit(a) * unit(b)).sum(axis)


def pairwise_distance(x1: ArrayLike, x2: ArrayLike, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> Tensor:
    """The p-norm of x1 - x2 + eps, along the last axis."""
    return norm(as_features(x1) - as_features(x2) + float(eps), p, axis=-1, keepdims=keepdim)


class CosineSimilarity(Module):
    """`cosine_similarity` as a module."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: ArrayLike, x2: ArrayLike) -> Tensor:
        return cosine_similarity(x1, x2, dim=self.dim, eps=self.eps)


class PairwiseDistance(Module):
    """`pairwise_distance` as a module."""

    def __init__(self, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False) -> None:
        super().__init__()
        self.p, self.eps, self.keepdim = p, eps, keepdim

    def forward(self, x1: ArrayLike, x2: ArrayLike) -> Tensor:
        return pairwise_distance(x1, x2, p=self.p, eps=self.eps, keepdim=self.keepdim)
