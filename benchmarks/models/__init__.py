"""The models that `real_models.py` times, apart from those in examples/pytorch/.

They are written for tapegrad in PyTorch's spellings. In PyTorch's process, `tapegrad` is another name for `torch`.
A job takes its sizes, and returns a step and the arguments of a few calls. Every engine gets the same numbers.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Calls = tuple[Callable[..., Any], Sequence[tuple[Any, ...]]]
BATCHES = 2


def uniform(name: str, *shape: int) -> np.ndarray:
    """Numbers from -1 to 1, which depend only on the name and the shape."""
    x = np.random.default_rng(zlib.crc32(name.encode())).random(shape, "float32")
    x *= 2
    x -= 1
    return x


def integers(name: str, limit: int, *shape: int) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(name.encode())).integers(limit, size=shape)


def weight(name: str, *shape: int) -> np.ndarray:
    """The starting value of a parameter, by its name in the model."""
    x = uniform(name, *shape)
    x *= 1 / math.sqrt(math.prod(shape[1:])) if len(shape) > 1 else 0.1
    x += len(shape) == 1 and name.endswith("weight")  # the scale of a normalisation
    return x


def with_weights(model: Any) -> Any:
    import tapegrad as torch  # not at the top, since JAX's processes use this file too

    with torch.no_grad():
        for name, x in model.named_parameters():
            x.copy_(torch.from_numpy(weight(name, *x.shape)))
    return model
