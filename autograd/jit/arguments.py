"""Gives a traced function stand-ins for its arguments, and guards what the trace assumes about them."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Container
from typing import Any, NamedTuple, Protocol

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.interop.pandas_labels import Labelled
from tapegrad.autograd.jit.changing_sizes import Sizes
from tapegrad.autograd.jit.floats import Feeding, live
from tapegrad.autograd.jit.proxies import Data, Labels, Plain
from tapegrad.autograd.jit.records import fields, is_record, make_record
from tapegrad.autograd.jit.watch import Watched
from tapegrad.autograd.recording.roles import made
from tapegrad.backends.arrays.dtypes import SUPPORTED, as_numpy
from tapegrad.backends.compiler.ir.symbols import Symbol, SymbolicFloat, TraceError

_LONGEST_CONTAINER = 16  # numbers: a longer list of them is data, and is passed as one array
_ROOTS = ("args", "kwargs")


def _is_batch(x: Any) -> bool:
    """Whether it is a record of data, which callers make anew for each call, and not a model or its settings."""
    leaves = trees.leaves(fields(x)) if is_record(x) and not isinstance(x, Watched) else []
    data = (Tensor, np.ndarray, float, complex, np.inexact)
    return bool(leaves) and all(leaf is None or isinstance(leaf, (*data, str, bool)) for leaf in leaves)


def _is_long_list(value: Any) -> bool:
    if type(value) is not list:
        return False
    leaves = trees.leaves(value)
    if len(leaves) <= _LONGEST_CONTAINER or not all(isinstance(x, (int, float, complex, np.number)) for x in leaves):
        return False
    try:
        return np.ndim(value) > 0
    except ValueError:  # its rows differ in length
        return False


def parts_of(container: Any) -> dict[Any, Any]:
    """Its items or fields, by key."""
    named = fields(container) if is_record(container) else container
    return dict(named) if isinstance(named, dict) else dict(enumerate(named))


class Copy(NamedTuple):
    """The function is `given` this in place of an `original`, which is the launcher's `variable`."""

    given: Any
    original: Any
    before: Any  # a container's parts, or an array's symbol
    variable: str
    path: str


class Binding(Feeding, Protocol):
    """What the arguments need of the trace, which also makes the stand-ins for tensors."""

    sizes: Sizes
    stored: set[Any]
    given: dict[int, Any]

    def bind_tensor(self, tensor: Tensor, variable: str, path: str) -> Tensor: ...


class Arguments:
    """Binds values that the launcher reads anew on each call. `admit` guards each object that is passed as it is."""

    _guards_types = True

    def __init__(self, trace: Binding, admit: Callable[[Any, str, str], Any] | None = None) -> None:
        self.variables: dict[int, str] = {}  # the launcher's name for the original of each container that is copied
        self.is_changing: Callable[[str, int], bool] = lambda path, value: True  # whether an int is to be an input
        self._trace, self._script, self._admit = trace, trace.script, admit
        self.shared: Container[int] = ()  # the ids of the containers that are to be passed as they are
        self.arrays: list[Copy] = []
        self.containers: list[Copy] = []

    def bind(self, value: Any, expression: str, path: str) -> Any:
        """What the function gets in place of `value`, which the launcher finds at `expression`."""
        script, kind = self._script, type(value)
        is_copied = (
            id(value) not in self.shared
            or not (isinstance(value, (list, dict)) or is_record(value))
            or expression in _ROOTS
        )
        is_int = kind is int or isinstance(value, np.integer)
        if isinstance(value, Tensor):
            return self._trace.bind_tensor(value, script.let(expression), path)
        if isinstance(value, (float, complex, np.inexact)) or (is_int and self.is_changing(path, value)):
            make: Any = functools.partial(live, self._trace)
        elif isinstance(value, np.ndarray):
            make = self._array
        elif kind is Labelled:
            make = self._labelled
        elif is_copied and (_is_long_list(value) or (hasattr(kind, "__array__") and not isinstance(value, np.generic))):
            make = self._data
        elif is_copied and (trees.children(value) is not None or _is_batch(value)):
            make = self._container
        elif self._admit:
            return self._admit(value, expression, path)
        else:
            script.guard(script.unchanged(expression, value), path)
            return value
        variable = script.let(expression)
        if expression not in _ROOTS and self._guards_types:
            script.guard(f"type({variable}) is {script.constant(kind)}", f"the type of {path}")
        return make(value, variable, path)

    def _container(self, value: Any, variable: str, path: str) -> Any:
        script, kind = self._script, type(value)
        if is_record(value):
            copy = make_record(
                kind, self._items(fields(value), script.let(f"{script.constant(fields)}({variable})"), path)
            )
        else:
            copy = self._items(value, variable, path)
        self.containers.append(Copy(copy, value, parts_of(copy), variable, path))
        self.variables[id(copy)], self._trace.given[id(copy)] = variable, copy
        return copy

    def _items(self, value: Any, variable: str, path: str) -> Any:
        script, items = self._script, []
        self._guard_keys(value, variable, path)
        for key, item in trees.children(value) or ():
            place = f"argument {key!r}" if variable in _ROOTS else f"{path}[{key!r}]"
            items.append(self._item(value, key, item, f"{variable}[{script.literal(key)}]", place))
        return trees.rebuild(type(value), value, items)

    def _item(self, holder: Any, key: Any, item: Any, expression: str, path: str) -> Any:
        return self.bind(item, expression, path)

    def _guard_keys(self, value: Any, variable: str, path: str) -> None:
        if isinstance(value, dict) and value:
            self._script.guard(f"list({variable}) == {self._script.constant(list(value))}", f"the keys of {path}")
        else:
            self._script.guard(
                f"len({variable}) == {len(value)}" if value else f"not {variable}", f"the length of {path}"
            )

    def _array(self, array: np.ndarray, variable: str, path: str) -> Plain:
        if type(array) not in (np.ndarray, np.memmap):
            raise TraceError(f"{path} is a {type(array).__name__}, whose arithmetic is its own; pass a plain array")
        tensor = made(wrap(self._read(array, variable, path)))
        self._trace.given[id(tensor)] = tensor
        self.arrays.append(Copy(Plain(tensor), array, tensor._data, variable, path))
        return self.arrays[-1].given

    def _labelled(self, value: Labelled, variable: str, path: str) -> Labelled:
        """What `grad` gives its function in place of a Series or a frame."""
        axes = [Labels(self._script, f"{variable}._axes[{i}]", index) for i, index in enumerate(value._axes)]
        return Labelled(self.bind(value._value, f"{variable}._value", path), axes)

    def _data(self, data: Any, variable: str, path: str) -> Data:
        script = self._script
        shape = (len(data),) if type(data) is list else np.shape(data)
        measure = f"(len({variable}),)" if type(data) is list else f"{script.constant(np.shape)}({variable})"
        shape = self._trace.sizes.shape(shape, measure, path)

        def item(key: Any) -> Any:
            return self.bind(data[key], f"{variable}[{script.literal(key)}]", f"{path}[{key!r}]")

        # A frame may hold text beside the columns that are used, so it is converted only on demand.
        return Data(data, script, variable, shape, functools.cache(lambda: self._read(data, variable, path)), item)

    def _read(self, data: Any, variable: str, path: str) -> Symbol:
        script, array = self._script, as_numpy(data)
        is_ready = type(data) is np.ndarray and data.dtype in SUPPORTED
        converted = variable if is_ready else script.let(f"{script.constant(as_numpy)}({variable})")
        return self._trace.feed(
            converted, self._trace.sizes.shape(array.shape, f"{converted}.shape", path), array.dtype
        )


def as_setting(value: Any) -> Any:
    """A traced number as an optimizer's update takes it."""
    is_traced = type(value) is Plain and value._is_number
    return SymbolicFloat(value._tensor.astype("float64")._live()._data, ()) if is_traced else value


class Settings(Arguments):
    """Binds an optimizer's settings, where every number is a float and the tensors stay the same."""

    _guards_types = False  # a tuple of settings means the same as a list

    def bind(self, value: Any, expression: str, path: str) -> Any:
        script = self._script
        if type(value) is Plain and value._is_number:  # the function has set it, from a traced value
            return as_setting(value)
        if isinstance(value, Tensor):
            script.guard(f"{expression} is {script.constant(value)}", path)
            return value
        is_number = isinstance(value, numbers.Real) or (type(value) is np.ndarray and not value.shape)
        if is_number and type(value) is not bool:
            return live(self._trace, float(value), script.let(f"float({expression})"), path)
        if isinstance(value, np.ndarray):
            return Arguments(self._trace).bind(value, expression, path)
        return super().bind(value, expression, path)

    def _item(self, holder: Any, key: Any, item: Any, expression: str, path: str) -> Any:
        if (id(holder), key) in self._trace.stored and type(item) is not Plain:  # the function itself has set it
            return item
        return super()._item(holder, key, item, expression, path)

    def _guard_keys(self, value: Any, variable: str, path: str) -> None:
        self._script.guard(f"len({variable}) == {len(value)}", f"the length of {path}")  # their order is of no account
