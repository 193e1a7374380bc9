"""Where a backward pass gets its first gradient, and where it leaves the others for `.grad` to find."""

from __future__ import annotations

from typing import Any

from numpy import float64, ndarray

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.several import Gradients
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.operands import as_tensor, check_stays_complex
from tapegrad.backends.arrays.batches import Batched
from tapegrad.backends.arrays.dtypes import NUMPY_TYPES, Array
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.arrays.threads import grad_lock


def as_gradient(caller: str, value: Any, tensor: Tensor, allow_number: bool = False) -> Tensor:
    """`value` with the shape and dtype of a gradient of `tensor`."""
    gradient = as_tensor(value).to(tensor.device)
    if gradient.shape != tensor.shape and (gradient.shape or not (allow_number or tensor._data.size == 1)):
        raise ValueError(
            f"{caller}: the tensor has shape {tensor.shape} but the gradient has shape {gradient.shape}; "
            "reshape the gradient to match"
        )
    check_stays_complex(caller, gradient.dtype, tensor.dtype)
    gradient = apply(OPS["astype"], gradient, tensor.dtype)
    return gradient if gradient.shape == tensor.shape else apply(OPS["broadcast_to"], gradient, tensor.shape)


def seed_for(caller: str, output: Tensor, gradient: Any, records: bool) -> tuple[Entry, Array]:
    """Where a backward pass starts, and with what. That is a tensor if the pass `records`, and else an array."""
    output = output._live()
    entry, data = output._entry, output._data
    if entry is None:
        raise RuntimeError(
            f"{caller}: nothing was recorded for this tensor; give its inputs requires_grad=True, "
            "and compute it outside no_grad"
        )
    if isinstance(gradient, Tensor) and not records:
        seed = gradient._live()._data
        if seed.shape == data.shape and seed.dtype is data.dtype and type(seed) is type(data) in NUMPY_TYPES:
            return entry, seed
    if gradient is not None:
        seed = as_gradient(caller, gradient, output)
        return entry, seed if records else seed._data
    if data.size != 1:
        raise ValueError(
            f"{caller}: expected a scalar, but the tensor has shape {output.shape}; "
            "reduce it with .sum() or .mean(), or pass a gradient of that shape"
        )
    if data.dtype.kind == "c":
        raise TypeError(
            f"{caller}: expected a real number, but the tensor is {data.dtype}; take its .real or abs(), "
            "or pass a gradient for it"
        )
    seed = namespace_of(data).full(data.shape, 1, data.dtype)
    return entry, wrap(seed) if records else seed


def is_one_gradient(gradient: Any) -> bool:
    """Whether it is a single array, and not a batch under `vmap` or the gradients of an op's several results."""
    data = gradient._data if isinstance(gradient, Tensor) else gradient
    return type(data) not in (Batched, Gradients)


def keep_gradient(entry: Entry, gradient: Array) -> None:
    """Sets the `.grad` of an intermediate result. A scalar's is kept on its entry, so that pictures can show it."""
    if type(gradient) is float64 or (not entry.shape and is_one_gradient(gradient)):
        entry.grad = gradient
    elif entry.tensor and (tensor := entry.tensor()) is not None and tensor._entry is entry:
        if type(gradient) is ndarray:
            tensor._grad = gradient
        elif is_one_gradient(gradient):
            tensor._grad = gradient.copy() if isinstance(gradient, Tensor) else gradient


def add_to_leaf(leaf: Entry, gradient: Array) -> None:
    """Adds to the `.grad` of a tensor that the user made."""
    records = isinstance(gradient, Tensor)
    tensor = leaf.tensor() if leaf.tensor else None
    if type(gradient) not in NUMPY_TYPES and not is_one_gradient(gradient):
        if tensor is None:  # it was the variable of a `tg.grad` that has ended
            return
        raise RuntimeError("backward: inside vmap, .grad would need a value for each example; use tg.grad there")
    if not leaf.shape:
        leaf.grad = gradient._data if records else gradient
    if tensor is None or (tensor._entry is not leaf and not _is_same_leaf(tensor._entry, leaf)):
        return
    while True:
        earlier, total = tensor._grad, gradient
        if earlier is not None:
            total = gradient + (earlier._live()._data if isinstance(earlier, Tensor) and not records else earlier)
        total = total.copy() if records else total
        with grad_lock:
            if tensor._grad is earlier:  # or another thread has added its own meanwhile, and the sum is done again
                tensor._grad = total
                return


def _is_same_leaf(now: Entry | None, then: Entry) -> bool:
    """A parameter that was frozen and thawed since the forward pass has a new entry, but is still owed its gradient."""
    return now is not None and now.op is then.op is None and (now.shape, now.dtype) == (then.shape, then.dtype)
