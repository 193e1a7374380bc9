"""Small services for the hand-written native code: CPython's C API, and memory that it can point into."""

from __future__ import annotations

import ctypes
import math
from typing import Any

import numpy as np

from tapegrad.backends.compiler.cpu.ir import INT64, Function, Module, Value
from tapegrad.backends.compiler.cpu.target import Library
from tapegrad.backends.compiler.memory import ALIGNMENT
from tapegrad.backends.dtypes import DType, Shape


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
