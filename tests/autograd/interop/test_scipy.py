"""SciPy's optimizers with our derivatives, and the examples that show them."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize
import scipy.stats

import tapegrad as tg

EXAMPLES = Path(__file__).parents[3] / "examples"


def run_example(name, capsys):
    """The script's variables, and the estimates, standard errors and true values that it prints."""
    variables = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
    rows = re.findall(r"(\S+) \+/- (\S+)  \(truth (\S+)\)", capsys.readouterr().out)
    assert len(rows) == len(variables["TRUTH"])
    return variables, *np.array(rows, float).T


def test_the_maximum_likelihood_example_has_the_textbook_errors(capsys):
    example, estimates, errors, truth = run_example("maximum_likelihood.py", capsys)
    assert np.all(abs(estimates - truth) < 3 * errors)
    design, shape = example["design"], np.exp(estimates[0])
    z = shape * (np.log(example["times"]) - design @ estimates[1:])
    slopes, excess = np.column_stack([z, -shape * design]), np.exp(z) - example["died"]
    information = slopes.T * np.exp(z) @ slopes
    information[0, 0] += excess @ z  # the other terms with `excess` are the score, which is 0 at the optimum
    np.testing.assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(information))), atol=1e-4)


def test_the_curve_fit_example_agrees_with_finite_differences(capsys):
    example, estimates, errors, truth = run_example("curve_fit.py", capsys)
    assert np.all(abs(estimates - truth) < 3 * errors)
    t = np.linspace(0, 10, 7)
    expected = scipy.optimize.approx_fprime(estimates, lambda parameters: example["model"](t, *parameters))
    np.testing.assert_allclose(example["jacobian"](t, *estimates), expected, atol=1e-5)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("method", ["BFGS", "trust-exact", "trust-ncg"])
def test_minimize_takes_gradients_hessians_and_their_products(mode, method):
    curvature = {
        "BFGS": {},
        "trust-exact": {"hess": mode(tg.hessian(rosenbrock))},
        "trust-ncg": {"hessp": mode(lambda x, v: tg.jvp(tg.grad(rosenbrock), (x,), (v,))[1])},
    }[method]
    objective = mode(tg.value_and_grad(rosenbrock))
    fit = scipy.optimize.minimize(objective, [2, 1, 0, 2], jac=True, method=method, tol=1e-9, **curvature)
    np.testing.assert_allclose(fit.x, 1, atol=1e-7)


def test_least_squares_passes_extra_arguments_to_the_jacobian(mode):
    def residuals(b, t, y):
        return b[0] * np.exp(-b[1] * t) + b[2] - y

    t = np.linspace(0, 4, 30)
    data = t, residuals([2.0, 1.5, -0.5], t, 0)
    fit = scipy.optimize.least_squares(residuals, [1, 1, 0], mode(tg.jacobian(residuals)), args=data, gtol=1e-14)
    np.testing.assert_allclose(fit.x, [2.0, 1.5, -0.5], rtol=1e-9)


def test_a_gaussian_process_likelihood_in_plain_numpy(mode):
    t = np.linspace(0, 3, 12)
    y = np.sin(2 * t)

    def covariance(p):
        return np.exp(p[0] - (t[:, None] - t) ** 2 * np.exp(p[1])) + np.exp(p[2]) * np.eye(len(t))

    def by_cholesky(p):
        lower = np.linalg.cholesky(covariance(p))
        return np.linalg.norm(np.linalg.solve(lower, y)) ** 2 / 2 + np.einsum("ii", np.log(abs(lower) + 1 - np.eye(12)))

    def by_inverse(p):
        return (y @ np.linalg.inv(covariance(p)) @ y + np.linalg.slogdet(covariance(p)).logabsdet) / 2

    p = np.array([0.2, -0.3, -2.0])
    expected = scipy.optimize.approx_fprime(p, lambda p: -scipy.stats.multivariate_normal.logpdf(y, cov=covariance(p)))
    np.testing.assert_allclose(mode(tg.grad(by_cholesky))(p), expected, atol=1e-5)
    np.testing.assert_allclose(mode(tg.hessian(by_cholesky))(p), mode(tg.hessian(by_inverse))(p), atol=1e-9)


def test_special_functions_are_recorded_in_scipys_array_api_mode():
    script = """
import numpy as np, tapegrad as tg
from scipy.special import erf, expit, gammaln, xlogy

def f(x):
    return np.sum(erf(x) + expit(x) + gammaln(x) + xlogy(np.ones(1), x))

x = np.ones(1)
print(*tg.grad(f)(x), *tg.jit(tg.grad(f))(x), tg.jit(f)(x) - f(x), *tg.vmap(f)(x[None]) - f(x))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "SCIPY_ARRAY_API": "1"})
    slope = 2 / np.sqrt(np.pi) / np.e + np.e / (1 + np.e) ** 2 - np.euler_gamma + 1
    np.testing.assert_allclose(np.array(printed.split(), float), [slope, slope, 0, 0], atol=1e-12)
