"""The values that some NumPy arrays had, kept to find out quickly whether they still have them."""

from __future__ import annotations

import numpy as np


class Contents:
    __slots__ = ("_parts", "nbytes")

    def __init__(self, *arrays: np.ndarray) -> None:
        self._parts = [(x.shape, x.dtype, x.tobytes()) for x in arrays]
        self.nbytes = sum(x.nbytes for x in arrays)

    @property
    def arrays(self) -> list[np.ndarray]:
        """The kept values, as read-only arrays."""
        return [np.frombuffer(data, dtype).reshape(shape) for shape, dtype, data in self._parts]

    def match(self, *arrays: np.ndarray) -> bool:
        # `startswith` compares with an array's own memory, where `==` would need a copy of it as bytes.
        for x, (shape, dtype, data) in zip(arrays, self._parts):
            if x.shape != shape or x.dtype != dtype or not data.startswith(np.ascontiguousarray(x).data):
                return False
        return len(arrays) == len(self._parts)
