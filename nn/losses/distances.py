"""Losses that measure how far each element is from its target.

`reduction` is "mean", "sum", or "none" for each element's loss.
"""

from __future__ import annotations

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS, Kind, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.nn.checks import as_features
from tapegrad.nn.losses.reducing import reduce, reduce_op


def as_pair(caller: str, input: ArrayLike, target: ArrayLike) -> tuple[Tensor, Tensor]:
    """A prediction and a target of its shape and dtype. Broadcasting them would train on nonsense."""
    prediction = as_features(input)
    wanted = as_tensor(target, prediction._data.dtype)
    if wanted._data.shape != prediction._data.shape:
        lengths = ", ".join(map(str, (-1, *prediction.shape[1:]))) if prediction.shape else "()"
        # Reshaping anything else, such as a transposed target, would pair the wrong elements.
        only_ones_differ = wanted.squeeze().shape == prediction.squeeze().shape
        remedy = f"use target.reshape({lengths})" if only_ones_differ else "give one target for each element"
        raise ValueError(
            f"{caller}: prediction has shape {prediction.shape} but target has shape {wanted.shape}; {remedy}"
        )
    return prediction, wanted


SQUARED_ERROR = define(
    "squared_error",
    lambda xp, a, b: (error := a - b) * error,
    [lambda xp, g, out, a, b: (a - b) * (2 * g), lambda xp, g, out, a, b: (b - a) * (2 * g)],
    saves=("a b", "a b"),
    kind=Kind.ELEMENTWISE,
)


def mse_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """The squared error of two tensors of one shape, averaged over all their elements.

    >>> nn.functional.mse_loss([1.0, 2.0], [1.0, 5.0])
    Tensor(4.5)
    """
    return reduce_op("mse_loss", SQUARED_ERROR, reduction, *as_pair("mse_loss", input, target))


def l1_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> Tensor:
    """The absolute error of two tensors of one shape."""
    prediction, wanted = as_pair("l1_loss", input, target)
    return reduce_op("l1_loss", OPS["absolute"], reduction, prediction - wanted)


def _clipped(xp: Namespace, error: Array, delta: float) -> Array:
    return xp.minimum(xp.maximum(error, -delta), delta)


def _huber(xp: Namespace, error: Array, delta: float) -> Array:
    slope = _clipped(xp, error, delta)
    return slope * (error - 0.5 * slope)


HUBER = define(
    "huber", _huber, [lambda xp, g, out, error, delta: g * _clipped(xp, error, delta)], ["error"], Kind.ELEMENTWISE
)


def huber_loss(input: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """Half the squared error up to an error of `delta`, and a straight line beyond it.

    >>> nn.functional.huber_loss([0.5, 3.0], [0, 0], "none")
    Tensor([0.125, 2.5  ])
    """
    prediction, wanted = as_pair("huber_loss", input, target)
    if not delta > 0:
        raise ValueError(f"huber_loss: delta must be above 0, but got {delta}; for the absolute error use l1_loss")
    return reduce_op("huber_loss", HUBER, reduction, prediction - wanted, float(delta))


def smooth_l1_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """`huber_loss` with delta = beta, over beta. So its slope for large errors is 1."""
    prediction, wanted = as_pair("smooth_l1_loss", input, target)
    if not beta >= 0:
        raise ValueError(f"smooth_l1_loss: beta must be at least 0, but got {beta}")
    error = prediction - wanted
    return reduce("smooth_l1_loss", apply(HUBER, error, float(beta)) / float(beta) if beta else abs(error), reduction)
