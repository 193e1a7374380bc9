"""The array namespace on symbols: running a kernel with it records the kernel as a graph of equations."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, INT64, UINT64, Array, DType, Shape
from tapegrad.backends.arrays.namespace import (
    COMPARISONS,
    DEVICE_ARRAYS,
    LOGICAL,
    LONG_HORNER,
    OF_COMPLEX,
    REDUCTIONS,
    UFUNCS,
    Foreign,
    Namespace,
    ResultTypes,
    Window,
)
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.routines import Routine
from tapegrad.backends.compiler.ir.composites import trace_op
from tapegrad.backends.compiler.ir.draft import Draft
from tapegrad.backends.compiler.ir.graph import BRANCH, Equation, Graph, Operand, Type, Variable
from tapegrad.backends.compiler.ir.indices import normalise
from tapegrad.backends.compiler.ir.inference import infer, loop_dtypes
from tapegrad.backends.compiler.ir.lengths import Length, same_shape, shape_cache
from tapegrad.backends.compiler.ir.symbols import LateNumber, Symbol, TraceError

_infer_once = shape_cache(1024)(infer)  # a program has few types, which its variables then share


class Tracer(Namespace):
    """Each primitive takes symbols, NumPy arrays and numbers, and adds an equation to the `draft`.

    Where NumPy would promote an operand to another dtype, an `astype` equation comes first.
    """

    name = "symbolic"

    def __init__(self, draft: Draft | None = None, device: str = "cpu") -> None:
        self.draft, self.device = draft or Draft(), device
        self.draft.tracers[device] = self
        self.has_externs = device == "cpu"  # whether a program can call native routines

    def on(self, device: str) -> Tracer:
        """The tracer that adds to the same graph, and whose symbols stand for arrays on `device`."""
        return self.draft.tracers.get(device) or Tracer(self.draft, device)

    def input(self, shape: Shape, dtype: DType) -> Symbol:
        self.draft.inputs.append(Variable(Type(shape, dtype)))
        return Symbol(self, self.draft.inputs[-1])

    def known_value(self, x: Symbol) -> np.ndarray | None:
        """The values of `x` if they are the same on every call."""
        return self.draft.known_value(self.draft.variable(x))

    def run(self, op: Any, *arguments: Any) -> Array:
        return trace_op(self, op.name, op.forward, arguments)

    def _operand(self, x: Any, dtype: DType | None = None) -> Operand:
        """Anything that a primitive takes as an array, cast to `dtype` if one is given."""
        if type(x) is not Symbol:
            is_narrow = dtype is not None and dtype.kind in "iu" and dtype != INT64
            if is_narrow and isinstance(x, Length) and not 0 <= x <= np.iinfo(dtype).max:
                x = int(x)
            if not isinstance(x, (LateNumber, Length)):
                return self.draft.constant(_as_array(x, dtype))
            x = self._as_number(x) if isinstance(x, Length) else x.symbol()
        variable = self.draft.variable(x)
        return variable if dtype is None or dtype == x.dtype else self._emit("astype", (variable,), dtype).variable

    def _as_number(self, length: Any) -> Symbol:
        """A length is the last of the positions up to it, which are never stored."""
        return -self._as_number(-length) if length < 0 else self.getitem(self.arange(length + 1), (length,))

    def _emit(self, primitive: str, inputs: tuple[Operand, ...], *settings: Any) -> Symbol:
        """Adds an equation that has one result."""
        (type,) = _infer_once(primitive, tuple([x.type for x in inputs]), settings)
        result = Variable(type)
        self.draft.add(Equation(primitive, inputs, (result,), settings))
        return Symbol(self, result)

    def _emit_several(self, primitive: str, inputs: Sequence[Operand], types: Sequence[Type], *settings: Any) -> Any:
        results = tuple(map(Variable, types))
        self.draft.add(Equation(primitive, tuple(inputs), results, settings))
        return tuple([Symbol(self, x) for x in results])

    def as_symbol(self, x: Operand) -> Symbol:
        return Symbol(self, x) if isinstance(x, Variable) else self._emit("asarray", (x,))

    # New arrays

    def asarray(self, array: Array) -> Symbol:
        return self.as_symbol(self._operand(array))

    def astype(self, x: Array, dtype: DType) -> Symbol:
        return self.as_symbol(self._operand(x, dtype))

    def full(self, shape: Shape, value: float, dtype: DType) -> Symbol:
        number = self._operand(value, dtype)
        return self._emit("broadcast_to", (number,), shape) if shape else self.as_symbol(number)

    def arange(self, count: int) -> Symbol:
        return self._emit("arange", (), count)

    # Elementwise

    def _ufunc(self, name: str, *operands: Array) -> Symbol:
        if name == "power" and isinstance(operands[1], Length):  # a known exponent is rounded in another way
            operands = operands[0], int(operands[1])
        dtypes = loop_dtypes(name, tuple(map(_kind, operands)))
        return self._emit(name, tuple(map(self._operand, operands, dtypes)))

    def _compare(self, name: str, a: Array, b: Array) -> Symbol:
        """NumPy compares integers exactly, even where no dtype holds both, as in uint8 against -1."""
        for x, other, order in ((a, b, 1), (b, a, -1)):
            kind, other_kind = _kind(x), _kind(other)
            if not isinstance(other_kind, np.dtype) or other_kind.kind not in "iu":
                continue
            if kind is int and not np.iinfo(other_kind).min <= x <= np.iinfo(other_kind).max:
                return self.full(other.shape, getattr(np, name)(*(1 if x > 0 else -1, 0)[::order]), BOOL)
            if other_kind == UINT64 and isinstance(kind, np.dtype) and kind.kind == "i":
                unsigned = self._ufunc(name, *(self.astype(x, UINT64), other)[::order])
                return self.where(x < 0, getattr(np, name)(*(-1, 0)[::order]), unsigned)
        return self._ufunc(name, a, b)

    def _logical(self, name: str, *operands: Array) -> Symbol:
        return self._emit(LOGICAL[name], tuple([self._operand(x, BOOL) for x in operands]))

    def where(self, condition: Array, a: Array, b: Array) -> Symbol:
        dtype = _common_dtype(_kind(a), _kind(b))
        return self._emit("where", (self._operand(condition, BOOL), self._operand(a, dtype), self._operand(b, dtype)))

    def complex(self, real: Array, imag: Array) -> Symbol:
        return self._emit("complex", (self._operand(real), self._operand(imag)))

    def matmul(self, a: Array, b: Array) -> Symbol:
        return self._ufunc("matmul", a, b)

    def _of_one_array(self, name: str, x: Array, *settings: Any) -> Symbol:
        return self._emit(name, (self._operand(x),), *settings)

    # Rearranging, reading and writing

    def _rearrange(self, name: str, x: Array, setting: Shape, changes_nothing: bool) -> Symbol:
        return self.asarray(x) if changes_nothing else self._of_one_array(name, x, setting)

    def reshape(self, x: Symbol, shape: Shape) -> Symbol:
        return self._rearrange("reshape", x, shape, same_shape(shape, x.shape))

    def broadcast_to(self, x: Symbol, shape: Shape) -> Symbol:
        return self._rearrange("broadcast_to", x, shape, same_shape(shape, getattr(x, "shape", ())))

    def transpose(self, x: Symbol, axes: Shape) -> Symbol:
        return self._rearrange("transpose", x, axes, axes == tuple(range(x.ndim)))

    def windows(self, x: Symbol, windows: Sequence[Window]) -> Symbol:
        return self._of_one_array("windows", x, tuple(windows))

    def add_windows(self, values: Symbol, shape: Shape, windows: Sequence[Window]) -> Symbol:
        return self._of_one_array("add_windows", values, shape, tuple(windows))

    def concatenate(self, parts: Sequence[Symbol], axis: int) -> Symbol:
        inputs = [self._operand(x) for x in parts]
        types = infer("concatenate", tuple([x.type for x in inputs]), (axis,))  # too long a key to be kept
        return self._emit_several("concatenate", inputs, types, axis)[0]

    def _indexed(self, name: str, inputs: tuple[Operand, ...], index: tuple[Any, ...]) -> Symbol:
        items, arrays = normalise(inputs[0].type.shape, index)
        return self._emit(name, (*inputs, *map(self._operand, arrays)), items)

    def getitem(self, x: Symbol, index: tuple[Any, ...]) -> Symbol:
        return self._indexed("getitem", (self._operand(x),), index)

    def setitem(self, x: Symbol, value: Array, index: tuple[Any, ...], reuse: bool = False) -> Symbol:
        return self._indexed("setitem", (self._operand(x), self._operand(value, x.dtype)), index)

    def add_at(self, x: Symbol, value: Array, index: tuple[Any, ...], reuse: bool = False) -> Symbol:
        return self._indexed("add_at", (self._operand(x), self._operand(value, x.dtype)), index)

    # Longer computations

    def horner(self, terms: Symbol, factors: Symbol, axis: int) -> Symbol:
        if self.device != "cpu" or terms.size < LONG_HORNER:
            return trace_op(self, "horner", Namespace.horner, (terms, factors, axis))
        return self._emit("horner", (self._operand(terms), self._operand(factors)), axis)

    def searchsorted(self, table: Symbol, values: Symbol, side: str) -> Symbol:
        return trace_op(self, "searchsorted", Namespace.searchsorted, (table, values, side))

    def linalg(self, name: str, *matrices: Symbol) -> tuple[Symbol, ...]:
        inputs = [self._operand(x) for x in matrices]
        return self._emit_several("linalg", inputs, _infer_once("linalg", tuple(x.type for x in inputs), (name,)), name)

    def routine(self, routine: Routine, operands: Sequence[Array], *settings: Any) -> tuple[Symbol, ...]:
        if routine.on_symbols and (results := routine.on_symbols(self, *map(self.asarray, operands), *settings)):
            return results
        inputs = [self._operand(x) for x in operands]
        types = infer("routine", tuple([x.type for x in inputs]), (routine, *settings))
        return self._emit_several("routine", inputs, types, routine, *settings)

    def fail_if(self, failed: Array, complain: Callable[..., Any], *operands: Symbol) -> None:
        """Stops the program if `failed` holds, by calling `complain` on the operands' values. That must raise."""
        self._emit_several("fail_if", [self._operand(x) for x in (failed, *operands)], [Type((), BOOL)], complain)

    def host_call(
        self, function: Callable[..., Array], operands: Sequence[Array], shape: Shape, dtype: DType
    ) -> Symbol:
        """For an op with no native form: the program calls `function` on NumPy arrays."""
        result = Type(shape, dtype)
        return self._emit_several("host_call", [self._operand(x) for x in operands], [result], function, result)[0]

    def host_call_if(
        self, condition: Symbol, function: Callable[..., Array], operands: Sequence[Array], usual: Symbol
    ) -> Symbol:
        """`usual`, but in the rare case that the condition holds, the program asks Python for an array like it."""
        draft, start = self.draft, len(self.draft.equations)
        rare = self.host_call(function, operands, usual.shape, usual.dtype)
        sides = tuple([draft.enclose(start, (), [draft.variable(x)]) for x in (rare, usual)])
        result = Variable(usual.variable.type)
        draft.add(Equation(BRANCH, (draft.variable(condition),), (result,), (), sides))
        return Symbol(self, result)

    def foreign(self, function: Foreign, operands: Sequence[Array], types: ResultTypes) -> tuple[Array, ...]:
        if types is None:
            types = _tried(function, operands)
            function = _as_when_tried(function, types)
        inputs, results = [self._operand(x) for x in operands], [Type(*x) for x in types]
        call = functools.wraps(function)(lambda *arrays: NUMPY.foreign(function, arrays, types))
        return self._emit_several("host_call", inputs, results, call, *results)


def _add_primitives(method: Callable[..., Symbol], *names: str) -> None:
    """Gives the tracer a method of each name, which passes its name to `method`."""

    def named(name: str) -> Callable[..., Symbol]:
        return lambda self, *arguments: method(self, name, *arguments)

    for name in names:
        setattr(Tracer, name, named(name))


_add_primitives(Tracer._ufunc, *UFUNCS)
_add_primitives(Tracer._compare, *COMPARISONS)
_add_primitives(Tracer._logical, *LOGICAL)
_add_primitives(Tracer._of_one_array, *REDUCTIONS, "argmax", "argmin", "argsort", "cumsum", "cumprod")
_add_primitives(Tracer._of_one_array, "special", "check_range", "later", "expect_no_nan", *OF_COMPLEX)


def trace(kernel: Callable[..., Any], *arguments: Any) -> tuple[Graph, bool]:
    """The graph of `kernel(xp, *arguments)`, and whether it returns a tuple. Each `Type` becomes an input."""
    xp = Tracer()
    try:
        result = kernel(xp, *[xp.input(*x) if isinstance(x, Type) else x for x in arguments])
        results = result if type(result) is tuple else (result,)
        if any(type(x) is not Symbol for x in results):
            raise TraceError("a kernel must return arrays that it has computed")
        return xp.draft.finish([xp.draft.variable(x) for x in results]), results is result
    finally:
        xp.draft.close()


def _kind(x: Any) -> Any:
    """A dtype, or the type of a Python number, which yields to the other operand's dtype."""
    kind = type(x)
    if kind is Symbol:
        return x.dtype
    if issubclass(kind, Length):
        return int
    if kind in (int, float, complex):
        return kind
    return BOOL if kind is bool else float if isinstance(x, LateNumber) else x.dtype


@functools.cache
def _common_dtype(*kinds: Any) -> DType:
    return np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))


@np.errstate(over="ignore")
def _as_array(x: Any, dtype: DType | None) -> np.ndarray:
    return np.asarray(NUMPY.asarray(x) if type(x) in DEVICE_ARRAYS else x, dtype)


def _tried(function: Foreign, operands: Sequence[Symbol]) -> list[Type]:
    try:
        with np.errstate(all="ignore"):
            return [Type(x.shape, x.dtype) for x in NUMPY.foreign(function, list(map(_harmless, operands)), None)]
    except Exception as error:
        raise TraceError(
            f"a primitive is tried on made-up arrays, to learn the shape of its result, and raised {error!r}; "
            "declare that with tg.primitive(..., shape=...)"
        ) from error


def _as_when_tried(function: Foreign, types: Sequence[tuple[Shape, DType]]) -> Foreign:
    @functools.wraps(function)
    def checked(*arrays: np.ndarray) -> tuple[Array, ...]:
        results = function(*arrays)
        fits = [x.shape == shape and np.can_cast(x.dtype, dtype) for x, (shape, dtype) in zip(results, types)]
        if len(results) != len(types) or not all(fits):
            found = ", ".join(str(Type(x.shape, x.dtype)) for x in results)
            raise ValueError(
                f"{function.__name__}: it returned {found}, but on made-up arrays {', '.join(map(str, types))}; under "
                "jit a result keeps its shape and dtype, which you can declare with tg.primitive(..., shape=...)"
            )
        return results

    return checked


def _harmless(x: Symbol) -> Array:
    """Values that most functions accept: valid indices, or probabilities that make positive definite matrices."""
    values = np.full(x.shape, 0.25) + (np.eye(x.shape[-2], x.shape[-1]) / 2 if x.ndim > 1 else 0)
    return np.asarray(values if x.dtype.kind == "f" else 0 * values, x.dtype)[()]
