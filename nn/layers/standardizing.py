"""The kernels and rules that layer, RMS, batch and group norm share.

To standardise is to subtract the mean along some axes, and to divide by the standard deviation along them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import Op, define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.dispersion import root_mean_square
from tapegrad.autograd.ops.reductions import average
from tapegrad.backends.arrays.dtypes import Array, Shape
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.eager.thresholds import Fusion


def inverse_root(power: Any, root: Callable[[Any], Any]) -> Any:
    """1 / sqrt(power). If the squares in `power` overflowed it is NaN, where a 0 would pass for a result."""
    return root(power) / power


def _scale(xp: Namespace, x: Array, axes: Shape, eps: float) -> Array:
    """The factor that makes the root mean square 1."""
    if eps == 0:  # so squares that underflow matter too
        return 1 / root_mean_square(xp, x, axes, True)
    return inverse_root(average(xp, x * x, axes, True) + eps, xp.sqrt)


def _row_statistics(xp: Namespace, x: Array, axes: Shape, eps: float) -> tuple[Callable[[], Array], Array]:
    """A function that gives the standardised values, and the factor that scaled them."""
    centred = x - average(xp, x, axes, True)
    scale = _scale(xp, centred, axes, eps)
    standard = centred * scale
    return lambda: standard, scale


def _batch_statistics(xp: Namespace, x: Array, axes: Shape, eps: float) -> tuple[Callable[[], Array], Array]:
    """Like `_row_statistics`. `xp.later` makes compiled code centre the batch for each use, and not store a copy."""
    if xp is NUMPY:
        return _row_statistics(xp, x, axes, eps)
    mean = average(xp, x, axes, True)
    scale = _scale(xp, x - mean, axes, eps)
    return lambda: (x - xp.later(mean)) * scale, scale


def _group_average(xp: Namespace, x: Array, groups: int, keepdims: bool) -> Array:
    """For each example and channel, the mean of its group. Averaging over space first suits any layout."""
    means = average(xp, x, tuple(range(2, x.ndim)), True)
    if groups == x.shape[1]:
        return means
    grouped = xp.reshape(means, (x.shape[0], groups, x.shape[1] // groups))
    return xp.reshape(xp.broadcast_to(average(xp, grouped, (2,), True), grouped.shape), means.shape)


def _group_statistics(xp: Namespace, x: Array, groups: int, eps: float) -> tuple[Callable[[], Array], Array]:
    """Like `_batch_statistics`."""
    mean = _group_average(xp, x, groups, True)
    centred = x - mean
    scale = inverse_root(_group_average(xp, centred * centred, groups, True) + eps, xp.sqrt)
    return lambda: (x - xp.later(mean)) * scale, scale


def _sum_per_channel(xp: Namespace, share: Array, parameter: Array) -> Array:
    return xp.reshape(xp.sum(share, (0, *range(2, share.ndim)), False), parameter.shape)


def _standardizing_ops(
    name: str, statistics: Callable[..., Any], mean_of: Callable[..., Array], fusion: Fusion
) -> tuple[Op, Op]:
    """One op that only standardises, and one that then scales and shifts. `axes` is a count of groups in group norm."""
    # A kernel of rows cannot add them up, so it leaves that to the tape.
    total = _sum_per_channel if fusion is Fusion.WHOLE else lambda xp, share, parameter: share

    def standardize(xp: Namespace, x: Array, axes: Shape | int, eps: float) -> Array:
        standard, _ = statistics(xp, x, axes, eps)
        return standard()

    def rule(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape | int, eps: float) -> Array:
        standard, scale = statistics(xp, x, axes, eps)
        along, mean = mean_of(xp, g * standard(), axes, True), mean_of(xp, g, axes, True)
        stretch = standard() * along
        return (g - mean - stretch) * scale

    return define(f"plain_{name}", standardize, [rule], ["x"], fusion=fusion), define(
        name,
        lambda xp, x, weight, bias, axes, eps: standardize(xp, x, axes, eps) * weight + bias,
        [
            lambda xp, g, out, x, weight, bias, axes, eps: rule(xp, g * weight, out, x, axes, eps),
            lambda xp, g, out, x, weight, bias, axes, eps: total(xp, g * standardize(xp, x, axes, eps), weight),
            lambda xp, g, out, x, weight, bias, axes, eps: total(xp, g, bias),
        ],
        saves=("x weight", "x"),
        fusion=fusion,
    )


def _rms_rule(xp: Namespace, g: Array, out: Array, x: Array, axes: Shape, eps: float) -> Array:
    return (g - out * average(xp, g * out, axes, True)) * _scale(xp, x, axes, eps)


LAYER_NORM = _standardizing_ops("layer_norm", _row_statistics, average, Fusion.FEATURES)
BATCH_NORM = _standardizing_ops("batch_norm", _batch_statistics, average, Fusion.WHOLE)
GROUP_NORM = _standardizing_ops("group_norm", _group_statistics, _group_average, Fusion.WHOLE)
RMS_NORM = define(
    "rms_norm", lambda xp, x, axes, eps: x * _scale(xp, x, axes, eps), [_rms_rule], ["out x"], fusion=Fusion.FEATURES
)


def standardized(
    ops: tuple[Op, Op], x: Tensor, weight: Tensor | None, bias: Tensor | None, axes: Shape | int, eps: float
) -> Tensor:
    """`x` standardised along `axes`, then scaled and shifted. `ops` is one of the pairs above."""
    if weight is None or bias is None:
        return affine_map(apply(ops[0], x, axes, float(eps)), weight, bias)
    return apply(ops[1], x, weight, bias, axes, float(eps))


def affine_map(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    """x * weight + bias, where either may be missing."""
    x = x if weight is None else x * weight
    return x if bias is None else x + bias
