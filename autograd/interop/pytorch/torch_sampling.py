"""PyTorch's random draws."""

from __future__ import annotations

import math
from typing import Unpack

from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.hints import ArrayLike, DTypeLike, Options, ShapeLike
from tapegrad.autograd.interop.pytorch.torch_statistics import topk
from tapegrad.autograd.ops.elementary import log
from tapegrad.autograd.ops.logic import where
from tapegrad.autograd.ops.random import Generator, rand, rand_like, randint, randn
from tapegrad.autograd.ops.weighted_draws import weighted_indices
from tapegrad.autograd.recording.operands import as_tensor, from_python, is_number, namespace
from tapegrad.backends.arrays.dtypes import FLOAT64, INT64
from tapegrad.backends.compiler.ir.lengths import broadcast_shapes


def _within(x: Tensor, low: float, high: float, message: str) -> Tensor:
    """The values off the tape. Any that is out of range raises, in compiled code too."""
    return wrap(namespace(x.device).check_range(x._live()._data, low, high, message))


def normal(
    mean: ArrayLike = 0.0,
    std: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    generator: Generator | None = None,
    dtype: DTypeLike | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normal numbers, of a given size or one for each mean and standard deviation. No gradient flows to those."""
    centre, spread = (x if is_number(x) else from_python(x).detach() for x in (mean, std))
    tensors = [x for x in (centre, spread) if isinstance(x, Tensor)]
    if tensors:
        dtype, options["device"] = dtype or tensors[0].dtype, options.get("device") or tensors[0].device
    shape = broadcast_shapes((), *(x.shape for x in tensors)) if size is None else size
    noise = randn(shape, dtype=dtype, device=options.get("device"), generator=generator)
    spread = _within(as_tensor(spread, noise.dtype), 0, math.inf, "normal: std must be 0 or more, but got {}")
    return Tensor(noise * spread.to(noise.device) + centre, dtype=noise.dtype, **options)


def bernoulli(x: ArrayLike, p: ArrayLike | None = None, *, generator: Generator | None = None) -> Tensor:
    """For each element, 1 with that probability, or with `p`, and else 0."""
    x = as_tensor(x)
    chances = as_tensor(x if p is None else p).to(x.device)
    chances = _within(chances, 0, 1, "bernoulli: a probability must be from 0 to 1, but got {}")
    return (rand_like(x, FLOAT64, generator=generator) < chances).astype(x.dtype)


def multinomial(
    x: ArrayLike, num_samples: int, replacement: bool = False, *, generator: Generator | None = None
) -> Tensor:
    """Draws indices from a vector of weights, or from each row of a matrix. The weights need not add up to 1."""
    x = as_tensor(x)
    if x.ndim not in (1, 2) or not x.shape[-1] or num_samples < 1:
        raise ValueError(
            f"multinomial: expected a vector or a matrix of weights and 1 or more samples, "
            f"but got shape {x.shape} and {num_samples}"
        )
    weights = _within(x.astype(FLOAT64), 0, 1e300, "multinomial: a weight must be finite and 0 or more, but got {}")
    needed = 1 if replacement else num_samples
    problem = f"multinomial: it needs {needed} or more weights above 0 in each row, but one has {{}}"
    choices = _within((weights > 0).sum(-1, keepdims=True), needed, 2**62, problem)
    if not replacement and num_samples > 1:  # a race, in which each index takes an exponential time
        speeds = weights / -log(rand_like(weights, generator=generator))
        return topk(where((weights > 0) & (choices > 0), speeds, -1), num_samples).indices
    points = rand(num_samples, *x.shape[:-1], dtype=FLOAT64, device=x.device, generator=generator)
    indices = weighted_indices(weights, points)
    return indices if x.ndim == 1 else indices.T.copy()


def randint_like(
    x: ArrayLike,
    low: int = 0,
    high: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    generator: Generator | None = None,
) -> Tensor:
    """`randint`, with the shape and dtype of `x`."""
    x = as_tensor(x)
    low, high = (0, low) if high is None else (low, high)
    return randint(low, high, x.shape, dtype=INT64, device=x.device, generator=generator).to(dtype=dtype or x.dtype)


# What the methods `x.normal_()` and so on write over a tensor.


def normal_like(x: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Normal numbers."""
    return normal(mean, std, x.shape, generator=generator, dtype=x.dtype, device=x.device)


def uniform_like(x: Tensor, low: float = 0.0, high: float = 1.0, /, *, generator: Generator | None = None) -> Tensor:
    """Uniform numbers from `low` up to `high`."""
    return rand_like(x, generator=generator) * (high - low) + low


def bernoulli_like(x: Tensor, p: ArrayLike = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Ones with probability `p`, and else zeros."""
    return bernoulli(x, p, generator=generator)


def exponential_like(x: Tensor, lambd: float = 1.0, *, generator: Generator | None = None) -> Tensor:
    """Exponential numbers with the rate `lambd`."""
    return log(1 - rand_like(x, generator=generator)) / -lambd
