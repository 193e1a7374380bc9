"""Which loops have their shifted arrays computed in pieces, and that this changes no bit of a result."""

import random

import numpy as np
import pytest
from programs import graph_of
from regions import loop
from tangles import after

import tapegrad as tg
from tapegrad.backends.compiler.simplify import shifts
from tapegrad.backends.compiler.simplify.pipeline import simplify

LENGTH = shifts.SHORTEST_ROW + 3


def numbers(*shape):
    return np.random.default_rng(sum(shape)).integers(-2, 3, shape).astype(float)


def cut(xp, x, start, stop):
    return xp.getitem(x, (..., slice(start, stop)))


def rolled(xp, x, by=1):
    return xp.concatenate([cut(xp, x, -by, None), cut(xp, x, None, -by)], x.ndim - 1)


def is_rewritten(body, shape):
    """`body` takes the namespace, the carry and an array from outside the loop."""
    inputs = numbers(*shape), numbers(shape[-1])
    graph = graph_of(lambda xp, y, c: tuple(loop(xp, lambda i, y: [body(xp, y, c)], [y], count=3)), *inputs)
    graph = simplify(graph, "cuda")  # which runs all the other passes
    return after(shifts.fuse_shifts, graph, *inputs) is not graph


def two_stages(xp, y, c):
    return y + c * rolled(xp, y - rolled(xp, y))


def many_stages(xp, y, c):
    for _ in range(8):
        y = rolled(xp, y) - rolled(xp, y, -1) + y
    return y


@pytest.mark.parametrize(
    ("body", "shape", "expected"),
    [
        (two_stages, (LENGTH,), True),
        (two_stages, (2, LENGTH), True),
        (two_stages, (LENGTH, 8), False),
        (many_stages, (LENGTH,), False),
        (lambda xp, y, c: y + rolled(xp, y, LENGTH // 2), (LENGTH,), False),
        (lambda xp, y, c: c + xp.setitem(y, cut(xp, c, 1, None), (slice(None, -1),)), (LENGTH,), False),
    ],
)
def test_only_shifts_of_long_rows_that_add_little_work_are_cut(body, shape, expected):
    assert is_rewritten(body, shape) == expected


def random_body(seed, shape):
    def body(xp, y, c):
        draw, values = random.Random(seed), [y, y * c]
        for _ in range(5):
            a, b, by = values[-1], draw.choice(values), draw.randint(1, 3)
            zeros, inner = xp.broadcast_to(xp.asarray(0.0), shape), (..., slice(by, -1))
            makers = [
                lambda a=a, by=by: rolled(xp, a, by * draw.choice([-1, 1])),
                lambda a=a, b=b: xp.where(a > b, a, c) - cut(xp, b, 0, 1),
                lambda a=a, b=b: xp.floor(a / 2) + xp.getitem(b, (..., slice(None, None, -1))),
                lambda a=a, b=b, by=by, inner=inner: xp.add_at(b - c, cut(xp, a, 0, -by - 1), inner),
                lambda a=a, by=by, zeros=zeros, inner=inner: xp.setitem(zeros, cut(xp, a, by + 1, None), inner),
                lambda a=a, inner=inner: xp.setitem(a + 1, cut(xp, c, 2, 3), inner),
            ]
            values.append(draw.choice(makers)())
        return values[-1] - values[-2]

    return body


@pytest.mark.parametrize("shape", [(LENGTH,), (2, LENGTH)])
def test_random_bodies_keep_their_meaning(shape):
    assert sum(is_rewritten(random_body(seed, shape), shape) for seed in range(60)) > 30


@pytest.mark.parametrize("shift", [lambda u: np.roll(u, 1), lambda u: np.pad(u, 1)[2:]])
@pytest.mark.parametrize("count", [1, 3])
def test_a_compiled_gradient_is_the_eager_one(shift, count):
    def loss(c):
        return np.sum(tg.fori_loop(0, count, lambda i, u: u + c * shift(u - c * shift(u)), c) ** 2)

    np.testing.assert_array_equal(tg.jit(tg.grad(loss))(numbers(LENGTH)), tg.grad(loss)(numbers(LENGTH)))
