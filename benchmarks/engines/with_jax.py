"""JAX, with one jitted step, donated buffers and optax."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from workloads import Workload

Take = Callable[[], jax.Array]


def _linear(x: jax.Array, take: Take, *sizes: int) -> jax.Array:
    return (x.reshape(-1, x.shape[-1]) @ take() + take()).reshape(*x.shape[:-1], -1)  # XLA is faster on matrices


def _norm(x: jax.Array, take: Take, *sizes: int) -> jax.Array:
    return jax.nn.standardize(x, epsilon=1e-5) * take() + take()


def _block(x: jax.Array, take: Take, *sizes: int) -> jax.Array:
    return x + _linear(jax.nn.gelu(_linear(_norm(x, take), take), approximate=False), take)


def _conv(x: jax.Array, take: Take, *sizes: int) -> jax.Array:
    return jax.lax.conv_general_dilated(x, take(), (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")) + take()


def _pool(x: jax.Array, take: Take, window: int) -> jax.Array:
    """By a reshape, whose gradient is several times faster than that of `reduce_window`."""
    batch, height, width, channels = x.shape
    x = x[:, : height - height % window, : width - width % window]
    return x.reshape(batch, height // window, window, width // window, window, channels).max((2, 4))


def _flatten(x: jax.Array, take: Take, first: int, last: int) -> jax.Array:
    return jax.lax.collapse(x.transpose(0, 3, 1, 2) if x.ndim == 4 else x, first, last + 1)


def _decoder(x: jax.Array, take: Take, width: int, heads: int) -> jax.Array:
    """Attention is written out, which is faster than `jax.nn.dot_product_attention`."""
    parts = jnp.split(_linear(_norm(x, take), take), 3, -1)
    q, k, v = (part.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for part in parts)
    scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), q @ k.mT * (width // heads) ** -0.5, -jnp.inf)
    return _block(x + _linear((jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape), take), take)


def _lstm(x: jax.Array, take: Take, inputs: int, width: int) -> jax.Array:
    from_input, from_hidden, bias = take(), take(), take() + take()

    def advance(state: tuple[jax.Array, jax.Array], projected: jax.Array) -> Any:
        write, keep, new, show = jnp.split(projected + state[0] @ from_hidden, 4, -1)
        cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(write) * jnp.tanh(new)
        return (jax.nn.sigmoid(show) * jnp.tanh(cell), cell), None

    zeros = jnp.zeros((len(x), width), x.dtype)
    return jax.lax.scan(advance, (zeros, zeros), _linear(x.swapaxes(0, 1), iter([from_input, bias]).__next__))[0][0]


_LAYERS: dict[str, Callable[..., jax.Array]] = {
    "linear": _linear,
    "norm": _norm,
    "block": _block,
    "decoder": _decoder,
    "lstm": _lstm,
    "conv": _conv,
    "pool": _pool,
    "flatten": _flatten,
    "embed": lambda ids, take, *sizes: take().T[ids] + take().T,
    "tanh": lambda x, take: jnp.tanh(x),
    "relu": lambda x, take: jax.nn.relu(x),
}


def _laplacian(model: Callable[[jax.Array], jax.Array], x: jax.Array) -> Any:
    def curvature(direction: jax.Array) -> jax.Array:
        return jax.jvp(lambda x: jax.jvp(model, (x,), (direction,))[1], (x,), (direction,))[1]

    return sum(curvature(jnp.broadcast_to(unit, x.shape)) for unit in jnp.eye(x.shape[1]))


def _predict(workload: Workload, weights: list[jax.Array], x: jax.Array) -> jax.Array:
    take = iter(weights).__next__
    x = x.transpose(0, 2, 3, 1) if workload.image else x
    for kind, *sizes in workload.layers:
        x = _LAYERS[kind](x, take, *sizes)
    return x


def _loss(workload: Workload, weights: list[jax.Array], x: jax.Array, y: jax.Array) -> jax.Array:
    model = functools.partial(_predict, workload, weights)
    prediction = _laplacian(model, x) if workload.loss == "laplacian" else model(x)
    if workload.loss == "cross_entropy":
        return optax.softmax_cross_entropy_with_integer_labels(prediction, y).mean()
    return jnp.mean((prediction - y) ** 2)


def _configure(async_dispatch: bool, device: str) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the other engines need the GPU's memory too
    jax.config.update("jax_platforms", device)
    jax.config.update("jax_default_matmul_precision", "highest")  # on a GPU, the default is TF32
    jax.config.update("jax_cpu_enable_async_dispatch", async_dispatch)


def library(async_dispatch: bool) -> Any:
    _configure(async_dispatch, "cpu")
    return jnp


def training_step(
    workload: Workload, async_dispatch: bool = True, device: str = "cpu"
) -> tuple[Callable[..., Any], list[Any]]:
    _configure(async_dispatch, device)
    jax.config.update("jax_enable_x64", workload.dtype == "float64")
    # (*window, inputs, outputs), as is usual in JAX
    weights = [jnp.array(x.transpose(2, 3, 1, 0) if x.ndim == 4 else x.T) for x in workload.weights()]
    batches = jax.block_until_ready(jax.device_put(workload.batches()))
    if not workload.optimizer:
        predict = jax.jit(functools.partial(_predict, workload, weights))
        return lambda x, y: predict(x), batches
    settings = dict(workload.settings)
    optimizer = getattr(optax, workload.optimizer.lower())(settings.pop("lr"), **settings)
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

    return step, batches
