"""The array namespace on batches: running a kernel with it runs the kernel on every example at once."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, Array, Shape
from tapegrad.backends.arrays.namespace import (
    OF_COMPLEX,
    REDUCTIONS,
    UFUNCS,
    Foreign,
    Namespace,
    ResultTypes,
    Window,
    has_arrays,
)
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.arrays.switch import namespace_of

Index = tuple[Any, ...]

_numbers = itertools.count()


class Level(NamedTuple):
    """One mapping over examples. Nested ones each have their own."""

    number: int
    size: int


def new_level(size: int) -> Level:
    return Level(next(_numbers), size)


class Batched:
    """Looks like one example. `value` holds them all, with a leading axis for each of the sorted `levels`."""

    __slots__ = ("__weakref__", "dtype", "levels", "ndim", "shape", "value")
    __array_ufunc__ = None  # so other arrays leave their operators to ours

    def __init__(self, value: Array, levels: tuple[Level, ...]) -> None:
        self.value, self.levels, self.dtype = value, levels, value.dtype
        self.shape: Shape = value.shape[len(levels) :]
        self.ndim = len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def xp(self) -> BatchedNamespace:
        return batched(namespace_of(self.value))

    def nonzero(self) -> NoReturn:
        raise ValueError("vmap: x[mask] would have another shape for each example; use tg.where(mask, x, 0)")


_OPERATORS = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "floordiv": "floor_divide"},
    **{"mod": "remainder", "pow": "power", "rshift": "right_shift", "matmul": "matmul"},
    **{"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor"},
    **{"neg": "negative", "abs": "absolute", "invert": "invert", "eq": "equal", "ne": "not_equal"},
    **{"lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
}
for _sign, _name in _OPERATORS.items():
    setattr(Batched, f"__{_sign}__", lambda *operands, name=_name: getattr(operands[0].xp, name)(*operands))
    setattr(Batched, f"__r{_sign}__", lambda b, a, name=_name: getattr(b.xp, name)(a, b))


def levels_in(items: Sequence[Any]) -> tuple[Level, ...]:
    """The levels of the batches among these items, and inside any that are tuples."""
    found: tuple[Level, ...] = ()
    for x in items:
        levels = x.levels if type(x) is Batched else levels_in(x) if type(x) is tuple else ()
        if levels and levels != found:
            found = tuple(sorted({*found, *levels}))
    return found


def _sizes(levels: Sequence[Level]) -> Shape:
    return tuple([level.size for level in levels])


def whole(x: Array) -> Array:
    """An array as it is, or that of all the examples if it is a batch."""
    return x.value if type(x) is Batched else x


def as_batch(value: Array, levels: tuple[Level, ...]) -> Array:
    return Batched(value, levels) if levels else value


def _place_of_arrays(index: Index) -> int | None:
    """Where an index's arrays and ints start, or None if they do not stand together."""
    places = [i for i, item in enumerate(index) if isinstance(item, int) or hasattr(item, "dtype")]
    return places[0] if places[-1] - places[0] == len(places) - 1 else None


def _suits_all(index: Index) -> bool:
    """Whether it does for all examples at once, after a slice for each level."""
    return not has_arrays(index) or (not levels_in(index) and _place_of_arrays(index) is not None)


class BatchedNamespace(Namespace):
    """Each primitive takes batches, and arrays of the `inner` namespace, which are the same for all examples."""

    def __init__(self, inner: Any) -> None:
        self.inner, self.name, self.device = inner, inner.name, inner.device
        self.full, self.arange = inner.full, inner.arange
        for name in (*UFUNCS, *OF_COMPLEX, "complex", "where"):
            setattr(self, name, functools.partial(self._elementwise, getattr(inner, name)))
        for name in ("asarray", "astype", "special", "check_range", "later", "expect_no_nan"):
            setattr(self, name, functools.partial(self._whole, getattr(inner, name)))
        for name in ("argmax", "argmin", "argsort", "cumsum", "cumprod", *REDUCTIONS):
            setattr(self, name, functools.partial(self._along, getattr(inner, name)))

    # Entering and leaving a level

    def split(self, x: Array, level: Level) -> Batched:
        """The batch whose examples lie along x's first axis."""
        value, levels = _parts(x)
        at, count = sum(other < level for other in levels), len(levels)
        order = (*range(at), count, *range(at, count), *range(count + 1, value.ndim))
        return Batched(self.inner.transpose(value, order), (*levels[:at], level, *levels[at:]))

    def join(self, x: Array, level: Level) -> Array:
        """The examples of one level along a new first axis."""
        levels = tuple(sorted({*_parts(x)[1], level}))
        value, at = self._filled(x, levels), levels.index(level)
        order = (*range(at), *range(at + 1, len(levels)), at, *range(len(levels), value.ndim))
        return as_batch(self.inner.transpose(value, order), levels[:at] + levels[at + 1 :])

    def spread(self, x: Array, levels: tuple[Level, ...]) -> Batched:
        """`x` as a batch at these levels, which include its own."""
        return Batched(self._filled(x, levels), levels)

    def _aligned(self, x: Array, levels: tuple[Level, ...], ndim: int) -> Array:
        """The value with an axis for each level and `ndim` more. Those that it lacks have length 1."""
        if type(x) is not Batched:
            return x
        if x.levels == levels and x.ndim == ndim:
            return x.value
        leading = [level.size if level in x.levels else 1 for level in levels]
        return self.inner.reshape(x.value, (*leading, *[1] * (ndim - x.ndim), *x.shape))

    def _filled(self, x: Array, levels: tuple[Level, ...], shape: Shape | None = None) -> Array:
        shape = x.shape if shape is None else shape
        return self.inner.broadcast_to(self._aligned(x, levels, len(shape)), (*_sizes(levels), *shape))

    # Primitives

    def _elementwise(self, function: Callable[..., Array], *operands: Array) -> Array:
        levels = levels_in(operands)
        ndim = max([getattr(x, "ndim", 0) for x in operands])
        return as_batch(function(*[self._aligned(x, levels, ndim) for x in operands]), levels)

    def _whole(self, function: Callable[..., Array], x: Array, *settings: Any) -> Array:
        value, levels = _parts(x)
        return as_batch(function(value, *settings), levels)

    def _along(self, function: Callable[..., Array], x: Array, axes: Any, *settings: Any) -> Array:
        value, levels = _parts(x)
        moved = tuple([axis + len(levels) for axis in axes]) if type(axes) is tuple else axes % x.ndim + len(levels)
        return as_batch(function(value, moved, *settings), levels)

    def reshape(self, x: Array, shape: Shape) -> Array:
        value, levels = _parts(x)
        return as_batch(self.inner.reshape(value, (*_sizes(levels), *shape)), levels)

    def transpose(self, x: Array, axes: Shape) -> Array:
        value, levels = _parts(x)
        return as_batch(self.inner.transpose(value, (*range(len(levels)), *(len(levels) + i for i in axes))), levels)

    def broadcast_to(self, x: Array, shape: Shape) -> Array:
        if x.ndim > len(shape):
            raise ValueError(f"shape {x.shape} cannot be broadcast to {shape}")
        levels = _parts(x)[1]
        return as_batch(self._filled(x, levels, shape), levels)

    def concatenate(self, parts: Sequence[Array], axis: int) -> Array:
        levels = levels_in(parts)
        return as_batch(self.inner.concatenate([self._filled(x, levels) for x in parts], axis + len(levels)), levels)

    def windows(self, x: Array, windows: Sequence[Window]) -> Array:
        value, levels = _parts(x)
        return as_batch(self.inner.windows(value, [(axis + len(levels), *rest) for axis, *rest in windows]), levels)

    def add_windows(self, values: Array, shape: Shape, windows: Sequence[Window]) -> Array:
        value, levels = _parts(values)
        moved = [(axis + len(levels), size, step, dilation) for axis, size, step, dilation in windows]
        return as_batch(self.inner.add_windows(value, (*_sizes(levels), *shape), moved), levels)

    def linalg(self, name: str, *matrices: Array) -> tuple[Array, ...]:
        levels = levels_in(matrices)
        if name.endswith("solve") and type(matrices[0]) is not Batched and levels:
            # One factorisation serves all examples, as more columns on the right.
            a, b, count = matrices[0], matrices[1].value, len(levels)
            order = (*range(count, b.ndim), *range(count))
            moved = self.inner.transpose(b, order)
            columns = self.inner.reshape(moved, (*a.shape[:-1], math.prod(moved.shape[a.ndim - 1 :])))
            solution = self.inner.reshape(self.inner.linalg(name, a, columns)[0], moved.shape)
            return (Batched(self.inner.transpose(solution, tuple(map(order.index, range(b.ndim)))), levels),)
        return tuple(as_batch(x, levels) for x in self.inner.linalg(name, *(self._filled(x, levels) for x in matrices)))

    def foreign(self, function: Foreign, operands: Sequence[Array], types: ResultTypes) -> tuple[Array, ...]:
        """Nothing is known of the function, so it gets one example at a time."""
        levels = levels_in(operands)
        sizes = _sizes(levels)
        if 0 in sizes:
            if types is None:  # a made-up example shows the results' shapes
                example = [self.full(x.shape, 1, x.dtype) for x in operands]
                types = [(x.shape, x.dtype) for x in self.inner.foreign(function, example, None)]
            return tuple([Batched(self.full((*sizes, *shape), 0, dtype), levels) for shape, dtype in types])

        @functools.wraps(function)
        def on_each(*arrays: np.ndarray) -> tuple[Array, ...]:
            each = [NUMPY.foreign(function, [x[at] for x in arrays], types) for at in np.ndindex(sizes)]
            return tuple([np.stack(parts).reshape(sizes + parts[0].shape) for parts in zip(*each, strict=True)])

        stacked = types and [((*sizes, *shape), dtype) for shape, dtype in types]
        results = self.inner.foreign(on_each, [self._filled(x, levels) for x in operands], stacked)
        return tuple([as_batch(x, levels) for x in results])

    def routine(self, routine: Routine, operands: Sequence[Array], *settings: Any) -> tuple[Array, ...]:
        levels = levels_in(operands)
        if not levels:
            return self.inner.routine(routine, operands, *settings)
        if routine.on_batches and (results := routine.on_batches(self, *operands, *settings)) is not None:
            return results
        if not routine.takes_stacks:
            types = routine.types(*operands, *settings)
            return self.foreign(lambda *arrays: routine.on_cpu(*arrays, *settings), operands, types)
        results = self.inner.routine(routine, [self._filled(x, levels) for x in operands], *settings)
        return tuple([Batched(x, levels) for x in results])

    def matmul(self, a: Array, b: Array) -> Array:
        if not a.ndim or not b.ndim:
            raise ValueError("a scalar has no axis to sum over")
        if type(a) is not Batched and type(b) is Batched and b.ndim == 1 and a.ndim <= 2:
            a, b = b, self.inner.transpose(a, tuple(reversed(range(a.ndim))))
        if type(b) is not Batched and type(a) is Batched and b.ndim <= 2:  # one large product
            rows = self.inner.reshape(a.value, (math.prod(a.value.shape[:-1]), a.shape[-1]))
            return Batched(self.inner.reshape(self.inner.matmul(rows, b), a.value.shape[:-1] + b.shape[1:]), a.levels)
        left = self.reshape(a, (1, *a.shape)) if a.ndim == 1 else a
        right = self.reshape(b, (*b.shape, 1)) if b.ndim == 1 else b
        product = self._elementwise(self.inner.matmul, left, right)
        *outer, rows, columns = product.shape
        return self.reshape(product, (*outer, *[rows] * (a.ndim > 1), *[columns] * (b.ndim > 1)))

    # Indexing

    def getitem(self, x: Array, index: Index) -> Array:
        value, levels = _parts(x)
        if _suits_all(index):
            return as_batch(self.inner.getitem(value, (*[slice(None)] * len(levels), *index)), levels)
        if not levels:
            return self._gather(x, index)
        levels = levels_in((x, index))
        if self._is_direct(index):
            return Batched(self.inner.getitem(self._filled(x, levels), self._with_examples(index, levels)), levels)
        flat = self.inner.reshape(self._filled(x, levels), (math.prod(_sizes(levels)) * x.size,))
        return Batched(self.inner.getitem(flat, (self._addresses(x.shape, index, levels),)), levels)

    def _is_direct(self, index: Index) -> bool:
        """Whether `_with_examples` will do, which unlike `_addresses` takes no longer for a larger array."""
        return self.inner is NUMPY and _place_of_arrays(index) == 0

    def _with_examples(self, index: Index, levels: tuple[Level, ...]) -> Index:
        """The index, after an array for each level that counts its examples."""
        ndim = max(getattr(item, "ndim", 0) for item in index)
        counters = [Batched(self.arange(level.size), (level,)) for level in levels]
        return tuple([self._aligned(item, levels, ndim) for item in (*counters, *index)])

    def _gather(self, x: Array, index: Index) -> Array:
        """Indexes an array that is the same for all examples."""
        levels = levels_in(index)
        ndim = max(getattr(item, "ndim", 0) for item in index)
        result = self.inner.getitem(x, tuple([self._aligned(item, levels, ndim) for item in index]))
        if not levels:
            return result
        # The arrays' axes, which start with the levels', go first unless the arrays stand together.
        spanned = x.ndim - sum(item is not None and item is not ... for item in index)
        at = sum(spanned if item is ... else 1 for item in index[: _place_of_arrays(index) or 0])
        order = (*range(at, at + len(levels)), *range(at), *range(at + len(levels), result.ndim))
        return Batched(self.inner.transpose(result, order), levels)

    def _addresses(self, shape: Shape, index: Index, levels: tuple[Level, ...]) -> Array:
        """Where `index` points, for each example, in all their arrays of this shape laid end to end."""
        size, sizes = math.prod(shape), _sizes(levels)
        within = self._gather(self.inner.reshape(self.arange(size), shape), index)
        starts = self.inner.reshape(self.arange(math.prod(sizes)) * size, (*sizes, *[1] * within.ndim))
        return starts + self._aligned(within, levels, within.ndim)

    def setitem(self, x: Array, value: Array, index: Index, reuse: bool = False) -> Array:
        return self._update(self.inner.setitem, x, value, index, reuse)

    def add_at(self, x: Array, value: Array, index: Index, reuse: bool = False) -> Array:
        return self._update(self.inner.add_at, x, value, index, reuse)

    def _update(self, write: Callable[..., Array], x: Array, value: Array, index: Index, reuse: bool) -> Array:
        levels = levels_in((x, value, index))
        if not levels:
            return write(x, value, index, reuse)
        base = self._filled(x, levels)
        place: Index
        if _suits_all(index) or self._is_direct(index):
            every = [slice(None)] * len(levels)
            target, place = base, (*every, *index) if _suits_all(index) else self._with_examples(index, levels)
            shape = self._selected_shape(x.shape, index)
        else:
            target, place = self.inner.reshape(base, (base.size,)), (self._addresses(x.shape, index, levels),)
            shape = place[0].shape[len(levels) :]
        if hasattr(value, "shape"):
            value = self._filled(self.broadcast_to(value, shape), levels)
        result = write(target, value, place, reuse and _parts(x)[1] == levels)
        return Batched(self.inner.reshape(result, base.shape), levels)

    def _selected_shape(self, shape: Shape, index: Index) -> Shape:
        if self.inner.name == "symbolic" and any(type(length) is not int for length in shape):  # NumPy needs ints
            return self.inner.getitem(self.inner.full(shape, False, BOOL), index).shape
        like = tuple([np.broadcast_to(0, item.shape) if hasattr(item, "dtype") else item for item in index])
        return np.broadcast_to(0, shape)[like].shape


def _parts(x: Array) -> tuple[Array, tuple[Level, ...]]:
    return (x.value, x.levels) if type(x) is Batched else (x, ())


def batched(xp: Any) -> BatchedNamespace:
    """The namespace for batches of `xp`'s arrays."""
    if isinstance(xp, BatchedNamespace):
        return xp
    if "_batched" not in vars(xp):
        xp._batched = BatchedNamespace(xp)
    return xp._batched
