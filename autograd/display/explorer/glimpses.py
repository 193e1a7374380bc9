"""As much of an array as a page can show."""

from __future__ import annotations

import math

import numpy as np

from tapegrad.autograd.display.numbers import as_number, number
from tapegrad.autograd.display.reading import norm, on_host
from tapegrad.backends.arrays.dtypes import Array

_ROWS, _COLUMNS = 5, 4
_MOST_INLINE = 6  # elements


class Glimpse:
    """It keeps only a corner, so that the array itself can be freed. `size` is the norm."""

    def __init__(self, array: Array) -> None:
        x = on_host(array)
        self.shape, self.count = x.shape, x.size
        self.number = None if x.shape else as_number(x)
        self.size = norm(x) if self.number is None else abs(self.number)
        self.nans = self.infinities = 0
        if not math.isfinite(self.size):
            self.nans, self.infinities = int(np.isnan(x).sum()), int(np.isinf(x).sum())
        self._whole = x.copy() if 0 < x.size <= _MOST_INLINE else None
        self._corner = np.atleast_2d(x[(0,) * (x.ndim - 2)] if x.size else ())[:_ROWS, :_COLUMNS].copy()
        is_ordered = x.size > _MOST_INLINE and x.dtype.kind != "c"
        self.bounds = (np.fmin.reduce(x, None), np.fmax.reduce(x, None)) if is_ordered else None

    @property
    def inline(self) -> str:
        """A scalar or a tiny array in full, and else nothing."""
        return "" if self._whole is None else _listed(self._whole)

    @property
    def first(self) -> str:
        return "".join(self.first_row[:1])

    @property
    def first_row(self) -> list[str]:
        return list(map(_listed, self._corner[0]))

    @property
    def first_column(self) -> list[str]:
        return list(map(_listed, self._corner[:, :1].flat))

    @property
    def brief(self) -> str:
        return self.inline or f"a {self.shape} array with norm {number(self.size)}"

    @property
    def trouble(self) -> str:
        return "nan" if self.nans else "inf" if self.infinities else ""

    def grid(self) -> list[list[str]]:
        """The top left corner, with "…" where there is more."""
        if not self.shape:
            return []
        rows, columns = (1, *self.shape)[-2:]
        cells = [[*map(_listed, row), *"…" * (columns > _COLUMNS)] for row in self._corner]
        return cells + [["…"]] * (rows > _ROWS)

    def facts(self) -> str:
        if not self.shape:
            return self.inline
        facts = [f"norm {number(self.size)}"]
        if self.bounds:
            facts.append("from {} to {}".format(*map(_listed, self.bounds)))
        facts += [f"{count:,} {name}" for name, count in (("nan", self.nans), ("inf", self.infinities)) if count]
        if len(self.shape) > 2:
            facts.append(f"showing [{'0, ' * (len(self.shape) - 2)}:, :]")
        return ", ".join(facts)


def _listed(x: Array) -> str:
    return f"[{', '.join(map(_listed, x))}]" if x.shape else number(as_number(x))
