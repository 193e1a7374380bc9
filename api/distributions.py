"""Probability distributions, with the names and the arguments of `torch.distributions`."""

import sys

from tapegrad.nn.distributions import constraints
from tapegrad.nn.distributions.base_distribution import Distribution
from tapegrad.nn.distributions.bijections import (
    AffineTransform,
    ExpTransform,
    SigmoidTransform,
    TanhTransform,
    Transform,
    TransformedDistribution,
)
from tapegrad.nn.distributions.continuous import Beta, Gamma, Normal, Uniform
from tapegrad.nn.distributions.discrete import Bernoulli, Categorical
from tapegrad.nn.distributions.divergences import kl_divergence, register_kl
from tapegrad.nn.distributions.vector_distributions import Independent, MultivariateNormal

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Categorical",
    "Distribution",
    "ExpTransform",
    "Gamma",
    "Independent",
    "MultivariateNormal",
    "Normal",
    "SigmoidTransform",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "constraints",
    "kl_divergence",
    "register_kl",
]

# PyTorch has a module for each class, and programs import from those. Here they are all this one.
_FAMILIES = ("bernoulli", "beta", "categorical", "gamma", "independent", "multivariate_normal", "normal", "uniform")
for _name in (*_FAMILIES, "distribution", "kl", "transformed_distribution", "transforms"):
    globals()[_name] = sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]
sys.modules[f"{__name__}.constraints"] = constraints
