"""Random graphs of nested loops and branches, full of waste: dead and repeated values, and carries that never change.

All values are whole numbers below 7, so results are exact in any order of summing.
"""

import random

import numpy as np
import pytest
from programs import graph_of, named
from regions import branch, interpret, loop

from tapegrad.backends.compiler.ir.checker import check
from tapegrad.backends.compiler.ir.graph import LOOP, Count

SHAPES = [(), (3,), (2, 3), (3, 3)]
BLEND = named("blend", lambda xp, a, b: (xp.remainder(2 * a + b, 7), xp.remainder(a * b + 1, 7)))


class Tangle:
    """Each maker takes the values that are in scope, and gives new ones."""

    def __init__(self, seed):
        self.random, numbers = random.Random(seed), np.random.default_rng(seed)
        self.inputs = [np.array(numbers.integers(0, 7, shape), float) for shape in SHAPES]
        self.graph = graph_of(self.program, *self.inputs, replacing=[1, 3])

    def program(self, xp, *inputs):
        self.xp = xp
        values = self.block(inputs, 0, 7)
        return tuple([self.pick(values, shape) for shape in [(3,), (3, 3), None, None]])

    def pick(self, values, shape=None):
        found = [x for x in values if x.shape == shape or shape is None]
        return self.random.choice(found[-3:] if self.random.random() < 0.7 else found)

    def block(self, values, depth, length=4):
        values, makers = list(values), [self.blend, self.blend, self.product, self.constant, self.index]
        for _ in range(length):
            maker = self.random.choice(makers + [self.scan, self.scan, self.repeat, self.choose] * (depth < 2))
            values += maker(values, depth + 1)
        return values

    def blend(self, values, depth):
        a = self.pick(values)
        return self.xp.run(BLEND, a, self.pick(values, self.random.choice([(), a.shape])))

    def product(self, values, depth):
        a = self.pick(values, self.random.choice(SHAPES[1:]))
        return [self.xp.remainder(self.xp.matmul(a, self.xp.transpose(self.pick(values, (3, 3)), (1, 0))), 7)]

    def constant(self, values, depth):
        return [self.xp.full(self.random.choice(SHAPES), 1.0, np.dtype(float))]

    def index(self, values, depth):
        """Now and then, the place is out of range."""
        xp, x = self.xp, self.pick(values, (3, 3))
        place = xp.astype(xp.remainder(self.pick(values, ()), self.random.choice([3] * 5 + [5])), np.dtype(int))
        return [xp.getitem(x, (place,)), xp.setitem(x, self.pick(values, (3,)), (place,))]

    def body(self, values, depth, carries):
        def function(position, *taken):
            inner = self.block([*values, self.xp.astype(position, np.dtype(float)), *taken], depth)
            nexts = [self.random.choice([x, y, *[self.pick(inner, x.shape)] * 4]) for x, y in zip(carries, taken)]
            return [*nexts, *[self.pick(inner, self.random.choice(SHAPES[:2])) for _ in range(3)]]

        return function

    def scan(self, values, depth):
        count, carries = self.random.choice([0, 1, 2, 3, 3]), [self.pick(values) for _ in range(3)]
        scanned = [x for x in self.random.choices(values, k=4) if x.shape[:1] == (count,)]
        body, reverse = self.body(values, depth, carries), self.random.random() < 0.5
        return [x for x in loop(self.xp, body, carries, scanned, count=count, reverse=reverse) if x.shape in SHAPES]

    def repeat(self, values, depth):
        """A loop that stops when it likes, and one that goes back over its stacks."""
        xp, limit, carries = self.xp, self.pick(values, ()) / 2, [self.pick(values) for _ in range(2)]
        body = self.body(values, depth, carries)

        def forward(position, flag, count, *taken):
            return [count + 1 < limit, count + 1, *body(position, *taken)]

        _, count, *results = loop(xp, forward, [limit > 0, np.int64(0), *carries], count=Count.WHILE)
        back = loop(xp, self.body(values, depth, carries), results[:2], results[2:], count=count, reverse=True)
        return [*results[:2], *back[:2]]

    def choose(self, values, depth):
        shapes = self.random.choices(SHAPES, k=3)
        is_known = self.random.random() < 0.2
        condition = self.xp.asarray(np.bool_(self.random.random() < 0.5)) if is_known else self.pick(values, ()) < 3

        def side():
            inner = self.block(values, depth, self.random.choice([0, 3]))
            return [self.pick(inner, shape) for shape in shapes]

        return branch(self.xp, condition, side, side)


def agrees(run, graph, *inputs):
    """`run()` must give what the graph means, or raise where the graph does."""
    try:
        expected = interpret(graph, *inputs)
    except IndexError:
        with pytest.raises(IndexError):
            run()
        return
    for found, wanted in zip(run(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)


def after(step, graph, *inputs):
    """What a pass makes of a graph, which must be well formed and mean the same."""
    text, new = str(graph), step(graph)
    check(new)
    assert str(graph) == text
    assert list(new.replaces) == list(graph.replaces)
    agrees(lambda: interpret(new, *inputs), graph, *inputs)
    return new


def outline(graph):
    """The names of the equations. A loop also shows how many arrays it carries, scans and stacks."""

    def describe(equation):
        name = equation.name
        if name == LOOP:
            (looping,), count = equation.settings, equation.settings[0].carries
            name += f" {count} {len(equation.inputs) - looping.first_carry - count} {len(equation.results) - count}"
        return " ".join([name, *[f"[{outline(x)}]" for x in equation.regions]])

    return ", ".join(map(describe, graph.equations))
