"""Sparse arrays whose values are a tensor. Each method is a few ops on that tensor, so gradients need nothing more."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NoReturn, TypeAlias

import numpy as np
import scipy.sparse

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, DTypeLike
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.settings import as_axis, one_of
from tapegrad.autograd.ops.shapes import RESHAPE
from tapegrad.autograd.recording.leaving import values_of
from tapegrad.autograd.recording.operands import as_operand, as_tensor, is_number, roaming
from tapegrad.autograd.recording.roles import MADE, SNAPSHOT, STATE
from tapegrad.autograd.recording.sparse_kinds import Sparse, is_scipy_sparse, is_sparse, is_sparse_operator
from tapegrad.autograd.recording.views import root
from tapegrad.autograd.scipy.sparse import rearranging
from tapegrad.autograd.scipy.sparse.entry_values import SUM_AT, at_entries, check_product, product_along, summed, taken
from tapegrad.autograd.scipy.sparse.scipy_matrices import FORMATS, snapshot
from tapegrad.autograd.scipy.sparse.sparse_input import as_sides, from_dense, from_tuple, has_axes, selection
from tapegrad.autograd.scipy.sparse.structure import Rearranged, Structure, structure_of
from tapegrad.autograd.scipy.sparse.traced_structure import (
    AnyStructure,
)
from tapegrad.backends.arrays.dtypes import DType, as_dtype

SparseLike: TypeAlias = Any
"""A sparse array or matrix, of ours or of SciPy's."""


class SparseArray(Sparse):
    """What the formats share. An array has two axes. Its values can be written to, but its structure is fixed.

    One that `_is_plain` stands for SciPy's own while `jit` traces, so its results are plain until they meet a tensor.
    """

    __slots__ = ("__weakref__", "_is_arranged", "_is_plain", "_structure", "_values")
    _values: Tensor
    _structure: AnyStructure
    _is_arranged: bool  # whether the entries are in the order of its format, as a trace's or a parameter's may not be
    _is_plain: bool

    format: ClassVar[str]
    _is_matrix: ClassVar[bool] = False
    ndim = 2
    __array_ufunc__ = None  # so that NumPy's arrays leave their operators to ours

    def __init__(
        self, arg1: Any, shape: Sequence[int] | None = None, dtype: DTypeLike | None = None, copy: bool = False
    ) -> None:
        made = _parsed(type(self).__name__, self.format, arg1, shape)
        values = made._values if dtype is None else as_tensor(made._values, as_dtype(dtype))
        made = made._with_values(values.copy() if copy or is_scipy_sparse(arg1) or made._is_plain else values)
        self._values, self._structure = made._values, made._structure
        self._is_arranged, self._is_plain = made._is_arranged, False

    @classmethod
    def _of(
        cls, values: Tensor, structure: AnyStructure, is_arranged: bool = True, is_plain: bool = False
    ) -> SparseArray:
        made = object.__new__(cls)
        made._values, made._structure, made._is_arranged, made._is_plain = values, structure, is_arranged, is_plain
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._values, self._structure, self._is_arranged)

    def _stays_plain(self, *others: Any) -> bool:
        are_plain = (x._is_plain if isinstance(x, SparseArray) else not isinstance(x, Tensor) for x in others)
        return self._is_plain and all(are_plain)

    def _with_values(self, values: Tensor, *others: Any) -> SparseArray:
        if self._is_arranged:
            return self._of(values, self._structure, True, self._stays_plain(*others))
        return self._like(values, self._structure, self.format, *others)

    def _like(self, values: Tensor, structure: AnyStructure, format: str, *others: Any) -> SparseArray:
        """An array of entries that come in any order."""
        return assembled(values, structure, format, self._is_matrix, self._stays_plain(*others))

    def _dense(self, result: Tensor, *others: Any) -> Tensor:
        trace = current_trace()
        return trace.as_plain(result) if trace and self._stays_plain(*others) else result

    def _known(self, caller: str) -> tuple[Tensor, Structure]:
        """The values and the structure, in the order of its format."""
        structure = self._structure.known(caller)
        return (self._values, structure) if self._is_arranged else _arranged(self._values, structure, self.format)

    def _merged(self, caller: str) -> tuple[Tensor, Structure]:
        """The values and the structure, with one entry for each position, row after row."""
        return summed(self._values, self._structure.known(caller).merged)

    # Layout

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._structure.shape

    @property
    def dtype(self) -> DType:
        """The type of the values."""
        return self._values.dtype

    @property
    def device(self) -> str:
        """Where the values are."""
        return self._values.device

    @property
    def requires_grad(self) -> bool:
        """Whether what is computed from the values is recorded."""
        return self._values.requires_grad

    @property
    def nnz(self) -> int:
        """The number of entries, which includes those whose value is 0."""
        return self._structure.size if self._is_arranged else self._known("nnz")[1].size

    size = nnz

    @property
    def data(self) -> Tensor:
        """The values of the entries, of shape (nnz,)."""
        values = self._values if self._is_arranged else self._known("data")[0]
        if values is not self._values and _is_learnt(self._values):
            values._role = SNAPSHOT  # a write would not reach the parameter
        return self._dense(values)

    @data.setter
    def data(self, values: Tensor) -> None:
        if values is not self._values:  # as it is in the last step of `A.data *= 2`
            raise AttributeError("data: it cannot be replaced; write `A.data[:] = values`, or make a new sparse array")

    def __repr__(self) -> str:
        count = self._structure.size
        return f"<{type(self).__name__} of shape {self.shape}, with {count} entries in a tensor of {self.dtype}>"

    def __bool__(self) -> NoReturn:
        raise ValueError("a sparse array has no truth value; test its .nnz or its .data")

    def __eq__(self, other: object) -> bool:
        if other is not self and (is_number(other) or is_sparse(other) or isinstance(other, (np.ndarray, Tensor))):
            raise TypeError("a sparse array's elements cannot be compared; compare its .data, or its .toarray()")
        return other is self

    __hash__ = Sparse.__hash__

    @property
    def __array_interface__(self) -> NoReturn:
        """Stops NumPy from taking the array for one object. With `__array__`, `jit` would take it for dense data."""
        if is_sparse_operator(sys._getframe().f_back):
            raise AttributeError("__array_interface__")
        raise TypeError(
            "expected a dense array, but got one of tapegrad's sparse arrays. Use `@` for products, and "
            "tapegrad.scipy.sparse in place of scipy.sparse; or else convert it with .toarray() or .to_scipy()"
        )

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(
            "a sparse array's structure is fixed, so its elements cannot be set. Add another sparse array to it, "
            "select with A[free][:, free], or clear rows with diags(keep) @ A"
        )

    # Conversions

    def asformat(self, format: str | None, copy: bool = False) -> SparseArray:
        """The array as "coo", "csr" or "csc". The last two add up the entries that share a position."""
        if format in (None, self.format):
            return self.copy() if copy else self
        one_of("asformat", "format", format, FORMATS)
        is_kept = self._is_arranged or _is_learnt(self._values)
        values, structure = (self._values, self._structure) if is_kept else self._known("asformat")
        return self._like(values.copy() if copy else values, structure, str(format))

    def tocoo(self, copy: bool = False) -> SparseArray:
        """`asformat("coo")`."""
        return self.asformat("coo", copy)

    def tocsr(self, copy: bool = False) -> SparseArray:
        """`asformat("csr")`."""
        return self.asformat("csr", copy)

    def tocsc(self, copy: bool = False) -> SparseArray:
        """`asformat("csc")`."""
        return self.asformat("csc", copy)

    def sum_duplicates(self) -> None:
        """Checks that no two entries share a position, since the structure cannot change in place."""
        structure = self._known("sum_duplicates")[1]
        if structure.merged.structure.size < structure.size:
            raise ValueError("sum_duplicates: it cannot work in place; write A = A.tocoo().tocsr(), which sums them")

    def toarray(self) -> Tensor:
        """The dense tensor."""
        structure, (m, n) = self._structure, self.shape
        keys = structure.keys if type(structure) is Structure else structure.rows * n + structure.columns
        return self._dense(apply(RESHAPE, apply(SUM_AT, self._values, keys, m * n), self.shape))

    todense = toarray

    def to_scipy(self) -> Any:
        """A copy as SciPy's array or matrix of the same format. It is not on the tape."""
        values, structure = self._known("to_scipy")
        return as_scipy(type(self), structure, np.array(values_of(values, ".to_scipy()")))

    def astype(self, dtype: DTypeLike) -> SparseArray:
        """The array with values of another dtype."""
        return self._with_values(self._values.astype(dtype))

    def to(self, target: DTypeLike) -> SparseArray:
        """The array with its values on a device or in a dtype, as for a tensor."""
        return self._with_values(self._values.to(target))

    def copy(self) -> SparseArray:
        """The array with a copy of the values."""
        return self._with_values(self._values.copy())

    def detach(self) -> SparseArray:
        """The array with values that are not on the tape."""
        return self._with_values(self._values.detach())

    def conj(self) -> SparseArray:
        """The array with the complex conjugates of the values."""
        return self._with_values(self._values.conj())

    conjugate = conj
    real = property(lambda self: self._with_values(self._values.real), doc="The array of the real parts.")
    imag = property(lambda self: self._with_values(self._values.imag), doc="The array of the imaginary parts.")

    def transpose(self) -> SparseArray:
        """The transpose, which shares the values."""
        kind = kind_of({"csr": "csc", "csc": "csr"}.get(self.format, "coo"), self._is_matrix)
        return kind._of(self._values, self._structure.T, self._is_arranged, self._is_plain)

    T = property(transpose)

    # Reductions

    def sum(self, axis: int | None = None, dtype: DTypeLike | None = None, out: None = None) -> Tensor:
        """The sum of all elements, or one for each column (axis 0) or row (axis 1)."""
        if out is not None:
            raise TypeError("sum: a sparse array takes no out=; assign the result")
        if dtype is not None:
            return self.astype(dtype).sum(axis).astype(dtype)
        if axis is None:
            return self._dense(self._values.sum())
        axis = as_axis("sum", axis, 2)
        structure = self._structure if axis else self._structure.T
        values = (
            self._values if self.dtype.kind in "fc" else as_tensor(self._values, np.zeros(0, self.dtype).sum().dtype)
        )
        sums = apply(SUM_AT, values, structure.rows, structure.shape[0])
        return self._dense(sums.reshape((-1, 1) if axis else (1, -1)) if self._is_matrix else sums)

    def mean(self, axis: int | None = None) -> Tensor:
        """Like `sum`, and the zeros count too."""
        return self.sum(axis) / (self.shape[0] * self.shape[1] if axis is None else self.shape[axis])

    def diagonal(self, k: int = 0) -> Tensor:
        """The elements `A[i, i + k]`."""
        k = operator.index(k)
        part = rearranging.between_diagonals(self._structure.known("diagonal"), k, k)
        places = part.structure.rows if k >= 0 else part.structure.columns
        length = max(rearranging.diagonal_length(part.structure.shape, k), 0)
        return self._dense(apply(SUM_AT, taken(self._values, part.places), places, length))

    def trace(self, offset: int = 0) -> Tensor:
        """The sum of a diagonal."""
        return self.diagonal(offset).sum()

    # Arithmetic

    @property
    def _compressed(self) -> str:
        return "csc" if self.format == "csc" else "csr"

    def __neg__(self) -> SparseArray:
        return self._with_values(-self._values)

    def _of_elements(self, caller: str, function: Callable[..., Any]) -> SparseArray:
        values, structure = self._merged(caller)
        return self._like(function(values), structure, self.format)

    def __abs__(self) -> SparseArray:
        return self._of_elements("abs", abs)

    def power(self, n: float) -> SparseArray:
        """Each entry to a power. Elements that are not entries stay 0."""
        if np.ndim(n) or (not isinstance(n, Tensor) and n == 0):
            raise ValueError(f"power: the exponent must be one number that is not 0, but is {n!r}")
        return self._of_elements("power", lambda values: values**n)

    def __pow__(self, n: Any) -> SparseArray:
        if not self._is_matrix:
            return self.power(n)
        if operator.index(n) < 1:
            raise ValueError(f"a sparse matrix can be raised to a power of 1 or more, but not {n}; use spsolve")
        return self.copy() if n == 1 else self ** (n - 1) @ self

    def __add__(self, other: Any) -> Any:
        if not is_sparse(other):
            if is_number(other) and other == 0:  # where Python's `sum` starts
                return self.copy()
            if not np.ndim(other):
                raise ValueError(
                    "adding a number to a sparse array would fill it; use .toarray(), or add eye(n) * number"
                )
            return self.toarray() + other
        other = as_sparse(other)
        if other.shape != self.shape:
            raise ValueError(f"add: the sparse arrays have shapes {self.shape} and {other.shape}; make them equal")
        if other._structure is self._structure and other.format == self.format != "coo":
            return self._with_values(self._values + other._values, other)
        parts = [x._structure.known("add") for x in (self, other)]
        both = rearranging.joined(parts, [(0, 0), (0, 0)], parts[0].shape)
        return self._like(concatenate([self._values, other._values]), both, self._compressed, other)

    def __radd__(self, other: Any) -> Any:
        return as_sparse(other) + self if is_sparse(other) else self + other

    def __sub__(self, other: Any) -> Any:
        return self + -(other if is_sparse(other) or np.isscalar(other) else as_operand(other))

    def __rsub__(self, other: Any) -> Any:
        return (-self).__radd__(other)

    def multiply(self, other: ArrayLike | SparseLike) -> SparseArray:
        """The elementwise product with a number, a dense array that broadcasts, or a sparse array."""
        if not is_sparse(other):
            return self._with_values(self._values * at_entries("multiply", other, self._structure), other)
        other = as_sparse(other)
        if other.shape != self.shape:
            raise ValueError(f"multiply: the sparse arrays have shapes {self.shape} and {other.shape}; make them equal")
        return self._paired("multiply", rearranging.in_both, other)

    def _paired(self, caller: str, pair: Any, other: SparseArray) -> SparseArray:
        (a, first), (b, second) = self._merged(caller), other._merged(caller)
        structure, left, right = pair(first, second)
        return self._like(taken(a, left) * taken(b, right), structure, self._compressed, other)

    def __mul__(self, other: Any) -> Any:
        return self @ other if self._is_matrix and has_axes(other) else self.multiply(other)

    def __rmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return as_sparse(other) * self
        return self.__rmatmul__(other) if self._is_matrix and has_axes(other) else self.multiply(other)

    def __truediv__(self, other: Any) -> SparseArray:
        if is_sparse(other):
            raise TypeError("divide: a sparse divisor is mostly zeros; divide the .data, or use spsolve")
        return self._with_values(self._values / at_entries("divide", other, self._structure), other)

    def dot(self, other: ArrayLike | SparseLike) -> Any:
        """`A @ other`, or the product with a number."""
        return self @ other if has_axes(other) else self.multiply(other)

    def __matmul__(self, other: Any) -> Any:
        x = as_sparse(other) if is_sparse(other) else as_tensor(other)
        check_product(self.shape, x.shape)
        if isinstance(x, SparseArray):
            return self._paired("matmul", rearranging.chained, x)
        return self._dense(product_along(self._values, self._structure, x, max(x.ndim - 2, 0)), other)

    def __rmatmul__(self, other: Any) -> Any:
        if is_sparse(other):
            return as_sparse(other) @ self
        x = as_tensor(other)
        check_product(x.shape, self.shape)
        return self._dense(product_along(self._values, self._structure.T, x, x.ndim - 1), other)

    # Selecting

    def __getitem__(self, key: Any) -> Any:
        """Slices, lists, masks and `np.ix_` give a sparse array. Two ints, or two lists, give those elements."""
        values, structure = self._merged("indexing")
        chosen = selection(structure, key, self._is_matrix)
        if isinstance(chosen, Rearranged):
            return self._like(taken(values, chosen.places), chosen.structure, self.format)
        found = taken(concatenate([values, np.zeros(1, self.dtype)]), chosen if chosen.ndim else int(chosen))
        return self._dense(found.reshape(1, -1) if self._is_matrix and found.ndim == 1 else found)


class _Coordinates(SparseArray):
    __slots__ = ()
    format = "coo"

    @property
    def coords(self) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each entry."""
        structure = self._structure.known("coords")
        return structure.rows.copy(), structure.columns.copy()

    row = property(lambda self: self.coords[0], doc="The row of each entry.")
    col = property(lambda self: self.coords[1], doc="The column of each entry.")


class _Compressed(SparseArray):
    __slots__ = ()

    def _table(self, name: str) -> np.ndarray:
        structure = self._known(name)[1]
        return getattr((structure if self.format == "csr" else structure.T).by_rows, name).copy()

    indices = property(lambda self: self._table("columns"), doc="Each entry's column in CSR form, or row in CSC.")
    indptr = property(lambda self: self._table("starts"), doc="Where each row starts in CSR form, or column in CSC.")


class coo_array(_Coordinates):
    """A sparse array from `(data, (row, col))`, three vectors of one length. Entries at one position add up.

    It can also be made from another sparse array, from a dense one, or from a shape.

    >>> from tapegrad.scipy.sparse import coo_array
    >>> values = Tensor([1.0, 2.0, 3.0], requires_grad=True)
    >>> A = coo_array((values, ([0, 0, 1], [0, 0, 1])), shape=(2, 2))
    >>> (A @ [1.0, 10.0]).sum().backward()
    >>> values.grad
    Tensor([ 1.,  1., 10.])
    """

    __slots__ = ()


class csr_array(_Compressed):
    """A sparse array whose entries are listed by rows. It takes what `coo_array` does, or `(data, indices, indptr)`."""

    __slots__ = ()
    format = "csr"


class csc_array(_Compressed):
    """Like `csr_array`, with the entries listed by columns."""

    __slots__ = ()
    format = "csc"


class coo_matrix(_Coordinates):
    """Like `coo_array`, but `*` is the matrix product, and sums keep two axes."""

    __slots__ = ()
    _is_matrix = True


class csr_matrix(_Compressed):
    """Like `csr_array`, but `*` is the matrix product, and sums keep two axes."""

    __slots__ = ()
    format, _is_matrix = "csr", True


class csc_matrix(_Compressed):
    """Like `csc_array`, but `*` is the matrix product, and sums keep two axes."""

    __slots__ = ()
    format, _is_matrix = "csc", True


_KINDS = {(x.format, x._is_matrix): x for x in (coo_array, csr_array, csc_array, coo_matrix, csr_matrix, csc_matrix)}


def kind_of(format: str, is_matrix: bool) -> type[SparseArray]:
    return _KINDS[format, is_matrix]


def kind_for(matrix: Any) -> type[SparseArray]:
    """Our class for one of SciPy's sparse arrays. Other formats count as CSR."""
    return kind_of(matrix.format if matrix.format in FORMATS else "csr", isinstance(matrix, scipy.sparse.spmatrix))


def assembled(
    values: Tensor, structure: AnyStructure, format: str, is_matrix: bool = False, is_plain: bool = False
) -> SparseArray:
    """An array of some format, from entries that come in any order."""
    is_arranged = format == "coo"
    if type(structure) is Structure and not is_arranged:
        is_arranged = not _is_learnt(values) or (structure if format == "csr" else structure.T).merged.places is None
        if is_arranged:
            values, structure = _arranged(values, structure, format)
        if root(values)._role is MADE and not _is_learnt(values):  # sorted or not, it has its own values, as in SciPy
            values = values.copy()
    return kind_of(format, is_matrix)._of(values, structure, is_arranged, is_plain)


def _is_learnt(values: Tensor) -> bool:
    """Whether an optimizer may change them. Then an array keeps that very tensor, whatever order it is in."""
    source = root(values)
    return source._role is STATE or (source.requires_grad and source.is_leaf)


def _arranged(values: Tensor, structure: Structure, format: str) -> tuple[Tensor, Structure]:
    """With one entry for each position, in the order of CSR or CSC."""
    values, structure = summed(values, (structure if format == "csr" else structure.T).merged)
    return values, structure if format == "csr" else structure.T


def as_sparse(x: SparseLike) -> SparseArray:
    """`x` itself if it is ours, or else an array with the values that SciPy's has now. They are read-only."""
    if isinstance(x, SparseArray):
        return x
    structure, values = snapshot(x)
    return kind_for(x)._of(roaming(wrap(values)), structure)


def as_scipy(kind: type[SparseArray], structure: Structure, values: np.ndarray) -> Any:
    """SciPy's array for one of ours, with index arrays of its own."""
    matrix = structure.in_scipy(getattr(scipy.sparse, kind.__name__), values)
    if kind.format == "coo":
        matrix.coords = tuple([x.copy() for x in matrix.coords])
    else:
        matrix.indices, matrix.indptr = matrix.indices.copy(), matrix.indptr.copy()
    return matrix


def remake(
    kind: type[SparseArray], is_plain: bool, is_arranged: bool, structure: Structure | None, values: Any, *indices: Any
) -> SparseLike:
    """What a compiled call returns for a sparse array. A structure that was traced comes as indices and a shape."""
    if structure is None:
        structure = structure_of(*indices)
    if not is_arranged:
        made = assembled(as_tensor(values), structure, kind.format, kind._is_matrix)
        return made.to_scipy() if is_plain else made
    return as_scipy(kind, structure, values) if is_plain else kind._of(values, structure)


def _parsed(caller: str, format: str, given: Any, shape: Any) -> SparseArray:
    """What the first argument of a constructor stands for."""
    shape = None if shape is None else as_sides(caller, shape)
    if type(given) is tuple:
        values, structure = from_tuple(caller, format, given, shape)
        is_compressed = len(given) == 3  # and so in the order of its format already
        return kind_of(format, False)._of(values, structure) if is_compressed else assembled(values, structure, format)
    made = as_sparse(given) if is_sparse(given) else coo_array._of(*from_dense(caller, as_tensor(given)))
    if shape not in (None, made.shape):
        raise ValueError(f"{caller}: the array has shape {made.shape}, but shape={shape}; leave that out")
    return made.asformat(format)


def issparse(x: Any) -> bool:
    """Whether `x` is a sparse array or matrix, of tapegrad's or of SciPy's."""
    return is_sparse(x)
