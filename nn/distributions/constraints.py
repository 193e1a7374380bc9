"""The sets in which a distribution's parameters and values must lie."""

from __future__ import annotations

import math

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.diagonals import tril
from tapegrad.autograd.ops.linalg.decompositions import eigvalsh
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64

__all__ = [
    *("Constraint", "boolean", "greater_than", "independent", "integer_interval", "interval", "less_than"),
    *("lower_cholesky", "nonnegative", "positive", "positive_definite", "real", "real_vector", "simplex"),
    "unit_interval",
]

_IN_RANGE = Op("check", lambda xp, x, low, high, message: xp.check_range(x, low, high, message), [None])
_LEAST_POSITIVE = {dtype: float(np.finfo(dtype).smallest_subnormal) for dtype in (FLOAT32, FLOAT64)}


def require_range(x: Tensor, low: float, high: float, message: str) -> None:
    """Raises a ValueError unless all of `x` is in the range, in compiled code too. `message` has {} for what is not."""
    apply(_IN_RANGE, x, low, high, message)


def require_all(holds: Tensor, message: str) -> None:
    require_range(holds.astype("int8"), 1, 1, message)


class Constraint:
    """A set of values, each of which takes up the last `event_dim` axes of a tensor."""

    event_dim, is_discrete = 0, False
    words = "in its allowed range"

    def check(self, value: ArrayLike) -> Tensor:
        """For each value, whether it is in the set."""
        raise NotImplementedError

    def require(self, value: Tensor, subject: str) -> None:
        """Raises a ValueError about `subject` unless every value is in the set."""
        if self.event_dim:
            require_all(self.check(value), f"{subject} must be {self.words}, but is not")
        else:
            strays = where(self.check(value), math.inf, value)
            require_range(strays, math.inf, math.inf, f"{subject} must be {self.words}, but got {{}}")
            require_all(self.check(value), f"{subject} must be {self.words}, but got inf")

    def __repr__(self) -> str:
        return f"Constraint({self.words})"


class interval(Constraint):
    """From one bound to another, both included."""

    def __init__(self, lower_bound: float | Tensor, upper_bound: float | Tensor, words: str = "") -> None:
        self.lower_bound, self.upper_bound = lower_bound, upper_bound
        self._is_fixed = not isinstance(lower_bound, Tensor) and not isinstance(upper_bound, Tensor)
        self.words = words or (f"from {lower_bound} to {upper_bound}" if self._is_fixed else "between its bounds")

    def check(self, value: ArrayLike) -> Tensor:
        value = as_tensor(value)
        return (value >= self.lower_bound) & (value <= self.upper_bound)

    def require(self, value: Tensor, subject: str) -> None:
        if not self._is_fixed:
            return super().require(value, subject)
        message = f"{subject} must be {self.words}, but got {{}}"
        return require_range(value, float(self.lower_bound), float(self.upper_bound), message)


class integer_interval(Constraint):
    """The whole numbers from one bound to another, both included."""

    is_discrete = True

    def __init__(self, lower_bound: int, upper_bound: int, words: str = "a whole number within its bounds") -> None:
        self.lower_bound, self.upper_bound, self.words = lower_bound, upper_bound, words

    def check(self, value: ArrayLike) -> Tensor:
        value = as_tensor(value)
        return (value >= self.lower_bound) & (value <= self.upper_bound) & (value % 1 == 0)


class _Boolean(integer_interval):
    def check(self, value: ArrayLike) -> Tensor:
        value = as_tensor(value)
        return (value == 0) | (value == 1)

    def require(self, value: Tensor, subject: str) -> None:
        message = f"{subject} must be 0 or 1, but got {{}}; for values in between, pass validate_args=False"
        require_range(value * (value != 1), 0, 0, message)


class greater_than(Constraint):
    """Above a bound."""

    def __init__(self, lower_bound: float) -> None:
        self.lower_bound, self.words = lower_bound, f"above {lower_bound}"

    def check(self, value: ArrayLike) -> Tensor:
        return as_tensor(value) > self.lower_bound


class _Positive(greater_than):
    def require(self, value: Tensor, subject: str) -> None:
        message = f"{subject} must be above 0, but got {{}}; exp or softplus makes a network's output positive"
        require_range(value, _LEAST_POSITIVE.get(value.dtype, 1), math.inf, message)


class less_than(Constraint):
    """Below a bound."""

    def __init__(self, upper_bound: float) -> None:
        self.upper_bound, self.words = upper_bound, f"below {upper_bound}"

    def check(self, value: ArrayLike) -> Tensor:
        return as_tensor(value) < self.upper_bound


class independent(Constraint):
    """Another constraint, on all the elements along the last axes."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint, self.reinterpreted_batch_ndims = base_constraint, reinterpreted_batch_ndims
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims
        self.is_discrete, self.words = base_constraint.is_discrete, base_constraint.words

    def check(self, value: ArrayLike) -> Tensor:
        return self.base_constraint.check(value).all(tuple(range(-self.reinterpreted_batch_ndims, 0)))

    def require(self, value: Tensor, subject: str) -> None:
        self.base_constraint.require(value, subject)


class _Simplex(Constraint):
    event_dim, words = 1, "shares of 0 or more that add up to 1"

    def check(self, value: ArrayLike) -> Tensor:
        value = as_tensor(value)
        return (value >= 0).all(-1) & (abs(value.sum(-1) - 1) < 1e-6)


class _LowerCholesky(Constraint):
    event_dim, words = 2, "lower triangular with a positive diagonal"

    def check(self, value: ArrayLike) -> Tensor:
        value = as_tensor(value).detach()
        return (tril(value) == value).all((-2, -1)) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _Symmetric(Constraint):
    event_dim, words = 2, "symmetric and free of NaN"

    def check(self, value: ArrayLike) -> Tensor:
        """The rounding error of an entry goes with the size of its row's and its column's diagonal entries."""
        value = as_tensor(value).detach()
        sizes = abs(value.diagonal(0, -2, -1)).sqrt()
        return (abs(value - value.mT) <= 1e-4 * sizes[..., None] * sizes[..., None, :] + 1e-6).all((-2, -1))


class _PositiveDefinite(_Symmetric):
    words = "symmetric and positive definite"

    def check(self, value: ArrayLike) -> Tensor:
        return super().check(value) & (eigvalsh(as_tensor(value).detach()) > 0).all(-1)


real = interval(-math.inf, math.inf, "a number")
nonnegative = interval(0, math.inf, "0 or more")
unit_interval = interval(0, 1)
positive = _Positive(0)
boolean = _Boolean(0, 1, "0 or 1")
real_vector = independent(real, 1)
simplex, lower_cholesky, symmetric, positive_definite = _Simplex(), _LowerCholesky(), _Symmetric(), _PositiveDefinite()
