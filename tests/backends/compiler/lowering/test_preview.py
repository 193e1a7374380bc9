"""What is known of a trace before it ends."""

import numpy as np
import pytest
from programs import named, run_on_cpu

from tapegrad.backends.arrays.dtypes import FLOAT32, FLOAT64, INT64
from tapegrad.backends.compiler.ir import limits
from tapegrad.backends.compiler.ir.checker import check
from tapegrad.backends.compiler.ir.symbols import TraceError
from tapegrad.backends.compiler.ir.tracer import Tracer
from tapegrad.backends.compiler.lowering.preview import Preview
from tapegrad.backends.compiler.lowering.primitive_rules import LOWERING_RULES


@pytest.fixture
def xp():
    return Tracer(Preview())


def test_what_follows_from_constants_is_known_through_regions(xp):
    op = named("op", lambda xp, x: xp.sum(x * x, (0,), False))
    assert xp.known_value(xp.run(op, xp.asarray(np.arange(4)))) == 14
    assert xp.known_value(xp.run(op, xp.asarray(np.ones(4, int))) + 1) == 5
    assert not xp.draft.has_refused


def test_what_lowering_can_do_without_an_input_is_known(xp):
    x = xp.input((8,), FLOAT32)
    assert not xp.known_value((x > 0) & False).any()
    assert xp.known_value(xp.getitem(xp.setitem(x, 3, (2,)), (2,)) + 1) == 4


def test_what_depends_on_an_input_is_not_known(xp):
    assert xp.known_value(xp.input((), FLOAT32) * 0) is None and xp.draft.has_refused


def test_a_question_lowers_only_what_it_depends_on_and_each_part_once(xp, monkeypatch):
    lowered, rule = [], LOWERING_RULES["add"]
    monkeypatch.setitem(LOWERING_RULES, "add", lambda *args: lowered.append(1) or rule(*args))
    x, count = xp.input((), FLOAT32), xp.full((), 0, INT64)
    for i in range(1, 50):
        x, count = x + 1, count + 1
        assert xp.known_value(count) == i
    assert len(lowered) == 49


def test_a_long_chain_of_constants_needs_no_deep_stack(xp):
    count = xp.full((), 0, INT64)
    for _ in range(3000):
        count = count + 1
    assert xp.known_value(count) == 3000


def test_a_trace_is_refused_as_soon_as_it_has_too_many_nodes(monkeypatch):
    monkeypatch.setattr(limits, "MOST_NODES", 640)
    xp, op = Tracer(Preview()), named("op", lambda xp, x: xp.sin(xp.cos(x)))
    x = xp.input((), FLOAT32)
    with pytest.raises(TraceError, match="more than 640 operations"):
        for _ in range(330):
            x = xp.run(op, x)


def test_repeated_work_does_not_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MOST_NODES", 64)
    xp = Tracer(Preview())
    total = x = xp.input((), FLOAT64)
    for i in range(50):  # each is a new op, so the length is also reviewed in the middle of kernels
        total = xp.run(named(f"op{i}", lambda xp, total, x: total + xp.exp(xp.sin(x))), total, x)
    graph = xp.draft.finish([total.variable])
    check(graph)
    assert run_on_cpu(graph, 0.0)[0] == 50
