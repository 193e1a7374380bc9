"""How a loader gets its batches from a dataset. The same code runs in the loop's process and in a worker's."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.nn.data.index_samplers import in_batches


class Reading(NamedTuple):
    """A batch, and the column names of those parts of its examples that are rows of a frame."""

    batch: Any
    columns: Sequence[list[Any]]


class Reader(NamedTuple):
    """With a `batch_size` of None, `join` is given single examples, and else lists of them."""

    dataset: Any
    join: Callable[[Any], Any]
    batch_size: int | None
    drop_last: bool

    def read(self, key: Any) -> Reading:
        """The batch with these indices."""
        if self.batch_size is None:
            return self._joined(self.dataset[key])
        indices = key.tolist() if isinstance(key, np.ndarray) else key
        if hasattr(type(self.dataset), "__getitems__"):
            return Reading(self.join(self.dataset.__getitems__(indices)), ())
        try:
            return self._joined([self.dataset[index] for index in indices])
        except StopIteration as error:  # the loop would take it for the end of the data
            raise RuntimeError("DataLoader: the dataset or the collate_fn raised StopIteration") from error

    def stream(self) -> Iterator[Reading]:
        """The batches of an `IterableDataset`."""
        size = self.batch_size
        for examples in self.dataset if size is None else in_batches(self.dataset, size, self.drop_last):
            yield self._joined(examples)

    def _joined(self, examples: Any) -> Reading:
        first = examples[0] if self.batch_size and examples else ()
        parts = first if isinstance(first, tuple) else ()  # a frame's row has the columns as its index
        return Reading(
            self.join(examples), [list(x.index) if hasattr(x, "iloc") and x.ndim == 1 else [] for x in parts]
        )


class WorkerInfo(NamedTuple):
    """Which of a loader's workers this process is, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


THIS_WORKER: list[WorkerInfo] = []
"""It has one item in a worker."""


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere, None."""
    return THIS_WORKER[0] if THIS_WORKER else None
