"""Rows that a program adds one by one, where only the running program knows how many there will be."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.guesses import Misjudged
from tapegrad.autograd.ops.creation import zeros
from tapegrad.backends.arrays.dtypes import INT64, DType, Shape
from tapegrad.backends.compiler.ir.lengths import value_of

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter

_FIRST_ELEMENTS = 4096  # of room where the number of rows is not known, until a call has shown that more is needed
_FEWEST_ROWS = 8


class Buffer:
    """A table for each kind of row, of which the first `count` are filled. `key` is the same in each trace."""

    def __init__(
        self, interpreter: Interpreter, key: Hashable, kinds: Sequence[tuple[Shape, DType]], rows: int | None
    ) -> None:
        self._rooms, self._key = interpreter.lessons.rooms, key
        size = sum(math.prod(shape) for shape, _ in kinds)
        self.room = max(self._rooms.get(key, 0), rows or _FIRST_ELEMENTS // max(value_of(size), 1), _FEWEST_ROWS)
        self.tables = [zeros((self.room, *shape), dtype) for shape, dtype in kinds]
        self.count = zeros((), INT64)

    def push(self, row: Sequence[Tensor]) -> None:
        place = np.minimum(self.count, self.room - 1)
        for table, x in zip(self.tables, row):
            table[place] = x
        self.count[...] = self.count + 1

    def check_room(self) -> None:
        """If the rows did not fit, the function is traced again with more room."""
        rooms, key, room, count = self._rooms, self._key, self.room, self.count._live()._data

        def complain(needed: np.ndarray) -> None:
            rooms[key] = max(2 * int(needed), 8 * value_of(room))
            raise Misjudged

        vars(complain).update(is_barrier=True)
        count.xp.fail_if(count > self.room, complain, count)
