"""The distributions of vectors: the multivariate normal and Dirichlet's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, ShapeLike
from tapegrad.autograd.ops.activations import softmax
from tapegrad.autograd.ops.creation import ones_like, zeros_like
from tapegrad.autograd.ops.diagonals import diag
from tapegrad.autograd.ops.elementary import exp, log, sqrt
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.linalg.decompositions import eigh
from tapegrad.autograd.ops.linalg.matrices import as_column, half_lower, has_variants, to_lower
from tapegrad.autograd.ops.linalg.triangular import cholesky, triangle_times
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.products import swap_last
from tapegrad.autograd.ops.random import randn
from tapegrad.autograd.ops.shapes import broadcast_to, moveaxis
from tapegrad.autograd.ops.special import digamma, gammaln
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.special.formulas import Formula, checked, over
from tapegrad.autograd.scipy.special.fraction_laws import GAMMA
from tapegrad.autograd.scipy.stats.closed_laws import HALF_LOG_TAU
from tapegrad.autograd.scipy.stats.parameters import Floats, Named, as_parameter, draw_shape, refuse_seed, uniform_draws
from tapegrad.backends.arrays.dtypes import FLOAT32, Array
from tapegrad.backends.arrays.namespace import Namespace

# The normal distribution's ops take a constant `whitener` W, with W.T @ W = inv(cov), and give cov's gradient directly.
# Through the rule of `cholesky` it would take three more products of matrices.


def _lower_precision(xp: Namespace, whitener: Array, is_triangle: bool) -> Array:
    """The inverse of cov, of which only the lower triangle need be right."""
    upper = swap_last(xp, whitener)
    return triangle_times(xp, upper, whitener, is_upper=True, lower_only=True) if is_triangle else upper @ whitener


_PRECISION = Op(
    "multivariate_normal",
    lambda xp, cov, whitener: swap_last(xp, whitener) @ whitener,
    [lambda xp, g, out, cov, whitener: -to_lower(xp, out @ g @ out), None],
    saves=["out"],
)


def _log_density(xp: Namespace, rows: Array, cov: Array, whitener: Array, peak: Array, is_triangle: bool) -> Array:
    white = rows @ swap_last(xp, whitener)
    return peak - 0.5 * xp.sum(white * white, (1,), False)


def _solved(xp: Namespace, rows: Array, cov: Array, whitener: Array) -> Array:
    return rows @ xp.run(_PRECISION, cov, whitener) if xp.records else rows @ swap_last(xp, whitener) @ whitener


def _by_rows(xp: Namespace, g: Array, out: Array, rows: Array, cov: Array, whitener: Array, *unread: Any) -> Array:
    return -as_column(xp, g) * _solved(xp, rows, cov, whitener)


def _by_cov(
    xp: Namespace, g: Array, out: Array, rows: Array, cov: Array, whitener: Array, peak: Array, is_triangle: bool
) -> Array:
    solved = _solved(xp, rows, cov, whitener)
    precision = xp.run(_PRECISION, cov, whitener) if xp.records else _lower_precision(xp, whitener, is_triangle)
    return half_lower(xp, swap_last(xp, solved) @ (as_column(xp, g) * solved) - xp.sum(g, (0,), False) * precision)


_LOG_DENSITY = Op("multivariate_normal", _log_density, [_by_rows, _by_cov, None, None], saves=["rows cov whitener"] * 2)
_LOWER_INVERSE = Op("inv", lambda xp, a: xp.linalg("lower_inverse" if has_variants(xp) else "inv", a)[0], [None])
_WITH_SLOPE = Formula("multivariate_normal", lambda xp, x, slope: 1 * x, lambda xp, x, slope: slope, None)

_NOT_DEFINITE = (
    "multivariate_normal: cov is not positive definite; add a little to its diagonal, "
    "or if it is meant to be singular, pass allow_singular=True"
)


class FrozenNormal(Named):
    """A multivariate normal distribution with its parameters. Those that are tensors are read again by each call."""

    name = "multivariate_normal"

    def __init__(self, mean: ArrayLike | None, cov: ArrayLike | None, allow_singular: bool) -> None:
        self._mean, self._cov = as_parameter(0.0 if mean is None else mean), as_parameter(1.0 if cov is None else cov)
        self.allow_singular = allow_singular
        of_mean, of_cov = getattr(self._mean, "shape", ()), getattr(self._cov, "shape", ())
        self.dim = d = math.prod(of_mean) if mean is not None else of_cov[0] if of_cov else 1
        if d != 1 and len(of_mean) > 1:
            raise ValueError(f"multivariate_normal: mean has shape {of_mean}, but must be a vector; use tg.vmap")
        if of_cov not in ((), (d,), (d, d)) and not d == math.prod(of_cov) == 1:
            raise ValueError(
                f"multivariate_normal: cov has shape {of_cov}, but in {d} dimensions it must be a number, "
                f"a diagonal of shape {(d,)} or a matrix of shape {(d, d)}"
            )

    def _floats(self, *others: ArrayLike) -> list[Tensor]:
        """The mean (d,), the covariance (d, d) or its diagonal (d,), and the others."""
        mean, cov, *rest = Floats([self._mean, self._cov, *others]).each
        if cov.ndim < 2 or self.dim == 1:
            cov = broadcast_to(cov.reshape(-1), (self.dim,))
        return [broadcast_to(mean.reshape(-1), (self.dim,)), cov, *rest]

    @property
    def mean(self) -> Tensor:
        return self._floats()[0].copy()

    @property
    def cov(self) -> Tensor:
        cov = self._floats()[1]
        return diag(cov) if cov.ndim == 1 else cov.copy()

    def logpdf(self, x: ArrayLike) -> Tensor:
        mean, cov, x = self._floats(x)
        x = x.reshape(-1, 1) if self.dim == 1 and x.ndim < 2 else x
        if x.ndim and x.shape[-1] not in (1, self.dim):
            raise ValueError(
                f"multivariate_normal: x has shape {x.shape}, but its last axis must have the {self.dim} coordinates"
            )
        deviations = x - mean
        log_densities, _ = self._log_densities(deviations.reshape(-1, self.dim), cov)
        return log_densities.reshape(deviations.shape[:-1]).squeeze()

    def pdf(self, x: ArrayLike) -> Tensor:
        return exp(self.logpdf(x))

    def entropy(self) -> Tensor:
        mean, cov = self._floats()
        at_peak, rank = self._log_densities(zeros_like(mean)[None], cov)
        return 0.5 * rank - at_peak[0]

    def rvs(self, size: ShapeLike | None = 1, random_state: None = None) -> Tensor:
        mean, cov = self._floats()
        shape = draw_shape("multivariate_normal.rvs", size, random_state)
        noise = randn((*shape, self.dim), dtype=mean.dtype, device=mean.device)
        if cov.ndim == 1:
            return (mean + noise * sqrt(checked(cov, cov < 0, _NOT_DEFINITE))).squeeze()
        if not self.allow_singular:
            return (mean + noise @ _factor(cov).T).squeeze()
        values, vectors, is_kept, _ = _spectrum(cov)
        return (mean + (noise * where(is_kept, sqrt(where(is_kept, values, 1)), 0)) @ vectors.T).squeeze()

    def _log_densities(self, rows: Tensor, cov: Tensor) -> tuple[Tensor, Any]:
        """The log densities of deviations (m, d) from the mean, and the rank of cov."""
        if self.allow_singular:
            return _on_subspace(rows, diag(cov) if cov.ndim == 1 else cov)
        if cov.ndim == 1:
            cov = checked(cov, ~(cov > 0), _NOT_DEFINITE)
            return -0.5 * ((rows * rows) @ (1 / cov) + log(cov).sum()) - self.dim * HALF_LOG_TAU, self.dim
        factor = _factor(cov.detach())
        peak = -log(factor.diagonal()).sum() - self.dim * HALF_LOG_TAU
        return apply(_LOG_DENSITY, rows, cov, apply(_LOWER_INVERSE, factor), peak, True), self.dim


def _factor(cov: Tensor) -> Tensor:
    """Cholesky's. A pivot that is only rounding error counts as 0."""
    try:
        factor = cholesky(cov)
    except np.linalg.LinAlgError:
        raise np.linalg.LinAlgError(_NOT_DEFINITE) from None
    pivots = factor.detach().diagonal()
    return checked(factor, ~(pivots * pivots > 4 * float(np.finfo(cov.dtype).eps) * cov.diagonal()), _NOT_DEFINITE)


def _spectrum(cov: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The eigenvalues, the eigenvectors, which of them count, and the size up to which SciPy takes one for 0."""
    values, vectors = eigh(cov)
    noise = abs(values.detach()).max() * ((1e3 if cov.dtype == FLOAT32 else 1e6) * float(np.finfo(cov.dtype).eps))
    values = checked(values, values < -noise, "multivariate_normal: cov has a negative eigenvalue; it may have none")
    return values, vectors, values > noise, noise


def _on_subspace(rows: Tensor, cov: Tensor) -> tuple[Tensor, Tensor]:
    """The density within the space that a singular cov spans. Nearly any change of cov would change that space."""
    values, vectors, is_kept, noise = _spectrum(cov.detach())
    values, rank = where(is_kept, values, 1), is_kept.astype(cov.dtype).sum()
    whitener = where(is_kept, vectors / sqrt(values), 0).T
    cov = _WITH_SLOPE(cov, where(is_kept.all(), ones_like(rank), math.nan))
    inside = apply(_LOG_DENSITY, rows, cov, whitener, -0.5 * log(values).sum() - rank * HALF_LOG_TAU, False)
    off = where(is_kept, 0, rows.detach() @ vectors)
    return where((off * off).sum(1) > (1e3 * noise) ** 2, -math.inf, inside), rank


class MultivariateNormal(Named):
    """The normal distribution of vectors with a `mean` (d,) and a covariance `cov`.

    That is a matrix (d, d), its diagonal (d,), or one variance. As in SciPy, only the lower triangle of a matrix is
    read, so the gradient is 0 in the other. Points have the shape (..., d), and results lose their axes of length 1.

    >>> from tapegrad.scipy.stats import multivariate_normal
    >>> multivariate_normal.logpdf([[0, 0], [1, 2]], cov=[[2, 1], [1, 2]]).round(3)
    Tensor([-2.387, -3.387])
    """

    name = "multivariate_normal"

    def __call__(
        self, mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False, seed: None = None
    ) -> FrozenNormal:
        """The distribution with these parameters fixed."""
        refuse_seed(self.name, "seed", seed)
        return FrozenNormal(mean, cov, allow_singular)

    def logpdf(
        self, x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False
    ) -> Tensor:
        return FrozenNormal(mean, cov, allow_singular).logpdf(x)

    def pdf(
        self, x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False
    ) -> Tensor:
        return FrozenNormal(mean, cov, allow_singular).pdf(x)

    def entropy(self, mean: ArrayLike | None = None, cov: ArrayLike = 1) -> Tensor:
        return FrozenNormal(mean, cov, True).entropy()

    def rvs(
        self, mean: ArrayLike | None = None, cov: ArrayLike = 1, size: ShapeLike | None = 1, random_state: None = None
    ) -> Tensor:
        """Random draws (*size, d), which have gradients by the parameters."""
        return FrozenNormal(mean, cov, False).rvs(size, random_state)


_POWER = Formula(
    "dirichlet",
    lambda xp, x, alpha: xp.run(OPS["xlogy"], alpha - 1, x),
    lambda xp, x, alpha: over(xp, alpha - 1, x),
    lambda xp, x, alpha: xp.where((x == 0) & (alpha > 1), 0, xp.log(x)),  # there the density stays 0
)


def dirichlet_log_density(x: Tensor, alpha: Tensor) -> Tensor:
    """For points and concentrations along the last axis, which it does not check."""
    return _POWER(x, alpha).sum(-1) + (gammaln(alpha.sum(-1)) - gammaln(alpha).sum(-1))


class FrozenDirichlet(Named):
    """A Dirichlet distribution with its concentrations. If those are a tensor, they are read again by each call."""

    name = "dirichlet"

    def __init__(self, alpha: ArrayLike) -> None:
        self.alpha = as_tensor(alpha)
        if self.alpha.ndim != 1:
            raise ValueError(f"dirichlet: alpha has shape {self.alpha.shape}, but must be a vector; use tg.vmap")

    def _floats(self, *others: ArrayLike) -> tuple[Floats, Tensor]:
        given = Floats([self.alpha, *others], widens=True)
        return given, checked(given.each[0], given.each[0] <= 0, "dirichlet: all of alpha must be above 0")

    def logpdf(self, x: ArrayLike) -> Tensor:
        x = as_tensor(x)
        slack = 1e-5 if x.dtype == FLOAT32 else 1e-9
        given, alpha = self._floats(x)
        x, count = given.each[1], len(alpha)
        if not x.ndim or len(x) not in (count, count - 1):
            raise ValueError(
                f"dirichlet: x has shape {x.shape}, but its first axis needs the {count} shares, or all but the last"
            )
        x = moveaxis(x if len(x) == count else concatenate([x, 1 - x.sum(0, keepdims=True)]), 0, -1)
        is_off = (x < 0) | (abs(x.detach().sum(-1, keepdims=True) - 1) > slack)
        x = checked(
            x, is_off, "dirichlet: the shares along the first axis of x must not be negative, and must sum to 1"
        )
        x = checked(x, (x == 0) & (alpha < 1), "dirichlet: a share of 0 has no finite density if its alpha is below 1")
        return given.result(dirichlet_log_density(x, alpha).squeeze())

    def pdf(self, x: ArrayLike) -> Tensor:
        return exp(self.logpdf(x))

    def mean(self) -> Tensor:
        given, alpha = self._floats()
        return given.result(alpha / alpha.sum())

    def var(self) -> Tensor:
        return self.cov().diagonal().copy()

    def cov(self) -> Tensor:
        given, alpha = self._floats()
        mean = alpha / alpha.sum()
        return given.result((diag(mean) - mean[:, None] * mean) / (alpha.sum() + 1))

    def entropy(self) -> Tensor:
        given, alpha = self._floats()
        total = alpha.sum()
        of_each = gammaln(alpha) - (alpha - 1) * digamma(alpha)
        return given.result(of_each.sum() - gammaln(total) + (total - len(alpha)) * digamma(total))

    def rvs(self, size: ShapeLike | None = 1, random_state: None = None) -> Tensor:
        """A gamma variable of a small shape would underflow. Its logarithm comes from one whose shape is 1 more."""
        given, alpha = self._floats()
        first, second = uniform_draws((2, *draw_shape("dirichlet.rvs", size, random_state), len(alpha)), alpha)
        return given.result(softmax(log(GAMMA.quantiles[False](first, alpha + 1)) + log(second) / alpha))


class Dirichlet(Named):
    """The distribution of k shares that sum to 1, with positive concentrations `alpha` (k,).

    As in SciPy, the shares of a point lie along the first axis of x, the last may be left out, and bad input raises.

    >>> from tapegrad.scipy.stats import dirichlet
    >>> dirichlet.pdf([0.2, 0.3, 0.5], [1, 2, 3])
    Tensor(4.5)
    """

    name = "dirichlet"

    def __call__(self, alpha: ArrayLike, seed: None = None) -> FrozenDirichlet:
        """The distribution with these concentrations fixed."""
        refuse_seed(self.name, "seed", seed)
        return FrozenDirichlet(alpha)

    def logpdf(self, x: ArrayLike, alpha: ArrayLike) -> Tensor:
        return FrozenDirichlet(alpha).logpdf(x)

    def pdf(self, x: ArrayLike, alpha: ArrayLike) -> Tensor:
        return FrozenDirichlet(alpha).pdf(x)

    def mean(self, alpha: ArrayLike) -> Tensor:
        return FrozenDirichlet(alpha).mean()

    def var(self, alpha: ArrayLike) -> Tensor:
        return FrozenDirichlet(alpha).var()

    def cov(self, alpha: ArrayLike) -> Tensor:
        return FrozenDirichlet(alpha).cov()

    def entropy(self, alpha: ArrayLike) -> Tensor:
        return FrozenDirichlet(alpha).entropy()

    def rvs(self, alpha: ArrayLike, size: ShapeLike | None = 1, random_state: None = None) -> Tensor:
        """Random draws (*size, k), which have gradients by alpha."""
        return FrozenDirichlet(alpha).rvs(size, random_state)


multivariate_normal, dirichlet = MultivariateNormal(), Dirichlet()
