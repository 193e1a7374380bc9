"""How a graph prints, and that its regions have room for primitives that run them."""

import numpy as np
import pytest
from programs import MATRIX, graph_of, named, run_on_cpu

from tapegrad.backends.compiler.ir.checker import MalformedGraphError, check
from tapegrad.backends.compiler.ir.graph import Equation, Variable
from tapegrad.backends.compiler.ir.inference import TYPE_RULES
from tapegrad.backends.compiler.ir.symbols import Symbol
from tapegrad.backends.compiler.lowering.primitive_rules import LOWERING_RULES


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


def control(xp, primitive, inputs, settings, *bodies):
    """An equation with a region for each function of the last input, and a result of that input's type."""
    regions, kind = [], inputs[-1].variable.type
    for body in bodies:
        start, own = len(xp.draft.equations), Variable(kind)
        regions.append(xp.draft.enclose(start, [own], [body(Symbol(xp, own)).variable]))
    result = Variable(kind)
    xp.draft.add(Equation(primitive, tuple(x.variable for x in inputs), (result,), settings, tuple(regions)))
    return Symbol(xp, result)


@pytest.fixture
def nested(monkeypatch):
    """A loop around a branch, which reads a variable from outside both. The two primitives exist only here."""

    def unroll(walker, equation, operands, count):
        for _ in range(count):
            operands = walker.call(equation.regions[0], operands)
        return operands

    def select(walker, equation, operands):
        both = [walker.call(region, operands[1:])[0] for region in equation.regions]
        return walker.builder.map("where", [operands[0], *both], both[0].dtype)

    monkeypatch.setitem(TYPE_RULES, "loop", lambda inputs, count, body: body.results[0].type)
    monkeypatch.setitem(TYPE_RULES, "branch", lambda inputs, if_true, if_false: if_true.results[0].type)
    monkeypatch.setitem(LOWERING_RULES, "loop", unroll)
    monkeypatch.setitem(LOWERING_RULES, "branch", select)

    def function(xp, x, step):
        def body(carried):
            return control(xp, "branch", [carried < 10, carried], (), lambda y: y + step, lambda y: y / carried)

        return control(xp, "loop", [x], (4,), body)

    return graph_of(function, *np.zeros(2))


def test_nested_regions_print_in_place(nested):
    assert str(nested).splitlines() == [
        "program(%0: float64[], %1: float64[]):",
        "    %2: float64[] = loop(%0, 4)",
        "        region(%3: float64[]):",
        "            %4: bool[] = less(%3, 10.0)",
        "            %5: float64[] = branch(%4, %3)",
        "                region(%6: float64[]):",
        "                    %7: float64[] = add(%6, %1)",
        "                    return %7",
        "                region(%8: float64[]):",
        "                    %9: float64[] = divide(%8, %3)",
        "                    return %9",
        "            return %5",
        "    return %2",
    ]


def test_nested_regions_list_what_they_capture_and_are_lowered_with_it(nested):
    (body,) = nested.equations[0].regions
    assert body.captures == (nested.inputs[1],)
    assert [region.captures for region in body.equations[1].regions] == [(nested.inputs[1],), (body.inputs[0],)]
    assert run_on_cpu(nested, 0.0, 5.0)[0] == 6  # by way of 5, 10 and 1


def test_the_checker_looks_inside_nested_regions(nested):
    nested.equations[0].regions[0].captures = ()
    with pytest.raises(MalformedGraphError, match=r"equation 1 \(branch\) of a region of .* not in scope"):
        check(nested)
