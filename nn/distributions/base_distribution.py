"""What all distributions share: their shapes, the dtype of their parameters, and the checks of their arguments."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, ShapeLike
from tapegrad.autograd.ops.creation import new_shape
from tapegrad.autograd.ops.settings import broadcasts_to
from tapegrad.autograd.ops.shapes import broadcast_to
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.autograd.recording.operands import as_tensor, is_number
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.dtypes import FLOAT32, DType, Shape
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes
from tapegrad.nn.distributions.constraints import Constraint


class Distribution:
    """The base of the distributions, and of your own.

    One object stands for a `batch_shape` of independent distributions, each of values of `event_shape`. Samples have
    the shape `sample_shape + batch_shape + event_shape`, and `log_prob` gives one number for each event.

    With `validate_args`, which is on by default, bad parameters and values outside the support raise a ValueError.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: ClassVar[Mapping[str, Constraint]] = {}
    _validate_args = True

    def __init__(
        self, batch_shape: Sequence[int] = (), event_shape: Sequence[int] = (), validate_args: bool | None = None
    ) -> None:
        self._batch_shape, self._event_shape = tuple(batch_shape), tuple(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Turns the checks on or off for all distributions that were not given `validate_args`."""
        Distribution._validate_args = bool(value)

    @property
    def batch_shape(self) -> Shape:
        """The shape to which the parameters broadcast."""
        return self._batch_shape

    @property
    def event_shape(self) -> Shape:
        """The shape of one value."""
        return self._event_shape

    @property
    def support(self) -> Constraint:
        """The set of possible values."""
        raise self._lacks("support")

    @property
    def mean(self) -> Tensor:
        """The expected value, of shape `batch_shape + event_shape`."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The variance of each element of a value."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of `variance`."""
        return self.variance.sqrt()

    def sample(self, sample_shape: ShapeLike = ()) -> Tensor:
        """Random draws, which have no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: ShapeLike = ()) -> Tensor:
        """Random draws through which gradients flow to the parameters."""
        raise self._lacks("rsample", "; use sample(), and take the gradient through log_prob")

    def log_prob(self, value: ArrayLike) -> Tensor:
        """The logarithm of the density at each value or, for a discrete distribution, of its probability."""
        raise self._lacks("log_prob")

    def cdf(self, value: ArrayLike) -> Tensor:
        """The probability of a draw of at most this value."""
        raise self._lacks("cdf")

    def icdf(self, value: ArrayLike) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """The entropy in nats, of shape `batch_shape`."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """All possible values, along a new first axis. Without `expand`, the batch axes have length 1."""
        raise self._lacks("enumerate_support")

    def expand(self, batch_shape: ShapeLike) -> Self:
        """The same distribution with its parameters repeated to fill a larger batch. Nothing is copied."""
        raise self._lacks("expand")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={self.batch_shape}, event_shape={self.event_shape})"

    def _lacks(self, name: str, remedy: str = "") -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {name}{remedy}")

    def _extended_shape(self, sample_shape: ShapeLike = ()) -> Shape:
        is_single = type(sample_shape) is tuple and not sample_shape
        return (() if is_single else new_shape("sample", (sample_shape,))) + self._batch_shape + self._event_shape

    def _validate_parameters(self) -> None:
        for name, constraint in self.arg_constraints.items():
            constraint.require(as_tensor(getattr(self, name)), f"{type(self).__name__}: {name}")

    def _validate_sample(self, value: Tensor) -> None:
        self._check_shape(value.shape)
        self.support.require(value, f"{type(self).__name__}: a value")

    def _check_shape(self, shape: Shape) -> None:
        event, whole = self._event_shape, self._batch_shape + self._event_shape
        if shape == whole:
            return
        if (event and shape[-len(event) :] != event) or joint_shape(shape, whole) is None:
            raise ValueError(
                f"{type(self).__name__}: the value has shape {shape}, but must end in the event shape {event}, "
                f"after axes that broadcast with the batch shape {self._batch_shape}"
            )


class Parametric(Distribution):
    """A distribution that keeps its parameters as they came, so that one that a batch shares is computed with once.

    `_ranks` says how many of a parameter's last axes are its own, and no part of the batch.
    """

    _ranks: ClassVar[Mapping[str, int]] = {}

    def _take(self, **parameters: ArrayLike) -> Shape:
        """Keeps them as floats of one dtype, and returns the batch shape."""
        name = type(self).__name__
        tensors, self._yields = as_floats(name, *parameters.values())
        self._given = dict(zip(parameters, tensors))
        shapes = [x.shape[: x.ndim - self._ranks.get(key, 0)] for key, x in self._given.items()]
        batch_shape = joint_shape(shapes[0], shapes[-1])
        if batch_shape is None:
            found = " and ".join([f"{key} has shape {x.shape}" for key, x in self._given.items()])
            raise ValueError(f"{name}: {found}, which do not broadcast to one batch; reshape one of them")
        return batch_shape

    def _validate_parameters(self) -> None:
        for name, x in self._given.items():
            if name in self.arg_constraints:
                self.arg_constraints[name].require(x, f"{type(self).__name__}: {name}")

    def _parameters(self, dtype: DType | None = None) -> list[Tensor]:
        """The parameters. Those of a distribution that was made of Python's numbers yield to `dtype`."""
        if self._yields and dtype is not None:
            return [as_tensor(x, dtype) for x in self._given.values()]
        return [*self._given.values()]

    def _with_value(self, value: ArrayLike, is_checked: bool = True) -> list[Tensor]:
        """The value as floats, and then the parameters."""
        x = as_tensor(value)
        if x.dtype.kind != "f" or is_plain(value):
            (x, _), _ = as_floats(type(self).__name__, value, self._parameters()[0])
        if is_checked and self._validate_args:
            self._validate_sample(x)
        return [x, *self._parameters(x.dtype)]

    def _like(self) -> dict[str, Any]:
        """The dtype and the device of new tensors."""
        first, *rest = self._given.values()
        return {"dtype": first.dtype, "device": (rest[-1] if rest and first._roams else first).device}

    def _filled(self, x: Tensor, shape: Shape = ()) -> Tensor:
        """`x` for the whole batch, followed by `shape`."""
        whole = self._batch_shape + shape
        return x if x.shape == whole else broadcast_to(x, whole)

    def _result(self, x: Tensor) -> Tensor:
        """`x`, repeated along any axis that only `expand` has added."""
        whole = x.shape if x.shape == self._batch_shape else broadcast_shapes(x.shape, self._batch_shape)
        return x if x.shape == whole else broadcast_to(x, whole).copy()

    def expand(self, batch_shape: ShapeLike) -> Self:
        shape = new_shape("expand", (batch_shape,))
        if not broadcasts_to(self._batch_shape, shape):
            raise ValueError(f"{type(self).__name__}.expand: batch shape {self._batch_shape} does not fill {shape}")
        expanded = copy.copy(self)
        expanded._batch_shape, expanded._given = shape, dict(self._given)
        return expanded

    def __repr__(self) -> str:
        parts = [f"{name}: {x.item():g}" if x.size == 1 else f"{name}: {x.shape}" for name, x in self._given.items()]
        return f"{type(self).__name__}({', '.join(parts)})"


class Given:
    """A parameter as an attribute, which has the shape of the whole batch."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, distribution: Parametric | None, owner: type | None = None) -> Tensor:
        if distribution is None:
            return self  # type: ignore[return-value]
        x = distribution._given[self._name]
        return distribution._filled(x, x.shape[x.ndim - distribution._ranks.get(self._name, 0) :])

    def __set__(self, distribution: Parametric, value: Tensor) -> None:
        if not hasattr(distribution, "_given"):  # a subclass sets it ahead of `super().__init__`
            distribution._given = {}
        distribution._given[self._name] = as_tensor(value)


def joint_shape(first: Shape, second: Shape) -> Shape | None:
    """The shape that two broadcast to, if there is one."""
    if first == second or not second:
        return first
    try:
        return broadcast_shapes(first, second)
    except ValueError:
        return None


def is_plain(x: object) -> bool:
    """Whether it is made of Python's numbers, which have no dtype."""
    if isinstance(x, Tensor):
        return x._is_weak
    return is_number(x) or isinstance(x, float) or (isinstance(x, (list, tuple)) and all(map(is_plain, x[:1])))


def as_floats(caller: str, *given: ArrayLike) -> tuple[list[Tensor], bool]:
    """Tensors of the widest float dtype among them, and whether none had any."""
    tensors, dtype = [as_tensor(x) for x in given], None
    for x, tensor in zip(given, tensors):
        if (found := tensor.dtype).kind == "c":
            raise TypeError(f"{caller}: expected real numbers, but got {found}; take .real or abs() first")
        if found.kind == "f" and (dtype is None or dtype == FLOAT32) and not is_plain(x):
            dtype = found
    return [as_tensor(x, DEFAULT.of_tensors if dtype is None else dtype) for x in tensors], dtype is None


def one_given(caller: str, **choices: ArrayLike | None) -> tuple[str, Any]:
    """The name and the value of the one that is not None."""
    names = [name for name, x in choices.items() if x is not None]
    if len(names) != 1:
        raise ValueError(f"{caller}: give exactly one of {', '.join(choices)}, but got {' and '.join(names) or 'none'}")
    return names[0], choices[names[0]]


def enumerated(values: Tensor, batch_shape: Shape, expand: bool) -> Tensor:
    values = values.reshape(-1, *[1] * len(batch_shape))
    return broadcast_to(values, (len(values), *batch_shape)) if expand else values
