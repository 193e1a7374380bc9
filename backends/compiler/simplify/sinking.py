"""Leaves the products that no later pass needs until after the loop, where each becomes one large product.

A weight's gradient is a sum of one product for each pass, which reads and writes a whole matrix to add a little to it.
But A₀B₀ + A₁B₁ + … is a single product: that of all the A side by side and all the B one below another.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator

from tapegrad.backends.compiler.ir.graph import Equation, Graph, Operand, Variable
from tapegrad.backends.compiler.simplify.editing import Carry, alias, emit
from tapegrad.backends.compiler.simplify.whole_arrays import LEAST_MATRIX, Mover, move_in_each_loop


def sink_products(graph: Graph) -> Graph:
    return move_in_each_loop(graph, lambda mover: _Sinker(mover).sink())


class _Sinker:
    def __init__(self, mover: Mover) -> None:
        self._mover, loop = mover, mover.loop
        self._reads = Counter([x for equation in loop.body for x in equation.uses()])
        self._reads.update([*[x.next for x in loop.carries], *[x.row for x in loop.stacks]])

    def sink(self) -> list[Equation]:
        """The products stay in the body, with nothing to read them, until dead code is removed."""
        mover, loop = self._mover, self._mover.loop
        self._sink_stacks()
        loop.carries = [self._sink_terms(carry) for carry in loop.carries]
        return [loop.equation(), *mover.equations]

    def _only_source(self, x: Operand) -> tuple[Equation | None, list[Equation]]:
        """The equation that `x` is a view of, if nothing else reads it, and the views."""
        origin, views = self._mover.unviewed(x)
        is_private = all(self._reads[y] == 1 for y in (x, *[view.inputs[0] for view in views]))
        return self._mover.sources.get(origin) if is_private else None, views

    def _sink_stacks(self) -> None:
        """A product that is only stacked, as the gradient of a scanned input is."""
        mover = self._mover
        for stack in list(mover.loop.stacks):
            product, views = self._only_source(stack.row)
            if product and (rows := mover.thin_factor(product)) and mover.afford(rows):
                mover.loop.stacks.remove(stack)
                mover.equations.append(alias(stack.array, mover.view_each_row(mover.whole_product(product), views)))

    def _terms(self, total: Operand) -> Iterator[Operand]:
        """What is added up to give `total`. A partial sum that something else reads counts as one term."""
        pending = [total]
        while pending:
            source, views = self._only_source(term := pending.pop())
            if source and not views and source.primitive == "add" and all(x.type == total.type for x in source.inputs):
                pending += reversed(source.inputs)
            else:
                yield term

    def _sink_terms(self, carry: Carry) -> Carry:
        mover, terms = self._mover, list(self._terms(carry.next))
        if carry.current not in terms or self._reads[carry.current] > 1:
            return carry
        total = last = Variable(carry.last.type)
        kept = []
        for term in terms:
            product, views = self._only_source(term)
            if product and (factors := _factors(product)) and mover.afford(*factors):
                summed = self._sum_of_products(*factors, *product.results[0].type.shape)
                for view in views:
                    summed = emit(mover.equations, view.primitive, [summed], *view.settings)
                total = emit(mover.equations, "add", [total, summed])
            else:
                kept.append(term)
        if total is last:
            return carry
        mover.equations.append(alias(carry.last, total))
        return carry._replace(next=functools.reduce(lambda *pair: emit(mover.loop.body, "add", pair), kept), last=last)

    def _sum_of_products(self, a: Operand, b: Operand, rows: int, columns: int) -> Variable:
        mover, equations = self._mover, self._mover.equations
        inner = mover.count * b.type.size // columns
        left = emit(equations, "transpose", [mover.whole(a)], (1, 0, 2))
        left = emit(equations, "reshape", [left], (rows, inner))
        return emit(equations, "matmul", [left, emit(equations, "reshape", [mover.whole(b)], (inner, columns))])


def _factors(equation: Equation) -> tuple[Operand, Operand] | None:
    """A and B, if this is a product of floats that is larger than they are. It may be a column times a row."""
    if equation.primitive not in ("matmul", "multiply"):
        return None
    (a, b), (shape, dtype) = equation.inputs, equation.results[0].type
    if len(shape) != 2 or dtype.kind != "f":
        return None
    if equation.primitive == "multiply":
        a, b = (a, b) if a.type.shape == (shape[0], 1) else (b, a)
        if a.type.shape != (shape[0], 1) or b.type.shape not in ((1, shape[1]), shape[1:]):
            return None
    elif len(a.type.shape) != 2 or len(b.type.shape) != 2:
        return None
    return (a, b) if shape[0] * shape[1] >= max(LEAST_MATRIX, a.type.size + b.type.size) else None
