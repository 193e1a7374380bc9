"""Writes the result of an op over one of its operands, for `x += y` and for NumPy's `out=`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.op import OPS
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.roles import is_scalar


def in_place(compute: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    """An operator such as `+=`, made from `add`. It changes the tensor itself, unless that is a scalar."""

    def update(self: Tensor, other: ArrayLike) -> Tensor:
        tensor = self._live()
        if is_scalar(tensor):
            return compute(tensor, other)
        tensor._check_writable()
        overwrite(compute.__name__, tensor, as_tensor(compute(tensor, other)))
        return self

    return update


def overwrite(name: str, tensor: Tensor, new: Tensor) -> None:
    """Writes an op's result over a tensor, which keeps its shape and dtype."""
    if new.shape != tensor.shape:
        raise ValueError(
            f"{name}: the result has shape {new.shape}, which does not fit in place of shape {tensor.shape}; "
            "assign a new tensor instead (x = x + y)"
        )
    if new.dtype != tensor.dtype:
        if "biufc".index(new.dtype.kind.replace("u", "i")) > "biufc".index(tensor.dtype.kind):
            raise TypeError(
                f"{name}: the result is {new.dtype}, which does not fit in place of {tensor.dtype}; "
                "assign a new tensor instead (x = x + y), or start from that dtype"
            )
        new = apply(OPS["astype"], new, tensor.dtype)
    tensor._write(new)
