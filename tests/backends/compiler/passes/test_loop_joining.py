"""Sums over pairs: short axes are unrolled, cheap arrays are computed again, and loops are joined."""

import itertools

import numpy as np
import pytest
from processors import TARGETS
from programs import Loop, Program, execute, kernels

import tapegrad as tg
from tapegrad import backends
from tapegrad.backends.compiler.cpu import phases, stages
from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.passes import loop_joining, short_axes


def points(*shape, dtype="float64"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def gravity(x):
    apart = x[:, None] - x[None]
    return np.sum((np.sum(apart * apart, axis=-1) + 0.5) ** -0.5)


def springs(x):
    i, j = np.triu_indices(len(x), 1)
    return np.sum((np.linalg.norm(x[i] - x[j], axis=1) - 1) ** 2)


def nearest(x):
    return np.sum(np.min(np.sum((x[::2, None] - x[None, 1::2]) ** 2, axis=-1), axis=1))


def assert_is_eager(function, x, tolerance=1e-12):
    """Gives the program."""
    compiled = tg.jit(tg.value_and_grad(function))
    for ours, eager in zip(compiled(x), tg.value_and_grad(function)(x)):
        np.testing.assert_allclose(ours, eager, rtol=0, atol=tolerance * np.abs(eager).max(), strict=True)
    return compiled.programs[0]


@pytest.mark.parametrize(("function", "width"), [(gravity, 2), (gravity, 10), (springs, 3)])
def test_energy_and_forces_take_one_loop_that_stores_nothing_of_the_pairs(function, width):
    program = assert_is_eager(function, points(301, width))
    assert sum(kernel.points > 10_000 for kernel in program.plan.kernels) == 1
    assert program.executable.arena_bytes < 301 * width * 8 * (8 + 2 * program.executable.threads)


@pytest.mark.parametrize("function", [gravity, nearest])
def test_the_differences_of_long_rows_are_never_stored(function):
    assert assert_is_eager(function, points(100, 40)).executable.arena_bytes < 50 * 50 * 40 * 8


def test_long_columns_of_float32_are_summed_in_float64():
    def totals(x, y):
        terms = np.abs(x[:, None] - y)
        return terms.sum(0), terms.sum(1)

    x, y = np.full(100_000, 0.1, "float32"), np.zeros(8, "float32")
    np.testing.assert_allclose(tg.jit(totals)(x, y)[0], 10_000, rtol=1e-7)


@pytest.mark.parametrize("function", [gravity, nearest])
def test_a_length_that_changes_gives_the_bits_of_a_fixed_one(function):
    compiled = tg.jit(tg.grad(function))
    for count in (170, 190, 202):
        ours = compiled(points(count, 3))
    np.testing.assert_array_equal(ours, tg.jit(tg.grad(function))(points(202, 3)))
    assert len(compiled.programs) == 2


def test_loops_stay_apart_if_one_needs_a_total_of_the_other():
    def function(xp, x):
        grown = xp.exp(x)
        return grown / xp.sum(grown, (1,), True)

    assert kernels(function, points(20, 20), joins_loops=True) == ["loop[20, 20] exp sum", "loop[20, 20] divide"]


class Pairs(Program):
    """A random program that works mostly on the pairs of rows of two arrays, or on rows that it picks."""

    def makers(self):
        rows, columns, width = *self.lengths[:2], self.random.choice([2, 3])
        self.lengths = [min(rows, 17), min(columns, 17), width]
        dtype = self.random.choice(["float32", "float64"])
        x, y = (self.new_input((length, width), dtype) for length in self.lengths[:2])
        picks = self.new_input(self.lengths[:2], "int64", -self.lengths[0], self.lengths[0])
        if self.random.random() < 0.3:
            self.pairs = self.add(lambda xp, x, picks: xp.getitem(x, (picks,)), x, picks)
        else:
            self.pairs = self.add(lambda xp, x, y: xp.getitem(x, (slice(None), None)) - y, x, y)
        self.target, self.picks = x, picks
        return [*super().makers(), *[self.contract, self.spread, self.scatter] * 4]

    def like_pairs(self):
        return self.pick(lambda x: x.shape == self.values[self.pairs].shape)

    def contract(self, _):
        axes = self.random.choice([(2,), (2,), (0,), (1,), (0, 1), (1, 2), (0, 1, 2)])
        name = self.random.choice(["sum", "sum", "max"])
        self.add(lambda xp, x: getattr(xp, name)(x, axes, True), self.like_pairs())

    def spread(self, _):
        other, name = self.partner(self.values[self.pairs].shape), self.random.choice(["multiply", "add"])
        self.add(lambda xp, a, b: getattr(xp, name)(a, b), self.like_pairs(), other)

    def scatter(self, _):
        def add(xp, x, terms, picks):
            return xp.add_at(x, terms, (picks,))

        if self.values[terms := self.like_pairs()].dtype == self.values[self.target].dtype:
            self.target = self.add(add, self.target, terms, self.picks) or self.target

    def graph(self):
        self.outputs = [i for i in self.outputs if self.values[i].shape != self.values[self.pairs].shape]
        return super().graph()


@pytest.fixture
def at_any_size(monkeypatch):
    limits = (loop_joining, "_FEWEST_POINTS"), (short_axes, "_FEWEST_POINTS")
    for module, name in (*limits, (phases, "_SMALL"), (phases, "PER_THREAD")):
        monkeypatch.setattr(module, name, 2)
    backends.set_num_threads(2)
    yield
    backends.set_num_threads(None)


def check_in_turn(program, seed, monkeypatch):
    """A race would show only by luck. Running whole tasks in turn, in either order, always shows it."""
    tasks, step, target = phases.Phase.tasks, (-1) ** seed, list(TARGETS.values())[seed // 2 % len(TARGETS)]
    monkeypatch.setattr(phases.Phase, "tasks", lambda self: [list(itertools.chain(*tasks(self)[::step]))])
    monkeypatch.setattr(stages, "_MOST_JOINED", 0)  # Tiny kernels would take the tasks for one thread's own order.
    program.check(lambda plan, inputs: execute(Executable(plan, target), inputs), joins_loops=True)


@pytest.mark.usefixtures("at_any_size")
@pytest.mark.parametrize(
    ("kind", "seed"), [*itertools.product([Pairs], range(40)), *itertools.product([Program, Loop], range(8))]
)
def test_random_programs(kind, seed, monkeypatch):
    check_in_turn(kind(seed), seed, monkeypatch)


def test_kernels_of_a_loop_body_that_read_one_array_become_one():
    def swirl(x):
        return tg.fori_loop(0, 9, lambda _, y: (np.sin(y[0]) - y[1], np.cos(y[1]) * y[0]), (x, x))

    compiled, x = tg.jit(swirl), points(100)
    np.testing.assert_allclose(compiled(x), swirl(x), atol=1e-12)
    assert [{"sin", "cos"} <= set(str(x).split()) for x in compiled.programs[0].plan.all_kernels()].count(True) == 1
