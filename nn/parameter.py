"""`Parameter`: the kind of tensor that modules list and optimizers train."""

from __future__ import annotations

from typing import Any, SupportsIndex

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.creation import new_shape, zeros
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.roles import STATE
from tapegrad.autograd.recording.views import root
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.dtypes import INEXACT, as_dtype


class Parameter(Tensor):
    """A tensor that a module lists among its `parameters()`. It is a copy of `data`, and needs gradients.

    >>> nn.Parameter([1.0, 2.0])
    Parameter([1., 2.], requires_grad=True)
    """

    __slots__ = ()
    _first_role = STATE

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = True,
        *,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        name: str | None = None,
        copy: bool = True,
    ) -> None:
        values = data.detach() if isinstance(data, Tensor) else data
        super().__init__(values, requires_grad=requires_grad, dtype=dtype, device=device, name=name, copy=copy)


def as_state(value: Any) -> Tensor:
    """`value` as a tensor that a module or an optimizer changes in place."""
    tensor = as_tensor(value)
    root(tensor)._role = STATE
    return tensor


def new_parameter(
    layer: str, shape: tuple[SupportsIndex, ...], dtype: DTypeLike | None, device: str | None
) -> Parameter:
    """A parameter full of zeros, in float32 unless `dtype` or the default says otherwise. Errors name the `layer`."""
    shape, dtype = new_shape(layer, (shape,)), DEFAULT.of_layers if dtype is None else as_dtype(dtype)
    if dtype.kind not in INEXACT:
        raise TypeError(f"{layer}: parameters cannot be {dtype}; use float32, float64 or a complex dtype")
    return Parameter(zeros(shape, dtype=dtype, device=device), device=device, copy=False)
