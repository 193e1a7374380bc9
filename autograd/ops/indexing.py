"""Reading and writing by index, with NumPy's rules."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import current_context, current_trace, is_grad_enabled
from tapegrad.autograd.core.op import Kind, define
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, Index
from tapegrad.autograd.ops.logic import equal, where
from tapegrad.autograd.ops.settings import broadcasts_to
from tapegrad.autograd.ops.shapes import BROADCAST_TO, RESHAPE
from tapegrad.autograd.recording.layouts import BASIC_INDEXES
from tapegrad.autograd.recording.leaving import known_or_guessed
from tapegrad.autograd.recording.masks import Cleared, Scattered
from tapegrad.autograd.recording.operands import Proxy, as_operand, as_tensor, check_stays_complex, namespace
from tapegrad.autograd.recording.roles import is_scalar, made
from tapegrad.autograd.recording.spare import is_spare
from tapegrad.autograd.recording.views import View, release_slices, root, tied, view, write_past
from tapegrad.backends.arrays.batches import levels_in
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import BOOL, INEXACT, INT64, Array
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS, Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.compiler.ir.lengths import Length, as_whole
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

Items = tuple[Any, ...]
_NOT_FLAGS = {*BASIC_INDEXES, tuple}


def _to_last_writers(xp: Namespace, g: Array, out: Array, x: Array, value: Array, index: Items, reuse: bool) -> Array:
    share = xp.getitem(g, index)
    if not any(getattr(item, "ndim", 0) for item in index):
        # A view would keep `g` from being cleared in place.
        return share.copy() if xp is NUMPY else share if xp.records else compact(share)
    # Where an index repeats, only the last of its values was kept.
    plain = xp.plain if xp.records else xp
    plain = NUMPY if plain.name == NUMPY.name and not levels_in(index) else plain
    writers = plain.reshape(plain.arange(math.prod(share.shape)), share.shape)
    blank = plain.empty(g.shape, INT64) if plain is NUMPY else plain.full(g.shape, -1, INT64)
    is_last = plain.getitem(plain.setitem(blank, writers, index, True), index) == writers
    return xp.where(wrap(is_last) if xp.records else is_last, share, False)


def _diagnose_write(x: Array, value: Array, index: Items, reuse: bool) -> str | None:
    try:
        plain = tuple(np.zeros(item.shape, int) if type(item) is Symbol else item for item in index)
        place = np.broadcast_to(0, x.shape)[plain].shape
    except IndexError:
        return None
    return (
        f"the place has shape {place} but the value has shape {getattr(value, 'shape', ())}; reshape the value to fit"
    )


GETITEM = define(
    "getitem",
    lambda xp, x, index: xp.getitem(x, index),
    [lambda xp, g, out, x, index: Scattered(g, index)],
    kind=Kind.SELECTION,
)
SETITEM = define(
    "setitem",
    lambda xp, *args: xp.setitem(*args),
    [lambda xp, g, out, x, value, index, reuse: Cleared(g, index), _to_last_writers],
    kind=Kind.SELECTION,
    diagnose=_diagnose_write,
)
ADD_AT = define(
    "add_at",
    lambda xp, *args: xp.add_at(*args),
    [lambda xp, g, out, x, value, index, reuse: g, lambda xp, g, out, x, value, index, reuse: xp.getitem(g, index)],
    kind=Kind.VIEW,
)


def as_index(x: Tensor, index: Any) -> Items:
    """A tuple of ints, slices, None, Ellipsis and integer arrays that the user cannot change later."""
    items: Sequence[Any] = index if type(index) is tuple else (index,)
    if BASIC_INDEXES.issuperset(map(type, items)):
        return tuple([_plain_slice(item) if type(item) is slice else item for item in items])
    items = [_as_item(item) for item in items]
    if DEVICE_ARRAYS and x.device == "cpu":
        items = [namespace("cpu").asarray(item) if namespace_of(item).device != "cpu" else item for item in items]
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    widths = [item.ndim if _is_mask(item) else int(item is not None and item is not ...) for item in items]
    result: list[Any] = []
    axis = 0
    for item, width in zip(items, widths):
        if _is_mask(item):
            covered = x.shape[axis : axis + (width or 1)]
            if item.shape != covered or not width:
                raise IndexError(
                    f"a boolean index of shape {item.shape} does not match the axes {covered} "
                    f"of a tensor of shape {x.shape}; build the mask from those axes"
                )
            result += true_places(item)
        else:
            result.append(item)
        axis += x.ndim - sum(widths) if item is ... else width
    return tuple(result)


def _beside(x: Tensor, index: Any) -> Tensor:
    """`x`, on the GPU if its index is. That is an error unless one of the two came from plain data."""
    items = index if type(index) is tuple else (index,)
    if x.device != "cpu" or not any(isinstance(i, Tensor) and i.device != "cpu" and not i._is_roaming() for i in items):
        return x
    if not x._is_roaming():
        raise RuntimeError(
            "index: the tensor is on cpu but its index is on cuda; move one with .to('cpu') or .to('cuda')"
        )
    return x.to("cuda")


def _plain_slice(item: slice) -> slice:
    start, stop, step = item.start, item.stop, item.step
    if BASIC_INDEXES.issuperset((type(start), type(stop), type(step))):
        return item
    return slice(*(None if bound is None else as_whole(bound) for bound in (start, stop, step)))


def _as_item(item: Any) -> Any:
    if type(item) in BASIC_INDEXES or isinstance(item, np.integer):
        return _plain_slice(item) if type(item) is slice else int(item) if isinstance(item, np.integer) else item
    operand = as_operand(item)
    array = compact(operand._live()._data) if isinstance(operand, Tensor) else operand.copy()
    if array.size == 0 and isinstance(item, (list, tuple)):
        return array.astype(INT64)
    if array.dtype.kind in INEXACT:
        raise IndexError(f"an index must hold integers or booleans, not {array.dtype}; use .astype('int64')")
    return np.asarray(array) if isinstance(array, np.generic) else array


def _is_mask(item: Any) -> bool:
    return hasattr(item, "dtype") and item.dtype == BOOL


def true_places(mask: Array) -> Items:
    """`mask.nonzero()`. A trace must guess how many there are, since shapes are fixed."""
    if type(mask) is not Symbol:
        return mask.nonzero()
    xp, had_refused = mask.xp, mask.xp.draft.has_refused
    if (known := xp.known_value(mask)) is not None:
        return known.nonzero()
    flat, xp.draft.has_refused = xp.reshape(mask, (mask.size,)), had_refused
    count = known_or_guessed(xp.sum(flat, (0,), False))
    if count is None:
        raise TraceError(
            "the shape of x[mask] depends on the mask's values, so it cannot be part of a compiled loop or branch; "
            "keep the shape with tg.where(mask, x, 0)"
        )
    places = first_places(flat, int(count))
    return tuple([places // math.prod(mask.shape[axis + 1 :]) % length for axis, length in enumerate(mask.shape)])


def first_places(mask: Symbol, room: int) -> Symbol:
    """The places where a flat mask is true. There must be `room` for all, and the first is repeated to fill that."""
    xp = mask.xp
    ranks = xp.where(mask, xp.cumsum(xp.astype(mask, INT64), 0) - 1, room)
    filled = xp.broadcast_to(xp.argmax(mask, 0), (room + 1,))
    return xp.getitem(xp.setitem(filled, xp.arange(mask.size), (ranks,), False), (slice(room),))


def _is_flag(index: Any) -> bool:
    """Whether an index is one boolean, which NumPy takes as a mask over a new first axis."""
    return type(index) not in _NOT_FLAGS and (type(index) is bool or (_is_mask(index) and not index.ndim))


def getitem(x: Tensor, index: Index) -> Tensor:
    """`x[index]`. Ints and slices give a view, and arrays or masks give a copy, as in NumPy."""
    if type(index) is int and (ndim := x._data.ndim):  # the commonest index, which needs none of the checks below
        return apply(GETITEM, x, (index,)) if ndim == 1 else tied(GETITEM, x._live(), (index,))
    if _is_flag(index):
        return x[None][as_tensor(index)[None]]
    x = _beside(x, index) if DEVICE_ARRAYS else x
    items = as_index(x, index)
    kinds = set(map(type, items))
    if not kinds <= BASIC_INDEXES:
        kinds = {int if _is_integer(item) else type(item) for item in (index if type(index) is tuple else (index,))}
        if (lanes := current_context().lanes) is not None:
            items = lanes.setting(items)  # a view keeps its index, and may be computed again after the branch
    ndim = x._data.ndim
    if not kinds <= BASIC_INDEXES or (len(items) == ndim and all(issubclass(kind, (int, Length)) for kind in kinds)):
        return apply(GETITEM, x, items)  # a copy, as in NumPy
    return tied(GETITEM, x._live(), items) if ndim else made(view(GETITEM, x, items))


def _is_integer(item: Any) -> bool:
    """Whether NumPy would take it for an int, as it does the result of `argmax`."""
    if isinstance(item, (Tensor, Proxy)):
        item = as_tensor(item)._live()
        return item.dtype.kind in "iu" and is_scalar(item)
    return isinstance(item, np.integer)


def setitem(self: Tensor, index: Index, value: ArrayLike) -> None:
    """`x[index] = value`. The write is recorded, so the gradient of those elements goes to `value`."""
    x = self._live()
    x._check_writable()
    if _is_flag(index):
        return setitem(tied(GETITEM, x, (None,)), as_tensor(index)[None], value)
    if type(value) not in (float, int, bool):
        value = as_tensor(value)
        check_stays_complex("setitem", value.dtype, x.dtype)
        if x.dtype.kind not in INEXACT and value.requires_grad and is_grad_enabled():
            raise TypeError(
                f"setitem: the tensor is {x.dtype}, so it would round the value and cut its gradient; "
                "start from floats (tg.zeros), or assign value.detach()"
            )
        if value.shape[:1] == (1,):  # so that a tensor of one element fits in a single cell
            first = next((axis for axis, length in enumerate(value.shape) if length != 1), value.ndim)
            value = apply(RESHAPE, value, value.shape[first:])
    is_mask_unknown = current_trace() or current_context().levels  # under `jit` or `vmap`
    if is_mask_unknown and (mask := _as_mask(x, index, value)) is not None:
        return x._write(where(mask, as_tensor(value).astype(x.dtype), x))
    old = _beside(x, index) if DEVICE_ARRAYS else x
    items = as_index(old, index)
    if type(value) is View and value._base is x and value._op is GETITEM and _same_slices(value._argument, items):
        return None  # the last step of `x[1:] += v`
    value = _apart_from(x, value)
    if type(x) is View and write_past(x, items, value):
        return None
    reuse = _may_reuse(x)
    return x._write(apply(SETITEM, old, value, items, reuse))


def _apart_from(x: Tensor, value: Any) -> Any:
    """The value for a write to `x`. In `u[t + 1] = u[t]`, it must not hold on to the array of `u`."""
    return wrap(compact(value._data), value._entry) if type(value) is View and root(value) is root(x) else value


def _may_reuse(x: Tensor) -> bool:
    release_slices(x)
    return x._base is None and is_spare(x, "_data")


def add_at(target: Tensor, index: Any, value: Any) -> None:
    """`np.add.at`: like `target[index] += value`, but it adds once for each time that an index repeats."""
    x = target._live()
    items, value = as_index(x, index), as_tensor(value)
    if x.dtype.kind not in INEXACT and value.dtype.kind == "f":
        raise TypeError(f"add.at: {value.dtype} does not fit in a tensor of {x.dtype}; start from floats (tg.zeros)")
    x._check_writable()
    value = as_tensor(_apart_from(x, value), x.dtype)
    value = apply(BROADCAST_TO, value, apply(GETITEM, x._off_tape(), items).shape)
    reuse = _may_reuse(x)
    x._write(apply(ADD_AT, x, value, items, reuse))


def _same_slices(first: Items, second: Items) -> bool:
    return BASIC_INDEXES.issuperset(map(type, first + second)) and first == second


def _as_mask(x: Tensor, index: Any, value: Any) -> Tensor | None:
    """For `x[mask] = value`, the mask in a shape for `where`, if the value is the same for all it selects."""
    item: Any = None if type(index) is tuple else _as_item(index)
    if not _is_mask(item) or not item.ndim or item.shape != x.shape[: item.ndim]:
        return None
    rest, shape = x.shape[item.ndim :], getattr(value, "shape", ())
    if not broadcasts_to(shape, rest):
        return None
    return apply(RESHAPE, item, item.shape + (1,) * len(rest))


def iterate(x: Tensor) -> Iterator[Tensor]:
    """The slices along the first axis."""
    return map(x.__getitem__, range(len(x)))


def contains(x: Tensor, value: ArrayLike) -> bool:
    """Whether any element equals `value`."""
    return bool(equal(x, value).any())


def copy_(x: Tensor, source: ArrayLike) -> Tensor:
    """Writes `source`, broadcast and cast, over the whole tensor, and returns the tensor."""
    x[...] = source
    return x


def fill_(x: Tensor, value: ArrayLike) -> Tensor:
    """Sets every element to `value`, and returns the tensor."""
    return copy_(x, value)


def zero_(x: Tensor) -> Tensor:
    """Sets every element to 0, and returns the tensor."""
    return copy_(x, 0)


def fill(x: Tensor, value: ArrayLike) -> None:
    """Sets every element to `value`."""
    x[...] = value
