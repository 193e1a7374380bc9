"""Rough costs of equations, in cycles, for choosing between keeping a value and computing it again."""

from __future__ import annotations

import math

from tapegrad.backends.arrays.namespace import C_NAMES
from tapegrad.backends.compiler.ir.graph import BRANCH, COMPOSITE, INPUT, LOOP, Equation, Graph, Type

_VIEWS = {"asarray", "reshape", "transpose", "broadcast_to", "windows", "later", "expect_no_nan", "arange"}
_FUNCTIONS = {*C_NAMES, "exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "special", "fmod", "remainder"}
_PER_VECTOR = {**dict.fromkeys(_FUNCTIONS, 24.0), "divide": 5.0, "sqrt": 8.0, "argsort": 200.0}
_USUAL = 0.5
_VECTOR_BYTES = 32
_IN_PYTHON = 1e9
_UNKNOWN_PASSES = 10
_PER_EAGER_OP, _PER_COMPILED_OP, _PER_COMPILED_GRAPH = 6e3, 4e6, 2e7


def memory_cycles(array: Type) -> float:
    """To write an array to a long stack, and to read it back."""
    return 1 + array.size * array.dtype.itemsize / 4


def cycles(equation: Equation) -> float:
    primitive, inputs, results, settings, regions = equation
    if primitive in (COMPOSITE, BRANCH):
        return max(map(_of_region, regions))
    if primitive == LOOP:
        return _of_region(regions[0]) * (settings[0].count if isinstance(settings[0].count, int) else _UNKNOWN_PASSES)
    if primitive in _VIEWS or (primitive == "getitem" and INPUT not in settings[0]):
        return 0
    if primitive in ("host_call", "routine"):
        return _IN_PYTHON
    if primitive in ("matmul", "linalg"):
        products = results[0].type.size * inputs[0].type.shape[-1] if primitive == "matmul" else 0
        factoring = 0 if products else inputs[0].type.size * (inputs[0].type.shape[-1] + 20)
        return (
            _USUAL * (products + factoring) / (_VECTOR_BYTES / inputs[0].type.dtype.itemsize if products > 512 else 1)
        )
    touched = (
        inputs[1:2]
        if primitive in ("setitem", "add_at")
        else results
        if primitive == "getitem"
        else (*inputs, *results)
    )
    nbytes = max(x.type.size * x.type.dtype.itemsize for x in touched)
    return _PER_VECTOR.get(primitive, _USUAL) * math.ceil(nbytes / _VECTOR_BYTES)


def _of_region(region: Graph) -> float:
    return sum(map(cycles, region.equations))


def eager_cycles(graph: Graph) -> float:
    """For Python to do it all, one op at a time."""
    total = 0.0
    for equation in graph.equations:
        if equation.primitive in (LOOP, BRANCH):
            count = equation.settings[0].count if equation.primitive == LOOP else 1
            total += max(map(eager_cycles, equation.regions)) * (count if isinstance(count, int) else _UNKNOWN_PASSES)
        else:
            total += _PER_EAGER_OP + (0 if equation.primitive == "host_call" else cycles(equation))
    return total


def compiling_cycles(graph: Graph) -> float:
    inner = (region for x in graph.equations if x.primitive in (LOOP, BRANCH) for region in x.regions)
    return _PER_COMPILED_GRAPH + _PER_COMPILED_OP * len(graph.equations) + sum(map(compiling_cycles, inner))
