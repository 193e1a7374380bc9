"""How a graph prints, and how its regions nest."""

import numpy as np
import pytest
from programs import MATRIX, graph_of, named
from regions import branch, interpret, loop

from tapegrad.backends.compiler.ir.checker import MalformedGraphError, check


def test_a_graph_prints_with_each_kernel_below_it_once():
    affine = named("affine", lambda xp, x, scale: x * scale + 1)

    def function(xp, x, rows):
        twice = xp.run(affine, xp.run(affine, x, 0.1), 0.1)
        picked = xp.getitem(twice, (rows, slice(None, None, -2)))
        return twice, xp.run(affine, picked, np.arange(4, dtype="float32")), *xp.linalg("qr", picked)

    assert str(graph_of(function, MATRIX, np.zeros(3, "int64"), replacing=[0])).splitlines() == [
        "program(%0: float32[6, 8], %1: int64[3]):",
        "    %2: float32[6, 8] = affine(%0, 0.1)",
        "    %3: float32[6, 8] = affine(%2, 0.1)",
        "    %4: float32[3, 4] = getitem(%3, (%1, 7::-2))",
        "    %5: float32[3, 4] = affine#2(%4, _)",
        "    %6: float32[3, 3], %7: float32[3, 4] = linalg(%4, 'qr')",
        "    %0 <- %3",
        "    return %5, %6, %7",
        "",
        "affine(%0: float32[6, 8]):",
        "    %1: float32[6, 8] = multiply(%0, 0.1)",
        "    %2: float32[6, 8] = add(%1, 1.0)",
        "    return %2",
        "",
        "affine#2(%0: float32[3, 4]):",
        "    %1: float32[3, 4] = multiply(%0, [0.0, 1.0, 2.0, 3.0])",
        "    %2: float32[3, 4] = add(%1, 1.0)",
        "    return %2",
    ]


def test_a_large_constant_prints_as_its_type_and_many_inputs_take_a_line_each():
    lines = str(graph_of(lambda xp, *inputs: inputs[0] + MATRIX, *[MATRIX] * 6)).splitlines()
    assert lines[:2] == ["program(", "    %0: float32[6, 8],"]
    assert lines[7:9] == ["):", "    %6: float32[6, 8] = add(%0, <float32[6, 8]>)"]


@pytest.fixture
def nested():
    """A loop around a branch, which reads a variable from outside both."""

    def function(xp, x, step):
        def body(position, y):
            return branch(xp, y < 10, lambda: [y + step], lambda: [y / step])

        return loop(xp, body, [x], count=4)[0]

    return graph_of(function, *np.zeros(2))


def test_nested_regions_print_in_place(nested):
    assert str(nested).splitlines() == [
        "program(%0: float64[], %1: float64[]):",
        "    %2: float64[] = loop(%0, count=4, carries=1)",
        "        region(%3: int64[], %4: float64[]):",
        "            %5: bool[] = less(%4, 10.0)",
        "            %6: float64[] = branch(%5)",
        "                region():",
        "                    %7: float64[] = add(%4, %1)",
        "                    return %7",
        "                region():",
        "                    %8: float64[] = divide(%4, %1)",
        "                    return %8",
        "            return %6",
        "    return %2",
    ]


def test_nested_regions_list_what_they_capture(nested):
    (body,) = nested.equations[0].regions
    assert body.captures == (nested.inputs[1],)
    assert [region.captures for region in body.equations[1].regions] == [(body.inputs[1], nested.inputs[1])] * 2
    assert interpret(nested, np.float64(0), np.float64(5)) == [7]  # by way of 5, 10 and 2


def test_the_checker_looks_inside_nested_regions(nested):
    nested.equations[0].regions[0].captures = ()
    with pytest.raises(MalformedGraphError, match=r"equation 1 \(branch\) of a region of .* not in scope"):
        check(nested)
