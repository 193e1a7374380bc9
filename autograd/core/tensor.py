"""The Tensor: an array, its entry on the tape, and its gradient.

A tensor's array is never changed while anything else holds it: a write hands the tensor a new one.
So the tape, `detach()` and a kept gradient are all snapshots, at no cost.
The operators and most methods are made of ops, so they are listed in `methods.py`.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, ClassVar, Self

from numpy import ndarray

from tapegrad.autograd.core.context import current_context, is_grad_enabled
from tapegrad.autograd.core.entry import Entry, new_entry
from tapegrad.autograd.core.signatures import Signatures
from tapegrad.autograd.core.size import Size, size_of
from tapegrad.autograd.hints import ArrayLike, DTypeLike, NoGradient
from tapegrad.autograd.recording.roles import MADE, RESULT, SNAPSHOT, STATE, Role, like, made
from tapegrad.backends.arrays.batches import Batched, levels_in
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import INEXACT, Array, DType, Shape, as_dtype
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.switch import DEVICES, Device, namespace_of
from tapegrad.backends.arrays.threads import state_lock

_new = object.__new__


class Tensor(Signatures):
    """An n-dimensional array, or a scalar, that records what is computed from it.

    `data` is a number, nested lists, a NumPy array or a pandas object. It is copied unless `copy` is
    False. Python floats give the default dtype, float64, and so do integers if `requires_grad` is set.
    Two or more ints are the shape of a tensor of zeros.

    >>> x = Tensor([1, 2, 3], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    Tensor([2., 4., 6.])
    """

    __slots__ = ("__weakref__", "_data", "_entry", "_grad", "_hooks", "_name", "_origin", "_roams", "_role", "_slices")
    _data: Array
    _entry: Entry | None
    _grad: Array  # None, an array, or a Tensor once somebody has asked for it
    _name: str | None
    _role: Role  # what a write to it means; see `roles`
    _roams: bool  # whether it goes to the device where it is needed; see `devices`
    _origin: Any  # the data that it was made from, for pictures; see `originals`
    _hooks: Any  # unset on most; a leaf keeps its hooks when it gets a new entry
    _slices: dict[int, weakref.ref[Any]]  # unset on most; see `views`
    _base: Tensor | None = None  # only a `View` has one
    _first_role = MADE
    _is_weak = False  # whether it stands for a Python number; see `weak`

    # These need ops too, so `methods.py` supplies them.
    _new_array: ClassVar[Callable[..., Array]]
    _as_gradient: ClassVar[Callable[..., Tensor]]
    _stack: ClassVar[Callable[..., Tensor]]

    def __init__(
        self,
        data: ArrayLike,
        *lengths: int,
        requires_grad: bool = False,
        dtype: DTypeLike | None = None,
        device: str | None = None,
        name: str | None = None,
        copy: bool = True,
    ) -> None:
        if dtype is not None:
            dtype = as_dtype(dtype)
        self._data = Tensor._new_array(data, lengths, dtype, device, copy, needs_float=requires_grad)
        self._entry = self._grad = self._origin = None
        self._name, self._role, self._roams = name, self._first_role, False
        if requires_grad:
            self.requires_grad = True

    @property
    def shape(self) -> Shape:
        """The length of each axis. A scalar's shape is ()."""
        return self._data.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._data.ndim

    @property
    def size(self) -> Size:
        """The number of elements. As in PyTorch, `x.size(0)` is `x.shape[0]`."""
        return size_of(self._data.shape) if type(size := self._data.size) is int else size  # `jit` may have a formula

    @property
    def dtype(self) -> DType:
        """The type of the elements, as a NumPy dtype."""
        return self._data.dtype

    @property
    def device(self) -> Device:
        """Where the values are: "cpu" or "cuda"."""
        return DEVICES[namespace_of(self._data).device if DEVICE_ARRAYS else "cpu"]

    @property
    def name(self) -> str | None:
        """The label that pictures and `tg.tape` show for this tensor, if it has one."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._entry is not None:
            self._entry.name = name

    # The tape

    @property
    def requires_grad(self) -> bool:
        """Whether what is computed from this tensor is recorded. It can be set on a leaf of floats."""
        return (self if current_context().trace is None else self._live())._entry is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        tensor = self._live()
        if bool(wanted) == (tensor._entry is not None):
            return
        if not tensor.is_leaf:
            raise RuntimeError("requires_grad: this tensor was computed from others; use .detach() to cut it off")
        if wanted and tensor.dtype.kind not in INEXACT:
            raise TypeError(f"requires_grad: only floats have gradients, not {tensor.dtype}; use .astype('float64')")
        tensor._attach(new_entry(tensor.shape, tensor.dtype) if wanted else None)
        made(tensor)  # a leaf is there to be updated in place

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Sets `requires_grad`, and returns the tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_leaf(self) -> bool:
        """Whether the tensor was made directly, not by a recorded operation."""
        entry = self._live()._entry
        return entry is None or entry.op is None

    @property
    def grad(self) -> Tensor | NoGradient:
        """The gradient from `backward()`. A leaf's adds up until it is set to None, a number or an array."""
        tensor = self if current_context().trace is None else self._live()
        grad, entry = tensor._grad, tensor._entry
        if entry is not None and entry.op and not entry.shape:  # a scalar result's gradient is on its entry
            if entry.grad is not None and not isinstance(entry.grad, Tensor):
                entry.grad = wrap(entry.grad)
            grad = entry.grad
        elif grad is not None and not isinstance(grad, Tensor):
            grad = tensor._grad = wrap(grad if type(grad) is ndarray and grad.base is None else compact(grad))
        return grad if grad is None or grad._data.shape else made(grad)

    @grad.setter
    def grad(self, value: ArrayLike | None) -> None:
        tensor = self if current_context().trace is None else self._live()
        if value is not None:
            if value is tensor._peek_grad() and isinstance(value, Tensor):
                return  # the last step of `p.grad *= 2`
            value = Tensor._as_gradient("grad", value, tensor, allow_number=True)
        entry = tensor._entry
        if entry is not None and entry.op and not entry.shape:
            entry.grad = value
        else:
            tensor._grad = value

    def _peek_grad(self) -> Array:
        return self._grad

    def detach(self) -> Tensor:
        """A snapshot of the values that is not on the tape. That of a parameter or a buffer is read-only."""
        snapshot = self._off_tape()
        if self._live()._role in (STATE, SNAPSHOT):
            snapshot._role = SNAPSHOT
        return like(self, snapshot)

    def _off_tape(self) -> Tensor:
        """The values in a new tensor, which has no history and no role."""
        with state_lock:  # a compiled step in another thread may be writing to the array
            snapshot = wrap(compact(self._live()._data))
        snapshot._roams = bool(DEVICE_ARRAYS) and self._is_roaming()
        return snapshot

    def _is_roaming(self) -> bool:
        """Whether it came from plain data, and so may move to the device of the tensors that it meets."""
        root, trace = getattr(self, "_root", self), current_context().trace
        return self._entry is None and (root._roams or (trace is not None and trace.is_plain(root._data)))

    def _attach(self, entry: Entry | None) -> None:
        """Makes `entry` this tensor's place on the tape."""
        self._entry = entry
        if entry is None:
            return
        if entry.shape or not entry.op:
            entry.tensor = weakref.ref(self)
        if self._name is not None:
            entry.name = self._name
        if entry.op is None and type(self._data) is Batched:
            entry.attachments().levels = self._data.levels
        if entry.op is None and hasattr(self, "_hooks"):
            entry.attachments().hooks = self._hooks

    def _live(self) -> Tensor:
        """This tensor or, while `jit` traces, the symbolic one that stands in for it."""
        trace = current_context().trace
        return self if trace is None else trace.adopt(self)

    # Writes

    def _check_writable(self) -> None:
        if self._role is SNAPSHOT:
            raise RuntimeError(
                "this tensor is a snapshot (from state_dict(), .detach() of a parameter or a buffer, or a view that "
                "jit returned), so a write would not reach the original. To change that, write to its .data or call "
                "load_state_dict; for values of your own, write to a .copy() of the snapshot"
            )
        if self._entry is not None and self._entry.op is None and is_grad_enabled():
            raise RuntimeError(
                "a leaf tensor that requires gradients cannot be changed while recording; "
                "change it inside `with tg.no_grad():`, or compute a new tensor (x = x + 1)"
            )

    def _write(self, new: Tensor) -> None:
        """Takes over the values of `new`, a fresh tensor of the same shape and dtype, and its history."""
        self._check_writable()
        if (lanes := current_context().lanes) is not None:
            new = lanes.merged(new, self)
        self._take(new._data)
        if is_grad_enabled():
            self._attach(new._entry)

    def _take(self, data: Array) -> None:
        if type(data) is Batched:  # `vmap` makes sure that the tensor does not outlive the batch
            levels = current_context().levels
            for level in set(data.levels).intersection(levels).difference(levels_in([self._data])):
                levels[level].append((weakref.ref(self), self._data, self._entry))
        self._data = data

    def _replace(self, data: Array) -> None:
        """Takes new values, unrecorded. A leaf may change its shape, dtype or device, which drops its gradient."""
        if (data.shape, data.dtype, namespace_of(data).device) == (self.shape, self.dtype, self.device):
            self._take(data)
            return
        if not self.is_leaf or self._base is not None or current_context().trace:
            raise ValueError(
                f"data: this tensor must stay {self.dtype} of shape {self.shape} on {self.device}, but got "
                f"{data.dtype} of shape {data.shape} on {namespace_of(data).device}; make a new tensor instead"
            )
        needs_gradient = self._entry is not None
        self._data, self._entry, self._grad = data, None, None
        self.requires_grad = needs_gradient

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length; use .item() for its value")
        return self.shape[0]

    __hash__ = object.__hash__


def wrap(data: Array, entry: Entry | None = None) -> Tensor:
    """A tensor around an array that nobody will write to."""
    tensor = _new(Tensor)
    tensor._data = data
    tensor._entry = entry
    tensor._grad = tensor._name = tensor._origin = None
    tensor._role = RESULT
    tensor._roams = False
    return tensor
