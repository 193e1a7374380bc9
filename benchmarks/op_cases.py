"""A call for each op that tapegrad and PyTorch share. `m` is either package."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Shape = tuple[int, ...]


class Size(NamedTuple):
    """The shapes that stand for one amount of work."""

    matrix: Shape
    product: int  # the side of a matrix that is multiplied
    factored: int  # and of one that is factored
    images: Shape
    convolved: Shape


SIZES = {
    16: Size((4, 4), 4, 4, (1, 1, 4, 4), (1, 1, 4, 4)),
    10_000: Size((100, 100), 100, 32, (5, 5, 20, 20), (5, 5, 20, 20)),
    10_000_000: Size((2500, 4000), 1000, 400, (125, 50, 40, 40), (25, 25, 40, 40)),
}
Operands = Callable[[Size], list[np.ndarray]]


class Case(NamedTuple):
    ours: Callable[..., Any]
    operands: Operands
    theirs: Callable[..., Any] | None = None  # if PyTorch spells it differently


@functools.lru_cache(16)
def uniform(shape: Shape, low: float = -1, high: float = 1, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, "float32") * (high - low) + low


def matrices(count: int = 1, low: float = -1, high: float = 1) -> Operands:
    return lambda size: [uniform(size.matrix, low, high, seed) for seed in range(count)]


def masks(count: int) -> Operands:
    return lambda size: [x > 0 for x in matrices(count)(size)]


def with_indices(size: Size) -> list[np.ndarray]:
    return [uniform(size.matrix), np.random.default_rng(0).integers(0, size.matrix[0], size.matrix[0])]


def distinct(size: Size) -> list[np.ndarray]:
    """Without ties, which the engines may break differently."""
    row = np.linspace(-1, 1, size.matrix[1], dtype="float32")
    return [np.random.default_rng(0).permutation(row) + uniform((size.matrix[0], 1))]


def factors(size: Size) -> list[np.ndarray]:
    return [uniform((size.product,) * 2, seed=seed) for seed in range(2)]


def definite(size: Size) -> list[np.ndarray]:
    """Symmetric, with eigenvalues that are apart and whose product is 1."""
    basis, _ = np.linalg.qr(uniform((size.factored,) * 2).astype(float))
    return [((basis * np.geomspace(0.5, 2, size.factored)) @ basis.T).astype("float32")]


def images(size: Size) -> list[np.ndarray]:
    return [uniform(size.images)]


def named(path: str, *settings: Any, **keywords: Any) -> Callable[..., Any]:
    find = functools.cache(lambda m: functools.reduce(getattr, path.split("."), m))
    return lambda m, *operands: find(m)(*operands, *settings, **keywords)


def family(names: str, operands: Operands, *settings: Any, prefix: str = "", **keywords: Any) -> dict[str, Case]:
    """Ops that are called alike. `a=b` is an op that PyTorch calls `b`."""
    paths = [(name.split("=")[0], name.split("=")[-1]) for name in names.split()]
    return {
        ours: Case(named(prefix + ours, *settings, **keywords), operands, named(prefix + theirs, *settings, **keywords))
        for ours, theirs in paths
    }


def assign(m: Any, x: Any, y: Any) -> Any:
    x = x * 2
    x[::2] = y[::2]
    return x


def with_places(size: Size) -> list[np.ndarray]:
    """A column for each element."""
    return [uniform(size.matrix), np.random.default_rng(0).integers(0, size.matrix[1], size.matrix)]


def law(name: str, method: str = "log_prob") -> Case:
    """A distribution with two parameters."""
    return Case(lambda m, a, b, x: getattr(getattr(m.distributions, name)(a, b), method)(x), matrices(3, 0.1, 0.9))


def divergence(m: Any, a: Any, b: Any) -> Any:
    return m.distributions.kl_divergence(m.distributions.Normal(a, b), m.distributions.Normal(0.0, 1.0))


ONE, TWO = matrices(), matrices(2)
FRACTION, POSITIVES, NEAR_1 = matrices(1, 0.1, 0.9), matrices(2, 0.5, 2), matrices(1, 0.99, 1.01)
F = "nn.functional."

CASES = {
    **family("add subtract multiply maximum minimum copysign logaddexp logaddexp2", TWO),
    **family("divide power=pow floor_divide remainder fmod hypot arctan2 xlogy xlog1py=special.xlog1py", POSITIVES),
    **family("equal=eq not_equal less less_equal greater greater_equal", TWO),
    **family("bitwise_and bitwise_or bitwise_xor logical_and logical_or logical_xor", masks(2)),
    **family("invert=bitwise_not logical_not", masks(1)),
    **family("negative absolute square sign floor ceil trunc rint=round isnan isinf isfinite deg2rad rad2deg", ONE),
    **family("exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh erf erfc relu sigmoid", ONE),
    **family("ndtr=special.ndtr log_ndtr=special.log_ndtr", ONE),
    **family("log log2 log10 log1p sqrt reciprocal arcsin arccos arctanh sinc logit erfinv digamma", FRACTION),
    **family("gammaln=lgamma ndtri=special.ndtri", FRACTION),
    **family("arccosh", matrices(1, 1.5, 3)),
    **family("leaky_relu softplus gelu elu silu", ONE, prefix=F),
    "polygamma": Case(lambda m, x: m.polygamma(1, x), FRACTION),
    **family("heaviside", TWO),
    "where": Case(named("where"), lambda size: [*masks(1)(size), *TWO(size)]),
    "astype": Case(lambda m, x: x.astype(m.float64), ONE, lambda m, x: x.to(m.float64)),
    "reshape": Case(lambda m, x: x.reshape(-1), ONE),
    "transpose": Case(lambda m, x: x.T, ONE),
    "broadcast_to": Case(lambda m, x: m.broadcast_to(x, (2, *x.shape)), ONE),
    "getitem": Case(lambda m, x: x[1:, ::2], ONE),
    "getitem-rows": Case(lambda m, x, rows: x[rows], with_indices),
    "setitem": Case(assign, TWO),
    **{name: Case(lambda m, x, y, name=name: getattr(m, name)([x, y]), TWO) for name in ("concatenate", "stack")},
    **family("sum mean max=amax min=amin logsumexp argmax argmin cumsum softmax log_softmax", ONE, 1),
    **family("prod cumprod", NEAR_1, 1),
    **family("argsort", distinct, 1),
    "sum-all": Case(named("sum"), FRACTION),
    "sum-columns": Case(named("sum", 0), ONE),
    **{name: Case(named(name, 1, ddof=1), ONE, named(name, 1)) for name in ("var", "std")},
    "searchsorted": Case(named("searchsorted"), lambda size: [np.sort(uniform(size.matrix[1:])), uniform(size.matrix)]),
    "norm": Case(named("linalg.norm"), ONE),
    "p_norm": Case(named("linalg.norm", 3, 1), ONE),
    **family("matmul", factors),
    "linear": Case(named(F + "linear"), lambda size: [*factors(size), uniform((size.product,))]),
    "linear_without_bias": Case(named(F + "linear"), factors),
    **family("det inv pinv svdvals", definite, prefix="linalg."),
    # Symmetrised, because the engines share the gradient between the two triangles differently.
    "cholesky": Case(lambda m, x: m.linalg.cholesky(x + x.T), definite),
    "eigvalsh": Case(lambda m, x: m.linalg.eigvalsh(x + x.T), definite),
    "solve": Case(named("linalg.solve"), lambda size: [*definite(size), uniform((size.factored,) * 2)]),
    "slogdet": Case(lambda m, x: m.linalg.slogdet(2 * x)[1], definite),
    # Squares, because the vectors' signs are arbitrary.
    "eigh": Case(lambda m, x: m.linalg.eigh(x + x.T)[1] ** 2, definite),
    "qr": Case(lambda m, x: m.linalg.qr(x)[0] ** 2, definite),
    "svd": Case(lambda m, x: m.linalg.svd(x, full_matrices=False)[0] ** 2, definite),
    "conv2d": Case(
        named(F + "conv2d", padding=1),
        lambda size: [uniform(size.convolved), uniform((size.convolved[1],) * 2 + (3, 3))],
    ),
    **family("max_pool2d avg_pool2d", images, 2, prefix=F),
    "batch_norm": Case(named(F + "batch_norm", None, None, training=True), images),
    **{
        name: Case(lambda m, x, name=name: getattr(m.nn.functional, name)(x, x.shape[1:]), ONE)
        for name in ("layer_norm", "rms_norm")
    },
    "embedding": Case(lambda m, x, rows: m.nn.functional.embedding(rows, x), with_indices),
    **family("cross_entropy nll_loss", with_indices, prefix=F),
    **family(
        "mse_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits", matrices(2, 0.1, 0.9), prefix=F
    ),
    "gather": Case(lambda m, x, places: x.gather(1, places), with_places),
    "scatter_add": Case(lambda m, x, places: x.scatter_add(1, places, x), with_places),
    "index_select": Case(lambda m, x, rows: x.index_select(0, rows), with_indices),
    "index_add": Case(lambda m, x, rows: x.index_add(0, rows, x), with_indices),
    "getitem-mask": Case(lambda m, mask, x: x[mask], lambda size: [*masks(1)(size), *ONE(size)]),
    "masked_fill": Case(lambda m, mask, x: x.masked_fill(mask, 2.0), lambda size: [*masks(1)(size), *ONE(size)]),
    "topk": Case(lambda m, x: x.topk(3)[0], distinct),
    "sort": Case(named("sort", 1), distinct, lambda m, x: m.sort(x, 1)[0]),
    **family("quantile", distinct, 0.3, 1),
    **family("flip", ONE, (1,)),
    **family("roll", ONE, 1, 1),
    **family("tile", ONE, (1, 2)),
    **family("repeat=repeat_interleave", ONE, 2, 1),
    **family("tril trace diagonal diff trapezoid", ONE),
    "gradient": Case(named("gradient", axis=1), ONE, lambda m, x: m.gradient(x, dim=1)[0]),
    "pad": Case(named(F + "pad", (1, 2)), ONE),
    "pad-reflect": Case(named(F + "pad", (1, 2), "reflect"), ONE),
    **family("cov corrcoef", lambda size: factors(size)[:1]),
    **family("cdist", factors),
    "lstsq": Case(lambda m, x: m.linalg.lstsq(x[:, 1:], x[:, :1] + 1)[0], definite),
    "rfft": Case(lambda m, x: abs(m.fft.rfft(x)), ONE),
    "fft2": Case(lambda m, x, y: m.fft.ifft2(m.fft.fft2(x) * y).real, TWO),
    "complex-exp": Case(lambda m, x, y: (m.exp(1j * x) * (y + 2j)).real, TWO),
    "complex-divide": Case(lambda m, x, y: abs((x + 1j) / (y - 2j)), TWO),
    **{name: law(name) for name in ("Normal", "Gamma", "Beta")},
    "Categorical": Case(lambda m, x, rows: m.distributions.Categorical(logits=x).log_prob(rows), with_indices),
    "kl_divergence": Case(divergence, POSITIVES),
}
# PyTorch has no gradient for these, or only one of zeros, so both sides time the forward pass alone.
FORWARD_ONLY = {"floor_divide", "heaviside", "sign", "floor", "ceil", "trunc", "rint", "searchsorted"}
