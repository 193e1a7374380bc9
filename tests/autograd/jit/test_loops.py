"""Python loops over the elements or rows of one array: they give eager code's results, and cost no more than theirs."""

import numpy as np
import pytest

import tapegrad as tg


def recurrence(u, order):
    x = tg.zeros(len(u))
    for i in range(1, len(u)):
        x[i] = x[i - 1] * u[0, 1] + u[i, 0]
    return x


def tridiagonal_solve(u, order):
    c, x = tg.zeros(len(u)), u[:, 0].copy()
    for i in range(1, len(u)):
        c[i] = -1 / (u[i, 1] + 2 + c[i - 1])
        x[i] = -(x[i] + x[i - 1]) * c[i]
    for i in reversed(range(len(u) - 1)):
        x[i] -= c[i] * x[i + 1]
    return x


def cheapest_path(u, order):
    table = tg.zeros((len(u) + 1, 3))
    for i in range(len(u)):
        for j in range(2):
            table[i + 1][j + 1] = u[i, j] + tg.minimum(table[i, j + 1], table[i + 1][j])
    return table


def recurrent_states(u, order):
    out = tg.zeros(u.shape)
    for t in range(len(u)):
        out[t] = tg.tanh(out[t - 1] @ u[:4] + u[t])
    return out


def columns_from_a_stencil(u, order):
    field = u.T * 2
    for t in range(1, len(u)):
        field[1:-1, t] += field[2:, t - 1] * field[:-2, t - 1]
    return field


def overlapping_shifts(u, order):
    x = u[:, 0] * 2
    for i in range(len(u) - 3):
        x[i + 1 : i + 4] = tg.sin(x[i : i + 3])
    return x


def swaps(u, order):
    x = u * 2
    for i in range(1, len(u)):
        a, b = x[i - 1].copy(), x[i].copy()
        x[i - 1], x[i] = tg.minimum(a, b), tg.maximum(a, b)
    return x * u


def computed_indices(u, order):
    x = tg.ones(len(u))
    for i in range(len(u)):
        x[order[i, 0]] += x[order[i, 1]] * u[i, 0]
    return x


def repeating_indices(u, order):
    x = tg.ones(len(u))
    for i in range(len(u)):
        x[order[i]] = x[order[i - 1]] * u[i]
    return x


def stacked_slices(u, order):
    return tg.concatenate([tg.stack([row[:2] * row[2:] for row in u]), u[:, :2]])


LOOPS = [recurrence, tridiagonal_solve, cheapest_path, recurrent_states, columns_from_a_stencil, overlapping_shifts]
LOOPS += [swaps, computed_indices, repeating_indices, stacked_slices]


def arguments(n):
    random = np.random.default_rng(n)
    order = random.integers(-n, n, (n, 4))
    order[:, 3] = order[:, 0]
    return tg.tensor(random.uniform(0.1, 0.5, (n, 4)), requires_grad=True), tg.tensor(order)


def with_backward(loop):
    def step(u, order):
        u.grad, result = None, loop(u, order)
        (result**2).sum().backward()
        return result.detach(), u.grad

    return step


@pytest.mark.parametrize("loop", LOOPS)
def test_values_and_gradients_are_eager_codes(loop):
    value, gradient = with_backward(loop)(*arguments(12))
    for ours, theirs in zip(tg.jit(with_backward(loop))(*arguments(12)), (value, gradient), strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-11)

    u, order = arguments(12)
    (tg.jit(loop)(u, order) ** 2).sum().backward()
    np.testing.assert_allclose(u.grad.numpy(), gradient.numpy(), rtol=1e-11)


@pytest.mark.parametrize("loop", LOOPS)
def test_four_times_the_steps_cost_four_times_the_work_and_memory(loop):
    def costs(n):
        step = tg.jit(with_backward(loop))
        step(*arguments(n))
        program = step.programs[0]
        return np.array([sum(kernel.points for kernel in program.plan.kernels), program.executable.arena_bytes])

    assert np.all(costs(80) < 4.7 * costs(20))


def test_a_bad_index_late_in_a_loop_leaves_the_state_as_it_was():
    table, order = tg.zeros(30), np.arange(30)

    @tg.jit
    def count(order):
        for i in range(len(order)):
            table[order[i]] += table[i - 1] + 1

    count(tg.tensor(order))
    with pytest.raises(IndexError, match="30"):
        count(tg.tensor(order + 1))
    np.testing.assert_array_equal(table.numpy(), order + 1)


@pytest.mark.parametrize("as_index", [int, tg.tensor])
def test_a_write_to_a_row_of_a_tensor_from_outside_touches_no_other(as_index):
    cache, expected = tg.ones(100, 3), np.ones((100, 3))

    @tg.jit
    def advance(t, row):
        before = cache[t - 1] * 2
        cache[t] += before * row
        cache[t + 1] = cache[0]
        return before + cache[t]

    for t in (1, 2, 3):
        expected[t] += 2 * expected[t - 1] * [1, 2, 3]
        result = advance(as_index(t), np.array([1.0, 2, 3]))
        np.testing.assert_array_equal(result.numpy(), 2 * expected[t - 1] + expected[t])
    np.testing.assert_array_equal(cache.numpy(), expected)
    assert max(kernel.points for kernel in advance.programs[0].plan.kernels) == 3
