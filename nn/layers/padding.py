"""`nn.functional.pad`, which takes its amounts in PyTorch's order and can also crop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import define
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.complex_forms import takes_complex
from tapegrad.autograd.ops.shapes import along
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.checks import as_count
from tapegrad.nn.layers.sliding import place

PLACE = define(
    "place",
    lambda xp, x, shape, starts, fill: place(xp, x, shape, starts, (1,) * x.ndim, fill),
    [lambda xp, g, out, x, shape, starts, fill: place(xp, g, x.shape, [-start for start in starts], (1,) * g.ndim)],
)
takes_complex(PLACE)


_NUMPY_MODES: dict[str, Any] = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


def pad(input: ArrayLike, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """Pads by (before, after) for the last axis, then for the one before it, and so on. A negative amount crops.

    `mode` is "constant", "reflect", "replicate" or "circular".

    >>> nn.functional.pad([1, 2, 3], (2, 0), "reflect")
    Tensor([3, 2, 1, 2, 3])
    """
    x = as_tensor(input)
    if not np.ndim(pad) or len(pad) % 2 or len(pad) > 2 * x.ndim:
        raise ValueError(f"pad: got {pad} for shape {x.shape}; give two amounts for each axis, from the last one")
    if mode != "constant" and (mode not in _NUMPY_MODES or value):
        raise ValueError(f"pad: got mode {mode!r}; use 'constant', or one of {list(_NUMPY_MODES)} without a value")
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2]))
    shape = tuple([as_count("pad", "a padded length", sum(pair) + n, 0) for pair, n in zip(pairs, x.shape)])
    if mode == "constant":
        return apply(PLACE, x, shape, tuple([int(before) for before, _ in pairs]), value or 0)
    for axis, (before, after) in enumerate(pairs):
        if before or after:
            sources = np.pad(np.arange(x.shape[axis]), (max(before, 0), max(after, 0)), _NUMPY_MODES[mode])
            x = x[along(axis, sources[max(-before, 0) :][: shape[axis]])]
    return x
