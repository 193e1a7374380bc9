"""The sums of an epoch. They add up in a tensor, so that Python need not look at each batch's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.nn.parallel import ranks
from tapegrad.nn.training.metrics import Measure, as_float64, ratio


class Totals:
    """The sums are the rows, then the loss's and each metric's, then `extras` that are means over the rows."""

    def __init__(self, metrics: Sequence[Measure], extras: int, device: str, is_parallel: bool) -> None:
        self._figures: list[tuple[Callable[[Sequence[float]], float], slice]] = []
        start = 1
        for figure, width in [(ratio, 2), *((x.figure, x.width) for x in metrics)]:
            self._figures.append((figure, slice(start, start := start + width)))
        self._first_extra, self._is_parallel = start, is_parallel
        self.sums = Tensor(np.zeros(start + extras), device=device)

    def add(self, values: Sequence[Any], share: float = 1) -> None:
        """Adds one batch's sums to the totals. A rank that has seen the whole batch adds only its `share`."""
        sums = self.sums._live()
        xp = namespace_of(sums._data)
        if xp is NUMPY:
            vector = np.array([x._data.item() if isinstance(x, Tensor) else x for x in values], FLOAT64)
        else:  # selections become one kernel, where a concatenation would be one for each value
            places, vector = xp.arange(len(values)), xp.full((len(values),), 0, FLOAT64)
            for place, x in enumerate(values):
                if not isinstance(x, int) or x:
                    vector = xp.where(
                        places == place, xp.asarray(as_float64(x)) if isinstance(x, Tensor) else x, vector
                    )
        sums._data = sums._data + (vector if share == 1 else vector * share)

    def take_figures(self) -> list[float]:
        """The epoch's figures over all ranks, or nothing if there were no rows. The sums start again from 0."""
        sums = (ranks.join().sum(self.sums.numpy()) if self._is_parallel else self.sums._data).tolist()
        self.sums._data.fill(0)  # nothing else holds this array
        if not (rows := sums[0]):
            return []
        return [figure(sums[part]) for figure, part in self._figures] + [x / rows for x in sums[self._first_extra :]]
