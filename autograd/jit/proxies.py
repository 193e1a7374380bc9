"""What a traced function receives in place of floats, NumPy arrays and other data."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd import interop, trees
from tapegrad.autograd.operands import Proxy
from tapegrad.autograd.tensor import Tensor, wrap
from tapegrad.backends.compiler.symbolic import LateNumber, Symbol, TraceError

if TYPE_CHECKING:
    from tapegrad.autograd.jit.trace import Trace

_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


class Live(Proxy):
    """A floating-point number that may differ on each call, and is the launcher's `variable`.

    Arithmetic on it is repeated by the launcher. A comparison holds for the calls with the same
    outcome. Anything else that Python does with it holds only for this very value.
    """

    __slots__ = ("_path", "_symbol", "_trace", "_value", "_variable")

    def __init__(self, trace: Trace, value: Any, variable: str, path: str) -> None:
        self._trace, self._value, self._variable, self._path = trace, value, variable, path
        self._symbol: Symbol | None = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that isinstance(x, float) answers as it would in eager code
        return type(self._value)

    def symbol(self) -> Symbol:
        if self._symbol is None:
            self._symbol = self._trace.read_number(self._variable, np.result_type(self._value))
        return self._symbol

    def as_tensor(self) -> Tensor:
        return wrap(self.symbol())

    def _pin(self) -> Any:
        script = self._trace.script
        script.guard(script.unchanged(self._variable, self._value), f"{self._path}, whose value Python code uses,")
        return self._value

    def _derive(self, template: str, compute: Callable[..., Any], *operands: Any) -> Any:
        if not all(isinstance(x, (Live, int, float, np.number)) for x in operands):
            return NotImplemented
        script = self._trace.script
        value = compute(*(x._value if isinstance(x, Live) else x for x in operands))
        variable = script.let(
            template.format(*(x._variable if isinstance(x, Live) else script.constant(x) for x in operands))
        )
        result = live(self._trace, value, variable, self._path)
        return result if isinstance(value, (float, np.floating)) else result._pin()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if any(issubclass(type(x), (Symbol, Tensor, Plain)) for x in operands):
            return NotImplemented
        if method == "__call__" and not options:
            template = f"{self._trace.script.constant(ufunc)}({', '.join(['{}'] * len(operands))})"
            result = self._derive(template, ufunc, *operands)
            return Plain.__array_ufunc__(self, ufunc, method, *operands) if result is NotImplemented else result
        return getattr(ufunc, method)(*(x._pin() if isinstance(x, Live) else x for x in operands), **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._pin(), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._value, name)
        if name not in ("shape", "ndim", "size", "dtype"):
            self._pin()
        return found

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return self._derive("-{}", operator.neg, self)

    def __abs__(self) -> Any:
        return self._derive("abs({})", abs, self)

    def __pos__(self) -> Live:
        return self


class LiveFloat(Live, LateNumber):
    """A Python float, which unlike a NumPy scalar yields to the dtype of a tensor."""

    __slots__ = ()


def live(trace: Trace, value: Any, variable: str, path: str) -> Live:
    return (LiveFloat if type(value) is float else Live)(trace, value, variable, path)


def _live_operator(name: str, sign: str, swap: bool = False) -> Callable[..., Any]:
    def method(self: Live, other: Any) -> Any:
        return self._derive(f"{{}} {sign} {{}}", getattr(operator, name), *((other, self) if swap else (self, other)))

    return method


def _pinning(name: str) -> Callable[..., Any]:
    return lambda self, *args: getattr(self._pin(), name)(*args)


for _name, _sign in (_ARITHMETIC | _COMPARISONS).items():
    setattr(Live, f"__{_name}__", _live_operator(_name, _sign))
    if _name in _ARITHMETIC:
        setattr(Live, f"__r{_name}__", _live_operator(_name, _sign, swap=True))
for _name in ("float", "int", "round", "trunc", "floor", "ceil", "divmod", "hash", "format", "repr", "str"):
    setattr(Live, f"__{_name}__", _pinning(f"__{_name}__"))


class Plain(Proxy):
    """A NumPy array. It computes as a tensor does, and its results stay plain until they meet a real one."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def as_tensor(self) -> Tensor:
        return self._tensor

    def __array_ufunc__(self: Any, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return _forward(interop.array_ufunc, None, ufunc, method, *args, **kwargs)

    def __array_function__(self, *arguments: Any) -> Any:
        return _forward(interop.array_function, None, *arguments)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise TraceError("an array argument has no values while the function is traced; use tg.asarray, not NumPy's")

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


def _forward(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    has_tensor = any(isinstance(x, Tensor) for x in trees.leaves((args, kwargs)))
    args, kwargs = trees.map_leaves(lambda x: x._tensor if type(x) is Plain else x, (args, kwargs))
    result = function(*args, **kwargs)
    return result if has_tensor else trees.map_leaves(lambda x: Plain(x) if isinstance(x, Tensor) else x, result)


def _forwarding(name: str) -> Callable[..., Any]:
    return lambda *args: _forward(getattr(Tensor, name), *args)


_BINARY = [f"{prefix}{name}" for name in (*_ARITHMETIC, "matmul", "and", "or", "xor") for prefix in ("", "r", "i")]
_OTHERS = (
    "neg",
    "pos",
    "abs",
    "invert",
    "getitem",
    "setitem",
    "len",
    "bool",
    "float",
    "int",
    "index",
    "format",
    "repr",
)
for _name in (*_BINARY, *_COMPARISONS, *_OTHERS):
    setattr(Plain, f"__{_name}__", _forwarding(f"__{_name}__"))


class Data(Proxy):
    """A pandas object or a long list of numbers. It is one array to the ops, and little else."""

    __slots__ = ("_array", "_item", "_kind")
    __array_ufunc__ = Plain.__array_ufunc__
    __array_function__ = Plain.__array_function__
    __array__ = Plain.__array__

    def __init__(self, array: Tensor, kind: type, item: Callable[[Any], Any]) -> None:
        self._array, self._kind, self._item = array, kind, item

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def as_tensor(self) -> Tensor:
        return self._array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, key: Any) -> Any:
        return self._item(key)

    def __iter__(self) -> Iterator[Any]:
        return map(self._item, range(len(self))) if self._kind is list else self.__getattr__("__iter__()")

    def __getattr__(self, name: str) -> Any:
        if (name.startswith("_") and name != "__iter__()") or not hasattr(self._kind, name.removesuffix("()")):
            raise AttributeError(name)
        if name in ("shape", "ndim"):
            return getattr(self._array, name)
        if name == "values":
            return Plain(self._array)
        if name == "to_numpy":
            return lambda dtype=None: Plain(self._array.to(dtype=dtype))
        raise TraceError(
            f"a {self._kind.__name__} argument can only be used as an array, so .{name} cannot be compiled; "
            "use it before the call"
        )
