"""Builds loops and branches of primitives, with no tape, and runs any graph on NumPy to say what it means."""

import itertools

import numpy as np

from tapegrad.backends.arrays.dtypes import INT64
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.graph import (
    BRANCH,
    COMPOSITE,
    INPUT,
    LOOP,
    Constant,
    Count,
    Equation,
    Looping,
    Type,
    Variable,
)
from tapegrad.backends.compiler.ir.inference import infer
from tapegrad.backends.compiler.ir.symbols import Symbol


def _region(xp, function, types):
    start, inputs = len(xp.draft.equations), [Variable(x) for x in types]
    results = [xp.asarray(x).variable for x in function(*[Symbol(xp, x) for x in inputs])]
    return xp.draft.enclose(start, inputs, results)


def _emit(xp, primitive, inputs, settings, regions):
    results = tuple(map(Variable, infer(primitive, tuple(x.type for x in inputs), settings, regions)))
    xp.draft.add(Equation(primitive, tuple(inputs), results, settings, regions))
    return [Symbol(xp, x) for x in results]


def loop(xp, body, carries, scanned=(), *, count, reverse=False):
    """`body(position, *carries, *rows)` gives the next carries and new rows. `count` is an int, a symbol or WHILE."""
    inputs = [xp.asarray(x).variable for x in (*carries, *scanned)]
    types = [Type(x.type.shape[i >= len(carries) :], x.type.dtype) for i, x in enumerate(inputs)]
    if type(count) is Symbol:
        inputs, count = [count.variable, *inputs], Count.GIVEN
    region = _region(xp, body, [Type((), INT64), *types])
    return _emit(xp, LOOP, inputs, (Looping(len(carries), count, reverse),), (region,))


def branch(xp, condition, if_true, if_false):
    """Each side is a function of nothing, which gives a list."""
    return _emit(xp, BRANCH, [condition.variable], (), (_region(xp, if_true, []), _region(xp, if_false, [])))


@np.errstate(all="ignore")
def interpret(graph, *inputs, outer=None):
    """The results of a graph, one equation at a time."""
    values = {x: outer[x] for x in graph.captures} | dict(zip(graph.inputs, inputs, strict=True))

    def read(x):
        return np.frombuffer(x.data, x.type.dtype).reshape(x.type.shape) if isinstance(x, Constant) else values[x]

    for equation in graph.equations:
        results = _evaluate(equation, [read(x) for x in equation.inputs], values)
        results = results if isinstance(results, (tuple, list)) else [results]
        values.update(zip(equation.results, map(np.asarray, results), strict=True))
    return [read(x) for x in graph.results]


def _evaluate(equation, operands, values):
    primitive, _, _, settings, regions = equation
    if primitive == COMPOSITE:
        return interpret(regions[0], *operands, outer=values)
    if primitive == BRANCH:
        return interpret(regions[0 if operands[0] else 1], outer=values)
    if primitive == LOOP:
        return _run_loop(settings[0], regions[0], operands, values)
    if primitive in ("getitem", "setitem", "add_at"):
        count = 1 if primitive == "getitem" else 2
        arrays = iter(operands[count:])
        index = tuple(next(arrays) if x is INPUT else _as_slice(x) if type(x) is range else x for x in settings[0])
        if primitive == "add_at":
            operands[1] = np.broadcast_to(operands[1], operands[0][index].shape)
        return getattr(NUMPY, primitive)(*operands[:count], index)
    if primitive == "concatenate":
        return NUMPY.concatenate(operands, *settings)
    if primitive == "linalg":
        return NUMPY.linalg(*settings, *operands)
    if primitive == "host_call":
        return settings[0](*operands)
    return getattr(NUMPY, primitive)(*operands, *settings)


def _as_slice(places):
    return slice(places.start, None if places.stop < 0 else places.stop, places.step)


def _run_loop(looping, body, operands, values):
    start, count = looping.first_carry, looping.carries
    carries, scanned, rows = operands[start : start + count], operands[start + count :], {}
    if looping.count is Count.WHILE:
        positions = itertools.takewhile(lambda _: carries[0], itertools.count())
    else:
        positions = range(int(operands[0]) if start else looping.count)[:: -1 if looping.reverse else 1]
    for position in positions:
        results = interpret(body, np.int64(position), *carries, *[x[position] for x in scanned], outer=values)
        carries, rows[position] = results[:count], results[count:]
    stacks = [
        np.array([rows[position][i] for position in sorted(rows)], x.type.dtype).reshape(len(rows), *x.type.shape)
        for i, x in enumerate(body.results[count:])
    ]
    return [*carries, *stacks]
