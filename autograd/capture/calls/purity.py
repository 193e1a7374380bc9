"""What is known of code that is not interpreted. All other code is taken to read and change anything."""

from __future__ import annotations

import argparse
import array
import collections
import enum
import functools
import types
import warnings
import weakref
from typing import Any

import numpy as np

from tapegrad.autograd.capture.values import ATOMS, is_a, is_labelled
from tapegrad.autograd.jit.origins import is_foreign

VIEWS = (types.MappingProxyType, *map(type, ({}.keys(), {}.values(), {}.items())))
CONTAINERS = (
    list,
    dict,
    set,
    collections.deque,
    bytearray,
    array.array,
    *VIEWS,
)

CHANGING_METHODS = frozenset(
    {"append", "appendleft", "extend", "extendleft", "insert", "remove", "pop", "popleft", "popitem", "clear"}
    | {"add", "discard", "update", "setdefault", "sort", "reverse", "rotate", "move_to_end", "fromlist", "frombytes"}
    | {"difference_update", "intersection_update", "symmetric_difference_update", "__setitem__", "__delitem__"}
    | {"__iadd__", "__imul__", "__ior__", "__iand__", "__isub__", "__ixor__", "__init__"}
)
"""Those of the containers."""
ARRAY_WRITERS = frozenset(
    {"fill", "sort", "put", "resize", "partition", "setfield", "setflags", "byteswap", "__setitem__"}
    | {"copyto", "place", "putmask", "fill_diagonal", "put_along_axis", "at"}
)
"""NumPy's methods and functions that write to their first argument. `np.sort` and the like do not."""

_PURE_MODULES = (
    *("math", "cmath", "operator", "itertools", "functools", "collections", "copy", "copyreg", "dataclasses", "typing"),
    *("types", "string", "re", "statistics", "fractions", "numbers", "enum", "abc", "textwrap", "numpy"),
    *("scipy.special", "scipy.linalg", "scipy.fft", "scipy.constants", "scipy.signal", "scipy.spatial"),
    "einops",
)
_PLUMBING = ("contextvars", "weakref", "warnings", "thread", "threading", "inspect", "sys")
_IMPURE_BUILTINS = {"open", "input", "print", "exec", "eval", "breakpoint", "__import__", "help", "exit", "quit"}
_IMPURE_NUMPY: tuple[str, ...] = (
    "load",
    "save",
    "fromfile",
    "tofile",
    "dump",
    "genfromtxt",
    "memmap",
    "set",
    "get",
    "printoptions",
)
_IMPURE_NUMPY += ("array2string", "array_str", "array_repr")  # they read the print options
IMPURE_PANDAS = (
    "to_csv",
    "to_pickle",
    "to_parquet",
    "to_excel",
    "to_json",
    "sample",
    "pop",
    "insert",
    "update",
    "plot",
)


def receiver_of(function: Any) -> Any:
    """The object whose method it is, or None."""
    is_method = is_a(function, (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType))
    return function.__self__ if is_method else None


def is_dispatcher(function: Any) -> bool:
    """Whether it is a `functools.singledispatch`, which takes on the name of the function that it wraps."""
    return type(function) is types.FunctionType and function.__code__.co_qualname.startswith(
        "singledispatch.<locals>.wrapper"
    )


def is_followed(function: Any) -> bool:
    """Whether it is one of Python's own functions that is interpreted, since it works on an object that it is given."""
    if type(function) is not types.FunctionType:
        return False
    name = function.__code__.co_qualname
    if function.__globals__ is vars(functools):
        return "_from_" in name  # the comparisons that `total_ordering` adds
    is_counters = function.__globals__ is vars(collections) and name.startswith("Counter.")
    return is_counters and function.__name__ not in ("__repr__", "most_common")


def module_of(function: Any) -> str:
    receiver = receiver_of(function)
    if receiver is not None and not is_a(receiver, types.ModuleType):
        return (receiver if is_a(receiver, type) else type(receiver)).__module__
    owner = getattr(function, "__objclass__", function)
    name = getattr(owner, "__module__", None) or type(function).__module__
    return name.lstrip("_") if isinstance(name, str) else ""


def is_pure(function: Any) -> bool:
    """Whether its result depends on its arguments alone, and it changes nothing but perhaps its first."""
    module, name, receiver = module_of(function), getattr(function, "__name__", ""), receiver_of(function)
    if is_dispatcher(function):
        return False
    if receiver is not None and not is_a(receiver, (types.ModuleType, type)):
        if is_labelled(receiver):
            return name not in IMPURE_PANDAS
        if is_a(receiver, BaseException):
            return type(function) is not types.MethodType
        return is_a(
            receiver, (*ATOMS, *CONTAINERS, tuple, frozenset, slice, np.ndarray, np.errstate)
        ) and not name.startswith(("tofile", "dump"))
    if is_a(function, np.ufunc):
        return not name.endswith("(vectorized)")  # which `np.frompyfunc` has made of any function
    if is_a(function, type) and issubclass(function, (BaseException, enum.Enum)):
        return True
    methods = (types.MethodDescriptorType, types.WrapperDescriptorType)
    is_function = is_a(function, (type, types.FunctionType, types.BuiltinFunctionType, *methods))
    if not is_function and module != "operator" and type(function).__name__ != "_ArrayFunctionDispatcher":
        return False  # a callable object, which may have state of its own, as a cache has
    if module == "bisect":
        return not name.startswith("insort")
    if module == "builtins":
        return name not in _IMPURE_BUILTINS
    if module.startswith("numpy") and (
        "random" in module or (name.startswith(_IMPURE_NUMPY) and not name.startswith("setdiff"))
    ):
        return False
    return any(module == each or module.startswith(f"{each}.") for each in _PURE_MODULES)


def is_report(function: Any) -> bool:
    """Whether it only shows its arguments to somebody."""
    module, name = module_of(function), getattr(function, "__name__", "")
    if module in ("io", "pprint", "tqdm.std", "ipykernel.iostream"):
        return name in ("write", "flush", "pprint")
    is_log = module.startswith("logging") and name in ("debug", "info", "warning", "error", "critical", "log")
    return function is print or is_log or function is warnings.warn_explicit


def is_sampler(function: Any) -> bool:
    return "random" in module_of(function).split(".")


def is_clock(function: Any) -> bool:
    return module_of(function) in ("time", "datetime")


def is_seen_into(thing: Any) -> bool:
    """Whether it is an object whose attributes the interpreter follows, and not a container or another library's."""
    return is_a(thing, (types.SimpleNamespace, argparse.Namespace)) or not is_foreign(type(thing))


def is_plumbing(function: Any, is_in_library: bool) -> bool:
    """Whether it only serves the code around it, which is traced too. Our own library uses a few more such."""
    receiver = receiver_of(function)
    if is_a(receiver, (types.GeneratorType, np.errstate)) or function is np.errstate:
        return True
    return is_in_library and (module_of(function).lstrip("_") in _PLUMBING or is_a(function, weakref.ref))
