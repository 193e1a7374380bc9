"""PyTorch's ways to make a tensor, to convert it, and to ask what it is."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsFloat, Unpack

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, DTypeLike, DTypeOptions, ShapeLike
from tapegrad.autograd.ops import creation
from tapegrad.autograd.ops.complex_parts import from_parts
from tapegrad.autograd.ops.joining import stack
from tapegrad.backends.arrays.dtypes import as_dtype


def from_numpy(ndarray: np.ndarray) -> Tensor:
    """A tensor with the array's values and dtype. Unlike PyTorch's, it does not share the array's memory."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy: expected a NumPy array, but got a {type(ndarray).__name__}; use tg.tensor")
    return Tensor(ndarray)


def as_tensor(data: ArrayLike, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """`data` itself if it is a tensor of that dtype on that device, and else a new tensor."""
    x = data if isinstance(data, Tensor) else Tensor(data, dtype=dtype, device=device)
    return x.to(device, dtype)


class Maker:
    """`FloatTensor` or the like. It makes a tensor from data, or from the lengths of its axes."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.dtype = as_dtype(dtype)  # with this attribute, NumPy takes it for a dtype

    def __call__(self, *data: ArrayLike, device: str | None = None) -> Tensor:
        lengths: Any = data
        if all(isinstance(x, (int, np.integer)) for x in data):
            return creation.zeros(lengths or 0, dtype=self.dtype, device=device)
        if len(data) > 1:
            raise TypeError(f"a new tensor takes one list or array, or its lengths, but got {len(data)} arguments")
        return as_tensor(data[0], self.dtype, device)


def cast_to(dtype: DTypeLike) -> Callable[[Tensor], Tensor]:
    """A method such as `x.float()`."""

    def cast(x: Tensor) -> Tensor:
        return x if x.dtype == dtype else x.astype(dtype)

    cast.__doc__ = f"The tensor as {as_dtype(dtype)}. It is the tensor itself if it has that dtype."
    return cast


def with_type(x: Tensor, dtype: DTypeLike | Maker) -> Tensor:
    """The tensor in a dtype, or in that of a function such as `FloatTensor`."""
    return x.to(dtype=as_dtype(dtype))


def type_as(x: Tensor, other: Tensor) -> Tensor:
    """The tensor in the dtype of another, and on its device."""
    return x.to(other.device, other.dtype)


def cpu(x: Tensor) -> Tensor:
    """`x.to("cpu")`."""
    return x.to("cpu")


def cuda(x: Tensor, device: str | int | None = None, non_blocking: bool = False) -> Tensor:
    """`x.to("cuda")`."""
    return x.to(device if isinstance(device, str) else f"cuda:{device or 0}")


def pin_memory(x: Tensor) -> Tensor:
    """The tensor itself. In PyTorch, this only makes a later copy to the GPU quicker."""
    return x


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """It does nothing, since there is no choice of algorithms to make."""


def set_float32_matmul_precision(precision: str) -> None:
    """It does nothing. In PyTorch, this only allows a GPU to round more."""


def is_cuda(x: Tensor) -> bool:
    """Whether the tensor is on the GPU."""
    return x.device == "cuda"


def is_tensor(obj: object) -> bool:
    """Whether it is a tensor."""
    return isinstance(obj, Tensor)


def is_floating_point(x: Tensor) -> bool:
    """Whether the tensor holds real floats."""
    return x.dtype.kind == "f"


def is_complex(x: Tensor) -> bool:
    """Whether the tensor holds complex numbers."""
    return x.dtype.kind == "c"


def element_size(x: Tensor) -> int:
    """The bytes that one element takes."""
    return x.dtype.itemsize


class Step(NamedTuple):
    """The op that computed a tensor."""

    op: str


def grad_fn(x: Tensor) -> Step | None:
    """The op that computed the tensor, if that was recorded. `tg.draw` shows them all."""
    entry = x._live()._entry
    return Step(entry.op.name) if entry and entry.op else None


def retain_grad(x: Tensor) -> None:
    """It does nothing, since every tensor that you hold gets its `.grad`."""


def detach_(x: Tensor) -> Tensor:
    """Takes the tensor itself off the tape, and returns it."""
    x._live()._attach(None)
    return x


def _beside(x: Tensor, options: DTypeOptions) -> Any:
    return {"dtype": x.dtype, "device": x.device} | {key: value for key, value in options.items() if value is not None}


def new(x: Tensor, *data: ArrayLike) -> Tensor:
    """A tensor in the dtype of `x` and on its device, from data or from the lengths of its axes."""
    return Maker(x.dtype)(*data, device=x.device)


def new_zeros(x: Tensor, *size: ShapeLike, **options: Unpack[DTypeOptions]) -> Tensor:
    """Zeros in the dtype of `x`, and on its device."""
    return creation.zeros(*size, **_beside(x, options))


def new_ones(x: Tensor, *size: ShapeLike, **options: Unpack[DTypeOptions]) -> Tensor:
    """Ones in the dtype of `x`, and on its device."""
    return creation.ones(*size, **_beside(x, options))


def new_full(x: Tensor, size: ShapeLike, fill_value: ArrayLike, **options: Unpack[DTypeOptions]) -> Tensor:
    """`full`, in the dtype of `x` and on its device."""
    return creation.full(size, fill_value, **_beside(x, options))


def new_tensor(x: Tensor, data: ArrayLike, **options: Unpack[DTypeOptions]) -> Tensor:
    """A copy of `data`, in the dtype of `x` and on its device."""
    return Tensor(data.detach() if isinstance(data, Tensor) else data, **_beside(x, options))


def full(size: ShapeLike, fill_value: ArrayLike, **options: Unpack[DTypeOptions]) -> Tensor:
    """A tensor filled with one value."""
    return creation.full(size, fill_value, **options)


def arange(
    start: SupportsFloat = 0, end: SupportsFloat | None = None, step: SupportsFloat = 1, **options: Unpack[DTypeOptions]
) -> Tensor:
    """Evenly spaced values short of `end`."""
    return creation.arange(*((0, start) if end is None else (start, end)), step, **options)


def view_as_real(x: Tensor) -> Tensor:
    """The real and imaginary parts along a new last axis. Unlike PyTorch's, it is a copy."""
    return stack([x.real, x.imag], -1)


def view_as_complex(x: Tensor) -> Tensor:
    """The inverse of `view_as_real`."""
    if x.shape[-1:] != (2,):
        raise ValueError(f"view_as_complex: the last axis must hold the two parts, but the shape is {x.shape}")
    return from_parts(x[..., 0], x[..., 1])


def polar(abs: Tensor, angle: Tensor) -> Tensor:
    """The complex numbers of these sizes and angles."""
    return from_parts(abs * angle.cos(), abs * angle.sin())
