"""The training steps, as data that every engine builds its own model from."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

Layer = tuple[Any, ...]
"""A kind and its sizes. It is one of:

("linear", inputs, outputs), ("norm", width), ("tanh",), ("relu",), ("flatten", first axis, last axis);
("block", width), which is tapegrad's `ResidualBlock`;
("conv", inputs, outputs, window), which keeps the image's size, and ("pool", window), which takes maxima;
("embed", tokens, length, width), which adds a vector for the token to one for its position;
("lstm", inputs, width), which gives its last output;
("decoder", width, heads): causal attention, then a GELU layer of four times the width, each pre-norm and residual.
"""

BATCHES = 4


@dataclass(frozen=True)
class Workload:
    layers: list[Layer]
    batch: int
    loss: str = "cross_entropy"  # or "mse", or "laplacian": the MSE of the output's Laplacian
    optimizer: str | None = "Adam"  # None for inference, where a step returns the prediction
    settings: dict[str, float] = field(default_factory=lambda: {"lr": 1e-3})
    image: tuple[int, ...] = ()  # height and width, if the input has them
    length: tuple[int, ...] = ()  # that of a sequence of features, if the input is one
    dtype: str = "float32"

    def weights(self) -> list[np.ndarray]:
        """The starting parameters, in PyTorch's order and layout."""
        rng = np.random.default_rng(0)

        def linear(inputs: int, outputs: int, *window: int) -> list[np.ndarray]:
            scale = math.sqrt(inputs * math.prod(window))
            return [rng.uniform(-1, 1, shape) / scale for shape in ((outputs, inputs, *window), outputs)]

        def norm(width: int) -> list[np.ndarray]:
            return [np.ones(width), np.zeros(width)]

        def branch(width: int, hidden: int, mixed: int) -> list[np.ndarray]:
            return [*norm(width), *linear(width, hidden), *linear(mixed, width)]

        makers: dict[str, Any] = {
            "linear": linear,
            "norm": norm,
            "block": lambda width: branch(width, width, width),
            "conv": lambda inputs, outputs, window: linear(inputs, outputs, window, window),
            "lstm": lambda inputs, width: [*itertools.chain(*zip(linear(inputs, 4 * width), linear(width, 4 * width)))],
            "embed": lambda tokens, length, width: [rng.standard_normal((rows, width)) for rows in (tokens, length)],
            "decoder": lambda width, heads: branch(width, 3 * width, width) + branch(width, 4 * width, 4 * width),
        }
        return [x.astype(self.dtype) for kind, *sizes in self.layers if kind in makers for x in makers[kind](*sizes)]

    def batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Inputs and targets, which the steps take in turn."""
        rng = np.random.default_rng(1)
        kind, *sizes = self.layers[0]
        if kind == "embed":  # the target is the next token
            texts = rng.integers(0, sizes[0], (BATCHES, self.batch, sizes[1] + 1))
            return [(text[:, :-1].copy(), text[:, 1:].flatten()) for text in texts]
        inputs = rng.uniform(-1, 1, (BATCHES, self.batch, *self.length, sizes[0], *self.image)).astype(self.dtype)
        if self.loss == "cross_entropy":
            return list(zip(inputs, rng.integers(0, self.layers[-1][2], (BATCHES, self.batch))))
        return list(zip(inputs, np.sin(np.pi * inputs).prod(axis=-1, keepdims=True)))

    def products(self) -> Iterator[tuple[int, int, int]]:
        """The rows, inputs and outputs of each matrix product of the forward pass."""
        rows, length = self.batch * math.prod(self.length), 1
        image = self.image
        for kind, *sizes in self.layers:
            match kind, *sizes:
                case "linear", inputs, outputs:
                    yield rows, inputs, outputs
                case "block", width:
                    yield from [(rows, width, width)] * 2
                case "conv", inputs, outputs, window:
                    yield rows * math.prod(image), inputs * window**2, outputs
                case "pool", window:
                    image = tuple(side // window for side in image)
                case "embed", _, length, _:
                    rows *= length
                case "decoder", width, heads:
                    yield from [(rows, width, 4 * width)] * 3
                    yield from [(rows * heads, width // heads, length)] * 2
                case "lstm", inputs, width:
                    yield from [(rows, inputs, 4 * width), (rows, width, 4 * width)]
                    rows = self.batch

    def multiply_adds(self) -> int:
        """In a training step. A product has two more for its gradients, or one if it reads the data."""
        counts = [math.prod(sizes) for sizes in self.products()]
        if self.loss == "laplacian":  # a pass for the value, one for the slopes, and two for each curvature
            return 3 * sum(counts) * (2 + 2 * self.layers[0][1])
        return 3 * sum(counts) - (self.layers[0][0] != "embed") * counts[0]


def mlp(sizes: list[int], activation: str) -> list[Layer]:
    return [layer for pair in itertools.pairwise(sizes) for layer in (("linear", *pair), (activation,))][:-1]


def stage(inputs: int, outputs: int) -> list[Layer]:
    return [("conv", inputs, outputs, 3), ("relu",), ("pool", 2)]


def curve(batch: int, *widths: int) -> Workload:
    return Workload(mlp([1, *widths, 1], "tanh"), batch, "mse", "SGD", {"lr": 0.1, "momentum": 0.9})


def regressor(batch: int, *widths: int) -> Workload:
    return Workload(mlp([*widths, 1], "tanh"), batch, "mse")


def classifier(batch: int, *widths: int) -> Workload:
    return Workload(mlp([*widths], "relu"), batch)


def residual(batch: int, inputs: int, width: int, blocks: int, classes: int) -> Workload:
    return Workload([("linear", inputs, width), *[("block", width)] * blocks, ("linear", width, classes)], batch)


def poisson(batch: int, *widths: int) -> Workload:
    return replace(regressor(batch, *widths), loss="laplacian")


def convnet(batch: int, side: int, channels: int, first: int, second: int, classes: int) -> Workload:
    head = [("flatten", 1, 3), ("linear", second * (side // 4) ** 2, classes)]
    return Workload([*stage(channels, first), *stage(first, second), *head], batch, image=(side, side))


def transformer(batch: int, tokens: int, length: int, heads: int, head_width: int, blocks: int) -> Workload:
    width = heads * head_width
    head = [("norm", width), ("flatten", 0, 1), ("linear", width, tokens)]
    return Workload([("embed", tokens, length, width), *[("decoder", width, heads)] * blocks, *head], batch)


WORKLOADS = {
    "sine": curve(100, 25),
    "surface": regressor(400, 2, 30, 30),
    "digits": classifier(64, 64, 128, 128, 10),
    "fashion": classifier(128, 784, 256, 128, 10),
    "wide": classifier(512, 1024, 1024, 1024, 10),
    "residual": residual(64, 32, 64, 8, 10),
    "poisson": poisson(400, 2, 50, 50, 50),
    "convnet": convnet(64, 28, 1, 16, 32, 10),
    "transformer": transformer(16, 65, 32, 4, 16, 2),
}

FURTHER = {
    "lstm": Workload([("lstm", 32, 128), ("linear", 128, 10)], 32, length=(32,)),
    **{
        f"infer-{name}": replace(WORKLOADS[name], batch=1, optimizer=None)
        for name in ("digits", "fashion", "residual", "convnet", "transformer")
    },
}
"""These stay out of the headline's mean."""
