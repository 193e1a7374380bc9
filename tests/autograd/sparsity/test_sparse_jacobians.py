"""A sparse Jacobian equals the dense one at every point, with a pattern that was found at another."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
from tapegrad.autograd.scipy.sparse.structure import Structure
from tapegrad.autograd.sparsity.colouring import coloured
from tapegrad.scipy.sparse.linalg import spsolve

N = 12
rng = np.random.default_rng(0)
X = rng.normal(size=N)
HEADS, TAILS = rng.integers(0, N, (2, 20))
MATRIX = scipy.sparse.csr_array((rng.normal(size=20), (HEADS, TAILS)), shape=(N, N))
DENSE, MASK = MATRIX.toarray(), np.arange(N) % 3 == 0

bessel = tg.primitive(scipy.special.j0, lambda g, out, x: -g * scipy.special.j1(x))
flip = tg.primitive(lambda x: x[::-1].copy(), lambda g, out, x: g[::-1], differentiable=True)


def band(x):
    return x[2:] * x[1:-1] - np.sin(x[:-2])


def spreading(x):
    for _ in range(3):
        x = x + 0.1 * np.roll(x, 1) ** 2
    return x


def long_loop(x):
    for _ in range(100):
        x = x + 0.01 * np.sin(x)
    return x


def until_small(x):
    while np.abs(x).max() > 0.5:
        x = 0.3 * x + 0.1 * np.roll(x, 1)
    return x


def branch(x):
    if x[0] > 0:
        return x**2
    return np.sin(x[::-1])


def branch_of_shapes(x):
    return (x if x[0] > 0 else x[:2])[-1] * x


def by_elements(x):
    y = tg.zeros(N - 2)
    for i in range(N - 2):
        y[i] = x[i] * x[i + 1] - np.sin(x[i + 2])
    return y


def hooked(x):
    y = x * x
    y.register_hook(lambda g: 2 * g[::-1])
    return y


# Each with the number of entries that its pattern should have.
CASES = {
    "band": (band, 30),
    "where on values": (lambda x: np.where(x > 0, x * x, x[::-1]), 24),
    "where on a mask": (lambda x: np.where(MASK, x * x, x[::-1]), 12),
    "max": (lambda x: x.reshape(3, 4).max(1), 12),
    "argmax": (lambda x: x[np.argmax(x)] * x[:3], 36),
    "sort": (lambda x: np.sort(x.reshape(4, 3), 1), 36),
    "selection": (lambda x: x[x > 0].sum() * x[:2], 24),
    "scatter": (lambda x: np.bincount(HEADS, x[TAILS] ** 2, N), MATRIX.nnz),
    "sparse product": (lambda x: MATRIX @ np.tanh(x), MATRIX.nnz),
    "dense product": (lambda x: np.tanh(x) @ DENSE, MATRIX.nnz),
    "cumsum": (np.cumsum, 78),
    "arrow": (lambda x: np.concatenate([x[0] * x, (x @ x)[None]]), 35),
    "solve": (lambda x: np.linalg.solve(x.reshape(3, 2, 2) + 3 * np.eye(2), np.ones((3, 2, 1))), 24),
    "fft": (lambda x: abs(np.fft.rfft(x.reshape(3, 4))) ** 2, 36),
    "convolution": (lambda x: np.convolve(x**2, [1.0, 2.0, 3.0], "same"), 34),
    "stop_gradient": (lambda x: x * tg.stop_gradient(x[::-1]), 12),
    "constant": (lambda x: np.ones(3), 0),
    "plain rule": (bessel, N * N),
    "rule on tensors": (lambda x: flip(x * x), 12),
    "hook": (hooked, 12),
    "short loop": (spreading, 48),
    "long loop": (long_loop, 12),
    "while": (until_small, N * N),
    "scan": (lambda x: tg.scan(lambda last, new: (new, last * new), 1.0, x)[1], 23),
    "branch": (branch, 24),
    "branch of shapes": (branch_of_shapes, 23),
    "elements": (by_elements, 30),
    "jitted": (tg.jit(spreading), 48),
}


def assert_same(sparse, dense):
    assert_allclose(np.asarray(sparse.toarray()), np.reshape(dense, sparse.shape), atol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_a_pattern_holds_at_every_point(name):
    function, entries = CASES[name]
    sparse = tg.jacobian(function, sparse=True)
    for x in (np.zeros(N), X, -X):
        assert_same(result := sparse(x), tg.jacobian(function)(x))
    assert type(result) is scipy.sparse.csr_array
    assert result.nnz == entries


@pytest.mark.parametrize("name", ["band", "max", "scatter", "arrow", "long loop", "branch", "elements"])
def test_hessians(name):
    def total(x):
        return np.sin(CASES[name][0](x)).sum()

    sparse = tg.hessian(total, sparse=True)
    for x in (np.zeros(N), X, -X):
        assert_same(sparse(x), tg.hessian(total)(x))


def test_the_pattern_follows_what_it_relies_on():
    order, matrix, mask, factors = np.arange(N), MATRIX.copy(), np.zeros(N, bool), np.zeros(N)

    def function(x, places):
        return x[order] ** 2 + matrix @ x + np.where(mask, np.roll(x, 2), 0) + factors * x[::-1] + x[places]

    sparse, places = tg.jacobian(function, sparse=True), np.arange(N)
    for array in (np.zeros(1), order, matrix.indices, mask, factors, places):
        array[0] = 7
        assert_same(sparse(X, places), tg.jacobian(function)(X, places))


def test_it_stays_sparse_however_often_the_shape_changes():
    sparse = tg.jacobian(np.diff, sparse=True)
    assert [sparse(np.ones(n)).nnz for n in range(1, 11)] == list(range(0, 20, 2))


def test_each_pair_of_a_result_and_an_argument_gets_an_array():
    def function(p, q):
        return {"a": p * q, "b": q[::-1] ** 2}, p.sum()

    (blocks, aux), (dense, _) = (tg.jacobian(function, (0, 1), True, sparse)(X, X + 1) for sparse in (True, False))
    for key in "ab":
        for i in (0, 1):
            assert_same(blocks[key][i], dense[key][i])
    assert (blocks["b"][0].nnz, aux) == (0, pytest.approx(X.sum()))


def test_an_infinite_slope_stays_in_its_entry():
    def function(x):
        return np.sqrt(x[1:]) + x[:-1]

    x = np.array([1.0, 0, 1, 4, 0, 1])
    with np.errstate(all="ignore"):
        assert_array_equal(tg.jacobian(function, sparse=True)(x).toarray(), tg.jacobian(function)(x))


def test_a_result_is_the_callers_own():
    sparse = pickle.loads(pickle.dumps(tg.jacobian(band, sparse=True)))
    sparse(np.zeros(N)).eliminate_zeros()
    assert_same(sparse(X), tg.jacobian(band)(X))
    assert sparse(X.astype(np.float32)).dtype == np.float32


def test_newtons_method_compiles_whole():
    def residuals(x):
        return x**3 + x + 0.1 * np.roll(x, 1) - 1

    @tg.jit
    def solve(x):
        while np.abs(residuals(x)).max() > 1e-10:
            x = x - spsolve(tg.jacobian(residuals, sparse=True)(x), residuals(x))
        return x

    assert_allclose(np.asarray(residuals(solve(X))), 0, atol=1e-10)


def test_a_factor_of_zero_keeps_its_slope():
    def total(factors):
        return tg.jacobian(lambda x: factors * x * x, sparse=True)(X).sum()

    zeros = np.zeros(N)
    assert_allclose(tg.grad(total)(zeros), 2 * X)
    assert_allclose(tg.jit(lambda: tg.grad(total)(zeros))(), 2 * X)


def test_each_example_of_vmap_has_its_own_indices():
    def function(x, places):
        return x[places] ** 2

    batch = np.stack([X, -X]), np.stack([HEADS, TAILS])
    found = tg.vmap(lambda *example: tg.jacobian(function, sparse=True)(*example).toarray())(*batch)
    assert_allclose(found, tg.vmap(tg.jacobian(function))(*batch))


def test_memory_follows_the_entries():
    """A sum in the middle ties every element to every other, though no result keeps that."""
    n = 20_000
    sparse = tg.hessian(lambda x: (np.diff(x) ** 4).sum() + x[0] * (x - x.mean()).sum(), sparse=True)
    tracemalloc.start()
    try:
        assert sparse(np.linspace(0, 1, n)).nnz < 5 * n
        assert tracemalloc.get_traced_memory()[1] < n * n * 8 / 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("seed", range(10))
def test_entries_of_one_colour_never_meet(seed):
    pattern = np.random.default_rng(seed).random((30, 40)) < 0.08
    pattern[: seed % 3], pattern[:, : seed % 2] = True, True
    colouring = coloured(Structure(*pattern.nonzero(), pattern.shape), True)
    forward, reverse = colouring.counts
    assert (pattern[colouring.rows < 0] @ (colouring.columns[:, None] == np.arange(forward)).astype(int) <= 1).all()
    assert (pattern.T @ (colouring.rows[:, None] == np.arange(reverse)).astype(int) <= 1).all()
    assert (colouring.columns[pattern[colouring.rows < 0].any(axis=0)] >= 0).all()
    assert forward + reverse < 20


def test_refusals():
    with pytest.raises(TypeError, match="takes real arguments"):
        tg.jacobian(lambda x: 1j * x, sparse=True)(X)
    with pytest.raises(ValueError, match="must return one number"):
        tg.hessian(band, sparse=True)(X)
