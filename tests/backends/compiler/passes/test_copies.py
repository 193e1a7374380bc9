"""Where arrays get buffers of their own."""

import pytest
from programs import MATRIX, VECTOR, kernels, nodes_of, ops

from tapegrad.backends.compiler.passes.copies import insert_copies


@pytest.mark.parametrize(("rows", "copy"), [(2, "loop[2, 8]"), (6, "loop[6, 8]")])
def test_only_what_is_read_after_a_write_is_saved_from_it(rows, copy):
    def function(xp, x):
        old = xp.setitem(x, 1, (0, 0))
        return xp.getitem(xp.setitem(old, 2, (1, 1)), (1,)) * xp.getitem(old, (slice(rows),))

    assert kernels(function, MATRIX) == ["loop[6, 8]", "loop[]", copy, "loop[]", f"{copy} multiply"]


def test_an_input_is_copied_once_before_a_run_of_writes():
    graph = nodes_of(lambda xp, x: xp.setitem(xp.setitem(x, 1, (0,)), 2, (1,)), VECTOR)
    assert ops(insert_copies(graph)) == ["copy", "set", "set"]
    assert ops(graph) == ["set", "set"]


def test_each_output_gets_a_whole_array_of_its_own():
    graph = nodes_of(lambda xp, x: (x, xp.exp(x), xp.exp(x), xp.transpose(xp.sin(x), (1, 0))), MATRIX)
    views = [output.view for output in insert_copies(graph).outputs]
    assert [view.node.op for view in views] == ["copy", "exp", "copy", "copy"]
    assert all(view.is_whole for view in views)
