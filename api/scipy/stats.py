"""`scipy.stats` for tensors."""

import sys

from tapegrad.autograd.scipy.stats.catalogue import DISTRIBUTIONS as _DISTRIBUTIONS
from tapegrad.autograd.scipy.stats.catalogue import (
    bernoulli,
    beta,
    binom,
    cauchy,
    chi2,
    expon,
    gamma,
    laplace,
    logistic,
    lognorm,
    nbinom,
    norm,
    poisson,
    t,
    uniform,
)
from tapegrad.autograd.scipy.stats.multivariate import dirichlet, multivariate_normal

__all__ = [
    "bernoulli",
    "beta",
    "binom",
    "cauchy",
    "chi2",
    "dirichlet",
    "expon",
    "gamma",
    "laplace",
    "logistic",
    "lognorm",
    "multivariate_normal",
    "nbinom",
    "norm",
    "poisson",
    "t",
    "uniform",
]

# In HIPS autograd each is a module, so its programs say `import ....stats.multivariate_normal as mvn`.
sys.modules.update({f"{__name__}.{x.name}": x for x in _DISTRIBUTIONS})  # type: ignore[misc]
