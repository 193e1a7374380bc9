"""All that depends on how CPython and NumPy lay their objects out in memory, or count references to them.

Native code reads arrays and tuples directly, and an array is changed in place when nothing else refers to it. A wrong
guess about either would give wrong numbers without a sound, so each fact here is checked as this module loads.
"""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

_WORD = 8  # bytes
_IS_FREE_THREADED = object.__basicsize__ == 4 * _WORD  # elsewhere a header is one count and the type


class Field:
    """Where the fields of an object are, in words from its address."""

    VALUE = LENGTH = object.__basicsize__ // _WORD  # of a number, and of a tuple
    TYPE, ITEMS = VALUE - 1, tuple.__basicsize__ // _WORD
    REFERENT = VALUE  # of a weak reference. It is None once that is dead
    DATA, NDIM, SHAPE, STRIDES, BASE, DTYPE, FLAGS = range(VALUE, VALUE + 7)  # NDIM and FLAGS are C ints
    LOOPS, LOOP_DATA, LOOP_COUNT = range(VALUE + 2, VALUE + 5)  # of a ufunc. LOOP_COUNT is a C int


class Flag:
    """The bits of an array's `Field.FLAGS`."""

    CONTIGUOUS, OWNS_DATA, ALIGNED, WRITEABLE = 0x1, 0x4, 0x100, 0x400


def _read(address: int, nbytes: int = _WORD) -> int:
    return (ctypes.c_int64 if nbytes == _WORD else ctypes.c_int32).from_address(address).value


def references(address: Any, read: Callable[[Any, int], Any] = _read) -> Any:
    """The number of references to the object at `address`, or a huge one if it cannot be told.

    `read(address, nbytes)` fetches a signed integer. The compiler passes its own, and so gets code that counts.
    `sys.getrefcount` would not do, since how many references its own call adds depends on the version and the caller.
    """
    if not _IS_FREE_THREADED:
        return read(address, 4)
    # The thread that made the object keeps one count. The others share a second, with a state in its two low bits.
    local = read(address + 12, 4) & 0xFFFFFFFF
    shared = read(address + 16, _WORD)
    is_queued = (shared >> 1) & ~shared & 1  # for moving the first count into the second, which may be half done
    return local + (shared >> 2) + (is_queued << 32)


def holds_alone(owner: object, name: str) -> bool:
    """Whether the attribute is the only way to reach an array's memory, so that nobody would see it overwritten."""
    array = getattr(owner, name)
    if references(id(array)) != 2:  # the attribute, and the variable here
        return False
    if type(array) is not np.ndarray:
        return hasattr(type(array), "__cuda_array_interface__") and array.base is None
    if not array.flags.writeable or not array.flags.forc:
        return False
    if array.base is None:
        return array.flags.owndata
    return type(array.base) is np.ndarray and array.base.flags.owndata and references(id(array.base)) == 1


def has_one_holder(items: tuple[Any, ...], index: int) -> bool:
    """Whether just one thing besides the tuple, such as a tensor, refers to this item."""
    return references(id(items[index])) == 2


# Calling into CPython and NumPy.


def keep_forever(thing: Any) -> Any:
    """Returns `thing`, which will now outlive even the interpreter's shutdown."""
    ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))(thing)
    return thing


class _MethodDef(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("code", ctypes.c_void_p), ("flags", ctypes.c_int), ("doc", ctypes.c_char_p))


def builtin_maker(code: int) -> Callable[[object], Callable[[Any], Any]]:
    """Given `bound`, the result makes a Python function `f(x)` out of the C function `code(bound, x)`."""
    takes_one_object = 0x8
    definition = ctypes.addressof(keep_forever(_MethodDef(b"run", code, takes_one_object, None)))
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    new_function = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    return lambda bound: new_function(definition, bound, None)


def capsule_contents(capsule: object) -> tuple[int, str]:
    """The address that a capsule holds, and its name. Cython names that of a function after its signature."""
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    open_capsule = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
    return open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name), (name or b"").decode()


def _numpy_table() -> Any:
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    return ctypes.cast(capsule_contents(capsule)[0], ctypes.POINTER(ctypes.c_size_t))


def new_array_function() -> int:
    """The address of `PyArray_NewFromDescr`, which keeps its place in NumPy's table for as long as the ABI is 2."""
    return _numpy_table()[94]


def sort_function(dtype: np.dtype[Any]) -> int:
    """The address of NumPy's quickest `sort(start, count, unused)`, from the dtype's `PyArray_ArrFuncs`."""
    get_functions = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object)(_numpy_table()[365])
    return _read(get_functions(dtype) + (21 + 12) * _WORD)  # it follows 21 casts and 12 other functions


def _loop_place(ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]]) -> int | None:
    listed = [[np.dtype(char) for char in types.replace("->", "")] for types in ufunc.types]
    return listed.index(list(dtypes)) if list(dtypes) in listed else None


def has_loop(ufunc: object, dtypes: Sequence[np.dtype[Any]]) -> bool:
    """Whether this is a ufunc that lists a C loop for operands and results of these dtypes."""
    return isinstance(ufunc, np.ufunc) and _loop_place(ufunc, dtypes) is not None and ufunc_loop(ufunc, dtypes)[0] != 0


def ufunc_loop(ufunc: np.ufunc, dtypes: Sequence[np.dtype[Any]]) -> tuple[int, int]:
    """The address of that loop, and the last argument to call it with."""
    place = _loop_place(ufunc, dtypes)
    assert place is not None
    tables = [_read(id(ufunc) + field * _WORD) for field in (Field.LOOPS, Field.LOOP_DATA)]
    code, data = [table and _read(table + place * _WORD) for table in tables]
    return code, data


# The checks.


def _assumptions() -> Iterator[tuple[str, bool]]:
    """Each with whether it holds. They are in such an order that none reads memory through an unchecked field."""

    def field(thing: object, place: int, nbytes: int = _WORD) -> int:
        return _read(id(thing) + place * _WORD, nbytes)

    yield "this is CPython", sys.implementation.name == "cpython"
    yield "this is a 64-bit, little-endian processor", sys.maxsize > 2**32 and sys.byteorder == "little"
    yield "an object's type ends its header", field(Field, Field.TYPE) == id(type)
    pair = (Field, Flag)
    yield "a tuple holds its items inline", (field(pair, Field.LENGTH), field(pair, Field.ITEMS + 1)) == (2, id(Flag))
    alive, dead = weakref.ref(Flag), weakref.ref({0})
    yield (
        "a weak reference points to its object",
        [field(x, Field.REFERENT) for x in (alive, dead)] == [id(Flag), id(None)],
    )
    for number in 1.5, np.float64(1.5), np.float32(1.5), np.int64(3):
        bits = np.array(number).tobytes()
        stored = ctypes.string_at(id(number) + Field.VALUE * _WORD, len(bits))
        yield f"a {type(number).__name__} holds its value inline", stored == bits

    table = _numpy_table()
    yield "NumPy's ABI is 2", ctypes.PYFUNCTYPE(ctypes.c_uint)(table[0])() >> 24 == 2 and table[2] == id(np.ndarray)
    yield "a ufunc's fields are in order", field(np.power, Field.LOOP_COUNT, 4) == np.power.ntypes
    base = np.empty((2, 3), np.float32)
    view = base.T
    found = [field(view, x) for x in (Field.DATA, Field.BASE, Field.DTYPE)] + [field(view, Field.NDIM, 4)]
    yield "an array's fields are in order", found == [view.__array_interface__["data"][0], id(base), id(view.dtype), 2]
    found = [_read(field(view, x) + _WORD) for x in (Field.SHAPE, Field.STRIDES)]
    yield "an array points to its shape and strides", found == [view.shape[1], view.strides[1]]
    view.flags.writeable = False
    for x in base, view:
        flags = x.flags.c_contiguous, x.flags.owndata, x.flags.aligned, x.flags.writeable
        bits_set = (Flag.CONTIGUOUS, Flag.OWNS_DATA, Flag.ALIGNED, Flag.WRITEABLE)
        yield "an array's flags are known", flags == tuple(bool(field(x, Field.FLAGS, 4) & bit) for bit in bits_set)

    items = (np.empty(1),)  # in no variable, of which a debugger may keep a copy
    counts = [references(id(items[0]))]
    owner = SimpleNamespace(array=items[0])
    counts.append(references(id(items[0])))
    yield "each holder of an object is counted", counts == [1, 2] and not holds_alone(owner, "array")


def check_assumptions() -> None:
    """Raises an `ImportError` that names the first one that is false."""
    for assumption, holds in _assumptions():
        if not holds:
            raise ImportError(
                f"tapegrad reads Python's and NumPy's objects in memory, and assumes that {assumption}. That is false "
                f"for Python {sys.version.split()[0]} with NumPy {np.__version__} here; use a 64-bit CPython and a "
                "NumPy that tapegrad's README lists, or upgrade tapegrad"
            )


check_assumptions()
