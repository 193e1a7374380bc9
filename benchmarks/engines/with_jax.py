"""JAX, with one jitted step, donated buffers and optax."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from workloads import Workload


def _linear(x: jax.Array, take: Callable[[], jax.Array]) -> jax.Array:
    return x @ take() + take()


def _block(x: jax.Array, take: Callable[[], jax.Array]) -> jax.Array:
    normal = jax.nn.standardize(x, epsilon=1e-5) * take() + take()
    return x + _linear(jax.nn.gelu(_linear(normal, take), approximate=False), take)


_LAYERS = {"linear": _linear, "block": _block, "tanh": lambda x, _: jnp.tanh(x), "relu": lambda x, _: jax.nn.relu(x)}


def _laplacian(model: Callable[[jax.Array], jax.Array], x: jax.Array) -> Any:
    def curvature(direction: jax.Array) -> jax.Array:
        return jax.jvp(lambda x: jax.jvp(model, (x,), (direction,))[1], (x,), (direction,))[1]

    return sum(curvature(jnp.broadcast_to(unit, x.shape)) for unit in jnp.eye(x.shape[1]))


def _loss(workload: Workload, weights: list[jax.Array], x: jax.Array, y: jax.Array) -> jax.Array:
    def model(x: jax.Array) -> jax.Array:
        take = iter(weights).__next__
        for kind, *_ in workload.layers:
            x = _LAYERS[kind](x, take)
        return x

    prediction = _laplacian(model, x) if workload.loss == "laplacian" else model(x)
    if workload.loss == "cross_entropy":
        return optax.softmax_cross_entropy_with_integer_labels(prediction, y).mean()
    return jnp.mean((prediction - y) ** 2)


def training_step(workload: Workload, async_dispatch: bool) -> tuple[Callable[..., Any], list[Any]]:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", async_dispatch)
    settings = dict(workload.settings)
    optimizer = getattr(optax, workload.optimizer.lower())(settings.pop("lr"), **settings)
    weights = [jnp.array(x.T) for x in workload.weights()]  # (inputs, outputs), as is usual in JAX
    # A flat list crosses into compiled code faster than optax's nested tuples.
    state, structure = jax.tree.flatten((weights, optimizer.init(weights)))

    @functools.partial(jax.jit, donate_argnums=0)
    def update(state: list[jax.Array], x: jax.Array, y: jax.Array) -> tuple[list[jax.Array], jax.Array]:
        weights, moments = jax.tree.unflatten(structure, state)
        loss, grads = jax.value_and_grad(_loss, argnums=1)(workload, weights, x, y)
        changes, moments = optimizer.update(grads, moments, weights)
        return jax.tree.leaves((optax.apply_updates(weights, changes), moments)), loss

    def step(x: jax.Array, y: jax.Array) -> jax.Array:
        nonlocal state
        state, loss = update(state, x, y)
        return loss

    return step, jax.block_until_ready(jax.device_put(workload.batches()))
