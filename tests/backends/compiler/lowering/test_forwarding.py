"""Reads of an array that was just written."""

from programs import MATRIX, VECTOR, nodes_of, ops


def test_a_read_takes_the_value_that_was_written_or_was_there_before():
    def function(xp, x, row):
        for i in (1, 2, 3):
            x = xp.setitem(x, row * (i + 1), (i,))
        return xp.getitem(xp.add_at(x, row, (1,)), (1,)) - xp.getitem(x, (0,))

    assert ops(nodes_of(function, MATRIX, VECTOR)) == ["multiply", "add", "subtract"]
