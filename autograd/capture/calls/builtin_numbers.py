"""The built-in functions that convert or compare numbers and arrays, for when those are traced."""

from __future__ import annotations

import ast
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.calls.builtin_iterators import is_read_late
from tapegrad.autograd.capture.calls.handler_table import Handlers
from tapegrad.autograd.capture.flow import runs, selections
from tapegrad.autograd.capture.language import attributes, operations, traced_numbers
from tapegrad.autograd.capture.language.python_arithmetic import as_int
from tapegrad.autograd.capture.values import Late, is_a, is_traced, leaves
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.jit.proxies import Plain
from tapegrad.autograd.recording.leaving import leave_tape
from tapegrad.backends.arrays.dtypes import FLOAT64

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


HANDLERS = Handlers()


@HANDLERS.for_each(float, int)
def _number(kind: type, interpreter: Interpreter, x: Any = 0, *more: Any) -> Any:
    if method := attributes.own_method(interpreter, x, f"__{kind.__name__}__"):
        return interpreter.call(method)
    if more or not is_a(x, (Tensor, Plain)) or x.size != 1:
        return NotImplemented
    if is_a(x, Tensor) and kind is float:
        leave_tape(x, "converting to a Python float")
    return traced_numbers.settled(traced_numbers.as_number(x, FLOAT64) if kind is float else as_int(x))


@HANDLERS.add(round)
def _round(interpreter: Interpreter, x: Any, ndigits: Any = None) -> Any:
    if not is_a(x, (Tensor, Plain)):
        return NotImplemented
    if ndigits is not None:  # Python rounds the decimal digits exactly, as no op does
        return interpreter.effects.lazily(round, x, ndigits)
    return as_int(np.rint(x) if x.dtype.kind == "f" else x)


@HANDLERS.add(divmod)
def _divmod(interpreter: Interpreter, a: Any, b: Any) -> Any:
    return tuple([operations.binary(interpreter, op, a, b) for op in (ast.FloorDiv, ast.Mod)])


@HANDLERS.add(pow)
def _pow(interpreter: Interpreter, a: Any, b: Any, *modulus: Any) -> Any:
    return NotImplemented if modulus else operations.binary(interpreter, ast.Pow, a, b)


@HANDLERS.for_each(str, repr, ascii, format)
def _text(function: Any, interpreter: Interpreter, *args: Any, **kwargs: Any) -> Any:
    return interpreter.as_text(function, *args, **kwargs)


@HANDLERS.for_each(np.array, np.asarray, np.asanyarray, np.ascontiguousarray)
def _array(function: Any, interpreter: Interpreter, x: Any, dtype: Any = None, **options: Any) -> Any:
    if runs.has_runs(x) or options.keys() - {"copy"} or type(x) is Late or is_read_late(interpreter, x):
        return NotImplemented
    x = interpreter.prepared(x, False, keeps_numbers=True) if is_a(x, (list, tuple)) else x
    if not any(map(is_traced, leaves(x))):
        return NotImplemented
    is_array = type(x) is Plain and interpreter.type_of(x) is np.ndarray
    if is_array and function is not np.array and (dtype is None or np.dtype(dtype) == x.dtype):
        return x
    return traced_numbers.as_array(x, dtype)


@HANDLERS.for_each(np.where, np.nonzero, np.flatnonzero)
def _nonzero(function: Any, interpreter: Interpreter, x: Any, *others: Any, **options: Any) -> Any:
    if others or options or not is_a(x, (Tensor, Plain)):
        return NotImplemented
    found = selections.nonzero(interpreter, x.reshape(-1) if function is np.flatnonzero else x)
    return found[0] if function is np.flatnonzero and found is not NotImplemented else found


@HANDLERS.add(np.allclose)
def _allclose(interpreter: Interpreter, *args: Any, **options: Any) -> Any:
    return operations.truth(interpreter, interpreter.call(np.all, interpreter.call(np.isclose, *args, **options)))


@HANDLERS.add(np.array_equal)
def _array_equal(interpreter: Interpreter, a: Any, b: Any, *more: Any, **options: Any) -> Any:
    if more or options or not all(is_a(x, (Tensor, Plain, np.ndarray)) for x in (a, b)):
        return NotImplemented
    is_alike = attributes.get(interpreter, a, "shape") == attributes.get(interpreter, b, "shape")
    return is_alike and operations.truth(interpreter, interpreter.call(np.all, interpreter.equals(a, b)))


@HANDLERS.add(math.isclose)
def _isclose(interpreter: Interpreter, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    if not is_traced(a) and not is_traced(b):
        return NotImplemented
    a, b, rel_tol, abs_tol = (traced_numbers.as_number(x, FLOAT64)._tensor for x in (a, b, rel_tol, abs_tol))
    is_near = abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    return traced_numbers.as_number((a == b) | (is_near & np.isfinite(a) & np.isfinite(b)))


@HANDLERS.for_each(np.float64, np.float32, np.int64, np.int32, np.bool_)
def _scalar(kind: Any, interpreter: Interpreter, x: Any = 0) -> Any:
    if not is_a(x, (Tensor, Plain)):
        return NotImplemented
    array: Any = traced_numbers.as_array(x, kind)
    return array if array.shape else array[()]
