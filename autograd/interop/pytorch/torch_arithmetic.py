"""PyTorch's arithmetic, where it has other names or arguments than NumPy's."""

from __future__ import annotations

from typing import Literal

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.ops import arithmetic
from tapegrad.autograd.ops.elementary import clip, sqrt
from tapegrad.autograd.ops.products import matmul
from tapegrad.autograd.ops.settings import one_of
from tapegrad.autograd.recording.operands import as_tensor


def add(x: ArrayLike, other: ArrayLike, *, alpha: float = 1) -> Tensor:
    """x + alpha * other."""
    return arithmetic.add(x, _scaled(other, alpha))


def sub(x: ArrayLike, other: ArrayLike, *, alpha: float = 1) -> Tensor:
    """x - alpha * other."""
    return arithmetic.subtract(x, _scaled(other, alpha))


def _scaled(x: ArrayLike, factor: float) -> ArrayLike:
    return (
        x
        if type(factor) is int and factor == 1
        else x * factor
        if isinstance(x, (int, float))
        else as_tensor(x) * factor
    )


def div(x: ArrayLike, other: ArrayLike, *, rounding_mode: Literal["floor", "trunc"] | None = None) -> Tensor:
    """x / other, which may be rounded down or towards 0."""
    if one_of("div", "rounding_mode", rounding_mode, (None, "floor", "trunc")) is None:
        return arithmetic.divide(x, other)
    x = as_tensor(x)
    return (x if rounding_mode == "floor" else x - x.fmod(other)) // other


def addcmul(x: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, *, value: float = 1) -> Tensor:
    """x + value * tensor1 * tensor2."""
    return add(x, arithmetic.multiply(tensor1, tensor2), alpha=value)


def addcdiv(x: ArrayLike, tensor1: ArrayLike, tensor2: ArrayLike, *, value: float = 1) -> Tensor:
    """x + value * tensor1 / tensor2."""
    return add(x, arithmetic.divide(tensor1, tensor2), alpha=value)


def lerp(x: ArrayLike, end: ArrayLike, weight: ArrayLike) -> Tensor:
    """x + weight * (end - x)."""
    return arithmetic.subtract(end, x) * weight + x


def rsqrt(x: ArrayLike) -> Tensor:
    """1 / sqrt(x)."""
    return 1 / sqrt(x)


def clamp(x: ArrayLike, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tensor:
    """`clip`: x, raised to `min` and lowered to `max`."""
    return clip(x, min, max)


def clamp_min(x: ArrayLike, min: ArrayLike) -> Tensor:
    """x, raised to `min`."""
    return clip(x, min)


def clamp_max(x: ArrayLike, max: ArrayLike) -> Tensor:
    """x, lowered to `max`."""
    return clip(x, None, max)


def _product(caller: str, a: ArrayLike, b: ArrayLike, ndims: tuple[int, int]) -> Tensor:
    a, b = as_tensor(a), as_tensor(b)
    if (a.ndim, b.ndim) != ndims or a.shape[:-2] != b.shape[:-2]:
        raise ValueError(
            f"{caller}: expected {ndims[0]} and {ndims[1]} axes, which do not broadcast, "
            f"but got shapes {a.shape} and {b.shape}; for other shapes use a @ b"
        )
    return matmul(a, b)


def mm(x: ArrayLike, mat2: ArrayLike) -> Tensor:
    """The product of two matrices."""
    return _product("mm", x, mat2, (2, 2))


def bmm(x: ArrayLike, mat2: ArrayLike) -> Tensor:
    """The products of two stacks of matrices."""
    return _product("bmm", x, mat2, (3, 3))


def mv(x: ArrayLike, vec: ArrayLike) -> Tensor:
    """The product of a matrix and a vector."""
    return _product("mv", x, vec, (2, 1))


def addmm(x: ArrayLike, mat1: ArrayLike, mat2: ArrayLike, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * x + alpha * mat1 @ mat2. With `beta=0`, x is not read."""
    product = _product("addmm", mat1, mat2, (2, 2))
    return add(_scaled(x, beta) if beta else 0, product, alpha=alpha)


def baddbmm(x: ArrayLike, batch1: ArrayLike, batch2: ArrayLike, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`addmm`, for stacks of matrices."""
    product = _product("baddbmm", batch1, batch2, (3, 3))
    return add(_scaled(x, beta) if beta else 0, product, alpha=alpha)
