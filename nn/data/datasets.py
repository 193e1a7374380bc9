"""Datasets, which hand out one example at a time, and the ways to split and join them."""

from __future__ import annotations

import bisect
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, SupportsIndex, TypeVar

import numpy as np

from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.random import Generator
from tapegrad.autograd.recording.operands import as_tensor, roaming
from tapegrad.nn.data.checked_arrays import ColumnOrder, as_arrays, columns_of
from tapegrad.nn.data.collating import batch_tensor, plain_values
from tapegrad.nn.data.index_samplers import as_indices, shuffled

Example = TypeVar("Example", covariant=True)


class Indexed(Protocol[Example]):
    """Anything with a length that hands out one example for each index."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Example: ...


class Dataset(Generic[Example]):
    """The base of a dataset of your own. Give it `__len__`, and a `__getitem__` that returns one example.

    >>> class Squares(tg.utils.data.Dataset):
    ...     def __len__(self): return 3
    ...     def __getitem__(self, index): return index, index**2
    >>> next(iter(nn.DataLoader(Squares(), batch_size=3)))
    (Tensor([0, 1, 2]), Tensor([0, 1, 4]))
    """

    def __getitem__(self, index: Any, /) -> Example:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__; write one that returns an example")

    def __add__(self: Any, other: Any) -> Dataset[Example]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[Example]):
    """The base of a dataset that is read from start to end. Give it an `__iter__` that yields examples."""

    def __iter__(self) -> Iterator[Example]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__; write one that yields examples")

    def __add__(self, other: Any) -> Dataset[Example]:
        return ChainDataset([self, other])


def _copy_of_row(x: Tensor | np.ndarray, index: Any) -> Tensor:
    if not isinstance(x, Tensor):
        return Tensor(x[index])
    values = plain_values(x) if type(index) is int else x
    return x[index].copy() if values is x else wrap(values[index].copy())


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Arrays, lists, frames or tensors of equal length, as a dataset whose examples are tuples of their rows."""

    columns: Sequence[list[Any]] = ()  # the column names of each frame; a pickle from release 0.1.0 has none

    def __init__(self, *tensors: ArrayLike) -> None:
        self._hold("TensorDataset", tensors)

    def _hold(self, caller: str, parts: Sequence[ArrayLike]) -> TensorDataset:
        """A tensor is kept as it is, so that its rows have their gradient, and show what is written to it later."""
        if not parts:
            raise ValueError(f"{caller}: got no arrays; use TensorDataset(x, y)")
        checked = as_arrays(caller, parts).items()
        self.arrays = {name: x if isinstance(x, Tensor) else array for (name, array), x in zip(checked, parts)}
        self.columns = columns_of(parts)
        return self

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The whole data."""
        return tuple(map(as_tensor, self.arrays.values()))

    @tensors.setter
    def tensors(self, tensors: Sequence[ArrayLike]) -> None:
        self._hold("TensorDataset", tensors)

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, index: SupportsIndex | slice | Sequence[int]) -> tuple[Tensor, ...]:
        return tuple([_copy_of_row(x, index) for x in self.arrays.values()])

    def _batch(self, rows: np.ndarray) -> tuple[Tensor, ...]:
        return tuple(
            [roaming(x[rows]) if isinstance(x, Tensor) else batch_tensor(x.take(rows, 0)) for x in self.arrays.values()]
        )


class Subset(Dataset[Example]):
    """The examples of a dataset that have these indices."""

    def __init__(self, dataset: Dataset[Example] | Indexed[Example], indices: Sequence[int] | ArrayLike) -> None:
        self.dataset, self.indices = dataset, as_indices("Subset", indices)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Example:
        chosen: Any = [self.indices[i] for i in index] if isinstance(index, list) else self.indices[index]
        return self.dataset[chosen]


class ConcatDataset(Dataset[Example]):
    """The examples of several datasets, one after another. `first + second` makes one too."""

    def __init__(self, datasets: Iterable[Indexed[Example]]) -> None:
        self.datasets, order = list(datasets), ColumnOrder("ConcatDataset")
        if not self.datasets or any(isinstance(each, IterableDataset) for each in self.datasets):
            raise ValueError("ConcatDataset: expected one or more datasets with indices; ChainDataset joins the others")
        for i, each in enumerate(self.datasets):
            order.check(f"dataset {i}", frame_columns(each))
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, index: SupportsIndex) -> Example:
        place, count = operator.index(index), len(self)
        if not -count <= place < count:
            raise IndexError(f"ConcatDataset: index {place} is out of range for {count} examples")
        place %= count
        which = bisect.bisect_right(self.cumulative_sizes, place)
        return self.datasets[which][place - (self.cumulative_sizes[which - 1] if which else 0)]


class ChainDataset(IterableDataset[Example]):
    """The examples of several `IterableDataset`s, one after another."""

    def __init__(self, datasets: Iterable[Iterable[Example]]) -> None:
        self.datasets: list[Any] = list(datasets)

    def __iter__(self) -> Iterator[Example]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


def random_split(
    dataset: Dataset[Example] | Indexed[Example], lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset[Example]]:
    """Deals the examples at random into subsets. `lengths` are counts, or fractions that add up to 1.

    >>> [len(part) for part in tg.utils.data.random_split(range(10), [0.75, 0.25])]
    [8, 2]
    """
    count = len(dataset)  # type: ignore[arg-type]
    if math.isclose(sum(lengths), 1):
        sizes = [math.floor(count * fraction) for fraction in lengths]
        for i in range(count - sum(sizes)):
            sizes[i % len(sizes)] += 1
    else:
        sizes = [int(length) for length in lengths]
    if sum(sizes) != count or min(sizes, default=0) < 0:
        raise ValueError(
            f"random_split: the lengths must be counts that add up to {count}, or fractions that add up to 1, "
            f"but got {list(lengths)}"
        )
    order = shuffled(count, generator=generator).tolist()
    return [Subset(dataset, order[end - size : end]) for size, end in zip(sizes, itertools.accumulate(sizes))]


def is_table(dataset: object) -> bool:
    """Whether the examples are plain rows of arrays. A subclass may do anything to them."""
    return is_table(dataset.dataset) if type(dataset) is Subset else type(dataset) is TensorDataset


def cut_batch(dataset: Any, indices: Sequence[int] | np.ndarray) -> tuple[Tensor, ...]:
    """A batch of a dataset that `is_table`, with no work for each example."""
    while type(dataset) is Subset:
        dataset, indices = dataset.dataset, [dataset.indices[i] for i in indices]
    return dataset._batch(np.asarray(indices))


def frame_columns(dataset: object) -> Sequence[list[Any]]:
    """The column names of the frames that a dataset was made from."""
    if type(dataset) is ConcatDataset:
        return frame_columns(dataset.datasets[0])
    if type(dataset) is Subset:
        return frame_columns(dataset.dataset)
    return dataset.columns if type(dataset) is TensorDataset else ()
