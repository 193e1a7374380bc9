"""`DataLoader`, which cuts arrays or a dataset into batches."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, overload

import numpy as np

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, SupportsArray
from tapegrad.autograd.interop.pytorch.torch_calls import is_torch_program
from tapegrad.autograd.ops.random import Generator, get_rng_state
from tapegrad.backends.arrays.default_dtype import DEFAULT, UNCHOSEN
from tapegrad.nn.checks import check_count
from tapegrad.nn.data.checked_arrays import is_arrays, is_dataset
from tapegrad.nn.data.collating import collate, default_collate, default_convert
from tapegrad.nn.data.datasets import (
    Dataset,
    Indexed,
    IterableDataset,
    TensorDataset,
    cut_batch,
    frame_columns,
    is_table,
)
from tapegrad.nn.data.index_samplers import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    batch_rows,
    count_batches,
    draw_seed,
)
from tapegrad.nn.data.reader import Reader, Reading

if TYPE_CHECKING:
    from multiprocessing.context import BaseContext

    from typing_extensions import TypeVar  # for `default`, which Python's own has only from 3.13

    from tapegrad.nn.data.worker_pool import Workers

    Batch = TypeVar("Batch", default=Any, covariant=True)
else:
    from typing import TypeVar

    Batch = TypeVar("Batch")


class DataLoader(Generic[Batch]):
    """Cuts a dataset into batches, or else arrays, lists, frames or tensors of equal length, such as `(x, y)`.

    A dataset is an `IterableDataset`, or any object with `__len__` and a `__getitem__` that gives one
    example. It is asked anew in each pass, and `collate_fn` makes a batch of a list of its examples.

    With `shuffle`, each pass takes another order. It depends on `seed` and the number of the pass
    alone, or on `generator`, or else on `tg.manual_seed`. A `sampler` gives the indices in its place,
    and a `batch_sampler` gives lists of them. `drop_last` leaves out a last, smaller batch.

    `num_workers` processes read the examples, each `prefetch_factor` batches ahead of the loop. They
    end with the loop, unless it runs to its end and `persistent_workers` is set. `pin_memory` does nothing.

    >>> loader = nn.DataLoader(([[1.0], [2.0], [3.0]], [0, 1, 0]), batch_size=2)
    >>> [(x.shape, y.tolist()) for x, y in loader]
    [((2, 1), [0, 1]), ((1, 1), [0])]
    """

    # A pickle from release 0.1.0 has none of these.
    columns: Sequence[list[Any]] = ()  # the column names of each frame
    generator: Generator | None = None
    num_workers = 0
    _sampler: Iterable[Any] | None = None
    _batch_sampler: Iterable[Sequence[Any]] | None = None
    _collate_fn: Callable[[Any], Any] | None = None
    _is_torch = False
    _resting: Workers | None = None  # persistent workers, between two passes

    # For type checkers: a tuple of arrays gives tuples of tensors, and one array gives tensors.
    @overload
    def __init__(
        self: DataLoader[tuple[Tensor, ...]],
        dataset: tuple[ArrayLike, ...] | TensorDataset,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        generator: Generator | None = None,
        seed: int | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[Tensor],
        dataset: SupportsArray,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        generator: Generator | None = None,
        seed: int | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[Any],
        dataset: Dataset[Any] | Indexed[Any] = ...,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        seed: int | None = None,
        data: Indexed[Any] = ...,
    ) -> None: ...
    def __init__(
        self,
        dataset: Any = None,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Sequence[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        seed: int | None = None,
        data: Any = None,  # another name for `dataset`
    ) -> None:
        if (dataset is None) == (data is None):
            raise TypeError("DataLoader: expected one dataset, or arrays, as in DataLoader((x, y), batch_size=32)")
        if batch_size is not None and (not hasattr(batch_size, "__index__") or np.ndim(batch_size)):
            raise TypeError(
                f"DataLoader: batch_size is a {type(batch_size).__name__}, not a whole number; "
                "use DataLoader((x, y), batch_size=32)"
            )
        for name, count in {"batch_size": batch_size, "prefetch_factor": prefetch_factor}.items():
            check_count("DataLoader", name, count)
        for name, count in {"seed": seed, "num_workers": num_workers}.items():
            check_count("DataLoader", name, count, least=0)
        self.batch_size, self.shuffle, self.drop_last = batch_size, bool(shuffle), drop_last
        self._sampler, self._batch_sampler, self._collate_fn = sampler, batch_sampler, collate_fn
        self.num_workers, self.prefetch_factor, self.timeout = num_workers, prefetch_factor, timeout
        self.worker_init_fn, self.persistent_workers = worker_init_fn, persistent_workers
        self.multiprocessing_context, self.pin_memory = multiprocessing_context, pin_memory
        self.seed, self.generator, self.passes = seed, generator, 0
        self._is_torch, self._is_single = is_torch_program(sys._getframe(1)), False
        self.dataset = self._as_dataset(data if dataset is None else dataset)
        self.columns = frame_columns(self.dataset)
        self._check_choices()

    def _as_dataset(self, data: Any) -> Any:
        if isinstance(data, Dataset) or is_dataset(data):
            return data
        if isinstance(data, Iterable) and not hasattr(data, "__getitem__"):
            raise TypeError(f"DataLoader: a {type(data).__name__} has no indices; make it a list or an IterableDataset")
        wants_examples = self._collate_fn is not None or self.batch_size is None
        if isinstance(data, list) and (wants_examples or self._is_torch or _has_records(data)):
            return data
        if isinstance(data, list) and data and isinstance(data[0], tuple):  # of (x, y) examples
            data = tuple([list(part) for part in zip(*data, strict=True)])
        if wants_examples and not is_arrays(data):
            return data.to_numpy() if hasattr(data, "iloc") else data  # pandas would take an index for a label
        self._is_single = not is_arrays(data)
        return TensorDataset.__new__(TensorDataset)._hold("DataLoader", [data] if self._is_single else data)

    def _check_choices(self) -> None:
        orders = {"shuffle": self.shuffle or None, "sampler": self._sampler, "batch_sampler": self._batch_sampler}
        chosen = [name for name, order in orders.items() if order is not None]
        is_stream, has_sampler = isinstance(self.dataset, IterableDataset), chosen not in ([], ["shuffle"])
        problems = {
            f"{' and '.join(chosen)} each set the order; pass only one": len(chosen) > 1,
            f"an IterableDataset sets its own order; leave out {' and '.join(chosen)}": is_stream and chosen,
            "a batch_sampler sets the batches; leave out batch_size and drop_last": (
                self._batch_sampler is not None and (self.batch_size != 1 or self.drop_last)
            ),
            "drop_last needs a batch_size": self.batch_size is None and self.drop_last,
            "seed would not reach a generator or a sampler; seed a tg.Generator, and pass it to that": (
                self.seed is not None and (has_sampler or self.generator is not None)
            ),
            f"timeout must be 0 or more, but got {self.timeout}": self.timeout < 0,
        }
        for problem, is_found in problems.items():
            if is_found:
                raise ValueError(f"DataLoader: {problem}")
        if not isinstance(self.generator, Generator | None):
            raise TypeError(f"DataLoader: generator= takes a tg.Generator, but got a {type(self.generator).__name__}")
        if not is_stream and not has_sampler:
            check_count("DataLoader", "the dataset's length", rows := len(self.dataset))
            if not len(self):
                raise ValueError(f"DataLoader: drop_last leaves none of {rows} rows; use a smaller batch_size")

    @property
    def sampler(self) -> Any:
        """The sampler that it was given, or one that does what `shuffle` asks for."""
        if self._sampler is not None:
            return self._sampler
        return (
            RandomSampler(self.dataset, generator=self.generator) if self.shuffle else SequentialSampler(self.dataset)
        )

    @property
    def batch_sampler(self) -> Any:
        """The batch sampler that it was given, or one that groups the indices of `sampler`."""
        if self._batch_sampler is not None or self.batch_size is None:
            return self._batch_sampler
        return BatchSampler(self.sampler, self.batch_size, self.drop_last)

    @property
    def collate_fn(self) -> Callable[[Any], Any]:
        """The function that makes a batch of a list of examples."""
        usual = default_convert if self.batch_size is None else default_collate if self._is_torch else collate
        return usual if self._collate_fn is None else self._collate_fn

    @collate_fn.setter
    def collate_fn(self, function: Callable[[Any], Any]) -> None:
        self._collate_fn = function

    def __len__(self) -> int:
        if self._batch_sampler is not None:
            return len(self.batch_sampler)
        count = len(self.dataset if self._sampler is None else self.sampler)
        return count_batches(count, self.batch_size or 1, self.drop_last)

    def _cuts_arrays(self) -> bool:
        """Whether whole batches are cut from arrays. That is sooner done than a worker could send one."""
        return self._collate_fn is None and self.batch_size is not None and is_table(self.dataset)

    def _whole_arrays(self) -> Mapping[str, Tensor | np.ndarray]:
        """The arrays of which every pass takes the rows as they are, if there are any. `fit` checks those just once."""
        has_sampler = self._sampler is not None or self._batch_sampler is not None
        return (
            self.dataset.arrays
            if type(self.dataset) is TensorDataset and self._cuts_arrays() and not has_sampler
            else {}
        )

    def __iter__(self) -> Iterator[Batch]:
        keys = self._keys()
        self.passes += 1
        if self._cuts_arrays():
            return map(self._cut, keys)
        reader = Reader(self.dataset, self.collate_fn, self.batch_size, self.drop_last)
        if self.num_workers and current_trace() is None:
            return self._from_workers(reader, keys, self._seed_of_workers())
        is_stream = isinstance(self.dataset, IterableDataset)
        return map(self._noted, reader.stream() if is_stream else map(reader.read, keys))

    def _keys(self) -> Iterable[Any]:
        """The indices of each batch of the next pass."""
        if isinstance(self.dataset, IterableDataset):
            return itertools.repeat(None)
        if self._sampler is not None or self._batch_sampler is not None:
            return iter(self.sampler if self.batch_size is None else self.batch_sampler)
        seed = None if self.seed is None else (self.seed, self.passes)
        batches = batch_rows(len(self.dataset), self.batch_size or 1, self.shuffle, seed, self.generator)[: len(self)]
        return [int(rows[0]) for rows in batches] if self.batch_size is None else batches

    def _cut(self, rows: Any) -> Any:
        parts = cut_batch(self.dataset, rows)
        return parts[0] if self._is_single else parts

    def _noted(self, reading: Reading) -> Any:
        if not self.columns and any(reading.columns):
            self.columns = reading.columns
        return reading.batch

    def _seed_of_workers(self) -> int:
        """The workers' seed for this pass.

        It reads the random stream but draws nothing, so that the rest of a run does not depend on `num_workers`.
        """
        state = get_rng_state() if self.generator is None else self.generator.get_state()
        return int(
            np.random.default_rng((int(state) if self.seed is None else self.seed, self.passes, 1)).integers(2**62)
        )

    def _from_workers(self, reader: Reader, keys: Iterable[Any], seed: int) -> Iterator[Batch]:
        from tapegrad.nn.data.worker_pool import Job, Workers  # `multiprocessing` is slow to import

        dtype = None if DEFAULT.choice is UNCHOSEN else DEFAULT.choice.name
        job = Job(reader, self.num_workers, self.worker_init_fn, dtype)
        workers, self._resting = self._resting or Workers(job, self.multiprocessing_context), None
        try:
            for reading, has_drawn in workers.readings(keys, seed, self.prefetch_factor or 2, self.timeout):
                if has_drawn and self.seed is None:  # else the next loader could get the same numbers
                    draw_seed(self.generator)
                yield self._noted(reading)
            if self.persistent_workers:
                self._resting = workers
        finally:
            if self._resting is not workers:
                workers.close()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_resting": None}

    def _generators(self) -> list[Generator]:
        holders = (self, self._sampler, self._batch_sampler, getattr(self._batch_sampler, "sampler", None))
        return [x for holder in holders if isinstance(x := getattr(holder, "generator", None), Generator)]

    def state_dict(self) -> dict[str, Any]:
        """What decides the next order: how many passes it has begun, and where any generators stand."""
        states = [generator.get_state() for generator in self._generators()]
        return {"passes": self.passes} | ({"generators": states} if states else {})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Takes the position from `state_dict()`."""
        self.passes = state_dict["passes"]
        for generator, state in zip(self._generators(), state_dict.get("generators", ())):
            generator.set_state(state)


def _has_records(examples: list[Any]) -> bool:
    """Whether the examples hold text or dicts, which no array could."""
    parts = examples[0] if examples and isinstance(examples[0], tuple) else examples[:1]
    return any(isinstance(part, (str, Mapping)) for part in parts)
