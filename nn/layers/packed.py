"""A batch of sequences of different lengths.

PyTorch stores only their steps, in an array whose shape depends on the lengths. Here they stay padded, with the lengths
beside them, so that one compiled program serves for all. PyTorch's fields are worked out when they are read.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn, Self

from tapegrad.autograd.control.conditional import is_known
from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, MaybeNone
from tapegrad.autograd.ops.casting import split_target
from tapegrad.autograd.ops.creation import arange
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.sorting import argsort
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.roles import SNAPSHOT
from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.nn.checks import CHECKED_RANGE

_FIELDS = ("data", "batch_sizes", "sorted_indices", "unsorted_indices")


def at_least(x: Tensor, least: int, message: str) -> Tensor:
    """`x`, once it is checked. A compiled program makes the check only if it goes on with the result."""
    return apply(CHECKED_RANGE, x, least, 1 << 31, message)


def never_rising(x: Tensor, message: str) -> Tensor:
    before = concatenate([x[:1], x[:-1]])
    return before - at_least(before - x, 0, message)


def step_mask(lengths: Tensor, like: Tensor) -> Tensor:
    """True where `like`, of shape (length, batch, ...), has a step of a sequence. It broadcasts to that shape."""
    mask = arange(like.shape[0], device=like.device)[:, None] < lengths.to(like.device)
    return mask.reshape(*mask.shape, *[1] * (like.ndim - 2))


def with_padding(steps: Tensor, lengths: Tensor, value: float) -> Tensor:
    """`steps`, of shape (length, batch, ...), with this value after the end of each sequence."""
    return where(step_mask(lengths, steps), steps, as_tensor(value, steps.dtype).to(steps.device))


@dataclass(init=False, repr=False, eq=False)  # so that `vmap` and `grad` find its tensors
class PackedSequence:
    """Sequences of different lengths, as `pack_padded_sequence` makes them for a recurrent layer.

    `data` has the first step of every sequence, longest first, then every second step, and so on. `batch_sizes` counts
    the sequences at each step. `sorted_indices` has their places in the batch, or is None if they came in order.

    >>> packed = nn.utils.rnn.pack_sequence([[1, 2, 3], [4, 5]])
    >>> packed.data.tolist(), packed.batch_sizes.tolist()
    ([1, 4, 2, 5, 3], [2, 2, 1])
    """

    _steps: Tensor  # (length, batch, ...) in the order of the batch, with finite padding
    _lengths: Tensor
    _order: Tensor | None

    def __init__(
        self,
        data: ArrayLike,
        batch_sizes: ArrayLike,
        sorted_indices: ArrayLike | None = None,
        unsorted_indices: ArrayLike | None = None,
    ) -> None:
        rows, sizes = as_tensor(data), as_tensor(batch_sizes, INT64)
        problem = (
            "PackedSequence: batch_sizes must be a vector that is positive, never rises, and adds up to the rows of "
            "data; take it from the sequence that the data came from, or use pack_padded_sequence"
        )
        if sizes.ndim != 1 or not sizes.size or not rows.ndim:
            raise ValueError(problem)
        sizes = never_rising(at_least(sizes, 1, problem), problem)
        sizes = sizes + apply(CHECKED_RANGE, sizes.sum() - rows.shape[0], 0, 0, problem)
        self._order = None if sorted_indices is None else as_tensor(sorted_indices, INT64)
        if self._order is None:
            ranks = arange(operator.index(sizes[0]), device=sizes.device)
        else:
            ranks = argsort(self._order).to(sizes.device)
        is_step = ranks < sizes[:, None]
        places = where(is_step, (sizes.cumsum() - sizes)[:, None] + ranks, 0)
        self._lengths = is_step.sum(0)
        self._steps = with_padding(rows[places.to(rows.device)], self._lengths, 0)

    @classmethod
    def _of(cls, steps: Tensor, lengths: Tensor, order: Tensor | None) -> Self:
        packed = object.__new__(cls)
        packed._steps, packed._lengths, packed._order = steps, lengths, order
        return packed

    def _with_steps(self, steps: Tensor) -> Self:
        return self._of(steps, self._lengths, self._order)

    def _longest(self) -> int:
        """A batch is mostly padded to its longest sequence. A compiled program then needs to know only that."""
        if current_trace() is None and not is_known(self._lengths):
            raise ValueError(
                "PackedSequence: under vmap, each example has its own longest sequence; "
                "pass total_length to pad_packed_sequence, and use its result"
            )
        longest = self._lengths.max()
        return self._steps.shape[0] if longest == self._steps.shape[0] else int(longest)

    @property
    def data(self) -> Tensor:
        """All the steps, in shape (sum of the lengths, ...). It is read-only."""
        steps, lengths = self._steps, self._lengths
        if self._order is not None:
            steps, lengths = steps[:, self._order.to(steps.device)], lengths[self._order.to(lengths.device)]
        data = steps[step_mask(lengths, steps).reshape(steps.shape[:2])]
        if current_trace() is None:  # else it stands for a selection that may never be made
            data._role = SNAPSHOT  # a write would not reach the steps
        return data

    @property
    def batch_sizes(self) -> Tensor:
        """How many sequences have a first step, a second step, and so on."""
        times, longest = arange(self._steps.shape[0], device=self._lengths.device), self._longest()
        sizes = (times[:, None] < self._lengths).sum(1)
        return sizes[:longest] if longest < sizes.shape[0] else sizes

    @property
    def sorted_indices(self) -> Tensor | MaybeNone:
        """The place in the batch of the longest sequence, the second longest, and so on."""
        return None if self._order is None else self._order.to(self._steps.device)

    @property
    def unsorted_indices(self) -> Tensor | MaybeNone:
        """The rank of each sequence of the batch, by length."""
        return None if self._order is None else argsort(self.sorted_indices)

    def to(self, target: DTypeLike | None = None, dtype: DTypeLike | None = None, *, device: str | None = None) -> Self:
        """The sequences on another device, or in another dtype."""
        return self._with_steps(self._steps.to(*split_target(target, device, dtype)))

    def _replace(self, **fields: Any) -> Self:
        return type(self)(**{name: getattr(self, name) for name in _FIELDS if name not in fields}, **fields)

    def __iter__(self) -> Iterator[Tensor | MaybeNone]:
        return (getattr(self, name) for name in _FIELDS)

    def __getitem__(self, index: int) -> Tensor | MaybeNone:
        return getattr(self, _FIELDS[index])

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("only recurrent layers take a PackedSequence; call pad_packed_sequence first, or use its .data")

    def __repr__(self) -> str:
        return f"PackedSequence({', '.join(f'{name}={getattr(self, name)!r}' for name in _FIELDS)})"
