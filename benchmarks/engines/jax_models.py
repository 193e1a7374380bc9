"""The jobs in models/ for JAX, old or new: one jitted step with donated buffers, on the same weights and data.

A model asks `take(name, *shape)` for each parameter, by its name and shape in PyTorch.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from model_jobs import Job
from models import BATCHES, Calls, integers, uniform, weight

Take = Callable[..., Array]
Weights = dict[str, Array]
Update = Callable[[Array, Array, Array, Array, Array], tuple[Array, Array, Array]]


def _weights_of(function: Callable[..., Any], *example: Any) -> Weights:
    """Dense layers are stored as (inputs, outputs), and windows as (height, width, inputs, outputs)."""
    arrays = {}

    def note(name: str, *shape: int) -> Array:
        x = weight(name, *shape)
        arrays[name] = x.transpose(2, 3, 1, 0) if x.ndim == 4 else x if name.startswith(("wte", "wpe")) else x.T
        return jnp.zeros(arrays[name].shape)

    jax.eval_shape(functools.partial(function, note), *example)
    return {name: jnp.array(arrays.pop(name)) for name in list(arrays)}


def _taking(weights: Weights) -> Take:
    return lambda name, *shape: weights[name]


def _adam(rate: float, first: float, second: float, decay: float) -> Update:
    def update(x: Array, g: Array, m: Array, v: Array, count: Array) -> tuple[Array, Array, Array]:
        m, v = first * m + (1 - first) * g, second * v + (1 - second) * g * g
        change = m / (1 - first**count) / (jnp.sqrt(v / (1 - second**count)) + 1e-8)
        return x * (1 - rate * decay) - rate * change, m, v

    return update


def _training(loss_of: Callable[..., Array], data: Any, update: Update, only: tuple[str, ...] = ("",)) -> Calls:
    """It trains the parameters whose names end in one of `only`."""
    batches = jax.device_put(list(data))
    frozen = _weights_of(loss_of, *batches[0])
    trained = {name: frozen.pop(name) for name in list(frozen) if name.endswith(only)}
    state = {name: (x, jnp.zeros_like(x), jnp.zeros_like(x)) for name, x in trained.items()}
    counts = itertools.count(1.0)

    @functools.partial(jax.jit, donate_argnums=0)
    def advance(state: Any, frozen: Weights, count: Array, *batch: Array) -> tuple[Any, Array]:
        weights = {name: x for name, (x, _, _) in state.items()}
        loss, grads = jax.value_and_grad(lambda x: loss_of(_taking(x | frozen), *batch))(weights)
        return {name: update(x, grads[name], m, v, count) for name, (x, m, v) in state.items()}, loss

    def step(*batch: Array) -> float:
        nonlocal state
        state, loss = jax.block_until_ready(advance(state, frozen, next(counts), *batch))
        return float(loss)

    return step, batches


def _cross_entropy(logits: Array, labels: Array) -> Array:
    return (jax.nn.logsumexp(logits, 1) - jnp.take_along_axis(logits, labels.reshape(-1, 1), 1)[:, 0]).mean()


def _dense(take: Take, name: str, x: Array, outputs: int, has_bias: bool = True) -> Array:
    y = x @ take(f"{name}.weight", outputs, x.shape[1])
    return y + take(f"{name}.bias", outputs) if has_bias else y


def _scaled(take: Take, name: str, x: Array) -> Array:
    return x * take(f"{name}.weight", x.shape[-1]) + take(f"{name}.bias", x.shape[-1])


def _convolve(take: Take, name: str, x: Array, outputs: int, window: int, stride: int) -> Array:
    kernel, padding = take(f"{name}.weight", outputs, x.shape[-1], window, window), [((window - 1) // 2,) * 2] * 2
    return jax.lax.conv_general_dilated(x, kernel, (stride,) * 2, padding, dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _gpt2(
    take: Take, ids: Array, cache: Any = None, start: Any = 0, *, rank: int = 0, blocks: int, heads: int, tokens: int
) -> tuple[Array, Any]:
    def norm(name: str, x: Array) -> Array:
        return _scaled(take, name, jax.nn.standardize(x, epsilon=1e-5))

    width, positions, caches = 64 * heads, start + jnp.arange(ids.shape[1]), []
    table = take("wte.weight", tokens, width)
    x = (table[ids] + take("wpe.weight", 1024, width)[positions]).reshape(-1, width)
    for i in range(blocks):
        name, normed = f"h.{i}.attn.c_attn", norm(f"h.{i}.ln_1", x)
        parts = _dense(take, f"{name}.base" if rank else name, normed, 3 * width)
        if rank:
            parts += 2 * _dense(take, f"{name}.up", _dense(take, f"{name}.down", normed, rank, False), 3 * width, False)
        query, key, value = parts.reshape(*ids.shape, 3, heads, 64).transpose(2, 0, 3, 1, 4)
        if cache:
            caches.append(jax.lax.dynamic_update_slice_in_dim(cache[i], jnp.stack([key, value]), start, 3))
            key, value = caches[-1]
        scores = jnp.where(jnp.arange(key.shape[2]) <= positions[:, None], query @ key.mT / 8, -jnp.inf)
        x += _dense(take, f"h.{i}.attn.c_proj", (jax.nn.softmax(scores) @ value).swapaxes(1, 2).reshape(x.shape), width)
        hidden = jax.nn.gelu(_dense(take, f"h.{i}.mlp.c_fc", norm(f"h.{i}.ln_2", x), 4 * width))
        x += _dense(take, f"h.{i}.mlp.c_proj", hidden, width)
    return norm("ln_f", x) @ table.T, caches


def _gpt2_training(batch: int, length: int, rank: int = 0, **sizes: int) -> Calls:
    def loss_of(take: Take, x: Array, y: Array) -> Array:
        return _cross_entropy(_gpt2(take, x, rank=rank, **sizes)[0], y)

    data = [(x[:, :-1], x[:, 1:]) for x in integers("texts", sizes["tokens"], BATCHES, batch, length + 1)]
    return _training(loss_of, data, _adam(1e-4, 0.9, 0.999, 0.01), ("up.weight", "down.weight") if rank else ("",))


def _one_token(length: int, **sizes: int) -> Calls:
    cache = [jnp.zeros((2, 1, sizes["heads"], length, 64)) for _ in range(sizes["blocks"])]
    ids, model = integers("texts", sizes["tokens"], length, 1, 1), functools.partial(_gpt2, **sizes)
    weights = _weights_of(model, ids[0])
    predict = jax.jit(lambda weights, *rest: model(_taking(weights), *rest), donate_argnums=2)

    def step(x: Array, start: int) -> Any:
        nonlocal cache
        logits, cache = predict(weights, x, cache, start)
        return jax.device_get(logits)[None]

    return step, [(jnp.array(x), start) for start, x in enumerate(ids)]


def _resnet(take: Take, x: Array, width: int, is_training: bool) -> Array:
    """It keeps no running statistics, which spares JAX a little work."""

    def layer(name: str, x: Array, outputs: int, window: int, stride: int = 1) -> Array:
        x = _convolve(take, f"{name}.0", x, outputs, window, stride)
        x = jax.nn.standardize(x, (0, 1, 2), epsilon=1e-5) if is_training else x * (1 + 1e-5) ** -0.5
        return _scaled(take, f"{name}.1", x)

    x = jax.nn.relu(layer("0", x.transpose(0, 2, 3, 1), width, 7, 2))
    x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
    for i, factor in enumerate((1, 1, 2, 2, 4, 4, 8, 8), 3):
        outputs, stride = factor * width, factor * width // x.shape[-1]
        y = layer(f"{i}.second", jax.nn.relu(layer(f"{i}.first", x, outputs, 3, stride)), outputs, 3)
        x = jax.nn.relu(y + (x if stride == 1 else layer(f"{i}.skip", x, outputs, 1, stride)))
    return _dense(take, "13", x.mean((1, 2)), 1000)


def _resnet_training(batch: int, side: int, width: int) -> Calls:
    def update(x: Array, g: Array, m: Array, unused: Array, count: Array) -> tuple[Array, Array, Array]:
        return x - 1e-3 * (m := 0.9 * m + g), m, unused

    data = zip(uniform("images", BATCHES, batch, 3, side, side), integers("labels", 1000, BATCHES, batch))
    return _training(lambda take, x, y: _cross_entropy(_resnet(take, x, width, True), y), data, update)


def _resnet_inference(batch: int, side: int, width: int) -> Calls:
    images = jnp.array(uniform("images", BATCHES, batch, 3, side, side))
    model = functools.partial(_resnet, width=width, is_training=False)
    predict = jax.jit(functools.partial(model, _taking(_weights_of(model, images[0]))))
    return lambda x: predict(x).block_until_ready(), [(x,) for x in images]


def _wgan_training(batch: int, side: int, width: int) -> Calls:
    def loss_of(take: Take, real: Array, fake: Array, share: Array) -> Array:
        def critic(x: Array) -> Array:
            x = x.transpose(0, 2, 3, 1)
            for name, outputs in (("0", width), ("2", 2 * width)):
                x = jax.nn.leaky_relu(_convolve(take, name, x, outputs, 4, 2) + take(f"{name}.bias", outputs), 0.2)
            return _dense(take, "5", x.transpose(0, 3, 1, 2).reshape(batch, -1), 1)

        slopes = jax.grad(lambda x: critic(x).sum())(share * real + (1 - share) * fake)
        penalty = ((jnp.linalg.norm(slopes.reshape(batch, -1), axis=1) - 1) ** 2).mean()
        return critic(fake).mean() - critic(real).mean() + 10 * penalty

    real, fake = uniform("images", 2, BATCHES, batch, 1, side, side)
    return _training(
        loss_of, zip(real, fake, abs(uniform("shares", BATCHES, batch, 1, 1, 1))), _adam(1e-4, 0.5, 0.9, 0)
    )


_JOBS: dict[str, Callable[..., Calls]] = {
    "gpt2.training": _gpt2_training,
    "gpt2.lora": functools.partial(_gpt2_training, rank=8),
    "gpt2.one_token": _one_token,
    "resnet.training": _resnet_training,
    "resnet.inference": _resnet_inference,
    "wgan.training": _wgan_training,
}


def calls_of(job: Job, sizes: dict[str, int]) -> Calls:
    jax.config.update("jax_platforms", "cpu")
    return _JOBS[job.source](**sizes)
