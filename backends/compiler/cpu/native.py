"""Small services for the hand-written native code: CPython's C API, and memory that it can point into."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tapegrad.backends.arrays import cpython
from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu.llvm_text import INT32, INT64, Address, Function, Module, Pointer, Value, type_name
from tapegrad.backends.compiler.cpu.target import Library, host
from tapegrad.backends.compiler.passes.arena import ALIGNMENT


def small_field(thing: Pointer, field: int) -> Value:
    """A field that is a C int."""
    return (thing + field).address().pointer(INT32)[0].astype(INT64)


def has_type(thing: Pointer, kind: type) -> Value:
    return thing[cpython.Field.TYPE].eq(object_address(kind))


def references(thing: Pointer) -> Value:
    """How many references there are to a Python object, which other threads may be using."""

    def read(address: Value, nbytes: int) -> Value:
        dtype = INT64 if nbytes == INT64.itemsize else INT32
        instruction = f"load atomic {type_name(dtype)}, {address.pointer(dtype)} acquire, align {nbytes}"
        return thing.function.emit(dtype, 1, instruction).astype(INT64)

    return cpython.references(thing.address(), read)


@functools.cache
def _builtin_maker(body: Callable[..., Value]) -> Callable[[object], Callable[[Any], Any]]:
    module = Module(host())
    name = module.define(body, INT64, INT64)
    return cpython.builtin_maker(load_forever(module).address(name))


def builtin(body: Callable[[Function, Pointer, Pointer], Value], bound: Any) -> Callable[[Any], Any]:
    """A Python function of one argument, whose code `body(function, bound, argument)` writes once per process."""
    return _builtin_maker(body)(bound)


def c_function(function: Function, name: str, library: Any = ctypes.pythonapi) -> Value:
    """The address of a C function that this process has loaded."""
    return function.constant(Address(ctypes.cast(getattr(library, name), ctypes.c_void_p).value or 0), INT64)


def load_forever(module: Module) -> Library:
    """Compiles code that a thread may still be running when the interpreter shuts down."""
    return cpython.keep_forever(module.load())


def aligned_empty(shape: Shape, dtype: DType) -> np.ndarray:
    """An array that starts on a cache line."""
    memory = np.empty(math.prod(shape) * dtype.itemsize + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -address_of(memory) % ALIGNMENT)


def address_of(array: np.ndarray) -> Address:
    return Address(array.__array_interface__["data"][0])


def object_address(thing: object) -> Address:
    """Where a Python object lies. Whoever uses that must keep the object alive."""
    return Address(id(thing))
