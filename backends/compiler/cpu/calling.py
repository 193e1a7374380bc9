"""Two builtins that call an eager kernel: one says which code fits its arguments, and one makes its results.

In Python, either would take longer than the kernel on a few thousand elements.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.cpython import Field, new_array_function
from tapegrad.backends.arrays.dtypes import DType, Shape
from tapegrad.backends.compiler.cpu.llvm_text import INT32, INT64, Address, Function, Index, Pointer, Value
from tapegrad.backends.compiler.cpu.native import builtin, c_function, has_type, object_address, small_field

_SHAPE, _DTYPE = "shape", "dtype"

Result = tuple[Shape, DType, Shape]
"""The shape and dtype of a new array, and the order of its axes in memory."""


def _python(function: Function, name: str, *arguments: Index) -> Value:
    """Calls CPython. Objects are passed as their addresses."""
    return function.call(c_function(function, name), arguments, INT64)


def _made(thing: Value, *owned: Value) -> Value:
    """A new object. If there is none, Python has an error to raise, and the function drops what it `owned`."""
    function = thing.function
    function.branch(thing.eq(0), lambda: [_python(function, "Py_DecRef", x) for x in owned])
    function.return_if(thing.eq(0), thing)
    return thing


def _held(thing: Value) -> Value:
    _python(thing.function, "Py_IncRef", thing)
    return thing


def _items(sequence: Value) -> Pointer:
    return sequence.pointer(INT64) + Field.ITEMS


def _each(count: Value, body: Callable[..., Any], *carried: Value) -> list[Value]:
    return count.function.branch(count > 0, lambda: count.function.loop(count, body, carried), carried)


def _signature(function: Function, fixed: Pointer, given: Pointer) -> Value:
    """The bytes of each argument's type, shape and strides, then an object for each."""
    arguments = _made(_python(function, "PySequence_Tuple", given.address()))
    count, zero = arguments.pointer(INT64)[Field.LENGTH], function.constant(0, INT64)

    def ndim_of(x: Pointer) -> Value:
        return function.branch(has_type(x, np.ndarray), lambda: [small_field(x, Field.NDIM)], [zero])[0]

    (length,) = _each(count, lambda i, total: [total + 2 + 2 * ndim_of(_items(arguments)[i].pointer(INT64))], zero)
    key = _made(_python(function, "PyTuple_New", count + 1), arguments)
    layouts = _items(key)[0] = _made(_python(function, "PyBytes_FromStringAndSize", 0, length * 8), arguments, key)

    def stand_in(x: Value) -> list[Value]:
        def outline() -> list[Value]:
            pair = _made(_python(function, "PyTuple_New", 2), arguments, key)
            for i, name in enumerate((_SHAPE, _DTYPE)):
                attribute = _python(function, "PyObject_GetAttr", x, object_address(name))
                _items(pair)[i] = _made(attribute, pair, arguments, key)
            return [pair]

        def number() -> list[Value]:
            numbers, bits = fixed[Field.DATA].pointer(INT64), x.pointer(INT64)[Field.VALUE]
            kind = function.constant(object_address(float), INT64)
            return _each(fixed[Field.SHAPE].pointer(INT64)[0], lambda i, y: [numbers[i].eq(bits).select(x, y)], kind)

        def other() -> list[Value]:
            has_dtype = _python(function, "PyObject_HasAttr", x, object_address(_DTYPE)).astype(INT32).ne(0)
            function.branch(~has_dtype, lambda: _held(x))
            return function.branch(has_dtype, outline, [x])

        fields = x.pointer(INT64)
        (plain,) = function.branch(has_type(fields, float), number, [zero])
        (plain,) = function.branch(has_type(fields, np.ndarray), lambda: [fields[Field.DTYPE]], [plain])
        function.branch(plain.ne(0), lambda: _held(plain))
        return function.branch(plain.eq(0), other, [plain])

    def describe(i: Index, at: Value) -> list[Value]:
        x, words = _items(arguments)[i], at.pointer(INT64)
        fields = x.pointer(INT64)
        words[0], words[1] = fields[Field.TYPE], (ndim := ndim_of(fields))

        def axis(k: Index) -> None:
            for place, field in enumerate((Field.SHAPE, Field.STRIDES)):
                words[2 * k + 2 + place] = fields[field].pointer(INT64)[k]

        _each(ndim, axis)
        (_items(key)[i + 1],) = stand_in(x)
        return [(words + 2 * ndim + 2).address()]

    _each(count, describe, _python(function, "PyBytes_AsString", layouts))
    _python(function, "Py_DecRef", arguments)
    return key


def signature_function(fixed_numbers: Sequence[float]) -> Callable[[Sequence[Any]], Any]:
    """A function that gives a kernel's arguments a key, which is the same if the same code serves them.

    Of an array, that takes its shape, strides and dtype; of anything else with a dtype, its type, shape and dtype; of a
    float, which of the `fixed_numbers` it is, if any; and of the rest, their types and values.
    """
    return builtin(_signature, np.array(fixed_numbers, float))


def _call(function: Function, details: Pointer, given: Pointer) -> Value:
    """`details` has the kernel and the words that `caller_words` writes."""
    run, words = details[Field.ITEMS], details[Field.ITEMS + 1].pointer(INT64)[Field.DATA].pointer(INT64)
    is_tuple, feeds, results = words[0].ne(0), words[1], words[2]
    arguments = _made(_python(function, "PySequence_Tuple", given.address()))
    slots = _made(_python(function, "PyTuple_New", feeds + results), arguments)

    def feed(i: Index) -> None:
        _items(slots)[i] = _held(_items(arguments)[words[i + 3]])

    def make(i: Index, at: Value) -> list[Value]:
        row = at.pointer(INT64)
        dtype, ndim, shape = _held(row[0]), row[1], row + 2
        layout = [dtype, ndim.astype(INT32), shape, shape + ndim, 0, function.constant(0, INT32), 0]
        new_array = function.constant(Address(new_array_function()), INT64)
        array = function.call(new_array, [object_address(np.ndarray), *layout], INT64)
        _items(slots)[feeds + i] = _made(array, slots)
        return [(shape + 2 * ndim).address()]

    _each(feeds, feed)
    _python(function, "Py_DecRef", arguments)
    _each(results, make, (words + feeds + 3).address())
    _python(function, "Py_DecRef", _made(_python(function, "PyObject_CallOneArg", run, slots), slots))
    first = _items(slots)[feeds]
    function.branch(~is_tuple, lambda: _held(first))
    (result,) = function.branch(
        is_tuple, lambda: [_python(function, "PyTuple_GetSlice", slots, feeds, feeds + results)], [first]
    )
    _python(function, "Py_DecRef", slots)
    return result


def caller_words(feeds: Sequence[int], results: Sequence[Result], is_tuple: bool) -> list[int]:
    """What `caller` takes. Whoever uses them must keep the dtypes alive."""
    words = [is_tuple, len(feeds), len(results), *feeds]
    for shape, dtype, order in results:
        steps = itertools.accumulate([shape[axis] for axis in order[::-1]], operator.mul, initial=dtype.itemsize)
        strides = dict(zip(order[::-1], steps))
        words += [id(dtype), len(shape), *shape, *map(strides.__getitem__, range(len(shape)))]
    return words


def caller(run: Callable[[tuple[Any, ...]], object], words: Sequence[int]) -> Callable[[Sequence[Any]], Any]:
    """A function of a kernel's arguments. It hands `run` the feeds among them, then new arrays, and returns these."""
    return builtin(_call, (run, np.array(words, INT64)))
