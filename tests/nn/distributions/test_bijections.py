"""Transformed distributions against PyTorch's."""

import numpy as np
import pytest

import tapegrad as tg

torch = pytest.importorskip("torch")

CHAINS = {
    "log-normal": lambda d, p: (d.Normal(p, 2.0), d.ExpTransform()),
    "logistic": lambda d, p: (d.Uniform(0 * p, 1.0), [d.SigmoidTransform().inv, d.AffineTransform(p, -3 * p)]),
    "squashed": lambda d, p: (d.Independent(d.Normal(p, p), 1), [d.TanhTransform(), d.AffineTransform(0.1, 2.0)]),
    "broadcast": lambda d, p: (d.Normal(p[0], p[1]), [d.AffineTransform(p, 0.5), d.SigmoidTransform()]),
}
PARAMETERS, VALUES = np.array([0.4, 0.7, 1.3]), np.array([[0.2, 0.5, 0.9], [0.6, 0.1, 0.3]])


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_densities_and_gradients_are_pytorchs(chain, mode):
    def measure(library, p, values):
        distribution = library.distributions.TransformedDistribution(*chain(library.distributions, p))
        densities = distribution.log_prob(values)
        return densities.detach(), *library.autograd.grad(densities.sum(), p), distribution.sample((2,)).shape

    *expected, shape = measure(torch, torch.tensor(PARAMETERS, requires_grad=True), torch.tensor(VALUES))
    *found, our_shape = mode(measure)(tg, tg.tensor(PARAMETERS, requires_grad=True), tg.tensor(VALUES))
    assert our_shape == shape
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), strict=True)


def test_a_saturated_sample_has_a_density_if_it_is_remembered(mode):
    d = tg.distributions

    def density(mean):
        policy = d.TransformedDistribution(d.Normal(mean, 1e-3), d.TanhTransform(cache_size=1))
        action = policy.rsample()
        return action, policy.log_prob(action)

    action, found = mode(density)(tg.tensor([30.0]))
    assert action.item() == 1 and 55 < found.item() < 65


def test_a_batch_that_a_transform_adds_has_draws_of_its_own():
    d = tg.distributions
    assert (
        len(set(d.TransformedDistribution(d.Normal(0.0, 1.0), d.AffineTransform(tg.zeros(5), 1)).sample().tolist()))
        == 5
    )
