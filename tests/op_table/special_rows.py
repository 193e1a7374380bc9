"""The rows of `tapegrad.scipy.special` and `tapegrad.scipy.stats`. Their own tests go to the tails and the edges."""

import numpy as np
import scipy.special
import scipy.stats

from op_table.core_rows import ROWS, Row
from tapegrad.scipy import special, stats

X, Y, CHANCES = np.array([0.4, 1.3, 3.1]), np.array([1.7, 0.8, 1.2]), np.array([0.2, 0.55, 0.9])


def _row(name, ours, theirs, *sample):
    """SciPy gives float64 for some float32 arguments, where we keep their dtype."""

    def reference(*given):
        dtype = np.result_type(*[x for x in given if isinstance(x, np.ndarray)])
        return np.asarray(theirs(*[x.astype(float) if isinstance(x, np.ndarray) else x for x in given]), dtype)

    ROWS.append(Row(name, ours, reference, [sample]))


def _special(names, *sample, call=lambda f, *given: f(*given)):
    for name in names.split():
        ours, theirs = getattr(special, name), getattr(scipy.special, name)
        _row(f"scipy.special.{name}", lambda *x, f=ours: call(f, *x), lambda *x, f=theirs: call(f, *x), *sample)


_special("j0 j1 y0 y1 i0 i1 k0 k1 i0e i1e k0e k1e erfcx entr rgamma gammasgn softmax log_softmax", X)
_special("erfcinv", CHANCES)
_special("jv yv iv ive", 1.5, X)
_special("yn kn", 2, X)
_special("kv kve rel_entr kl_div beta gammainc", Y, X)
_special("betaln gammaincc", 2.5, X)
_special("gammaincinv", Y, CHANCES)
_special("gammainccinv", 2.5, CHANCES)
_special("betainc", Y, 2.5, CHANCES)
_special("betaincc betaincinv betainccinv", 1.5, 2.5, CHANCES)
_special("multigammaln", Y, 2)
_special("logsumexp", X, Y, call=lambda f, a, b: f(a, 0, b))


def _stats(names, call, *sample):
    for name in names.split():
        ours, theirs = getattr(stats, name), getattr(scipy.stats, name)
        _row(f"scipy.stats.{name}", lambda *x, d=ours: call(d, *x), lambda *x, d=theirs: call(d, *x), *sample)


_stats("norm cauchy laplace logistic expon", lambda d, x, scale: d.logpdf(x, -0.5, scale), X, Y)
_stats("uniform", lambda d, x, scale: d.cdf(x, -0.1, 2 * scale), CHANCES, Y)
_stats("t lognorm gamma", lambda d, x, shape: d.logpdf(x, shape), X, Y)
_stats("chi2", lambda d, x: d.logpdf(x, 3), X)
_stats("beta", lambda d, x: d.logpdf(x, 1.5, 2.5), CHANCES)
_stats("bernoulli poisson", lambda d, p: d.logpmf(1, p), CHANCES)
_stats("binom nbinom", lambda d, p: d.logpmf(2, 5, p), CHANCES)
_stats("dirichlet", lambda d, alpha: d.logpdf(np.float32([0.25, 0.75]), alpha[:2]), Y)
_stats("multivariate_normal", lambda d, x, y: d.logpdf(x[:2], cov=y[:2, None] * y[:2] + np.eye(2, dtype="f")), X, Y)
