"""Forward mode through a user's rule on plain arrays, which cannot be recorded. It can only be called."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

_ROUNDINGS = 16


def tangent_by_calls(share: Callable[[np.ndarray], np.ndarray], tangent: np.ndarray, out: np.ndarray) -> np.ndarray:
    """The tangent of the result `out`, given one operand's. `share(g)` is that operand's share of the gradient `g`.

    Each call gives one row of the Jacobian. But if the rule proves to work element by element, two calls are enough.
    """
    if out.dtype.kind == tangent.dtype.kind == "f":
        slopes = share(np.ones_like(out))
        if slopes.shape == out.shape and np.isfinite(slopes).all():
            probe = np.random.default_rng(0).uniform(1, 2, out.shape).astype(out.dtype)
            if np.allclose(share(probe), probe * slopes, _ROUNDINGS * np.finfo(out.dtype).eps, 0):
                return np.asarray(slopes * tangent, out.dtype)
    result = np.zeros_like(out)
    for index in np.ndindex(out.shape):
        for unit in (1, 1j) if out.dtype.kind == "c" else (1,):
            g = np.zeros_like(out)
            g[index] = unit
            result[index] += unit * np.sum(share(g).conj() * tangent).real
    return result
