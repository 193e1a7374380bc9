"""Works out with NumPy those variables of a graph that depend only on constants, and on inputs that are given."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.compiler.ir.ancestry import ancestry
from tapegrad.backends.compiler.ir.graph import (
    BRANCH,
    COMPOSITE,
    GROWING,
    INPUT,
    LOOP,
    Constant,
    Count,
    Equation,
    Graph,
    Operand,
    Variable,
)
from tapegrad.backends.compiler.ir.indices import Index, OpenRange, range_length

_NEVER_KNOWN = ("host_call", "routine", "linalg", "fail_if")  # they may be slow, raise or have effects


class Known(NamedTuple):
    """A value, and the program's inputs that it was computed from."""

    value: Any
    inputs: frozenset[Variable] = frozenset()


LookUp = Callable[[], Known | None]


def numpy_index(index: Index, arrays: Iterable[Any]) -> tuple[Any, ...]:
    def as_slice(item: range | OpenRange) -> slice:
        stop = item.start + range_length(item) * item.step
        return slice(item.start, None if stop < 0 else stop, item.step)

    unread = iter(arrays)
    return tuple(
        [next(unread) if x is INPUT else as_slice(x) if isinstance(x, (range, OpenRange)) else x for x in index]
    )


def computed(equation: Equation, arrays: Sequence[Any]) -> Any:
    """The result of a primitive that has one, and no regions."""
    name, settings = equation.primitive, equation.settings
    if name == "concatenate":
        return np.concatenate(arrays, *settings)
    if name in ("getitem", "setitem", "add_at"):
        count = 1 + (name != "getitem")
        arrays, settings = arrays[:count], (numpy_index(settings[0], arrays[count:]),)
        if name == "add_at":
            arrays = arrays[0], np.broadcast_to(arrays[1], arrays[0][settings[0]].shape)
    return getattr(NUMPY, name)(*arrays, *settings)


def sources_in(equations: Iterable[Equation]) -> dict[Operand, Equation]:
    return {x: equation for equation in equations for x in equation.results}


class Scope:
    """One run of some equations, whose values are computed when they are asked for.

    `given` has a function for each input, and `outer` gives any other variable that no equation does.
    """

    def __init__(
        self,
        sources: Mapping[Operand, Equation],
        given: Mapping[Variable, LookUp],
        outer: Callable[[Variable], Known | None],
        regions: dict[Graph, dict[Operand, Equation]] | None = None,
    ) -> None:
        self._sources, self._given, self._outer = sources, given, outer
        self._regions = {} if regions is None else regions
        self._values: dict[Operand, Known | None] = {}

    def inside(self, region: Graph, inputs: Sequence[LookUp]) -> Scope:
        if region not in self._regions:
            self._regions[region] = sources_in(region.equations)
        return Scope(self._regions[region], dict(zip(region.inputs, inputs)), self.value, self._regions)

    def later(self, x: Operand) -> LookUp:
        return lambda: self.value(x)

    def value(self, wanted: Operand) -> Known | None:
        values, pending = self._values, [wanted]
        while pending:  # an unrolled program is too deep for recursion
            x = pending[-1]
            if x in values:
                pending.pop()
            elif isinstance(x, Constant):
                values[x] = Known(np.frombuffer(x.data, x.type.dtype).reshape(x.type.shape))
            elif x in self._given:
                values[x] = self._given[x]()
            elif (equation := self._sources.get(x)) is None:
                values[x] = self._outer(x)
            elif equation.primitive in _NEVER_KNOWN:
                values[x] = None
            elif equation.primitive in (LOOP, BRANCH):
                follow = self._of_loop if equation.primitive == LOOP else self._of_branch
                values[x] = follow(equation, equation.results.index(x))
            elif any(values.get(y, True) is None for y in equation.inputs):
                values[x] = None
            elif missing := [y for y in equation.inputs if y not in values]:
                pending.append(missing[0])
            elif equation.primitive == COMPOSITE:
                (region,) = equation.regions
                inner = self.inside(region, list(map(self.later, equation.inputs)))
                values[x] = inner.value(region.results[equation.results.index(x)])
            else:
                values[x] = _of_primitive(equation, [known for y in equation.inputs if (known := values[y])])
        return values[wanted]

    def _of_branch(self, equation: Equation, place: int) -> Known | None:
        if (test := self.value(equation.inputs[0])) is None:
            return None
        side = equation.regions[0 if test.value else 1]
        result = self.inside(side, ()).value(side.results[place])
        return result and Known(result.value, result.inputs | test.inputs)

    def _of_loop(self, equation: Equation, place: int) -> Known | None:
        """The value of one result of a loop, if it can be known. It follows only the carries that this result needs."""
        (looping,), (body,), kind = equation.settings, equation.regions, equation.results[place].type
        start, is_open = looping.first_carry, looping.count is Count.WHILE
        count = self.value(equation.inputs[0]) if start else Known(None if is_open else looping.count)
        followed = _carries_behind(body, looping.carries, {place, 0} if is_open else {place})
        carries = {i: self.value(equation.inputs[start + i]) for i in followed}
        if count is None or GROWING in kind.shape[1:]:
            return None
        rows: list[Known] = []
        inputs, passes = count.inputs, 0
        while None not in carries.values():
            now: dict[int, Any] = carries
            inputs = inputs.union(*(x.inputs for x in now.values()))
            if not now[0].value if is_open else passes >= count.value:
                if place < looping.carries:
                    return Known(now[place].value, inputs)
                stack = np.array([x.value for x in rows], kind.dtype).reshape(passes, *kind.shape[1:])
                return Known(stack[::-1] if looping.reverse else stack, inputs.union(*(x.inputs for x in rows)))
            position = int(count.value) - 1 - passes if looping.reverse else passes
            inner = self.one_pass(equation, position, [now.get(i) for i in range(looping.carries)])
            if place >= looping.carries:
                if (row := inner.value(body.results[place])) is None:
                    return None
                rows.append(row)
            carries, passes = {i: inner.value(body.results[i]) for i in followed}, passes + 1
        return None

    def one_pass(self, loop: Equation, position: int | None, carries: Sequence[Known | None]) -> Scope:
        """The scope of a loop's body. With no position, it stands for any pass.

        Whatever may differ from pass to pass counts the position among its inputs.
        """
        (body,), scanned = loop.regions, loop.inputs[loop.settings[0].first_carry + len(carries) :]
        if position is None:
            return self.inside(body, [type(None)] * len(body.inputs))
        mark = frozenset(body.inputs[:1])

        def carry(x: Known | None) -> LookUp:
            return lambda: x and Known(x.value, x.inputs | mark)

        def row(x: Operand) -> LookUp:
            return lambda: (whole := self.value(x)) and Known(whole.value[position], whole.inputs | mark)

        return self.inside(body, [*map(carry, [Known(np.int64(position)), *carries]), *map(row, scanned)])


@np.errstate(all="ignore")
def _of_primitive(equation: Equation, operands: Sequence[Known]) -> Known | None:
    try:
        value = computed(equation, [x.value for x in operands])
    except (IndexError, ValueError):  # the program will raise, if it ever gets there
        return None
    return Known(value, frozenset().union(*(x.inputs for x in operands)))


def _carries_behind(body: Graph, count: int, places: set[int]) -> set[int]:
    """The carries that some results of a loop depend on, over any number of passes."""
    while True:
        reads, _ = ancestry([body.results[i] for i in places], body.equations, lambda x: False)
        more = {i for i in range(count) if body.inputs[1 + i] in reads} - places
        if not more:
            return {i for i in places if i < count}
        places = places | more
