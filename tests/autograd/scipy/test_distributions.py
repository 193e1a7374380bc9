"""`tapegrad.scipy.stats` against SciPy, and against mpmath in the tails where SciPy underflows."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
import scipy.stats
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad.scipy import stats

CONTINUOUS = {
    **dict.fromkeys(["norm", "cauchy", "laplace", "logistic", "uniform", "expon"], ()),
    **{"t": (3.5,), "lognorm": (0.7,), "gamma": (2.5,), "chi2": (3.0,), "beta": (1.5, 2.5)},
}
DISCRETE = {"bernoulli": (0.3,), "binom": (7, 0.3), "nbinom": (2.5, 0.4), "poisson": (3.5,)}
PARAMETERS = {**{k: (*x, -1.0, 2.0) for k, x in CONTINUOUS.items()}, **{k: (*x, 1) for k, x in DISCRETE.items()}}
TAILS = ["cdf", "sf", "logcdf", "logsf"]
POINTS = np.array([-np.inf, -7, -1, -0.999, 0, 0.5, 1, 2, 5, 8, 12, np.inf, np.nan])


def densities(name):
    return ["pmf", "logpmf"] if name in DISCRETE else ["pdf", "logpdf"]


def results(distribution, methods, *arguments):
    return [getattr(distribution, method)(*arguments) for method in methods]


def theirs(name, methods, *arguments):
    with np.errstate(all="ignore"):
        return np.array(results(getattr(scipy.stats, name), methods, *arguments))


@pytest.mark.parametrize("name", PARAMETERS)
def test_values_inside_and_outside_the_support(name, mode):
    methods = densities(name) + TAILS
    expected = theirs(name, methods, POINTS, *PARAMETERS[name])
    expected[:2, np.isposinf(POINTS)] = [[0], [-np.inf]]  # SciPy has NaN for some
    found = mode(lambda x: results(getattr(stats, name), methods, x, *PARAMETERS[name]))(POINTS)
    assert_allclose(found, expected, 1e-11, 1e-16)


@pytest.mark.parametrize("name", PARAMETERS)
def test_quantiles_and_summaries_of_a_frozen_distribution(name):
    ours, scipys = getattr(stats, name)(*PARAMETERS[name]), getattr(scipy.stats, name)(*PARAMETERS[name])
    summaries = ["mean", "var", "std", "median"] + ["entropy"] * (name != "nbinom")
    chances = np.array([-0.1, 0, 1e-9, 0.2, 0.5, 0.99, 1, np.nan])
    for methods, *given in [(summaries,), (["support"],), (["interval"], 0.9), (["ppf", "isf"], chances)]:
        assert_allclose(results(ours, methods, *given), results(scipys, methods, *given), 1e-8)


@pytest.mark.parametrize("name", PARAMETERS)
def test_slopes_by_every_parameter_to_second_order(name):
    distribution, parameters = getattr(stats, name), PARAMETERS[name]
    if name in CONTINUOUS:
        fixed, free, methods = [], [0.35, *parameters], [*densities(name), *TAILS, "ppf", "isf"]
    else:
        fixed = [np.array([0, 1, 4]), *parameters[: name == "binom"]]
        free, methods = parameters[name == "binom" : -1], densities(name) + TAILS[: 3 if name == "bernoulli" else 4]
        fixed[0] = fixed[0][: 2 if name == "bernoulli" else 3]

    def all_methods(p):
        return tg.stack(results(distribution, methods, *fixed, *p))

    assert tg.gradcheck(all_methods, np.array(free), order=2)


@pytest.mark.parametrize("name", PARAMETERS)
def test_bad_parameters_give_nan_values_and_slopes(name):
    *others, _ = PARAMETERS[name][: len(PARAMETERS[name]) - (name in DISCRETE)]
    for method in densities(name) + TAILS:
        f = getattr(getattr(stats, name), method)
        assert np.isnan(tg.value_and_grad(f, len(others) + 1)(1, *others, -0.5)).all()


def _log_t_tail(x, df):
    return mp.log(mp.betainc(df / 2, 0.5, 0, df / (df + x * x), regularized=True) / 2)


def _log_gamma_tail(a, low, high):
    return mp.log(mp.gammainc(a, low, high, regularized=True))


FAR_OUT = [
    (stats.norm.logcdf, lambda x: mp.log(mp.ncdf(x)), [-1e4]),
    (stats.norm.logsf, lambda x: mp.log1p(-mp.ncdf(x)), [-30]),
    (stats.cauchy.logpdf, lambda x: -mp.log(mp.pi * (1 + x * x)), [1e200]),
    (stats.cauchy.sf, lambda x: mp.acot(x) / mp.pi, [1e100]),
    (stats.laplace.logsf, lambda x: -x - mp.log(2), [1e4]),
    (stats.logistic.logcdf, lambda x: -mp.log1p(mp.exp(-x)), [300]),
    (stats.expon.logcdf, lambda x: mp.log(-mp.expm1(-x)), [1e-200]),
    (stats.lognorm.logsf, lambda x, s: mp.log(mp.ncdf(-mp.log(x) / s)), [1e50, 0.5]),
    (stats.t.logsf, _log_t_tail, [1e150, 4.5]),
    (stats.t.logsf, _log_t_tail, [60, 2000]),
    (stats.gamma.logsf, lambda x, a: _log_gamma_tail(a, x, mp.inf), [5000, 2.5]),
    (stats.gamma.logcdf, lambda x, a: _log_gamma_tail(a, 0, x), [1e-3, 400]),
    (stats.gamma.logpdf, lambda x, a: (a - 1) * mp.log(x) - x - mp.loggamma(a), [1.001e9, 1e9]),
    (stats.chi2.logsf, lambda x, df: _log_gamma_tail(df / 2, x / 2, mp.inf), [4000, 3]),
    (stats.beta.logcdf, lambda x, a, b: mp.log(mp.betainc(a, b, 0, x, regularized=True)), [1e-5, 300, 2.5]),
    (lambda mu: stats.poisson.logsf(900, mu), lambda mu: _log_gamma_tail(901, 0, mu), [2]),
    (lambda p: stats.binom.logcdf(0, 10**6, p), lambda p: 10**6 * mp.log1p(-p), [0.25]),
    (lambda n, p: stats.nbinom.logcdf(0, n, p), lambda n, p: n * mp.log(p), [5000.5, 0.25]),
]


@pytest.mark.parametrize(("ours", "exact", "point"), FAR_OUT)
def test_values_and_slopes_far_in_the_tails(ours, exact, point):
    with mp.workdps(40):
        at = list(map(mp.mpf, point))
        slopes = [
            mp.diff(lambda h, i=i: exact(*at[:i], at[i] * (1 + h), *at[i + 1 :]), 0) / x for i, x in enumerate(at)
        ]
        expected = [exact(*at), *slopes]
    value, found = tg.value_and_grad(lambda p: ours(*p))(np.array(point, float))
    assert_allclose([value, *found], np.array(expected, float), 1e-10)


@pytest.mark.parametrize(
    ("f", "at", "value", "slope"),
    [
        (lambda mu: stats.poisson.logpmf(0, mu), 0.0, 0, -1),
        (lambda mu: stats.poisson.pmf(1, mu), 0.0, 0, 1),
        (lambda p: stats.binom.logpmf(4, 4, p), 1.0, 0, 4),
        (lambda p: stats.binom.pmf(3, 4, p), 1.0, 0, -4),
        (lambda p: stats.bernoulli.logpmf(0, p), 0.0, 0, -1),
        (lambda x: stats.gamma.pdf(x, 2), 0.0, 0, 1),
        (lambda x: stats.gamma.logpdf(x, 1), 0.0, 0, -1),
        (lambda x: stats.beta.pdf(x, 3, 2), 1.0, 0, -12),
        (lambda a: stats.gamma.logpdf(-1, a), 2.0, -np.inf, 0),
        (lambda scale: stats.norm.cdf(np.inf, 0, scale), 2.0, 1, 0),
    ],
)
def test_slopes_at_the_edges(f, at, value, slope, mode):
    assert_allclose(mode(tg.value_and_grad(f))(at), [value, slope], atol=1e-14)


@pytest.mark.parametrize("name", PARAMETERS)
def test_draws_follow_the_distribution(name):
    draws = getattr(stats, name).rvs(*PARAMETERS[name], size=2000).numpy()
    scipys = getattr(scipy.stats, name)(*PARAMETERS[name])
    marks = scipys.ppf([0.1, 0.5, 0.9])
    assert_allclose((draws[:, None] <= marks).mean(0), scipys.cdf(marks), atol=0.04)


def test_draws_have_slopes():
    assert tg.grad(lambda a: stats.gamma.rvs(a, scale=2, size=4000).mean())(3.0) == pytest.approx(2, abs=0.05)


def test_input_as_users_have_it():
    expected = scipy.stats.gamma.logpdf([1, 2], 3, scale=2)
    for x in ([1, 2], np.array([1, 2]), pd.Series([1, 2]), np.array([2.0, 1.0])[::-1]):
        assert_allclose(stats.gamma.logpdf(x, a=3, scale=2), expected)
    assert stats.gamma(3, scale=2).logsf(np.float32([1, 2])).dtype == np.float32
    assert stats.t.logcdf(np.zeros((0, 1)), [1, 2]).shape == (0, 2)
    assert_allclose(stats.bernoulli.pmf([True, False], 0.25), [0.25, 0.75])


def test_scipys_keywords():
    assert_allclose(stats.poisson.cdf(k=1, mu=2), scipy.stats.poisson.cdf(k=1, mu=2))
    assert stats.norm.cdf(x=1, loc=1) == 0.5


def test_a_frozen_distribution_can_be_pickled():
    assert pickle.loads(pickle.dumps(stats.gamma([2, 3], scale=2))).mean().tolist() == [4, 6]


def test_a_frozen_distribution_follows_its_parameters():
    loc = tg.tensor(0.0, requires_grad=True)
    frozen = stats.norm(loc)
    with tg.no_grad():
        loc += 1
    frozen.logpdf(3).backward()
    assert loc.grad == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: stats.gamma.pdf(1), TypeError, r"gamma.pdf: the parameters are \(a, loc=0, scale=1\), but a is miss"),
        (lambda: stats.norm(0, sigma=1), TypeError, "got sigma="),
        (lambda: stats.norm.fit([1]), AttributeError, "has no 'fit'; it has cdf"),
        (lambda: stats.norm.rvs(random_state=0), TypeError, "tg.manual_seed"),
        (lambda: tg.grad(stats.poisson.pmf)(1.0, 2.0), NotImplementedError, "the count k is a whole number"),
        (lambda: stats.multivariate_normal.pdf([0, 0], cov=np.ones((2, 2))), ValueError, "not positive definite"),
        (lambda: stats.multivariate_normal.pdf([0, 0, 0], [0, 0]), ValueError, "must have the 2 coordinates"),
        (lambda: stats.dirichlet.pdf([0.5, 0.6], [1, 1]), ValueError, "must sum to 1"),
    ],
)
def test_bad_calls(call, error, message):
    with pytest.raises(error, match=message):
        call()


MEAN, COV = np.array([1.0, -1.0, 0.5]), np.array([[2, 0.5, 0.1], [0.5, 1, -0.3], [0.1, -0.3, 1.5]])


@pytest.mark.parametrize("cov", [COV, [1, 2, 3], 2])
@pytest.mark.parametrize("shape", [(3,), (1, 3), (2, 4, 3)])
def test_the_multivariate_normal(cov, shape):
    x = np.random.default_rng(0).normal(size=shape)
    ours, scipys = stats.multivariate_normal(MEAN, cov), scipy.stats.multivariate_normal(MEAN, cov)
    assert_allclose(ours.logpdf(x).numpy(), scipys.logpdf(x), strict=True)
    assert_allclose(ours.entropy(), scipys.entropy())


def test_the_multivariate_normals_slopes():
    assert tg.gradcheck(stats.multivariate_normal.logpdf, (np.eye(3)[:2], MEAN, COV), order=2)


def test_a_singular_covariance():
    arguments = [[1, 1], [1, 0]], [0, 0], np.ones((2, 2)), True
    assert_allclose(stats.multivariate_normal.logpdf(*arguments), scipy.stats.multivariate_normal.logpdf(*arguments))


def test_dirichlet():
    alpha, x = np.array([0.5, 2, 3]), np.array([[0.2, 0.1], [0.3, 0.8], [0.5, 0.1]])
    ours, scipys = stats.dirichlet(alpha), scipy.stats.dirichlet(alpha)
    for methods, *given in [(["pdf", "logpdf"], x), (["logpdf"], x[:2]), (["mean", "var"],), (["entropy"],)]:
        assert_allclose(results(ours, methods, *given), results(scipys, methods, *given))
    assert tg.gradcheck(stats.dirichlet.logpdf, (x[:2], alpha), order=2)


def test_draws_of_vectors():
    assert_allclose(np.cov(stats.multivariate_normal.rvs(MEAN, COV, 5000).numpy().T), COV, atol=0.12)
    assert_allclose(stats.dirichlet.rvs([0.01, 1, 3], 2000).mean(0), np.array([0.01, 1, 3]) / 4.01, atol=0.02)
