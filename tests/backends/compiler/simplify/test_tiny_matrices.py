"""In a loop, a stack of tiny matrices becomes one vector for each element of a matrix."""

import math
import random

import numpy as np
import pytest
from programs import graph_of, run_on_cpu
from regions import branch, loop
from tangles import after, agrees, outline

import tapegrad as tg
from tapegrad.backends.compiler.ir.graph import Count
from tapegrad.backends.compiler.simplify.pipeline import simplify

RANDOM = np.random.default_rng(0)


def arm(angles):
    frame, tip = np.eye(3), np.zeros(3)
    for angle in angles:
        c, s = np.cos(angle), np.sin(angle)
        frame = frame @ tg.asarray([[c, -s, 0.0], [0.0, 0.0, 1.0], [s, c, 0.0]])
        tip = tip + frame[:, 0]
    return np.sum((tip - 1) ** 2)


def chain(stacks, step=np.matmul):
    return tg.scan(lambda a, b: (step(a, b), None), stacks[0], stacks)[0].sum()


def products_of_stacks(function, x):
    """How many are left, once the results are found to be those of eager code."""
    compiled = tg.jit(function)
    np.testing.assert_allclose(compiled(x), function(x), rtol=1e-9, atol=1e-11)
    return outline(simplify(compiled.programs[0].graph)).count("matmul")


def test_the_hessian_of_a_chain_keeps_only_the_products_of_single_matrices():
    x = RANDOM.normal(size=20)
    assert products_of_stacks(tg.hessian(arm), x) <= products_of_stacks(tg.grad(arm), x) + 1


def test_a_gradient_reads_the_stacks_of_the_pieces():
    assert not products_of_stacks(tg.grad(chain), RANDOM.normal(size=(4, 9, 2, 2)))


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (chain, (4, 9, 5, 5)),
        (chain, (4, 6, 2, 2)),
        (lambda x: x[0] @ x[1], (2, 9, 2, 2)),
        (lambda x: chain(x, lambda a, b: np.linalg.inv(a @ b)), (4, 9, 2, 2)),
    ],
    ids=["larger matrices", "few matrices", "no loop", "a solver in the loop"],
)
def test_a_product_stays_whole_with(function, shape):
    assert products_of_stacks(function, RANDOM.normal(size=shape))


def test_the_number_of_matrices_may_change():
    compiled = tg.jit(chain)
    for count in (9, 12, 17, 3, 1):
        x = RANDOM.normal(size=(4, count, 2, 2))
        np.testing.assert_allclose(compiled(x), chain(x), rtol=1e-12)


class Stacks:
    """A random program of loops over stacks. Its values are whole numbers below 7, so results are exact."""

    def __init__(self, seed):
        self.random, numbers = random.Random(seed), np.random.default_rng(seed)
        self.count, self.side = n, k = self.random.choice([8, 9, 12]), self.random.choice([2, 2, 3])
        self.shapes = [(n, k, k), (n, k), (k, k), (k, n, k), (n,), ()]
        self.inputs = [np.array(numbers.integers(0, 7, shape), float) for shape in self.shapes]
        self.graph = graph_of(self.program, *self.inputs)

    def program(self, xp, *inputs):
        self.xp = xp
        return tuple(self.random.choice([self.there_and_back, self.until_done])(list(inputs), 0))

    def pick(self, values, fits=lambda shape: True):
        found = [x for x in values if fits(x.shape)]
        return self.random.choice(found[-3:] if self.random.random() < 0.7 else found)

    def like(self, values, shape):
        return self.pick(values, shape.__eq__)

    def block(self, values, depth, length=5):
        makers = [self.product, self.blend, self.view, self.view, self.reduce, self.write, self.join]
        for _ in range(length):
            maker = self.random.choice(makers + [self.there_and_back, self.choose] * (depth < 2))
            values = [*values, *[self.xp.remainder(x, 7) for x in maker(values, depth)]]
        return values

    def product(self, values, depth):
        a = self.pick(values, lambda shape: len(shape) > 1 and shape[-1] == self.side)
        b = self.pick(values, lambda shape: shape[-2:-1] == (self.side,) and shape[:-2] in ((), a.shape[:-2]))
        return [self.xp.matmul(a, b)]

    def blend(self, values, depth):
        a = self.pick(values)
        b = self.pick(values, lambda shape: len(shape) <= a.ndim and all(map(_stretches, shape[::-1], a.shape[::-1])))
        return [self.xp.where(b > 2, a * b, a + 1)]

    def index(self, shape):
        short = [slice(None), slice(None, None, -1), slice(1), 0, -1]
        return tuple([self.random.choice(short if n < 5 else [slice(None)] * 20 + short) for n in shape])

    def view(self, values, depth):
        xp, x = self.xp, self.pick(values)
        order = tuple(self.random.sample(range(x.ndim), x.ndim))
        shapes = [tuple([x.shape[i] for i in order]), (math.prod(x.shape[:2]), *x.shape[2:]), (*x.shape, 1)]
        views = [xp.transpose(x, order), xp.reshape(x, self.random.choice(shapes)), xp.getitem(x, self.index(x.shape))]
        return [self.random.choice([*views, xp.broadcast_to(x, (self.random.choice([2, self.count]), *x.shape))])]

    def reduce(self, values, depth):
        x, function = self.pick(values), self.random.choice([self.xp.sum, self.xp.max])
        return [
            function(x, tuple([i for i in range(x.ndim) if self.random.random() < 0.4]), self.random.random() < 0.5)
        ]

    def write(self, values, depth):
        x, function = self.pick(values), self.random.choice([self.xp.setitem, self.xp.add_at])
        shape = np.empty(x.shape)[index := self.index(x.shape)].shape
        return [function(x, self.xp.broadcast_to(self.pick(values, [shape, ()].__contains__), shape), index)]

    def join(self, values, depth):
        x = self.pick(values, len)
        return [self.xp.concatenate([x, self.like(values, x.shape)], self.random.randrange(x.ndim))]

    def choose(self, values, depth):
        def side():
            inner = self.block(values, depth + 1, self.random.choice([0, 2]))
            return [self.like(inner, shape) for shape in self.shapes[:2]]

        return branch(self.xp, self.like(values, ()) < 3, side, side)

    def step(self, values, depth, a, *others):
        """The next values of two carries, and two rows."""
        a = self.xp.remainder(self.xp.matmul(a, self.like([*values, *others], a.shape)) + 1, 7)
        inner = self.block([*values, *others, a], depth + 1)
        return [*[self.like(inner, shape) for shape in self.shapes[:2]], self.pick(inner), inner[-1]]

    def there_and_back(self, values, depth):
        count, carries = self.random.choice([2, 5]), [self.like(values, shape) for shape in self.shapes[:2]]
        there = loop(self.xp, lambda _, *x: self.step(values, depth, *x), carries, count=count)
        if depth:
            return there
        return loop(self.xp, lambda _, *x: self.step(values, 0, *x), there[:2], there[2:], count=count, reverse=True)

    def until_done(self, values, depth):
        def forward(_, flag, count, *carries):
            return [count < 2, count + 1, *self.step(values, 0, *carries)]

        _, count, *there = loop(self.xp, forward, [np.True_, np.int64(0), *values[:2]], count=Count.WHILE)
        return loop(self.xp, lambda _, *x: self.step(values, 0, *x), there[:2], there[2:], count=count, reverse=True)[
            :2
        ]


def _stretches(length, wanted):
    return length in (1, wanted)


@pytest.mark.parametrize("seed", range(20))
def test_random_programs(seed):
    program = Stacks(seed)
    after(simplify, program.graph, *program.inputs)
    if seed < 3:
        agrees(lambda: run_on_cpu(program.graph, *program.inputs), program.graph, *program.inputs)
