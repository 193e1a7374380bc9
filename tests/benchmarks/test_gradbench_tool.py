"""Drives our GradBench tool over its protocol, on tiny inputs, with no checkout of GradBench."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.special
import scipy.stats

TOOL = Path(__file__).parents[2] / "benchmarks" / "gradbench" / "tool.py"


@pytest.fixture(scope="module")
def send():
    ids = itertools.count()
    with subprocess.Popen([sys.executable, TOOL], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as tool:

        def send(kind, **fields):
            message = {"id": next(ids), "kind": kind, **fields}
            print(json.dumps(message, default=np.ndarray.tolist), file=tool.stdin, flush=True)
            response = json.loads(tool.stdout.readline())
            assert response.pop("id") == message["id"]
            return response

        yield send


@pytest.fixture
def evaluate(send):
    def evaluate(module, function, **given):
        response = send("evaluate", module=module, function=function, input={"min_runs": 1, "min_seconds": 0, **given})
        assert response["success"], response["error"]
        return response["output"]

    return evaluate


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def difference(function, given, direction, step=1e-6):
    """The derivative of `function(**given)` in a direction, which has an array for each input that moves."""
    before, after = ({**given, **{x: given[x] + h * direction[x] for x in direction}} for h in (-step, step))
    return (np.array(function(**after)) - function(**before)) / (2 * step)


def test_it_speaks_the_protocol(send):
    assert send("start", eval="hello")["tool"] == "tapegrad"
    assert send("define", module="hello") == {"success": True}
    assert send("evaluate", module="hello", function="square", input=3.0)["output"] == 9
    assert send("evaluate", module="hello", function="double", input=3.0)["output"] == 6
    assert send("analysis", of=3, valid=True) == {}


def test_it_says_what_it_lacks_and_goes_on(send):
    assert "nothing" in send("define", module="nothing")["error"]
    assert not send("evaluate", module="hello", function="cube", input=3.0)["success"]
    assert send("define", module="lse")["success"]


@pytest.mark.parametrize(("runs", "seconds"), [(5, 0), (1, 0.01)])
def test_it_repeats_as_asked(send, runs, seconds):
    given = {"x": [1, 2], "min_runs": runs, "min_seconds": seconds}
    timings = send("evaluate", module="lse", function="primal", input=given)["timings"]
    times = [x["nanoseconds"] for x in timings if x["name"] == "evaluate"]
    assert len(times) >= runs
    assert sum(times) >= seconds * 1e9


def test_lse_at_a_size_that_is_written_in_pieces(evaluate, rng):
    x = rng.normal(size=100_001)
    np.testing.assert_allclose(evaluate("lse", "gradient", x=x), scipy.special.softmax(x))


def test_llsq(evaluate, rng):
    x, t = rng.normal(size=4), np.linspace(-1, 1, 8)
    powers = np.vander(t, 4, increasing=True)
    np.testing.assert_allclose(evaluate("llsq", "gradient", x=x, n=8), powers.T @ (powers @ x - np.sign(t)))


@pytest.mark.parametrize("size", [3, 7])
def test_det(evaluate, rng, size):
    a = rng.normal(size=(size, size))
    cofactors = np.linalg.det(a) * np.linalg.inv(a).T
    np.testing.assert_allclose(evaluate("det", "gradient", A=a.ravel(), ell=size), cofactors.ravel())


def test_ode(evaluate, rng):
    """The solution is a polynomial of degree 4 in time, on which the method is exact."""
    x = rng.uniform(1, 2, 4)
    np.testing.assert_allclose(evaluate("ode", "gradient", x=x, s=3), x.prod() * 2**4 / 24 / x)


def test_kmeans_points_away_from_each_clusters_mean(evaluate, rng):
    points = rng.normal(size=(45, 3))
    centroids = points[:4] + 0.1
    labels = np.linalg.norm(points[:, None] - centroids, axis=2).argmin(axis=1)
    means = [points[labels == i].mean(axis=0) for i in range(4)]
    np.testing.assert_allclose(evaluate("kmeans", "dir", points=points, centroids=centroids), centroids - means)


def gmm_by_scipy(x, alpha, mu, q, m, gamma, **given):
    factors = [np.array([[a, 0, 0], [d, b, 0], [e, f, c]]) for (a, b, c), (d, e, f) in zip(np.exp(q), given["l"])]
    precisions = [factor.T @ factor for factor in factors]
    densities = [scipy.stats.multivariate_normal(a, np.linalg.inv(b)).pdf(x) for a, b in zip(mu, precisions)]
    prior = scipy.stats.wishart(3 + m + 1, np.eye(3) / gamma**2)
    return np.log(scipy.special.softmax(alpha) @ densities).sum() + sum(map(prior.logpdf, precisions))


def test_gmm(evaluate, rng):
    shapes = {"alpha": 2, "mu": (2, 3), "q": (2, 3), "l": (2, 3)}
    point, direction = ({name: rng.normal(0, 0.5, shape) for name, shape in shapes.items()} for _ in range(2))
    given = {"d": 3, "k": 2, "n": 6, "x": rng.normal(size=(6, 3)), "m": 1, "gamma": 0.7, **point}
    assert evaluate("gmm", "objective", **given) == pytest.approx(gmm_by_scipy(**given))
    gradient = evaluate("gmm", "jacobian", **given)
    slope = sum(np.vdot(gradient[name], direction[name]) for name in shapes)
    assert slope == pytest.approx(difference(gmm_by_scipy, given, direction))


def test_lstm(evaluate, rng):
    shapes = {"main_params": (4, 12), "extra_params": (3, 3), "state": (4, 3), "sequence": (5, 3)}
    given = {name: rng.random(shape) for name, shape in shapes.items()}
    direction = {name: rng.normal(size=shapes[name]) for name in ("main_params", "extra_params")}
    slope = evaluate("lstm", "jacobian", **given) @ np.concatenate([*direction.values()], axis=None)
    assert slope == pytest.approx(difference(lambda **x: evaluate("lstm", "objective", **x), given, direction))


@pytest.mark.parametrize("angle", [0.3, 0])
def test_ba(evaluate, rng, angle):
    camera = np.concatenate([angle * rng.normal(size=3), rng.normal(0, 0.2, 8)])
    given = {"n": 2, "m": 3, "p": 20, "cam": camera, "x": np.array([0.3, -0.2, 2]), "w": 0.6, "feat": [0.1, 0.2]}
    direction = {"cam": rng.normal(size=11), "x": rng.normal(size=3), "w": 0.5}
    matrix = evaluate("ba", "jacobian", **given)
    assert matrix["rows"] == [*range(0, 30 * 15, 15), 31 * 20]
    assert matrix["cols"] == [*[*range(11), 22, 23, 24, 31] * 2, 31 + 19]
    assert matrix["vals"][-1] == pytest.approx(-2 * 0.6)
    slopes = np.reshape(matrix["vals"][:-1], (2, 15)) @ np.concatenate([*direction.values()], axis=None)
    expected = difference(lambda **x: evaluate("ba", "objective", **x)["reproj_error"]["elements"], given, direction)
    np.testing.assert_allclose(slopes, expected, rtol=1e-6)


def test_ht(evaluate, rng):
    relatives, inverses = np.eye(4) + rng.normal(0, 0.1, (2, 22, 4, 4)) * [[1], [1], [1], [0]]
    model = {
        "parents": [-1, 0, *(1 if i % 4 == 0 else i + 1 for i in range(20))],
        "base_relatives": relatives,
        "inverse_base_absolutes": inverses,
        "base_positions": np.column_stack([rng.normal(size=(5, 3)), np.ones(5)]),
        "weights": rng.dirichlet(np.ones(22), 5),
        "triangles": [[0, 1, 2], [2, 3, 4]],
        "is_mirrored": True,
    }
    data = {"model": model, "correspondences": [1, 0, 1], "points": rng.normal(size=(3, 3))}
    given = {"theta": rng.normal(size=26), "us": rng.random((3, 2)), "data": data}
    direction = {"us": rng.normal(size=2), "theta": rng.normal(size=26)}
    slopes = evaluate("ht", "jacobian", **given) @ np.concatenate([*direction.values()])
    expected = difference(lambda **x: evaluate("ht", "objective", **x), given, direction)
    np.testing.assert_allclose(slopes, expected, rtol=1e-6)


def test_particle(evaluate):
    """The answer is the one that Pearlmutter and Siskind's algorithm gives, as GradBench states it."""
    assert evaluate("particle", "rf", w=0.0) == pytest.approx(0.2071918746486116)


def test_saddle(evaluate):
    np.testing.assert_allclose(evaluate("saddle", "fr", start=[1.0, 1.0]), [8.246324826140356e-06] * 4, rtol=1e-6)
