"""Values and slopes of `tapegrad.scipy.special` far from the op table's samples, against mpmath and SciPy."""

import itertools

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose

import tapegrad as tg
from tapegrad.scipy import special


def slope(f, place):
    return tg.grad(lambda *operands: f(*operands).sum(), place)


def exact_slopes(f, points, places):
    """By the logarithm of the operand, so that the step suits any size. The points are rows."""
    orders = [places.count(i) for i in range(len(points[0]))]
    with mp.workdps(40):
        found = [mp.diff(lambda *h, p=p: f(*[x * (1 + d) for x, d in zip(p, h)]), [0] * len(p), orders) for p in points]
    return np.array(found, float) / np.prod(np.array(points, float) ** orders, axis=1)


BESSEL = {"j": mp.besselj, "y": mp.bessely, "i": mp.besseli, "k": mp.besselk}
SCALE = {"i": -1, "k": 1}
NEAR, FAR = [(1e-6,), (0.7,), (19.5,), (20.5,)], [(150.0,), (1e7,)]
EXACT = {
    **{f"{k}{v}": (lambda x, f=f, v=v: f(v, x), NEAR) for k, f in BESSEL.items() for v in (0, 1)},
    **{f"{k}v": (f, [(0.5, 0.01), (2.25, 3.0), (30.5, 20.0)]) for k, f in BESSEL.items()},
    **{
        f"{k}{v}e": (lambda x, k=k, v=v: BESSEL[k](v, x) * mp.exp(SCALE[k] * x), NEAR[:2] + FAR)
        for k in SCALE
        for v in (0, 1)
    },
    **{f"{k}ve": (lambda v, x, k=k: BESSEL[k](v, x) * mp.exp(SCALE[k] * x), [(2.25, 3), (1.5, 1e6)]) for k in SCALE},
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [(-5,), (0.3,), (8,), (1e6,)]),
    "rgamma": (mp.rgamma, [(-3,), (-2.5,), (0.25,), (40,)]),
    "betaln": (lambda a, b: mp.log(mp.beta(a, b)), [(1e-3, 2), (0.5, 1e12), (1e8, 3e8)]),
    "beta": (mp.beta, [(1e-3, 2), (-1.5, 4.25), (30, 50)]),
    "rel_entr": (lambda x, y: x * mp.log(x / y), [(1e-30, 0.5), (0.5, 0.5 + 1e-12), (3, 1e-40)]),
    "gammainc": (lambda a, x: mp.gammainc(a, 0, x, regularized=True), [(0.01, 1e-9), (3, 2.5), (90, 2), (500, 510)]),
    "gammaincc": (lambda a, x: mp.gammainc(a, x, regularized=True), [(0.01, 0.5), (3, 2), (2.5, 400), (500, 490)]),
    "betainc": (
        lambda a, b, x: mp.betainc(a, b, 0, x, regularized=True),
        [(0.1, 0.2, 1e-20), (2, 3, 0.4), (1, 1, 0.9), (80, 3, 0.01), (200, 300, 0.41)],
    ),
}
NO_SLOPE_BY_ORDER = ("jv", "yv", "iv", "ive")


@pytest.mark.parametrize("name", EXACT)
def test_values_and_slopes_by_every_argument(name):
    exact, points = EXACT[name]
    ours, operands = getattr(special, name), np.array(points, float).T
    assert_allclose(ours(*operands), exact_slopes(exact, points, []), 1e-12)
    for place in range(name in NO_SLOPE_BY_ORDER, len(operands)):
        assert_allclose(slope(ours, place)(*operands), exact_slopes(exact, points, [place]), 1e-10)


@pytest.mark.parametrize("name", ["gammainc", "betainc", "erfcx", "i1", "j1"])
def test_second_derivatives(name):
    exact, points = EXACT[name]
    ours, operands = getattr(special, name), np.array(points, float).T
    for places in itertools.combinations_with_replacement(range(len(operands)), 2):
        found = slope(slope(ours, places[0]), places[1])(*operands)
        assert_allclose(found, exact_slopes(exact, points, places), 1e-8, 1e-14 * (name == "betainc"))


@pytest.mark.parametrize("name", ["i0", "i1", "i0e", "i1e"])
def test_the_compiled_bessel_series(name):
    x = np.concatenate([np.linspace(-40, 40, 161), [1e-300, 700, 712, -712, 1e300, np.inf, -np.inf, np.nan]])
    expected = getattr(scipy.special, name)(x)
    assert_allclose(tg.jit(getattr(special, name))(x), expected, 1e-14)


@pytest.mark.parametrize("name", ["betainc", "betaincc", "gammainc", "gammaincc"])
def test_many_incomplete_functions_at_once(name, mode):
    """They take another way than a few do."""
    shapes = [-1, 0, 1e-8, 0.3, 1, 7, 2000, 4000, np.inf, np.nan]
    points = [-1, 0, 1e-30, 1e-5, 0.01, 0.5, 0.97, 1, 2, 8, 40, 1990, 2100, 4010, np.inf, np.nan]
    theirs = getattr(scipy.special, name)
    operands = np.meshgrid(*[shapes] * (theirs.nin - 1), points)
    assert_allclose(mode(getattr(special, name))(*operands), theirs(*operands), 1e-11, 1e-280)


@pytest.mark.parametrize("name", ["entr", "rel_entr", "kl_div", "erfcinv"])
def test_the_edges_of_the_domain(name, mode):
    theirs = getattr(scipy.special, name)
    operands = np.meshgrid(*[[-1, 0, 1e-150, 0.5, 1, 2, 1e150, np.nan]] * theirs.nin)
    assert_allclose(mode(getattr(special, name))(*operands), theirs(*operands), 1e-14)


def test_an_inverse_undoes_the_slopes():
    def there_and_back(a, b, x):
        return special.betaincinv(a, b, special.betainc(a, b, x)) + special.gammainccinv(a, special.gammaincc(a, x))

    assert_allclose(tg.grad(there_and_back, (0, 1, 2))(2.5, 0.7, 0.3), [0, 0, 2], atol=1e-12)


@pytest.mark.parametrize("axis", [None, 1, (0, 1)])
def test_logsumexp_with_weights(axis, mode):
    a, b = np.array([[1000, 1001, -np.inf], [-900, 5000, -901]]), np.array([[1, -2, 3], [2, 0, 1]])
    found = mode(lambda a: special.logsumexp(a, axis, b, return_sign=True))(a)
    assert_allclose(found, scipy.special.logsumexp(a, axis, b, return_sign=True), 1e-15)


def test_a_weight_of_zero_has_a_slope_and_hides_its_term():
    by_a, by_b = tg.grad(lambda a, b: special.logsumexp(a, b=b), (0, 1))(np.log([2.0, 6.0]), np.array([1.0, 0.0]))
    assert_allclose([by_a, by_b], [[1, 0], [1, 3]])


def test_bad_calls(mode):
    with pytest.raises(NotImplementedError, match="jv: there is no gradient by the order"):
        mode(tg.grad(special.jv))(1.0, 2.0)
    with pytest.raises(ValueError, match="multigammaln: with d = 3, all of a must be above 1"):
        mode(lambda a: special.multigammaln(a, 3))(np.array([2.0, 0.5]))
    with pytest.raises(TypeError, match=r"betainc: expected the operands \(a, b, x\), but got 2"):
        special.betainc(1, 2)
