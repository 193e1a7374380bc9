"""Keeps a transform from changing the value of a function that computes with pandas.

On plain numbers, `k * dose` is a Series: it pairs rows by label, skips NaN in a sum, and divides `std` by n - 1.
Under a transform `k` is a tensor, which does none of that. So the product is `Labelled`: it computes as a tensor
does where pandas would agree, and raises where it would not.
"""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import attaching, current_context
from tapegrad.autograd.core.op import Kind, Op
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.recording.operands import Proxy, as_tensor
from tapegrad.backends.arrays.dtypes import BOOL
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.backends.arrays.threads import if_loaded

Axes = list[Any]
"""A pandas Index for each axis, or `_Unknown` labels."""

_REMEDY = "call .to_numpy() on the pandas objects first, and rows are paired by position"
_REDUCTIONS = {"all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"}
_SCANS = {"cumprod", "cumsum"}
_ELEMENTWISE = {"abs", "add", "around", "astype", "clip", "copy", "divide", "fix", "multiply", "round", "subtract"}
_REARRANGING = {"argsort", "array_split", "flip", "repeat", "split", "squeeze", "take", "transpose"}
"""With the three sets above, NumPy's functions that hand a pandas object to its own methods."""
_ALIKE = {"dtype", "item", "ndim", "shape", "size", "tolist"}


class _Unknown:
    """Labels that were rearranged, and are known to equal only themselves."""

    def equals(self, other: Any) -> bool:
        return other is self

    def __getitem__(self, key: Any) -> _Unknown:
        return _Unknown()


def is_pandas(x: Any) -> bool:
    """Whether it is a Series or a DataFrame, or stands for one."""
    pandas = if_loaded("pandas")
    return type(x) is Labelled or (pandas is not None and isinstance(x, (pandas.Series, pandas.DataFrame)))


def has_own_arithmetic(x: Any) -> bool:
    """Whether it is an array that takes NumPy's functions or operators to mean something else."""
    if isinstance(x, (Tensor, np.generic)) or type(x) is np.ndarray or not hasattr(x, "__array_ufunc__"):
        return False
    if is_pandas(x) or isinstance(x, np.matrix):
        return True
    kind = x.__class__  # that of what a proxy stands for
    is_plain = kind.__module__.partition(".")[0] in ("builtins", "cupy", "pandas", "tapegrad")
    return not is_plain and getattr(kind, "__array_ufunc__", None) not in (None, np.ndarray.__array_ufunc__)


def unlabelled(x: Any) -> Any:
    return x._value if type(x) is Labelled else x


def axes_of(caller: str, x: Any) -> Axes:
    if not is_pandas(x):
        remedy = "np.asarray(...), and use @ for products" if isinstance(x, np.matrix) else ".to_numpy() or np.asarray"
        raise TypeError(
            f"{caller}: a {x.__class__.__name__} has arithmetic of its own, so the function would give another "
            f"value than on plain numbers; convert it first with {remedy}"
        )
    return x._axes if issubclass(type(x), Proxy) else x.axes


def _positions(length: int) -> Any:
    return sys.modules["pandas"].RangeIndex(length)


def _same(a: Any, b: Any) -> bool:
    """Labels of ours, such as those of an argument of `jit`, are asked first, since pandas does not know them."""
    return a is b or bool(b.equals(a) if isinstance(a, sys.modules["pandas"].Index) else a.equals(b))


def _refuse(caller: str, difference: str) -> NoReturn:
    raise ValueError(f"{caller}: on plain numbers pandas would {difference}, which a tensor cannot; {_REMEDY}")


def _check_pair(caller: str, a: Any, b: Any) -> None:
    if not _same(a, b):
        _refuse(caller, "pair these operands by their labels, and those differ")


def _as_array(x: Any) -> Any:
    return x.to_numpy() if is_pandas(x) else x


def _with_axes(value: Any, axes: Axes) -> Any:
    is_array = isinstance(value, Proxy) or (isinstance(value, Tensor) and current_context().in_transform)
    return Labelled(value, axes) if is_array and axes and len(axes) == value.ndim else value


def combine(name: str, function: Callable[..., Any], *operands: Any) -> Any:
    """An elementwise function or `matmul`, on operands of which some have arithmetic of their own."""
    axes = [axes_of(name, x) if has_own_arithmetic(x) else [] for x in operands]
    if name == "matmul":
        if all(axes):
            _check_pair(name, axes[0][-1], axes[1][0])
        result = function(*map(_as_array, operands))
        kept = axes[0][:-1], axes[1][1:]
        missing = [_positions(result.shape[-1 if kept[0] else 0])] if result.ndim == 2 and not all(kept) else []
        return _with_axes(result, [*(kept[0] or missing), *(kept[1] or missing)]) if any(kept) else result
    longest = max(axes, key=len)
    for each in axes:
        for a, b in zip(each[::-1], longest[::-1]):  # a Series lines up with a frame's columns
            _check_pair(name, a, b)
    result = function(*map(_as_array, operands))
    return tuple(_with_axes(x, longest) for x in result) if type(result) is tuple else _with_axes(result, longest)


def in_transform(**more: Any) -> AbstractContextManager[None]:
    """A block in which tensors stand for the user's plain numbers. `more` goes to `attaching` too."""
    return attaching(in_transform=current_context().in_transform or _apply_to_labelled, **more)


def _apply_to_labelled(apply: Callable[..., Any], op: Op, operands: Sequence[Any]) -> Any:
    """The result of an operator if one of its operands has arithmetic of its own, and else None."""
    is_operator = len(operands) == op.arity == 2 and (op.kind is Kind.ELEMENTWISE or op.name == "matmul")
    if is_operator and (has_own_arithmetic(operands[0]) or has_own_arithmetic(operands[1])):
        return combine(op.name, functools.partial(apply, op), *operands)
    return None


def call(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """One of NumPy's functions, or the method of that name, on arguments of which some have their own arithmetic."""
    keys, count = list(kwargs), len(args)

    def plain(*values: Any) -> Any:
        return function(*values[:count], **dict(zip(keys, values[count:])))

    values = [*args, *kwargs.values()]
    if name in _ELEMENTWISE:
        return combine(name, plain, *values)
    found = {id(x): axes_of(name, x) for x in trees.leaves(values) if has_own_arithmetic(x)}
    axes, values = found.get(id(values[0])), trees.map_leaves(_as_array, values)
    if axes and name in _REDUCTIONS | _SCANS:
        data = as_tensor(values[0])._live()._data
        if data.dtype.kind == "f":
            message = f"{name}: on plain numbers pandas would skip the {{}} here; use .to_numpy() and np.nansum"
            namespace_of(data).check_range(data, -math.inf, math.inf, f"{message} or the like, or drop those rows")
        axis = args[1] if count > 1 else kwargs.get("axis")
        if name in _REDUCTIONS:
            return _with_axes(plain(*values), [] if axis is None else [x for i, x in enumerate(axes) if i != axis % 2])
        if axis is None and len(axes) > 1:
            _refuse(name, "run down each column (axis=0)")
        return _with_axes(plain(*values), axes)
    result = plain(*values)
    if not axes or name not in _REARRANGING:
        return result
    if isinstance(result, (list, tuple)):
        return type(result)(_with_axes(x, [_Unknown() for _ in x.shape]) for x in result)
    return _with_axes(result, [_Unknown() for _ in result.shape])


class Labelled(Proxy):
    """What would be a Series or a DataFrame if the function had been given plain numbers."""

    __slots__ = ("_axes", "_value")
    __pandas_priority__ = 5000
    __array_ufunc__: Any  # these two are NumPy's protocols, from `interop`
    __array_function__: Any

    def __init__(self, value: Any, axes: Axes) -> None:
        self._value, self._axes = value, axes

    def as_tensor(self) -> Tensor:
        return as_tensor(self._value)

    @property
    def values(self) -> Any:
        return self._value

    def to_numpy(self, dtype: Any = None) -> Any:
        return self._value if dtype is None else self._value.astype(dtype)

    @property
    def T(self) -> Labelled:
        return Labelled(self._value.T, self._axes[::-1])

    def dot(self, other: Any) -> Any:
        return self @ other

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _ALIKE or not hasattr(sys.modules["pandas"].Series, name):
            return getattr(self._value, name)
        if name not in _REDUCTIONS | _SCANS | _ELEMENTWISE | _REARRANGING:
            raise AttributeError(f".{name} is pandas's, and cannot be differentiated or compiled; {_REMEDY}")

        def method(*args: Any, **kwargs: Any) -> Any:
            if name in ("std", "var") and "ddof" not in kwargs:
                _refuse(name, "divide by n - 1 (ddof=1) unasked")
            if name in _REDUCTIONS and self.ndim > 1 and not args and "axis" not in kwargs:
                _refuse(name, "reduce each column (axis=0) unasked")
            return call(name, lambda x, *rest, **options: getattr(x, name)(*rest, **options), (self, *args), kwargs)

        return method

    def _position(self, key: Any) -> Any:
        """An index that means the same rows to pandas as to a tensor."""
        rows, *columns = self._axes
        array = np.array(key) if type(key) is list else _as_array(key)
        is_mask = getattr(array, "ndim", 0) == 1 and array.dtype == BOOL
        if is_mask and is_pandas(key):
            _check_pair("index", rows, axes_of("index", key)[0])
        is_by_label = type(key) is not slice and not is_mask
        if is_by_label and (columns or type(key) is tuple or not _same(rows, _positions(len(self)))):
            _refuse("index", "look this up by label")
        return _as_array(key)

    def _labels_at(self, key: Any) -> Axes:
        rows, *columns = self._axes
        if type(key) is not slice and (np.ndim(key) != 1 or isinstance(key, Proxy)):
            return [_Unknown(), *columns]
        return [rows[key.numpy() if isinstance(key, Tensor) else key], *columns]

    def __getitem__(self, key: Any) -> Any:
        key = self._position(key)
        return _with_axes(self._value[key], self._labels_at(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        key = self._position(key)
        if is_pandas(value) and type(key) is slice:
            _check_pair("index", self._labels_at(key)[0], axes_of("index", value)[0])
        elif is_pandas(value):
            _refuse("index", "place these values by their labels")
        self._value[key] = _as_array(value)

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._value) if self.ndim == 1 else _refuse("iteration", "give the names of the columns")

    def __contains__(self, item: Any) -> bool:
        _refuse("in", "search the labels")

    def __bool__(self) -> bool:
        return bool(self._value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self._value.__array__(dtype, copy)

    def __repr__(self) -> str:
        return repr(self._value)


def _operator(name: str, swap: bool = False) -> Callable[..., Any]:
    function, caller = getattr(operator, f"__{name}__"), name.removeprefix("i") if name != "invert" else name
    return lambda *operands: combine(caller, function, *(operands[::-1] if swap else operands))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor"):
    setattr(Labelled, f"__r{_name}__", _operator(_name, swap=True))
    for _each in (_name, f"i{_name}"):
        setattr(Labelled, f"__{_each}__", _operator(_each))
for _name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
    setattr(Labelled, f"__{_name}__", _operator(_name))
