"""The checker finds planted faults, and none in the graph of any op or of its gradient."""

import pytest
from op_table import ROWS
from op_table.core_rows import tensors

import tapegrad as tg
from tapegrad.autograd.jit import launcher
from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, real_dtype
from tapegrad.backends.compiler.ir.checker import MalformedGraphError, check
from tapegrad.backends.compiler.ir.graph import Equation, Graph, Type, Variable
from tapegrad.backends.compiler.lowering.lower import lower

SINGLE = Type((8,), FLOAT32)
X, Y, Z, INNER = (Variable(SINGLE) for _ in range(4))
DOUBLE, SHORT = Variable(Type((8,), FLOAT64)), Variable(Type((3,), FLOAT32))


def exp(x, result):
    return Equation("exp", (x,), (result,))


def composite(x, result, region):
    return Equation("composite", (x,), (result,), ("op", ()), (region,))


FAULTS = {
    "read too early": (Graph([X], [exp(Y, Z), exp(X, Y)], [Z]), "equation 0 .* not in scope"),
    "unknown result": (Graph([X], [], [Y]), "the end of the program .* not in scope"),
    "defined twice": (Graph([X], [exp(X, Y), exp(X, Y)], [Y]), "has a value already"),
    "unknown primitive": (Graph([X], [Equation("cube", (X,), (Y,))], [Y]), "not a primitive"),
    "wrong type": (Graph([X], [exp(X, DOUBLE)], [DOUBLE]), r"gives float32\[8\], not float64\[8\]"),
    "too many results": (Graph([X], [Equation("exp", (X,), (Y, Z))], [Y]), "gives float32"),
    "no cast": (Graph([X, DOUBLE], [Equation("add", (X, DOUBLE), (Y,))], [Y]), "add takes float64 and float64"),
    "shapes": (Graph([X, SHORT], [Equation("add", (X, SHORT), (Y,))], [Y]), "do not fit"),
    "escape": (Graph([X], [composite(X, Y, Graph([INNER], [exp(INNER, Z)], [Z]))], [Z]), "not in scope"),
    "unlisted capture": (Graph([X], [composite(X, Y, Graph([INNER], [], [X]))], [Y]), "of a region .* not in scope"),
    "late capture": (Graph([X], [composite(X, Y, Graph([INNER], [], [Z], [Z])), exp(X, Z)], [Y]), "not in scope"),
    "shadow": (Graph([X], [composite(X, Y, Graph([X], [], [X]))], [Y]), "has a value already"),
    "other kernel": (Graph([X], [composite(X, SHORT, Graph([DOUBLE], [], [DOUBLE]))], [X]), "takes other types"),
    "open program": (Graph([], [], [X], [X]), "nothing is around it"),
    "misfit write": (Graph([X, SHORT], [], [X], (), [1]), "over an input that is"),
    "two writes": (Graph([X, Y], [], [X, Y], (), [0, 0]), "two results over one input"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault):
    graph, message = FAULTS[fault]
    with pytest.raises(MalformedGraphError, match=message):
        check(graph)


class Traced(BaseException):
    """Carries a graph out of `jit`, before time is spent on compiling it."""


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_an_op_and_its_gradient_are_well_formed_and_lower_to_the_same_types(row, monkeypatch):
    def stop(graph, device):
        raise Traced(graph)

    def with_gradients():
        out = row.function(*arguments)
        if out.requires_grad:
            out.sum().real.backward()
        return out

    monkeypatch.setattr(launcher, "lower", stop)
    arguments = tensors(row.samples[0], requires_grad=True)
    with pytest.raises(Traced) as caught:
        tg.jit(with_gradients)()
    (graph,) = caught.value.args
    check(graph)
    assert [(view.shape, view.dtype) for view, _ in lower(graph).outputs] == [
        ((*shape, 2), real_dtype(dtype)) if dtype.kind == "c" else (shape, dtype)
        for shape, dtype in (x.type for x in graph.results)
    ]
    assert str(graph).startswith("program(")
