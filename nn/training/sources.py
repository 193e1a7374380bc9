"""Where `fit` gets its batches. A source lists an epoch's keys, and the compiled step fetches the batch for each.

A fetched batch is a snapshot, so a layer that writes to its input cannot spoil the data.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import DType
from tapegrad.nn.training.arrays import as_arrays, check_values, is_arrays
from tapegrad.nn.training.data import DataLoader, batch_rows


class Batching(NamedTuple):
    size: int | None
    shuffle: bool = False
    drop_last: bool = False
    steps: int | None = None  # in an epoch
    keep: bool = True  # whether there may be a second epoch


class Source(NamedTuple):
    keys: Callable[[], Iterable[Any]]
    fetch: Callable[[Any], Sequence[Tensor]]
    length: int | None  # in batches


def _parts(caller: str, batch: Any) -> Sequence[Any]:
    if not isinstance(batch, (tuple, list)) or len(batch) < 2:
        raise TypeError(
            f"{caller}: expected a tuple (x, y), or batches that are such tuples, but found a "
            f"{type(batch).__name__}{' of one item' if isinstance(batch, tuple) else ''}; pass inputs and targets"
        )
    return batch


def _tensors(caller: str, data: Any, dtype: DType | None, device: str, copy: bool = False) -> tuple[Tensor, ...]:
    arrays = as_arrays(caller, _parts(caller, data), dtype)
    for (name, array), original in zip(arrays.items(), data):
        check_values(f"{caller}: {name}", array, original)
    return tuple(Tensor(array, device=device, copy=copy) for array in arrays.values())


def from_arrays(caller: str, data: Any, dtype: DType | None, device: str, plan: Batching) -> Source:
    """The data is converted once, and the keys are row numbers, or None for all the rows."""
    tensors, size = _tensors(caller, data, dtype, device), plan.size
    count = len(tensors[0])
    if size is None:
        return Source(lambda: (None,), lambda _: [x.detach() for x in tensors], 1)
    length, shuffle = max(count // size, 1) if plan.drop_last else -(-count // size), plan.shuffle and size < count
    return Source(lambda: batch_rows(count, size, shuffle)[:length], lambda rows: [x[rows] for x in tensors], length)


def from_batches(caller: str, data: Any, dtype: DType | None, device: str, steps: int | None, keep: bool) -> Source:
    """The keys are the batches themselves. With `keep`, those of an iterator are kept for the later epochs."""
    if not isinstance(data, Iterable) or hasattr(data, "shape"):
        _parts(caller, data)
    if isinstance(data, DataLoader):
        for name, array in data.arrays.items():
            check_values(f"{caller}: {name}", array)
    elif isinstance(data, (list, tuple)):
        if any(isinstance(batch, list) and not all(hasattr(x, "shape") for x in batch) for batch in data):
            raise TypeError(f"{caller}: lists of lists could be rows or batches; put x and y in a tuple, not a list")
        data = [_tensors(f"{caller}, batch {i}", batch, dtype, device) for i, batch in enumerate(data)]
    is_checked = bool(data.arrays) if isinstance(data, DataLoader) else isinstance(data, list)
    kept: list[Any] = []

    def keys() -> Iterator[Any]:
        if kept:
            yield from kept
            return
        for i, batch in enumerate(itertools.islice(data, steps)):
            if is_checked:
                yield _parts(caller, batch)
                continue
            tensors = _tensors(f"{caller}, batch {i}", batch, dtype, device, copy=True)  # it may refill its arrays
            if keep and steps is None and isinstance(data, Iterator):
                kept.append(tensors)
            yield tensors

    length = len(data) if isinstance(data, Sized) else None
    return Source(keys, lambda batch: [as_tensor(x).detach().to(device) for x in batch], steps or length)


def make_source(caller: str, data: Any, parameters: list[Tensor], plan: Batching) -> Source:
    dtypes, device = {x.dtype for x in parameters}, parameters[0].device
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    if is_arrays(data):
        return from_arrays(caller, data, dtype, device, plan)
    return from_batches(caller, data, dtype, device, plan.steps, plan.keep)
