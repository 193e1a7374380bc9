"""The distributions, under SciPy's names."""

from __future__ import annotations

from tapegrad.autograd.ops.publish import FUNCTIONS
from tapegrad.autograd.scipy.special.fraction_laws import BETA, GAMMA
from tapegrad.autograd.scipy.stats import closed_laws, count_laws
from tapegrad.autograd.scipy.stats.multivariate import dirichlet, multivariate_normal
from tapegrad.autograd.scipy.stats.student import STUDENT
from tapegrad.autograd.scipy.stats.univariate import ChiSquared, Continuous, Discrete

norm = Continuous("norm", closed_laws.NORMAL, "The normal distribution, of mean `loc` and standard deviation `scale`.")
t = Continuous("t", STUDENT, "Student's t distribution, with `df` > 0 degrees of freedom.")
cauchy = Continuous("cauchy", closed_laws.CAUCHY, "The Cauchy distribution, whose density falls as 1 / (1 + z²).")
laplace = Continuous("laplace", closed_laws.LAPLACE, "The Laplace distribution, whose density falls as exp(-abs(z)).")
logistic = Continuous("logistic", closed_laws.LOGISTIC, "The logistic distribution, whose cdf is the sigmoid.")
lognorm = Continuous(
    "lognorm", closed_laws.LOG_NORMAL, "log(x) is normal, of mean log(`scale`) and standard deviation `s` > 0."
)
uniform = Continuous("uniform", closed_laws.UNIFORM, "The uniform distribution from `loc` to `loc + scale`.")
expon = Continuous("expon", closed_laws.EXPONENTIAL, "The exponential distribution, whose rate is 1 / `scale`.")
gamma = Continuous("gamma", GAMMA, "The gamma distribution of shape `a` > 0, whose rate is 1 / `scale`.")
chi2 = ChiSquared("chi2", GAMMA, "The chi-squared distribution, with `df` > 0 degrees of freedom.", ["df"])
beta = Continuous("beta", BETA, "The beta distribution of shapes `a` > 0 and `b` > 0, from `loc` to `loc + scale`.")

bernoulli = Discrete("bernoulli", count_laws.BERNOULLI, "1 with the chance `p`, and otherwise 0.")
binom = Discrete("binom", count_laws.BINOMIAL, "The successes in a whole number `n` of trials, each of chance `p`.")
nbinom = Discrete(
    "nbinom", count_laws.NEGATIVE_BINOMIAL, "The failures before `n` > 0 successes, each of chance `p` > 0."
)
poisson = Discrete("poisson", count_laws.POISSON, "The number of independent events, of which `mu` >= 0 are expected.")

DISTRIBUTIONS = (
    *(norm, t, cauchy, laplace, logistic, lognorm, uniform, expon, gamma, chi2, beta),
    *(bernoulli, binom, nbinom, poisson, multivariate_normal, dirichlet),
)
FUNCTIONS.update({f"scipy.stats.{x.name}": x for x in DISTRIBUTIONS})
