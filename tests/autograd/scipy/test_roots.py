"""`root`, `newton`, `brentq` and `fixed_point`. The op table has their derivatives on linear problems."""

import math

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad.scipy.optimize import brentq, fixed_point, fsolve, newton, root

CUBE_ROOTS = {
    "root": lambda a, jit: root(lambda x: np.array([x[0] * x[1] - a, x[0] ** 2 - x[1]]), [1, 2], jit=jit).x[0],
    "krylov": lambda a, jit: root(lambda x, a: x**3 - a, [1, 2], (a,), "krylov", jit=jit).x[0],
    "newton": lambda a, jit: newton(lambda x: x**3 - a, 1.0, jit=jit),
    "brentq": lambda a, jit: brentq(lambda x: math.pow(x, 3) - a, 0, 5, jit=jit),
    "fixed_point": lambda a, jit: fixed_point(lambda x: math.sqrt(a / x), 1.0, jit=jit),
    "many fixed points": lambda a, jit: fixed_point(lambda x: np.sqrt(a / np.roll(x, 1)), np.ones(200), jit=jit)[0],
}


@pytest.mark.parametrize("name", CUBE_ROOTS)
def test_two_derivatives(name):
    solve = CUBE_ROOTS[name]
    assert_allclose(tg.value_and_grad(tg.grad(lambda a: solve(a, False)))(8.0), (1 / 12, -1 / 144), 1e-6)


@pytest.mark.parametrize("name", ["root", "brentq"])
def test_a_compiled_solve_under_vmap(name):
    solve = CUBE_ROOTS[name]
    assert_allclose(tg.vmap(tg.grad(lambda a: solve(a, True)))(np.array([8.0, 27.0])), [1 / 12, 1 / 27], 1e-6)


def test_a_start_at_the_solution_takes_no_step_and_still_has_the_gradient():
    assert_allclose(tg.grad(lambda a: fsolve(lambda x: x * x - a, 2.0, jit=False)[0])(4.0), 0.25)


def test_the_result_is_like_scipys():
    def equations(x):
        return [x[0] ** 3 + x[1] - 3, np.exp(x[1]) - x[0] - 2]

    result = root(equations, [0, 0])
    assert result.success and result["nfev"] > 1
    assert_allclose(result.x.tolist(), scipy.optimize.root(equations, [1, 1]).x)
    assert_allclose(result.fun.tolist(), 0, atol=1e-10)


def test_a_third_derivative_is_not_a_finite_number():
    with np.errstate(all="ignore"):
        assert not np.isfinite(tg.grad(tg.grad(tg.grad(lambda a: CUBE_ROOTS["newton"](a, False))))(8.0))


@pytest.mark.parametrize(
    ("solve", "error", "message"),
    [
        (lambda a: root(lambda x: x * x + a, 1.0, jit=False).x[0], RuntimeError, "no progress"),
        (lambda a: root(lambda x: x * x + a - 1, 1.0, jit=False).x[0], np.linalg.LinAlgError, "singular"),
        (lambda a: root(lambda x: [a, a], 1.0).x[0], ValueError, "one number for each unknown"),
        (lambda a: fixed_point(lambda x: x + a, 1.0), RuntimeError, "did not converge"),
        (lambda a: brentq(lambda x: x + a, 0, 1), ValueError, "different signs"),
        (lambda a: brentq(lambda x: a / x, -1, 2), RuntimeError, "a pole"),
        (lambda a: brentq(lambda x: np.sign(x - 1) + 0.1 * a * x, 0, 3), RuntimeError, "jumps across 0"),
    ],
)
def test_failures_are_loud(solve, error, message):
    with pytest.raises(error, match=message):
        tg.grad(solve)(1.0)
