"""The array namespace on symbols: running a kernel with it records the kernel as a graph."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tapegrad.backends.arrays.dtypes import BOOL, INT64, UINT64, Array, DType, Shape, as_dtype
from tapegrad.backends.arrays.namespace import (
    COMPARISONS,
    DEVICE_ARRAYS,
    LOGICAL,
    LONG_HORNER,
    NATIVE_SPECIAL,
    REDUCTIONS,
    UFUNCS,
    Namespace,
    Window,
    window_layout,
)
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.nodes import View, dense_strides
from tapegrad.backends.compiler.lowering.addresses import locate
from tapegrad.backends.compiler.lowering.builder import Builder, TraceError, constant_value, uniform_value
from tapegrad.backends.compiler.lowering.polygamma import HIGHEST_ORDER, polygamma
from tapegrad.backends.compiler.lowering.powers import is_multiplied, multiplied


class LateNumber:
    """A Python float that a program receives at run time."""

    __slots__ = ()

    def symbol(self) -> Symbol:
        raise NotImplementedError


class Symbol(NDArrayOperatorsMixin):
    """An array with a shape and a dtype, but no values yet."""

    __slots__ = ("dtype", "shape", "view", "xp")

    def __init__(self, xp: SymbolicNamespace, view: View) -> None:
        self.xp, self.view, self.shape, self.dtype = xp, view, view.shape, view.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.view.size

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Symbol:
        return getattr(self.xp, ufunc.__name__)(*operands)

    def __bool__(self) -> bool:
        raise TraceError("a kernel cannot branch on an array's values")

    def __repr__(self) -> str:
        return f"Symbol({self.dtype}{list(self.shape)})"


@dataclass(frozen=True)
class _HostCall:
    """A primitive of the NumPy namespace with its trailing arguments. Equal calls share a node."""

    name: str
    settings: tuple[Any, ...] = ()

    def __call__(self, *arrays: np.ndarray) -> Array:
        return getattr(NUMPY, self.name)(*arrays, *self.settings)


@dataclass(frozen=True)
class _JoinedLinalg:
    name: str

    def __call__(self, *matrices: np.ndarray) -> Array:
        return np.concatenate(NUMPY.linalg(self.name, *matrices), axis=None)


class SymbolicNamespace(Namespace):
    """Each primitive takes symbols, NumPy arrays and numbers, and follows NumPy's rules for dtypes."""

    name = "symbolic"

    def __init__(self, device: str = "cpu", sibling: SymbolicNamespace | None = None) -> None:
        self.device = device
        self.builder: Builder = sibling.builder if sibling else Builder()
        self.devices: dict[str, SymbolicNamespace] = sibling.devices if sibling else {}
        self.devices[device] = self
        for name, bitwise in LOGICAL.items():
            setattr(self, name, functools.partial(self._logical, bitwise))
        for name in UFUNCS:
            if not hasattr(self, name):
                setattr(self, name, functools.partial(self._compare if name in COMPARISONS else self._ufunc, name))
        for name in REDUCTIONS:
            setattr(self, name, functools.partial(self._reduce, name))

    def on(self, device: str) -> SymbolicNamespace:
        """The namespace that adds to the same graph, and whose symbols stand for arrays on `device`."""
        return self.devices.get(device) or type(self)(device, self)

    def close(self) -> None:
        """Ends the trace. Any symbol that outlives it raises when it is used."""
        self.devices.clear()

    def input(self, shape: Shape, dtype: DType) -> Symbol:
        return Symbol(self, self.builder.input(shape, dtype))

    def view(self, x: Any, dtype: DType | None = None) -> View:
        """Any operand as a view, cast to `dtype` if one is given."""
        if isinstance(x, LateNumber):
            x = x.symbol()
        if type(x) is not Symbol:
            with np.errstate(over="ignore"):
                return self.builder.constant(np.asarray(NUMPY.asarray(x) if type(x) in DEVICE_ARRAYS else x, dtype))
        if x.xp.builder is not self.builder or not self.devices:
            raise TraceError(
                "this tensor was made inside a jitted function and has no values outside that call; "
                "return it from the function to keep it"
            )
        return x.view if dtype is None or dtype == x.dtype else self.builder.map("cast", [x.view], dtype)

    def asarray(self, array: Array) -> Symbol:
        return Symbol(self, self.view(array))

    def full(self, shape: Shape, value: float, dtype: DType) -> Symbol:
        return Symbol(self, self.view(value, dtype).broadcast(shape))

    def arange(self, count: int) -> Symbol:
        return Symbol(self, self.builder.iota(count))

    def astype(self, x: Array, dtype: DType) -> Symbol:
        return Symbol(self, self.view(x, dtype))

    def host_call(
        self, function: Callable[..., Array], operands: Sequence[Array], shape: Shape, dtype: DType
    ) -> Symbol:
        """For an op with no native form: the program calls `function` on NumPy arrays."""
        return Symbol(self, self.builder.node("host", [self.view(x) for x in operands], shape, dtype, function))

    def foreign(self, function: Callable[..., Any], *operands: Symbol) -> Symbol:
        try:
            with np.errstate(all="ignore"):
                sample = NUMPY.foreign(function, *map(_harmless, operands))
        except Exception as error:
            raise TraceError(
                f"a primitive is tried on made-up arrays, to learn the shape of its result, and raised {error!r}; "
                "let it accept values between 0 and 1, or call it outside"
            ) from error
        return self.host_call(functools.partial(NUMPY.foreign, function), operands, sample.shape, sample.dtype)

    def later(self, x: Symbol) -> Symbol:
        """Makes `x` depend on the newest node. That also keeps later work from being shared with earlier."""
        newest = self.builder.newest
        return x if newest is None else self.where(Symbol(self, newest.view.pick(())), x, x)

    # Elementwise

    def _cast(self, name: str, operands: Sequence[Array]) -> tuple[list[Symbol], DType]:
        """The operands in the dtypes that NumPy would compute in, and the dtype of the result."""
        *dtypes, result = _resolve(name, tuple([_kind(x) for x in operands]))
        return [self.astype(x, dtype) for x, dtype in zip(operands, dtypes)], result

    def _ufunc(self, name: str, *operands: Array) -> Symbol:
        symbols, dtype = self._cast(name, operands)
        return Symbol(self, self.builder.map(name, [x.view for x in symbols], dtype))

    def _compare(self, name: str, a: Array, b: Array) -> Symbol:
        """NumPy compares integers exactly, even where no dtype holds both, as in uint8 against -1."""
        for x, other, order in ((a, b, 1), (b, a, -1)):
            kind, other_kind = _kind(x), _kind(other)
            if not isinstance(other_kind, np.dtype) or other_kind.kind not in "iu":
                continue
            if kind is int and not np.iinfo(other_kind).min <= x <= np.iinfo(other_kind).max:
                return self.full(other.shape, getattr(np, name)(*(1 if x > 0 else -1, 0)[::order]), BOOL)
            if other_kind == UINT64 and isinstance(kind, np.dtype) and kind.kind == "i":
                unsigned = self._ufunc(name, *(self.astype(x, UINT64), other)[::order])
                return self.where(x < 0, getattr(np, name)(*(-1, 0)[::order]), unsigned)
        return self._ufunc(name, a, b)

    def _logical(self, bitwise: str, *operands: Array) -> Symbol:
        return self._ufunc(bitwise, *(self.astype(x, BOOL) for x in operands))

    def special(self, x: Symbol, name: str, *order: int) -> Symbol:
        if name in NATIVE_SPECIAL:
            return Symbol(self, self.builder.map(name, [self.view(x)], x.dtype))
        if name == "digamma" or (name == "polygamma" and order[0] <= HIGHEST_ORDER):
            return polygamma(self, x, *order)
        return self.host_call(_HostCall("special", (name, *order)), [x], x.shape, x.dtype)

    def power(self, base: Array, exponent: Array) -> Symbol:
        (base, exponent), dtype = self._cast("power", (base, exponent))
        shape, number = np.broadcast_shapes(base.shape, exponent.shape), uniform_value(exponent.view)
        if number is not None and (is_multiplied(number) if dtype.kind == "f" else number >= 0):
            return self.broadcast_to(multiplied(self, base, number.item()), shape)
        if dtype.kind == "f":
            return self._ufunc("power", base, exponent)
        return self.host_call(_HostCall("power"), [base, exponent], shape, dtype)

    def remainder(self, a: Array, b: Array) -> Symbol:
        (a, b), dtype = self._cast("remainder", (a, b))
        rest = self._ufunc("fmod", a, b)
        rest = self.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
        return self.copysign(rest, b) if dtype.kind == "f" else rest  # a zero too has the sign of b

    def floor_divide(self, a: Array, b: Array) -> Symbol:
        (a, b), dtype = self._cast("floor_divide", (a, b))
        rest = self._ufunc("fmod", a, b)
        overshoots = self.astype((rest != 0) & ((rest < 0) != (b < 0)), dtype)
        if dtype.kind != "f":
            return Symbol(self, self.builder.map("divide", [a.view, b.view], dtype)) - overshoots
        quotient = (a - rest) / b - overshoots
        whole, exact = self.floor(quotient), a / b
        return self.where(b == 0, exact, self.copysign(self.where(quotient - whole > 0.5, whole + 1, whole), exact))

    def heaviside(self, a: Array, b: Array) -> Symbol:
        (a, b), _ = self._cast("heaviside", (a, b))
        return self.where(a == 0, b, self.maximum(self.sign(a), 0))

    def where(self, condition: Array, a: Array, b: Array) -> Symbol:
        dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in map(_kind, (a, b))))
        operands = [self.view(condition, BOOL), self.view(a, dtype), self.view(b, dtype)]
        return Symbol(self, self.builder.map("where", operands, dtype))

    def check_range(self, x: Symbol, low: int, high: int, message: str) -> Symbol:
        outside = ~((x >= low) & (x <= high))
        if x.size:
            failed = self.max(outside, tuple(range(x.ndim)), False)
            self.builder.check(failed.view, [x.view], _HostCall("check_range", (low, high, message)))
        # Whatever runs before the check must stay inside its buffers.
        return self.where(outside, 0, x)

    # Reductions and products

    def _reduce(self, name: str, x: Symbol, axes: Shape, keepdims: bool) -> Symbol:
        dtype = getattr(NUMPY, name)(np.zeros(1, x.dtype), (0,), False).dtype
        result = self.builder.reduce(name, self.view(x, dtype), axes)
        return Symbol(self, result if keepdims else result.pick([i for i in range(x.ndim) if i not in axes]))

    def argmax(self, x: Symbol, axis: int) -> Symbol:
        return self._first_match(x, self.max(x, (axis,), True), axis)

    def argmin(self, x: Symbol, axis: int) -> Symbol:
        return self._first_match(x, self.min(x, (axis,), True), axis)

    def _first_match(self, x: Symbol, extreme: Symbol, axis: int) -> Symbol:
        length = x.shape[axis]
        places = self.reshape(self.arange(length), (length,) + (1,) * (x.ndim - 1 - axis))
        return self.min(self.where((x == extreme) | (x != x), places, length), (axis,), False)

    def argsort(self, x: Symbol, axis: int) -> Symbol:
        return self.host_call(_HostCall("argsort", (axis,)), [x], x.shape, INT64)

    def cumsum(self, x: Symbol, axis: int) -> Symbol:
        return self.host_call(_HostCall("cumsum", (axis,)), [x], x.shape, np.zeros(1, x.dtype).cumsum().dtype)

    def cumprod(self, x: Symbol, axis: int) -> Symbol:
        return self.host_call(_HostCall("cumprod", (axis,)), [x], x.shape, np.zeros(1, x.dtype).cumprod().dtype)

    def horner(self, terms: Symbol, factors: Symbol, axis: int) -> Symbol:
        if self.device != "cpu" or terms.size < LONG_HORNER:
            return super().horner(terms, factors, axis)
        return self.host_call(_HostCall("horner", (axis,)), [terms, factors], terms.shape, terms.dtype)

    def linalg(self, name: str, *matrices: Symbol) -> tuple[Symbol, ...]:
        """One host call returns all the results end to end. Their shapes are those for identity matrices."""
        samples = NUMPY.linalg(name, *(np.eye(*x.shape[-2:], dtype=x.dtype) for x in matrices))
        shapes = [matrices[0].shape[:-2] + sample.shape for sample in samples]
        bounds = [0, *itertools.accumulate(map(math.prod, shapes))]
        joined = self.host_call(_JoinedLinalg(name), matrices, (bounds[-1],), samples[0].dtype)
        spans = itertools.starmap(slice, itertools.pairwise(bounds))
        return tuple(self.reshape(self.getitem(joined, (span,)), shape) for span, shape in zip(spans, shapes))

    def matmul(self, a: Array, b: Array) -> Symbol:
        (a, b), _ = self._cast("matmul", (a, b))
        if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
            raise ValueError(f"shapes {a.shape} and {b.shape} are not aligned")
        left = self.reshape(a, (1, *a.shape)) if a.ndim == 1 else a
        right = self.reshape(b, (*b.shape, 1)) if b.ndim == 1 else b
        product = self.builder.matmul(left.view, right.view)
        kept = [*range(len(product.shape) - 2), *[-2] * (a.ndim > 1), *[-1] * (b.ndim > 1)]
        return Symbol(self, product.pick(kept))

    # Views and writes

    def reshape(self, x: Symbol, shape: Shape) -> Symbol:
        if math.prod(shape) != x.size:
            raise ValueError(f"cannot reshape {x.shape} to {shape}")
        return Symbol(self, self.builder.reshape(self.view(x), shape))

    def transpose(self, x: Symbol, axes: Shape) -> Symbol:
        return Symbol(self, self.view(x).pick(axes))

    def broadcast_to(self, x: Symbol, shape: Shape) -> Symbol:
        return Symbol(self, self.view(x).broadcast(shape))

    def windows(self, x: Symbol, windows: Sequence[Window]) -> Symbol:
        view = self.view(x)
        shape, strides = window_layout(view.shape, view.strides, windows)
        return Symbol(self, view._replace(shape=shape, strides=strides))

    def add_windows(self, values: Symbol, shape: Shape, windows: Sequence[Window]) -> Symbol:
        if any((size - 1) * dilation >= step for _, size, step, dilation in windows):
            return super().add_windows(values, shape, windows)
        # The windows do not overlap, so one write does it, and nothing need be cleared if they leave no gaps.
        is_covered = values.size == math.prod(shape) > 0
        base = self.builder.empty(shape, values.dtype) if is_covered else self.builder.full(shape, 0, values.dtype)
        place = View(values.view.node, *window_layout(shape, dense_strides(shape), windows), 0)
        return Symbol(self, self.builder.update("set", base, place, self.view(values), None))

    def concatenate(self, parts: Sequence[Symbol], axis: int) -> Symbol:
        before, after = parts[0].shape[:axis], parts[0].shape[axis + 1 :]
        if any((*x.shape[:axis], x.ndim, *x.shape[axis + 1 :]) != (*before, parts[0].ndim, *after) for x in parts):
            raise ValueError("the shapes differ outside the joined axis")
        shape = (*before, sum(x.shape[axis] for x in parts), *after)
        dtype = np.result_type(*{x.dtype for x in parts})
        if 0 in shape:
            return self.full(shape, 0, dtype)
        result, start = Symbol(self, self.builder.empty(shape, dtype)), 0
        for part in parts:
            stop = start + part.shape[axis]
            result, start = self.setitem(result, part, (*[slice(None)] * axis, slice(start, stop))), stop
        return result

    def getitem(self, x: Symbol, index: tuple[Any, ...]) -> Symbol:
        place, offsets = locate(self, self.view(x), index)
        return Symbol(self, place if offsets is None else self.builder.map("gather", [place, offsets], x.dtype))

    def setitem(self, x: Symbol, value: Array, index: tuple[Any, ...], reuse: bool = False) -> Symbol:
        return self._update("set", x, index, value)

    def add_at(self, x: Symbol, value: Array, index: tuple[Any, ...], reuse: bool = False) -> Symbol:
        return self._update("add_to", x, index, value)

    def _update(self, op: str, x: Symbol, index: tuple[Any, ...], value: Array) -> Symbol:
        base, written = self.view(x), self.view(value, x.dtype)
        place, offsets = locate(self, base._replace(strides=dense_strides(x.shape), offset=0), index)
        return Symbol(self, self.builder.update(op, base, place, written.broadcast(place.shape), offsets))

    def known_value(self, x: Symbol) -> np.ndarray | None:
        """The values of `x` if they are the same on every call."""
        return constant_value(self.view(x))


def _kind(x: Any) -> Any:
    """A dtype, or the type of a Python number, which yields to the other operand's dtype."""
    if isinstance(x, LateNumber):
        return float
    return BOOL if type(x) is bool else type(x) if type(x) in (int, float) else x.dtype


@functools.cache
def _resolve(name: str, kinds: tuple[Any, ...]) -> list[DType]:
    return [as_dtype(dtype) for dtype in getattr(np, name).resolve_dtypes((*kinds, None))]


def _harmless(x: Symbol) -> Array:
    """Values that most functions accept: valid indices, or probabilities that make positive definite matrices."""
    values = np.full(x.shape, 0.25) + (np.eye(x.shape[-2], x.shape[-1]) / 2 if x.ndim > 1 else 0)
    return np.asarray(values if x.dtype.kind == "f" else 0 * values, x.dtype)[()]
