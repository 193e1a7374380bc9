"""Sparse arrays against SciPy's, and SciPy's own beside tensors."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import tapegrad as tg
from tapegrad.scipy import sparse

RANDOM = np.random.default_rng(0)
ROW, COL = np.array([2, 0, 0, 3, 2, 1, 0]), np.array([1, 0, 4, 3, 1, 2, 0])
DATA = RANDOM.uniform(0.5, 2, 7)
OTHER = sp.random_array((4, 5), density=0.5, random_state=1, format="csr")
X = RANDOM.normal(size=(5, 3))
KINDS = [f"{format}_{kind}" for format in ("coo", "csr", "csc") for kind in ("array", "matrix")]


def dense(x):
    x = x.toarray() if sparse.issparse(x) else x
    return x.numpy() if isinstance(x, tg.Tensor) else np.asarray(x)


def expressions(A, module):
    S, keep = A.tocsr(), np.array([True, False, True, True])
    return [
        *(A, -A, 2 * A, A / 4, A.T, A.tocsc(), A.tocoo(), abs(-A), A.power(2), A.astype("float32")),
        *(A + OTHER, A - 2 * A, sum([A, A]), A + np.ones(5), np.ones((4, 5)) - A),
        *(A @ X, A @ X[:, 0], X.T @ A.T, X[:4, 0] @ A, A.dot(X), A @ OTHER.T, A.T @ A),
        *(A.multiply(OTHER), A.multiply(X[:, 0]), A.multiply(X[:4, :1])),
        *(A.sum(), A.sum(0), A.sum(axis=-1), A.mean(0), A.diagonal(), A.diagonal(-1), A.diagonal(4), A.trace()),
        *(
            S[[3, 0, 0]],
            S[keep][:, [4, 1]],
            S[1:, ::-2],
            S[np.ix_([0, 2], [1, 0])],
            S[2, 1],
            S[1, 1],
            S[[0, 2], [4, 3]],
        ),
        *(module.kron(A, OTHER), module.tril(A, -1), module.hstack([A, OTHER]), module.bmat([[A, None], [None, A.T]])),
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_values_and_shapes_are_scipys(kind):
    ours, theirs = (getattr(module, kind)((DATA, (ROW, COL)), shape=(4, 5)) for module in (sparse, sp))
    assert (ours.nnz, ours.data.tolist()) == (theirs.nnz, theirs.data.tolist())
    for name in ("row", "col") if ours.format == "coo" else ("indices", "indptr"):
        assert getattr(ours, name).tolist() == getattr(theirs, name).tolist()
    assert type(ours.to_scipy()) is type(theirs) and not (ours.to_scipy() != theirs).nnz
    for i, (a, b) in enumerate(zip(expressions(ours, sparse), expressions(theirs, sp))):
        assert sparse.issparse(a) == sp.issparse(b), i
        np.testing.assert_allclose(dense(a), dense(b), atol=1e-14, strict=True, err_msg=str(i))
    np.testing.assert_allclose(
        dense(ours * ours.T if "matrix" in kind else ours * ours),
        dense(theirs * (theirs.T if "matrix" in kind else theirs)),
    )


def everything(data):
    results = expressions(sparse.coo_array((data, (ROW, COL)), shape=(4, 5)), sparse)
    return tg.concatenate([x.toarray() if sparse.issparse(x) else x for x in results if x.dtype != "float32"], None)


def test_every_method_has_its_gradient_and_compiles():
    weights = RANDOM.normal(size=everything(DATA).shape)

    def loss(data):
        return everything(data) @ weights

    assert tg.gradcheck(loss, DATA)
    np.testing.assert_allclose(tg.jit(tg.grad(loss))(DATA), tg.grad(loss)(DATA))
    np.testing.assert_allclose(tg.vmap(tg.grad(loss))(np.stack([DATA, 2 * DATA]))[1], tg.grad(loss)(2 * DATA))


def test_other_constructors():
    pieces = (OTHER.data, OTHER.indices, OTHER.indptr)
    for name, arguments in [("csr_array", pieces), ("csc_matrix", pieces), ("coo_array", (2, 3)), ("csr_array", X)]:
        np.testing.assert_array_equal(dense(getattr(sparse, name)(arguments)), dense(getattr(sp, name)(arguments)))
    A = sparse.csr_array(OTHER)
    for twin in (copy.deepcopy(A), pickle.loads(pickle.dumps(A))):
        twin.data *= 2
        np.testing.assert_array_equal(dense(twin), 2 * dense(A))


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "dia", "bsr", "lil", "dok"])
@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
def test_scipys_arrays_take_tensors(format, kind):
    A, D = kind(OTHER).asformat(format), OTHER.toarray()

    def loss(x, k, A):
        return ((A @ x) ** 2).sum() + (x[:4, 0] @ A @ x).sum() + ((k * A + A * k - A / k) @ x[:, 1]).sum()

    for ours, expected in zip(tg.grad(loss, (0, 1))(X, 2.0, A), tg.grad(loss, (0, 1))(X, 2.0, D)):
        np.testing.assert_allclose(ours, expected)
    x = tg.tensor(X[:, 0])
    np.testing.assert_allclose(dense(A * x), dense(A * X[:, 0]))


def test_the_tape_keeps_the_values_that_it_saw():
    A, x = OTHER.copy(), tg.ones(5, requires_grad=True)
    first = (A @ x).sum()
    A.data *= 3
    (first + 10 * (A @ x).sum()).backward()
    np.testing.assert_allclose(x.grad.numpy(), 31 * OTHER.sum(0))


def test_stacks_and_vmap(mode):
    x, D = RANDOM.normal(size=(2, 5, 3)), OTHER.toarray()

    def products(x):
        return (
            OTHER @ x,
            x.mT @ OTHER.T,
            tg.vmap(lambda y: OTHER @ y)(x),
            tg.vmap(tg.vmap(lambda y: OTHER @ y, 1, 1))(x),
        )

    for result, expected in zip(mode(products)(tg.tensor(x)), [D @ x, x.mT @ D.T, D @ x, D @ x]):
        np.testing.assert_allclose(result.numpy(), expected)


@pytest.mark.parametrize(("width", "dtype"), [(1, "float64"), (70, "float32")])
def test_large_products_and_their_gradients(width, dtype, mode):
    count = 60_000 // width
    row, col = RANDOM.integers(0, [[301], [203]], (2, count))
    data, x, g = (RANDOM.normal(size=shape).astype(dtype) for shape in (count, (203, width), (301, width)))

    def product(data, x, g):
        value, pull = tg.vjp(lambda data, x: sparse.coo_array((data, (row, col)), shape=(301, 203)) @ x, data, x)
        return value, *pull(g)

    A = sp.coo_array((data, (row, col)), shape=(301, 203))
    for result, expected in zip(mode(product)(data, x, g), [A @ x, (g[row] * x[col]).sum(1), A.T @ g]):
        np.testing.assert_allclose(result, expected, atol=1e-4 if dtype == "float32" else 1e-11, strict=True)


def test_nothing_is_dense():
    n = 20_000
    tracemalloc.start()
    try:
        k = tg.ones(n, requires_grad=True)
        A = (sparse.diags([2 * k, -1, -1], [0, 1, -1]) + sp.eye(n))[1:][:, 1:]
        (sparse.linalg.spsolve(A @ A, A.sum(1)) @ A).sum().backward()
        assert tracemalloc.get_traced_memory()[1] < n * n / 4
    finally:
        tracemalloc.stop()


# Under jit


class Holder:
    def __init__(self, A):
        self.A = A

    def steps(self, x):
        for _ in range(50):
            x = x - 0.01 * self.A.T @ (self.A.dot(x)) / self.A.shape[0]
        return x


def test_a_compiled_function_follows_every_change():
    holder, x = Holder(OTHER.copy()), X[:, 0]
    steps = tg.jit(holder.steps)

    def check(programs):
        result = steps(x)
        assert type(result) is np.ndarray and len(steps.programs) == programs
        np.testing.assert_allclose(result, holder.steps(x))

    check(1)
    assert "was kept" in str(steps.explain())
    holder.A.data *= 2
    check(1)
    holder.A.indices[0] = 4
    check(2)
    holder.A = 3 * OTHER
    steps(x)
    count = len(steps.programs)
    holder.A = 4 * OTHER
    check(count)


@pytest.mark.parametrize("make", [sp.csr_array, sparse.csr_array])
def test_graphs_that_change_share_a_program(make):
    slope = tg.jit(tg.grad(lambda x, A: tg.tanh(A @ x).sum()))
    for n in range(20, 28):
        A, x = sp.random_array((n, n), density=0.3, random_state=n), RANDOM.normal(size=(n, 2))
        np.testing.assert_allclose(slope(x, make(A)), A.T @ (1 - np.tanh(A @ x) ** 2), atol=1e-14)
    assert len(slope.programs) <= 3 or tg.backends.current() == "cupy"  # where every length is built in


def test_indices_as_arguments(mode):
    @mode
    def normalised(weights, edges, x):
        A = sparse.csr_array((weights, (edges[0], edges[1])), shape=(5, 5))
        return A.multiply(1 / (1 + A.sum(1))[:, None]) @ x, A

    for _ in range(4):
        edges = RANDOM.integers(0, 5, (2, 7))
        (result, A), expected = normalised(DATA, edges, X), sp.csr_array((DATA, edges), shape=(5, 5))
        np.testing.assert_allclose(result.numpy(), expected @ X / (1 + expected.sum(1))[:, None])
        np.testing.assert_allclose(A.data.numpy(), expected.data)
    with pytest.raises(ValueError, match="row index -1 lies outside"):
        normalised(DATA, -np.ones((2, 7), int), X)


def test_a_selection_follows_its_index():
    free = np.arange(20)
    select = tg.jit(lambda d: sparse.diags_array(d)[free][:, free].diagonal())
    for _ in range(2):
        assert select(np.arange(30.0)).tolist() == free.tolist()
        free += 3


def test_what_the_function_itself_writes_is_seen():
    def built(x):
        A = sp.eye_array(3, format="lil")
        A[0, 2] = 5
        return A @ x

    def changed(x):
        shared.data *= 2
        return shared @ x

    shared = sp.eye_array(3, format="csr")
    assert tg.jit(built)(np.ones(3)).tolist() == [6, 1, 1]
    with pytest.raises(tg.TraceError):
        tg.jit(changed)(np.ones(3))


def test_a_function_with_no_source_is_not_stale():
    A = OTHER.copy()
    product = tg.jit(eval("lambda x: A @ x", {"A": A}))
    for _ in range(2):
        np.testing.assert_allclose(product(tg.tensor(X)).numpy(), A @ X)
        A.data += 1


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (ValueError, "one value for each", lambda A: sparse.coo_array((DATA[:3], (ROW, COL)))),
        (ValueError, "column index 4 lies outside", lambda A: sparse.coo_array((DATA, (ROW, COL)), shape=(4, 4))),
        (ValueError, "whole numbers", lambda A: sparse.coo_array((DATA, (DATA, COL)))),
        (ValueError, "indptr must rise", lambda A: sparse.csr_array((DATA, COL, [0, 5, 3, 7]))),
        (TypeError, "lose their gradients", lambda A: sparse.csr_array(tg.ones((2, 2), requires_grad=True))),
        (ValueError, "do not line up", lambda A: OTHER @ tg.ones(4)),
        (ValueError, "would fill it", lambda A: A + 1),
        (TypeError, "structure is fixed", lambda A: A.__setitem__((0, 0), 1)),
        (IndexError, r"A\[\[i\]\]", lambda A: A[0]),
        (ValueError, "format='lil'", lambda A: sparse.eye(2, format="lil")),
        (ValueError, "has 2 elements, but got 0", lambda A: sparse.diags([[1, 2, 3], []], [0, 1])),
        (TypeError, "sin: an operand is a sparse array", lambda A: tg.sin(A)),
    ],
)
def test_errors(error, words, call):
    with pytest.raises(error, match=words):
        call(sparse.csr_array(OTHER))


@pytest.mark.parametrize("call", [np.asarray, OTHER.multiply, lambda A: tg.Tensor(OTHER)])
def test_it_is_not_taken_for_one_object(call):
    with pytest.raises(TypeError, match="expected a dense array"):
        call(sparse.csr_array(OTHER))


def test_a_comparison_is_not_one_truth_value():
    with pytest.raises(TypeError, match="cannot be compared"):
        (sparse.csr_array(OTHER) != 0) * X


def test_parts_and_numpys_sum():
    A = sparse.csr_array(OTHER * (1 + 2j))
    np.testing.assert_allclose([np.sum(A.real), np.sum(A.imag)], [OTHER.sum(), 2 * OTHER.sum()])
    assert A.real.sum(0, np.float32).dtype == np.float32


@pytest.mark.parametrize("kind", [sp.csr_matrix, sparse.csr_array])
def test_a_linear_layer_takes_sparse_features(kind):
    layer, found = tg.nn.Linear(5, 3), []

    def step(features):
        layer.zero_grad()
        (out := layer(features)).square().sum().backward()
        return out.detach()

    for call, features in ((step, OTHER.toarray()), (step, kind(OTHER)), (tg.jit(step), kind(OTHER))):
        out = call(features)
        assert out.dtype == np.float32
        found.append(np.append(out, layer.weight.grad))
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda f: f, tg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("rows", [[0, 1, 1], [1, 0, 1], [1, 0, 0]], ids=["sorted", "unsorted", "repeated"])
def test_an_array_that_is_built_once_follows_its_parameter(wrap, rows):
    weights, places = tg.nn.Parameter([1.0, 2.0, 3.0]), (rows, [0, 0, rows[2]])
    arrays = sparse.csr_array((weights, places)), sparse.coo_array((weights, places)).tocsc().T.tocsr().T
    optimizer = tg.optim.SGD([weights], 0.1)

    @wrap
    def step():
        optimizer.zero_grad()
        sum([(x @ np.ones(x.shape[1])).sum() for x in arrays]).backward()
        optimizer.step()
        return arrays[0]

    for _ in range(2):
        returned, expected = step(), sp.csr_array((weights.detach().numpy(), places))
        for array in (returned, *arrays):
            np.testing.assert_allclose(array.toarray().detach(), expected.toarray())
        np.testing.assert_allclose(arrays[0].data.detach(), expected.data)
    np.testing.assert_allclose(weights.detach(), [0.6, 1.6, 2.6])
    if rows != sorted(rows):
        with tg.no_grad(), pytest.raises(RuntimeError, match="snapshot"):
            arrays[0].data[0] = 0


@pytest.mark.parametrize("rows", [[0, 1], [1, 0]], ids=["sorted", "unsorted"])
def test_a_plain_tensor_is_copied_whatever_its_order(rows):
    values = tg.ones(2)
    array = sparse.csr_array((values, (rows, [0, 0])))
    values[0] = 5
    array.data[1] = 3
    assert array.data.tolist() == [1, 3] and values.tolist() == [5, 1]
