# This file is written by tools/write_stubs.py.
# ruff: noqa: E501

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Self, SupportsIndex

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import ArrayLike, Axis, DTypeLike, Index, PythonNumber, ShapeLike
from tapegrad.autograd.recording.hooks import Handle

class Signatures:
    def __add__(self, b: ArrayLike, /) -> Tensor:
        """The sum a + b, element by element."""
    def __radd__(self, other: ArrayLike, /) -> Tensor: ...
    def __iadd__(self, other: ArrayLike, /) -> Self: ...
    def __sub__(self, b: ArrayLike, /) -> Tensor:
        """The difference a - b, element by element."""
    def __rsub__(self, other: ArrayLike, /) -> Tensor: ...
    def __isub__(self, other: ArrayLike, /) -> Self: ...
    def __mul__(self, b: ArrayLike, /) -> Tensor:
        """The product a * b, element by element."""
    def __rmul__(self, other: ArrayLike, /) -> Tensor: ...
    def __imul__(self, other: ArrayLike, /) -> Self: ...
    def __truediv__(self, b: ArrayLike, /) -> Tensor:
        """The quotient a / b, element by element."""
    def __rtruediv__(self, other: ArrayLike, /) -> Tensor: ...
    def __itruediv__(self, other: ArrayLike, /) -> Self: ...
    def __floordiv__(self, b: ArrayLike, /) -> Tensor:
        """a // b: the quotient, rounded down."""
    def __rfloordiv__(self, other: ArrayLike, /) -> Tensor: ...
    def __ifloordiv__(self, other: ArrayLike, /) -> Self: ...
    def __mod__(self, b: ArrayLike, /) -> Tensor:
        """a % b, which has the sign of b."""
    def __rmod__(self, other: ArrayLike, /) -> Tensor: ...
    def __imod__(self, other: ArrayLike, /) -> Self: ...
    def __pow__(self, b: ArrayLike, /) -> Tensor:
        """a ** b: each element of a to the power b."""
    def __rpow__(self, other: ArrayLike, /) -> Tensor: ...
    def __ipow__(self, other: ArrayLike, /) -> Self: ...
    def __matmul__(self, b: ArrayLike) -> Tensor:
        """`a @ b`: (..., m, k) by (..., k, n) gives (..., m, n). A vector counts as one row or column.

        >>> Tensor([[1, 2], [3, 4]]) @ [1, 1]
        Tensor([3, 7])
        """
    def __rmatmul__(self, other: ArrayLike, /) -> Tensor: ...
    def __imatmul__(self, other: ArrayLike, /) -> Self: ...
    def __divmod__(self, b: ArrayLike) -> tuple[Tensor, Tensor]:
        """a // b and a % b."""
    def __rdivmod__(self, other: ArrayLike, /) -> tuple[Tensor, Tensor]: ...
    def __neg__(self, /) -> Tensor:
        """-x: each element with the opposite sign."""
    def __pos__(self) -> Tensor:
        """+x: a new tensor with the same values, through which the gradient passes."""
    def __abs__(self, /) -> Tensor:
        """|x|, whose slope at 0 is 0."""
    def __eq__(self, b: object) -> Tensor:  # type: ignore[override]
        """`a == b`, element by element. Against None or a string it is False, so that `tensor in [None, ...]` works."""
    def __ne__(self, b: object) -> Tensor:  # type: ignore[override]
        """`a != b`, element by element. Against None or a string it is True."""
    def __lt__(self, b: ArrayLike, /) -> Tensor:
        """a < b."""
    def __le__(self, b: ArrayLike, /) -> Tensor:
        """a <= b."""
    def __gt__(self, b: ArrayLike, /) -> Tensor:
        """a > b."""
    def __ge__(self, b: ArrayLike, /) -> Tensor:
        """a >= b."""
    def __and__(self, b: ArrayLike, /) -> Tensor:
        """a & b."""
    def __rand__(self, other: ArrayLike, /) -> Tensor: ...
    def __iand__(self, other: ArrayLike, /) -> Self: ...
    def __or__(self, b: ArrayLike, /) -> Tensor:
        """a | b."""
    def __ror__(self, other: ArrayLike, /) -> Tensor: ...
    def __ior__(self, other: ArrayLike, /) -> Self: ...
    def __xor__(self, b: ArrayLike, /) -> Tensor:
        """a ^ b."""
    def __rxor__(self, other: ArrayLike, /) -> Tensor: ...
    def __ixor__(self, other: ArrayLike, /) -> Self: ...
    def __lshift__(self, b: ArrayLike, /) -> Tensor:
        """a << b."""
    def __rlshift__(self, other: ArrayLike, /) -> Tensor: ...
    def __ilshift__(self, other: ArrayLike, /) -> Self: ...
    def __rshift__(self, b: ArrayLike, /) -> Tensor:
        """a >> b."""
    def __rrshift__(self, other: ArrayLike, /) -> Tensor: ...
    def __irshift__(self, other: ArrayLike, /) -> Self: ...
    def __invert__(self, /) -> Tensor:
        """~x."""
    def __getitem__(self, index: Index) -> Tensor:
        """`x[index]`. Ints and slices give a view, and arrays or masks give a copy, as in NumPy."""
    def __setitem__(self, index: Index, value: ArrayLike) -> None:
        """`x[index] = value`. The write is recorded, so the gradient of those elements goes to `value`."""
    def __iter__(self) -> Iterator[Tensor]:
        """The slices along the first axis."""
    def __contains__(self, value: ArrayLike) -> bool:
        """Whether any element equals `value`."""
    def __bool__(self) -> bool: ...
    def __int__(self) -> int: ...
    def __round__(self, digits: int | None = None) -> PythonNumber: ...
    def __index__(self) -> int: ...
    def __float__(self) -> float: ...
    def __complex__(self) -> complex: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, np.dtype[np.generic]]: ...
    def __format__(self, spec: str) -> str: ...
    def __repr__(self) -> str: ...
    @property
    def data(self) -> Tensor:
        """The same values off the tape. Writes to it reach this tensor."""
    @data.setter
    def data(self, value: ArrayLike) -> None: ...
    @property
    def T(self) -> Tensor:
        """A view with the axes in reverse order."""
    @property
    def mT(self) -> Tensor:
        """The tensor with its last two axes exchanged: `x.mT`."""
    @property
    def real(self) -> Tensor:
        """The real parts, as a view.

        >>> tg.real([1 + 2j, 3j])
        Tensor([1., 0.])
        """
    @real.setter
    def real(self, value: ArrayLike) -> None: ...
    @property
    def imag(self) -> Tensor:
        """The imaginary parts, as a view. Those of a real tensor are zeros."""
    @imag.setter
    def imag(self, value: ArrayLike) -> None: ...
    def backward(
        self, gradient: ArrayLike | None = None, retain_graph: bool = False, create_graph: bool = False
    ) -> None:
        """Computes the gradient of this tensor with respect to all that it was computed from.

        A tensor of several elements needs `gradient`, of its shape, to weight them. The arrays that
        the tape saved are freed unless `retain_graph` is set. With `create_graph`, the backward pass
        is itself recorded, so that the gradients can be differentiated.
        """
    def register_hook(self, hook: Callable[[Tensor], ArrayLike | None]) -> Handle:
        """Calls `hook(gradient)` in each backward pass. What it returns, unless None, replaces the gradient.

        >>> x = Tensor(1.0, requires_grad=True)
        >>> with x.register_hook(lambda gradient: gradient.clip(-1, 1)):
        ...     (5 * x).backward()
        >>> x.grad
        Tensor(1.)
        """
    def item(self) -> PythonNumber:
        """The one element, as a Python number."""
    def numpy(self) -> np.ndarray:
        """A copy of the values."""
    def tolist(self) -> Any:
        """The values as nested lists of Python numbers, or as one number for a scalar."""
    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Tensor:
        """A copy in another dtype, or without `copy` the tensor itself if it has that dtype.

        Between floats and complex numbers, the gradient passes. To make complex numbers real, take `.real` or `abs`.

        >>> Tensor([1.5, 2.5]).astype("float32")
        Tensor([1.5, 2.5], dtype=float32)
        """
    def copy(self) -> Tensor:
        """A tensor with the same values and a path to the same gradient, which later writes do not share."""
    def to(
        self,
        target: DTypeLike | Tensor | None = None,
        dtype: DTypeLike | None = None,
        *,
        device: str | None = None,
        non_blocking: bool = False,
    ) -> Tensor:
        """The tensor on a device or in a dtype: `x.to("cuda")`, `x.to("float32")`. Gradients flow back.

        It is `x` itself if nothing changes. A tensor as the target gives both. `non_blocking` has no effect.
        """
    def to_device(self, device: str, /, *, stream: None = None) -> Tensor:
        """`x.to(device)`, under the name that the Array API standard gives it."""
    def conj(self) -> Tensor:
        """x with the opposite sign on each imaginary part."""
    def conjugate(self) -> Tensor:
        """x with the opposite sign on each imaginary part."""
    def angle(self, deg: bool = False) -> Tensor:
        """The angle from the positive real axis, from -pi to pi. Its gradient at 0 is 0.

        >>> tg.angle([1j, -1], deg=True)
        Tensor([ 90., 180.])
        """
    def to_numpy(self) -> np.ndarray:
        """The same as `numpy()`, under the name that matplotlib looks for."""
    def flatten(
        self, start_dim: int | Literal["C", "F"] | None = None, end_dim: int | None = None, *, order: str = "C"
    ) -> Tensor:
        """A copy of the elements as one axis, as in NumPy. Given axes, a view with just those as one, as in PyTorch."""
    def ravel(self, order: str = "C") -> Tensor:
        """The elements as one axis. As in NumPy, it is a view only if they are contiguous."""
    def reshape(
        self, *lengths: ShapeLike | Literal["C", "F"], shape: ShapeLike | None = None, order: str = "C"
    ) -> Tensor:
        """The same elements in another shape, row by row or with `order="F"` column by column. One length may be -1.

        >>> tg.arange(6).reshape(2, -1).shape
        (2, 3)
        """
    def squeeze(self, axis: Axis | None = None) -> Tensor:
        """The tensor without these axes of length 1, or without all such."""
    def swapaxes(self, axis1: SupportsIndex, axis2: SupportsIndex) -> Tensor:
        """The tensor with two axes exchanged. `x.mT` exchanges the last two."""
    def transpose(self, *order: Axis | None, axes: Axis | None = None) -> Tensor:
        """The axes in a new order, or reversed if none is given. `x.T` is short for that.

        >>> tg.zeros((2, 3, 4)).transpose(2, 0, 1).shape
        (4, 2, 3)
        """
    def repeat(self, repeats: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
        """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

        >>> tg.repeat([1, 2], 2)
        Tensor([1, 1, 2, 2])
        """
    def all(self, axis: Axis | None = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
        """Whether every element along `axis`, or every one of all, is true or a number other than 0."""
    def any(self, axis: Axis | None = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
        """Whether any element along `axis`, or any at all, is true or a number other than 0."""
    def argmax(self, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
        """The position of the first largest element, along one axis or in the flattened tensor.

        >>> tg.argmax([[1, 9], [8, 2]], axis=1)
        Tensor([1, 0])
        """
    def argmin(self, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
        """The position of the first smallest element, along one axis or in the flattened tensor."""
    def logsumexp(self, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
        """log(sum(exp(x))), without overflow.

        >>> tg.logsumexp([1000.0, -tg.inf])
        Tensor(1000.)
        """
    def max(
        self,
        axis: Axis | None = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The largest element along `axis`, or of all. Ties share the gradient equally."""
    def mean(
        self,
        axis: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        where: ArrayLike = True,
    ) -> Tensor:
        """The arithmetic mean along `axis`, or of all elements. The arguments are those of `sum`."""
    def min(
        self,
        axis: Axis | None = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The smallest element along `axis`, or of all. Ties share the gradient equally."""
    def std(
        self,
        axis: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> Tensor:
        """The square root of `var`, even if that is too large or small for a float. Where it is 0, so is its gradient."""
    def sum(
        self,
        axis: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The sum along `axis`, which is an int, a tuple of ints, or None for all axes.

        `keepdims` leaves those axes in the result, at length 1. `dtype` is that of the work and of the result.
        Only the elements for which `where` holds are counted, and `initial` is added to them.

        >>> tg.sum([[1, 2], [3, 4]], axis=0)
        Tensor([4, 6])
        """
    def var(
        self,
        axis: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        ddof: float = 0,
        keepdims: bool = False,
        where: ArrayLike = True,
        mean: ArrayLike | None = None,
        correction: float | None = None,
    ) -> Tensor:
        """The variance. It divides by n - ddof, so by n as in NumPy, where PyTorch divides by n - 1.

        `correction` is another name for `ddof`. `where` is as for `sum`, and `mean` is the centre to measure from.
        """
    def prod(
        self,
        axis: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The product along `axis`, or of all elements. The arguments are those of `sum`."""
    def cumprod(self, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running product along an axis, or of the flattened tensor. Its gradient is exact at zeros too."""
    def cumsum(self, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running sum along an axis, or of the flattened tensor.

        >>> tg.cumsum([1, 2, 3])
        Tensor([1, 3, 6])
        """
    def matmul(self, b: ArrayLike) -> Tensor:
        """`a @ b`: (..., m, k) by (..., k, n) gives (..., m, n). A vector counts as one row or column.

        >>> Tensor([[1, 2], [3, 4]]) @ [1, 1]
        Tensor([3, 7])
        """
    def dot(self, b: ArrayLike) -> Tensor:
        """Sums over a's last axis and b's second last, or its only one. It is `a @ b` for vectors and matrices.

        >>> tg.dot([1, 2], [3, 4])
        Tensor(11)
        """
    def diagonal(self, offset: int = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1) -> Tensor:
        """A view of the diagonal of two axes, which becomes the last axis.

        >>> tg.diagonal([[1, 2], [3, 4]])
        Tensor([1, 4])
        """
    def trace(
        self, offset: int = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The sum of `diagonal`."""
    def choose(self, choices: Sequence[ArrayLike] | Tensor | np.ndarray, *, mode: str = "raise") -> Tensor:
        """For each element, that of `choices[x]`. All broadcast together."""
    def take(self, indices: ArrayLike, axis: SupportsIndex | None = None, *, mode: str = "raise") -> Tensor:
        """The slices at `indices` along an axis, or those elements of the flattened tensor.

        An index that is out of range raises, unless `mode` is "wrap" or "clip".

        >>> tg.take([10, 20, 30], [0, 4], mode="wrap")
        Tensor([10, 20])
        """
    def compress(self, condition: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
        """The slices along an axis for which the vector `condition` holds, as in `tg.compress(condition, x)`."""
    def nonzero(self) -> tuple[np.ndarray, ...]:
        """The positions of the elements that are not 0, as a NumPy array for each axis."""
    def argpartition(self, kth: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
        """Positions that put element `kth` in its sorted place, and no larger one before it. It sorts fully."""
    def argsort(
        self, axis: SupportsIndex | None = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> Tensor:
        """The positions that sort a tensor along an axis. The sort is stable, whatever `kind` and `stable` say."""
    def searchsorted(self, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Tensor:
        """Where each of the values `v` would go in the sorted vector `x`: to the left or the right of its equals.

        >>> tg.searchsorted([1, 2, 2, 4], [2, 3], side="right")
        Tensor([3, 3])
        """
    def copy_(self, source: ArrayLike) -> Tensor:
        """Writes `source`, broadcast and cast, over the whole tensor, and returns the tensor."""
    def fill(self, value: ArrayLike) -> None:
        """Sets every element to `value`."""
    def fill_(self, value: ArrayLike) -> Tensor:
        """Sets every element to `value`, and returns the tensor."""
    def zero_(self) -> Tensor:
        """Sets every element to 0, and returns the tensor."""
    def put(self, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
        """Writes the values `v`, repeated if they are too few, at these positions of the flattened tensor."""
    def partition(self, kth: ArrayLike, axis: SupportsIndex = -1) -> None:
        """Partitions the tensor itself about element `kth`. For a copy, use `tg.partition`."""
    def sort(self, axis: SupportsIndex = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sorts the tensor itself along an axis. For a sorted copy, use `tg.sort`."""
    def add(self, b: ArrayLike, /) -> Tensor:
        """The sum a + b, element by element."""
    def divide(self, b: ArrayLike, /) -> Tensor:
        """The quotient a / b, element by element."""
    def floor_divide(self, b: ArrayLike, /) -> Tensor:
        """a // b: the quotient, rounded down."""
    def maximum(self, b: ArrayLike, /) -> Tensor:
        """The larger of a and b, or NaN if either is. A tie shares the gradient equally."""
    def minimum(self, b: ArrayLike, /) -> Tensor:
        """The smaller of a and b, or NaN if either is. A tie shares the gradient equally."""
    def multiply(self, b: ArrayLike, /) -> Tensor:
        """The product a * b, element by element."""
    def negative(self, /) -> Tensor:
        """-x: each element with the opposite sign."""
    def power(self, b: ArrayLike, /) -> Tensor:
        """a ** b: each element of a to the power b."""
    def remainder(self, b: ArrayLike, /) -> Tensor:
        """a % b, which has the sign of b."""
    def subtract(self, b: ArrayLike, /) -> Tensor:
        """The difference a - b, element by element."""
    def bitwise_and(self, b: ArrayLike, /) -> Tensor:
        """a & b."""
    def bitwise_or(self, b: ArrayLike, /) -> Tensor:
        """a | b."""
    def bitwise_xor(self, b: ArrayLike, /) -> Tensor:
        """a ^ b."""
    def equal(self, b: ArrayLike, /) -> Tensor:
        """a == b."""
    def greater(self, b: ArrayLike, /) -> Tensor:
        """a > b."""
    def greater_equal(self, b: ArrayLike, /) -> Tensor:
        """a >= b."""
    def invert(self, /) -> Tensor:
        """~x."""
    def isfinite(self, /) -> Tensor:
        """Whether x is neither NaN nor infinite."""
    def isinf(self, /) -> Tensor:
        """Whether x is infinite."""
    def isnan(self, /) -> Tensor:
        """Whether x is NaN."""
    def less(self, b: ArrayLike, /) -> Tensor:
        """a < b."""
    def less_equal(self, b: ArrayLike, /) -> Tensor:
        """a <= b."""
    def logical_and(self, b: ArrayLike, /) -> Tensor:
        """Whether both are not 0."""
    def logical_not(self, /) -> Tensor:
        """Whether x is 0."""
    def logical_or(self, b: ArrayLike, /) -> Tensor:
        """Whether either is not 0."""
    def logical_xor(self, b: ArrayLike, /) -> Tensor:
        """Whether just one is 0."""
    def not_equal(self, b: ArrayLike, /) -> Tensor:
        """a != b."""
    def abs(self, /) -> Tensor:
        """|x|, whose slope at 0 is 0."""
    def absolute(self, /) -> Tensor:
        """|x|, whose slope at 0 is 0."""
    def cbrt(self, /) -> Tensor:
        """The cube root."""
    def clip(
        self,
        a_min: ArrayLike | None = None,
        a_max: ArrayLike | None = None,
        *,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
    ) -> Tensor:
        """x, raised to `min` and lowered to `max`. At a bound, the gradient goes to x.

        >>> tg.clip([-2.0, 0.5, 3.0], 0, 1)
        Tensor([0. , 0.5, 1. ])
        """
    def copysign(self, b: ArrayLike, /) -> Tensor:
        """|a| with the sign of b."""
    def exp(self, /) -> Tensor:
        """e ** x."""
    def exp2(self, /) -> Tensor:
        """2 ** x."""
    def expm1(self, /) -> Tensor:
        """exp(x) - 1, accurate near 0."""
    def log(self, /) -> Tensor:
        """The natural logarithm."""
    def log10(self, /) -> Tensor:
        """The logarithm to base 10."""
    def log1p(self, /) -> Tensor:
        """log(1 + x), accurate near 0."""
    def log2(self, /) -> Tensor:
        """The logarithm to base 2."""
    def logaddexp(self, b: ArrayLike, /) -> Tensor:
        """log(exp(a) + exp(b)), without overflow. An operand of -inf gets a gradient of 0."""
    def logaddexp2(self, b: ArrayLike, /) -> Tensor:
        """log2(2 ** a + 2 ** b), without overflow. An operand of -inf gets a gradient of 0."""
    def reciprocal(self, /) -> Tensor:
        """1 / x in the dtype of x, so that integers are truncated."""
    def sign(self, /) -> Tensor:
        """-1, 0 or 1, or NaN for NaN. For complex numbers, x / |x|."""
    def sqrt(self, /) -> Tensor:
        """The square root."""
    def square(self, /) -> Tensor:
        """x * x."""
    def arccos(self, /) -> Tensor:
        """The inverse cosine."""
    def arccosh(self, /) -> Tensor:
        """The inverse of cosh."""
    def arcsin(self, /) -> Tensor:
        """The inverse sine."""
    def arcsinh(self, /) -> Tensor:
        """The inverse of sinh."""
    def arctan(self, /) -> Tensor:
        """The inverse tangent."""
    def arctan2(self, b: ArrayLike, /) -> Tensor:
        """The angle of the point (b, a), from -pi to pi. Its gradient at the origin is 0."""
    def arctanh(self, /) -> Tensor:
        """The inverse of tanh."""
    def cos(self, /) -> Tensor:
        """The cosine of each element, which is an angle in radians."""
    def cosh(self, /) -> Tensor:
        """The hyperbolic cosine."""
    def deg2rad(self, /) -> Tensor:
        """Degrees as radians."""
    def hypot(self, b: ArrayLike, /) -> Tensor:
        """sqrt(a * a + b * b), without overflow. Its gradient at the origin is 0."""
    def rad2deg(self, /) -> Tensor:
        """Radians as degrees."""
    def sin(self, /) -> Tensor:
        """The sine of each element, which is an angle in radians."""
    def sinc(self, /) -> Tensor:
        """sin(pi * x) / (pi * x), and 1 at 0."""
    def sinh(self, /) -> Tensor:
        """The hyperbolic sine."""
    def tan(self, /) -> Tensor:
        """The tangent of each element, which is an angle in radians."""
    def tanh(self, /) -> Tensor:
        """The hyperbolic tangent."""
    def ceil(self, /) -> Tensor:
        """The smallest whole number that is not below x."""
    def floor(self, /) -> Tensor:
        """The largest whole number that is not above x."""
    def fmod(self, b: ArrayLike, /) -> Tensor:
        """The remainder of a / b that has the sign of a."""
    def heaviside(self, b: ArrayLike, /) -> Tensor:
        """0 where a is negative, 1 where it is positive, and b where it is 0."""
    def rint(self, /) -> Tensor:
        """The nearest whole number, and the even one at a tie."""
    def round(self, decimals: int = 0) -> Tensor:
        """x to so many decimal places, with ties going to the even digit.

        >>> tg.round([0.25, 1.26], 1)
        Tensor([0.2, 1.3])
        """
    def trunc(self, /) -> Tensor:
        """x without its fraction."""
    def digamma(self, /) -> Tensor:
        """The slope of gammaln."""
    def erf(self, /) -> Tensor:
        """The error function."""
    def erfc(self, /) -> Tensor:
        """1 - erf(x), accurate for large x."""
    def erfinv(self, /) -> Tensor:
        """The inverse of erf."""
    def gamma(self, /) -> Tensor:
        """The gamma function."""
    def gammaln(self, /) -> Tensor:
        """log(abs(gamma(x)))."""
    def log_ndtr(self, /) -> Tensor:
        """log(ndtr(x)), accurate in both tails."""
    def logit(self, /) -> Tensor:
        """log(x / (1 - x)), the inverse of expit."""
    def ndtr(self, /) -> Tensor:
        """The standard normal distribution function."""
    def ndtri(self, /) -> Tensor:
        """The inverse of ndtr."""
    def xlog1py(self, b: ArrayLike, /) -> Tensor:
        """a * log1p(b), and 0 where a is 0."""
    def xlogy(self, b: ArrayLike, /) -> Tensor:
        """a * log(b), and 0 where a is 0."""
    def gelu(self, /) -> Tensor:
        """x times the standard normal distribution function of x."""
    def leaky_relu(self, negative_slope: ArrayLike = 0.01) -> Tensor:
        """x where it is positive, and `negative_slope * x` elsewhere, 0 included.

        >>> tg.leaky_relu([-2.0, 3.0], 0.1)
        Tensor([-0.2,  3. ])
        """
    def log_softmax(self, axis: SupportsIndex = -1) -> Tensor:
        """log(softmax(x)), accurate where the softmax is tiny.

        >>> tg.log_softmax([0.0, -1000.0])
        Tensor([    0., -1000.])
        """
    def relu(self, /) -> Tensor:
        """max(x, 0), whose slope at 0 is 0."""
    def sigmoid(self, /) -> Tensor:
        """1 / (1 + exp(-x))."""
    def softmax(self, axis: SupportsIndex = -1) -> Tensor:
        """exp(x), scaled to sum to 1 along an axis. A row of nothing but -inf gives zeros.

        >>> tg.softmax([1000.0, 1000.0])
        Tensor([0.5, 0.5])
        """
    def softplus(self, /) -> Tensor:
        """log(1 + exp(x))."""
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        """NumPy calls this in place of a ufunc, such as `np.sin`, when an operand is a tensor."""
    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """NumPy calls this in place of any other function, such as `np.sum`, when an array argument is a tensor."""
    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """Hands the values to another library. They are a copy, since that library could write to them."""
    def __dlpack_device__(self) -> tuple[int, int]:
        """DLPack's code for the kind of device that holds the values, and that device's number."""
    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles and copies are leaves."""
    def __setstate__(self, role: str) -> None: ...

def abs(x: ArrayLike, /) -> Tensor:
    """|x|, whose slope at 0 is 0."""

def absolute(x: ArrayLike, /) -> Tensor:
    """|x|, whose slope at 0 is 0."""

def acos(x: ArrayLike, /) -> Tensor:
    """The inverse cosine."""

def acosh(x: ArrayLike, /) -> Tensor:
    """The inverse of cosh."""

def add(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The sum a + b, element by element."""

def arccos(x: ArrayLike, /) -> Tensor:
    """The inverse cosine."""

def arccosh(x: ArrayLike, /) -> Tensor:
    """The inverse of cosh."""

def arcsin(x: ArrayLike, /) -> Tensor:
    """The inverse sine."""

def arcsinh(x: ArrayLike, /) -> Tensor:
    """The inverse of sinh."""

def arctan(x: ArrayLike, /) -> Tensor:
    """The inverse tangent."""

def arctan2(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The angle of the point (b, a), from -pi to pi. Its gradient at the origin is 0."""

def arctanh(x: ArrayLike, /) -> Tensor:
    """The inverse of tanh."""

def asin(x: ArrayLike, /) -> Tensor:
    """The inverse sine."""

def asinh(x: ArrayLike, /) -> Tensor:
    """The inverse of sinh."""

def atan(x: ArrayLike, /) -> Tensor:
    """The inverse tangent."""

def atan2(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The angle of the point (b, a), from -pi to pi. Its gradient at the origin is 0."""

def atanh(x: ArrayLike, /) -> Tensor:
    """The inverse of tanh."""

def bitwise_and(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a & b."""

def bitwise_or(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a | b."""

def bitwise_xor(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a ^ b."""

def cbrt(x: ArrayLike, /) -> Tensor:
    """The cube root."""

def ceil(x: ArrayLike, /) -> Tensor:
    """The smallest whole number that is not below x."""

def copysign(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """|a| with the sign of b."""

def cos(x: ArrayLike, /) -> Tensor:
    """The cosine of each element, which is an angle in radians."""

def cosh(x: ArrayLike, /) -> Tensor:
    """The hyperbolic cosine."""

def deg2rad(x: ArrayLike, /) -> Tensor:
    """Degrees as radians."""

def degrees(x: ArrayLike, /) -> Tensor:
    """Radians as degrees."""

def digamma(x: ArrayLike, /) -> Tensor:
    """The slope of gammaln."""

def divide(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The quotient a / b, element by element."""

def equal(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a == b."""

def erf(x: ArrayLike, /) -> Tensor:
    """The error function."""

def erfc(x: ArrayLike, /) -> Tensor:
    """1 - erf(x), accurate for large x."""

def erfinv(x: ArrayLike, /) -> Tensor:
    """The inverse of erf."""

def exp(x: ArrayLike, /) -> Tensor:
    """e ** x."""

def exp2(x: ArrayLike, /) -> Tensor:
    """2 ** x."""

def expit(x: ArrayLike, /) -> Tensor:
    """1 / (1 + exp(-x))."""

def expm1(x: ArrayLike, /) -> Tensor:
    """exp(x) - 1, accurate near 0."""

def fix(x: ArrayLike, /) -> Tensor:
    """x without its fraction."""

def floor(x: ArrayLike, /) -> Tensor:
    """The largest whole number that is not above x."""

def floor_divide(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a // b: the quotient, rounded down."""

def fmod(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The remainder of a / b that has the sign of a."""

def gamma(x: ArrayLike, /) -> Tensor:
    """The gamma function."""

def gammaln(x: ArrayLike, /) -> Tensor:
    """log(abs(gamma(x)))."""

def gelu(x: ArrayLike, /) -> Tensor:
    """x times the standard normal distribution function of x."""

def greater(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a > b."""

def greater_equal(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a >= b."""

def heaviside(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """0 where a is negative, 1 where it is positive, and b where it is 0."""

def hypot(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """sqrt(a * a + b * b), without overflow. Its gradient at the origin is 0."""

def invert(x: ArrayLike, /) -> Tensor:
    """~x."""

def isfinite(x: ArrayLike, /) -> Tensor:
    """Whether x is neither NaN nor infinite."""

def isinf(x: ArrayLike, /) -> Tensor:
    """Whether x is infinite."""

def isnan(x: ArrayLike, /) -> Tensor:
    """Whether x is NaN."""

def less(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a < b."""

def less_equal(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a <= b."""

def log(x: ArrayLike, /) -> Tensor:
    """The natural logarithm."""

def log10(x: ArrayLike, /) -> Tensor:
    """The logarithm to base 10."""

def log1p(x: ArrayLike, /) -> Tensor:
    """log(1 + x), accurate near 0."""

def log2(x: ArrayLike, /) -> Tensor:
    """The logarithm to base 2."""

def log_ndtr(x: ArrayLike, /) -> Tensor:
    """log(ndtr(x)), accurate in both tails."""

def logaddexp(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """log(exp(a) + exp(b)), without overflow. An operand of -inf gets a gradient of 0."""

def logaddexp2(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """log2(2 ** a + 2 ** b), without overflow. An operand of -inf gets a gradient of 0."""

def logical_and(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Whether both are not 0."""

def logical_not(x: ArrayLike, /) -> Tensor:
    """Whether x is 0."""

def logical_or(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Whether either is not 0."""

def logical_xor(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Whether just one is 0."""

def logit(x: ArrayLike, /) -> Tensor:
    """log(x / (1 - x)), the inverse of expit."""

def maximum(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The larger of a and b, or NaN if either is. A tie shares the gradient equally."""

def minimum(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The smaller of a and b, or NaN if either is. A tie shares the gradient equally."""

def mod(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a % b, which has the sign of b."""

def multiply(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The product a * b, element by element."""

def ndtr(x: ArrayLike, /) -> Tensor:
    """The standard normal distribution function."""

def ndtri(x: ArrayLike, /) -> Tensor:
    """The inverse of ndtr."""

def negative(x: ArrayLike, /) -> Tensor:
    """-x: each element with the opposite sign."""

def not_equal(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a != b."""

def pow(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a ** b: each element of a to the power b."""

def power(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a ** b: each element of a to the power b."""

def psi(x: ArrayLike, /) -> Tensor:
    """The slope of gammaln."""

def rad2deg(x: ArrayLike, /) -> Tensor:
    """Radians as degrees."""

def radians(x: ArrayLike, /) -> Tensor:
    """Degrees as radians."""

def reciprocal(x: ArrayLike, /) -> Tensor:
    """1 / x in the dtype of x, so that integers are truncated."""

def relu(x: ArrayLike, /) -> Tensor:
    """max(x, 0), whose slope at 0 is 0."""

def remainder(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a % b, which has the sign of b."""

def rint(x: ArrayLike, /) -> Tensor:
    """The nearest whole number, and the even one at a tie."""

def sigmoid(x: ArrayLike, /) -> Tensor:
    """1 / (1 + exp(-x))."""

def sign(x: ArrayLike, /) -> Tensor:
    """-1, 0 or 1, or NaN for NaN. For complex numbers, x / |x|."""

def sin(x: ArrayLike, /) -> Tensor:
    """The sine of each element, which is an angle in radians."""

def sinc(x: ArrayLike, /) -> Tensor:
    """sin(pi * x) / (pi * x), and 1 at 0."""

def sinh(x: ArrayLike, /) -> Tensor:
    """The hyperbolic sine."""

def softplus(x: ArrayLike, /) -> Tensor:
    """log(1 + exp(x))."""

def sqrt(x: ArrayLike, /) -> Tensor:
    """The square root."""

def square(x: ArrayLike, /) -> Tensor:
    """x * x."""

def subtract(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The difference a - b, element by element."""

def tan(x: ArrayLike, /) -> Tensor:
    """The tangent of each element, which is an angle in radians."""

def tanh(x: ArrayLike, /) -> Tensor:
    """The hyperbolic tangent."""

def true_divide(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """The quotient a / b, element by element."""

def trunc(x: ArrayLike, /) -> Tensor:
    """x without its fraction."""

def xlog1py(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a * log1p(b), and 0 where a is 0."""

def xlogy(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """a * log(b), and 0 where a is 0."""
