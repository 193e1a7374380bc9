"""Names for the kinds of argument that public functions take. Users import them from `tapegrad.typing`."""

from __future__ import annotations

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Never, Protocol, SupportsIndex, TypeAlias, TypedDict

import numpy as np


class SupportsArray(Protocol):
    """An object that NumPy can convert: a tensor, a NumPy array or scalar, or a pandas object."""

    def __array__(self) -> Any: ...


class Rows(Protocol):
    """A list, a tuple or a range, which may hold numbers, arrays or more rows.

    `Sequence` would let a string in. This does not, since a string's `__contains__` takes only strings.
    """

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...
    def __contains__(self, item: object, /) -> bool: ...
    def count(self, item: Any, /) -> int: ...


ArrayLike: TypeAlias = complex | SupportsArray | Rows
"""A tensor, or anything that can become one."""

DTypeLike: TypeAlias = str | np.dtype[Any] | type[np.generic] | type[complex]
"""A dtype, such as "float32", `tg.float32` or `float`."""

Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
"""One int or several, as for the strides of a convolution."""

ShapeLike: TypeAlias = Ints
"""One length, or a length for each axis."""

Axis: TypeAlias = Ints
"""One axis or several. Negative ones count from the end."""

Index: TypeAlias = SupportsIndex | slice | EllipsisType | SupportsArray | Rows | None
"""What may stand in `x[...]`."""

MaybeNone: TypeAlias = Any
"""In `Tensor | MaybeNone`, a checker tests each use as a tensor's, and allows a test for None without demanding one.

It is for values such as `layer.bias`, of which a program usually knows whether they are set and a checker cannot.
"""

# `MaybeNone` for `x.grad`. After `x.grad = None`, mypy would hold that it stays None even past `backward()`, so mypy
# is not told that it can be None at all. mypy takes a variable of this name to be true.
MYPY = False
if MYPY:
    NoGradient: TypeAlias = Never
else:
    NoGradient: TypeAlias = MaybeNone

PythonNumber: TypeAlias = int | Any
"""Any kind of number, as the dtype decides. Checkers accept this union in the place of an int or a float."""


class Options(TypedDict, total=False):
    """The keywords of `Tensor` that every function that makes a tensor takes too."""

    requires_grad: bool
    device: str | None
    name: str | None


class DTypeOptions(Options, total=False):
    dtype: DTypeLike | None


class ShapeOptions(Options, total=False):
    """A shape may be given by NumPy's keyword, or by PyTorch's."""

    shape: ShapeLike
    size: ShapeLike


class LikeOptions(Options, total=False):
    shape: ShapeLike | None
