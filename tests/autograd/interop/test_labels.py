"""A function that computes with pandas has the same value under a transform, or raises."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad import nn

FRAME = pd.DataFrame({"dose": [1.0, 2.0, 4.0], "seen": [2.5, 3.0, 9.0]}, index=list("abc"))
NAMES = {
    **{"np": np, "tg": tg, "nn": nn, "frame": FRAME, "dose": FRAME.dose, "seen": FRAME.seen},
    "backwards": FRAME.seen[::-1],
    "others": pd.Series([7.0, 1.0, 3.0], index=list("xyz")),
    "gappy": pd.Series([1.0, np.nan, 3.0], index=list("abc")),
    "counted": pd.Series([3.0, 1.0, 2.0]),
    "shuffled": pd.Series([3.0, 1.0, 2.0], index=[2, 0, 1]),
    "matrix": np.array([[1.0, 2.0], [3.0, 4.0]]).view(np.matrix),
    "along_x": xr.DataArray([1.0, 2.0], dims="x"),
    "along_y": xr.DataArray([3.0, 5.0], dims="y"),
}
POINT = np.array([1.5, 0.25])

AGREEING = [
    "np.sum((p[0] * dose - seen) ** 2)",
    "((seen - dose * p[0] - p[1]) ** 2).mean()",
    "np.sum(np.exp(-np.multiply(dose, p[0])) * np.log(seen + p[1]))",
    "np.sum((p[0] * dose - seen) ** 2) + np.sum(p[1] * others) * np.sum(p[0] * backwards)",
    "np.sum((p[0] * dose.to_numpy() - backwards) ** 2)",
    "np.sum(((p[0] * dose).to_numpy() - backwards.to_numpy()) ** 2)",
    "np.sum((p[0] * dose).values * backwards)",
    "np.sum((p @ frame.T - seen) ** 2)",
    "np.sum((np.dot(frame, p) - backwards) ** 2)",
    "(p[0] * dose) @ (seen + p[1])",
    "(p[0] * dose).dot(seen)",
    "np.sum((p * frame).T @ (p[0] * seen))",
    "np.sum((frame * p).sum(axis=1) * seen)",
    "np.sum((frame * p - frame.mean()).mean(axis=0) ** 2)",
    "np.std(p[0] * dose) + (p[1] * seen).std(ddof=1) + np.var(p[0] * seen, ddof=1)",
    "np.nansum((p[0] * dose - gappy) ** 2)",
    "np.sum((p[0] * dose - gappy)[gappy.notna()] ** 2)",
    "np.sum(np.where(gappy.isna(), 0, p[0] * dose - gappy))",
    "np.sum((p[0] * dose)[1:] * seen[1:])",
    "(p[0] * counted)[1] * sum(p[1] * counted)",
    "np.sum(np.cumsum(p[0] * dose).clip(2, 9).abs() * seen)",
    "np.sum(np.concatenate([p[0] * dose, p[1] * backwards]) ** 2)",
    "np.linalg.norm(p[0] * dose - seen) + np.sum(np.diff(p[1] * dose) ** 2)",
    "np.add.reduce(np.maximum(p[0] * dose, seen))",
    "nn.functional.mse_loss(p[0] * dose, backwards)",
    "tg.sum(tg.exp(p[1] * dose))",
]
DIFFERING = [
    "np.sum((p[0] * dose - backwards) ** 2)",
    "np.sum((backwards - dose * p[0]) ** 2)",
    "np.sum(np.exp(p[0] * dose) * (p[1] + backwards))",
    "np.sum(p[[0, 1, 0]][:] * (p[0] * dose) * backwards)",
    "np.sum(np.hypot(np.multiply(dose, p[0]), backwards))",
    "np.sum((p @ frame.T - backwards) ** 2)",
    "(p[0] * dose) @ backwards",
    "np.sum((p * frame - frame.mean()[::-1]).to_numpy() ** 2)",
    "np.sum((p * frame).sum(axis=1) * backwards)",
    "np.sum(np.clip(dose, p[0], 3) * backwards)",
    "np.sum(np.cumsum(p[0] * dose) * backwards)",
    "np.sum(np.flip(p[0] * dose) * dose)",
    "np.sum((p[0] * dose)[1:] - (p[0] * dose)[:-1])",
    "(p[0] * shuffled)[0]",
    "(p[0] * gappy).sum()",
    "np.mean(p[0] * dose - gappy)",
    "np.log(p[0] * dose - 2).max()",
    "(p[0] * dose).std()",
    "(p[0] * dose).var()",
    "np.sum((p * frame).mean())",
    "np.sum(p[0] * along_x * along_y)",
    "np.sum(p * along_x * along_y)",
]


def as_function(text):
    return eval(f"lambda p: {text}", dict(NAMES))


@pytest.mark.parametrize("text", AGREEING)
def test_where_pandas_agrees_the_value_and_gradient_are_right(mode, text):
    function = as_function(text)
    value, slopes = mode(tg.value_and_grad(function))(POINT)
    assert_allclose(value, function(POINT))
    steps = 1e-6 * np.eye(2)
    assert_allclose(slopes, [(function(POINT + h) - function(POINT - h)) / 2e-6 for h in steps], 1e-5, 1e-6)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("text", DIFFERING)
@pytest.mark.parametrize("transform", [tg.value_and_grad, tg.jacobian, lambda f: lambda p: tg.vmap(f)(p[None])])
def test_where_it_would_differ_the_error_names_the_remedy(mode, transform, text):
    with pytest.raises((ValueError, TypeError), match=r"\.to_numpy\(\)"):
        mode(transform(as_function(text)))(POINT)


@pytest.mark.parametrize("text", ["matrix * p[:, None]", "p * matrix", "(matrix + p) ** 2", "np.dot(matrix, p)"])
def test_numpys_matrix_is_refused(mode, text):
    with pytest.raises(TypeError, match=r"matrix.*np\.asarray"):
        mode(tg.grad(as_function(f"np.sum({text})")))(POINT)


def test_jit_alone_pairs_rows_as_pandas_does_or_raises():
    agreeing = as_function("np.sum((p[0] * dose - seen) ** 2) * (p[1] * dose)")
    assert_allclose(tg.jit(agreeing)(POINT), agreeing(POINT))
    with pytest.raises(ValueError, match=r"\.to_numpy\(\)"):
        tg.jit(as_function(DIFFERING[0]))(POINT)


def test_labels_of_arguments_may_change_between_calls_while_they_agree():
    def misfit(k, dose, seen):
        return np.sum((k * dose - seen) ** 2)

    compiled = tg.jit(tg.value_and_grad(misfit))
    for rows in (FRAME, FRAME[::-1], FRAME.reset_index()):
        assert compiled(2.0, rows.dose, rows.seen)[0] == misfit(2.0, rows.dose, rows.seen)
    assert len(compiled.programs) == 1
    with pytest.raises(ValueError, match="labels"):
        compiled(2.0, FRAME.dose, FRAME.seen[::-1])
    with pytest.raises(ValueError, match="skip the nan"):
        compiled(2.0, FRAME.dose, NAMES["gappy"])


def test_a_series_can_be_differentiated_by(mode):
    def function(x):
        x *= 2
        x[x > 5] = 0.0
        return np.sum(x * FRAME.seen), x

    slopes, doubled = mode(tg.grad(function, has_aux=True))(FRAME.dose)
    assert (slopes.tolist(), doubled.tolist()) == ([5, 6, 0], [2, 4, 0])
    with pytest.raises(ValueError, match="labels"):
        mode(tg.grad(function, has_aux=True))(FRAME.dose[::-1])
