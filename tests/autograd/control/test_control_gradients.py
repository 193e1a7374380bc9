"""Derivatives and batches of loops and branches: compiled code against eager code, and that against the definitions."""

import tracemalloc

import numpy as np
import pytest

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.autograd import trees
from tapegrad.backends.compiler.ir.checker import check
from tapegrad.backends.compiler.ir.graph import LOOP
from tapegrad.backends.compiler.simplify.pipeline import simplify

X, DIRECTION = np.array([0.3, -0.8, 1.1]), np.array([1.0, 0.5, -2.0])
BATCH = np.stack([X, -X, X[::-1] * 2, X / 5])
ROWS = np.cos(np.arange(15.0)).reshape(5, 3)


def recurrence(x):
    def step(h, row):
        h = tg.tanh(h * x + row), tg.exp(-h * h)
        return h[0], h[1] @ x

    last, ys = tg.scan(step, x, ROWS * x, reverse=True)
    return (last * last).sum() + ys[1:].prod()


def shifting(x):
    return tg.fori_loop(0, 4, lambda i, c: (c[1], c[2], c[2] * x.sum() + i * c[0]), (1.0, 2.0, 0.5))[1]


def iteration(x):
    def step(state):
        y, _, count = state
        new = (y + (1 + x * x) / y) / 2
        return new, tg.sqrt(((new - y) ** 2).sum()), count + 1

    return tg.while_loop(lambda state: state[1] > 1e-3, step, (tg.ones(3), 1.0, 0))[0].prod()


def choice(x):
    return tg.cond(x[0] > 0, lambda y: tg.log(x[0]) * tg.exp(y).sum(), lambda y: tg.sqrt(-y[0]) * y[1], x * 2)


def table(x):
    def row(i, u):
        def cell(j, u):
            u[i, j] = tg.cond(u[i - 1, j] > 0, lambda: tg.sin(u[i - 1, j] * x[j]), lambda: u[i, j - 1] * x[j])
            return u

        return tg.fori_loop(0, 3, cell, u)

    return (tg.fori_loop(1, 4, row, tg.ones((4, 3)) * x) ** 2).sum()


def loops_in_a_branch(x):
    def shrink(y):
        return tg.while_loop(lambda y: (y * y).sum() > 0.3, lambda y: tg.sin(y) * 0.8, y)

    def step(y, row):
        return tg.cond(y[0] * row[0] > 0, shrink, lambda y: y + row * x, y), None

    return tg.scan(step, x, ROWS)[0].sum()


def descent(x):
    slope = tg.grad(lambda y: tg.fori_loop(0, 2, lambda i, z: tg.sin(z) * x, y).sum())
    return tg.while_loop(lambda s: s[1] < 1 + abs(x[0]) * 3, lambda s: (s[0] - 0.3 * slope(s[0]), s[1] + 1), (x, 0))[0][
        0
    ]


def checkpointed(x):
    def long(y):
        y, ys = tg.scan(lambda y, t: (tg.checkpoint(lambda: tg.sin(y * x + t)), y[0]), y, np.arange(18.0), reverse=True)
        return tg.while_loop(lambda s: s[1] < 4 + 3 * x[0], lambda s: (tg.cos(s[0]) * x, s[1] + 1), (y, 0))[0] * ys[3]

    return tg.checkpoint(long, x).sum()


FUNCTIONS = [recurrence, shifting, iteration, choice, table, loops_in_a_branch, descent, checkpointed]
TRANSFORMS = {
    "value_and_grad": lambda f: tg.value_and_grad(f),
    "jvp": lambda f: lambda x: tg.jvp(f, (x,), (DIRECTION,)),
    "hessian": tg.hessian,
    "third": lambda f: tg.grad(lambda x: tg.jvp(tg.grad(f), (x,), (DIRECTION,))[1][0]),
    "vmap": lambda f: lambda x: tg.vmap(f)(x * BATCH),
    "vmap of grad": lambda f: lambda x: tg.vmap(tg.grad(f))(x * BATCH),
    "grad of vmap": lambda f: tg.grad(lambda x: (tg.vmap(lambda row: f(row * x) * f(x))(BATCH) ** 2).sum()),
    "vmap of vmap": lambda f: lambda x: tg.vmap(lambda a: tg.vmap(lambda b: f(a * x + b))(BATCH[:2]))(BATCH),
}


def assert_alike(ours, expected):
    for a, b in zip(trees.leaves(ours), trees.leaves(expected), strict=True):
        np.testing.assert_allclose(tg.asarray(a).numpy(), tg.asarray(b).numpy(), 1e-9, 1e-11, equal_nan=False)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_eager_gradients_are_the_slopes_and_batches_are_their_examples(function):
    assert tg.gradcheck(function, X)
    each = [tg.value_and_grad(function)(x) for x in BATCH]
    assert_alike(tg.vmap(tg.value_and_grad(function))(BATCH), tuple(map(np.stack, zip(*each))))


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.quick(function=[*FUNCTIONS][::2])
def test_compiled_code_agrees_with_eager_code(function, transform):
    eager = TRANSFORMS[transform](function)
    compiled = tg.jit(eager)
    for x in (X, -X):
        assert_alike(compiled(x), eager(x))
    (program,) = compiled.programs
    check(program.graph)


def _unused_slope(x):
    root = tg.sqrt(x @ x) * tg.log(x).sum()
    return tg.cond(x[0] > 0, lambda: root, lambda: x.sum())


def _padded(x):
    rows = np.array([[1.0], [2.0], [np.nan]])
    ys = tg.scan(lambda h, row: (h * row + x, h * row), x + 1, rows)[1]
    return tg.where(np.isnan(rows), 0, ys).sum()


def _last_pass(x):
    return tg.fori_loop(0, 2, lambda i, c: (tg.sqrt((x @ x + 1 - i)[None] @ tg.ones(1)), c[0] + c[1]), (0.0, x[0]))[1]


@pytest.mark.parametrize("function", [_unused_slope, _padded, _last_pass])
@pytest.mark.parametrize("transform", [tg.grad, tg.hessian, lambda f: lambda x: tg.jvp(f, (x,), (DIRECTION,))[1]])
@np.errstate(all="ignore")
def test_what_eager_code_leaves_out_makes_no_nan(function, transform):
    expected, compiled = transform(function)(np.zeros(3)), tg.jit(transform(function))
    np.testing.assert_allclose(compiled(np.zeros(3)), expected)
    assert transform is not tg.grad or np.isfinite(expected).all()
    np.testing.assert_allclose(compiled(abs(X)), transform(function)(abs(X)))


def test_a_real_nan_is_kept_and_the_step_is_taken_once():
    steps = tg.zeros(())

    @tg.jit
    def slope(x):
        steps.copy_(steps + 1)
        return tg.grad(lambda x: tg.fori_loop(0, 2, lambda i, y: tg.sqrt(y) ** 2, x))(x)

    assert [slope(4.0), np.isnan(slope(0.0)), slope(4.0), steps.item()] == [1, True, 1, 3]


def test_an_example_that_does_not_take_a_branch_cannot_fail_in_it(mode):
    weights, values = Tensor(np.eye(2), requires_grad=True), Tensor([5.0, 7.0])

    def function(matrix, i):
        def risky():
            factor = tg.linalg.cholesky(matrix @ weights)
            return tg.while_loop(lambda y: y != 0, lambda y: y - 1, i) + values[i] * factor.sum()

        return tg.cond(matrix[0, 0] > 0, risky, lambda: matrix.sum())

    def total(matrices, places):
        results = tg.vmap(function)(matrices, places)
        return results.detach(), tg.autograd.grad(results.sum(), weights)[0]

    results, slope = mode(total)(np.array([-np.eye(2), 4 * np.eye(2), 0 * np.eye(2)]), np.array([-9, 1, 9]))
    assert results.tolist() == [-2, 28, 0]
    assert np.diag(slope.numpy()).tolist() == [7, 7]


def test_only_the_examples_that_take_a_branch_get_its_writes(mode):
    def function(x):
        seen = tg.zeros(2)
        tg.cond(x > 0, lambda: seen.__setitem__(0, 1), lambda: seen.__setitem__(1, x))
        tg.while_loop(lambda i: i < x, lambda i: (seen.copy_(seen * 2), i + 1)[1], 0)
        return seen

    assert mode(tg.vmap(function))(np.array([1.0, -2.0, 3.0])).tolist() == [[2, 0], [0, -2], [8, 0]]


def test_the_condition_is_not_tested_again_for_an_example_that_has_finished(mode):
    def function(x):
        tests = tg.zeros(())
        tg.while_loop(lambda i: (tests.copy_(tests + 1), i < x)[1], lambda i: i + 1, 0)
        return tests * 1

    assert mode(tg.vmap(function))(np.array([1, 0, 3])).tolist() == [2, 1, 4]


def test_only_the_examples_that_take_a_branch_get_its_new_data(mode):
    def function(x):
        seen = tg.ones(1)
        tg.cond(x > 0, lambda: setattr(seen, "data", seen * 2), lambda: None)
        return seen[0]

    assert mode(tg.vmap(function))(X).tolist() == [2, 1, 2]


def test_a_view_that_is_first_read_in_a_branch_stays_each_examples_own(mode):
    def function(x, i):
        grid = tg.asarray(ROWS) * x[0]

        def inside():
            row = grid[i]
            row[0] = 7
            return tg.cond(x[0] > 0.1, lambda: row * 2, lambda: x) + row

        return tg.cond(i < 5, inside, lambda: x)

    places = np.array([0, 1, 99, 3])
    assert_alike(mode(tg.vmap(function))(BATCH, places), tg.stack(list(map(function, BATCH, places))))


def test_a_scan_of_no_passes_does_not_hold_what_its_function_read():
    def function(x):
        local = tg.zeros(3)
        tg.scan(lambda c, _: (c, local * 2), None, length=0)
        local[0] = x
        return local.sum()

    assert_alike(tg.vmap(function)(np.arange(3.0)).astype("float64"), np.arange(3.0))


def test_a_batch_or_a_scan_under_vmap_may_be_empty(mode):
    def function(x):
        last, _ = tg.scan(lambda c, row: (c * x, c + row), x, ROWS[:0])
        return choice(last) + iteration(x)

    assert mode(tg.vmap(function))(BATCH[:0]).shape == (0,)
    assert_alike(mode(tg.vmap(function))(BATCH), np.array([choice(x) + iteration(x) for x in BATCH]))


def test_a_rule_on_plain_arrays_sends_a_jacobian_into_reverse_mode():
    sine = tg.primitive(np.sin, lambda g, out, x: g * np.cos(x))
    jacobian = tg.jacobian(lambda x: tg.scan(lambda y, _: (sine(y), y), x, length=4)[1])
    assert_alike(tg.jit(jacobian)(0.5), jacobian(0.5))


def stacked_bytes(function, x):
    """The bytes in the stacks of the gradient's graph, counting those inside a loop once."""
    compiled = tg.jit(tg.grad(function))
    assert_alike(compiled(x), tg.grad(function)(x))

    def inside(graph):
        stacks = [y for x in graph.equations if x.primitive == LOOP for y in x.results[x.settings[0].carries :]]
        regions = [region for x in graph.equations for region in x.regions]
        return sum(abs(x.type.size) * x.type.dtype.itemsize for x in stacks) + sum(map(inside, regions))

    return inside(simplify(compiled.programs[0].graph))


def test_the_backward_pass_keeps_only_what_it_needs():
    x = np.linspace(0, 1, 50)
    assert stacked_bytes(lambda x: tg.fori_loop(0, 100, lambda i, y: y * 0.9 + y[::-1] * 0.1, x).sum(), x) == 0
    polynomial = stacked_bytes(lambda x: tg.fori_loop(0, 100, lambda i, y: (y * y + 0.1) * (y - x) * y, x).sum(), x)
    assert polynomial == 100 * x.nbytes


@pytest.mark.parametrize("inside", ["loop", "branch", "inner loop"])
def test_a_write_by_index_keeps_only_what_it_read(inside):
    def write(i, u):
        u[i + 1] = u[i] * u[i] + u[i + 1]
        return u

    body = {
        "loop": write,
        "branch": lambda i, u: tg.cond(u[i] < 0.2, write, lambda i, u: u, i, u),
        "inner loop": lambda i, u: tg.fori_loop(0, 2, lambda j, u: write(i, u), u),
    }[inside]
    assert stacked_bytes(lambda u: tg.fori_loop(0, 199, body, u).sum(), np.linspace(0, 0.1, 200)) <= 200 * 64


def test_a_second_derivative_of_a_write_by_index_keeps_only_what_it_read():
    def write(i, u):
        u[i + 1] = u[i] * u[i] + u[i + 1]
        return u

    x = np.linspace(0, 0.1, 200)
    slope = tg.grad(lambda u: (tg.fori_loop(0, 199, write, u) ** 2).sum())
    assert stacked_bytes(lambda u: slope(u) @ x, x) <= 200 * 128


def test_under_vmap_a_write_by_index_and_its_gradient_touch_only_their_row():
    def write(i, u):
        u[i + 1] = u[i] * u[i]
        return u

    eager = tg.vmap(tg.grad(lambda u: tg.fori_loop(0, 4, write, u).sum()))
    rows = np.tile(ROWS, 4)  # too wide to be carried in registers
    compiled, batch = tg.jit(eager), np.stack([rows, rows / 2])
    assert_alike(compiled(batch), eager(batch))
    bodies = [x.regions[0] for x in simplify(compiled.programs[0].graph).equations if x.primitive == LOOP]
    large = {x.primitive for body in bodies for x in body.equations if x.results[0].type.size >= rows.size}
    assert large == {"setitem", "add_at"}


def _waves(x):
    return tg.fori_loop(0, 400, lambda i, y: tg.sin(y[::-1]), x)


@pytest.mark.parametrize(
    "function",
    [
        tg.grad(lambda x: tg.checkpoint(_waves, x).sum()),
        tg.vmap(lambda row: tg.cond(row[0] > 0, _waves, tg.sin, row)),
    ],
    ids=["grad of a checkpoint", "a branch under vmap"],
)
def test_eager_code_does_not_hold_every_pass(function):
    x = np.ones((2, 8000))
    function(x)
    tracemalloc.start()
    function(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * x.nbytes


@pytest.mark.parametrize("where", ["around", "around a while loop", "inside"])
def test_a_checkpoint_keeps_about_the_square_root(where):
    def run(y, steps):
        return tg.fori_loop(0, steps, lambda i, y: tg.sin(y), y)

    function = {
        "around": lambda x: tg.checkpoint(run, x, 410).sum(),
        "around a while loop": lambda x: tg.checkpoint(run, x, Tensor(50)).sum(),
        "inside": lambda x: tg.fori_loop(0, 20, lambda i, y: tg.checkpoint(run, y, 15), x).sum(),
    }[where]
    x = np.linspace(0, 1, 100)
    assert x.nbytes < stacked_bytes(function, x) <= 55 * x.nbytes
