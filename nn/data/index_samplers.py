"""Samplers, which say in what order a loader takes the examples."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.jit.watch import runs
from tapegrad.autograd.ops.random import Generator, randint
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.nn.checks import as_count
from tapegrad.nn.data.checked_arrays import as_array

Index = TypeVar("Index", covariant=True)


def draw_seed(generator: Generator | None = None) -> int:
    """Takes one number from the generator, or else from the stream that `manual_seed` sets."""
    return int(randint(2**62, device="cpu", generator=generator))


def shuffled(count: int, seed: Sequence[int] | None = None, generator: Generator | None = None) -> np.ndarray:
    return np.random.default_rng(seed or draw_seed(generator)).permutation(count)


@runs("before")
def batch_rows(
    count: int, batch_size: int, shuffle: bool, seed: Sequence[int] | None = None, generator: Generator | None = None
) -> list[np.ndarray]:
    """The rows of each batch."""
    order = shuffled(count, seed, generator) if shuffle else np.arange(count)
    return [order[start : start + batch_size] for start in range(0, count, batch_size)]


def count_batches(count: int, batch_size: int, drop_last: bool) -> int:
    return count // batch_size if drop_last else -(-count // batch_size)


def in_batches(items: Iterable[Index], batch_size: int, drop_last: bool) -> Iterator[list[Index]]:
    remaining = iter(items)
    while len(batch := list(itertools.islice(remaining, batch_size))) >= (batch_size if drop_last else 1):
        yield batch


def as_indices(caller: str, indices: Any) -> Sequence[int]:
    """Arrays become lists, since a series would be indexed by its labels, and a tensor slowly."""
    places = indices.tolist() if hasattr(indices, "tolist") else indices
    if len(places) and isinstance(places[0], (bool, np.bool_)):
        raise TypeError(f"{caller}: expected indices, but got a mask; use np.flatnonzero(mask)")
    return places


class Sampler(Generic[Index]):
    """The base of a sampler of your own. Give it an `__iter__` that yields indices, and a `__len__` if it has one."""

    def __init__(self, data_source: Sized | None = None) -> None:
        pass

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__; write one that yields indices")


class SequentialSampler(Sampler[int]):
    """All the indices of a dataset, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class RandomSampler(Sampler[int]):
    """The indices of a dataset in a random order. Without `replacement`, none comes again before all have come."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._count = None if num_samples is None else as_count("RandomSampler", "num_samples", num_samples)
        as_count("RandomSampler", "the dataset's length", len(data_source))

    @property
    def num_samples(self) -> int:
        """How many indices one pass has."""
        return self._count or len(self.data_source)

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        count, wanted, numbers = len(self.data_source), len(self), np.random.default_rng(draw_seed(self.generator))
        if self.replacement:  # a piece at a time, since an endless loader is often made with a huge `num_samples`
            pieces = (numbers.integers(count, size=1024) for _ in itertools.count())
        else:
            pieces = (numbers.permutation(count) for _ in range(count and wanted))
        return itertools.islice(itertools.chain.from_iterable(piece.tolist() for piece in pieces), wanted)


class SubsetRandomSampler(Sampler[int]):
    """These indices, in a random order."""

    def __init__(self, indices: Sequence[int] | ArrayLike, generator: Generator | None = None) -> None:
        self.indices, self.generator = as_indices("SubsetRandomSampler", indices), generator

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return iter([self.indices[i] for i in shuffled(len(self), generator=self.generator).tolist()])


class WeightedRandomSampler(Sampler[int]):
    """Draws indices in proportion to their `weights`, of which there is one for each example, not for each class."""

    def __init__(
        self, weights: ArrayLike, num_samples: int, replacement: bool = True, generator: Generator | None = None
    ) -> None:
        self.weights = Tensor(as_array("WeightedRandomSampler: weights", weights), dtype=FLOAT64, device="cpu")
        self.num_samples = as_count("WeightedRandomSampler", "num_samples", num_samples)
        self.replacement, self.generator = replacement, generator
        self._chances()

    def _chances(self) -> np.ndarray:
        weights = as_array("WeightedRandomSampler: weights", self.weights).astype(FLOAT64)
        if weights.ndim != 1:
            raise ValueError(f"WeightedRandomSampler: expected one weight for each example, not shape {weights.shape}")
        if (is_bad := ~np.isfinite(weights) | (weights < 0)).any():
            first = is_bad.argmax()
            raise ValueError(f"WeightedRandomSampler: weight {first} is {weights[first]}; make it finite and 0 or more")
        if (found := np.count_nonzero(weights)) < (needed := 1 if self.replacement else self.num_samples):
            raise ValueError(f"WeightedRandomSampler: it needs {needed} or more weights above 0, but has {found}")
        return weights / weights.sum()

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        chances, numbers = self._chances(), np.random.default_rng(draw_seed(self.generator))
        return iter(numbers.choice(len(chances), self.num_samples, self.replacement, chances).tolist())


class BatchSampler(Sampler[list[int]]):
    """Groups the indices of another sampler into lists, one for each batch.

    >>> list(tg.utils.data.BatchSampler(range(5), batch_size=2, drop_last=False))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = as_count("BatchSampler", "batch_size", batch_size)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[list[int]]:
        return in_batches(self.sampler, self.batch_size, self.drop_last)
