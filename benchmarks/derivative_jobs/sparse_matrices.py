"""Gradients through sparse products and solves. The size counts the nodes of a graph or a mesh."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from derivative_jobs import Job

Problem = tuple[Callable[[Any], Any], np.ndarray]


def with_tapegrad(loss: Callable[[int], Problem], is_compiled: bool, nodes: int) -> Problem:
    import tapegrad as tg

    function, point = loss(nodes)
    return tg.jit(tg.grad(function)) if is_compiled else tg.grad(function), point


# Two layers of a graph network, by their weights


def graph(nodes: int) -> tuple[Any, np.ndarray, np.ndarray]:
    """Links, with ten for each node; the features of the nodes; and the weights."""
    rng = np.random.default_rng(0)
    places = rng.integers(0, nodes, (2, 10 * nodes))
    links = scipy.sparse.csr_array((np.full(10 * nodes, 0.1, np.float32), tuple(places)), (nodes, nodes))
    return links, rng.standard_normal((nodes, 32), np.float32), 0.2 * rng.standard_normal((2, 32, 32), np.float32)


def network(tanh: Callable[[Any], Any], links: Any, features: Any, weights: Any) -> Any:
    return ((links @ (tanh(links @ (features @ weights[0])) @ weights[1])) ** 2).mean()


def network_in_numpy(nodes: int) -> Problem:
    links, features, point = graph(nodes)
    return lambda weights: network(np.tanh, links, features, weights), point


def network_with_torch(nodes: int) -> Problem:
    import torch

    links, features, point = graph(nodes)
    parts = map(torch.from_numpy, (links.indptr, links.indices, links.data))
    given = torch.sparse_csr_tensor(*parts, links.shape, check_invariants=True), torch.from_numpy(features)

    def gradient(weights: np.ndarray) -> Any:
        leaf = torch.from_numpy(weights).requires_grad_()
        return torch.autograd.grad(network(torch.tanh, *given, leaf), leaf)[0]

    return gradient, point


def network_with_jax(nodes: int) -> Problem:
    import jax
    from jax.experimental.sparse import BCOO

    links, features, point = graph(nodes)
    given = BCOO.from_scipy_sparse(links), jax.numpy.asarray(features)
    return functools.partial(jax.jit(jax.grad(functools.partial(network, jax.numpy.tanh), 2)), *given), point


# The mean temperature of a plate, by the conductivity of each square element

ELEMENT = np.array([[4, -1, -2, -1], [-1, 4, -1, -2], [-2, -1, 4, -1], [-1, -2, -1, 4]]) / 6


def mesh(nodes: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray], np.ndarray]:
    """Each element's corners; the positions of their entries in the matrix; and the nodes that are not held at 0."""
    grid = np.arange(math.isqrt(nodes) ** 2).reshape(math.isqrt(nodes), -1)
    corners = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], -1).reshape(-1, 4)
    return corners, (corners.repeat(4, 1).ravel(), np.tile(corners, 4).ravel()), grid[1:].ravel()


def plate(nodes: int) -> Problem:
    from tapegrad.scipy import sparse

    corners, places, free = mesh(nodes)

    def temperature(conductivity: Any) -> Any:
        matrix = sparse.csc_array(((conductivity[:, None, None] * ELEMENT).ravel(), places))
        return sparse.linalg.spsolve(matrix[free][:, free], np.ones(len(free))).mean()

    return temperature, np.linspace(1, 2, len(corners))


def plate_by_hand(nodes: int) -> Problem:
    """The adjoint is the solution itself, up to a factor, so one solve is enough."""
    corners, places, free = mesh(nodes)

    def gradient(conductivity: np.ndarray) -> np.ndarray:
        matrix = scipy.sparse.csc_array(((conductivity[:, None, None] * ELEMENT).ravel(), places))
        u = np.zeros(matrix.shape[0])
        u[free] = scipy.sparse.linalg.spsolve(matrix[free][:, free], np.ones(len(free)), "MMD_AT_PLUS_A")
        return -np.sum(u[corners] @ ELEMENT * u[corners], axis=1) / len(free)

    return gradient, np.linspace(1, 2, len(corners))


def moving(form: Callable[[int], Problem], nodes: int) -> Problem:
    """The point changes from call to call, as in an optimisation, so that no call can use the last one's factors."""
    (function, point), scales = form(nodes), itertools.cycle([1, 1 + 1e-12, 1 - 1e-12])
    return lambda x: function(next(scales) * x), point


def ours(loss: Callable[[int], Problem]) -> dict[str, Any]:
    return {name: functools.partial(with_tapegrad, loss, name == "jit") for name in ("eager", "jit")}


NETWORK = ours(network_in_numpy) | {"torch": network_with_torch, "jax": network_with_jax}
PLATE = ours(plate) | {"scipy": plate_by_hand}
JOBS = {
    "graph-network": Job((200, 20_000), NETWORK, 1e-4),
    "finite-elements": Job((400, 40_000), {name: functools.partial(moving, form) for name, form in PLATE.items()}),
}
