"""Laplacians of tanh networks in float32, as physics-informed training takes them. The size counts the points."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from derivative_jobs import Job, library

Widths = tuple[int, ...]


def by_hessian(transforms: Any, xp: Any) -> Callable[..., Any]:
    return lambda function: lambda x: xp.trace(transforms.hessian(function)(x))


def by_folx(function: Callable[..., Any]) -> Callable[..., Any]:
    import folx

    return lambda x: folx.forward_laplacian(function)(x).laplacian


def form(engine: str, widths: Widths, trains: bool, count: int) -> tuple[Any, ...]:
    """The Laplacian at each point or, if it `trains`, the gradient of a loss of those by the weights."""
    xp, _, transforms = library("jax" if engine == "folx" else engine)
    laplacian = by_folx if engine == "folx" else by_hessian(transforms, xp) if engine == "jax" else transforms.laplacian
    rng = np.random.default_rng(0)

    def normal(scale: float, *shape: int) -> Any:
        return getattr(transforms, "asarray", xp.asarray)(rng.normal(0, scale, shape).astype("float32"))

    def network(layers: Any, x: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = xp.tanh(x @ weight + bias)
        return (x @ layers[-1][0] + layers[-1][1])[0]

    def laplacians(layers: Any, points: Any) -> Any:
        return transforms.vmap(laplacian(lambda x: network(layers, x)))(points)

    def loss(layers: Any, points: Any) -> Any:
        return xp.mean((laplacians(layers, points) - xp.sin(points[:, 0])) ** 2)

    layers = [(normal(a**-0.5, a, b), normal(0.1, b)) for a, b in itertools.pairwise(widths)]
    function = transforms.grad(loss) if trains else laplacians
    return function if engine == "eager" else transforms.jit(function), layers, normal(1, count, widths[0])


def job(widths: Widths, trains: bool, count: int) -> Job:
    engines = ("eager", "jit", "folx", "jax")
    return Job((count,), {engine: functools.partial(form, engine, widths, trains) for engine in engines}, 1e-4)


JOBS = {
    "laplacian-loss": job((2, 50, 50, 50, 1), True, 400),
    "laplacian": job((50, 256, 256, 256, 1), False, 64),
}
