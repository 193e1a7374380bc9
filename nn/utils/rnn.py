"""Pads sequences of different lengths to one batch, and packs it so that recurrent layers skip the padding."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from tapegrad.autograd.control.conditional import is_known
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops.creation import arange, full
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.sorting import argsort
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.backends.arrays.dtypes import INEXACT, INT64, DType
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.nn.checks import as_count
from tapegrad.nn.layers.packed import PackedSequence, at_least, never_rising, with_padding

__all__ = [
    "PackedSequence", "pack_padded_sequence", "pack_sequence", "pad_packed_sequence", "pad_sequence",
    "unpack_sequence", "unpad_sequence",
]  # fmt: skip


def _as_sequences(caller: str, sequences: Iterable[ArrayLike]) -> list[Tensor]:
    items = [as_tensor(x) for x in sequences]
    if not items:
        raise ValueError(f"{caller}: got no sequences; pass a list of at least one")
    shapes = [x.shape for x in items]
    for i, shape in enumerate(shapes):
        if not shape or shape[1:] != shapes[0][1:]:
            raise ValueError(
                f"{caller}: sequence {i} has shape {shape} and the first has {shapes[0]}; "
                "pass a list of arrays that differ only in the length of their first axis"
            )
    return items


def _as_batch(caller: str, input: ArrayLike, lengths: ArrayLike, batch_first: bool) -> tuple[Tensor, Tensor]:
    """The steps in shape (length, batch, ...), and a copy of the lengths."""
    x, counts = as_tensor(input), as_tensor(lengths)
    if x.ndim < 2 or counts.shape != (x.shape[0 if batch_first else 1],) or not counts.size:
        axes = "batch, length" if batch_first else "length, batch"
        raise ValueError(
            f"{caller}: the input has shape {x.shape} and the lengths have {counts.shape}; "
            f"with batch_first={batch_first}, make them ({axes}, ...) and (batch,), with a batch of at least 1"
        )
    return x.swapaxes(0, 1) if batch_first else x, counts.detach().astype(INT64)


def _check_padding(caller: str, value: float, dtype: DType) -> None:
    if dtype.kind not in INEXACT and not float(value).is_integer():
        raise ValueError(f"{caller}: {dtype} cannot hold the padding_value {value}; make the sequences floats")


def _places_of_steps(lengths: list[int], pads_left: bool) -> Any:
    """For each time and sequence, which of all the steps comes there, or -1. NumPy is quicker if it can be asked."""
    longest, is_traced = max(lengths), has_unknown(*lengths)
    counts: Any = as_tensor(lengths, INT64) if is_traced else np.array(lengths, INT64)
    times = (arange if is_traced else np.arange)(longest)[:, None] - (longest - counts if pads_left else 0)
    return np.where((times >= 0) & (times < counts), counts.cumsum() - counts + times, -1)


def pad_sequence(
    sequences: Iterable[ArrayLike], batch_first: bool = False, padding_value: float = 0.0, padding_side: str = "right"
) -> Tensor:
    """Stacks arrays of shape (length, ...) to (longest, batch, ...), or to (batch, longest, ...) with `batch_first`.

    >>> nn.utils.rnn.pad_sequence([[1, 2, 3], [4]], batch_first=True).tolist()
    [[1, 2, 3], [4, 0, 0]]
    """
    if padding_side not in ("right", "left"):
        raise ValueError(f"pad_sequence: padding_side is 'right' or 'left', but got {padding_side!r}")
    items = _as_sequences("pad_sequence", sequences)
    lengths = [x.shape[0] for x in items]
    parts = [x for x, length in zip(items, lengths) if length] or items  # an empty list has no dtype of its own
    rows = concatenate(parts)
    _check_padding("pad_sequence", padding_value, rows.dtype)
    # The result picks from all the steps laid end to end, and from one row of padding after them.
    rows = concatenate([rows, full((1, *rows.shape[1:]), padding_value, dtype=rows.dtype, device=rows.device)])
    places = _places_of_steps(lengths, padding_side == "left")
    return rows[places.T if batch_first else places]


def unpad_sequence(padded_sequences: ArrayLike, lengths: ArrayLike, batch_first: bool = False) -> list[Tensor]:
    """Undoes `pad_sequence`: a list of the sequences, each cut to its length."""
    steps, counts = _as_batch("unpad_sequence", padded_sequences, lengths, batch_first)
    return [steps[: int(counts[i]), i].copy() for i in range(steps.shape[1])]


def pack_padded_sequence(
    input: ArrayLike, lengths: ArrayLike, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """A padded batch of shape (length, batch, ...) with its lengths, which must not rise if `enforce_sorted`.

    A recurrent layer that gets the result stops at the end of each sequence, and starts there when it runs backwards.

    >>> packed = nn.utils.rnn.pack_padded_sequence(tg.ones((7, 2, 3)), [4, 6], enforce_sorted=False)
    >>> output, lengths = nn.utils.rnn.pad_packed_sequence(nn.GRU(3, 8)(packed)[0])
    >>> output.shape, lengths.tolist()
    ((6, 2, 8), [4, 6])
    """
    name = "pack_padded_sequence"
    steps, counts = _as_batch(name, input, lengths, batch_first)
    # With a length in its bounds or its message, a compiled check would serve for that length alone.
    counts = at_least(counts, 1, f"{name}: a length is below 1; leave empty sequences out")
    too_long = f"{name}: a length exceeds that of the input; check that batch_first={batch_first} suits it"
    counts = steps.shape[0] - at_least(steps.shape[0] - counts, 0, too_long)
    if enforce_sorted:
        unsorted = f"{name}: the lengths are not sorted from longest to shortest; pass enforce_sorted=False"
        counts = never_rising(counts, unsorted)
    if current_trace() is None and is_known(counts):  # then no layer need run over steps that are all padding
        steps = steps[: int(counts.max())]
    order = None if enforce_sorted else argsort(-counts)
    return PackedSequence._of(with_padding(steps, counts, 0), counts, order)


def pad_packed_sequence(
    sequence: PackedSequence, batch_first: bool = False, padding_value: float = 0.0, total_length: int | None = None
) -> tuple[Tensor, Tensor]:
    """The padded batch and its lengths. The batch is as long as its longest sequence, or as `total_length`."""
    name = "pad_packed_sequence"
    if not isinstance(sequence, PackedSequence):
        raise TypeError(
            f"{name}: expected a PackedSequence, but got a {type(sequence).__name__}; "
            "pass the first result of a layer that was given one"
        )
    steps, lengths = sequence._steps, sequence._lengths
    _check_padding(name, padding_value, steps.dtype)
    length = sequence._longest() if total_length is None else as_count(name, "total_length", total_length)
    if length < steps.shape[0]:
        too_short = f"{name}: total_length is below the length of a sequence; raise it, or leave it out"
        steps, lengths = steps[:length], length - at_least(length - lengths, 0, too_short)
    elif length > steps.shape[0]:
        more = full((length - steps.shape[0], *steps.shape[1:]), 0, dtype=steps.dtype, device=steps.device)
        steps = concatenate([steps, more])
    padded = with_padding(steps, lengths, padding_value)
    return padded.swapaxes(0, 1) if batch_first else padded, lengths.copy()


def pack_sequence(sequences: Iterable[ArrayLike], enforce_sorted: bool = True) -> PackedSequence:
    """Packs a list of arrays of shape (length, ...). If `enforce_sorted`, the lengths must not rise."""
    items = _as_sequences("pack_sequence", sequences)
    return pack_padded_sequence(pad_sequence(items), [x.shape[0] for x in items], enforce_sorted=enforce_sorted)


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    """Undoes `pack_sequence`: a list of the sequences."""
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
