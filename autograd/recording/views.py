"""Slices, transposes and reshapes stay tied to their base, as in NumPy.

No array is shared for writing, so the tie is kept by hand: a view is computed again when its base
has changed, and a write to a view is passed on to the base.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from tapegrad.autograd.core.apply import apply
from tapegrad.autograd.core.context import RECORDING, attaching, current_context, current_trace, is_grad_enabled
from tapegrad.autograd.core.entry import Entry
from tapegrad.autograd.core.op import OPS, Op
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike
from tapegrad.autograd.recording.operands import as_tensor, check_stays_complex
from tapegrad.autograd.recording.roles import MADE, RESULT, Role, is_scalar
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.backends.arrays.batches import whole
from tapegrad.backends.arrays.compaction import compact, pins
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.symbols import Symbol

BASIC_INDEXES = {int, slice, type(None), type(...)}

_revision = object()
"""Replaced when `requires_grad` is set on a view: the one change in a chain of views that its root does not show."""


class View(Tensor):
    """`op(base, argument)`, kept up to date. With no op it is `base.data`."""

    __slots__ = (
        *("_argument", "_base", "_is_dense", "_is_part", "_op", "_recorded", "_root", "_value"),
        *("_seen_data", "_seen_entry", "_seen_parent", "_seen_revision"),
    )
    _base: Tensor
    _op: Op | None
    _argument: Any
    _is_dense: bool  # whether the chain has only reshapes
    _is_part: bool  # whether it has an index, and so may show only some of the elements
    _recorded: bool
    _value: Tensor
    _root: Tensor  # where the chain of views starts. Every write ends there, so it alone need be watched
    _seen_data: Array
    _seen_entry: Entry | None
    _seen_parent: Entry | None  # the base's entry
    _seen_revision: object

    def _current(self) -> Tensor:
        data, entry = self._root._data, self._root._entry
        if data is not self._seen_data or entry is not self._seen_entry or _revision is not self._seen_revision:
            for link in self._chain():
                parent = link._base._entry
                if data is not link._seen_data or parent is not link._seen_parent:
                    link._recompute()
                link._seen_data, link._seen_entry, link._seen_parent = data, entry, parent
                link._seen_revision = _revision
        return self._value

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

    def _chain(self) -> list[View]:
        """The views that lead from the root to this one."""
        chain = [self]
        while isinstance(base := chain[-1]._base, View):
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

    def _in_numpy(self, ask: Callable[[np.ndarray], bool]) -> bool:
        """Asks about a blank array with the strides that this view would have in NumPy."""
        shape, links = self._root.shape, [(link._op, link._argument) for link in self._chain() if link._op]

        def answer() -> bool:
            layout = np.empty(shape, bool)
            for op, argument in links:
                if op is OPS["getitem"] and not BASIC_INDEXES.issuperset(map(type, argument)):
                    # Which row a computed integer picks does not matter, nor where a computed window lies.
                    argument = tuple(
                        [x if type(x) in BASIC_INDEXES else slice(x.size) if x.ndim else 0 for x in argument]
                    )
                layout = op.forward(NUMPY, layout, argument)
            return ask(layout)

        trace = current_trace()
        return trace.draft.settled(answer) if trace else answer()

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
    result._name, result._roams = None, base._roams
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
