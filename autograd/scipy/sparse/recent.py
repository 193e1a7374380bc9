"""Keeps recent work on sparse structures, since a program tends to build the same ones again and again."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from tapegrad.backends.arrays.contents import Contents

MOST_BYTES = 256 << 20
_SAMPLES = 16  # elements of an array, which tell most arrays apart at once


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T = TypeVar("T", bound=Sized)


class _Recent:
    def __init__(self) -> None:
        self._items: OrderedDict[Hashable, tuple[Contents, Any, int]] = OrderedDict()
        self._nbytes, self._lock = 0, threading.Lock()

    def __call__(self, key: Hashable, arrays: Sequence[np.ndarray], make: Callable[[], T], held: int = 0) -> T:
        """What `make()` gave for this key and these values of the arrays. The key keeps `held` more bytes alive."""
        key = key, *[(x.shape, x.flat[:: x.size // _SAMPLES + 1].tobytes()) for x in arrays]
        with self._lock:
            if found := self._items.get(key):
                self._items.move_to_end(key)
        if found and found[0].match(*arrays):
            return found[1]
        made, contents = make(), Contents(*arrays)
        nbytes = made.nbytes + contents.nbytes + held + 2000  # with the Python objects
        if nbytes <= MOST_BYTES:
            with self._lock:
                self._nbytes += nbytes - self._items.pop(key, (0, 0, 0))[2]
                self._items[key] = contents, made, nbytes
                while self._nbytes > MOST_BYTES:
                    self._nbytes -= self._items.popitem(last=False)[1][2]
        return made


recent = _Recent()
