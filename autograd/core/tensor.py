"""The Tensor: an array, its entry on the tape, and its gradient.

A tensor's array is never changed while anything else holds it: a write hands the tensor a new one.
So the tape, `detach()` and a kept gradient are all snapshots, at no cost.
The files under `ops/` add the operators and the array methods.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from tapegrad.autograd.core.context import OPEN_LEVELS, current_trace, is_grad_enabled
from tapegrad.autograd.core.entry import FRESH, Entry
from tapegrad.autograd.core.signatures import Signatures
from tapegrad.autograd.recording.hooks import Handle
from tapegrad.autograd.recording.roles import MADE, SNAPSHOT, STATE, Role, like, made, role_of
from tapegrad.backends.arrays.batches import Batched, levels_in
from tapegrad.backends.arrays.compaction import compact
from tapegrad.backends.arrays.dtypes import FLOAT64, Array, DType, Shape, as_dtype
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.arrays.threads import state_lock
from tapegrad.backends.compiler.ir.tracer import Symbol, TraceError

_WITHOUT_VALUES = (
    "use tg.where to choose between values, and make a NumPy array a Tensor before you index it or assign to it"
)


class Size(int):
    """An int that answers PyTorch's `x.size(0)` with our spelling."""

    def __call__(self, *axis: Any, **keywords: Any) -> NoReturn:
        raise TypeError("`size` is the number of elements, as in NumPy; for size(axis) use x.shape[axis]")


class Tensor(Signatures):
    """An n-dimensional array, or a scalar, that records what is computed from it.

    `data` is a number, nested lists, a NumPy array or a pandas object. It is copied unless `copy` is
    False. Python floats give float64, and so do integers if `requires_grad` is set.

    >>> x = Tensor([1, 2, 3], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    Tensor([2., 4., 6.])
    """

    __slots__ = ("__weakref__", "_data", "_entry", "_grad", "_hooks", "_name", "_roams", "_role", "_slices")
    _data: Array
    _entry: Entry | None
    _grad: Array  # None, an array, or a Tensor once somebody has asked for it
    _hooks: Any  # unset on most; a leaf keeps its hooks when it gets a new entry
    _roams: bool  # unset on most; see `devices`
    _role: Role  # unset on the results of ops
    _slices: dict[int, weakref.ref[Any]]  # unset on most; see `views`
    _base: Tensor | None = None  # only a `View` has one
    _first_role = MADE

    def __init__(
        self,
        data: Any,
        *,
        requires_grad: bool = False,
        dtype: Any = None,
        device: str | None = None,
        name: str | None = None,
        copy: bool = True,
    ) -> None:
        if dtype is not None:
            dtype = as_dtype(dtype)
        self._data = operands.array_for_new_tensor(data, dtype, device, copy, needs_float=requires_grad)
        self._entry = self._grad = None
        self._name, self._role = name, self._first_role
        if requires_grad:
            self.requires_grad = True

    @property
    def shape(self) -> Shape:
        return self._data.shape

    @property
    def ndim(self) -> int:
        return self._data.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return Size(self._data.size)

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    @property
    def device(self) -> str:
        """Where the values are: "cpu" or "cuda"."""
        return namespace_of(self._data).device if DEVICE_ARRAYS else "cpu"

    @property
    def name(self) -> str | None:
        return getattr(self, "_name", None)

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._entry is not None:
            self._entry.name = name

    # The tape

    @property
    def requires_grad(self) -> bool:
        return self._live()._entry is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        tensor = self._live()
        if bool(wanted) == (tensor._entry is not None):
            return
        if not tensor.is_leaf:
            raise RuntimeError("requires_grad: this tensor was computed from others; use .detach() to cut it off")
        if wanted and tensor.dtype.kind != "f":
            raise TypeError(f"requires_grad: only floats have gradients, not {tensor.dtype}; use .astype('float64')")
        tensor._attach(Entry(tensor.shape, tensor.dtype) if wanted else None)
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
    def grad(self) -> Tensor | None:
        """The gradient from `backward()`. A leaf's adds up until it is set to None, a number or an array."""
        tensor = self._live()
        grad, entry = tensor._grad, tensor._entry
        if entry is not None and entry.op and not entry.shape:
            if entry.grad is not None and not isinstance(entry.grad, Tensor):
                entry.grad = wrap(entry.grad)
            grad = entry.grad
        elif grad is not None and not isinstance(grad, Tensor):
            grad = tensor._grad = wrap(compact(grad))
        return grad if grad is None or grad._data.shape else made(grad)

    @grad.setter
    def grad(self, value: Any) -> None:
        tensor = self._live()
        if isinstance(value, Tensor) and value is tensor._peek_grad():
            return  # the last step of `p.grad *= 2`
        if value is not None:
            value = gradients.as_gradient("grad", value, tensor, allow_number=True)
        entry = tensor._entry
        if entry is not None and entry.op and not entry.shape:
            entry.grad = value
        else:
            tensor._grad = value

    def _peek_grad(self) -> Array:
        return self._grad

    def backward(self, gradient: Any = None, retain_graph: bool = False, create_graph: bool = False) -> None:
        """Computes the gradient of this tensor with respect to all that it was computed from.

        A tensor of several elements needs `gradient`, of its shape, to weight them. The arrays that
        the tape saved are freed unless `retain_graph` is set. With `create_graph`, the backward pass
        is itself recorded, so that the gradients can be differentiated.
        """
        gradients.backward(self, gradient, retain_graph, create_graph)

    def register_hook(self, hook: Callable[[Tensor], Any]) -> Handle:
        """Calls `hook(gradient)` in each backward pass. What it returns, unless None, replaces the gradient.

        >>> x = Tensor(1.0, requires_grad=True)
        >>> with x.register_hook(lambda gradient: gradient.clip(-1, 1)):
        ...     (5 * x).backward()
        >>> x.grad
        Tensor(1.)
        """
        return gradients.register_hook(self, hook)

    def detach(self) -> Tensor:
        """A snapshot of the values that is not on the tape. That of a parameter or a buffer is read-only."""
        snapshot = self._off_tape()
        if role_of(self._live()) in (STATE, SNAPSHOT):
            snapshot._role = SNAPSHOT
        return like(self, snapshot)

    def _off_tape(self) -> Tensor:
        """The values in a new tensor, which has no history and no role."""
        with state_lock:  # a compiled step in another thread may be writing to the array
            snapshot = wrap(compact(self._live()._data))
        return operands.roaming(snapshot) if DEVICE_ARRAYS and devices.roams(self) else snapshot

    def _attach(self, entry: Entry | None) -> None:
        self._entry = entry
        if entry is not None and (entry.shape or not entry.op):
            entry.tensor = weakref.ref(self)
        if entry is not None and (name := self.name) is not None:
            entry.name = name
        if entry is not None and entry.op is None:
            entry.levels = levels_in([self._data])
            if hasattr(self, "_hooks"):
                entry.hooks = self._hooks

    def _live(self) -> Tensor:
        """This tensor or, while `jit` traces, the symbolic one that stands in for it."""
        trace = current_trace()
        return self if trace is None else trace.adopt(self)

    # Writes

    def _check_writable(self) -> None:
        if role_of(self) is SNAPSHOT:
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
        self._take(new._data)
        if is_grad_enabled():
            self._attach(new._entry)

    def _take(self, data: Array) -> None:
        if type(data) is Batched:  # `vmap` makes sure that the tensor does not outlive the batch
            for level in set(data.levels).intersection(OPEN_LEVELS.get()).difference(levels_in([self._data])):
                OPEN_LEVELS.get()[level].append((weakref.ref(self), self._data, self._entry))
        self._data = data

    def _replace(self, data: Array) -> None:
        """Takes new values, unrecorded. A leaf may change its shape, dtype or device, which drops its gradient."""
        if (data.shape, data.dtype, namespace_of(data).device) == (self.shape, self.dtype, self.device):
            self._take(data)
            return
        if not self.is_leaf or self._base is not None or current_trace():
            raise ValueError(
                f"data: this tensor must stay {self.dtype} of shape {self.shape} on {self.device}, but got "
                f"{data.dtype} of shape {data.shape} on {namespace_of(data).device}; make a new tensor instead"
            )
        needs_gradient = self._entry is not None
        self._data, self._entry, self._grad = data, None, None
        self.requires_grad = needs_gradient

    # Leaving the tape

    def _values(self, action: str) -> np.ndarray | np.generic:
        return NUMPY.asarray(self._known(action))

    def _known(self, action: str) -> Array:
        data = self._live()._data
        if type(data) is Batched:
            raise ValueError(f"vmap: {action} needs one value, but each example has its own; {_WITHOUT_VALUES}")
        if type(data) is not Symbol:
            return data
        known = data.xp.known_value(data)
        if known is None:
            raise TraceError(
                f"{action} needs a tensor's values, which are not known while a function is traced; "
                f"{_WITHOUT_VALUES}, or return the tensor and look at it outside"
            )
        return known

    def _leave_tape(self, action: str) -> None:
        """Allows a conversion that the user may not know to cut the gradient, if nothing can be lost."""
        entry = self._live()._entry
        if entry is None or not is_grad_enabled():
            return
        if entry.state == FRESH:
            raise TypeError(
                f"{action} would cut this tensor's gradient. To keep it, use tapegrad's functions (tg.sin), "
                "tg.asarray or tg.array for lists of tensors, `A @ t` for `A.dot(t)`, `A.to_numpy() @ t` for a frame, "
                "and np.zeros_like(t) for an array to assign to. To cut it, use .item(), .numpy() or .detach()"
            )
        entry.release()  # a later pass would miss whatever is computed from the converted value

    def numpy(self) -> np.ndarray:
        """A copy of the values."""
        return self._copied(".numpy()")

    def _copied(self, action: str, dtype: Any = None) -> np.ndarray:
        with state_lock:
            return np.array(self._values(action), dtype)

    def tolist(self) -> Any:
        return self._copied(".tolist()").tolist()

    def item(self) -> Any:
        """The one element, as a Python number."""
        return self._number(".item()")

    def _number(self, action: str) -> Any:
        if self._data.size != 1:
            raise ValueError(
                f"{action} needs one element, but the tensor has shape {self.shape}; "
                "index it, or reduce it with .sum(), .any() or .all()"
            )
        return self._values(action).item()

    def __bool__(self) -> bool:
        return bool(self._number("`if tensor`"))

    def __int__(self) -> int:
        return int(self._number("int(tensor)"))

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number("round(tensor)"), digits)

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(f"only an integer scalar can count or index, not {self.dtype} of shape {self.shape}")
        return self._number("using a tensor as a Python int")

    def __float__(self) -> float:
        number = float(self._number("float(tensor)"))
        self._leave_tape("converting to a Python float")
        return number

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a tensor does not share its memory; convert it with a copy")
        array = self._copied("converting to a NumPy array", dtype)
        self._leave_tape("converting to a NumPy array")
        return array

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles and copies are leaves."""
        if not self.is_leaf:
            self._leave_tape("copying or pickling")
        kind = Tensor if self._base is not None else type(self)
        grad = None if self.grad is None else self.grad.numpy()
        role = MADE if role_of(self) is SNAPSHOT else role_of(self)
        values = kind, self.numpy(), self.requires_grad and self.is_leaf, self.name, grad, self.device
        return _restore, values, role.name

    def __setstate__(self, role: str) -> None:
        self._role = Role[role]

    # Text

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar tensor has no length; use .item() for its value")
        return self.shape[0]

    def __format__(self, spec: str) -> str:
        return format(self._number("formatting a tensor"), spec) if spec else repr(self)

    def __repr__(self) -> str:
        data, opening = self._live()._data, "Tensor(" if self._base is not None else f"{type(self).__name__}("
        if type(data) in (Symbol, Batched):
            return (
                f"Tensor(<{'traced' if type(data) is Symbol else 'batched'}>, shape={self.shape}, dtype={self.dtype})"
            )
        parts = [np.array2string(self.numpy(), separator=", ", prefix=opening)]
        if data.size == 0 or data.size > np.get_printoptions()["threshold"]:
            parts.append(f"shape={self.shape}")
        if self.dtype not in (FLOAT64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.device != "cpu":
            parts.append(f"device={self.device!r}")
        if self.requires_grad:
            parts.append("requires_grad=True")
        if self.name is not None:
            parts.append(f"name={self.name!r}")
        return f"{opening}{', '.join(parts)})"

    __hash__ = object.__hash__

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def wrap(data: Array, entry: Entry | None = None) -> Tensor:
    """A tensor around an array that nobody will write to."""
    tensor = object.__new__(Tensor)
    tensor._data, tensor._entry, tensor._grad = data, entry, None
    return tensor


def _restore(
    kind: type[Tensor], data: np.ndarray, requires_grad: bool, name: str | None, grad: Any, device: str
) -> Tensor:
    tensor = object.__new__(kind)
    Tensor.__init__(tensor, data, requires_grad=requires_grad, name=name, device=device)
    tensor.grad = grad
    return tensor


# These need the class, and its methods need them.
from tapegrad.autograd.recording import devices, operands  # noqa: E402
from tapegrad.autograd.transforms import gradients  # noqa: E402
