"""Slices, transposes and reshapes stay tied to their base, as in NumPy.

No array is shared for writing, so the tie is kept by hand: a view is computed again when its base
has changed, and a write to a view is passed on to the base.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import ref

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import RECORDING, attaching, current_context, current_trace, is_grad_enabled
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import OPS, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.recording.layouts import BASIC_INDEXES, Layout, after, two_steps
from tapegrad.autograd.recording.operands import as_tensor, check_stays_complex
from tapegrad.autograd.recording.roles import MADE, RESULT, Role, is_scalar
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.batches import whole
from tapegrad.backends.arrays.compaction import compact, pins
from tapegrad.backends.arrays.cpython import references
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.compiler.ir.lengths import has_unknown
from tapegrad.backends.compiler.ir.symbols import Symbol

T = TypeVar("T")

_MOST_REPLAYED = 4  # links of a chain, to find a view's layout
_LEAST_SPARED = 4096  # elements. To copy a view of fewer takes less time than to find a place in its root

_revision = object()
"""Replaced when `requires_grad` is set on a view: the one change in a chain of views that its root does not show."""


class View(Tensor):
    """`op(base, argument)`, kept up to date. With no op it is `base.data`."""

    __slots__ = (
        *("_argument", "_base", "_is_dense", "_is_part", "_layout", "_op", "_recorded", "_root", "_value"),
        *("_seen_data", "_seen_entry", "_seen_parent", "_seen_revision"),
    )
    _base: Tensor
    _op: Op | None
    _argument: Any
    _is_dense: bool  # whether the chain has only reshapes
    _is_part: bool  # whether it has an index, and so may show only some of the elements
    _layout: Layout | None  # in the root. Every few links of a long chain keep theirs
    _recorded: bool
    _value: Tensor
    _root: Tensor  # where the chain of views starts. Every write ends there, so it alone need be watched
    _seen_data: Array
    _seen_entry: Entry | None
    _seen_parent: Entry | None  # the base's entry
    _seen_revision: object

    def _current(self) -> Tensor:
        if self._is_stale():
            data, entry = self._root._data, self._root._entry
            if self._base is not self._root and data is not self._seen_data:
                self._shorten()
            for link in self._chain(View._is_stale):
                parent = link._base._entry
                if data is not link._seen_data or parent is not link._seen_parent:
                    link._recompute()
                link._seen_data, link._seen_entry, link._seen_parent = data, entry, parent
                link._seen_revision = _revision
        return self._value

    def _is_stale(self) -> bool:
        is_same = self._root._data is self._seen_data and self._root._entry is self._seen_entry
        return not is_same or _revision is not self._seen_revision

    def _shorten(self) -> None:
        """Puts two links in place of many that only the chain holds. Otherwise each write would go through all."""
        links = [self]
        while references(id(links[-1]._base)) == 1 and isinstance(base := links[-1]._base, View):
            if not base._is_plain() or base._recorded != self._recorded:
                break
            links.append(base)
        links.reverse()
        if len(links) <= 3 or not self._is_plain() or current_trace() or type(whole(self._root._data)) is Symbol:
            return
        start = links[0]._base
        if steps := two_steps(start.shape, [(link._op, link._argument) for link in links]):
            (op, argument), last = steps
            with attaching(lanes=None), Setting(RECORDING, self._recorded):
                self._base = tied(op, start, argument)
            self._op, self._argument = last

    def _is_plain(self) -> bool:
        """Whether this link is a reshape, a transpose or a known slice, whose gradient nobody watches."""
        entry = self._value._entry
        if entry is not None and (entry.op is None or (entry.attached and entry.attached.hooks)):
            return False
        if self._op is OPS["getitem"]:
            return BASIC_INDEXES.issuperset(map(type, self._argument))
        return self._op is OPS["reshape"] or self._op is OPS["transpose"]

    def _recompute(self) -> None:
        """This happens where the root was made, since the view outlasts any loop or branch that reads it."""
        trace = current_trace() if type(whole(self._root._data)) is Symbol else None
        with (
            trace.owner_of(self._root).entered() if trace else attaching(trace=None, lanes=None),
            Setting(RECORDING, self._recorded),
        ):
            fresh = apply(self._op, self._base, self._argument) if self._op else self._base._off_tape()
        self._value._data = fresh._data
        if not self._is_own_leaf():
            self._value._attach(fresh._entry)
        self._enlist()

    def _enlist(self) -> None:
        """Tells the root of a small view that holds on to its array; see `release_slices`."""
        if self._is_part and self._op is not None and pins(self._value._data):
            if not hasattr(self._root, "_slices"):
                self._root._slices = {}
            self._root._slices[id(self)] = ref(self, functools.partial(self._root._slices.pop, id(self)))

    def _chain(self, is_wanted: Callable[[View], bool] | None = None) -> list[View]:
        """The views that lead to this one from the root, or from the last view that is not wanted."""
        chain = [self]
        while isinstance(base := chain[-1]._base, View) and (is_wanted is None or is_wanted(base)):
            chain.append(base)
        return chain[::-1]

    def _is_own_leaf(self) -> bool:
        """Whether `requires_grad` was set on the view itself."""
        return self._value._entry is not None and self._value._entry.op is None

    def _is_copy(self) -> bool:
        """Whether NumPy would have had to copy for this reshape, as it does to flatten a transposed matrix."""
        if self._is_dense:
            return False
        assert isinstance(self._base, View)
        shape = self._argument
        return self._base._in_numpy(lambda x: x.size > 0 and not np.may_share_memory(x, x.reshape(shape)))

    def _in_numpy(self, ask: Callable[[np.ndarray], T]) -> T:
        """Asks about a blank array with the strides that this view would have in NumPy."""
        shape, trace = self._root.shape, current_trace()
        links = self._chain(lambda link: link._layout is None or link._layout.whole != shape)
        known: Layout | None = getattr(links[0]._base, "_layout", None)
        steps = [(link._op, link._argument) for link in links]

        def blank() -> np.ndarray:
            return after(steps, known.blank() if known else np.empty(shape, bool))

        if trace and any(has_unknown(*x.shape) for x in (self._root, *links)):
            return trace.draft.settled(lambda: ask(blank()))
        array = blank()
        if len(links) > _MOST_REPLAYED:
            self._layout = Layout.of(array, shape)
        return ask(array)

    @property
    def _role(self) -> Role:  # type: ignore[override]
        role = self._root._role
        return MADE if role is RESULT else role

    @property
    def _data(self) -> Array:
        is_current = self._root._data is self._seen_data  # only the entry could have changed
        return (self._value if is_current else self._current())._data

    @_data.setter
    def _data(self, data: Array) -> None:
        with Setting(RECORDING, False):
            self._write(wrap(data))

    @property
    def _entry(self) -> Entry | None:  # type: ignore[override]
        return self._current()._entry

    @property
    def _grad(self) -> Array:
        return self._value._grad

    @_grad.setter
    def _grad(self, grad: Array) -> None:
        self._value._grad = grad

    def _attach(self, entry: Entry | None) -> None:
        global _revision
        self._value._attach(entry)
        _revision = object()

    def _check_writable(self) -> None:
        Tensor._check_writable(self)
        if self._op is OPS["broadcast_to"]:
            raise ValueError("a broadcast tensor is read-only, since its elements repeat; write to a .copy() of it")
        if self._op:
            self._base._check_writable()
            if not self._recorded and is_grad_enabled() and self._base._entry is not None:
                raise RuntimeError(
                    "this view was made under no_grad, so a write to it would cut its base's gradient; "
                    "take the view again outside no_grad, or write to it inside"
                )

    def _write(self, new: Tensor) -> None:
        self._check_writable()
        base, op = self._base, self._op
        if op is None:
            with Setting(RECORDING, False):
                return base._write(new)
        self._value._data, self._seen_data = new._data, None  # let go of the base's array, so it can be reused
        if op is OPS["getitem"]:
            base[self._argument] = new
        elif op.name in ("real", "imag"):
            other = apply(OPS["imag" if op.name == "real" else "real"], base)
            base._write(apply(OPS["complex"], *((new, other) if op.name == "real" else (other, new))))
        else:
            inverse = base.shape if op is OPS["reshape"] else tuple(np.argsort(self._argument).tolist())
            base._write(apply(op, new, inverse))


def view(op: Op | None, x: Any, argument: Any = None) -> Tensor:
    """Applies one of the ops that NumPy does without copying. A scalar never changes, so it is copied."""
    base = as_tensor(x)._live()
    if op is not None and is_scalar(base) and op is not OPS["broadcast_to"]:
        return apply(op, base, argument)
    return tied(op, base, argument)


def tied(op: Op | None, base: Tensor, argument: Any) -> Tensor:
    """`op(base, argument)` as a view, unless NumPy would have to copy."""
    result = object.__new__(View)
    result._value = apply(op, base, argument) if op else base._off_tape()
    result._name, result._layout, result._roams = None, None, base._roams
    result._base, result._op, result._argument = base, op, argument
    result._is_dense, result._is_part, result._root = op is None or op is OPS["reshape"], op is OPS["getitem"], base
    if isinstance(base, View):
        result._is_dense &= base._is_dense
        result._is_part |= base._is_part
        result._root = base._root
    result._recorded = is_grad_enabled()
    result._seen_data, result._seen_entry = result._root._data, result._root._entry
    result._seen_parent, result._seen_revision = base._entry, _revision
    if result._is_part:
        result._enlist()
    return result._value if op is OPS["reshape"] and result._is_copy() else result


def write_past(x: View, index: tuple[Any, ...], value: Any) -> bool:
    """Does `x[index] = value` straight in the root, which can reuse its array, if that is worth it and possible."""
    if current_trace() or x._data.size < _LEAST_SPARED or not BASIC_INDEXES.issuperset(map(type, index)):
        return False
    links = x._chain()
    if not all(link._op is None or link._is_plain() for link in links):
        return False
    try:
        part = x._in_numpy(lambda array: Layout.of(array[index if ... in index else (*index, ...)], x._root.shape))
    except IndexError:  # the usual way explains it
        return False
    if not 0 < 8 * math.prod(part.shape) <= x._data.size:
        return False
    try:
        for link in links:
            link._seen_data = link._value._data = None  # so that the root alone holds its array
        with Setting(RECORDING, is_grad_enabled() and all(link._op for link in links)):
            x._root[part.as_index()] = value
    finally:
        x._current()
    return True


def release_slices(tensor: Tensor) -> None:
    """Makes small views let go of a tensor's array before a write, which can then reuse it.

    Otherwise each row that is kept from a loop would hold another version of the whole array.
    """
    slices = getattr(tensor, "_slices", None)
    while slices:
        if (each := slices.popitem()[1]()) is not None:
            each._value._data, each._seen_data = compact(each._value._data), None


def root(tensor: Tensor) -> Tensor:
    """The tensor that a chain of views starts from."""
    return tensor._root if isinstance(tensor, View) else tensor


def get_data(self: Tensor) -> Tensor:
    """The same values off the tape. Writes to it reach this tensor."""
    return view(None, self)


def set_data(self: Tensor, value: ArrayLike) -> None:
    tensor = self._live()
    if isinstance(value, View) and value._op is None and value._base is tensor:
        return  # the last step of `p.data += step`
    new = as_tensor(value)
    new = (new.to(tensor.device) if new._is_roaming() else new)._live()
    if isinstance(value, (int, float, complex)):  # `p.data = 0` fills p, as `p.grad = 0` fills its gradient
        new = apply(OPS["broadcast_to"], new, tensor.shape)
    if tensor.requires_grad:  # `p.data = p.data - float64_array` should not turn one layer into float64
        check_stays_complex("data", new.dtype, tensor.dtype)
        new = apply(OPS["astype"], new, tensor.dtype)
    if (lanes := current_context().lanes) is not None and new.shape == tensor.shape:
        new = lanes.merged(new, tensor)
    tensor._replace(compact(new._data, times=1))
