"""What the transforms of forward mode share: one call of a function, with a sweep that goes along."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import RECORDING, attaching, current_context, current_trace, is_grad_enabled
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.forward.follower import Follower
from tapegrad.autograd.forward.sweep import Sweep
from tapegrad.autograd.forward.transposing import Tangent, split
from tapegrad.autograd.ops.casting import as_float_tensor
from tapegrad.autograd.ops.indexing import GETITEM
from tapegrad.autograd.ops.shapes import RESHAPE, TRANSPOSE
from tapegrad.autograd.recording.batching import JOIN
from tapegrad.autograd.recording.joint import expecting_no_nan
from tapegrad.autograd.recording.masks import Partial
from tapegrad.autograd.recording.operands import namespace
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.transforms.checkpoint import is_checkpointed
from tapegrad.autograd.transforms.recorded_call import Recording
from tapegrad.backends.arrays.batches import Level, batched, new_level
from tapegrad.backends.arrays.dtypes import complex_dtype, is_complex

Start = Callable[[Recording], tuple[Sweep, list[Any]]]
"""From a call that has its variables, a sweep and what that starts with at each of them."""


class ForwardCall(Recording):
    """Afterwards, `found` has what the sweep has carried to each output."""

    def __init__(self, start: Start, *call: Any) -> None:
        self._start, self._context, self._may_record = start, current_context(), is_grad_enabled()
        self._keeps_up = self._context.trace is None and not is_checkpointed()
        self._follower: Follower | None = None
        super().__init__(*call)
        self.is_connected = self.sweep.records = self.is_connected or self.sweep.records
        if self._follower is None:
            self.found = swept(self, self.sweep, self._seeds)
        else:
            self.found = self._follower.finish([y._entry for y in self.outputs])

    def _while_running(self) -> contextlib.AbstractContextManager[None]:
        with Setting(RECORDING, self._may_record):
            self.sweep, self._seeds = self._start(self)
        self.sweep.records |= not all(x.is_leaf for x in self.inputs)
        is_for_backward = self.sweep.records and self._context.follower is None  # which needs the whole tape
        if is_for_backward or not (self._keeps_up and self.inputs):
            return super()._while_running()
        self._follower = Follower(
            self.sweep, _known(self, self.sweep, self._seeds), self.start, self._context, self._may_record
        )
        return attaching(follower=self._follower)


def _known(run: Recording, sweep: Sweep, seeds: Sequence[Any]) -> dict[Any, Any]:
    return {x._entry: sweep.adapted(seed) for x, seed in zip(run.inputs, seeds)}


def swept(run: Recording, sweep: Sweep, seeds: Sequence[Any]) -> list[Any]:
    """What a sweep carries to each output of a call whose tape is whole."""
    return sweep.run([y._live()._entry for y in run.outputs], _known(run, sweep, seeds), run.start)


def as_result(tangent: Tangent, output: Tensor) -> Tensor:
    """A tensor of its own for the tangent of an output."""
    value = split(tangent)[0]
    if value is None:
        return as_float_tensor(output._off_tape().zero_())
    if (trace := current_trace()) and trace.care.is_lacking:
        value = expecting_no_nan(value)
    return (value if isinstance(value, Tensor) else wrap(value)).copy()


def level_of_directions(caller: str, inputs: Sequence[Tensor]) -> Level:
    """A mapping with an example for each element of the inputs."""
    if any(map(is_complex, inputs)):
        raise TypeError(f"{caller}: expected real arguments, but got a complex one; pass its .real and .imag apart")
    return new_level(_starts(inputs)[-1])


def every_direction(inputs: Sequence[Tensor], level: Level) -> list[Partial]:
    """A batch of tangents for the inputs, with an example for each of their elements, in which just that one moves."""
    seeds = []
    for x, start in zip(inputs, _starts(inputs)):
        xp = batched(namespace(x.device))
        moves = xp.split(xp.arange(level.size), level) == xp.reshape(xp.arange(x._data.size) + start, x.shape)
        seeds.append(Partial(xp.astype(moves, x.dtype), moves))
    return seeds


def columns(tangent: Tangent, output: Tensor, inputs: Sequence[Tensor], level: Level) -> list[Tensor]:
    """An output's Jacobian by each input, from its tangents in `every_direction`."""
    stacked = apply(JOIN, as_result(tangent, output), level)
    stacked = apply(TRANSPOSE, stacked, (*range(1, stacked.ndim), 0))
    blocks = []
    for x, start in zip(inputs, _starts(inputs)):
        block = stacked if len(inputs) == 1 else apply(GETITEM, stacked, (..., slice(start, start + x._data.size)))
        dtype = complex_dtype(x.dtype) if is_complex(output) else x.dtype
        blocks.append(apply(RESHAPE, block, output.shape + x.shape).to(x.device, dtype))
    return blocks


def _starts(inputs: Sequence[Tensor]) -> list[int]:
    return list(itertools.accumulate((x._data.size for x in inputs), initial=0))
