"""Small services for the hand-written native code: CPython's C API, and memory that it can point into."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu.llvm_text import INT32, INT64, Function, Module, Pointer, Value
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.compiler.passes.arena import ALIGNMENT


class Field:
    """Positions in words, as fixed by the ABIs of CPython and NumPy."""

    VALUE = LENGTH = object.__basicsize__ // 8  # of a number, and of a tuple
    REFERENCES, TYPE, ITEMS = 0, VALUE - 1, tuple.__basicsize__ // 8
    DATA, NDIM, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(VALUE, VALUE + 7)


def small_field(thing: Pointer, field: int) -> Value:
    """A field that is a C int."""
    return (thing + field).address().pointer(INT32)[0].astype(INT64)


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


@functools.cache
def _definition(body: Callable[..., Value]) -> _MethodDef:
    module = Module(host())
    name = module.define(body, INT64, INT64)
    takes_one_object = 0x8
    return keep_forever(_MethodDef(b"run", load_forever(module).address(name), takes_one_object, None))


_new_builtin = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def builtin(body: Callable[[Function, Pointer, Pointer], Value], bound: Any) -> Callable[[Any], Any]:
    """A Python function of one argument, whose code `body(function, bound, argument)` writes once per process."""
    return _new_builtin(ctypes.addressof(_definition(body)), bound, None)


def c_function(function: Function, name: str, library: Any = ctypes.pythonapi) -> Value:
    """The address of a C function that this process has loaded."""
    return function.constant(ctypes.cast(getattr(library, name), ctypes.c_void_p).value, INT64)


def load_forever(module: Module) -> Library:
    """Compiles code that a thread may still be running when the interpreter shuts down."""
    return keep_forever(Library(str(module), module.target))


def keep_forever(thing: Any) -> Any:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


def aligned_empty(shape: Shape, dtype: DType) -> np.ndarray:
    """An array that starts on a cache line."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % ALIGNMENT)


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]
