"""Functions that make tensors. All take `dtype`, `requires_grad`, `device` and `name`, as `Tensor` does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, SupportsFloat, Unpack

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, DTypeLike, DTypeOptions, LikeOptions, Options, ShapeLike, ShapeOptions
from tapegrad.autograd.ops.publish import FUNCTIONS, function
from tapegrad.autograd.ops.settings import as_shape
from tapegrad.autograd.ops.shapes import BROADCAST_TO
from tapegrad.autograd.recording.operands import Proxy, as_tensor, from_python, in_default_precision, namespace
from tapegrad.autograd.recording.roles import is_scalar, made
from tapegrad.backends.arrays.default_dtype import DEFAULT
from tapegrad.backends.arrays.dtypes import Array, DType, Shape, as_dtype
from tapegrad.backends.compiler.ir.lengths import has_unknown

MAKERS = {"arange", "array", "asanyarray", "asarray", "empty", "eye", "full", "identity", "ones", "tri", "zeros"}
"""NumPy's functions that give a tensor if they are given one as `like=`."""


def create(
    make: Callable[[Any, DType], Array],
    dtype: DTypeLike | None = None,
    *,
    requires_grad: bool = False,
    device: str | None = None,
    name: str | None = None,
) -> Tensor:
    """A leaf with the values `make(xp, dtype)`."""
    tensor = made(wrap(make(namespace(device), DEFAULT.of_tensors if dtype is None else as_dtype(dtype))))
    tensor.name = name
    return tensor.requires_grad_() if requires_grad else tensor


def new_shape(caller: str, lengths: tuple[Any, ...]) -> Shape:
    """The shape of a new tensor, given as `f(2, 3)` or as `f((2, 3))`."""
    shape = as_shape(caller, lengths)
    if any(n < 0 for n in shape):
        raise ValueError(f"{caller}: lengths cannot be negative, but got {shape}")
    return shape


def shape_and_options(
    caller: str, lengths: tuple[Any, ...], dtype: DTypeLike | None, options: ShapeOptions
) -> tuple[Shape, DTypeOptions]:
    """Sorts out the arguments of `f(2, 3)`, `f((2, 3))`, `f((2, 3), dtype)`, `f(shape=...)` or `f(size=...)`."""
    rest: Any = options
    if options and not lengths:
        lengths = (rest.pop("shape") if "shape" in rest else rest.pop("size", ()),)
    if len(lengths) == 2 and isinstance(lengths[1], (str, type, np.dtype)):
        dtype, lengths = lengths[1], lengths[:1]
    rest["dtype"] = dtype
    return new_shape(caller, lengths), rest


def counted(n: int) -> Any:
    """`np.arange(n)`, or a tensor if `jit` is given that length when the program runs."""
    return wrap(namespace().arange(n))._off_tape() if has_unknown(n) else np.arange(n)


def tensor(data: ArrayLike, *, copy: bool = True, **options: Unpack[DTypeOptions]) -> Tensor:
    """The same as `Tensor(data, ...)`."""
    return Tensor(data, copy=copy, **options)


@function
def asarray(data: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    """`data` as a tensor. Gradients flow to any tensors in it. A tensor is returned as it is, unless it is a scalar.

    >>> x = Tensor(3.0, requires_grad=True)
    >>> tg.asarray([[x, 0], [0, 2 * x]]).sum().backward()
    >>> x.grad
    Tensor(3.)
    """
    converted = from_python(data) if dtype is None else as_tensor(data)
    converted = converted.to(converted.device, dtype)
    return made(converted.copy()) if is_scalar(converted._live()) else converted


@function
def array(data: ArrayLike, dtype: DTypeLike | None = None, *, copy: bool | None = True, ndmin: int = 0) -> Tensor:
    """Like `asarray`, but a new tensor unless `copy` is off, with at least `ndmin` axes."""
    x = asarray(data, dtype)
    x = x.reshape((1,) * (ndmin - x.ndim) + x.shape) if x.ndim < ndmin else x
    return x.copy() if copy else x


asanyarray = FUNCTIONS["asanyarray"] = asarray


@function
def full(shape: ShapeLike, fill_value: ArrayLike, dtype: DTypeLike | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor filled with one value, whose dtype it takes by default. A tensor as the value gets its gradient."""
    shape = new_shape("full", (shape,))
    value = (from_python(fill_value) if dtype is None else as_tensor(fill_value)).to(options.get("device"), dtype)
    filled = apply(BROADCAST_TO, value, shape)
    return made(filled) if filled.requires_grad else Tensor(filled, dtype=dtype, **options)


@function
def zeros(*lengths: ShapeLike | DTypeLike, dtype: DTypeLike | None = None, **options: Unpack[ShapeOptions]) -> Tensor:
    """A tensor of zeros.

    >>> tg.zeros(2, 3).shape == tg.zeros((2, 3)).shape == (2, 3)
    True
    """
    shape, rest = shape_and_options("zeros", lengths, dtype, options)
    return create(lambda xp, dtype: xp.full(shape, 0, dtype), **rest)


@function
def ones(*lengths: ShapeLike | DTypeLike, dtype: DTypeLike | None = None, **options: Unpack[ShapeOptions]) -> Tensor:
    """A tensor of ones."""
    shape, rest = shape_and_options("ones", lengths, dtype, options)
    return create(lambda xp, dtype: xp.full(shape, 1, dtype), **rest)


@function
def empty(*lengths: ShapeLike | DTypeLike, dtype: DTypeLike | None = None, **options: Unpack[ShapeOptions]) -> Tensor:
    """A tensor to be filled in. It starts as zeros, so that runs repeat."""
    return zeros(*lengths, dtype=dtype, **options)


def like(x: ArrayLike, dtype: DTypeLike | None, options: LikeOptions) -> tuple[Shape, DTypeOptions]:
    """A shape and options, which default to the shape, dtype and device of `x`."""
    x = as_tensor(x)
    given: Any = {key: value for key, value in options.items() if value is not None}
    shape = as_shape("shape", (given.pop("shape", x.shape),))
    return shape, {"dtype": x.dtype if dtype is None else dtype, "device": x.device} | given


@function
def full_like(
    x: ArrayLike, fill_value: ArrayLike, dtype: DTypeLike | None = None, **options: Unpack[LikeOptions]
) -> Tensor:
    """`full`, with the shape and dtype of `x`."""
    shape, rest = like(x, dtype, options)
    return full(shape, fill_value, **rest)


@function
def zeros_like(x: ArrayLike, dtype: DTypeLike | None = None, **options: Unpack[LikeOptions]) -> Tensor:
    """Zeros with the shape and dtype of `x`."""
    shape, rest = like(x, dtype, options)
    return zeros(shape, **rest)


@function
def ones_like(x: ArrayLike, dtype: DTypeLike | None = None, **options: Unpack[LikeOptions]) -> Tensor:
    """Ones with the shape and dtype of `x`."""
    shape, rest = like(x, dtype, options)
    return ones(shape, **rest)


@function
def empty_like(x: ArrayLike, dtype: DTypeLike | None = None, **options: Unpack[LikeOptions]) -> Tensor:
    """`empty`, with the shape and dtype of `x`."""
    return zeros_like(x, dtype, **options)


@function
def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix of `N` rows and `M` columns with ones on its diagonal, or `k` places above it."""
    dtype = DEFAULT.of_tensors if dtype is None else dtype
    if has_unknown(N, M):
        is_on = counted(N)[:, None] + k == counted(N if M is None else M)
        return Tensor(is_on, dtype=dtype, **options)
    return Tensor(np.eye(N, M, k), dtype=dtype, **options)


@function
def identity(n: int, dtype: DTypeLike | None = None, **options: Unpack[Options]) -> Tensor:
    """The identity matrix of `n` rows."""
    return eye(n, dtype=dtype, **options)


@function
def arange(*bounds: SupportsFloat, **options: Unpack[DTypeOptions]) -> Tensor:
    """`arange(stop)`, `arange(start, stop)` or `arange(start, stop, step)`: evenly spaced values short of `stop`."""
    numbers: Any = bounds
    if has_unknown(*numbers) and all(isinstance(x, int) for x in numbers):
        start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
        return Tensor(counted(max(-((start - stop) // step), 0)) * step + start, **options)
    values = np.arange(*numbers)
    if options.get("dtype") is None and values.dtype.kind == "f":
        options["dtype"] = in_default_precision(values.dtype)
    return Tensor(values, **options)


@function
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, which may be tensors.

    >>> tg.linspace(0, 1, 5)
    Tensor([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    ends: list[Any] = [as_tensor(x) if isinstance(x, (list, tuple)) else x for x in (start, stop)]
    first, last = ends
    if not isinstance(first, (Tensor, Proxy)) and not isinstance(last, (Tensor, Proxy)):
        values = np.linspace(first, last, num, endpoint, dtype=dtype)
        follows_default = dtype is None and values.ndim == 1
        return Tensor(values, dtype=in_default_precision(values.dtype) if follows_default else None, **options)
    kind = (as_tensor(first) * 1.0 + last if isinstance(first, Tensor) else first + as_tensor(last) * 1.0).detach()
    column = (num, *[1] * kind.ndim)
    if dtype is not None and as_dtype(dtype).kind in "iu":
        # NumPy's formula, in float64: a point that should be whole must not come out just below and be rounded down.
        steps, gaps = as_tensor(np.arange(num, dtype=np.float64).reshape(column)), max(num - endpoint, 1)
        first, last = (x * as_tensor(np.ones(kind.shape)) for x in ends)
        points = ((steps * ((last - first) / gaps) + first) * (steps < gaps) + last * (steps == gaps)) // 1
    else:
        fractions = as_tensor(np.linspace(0, 1, num, endpoint).reshape(column), kind.dtype)
        points = first * (1 - fractions) + last * fractions
    points = asarray(points, dtype)
    return points if points.requires_grad else Tensor(points, **options)


@function
def logspace(start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, base: ArrayLike = 10.0) -> Tensor:
    """`base` to the powers in `linspace(start, stop, num, endpoint)`."""
    return base ** linspace(start, stop, num, endpoint)
