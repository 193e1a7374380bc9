"""SciPy's own version of a function that we have is recorded, or raises an error that names ours."""

import importlib
import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
import scipy.integrate
import scipy.linalg
import scipy.optimize
import scipy.signal
import scipy.sparse.linalg
import scipy.special
import scipy.stats

import tapegrad as tg
from tapegrad.autograd.recording.scipy_callers import OURS
from tapegrad.scipy import special

X, MATRIX = np.array([0.3, 0.7]), np.array([[2.0, 0.5], [0.5, 1.5]])
SPARSE = scipy.sparse.csr_array(MATRIX)
UFUNCS = [name for name in special.__all__ if isinstance(getattr(scipy.special, name), np.ufunc)]


@pytest.mark.parametrize("name", UFUNCS)
def test_a_ufunc_is_recorded(name):
    theirs = getattr(scipy.special, name)
    others = [2.0] * (theirs.nin - 1)
    slopes = [tg.grad(lambda x, f=f: f(*others, x).sum())(X) for f in (theirs, getattr(special, name))]
    np.testing.assert_array_equal(*slopes)


def test_a_ufunc_is_recorded_before_ours_is_imported():
    program = "import scipy.special as s, tapegrad as tg; assert abs(tg.jit(tg.grad(s.j0))(1.0) + s.j1(1.0)) < 1e-15"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_complex_operands_with_no_gradient_are_left_to_scipy():
    assert scipy.special.jv(0.5, tg.tensor(1 + 1j)) == scipy.special.jv(0.5, 1 + 1j)


@pytest.mark.parametrize("package", OURS)
def test_the_list_for_error_messages_is_complete(package):
    ours, theirs = importlib.import_module(f"tapegrad.{package}"), importlib.import_module(package)
    shared = {x for x in ours.__all__ if callable(getattr(theirs, x, None))} - {*UFUNCS, "LinAlgError"}
    assert shared - {*OURS[package].split()} == set(), "add these to OURS in scipy_callers.py"
    assert {*OURS[package].split()} <= {*ours.__all__}


CALLS = {
    "fft.fft": lambda x: scipy.fft.fft(x).real,
    "fft.irfft2": lambda x: scipy.fft.irfft2(MATRIX * x),
    "special.logsumexp": scipy.special.logsumexp,
    "special.multigammaln": lambda x: scipy.special.multigammaln(x + 2, 2),
    "stats.norm": lambda x: scipy.stats.norm.logpdf(X, loc=x),
    "stats.gamma": lambda x: scipy.stats.gamma(x).cdf(X),
    "stats.poisson": lambda x: scipy.stats.poisson.logpmf(2, x),
    "stats.multivariate_normal": lambda x: scipy.stats.multivariate_normal(X, MATRIX).logpdf(x),
    "stats.dirichlet": lambda x: scipy.stats.dirichlet.pdf(X, x),
    "linalg.expm": lambda x: scipy.linalg.expm(MATRIX * x),
    "linalg.solve_triangular": lambda x: scipy.linalg.solve_triangular(MATRIX, x),
    "signal.fftconvolve": lambda x: scipy.signal.fftconvolve(x, X),
    "sparse.linalg.spsolve": lambda x: scipy.sparse.linalg.spsolve(SPARSE, x),
    "sparse.linalg.cg": lambda x: scipy.sparse.linalg.cg(MATRIX, x)[0],
    "integrate.solve_ivp": lambda x: scipy.integrate.solve_ivp(lambda t, y: -x * y, (0, 1), X).y,
    "optimize.fixed_point": lambda x: scipy.optimize.fixed_point(np.cos, x),
    "optimize.root": lambda x: scipy.optimize.root(lambda y: y - X, x).x,
}


@pytest.mark.parametrize("name", CALLS)
def test_another_function_names_ours(name, mode):
    with pytest.raises(Exception, match=f"use tapegrad.scipy.{name} in place of scipy.{name}"):
        mode(tg.grad(lambda x: np.sum(CALLS[name](x))))(X)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: scipy.stats.gumbel_r.pdf(x),
        lambda x: scipy.linalg.schur(MATRIX * x),
        lambda x: scipy.optimize.brentq(lambda y: y - float(x[0]), 0, 1),
    ],
)
def test_the_general_advice_holds_for_what_we_lack_and_for_the_users_own_conversions(call):
    with pytest.raises(TypeError, match=r"would cut this tensor's gradient\. To keep it"):
        tg.grad(call)(X)
