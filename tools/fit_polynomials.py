"""Fits the polynomials of the CPU's elementary functions, and writes their tables.

Run `python tools/fit_polynomials.py`. It prints each fit's error in units of the dtype's epsilon.
"""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np

Real = Any  # mpmath's numbers have no annotations
OUTPUT = Path(__file__).parents[1] / "backends/compiler/cpu/maths/coefficients.py"
HEADER = '''"""Polynomials by dtype, constant term first. Written by tools/fit_polynomials.py."""\n'''
GRID_POINTS = 400


@dataclass
class Fit:
    """A polynomial P to be found. `exact` is what P stands for.

    `weight` turns an error in P into the relative error of the function that uses it.
    """

    name: str
    formula: str
    exact: Callable[[Real], Real]
    weight: Callable[[Real], Real]
    interval: tuple[float, float]
    terms: int


def scaled_erfc(x: Real) -> Real:
    return mp.exp(x * x) * mp.erfc(x)


def erfinv_ratio(w: Real) -> Real:
    """erfinv(x) / x, where w = -log(1 - x²)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def erfcinv_ratio(w: Real) -> Real:
    """erfcinv(x) / √w, where w = -log(x)."""
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) + w, mp.sqrt(w), solver="newton") / mp.sqrt(w)


def fits(single: bool) -> list[Fit]:
    """The polynomials of float32 if `single`, else of float64.

    Intervals are a little wider than in theory, since the range reductions round.
    """
    return [
        Fit(
            "EXP",
            "exp(r) = 1 + r + r² P(r)",
            lambda r: (mp.expm1(r) - r) / r**2,
            lambda r: r**2 / abs(mp.expm1(r)),
            (-0.3467, 0.3467),
            5 if single else 10,
        ),
        Fit(
            "LOG",
            "log((1 + s) / (1 - s)) = 2s + s³ P(s²)",
            lambda z: 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z / 2,
            (0, 0.1716**2),
            3 if single else 7,
        ),
        Fit(
            "TANH",
            "r / tanh(r) = 1 + r² P(r²)",
            lambda z: (mp.sqrt(z) / mp.tanh(mp.sqrt(z)) - 1) / z,
            lambda z: z,
            (0, 0.1734**2),
            2 if single else 5,
        ),
        Fit(
            "ERF",
            "log(1 - erf(x)) = x P(x) - x",
            lambda x: mp.log(mp.erfc(x)) / x + 1,
            lambda x: x * mp.erfc(x) / mp.erf(x),
            (0, 4 if single else 6),
            9 if single else 24,
        ),
        Fit(
            "SIN",
            "sin(r) = r + r³ P(r²)",
            lambda z: (mp.sinc(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.sinc(mp.sqrt(z)),
            (0, 0.786**2),
            3 if single else 6,
        ),
        Fit(
            "COS",
            "cos(r) = 1 + r² P(r²)",
            lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
            lambda z: z / mp.cos(mp.sqrt(z)),
            (0, 0.786**2),
            4 if single else 7,
        ),
        Fit(
            "SINH",
            "sinh(x) = x + x³ P(x²)",
            lambda z: (mp.sinh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z,
            (0, 1),
            3 if single else 7,
        ),
        Fit(
            "ARCTAN",
            "arctan(t) = t + t³ P(t²)",
            lambda z: (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
            lambda z: z,
            (0, 1),
            8 if single else 19,
        ),
        Fit(
            "ERFCX",
            "exp(x²) erfc(x) (x + 1/2) = 1/2 + t P(t - 1/2), where t = x / (x + 3)",
            lambda u: (scaled_erfc(x := 3 * (0.5 + u) / (0.5 - u)) * (x + 0.5) - 0.5) / (0.5 + u),
            lambda u: 1 + 2 * u,
            (-0.5, 0.5),
            11 if single else 24,
        ),
        Fit(
            "ERFINV",
            "erfinv(x) = x P(w - 2), where w = -log(1 - x²) is up to 6",
            lambda u: erfinv_ratio(u + 2),
            lambda u: 1 / erfinv_ratio(u + 2),
            (-2, 4),
            10 if single else 23,
        ),
        Fit(
            "ERFCINV",
            "erfcinv(x) = √w P(log(w) - 4), where w = -log(x) is over 6.68",
            lambda u: erfcinv_ratio(mp.exp(u + 4)),
            lambda u: 1,
            (-2.11, 0.64 if single else 2.62),
            8 if single else 24,
        ),
        Fit(
            "GAMMALN",
            "log(gamma(2 + t)) = t P(t)",
            lambda t: mp.loggamma(2 + t) / t,
            lambda t: t / mp.loggamma(2 + t),
            (-0.5, 0.5),
            8 if single else 18,
        ),
        Fit(
            "STIRLING",
            "log(gamma(x)) = (x - 1/2) log(x) - x + log(2π) / 2 + P(1 / x²) / x, from 8 on",
            lambda z: (mp.loggamma(x := 1 / mp.sqrt(z)) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x,
            lambda z: mp.sqrt(z) / 8,
            (0, 1 / 64),
            2 if single else 5,
        ),
    ]


def remez(points: list[Real], values: list[Real], weights: list[Real], terms: int) -> list[Real]:
    """The polynomial with the least maximum weighted error on `points`, by Remez's exchange."""
    chosen = [(2 * k + 1) * len(points) // (2 * terms + 2) for k in range(terms + 1)]
    for _ in range(50):
        rows = [[*(points[i] ** j for j in range(terms)), (-1) ** k / weights[i]] for k, i in enumerate(chosen)]
        *polynomial, level = mp.lu_solve(rows, [values[i] for i in chosen])
        errors = [w * (mp.polyval(polynomial[::-1], x) - y) for x, y, w in zip(points, values, weights)]
        if max(map(abs, errors)) < 1.001 * abs(level):
            return polynomial
        large = [(i, error) for i, error in enumerate(errors) if abs(error) > abs(level) - 1e-50]
        runs = itertools.groupby(large, key=lambda entry: entry[1] > 0)
        chosen = [max(run, key=lambda entry: abs(entry[1]))[0] for _, run in runs]
        while len(chosen) > terms + 1:
            chosen.pop(0 if abs(errors[chosen[0]]) < abs(errors[chosen[-1]]) else -1)
    raise ArithmeticError(f"the fit of {terms} terms did not converge")


def solve(fit: Fit, dtype: np.dtype[Any]) -> tuple[list[Any], float]:
    """The coefficients as numbers of `dtype`, and their largest weighted error.

    They are rounded one at a time, so that the later ones make up for the rounding of the earlier.
    """
    low, high = fit.interval
    nodes = [(1 - mp.cospi(mp.mpf(i + 0.5) / GRID_POINTS)) / 2 for i in range(GRID_POINTS)]
    points = [low + (high - low) * node for node in nodes]
    values, weights = [fit.exact(x) for x in points], [fit.weight(x) for x in points]
    coefficients = []
    for terms in range(fit.terms, 0, -1):
        coefficients.append(dtype.type(float(remez(points, values, weights, terms)[0])))
        values = [(y - float(coefficients[-1])) / x for x, y in zip(points, values)]
        weights = [w * abs(x) for x, w in zip(points, weights)]
    return coefficients, float(max(abs(w * y) for w, y in zip(weights, values)))


def split(number: Real, parts: int, bits: int, dtype: np.dtype[Any]) -> list[Any]:
    """Numbers that sum to `number`. All but the last have `bits` bits, so their small multiples are exact."""
    pieces = []
    for _ in range(parts - 1):
        with mp.workprec(bits):
            pieces.append(+number)
        number -= pieces[-1]
    return [dtype.type(float(piece)) for piece in [*pieces, number]]


def main() -> None:
    mp.mp.dps = 80
    tables: dict[tuple[str, str], dict[str, list[Any]]] = {}
    for dtype in np.dtype("float32"), np.dtype("float64"):
        single = dtype == np.float32
        for fit in fits(single):
            coefficients, error = solve(fit, dtype)
            print(f"{fit.name:11} {dtype} {fit.terms:2} terms, error {error / np.finfo(dtype).eps:.3f}")
            tables.setdefault((fit.name, fit.formula), {})[dtype.name] = coefficients
        for name, number, parts, spare in [
            ("LN2", mp.log(2), 2, 8 if single else 11),
            ("HALF_PI", mp.pi / 2, 4, 12 if single else 20),
        ]:
            pieces = split(number, parts, np.finfo(dtype).nmant + 1 - spare, dtype)
            comment = "A sum. The leading parts are short, so that their products with whole numbers are exact."
            tables.setdefault((name, comment), {})[dtype.name] = pieces

    lines = [HEADER, "# fmt: off"]
    for (name, comment), table in tables.items():
        lines += [f"# {comment}", f"{name} = {{"]
        for key, numbers in table.items():
            listed = " ".join(f"{x!s},".replace("e+", "e") for x in numbers)
            lines += [f'    "{key}": [', textwrap.indent(textwrap.fill(listed, 112), " " * 8), "    ],"]
        lines += ["}", ""]
    OUTPUT.write_text("\n".join(lines), encoding="utf-8")


if __name__ == "__main__":
    main()
