"""Describes a matrix product to the generator. A block of a product is described as a smaller product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tapegrad.backends.compiler.cpu.llvm_text import Index, Pointer
from tapegrad.backends.compiler.cpu.sizes import Condition

MOST_LISTED = 512
"""The room in a list of rows. Their places in A come first, and those in C start this much later."""


class Axis(NamedTuple):
    """A positive length, and the strides of A, B, C and D along it, in elements."""

    length: Index
    a: Index
    b: Index
    c: Index
    d: Index = 0


class Problem(NamedTuple):
    """C = A B, or C = A B + D, for each position on the `batch` axes. The pointers are to the first elements.

    The sum runs over all the `inner` axes: a convolution has one for each axis of its window. The rows of C and of D
    must be contiguous, and A and B may have any strides. C must not overlap the others.
    """

    batch: tuple[Axis, ...]
    rows: Axis
    columns: Axis
    inner: tuple[Axis, ...]
    a: Pointer
    b: Pointer
    c: Pointer
    d: Pointer | None = None
    adds_d: Condition = False  # A condition lets one compilation serve products with a D and without.
    progress: Index = 0  # It is positive if C holds the sum of earlier terms, to which this block adds its own.
    listed: Pointer | None = None  # For rows that are not evenly spaced: where each starts, as `images.py` lists it.
    listed_terms: Pointer | None = None  # The same for the place of each term in a row of A.

    @classmethod
    def of(cls, axes: Sequence[Axis], inner_count: int, pointers: Sequence[Pointer]) -> Problem:
        """The product with the axes (*batch, rows, columns, *inner) and the pointers (A, B, C) or (A, B, C, D)."""
        *batch, rows, columns = axes[:-inner_count]
        a, b, c, *addend = pointers
        # Some strides are the same in every product, and so are known even where the caller's are not.
        rows, columns = rows._replace(b=0), columns._replace(a=0, c=1, d=1)
        inner = tuple([axis._replace(c=0, d=0) for axis in axes[-inner_count:]])
        return cls(tuple(batch), rows, columns, inner, a, b, c, addend[0] if addend else None, bool(addend))

    def moved(self, axis: Axis, start: Index) -> Problem:
        """The same product, with its first elements `start` positions further along an axis."""

        def along(pointer: Pointer, stride: Index) -> Pointer:
            return pointer if stride == 0 else pointer + (start if stride == 1 else start * stride)

        return self._replace(
            a=along(self.a, axis.a),
            b=along(self.b, axis.b),
            c=along(self.c, axis.c),
            d=self.d and along(self.d, axis.d),
            progress=self.progress + start if axis.c == 0 else self.progress,
        )

    def some_rows(self, start: Index, count: Index) -> Problem:
        moved = self._replace(listed=self.listed + start) if self.listed else self.moved(self.rows, start)
        return moved._replace(rows=self.rows._replace(length=count))

    def some_columns(self, start: Index, count: Index) -> Problem:
        return self.moved(self.columns, start)._replace(columns=self.columns._replace(length=count))

    def some_terms(self, start: Index, count: Index) -> Problem:
        """A part of the last inner axis."""
        moved = self.moved(self.terms, start).with_terms(self.terms._replace(length=count))
        return moved._replace(a=self.a, listed_terms=self.listed_terms + start) if self.listed_terms else moved

    @property
    def terms(self) -> Axis:
        """The last inner axis, which is the only one in a plain product."""
        return self.inner[-1]

    def with_terms(self, terms: Axis) -> Problem:
        return self._replace(inner=(*self.inner[:-1], terms))
