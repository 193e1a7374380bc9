"""How a list of examples becomes one batch."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.joining import stack
from tapegrad.autograd.recording.operands import as_operand, as_tensor, roaming
from tapegrad.backends.arrays.dtypes import as_numpy

_ON_HOST = (np.ndarray, np.generic)


def batch_tensor(array: np.ndarray) -> Tensor:
    """A tensor of a new array that nobody else holds. It goes to the device where it is needed."""
    return as_tensor(array) if current_trace() else roaming(Tensor(array, copy=False))


def plain_values(x: Any) -> Any:
    """A tensor's NumPy array, if no gradient, trace or device is lost with it, and else `x`. It saves an op's time."""
    if isinstance(x, Tensor) and isinstance(values := x._data, _ON_HOST) and x._entry is None and not current_trace():
        return values
    return x


def default_collate(batch: Sequence[Any]) -> Any:
    """Joins examples into a batch. Numbers, arrays and tensors are stacked along a new first axis.

    Tuples, lists and dicts are joined part by part, and strings are left in a list.

    >>> tg.utils.data.default_collate([{"x": 1, "name": "a"}, {"x": 2, "name": "b"}])
    {'x': Tensor([1, 2]), 'name': ['a', 'b']}
    """
    return collate(batch, stacks_lists=False)


def collate(examples: Sequence[Any], stacks_lists: bool = True) -> Any:
    """`default_collate`, except that a list which makes one array is taken for that, as everywhere else in tapegrad."""
    if not len(examples):
        raise ValueError("DataLoader: a batch has no examples")
    first = examples[0]
    if isinstance(first, (str, bytes)):
        return list(examples)
    if isinstance(first, Mapping):
        if any(not isinstance(each, Mapping) or each.keys() != first.keys() for each in examples):
            raise ValueError(
                f"DataLoader: one example has the keys {list(first)}, and another has not; make them agree"
            )
        return {key: collate([each[key] for each in examples], stacks_lists) for key in first}
    if not isinstance(first, (tuple, list)) or (stacks_lists and isinstance(first, list) and _is_one_array(first)):
        return _stacked(examples)
    if len(lengths := set(map(len, examples))) > 1:
        raise ValueError(_unequal("lengths", lengths))
    parts = [collate(part, stacks_lists) for part in zip(*examples)]
    return parts if isinstance(first, list) else getattr(type(first), "_make", tuple)(parts)


def _is_one_array(items: list[Any]) -> bool:
    with contextlib.suppress(TypeError, ValueError):
        as_operand(items)
        return True
    return False


def _unequal(what: str, found: set[Any]) -> str:
    return (
        f"DataLoader: the examples of one batch have the {what} {min(found)} and {max(found)}; make them equal, "
        "or pass a collate_fn that pads them, as nn.utils.rnn.pad_sequence does"
    )


def _stacked(examples: Sequence[Any]) -> Tensor:
    parts = list(map(plain_values, examples))
    try:
        kinds = set(map(type, parts))
        if all(issubclass(kind, _ON_HOST) for kind in kinds):
            return batch_tensor(as_numpy(parts))
        batch = stack(parts) if any(issubclass(kind, Tensor) for kind in kinds) else as_operand(parts)
    except (TypeError, ValueError) as error:
        if len(shapes := {tuple(getattr(x, "shape", ()) or np.shape(x)) for x in parts}) > 1:
            raise ValueError(_unequal("shapes", shapes)) from None
        raise type(error)(
            f"DataLoader: cannot make a batch of {type(examples[0]).__name__} ({error}); "
            "let the dataset give numbers, arrays, tensors or strings, or pass a collate_fn"
        ) from None
    return roaming(batch) if isinstance(batch, Tensor) else batch_tensor(batch)


def default_convert(data: Any) -> Any:
    """Makes tensors of the arrays in one example. A loader does this when its `batch_size` is None."""
    if isinstance(data, _ON_HOST) and data.dtype.kind in "biufc":
        return as_tensor(data)
    if isinstance(data, Mapping):
        return {key: default_convert(part) for key, part in data.items()}
    if isinstance(data, (tuple, list)):
        return getattr(type(data), "_make", type(data))([default_convert(part) for part in data])
    return data
