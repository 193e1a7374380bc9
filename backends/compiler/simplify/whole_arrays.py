"""Computes outside a loop, for all positions at once, what its body computes for one."""

from __future__ import annotations

import math
from collections.abc import Callable

from tapegrad.backends.compiler.ir.graph import GROWING, LOOP, Equation, Graph, Operand, Type, Variable
from tapegrad.backends.compiler.ir.indices import sliced
from tapegrad.backends.compiler.simplify.editing import Loop, Rows, Sources, emit, is_view, rewrite

LEAST_MATRIX = 512
"""A matrix with fewer elements stays in registers or the nearest cache, so its products are cheapest in the loop."""

FEW_ROWS = 8
"""A product with up to so many rows takes longer to read its matrix than to multiply."""

FREE_BYTES = 16 << 20
"""A pass may give a loop so many bytes of new arrays, or as many as it scans and stacks already if that is more."""


class Mover:
    """A loop of fixed count, and the `equations` that a pass puts beside it."""

    def __init__(self, loop: Loop, count: int) -> None:
        self.loop, self.count = loop, count
        self.equations: list[Equation] = []
        self.sources: Sources = {x: equation for equation in loop.body for x in equation.results}
        self.arrays: dict[Operand, Operand] = {row: array for array, row in (*loop.stacks, *loop.scans)}
        self._changing = {loop.position, *self.sources, *self.arrays, *[x.current for x in loop.carries]}
        self._room = max(FREE_BYTES, sum(_nbytes(x.type) for x in self.arrays.values() if GROWING not in x.type.shape))

    def unviewed(self, x: Operand) -> tuple[Operand, list[Equation]]:
        """What `x` is a view of, and the equations that lead from that to `x`."""
        views: list[Equation] = []
        while (source := self.sources.get(x)) and is_view(source):
            x = source.inputs[0]
            views.insert(0, source)
        return x, views

    def afford(self, *rows: Operand) -> bool:
        """Sets memory aside for the arrays of these rows, if there is enough."""
        new = {self.unviewed(x)[0] for x in rows} - self.arrays.keys()
        nbytes = self.count * sum(_nbytes(x.type) for x in new)
        self._room -= nbytes if (fits := nbytes <= self._room) else 0
        return fits

    def whole(self, x: Operand) -> Operand:
        """The array that has `x` at each position. If there is none to take a view of, the loop gets a new stack."""
        row, views = self.unviewed(x)
        if row not in self.arrays:
            self.arrays[row] = Variable(self.loop.looping.stack_type(row.type))
            self.loop.stacks.append(Rows(self.arrays[row], row))
        return self.view_each_row(self.arrays[row], views)

    def view_each_row(self, array: Operand, views: list[Equation]) -> Operand:
        for primitive, (row,), (result,), (setting,), _ in views:
            if primitive == "transpose":
                setting = (0, *[axis + 1 for axis in setting])
            elif primitive == "getitem":
                setting = (sliced(self.count, slice(None)), *setting)
            else:
                setting = (self.count, *setting)
                if primitive == "broadcast_to":
                    ones = (1,) * (len(result.type.shape) - len(row.type.shape))
                    array = emit(self.equations, "reshape", [array], (self.count, *ones, *row.type.shape))
            array = emit(self.equations, primitive, [array], setting)
        return array

    def thin_factor(self, equation: Equation | None) -> Operand | None:
        """If this multiplies a vector or a few rows by a large matrix that does not change, it gives the rows."""
        if equation is None or equation.primitive != "matmul":
            return None
        a, b = equation.inputs
        rows, matrix = (b, a) if len(b.type.shape) == 1 else (a, b)
        if rows not in self._changing or matrix in self._changing:
            return None
        is_large = len(matrix.type.shape) == 2 and matrix.type.size >= LEAST_MATRIX
        return rows if is_large and math.prod(rows.type.shape[:-1]) <= FEW_ROWS else None

    def whole_product(self, equation: Equation) -> Operand:
        """The results at all positions of a product that has a `thin_factor`."""
        (rows, matrix), equations = equation.inputs, self.equations
        if len(matrix.type.shape) == 1:
            rows, matrix = matrix, emit(equations, "transpose", [rows], (1, 0))
        *leading, length = rows.type.shape
        tall = emit(equations, "reshape", [self.whole(rows)], (self.count * math.prod(leading), length))
        product = emit(equations, "matmul", [tall, matrix])
        return emit(equations, "reshape", [product], (self.count, *equation.results[0].type.shape))


def _nbytes(type: Type) -> int:
    return type.size * type.dtype.itemsize


def move_in_each_loop(graph: Graph, move: Callable[[Mover], list[Equation]]) -> Graph:
    """Puts what `move` gives in the place of each loop of fixed count. It moves once, so that memory stays bounded.

    If nothing moves, the result is the given graph itself.
    """
    has_moved: dict[Variable, bool] = {}  # for the position of each loop

    def rule(equation: Equation, sources: Sources) -> list[Equation] | None:
        if equation.primitive != LOOP or not (loop := Loop.of(equation)).fixed_count or loop.position in has_moved:
            return None
        mover = Mover(loop, loop.fixed_count)
        equations, has_moved[loop.position] = move(mover), bool(mover.equations)
        return equations if mover.equations else None

    result = rewrite(graph, rule)
    return result if any(has_moved.values()) else graph
