"""`tapegrad.distributions`, against PyTorch and SciPy, and under the transforms."""

import math

import numpy as np
import pytest
import scipy.stats

import tapegrad as tg
from tapegrad import distributions as D
from tapegrad import nn

_rng = np.random.default_rng(0)


def real(*shape):
    return _rng.normal(size=shape)


def positive(*shape):
    return _rng.uniform(0.3, 4, shape)


def definite(*shape):
    roots = real(*shape, 3, 3)
    return roots @ roots.swapaxes(-1, -2) + np.eye(3)


# For each: how to make it in either library, and a function that gives parameters.
CASES = {
    "normal": (lambda D, a, b: D.Normal(a, b), lambda: (real(2, 3), positive(3))),
    "uniform": (lambda D, a, b: D.Uniform(a, b), lambda: (-positive(2, 1), positive(3))),
    "gamma": (lambda D, a, b: D.Gamma(a, b), lambda: (positive(3), positive(2, 1))),
    "beta": (lambda D, a, b: D.Beta(a, b), lambda: (positive(2, 3), positive(3))),
    "bernoulli": (lambda D, a: D.Bernoulli(a), lambda: (positive(2, 3) / 5,)),
    "bernoulli logits": (lambda D, a: D.Bernoulli(logits=a), lambda: (real(2, 3),)),
    "categorical": (lambda D, a: D.Categorical(a), lambda: (positive(2, 4),)),
    "categorical logits": (lambda D, a: D.Categorical(logits=a), lambda: (real(4),)),
    "covariance": (lambda D, a, b: D.MultivariateNormal(a, b), lambda: (real(2, 3), definite())),
    "precision": (lambda D, a, b: D.MultivariateNormal(a, precision_matrix=b), lambda: (real(3), definite(2))),
    "triangle": (
        lambda D, a, b: D.MultivariateNormal(a, scale_tril=b),
        lambda: (real(4, 1, 3), np.linalg.cholesky(definite(2))),
    ),
    "independent": (lambda D, a, b: D.Independent(D.Normal(a, b), 1), lambda: (real(2, 3), positive(3))),
    "expanded": (lambda D, a, b: D.Normal(a, b).expand((2, 3)), lambda: (real(), positive(3))),
    "expanded classes": (lambda D, a: D.Categorical(logits=a).expand((2, 3)), lambda: (real(3, 4),)),
}
CASES = {name: (make, parameters(), parameters()) for name, (make, parameters) in CASES.items()}
each_case = pytest.mark.parametrize("name", CASES)


def close(got, expected, tolerance=1e-9):
    got, expected = (x.detach().numpy() if hasattr(x, "detach") else np.asarray(x) for x in (got, expected))
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)


@each_case
def test_values_and_gradients_are_pytorchs(name):
    torch, (make, first, second) = pytest.importorskip("torch"), CASES[name]
    tg.manual_seed(0)
    draws = make(D, *first).sample((5,)).numpy()
    questions = [
        lambda lib, p, q: p.log_prob(lib.tensor(draws)),
        lambda lib, p, q: p.log_prob(lib.tensor(draws[0])),
        lambda lib, p, q: p.entropy(),
        lambda lib, p, q: lib.distributions.kl_divergence(p, q),
        *[lambda lib, p, q, key=key: getattr(p, key) for key in ("mean", "variance", "stddev", "mode")],
    ]
    for question in questions:
        found = []
        for lib in (tg, torch):
            leaves = [lib.tensor(x, requires_grad=True) for x in (*first, *second)]
            p, q = make(lib.distributions, *leaves[: len(first)]), make(lib.distributions, *leaves[len(first) :])
            answer = question(lib, p, q)
            is_finite = lib.isfinite(answer)
            if answer.requires_grad and is_finite.any():
                (lib.where(is_finite, answer, 0.0) ** 2).sum().backward()
            found.append([answer, p.batch_shape, p.event_shape, p.sample((2, 1)).shape])
            found[-1] += [0 * x if x.grad is None else x.grad for x in leaves]
        for got, expected in zip(*found):
            close(got, expected, 1e-7)


def everything(make, count):
    """A loss that uses all that a distribution has."""

    def loss(*parameters):
        p, q = make(D, *parameters[:count]), make(D, *parameters[count:])
        draw = p.rsample if p.has_rsample else p.sample
        divergence = D.kl_divergence(p, q)
        divergence = tg.where(tg.isinf(divergence), 0, divergence)
        return p.log_prob(draw((2,))).sum() + p.log_prob(draw()).sum() + p.entropy().sum() + divergence.sum()

    return loss


@pytest.mark.quick(seed=[[*CASES].index(name) for name in ("gamma", "bernoulli logits", "categorical", "triangle")])
@pytest.mark.parametrize("seed", range(len(CASES)), ids=CASES)
def test_float32_stays_and_compiled_code_draws_the_same(seed):
    make, first, second = [*CASES.values()][seed]
    parameters = [tg.tensor(x, dtype="float32") for x in (*first, *second)]
    function = tg.value_and_grad(everything(make, len(first)), argnums=tuple(range(len(parameters))))
    results = []
    for f in (function, tg.jit(function)):
        tg.manual_seed(1)
        results.append([x for value, grads in (f(*parameters), f(*parameters)) for x in (value, *grads)])
    for eager, compiled in zip(*results):
        assert eager.dtype == compiled.dtype == "float32"
        close(compiled, eager, 2e-4)


@each_case
def test_vmap_gives_each_example_its_own(name):
    make, first, second = CASES[name]
    stacked = [np.stack(pair) for pair in zip(first, second)]

    def draw(*parameters):
        p = make(D, *parameters)
        draws = p.sample((40,))
        return draws, p.log_prob(draws), p.entropy()

    draws, logs, entropies = tg.vmap(draw)(*stacked)
    for i, parameters in enumerate((first, second)):
        close(logs[i], make(D, *parameters).log_prob(draws[i]))
        close(entropies[i], make(D, *parameters).entropy())
    twins, _, _ = tg.vmap(draw)(*[np.stack([x, x]) for x in first])
    assert (twins[0] != twins[1]).any()


@pytest.mark.parametrize("name", ["normal", "bernoulli", "bernoulli logits", "categorical", "categorical logits"])
def test_second_derivatives_and_forward_mode(name):
    make, first, second = CASES[name]

    def loss(*parameters):
        tg.manual_seed(0)
        return everything(make, len(first))(*parameters)

    assert tg.gradcheck(loss, (*first, *second), order=2)
    close(tg.jacfwd(loss)(*first, *second), tg.grad(loss)(*first, *second))


@pytest.mark.parametrize(
    ("ours", "scipys"),
    [
        (lambda: D.Normal(1, 2), scipy.stats.norm(1, 2)),
        (lambda: D.Uniform(1, 3), scipy.stats.uniform(1, 2)),
        *[(lambda a=a: D.Gamma(a, 2), scipy.stats.gamma(a, scale=0.5)) for a in (0.05, 1, 1.5, 1e4)],
        *[(lambda a=a, b=b: D.Beta(a, b), scipy.stats.beta(a, b)) for a, b in ((0.1, 0.5), (2, 300))],
    ],
)
def test_draws_follow_the_distribution(ours, scipys):
    tg.manual_seed(0)
    draws = ours().sample((20_000,)).numpy()
    assert scipy.stats.kstest(draws, scipys.cdf).pvalue > 0.002
    close(ours().cdf(draws[:9]), scipys.cdf(draws[:9]))
    close(ours().icdf([0.1, 0.6]), scipys.ppf([0.1, 0.6]))


def test_choices_and_vectors_follow_their_distributions():
    tg.manual_seed(0)
    weights = np.array([[0, 0.2, 0, 0.8, 0], [0.5, 0, 0.25, 0, 0.25]])
    for p in (D.Categorical(weights * 3), D.Categorical(logits=D.Categorical(weights).logits + 900)):
        shares = np.eye(5)[p.sample((20_000,)).numpy()].mean(0)
        close(shares, weights, 0.01)
        assert not shares[weights == 0].any()
    close(np.bincount(D.Categorical(weights[0]).sample((20_000,)).numpy()) / 20_000, weights[0, :4], 0.01)
    close(D.Bernoulli(weights).sample((20_000,)).mean(0), weights, 0.01)
    covariances = definite(2)
    draws = D.MultivariateNormal(np.zeros(3), covariances).sample((20_000,)).numpy()
    close(np.einsum("nbi,nbj->bij", draws, draws) / 20_000, covariances, 0.1)


@pytest.mark.parametrize("kind", [D.Gamma, D.Beta])
def test_a_draw_moves_with_its_quantile(kind):
    a, b = np.array([0.2, 1.0, 3.0, 50.0]), np.array([2.0, 0.7, 3.0, 20.0])

    def draw(a, b):
        tg.manual_seed(0)
        return kind(a, b).rsample((3,))

    chances = kind(a, b).cdf(draw(a, b))
    for transform in (tg.grad, tg.hessian, tg.jacfwd):
        for place in (0, 1):
            expected = transform(lambda a, b: kind(a, b).icdf(chances).sum(), argnums=place)(a, b)
            close(transform(lambda a, b: draw(a, b).sum(), argnums=place)(a, b), expected, 1e-6)


@pytest.mark.parametrize("kind", [D.Gamma, D.Beta])
def test_tiny_concentrations_give_finite_numbers(kind):
    a = tg.tensor([1e-4, 1e-2], dtype="float32", requires_grad=True)
    draws = kind(a, a).rsample((50,))
    draws.sum().backward()
    assert tg.isfinite(kind(a, a).log_prob(draws)).all() and tg.isfinite(a.grad).all()


def test_a_class_that_is_ruled_out_spoils_no_gradient():
    def loss(scores, as_probs):
        logits = tg.where([True, False, True], scores, -math.inf) if len(scores) == 3 else scores
        p = D.Categorical(tg.softmax(logits)) if as_probs else D.Categorical(logits=logits)
        return p.log_prob(0) + p.entropy() + D.kl_divergence(p, D.Categorical(logits=2 * logits))

    for as_probs in (False, True):
        value, grad = tg.value_and_grad(loss)(np.array([1.0, 5.0, 2.0]), as_probs)
        expected, slopes = tg.value_and_grad(loss)(np.array([1.0, 2.0]), as_probs)
        close([value, *grad], [expected, slopes[0], 0, slopes[1]])
    assert D.Categorical([1.0, 0.0]).log_prob(1) == -math.inf
    assert D.kl_divergence(D.Bernoulli([0.5, 0.0]), D.Bernoulli(0.0)).tolist() == [math.inf, 0]
    for sure in (D.Bernoulli([0.0, 1.0]), D.Bernoulli(logits=[-math.inf, math.inf])):
        assert sure.entropy().tolist() == D.kl_divergence(sure, sure).tolist() == [0, 0]


def test_numbers_and_lists_yield_to_float32():
    x = tg.ones(3, dtype="float32")
    results = [
        D.Normal(0, 1).log_prob(x),
        D.Normal(x, 2).log_prob([1, 2.5, 3]),
        D.Normal([0.0, 1.0, 2.0], x).rsample(),
        D.Bernoulli(logits=x).log_prob(np.array([True, False, True])),
        D.kl_divergence(D.Normal(x, x), D.Normal(0, 1)),
        D.kl_divergence(D.Bernoulli(0.5), D.Bernoulli(logits=x)),
        D.kl_divergence(D.Beta(x, x), D.Uniform(0, 1)),
    ]
    assert all(result.dtype == "float32" and result.shape == (3,) for result in results)


def test_divergences_between_families_are_pytorchs():
    torch = pytest.importorskip("torch")
    pairs = [("Uniform", "Normal"), ("Beta", "Normal"), ("Gamma", "Normal"), ("Beta", "Uniform")]
    for first, second in pairs:
        ours, theirs = (
            lib.distributions.kl_divergence(
                getattr(lib.distributions, first)(*lib.tensor(np.array([[0.5, 1.0], [2.0, 3.0]]))),
                getattr(lib.distributions, second)(*lib.tensor(np.array([[-1.0, 0.1], [2.0, 3.0]]))),
            )
            for lib in (tg, torch)
        )
        close(ours, theirs)


BAD = [
    (lambda x: D.Normal(0, x - 1).sample(), "Normal: scale must be above 0, but got 0"),
    (lambda x: D.Normal(x * math.nan, 1).entropy(), "loc must be a number, but got nan"),
    (lambda x: D.Normal(x, tg.ones(2)), r"loc has shape \(3,\) and scale has shape \(2,\)"),
    (lambda x: D.Normal(x, 1).log_prob([1, 2]), r"the value has shape \(2,\)"),
    (lambda x: D.Uniform(x, 1).sample(), "low must be below high"),
    (lambda x: D.Uniform(0, x).log_prob(2), "from low to high"),
    (lambda x: D.Gamma(x, 1).log_prob(-x), "a value must be 0 or more, but got -1"),
    (lambda x: D.Bernoulli(2 * x).sample(), "probs must be from 0 to 1, but got 2"),
    (lambda x: D.Bernoulli(logits=x).log_prob(x / 2), "0 or 1, but got 0.5"),
    (lambda x: D.Bernoulli(x, x), "exactly one of probs, logits"),
    (lambda x: D.Categorical(-x).sample(), "probs must be 0 or more, but got -1"),
    (lambda x: D.Categorical(0 * x).sample(), "largest value above 0"),
    (lambda x: D.Categorical(logits=x - math.inf).sample(), "finite largest value"),
    (lambda x: D.Categorical(logits=x + np.array([0, math.nan, 0])).sample(), "no NaN, but got nan"),
    (lambda x: D.Categorical(x).log_prob(-x), "index of a class, but got -1"),
    (lambda x: D.Categorical(x).log_prob(x / 2), "not a whole number"),
    (lambda x: D.Categorical(x[0]), "needs a last axis"),
    (lambda x: D.MultivariateNormal(x, x), "for a diagonal covariance"),
    (lambda x: D.MultivariateNormal(x, -tg.diag(x)).sample(), "positive definite"),
    (lambda x: D.MultivariateNormal(x, tg.tril(x[:, None] * x)).sample(), "must be symmetric"),
    (lambda x: D.MultivariateNormal(x, scale_tril=x[:, None] * x).sample(), "lower triangular"),
    (lambda x: D.Independent(D.Normal(x, 1), 2), "does not have 2 axes"),
]


@pytest.mark.parametrize(("function", "message"), BAD)
def test_bad_arguments_raise_in_compiled_code_too(function, message):
    for f in (function, tg.jit(function)):
        with pytest.raises(ValueError, match=message):
            f(tg.ones(3))


def test_without_validation_values_may_lie_outside():
    assert D.Uniform(0, 1, validate_args=False).log_prob(2) == -math.inf
    for options in ({"probs": 0.2}, {"logits": math.log(0.25)}):
        close(D.Bernoulli(**options, validate_args=False).log_prob(0.5), math.log(0.4))


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.log_scale = nn.Linear(3, 2), nn.Parameter(tg.zeros(2, dtype="float32"))

    def forward(self, x):
        return D.Independent(D.Normal(self.layer(x), self.log_scale.exp()), 1), D.Categorical(logits=self.layer(x))


def test_a_compiled_module_may_return_distributions():
    policy, grads = Policy(), []
    for forward in (policy, tg.jit(policy)):
        tg.manual_seed(0)
        policy.zero_grad()
        for rows in (4, 9, 11, 12):
            sum([p.log_prob(p.sample()).sum() for p in forward(tg.randn(rows, 3))]).backward()
        grads.append(tg.concatenate([x.grad.ravel() for x in policy.parameters()]))
    close(*grads, 1e-5)


def test_a_distribution_that_is_made_once_follows_its_parameters():
    loc = nn.Parameter(tg.zeros(1))
    prior, optimizer = D.Normal(loc, tg.ones(3)), tg.optim.SGD([loc], lr=0.1)

    def step():
        optimizer.zero_grad()
        (-prior.log_prob(2.0).sum()).backward()
        optimizer.step()

    for f in [step] * 20 + [tg.jit(step)] * 20:
        f()
    close(prior.mean, [2, 2, 2], 1e-5)


class Exponential(D.Distribution):
    arg_constraints = {"rate": D.constraints.positive}  # noqa: RUF012
    support, has_rsample = D.constraints.nonnegative, True

    def __init__(self, rate):
        self.rate = rate
        super().__init__(rate.shape)

    def rsample(self, sample_shape=()):
        return -tg.rand(self._extended_shape(sample_shape)).log() / self.rate


def test_a_distribution_of_your_own():
    with pytest.raises(ValueError, match="Exponential: rate must be above 0"):
        Exponential(tg.zeros(2))
    p = Exponential(tg.ones(2, requires_grad=True))
    assert p.sample((3,)).shape == (3, 2) and not p.sample().requires_grad
    with pytest.raises(NotImplementedError, match="no formula for Exponential and Exponential"):
        D.kl_divergence(p, p)
    compiled = tg.jit(lambda rate: D.kl_divergence(Exponential(rate), p))
    for factor in (1, 2):
        D.register_kl(Exponential, D.Distribution)(lambda p, q, factor=factor: factor * p.rate)
        assert compiled(tg.ones(2)).tolist() == [factor] * 2


def test_pytorchs_modules_can_be_imported():
    from tapegrad.distributions.categorical import Categorical

    assert Categorical is D.Categorical and tg.distributions.kl.kl_divergence is D.kl_divergence
