"""NumPy's and SciPy's own functions, called on tensors."""

import operator
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tapegrad as tg
from tapegrad import Tensor
from tapegrad.autograd.ops.publish import FUNCTIONS

X = np.array([[0.3, 0.9, 0.5], [0.7, 0.2, 0.4]])


def _filled(x):
    out = np.zeros_like(x, shape=3)
    out[0], out[1:] = x[0, 0], x[1, 1:] ** 2
    np.add.at(out, [0, 0, 2], x[0])
    return out


def _made_like(x):
    out = np.zeros((2, 2), like=x) + np.eye(2, like=x) * np.ones(2, like=x) + np.arange(2, like=x)
    out[0] = np.array([x[0, 0], 2.0], like=x) * np.full(2, 3.0, like=x)
    return out


def _through_views(x):
    y = x.copy()
    np.flip(y)[0, 0] = x[0, 0] ** 2
    np.split(y, 3, axis=1)[1][...] *= 3
    y.sort()
    y[0, 0, ...][x.sum() > 0] = 1
    return y


CALLS = [
    _filled,
    _made_like,
    _through_views,
    lambda x: np.sum(a=x, axis=0, dtype=None, out=None),
    lambda x: np.var(x, 1, None, None, 1, True),
    lambda x: np.clip(x, a_min=0.35, a_max=0.8) + np.clip(x, max=0.6),
    lambda x: np.take(x, [5], None, None, "wrap"),
    lambda x: np.divide(1, x - 0.5, out=np.zeros_like(x), where=abs(x - 0.5) > 0.01),
    lambda x: np.exp(x, dtype=float),
    lambda x: np.add.reduce(x) * np.maximum.reduce(x, axis=None) + np.logaddexp.reduce(x, keepdims=True),
    lambda x: np.multiply.accumulate(x, 1),
    lambda x: np.subtract.outer(x, x[0]),
    lambda x: np.radians(np.around(x, 0) + x.real) + x.conj().flatten("F").reshape(2, 3),
    lambda x: scipy.special.psi(x) * scipy.special.expit(x) + scipy.special.xlogy(x, 2) + scipy.special.erf(x),
]


@pytest.mark.parametrize("call", CALLS)
def test_numpy_code_is_differentiated(call, mode):
    assert_allclose(mode(lambda x: call(x))(Tensor(X)).numpy(), call(X), 1e-12, strict=True)
    steps = 1e-6 * np.eye(X.size).reshape(-1, *X.shape)
    smooth = X + 0.003
    slopes = [(call(smooth + step).sum() - call(smooth - step).sum()) / 2e-6 for step in steps]
    assert_allclose(mode(tg.grad(lambda x: call(x).sum()))(smooth).ravel(), slopes, 1e-5, 1e-7)


def test_every_function_is_public_and_has_the_method_that_an_array_has():
    for name, function in FUNCTIONS.items():
        assert operator.attrgetter(name)(tg) is function
        assert hasattr(Tensor, name) or not hasattr(np.ndarray, name), name


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (np.unique, "np.unique"),
        (np.i0, "np.i0"),
        (scipy.special.dawsn, "dawsn"),
        (np.subtract.reduce, "np.subtract.reduce"),
        (lambda x: np.sin(x, order="F"), "np.sin with order="),
        (lambda x: np.sum(x, 0, None, np.zeros(3)), "np.sum with out="),
        (lambda x: np.quantile(x, 0.5, method="lower"), "np.quantile with method="),
        (lambda x: operator.iadd(np.ones((2, 3)), x), "np.add with out="),
        (lambda x: np.copyto(np.ones((2, 3)), x), "np.copyto"),
    ],
)
def test_the_rest_raises_by_name_unless_no_gradient_can_be_lost(call, name):
    x = Tensor(X, requires_grad=True)
    with pytest.raises(TypeError, match=f"^{name} is not recorded"):
        call(x)
    assert_array_equal(call(x.detach()), call(X), strict=True)


def test_positions_need_no_detach():
    x = Tensor(X, requires_grad=True)
    assert_array_equal(np.argwhere(x > 0.6), np.argwhere(X > 0.6))
    assert_array_equal(x.nonzero(), X.nonzero())


def test_a_write_that_is_not_supported_raises():
    with pytest.raises(TypeError, match="cannot write"):
        np.multiply.at(tg.ones(2), 0, 2)


def test_a_diagonal_stays_tied_to_its_matrix():
    x = tg.eye(2)
    diagonal = x.diagonal()
    x *= 2
    diagonal[0] = 5
    assert (diagonal.tolist(), x.tolist()) == ([5, 2], [[5, 0], [0, 2]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: np.pad(x, 1, mode="mean"), "pad: mode='mean' is not supported"),
        (lambda x: np.pad(x, -1), "cannot be negative"),
        (lambda x: np.ravel(x, "K"), "ravel: order='K'"),
        (lambda x: np.split(x, 2, axis=1), "array_split"),
        (lambda x: np.take(x, [0.5]), "must be integers"),
        (lambda x: np.take_along_axis(x, np.array([0]), 1), "as many axes"),
        (lambda x: np.interp(0.5, [0, 1], x[0]), "vectors of one length"),
        (lambda x: np.convolve(x, [1]), "two vectors"),
        (lambda x: tg.gradient(np.sin), "tg.grad"),
    ],
)
def test_bad_arguments_are_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(Tensor(X, requires_grad=True))


def test_log_ndtr_and_logit_keep_their_digits(mode):
    x = np.concatenate([-np.logspace(-3, 8, 200), np.linspace(0, 30, 50)])
    assert_allclose(mode(lambda x: tg.log_ndtr(x))(x).numpy(), scipy.special.log_ndtr(x), 1e-12)
    p = np.array([0, 1e-300, 0.2, 0.5 - 1e-12, 0.5, 0.5 + 1e-12, 1 - 1e-15, 1])
    assert_allclose(mode(lambda p: tg.logit(p))(p).numpy(), scipy.special.logit(p), 1e-12)


def test_the_table_in_the_docs_is_current():
    tool = runpy.run_path(str(Path(__file__).parents[3] / "tools" / "list_functions.py"))
    assert tool["PAGE"].read_text(encoding="utf-8") == tool["page"](), "run python tools/list_functions.py"
