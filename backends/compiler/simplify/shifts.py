"""Computes a chain of shifted arrays in one sweep, where a loop's body would store each of them.

`concatenate([edge, y[:-1]])` is y moved along by one. No kernel can fuse across that, since an element of the result
needs another element of y. But away from the edges it is only a slice, and a slice of a sum is the sum of the slices.
So this pass cuts the last axis into a wide middle and a few narrow edges, and computes each *piece* straight from the
arrays that are stored anyway. Each element gets the same arithmetic as before.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Sequence

from tapegrad.backends.arrays.namespace import COMPARISONS
from tapegrad.backends.compiler.ir.graph import LOOP, Equation, Graph, Operand, Variable
from tapegrad.backends.compiler.ir.indices import Index
from tapegrad.backends.compiler.simplify.dead_code import remove_dead_code
from tapegrad.backends.compiler.simplify.editing import Loop, Sources, alias, emit, region, rewrite

SHORTEST_ROW = 512
"""In a shorter row, the edges cost more than the middle gains."""

WIDEST_EDGES = 4
"""A shift fills all but so many places of a row from one array."""

MOST_WORK, MOST_EQUATIONS = 3, 1500
"""A value that is needed at two shifts is computed twice. So these bound the growth of the work, and of the code."""

LONGEST_CHAIN = 64
"""A piece is computed by recursion, which this bounds."""

_CHEAP = {"add", "subtract", "multiply", "divide", "negative", "maximum", "minimum", "where", *COMPARISONS}
_WRITES = ("setitem", "add_at")


class _TooLong(Exception):
    pass


def _length(x: Operand) -> int:
    return x.type.shape[-1] if x.type.shape else 1


def _is_long(x: Operand) -> bool:
    """With room for slices, which are shorter than the row that is shifted."""
    return _length(x) >= SHORTEST_ROW // 2


def _index(equation: Equation) -> Index:
    return tuple([item for item in equation.settings[0] if item is not ...])


def _last_slice(equation: Equation) -> range | None:
    """What an index takes of the last axis, if it is all slices and that one has a step of 1."""
    index, shape = _index(equation), equation.inputs[0].type.shape
    is_slices = len(index) == len(shape) > 0 and all(type(item) is range and item for item in index)
    return index[-1] if is_slices and index[-1].step == 1 else None


def _is_shift(equation: Equation) -> bool:
    """Whether it lays one array over nearly all of each long row of its result."""
    if equation.primitive not in ("concatenate", *_WRITES) or (length := _length(equation.results[0])) < SHORTEST_ROW:
        return False
    *leading, _ = equation.results[0].type.shape
    if equation.primitive == "concatenate":
        is_plain = equation.settings[0] == len(leading) and len({x.type.dtype for x in equation.inputs}) == 1
        return is_plain and max(map(_length, equation.inputs)) >= length - WIDEST_EDGES
    covers_rows = _index(equation)[:-1] == tuple(map(range, leading))
    return covers_rows and len(_last_slice(equation) or ()) >= length - WIDEST_EDGES


def _placed_inputs(equation: Equation) -> list[tuple[Operand, range]]:
    """Each input, and where its last axis lies along that of the result. It may stick out, or be broadcast."""
    primitive, inputs, (result,), _, _ = equation
    if primitive == "concatenate":
        ends = itertools.accumulate(map(_length, inputs))
        return [(x, range(end - _length(x), end)) for x, end in zip(inputs, ends)]
    if primitive == "getitem":
        start = _index(equation)[-1].start
        return [(inputs[0], range(-start, _length(inputs[0]) - start))]
    whole = range(_length(result))
    return (
        [(inputs[0], whole), (inputs[1], _index(equation)[-1])]
        if primitive in _WRITES
        else [(x, whole) for x in inputs]
    )


class _Cutter:
    """Writes a body anew. A value is `pending` if it is not stored, but computed where a piece of it is needed."""

    def __init__(self) -> None:
        self.equations: list[Equation] = []
        self.pending: dict[Operand, Equation] = {}
        self._cuts: dict[Operand, set[int]] = {}
        self._pieces: dict[tuple[Operand, range], Operand] = {}

    def postpone(self, equation: Equation) -> None:
        """The result's cuts are the places along its last axis at which the formula for it changes."""
        (result,), cuts = equation.results, set()
        for x, place in _placed_inputs(equation):
            cuts |= {place.start, place.stop, *[place.start + cut for cut in self._cuts.get(x, ())]}
        self.pending[result], self._cuts[result] = equation, {cut for cut in cuts if 0 < cut < _length(result)}

    def store(self, x: Variable) -> None:
        """Gives a pending value all of its elements, which later pieces then read."""
        bounds = itertools.pairwise([0, *sorted(self._cuts.pop(x)), _length(x)])
        pieces = [self._piece(x, range(*pair)) for pair in bounds]
        whole = emit(self.equations, "concatenate", pieces, len(x.type.shape) - 1) if pieces[1:] else pieces[0]
        self.equations.append(alias(x, whole))
        del self.pending[x]

    def _piece(self, x: Operand, part: range) -> Operand:
        """`x[..., part]`, where no cut lies inside `part`."""
        if len(self.equations) > MOST_EQUATIONS:
            raise _TooLong
        if x not in self.pending:
            return emit(self.equations, "getitem", [x], (*map(range, x.type.shape[:-1]), part))
        if (x, part) not in self._pieces:
            piece = self._compute(self.pending[x], part)
            self._pieces[x, part] = emit(self.equations, "broadcast_to", [piece], (*x.type.shape[:-1], len(part)))
        return self._pieces[x, part]

    def _compute(self, equation: Equation, part: range) -> Operand:
        primitive, placed = equation.primitive, [x for x in _placed_inputs(equation) if part.start in x[1]]
        operands = []
        for x, place in placed[-1:] if primitive == "setitem" else placed:
            own = range(part.start - place.start, part.stop - place.start) if _length(x) > 1 else range(1)
            operands.append(self._piece(x, own) if x.type.shape else x)
        if primitive == "getitem":
            return emit(self.equations, "getitem", operands, (*_index(equation)[:-1], range(len(part))))
        if primitive in _CHEAP or (primitive == "add_at" and operands[1:]):
            return emit(self.equations, "add" if primitive == "add_at" else primitive, operands)
        return operands[0]


def _can_wait(equation: Equation, waiting: Container[Operand]) -> bool:
    """Whether an equation may be put off, to be computed piece by piece.

    A write to a stored array may not, since it may be done in place.
    """
    primitive, inputs, results, _, _ = equation
    if primitive == "getitem":
        return _is_long(inputs[0]) and _last_slice(equation) is not None
    if primitive in _CHEAP or primitive == "broadcast_to":
        return _is_long(results[0])
    return _is_shift(equation) and (primitive == "concatenate" or inputs[0] in waiting)


def _work(equations: Sequence[Equation]) -> int:
    views = ("getitem", "broadcast_to", "asarray")
    return sum(x.type.size for equation in equations if equation.primitive not in views for x in equation.results)


def _filling(x: Operand, sources: Sources, depth: int = 0) -> list[Equation]:
    """The equations that make `x`, if each piece of it is one number repeated. A gradient's zeros and masks are."""
    if not (equation := sources.get(x)) or depth > WIDEST_EDGES:
        return []
    if equation.primitive == "broadcast_to" and equation.inputs[0].type.size == 1:
        return [equation]
    parts = [_filling(y, sources, depth + 1) for y in equation.inputs] if _is_shift(equation) else [[]]
    return [*itertools.chain(*parts), equation] if all(parts) else []


def _in_pieces(graph: Graph, sources: Sources) -> list[Equation] | None:
    """Other equations for the same results, or None if these have no shift or would grow too much."""
    if not any(map(_is_shift, graph.equations)):
        return None
    body, stored, cutter = graph.equations, set(graph.results), _Cutter()
    for equation in itertools.chain(*[_filling(x, sources) for x in graph.captures]):
        cutter.postpone(equation)
    waiting = dict.fromkeys(cutter.pending, 0)  # with the length of the longest chain of such values that ends there
    for equation in body:
        depth = 1 + max([waiting.get(x, 0) for x in equation.inputs], default=0)
        if depth <= LONGEST_CHAIN and _can_wait(equation, waiting):
            waiting[equation.results[0]] = depth
        else:
            stored.update(equation.uses())
    if not any(_is_shift(x) and x.results[0] in waiting.keys() - stored for x in body):
        return None
    try:
        for equation in body:
            if waiting.keys().isdisjoint(equation.results):
                cutter.equations.append(equation)
                continue
            cutter.postpone(equation)
            if equation.results[0] in stored:
                cutter.store(equation.results[0])
    except _TooLong:
        return None
    return cutter.equations if _work(cutter.equations) <= MOST_WORK * _work(body) else None


def fuse_shifts(graph: Graph) -> Graph:
    changed: set[Variable] = set()  # the position of each loop that has a new body

    def rule(equation: Equation, sources: Sources) -> list[Equation] | None:
        if equation.primitive != LOOP or (loop := Loop.of(equation)).position in changed:
            return None
        if (body := _in_pieces(equation.regions[0], sources)) is None:
            return None
        loop.body = body
        changed.add(loop.position)
        return [loop.equation()]

    result = rewrite(graph, rule)
    if (equations := _in_pieces(result, {})) is not None:  # A loop of one pass has left its body here.
        result = rewrite(region(result.inputs, equations, result.results, result.replaces), rule)
    return remove_dead_code(result) if changed or equations else graph
