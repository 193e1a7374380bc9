"""Numbers as text: short, but long enough to tell those that are shown together apart."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Shown = complex | str | None
"""A number, words that stand in for one, or nothing."""

_DIGITS = 4
_ALL_DIGITS = 17


def as_number(x: Any) -> float:
    """The one element of an array, in Python. A float32 keeps its shortest spelling, so that 0.1 stays 0.1."""
    x = np.asarray(x).reshape(())[()]
    return float(str(x)) + 0.0 if x.dtype.kind == "f" else x.item()


def number(value: Shown, digits: int = _DIGITS) -> str:
    if isinstance(value, complex):
        return f"{number(value.real, digits)}{'-' if value.imag < 0 else '+'}{number(abs(value.imag), digits)}j"
    if not isinstance(value, float):
        return "" if value is None else str(value)
    digits = max(digits, 5) if 9999.5 <= abs(value) < 99_999.5 else digits  # 12345 is no longer than 1.234e+04
    text = f"{value + 0.0:.{digits}g}"
    return min(text, repr(value), key=len) if digits > 15 else text  # 0.1 has no more digits to show


class Numbers:
    """Writes any of `values`. Those that would look the same although they differ get more digits."""

    def __init__(self, values: Iterable[Shown]) -> None:
        finite = [x for x in values if isinstance(x, (int, float)) and not isinstance(x, bool) and math.isfinite(x)]
        self._digits: dict[Shown, int] = dict.fromkeys(finite, _DIGITS)
        while clashing := self._clashing():
            for x in clashing:
                self._digits[x] += 1

    def _clashing(self) -> list[Shown]:
        alike = defaultdict(list)
        for x, digits in self._digits.items():
            alike[float(number(x, digits))].append(x)
        return [x for group in alike.values() if len(group) > 1 for x in group if self._digits[x] < _ALL_DIGITS]

    def __call__(self, value: Shown) -> str:
        return number(value, self._digits.get(value, _DIGITS))

    def sum(self, terms: Sequence[float], total: float) -> str:
        """Such as "6 + 6 − 1". Terms that nearly cancel get the digits that it takes to see their `total`."""
        for least in range(_DIGITS, _ALL_DIGITS + 1):
            texts = [number(x, max(least, self._digits.get(x, _DIGITS))) for x in terms]
            if not abs(sum(map(float, texts)) - total) > abs(total) * 10.0 ** (1 - _DIGITS):
                break
        return " + ".join(texts).replace("+ -", "− ")
