"""`spsolve` and `cg`: values against dense solves, gradients, the reuse of factors, and failures."""

import gc

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg

import tapegrad as tg
from tapegrad.autograd.scipy.sparse import direct_solver
from tapegrad.scipy import sparse
from tapegrad.scipy.sparse.linalg import cg, spsolve

RANDOM = np.random.default_rng(0)


def line(n):
    return sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")


def arrow(n):
    A = (n * sp.eye_array(n)).tolil()
    A[0, 1:] = A[1:, 0] = 1
    return A.tocsr()


SHUFFLE = RANDOM.permutation(100)
MESH = sp.csr_array(sp.kronsum(line(10), line(10)))[SHUFFLE][:, SHUFFLE]
MATRICES = {
    "definite band": MESH,
    "indefinite band": MESH - 3.1 * sp.eye_array(100),
    "unsymmetric band": MESH + sp.triu(MESH) / 2,
    "wide, with pivots": arrow(100),
    "wide": arrow(100)[SHUFFLE],
    "rows of many scales": sp.diags_array(10.0 ** RANDOM.integers(-30, 30, 100)) @ MESH,
}


@pytest.mark.parametrize("name", MATRICES)
def test_each_method_solves_and_gives_the_adjoint(name):
    A = MATRICES[name].tocoo()
    x, g = RANDOM.normal(size=(2, 100, 2))
    solution, pull = tg.vjp(lambda data, b: spsolve(sparse.coo_array((data, A.coords)), b), A.data, A @ x)
    by_data, by_b = pull(A.T @ g if "scales" not in name else MESH.T @ g)
    adjoint = g if "scales" not in name else g * (MESH.diagonal() / A.diagonal())[:, None]
    np.testing.assert_allclose(solution, x, 1e-7)
    np.testing.assert_allclose(by_b, adjoint, 1e-7)
    np.testing.assert_allclose(by_data, -(adjoint[A.row] * x[A.col]).sum(1), 1e-6)


def bar(k):
    """Springs in a row, assembled with duplicates, and held at one end."""
    ends = np.arange(len(k))[:, None] + [0, 1]
    values = (k[:, None] * np.array([1.0, -1.0, -1.0, 1.0])).ravel()
    return sparse.coo_matrix((values, (np.repeat(ends, 2, 1).ravel(), np.tile(ends, 2).ravel()))).tocsc()[1:, 1:]


@pytest.mark.parametrize("solve", [spsolve, lambda A, b: cg(A, b, rtol=1e-12, M=sparse.diags(1 / A.diagonal()))[0]])
def test_transforms_of_a_solve(solve, mode):
    def stretch(k, load):
        return solve(bar(k), load * np.eye(4)[-1])[-1]

    ks = RANDOM.uniform(1, 2, (3, 4))
    np.testing.assert_allclose(mode(tg.vmap(tg.grad(stretch), (0, None)))(ks, 2.0), -2 / ks**2)
    np.testing.assert_allclose(mode(tg.hessian(stretch))(ks[0], 2.0), np.diag(4 / ks[0] ** 3), atol=1e-10)
    np.testing.assert_allclose(tg.jvp(stretch, (ks[0], 2.0), (np.ones(4), 0.0))[1], (-2 / ks[0] ** 2).sum())


@pytest.mark.parametrize("solve", [spsolve, lambda A, b: cg(A, b, rtol=1e-13)[0]])
def test_complex_systems(solve, mode):
    def loss(z, b, is_sparse):
        A = sparse.diags_array([z, 4.0, z.conj()], offsets=[1, 0, -1])
        x = A @ b + solve(A, b) if is_sparse else A.toarray() @ b + np.linalg.solve(A.toarray(), b)
        return abs(x[0] + 1j * x[2])

    z, b = RANDOM.normal(size=(2, 2)) @ [1, 1j], RANDOM.normal(size=(3, 2)) @ [1, 1j]
    for ours, expected in zip(mode(tg.grad(loss, (0, 1)))(z, b, True), tg.grad(loss, (0, 1))(z, b, False)):
        np.testing.assert_allclose(ours, expected)


@pytest.fixture
def factorisations(monkeypatch):
    made, factored = [], direct_solver.factored
    monkeypatch.setattr(direct_solver, "factored", lambda *args: made.append(1) or factored(*args))
    return made


@pytest.mark.parametrize(("drift", "count"), [(0.0, 1), (0.1, 40)])
def test_each_matrix_is_factored_once(drift, count, mode, factorisations):
    @mode
    @tg.grad
    def slope(k):
        u = tg.ones(4)
        for step in range(40):
            u = spsolve(sparse.eye(4) + bar(k + drift * step), u)
        return u.sum()

    for calls in (1, 2):
        slope(RANDOM.uniform(0.1, 0.2, 4))
        assert len(factorisations) == calls * count


def test_the_factors_go_with_the_tape():
    gc.collect()
    before = len(direct_solver._in_use)
    x = spsolve(MESH, tg.ones(100, requires_grad=True))
    assert len(direct_solver._in_use) == before + 1
    del x
    assert len(direct_solver._in_use) == before


def floating(n):
    """A mesh that nothing holds. Rounding leaves it no pivot of exactly 0."""
    weights = sp.triu(-sp.kronsum(line(n), line(n)), 1).tocsr()
    weights.data = RANDOM.uniform(1, 2, weights.nnz)
    return sp.csr_array(sp.csgraph.laplacian(weights + weights.T))


@pytest.mark.parametrize(
    "A", [floating(12), floating(12)[::-1], sp.csr_array([[1.0, 2], [2, 4]]), sp.csr_array((3, 3)), 0 * arrow(99)]
)
def test_a_singular_matrix_raises(A):
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        spsolve(A, A @ np.arange(A.shape[0]))


def test_failures_are_loud(mode):
    with pytest.raises(np.linalg.LinAlgError, match="NaN"):
        mode(lambda k: spsolve(bar(k), np.ones(2)))(np.array([1, np.nan]))
    with pytest.raises(np.linalg.LinAlgError, match="did not converge: after 3 iterations"):
        mode(lambda b: cg(MESH, b, maxiter=3))(np.ones(100))
    solution = np.ones(100)  # so only the gradient needs iterations
    with pytest.raises(np.linalg.LinAlgError, match="the solve for the gradient did not converge"):
        mode(tg.grad(lambda b: cg(MESH, b, solution, maxiter=3)[0][0]))(MESH @ solution)


def test_cg_takes_scipys_options():
    b, ours, theirs = RANDOM.normal(size=100), [], []
    M = scipy.sparse.linalg.aslinearoperator(sp.diags_array(RANDOM.uniform(1, 2, 100)))
    x, info = cg(MESH, b, b / 4, atol=1e-3, M=M, callback=ours.append)
    expected, _ = scipy.sparse.linalg.cg(MESH, b, b / 4, atol=1e-3, M=M, callback=theirs.append)
    assert info == 0 and len(ours) == len(theirs)
    np.testing.assert_allclose(x.numpy(), expected)
    np.testing.assert_allclose(cg(MESH, 1e-200 * b)[0].numpy() * 1e200, cg(MESH, b)[0].numpy())
    assert not cg(MESH, 0 * b, b)[0].any()
