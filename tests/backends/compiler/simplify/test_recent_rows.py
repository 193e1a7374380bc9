"""Loops that read the rows which they have just written."""

import random

import numpy as np
import pytest
from programs import graph_of, run_on_cpu
from regions import branch, loop
from tangles import after, agrees

from tapegrad.backends.compiler.ir.graph import LOOP
from tapegrad.backends.compiler.simplify.recent_rows import carry_recent_rows

pytestmark = pytest.mark.usefixtures("indexed_symbols")

TABLE = np.arange(24.0).reshape(8, 3)


def carried(body, table=TABLE, count=6, reverse=False):
    """The shapes of a loop's carries after the pass, which must leave its meaning as it was."""
    graph = graph_of(
        lambda xp, u: tuple(loop(xp, lambda i, u: body(xp, i, u), [u], count=count, reverse=reverse)), table
    )
    agrees(lambda: run_on_cpu(graph, table), graph, table)
    (equation,) = [x for x in after(carry_recent_rows, graph, table).equations if x.primitive == LOOP]
    return [x.type.shape for x in equation.results[: equation.settings[0].carries]]


def step(xp, i, u):
    return xp.setitem(u, 2 * xp.getitem(u, (i,)), (i + 1,))


def test_the_row_that_the_next_pass_reads_is_carried():
    assert carried(lambda xp, i, u: [step(xp, i, u)]) == [(8, 3), (1, 3)]


def test_a_recurrence_of_second_order_carries_two_columns():
    def body(xp, i, u):
        column = xp.getitem(u, (slice(None), i)) + xp.getitem(u, (slice(None), i + 1))
        return [xp.setitem(u, column, (slice(None), i + 2))]

    assert carried(body, TABLE.T.copy()) == [(3, 8), (3, 2)]


def test_a_gradient_carries_the_row_that_it_has_added_to():
    def body(xp, i, u):
        row = xp.getitem(u, (i + 1,))
        return [xp.add_at(xp.setitem(u, 0.0, (i + 1,)), 2 * row, (i,))]

    assert carried(body, reverse=True) == [(8, 3), (1, 3)]


LEFT_ALONE = {
    "no pass reads what another wrote": lambda xp, i, u: [xp.setitem(u, xp.getitem(u, (i + 1,)), (i,))],
    "an index counts from the end": lambda xp, i, u: [step(xp, i - 1, u)],
    "an index is out of range": lambda xp, i, u: [step(xp, i + 2, u)],
    "the indices go opposite ways": lambda xp, i, u: [xp.setitem(u, xp.getitem(u, (6 - i,)), (i + 1,))],
    "it moves two rows a pass": lambda xp, i, u: [step(xp, i + i - 5, u)],
    "the whole array is read": lambda xp, i, u: [step(xp, i, u), xp.sum(u, (0, 1), False)],
    "the whole array is stacked": lambda xp, i, u: [step(xp, i, u), u],
    "an older version is read": lambda xp, i, u: [step(xp, i, u), xp.getitem(u, (i + 1,))],
    "a branch writes": lambda xp, i, u: branch(xp, i > 2, lambda: [step(xp, i, u)], lambda: [u]),
}


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_other_loops_are_left_alone(reason):
    assert carried(LEFT_ALONE[reason]) == [(8, 3)]


def test_wide_rows_stay_in_memory():
    assert carried(lambda xp, i, u: [step(xp, i, u)], np.tile(TABLE, 6)) == [(8, 18)]


@pytest.mark.parametrize("seed", range(40))
def test_random_reads_and_writes_near_the_position_keep_their_meaning(seed):
    rng = random.Random(seed)
    count, axis, is_mirrored = rng.randint(1, 5), rng.randrange(2), rng.random() < 0.5
    kinds = rng.choices(["getitem", "setitem", "add_at"], k=rng.randint(2, 6))
    touches = [(kind, rng.randrange(4), rng.choice([slice(None), slice(1, 3), 2])) for kind in kinds]

    def body(xp, i, u):
        total = i * 1.0
        for kind, offset, part in touches:
            index = (4 + offset - i if is_mirrored else i + offset, part)[:: -1 if axis else 1]
            if kind == "getitem":
                row = xp.getitem(u, index)
                total = total + (row[0] - 2 * row[-1] if row.shape else row)
            else:
                u = getattr(xp, kind)(u, total + 1, index)
        return [u, total]

    table = TABLE.T.copy() if axis else TABLE
    assert carried(body, table, count, reverse=rng.random() < 0.5)[0] == table.shape
