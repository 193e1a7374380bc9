"""The training steps, as data that every engine builds its own model from."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Layer = tuple[Any, ...]
"""A kind and its sizes. It is one of:

("linear", inputs, outputs), ("norm", width), ("tanh",), ("relu",), ("flatten", first axis, last axis);
("block", width), which is tapegrad's `ResidualBlock`;
("conv", inputs, outputs, window), which keeps the image's size, and ("pool", window), which takes maxima;
("embed", tokens, length, width), which adds a vector for the token to one for its position;
("decoder", width, heads): causal attention, then a GELU layer of four times the width, each pre-norm and residual.
"""

BATCHES = 4


@dataclass(frozen=True)
class Workload:
    layers: list[Layer]
    batch: int
    loss: str = "cross_entropy"  # or "mse", or "laplacian": the MSE of the output's Laplacian
    optimizer: str = "Adam"
    settings: dict[str, float] = field(default_factory=lambda: {"lr": 1e-3})
    image: tuple[int, ...] = ()  # height and width, if the input has them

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
            "embed": lambda tokens, length, width: [rng.standard_normal((rows, width)) for rows in (tokens, length)],
            "decoder": lambda width, heads: branch(width, 3 * width, width) + branch(width, 4 * width, 4 * width),
        }
        return [x.astype("float32") for kind, *sizes in self.layers if kind in makers for x in makers[kind](*sizes)]

    def batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Inputs and targets, which the steps take in turn."""
        rng = np.random.default_rng(1)
        kind, *sizes = self.layers[0]
        if kind == "embed":  # the target is the next token
            texts = rng.integers(0, sizes[0], (BATCHES, self.batch, sizes[1] + 1))
            return [(text[:, :-1].copy(), text[:, 1:].flatten()) for text in texts]
        inputs = rng.uniform(-1, 1, (BATCHES, self.batch, sizes[0], *self.image)).astype("float32")
        if self.loss == "cross_entropy":
            return list(zip(inputs, rng.integers(0, self.layers[-1][2], (BATCHES, self.batch))))
        return list(zip(inputs, np.sin(np.pi * inputs).prod(axis=-1, keepdims=True)))


def mlp(sizes: list[int], activation: str) -> list[Layer]:
    return [layer for pair in itertools.pairwise(sizes) for layer in (("linear", *pair), (activation,))][:-1]


def stage(inputs: int, outputs: int) -> list[Layer]:
    return [("conv", inputs, outputs, 3), ("relu",), ("pool", 2)]


WORKLOADS = {
    "sine": Workload(mlp([1, 25, 1], "tanh"), 100, "mse", "SGD", {"lr": 0.1, "momentum": 0.9}),
    "surface": Workload(mlp([2, 30, 30, 1], "tanh"), 400, "mse"),
    "digits": Workload(mlp([64, 128, 128, 10], "relu"), 64),
    "fashion": Workload(mlp([784, 256, 128, 10], "relu"), 128),
    "wide": Workload(mlp([1024, 1024, 1024, 10], "relu"), 512),
    "residual": Workload([("linear", 32, 64), *[("block", 64)] * 8, ("linear", 64, 10)], 64),
    "poisson": Workload(mlp([2, 50, 50, 50, 1], "tanh"), 400, "laplacian"),
    "convnet": Workload([*stage(1, 16), *stage(16, 32), ("flatten", 1, 3), ("linear", 1568, 10)], 64, image=(28, 28)),
    "transformer": Workload(
        [("embed", 65, 32, 64), *[("decoder", 64, 4)] * 2, ("norm", 64), ("flatten", 0, 1), ("linear", 64, 65)], 16
    ),
}
