"""Programs of tiny ops, where the tape is the whole cost. They use only what micrograd offers.

Each takes an engine's way to make a leaf that needs gradients, and returns a function that runs
forward and backward once and returns a gradient, by which the engines are compared.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from engines import Engine
from worker import Task

Leaf = Callable[[Any], Any]

_TERMS = 100
_SIZES = (2, 16, 16, 1)
_POINTS = ((0.5, -1.0, 1.0), (-0.3, 0.8, -1.0), (0.9, 0.1, 1.0), (-0.7, -0.6, -1.0))


def _expression(a: Any, b: Any) -> Any:
    y = a
    for _ in range(_TERMS):
        z = y * a + b
        y = (z * z + 1.0) ** -0.5 + z.relu() * 0.5 - y / b
    return y


def scalar_expression(leaf: Leaf) -> Callable[[], Any]:
    def run() -> Any:
        a = leaf(0.7)
        _expression(a, leaf(1.9)).backward()
        return a.grad

    return run


def array_expression(leaf: Leaf) -> Callable[[], Any]:
    values = np.linspace(0.5, 0.9, 16, dtype="float32")

    def run() -> Any:
        a = leaf(values)
        _expression(a, leaf(values + 1)).sum().backward()
        return a.grad[0]

    return run


def scalar_mlp(leaf: Leaf) -> Callable[[], Any]:
    rng = np.random.default_rng(0)
    values = [rng.uniform(-1, 1, (outputs, inputs + 1)).tolist() for inputs, outputs in itertools.pairwise(_SIZES)]
    layers = [[[leaf(x) for x in neuron] for neuron in layer] for layer in values]
    parameters = [x for layer in layers for neuron in layer for x in neuron]
    cleared = parameters[0].grad  # 0 in micrograd, None in the others

    def run() -> Any:
        for parameter in parameters:
            parameter.grad = cleared
        loss: Any = 0.0
        for *features, target in _POINTS:
            xs: list[Any] = features
            for layer in layers:
                xs = [sum((w * x for w, x in zip(neuron, xs)), neuron[-1]) for neuron in layer]
                xs = xs if layer is layers[-1] else [x.relu() for x in xs]
            loss = loss + (xs[0] - target) ** 2
        loss.backward()
        return parameters[0].grad

    return run


class Program(NamedTuple):
    title: str
    make: Callable[[Leaf], Callable[[], Any]]
    ops: int  # as written: an engine may split one into several
    needs_arrays: bool = False

    def build(self, engine: Engine, settings: dict[str, Any]) -> Task:
        return Task(self.make(engine.load().leaf_maker(**settings)), checked=2)


_MLP_OPS = len(_POINTS) * (2 * sum(i * o for i, o in itertools.pairwise(_SIZES)) + sum(_SIZES[1:-1]) + 3)

PROGRAMS = {
    "scalar": Program("scalar op, in a long expression", scalar_expression, 10 * _TERMS),
    "scalar-mlp": Program("scalar op, in a 2-16-16-1 MLP", scalar_mlp, _MLP_OPS),
    "small-array": Program("op on 16 elements", array_expression, 10 * _TERMS + 1, needs_arrays=True),
}
