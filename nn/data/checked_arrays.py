"""Users' data as checked arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.leaving import values_of
from tapegrad.autograd.recording.operands import as_operand
from tapegrad.backends.arrays.dtypes import DType


def is_arrays(data: Any) -> bool:
    """Whether it is `(x, y)` or the like, and not a collection of batches or of rows."""
    if not isinstance(data, (tuple, list)) or not data:
        return False
    if isinstance(data, list):
        return len(data) == 2 and all(getattr(part, "shape", None) for part in data)
    return not all(isinstance(part, tuple) and part and hasattr(part[0], "shape") for part in data)


def is_dataset(data: Any) -> bool:
    """Whether it hands out one example at a time, and is not an array or a plain sequence."""
    is_whole = isinstance(data, (list, tuple, str, Mapping)) or hasattr(data, "__array__")
    return not is_whole and hasattr(data, "__getitem__") and hasattr(data, "__len__")


def _column(data: Any, index: int) -> str:
    return f"column {data.columns[index]!r}" if hasattr(data, "columns") else f"column {index}"


def as_array(label: str, data: Any) -> np.ndarray:
    if hasattr(data, "columns") and hasattr(data, "isna"):  # a frame, whose faults are best told by column
        for i in range(data.shape[1]):
            if data.dtypes.iloc[i].kind not in "biuf" or data.iloc[:, i].hasnans:
                place = f"{label}, {_column(data, i)},"
                check_values(place, as_array(place, data.iloc[:, i]))
    try:
        operand = as_operand(data)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{label} is not an array of numbers: {error}") from None
    array: Any = values_of(operand, "making a dataset") if isinstance(operand, Tensor) else operand
    if not array.shape or not len(array):
        raise ValueError(f"{label} has no rows, with its shape of {array.shape}; give one row for each example")
    return array


def as_arrays(caller: str, parts: Sequence[Any], dtype: DType | None = None) -> dict[str, np.ndarray]:
    """Arrays with equally many rows, by name, with floats cast to `dtype`. They may be the user's own."""
    names = ["x", "y"] if len(parts) == 2 else [f"array {i}" for i in range(len(parts))]
    arrays = {name: as_array(f"{caller}: {name}", part) for name, part in zip(names, parts)}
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


def columns_of(parts: Sequence[Any]) -> list[list[Any]]:
    """Each part's column names, or none if it is not a frame."""
    return [list(getattr(part, "columns", ())) for part in parts]


class ColumnOrder:
    """Refuses frames with the columns of an earlier one in another order, since they are taken by position."""

    def __init__(self, caller: str) -> None:
        self._caller = caller
        self._first: dict[tuple[int, frozenset[Any]], list[Any]] = {}

    def check(self, source: str, columns: Sequence[list[Any]]) -> None:
        for place, names in enumerate(columns):
            if names and names != (first := self._first.setdefault((place, frozenset(names)), names)):
                raise ValueError(
                    f"{self._caller}: the first frame has the columns {first} but {source} has {names}; "
                    "put them in one order, as in validation_x[x.columns]"
                )
