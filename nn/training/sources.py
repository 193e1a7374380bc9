"""Where `fit` gets its batches. A source lists the keys of a pass, and the compiled step fetches the batch for each.

A fetched batch is a snapshot, so a layer that writes to its input cannot spoil the data.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import DType
from tapegrad.nn.data.checked_arrays import ColumnOrder, as_array, as_arrays, check_values, columns_of, is_arrays
from tapegrad.nn.data.index_samplers import batch_rows
from tapegrad.nn.data.loader import DataLoader


class Batching(NamedTuple):
    size: int | None
    shuffle: bool = False
    drop_last: bool = False
    keep: bool = True  # whether there may be a second pass


class Source(NamedTuple):
    keys: Callable[[], Iterable[Any]]
    fetch: Callable[[Any], Sequence[Tensor]]
    length: int | None  # in batches


def _caller(role: str, batch: int | None = None) -> str:
    return "fit" + (", validation" if role == "validation" else "") + ("" if batch is None else f", batch {batch}")


def _parts(caller: str, batch: Any) -> Sequence[Any]:
    if not isinstance(batch, (tuple, list)) or len(batch) < 2:
        raise TypeError(
            f"{caller}: expected a tuple (x, y), or batches that are such tuples, but found a "
            f"{type(batch).__name__}{' of one item' if isinstance(batch, tuple) else ''}; pass inputs and targets"
        )
    return batch


def _length(batches: Any) -> int | None:
    try:
        return len(batches)
    except TypeError:  # a loader has `__len__` even if its dataset or its sampler has not
        return None


class Sources:
    """Makes the sources of one run, whose data goes to the dtype and the device of the model's parameters."""

    def __init__(self, parameters: list[Tensor]) -> None:
        dtypes = {x.dtype for x in parameters}
        self._dtype: DType | None = dtypes.pop() if len(dtypes) == 1 else None
        self._device, self._columns = parameters[0].device, ColumnOrder("fit")

    def make(self, role: str, data: Any, plan: Batching) -> Source:
        """`role` is "training" or "validation"."""
        return self._from_arrays(role, data, plan) if is_arrays(data) else self._from_batches(role, data, plan.keep)

    def _tensors(self, role: str, data: Any, batch: int | None = None, copy: bool = False) -> tuple[Tensor, ...]:
        caller = _caller(role, batch)
        arrays = as_arrays(caller, _parts(caller, data), self._dtype)
        for (name, array), original in zip(arrays.items(), data):
            check_values(f"{caller}: {name}", array, original)
        self._columns.check(f"the {role} data" if batch is None else f"{role} batch {batch}", columns_of(data))
        return tuple(Tensor(array, device=self._device, copy=copy) for array in arrays.values())

    def _from_arrays(self, role: str, data: Any, plan: Batching) -> Source:
        """The data is converted once, and the keys are row numbers, or None for all the rows."""
        tensors, size = self._tensors(role, data), plan.size
        count = len(tensors[0])
        if size is None:
            return Source(lambda: (None,), lambda _: [x.detach() for x in tensors], 1)
        length = max(count // size, 1) if plan.drop_last else -(-count // size)
        shuffle = plan.shuffle and size < count
        return Source(
            lambda: batch_rows(count, size, shuffle)[:length], lambda rows: [x[rows] for x in tensors], length
        )

    def _from_batches(self, role: str, data: Any, keep: bool) -> Source:
        """The keys are the batches themselves. With `keep`, those of an iterator are kept for the later epochs."""
        caller, device = _caller(role), self._device
        if not isinstance(data, Iterable) or hasattr(data, "shape"):
            _parts(caller, data)
        arrays = data._whole_arrays() if isinstance(data, DataLoader) else {}
        if isinstance(data, DataLoader):
            for name, array in arrays.items():
                check_values(f"{caller}: {name}", as_array(f"{caller}: {name}", array))
            self._columns.check(f"the {role} data", data.columns)
        elif isinstance(data, (list, tuple)):
            if any(isinstance(batch, list) and not all(hasattr(x, "shape") for x in batch) for batch in data):
                raise TypeError(
                    f"{caller}: lists of lists could be rows or batches; put x and y in a tuple, not a list"
                )
            data = [self._tensors(role, batch, i) for i, batch in enumerate(data)]
        is_checked = bool(arrays) or isinstance(data, list)
        kept: list[Any] = []

        def keys() -> Iterator[Any]:
            if kept:
                yield from kept
                return
            for i, batch in enumerate(data):
                if is_checked:
                    yield _parts(caller, batch)
                    continue
                if i == 0 and isinstance(data, DataLoader):  # it learns a dataset's columns from its first example
                    self._columns.check(f"the {role} data", data.columns)
                tensors = self._tensors(role, batch, i, copy=True)  # it may refill its arrays
                if keep and isinstance(data, Iterator):
                    kept.append(tensors)
                yield tensors

        return Source(keys, lambda batch: [as_tensor(x).detach().to(device) for x in batch], _length(data))
