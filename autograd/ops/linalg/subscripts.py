"""The subscripts of `einsum`, as a label for each axis."""

from __future__ import annotations

import functools
import operator
import string
from collections.abc import Iterable
from typing import Any

from tapegrad.autograd.ops.linalg.contraction import Labels

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of an implicit output


def spell(sublist: Iterable[Any]) -> str:
    """The letters for a list of ints and `...`."""
    try:
        numbers = [item if item is ... else operator.index(item) for item in sublist]
    except TypeError:
        raise TypeError(
            "einsum: expected subscripts and then operands, as in einsum('ij,j', a, b), "
            "or a list of ints after each operand, as in einsum(a, [0, 1], b, [1])"
        ) from None
    if not all(number is ... or number in range(len(_LETTERS)) for number in numbers):
        raise ValueError(f"einsum: got the subscripts {numbers}; use ints from 0 to {len(_LETTERS) - 1}")
    return "".join("..." if number is ... else _LETTERS[number] for number in numbers)


def _letters(term: str) -> str:
    letters = term.replace("...", "", 1)
    if not set(letters) <= set(_LETTERS):
        raise ValueError(f"einsum: cannot read the subscripts {term!r}; use letters, and '...' at most once")
    return letters


def _labels(term: str, unnamed: int) -> Labels:
    """The axes under `...` are numbered from the right, which lines them up for broadcasting."""
    before, _, after = term.partition("...")
    return (*before, *range(-unnamed, 0), *after)


@functools.lru_cache(maxsize=1024)
def parse(subscripts: str, ndims: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """The labels of operands with these numbers of axes, and those of the result."""
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ndims):
        raise ValueError(f"einsum: {subscripts!r} is for {len(terms)} operands, but got {len(ndims)}; give one a term")
    unnamed = [ndim - len(_letters(term)) for term, ndim in zip(terms, ndims)]
    for i, (term, count) in enumerate(zip(terms, unnamed)):
        if count < 0 or (count and "..." not in term):
            raise ValueError(
                f"einsum: operand {i} has {ndims[i]} axes but its subscripts are {term!r}; "
                "give a letter for each axis, or '...' for several"
            )
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if left.count(letter) == 1)
    for letter in _letters(output):
        if letter not in left or output.count(letter) > 1:
            raise ValueError(
                f"einsum: the output of {subscripts!r} has a stray {letter!r}; "
                "use only the operands' subscripts, and each at most once"
            )
    if max(unnamed) and "..." not in output:
        raise ValueError(f"einsum: the output of {subscripts!r} has no place for the axes under '...'; add '...' to it")
    return tuple(map(_labels, terms, unnamed)), _labels(output, max(unnamed))
