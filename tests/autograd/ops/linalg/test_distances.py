"""`cdist` on enough points for its own op."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tapegrad as tg

RANDOM = np.random.default_rng(0)
A, B = RANDOM.normal(size=(2, 1, 20, 6)), RANDOM.normal(size=(3, 15, 6))
B[0, 0] = A[0, 0, 0]


def plainly(a, b):
    return np.linalg.norm(a[..., :, None, :] - b[..., None, :, :], axis=-1)


@pytest.mark.parametrize("outer", [np.sin, np.square])
def test_values_and_derivatives_are_those_of_the_norms_of_the_differences(outer):
    def results(distance):
        def loss(a, b):
            return outer(distance(a, b)).sum()

        slopes = tg.grad(loss, (0, 1))
        return [loss(A, B), *slopes(A, B), *tg.jvp(slopes, (A, B), (np.cos(A), B))[1], tg.jvp(loss, (A, B), (A, -B))[1]]

    for found, wanted in zip(results(tg.cdist), results(plainly), strict=True):
        assert_allclose(found, wanted, atol=1e-11)


@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_extreme_points_are_not_squared(scale):
    a, b = (tg.tensor(x * scale, dtype="float32") for x in (A, B))
    assert_allclose(tg.cdist(a, b), plainly(A, B) * scale, 1e-5)


def test_the_differences_are_not_stored():
    points = tg.tensor(RANDOM.normal(size=(100, 200)), requires_grad=True, device="cpu")
    tg.cdist(points, points).sum().backward()  # which compiles
    tracemalloc.start()
    tg.cdist(points, points).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 100 * 200  # an eighth of their bytes
