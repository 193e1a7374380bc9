"""Where a run stands in its training data, from one epoch to the next and from one day to the next."""

from __future__ import annotations

import collections
import copy
import inspect
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from tapegrad.autograd.ops.random import get_rng_state, set_rng_state
from tapegrad.nn.training.sources import Source

_END = object()


class Position:
    """Without `steps`, an epoch is one pass over the data. With them, it goes on where the last epoch ended.

    A saved position is found again by beginning its pass as it began then, and skipping the batches that were taken.
    """

    def __init__(self, source: Source, data: Any, steps: int | None) -> None:
        self._source, self._data, self.steps = source, data, steps
        self._keys: Iterator[Any] | None = None
        self._start: dict[str, Any] | None = None  # what decided the order of this pass
        self._taken = self.in_epoch = 0  # batches

    def epoch(self) -> Iterator[Any]:
        """The keys of the batches that are left in this epoch."""
        while self.in_epoch != self.steps:
            if self._keys is None:
                self._keys = self._begin() if self._start is None else self._find(self._start)
            if (key := next(self._keys, _END)) is not _END:
                self._taken, self.in_epoch = self._taken + 1, self.in_epoch + 1
                yield key
            elif self.steps and (isinstance(self._data, Iterator) or not self._taken):
                break  # another pass would give nothing
            else:
                self._keys, self._start, self._taken = None, None, 0
                if not self.steps:
                    break
        self.in_epoch = 0

    def _begin(self) -> Iterator[Any]:
        self._start = {"random": get_rng_state()}
        if hasattr(self._data, "state_dict") and not isinstance(self._data, Iterator):
            self._start["data"] = copy.deepcopy(self._data.state_dict())
        return iter(self._source.keys())

    def _find(self, start: dict[str, Any]) -> Iterator[Any]:
        data, now = self._data, get_rng_state()
        is_under_way = inspect.isgenerator(data) and inspect.getgeneratorstate(data) != inspect.GEN_CREATED
        if is_under_way or (isinstance(data, Iterator) and hasattr(data, "state_dict")):  # it knows its own place
            return iter(self._source.keys())
        set_rng_state(start["random"])
        if "data" in start:
            data.load_state_dict(copy.deepcopy(start["data"]))
        keys = iter(self._source.keys())
        collections.deque(itertools.islice(keys, self._taken), maxlen=0)
        set_rng_state(now)
        return keys

    def state_dict(self) -> dict[str, Any]:
        return {"start": self._start, "taken": self._taken, "in_epoch": self.in_epoch}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self._keys = None
        self._start, self._taken, self.in_epoch = (state_dict[key] for key in ("start", "taken", "in_epoch"))
