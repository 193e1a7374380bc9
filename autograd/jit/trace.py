"""One run of a function on symbols.

Every tensor from outside, be it an argument or a weight that the code reaches, gets a symbolic
stand-in when it is first touched. The real tensors are left alone. Afterwards, what has happened to
the stand-ins says which of them the compiled program must write.
"""

from __future__ import annotations

import itertools
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.jit.proxies import Data, Plain, live
from tapegrad.autograd.jit.reach import Reach
from tapegrad.autograd.jit.script import Script
from tapegrad.autograd.jit.snapshot import Snapshot
from tapegrad.autograd.modes import RECORDING, TRACE, setting
from tapegrad.autograd.op import Op
from tapegrad.autograd.tape import RELEASED, Entry
from tapegrad.autograd.tensor import Tensor, wrap
from tapegrad.autograd.views import View, view
from tapegrad.backends.compiler.symbolic import Symbol, SymbolicNamespace, TraceError
from tapegrad.backends.dtypes import SUPPORTED, Array, DType, as_numpy

UNREAD: Any = object()
_LONGEST_CONTAINER = 16  # numbers: a longer list of them is data, and is passed as one array


class _Outside(Entry):
    """Stands for a history that was recorded before the call. It may lead to any leaf from outside."""

    __slots__ = ()

    def refusal(self) -> Exception:
        return TraceError(
            "a gradient would have to leave the function through a tensor that was computed outside it; "
            "compute that tensor inside, .detach() it, or call backward outside"
        )


_OUTSIDE = Op("outside", lambda xp: None, [])


class StandIn(Tensor):
    """Its `.grad` becomes an input of the program only if the function reads it before setting it."""

    __slots__ = ("current_grad", "source", "trace")
    current_grad: Array
    source: Source
    trace: Trace

    @property
    def _grad(self) -> Array:
        if self.current_grad is UNREAD:
            self.current_grad = self.source.grad = self.trace.read_grad(self.source)
        return self.current_grad

    @_grad.setter
    def _grad(self, grad: Array) -> None:
        self.current_grad = grad

    def _peek_grad(self) -> Array:
        return self.current_grad


@dataclass(eq=False)
class Source:
    """A tensor from outside, and its stand-in as it began."""

    original: Tensor
    variable: str  # what the launcher calls it
    path: str
    is_captured: bool  # the same object on every call, as an argument need not be
    stand_in: StandIn
    symbol: Symbol
    slot: int
    entry: Entry | None
    grad: Any = UNREAD


class Trace:
    def __init__(self) -> None:
        self.xp = SymbolicNamespace()
        self.script = Script()
        self.feeds: list[str] = []  # the launcher's expression for each input of the program
        self.sources: dict[int, Source] = {}
        self.objects: list[tuple[Any, str]] = []  # arguments that are neither data nor containers
        self.arrays: list[tuple[Tensor, Symbol, str]] = []  # the plain arrays among the arguments
        self.library_state = Snapshot(self.script)
        self._derived: dict[int, tuple[Tensor, Tensor]] = {}
        self._settings: dict[tuple[int, str], Any] = {}
        self._leaves: list[Entry] = []
        self._early_numbers = itertools.count(-1, -1)

    def feed(self, expression: str, shape: tuple[int, ...], dtype: DType) -> Symbol:
        """A new input of the program."""
        self.feeds.append(expression)
        return self.xp.input(shape, dtype)

    def read_number(self, variable: str, dtype: DType) -> Symbol:
        return self.feed(variable, (), dtype)

    def as_plain(self, tensor: Tensor) -> Plain:
        return Plain(tensor.detach())

    def adopt(self, tensor: Tensor) -> Tensor:
        """The symbolic tensor to use in place of this one."""
        if type(tensor._data) is Symbol:
            return tensor
        source = self.sources.get(id(tensor))
        if source is None and isinstance(tensor, View) and not tensor._is_own_leaf() and not tensor._is_copy():
            if id(tensor) not in self._derived:
                with setting(RECORDING, tensor._recorded):
                    self._derived[id(tensor)] = tensor, view(tensor._op, tensor._base, tensor._argument)
            return self._derived[id(tensor)][1]
        if source is None:
            source = self._add_source(tensor, self.script.constant(tensor), "a tensor that it uses", is_captured=True)
        elif not source.is_captured:
            source.is_captured = True
            self.script.guard(f"{source.variable} is {self.script.constant(tensor)}", f"the identity of {source.path}")
        return source.stand_in

    def _add_source(self, tensor: Tensor, variable: str, path: str, is_captured: bool) -> Source:
        stand_in, entry = object.__new__(StandIn), tensor._entry
        symbol = stand_in._data = self.feed(f"{variable}._data", tensor.shape, tensor.dtype)
        stand_in.trace, stand_in.current_grad, stand_in.name = self, UNREAD, tensor.name
        condition, proxy = f"{variable}._entry is None", None
        if entry is not None and entry.op is None:
            condition = f"{variable}._entry is not None and {variable}._entry.op is None"
            if is_captured:
                condition = f"{variable}._entry is {self.script.constant(entry)} or {condition}"
            proxy = Entry(tensor.shape, tensor.dtype)
            proxy.number = next(self._early_numbers)
            self._leaves.append(proxy)
        elif entry is not None:
            condition = f"{variable}._entry is not None and {variable}._entry.op is not None"
            proxy = _Outside(tensor.shape, tensor.dtype, _OUTSIDE, self._leaves)
            proxy.state = RELEASED
        self.script.guard(condition, f"requires_grad of {path}")
        stand_in._attach(proxy)
        stand_in.source = Source(tensor, variable, path, is_captured, stand_in, symbol, len(self.feeds) - 1, proxy)
        return self.sources.setdefault(id(tensor), stand_in.source)

    def read_grad(self, source: Source) -> Tensor | None:
        with setting(TRACE, None):
            grad = source.original.grad
        return self.bind(grad, f"{source.variable}.grad", f"the gradient of {source.path}")

    def bind(self, value: Any, expression: str, path: str, is_setting: bool = False) -> Any:
        """What the function gets in place of a value that the launcher reads anew on each call."""
        script, kind = self.script, type(value)
        if is_setting and isinstance(value, numbers.Real) and kind is not bool:
            return live(self, float(value), script.let(f"float({expression})"), path)
        if is_setting and isinstance(value, Tensor):
            script.guard(f"{expression} is {script.constant(value)}", path)
            return value
        pairs = trees.children(value)
        is_data = _is_long_list(value) or (hasattr(kind, "__array__") and not isinstance(value, (Tensor, np.generic)))
        if not (is_data or pairs is not None or isinstance(value, (Tensor, float, np.floating))):
            script.guard(script.unchanged(expression, value), path)
            self.objects.append((value, path))
            return value

        variable = script.let(expression)
        if isinstance(value, Tensor):
            return self._bind_tensor(value, variable, path)
        if expression not in ("args", "kwargs"):
            script.guard(f"type({variable}) is {script.constant(kind)}", f"the type of {path}")
        if is_data:
            return self._bind_data(value, variable, path)
        if pairs is None:
            return live(self, value, variable, path)
        if isinstance(value, dict) and value and not is_setting:
            script.guard(f"list({variable}) == {script.constant(list(value))}", f"the keys of {path}")
        else:
            script.guard(f"len({variable}) == {len(value)}", f"the length of {path}")
        items = []
        for key, item in pairs:
            index = repr(key) if type(key) in (str, int) else script.constant(key)
            place = f"argument {key!r}" if expression in ("args", "kwargs") else f"{path}[{key!r}]"
            items.append(self.bind(item, f"{variable}[{index}]", place, is_setting))
        return trees.rebuild(kind, value, items)

    def _bind_tensor(self, tensor: Tensor, variable: str, path: str) -> Tensor:
        if type(tensor._data) is Symbol:
            self.xp.view(tensor._data)  # it leaked from another trace, which this reports
        earlier = self.sources.get(id(tensor))
        if earlier is not None:
            self.script.guard(f"{variable} is {earlier.variable}", f"the identity of {path}")
            return earlier.stand_in
        self.script.guard(f"isinstance({variable}, {self.script.constant(Tensor)})", f"the type of {path}")
        self.script.guard(f"{variable}._data.shape == {tensor.shape}", f"the shape of {path}")
        return self._add_source(tensor, variable, path, is_captured=False).stand_in

    def _bind_data(self, data: Any, variable: str, path: str) -> Plain | Data:
        script, array = self.script, as_numpy(data)
        is_ready = type(data) is np.ndarray and data.dtype in SUPPORTED
        converted = variable if is_ready else script.let(f"{script.constant(as_numpy)}({variable})")
        script.guard(f"{converted}.shape == {array.shape}", f"the shape of {path}")
        tensor = wrap(self.feed(converted, array.shape, array.dtype))
        self.arrays.append((tensor, tensor._data, path))
        if isinstance(data, np.ndarray):
            return Plain(tensor)

        def item(key: Any) -> Any:
            return self.bind(data[key], f"{variable}[{script.constant(key)}]", f"{path}[{key!r}]")

        return Data(tensor, type(data), item)

    def settings(self, holder: Any, name: str) -> Any:
        """A copy of a library object's nested settings, in which every number is read on each call."""
        key = id(holder), name
        if key not in self._settings:
            expression, path = f"{self.script.constant(holder)}.{name}", f"`{type(holder).__name__}.{name}`"
            self._settings[key] = self.bind(getattr(holder, name), expression, path, is_setting=True)
        return self._settings[key]

    def depend_on(self, holder: Any, name: str) -> None:
        """Notes state that a library object may have made during the trace."""
        reach, path = Reach(self.library_state), f"{type(holder).__name__}.{name}"
        reach.escape(reach.attribute(holder, name, path), path)
        reach.finish()


def _is_long_list(value: Any) -> bool:
    if type(value) is not list:
        return False
    leaves = trees.leaves(value)
    if len(leaves) <= _LONGEST_CONTAINER or not all(isinstance(x, (int, float, np.number)) for x in leaves):
        return False
    try:
        return np.ndim(value) > 0
    except ValueError:  # its rows differ in length
        return False
