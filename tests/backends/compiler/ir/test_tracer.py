"""The equations that primitives make, their types, and the errors of those that do not fit."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import MATRIX, VECTOR, graph_of, run_on_cpu

from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64
from tapegrad.backends.compiler.ir import limits
from tapegrad.backends.compiler.ir.inference import TYPE_RULES
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.backends.compiler.ir.tracer import Tracer
from tapegrad.backends.compiler.lowering import complex_pairs
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.lowering.primitive_rules import LOWERING_RULES


def primitives(graph):
    return [equation.primitive for equation in graph.equations]


def test_every_primitive_has_a_type_rule_and_a_lowering_rule():
    assert TYPE_RULES.keys() - LOWERING_RULES.keys() <= complex_pairs.ELEMENTWISE.keys()  # These go before lowering.
    assert LOWERING_RULES.keys() <= TYPE_RULES.keys()


def test_tracing_neither_expands_nor_simplifies():
    def function(xp, x):
        return xp.argmax(xp.special(x**6 % 3 * 1, "digamma"), 0)

    assert primitives(graph_of(function, MATRIX)) == ["power", "remainder", "multiply", "special", "argmax"]


def test_an_array_is_promoted_by_an_equation_and_a_number_yields():
    graph = graph_of(lambda xp, x, n: x * 0.5 + n, VECTOR, np.zeros(8, "int64"))
    assert primitives(graph) == ["multiply", "astype", "astype", "add"]
    assert [x.type.dtype for x in graph.equations[0].inputs] == [FLOAT32, FLOAT32]
    assert graph.results[0].type == ((8,), FLOAT64)


def test_a_constant_has_the_values_that_its_array_had_when_it_was_used():
    def function(xp, x):
        table = np.ones(8, "float32")
        before = x + table
        table *= 5
        return before + table

    assert run_on_cpu(graph_of(function, VECTOR), VECTOR)[0].tolist() == [6] * 8


ITEMS = [None, ..., 0, -1, 2, slice(None), slice(5, 1), slice(None, None, -2), np.array([1, 0]), np.zeros((3, 1), "u1")]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(ITEMS), max_size=5).filter(lambda items: sum(x is ... for x in items) < 2).map(tuple))
def test_an_index_gives_numpys_shape_or_numpys_kind_of_error(index):
    x = np.zeros((2, 4, 5))
    try:
        wanted = x[index].shape
    except IndexError:
        with pytest.raises(IndexError):
            graph_of(lambda xp, x: xp.getitem(x, index), x)
    else:
        graph = graph_of(lambda xp, x: xp.getitem(x, index), x)
        assert graph.results[0].type.shape == lower(graph).outputs[0].view.shape == wanted


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda xp, x: x + np.zeros(3), ValueError, "cannot be broadcast"),
        (lambda xp, x: xp.matmul(x, x), ValueError, "not aligned"),
        (lambda xp, x: xp.reshape(x, (7,)), ValueError, "cannot reshape"),
        (lambda xp, x: xp.broadcast_to(x, (8,)), ValueError, "cannot be broadcast"),
        (lambda xp, x: xp.setitem(x, x, (0,)), ValueError, "cannot be broadcast"),
        (lambda xp, x: xp.concatenate([x, xp.transpose(x, (1, 0))], 0), ValueError, "differ outside"),
        (lambda xp, x: xp.max(xp.getitem(x, (slice(0),)), (0,), False), ValueError, "zero-size"),
        (lambda xp, x: xp.windows(x, [(0, 7, 1, 1)]), ValueError, "does not fit"),
        (lambda xp, x: xp.getitem(x, (0, 8)), IndexError, "index 8 is out of bounds for axis 1 with size 8"),
        (lambda xp, x: xp.getitem(x, (np.zeros(2, int), np.zeros(3, int))), IndexError, "do not broadcast"),
        (lambda xp, x: ~x, TypeError, "invert"),
    ],
)
def test_operands_that_do_not_fit_raise_at_once(function, error, message):
    xp = Tracer()
    with pytest.raises(error, match=message):
        function(xp, xp.input(MATRIX.shape, FLOAT32))


def test_a_symbol_cannot_be_used_in_another_trace_or_after_its_own():
    xp = Tracer()
    x = xp.input((), FLOAT32)
    with pytest.raises(TraceError, match="no values outside"):
        Tracer().exp(x)
    xp.draft.close()
    with pytest.raises(TraceError, match="no values outside"):
        xp.exp(x)


def test_a_trace_past_the_limit_is_refused(monkeypatch):
    def function(xp, x):
        for _ in range(1000):
            x = xp.transpose(x, (1, 0))

    monkeypatch.setattr(limits, "MOST_NODES", 100)
    with pytest.raises(TraceError, match="more than 100 operations"):
        graph_of(function, MATRIX)
