"""What a traced function receives in place of NumPy arrays, frames and long lists."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.interop import numpy_protocols, pandas_labels
from tapegrad.autograd.jit.script import Script
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.autograd.recording.operands import Proxy
from tapegrad.autograd.recording.roles import is_scalar
from tapegrad.autograd.recording.scopes import Setting
from tapegrad.autograd.recording.single_precision import AS_IN_NUMPY
from tapegrad.autograd.recording.sparse_kinds import Sparse
from tapegrad.backends.arrays.dtypes import Shape
from tapegrad.backends.compiler.ir.symbols import Symbol, TraceError

ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


class Plain(Proxy):
    """A NumPy array. It computes as a tensor does, and its results stay plain until they meet a real one."""

    __slots__ = ("_bits", "_is_number", "_tensor")

    def __init__(self, tensor: Tensor, is_number: bool = False) -> None:
        self._tensor, self._is_number = tensor, is_number  # a Python number, such as `.item()` gives
        self._bits = 63  # the most that an int may need

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def as_tensor(self) -> Tensor:
        return self._tensor.detach()  # eager code would copy, so writes must not reach this array

    def __array_ufunc__(self: Any, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _forward(numpy_protocols.array_ufunc, None, ufunc, method, *args, **kwargs)

    def __array_function__(self, *arguments: Any) -> Any:
        return _forward(numpy_protocols.array_function, None, *arguments)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise TraceError(
            "an array that depends on an argument has no values while the function is traced; "
            "use tg.asarray and tg.array in place of NumPy's, and index or fill Tensors, not plain arrays"
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if not hasattr(Tensor, name) or name == "data":
            raise TraceError(f"an array's .{name} cannot be compiled; use it before the call")
        if callable(getattr(Tensor, name)):
            return lambda *args, **kwargs: _forward(getattr(Tensor, name), self, *args, **kwargs)
        return _forward(getattr, self, name)

    def __iter__(self) -> Iterator[Plain]:
        return map(Plain, self._tensor)

    def __setitem__(self, index: Any, value: Any) -> None:
        _forward(Tensor.__setitem__, self, index, _off_the_tape(value))

    def __deepcopy__(self, memo: Any = None) -> Plain:
        return self if self._is_number else Plain(self._tensor.copy())

    __copy__ = __deepcopy__


def _off_the_tape(value: Any) -> Any:
    """A value to be written to a plain array, which cannot carry a gradient."""
    if not isinstance(value, Tensor):
        return value
    leave_tape(value, "writing to a NumPy array")
    return value.detach()


def _forward(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    leaves = trees.leaves((args, kwargs))
    has_tensor = any(isinstance(pandas_labels.unlabelled(x), (Tensor, Sparse)) for x in leaves)
    if not has_tensor and (frames := [x for x in leaves if type(x) is Data and x._kind is not list]):
        frames[0]._refuse("arithmetic on it")  # pandas would match labels and skip missing values
    args, kwargs = trees.map_leaves(_as_operand, (args, kwargs))
    if has_tensor:
        return function(*args, **kwargs)
    with pandas_labels.in_transform(), Setting(AS_IN_NUMPY, True):  # the tensors stand for plain arrays
        return trees.map_leaves(_as_plain, function(*args, **kwargs))


def _as_operand(x: Any) -> Any:
    return x._tensor if type(x) is Plain else x.as_tensor() if type(x) is Data and x._kind is list else x


def _as_plain(x: Any) -> Any:
    if type(x) is pandas_labels.Labelled:
        return pandas_labels.Labelled(_as_plain(x._value), x._axes)
    return Plain(x) if isinstance(x, Tensor) else x


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda *args: _forward(getattr(Tensor, name), *args)


def _in_place(name: str) -> Callable[..., Any]:
    def method(self: Plain, other: Any) -> Any:
        if is_scalar(self._tensor):
            return NotImplemented  # so Python computes a new one
        _forward(getattr(operator, f"i{name}"), self, _off_the_tape(other))
        return self

    return method


_BINARY = (*ARITHMETIC, "matmul", "and", "or", "xor")
_UNARY = ("neg", "pos", "abs", "invert", "len", "bool", "float", "int", "index", "format", "repr")
for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *COMPARISONS, *_UNARY, "getitem"):
    setattr(Plain, f"__{_name}__", _forwarding(f"__{_name}__"))
for _name in _BINARY:
    setattr(Plain, f"__i{_name}__", _in_place(_name))


class Labels:
    """A pandas Index that is the launcher's `expression`. It may change, as long as what was equal stays so."""

    def __init__(self, script: Script, expression: str, index: Any) -> None:
        self._script, self._expression, self._index = script, expression, index

    def equals(self, other: Any) -> bool:
        is_late = type(other) is Labels
        theirs = other._expression if is_late else self._script.constant(other)
        if theirs != self._expression:
            self._script.guard(self._script.let(f"{self._expression}.equals({theirs})"), "the labels of an argument")
        return bool(self._index.equals(other._index if is_late else other))

    def __getitem__(self, key: Any) -> Labels:
        return Labels(self._script, f"{self._expression}[{self._script.constant(key)}]", self._index[key])


class Data(Proxy):
    """A pandas object or a long list of numbers, which is the launcher's `variable`.

    It is one array to the ops, and little else. `read` gives that array, and `item` one of its parts.
    """

    __slots__ = ("_axes", "_identity", "_item", "_kind", "_read", "_shape", "_variable")
    __array_ufunc__ = Plain.__array_ufunc__
    __array_function__ = Plain.__array_function__
    __array__ = Plain.__array__

    def __init__(
        self,
        data: Any,
        script: Script,
        variable: str,
        shape: Shape,
        read: Callable[[], Symbol],
        item: Callable[[Any], Any],
    ) -> None:
        self._kind, self._variable, self._shape, self._read, self._item = type(data), variable, shape, read, item
        self._identity = id(data)
        axes = data.axes if pandas_labels.is_pandas(data) else []
        self._axes = [Labels(script, f"{variable}.axes[{i}]", index) for i, index in enumerate(axes)]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def as_tensor(self) -> Tensor:
        return wrap(self._read())._off_tape()

    def __len__(self) -> int:
        return self._shape[0]

    def __getitem__(self, key: Any) -> Any:
        if any(isinstance(x, (Tensor, Proxy)) for x in trees.leaves(key)):
            self._refuse("indexing it by computed values")
        return self._item(key)

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, range(len(self))) if self._kind is list else self._refuse("iterating over it")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (self._kind is list and not hasattr(list, name)):
            raise AttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")
        if name in ("shape", "ndim"):
            return self._shape if name == "shape" else len(self._shape)
        if name == "values":
            return Plain(self.as_tensor())
        if name == "to_numpy":
            return lambda dtype=None: Plain(self.as_tensor().to(dtype=dtype))
        return self._refuse(f".{name}")

    def _refuse(self, action: str) -> NoReturn:
        raise TraceError(
            f"a {self._kind.__name__} argument can only be used as an array, so {action} cannot be compiled; "
            "do that before the call, or convert it with tg.asarray"
        )


def _data_operator(self: Data, *others: Any) -> Any:
    is_for_the_other = any(isinstance(x, Tensor) or type(x) is Plain for x in others[:1])
    return NotImplemented if is_for_the_other else self._refuse("this operator")


for _name in (*_BINARY, *(f"r{name}" for name in _BINARY), *COMPARISONS, "neg", "abs", "invert"):
    setattr(Data, f"__{_name}__", _data_operator)
for _name in ("setitem", "delitem", "iadd", "imul"):
    setattr(Data, f"__{_name}__", lambda self, *args: self._refuse("changing it"))
