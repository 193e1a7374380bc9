"""Powers of single numbers in a loop, against decimal arithmetic."""

import decimal

import numpy as np
import pytest
from processors import TARGETS
from programs import execute, graph_of
from regions import loop

from tapegrad.backends.compiler.cpu.executable import Executable
from tapegrad.backends.compiler.lowering.lower import lower
from tapegrad.backends.compiler.plan import plan


def powers(x, exponent, target=None):
    def function(xp, x):
        return loop(xp, lambda i, y, z: [y * 0.5, xp.power(z, exponent)], [xp.full((), 0, x.dtype)], [x], count=x.size)[
            1
        ]

    return execute(Executable(plan(lower(graph_of(function, x))), target), [x])[1]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("exponent", [-2.99, -1 / 3, 0.2, 2.9])
def test_the_error_is_within_the_bound(exponent, target):
    random = np.random.default_rng(0)
    x = np.concatenate([2.0 ** random.uniform(-70, 70, 300), 1 + random.uniform(0.9, 1, 300) / 128])
    got = powers(x, exponent, TARGETS[target])
    exact = [decimal.Decimal(number) ** decimal.Decimal(exponent) for number in x]
    assert np.max(np.abs([float(decimal.Decimal(y) - z) for y, z in zip(got, exact)]) / np.spacing(got)) < 0.7


@pytest.mark.parametrize("exponent", [-0.2, 1 / 3])
def test_special_numbers(exponent):
    x = np.array([0, -0.0, 1, -1, 8, 27, np.inf, -np.inf, np.nan, 5e-324, 1e308, 2.0**64, 2.0**-64])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(powers(x, exponent), [number**exponent for number in x])
