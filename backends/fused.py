"""Runs one eager kernel of several primitives as compiled code, so that it passes over memory once.

An elementwise or row-wise kernel is compiled for a tile of rows, and so only once for all lengths.
Which way a call goes depends on shapes, strides and dtypes alone.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.compiler.graph import SOURCES, Graph, Output
from tapegrad.backends.compiler.symbolic import LateNumber, Symbol, SymbolicNamespace, TraceError
from tapegrad.backends.dtypes import FLOAT64, DType, Shape
from tapegrad.backends.namespace import C_NAMES, COMPARISONS, NUMPY
from tapegrad.backends.threads import state_lock

WHOLE = -1
"""In place of a number of axes in a row: the kernel mixes rows, so it is compiled for each shape."""

_TILES = (2048, 128, 16, 1)  # elements
_LONGEST_ROW = 1 << 15  # elements: a tile's temporaries are on the stack
_WORTH_THREADS = 1 << 17  # elements: from here, even a single primitive gains
_LEFT_TO_NUMPY = {*C_NAMES, "power", "fmod", "host", "check"}
_ONE_PASS = {
    "add",
    "subtract",
    "multiply",
    "divide",
    "negative",
    "absolute",
    "sqrt",
    "cast",
    *COMPARISONS,
}  # NumPy does these at memory speed
_FIXED_NUMBERS = (0, 1, 2, 3, 0.5, -1)  # the compiler does better knowing these; any other is an input
_OUR_PRODUCTS = range(1 << 14, 1 << 33)  # multiplications: BLAS takes the tiny and the huge
_MOST_CALLS = 4096

Call = Callable[[Sequence[Any]], Any]
_calls: dict[tuple[Any, ...], Callable[..., Any]] = {}


def fused(kernel: Callable[..., Any], args: Sequence[Any], row_axes: int) -> Any:
    """`kernel(NUMPY, *args)`, for a kernel that treats each row of `row_axes` trailing axes by itself."""
    key = (kernel, row_axes, *[(x.shape, x.strides, x.dtype) if type(x) is np.ndarray else _key(x) for x in args])
    call = _calls.get(key)
    if call is None:
        call = _remember(key, lambda: _prepare(kernel, args, row_axes) or functools.partial(_uncompiled, kernel))
    return call(args)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`, for arrays of two or more axes."""
    key = (a.shape, a.strides, a.dtype, b.shape, b.strides, b.dtype)
    call = _calls.get(key)
    if call is None:
        call = _remember(key, lambda: _prepare_product(a, b) or np.matmul)
    return call(a, b)


def _remember(key: tuple[Any, ...], prepare: Callable[[], Any]) -> Any:
    with state_lock:
        if len(_calls) >= _MOST_CALLS:
            _calls.clear()
        return _calls.setdefault(key, prepare())


def _prepare_product(a: np.ndarray, b: np.ndarray) -> Any:
    multiplications = max(a.size * b.shape[-1], b.size * a.shape[-2])
    if (
        a.dtype != b.dtype
        or a.dtype.kind != "f"
        or min(*a.shape, *b.shape[:-1]) < 1
        or multiplications not in _OUR_PRODUCTS
    ):
        return None
    if min(a.shape[-2], b.shape[-1]) == 1 and a.shape[-1] > 1:  # BLAS has a form for a matrix times a vector
        return None
    from tapegrad.backends.compiler.cpu.products import prepare_product

    return prepare_product(a, b)


def _uncompiled(kernel: Callable[..., Any], args: Sequence[Any]) -> Any:
    return kernel(NUMPY, *args)


class _Array(NamedTuple):
    """An array that is dense once its axes are put in `order` and those of stride 0 are left out."""

    shape: Shape
    dtype: DType
    order: Shape
    stored: Shape  # its shape, with 1 for each axis of stride 0


class _Outline(NamedTuple):
    """Stands for an operand whose values were not kept."""

    shape: Shape
    ndim: int
    dtype: DType


class _Setting(NamedTuple):
    value: Any
    kind: type  # since 1 == 1.0 == True


def _key(x: Any) -> Any:
    kind = type(x)
    if kind is float and (x not in _FIXED_NUMBERS or (not x and math.copysign(1, x) < 0)):
        return float
    return (x.shape, x.dtype, kind) if hasattr(x, "dtype") else (x, kind)


def _describe(x: Any) -> Any:
    if type(x) is np.ndarray:
        return _layout(x)
    if isinstance(x, np.generic):
        return _Array((), x.dtype, (), ())
    if hasattr(x, "dtype"):
        return _Setting(_Outline(x.shape, x.ndim, x.dtype), type(x))
    return float if _key(x) is float else _Setting(x, type(x))


def _layout(x: np.ndarray) -> _Array | None:
    stored = tuple([length if stride else 1 for length, stride in zip(x.shape, x.strides)])
    order = tuple(sorted(range(x.ndim), key=lambda axis: -x.strides[axis]))
    core = x[tuple(map(slice, stored))] if x.ndim else x
    if core.flags.c_contiguous:
        order = tuple(range(x.ndim))
    return _Array(x.shape, x.dtype, order, stored) if core.transpose(order).flags.c_contiguous else None


class _Number(LateNumber):
    """A float that is none of the fixed numbers."""

    def __init__(self, symbol: Symbol) -> None:
        self._symbol = symbol

    def symbol(self) -> Symbol:
        return self._symbol

    def __eq__(self, other: object) -> bool:
        if type(other) in (int, float) and other in _FIXED_NUMBERS:
            return False
        raise TraceError("its value is not known")

    def __bool__(self) -> bool:
        return True

    def __neg__(self) -> _Number:
        return _Number(-self._symbol)


def _arithmetic(name: str, compute: Callable[[Any, Any], Any], swap: bool) -> Callable[..., Any]:
    def method(self: _Number, other: Any) -> Any:
        if type(other) is Symbol:
            return getattr(other.xp, name)(*((other, self) if swap else (self, other)))
        return _Number(
            compute(other, self._symbol) if swap else compute(self._symbol, getattr(other, "_symbol", other))
        )

    return method


for _sign, _name in {"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power"}.items():
    setattr(_Number, f"__{_sign}__", _arithmetic(_name, getattr(operator, _sign), swap=False))
    setattr(_Number, f"__r{_sign}__", _arithmetic(_name, getattr(operator, _sign), swap=True))


def _inverse(order: Shape) -> Shape:
    return tuple(map(order.index, range(len(order))))


def _trace(kernel: Callable[..., Any], given: Sequence[Any]) -> tuple[Graph, list[Symbol], bool] | None:
    """The kernel's graph with no outputs yet, its results, and whether it returns a tuple."""
    xp = SymbolicNamespace()
    args: list[Any] = []
    for x in given:
        if isinstance(x, _Array):
            dense = xp.input(tuple([x.stored[axis] for axis in x.order]), x.dtype)
            args.append(xp.broadcast_to(xp.transpose(dense, _inverse(x.order)), x.shape))
        else:
            args.append(_Number(xp.input((), FLOAT64)) if x is float else x and x.value)
    try:
        result = kernel(xp, *args)
    except (TraceError, ValueError, TypeError, IndexError, AttributeError):  # NumPy will do it, or say what is wrong
        return None
    results = list(result) if type(result) is tuple else [result]
    if not all(type(x) is Symbol for x in results):
        return None
    return Graph(xp.builder.inputs, [], list(xp.builder.checks)), results, type(result) is tuple


def _prepare(kernel: Callable[..., Any], args: Sequence[Any], row_axes: int) -> Call | None:
    given = list(map(_describe, args))
    spaced = [i for i, x in enumerate(args) if type(x) is np.ndarray and given[i] is None]
    if any(isinstance(x, _Array) and 0 in x.shape for x in given):
        return None
    if row_axes == WHOLE:
        return _with_copies(kernel, spaced, row_axes) if spaced else _prepare_whole(kernel, given)
    return (
        _with_copies(kernel, spaced, row_axes)
        if spaced and row_axes
        else None
        if spaced
        else _prepare_tiles(kernel, given, row_axes)
    )


def _with_copies(kernel: Callable[..., Any], places: list[int], row_axes: int, order: Any = "K") -> Call:
    return lambda args: fused(kernel, [x.copy(order) if i in places else x for i, x in enumerate(args)], row_axes)


def _caller(run: Callable[[tuple[Any, ...]], object], feeds: list[int], results: list[_Array], is_tuple: bool) -> Call:
    """Allocates the results in their memory order, and passes them after the arguments numbered in `feeds`."""
    empty = np.empty
    shapes = [(tuple([x.shape[axis] for axis in x.order]), x.dtype) for x in results]
    orders = [_inverse(x.order) for x in results]
    is_in_order = all(order == tuple(sorted(order)) for order in orders)

    def call(args: Sequence[Any]) -> Any:
        outs = [empty(shape, dtype) for shape, dtype in shapes]
        run((*[args[i] for i in feeds], *outs))
        if not is_in_order:
            outs = [x.transpose(order) for x, order in zip(outs, orders)]
        return tuple(outs) if is_tuple else outs[0]

    return call


def _feeds(given: Sequence[Any]) -> list[int]:
    return [i for i, x in enumerate(given) if x is float or isinstance(x, _Array)]


def _prepare_whole(kernel: Callable[..., Any], given: Sequence[Any]) -> Call | None:
    from tapegrad.backends.compiler.cpu.executable import Executable
    from tapegrad.backends.compiler.plan import plan

    if (traced := _trace(kernel, given)) is None:
        return None
    graph, symbols, is_tuple = traced
    results = []
    for x in symbols:
        order = tuple(sorted(range(x.ndim), key=lambda axis: -x.view.strides[axis]))
        graph.outputs.append(Output(x.view.pick(order)))
        results.append(_Array(x.shape, x.dtype, order, x.shape))
    if any(node.op in ("host", "check") for node in graph.nodes()):
        return None
    executable = Executable(plan(graph))

    def run(items: tuple[Any, ...]) -> None:
        with state_lock:
            executable.run_unchecked(items)

    return _caller(run, _feeds(given), results, is_tuple)


def _prepare_tiles(kernel: Callable[..., Any], given: Sequence[Any], row_axes: int) -> Call | None:
    arrays = {i: x for i, x in enumerate(given) if isinstance(x, _Array)}
    try:
        shape = np.broadcast_shapes(*(x.shape for x in arrays.values()))
    except ValueError:
        return None
    orders = {x.order for x in arrays.values() if x.stored == shape}
    order = orders.pop() if len(orders) == 1 and not row_axes else tuple(range(len(shape)))
    for i, x in arrays.items():  # from here on, axes are in that order
        lengths = (1,) * (len(shape) - len(x.shape)) + x.stored
        long = [axis + len(shape) - len(x.shape) for axis in x.order if x.stored[axis] > 1]
        if long != [axis for axis in order if lengths[axis] > 1]:
            return _with_copies(kernel, [i], row_axes, "C") if row_axes else None
        arrays[i] = x._replace(stored=tuple([lengths[axis] for axis in order]))
    ordered = tuple([shape[axis] for axis in order])

    # Rows are as many leading axes as every array either has in full or lacks altogether.
    lead = len(shape) - row_axes
    while any(x.stored[:lead] not in (ordered[:lead], (1,) * lead) for x in arrays.values()):
        lead -= 1
    rows, width = math.prod(ordered[:lead]), math.prod(ordered[lead:])
    if not lead or width > _LONGEST_ROW:
        return None
    height = next(count for size in _TILES if (count := max(1, size // width)) <= rows)
    tile = [None if isinstance(x, _Setting) and isinstance(x.value, _Outline) else x for x in given]
    pitches = dict.fromkeys(_feeds(given), 0)
    for i, x in arrays.items():
        moves = x.stored[:lead] == ordered[:lead]
        outer = (1,) * (lead - 1) if row_axes else ()  # a row-wise kernel is told its axes by number
        stored = (*outer, height if moves else 1, *x.stored[lead:])
        if x.shape:
            tile[i] = _Array((*outer, height, *ordered[lead:]), x.dtype, tuple(range(len(stored))), stored)
        pitches[i] = math.prod(x.stored[lead:]) * (moves and bool(x.shape))
    compiled = _compile_tile(kernel, tuple(tile), height, tuple(pitches.values()), rows * width >= _WORTH_THREADS)
    if compiled is None:
        return None
    tiled, dtypes, is_tuple = compiled
    results = [_Array(shape, dtype, order, shape) for dtype in dtypes]
    return _caller(tiled.for_rows(rows), list(pitches), results, is_tuple)


@functools.lru_cache(maxsize=512)
def _compile_tile(
    kernel: Callable[..., Any], given: tuple[Any, ...], height: int, pitches: Shape, is_large: bool
) -> tuple[Any, list[DType], bool] | None:
    if (traced := _trace(kernel, given)) is None:
        return None
    graph, symbols, is_tuple = traced
    graph.outputs += [Output(x.view) for x in symbols]
    ops = [node.op for node in graph.nodes() if node.op not in SOURCES and (node.size > 1 or node.op == "check")]
    shape = np.broadcast_shapes(*(x.shape for x in given if isinstance(x, _Array)))
    if not _LEFT_TO_NUMPY.isdisjoint(ops):
        return None
    if any(x.shape != shape for x in symbols) or sum(1 if op in _ONE_PASS else 2 for op in ops) < 2 - is_large:
        return None

    from tapegrad.backends.compiler.cpu.tiles import Tiled
    from tapegrad.backends.compiler.plan import plan

    planned = plan(graph)
    if any(kernel.kind != "loop" for kernel in planned.kernels):
        return None
    return (
        Tiled(planned, height, [*pitches, *[math.prod(shape) // height] * len(symbols)]),
        [x.dtype for x in symbols],
        is_tuple,
    )
