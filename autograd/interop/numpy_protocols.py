"""What NumPy's functions do with a tensor.

A call goes to our function of the same name, which is recorded. If there is none, or it lacks an
argument, NumPy computes on the values, provided that no gradient can be lost.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.core.context import current_context, current_trace, is_grad_enabled
from tapegrad.autograd.core.entry import FRESH
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.interop import pandas_labels
from tapegrad.autograd.interop.scipy_ufuncs import name_of_ufunc
from tapegrad.autograd.ops.creation import MAKERS
from tapegrad.autograd.ops.indexing import add_at
from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.ops.shapes import reshaped
from tapegrad.autograd.ops.updates import overwrite
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.autograd.recording.operands import as_tensor
from tapegrad.autograd.recording.roles import made
from tapegrad.autograd.recording.scipy_callers import scipy_remedy
from tapegrad.backends.arrays.dtypes import as_dtype
from tapegrad.backends.compiler.ir.symbols import TraceError

Keywords = dict[str, Any]

_LAYOUT_QUERIES = {"shape", "ndim", "size", "result_type", "iscomplexobj", "isrealobj", "can_cast", "common_type"}
NO_GRADIENT = {
    *("allclose", "argwhere", "array_equal", "array_equiv", "digitize", "flatnonzero", "isin", "isneginf"),
    *("isposinf", "lexsort", "nanargmax", "nanargmin", "nonzero", "linalg.matrix_rank"),
}
"""NumPy's functions that give only positions, counts or truth values, so that it may always compute them."""
_NEVER_SCALAR = {"copy", "cov", "select", "tensordot", "where"}  # with no axes, NumPy's result is still an array
_WRITERS = {"copyto", "fill_diagonal", "put", "put_along_axis"}
UFUNC_METHODS = {
    **{"add.reduce": "sum", "multiply.reduce": "prod", "maximum.reduce": "max", "minimum.reduce": "min"},
    **{"logaddexp.reduce": "logsumexp", "logical_and.reduce": "all", "logical_or.reduce": "any"},
    **{"add.accumulate": "cumsum", "multiply.accumulate": "cumprod"},
}


@functools.cache
def _parameters(ours: Callable[..., Any]) -> tuple[list[str], int, set[str]]:
    """The names of a function's positional parameters, how many such arguments it takes, and its keywords."""
    parameters = inspect.signature(ours).parameters.values()
    kinds = {each.kind for each in parameters}
    positional = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
    keywords = {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    if inspect.Parameter.VAR_KEYWORD in kinds:
        keywords |= {"shape", "dtype", "device"}  # the options of the functions that make tensors
    return positional, sys.maxsize if inspect.Parameter.VAR_POSITIONAL in kinds else len(positional), keywords


@functools.cache
def _numpy_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    with contextlib.suppress(ValueError):  # before NumPy 2.4, functions written in C have no signature
        return list(inspect.signature(function).parameters.values())
    return []


def _translate(theirs: Callable[..., Any], ours: Callable[..., Any], args: Any, kwargs: Keywords) -> tuple[Any, ...]:
    """The arguments of a call to NumPy as ours takes them, and the names of those that it does not take."""
    positional, count, keywords = _parameters(ours)
    if len(args) <= count and kwargs.keys() <= keywords:
        return args, kwargs, []
    parameters = _numpy_parameters(theirs)
    args, kwargs, extras = list(args[:count]), dict(kwargs), args[count:]
    for i, value in enumerate(extras, count):
        kwargs[parameters[i].name if i < len(parameters) else f"argument {i}"] = value
    for i, parameter in enumerate(parameters):
        if parameter.name not in kwargs:
            continue
        value, default = kwargs[parameter.name], parameter.default
        if value is default or (type(value) is str and value == default):
            del kwargs[parameter.name]
        elif i == len(args) < len(positional) and default is parameter.empty:
            args.append(kwargs.pop(parameter.name))  # an operand, which NumPy may name differently
    return args, kwargs, [key for key in kwargs if key not in keywords]


def call_numpy(function: Callable[..., Any], name: str, args: Any, kwargs: Keywords) -> Any:
    if name == "where" and len(args) == 1:
        name = "nonzero"
    ours = FUNCTIONS.get(name)
    is_padded = name == "broadcast_arrays" and any(x is None for x in args)  # as matplotlib's `bar` calls it
    if ours is None or is_padded or (name in _WRITERS and args and not isinstance(args[0], Tensor)):
        return _unrecorded(function, name, args, kwargs)
    our_args, our_kwargs, refused = _translate(function, ours, args, kwargs)
    return _unrecorded(function, name, args, kwargs, refused) if refused else ours(*our_args, **our_kwargs)


def _unrecorded(function: Callable[..., Any], name: str, args: Any, kwargs: Keywords, refused: Any = ()) -> Any:
    called = f"np.{name}" if hasattr(np, name.partition(".")[0]) else name
    if refused:
        called += f" with {', '.join(f'{key}=' for key in refused)}"

    def convert(x: Any) -> Any:
        if not isinstance(x, Tensor):
            return x
        if name in _LAYOUT_QUERIES:
            return np.broadcast_to(x.dtype.type(0), x.shape)
        if current_trace():
            remedy = scipy_remedy() or "build it from tapegrad's functions"
            raise TraceError(f"{called} cannot be compiled; {remedy}, or call it outside")
        if name in NO_GRADIENT:
            return x.numpy()
        if x._entry is not None and x._entry.state == FRESH and is_grad_enabled():
            remedy = "leave that out" if refused else "build it from tapegrad's functions"
            if "out" in refused or name in _WRITERS or name.endswith(".at"):
                remedy = "write to a tensor (np.zeros_like(tensor)), or use `a = a + tensor`, not `a += tensor`"
            remedy = scipy_remedy() or remedy
            raise TypeError(f"{called} is not recorded, so it would cut the gradient; {remedy}, or pass .detach()")
        array = np.asarray(x)
        array.flags.writeable = False  # a function that writes to its argument would write to this copy
        return array

    args, kwargs = trees.map_leaves(convert, (args, kwargs))
    return function(*args, **kwargs)


def _call_ufunc(name: str, args: Any, dtype: Any = None, out: Any = None, where: Any = True) -> Any:
    operands = args if dtype is None else [as_tensor(x, as_dtype(dtype)) for x in args]
    with contextlib.nullcontext() if where is True else np.errstate(all="ignore"):  # NumPy skips the others
        result = FUNCTIONS[name](*operands)
    if out is None:
        return result
    overwrite(name, out[0]._live(), FUNCTIONS["where"](where, result, out[0]))
    return out[0]


def _refused_by_ufunc(ufunc: np.ufunc, kwargs: Keywords) -> list[str]:
    has_target = ufunc.nout == 1 and isinstance(kwargs.get("out", [None])[0], Tensor)
    is_cast = kwargs.get("dtype") is None or np.dtype(kwargs["dtype"]).kind in "fc"
    return [key for key in kwargs if not {"out": has_target, "where": has_target, "dtype": is_cast}.get(key)]


def array_ufunc(self: Any, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
    """NumPy calls this in place of a ufunc, such as `np.sin`, when an operand is a tensor."""
    name = ufunc.__name__
    keeps_labels = current_context().in_transform or type(self) is pandas_labels.Labelled
    if keeps_labels and any(map(pandas_labels.has_own_arithmetic, args)):
        plain = functools.partial(getattr(ufunc, method), **trees.map_leaves(pandas_labels.unlabelled, kwargs))
        if method == "__call__":
            return pandas_labels.combine(name, plain, *args)
        return pandas_labels.call(UFUNC_METHODS.get(f"{name}.{method}", method), plain, args, {})
    if name not in FUNCTIONS:
        name = name_of_ufunc(ufunc, args)
    if method in ("__call__", "outer") and name in FUNCTIONS:
        if kwargs and (refused := _refused_by_ufunc(ufunc, kwargs)):
            return _unrecorded(getattr(ufunc, method), name, args, kwargs, refused)
        if method == "outer":
            a, b = map(as_tensor, args)
            args = reshaped(a, a.shape + (1,) * b.ndim), b
        return _call_ufunc(name, args, **kwargs) if kwargs else FUNCTIONS[name](*args)
    if method == "at" and isinstance(args[0], Tensor):  # NumPy's would ignore the read-only flag
        if name not in ("add", "subtract"):
            raise TypeError(f"np.{name}.at cannot write to a tensor; assign by index")
        return add_at(args[0], args[1], args[2] if name == "add" else -as_tensor(args[2]))
    name = name if method == "__call__" else f"{name}.{method}"
    if name not in UFUNC_METHODS:
        return _unrecorded(getattr(ufunc, method), name, args, kwargs)
    ours = FUNCTIONS[UFUNC_METHODS[name]]
    given = {key: value for key, value in kwargs.items() if value is not None or key == "axis"}
    if refused := [key for key in given if key not in _parameters(ours)[2]]:
        return _unrecorded(getattr(ufunc, method), name, args, kwargs, refused)
    return ours(*args, **{"axis": 0 if as_tensor(args[0]).ndim else None, **given})


def _would_keep_its_kind(name: str, types: Any, args: Any) -> bool:
    """Whether NumPy's result would not be a plain array. Of functions of several operands, few return a Series."""
    return np.matrix in types or (name == "clip" and any(map(pandas_labels.has_own_arithmetic, args)))


def array_function(self: Any, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """NumPy calls this in place of any other function, such as `np.sum`, when an array argument is a tensor."""
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.").removeprefix("lib.stride_tricks.")
    if pandas_labels.Labelled in types or (current_context().in_transform and _would_keep_its_kind(name, types, args)):
        return pandas_labels.call(name, function, args, kwargs)
    result = call_numpy(function, name, args, kwargs)
    if name in MAKERS and self is not None:  # NumPy calls these only for `like=self`
        return as_tensor(result).to(self.device)
    return made(result) if name in _NEVER_SCALAR and isinstance(result, Tensor) else result


def to_numpy(self: Tensor) -> np.ndarray:
    """The same as `numpy()`, under the name that matplotlib looks for."""
    return self.numpy()


def nonzero(x: Tensor) -> tuple[np.ndarray, ...]:
    """The positions of the elements that are not 0, as a NumPy array for each axis."""
    return np.nonzero(x)


def refuse_mask(x: Tensor) -> NoReturn:
    """`np.ma` reads any object's `_data` without converting it, so its search for a mask is the one sign of that."""
    leave_tape(x, "computing with masked arrays (np.ma)")
    raise AttributeError("a tensor has no mask")


pandas_labels.Labelled.__array_ufunc__, pandas_labels.Labelled.__array_function__ = array_ufunc, array_function
