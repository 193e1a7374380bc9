# This file is written by tools/write_stubs.py.
# mypy: disable-error-code="overload-overlap, overload-cannot-match"
# ruff: noqa: E501

import builtins
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Literal, NoReturn, Self, SupportsFloat, SupportsIndex, Unpack, overload

import numpy as np

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.hints import (
    ArrayLike,
    Axis,
    DTypeLike,
    DTypeOptions,
    Index,
    Ints,
    Options,
    PythonNumber,
    ShapeLike,
)
from tapegrad.autograd.interop.pytorch.torch_statistics import Found
from tapegrad.autograd.interop.pytorch.torch_tensors import Maker, Step
from tapegrad.autograd.ops.linalg.determinants import SlogdetResult
from tapegrad.autograd.ops.random import Generator
from tapegrad.autograd.recording.hooks import Handle

class _TorchSignatures:
    def chunk(self, chunks: builtins.int, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
        """Views of at most so many parts of one length, of which the last may be shorter."""
    def diag_embed(self) -> Tensor:
        """For vectors (..., n), the matrices (..., n, n) that have them on their diagonals."""
    def narrow(self, dim: SupportsIndex, start: builtins.int, length: builtins.int) -> Tensor:
        """A view of `length` slices along `dim`, from `start`."""
    def numel(self) -> builtins.int:
        """`x.size`."""
    def permute(self, *order: Axis, dims: Axis | None = None) -> Tensor:
        """A view with the axes in a new order."""
    def repeat_interleave(self, repeats: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
        """Each slice along `dim`, or each element, repeated."""
    def t(self) -> Tensor:
        """`x.T`, for at most two axes."""
    def unbind(self, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
        """The slices along `dim`."""
    def unflatten(self, dim: SupportsIndex, sizes: Sequence[builtins.int]) -> Tensor:
        """A view with one axis split into several."""
    def unsqueeze(self, dim: SupportsIndex) -> Tensor:
        """A view with a new axis of length 1 at `dim`."""
    def allclose(
        self,
        other: ArrayLike,
        rtol: builtins.float = 1e-05,
        atol: builtins.float = 1e-08,
        equal_nan: builtins.bool = False,
    ) -> builtins.bool:
        """Whether `isclose` holds for all elements."""
    def dist(self, other: ArrayLike, p: builtins.float = 2) -> Tensor:
        """The `p`-norm of the difference."""
    def kthvalue(self, k: builtins.int, dim: SupportsIndex = -1, keepdim: builtins.bool = False) -> Found:
        """The `k`-th smallest elements along `dim`, counted from 1, and their indices."""
    def norm(
        self, p: builtins.float | str | None = "fro", dim: Axis | None = None, keepdim: builtins.bool = False
    ) -> Tensor:
        """The `p`-norm of all the elements along `dim`, taken as one vector. With "nuc", the nuclear norm of matrices."""
    def topk(
        self, k: builtins.int, dim: SupportsIndex = -1, largest: builtins.bool = True, sorted: builtins.bool = True
    ) -> Found:
        """The `k` largest or smallest elements along `dim`, in order, and their indices."""
    def unique(
        self,
        *,
        sorted: builtins.bool = True,
        return_inverse: builtins.bool = False,
        return_counts: builtins.bool = False,
    ) -> Any:
        """The distinct values in order. A tuple may add which of them each element is, and how often each occurs."""
    def argwhere(self) -> Tensor:
        """A row with the position of each element that is not 0."""
    def gather(self, dim: SupportsIndex, index: ArrayLike) -> Tensor:
        """For `dim=1`, the result has `x[i, index[i, j]]` at [i, j]."""
    def index_add(
        self, dim: SupportsIndex, index: ArrayLike, source: ArrayLike, *, alpha: builtins.float = 1
    ) -> Tensor:
        """A copy with slice i of `source` added to slice `index[i]` along `dim`."""
    def index_copy(self, dim: SupportsIndex, index: ArrayLike, source: ArrayLike) -> Tensor:
        """A copy with slice i of `source`, or one value, in the place of slice `index[i]` along `dim`."""
    def index_select(self, dim: SupportsIndex, index: ArrayLike) -> Tensor:
        """The slices along `dim` that a vector names."""
    def masked_fill(self, mask: ArrayLike, value: ArrayLike) -> Tensor:
        """A copy with `value` where the mask holds."""
    def masked_select(self, mask: ArrayLike) -> Tensor:
        """The elements for which the mask holds, as a vector."""
    def scatter(
        self, dim: SupportsIndex, index: ArrayLike, src: ArrayLike | None = None, *, value: builtins.float | None = None
    ) -> Tensor:
        """For `dim=1`, a copy with `src[i, j]`, or one value, at [i, index[i, j]]."""
    def scatter_add(self, dim: SupportsIndex, index: ArrayLike, src: ArrayLike) -> Tensor:
        """For `dim=1`, a copy with each `src[i, j]` added at [i, index[i, j]]."""
    def scatter_reduce(
        self,
        dim: SupportsIndex,
        index: ArrayLike,
        src: ArrayLike,
        reduce: Literal["sum", "mean", "amax", "amin"],
        *,
        include_self: builtins.bool = True,
    ) -> Tensor:
        """Like `scatter_add`, with other ways to join. Without `include_self`, a place that gets values loses its own."""
    def take_along_dim(self, indices: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
        """`take_along_axis`."""
    def tensor_split(self, indices_or_sections: Ints, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
        """`array_split`."""
    def addcdiv(self, tensor1: ArrayLike, tensor2: ArrayLike, *, value: builtins.float = 1) -> Tensor:
        """x + value * tensor1 / tensor2."""
    def addcmul(self, tensor1: ArrayLike, tensor2: ArrayLike, *, value: builtins.float = 1) -> Tensor:
        """x + value * tensor1 * tensor2."""
    def addmm(self, mat1: ArrayLike, mat2: ArrayLike, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """beta * x + alpha * mat1 @ mat2. With `beta=0`, x is not read."""
    def baddbmm(
        self, batch1: ArrayLike, batch2: ArrayLike, *, beta: builtins.float = 1, alpha: builtins.float = 1
    ) -> Tensor:
        """`addmm`, for stacks of matrices."""
    def bmm(self, mat2: ArrayLike) -> Tensor:
        """The products of two stacks of matrices."""
    def clamp(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tensor:
        """`clip`: x, raised to `min` and lowered to `max`."""
    def clamp_max(self, max: ArrayLike) -> Tensor:
        """x, lowered to `max`."""
    def clamp_min(self, min: ArrayLike) -> Tensor:
        """x, raised to `min`."""
    def div(self, other: ArrayLike, *, rounding_mode: Literal["floor", "trunc"] | None = None) -> Tensor:
        """x / other, which may be rounded down or towards 0."""
    def lerp(self, end: ArrayLike, weight: ArrayLike) -> Tensor:
        """x + weight * (end - x)."""
    def mm(self, mat2: ArrayLike) -> Tensor:
        """The product of two matrices."""
    def mv(self, vec: ArrayLike) -> Tensor:
        """The product of a matrix and a vector."""
    def rsqrt(self) -> Tensor:
        """1 / sqrt(x)."""
    def sub(self, other: ArrayLike, *, alpha: builtins.float = 1) -> Tensor:
        """x - alpha * other."""
    def bernoulli(self, p: ArrayLike | None = None, *, generator: Generator | None = None) -> Tensor:
        """For each element, 1 with that probability, or with `p`, and else 0."""
    def multinomial(
        self, num_samples: builtins.int, replacement: builtins.bool = False, *, generator: Generator | None = None
    ) -> Tensor:
        """Draws indices from a vector of weights, or from each row of a matrix. The weights need not add up to 1."""
    def is_complex(self) -> builtins.bool:
        """Whether the tensor holds complex numbers."""
    def is_floating_point(self) -> builtins.bool:
        """Whether the tensor holds real floats."""
    def clone(self) -> Tensor:
        """A tensor with the same values and a path to the same gradient, which later writes do not share."""
    def det(self) -> Tensor:
        """The determinants of (..., n, n), with shape (...). Derivatives of any order are right at any rank.

        >>> print(tg.grad(tg.linalg.det)(np.array([[1.0, 2.0], [2.0, 4.0]])))
        [[ 4. -2.]
         [-2.  1.]]
        """
    def slogdet(self) -> SlogdetResult:
        """The sign of `det` and the logarithm of its size, which does not overflow. Each has shape (...).

        At a singular matrix they are 0 and -inf, and the gradient raises LinAlgError. If it is singular but for
        rounding, the gradient is NaN.
        """
    def inverse(self) -> Tensor:
        """The inverses of (..., n, n). A singular matrix raises LinAlgError."""
    def index_fill(self, dim: SupportsIndex, index: ArrayLike, source: ArrayLike) -> Tensor:
        """A copy with slice i of `source`, or one value, in the place of slice `index[i]` along `dim`."""
    def lgamma(self, /) -> Tensor:
        """log(abs(gamma(x)))."""
    def movedim(self, source: Axis, destination: Axis) -> Tensor:
        """The tensor with some axes moved to new places, and the others in their old order."""
    def mul(self, b: ArrayLike, /) -> Tensor:
        """The product a * b, element by element."""
    def neg(self, /) -> Tensor:
        """-x: each element with the opposite sign."""
    def eq(self, b: ArrayLike, /) -> Tensor:
        """a == b."""
    def ne(self, b: ArrayLike, /) -> Tensor:
        """a != b."""
    def lt(self, b: ArrayLike, /) -> Tensor:
        """a < b."""
    def le(self, b: ArrayLike, /) -> Tensor:
        """a <= b."""
    def gt(self, b: ArrayLike, /) -> Tensor:
        """a > b."""
    def ge(self, b: ArrayLike, /) -> Tensor:
        """a >= b."""
    def contiguous(self) -> Tensor:
        """The tensor itself if it is contiguous, and else a copy."""
    def dim(self) -> builtins.int:
        """`x.ndim`."""
    def expand(self, *sizes: ShapeLike) -> Tensor:
        """A read-only view in which axes of length 1 repeat. A length of -1 keeps the one that an axis has."""
    def expand_as(self, other: Tensor) -> Tensor:
        """`x.expand(other.shape)`."""
    def flip(self, *axes: Axis, dims: Axis | None = None) -> Tensor:
        """A copy that runs backwards along these axes."""
    def is_contiguous(self) -> builtins.bool:
        """Whether the elements would lie in order in NumPy's or PyTorch's memory."""
    def select(self, dim: SupportsIndex, index: builtins.int) -> Tensor:
        """A view of one slice along `dim`."""
    def split(self, split_size_or_sections: Ints, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
        """Views of parts of one length, of which the last may be shorter, or of these lengths."""
    def tile(self, *dims: Ints) -> Tensor:
        """The whole tensor, repeated so often along each of the last axes."""
    def unfold(self, dimension: SupportsIndex, size: builtins.int, step: builtins.int) -> Tensor:
        """The windows of `size` elements along an axis, one every `step`. Their elements lie along a new last axis."""
    def view_as(self, other: Tensor) -> Tensor:
        """`x.reshape(other.shape)`."""
    def cpu(self) -> Tensor:
        """`x.to("cpu")`."""
    def cuda(self, device: str | builtins.int | None = None, non_blocking: builtins.bool = False) -> Tensor:
        """`x.to("cuda")`."""
    def detach_(self) -> Tensor:
        """Takes the tensor itself off the tape, and returns it."""
    def element_size(self) -> builtins.int:
        """The bytes that one element takes."""
    def pin_memory(self) -> Tensor:
        """The tensor itself. In PyTorch, this only makes a later copy to the GPU quicker."""
    def retain_grad(self) -> None:
        """It does nothing, since every tensor that you hold gets its `.grad`."""
    def type_as(self, other: Tensor) -> Tensor:
        """The tensor in the dtype of another, and on its device."""
    def new(self, *data: ArrayLike) -> Tensor:
        """A tensor in the dtype of `x` and on its device, from data or from the lengths of its axes."""
    def new_full(self, size: ShapeLike, fill_value: ArrayLike, **options: Unpack[DTypeOptions]) -> Tensor:
        """`full`, in the dtype of `x` and on its device."""
    def new_ones(self, *size: ShapeLike, **options: Unpack[DTypeOptions]) -> Tensor:
        """Ones in the dtype of `x`, and on its device."""
    def new_tensor(self, data: ArrayLike, **options: Unpack[DTypeOptions]) -> Tensor:
        """A copy of `data`, in the dtype of `x` and on its device."""
    def new_zeros(self, *size: ShapeLike, **options: Unpack[DTypeOptions]) -> Tensor:
        """Zeros in the dtype of `x`, and on its device."""
    def bool(self) -> Tensor:
        """The tensor as bool. It is the tensor itself if it has that dtype."""
    def int(self) -> Tensor:
        """The tensor as int32. It is the tensor itself if it has that dtype."""
    def long(self) -> Tensor:
        """The tensor as int64. It is the tensor itself if it has that dtype."""
    def short(self) -> Tensor:
        """The tensor as int16. It is the tensor itself if it has that dtype."""
    def float(self) -> Tensor:
        """The tensor as float32. It is the tensor itself if it has that dtype."""
    def double(self) -> Tensor:
        """The tensor as float64. It is the tensor itself if it has that dtype."""
    def cfloat(self) -> Tensor:
        """The tensor as complex64. It is the tensor itself if it has that dtype."""
    def cdouble(self) -> Tensor:
        """The tensor as complex128. It is the tensor itself if it has that dtype."""
    def byte(self) -> Tensor:
        """The tensor as uint8. It is the tensor itself if it has that dtype."""
    def acos(self, /) -> Tensor:
        """The inverse cosine."""
    @overload
    def amax(
        self,
        axis: Axis | None = None,
        *,
        keepdims: builtins.bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The largest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
    def amax(
        self,
        dim: Axis | None = None,
        *,
        keepdim: builtins.bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The largest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
    def amax(
        self,
        dims: Axis | None = None,
        *,
        keepdim: builtins.bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The largest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
    def amin(
        self,
        axis: Axis | None = None,
        *,
        keepdims: builtins.bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The smallest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
    def amin(
        self,
        dim: Axis | None = None,
        *,
        keepdim: builtins.bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The smallest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
    def amin(
        self,
        dims: Axis | None = None,
        *,
        keepdim: builtins.bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The smallest element along `axis`, or of all. Ties share the gradient equally."""
    def asin(self, /) -> Tensor:
        """The inverse sine."""
    def atan(self, /) -> Tensor:
        """The inverse tangent."""
    def atan2(self, b: ArrayLike, /) -> Tensor:
        """The angle of the point (b, a), from -pi to pi. Its gradient at the origin is 0."""
    def pow(self, b: ArrayLike, /) -> Tensor:
        """a ** b: each element of a to the power b."""
    @overload
    def diag(self, k: builtins.int = 0) -> Tensor:
        """The diagonal of a matrix, or a matrix with a vector on its diagonal.

        >>> tg.diag([1, 2])
        Tensor([[1, 0],
                [0, 2]])
        """
    @overload
    def diag(self, diagonal: builtins.int = 0) -> Tensor:
        """The diagonal of a matrix, or a matrix with a vector on its diagonal.

        >>> tg.diag([1, 2])
        Tensor([[1, 0],
                [0, 2]])
        """
    @overload
    def tril(self, k: builtins.int = 0) -> Tensor:
        """Matrices (..., m, n) with zeros above a diagonal."""
    @overload
    def tril(self, diagonal: builtins.int = 0) -> Tensor:
        """Matrices (..., m, n) with zeros above a diagonal."""
    @overload
    def triu(self, k: builtins.int = 0) -> Tensor:
        """Matrices (..., m, n) with zeros below a diagonal."""
    @overload
    def triu(self, diagonal: builtins.int = 0) -> Tensor:
        """Matrices (..., m, n) with zeros below a diagonal."""
    @overload
    def count_nonzero(self, axis: Axis | None = None, *, keepdims: builtins.bool = False) -> Tensor:
        """How many elements are not 0."""
    @overload
    def count_nonzero(self, dim: Axis | None = None, *, keepdim: builtins.bool = False) -> Tensor:
        """How many elements are not 0."""
    @overload
    def count_nonzero(self, dims: Axis | None = None, *, keepdim: builtins.bool = False) -> Tensor:
        """How many elements are not 0."""
    @overload
    def quantile(self, q: ArrayLike, axis: Axis | None = None, *, keepdims: builtins.bool = False) -> Tensor:
        """The values below which the fractions `q` of the elements lie, interpolated linearly. `q` is a constant.

        >>> tg.quantile([4, 0, 2], [0.25, 1])
        Tensor([1., 4.])
        """
    @overload
    def quantile(self, q: ArrayLike, dim: Axis | None = None, *, keepdim: builtins.bool = False) -> Tensor:
        """The values below which the fractions `q` of the elements lie, interpolated linearly. `q` is a constant.

        >>> tg.quantile([4, 0, 2], [0.25, 1])
        Tensor([1., 4.])
        """
    @overload
    def quantile(self, q: ArrayLike, dims: Axis | None = None, *, keepdim: builtins.bool = False) -> Tensor:
        """The values below which the fractions `q` of the elements lie, interpolated linearly. `q` is a constant.

        >>> tg.quantile([4, 0, 2], [0.25, 1])
        Tensor([1., 4.])
        """
    def squeeze_(self, *axes: builtins.int) -> NoReturn:
        """It raises, since a tensor keeps its shape."""
    def t_(self, *axes: builtins.int) -> NoReturn:
        """It raises, since a tensor keeps its shape."""
    def transpose_(self, *axes: builtins.int) -> NoReturn:
        """It raises, since a tensor keeps its shape."""
    def unsqueeze_(self, *axes: builtins.int) -> NoReturn:
        """It raises, since a tensor keeps its shape."""
    def fill_diagonal_(self, fill_value: builtins.float) -> Tensor:
        """Writes a number to the diagonal, and returns the tensor."""
    def bincount(self, /, weights: ArrayLike | None = None, minlength: builtins.int = 0) -> Tensor:
        """For each label 0, 1, 2, ..., how often it occurs in the vector `x`, or the sum of its `weights` in float64.

        The result has `max(x) + 1` elements, or `minlength` if that is more. Labels that `vmap` maps need a `minlength`.

        >>> tg.bincount([0, 2, 2], weights=[1.0, 0.5, 0.25])
        Tensor([1.  , 0.  , 0.75])
        """
    def broadcast_to(self, shape: ShapeLike) -> Tensor:
        """A read-only view in which axes of length 1 repeat to fill `shape`."""
    @overload
    def diff(
        self,
        n: builtins.int = 1,
        axis: SupportsIndex = -1,
        prepend: ArrayLike | None = None,
        append: ArrayLike | None = None,
    ) -> Tensor:
        """x[i + 1] - x[i] along an axis, `n` times over. `prepend` and `append` are first joined to its ends.

        >>> tg.diff([1, 4, 9], prepend=0)
        Tensor([1, 3, 5])
        """
    @overload
    def diff(
        self,
        n: builtins.int = 1,
        dim: SupportsIndex = -1,
        prepend: ArrayLike | None = None,
        append: ArrayLike | None = None,
    ) -> Tensor:
        """x[i + 1] - x[i] along an axis, `n` times over. `prepend` and `append` are first joined to its ends.

        >>> tg.diff([1, 4, 9], prepend=0)
        Tensor([1, 3, 5])
        """
    @overload
    def diff(
        self,
        n: builtins.int = 1,
        dims: SupportsIndex = -1,
        prepend: ArrayLike | None = None,
        append: ArrayLike | None = None,
    ) -> Tensor:
        """x[i + 1] - x[i] along an axis, `n` times over. `prepend` and `append` are first joined to its ends.

        >>> tg.diff([1, 4, 9], prepend=0)
        Tensor([1, 3, 5])
        """
    def isclose(
        self, b: ArrayLike, rtol: ArrayLike = 1e-05, atol: ArrayLike = 1e-08, equal_nan: builtins.bool = False
    ) -> Tensor:
        """Whether |a - b| <= atol + rtol * |b|. An infinity is close only to itself."""
    @overload
    def median(self) -> Tensor:
        """The lower middle value of all elements. Along `dim`, those values and their indices."""
    @overload
    def median(self, dim: SupportsIndex, keepdim: builtins.bool = False) -> Found:
        """The lower middle value of all elements. Along `dim`, those values and their indices."""
    def nan_to_num(
        self, *, nan: ArrayLike = 0.0, posinf: ArrayLike | None = None, neginf: ArrayLike | None = None
    ) -> Tensor:
        """A copy with numbers in place of NaN and the infinities, by default 0 and the largest floats.

        >>> tg.nan_to_num([tg.nan, tg.inf, 2.0], posinf=9)
        Tensor([0., 9., 2.])
        """
    def ndimension(self) -> builtins.int:
        """`x.ndim`."""
    def nelement(self) -> builtins.int:
        """`x.size`."""
    def new_empty(self, *size: ShapeLike, **options: Unpack[DTypeOptions]) -> Tensor:
        """Zeros in the dtype of `x`, and on its device."""
    def outer(self, b: ArrayLike) -> Tensor:
        """Each element of a times each element of b, with shape (a.size, b.size)."""
    def reshape_as(self, other: Tensor) -> Tensor:
        """`x.reshape(other.shape)`."""
    @overload
    def roll(self, shift: Ints, axis: Axis | None = None) -> Tensor:
        """A copy with the elements moved on by `shift` places, and the last coming round to the front.

        >>> tg.roll([1, 2, 3], 1)
        Tensor([3, 1, 2])
        """
    @overload
    def roll(self, shifts: Ints, dim: Axis | None = None) -> Tensor:
        """A copy with the elements moved on by `shift` places, and the last coming round to the front.

        >>> tg.roll([1, 2, 3], 1)
        Tensor([3, 1, 2])
        """
    @overload
    def roll(self, shifts: Ints, dims: Axis | None = None) -> Tensor:
        """A copy with the elements moved on by `shift` places, and the last coming round to the front.

        >>> tg.roll([1, 2, 3], 1)
        Tensor([3, 1, 2])
        """
    def type(self, dtype: DTypeLike | Maker) -> Tensor:
        """The tensor in a dtype, or in that of a function such as `FloatTensor`."""
    def view(self, *lengths: ShapeLike | Literal["C", "F"], shape: ShapeLike | None = None, order: str = "C") -> Tensor:
        """The same elements in another shape, row by row or with `order="F"` column by column. One length may be -1.

        >>> tg.arange(6).reshape(2, -1).shape
        (2, 3)
        """
    def where(self, condition: ArrayLike, other: ArrayLike) -> Tensor:
        """`tg.where(condition, x, other)`."""
    def sub_(self, other: ArrayLike, *, alpha: builtins.float = 1) -> Tensor:
        """In place: x - alpha * other."""
    def mul_(self, b: ArrayLike, /) -> Tensor:
        """In place: The product a * b, element by element."""
    def div_(self, other: ArrayLike, *, rounding_mode: Literal["floor", "trunc"] | None = None) -> Tensor:
        """In place: x / other, which may be rounded down or towards 0."""
    def neg_(self, /) -> Tensor:
        """In place: -x: each element with the opposite sign."""
    def addcmul_(self, tensor1: ArrayLike, tensor2: ArrayLike, *, value: builtins.float = 1) -> Tensor:
        """In place: x + value * tensor1 * tensor2."""
    def addcdiv_(self, tensor1: ArrayLike, tensor2: ArrayLike, *, value: builtins.float = 1) -> Tensor:
        """In place: x + value * tensor1 / tensor2."""
    def lerp_(self, end: ArrayLike, weight: ArrayLike) -> Tensor:
        """In place: x + weight * (end - x)."""
    def rsqrt_(self) -> Tensor:
        """In place: 1 / sqrt(x)."""
    def clamp_(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Tensor:
        """In place: `clip`: x, raised to `min` and lowered to `max`."""
    def clamp_min_(self, min: ArrayLike) -> Tensor:
        """In place: x, raised to `min`."""
    def clamp_max_(self, max: ArrayLike) -> Tensor:
        """In place: x, lowered to `max`."""
    def masked_fill_(self, mask: ArrayLike, value: ArrayLike) -> Tensor:
        """In place: A copy with `value` where the mask holds."""
    def scatter_(
        self, dim: SupportsIndex, index: ArrayLike, src: ArrayLike | None = None, *, value: builtins.float | None = None
    ) -> Tensor:
        """In place: For `dim=1`, a copy with `src[i, j]`, or one value, at [i, index[i, j]]."""
    def scatter_add_(self, dim: SupportsIndex, index: ArrayLike, src: ArrayLike) -> Tensor:
        """In place: For `dim=1`, a copy with each `src[i, j]` added at [i, index[i, j]]."""
    def scatter_reduce_(
        self,
        dim: SupportsIndex,
        index: ArrayLike,
        src: ArrayLike,
        reduce: Literal["sum", "mean", "amax", "amin"],
        *,
        include_self: builtins.bool = True,
    ) -> Tensor:
        """In place: Like `scatter_add`, with other ways to join. Without `include_self`, a place that gets values loses its own."""
    def index_add_(
        self, dim: SupportsIndex, index: ArrayLike, source: ArrayLike, *, alpha: builtins.float = 1
    ) -> Tensor:
        """In place: A copy with slice i of `source` added to slice `index[i]` along `dim`."""
    def index_copy_(self, dim: SupportsIndex, index: ArrayLike, source: ArrayLike) -> Tensor:
        """In place: A copy with slice i of `source`, or one value, in the place of slice `index[i]` along `dim`."""
    def index_fill_(self, dim: SupportsIndex, index: ArrayLike, source: ArrayLike) -> Tensor:
        """In place: A copy with slice i of `source`, or one value, in the place of slice `index[i]` along `dim`."""
    def abs_(self, /) -> Tensor:
        """In place: |x|, whose slope at 0 is 0."""
    def clip_(
        self,
        a_min: ArrayLike | None = None,
        a_max: ArrayLike | None = None,
        *,
        min: ArrayLike | None = None,
        max: ArrayLike | None = None,
    ) -> Tensor:
        """In place: x, raised to `min` and lowered to `max`. At a bound, the gradient goes to x.

        >>> tg.clip([-2.0, 0.5, 3.0], 0, 1)
        Tensor([0. , 0.5, 1. ])
        """
    def exp_(self, /) -> Tensor:
        """In place: e ** x."""
    def log_(self, /) -> Tensor:
        """In place: The natural logarithm."""
    def reciprocal_(self, /) -> Tensor:
        """In place: 1 / x in the dtype of x, so that integers are truncated."""
    def sign_(self, /) -> Tensor:
        """In place: -1, 0 or 1, or NaN for NaN. For complex numbers, x / |x|."""
    def sqrt_(self, /) -> Tensor:
        """In place: The square root."""
    def square_(self, /) -> Tensor:
        """In place: x * x."""
    def ceil_(self, /) -> Tensor:
        """In place: The smallest whole number that is not below x."""
    def floor_(self, /) -> Tensor:
        """In place: The largest whole number that is not above x."""
    def round_(self, decimals: builtins.int = 0) -> Tensor:
        """In place: x to so many decimal places, with ties going to the even digit.

        >>> tg.round([0.25, 1.26], 1)
        Tensor([0.2, 1.3])
        """
    def relu_(self, /) -> Tensor:
        """In place: max(x, 0), whose slope at 0 is 0."""
    def sigmoid_(self, /) -> Tensor:
        """In place: 1 / (1 + exp(-x))."""
    @overload
    def tril_(self, k: builtins.int = 0) -> Tensor:
        """In place: Matrices (..., m, n) with zeros above a diagonal."""
    @overload
    def tril_(self, diagonal: builtins.int = 0) -> Tensor:
        """In place: Matrices (..., m, n) with zeros above a diagonal."""
    @overload
    def triu_(self, k: builtins.int = 0) -> Tensor:
        """In place: Matrices (..., m, n) with zeros below a diagonal."""
    @overload
    def triu_(self, diagonal: builtins.int = 0) -> Tensor:
        """In place: Matrices (..., m, n) with zeros below a diagonal."""
    def add_(self, other: ArrayLike, *, alpha: builtins.float = 1) -> Tensor:
        """In place: x + alpha * other."""
    def pow_(self, b: ArrayLike, /) -> Tensor:
        """In place: a ** b: each element of a to the power b."""
    def tanh_(self, /) -> Tensor:
        """In place: The hyperbolic tangent."""
    def bernoulli_(self, p: ArrayLike = 0.5, *, generator: Generator | None = None) -> Tensor:
        """In place: Ones with probability `p`, and else zeros."""
    def exponential_(self, lambd: builtins.float = 1.0, *, generator: Generator | None = None) -> Tensor:
        """In place: Exponential numbers with the rate `lambd`."""
    def normal_(
        self, mean: builtins.float = 0.0, std: builtins.float = 1.0, *, generator: Generator | None = None
    ) -> Tensor:
        """In place: Normal numbers."""
    def random_(
        self,
        low: builtins.int = 0,
        high: builtins.int | None = None,
        *,
        dtype: DTypeLike | None = None,
        generator: Generator | None = None,
    ) -> Tensor:
        """In place: `randint`, with the shape and dtype of `x`."""
    def uniform_(
        self, low: builtins.float = 0.0, high: builtins.float = 1.0, /, *, generator: Generator | None = None
    ) -> Tensor:
        """In place: Uniform numbers from `low` up to `high`."""
    @property
    def grad_fn(self) -> Step | None:
        """The op that computed the tensor, if that was recorded. `tg.draw` shows them all."""
    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the tensor is on the GPU."""

class Signatures(_TorchSignatures):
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
    @overload
    def squeeze(self, axis: Axis | None = None) -> Tensor:
        """The tensor without these axes of length 1, or without all such."""
    @overload
    def squeeze(self, dim: Axis) -> Tensor:
        """The tensor without these axes of length 1, or without all such."""
    @overload
    def swapaxes(self, axis1: SupportsIndex, axis2: SupportsIndex) -> Tensor:
        """The tensor with two axes exchanged. `x.mT` exchanges the last two."""
    @overload
    def swapaxes(self, dim1: SupportsIndex, dim2: SupportsIndex) -> Tensor:
        """The tensor with two axes exchanged. `x.mT` exchanges the last two."""
    @overload
    def transpose(self, *order: Axis | None, axes: Axis | None = None) -> Tensor:
        """The axes in a new order, or reversed if none is given. `x.T` is short for that.

        >>> tg.zeros((2, 3, 4)).transpose(2, 0, 1).shape
        (4, 2, 3)
        """
    @overload
    def transpose(self, dim0: SupportsIndex, dim1: SupportsIndex) -> Tensor:
        """The axes in a new order, or reversed if none is given. `x.T` is short for that.

        >>> tg.zeros((2, 3, 4)).transpose(2, 0, 1).shape
        (4, 2, 3)
        """
    @overload
    def repeat(self, repeats: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
        """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

        >>> tg.repeat([1, 2], 2)
        Tensor([1, 1, 2, 2])
        """
    @overload
    def repeat(self, *dims: Ints) -> Tensor:
        """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

        >>> tg.repeat([1, 2], 2)
        Tensor([1, 1, 2, 2])
        """
    @overload
    def repeat(self, repeats: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
        """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

        >>> tg.repeat([1, 2], 2)
        Tensor([1, 1, 2, 2])
        """
    @overload
    def repeat(self, repeats: ArrayLike, dims: SupportsIndex | None = None) -> Tensor:
        """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

        >>> tg.repeat([1, 2], 2)
        Tensor([1, 1, 2, 2])
        """
    @overload
    def all(self, axis: Axis | None = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
        """Whether every element along `axis`, or every one of all, is true or a number other than 0."""
    @overload
    def all(self, dim: Axis | None = None, *, keepdim: bool = False, where: ArrayLike = True) -> Tensor:
        """Whether every element along `axis`, or every one of all, is true or a number other than 0."""
    @overload
    def all(self, dims: Axis | None = None, *, keepdim: bool = False, where: ArrayLike = True) -> Tensor:
        """Whether every element along `axis`, or every one of all, is true or a number other than 0."""
    @overload
    def any(self, axis: Axis | None = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
        """Whether any element along `axis`, or any at all, is true or a number other than 0."""
    @overload
    def any(self, dim: Axis | None = None, *, keepdim: bool = False, where: ArrayLike = True) -> Tensor:
        """Whether any element along `axis`, or any at all, is true or a number other than 0."""
    @overload
    def any(self, dims: Axis | None = None, *, keepdim: bool = False, where: ArrayLike = True) -> Tensor:
        """Whether any element along `axis`, or any at all, is true or a number other than 0."""
    @overload
    def argmax(self, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
        """The position of the first largest element, along one axis or in the flattened tensor.

        >>> tg.argmax([[1, 9], [8, 2]], axis=1)
        Tensor([1, 0])
        """
    @overload
    def argmax(self, dim: SupportsIndex | None = None, *, keepdim: bool = False) -> Tensor:
        """The position of the first largest element, along one axis or in the flattened tensor.

        >>> tg.argmax([[1, 9], [8, 2]], axis=1)
        Tensor([1, 0])
        """
    @overload
    def argmax(self, dims: SupportsIndex | None = None, *, keepdim: bool = False) -> Tensor:
        """The position of the first largest element, along one axis or in the flattened tensor.

        >>> tg.argmax([[1, 9], [8, 2]], axis=1)
        Tensor([1, 0])
        """
    @overload
    def argmin(self, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
        """The position of the first smallest element, along one axis or in the flattened tensor."""
    @overload
    def argmin(self, dim: SupportsIndex | None = None, *, keepdim: bool = False) -> Tensor:
        """The position of the first smallest element, along one axis or in the flattened tensor."""
    @overload
    def argmin(self, dims: SupportsIndex | None = None, *, keepdim: bool = False) -> Tensor:
        """The position of the first smallest element, along one axis or in the flattened tensor."""
    @overload
    def logsumexp(self, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
        """log(sum(exp(x))), without overflow.

        >>> tg.logsumexp([1000.0, -tg.inf])
        Tensor(1000.)
        """
    @overload
    def logsumexp(self, dim: Axis | None = None, *, keepdim: bool = False) -> Tensor:
        """log(sum(exp(x))), without overflow.

        >>> tg.logsumexp([1000.0, -tg.inf])
        Tensor(1000.)
        """
    @overload
    def logsumexp(self, dims: Axis | None = None, *, keepdim: bool = False) -> Tensor:
        """log(sum(exp(x))), without overflow.

        >>> tg.logsumexp([1000.0, -tg.inf])
        Tensor(1000.)
        """
    @overload
    def max(
        self,
        axis: Axis | None = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The largest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
    def max(self, dim: SupportsIndex, keepdim: bool = False) -> Found:
        """The largest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
    def mean(
        self,
        axis: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdims: bool = False,
        where: ArrayLike = True,
    ) -> Tensor:
        """The arithmetic mean along `axis`, or of all elements. The arguments are those of `sum`."""
    @overload
    def mean(
        self, dim: Axis | None = None, dtype: DTypeLike | None = None, *, keepdim: bool = False, where: ArrayLike = True
    ) -> Tensor:
        """The arithmetic mean along `axis`, or of all elements. The arguments are those of `sum`."""
    @overload
    def mean(
        self,
        dims: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdim: bool = False,
        where: ArrayLike = True,
    ) -> Tensor:
        """The arithmetic mean along `axis`, or of all elements. The arguments are those of `sum`."""
    @overload
    def min(
        self,
        axis: Axis | None = None,
        *,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The smallest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
    def min(self, dim: SupportsIndex, keepdim: bool = False) -> Found:
        """The smallest element along `axis`, or of all. Ties share the gradient equally."""
    @overload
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
    @overload
    def std(
        self, dim: Axis | None = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
    ) -> Tensor:
        """The square root of `var`, even if that is too large or small for a float. Where it is 0, so is its gradient."""
    @overload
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
    @overload
    def sum(
        self,
        dim: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdim: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The sum along `axis`, which is an int, a tuple of ints, or None for all axes.

        `keepdims` leaves those axes in the result, at length 1. `dtype` is that of the work and of the result.
        Only the elements for which `where` holds are counted, and `initial` is added to them.

        >>> tg.sum([[1, 2], [3, 4]], axis=0)
        Tensor([4, 6])
        """
    @overload
    def sum(
        self,
        dims: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdim: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The sum along `axis`, which is an int, a tuple of ints, or None for all axes.

        `keepdims` leaves those axes in the result, at length 1. `dtype` is that of the work and of the result.
        Only the elements for which `where` holds are counted, and `initial` is added to them.

        >>> tg.sum([[1, 2], [3, 4]], axis=0)
        Tensor([4, 6])
        """
    @overload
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
    @overload
    def var(
        self, dim: Axis | None = None, unbiased: bool = True, keepdim: bool = False, *, correction: float | None = None
    ) -> Tensor:
        """The variance. It divides by n - ddof, so by n as in NumPy, where PyTorch divides by n - 1.

        `correction` is another name for `ddof`. `where` is as for `sum`, and `mean` is the centre to measure from.
        """
    @overload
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
    @overload
    def prod(
        self,
        dim: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdim: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The product along `axis`, or of all elements. The arguments are those of `sum`."""
    @overload
    def prod(
        self,
        dims: Axis | None = None,
        dtype: DTypeLike | None = None,
        *,
        keepdim: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """The product along `axis`, or of all elements. The arguments are those of `sum`."""
    @overload
    def cumprod(self, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running product along an axis, or of the flattened tensor. Its gradient is exact at zeros too."""
    @overload
    def cumprod(self, dim: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running product along an axis, or of the flattened tensor. Its gradient is exact at zeros too."""
    @overload
    def cumprod(self, dims: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running product along an axis, or of the flattened tensor. Its gradient is exact at zeros too."""
    @overload
    def cumsum(self, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running sum along an axis, or of the flattened tensor.

        >>> tg.cumsum([1, 2, 3])
        Tensor([1, 3, 6])
        """
    @overload
    def cumsum(self, dim: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
        """The running sum along an axis, or of the flattened tensor.

        >>> tg.cumsum([1, 2, 3])
        Tensor([1, 3, 6])
        """
    @overload
    def cumsum(self, dims: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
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
    @overload
    def diagonal(self, offset: int = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1) -> Tensor:
        """A view of the diagonal of two axes, which becomes the last axis.

        >>> tg.diagonal([[1, 2], [3, 4]])
        Tensor([1, 4])
        """
    @overload
    def diagonal(self, offset: int = 0, dim1: SupportsIndex = 0, dim2: SupportsIndex = 1) -> Tensor:
        """A view of the diagonal of two axes, which becomes the last axis.

        >>> tg.diagonal([[1, 2], [3, 4]])
        Tensor([1, 4])
        """
    @overload
    def trace(
        self, offset: int = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The sum of `diagonal`."""
    @overload
    def trace(
        self, offset: int = 0, dim1: SupportsIndex = 0, dim2: SupportsIndex = 1, dtype: DTypeLike | None = None
    ) -> Tensor:
        """The sum of `diagonal`."""
    def choose(self, choices: Sequence[ArrayLike] | Tensor | np.ndarray, *, mode: str = "raise") -> Tensor:
        """For each element, that of `choices[x]`. All broadcast together."""
    @overload
    def take(self, indices: ArrayLike, axis: SupportsIndex | None = None, *, mode: str = "raise") -> Tensor:
        """The slices at `indices` along an axis, or those elements of the flattened tensor.

        An index that is out of range raises, unless `mode` is "wrap" or "clip".

        >>> tg.take([10, 20, 30], [0, 4], mode="wrap")
        Tensor([10, 20])
        """
    @overload
    def take(self, indices: ArrayLike, dim: SupportsIndex | None = None, *, mode: str = "raise") -> Tensor:
        """The slices at `indices` along an axis, or those elements of the flattened tensor.

        An index that is out of range raises, unless `mode` is "wrap" or "clip".

        >>> tg.take([10, 20, 30], [0, 4], mode="wrap")
        Tensor([10, 20])
        """
    @overload
    def take(self, indices: ArrayLike, dims: SupportsIndex | None = None, *, mode: str = "raise") -> Tensor:
        """The slices at `indices` along an axis, or those elements of the flattened tensor.

        An index that is out of range raises, unless `mode` is "wrap" or "clip".

        >>> tg.take([10, 20, 30], [0, 4], mode="wrap")
        Tensor([10, 20])
        """
    def compress(self, condition: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
        """The slices along an axis for which the vector `condition` holds, as in `tg.compress(condition, x)`."""
    @overload
    def nonzero(self) -> tuple[np.ndarray, ...]:
        """The positions of the elements that are not 0, as a NumPy array for each axis."""
    @overload
    def nonzero(self, *, as_tuple: bool) -> Any:
        """The positions of the elements that are not 0, as a NumPy array for each axis."""
    @overload
    def argpartition(self, kth: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
        """Positions that put element `kth` in its sorted place, and no larger one before it. It sorts fully."""
    @overload
    def argpartition(self, kth: ArrayLike, dim: SupportsIndex | None = -1) -> Tensor:
        """Positions that put element `kth` in its sorted place, and no larger one before it. It sorts fully."""
    @overload
    def argpartition(self, kth: ArrayLike, dims: SupportsIndex | None = -1) -> Tensor:
        """Positions that put element `kth` in its sorted place, and no larger one before it. It sorts fully."""
    @overload
    def argsort(
        self, axis: SupportsIndex | None = -1, kind: str | None = None, *, stable: bool | None = None
    ) -> Tensor:
        """The positions that sort a tensor along an axis. The sort is stable, whatever `kind` and `stable` say."""
    @overload
    def argsort(self, dim: SupportsIndex = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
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
    @overload
    def sort(self, axis: SupportsIndex = -1, kind: str | None = None, *, stable: bool | None = None) -> None:
        """Sorts the tensor itself along an axis. For a sorted copy, use `tg.sort`."""
    @overload
    def sort(self, dim: SupportsIndex = -1, descending: bool = False, *, stable: bool = False) -> Found:
        """Sorts the tensor itself along an axis. For a sorted copy, use `tg.sort`."""
    def add(self, other: ArrayLike, *, alpha: float = 1) -> Tensor:
        """x + alpha * other."""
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
    @overload
    def log_softmax(self, axis: SupportsIndex = -1) -> Tensor:
        """log(softmax(x)), accurate where the softmax is tiny.

        >>> tg.log_softmax([0.0, -1000.0])
        Tensor([    0., -1000.])
        """
    @overload
    def log_softmax(self, dim: SupportsIndex = -1) -> Tensor:
        """log(softmax(x)), accurate where the softmax is tiny.

        >>> tg.log_softmax([0.0, -1000.0])
        Tensor([    0., -1000.])
        """
    @overload
    def log_softmax(self, dims: SupportsIndex = -1) -> Tensor:
        """log(softmax(x)), accurate where the softmax is tiny.

        >>> tg.log_softmax([0.0, -1000.0])
        Tensor([    0., -1000.])
        """
    def relu(self, /) -> Tensor:
        """max(x, 0), whose slope at 0 is 0."""
    def sigmoid(self, /) -> Tensor:
        """1 / (1 + exp(-x))."""
    @overload
    def softmax(self, axis: SupportsIndex = -1) -> Tensor:
        """exp(x), scaled to sum to 1 along an axis. A row of nothing but -inf gives zeros.

        >>> tg.softmax([1000.0, 1000.0])
        Tensor([0.5, 0.5])
        """
    @overload
    def softmax(self, dim: SupportsIndex = -1) -> Tensor:
        """exp(x), scaled to sum to 1 along an axis. A row of nothing but -inf gives zeros.

        >>> tg.softmax([1000.0, 1000.0])
        Tensor([0.5, 0.5])
        """
    @overload
    def softmax(self, dims: SupportsIndex = -1) -> Tensor:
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

@overload
def all(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
    """Whether every element along `axis`, or every one of all, is true or a number other than 0."""

@overload
def all(x: ArrayLike, dim: Axis | None = None, *, keepdim: bool = False, where: ArrayLike = True) -> Tensor:
    """Whether every element along `axis`, or every one of all, is true or a number other than 0."""

@overload
def all(x: ArrayLike, dims: Axis | None = None, *, keepdim: bool = False, where: ArrayLike = True) -> Tensor:
    """Whether every element along `axis`, or every one of all, is true or a number other than 0."""

@overload
def amax(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def amax(
    x: ArrayLike,
    dim: Axis | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def amax(
    x: ArrayLike,
    dims: Axis | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def amin(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def amin(
    x: ArrayLike,
    dim: Axis | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def amin(
    x: ArrayLike,
    dims: Axis | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def any(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False, where: ArrayLike = True) -> Tensor:
    """Whether any element along `axis`, or any at all, is true or a number other than 0."""

@overload
def any(x: ArrayLike, dim: Axis | None = None, *, keepdim: bool = False, where: ArrayLike = True) -> Tensor:
    """Whether any element along `axis`, or any at all, is true or a number other than 0."""

@overload
def any(x: ArrayLike, dims: Axis | None = None, *, keepdim: bool = False, where: ArrayLike = True) -> Tensor:
    """Whether any element along `axis`, or any at all, is true or a number other than 0."""

@overload
def append(x: ArrayLike, values: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """`concatenate([x, values], axis)`, which by default flattens both."""

@overload
def append(x: ArrayLike, values: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
    """`concatenate([x, values], axis)`, which by default flattens both."""

@overload
def append(x: ArrayLike, values: ArrayLike, dims: SupportsIndex | None = None) -> Tensor:
    """`concatenate([x, values], axis)`, which by default flattens both."""

@overload
def arange(*bounds: SupportsFloat, **options: Unpack[DTypeOptions]) -> Tensor:
    """`arange(stop)`, `arange(start, stop)` or `arange(start, stop, step)`: evenly spaced values short of `stop`."""

@overload
def arange(
    start: SupportsFloat = 0, end: SupportsFloat | None = None, step: SupportsFloat = 1, **options: Unpack[DTypeOptions]
) -> Tensor:
    """`arange(stop)`, `arange(start, stop)` or `arange(start, stop, step)`: evenly spaced values short of `stop`."""

@overload
def argmax(x: ArrayLike, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element, along one axis or in the flattened tensor.

    >>> tg.argmax([[1, 9], [8, 2]], axis=1)
    Tensor([1, 0])
    """

@overload
def argmax(x: ArrayLike, dim: SupportsIndex | None = None, *, keepdim: bool = False) -> Tensor:
    """The position of the first largest element, along one axis or in the flattened tensor.

    >>> tg.argmax([[1, 9], [8, 2]], axis=1)
    Tensor([1, 0])
    """

@overload
def argmax(x: ArrayLike, dims: SupportsIndex | None = None, *, keepdim: bool = False) -> Tensor:
    """The position of the first largest element, along one axis or in the flattened tensor.

    >>> tg.argmax([[1, 9], [8, 2]], axis=1)
    Tensor([1, 0])
    """

@overload
def argmin(x: ArrayLike, axis: SupportsIndex | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element, along one axis or in the flattened tensor."""

@overload
def argmin(x: ArrayLike, dim: SupportsIndex | None = None, *, keepdim: bool = False) -> Tensor:
    """The position of the first smallest element, along one axis or in the flattened tensor."""

@overload
def argmin(x: ArrayLike, dims: SupportsIndex | None = None, *, keepdim: bool = False) -> Tensor:
    """The position of the first smallest element, along one axis or in the flattened tensor."""

@overload
def argpartition(x: ArrayLike, kth: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
    """Positions that put element `kth` in its sorted place, and no larger one before it. It sorts fully."""

@overload
def argpartition(x: ArrayLike, kth: ArrayLike, dim: SupportsIndex | None = -1) -> Tensor:
    """Positions that put element `kth` in its sorted place, and no larger one before it. It sorts fully."""

@overload
def argpartition(x: ArrayLike, kth: ArrayLike, dims: SupportsIndex | None = -1) -> Tensor:
    """Positions that put element `kth` in its sorted place, and no larger one before it. It sorts fully."""

@overload
def argsort(
    x: ArrayLike, axis: SupportsIndex | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Tensor:
    """The positions that sort a tensor along an axis. The sort is stable, whatever `kind` and `stable` say."""

@overload
def argsort(x: ArrayLike, dim: SupportsIndex = -1, descending: bool = False, *, stable: bool = False) -> Tensor:
    """The positions that sort a tensor along an axis. The sort is stable, whatever `kind` and `stable` say."""

@overload
def array_split(x: ArrayLike, indices_or_sections: Ints, axis: SupportsIndex = 0) -> list[Tensor]:
    """Like `split`, but the first parts may be longer by one."""

@overload
def array_split(x: ArrayLike, indices_or_sections: Ints, dim: SupportsIndex = 0) -> list[Tensor]:
    """Like `split`, but the first parts may be longer by one."""

@overload
def array_split(x: ArrayLike, indices_or_sections: Ints, dims: SupportsIndex = 0) -> list[Tensor]:
    """Like `split`, but the first parts may be longer by one."""

@overload
def average(
    x: ArrayLike, axis: Axis | None = None, weights: ArrayLike | None = None, *, keepdims: bool = False
) -> Tensor:
    """The mean under `weights`, which have the shape of `x` or of the axes that are reduced.

    >>> tg.average([1, 5], weights=[3, 1])
    Tensor(2.)
    """

@overload
def average(
    x: ArrayLike, dim: Axis | None = None, weights: ArrayLike | None = None, *, keepdim: bool = False
) -> Tensor:
    """The mean under `weights`, which have the shape of `x` or of the axes that are reduced.

    >>> tg.average([1, 5], weights=[3, 1])
    Tensor(2.)
    """

@overload
def average(
    x: ArrayLike, dims: Axis | None = None, weights: ArrayLike | None = None, *, keepdim: bool = False
) -> Tensor:
    """The mean under `weights`, which have the shape of `x` or of the axes that are reduced.

    >>> tg.average([1, 5], weights=[3, 1])
    Tensor(2.)
    """

@overload
def compress(condition: ArrayLike, x: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """The slices along an axis for which the vector `condition` holds. Its values must be known."""

@overload
def compress(condition: ArrayLike, x: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
    """The slices along an axis for which the vector `condition` holds. Its values must be known."""

@overload
def compress(condition: ArrayLike, x: ArrayLike, dims: SupportsIndex | None = None) -> Tensor:
    """The slices along an axis for which the vector `condition` holds. Its values must be known."""

@overload
def concat(tensors: Iterable[ArrayLike], axis: SupportsIndex | None = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if it is None.

    >>> tg.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """

@overload
def concat(tensors: Iterable[ArrayLike], dim: SupportsIndex | None = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if it is None.

    >>> tg.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """

@overload
def concat(tensors: Iterable[ArrayLike], dims: SupportsIndex | None = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if it is None.

    >>> tg.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """

@overload
def concatenate(
    tensors: Iterable[ArrayLike], axis: SupportsIndex | None = 0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if it is None.

    >>> tg.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """

@overload
def concatenate(
    tensors: Iterable[ArrayLike], dim: SupportsIndex | None = 0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if it is None.

    >>> tg.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """

@overload
def concatenate(
    tensors: Iterable[ArrayLike], dims: SupportsIndex | None = 0, *, dtype: DTypeLike | None = None
) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if it is None.

    >>> tg.concatenate([[1, 2], [3]])
    Tensor([1, 2, 3])
    """

@overload
def count_nonzero(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are not 0."""

@overload
def count_nonzero(x: ArrayLike, dim: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """How many elements are not 0."""

@overload
def count_nonzero(x: ArrayLike, dims: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """How many elements are not 0."""

@overload
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: SupportsIndex = -1,
    axisb: SupportsIndex = -1,
    axisc: SupportsIndex = -1,
    axis: SupportsIndex | None = None,
) -> Tensor:
    """The cross product: (..., 3) and (..., 3) give (..., 3). `axis` sets all three of the vectors' axes.

    A vector of length 2 has a third component of 0. For two such, the result is its third component alone.

    >>> tg.cross([1, 0, 0], [0, 1, 0])
    Tensor([0, 0, 1])
    """

@overload
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: SupportsIndex = -1,
    axisb: SupportsIndex = -1,
    axisc: SupportsIndex = -1,
    dim: SupportsIndex | None = None,
) -> Tensor:
    """The cross product: (..., 3) and (..., 3) give (..., 3). `axis` sets all three of the vectors' axes.

    A vector of length 2 has a third component of 0. For two such, the result is its third component alone.

    >>> tg.cross([1, 0, 0], [0, 1, 0])
    Tensor([0, 0, 1])
    """

@overload
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: SupportsIndex = -1,
    axisb: SupportsIndex = -1,
    axisc: SupportsIndex = -1,
    dims: SupportsIndex | None = None,
) -> Tensor:
    """The cross product: (..., 3) and (..., 3) give (..., 3). `axis` sets all three of the vectors' axes.

    A vector of length 2 has a third component of 0. For two such, the result is its third component alone.

    >>> tg.cross([1, 0, 0], [0, 1, 0])
    Tensor([0, 0, 1])
    """

@overload
def cumprod(x: ArrayLike, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis, or of the flattened tensor. Its gradient is exact at zeros too."""

@overload
def cumprod(x: ArrayLike, dim: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis, or of the flattened tensor. Its gradient is exact at zeros too."""

@overload
def cumprod(x: ArrayLike, dims: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis, or of the flattened tensor. Its gradient is exact at zeros too."""

@overload
def cumsum(x: ArrayLike, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis, or of the flattened tensor.

    >>> tg.cumsum([1, 2, 3])
    Tensor([1, 3, 6])
    """

@overload
def cumsum(x: ArrayLike, dim: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis, or of the flattened tensor.

    >>> tg.cumsum([1, 2, 3])
    Tensor([1, 3, 6])
    """

@overload
def cumsum(x: ArrayLike, dims: SupportsIndex | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis, or of the flattened tensor.

    >>> tg.cumsum([1, 2, 3])
    Tensor([1, 3, 6])
    """

@overload
def cumulative_prod(
    x: ArrayLike, /, *, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumprod` along an axis, which only a vector may leave out. With `include_initial` it starts with a 1."""

@overload
def cumulative_prod(
    x: ArrayLike, /, *, dim: SupportsIndex | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumprod` along an axis, which only a vector may leave out. With `include_initial` it starts with a 1."""

@overload
def cumulative_prod(
    x: ArrayLike, /, *, dims: SupportsIndex | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumprod` along an axis, which only a vector may leave out. With `include_initial` it starts with a 1."""

@overload
def cumulative_sum(
    x: ArrayLike, /, *, axis: SupportsIndex | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumsum` along an axis, which only a vector may leave out. With `include_initial` it starts with a 0.

    >>> tg.cumulative_sum([1, 2, 3], include_initial=True)
    Tensor([0, 1, 3, 6])
    """

@overload
def cumulative_sum(
    x: ArrayLike, /, *, dim: SupportsIndex | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumsum` along an axis, which only a vector may leave out. With `include_initial` it starts with a 0.

    >>> tg.cumulative_sum([1, 2, 3], include_initial=True)
    Tensor([0, 1, 3, 6])
    """

@overload
def cumulative_sum(
    x: ArrayLike, /, *, dims: SupportsIndex | None = None, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """`cumsum` along an axis, which only a vector may leave out. With `include_initial` it starts with a 0.

    >>> tg.cumulative_sum([1, 2, 3], include_initial=True)
    Tensor([0, 1, 3, 6])
    """

@overload
def delete(x: ArrayLike, obj: Index, axis: SupportsIndex | None = None) -> Tensor:
    """A copy without the slices that the index `obj` names along an axis."""

@overload
def delete(x: ArrayLike, obj: Index, dim: SupportsIndex | None = None) -> Tensor:
    """A copy without the slices that the index `obj` names along an axis."""

@overload
def delete(x: ArrayLike, obj: Index, dims: SupportsIndex | None = None) -> Tensor:
    """A copy without the slices that the index `obj` names along an axis."""

@overload
def diag(x: ArrayLike, k: int = 0) -> Tensor:
    """The diagonal of a matrix, or a matrix with a vector on its diagonal.

    >>> tg.diag([1, 2])
    Tensor([[1, 0],
            [0, 2]])
    """

@overload
def diag(x: ArrayLike, diagonal: int = 0) -> Tensor:
    """The diagonal of a matrix, or a matrix with a vector on its diagonal.

    >>> tg.diag([1, 2])
    Tensor([[1, 0],
            [0, 2]])
    """

@overload
def diagflat(x: ArrayLike, k: int = 0) -> Tensor:
    """A square matrix with the flattened `x` on a diagonal."""

@overload
def diagflat(x: ArrayLike, diagonal: int = 0) -> Tensor:
    """A square matrix with the flattened `x` on a diagonal."""

@overload
def diagonal(x: ArrayLike, offset: int = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1) -> Tensor:
    """A view of the diagonal of two axes, which becomes the last axis.

    >>> tg.diagonal([[1, 2], [3, 4]])
    Tensor([1, 4])
    """

@overload
def diagonal(x: ArrayLike, offset: int = 0, dim1: SupportsIndex = 0, dim2: SupportsIndex = 1) -> Tensor:
    """A view of the diagonal of two axes, which becomes the last axis.

    >>> tg.diagonal([[1, 2], [3, 4]])
    Tensor([1, 4])
    """

@overload
def diff(
    x: ArrayLike,
    n: int = 1,
    axis: SupportsIndex = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """x[i + 1] - x[i] along an axis, `n` times over. `prepend` and `append` are first joined to its ends.

    >>> tg.diff([1, 4, 9], prepend=0)
    Tensor([1, 3, 5])
    """

@overload
def diff(
    x: ArrayLike, n: int = 1, dim: SupportsIndex = -1, prepend: ArrayLike | None = None, append: ArrayLike | None = None
) -> Tensor:
    """x[i + 1] - x[i] along an axis, `n` times over. `prepend` and `append` are first joined to its ends.

    >>> tg.diff([1, 4, 9], prepend=0)
    Tensor([1, 3, 5])
    """

@overload
def diff(
    x: ArrayLike,
    n: int = 1,
    dims: SupportsIndex = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
) -> Tensor:
    """x[i + 1] - x[i] along an axis, `n` times over. `prepend` and `append` are first joined to its ends.

    >>> tg.diff([1, 4, 9], prepend=0)
    Tensor([1, 3, 5])
    """

@overload
def expand_dims(x: ArrayLike, axis: Axis) -> Tensor:
    """The tensor with new axes of length 1, at these places in the result."""

@overload
def expand_dims(x: ArrayLike, dim: Axis) -> Tensor:
    """The tensor with new axes of length 1, at these places in the result."""

@overload
def expand_dims(x: ArrayLike, dims: Axis) -> Tensor:
    """The tensor with new axes of length 1, at these places in the result."""

@overload
def eye(N: int, M: int | None = None, k: int = 0, dtype: DTypeLike | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix of `N` rows and `M` columns with ones on its diagonal, or `k` places above it."""

@overload
def eye(
    N: int, M: int | None = None, diagonal: int = 0, dtype: DTypeLike | None = None, **options: Unpack[Options]
) -> Tensor:
    """A matrix of `N` rows and `M` columns with ones on its diagonal, or `k` places above it."""

@overload
def flip(x: ArrayLike, axis: Axis | None = None) -> Tensor:
    """A view that runs backwards along these axes, or along all.

    >>> tg.flip([1, 2, 3])
    Tensor([3, 2, 1])
    """

@overload
def flip(x: ArrayLike, dim: Axis | None = None) -> Tensor:
    """A view that runs backwards along these axes, or along all.

    >>> tg.flip([1, 2, 3])
    Tensor([3, 2, 1])
    """

@overload
def flip(x: ArrayLike, dims: Axis | None = None) -> Tensor:
    """A view that runs backwards along these axes, or along all.

    >>> tg.flip([1, 2, 3])
    Tensor([3, 2, 1])
    """

@overload
def full(shape: ShapeLike, fill_value: ArrayLike, dtype: DTypeLike | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor filled with one value, whose dtype it takes by default. A tensor as the value gets its gradient."""

@overload
def full(size: ShapeLike, fill_value: ArrayLike, **options: Unpack[DTypeOptions]) -> Tensor:
    """A tensor filled with one value, whose dtype it takes by default. A tensor as the value gets its gradient."""

@overload
def gradient(f: ArrayLike, *spacings: ArrayLike, axis: Axis | None = None, edge_order: int = 1) -> Tensor | Any:
    """NumPy's finite differences of samples, one tensor for each axis. To differentiate a function, use `tg.grad`.

    A spacing is a step, or the vector of points along an axis.

    >>> tg.gradient([1.0, 4.0, 9.0], edge_order=2)
    Tensor([2., 4., 6.])
    """

@overload
def gradient(f: ArrayLike, *spacings: ArrayLike, dim: Axis | None = None, edge_order: int = 1) -> Tensor | Any:
    """NumPy's finite differences of samples, one tensor for each axis. To differentiate a function, use `tg.grad`.

    A spacing is a step, or the vector of points along an axis.

    >>> tg.gradient([1.0, 4.0, 9.0], edge_order=2)
    Tensor([2., 4., 6.])
    """

@overload
def gradient(f: ArrayLike, *spacings: ArrayLike, dims: Axis | None = None, edge_order: int = 1) -> Tensor | Any:
    """NumPy's finite differences of samples, one tensor for each axis. To differentiate a function, use `tg.grad`.

    A spacing is a step, or the vector of points along an axis.

    >>> tg.gradient([1.0, 4.0, 9.0], edge_order=2)
    Tensor([2., 4., 6.])
    """

@overload
def insert(x: ArrayLike, obj: Index, values: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """A copy with `values` put in before the slices that the index `obj` names along an axis."""

@overload
def insert(x: ArrayLike, obj: Index, values: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
    """A copy with `values` put in before the slices that the index `obj` names along an axis."""

@overload
def insert(x: ArrayLike, obj: Index, values: ArrayLike, dims: SupportsIndex | None = None) -> Tensor:
    """A copy with `values` put in before the slices that the index `obj` names along an axis."""

@overload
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

@overload
def linspace(
    start: ArrayLike,
    end: ArrayLike,
    steps: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, which may be tensors.

    >>> tg.linspace(0, 1, 5)
    Tensor([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """

@overload
def log_softmax(x: ArrayLike, axis: SupportsIndex = -1) -> Tensor:
    """log(softmax(x)), accurate where the softmax is tiny.

    >>> tg.log_softmax([0.0, -1000.0])
    Tensor([    0., -1000.])
    """

@overload
def log_softmax(x: ArrayLike, dim: SupportsIndex = -1) -> Tensor:
    """log(softmax(x)), accurate where the softmax is tiny.

    >>> tg.log_softmax([0.0, -1000.0])
    Tensor([    0., -1000.])
    """

@overload
def log_softmax(x: ArrayLike, dims: SupportsIndex = -1) -> Tensor:
    """log(softmax(x)), accurate where the softmax is tiny.

    >>> tg.log_softmax([0.0, -1000.0])
    Tensor([    0., -1000.])
    """

@overload
def logspace(start: ArrayLike, stop: ArrayLike, num: int = 50, endpoint: bool = True, base: ArrayLike = 10.0) -> Tensor:
    """`base` to the powers in `linspace(start, stop, num, endpoint)`."""

@overload
def logspace(
    start: ArrayLike, end: ArrayLike, steps: int = 50, endpoint: bool = True, base: ArrayLike = 10.0
) -> Tensor:
    """`base` to the powers in `linspace(start, stop, num, endpoint)`."""

@overload
def logsumexp(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow.

    >>> tg.logsumexp([1000.0, -tg.inf])
    Tensor(1000.)
    """

@overload
def logsumexp(x: ArrayLike, dim: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow.

    >>> tg.logsumexp([1000.0, -tg.inf])
    Tensor(1000.)
    """

@overload
def logsumexp(x: ArrayLike, dims: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """log(sum(exp(x))), without overflow.

    >>> tg.logsumexp([1000.0, -tg.inf])
    Tensor(1000.)
    """

@overload
def max(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The largest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def max(x: ArrayLike, dim: SupportsIndex, keepdim: bool = False) -> Found:
    """The largest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def mean(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """The arithmetic mean along `axis`, or of all elements. The arguments are those of `sum`."""

@overload
def mean(
    x: ArrayLike,
    dim: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """The arithmetic mean along `axis`, or of all elements. The arguments are those of `sum`."""

@overload
def mean(
    x: ArrayLike,
    dims: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """The arithmetic mean along `axis`, or of all elements. The arguments are those of `sum`."""

@overload
def median(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two."""

@overload
def median(x: ArrayLike, dim: SupportsIndex, keepdim: bool = False) -> Found:
    """The middle element, or the mean of the middle two."""

def meshgrid(*vectors: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    """The coordinates of all points of a grid. With "xy" the first two axes are swapped, and with "ij" they are not.

    >>> [x.shape for x in tg.meshgrid([1, 2, 3], [4, 5])]
    [(2, 3), (2, 3)]
    """

@overload
def min(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The smallest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def min(x: ArrayLike, dim: SupportsIndex, keepdim: bool = False) -> Found:
    """The smallest element along `axis`, or of all. Ties share the gradient equally."""

@overload
def nanmax(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`max` of the elements that are not NaN, or NaN if all are."""

@overload
def nanmax(
    x: ArrayLike,
    dim: Axis | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`max` of the elements that are not NaN, or NaN if all are."""

@overload
def nanmax(
    x: ArrayLike,
    dims: Axis | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`max` of the elements that are not NaN, or NaN if all are."""

@overload
def nanmean(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """`mean` of the elements that are not NaN."""

@overload
def nanmean(
    x: ArrayLike,
    dim: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """`mean` of the elements that are not NaN."""

@overload
def nanmean(
    x: ArrayLike,
    dims: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    where: ArrayLike = True,
) -> Tensor:
    """`mean` of the elements that are not NaN."""

@overload
def nanmin(
    x: ArrayLike,
    axis: Axis | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`min` of the elements that are not NaN, or NaN if all are."""

@overload
def nanmin(
    x: ArrayLike,
    dim: Axis | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`min` of the elements that are not NaN, or NaN if all are."""

@overload
def nanmin(
    x: ArrayLike,
    dims: Axis | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`min` of the elements that are not NaN, or NaN if all are."""

@overload
def nanprod(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`prod` of the elements that are not NaN."""

@overload
def nanprod(
    x: ArrayLike,
    dim: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`prod` of the elements that are not NaN."""

@overload
def nanprod(
    x: ArrayLike,
    dims: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`prod` of the elements that are not NaN."""

@overload
def nanstd(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`std` of the elements that are not NaN."""

@overload
def nanstd(
    x: ArrayLike,
    dim: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdim: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`std` of the elements that are not NaN."""

@overload
def nanstd(
    x: ArrayLike,
    dims: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdim: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`std` of the elements that are not NaN."""

@overload
def nansum(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`sum` of the elements that are not NaN."""

@overload
def nansum(
    x: ArrayLike,
    dim: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`sum` of the elements that are not NaN."""

@overload
def nansum(
    x: ArrayLike,
    dims: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """`sum` of the elements that are not NaN."""

@overload
def nanvar(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`var` of the elements that are not NaN."""

@overload
def nanvar(
    x: ArrayLike,
    dim: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdim: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`var` of the elements that are not NaN."""

@overload
def nanvar(
    x: ArrayLike,
    dims: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdim: bool = False,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: float | None = None,
) -> Tensor:
    """`var` of the elements that are not NaN."""

@overload
def partition(x: ArrayLike, kth: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
    """A copy with element `kth` in its sorted place, and no larger one before it. It sorts fully."""

@overload
def partition(x: ArrayLike, kth: ArrayLike, dim: SupportsIndex | None = -1) -> Tensor:
    """A copy with element `kth` in its sorted place, and no larger one before it. It sorts fully."""

@overload
def partition(x: ArrayLike, kth: ArrayLike, dims: SupportsIndex | None = -1) -> Tensor:
    """A copy with element `kth` in its sorted place, and no larger one before it. It sorts fully."""

@overload
def percentile(x: ArrayLike, q: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""

@overload
def percentile(x: ArrayLike, q: ArrayLike, dim: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""

@overload
def percentile(x: ArrayLike, q: ArrayLike, dims: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""

@overload
def permute_dims(x: ArrayLike, *order: Axis | None, axes: Axis | None = None) -> Tensor:
    """The axes in a new order, or reversed if none is given. `x.T` is short for that.

    >>> tg.zeros((2, 3, 4)).transpose(2, 0, 1).shape
    (4, 2, 3)
    """

@overload
def permute_dims(x: ArrayLike, dim0: SupportsIndex, dim1: SupportsIndex) -> Tensor:
    """The axes in a new order, or reversed if none is given. `x.T` is short for that.

    >>> tg.zeros((2, 3, 4)).transpose(2, 0, 1).shape
    (4, 2, 3)
    """

@overload
def prod(
    x: ArrayLike,
    axis: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The product along `axis`, or of all elements. The arguments are those of `sum`."""

@overload
def prod(
    x: ArrayLike,
    dim: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The product along `axis`, or of all elements. The arguments are those of `sum`."""

@overload
def prod(
    x: ArrayLike,
    dims: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The product along `axis`, or of all elements. The arguments are those of `sum`."""

@overload
def ptp(x: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""

@overload
def ptp(x: ArrayLike, dim: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """The largest element less the smallest."""

@overload
def ptp(x: ArrayLike, dims: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """The largest element less the smallest."""

@overload
def put_along_axis(x: Tensor, indices: ArrayLike, values: ArrayLike, axis: SupportsIndex | None) -> None:
    """Writes `values` to the elements that `take_along_axis` would read."""

@overload
def put_along_axis(x: Tensor, indices: ArrayLike, values: ArrayLike, dim: SupportsIndex | None) -> None:
    """Writes `values` to the elements that `take_along_axis` would read."""

@overload
def put_along_axis(x: Tensor, indices: ArrayLike, values: ArrayLike, dims: SupportsIndex | None) -> None:
    """Writes `values` to the elements that `take_along_axis` would read."""

@overload
def quantile(x: ArrayLike, q: ArrayLike, axis: Axis | None = None, *, keepdims: bool = False) -> Tensor:
    """The values below which the fractions `q` of the elements lie, interpolated linearly. `q` is a constant.

    >>> tg.quantile([4, 0, 2], [0.25, 1])
    Tensor([1., 4.])
    """

@overload
def quantile(x: ArrayLike, q: ArrayLike, dim: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """The values below which the fractions `q` of the elements lie, interpolated linearly. `q` is a constant.

    >>> tg.quantile([4, 0, 2], [0.25, 1])
    Tensor([1., 4.])
    """

@overload
def quantile(x: ArrayLike, q: ArrayLike, dims: Axis | None = None, *, keepdim: bool = False) -> Tensor:
    """The values below which the fractions `q` of the elements lie, interpolated linearly. `q` is a constant.

    >>> tg.quantile([4, 0, 2], [0.25, 1])
    Tensor([1., 4.])
    """

@overload
def repeat(x: ArrayLike, repeats: ArrayLike, axis: SupportsIndex | None = None) -> Tensor:
    """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

    >>> tg.repeat([1, 2], 2)
    Tensor([1, 1, 2, 2])
    """

@overload
def repeat(x: ArrayLike, repeats: ArrayLike, dim: SupportsIndex | None = None) -> Tensor:
    """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

    >>> tg.repeat([1, 2], 2)
    Tensor([1, 1, 2, 2])
    """

@overload
def repeat(x: ArrayLike, repeats: ArrayLike, dims: SupportsIndex | None = None) -> Tensor:
    """Each slice along an axis, or each element, repeated. `repeats` is one count, or one for each.

    >>> tg.repeat([1, 2], 2)
    Tensor([1, 1, 2, 2])
    """

@overload
def roll(x: ArrayLike, shift: Ints, axis: Axis | None = None) -> Tensor:
    """A copy with the elements moved on by `shift` places, and the last coming round to the front.

    >>> tg.roll([1, 2, 3], 1)
    Tensor([3, 1, 2])
    """

@overload
def roll(x: ArrayLike, shifts: Ints, dim: Axis | None = None) -> Tensor:
    """A copy with the elements moved on by `shift` places, and the last coming round to the front.

    >>> tg.roll([1, 2, 3], 1)
    Tensor([3, 1, 2])
    """

@overload
def roll(x: ArrayLike, shifts: Ints, dims: Axis | None = None) -> Tensor:
    """A copy with the elements moved on by `shift` places, and the last coming round to the front.

    >>> tg.roll([1, 2, 3], 1)
    Tensor([3, 1, 2])
    """

@overload
def rollaxis(x: ArrayLike, axis: SupportsIndex, start: int = 0) -> Tensor:
    """The tensor with one axis moved to lie before the axis `start`."""

@overload
def rollaxis(x: ArrayLike, dim: SupportsIndex, start: int = 0) -> Tensor:
    """The tensor with one axis moved to lie before the axis `start`."""

@overload
def rollaxis(x: ArrayLike, dims: SupportsIndex, start: int = 0) -> Tensor:
    """The tensor with one axis moved to lie before the axis `start`."""

@overload
def rot90(x: ArrayLike, k: int = 1, axes: Axis = (0, 1)) -> Tensor:
    """A view turned `k` times by a right angle, from the first of two axes towards the second."""

@overload
def rot90(x: ArrayLike, diagonal: int = 1, dim: Axis = (0, 1)) -> Tensor:
    """A view turned `k` times by a right angle, from the first of two axes towards the second."""

@overload
def rot90(x: ArrayLike, diagonal: int = 1, dims: Axis = (0, 1)) -> Tensor:
    """A view turned `k` times by a right angle, from the first of two axes towards the second."""

@overload
def sliding_window_view(x: ArrayLike, window_shape: ShapeLike, axis: Axis | None = None) -> Tensor:
    """A read-only view of every window along some axes, by default all. Each adds a last axis, as long as the window.

    >>> tg.sliding_window_view([1, 2, 3], 2)
    Tensor([[1, 2],
            [2, 3]])
    """

@overload
def sliding_window_view(x: ArrayLike, window_shape: ShapeLike, dim: Axis | None = None) -> Tensor:
    """A read-only view of every window along some axes, by default all. Each adds a last axis, as long as the window.

    >>> tg.sliding_window_view([1, 2, 3], 2)
    Tensor([[1, 2],
            [2, 3]])
    """

@overload
def sliding_window_view(x: ArrayLike, window_shape: ShapeLike, dims: Axis | None = None) -> Tensor:
    """A read-only view of every window along some axes, by default all. Each adds a last axis, as long as the window.

    >>> tg.sliding_window_view([1, 2, 3], 2)
    Tensor([[1, 2],
            [2, 3]])
    """

@overload
def softmax(x: ArrayLike, axis: SupportsIndex = -1) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis. A row of nothing but -inf gives zeros.

    >>> tg.softmax([1000.0, 1000.0])
    Tensor([0.5, 0.5])
    """

@overload
def softmax(x: ArrayLike, dim: SupportsIndex = -1) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis. A row of nothing but -inf gives zeros.

    >>> tg.softmax([1000.0, 1000.0])
    Tensor([0.5, 0.5])
    """

@overload
def softmax(x: ArrayLike, dims: SupportsIndex = -1) -> Tensor:
    """exp(x), scaled to sum to 1 along an axis. A row of nothing but -inf gives zeros.

    >>> tg.softmax([1000.0, 1000.0])
    Tensor([0.5, 0.5])
    """

@overload
def sort(
    x: ArrayLike, axis: SupportsIndex | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Tensor:
    """A copy in rising order along an axis. As in NumPy, the method `x.sort()` sorts in place.

    >>> tg.sort([3, 1, 2])
    Tensor([1, 2, 3])
    """

@overload
def sort(x: ArrayLike, dim: SupportsIndex = -1, descending: bool = False, *, stable: bool = False) -> Found:
    """A copy in rising order along an axis. As in NumPy, the method `x.sort()` sorts in place.

    >>> tg.sort([3, 1, 2])
    Tensor([1, 2, 3])
    """

@overload
def split(x: ArrayLike, indices_or_sections: Ints, axis: SupportsIndex = 0) -> list[Tensor]:
    """Views of so many equal parts, or of the parts between these positions.

    >>> tg.split(tg.arange(4), [1])
    [Tensor([0]), Tensor([1, 2, 3])]
    """

@overload
def split(x: ArrayLike, split_size_or_sections: Ints, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """Views of so many equal parts, or of the parts between these positions.

    >>> tg.split(tg.arange(4), [1])
    [Tensor([0]), Tensor([1, 2, 3])]
    """

@overload
def squeeze(x: ArrayLike, axis: Axis | None = None) -> Tensor:
    """The tensor without these axes of length 1, or without all such."""

@overload
def squeeze(x: ArrayLike, dim: Axis) -> Tensor:
    """The tensor without these axes of length 1, or without all such."""

@overload
def stack(tensors: Iterable[ArrayLike], axis: SupportsIndex = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis.

    >>> tg.stack([[1, 2], [3, 4]], axis=1)
    Tensor([[1, 3],
            [2, 4]])
    """

@overload
def stack(tensors: Iterable[ArrayLike], dim: SupportsIndex = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis.

    >>> tg.stack([[1, 2], [3, 4]], axis=1)
    Tensor([[1, 3],
            [2, 4]])
    """

@overload
def stack(tensors: Iterable[ArrayLike], dims: SupportsIndex = 0, *, dtype: DTypeLike | None = None) -> Tensor:
    """Joins tensors of one shape along a new axis.

    >>> tg.stack([[1, 2], [3, 4]], axis=1)
    Tensor([[1, 3],
            [2, 4]])
    """

@overload
def std(
    x: ArrayLike,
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

@overload
def std(
    x: ArrayLike,
    dim: Axis | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`, even if that is too large or small for a float. Where it is 0, so is its gradient."""

@overload
def sum(
    x: ArrayLike,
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

@overload
def sum(
    x: ArrayLike,
    dim: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The sum along `axis`, which is an int, a tuple of ints, or None for all axes.

    `keepdims` leaves those axes in the result, at length 1. `dtype` is that of the work and of the result.
    Only the elements for which `where` holds are counted, and `initial` is added to them.

    >>> tg.sum([[1, 2], [3, 4]], axis=0)
    Tensor([4, 6])
    """

@overload
def sum(
    x: ArrayLike,
    dims: Axis | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdim: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
) -> Tensor:
    """The sum along `axis`, which is an int, a tuple of ints, or None for all axes.

    `keepdims` leaves those axes in the result, at length 1. `dtype` is that of the work and of the result.
    Only the elements for which `where` holds are counted, and `initial` is added to them.

    >>> tg.sum([[1, 2], [3, 4]], axis=0)
    Tensor([4, 6])
    """

@overload
def swapaxes(x: ArrayLike, axis1: SupportsIndex, axis2: SupportsIndex) -> Tensor:
    """The tensor with two axes exchanged. `x.mT` exchanges the last two."""

@overload
def swapaxes(x: ArrayLike, dim1: SupportsIndex, dim2: SupportsIndex) -> Tensor:
    """The tensor with two axes exchanged. `x.mT` exchanges the last two."""

@overload
def take(x: ArrayLike, indices: ArrayLike, axis: SupportsIndex | None = None, *, mode: str = "raise") -> Tensor:
    """The slices at `indices` along an axis, or those elements of the flattened tensor.

    An index that is out of range raises, unless `mode` is "wrap" or "clip".

    >>> tg.take([10, 20, 30], [0, 4], mode="wrap")
    Tensor([10, 20])
    """

@overload
def take(x: ArrayLike, indices: ArrayLike, dim: SupportsIndex | None = None, *, mode: str = "raise") -> Tensor:
    """The slices at `indices` along an axis, or those elements of the flattened tensor.

    An index that is out of range raises, unless `mode` is "wrap" or "clip".

    >>> tg.take([10, 20, 30], [0, 4], mode="wrap")
    Tensor([10, 20])
    """

@overload
def take(x: ArrayLike, indices: ArrayLike, dims: SupportsIndex | None = None, *, mode: str = "raise") -> Tensor:
    """The slices at `indices` along an axis, or those elements of the flattened tensor.

    An index that is out of range raises, unless `mode` is "wrap" or "clip".

    >>> tg.take([10, 20, 30], [0, 4], mode="wrap")
    Tensor([10, 20])
    """

@overload
def take_along_axis(x: ArrayLike, indices: ArrayLike, axis: SupportsIndex | None = -1) -> Tensor:
    """From each line along an axis, the elements that the same line of `indices` names.

    >>> tg.take_along_axis([[1, 2], [3, 4]], [[1], [0]], axis=1)
    Tensor([[2],
            [3]])
    """

@overload
def take_along_axis(x: ArrayLike, indices: ArrayLike, dim: SupportsIndex | None = -1) -> Tensor:
    """From each line along an axis, the elements that the same line of `indices` names.

    >>> tg.take_along_axis([[1, 2], [3, 4]], [[1], [0]], axis=1)
    Tensor([[2],
            [3]])
    """

@overload
def take_along_axis(x: ArrayLike, indices: ArrayLike, dims: SupportsIndex | None = -1) -> Tensor:
    """From each line along an axis, the elements that the same line of `indices` names.

    >>> tg.take_along_axis([[1, 2], [3, 4]], [[1], [0]], axis=1)
    Tensor([[2],
            [3]])
    """

@overload
def tensordot(a: ArrayLike, b: ArrayLike, axes: SupportsIndex | Sequence[Axis] = 2) -> Tensor:
    """Sums over the last `axes` axes of a and the first of b, or over a pair (a's axes, b's axes).

    The result has a's other axes and then b's.

    >>> tg.tensordot(tg.ones((2, 3, 4)), tg.ones((4, 3, 5)), ([1, 2], [1, 0])).shape
    (2, 5)
    """

@overload
def tensordot(a: ArrayLike, b: ArrayLike, dim: SupportsIndex | Sequence[Axis] = 2) -> Tensor:
    """Sums over the last `axes` axes of a and the first of b, or over a pair (a's axes, b's axes).

    The result has a's other axes and then b's.

    >>> tg.tensordot(tg.ones((2, 3, 4)), tg.ones((4, 3, 5)), ([1, 2], [1, 0])).shape
    (2, 5)
    """

@overload
def tensordot(a: ArrayLike, b: ArrayLike, dims: SupportsIndex | Sequence[Axis] = 2) -> Tensor:
    """Sums over the last `axes` axes of a and the first of b, or over a pair (a's axes, b's axes).

    The result has a's other axes and then b's.

    >>> tg.tensordot(tg.ones((2, 3, 4)), tg.ones((4, 3, 5)), ([1, 2], [1, 0])).shape
    (2, 5)
    """

@overload
def trace(
    x: ArrayLike, offset: int = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum of `diagonal`."""

@overload
def trace(
    x: ArrayLike, offset: int = 0, dim1: SupportsIndex = 0, dim2: SupportsIndex = 1, dtype: DTypeLike | None = None
) -> Tensor:
    """The sum of `diagonal`."""

@overload
def transpose(x: ArrayLike, *order: Axis | None, axes: Axis | None = None) -> Tensor:
    """The axes in a new order, or reversed if none is given. `x.T` is short for that.

    >>> tg.zeros((2, 3, 4)).transpose(2, 0, 1).shape
    (4, 2, 3)
    """

@overload
def transpose(x: ArrayLike, dim0: SupportsIndex, dim1: SupportsIndex) -> Tensor:
    """The axes in a new order, or reversed if none is given. `x.T` is short for that.

    >>> tg.zeros((2, 3, 4)).transpose(2, 0, 1).shape
    (4, 2, 3)
    """

@overload
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: SupportsIndex = -1) -> Tensor:
    """The area under samples `y`, taken at the points `x` or `dx` apart, by the trapezoidal rule.

    >>> tg.trapezoid([0, 2, 2], [0, 1, 3])
    Tensor(5.)
    """

@overload
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, dim: SupportsIndex = -1) -> Tensor:
    """The area under samples `y`, taken at the points `x` or `dx` apart, by the trapezoidal rule.

    >>> tg.trapezoid([0, 2, 2], [0, 1, 3])
    Tensor(5.)
    """

@overload
def trapezoid(y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, dims: SupportsIndex = -1) -> Tensor:
    """The area under samples `y`, taken at the points `x` or `dx` apart, by the trapezoidal rule.

    >>> tg.trapezoid([0, 2, 2], [0, 1, 3])
    Tensor(5.)
    """

@overload
def tril(x: ArrayLike, k: int = 0) -> Tensor:
    """Matrices (..., m, n) with zeros above a diagonal."""

@overload
def tril(x: ArrayLike, diagonal: int = 0) -> Tensor:
    """Matrices (..., m, n) with zeros above a diagonal."""

@overload
def triu(x: ArrayLike, k: int = 0) -> Tensor:
    """Matrices (..., m, n) with zeros below a diagonal."""

@overload
def triu(x: ArrayLike, diagonal: int = 0) -> Tensor:
    """Matrices (..., m, n) with zeros below a diagonal."""

@overload
def unstack(x: ArrayLike, *, axis: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """The slices along an axis: the inverse of `stack`."""

@overload
def unstack(x: ArrayLike, *, dim: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """The slices along an axis: the inverse of `stack`."""

@overload
def unstack(x: ArrayLike, *, dims: SupportsIndex = 0) -> tuple[Tensor, ...]:
    """The slices along an axis: the inverse of `stack`."""

@overload
def unwrap(
    p: ArrayLike, discont: float | None = None, axis: SupportsIndex = -1, *, period: float = 2 * math.pi
) -> Tensor:
    """Adds whole periods to phases, so that none differs from the last by more than `discont`, or half a period.

    >>> tg.unwrap([170.0, -170.0, -150.0], period=360)
    Tensor([170., 190., 210.])
    """

@overload
def unwrap(
    p: ArrayLike, discont: float | None = None, dim: SupportsIndex = -1, *, period: float = 2 * math.pi
) -> Tensor:
    """Adds whole periods to phases, so that none differs from the last by more than `discont`, or half a period.

    >>> tg.unwrap([170.0, -170.0, -150.0], period=360)
    Tensor([170., 190., 210.])
    """

@overload
def unwrap(
    p: ArrayLike, discont: float | None = None, dims: SupportsIndex = -1, *, period: float = 2 * math.pi
) -> Tensor:
    """Adds whole periods to phases, so that none differs from the last by more than `discont`, or half a period.

    >>> tg.unwrap([170.0, -170.0, -150.0], period=360)
    Tensor([170., 190., 210.])
    """

@overload
def var(
    x: ArrayLike,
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

@overload
def var(
    x: ArrayLike,
    dim: Axis | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance. It divides by n - ddof, so by n as in NumPy, where PyTorch divides by n - 1.

    `correction` is another name for `ddof`. `where` is as for `sum`, and `mean` is the centre to measure from.
    """

@overload
def vecdot(a: ArrayLike, b: ArrayLike, *, axis: SupportsIndex = -1) -> Tensor:
    """Dot products along one axis, while the others broadcast: (..., k) and (..., k) give (...). It conjugates a."""

@overload
def vecdot(a: ArrayLike, b: ArrayLike, *, dim: SupportsIndex = -1) -> Tensor:
    """Dot products along one axis, while the others broadcast: (..., k) and (..., k) give (...). It conjugates a."""

@overload
def vecdot(a: ArrayLike, b: ArrayLike, *, dims: SupportsIndex = -1) -> Tensor:
    """Dot products along one axis, while the others broadcast: (..., k) and (..., k) give (...). It conjugates a."""

@overload
def nonzero(x: Tensor) -> tuple[np.ndarray, ...]:
    """The positions of the elements that are not 0, as a NumPy array for each axis."""

@overload
def nonzero(x: ArrayLike, *, as_tuple: bool) -> Any:
    """The positions of the elements that are not 0, as a NumPy array for each axis."""
