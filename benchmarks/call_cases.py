"""Calls that NumPy and SciPy, tapegrad and JAX all have. `m` holds one engine's modules. Inputs are float64."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Size(NamedTuple):
    elements: int
    side: int  # of a square matrix


SIZES = {"small": Size(7, 3), "medium": Size(3000, 45), "large": Size(300_000, 330)}


class Case(NamedTuple):
    """`call(m, x, y)` is differentiated by x."""

    call: Callable[[Any, Any, Any], Any]
    operands: Callable[[Size], tuple[np.ndarray, np.ndarray]]


def fractions(size: Size) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.random.default_rng(0).uniform(0.05, 0.95, (2, size.elements))
    return x, y


def counts(size: Size) -> tuple[np.ndarray, np.ndarray]:
    return fractions(size)[0], np.random.default_rng(1).integers(0, 12, size.elements).astype(float)


def places(size: Size) -> tuple[np.ndarray, np.ndarray]:
    return fractions(size)[0], np.random.default_rng(1).integers(0, size.elements, size.elements)


def taps(size: Size) -> tuple[np.ndarray, np.ndarray]:
    return fractions(size)[0], np.hanning(size.side // 3 + 4)[1:-1]


def matrices(size: Size) -> tuple[np.ndarray, np.ndarray]:
    """The first is positive definite."""
    a, b = np.random.default_rng(0).normal(size=(2, size.side, size.side)) / size.side**0.5
    return a @ a.T / 4 + np.eye(size.side) / 2, b


def stacks(size: Size) -> tuple[np.ndarray, np.ndarray]:
    a, b = np.random.default_rng(0).normal(size=(2, size.elements // 30 + 2, 5, 5))
    return a @ a.mT / 20 + np.eye(5), b


def each(operands: Callable[[Size], Any], prefix: str, **calls: Callable[[Any, Any, Any], Any]) -> dict[str, Case]:
    return {f"{prefix}.{name}": Case(call, operands) for name, call in calls.items()}


def of_one(operands: Callable[[Size], Any], module: str, names: str) -> dict[str, Case]:
    calls = {name: lambda m, x, y, name=name: getattr(getattr(m, module), name)(x) for name in names.split()}
    return each(operands, module, **calls)


def law(name: str, methods: str, *shapes: float) -> dict[str, Case]:
    def call_of(method: str) -> Callable[[Any, Any, Any], Any]:
        return lambda m, x, y: getattr(getattr(m.stats, name), method)(y, *shapes, 0.01, x + 1)

    return each(fractions, f"stats.{name}", **{method: call_of(method) for method in methods.split()})


CASES = {
    **of_one(fractions, "special", "erf erfinv gamma gammaln digamma ndtri log_ndtr expit logit entr erfcx"),
    **of_one(fractions, "special", "i0 i1e j0 k1 logsumexp softmax"),
    **each(
        fractions,
        "special",
        xlogy=lambda m, x, y: m.special.xlogy(x, y),
        rel_entr=lambda m, x, y: m.special.rel_entr(x, y),
        betaln=lambda m, x, y: m.special.betaln(9 * x, y),
        gammainc=lambda m, x, y: m.special.gammainc(3 * y, 4 * x),
        betainc=lambda m, x, y: m.special.betainc(2.5, 3 * y, x),
        polygamma=lambda m, x, y: m.special.polygamma(2, x),
        iv=lambda m, x, y: m.special.iv(1.5, x),
    ),
    **law("norm", "logpdf cdf logcdf ppf"),
    **law("t", "logpdf cdf", 4.5),
    **law("gamma", "logpdf cdf", 2.5),
    **law("beta", "logpdf cdf", 2.5, 1.5),
    **law("lognorm", "logpdf", 0.7),
    **law("laplace", "logpdf cdf"),
    **each(
        counts,
        "stats",
        poisson=lambda m, x, k: m.stats.poisson.logpmf(k, x),
        binom=lambda m, x, k: m.stats.binom.logpmf(k, 12, x),
        nbinom=lambda m, x, k: m.stats.nbinom.logpmf(k, 2.5, x),
    ),
    **each(
        matrices,
        "stats",
        multivariate_normal=lambda m, a, b: m.stats.multivariate_normal.logpdf(b, b[0], (a + a.T) / 2),
    ),
    **of_one(matrices, "linalg", "inv det expm sqrtm svdvals pinv"),
    **each(
        matrices,
        "linalg",
        solve=lambda m, a, b: m.linalg.solve(a + b / 9, b[0]),
        cholesky=lambda m, a, b: m.linalg.cholesky(a + a.T),
        cho_solve=lambda m, a, b: m.linalg.cho_solve(m.linalg.cho_factor(a + a.T), b),
        lu_solve=lambda m, a, b: m.linalg.lu_solve(m.linalg.lu_factor(a), b),
        solve_triangular=lambda m, a, b: m.linalg.solve_triangular(a, b),
        eigh=lambda m, a, b: m.linalg.eigh(a + a.T)[1] ** 2,
        qr=lambda m, a, b: m.linalg.qr(a)[0] ** 2,
        lstsq=lambda m, a, b: m.np.linalg.lstsq(a[:, 1:], b[0])[0],
        solve_sylvester=lambda m, a, b: m.linalg.solve_sylvester(a, a + b / 9, b),
        toeplitz=lambda m, a, b: m.linalg.toeplitz(a[0]),
        block_diag=lambda m, a, b: m.linalg.block_diag(a, b),
    ),
    **each(
        stacks,
        "stacked",
        solve=lambda m, a, b: m.np.linalg.solve(a, b),
        cholesky=lambda m, a, b: m.np.linalg.cholesky(a + a.mT),
        slogdet=lambda m, a, b: m.np.linalg.slogdet(a)[1],
        eigvalsh=lambda m, a, b: m.np.linalg.eigvalsh(a + a.mT),
        expm=lambda m, a, b: m.linalg.expm(a),
    ),
    **each(
        taps,
        "signal",
        convolve=lambda m, x, w: m.signal.convolve(x, w, "same"),
        fftconvolve=lambda m, x, w: m.signal.fftconvolve(x, w),
        lfilter=lambda m, x, w: m.signal.lfilter(w[:3], [1, -0.5, 0.2], x),
        filtfilt=lambda m, x, w: m.signal.filtfilt(w[:2], [1, -0.5], x),
    ),
    **each(matrices, "signal", convolve2d=lambda m, a, b: m.signal.convolve2d(a, b[:5, :5], "same")),
    **each(
        fractions,
        "fft",
        rfft=lambda m, x, y: abs(m.np.fft.rfft(x)),
        filter=lambda m, x, y: m.np.fft.ifft(m.np.fft.fft(x) * y).real,
    ),
    **each(matrices, "fft", rfft2=lambda m, a, b: m.np.fft.irfft2(m.np.fft.rfft2(a) * m.np.fft.rfft2(b))),
    **each(
        fractions,
        "complex",
        exp=lambda m, x, y: (m.np.exp(1j * x) * (y + 2j)).real,
        divide=lambda m, x, y: abs((x + 1j) / (y - 1j * x)),
        log=lambda m, x, y: m.np.angle(m.np.log(x + 1j * y) + m.np.sqrt(y + 1j * x)),
    ),
    **each(
        matrices,
        "complex",
        matmul=lambda m, a, b: abs((a + 1j * b) @ (b - 1j * a)),
        solve=lambda m, a, b: abs(m.np.linalg.solve(a + 1j * b, b)),
    ),
    **of_one(fractions, "np", "sort median cumsum cumprod diff gradient flip"),
    **each(
        fractions,
        "np",
        interp=lambda m, x, y: m.np.interp(y, np.linspace(0, 1, len(x)), x),
        quantile=lambda m, x, y: m.np.quantile(x, 0.3),
        roll=lambda m, x, y: m.np.roll(x, 3) * y,
        pad=lambda m, x, y: m.np.pad(x, 2, "reflect"),
        repeat=lambda m, x, y: m.np.repeat(x, 3),
        polyval=lambda m, x, y: m.np.polyval(y[:6], x),
        trapezoid=lambda m, x, y: m.np.trapezoid(x, y),
    ),
    **each(
        places,
        "np",
        take=lambda m, x, i: m.np.take(x, i),
        bincount=lambda m, x, i: m.np.bincount(i, x, minlength=len(x)),
    ),
    **of_one(matrices, "np", "tril trace cov corrcoef"),
    **each(
        matrices,
        "np",
        take_along_axis=lambda m, a, b: m.np.take_along_axis(a, m.np.argsort(b, 1), 1),
        kron=lambda m, a, b: m.np.kron(a, b[:2, :2]),
        einsum=lambda m, a, b: m.np.einsum("ij,jk,ki->i", a, b, a),
    ),
}
