"""Finds out whether a write may reuse an array's memory. That keeps a loop over `x[i] = v` linear."""

from __future__ import annotations

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.cpython import holds_alone, references


def is_spare(owner: object, name: str) -> bool:
    """Whether the attribute is the only way to the memory of its array, which may be inside a tensor or a batch."""
    kind = type(getattr(owner, name))
    if kind is not Tensor and kind is not Batched:
        return holds_alone(owner, name)
    is_only_holder = references(id(getattr(owner, name))) == 1
    return is_only_holder and is_spare(getattr(owner, name), "_data" if kind is Tensor else "value")
