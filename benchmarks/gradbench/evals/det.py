"""A determinant by expansion by minors. No minor is shared, so the work grows as the factorial of the size."""

from __future__ import annotations

from typing import Any

import numpy as np

import tapegrad as tg
from evals import Call, floats

LARGEST_AT_ONCE = 6  # the minors of a larger matrix are taken in turn, which bounds the memory


def determinants(matrices: Any) -> Any:
    """Those of matrices of shape (size, size, count), along their first rows."""
    size, _, count = matrices.shape
    if size == 1:
        return matrices[0, 0]
    others = np.array([np.delete(np.arange(size), column) for column in range(size)])
    factors = matrices[0] * (-1.0) ** np.arange(size)[:, None]
    if size > LARGEST_AT_ONCE:
        _, minors = tg.scan(lambda _, columns: (None, determinants(matrices[1:, columns])), None, others)
    else:
        minors = determinants(matrices[1:, others.T].reshape(size - 1, size - 1, -1)).reshape(size, count)
    return np.sum(factors * minors, axis=0)


def determinant(elements: Any, size: int) -> Any:
    return determinants(elements.reshape(size, size, 1))[0]


FUNCTIONS = {
    "primal": lambda given: Call(determinant, (*floats(given, "A"), given["ell"])),
    "gradient": lambda given: Call(tg.grad(determinant), (*floats(given, "A"), given["ell"])),
}
