"""The typed graph: what a traced function computes, as a list of equations.

It says which arrays are computed from which, and nothing of how they lie in memory. `print(graph)` shows it.
"""

from __future__ import annotations

import enum
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.dtypes import COMPLEX, DType, Shape

COMPOSITE = "composite"
"""The primitive of an op that is made of others. Its settings are the op's name and arguments, and its one region
is the op's kernel."""

LOOP = "loop"
"""The primitive that runs its one region again and again. Its one setting is a `Looping`.

The inputs are the count if that is `Count.GIVEN`, the first value of each carry, and the arrays to scan. The region
takes the position (an int64), the carries, and the row at that position of each scanned array. It gives the next
carries, and then new rows. The results are the last carries, and then a *stack* for each new row: an array that has
it at each position.
"""

BRANCH = "branch"
"""The primitive that runs its first region if its one input is true, and else its second. They take no inputs."""

GROWING = -1
"""The length of a stack whose loop has no fixed count. Only a loop of `Count.GIVEN` reads it, as a scanned array."""

_MOST_PRINTED = 6  # elements of a constant
_WIDEST_HEAD = 100  # characters: with more, each input gets a line


class Type(NamedTuple):
    """All that the graph knows of an array."""

    shape: Shape
    dtype: DType

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}".replace(str(GROWING), "?")


class Count(enum.Enum):
    """How a loop that has no fixed count knows when to stop."""

    GIVEN = "its first input is the count, which is the length of the stacks that it scans"
    WHILE = "it runs for as long as its first carry, a bool, is true before a pass"


class Looping(NamedTuple):
    """The setting of a loop. Positions run from 0 up, or with `reverse` from the last down to 0.

    A loop that `repeats` an earlier one's work fails no check that the earlier one passed, so it need not run for them.
    """

    carries: int
    count: int | Count  # type: ignore[assignment]  # it hides the method that tuples have
    reverse: bool = False
    repeats: bool = False

    @property
    def first_carry(self) -> int:
        """Its place among the inputs."""
        return int(self.count is Count.GIVEN)

    def stack_type(self, row: Type) -> Type:
        return Type((self.count if isinstance(self.count, int) else GROWING, *row.shape), row.dtype)

    def __str__(self) -> str:
        count = repr(self.count) if isinstance(self.count, int) else self.count.name.lower()
        return f"count={count}, carries={self.carries}{', reverse' * self.reverse}"


class Variable:
    """An array that is an input of a graph or a result of an equation. It is given its value in that one place."""

    __slots__ = ("type",)

    def __init__(self, type: Type) -> None:
        self.type = type


class Constant:
    """An array that is the same on every run. `data` has its elements, row by row."""

    __slots__ = ("data", "type")

    def __init__(self, type: Type, data: bytes) -> None:
        self.type, self.data = type, data

    def __str__(self) -> str:
        if self.type.size > _MOST_PRINTED:
            return f"<{self.type}>"
        values = np.frombuffer(self.data, self.type.dtype)
        return str(values.reshape(self.type.shape).astype(str).tolist()).replace("'", "")


Operand = Variable | Constant


class Mark:
    """Stands in an equation's settings for something that is not a plain value."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


INPUT = Mark("INPUT")
"""An input whose place among the settings matters, as an array's does in an index. Such inputs come last, in order."""
OMITTED = Mark("_")
"""An argument of a composite op that the graph does not keep, such as an operand whose values were not saved."""


class Equation(NamedTuple):
    """`results = primitive(*inputs, *settings)`. The `regions` are graphs that the primitive runs."""

    primitive: str
    inputs: tuple[Operand, ...]
    results: Sequence[Variable]
    settings: tuple[Any, ...] = ()
    regions: tuple[Graph, ...] = ()

    @property
    def name(self) -> str:
        return self.settings[0] if self.primitive == COMPOSITE else self.primitive

    def uses(self) -> Iterator[Operand]:
        """All that it reads, which includes what its regions read from outside."""
        yield from self.inputs
        for region in self.regions:
            yield from region.captures


class Graph:
    """A function from `inputs` to `results`, which computes its `equations` in order.

    A region may also read variables of the graph around it, which are its `captures`. One that has none may serve
    many equations. In a whole program, `replaces` gives for each result the position of the input that it is written
    over, or None.
    """

    __slots__ = ("captures", "equations", "inputs", "replaces", "results")

    def __init__(
        self,
        inputs: Sequence[Variable],
        equations: Sequence[Equation],
        results: Sequence[Operand],
        captures: Sequence[Variable] = (),
        replaces: Sequence[int | None] = (),
    ) -> None:
        self.inputs, self.equations, self.results, self.captures = inputs, equations, results, captures
        self.replaces = replaces or (None,) * len(results)

    def __str__(self) -> str:
        return _Printer(self).text


class _Printer:
    """Writes a graph like a Python function.

    The kernel of a composite op is written once, as a function below. Any other region is written inside its
    equation, where the variables that it captures can be seen.
    """

    def __init__(self, graph: Graph) -> None:
        self._titles: dict[Graph, str] = {graph: "program"}
        self._functions, self._versions = [graph], Counter(["program"])
        blocks = []
        for function in self._functions:  # writing one may add others
            self._names: dict[Operand, str] = {}
            blocks.append("\n".join(self._function(self._titles[function], function)))
        self.text = "\n\n".join(blocks)

    def _function(self, title: str, graph: Graph) -> list[str]:
        head = [f"{title}({self._declare(graph.inputs)}):"]
        if len(head[0]) > _WIDEST_HEAD:
            head = [f"{title}(", *(f"    {self._declare([x])}," for x in graph.inputs), "):"]
        body = [line for equation in graph.equations for line in self._equation(equation)]
        ends = [(self._name(x), place) for x, place in zip(graph.results, graph.replaces)]
        body += [f"{self._name(graph.inputs[place])} <- {name}" for name, place in ends if place is not None]
        body.append(f"return {', '.join(name for name, place in ends if place is None)}".rstrip())
        return [*head, *(f"    {line}" for line in body)]

    def _equation(self, equation: Equation) -> list[str]:
        name, settings, regions = equation.name, equation.settings, equation.regions
        if equation.primitive == COMPOSITE:
            settings = settings[1]
            if not regions[0].captures:
                name, regions = self._title(name, regions[0]), ()
        inputs = [self._name(x) for x in equation.inputs]
        last_words = [_as_text(x, inputs) for x in reversed(settings)]
        line = f"{self._declare(equation.results)} = {name}({', '.join([*inputs, *reversed(last_words)])})"
        return [line, *(f"    {line}" for region in regions for line in self._function("region", region))]

    def _title(self, name: str, region: Graph) -> str:
        """An op that is used on other types or settings has another region, which gets a number."""
        if region not in self._titles:
            self._versions[name] += 1
            self._titles[region] = name if self._versions[name] == 1 else f"{name}#{self._versions[name]}"
            self._functions.append(region)
        return self._titles[region]

    def _declare(self, variables: Sequence[Variable]) -> str:
        return ", ".join(f"{self._name(x)}: {x.type}" for x in variables)

    def _name(self, x: Operand) -> str:
        return str(x) if isinstance(x, Constant) else self._names.setdefault(x, f"%{len(self._names)}")


def _as_text(setting: Any, inputs: list[str]) -> str:
    """A setting as a reader would write it. It is read from the right, and each `INPUT` takes the last of `inputs`."""
    if setting is INPUT:
        return inputs.pop()
    if isinstance(setting, (Type, Looping, np.dtype)):
        return str(setting)
    if isinstance(setting, tuple):
        items = [_as_text(x, inputs) for x in reversed(setting)]
        return f"({', '.join(reversed(items))}{',' * (len(items) == 1)})"
    if isinstance(setting, (range, slice)):
        stop = None if isinstance(setting, range) and setting.stop < 0 else setting.stop
        bounds = (setting.start, stop) if setting.step in (None, 1) else (setting.start, stop, setting.step)
        return ":".join("" if x is None else str(x) for x in bounds)
    if callable(setting):
        while hasattr(setting, "func"):
            setting = setting.func
        return getattr(setting, "__name__", type(setting).__name__)
    return "..." if setting is ... else repr(setting)


def has_complex(graph: Graph) -> bool:
    """Whether any array of a graph, or of its regions, is complex."""
    seen, pending = {graph}, [graph]
    while pending:
        graph = pending.pop()
        dtypes = {x.type.dtype for x in (*graph.inputs, *graph.results)}
        dtypes.update([x.type.dtype for each in graph.equations for x in (*each.inputs, *each.results)])
        if not COMPLEX.isdisjoint(dtypes):
            return True
        pending += {region for x in graph.equations for region in x.regions} - seen
        seen.update(pending)
    return False
