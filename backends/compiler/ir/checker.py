"""Makes sure that a graph is well formed. Tests put every graph that they trace or rewrite through it."""

from __future__ import annotations

from collections.abc import Iterable

from tapegrad.backends.compiler.ir.graph import Equation, Graph, Operand, Variable
from tapegrad.backends.compiler.ir.inference import TYPE_RULES, infer


class MalformedGraphError(Exception):
    """The code that made a graph has a fault."""


def check(graph: Graph) -> None:
    """Raises unless each variable is given one value before it is read, and has the type that its rule gives."""
    if graph.captures:
        raise MalformedGraphError("the program captures variables, but nothing is around it")
    _check_region(graph, "the program", set(), set())
    replaced = [(graph.inputs[at], x) for x, at in zip(graph.results, graph.replaces, strict=True) if at is not None]
    if len(dict(replaced)) < len(replaced):
        raise MalformedGraphError("the program writes two results over one input")
    for old, new in replaced:
        if old.type != new.type:
            raise MalformedGraphError(f"the program writes a {new.type} over an input that is a {old.type}")


def _check_region(graph: Graph, title: str, defined: set[Variable], checked: set[Graph]) -> None:
    """`defined` gathers the variables of all regions, and `checked` the regions, since equations may share one."""
    visible = set(graph.captures)

    def define(variables: Iterable[Variable], place: str) -> None:
        for x in variables:
            if x in defined:
                raise MalformedGraphError(f"{place} defines a {x.type} that has a value already")
            defined.add(x)
            visible.add(x)

    def read(operands: Iterable[Operand], place: str) -> None:
        for x in operands:
            if isinstance(x, Variable) and x not in visible:
                raise MalformedGraphError(f"{place} reads a {x.type} that is not in scope")

    checked.add(graph)
    define(graph.inputs, title)
    for number, equation in enumerate(graph.equations):
        place = f"equation {number} ({equation.name}) of {title}"
        read(equation.uses(), place)
        for region in equation.regions:
            if region not in checked:
                _check_region(region, f"a region of {place}", defined, checked)
        _check_types(equation, place)
        define(equation.results, place)
    read(graph.results, f"the end of {title}")


def _check_types(equation: Equation, place: str) -> None:
    if equation.primitive not in TYPE_RULES:
        raise MalformedGraphError(f"{place} is not a primitive")
    try:
        due = infer(equation.primitive, tuple(x.type for x in equation.inputs), equation.settings, equation.regions)
    except (TypeError, ValueError, IndexError) as error:
        raise MalformedGraphError(f"{place} has inputs that do not fit: {error}") from error
    found = tuple(x.type for x in equation.results)
    if found != due:
        raise MalformedGraphError(f"{place} gives {', '.join(map(str, due))}, not {', '.join(map(str, found))}")
