"""Invertible functions, and the distribution of what they make of another's samples."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, ShapeLike
from tapegrad.autograd.ops.shapes import broadcast_to
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes
from tapegrad.nn.distributions import constraints
from tapegrad.nn.distributions.base_distribution import Distribution
from tapegrad.nn.distributions.constraints import Constraint
from tapegrad.nn.distributions.vector_distributions import Independent
from tapegrad.nn.layers.gates import logsigmoid


def _summed(x: Tensor, last_axes: int) -> Tensor:
    return x.sum(tuple(range(-last_axes, 0))) if last_axes else x


class Transform:
    """An invertible function from its `domain` to its `codomain`. `inv` is its inverse.

    A subclass defines `_call`, `_inverse` and `log_abs_det_jacobian`. With `cache_size=1` it remembers its last call,
    so that it can invert a result that has been rounded to the edge of the codomain.
    """

    domain: Constraint = constraints.real
    codomain: Constraint = constraints.real
    _last: tuple[Tensor, Tensor] | None = None

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"{type(self).__name__}: cache_size must be 0 or 1, but got {cache_size}")
        self._cache_size = cache_size

    def __call__(self, x: ArrayLike) -> Tensor:
        x = as_tensor(x)
        y = self._call(x)
        if self._cache_size:
            self._last = x, y
        return y

    @property
    def inv(self) -> Transform:
        """The inverse function."""
        return _Inverse(self)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The logarithm of the factor by which it stretches a volume at `x`, whose image is `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian; define it")

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of its result for an argument of this shape."""
        return shape

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _call; define it")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no _inverse; define it")


class _Inverse(Transform):
    def __init__(self, inverted: Transform) -> None:
        super().__init__()
        self._inverted, self.domain, self.codomain = inverted, inverted.codomain, inverted.domain

    @property
    def inv(self) -> Transform:
        return self._inverted

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._inverted.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._inverted.forward_shape(shape)

    def _call(self, x: Tensor) -> Tensor:
        last = self._inverted._last
        return last[0] if last is not None and last[1] is x else self._inverted._inverse(x)


class ExpTransform(Transform):
    """y = exp(x)."""

    codomain = constraints.positive

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


class SigmoidTransform(Transform):
    """y = sigmoid(x), kept just inside 0 and 1 so that it can be inverted."""

    codomain = constraints.unit_interval

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return logsigmoid(x) + logsigmoid(-x)

    def _call(self, x: Tensor) -> Tensor:
        return _inside(x.sigmoid())

    def _inverse(self, y: Tensor) -> Tensor:
        y = _inside(y)
        return y.log() - (-y).log1p()


def _inside(share: Tensor) -> Tensor:
    limits = np.finfo(share.dtype)
    return share.clip(float(limits.tiny), 1 - float(limits.eps))


class TanhTransform(Transform):
    """y = tanh(x). A result may round to ±1, so give `cache_size=1` to take the `log_prob` of a sample."""

    codomain = constraints.interval(-1, 1)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return math.log(4) + logsigmoid(2 * x) + logsigmoid(-2 * x)

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return (y.log1p() - (-y).log1p()) / 2


class AffineTransform(Transform):
    """y = loc + scale · x."""

    def __init__(self, loc: float | Tensor, scale: float | Tensor, *, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.loc, self.scale = loc, scale

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return broadcast_to(abs(as_tensor(self.scale, x.dtype)).log(), self.forward_shape(x.shape))

    def forward_shape(self, shape: Shape) -> Shape:
        return broadcast_shapes(broadcast_shapes(shape, np.shape(self.loc)), np.shape(self.scale))

    def _call(self, x: Tensor) -> Tensor:
        return self.loc + self.scale * x

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale


class TransformedDistribution(Distribution):
    """That of another distribution's samples, once they have gone through each of the transforms in turn.

    >>> from tapegrad.distributions import ExpTransform, Normal, TransformedDistribution
    >>> round(TransformedDistribution(Normal(0.0, 1.0), ExpTransform()).log_prob(1.0).item(), 4)
    -0.9189
    """

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        base, shape = base_distribution, base_distribution.batch_shape + base_distribution.event_shape
        rank = len(base.event_shape)
        for each in self.transforms:
            if not isinstance(each, Transform) or each.domain.event_dim != each.codomain.event_dim:
                raise TypeError(f"TransformedDistribution: expected a Transform that keeps its axes, but got {each!r}")
            shape, rank = each.forward_shape(shape), max(rank, each.domain.event_dim)
        start = len(shape) - len(base.event_shape)
        if rank > len(shape) or shape[start:] != base.event_shape:
            raise ValueError(f"TransformedDistribution: {base!r} does not have the shape that the transforms take")
        if shape[:start] != base.batch_shape:  # or else one draw would be shared
            base = base.expand(shape[:start])
        self.base_dist = Independent(base, rank - len(base.event_shape)) if rank > len(base.event_shape) else base
        self.has_rsample = base.has_rsample
        super().__init__(self.base_dist.batch_shape, self.base_dist.event_shape, validate_args)

    @property
    def support(self) -> Constraint:
        if not self.transforms:
            return self.base_dist.support
        last = self.transforms[-1].codomain
        return constraints.independent(last, len(self.event_shape) - last.event_dim)

    def sample(self, sample_shape: ShapeLike = ()) -> Tensor:
        with no_grad():
            return self._pushed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: ShapeLike = ()) -> Tensor:
        return self._pushed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: ArrayLike) -> Tensor:
        y = as_tensor(value)
        if self._validate_args:
            self._validate_sample(y)
        stretch: Tensor | float = 0.0
        for each in reversed(self.transforms):
            x = each.inv(y)
            stretch = stretch + _summed(each.log_abs_det_jacobian(x, y), len(self.event_shape) - each.domain.event_dim)
            y = x
        return self.base_dist.log_prob(y) - stretch

    def _pushed(self, x: Tensor) -> Tensor:
        for each in self.transforms:
            x = each(x)
        return x
