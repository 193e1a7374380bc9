"""Sorts, running totals and NumPy's own loops inside a compiled program."""

import numpy as np
import pytest
from programs import graph_of, kernels, run_on_cpu

from tapegrad.backends.arrays.namespace import Namespace
from tapegrad.backends.arrays.numpy_namespace import NUMPY

RNG = np.random.default_rng(0)


def natively(function, *arrays):
    assert "host[]" not in kernels(function, *arrays)
    return run_on_cpu(graph_of(function, *arrays), *arrays)[0]


def hard_lines(dtype, length):
    """Lines with ties, with extremes, and with values that differ only in their last bits."""
    if dtype.kind == "f":
        info = np.finfo(dtype)
        odd = [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, info.smallest_subnormal, info.max]
        close = 1 + info.eps * RNG.integers(0, 9, length)
        lines = [RNG.normal(size=length), RNG.choice(odd, length), close, close * RNG.choice([-1, 1], length)]
        return np.array(lines, dtype)
    if dtype.kind == "b":
        return RNG.random((4, length)) < 0.5
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = RNG.choice(np.array([low, low + 1, high - 1, high], dtype), length)
    return np.array([RNG.integers(low, high, length, dtype), ends, RNG.integers(0, 3, length, dtype), 0 * ends])


@pytest.mark.parametrize("length", [2, 7, 16, 17, 5001])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64", "uint64", "int8", "bool"])
def test_argsort_is_stable_and_puts_nan_last(dtype, length):
    x = hard_lines(np.dtype(dtype), length)
    np.testing.assert_array_equal(natively(lambda xp, x: xp.argsort(x, 1), x), x.argsort(1, "stable"), strict=True)


@pytest.mark.parametrize("name", ["argsort", "cumsum", "cumprod"])
@pytest.mark.parametrize("shape", [(20, 3, 67), (128, 1, 2), (2, 0, 3)])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_any_axis_of_a_strided_view(name, shape, axis):
    def function(xp, x):
        return getattr(xp, name)(xp.getitem(x, (slice(None, None, -1),)), axis)

    x = RNG.normal(size=shape)
    np.testing.assert_array_equal(natively(function, x), function(NUMPY, x), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "float32"])
def test_running_sums_widen_as_in_numpy(dtype):
    x = RNG.integers(0, 100, (300, 400)).astype(dtype)
    np.testing.assert_array_equal(natively(lambda xp, x: xp.cumsum(x, 1), x), x.cumsum(1), strict=True)


@pytest.mark.parametrize("axis", [0, 1])
def test_horner(axis):
    terms, factors = RNG.random((2, 3, 100))
    actual = natively(lambda xp, *arrays: xp.horner(*arrays, axis), terms, factors)
    np.testing.assert_allclose(actual, Namespace.horner(NUMPY, terms, factors, axis))


def test_integer_powers_wrap_and_refuse_negative_exponents():
    base, exponent = np.array([[-3], [2], [7]]), np.array([0, 5, 70])
    np.testing.assert_array_equal(natively(lambda xp, a, b: a**b, base, exponent), base**exponent, strict=True)
    with pytest.raises(ValueError, match="negative integer powers"):
        natively(lambda xp, a, b: a**b, base, -exponent)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_gamma(dtype):
    x = np.array([[-2, -0.5, 0], [4.5, 200, np.nan]], dtype)
    np.testing.assert_array_equal(natively(lambda xp, x: xp.special(x, "gamma"), x), NUMPY.special(x, "gamma"))
