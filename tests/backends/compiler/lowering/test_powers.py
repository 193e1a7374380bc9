"""Whole and half powers, which compiled code multiplies out."""

import numpy as np
import pytest

import tapegrad as tg
from tapegrad.backends.eager import tiling

EXPONENTS = [-64, -17, -16, -12, -6, -3.0, -2, -1, 0, 1, 2, 5, 7.0, 16, 63, -15.5, -2.5, -1.5, -0.5, 0.5, 1.5, 20.5]


def bases(dtype, exponent):
    """Special values, and ordinary ones whose powers run from below the least float to above the largest."""
    limits = np.finfo(dtype)
    special = [0, 1, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal]
    powers = np.linspace(limits.minexp - limits.nmant - 5, limits.maxexp + 5, 3001)
    sizes = np.concatenate([special, 2.0 ** (powers / (exponent or 1))]).astype(dtype)
    if tg.ones(1).device == "cuda":  # where subnormal numbers count as 0
        results = sizes.astype(float) ** exponent
        sizes = sizes[~((sizes > 0) & (np.minimum(sizes, np.minimum(results, 1 / results)) < 2 * limits.tiny))]
    return np.concatenate([sizes, -sizes])


@np.errstate(all="ignore")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("exponent", EXPONENTS)
def test_powers_are_numpys(exponent, dtype, mode):
    x, limits = bases(dtype, exponent), np.finfo(dtype)
    actual, expected = mode(lambda x: x**exponent)(tg.tensor(x)).numpy(), np.power(x, exponent)
    tolerance = (abs(exponent) / 2 + 3) * limits.eps
    np.testing.assert_allclose(actual, expected, tolerance, limits.smallest_subnormal, strict=True)
    is_number = expected == expected
    np.testing.assert_array_equal(np.signbit(actual[is_number]), np.signbit(expected[is_number]))


@pytest.mark.parametrize("number", [int, float, np.float64, np.int32])
def test_a_potential_and_its_force_need_no_general_power(number, monkeypatch):
    x = np.linspace(0.5, 3, 3000)
    both = tg.value_and_grad(lambda x: (x ** number(-6) - x ** number(-3) + x**-1.5).sum())
    compiled = tg.jit(both)
    declined, is_left = [], tiling._is_left_to_numpy
    monkeypatch.setattr(tiling, "_is_left_to_numpy", lambda node: declined.append(is_left(node)))
    for value, slopes in both(x), compiled(x):
        np.testing.assert_allclose(value, (x**-6 - x**-3 + x**-1.5).sum(), 1e-12)
        np.testing.assert_allclose(slopes, -6 * x**-7 + 3 * x**-4 - 1.5 * x**-2.5, 1e-13)
    assert "power" not in str([*map(str, compiled.programs[0].plan.kernels)]) and not any(declined)


def test_each_exponent_gets_its_own_result_in_eager_code():
    x = np.linspace(0.5, 3, 3000, dtype="float32")
    for exponent in -6.0, 2.3, 7.0, -6.0, 2.4, np.inf, np.nan, np.float32(5), np.float32(-4), np.float32(0.1):
        np.testing.assert_allclose((tg.tensor(x) ** exponent).numpy(), x**exponent, 1e-6, strict=True)


@pytest.mark.parametrize("dtype", ["int64", "int32", "uint8"])
def test_integers_wrap_around_as_in_numpy(dtype, mode):
    x = np.arange(-1500, 1500).astype(dtype)
    for exponent in 0, 5, 13, 100, 3.0:
        np.testing.assert_array_equal(mode(lambda x, n=exponent: x**n)(tg.tensor(x)).numpy(), x**exponent, strict=True)
    with pytest.raises(ValueError, match="negative integer powers"):
        mode(lambda x: x**-2)(tg.arange(1, 3000))
