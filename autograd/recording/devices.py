"""Which device an op runs on, and tensors' passage between devices.

A tensor stays where it was put. One that was made from plain data on the user's behalf *roams*: it
goes to the device of whatever it is combined with, as the plain data would have.
"""

from __future__ import annotations

from typing import Any

from tapegrad.autograd.core.op import Op
from tapegrad.autograd.core.size import Size
from tapegrad.autograd.core.tensor import wrap
from tapegrad.autograd.recording.operands import as_tensor, is_number, namespace
from tapegrad.autograd.recording.originals import converted_from
from tapegrad.backends.arrays.batches import Batched, batched
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY


def _transfer(xp: Namespace, x: Array, source: str, target: str) -> Array:
    there = namespace(target)
    return (batched(there) if type(x) is Batched else there).asarray(x)  # a backward pass may come after its `vmap`


TRANSFER: Op = Op("to", _transfer, [lambda xp, g, out, x, source, target: xp.run(TRANSFER, g, target, source)])
TRANSFER.for_complex = True


def settle(op: Op, arguments: tuple[Any, ...]) -> tuple[Any, tuple[Any, ...], bool]:
    """The namespace for an op, its arguments with all arrays there, and whether its result roams."""
    tensors = {i: as_tensor(x) for i, x in enumerate(arguments[: op.arity]) if not is_number(x) and type(x) is not Size}
    fixed = {x.device: i for i, x in tensors.items() if not x._is_roaming()}
    if len(fixed) > 1:
        (first, i), (second, j) = fixed.items()
        raise RuntimeError(
            f"{op.name}: operand {i} is on {first} but operand {j} is on {second}; "
            f"move one with .to({first!r}) or .to({second!r})"
        )
    xp = namespace(next(iter(fixed or [x.device for x in tensors.values() if x.device != NUMPY.device]), None))
    moved = {
        i: x if x.device == xp.device else converted_from(x, wrap(xp.asarray(x._live()._data)))
        for i, x in tensors.items()
    }
    return xp, tuple([moved.get(i, x) for i, x in enumerate(arguments)]), not fixed
