"""Random programs of primitives with nested loops and branches, which are compared with `regions.interpret`.

All values are small whole numbers, so that every result is exact in any order of summing.
"""

import random

import numpy as np
from programs import graph_of
from regions import branch, interpret, loop

from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan

SHAPES = [
    (),
    (),
    (1,),
    (2,),
    (3,),
    (4,),
    (5,),
    (9,),
    (2, 3),
    (4, 4),
    (5, 5),
    (3, 2, 4),
    (0,),
    (3, 0),
    (70,),
    (9, 9),
    (5, 30),
]
DTYPES = ["float64"] * 4 + ["float32"] * 2 + ["int64", "int32", "uint8", "bool"]


class Nested:
    """Each method takes the values in scope, and gives new ones."""

    def __init__(self, seed, shapes=SHAPES, steps=7):
        self.random, numbers, self.steps = random.Random(seed), np.random.default_rng(seed), steps
        shapes, dtypes = self.random.choices(shapes, k=3), self.random.choices(DTYPES, k=2)
        kinds = [(self.random.choice(shapes), self.random.choice(dtypes)) for _ in range(5)]
        self.inputs = [np.array(numbers.integers(0, 4, shape)).astype(dtype) for shape, dtype in kinds]
        self.replaced = self.random.sample(range(5), 2)
        self.graph = graph_of(self.program, *self.inputs, replacing=self.replaced)

    def check(self, run):
        """`run(plan, inputs)` returns the arrays in all slots after the program has run."""
        results = interpret(self.graph, *self.inputs)
        inputs = dict(enumerate(self.inputs)) | dict(zip(self.replaced, results))
        for got, want in zip(run(plan(lower(self.graph)), self.inputs), [*inputs.values(), *results[2:]], strict=True):
            np.testing.assert_array_equal(got, want, strict=True)

    def program(self, xp, *inputs):
        self.xp, self.depth = xp, 0
        values = list(inputs)
        for control in self.random.choices([self.fixed_loop, self.open_loop, self.branch], k=2):
            values = self.block([*values, *control(values)])
        made = values[len(inputs) :]
        return (*(self.like(values, inputs[i]) for i in self.replaced), *self.random.sample(made, len(made) // 2))

    def block(self, values):
        self.depth += 1
        makers = [self.arithmetic] * 3 + [self.write] * 3 + [self.view, self.read, self.read, self.reduce, self.product]
        makers += [
            self.join,
            self.on_host,
            self.pad,
            self.spread,
            *[self.fixed_loop, self.open_loop, self.branch, self.branch] * (self.depth < 3),
        ]
        for _ in range(self.random.randrange(self.steps)):
            values = [*values, *self.random.choice(makers)(values)]
        self.depth -= 1
        return values

    def pick(self, values, fits=lambda x: True):
        found = [x for x in values if fits(x)]
        return self.random.choice(found[-4:] if self.random.random() < 0.6 else found) if found else None

    def like(self, values, x):
        """A value of the same type: an old one, a constant, or one that is cast and broadcast."""
        xp, chance = self.xp, self.random.random()
        if chance < 0.1:
            return xp.full(x.shape, self.random.randrange(2), x.dtype)
        fits = (lambda y: y.shape in (x.shape, x.shape[1:], ())) if chance < 0.3 else (lambda y: y.shape == x.shape)
        found = self.pick([x, *values], fits)
        return xp.broadcast_to(xp.astype(found, x.dtype), x.shape)

    def small(self, x):
        return x if x.dtype == bool else self.xp.fmod(self.xp.absolute(x), x.dtype.type(7))

    def number(self, values):
        x = self.pick(values)
        return self.xp.astype(self.xp.sum(x, tuple(range(x.ndim)), False), np.dtype("int64"))

    def arithmetic(self, values):
        x = self.pick(values)
        y, name = self.like(values, x), self.random.choice(["add", "multiply", "maximum", "less", "where"])
        return [
            self.xp.where(x > y, x, self.like(values, x))
            if name == "where"
            else self.small(getattr(self.xp, name)(x, y))
        ]

    def view(self, values):
        x = self.pick(values)
        if x.ndim and self.random.random() < 0.5:
            return [self.xp.getitem(x, (self.random.choice([slice(None, None, -1), slice(1, None)]),))]
        return [self.xp.transpose(x, tuple(range(x.ndim))[::-1])]

    def index(self, values, x):
        items = []
        for length in x.shape[: self.random.randint(1, x.ndim)]:
            computed = self.number(values) % length
            several = (self.xp.arange(3) * computed) % length - self.random.choice([0, length])
            items.append(
                self.random.choice([computed, computed, several, self.random.randrange(length), slice(1, None)])
            )
        return tuple(items)

    def read(self, values):
        x = self.pick(values, lambda x: x.ndim and x.size)
        return [] if x is None else [self.xp.getitem(x, self.index(values, x))]

    def write(self, values, x=None):
        x = self.pick(values, lambda x: x.ndim and x.size) if x is None else x
        if x is None or not (x.ndim and x.size):
            return []
        index = self.index(values, x)
        value = self.like(values, self.xp.getitem(x, index))
        return [self.random.choice([self.xp.setitem, self.xp.add_at])(x, self.small(value), index)]

    def reduce(self, values):
        x = self.pick(values)
        axes = tuple(axis for axis, length in enumerate(x.shape) if length and self.random.random() < 0.6)
        return [
            self.small(
                self.xp.astype(
                    self.random.choice([self.xp.sum, self.xp.max])(self.small(x), axes, False), np.dtype(float)
                )
            )
        ]

    def product(self, values):
        x = self.pick(values, lambda x: x.ndim == 2 and x.dtype.kind == "f" and x.shape[0] < 100)
        if x is None:
            return []
        return [self.small(self.xp.matmul(self.small(x), self.xp.transpose(self.small(self.like(values, x)), (1, 0))))]

    def join(self, values):
        x = self.pick(values, lambda x: x.ndim < 3)
        return (
            []
            if x is None
            else [self.xp.concatenate([self.xp.reshape(y, (1, *x.shape)) for y in (x, self.like(values, x))], 0)]
        )

    def pad(self, values):
        x = self.pick(values, lambda x: x.ndim < 3 and x.size < 2000)
        for axis in range(0 if x is None else x.ndim):
            edge = self.xp.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), self.random.randrange(2), x.dtype)
            x = self.xp.concatenate([edge, x, edge], axis)
        return [] if x is None else [x]

    def spread(self, values):
        """Adds a part of an array to several shifted places of another, as the gradient of a stencil does."""
        x = self.pick(values, lambda x: x.ndim and x.shape[-1] > 3)
        if x is None:
            return []
        places = [(..., slice(start, x.shape[-1] - 2 + start)) for start in range(3)]
        total, part = self.like(values, x), self.small(self.xp.getitem(x, places[1]))
        for index in self.random.choices(places, k=4):
            total = self.xp.add_at(total, part, index)
        return [self.small(self.xp.maximum(total, x))]

    def on_host(self, values):
        x = self.pick(values)
        return [self.xp.host_call(np.flip, [x], x.shape, x.dtype)]

    def following(self, values, x):
        """The next value of a carry, or a result of a branch. Writes in place get more than their share."""
        return next(iter(self.write(values, x)), x) if self.random.random() < 0.3 else self.like(values, x)

    def body(self, values, carries, *others):
        inside = self.block([*values, *others, *carries])
        rows = [self.pick(inside, lambda x: x.size < 2000) for _ in range(self.random.randrange(3))]
        return [*(self.following(inside, x) for x in carries), *(x for x in rows if x is not None)]

    def carries(self, values):
        first = [self.pick(values) for _ in range(self.random.randrange(3))]
        return [*first, *(self.like(values, x) for x in first if self.random.random() < 0.5)]

    def fixed_loop(self, values):
        firsts, model = self.carries(values), self.pick(values, lambda x: x.ndim and x.shape[0] < 10)
        is_scan = model is not None and self.random.random() < 0.6
        scanned = [model, self.like(values, model)] if is_scan else []
        count, size = model.shape[0] if is_scan else self.random.choice([0, 1, 2, 3, 4]), len(firsts)
        return loop(
            self.xp,
            lambda i, *taken: self.body(values, taken[:size], i, *taken[size:]),
            firsts,
            scanned,
            count=count,
            reverse=self.random.random() < 0.4,
        )

    def open_loop(self, values):
        """A loop that runs while a condition holds, and then up to two that each scan the stacks of the last."""
        xp, firsts, limit = self.xp, self.carries(values), self.number(values) % 5

        def body(i, goes_on, count, *carries):
            return [count + 1 < limit, count + 1, *self.body(values, carries, i)]

        _, count, *ends = loop(xp, body, [limit > 0, xp.full((), 0, limit.dtype), *firsts], count=Count.WHILE)
        results, stacks = [count, *ends[: len(firsts)]], ends[len(firsts) :]
        for _ in range(self.random.randrange(3)):
            size = len(firsts := self.carries([*values, *results]))

            def scan(i, *taken, size=size):
                return self.body(values, taken[:size], i, *taken[size:])

            ends = loop(xp, scan, firsts, stacks, count=count, reverse=self.random.random() < 0.6)
            results, stacks = [*results, *ends[:size]], ends[size:]
        return results

    def branch(self, values):
        models = [self.pick(values) for _ in range(self.random.randint(1, 3))]

        def side():
            inside = self.block(values)
            return [x if self.random.random() < 0.3 else self.following(inside, x) for x in models]

        return branch(self.xp, self.number(values) % 2 == 0, side, side)
