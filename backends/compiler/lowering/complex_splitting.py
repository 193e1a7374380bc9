"""Gives each complex variable of a graph two real ones, for its real and imaginary parts.

Inside the program the parts are separate arrays, so they fuse and fill vectors as any others do. At its edges, and for
a call of a library, they lie side by side as in NumPy: along a last axis of length 2.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tapegrad.backends.arrays.dtypes import BOOL, Array, complex_dtype, is_complex, real_dtype
from tapegrad.backends.compiler.ir.graph import BRANCH, LOOP, Constant, Equation, Graph, Operand, Type, Variable
from tapegrad.backends.compiler.ir.symbols import Symbol
from tapegrad.backends.compiler.ir.tracer import Tracer
from tapegrad.backends.compiler.lowering import complex_pairs as pairs
from tapegrad.backends.compiler.lowering.complex_matrices import through_real_matrices
from tapegrad.backends.compiler.lowering.complex_pairs import Pair
from tapegrad.backends.compiler.lowering.primitive_rules import NumPyCall
from tapegrad.backends.compiler.simplify.editing import alias, region
from tapegrad.backends.compiler.simplify.inlining import inline_composites

_LINEAR = {"reshape", "transpose", "broadcast_to", "windows", "add_windows", "concatenate", "getitem", "setitem"}
_LINEAR |= {"add_at", "sum", "cumsum", "later", "expect_no_nan"}
"""The primitives that do the same to each part."""


def split_complex(graph: Graph) -> Graph:
    """The same program in real arrays. The given graph is left as it was."""
    graph, splitter = inline_composites(graph), _Splitter()
    inputs = [Variable(_side_by_side(x.type)) if is_complex(x.type) else x for x in graph.inputs]
    for old, new in zip(graph.inputs, inputs):
        if old is not new:
            splitter.take_apart(old, Symbol(splitter.xp, new))
    splitter.split(graph.equations)
    results = [splitter.joined(x) for x in graph.results]
    return Graph(inputs, splitter.xp.draft.equations, results, (), graph.replaces)


def _part_type(type: Type) -> Type:
    return Type(type.shape, real_dtype(type.dtype))


def _side_by_side(type: Type) -> Type:
    return Type((*type.shape, 2), real_dtype(type.dtype)) if is_complex(type) else type


class _Splitter:
    """Writes equations in real and imaginary parts, into a tracer's draft. Real variables stay as they are."""

    def __init__(self) -> None:
        self.xp = Tracer()
        self._parts: dict[Operand, tuple[Operand, Operand]] = {}
        self._wholes: dict[tuple[Operand, Operand], Variable] = {}  # the parts that came from one array, and that
        self._numbers: dict[Operand, complex] = {}  # the variables that are known to be one number throughout
        self._from_real: set[Operand] = set()

    # Reading and defining variables

    def parts(self, x: Operand) -> tuple[Operand, ...]:
        if not is_complex(x.type):
            return (x,)
        if isinstance(x, Constant) and x not in self._parts:
            values = np.frombuffer(x.data, x.type.dtype).reshape(x.type.shape)
            self._parts[x] = self.xp.draft.constant(values.real), self.xp.draft.constant(values.imag)
            if values.size == 1:
                self._numbers[x] = values.item()
            if not values.imag.any():
                self._from_real.add(x)
        return self._parts[x]

    def _flat(self, operands: Sequence[Operand]) -> tuple[Operand, ...]:
        return tuple([part for x in operands for part in self.parts(x)])

    def _new(self, variables: Sequence[Variable]) -> list[Variable]:
        """The variables to define in place of these."""
        made: list[Variable] = []
        for x in variables:
            if is_complex(x.type):
                self._parts[x] = parts = Variable(_part_type(x.type)), Variable(_part_type(x.type))
            made += parts if is_complex(x.type) else [x]
        return made

    def _read(self, x: Operand) -> Pair | Symbol:
        symbols = [self.xp.as_symbol(part) for part in self.parts(x)]
        return Pair(*symbols) if is_complex(x.type) else symbols[0]

    def _define(self, x: Variable, value: Pair | Array) -> None:
        if isinstance(value, Pair):
            re, im = (self.xp.broadcast_to(part, x.type.shape).variable for part in value)
            self._parts[x] = re, im
        else:
            self.xp.draft.add(alias(x, self.xp.broadcast_to(value, x.type.shape).variable))

    def take_apart(self, x: Variable, whole: Symbol) -> None:
        self._define(x, Pair(self.xp.getitem(whole, (..., 0)), self.xp.getitem(whole, (..., 1))))
        self._wholes[self._parts[x]] = whole.variable

    def joined(self, x: Operand) -> Operand:
        """With its parts side by side, if it is complex."""
        if not is_complex(x.type):
            return x
        if isinstance(x, Constant):
            return Constant(_side_by_side(x.type), x.data)
        columns = [self.xp.reshape(self.xp.as_symbol(part), (*x.type.shape, 1)) for part in self.parts(x)]
        return self._wholes.get(self._parts[x]) or self.xp.concatenate(columns, len(x.type.shape)).variable

    # Equations

    def split(self, equations: Sequence[Equation]) -> None:
        for equation in equations:
            primitive, inputs, results, _, regions = equation
            if regions:
                self._control(equation)
            elif not any(is_complex(x.type) for x in (*inputs, *results)):
                self.xp.draft.add(equation)
            elif primitive in _LINEAR:
                self._linear(equation)
            elif (value := self._computed(equation)) is not None:
                self._define(results[0], value)
            else:
                self._by_numpy(equation)

    def _control(self, equation: Equation) -> None:
        primitive, inputs, results, settings, regions = equation
        assert primitive in (LOOP, BRANCH)
        if primitive == LOOP:
            (looping,) = settings
            carries = self._flat(inputs[looping.first_carry :][: looping.carries])
            settings = (looping._replace(carries=len(carries)),)
        regions = tuple(map(self._region, regions))
        self.xp.draft.add(Equation(primitive, self._flat(inputs), tuple(self._new(results)), settings, regions))

    def _region(self, graph: Graph) -> Graph:
        draft = self.xp.draft
        around, draft.equations, inputs = draft.equations, [], self._new(graph.inputs)
        self.split(graph.equations)
        equations, draft.equations = draft.equations, around
        return region(inputs, equations, self._flat(graph.results))

    def _linear(self, equation: Equation) -> None:
        primitive, inputs, (result,), settings, _ = equation
        if primitive == "concatenate":  # the one primitive whose operands may differ in dtype
            values = [self._converted(x, result.type.dtype) for x in inputs]
            return self._define(result, Pair(*[self.xp.concatenate(parts, *settings) for parts in zip(*values)]))
        for place, part in enumerate(self._new([result])):
            operands = tuple([self.parts(x)[place if is_complex(x.type) else 0] for x in inputs])
            self.xp.draft.add(Equation(primitive, operands, (part,), settings))
        if primitive in ("reshape", "transpose", "broadcast_to", "getitem") and inputs[0] in self._from_real:
            self._from_real.add(result)
        return None

    def _converted(self, x: Operand, dtype: np.dtype[Any]) -> Pair:
        xp, value, dtype = self.xp, self._read(x), real_dtype(dtype)
        if isinstance(value, Pair):
            return Pair(*[xp.astype(part, dtype) for part in value])
        return Pair(xp.astype(value, dtype), xp.full(value.shape, 0, dtype))

    def _computed(self, equation: Equation) -> Pair | Array | None:
        """The result in real arithmetic, or None if there is no formula for it."""
        xp, (primitive, inputs, results, _, _) = self.xp, equation
        values: list[Any] = list(map(self._read, inputs))
        if primitive == "astype" and is_complex(results[0].type):
            if not is_complex(inputs[0].type):
                self._from_real.add(results[0])
            return self._converted(inputs[0], results[0].type.dtype)
        if primitive == "astype":
            assert results[0].type.dtype == BOOL, "a kernel must take the real part before it casts to a real dtype"
            return (values[0].re != 0) | (values[0].im != 0)
        if primitive == "matmul":
            return self._product(*values, *[x in self._from_real for x in inputs])
        if primitive in ("linalg", "routine"):
            return through_real_matrices(xp, equation, values)
        if primitive == "divide" and inputs[1] in self._from_real:
            return pairs.divide_by_real(xp, values[0], values[1].re)
        if primitive == "power" and pairs.is_multiplied(exponent := self._numbers.get(inputs[1], 1j)):
            return pairs.whole_power(xp, values[0], int(exponent.real))
        return pairs.ELEMENTWISE[primitive](xp, *values) if primitive in pairs.ELEMENTWISE else None

    def _product(self, a: Pair, b: Pair, a_is_real: bool, b_is_real: bool) -> Pair:
        if a_is_real or b_is_real:
            return Pair(a.re @ b.re, a.re @ b.im if a_is_real else a.im @ b.re)
        return Pair(a.re @ b.re - a.im @ b.im, a.re @ b.im + a.im @ b.re)

    def _by_numpy(self, equation: Equation) -> None:
        primitive, inputs, results, settings, _ = equation
        function = settings[0] if primitive in ("host_call", "fail_if") else NumPyCall(primitive, settings)
        taken = inputs[1:] if primitive == "fail_if" else inputs
        call = _OnComplex(function, tuple([is_complex(x.type) for x in taken]))
        operands = tuple(map(self.joined, inputs))
        made = [Variable(_side_by_side(x.type)) if is_complex(x.type) else x for x in results]
        if primitive == "fail_if":
            return self.xp.draft.add(Equation(primitive, operands, made, (call,)))
        self.xp.draft.add(Equation("host_call", operands, tuple(made), (call, *[x.type for x in made])))
        for old, new in zip(results, made):
            if old is not new:
                self.take_apart(old, Symbol(self.xp, new))
        return None


@dataclass(frozen=True)
class _OnComplex:
    """A function of arrays, for a program that has the parts of the complex ones side by side."""

    func: Callable[..., Any]
    are_complex: tuple[bool, ...]

    @property
    def takes_gpu_arrays(self) -> bool:
        return getattr(self.func, "takes_gpu_arrays", False)

    def __call__(self, *arrays: Array) -> tuple[Array, ...]:
        results = self.func(*[_as_complex(x) if wanted else x for x, wanted in zip(arrays, self.are_complex)])
        results = results if isinstance(results, (tuple, list)) else [results]
        return tuple([x[..., None].view(real_dtype(x.dtype)) if is_complex(x) else x for x in results])


def _as_complex(x: Array) -> Array:
    x = x if x.strides[-1] == x.dtype.itemsize else x.copy(order="C")
    return x.view(complex_dtype(x.dtype))[..., 0]
