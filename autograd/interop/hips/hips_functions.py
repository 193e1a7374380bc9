"""The functions of NumPy and SciPy to which HIPS autograd gives other arguments, or lets take more."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis
from tapegrad.autograd.interop.hips.hips_operators import Function
from tapegrad.autograd.ops.arranging import flip, pad
from tapegrad.autograd.ops.linalg.tensor_products import tensordot
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.autograd.ops.window_views import sliding_window_view
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.scipy.special import entropies
from tapegrad.autograd.transforms.recorded_call import as_plain

AxisPairs = tuple[Sequence[int], Sequence[int]]


def _has_tensor(*arguments: object) -> bool:
    return any(isinstance(x, Tensor) for x in trees.leaves(arguments))


def _ours_for_tensors(name: str) -> Function:
    """NumPy does not ask a tensor before it converts the arguments of these."""

    def function(*args: Any, **kwargs: Any) -> Tensor | np.ndarray:
        return (FUNCTIONS[name] if _has_tensor(args, kwargs) else getattr(np, name))(*args, **kwargs)

    function.__name__, function.__doc__ = name, f"`np.{name}`, or `tg.{name}` if there is a tensor in its arguments."
    return function


array, asarray, full = map(_ours_for_tensors, ("array", "asarray", "full"))


def logsumexp(
    a: ArrayLike, axis: Axis | None = None, b: ArrayLike | None = None, keepdims: bool = False
) -> Tensor | np.ndarray:
    """`tapegrad.scipy.special.logsumexp`, which gives a plain array for plain arrays."""
    result = entropies.logsumexp(a, axis, b, keepdims)
    return result if _has_tensor(a, b) else as_plain(result)


def convolve(
    A: ArrayLike, B: ArrayLike, axes: AxisPairs | None = None, dot_axes: AxisPairs = ((), ()), mode: str = "full"
) -> Tensor:
    """Convolves along the pairs in `axes`, by default all, and sums the products along those in `dot_axes`.

    The result has the other axes of A, then the other axes of B, then those that were convolved.
    """
    if mode not in ("full", "valid"):
        raise ValueError(f"convolve: mode is {mode!r}; use 'full' or 'valid', or tapegrad.scipy.signal.convolve")
    a, b = as_tensor(A), as_tensor(B)
    along = axes or (range(a.ndim), range(b.ndim))
    count, summed = len(along[0]), len(dot_axes[0])
    ends = [*range(-summed - count, 0)]
    a, b = [moveaxis(x, [*dot, *own], ends) for x, dot, own in zip((a, b), dot_axes, along)]
    if mode == "full":
        a = pad(a, [(0, 0)] * (a.ndim - count) + [(n - 1, n - 1) for n in b.shape[-count:]])
    is_swapped = any(m < n for m, n in zip(a.shape[-count:], b.shape[-count:]))
    a, b = (b, a) if is_swapped else (a, b)
    of_a, of_b, last = a.ndim - summed - count, b.ndim - summed - count, tuple(range(-count, 0))
    windows = sliding_window_view(a, b.shape[-count:], last)
    result = tensordot(windows, flip(b, last), ([*range(of_a, of_a + summed), *last], [*range(of_b, b.ndim)]))
    first = 0 if is_swapped else of_a
    return moveaxis(result, [*range(of_a + count, result.ndim)], [*range(first, first + of_b)])


def fixed_point(f: Function, a: Any, x0: ArrayLike, distance: Function, tol: float) -> Tensor:
    """The x with `f(a)(x) == x`, which has gradients by `a`.

    It iterates from `x0` until a step's `distance` is within `tol`. `scipy.optimize.fixed_point` finishes from there.
    """
    from tapegrad.autograd.scipy.solving import roots

    step = f(trees.map_leaves(lambda x: x.detach() if isinstance(x, Tensor) else x, a))
    before, x = x0, step(x0)
    while distance(x, before) > tol:
        before, x = x, step(x)
    return roots.fixed_point(lambda x, a: f(a)(x), x, (a,))
