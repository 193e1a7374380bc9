"""The first element of a matrix product, or of one of its shares, written out as a sum."""

from __future__ import annotations

from collections.abc import Mapping

from tapegrad.autograd.display.captions import bracketed
from tapegrad.autograd.display.explorer.glimpses import Glimpse

_MOST_PRODUCTS = 3

_PAIRED = {
    ("matmul", None): ("a row", "b column"),
    ("matmul", 0): ("g row", "b row"),
    ("matmul", 1): ("a column", "g column"),
    ("linear", None): ("a row", "b row"),
    ("linear", 0): ("g row", "b column"),
    ("linear", 1): ("g column", "a column"),
}
"""By the op, and the operand whose share it is or else None: the first row or column of each factor."""


def first_sum(op: str, place: int | None, known: Mapping[str, Glimpse], count: int) -> str:
    """Such as "2 × 3 + 1 × 4 + …", for a sum of `count` products. The keys of `known` are as in `rule_words.py`."""
    factors = []
    for letter, line in map(str.split, _PAIRED.get((op, place), ())):
        if letter not in known or len(known[letter].shape) < 2:
            return ""
        factors.append(known[letter].first_row if line == "row" else known[letter].first_column)
    terms = [f"{bracketed(x)} × {bracketed(y)}" for x, y in zip(*factors)] if factors else []
    terms = terms[: count if count <= _MOST_PRODUCTS else _MOST_PRODUCTS - 1]
    return " + ".join(terms + ["…"] * (count > len(terms))) if terms else ""
