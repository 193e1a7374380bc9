"""The distributions whose values are vectors or larger arrays."""

from __future__ import annotations

import math
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, ShapeLike
from tapegrad.autograd.ops.arranging import flip
from tapegrad.autograd.ops.creation import eye, new_shape
from tapegrad.autograd.ops.linalg.triangular import cholesky
from tapegrad.autograd.ops.random import randn
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.autograd.scipy.matrices.triangles import solve_triangular
from tapegrad.autograd.scipy.stats.closed_laws import NORMAL
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.nn.checks import as_count
from tapegrad.nn.distributions import constraints
from tapegrad.nn.distributions.base_distribution import Distribution, Given, Parametric, one_given
from tapegrad.nn.distributions.constraints import Constraint

Base = TypeVar("Base", bound=Distribution, covariant=True)


def _as_columns(triangle: Tensor, vectors: Tensor) -> tuple[Tensor, Shape]:
    """Vectors (..., d) as matrices (batch, d, n), with all that meet the same triangle side by side. Also n's shape."""
    shared = vectors.shape[: max(vectors.ndim + 1 - triangle.ndim, 0)]
    return moveaxis(vectors.reshape(math.prod(shared), *vectors.shape[len(shared) :]), 0, -1), shared


def _as_vectors(columns: Tensor, shared: Shape) -> Tensor:
    return moveaxis(columns, -1, 0).reshape(shared + columns.shape[:-1])


def divided(triangle: Tensor, matrix: Tensor) -> Tensor:
    """inv(triangle) @ matrix, for stacks of both that broadcast."""
    return solve_triangular(triangle, matrix, lower=True, check_finite=False)


def whitened(triangle: Tensor, vectors: Tensor) -> Tensor:
    """inv(triangle) @ v, for each of the vectors (..., d)."""
    columns, shared = _as_columns(triangle, vectors)
    return _as_vectors(divided(triangle, columns), shared)


def log_determinant(triangle: Tensor) -> Tensor:
    return triangle.diagonal(0, -2, -1).log().sum(-1)


def _inverse(triangle: Tensor) -> Tensor:
    return divided(triangle, eye(triangle.shape[-1], dtype=triangle.dtype, device=triangle.device))


def _factor(name: str, matrix: Tensor) -> Tensor:
    """Cholesky's, from both triangles alike, so that the gradient is symmetric."""
    try:
        return cholesky((matrix + matrix.mT) / 2)
    except np.linalg.LinAlgError:
        problem = f"MultivariateNormal: {name} is not positive definite; add a little to its diagonal"
        raise np.linalg.LinAlgError(problem) from None


class MultivariateNormal(Parametric):
    """The normal distribution of vectors, with a mean `loc` (..., d) and one of three matrices (..., d, d).

    They are the covariance, its inverse, and `scale_tril`, the lower triangle L for which the covariance is L @ L.mT.
    The last is the quickest.
    """

    has_rsample = True
    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.symmetric,  # the factorisation finds whether it is definite
        "precision_matrix": constraints.symmetric,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    _ranks: ClassVar = {"loc": 1, "covariance_matrix": 2, "precision_matrix": 2, "scale_tril": 2}
    loc, scale_tril = Given(), Given()

    def __init__(
        self,
        loc: ArrayLike,
        covariance_matrix: ArrayLike | None = None,
        precision_matrix: ArrayLike | None = None,
        scale_tril: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, given = one_given(
            "MultivariateNormal",
            covariance_matrix=covariance_matrix,
            precision_matrix=precision_matrix,
            scale_tril=scale_tril,
        )
        batch_shape = self._take(loc=loc, **{name: given})
        mean, matrix = self._parameters()
        if not mean.ndim or matrix.shape[-2:] != mean.shape[-1:] * 2:
            raise ValueError(
                f"MultivariateNormal: loc has shape {mean.shape} and {name} has shape {matrix.shape}, but they must "
                "end in (d,) and (d, d); for a diagonal covariance use Independent(Normal(loc, scale), 1)"
            )
        super().__init__(batch_shape, mean.shape[-1:], validate_args)
        if name == "covariance_matrix":
            matrix = _factor(name, matrix)
        elif name == "precision_matrix":  # with the coordinates reversed, its factor is an upper triangle
            matrix = _inverse(flip(_factor(name, flip(matrix, (-2, -1))), (-2, -1)).mT)
        self._given = {"loc": mean, "scale_tril": matrix}

    @property
    def covariance_matrix(self) -> Tensor:
        """`scale_tril @ scale_tril.mT`."""
        triangle = self._given["scale_tril"]
        return self._filled(triangle @ triangle.mT, self._event_shape * 2)

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = _inverse(self._given["scale_tril"])
        return self._filled(inverse.mT @ inverse, self._event_shape * 2)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._filled(self._given["scale_tril"].square().sum(-1), self._event_shape)

    def rsample(self, sample_shape: ShapeLike = ()) -> Tensor:
        loc, triangle = self._parameters()
        noise = randn(self._extended_shape(sample_shape), **self._like())
        if triangle.ndim == 2:
            return loc + noise @ triangle.mT
        columns, shared = _as_columns(triangle, noise)
        return loc + _as_vectors(triangle @ columns, shared)

    def log_prob(self, value: ArrayLike) -> Tensor:
        x, loc, triangle = self._with_value(value)
        return self._result(NORMAL.logpdf(whitened(triangle, x - loc), 0, 1).sum(-1) - log_determinant(triangle))

    def entropy(self) -> Tensor:
        return self._result(log_determinant(self._given["scale_tril"]) + self._event_shape[0] * NORMAL.moments[2])


def summed(x: Tensor, count: int) -> Tensor:
    """The sum along the last `count` axes."""
    return x.sum(tuple(range(-count, 0))) if count else x


class Independent(Distribution, Generic[Base]):
    """Takes the last `reinterpreted_batch_ndims` axes of a batch as one event, so `log_prob` sums along them.

    >>> normal = tg.distributions.Normal(tg.zeros(5, 3), 1.0)
    >>> tg.distributions.Independent(normal, 1).log_prob(tg.ones(3)).shape
    (5,)
    """

    def __init__(
        self, base_distribution: Base, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        if not isinstance(base_distribution, Distribution):
            raise TypeError(f"Independent: expected a distribution, but got a {type(base_distribution).__name__}")
        count = as_count("Independent", "reinterpreted_batch_ndims", reinterpreted_batch_ndims, least=0)
        shape = base_distribution.batch_shape
        if count > len(shape):
            raise ValueError(f"Independent: the batch shape {shape} does not have {count} axes; take fewer")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, count
        self.has_rsample = base_distribution.has_rsample
        kept = len(shape) - count
        super().__init__(shape[:kept], shape[kept:] + base_distribution.event_shape, validate_args)

    @property
    def support(self) -> Constraint:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    @property
    def stddev(self) -> Tensor:
        return self.base_dist.stddev

    def sample(self, sample_shape: ShapeLike = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: ShapeLike = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: ArrayLike) -> Tensor:
        return summed(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return summed(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def expand(self, batch_shape: ShapeLike) -> Self:
        count = self.reinterpreted_batch_ndims
        base = self.base_dist.expand(new_shape("expand", (batch_shape,)) + self._event_shape[:count])
        return type(self)(base, count, self._validate_args)

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"
