"""The value of `x.size`, which NumPy's programs read as a number and PyTorch's programs call."""

from __future__ import annotations

import math
from typing import overload

from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.lengths import shape_cache


class Size(int):
    """NumPy's `x.size`, the number of elements. Called, it is PyTorch's: the shape, or one length."""

    _shape: Shape

    @overload
    def __call__(self) -> Shape: ...
    @overload
    def __call__(self, dim: int) -> int: ...
    def __call__(self, dim: int | None = None) -> Shape | int:
        if dim is not None and not -len(self._shape) <= dim < len(self._shape):
            raise IndexError(f"size: a tensor of shape {self._shape} has no axis {dim}")
        return self._shape if dim is None else self._shape[dim]


@shape_cache(256)
def size_of(shape: Shape) -> Size:
    size = Size(math.prod(shape))
    size._shape = shape
    return size
