"""When one of SciPy's functions fails on a tensor, finds ours of the same name for the error to point to."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterable, Iterator
from types import FrameType

Name = tuple[str, str]
"""A module, and a name in it."""

OURS = {
    "scipy.fft": (
        "fft fft2 fftfreq fftn fftshift hfft ifft ifft2 ifftn ifftshift ihfft irfft irfft2 irfftn rfft rfft2 rfftfreq "
        "rfftn"
    ),
    "scipy.integrate": "cumulative_trapezoid odeint simpson solve_ivp trapezoid",
    "scipy.linalg": (
        "block_diag cho_factor cho_solve cholesky circulant cosm det eigh eigvalsh expm expm_frechet hankel inv logm "
        "lstsq lu lu_factor lu_solve norm pinv qr sinm solve solve_banded solve_continuous_lyapunov "
        "solve_discrete_lyapunov solve_sylvester solve_triangular solveh_banded sqrtm svd svdvals toeplitz"
    ),
    "scipy.optimize": "brentq fixed_point fsolve newton root",
    "scipy.signal": (
        "convolve convolve2d correlate correlate2d fftconvolve filtfilt lfilter lfilter_zi oaconvolve sosfilt"
    ),
    "scipy.sparse": (
        "block_array block_diag bmat coo_array coo_matrix csc_array csc_matrix csr_array csr_matrix diags diags_array "
        "eye eye_array hstack identity issparse kron tril triu vstack"
    ),
    "scipy.sparse.linalg": "cg spsolve",
    "scipy.special": "log_softmax logsumexp multigammaln polygamma sinc softmax",
    "scipy.stats": (
        "bernoulli beta binom cauchy chi2 dirichlet expon gamma laplace logistic lognorm multivariate_normal nbinom "
        "norm poisson t uniform"
    ),
}
"""What `tapegrad.scipy` has, apart from ufuncs, which are recorded. It stands above this file, so cannot be asked."""

_LIBRARIES = ("tapegrad", "numpy", "scipy")


def scipy_remedy() -> str:
    """Advice for an error that is about to be raised. It is empty unless the user's call was of such a function."""
    frame = _scipy_call()
    return _advice(_names_in(frame)) if frame else ""


def scipy_remedy_for(functions: Iterable[object]) -> str:
    """Advice on what to use in place of the first of these that tapegrad has a version of, or else ""."""
    return _advice(map(_name_of, functions))


def _advice(names: Iterable[Name]) -> str:
    for module, name in names:
        package = module.partition("._")[0]
        if name in OURS.get(package, "").split():
            return f"use tapegrad.{package}.{name} in place of {package}.{name}"
    return ""


def _scipy_call() -> FrameType | None:
    """The frame of SciPy's that the user's code called, if only libraries lie between it and here."""
    frame: FrameType | None = sys._getframe()
    found = None
    while frame and (library := frame.f_globals.get("__name__", "").partition(".")[0]) in _LIBRARIES:
        if library == "tapegrad" and found:
            break
        if library == "scipy":
            found = frame
        frame = frame.f_back
    return found


def _names_in(frame: FrameType) -> Iterator[Name]:
    """The names of a frame's function, of the object that it is a method of, and of any function that it wraps."""
    variables = frame.f_locals
    yield frame.f_globals["__name__"], frame.f_code.co_name
    if frame.f_code.co_name == "__ua_function__":  # through which all of SciPy's transforms go
        yield _name_of(variables["method"])
    if "self" in variables:
        yield _name_of(variables["self"])
    yield from map(_name_of, filter(inspect.isfunction, map(variables.get, frame.f_code.co_freevars)))


def _name_of(x: object) -> Name:
    """`scipy.stats.norm` is of the class `norm_gen`, and is the `dist` of its frozen form."""
    if inspect.isfunction(x) or inspect.isclass(x) or type(x).__module__ == "uarray":
        return x.__module__ or "", getattr(x, "__name__", "")
    owner = x.__self__ if inspect.ismethod(x) else x
    kind = type(inspect.getattr_static(owner, "dist", owner))
    return kind.__module__, kind.__name__.removesuffix("_gen").removesuffix("_frozen")
