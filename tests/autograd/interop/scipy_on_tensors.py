"""Run with SCIPY_ARRAY_API=1. It also shows that nothing loads before it is used, einops included."""

import importlib.util
import sys

import numpy as np
import scipy
from numpy.testing import assert_allclose

import tapegrad as tg

assert not {"einops", "tapegrad.autograd.interop.array_api"} & sys.modules.keys()
X = np.sin(np.arange(1.0, 13.0)).reshape(4, 3)


def f(x):
    parts = [scipy.special.logsumexp(x, axis=1), scipy.special.softmax(x), scipy.special.xlogy(np.ones(3), x * x)]
    parts += [scipy.integrate.trapezoid(x, x.cumsum(1)), abs(scipy.fft.rfft(x))]
    if tuple(map(int, scipy.__version__.split(".")[:2])) >= (1, 17):
        turn = scipy.spatial.transform.Rotation.from_rotvec(x[0])
        parts += [(turn * turn).apply(x), scipy.stats.zscore(x), scipy.stats.moment(x, 3)]
    return sum(np.sum(np.sin(part)) for part in parts)


if tuple(map(int, scipy.__version__.split(".")[:2])) >= (1, 16):  # older ones convert in these functions
    slope = (f(X * (1 + 1e-6)) - f(X * (1 - 1e-6))) / 2e-6
    compiled = tg.jit(tg.value_and_grad(f))
    batched = [y[0] for y in tg.vmap(tg.value_and_grad(f))(X[None])]
    for value, gradient in (tg.value_and_grad(f)(X), compiled(X), batched):
        assert_allclose([value, np.vdot(gradient, X)], [f(X), slope], rtol=1e-6)
    assert_allclose(compiled(-X)[0], f(-X))
    assert len(compiled.programs) == 1

if importlib.util.find_spec("einops"):
    import einops

    assert isinstance(einops.rearrange(tg.ones(2, 3), "a b -> b a"), tg.Tensor)
