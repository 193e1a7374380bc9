"""Random numbers in a data-parallel job: the same in all ranks where batches are made, and different in a step.

The stream is a counter that each draw advances by one place, whatever its shape. So a rank gets numbers of its own
by adding an offset, and is back among the others when it has taken that off. Rank 0's offset is 0: its stream is
the shared one, and the one that a single process would have.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from tapegrad.autograd.ops.random import get_rng_state, set_rng_state
from tapegrad.nn.module import Module
from tapegrad.nn.parallel import ranks

_OFFSET = 0xD1B54A32D192ED03  # any odd number with well-mixed bits would do

_is_separate = False
_hooked: weakref.WeakSet[Module] = weakref.WeakSet()


def _shift(direction: int) -> None:
    if ranks.size() > 1:
        with np.errstate(over="ignore"):  # the counter is meant to wrap around
            set_rng_state(get_rng_state() + np.uint64(direction * ranks.join().rank * _OFFSET % 2**64))


@contextlib.contextmanager
def own_numbers() -> Iterator[None]:
    """Gives each rank random numbers of its own for the length of a block, which may be compiled."""
    _shift(1)
    try:
        yield
    finally:
        _shift(-1)


def _before_forward(*_: Any) -> None:
    _shift(1)


def _after_forward(*_: Any) -> None:
    _shift(-1)


def give_own_numbers(model: Module) -> None:
    """Makes every call of the model draw this rank's own numbers, wherever its batch has come from."""
    if ranks.size() > 1 and model not in _hooked:
        _hooked.add(model)
        model.register_forward_pre_hook(_before_forward)
        model.register_forward_hook(_after_forward)


def set_separate(wanted: bool) -> None:
    """Gives each rank its own numbers until further notice, or takes that back."""
    global _is_separate
    if wanted != _is_separate:
        _shift(1 if wanted else -1)
        _is_separate = wanted


def share() -> None:
    """Gives all ranks rank 0's stream, even if some have drawn more often than others."""
    global _is_separate
    set_rng_state(ranks.join().broadcast(get_rng_state().numpy(), optional=True))
    _is_separate = False
