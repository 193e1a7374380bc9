"""Users' data as checked arrays, and `DataLoader`, which cuts them into batches."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.operands import as_operand, as_tensor
from tapegrad.autograd.random import randint
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.dtypes import DType
from tapegrad.backends.namespace import NUMPY


def check_count(caller: str, name: str, value: Any, least: int = 1) -> None:
    if value is not None and not (isinstance(value, (int, np.integer)) and value >= least):
        raise ValueError(f"{caller}: {name} must be a whole number, {least} or more, but got {value!r}")


def _column(data: Any, index: int) -> str:
    return f"column {data.columns[index]!r}" if hasattr(data, "columns") else f"column {index}"


def _as_array(label: str, data: Any) -> np.ndarray:
    if hasattr(data, "columns") and hasattr(data, "isna"):  # a frame, whose faults are best told by column
        for i in range(data.shape[1]):
            if data.dtypes.iloc[i].kind not in "biuf" or data.iloc[:, i].hasnans:
                place = f"{label}, {_column(data, i)},"
                check_values(place, _as_array(place, data.iloc[:, i]))
    try:
        operand = as_operand(data)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{label} is not an array of numbers: {error}") from None
    array = NUMPY.asarray(operand._data) if isinstance(operand, Tensor) else operand
    if not array.shape or not len(array):
        raise ValueError(f"{label} has no rows, with its shape of {array.shape}; give one row for each example")
    return array


def as_arrays(caller: str, parts: Sequence[Any], dtype: DType | None = None) -> dict[str, np.ndarray]:
    """Arrays with equally many rows, by name, with floats cast to `dtype`. They may be the user's own."""
    names = ["x", "y"] if len(parts) == 2 else [f"array {i}" for i in range(len(parts))]
    arrays = {name: _as_array(f"{caller}: {name}", part) for name, part in zip(names, parts)}
    if len({len(x) for x in arrays.values()}) > 1:
        lengths = " but ".join(f"{name} has {len(x)} rows" for name, x in arrays.items())
        raise ValueError(f"{caller}: {lengths}; give each one row for each example")
    with np.errstate(over="ignore"):  # `check_values` reports it
        return {name: np.asarray(x, dtype if x.dtype.kind == "f" else None, order="C") for name, x in arrays.items()}


def check_values(label: str, array: np.ndarray, original: Any = None) -> None:
    """Refuses NaN and infinity, and says where the first one is."""
    if array.dtype.kind != "f" or (is_finite := np.isfinite(array)).all():
        return
    first = np.unravel_index(is_finite.argmin(), array.shape)
    place = f"row {first[0]}" + (f", {_column(original, int(first[1]))}" if array.ndim == 2 else "")
    found = "NaN" if np.isnan(array[first]) else f"infinity, or a value too large for {array.dtype},"
    raise ValueError(f"{label} has {found} in {place}; fill in such values, or drop their rows")


def check_columns(data: Any, validation: Any) -> None:
    """Refuses frames whose columns are the same but in another order, since they are taken by position."""
    if not (is_arrays(data) and is_arrays(validation)):
        return
    for pair in zip(data, validation):
        ours, theirs = (list(getattr(part, "columns", ())) for part in pair)
        if ours != theirs and set(ours) == set(theirs):
            raise ValueError(
                f"fit: the training data has the columns {ours} but the validation data has {theirs}; "
                "put them in one order, as in validation_x[x.columns]"
            )


def batch_rows(count: int, batch_size: int, shuffle: bool, seed: Sequence[int] | None = None) -> list[np.ndarray]:
    """The rows of each batch. Without a seed, the order comes from the stream that `manual_seed` sets."""
    order = np.arange(count)
    if shuffle:
        np.random.default_rng(seed or randint(2**62, device="cpu").item()).shuffle(order)
    return [order[start : start + batch_size] for start in range(0, count, batch_size)]


class TensorDataset:
    """Arrays, lists, frames or tensors of equal length, as a dataset whose examples are tuples of their rows."""

    def __init__(self, *tensors: Any) -> None:
        if not tensors:
            raise ValueError("TensorDataset: got no arrays; use TensorDataset(x, y)")
        self.arrays = as_arrays("TensorDataset", tensors)

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([Tensor(x[index]) for x in self.arrays.values()])


class DataLoader:
    """Cuts arrays, lists, frames or tensors of equal length into batches: `data` is `(x, y)`, any tuple, or one array.

    It also takes a dataset as PyTorch has them: an object with `__len__` and a `__getitem__` that gives
    one example, which is asked anew in each pass.

    With `shuffle`, each pass takes another order. It depends on `seed` and the number of the pass
    alone or, without a seed, on `tg.manual_seed`. `drop_last` leaves out a last, smaller batch.

    >>> loader = nn.DataLoader(([[1.0], [2.0], [3.0]], [0, 1, 0]), batch_size=2)
    >>> [(x.shape, y.tolist()) for x, y in loader]
    [((2, 1), [0, 1]), ((1, 1), [0])]
    """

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
        self._is_single = not (is_arrays(data) or is_dataset(data))
        if not is_dataset(data):
            data = TensorDataset(*as_arrays("DataLoader", [data] if self._is_single else data).values())
        self.dataset, self.rows = data, len(data)
        self.arrays = data.arrays if type(data) is TensorDataset else {}  # whole batches are cut from these
        check_count("DataLoader", "the dataset's length", self.rows)
        self.batch_size, self.shuffle, self.drop_last, self.seed = batch_size, shuffle, drop_last, seed
        self.passes = 0
        if not len(self):
            raise ValueError(f"DataLoader: drop_last leaves none of {self.rows} rows; use a smaller batch_size")

    def __len__(self) -> int:
        return self.rows // self.batch_size if self.drop_last else -(-self.rows // self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        seed = None if self.seed is None else (self.seed, self.passes)
        self.passes += 1
        return map(self._batch, batch_rows(self.rows, self.batch_size, self.shuffle, seed)[: len(self)])

    def _batch(self, rows: np.ndarray) -> Any:
        if not self.arrays:
            return _collate([self.dataset[row] for row in rows.tolist()])
        parts = tuple([as_tensor(x.take(rows, 0)) for x in self.arrays.values()])
        return parts[0] if self._is_single else parts

    def state_dict(self) -> dict[str, int]:
        """How many passes it has begun, from which a seeded loader knows the next order."""
        return {"passes": self.passes}

    def load_state_dict(self, state_dict: Mapping[str, int]) -> None:
        """Takes the position from `state_dict()`."""
        self.passes = state_dict["passes"]


def is_dataset(data: Any) -> bool:
    """Whether it hands out one example at a time, and is not an array or a plain sequence."""
    is_whole = isinstance(data, (list, tuple, str, Mapping)) or hasattr(data, "__array__")
    return not is_whole and hasattr(data, "__getitem__") and hasattr(data, "__len__")


def _collate(examples: Sequence[Any]) -> Any:
    """One batch, with a tensor for each part of an example."""
    if isinstance(examples[0], tuple):
        return tuple([_collate(parts) for parts in zip(*examples, strict=True)])
    if isinstance(examples[0], Mapping):
        return {key: _collate([example[key] for example in examples]) for key in examples[0]}
    return as_tensor(_as_array("DataLoader: a batch of the dataset", list(examples)))


def is_arrays(data: Any) -> bool:
    """Whether it is `(x, y)` or the like, and not a collection of batches or of rows."""
    if not isinstance(data, (tuple, list)) or not data:
        return False
    if isinstance(data, list):
        return len(data) == 2 and all(getattr(part, "shape", None) for part in data)
    return not all(isinstance(part, tuple) and part and hasattr(part[0], "shape") for part in data)
