"""NumPy's `sliding_window_view`."""

from __future__ import annotations

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, ShapeLike
from tapegrad.autograd.ops.publish import function
from tapegrad.autograd.ops.settings import as_axis, as_shape
from tapegrad.autograd.ops.shapes import broadcast_to, swapaxes
from tapegrad.autograd.ops.windows import WINDOWS
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.views import view
from tapegrad.backends.compiler.ir.lengths import has_unknown


@function
def sliding_window_view(x: ArrayLike, window_shape: ShapeLike, axis: Axis | None = None) -> Tensor:
    """A read-only view of every window along some axes, by default all. Each adds a last axis, as long as the window.

    >>> tg.sliding_window_view([1, 2, 3], 2)
    Tensor([[1, 2],
            [2, 3]])
    """
    name, x = "sliding_window_view", as_tensor(x)
    sizes = as_shape(name, (window_shape,))
    axes = range(x.ndim) if axis is None else [as_axis(name, i, x.ndim) for i in as_shape(name, (axis,))]
    if len(sizes) != len(axes):
        raise ValueError(f"{name}: got the window {sizes} for {len(axes)} axes; give a length for each, or use axis=")
    for i, size in zip(axes, sizes):
        if not 0 < size <= x.shape[i]:
            raise ValueError(f"{name}: a window of {size} does not fit in axis {i}; use one from 1 to {x.shape[i]}")
        count = x.shape[i] - size + 1
        if not has_unknown(count) and count < size:  # the gradient takes a step for each element of the last axis
            x = swapaxes(view(WINDOWS, x, ((i, count, 1, 1),)), i, -1)
        else:
            x = view(WINDOWS, x, ((i, size, 1, 1),))
    return broadcast_to(x, x.shape)  # which refuses writes
