"""`DataLoader`, which cuts arrays or a dataset into batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, SupportsIndex, overload

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, SupportsArray
from tapegrad.autograd.jit.watch import runs
from tapegrad.autograd.ops.random import randint
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.nn.checks import check_count
from tapegrad.nn.data.checked_arrays import as_array, as_arrays, columns_of, is_arrays, is_dataset

if TYPE_CHECKING:
    from typing_extensions import TypeVar  # for `default`, which Python's own has only from 3.13

    Batch = TypeVar("Batch", default=Any, covariant=True)
else:
    from typing import TypeVar

    Batch = TypeVar("Batch")


class Dataset(Protocol):
    """Anything with a length that hands out one example for each index."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


@runs("before")
def batch_rows(count: int, batch_size: int, shuffle: bool, seed: Sequence[int] | None = None) -> list[np.ndarray]:
    """The rows of each batch. Without a seed, the order comes from the stream that `manual_seed` sets."""
    order = np.arange(count)
    if shuffle:
        np.random.default_rng(seed or randint(2**62, device="cpu").item()).shuffle(order)
    return [order[start : start + batch_size] for start in range(0, count, batch_size)]


class TensorDataset:
    """Arrays, lists, frames or tensors of equal length, as a dataset whose examples are tuples of their rows."""

    columns: Sequence[list[Any]] = ()  # the column names of each frame; a pickle from release 0.1.0 has none

    def __init__(self, *tensors: ArrayLike) -> None:
        if not tensors:
            raise ValueError("TensorDataset: got no arrays; use TensorDataset(x, y)")
        self.arrays, self.columns = as_arrays("TensorDataset", tensors), columns_of(tensors)

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, index: SupportsIndex | slice | Sequence[int]) -> tuple[Tensor, ...]:
        return tuple([Tensor(x[index]) for x in self.arrays.values()])


class DataLoader(Generic[Batch]):
    """Cuts arrays, lists, frames or tensors of equal length into batches: `data` is `(x, y)`, any tuple, or one array.

    It also takes a dataset as PyTorch has them: an object with `__len__` and a `__getitem__` that gives
    one example, which is asked anew in each pass.

    With `shuffle`, each pass takes another order. It depends on `seed` and the number of the pass
    alone or, without a seed, on `tg.manual_seed`. `drop_last` leaves out a last, smaller batch.

    >>> loader = nn.DataLoader(([[1.0], [2.0], [3.0]], [0, 1, 0]), batch_size=2)
    >>> [(x.shape, y.tolist()) for x, y in loader]
    [((2, 1), [0, 1]), ((1, 1), [0])]
    """

    columns: Sequence[list[Any]] = ()  # the column names of each frame; a pickle from release 0.1.0 has none

    # For type checkers: a tuple of arrays gives tuples of tensors, and one array gives tensors.
    @overload
    def __init__(
        self: DataLoader[tuple[Tensor, ...]],
        data: tuple[ArrayLike, ...] | TensorDataset,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        seed: int | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[Tensor],
        data: SupportsArray,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        seed: int | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[Any],
        data: Dataset,
        batch_size: int = 1,
        shuffle: bool = False,
        *,
        drop_last: bool = False,
        seed: int | None = None,
    ) -> None: ...
    def __init__(
        self, data: Any, batch_size: int = 1, shuffle: bool = False, *, drop_last: bool = False, seed: int | None = None
    ) -> None:
        if not hasattr(batch_size, "__index__") or np.ndim(batch_size):
            raise TypeError(
                f"DataLoader: batch_size is a {type(batch_size).__name__}, not a whole number; "
                "use DataLoader((x, y), batch_size=32)"
            )
        check_count("DataLoader", "batch_size", batch_size)
        check_count("DataLoader", "seed", seed, least=0)
        if isinstance(data, list) and data and isinstance(data[0], tuple):  # of (x, y) examples
            data = tuple([list(part) for part in zip(*data, strict=True)])
        self.columns = data.columns if type(data) is TensorDataset else []
        self._is_single = not (is_arrays(data) or is_dataset(data))
        if not is_dataset(data):
            parts = [data] if self._is_single else data
            data = TensorDataset(*as_arrays("DataLoader", parts).values())
            self.columns = columns_of(parts)
        self.dataset, self.rows = data, len(data)
        self.arrays = data.arrays if type(data) is TensorDataset else {}  # whole batches are cut from these
        check_count("DataLoader", "the dataset's length", self.rows)
        self.batch_size, self.shuffle, self.drop_last, self.seed = batch_size, shuffle, drop_last, seed
        self.passes = 0
        if not len(self):
            raise ValueError(f"DataLoader: drop_last leaves none of {self.rows} rows; use a smaller batch_size")

    def __len__(self) -> int:
        return self.rows // self.batch_size if self.drop_last else -(-self.rows // self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        seed = None if self.seed is None else (self.seed, self.passes)
        self.passes += 1
        return map(self._batch, batch_rows(self.rows, self.batch_size, self.shuffle, seed)[: len(self)])

    def _batch(self, rows: np.ndarray) -> Any:
        if not self.arrays:
            examples = [self.dataset[row] for row in rows.tolist()]
            if not self.columns and isinstance(examples[0], tuple):  # a frame's row has the columns as its index
                self.columns = [list(x.index) if hasattr(x, "iloc") and x.ndim == 1 else [] for x in examples[0]]
            return _collate(examples)
        parts = tuple([as_tensor(x.take(rows, 0)) for x in self.arrays.values()])
        return parts[0] if self._is_single else parts

    def state_dict(self) -> dict[str, int]:
        """How many passes it has begun, from which a seeded loader knows the next order."""
        return {"passes": self.passes}

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """Takes the position from `state_dict()`."""
        self.passes = state_dict["passes"]


def _collate(examples: Sequence[Any]) -> Any:
    """One batch, with a tensor for each part of an example."""
    if isinstance(examples[0], tuple):
        return tuple([_collate(parts) for parts in zip(*examples, strict=True)])
    if isinstance(examples[0], Mapping):
        return {key: _collate([example[key] for example in examples]) for key in examples[0]}
    return as_tensor(as_array("DataLoader: a batch of the dataset", list(examples)))
