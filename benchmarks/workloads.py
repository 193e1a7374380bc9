"""The training steps, as data that every engine builds its own model from."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

Layer = tuple[Any, ...]
"""("linear", inputs, outputs), ("block", width), ("tanh",) or ("relu",). A block is tapegrad's `ResidualBlock`."""

BATCHES = 4


@dataclass(frozen=True)
class Workload:
    layers: list[Layer]
    batch: int
    loss: str = "cross_entropy"  # or "mse", or "laplacian": the MSE of the output's Laplacian
    optimizer: str = "Adam"
    settings: dict[str, float] = field(default_factory=lambda: {"lr": 1e-3})

    def weights(self) -> list[np.ndarray]:
        """The starting parameters, in PyTorch's order and layout."""
        rng = np.random.default_rng(0)

        def linear(inputs: int, outputs: int) -> list[np.ndarray]:
            return [rng.uniform(-1, 1, shape) / math.sqrt(inputs) for shape in ((outputs, inputs), outputs)]

        def block(width: int) -> list[np.ndarray]:
            return [np.ones(width), np.zeros(width), *linear(width, width), *linear(width, width)]

        makers: dict[str, Any] = {"linear": linear, "block": block}
        return [x.astype("float32") for kind, *sizes in self.layers if kind in makers for x in makers[kind](*sizes)]

    def batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Inputs and targets, which the steps take in turn."""
        rng = np.random.default_rng(1)
        inputs = rng.uniform(-1, 1, (BATCHES, self.batch, self.layers[0][1])).astype("float32")
        if self.loss == "cross_entropy":
            return list(zip(inputs, rng.integers(0, self.layers[-1][2], (BATCHES, self.batch))))
        return list(zip(inputs, np.sin(np.pi * inputs).prod(axis=-1, keepdims=True)))


def mlp(sizes: list[int], activation: str) -> list[Layer]:
    return [layer for pair in itertools.pairwise(sizes) for layer in (("linear", *pair), (activation,))][:-1]


WORKLOADS = {
    "sine": Workload(mlp([1, 25, 1], "tanh"), 100, "mse", "SGD", {"lr": 0.1, "momentum": 0.9}),
    "surface": Workload(mlp([2, 30, 30, 1], "tanh"), 400, "mse"),
    "digits": Workload(mlp([64, 128, 128, 10], "relu"), 64),
    "fashion": Workload(mlp([784, 256, 128, 10], "relu"), 128),
    "wide": Workload(mlp([1024, 1024, 1024, 10], "relu"), 512),
    "residual": Workload([("linear", 32, 64), *[("block", 64)] * 8, ("linear", 64, 10)], 64),
    "poisson": Workload(mlp([2, 50, 50, 50, 1], "tanh"), 400, "laplacian"),
}
