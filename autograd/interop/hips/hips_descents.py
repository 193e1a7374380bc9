"""HIPS autograd's optimizers. They are functions, which move nested containers of arrays along `grad(x, step)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tapegrad.autograd.interop.hips.hips_operators import Function
from tapegrad.autograd.transforms.raveling import ravel_pytree

Tree = TypeVar("Tree")


def flatten_func(func: Function, example: Tree) -> tuple[Function, Callable[[np.ndarray], Tree], np.ndarray]:
    """`func` from a vector to a vector, the function that unflattens its first argument, and `example` flattened."""
    vector, unravel = ravel_pytree(example)

    def flat(x: np.ndarray, *args: Any) -> np.ndarray:
        return ravel_pytree(func(unravel(x), *args))[0]

    return flat, unravel, vector


def _descend(
    grad: Function, start: Tree, callback: Function | None, steps: int, move: Callable[[np.ndarray, int], np.ndarray]
) -> Tree:
    x, unravel = ravel_pytree(start)
    for step in range(steps):
        parameters = unravel(x)
        gradient = grad(parameters, step)
        if callback:
            callback(parameters, step, gradient)
        x = x - move(ravel_pytree(gradient)[0], step)
    return unravel(x)


class _Average:
    """A running average, which keeps the share `decay` of its past at each step."""

    def __init__(self, decay: float, start: float = 0.0) -> None:
        self._decay, self._value = decay, np.asarray(start)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        self._value = self._decay * self._value + (1 - self._decay) * x
        return self._value


def sgd(
    grad: Function,
    x0: Tree,
    callback: Function | None = None,
    num_iters: int = 200,
    step_size: float = 0.1,
    mass: float = 0.9,
) -> Tree:
    """Gradient descent with momentum. Before each step it calls `callback(x, step, gradient)`."""
    velocity = _Average(mass)
    return _descend(grad, x0, callback, num_iters, lambda g, step: step_size * velocity(g))


def rmsprop(
    grad: Function,
    x0: Tree,
    callback: Function | None = None,
    num_iters: int = 100,
    step_size: float = 0.1,
    gamma: float = 0.9,
    eps: float = 1e-8,
) -> Tree:
    """Like `sgd`, with each gradient divided by its recent size."""
    square = _Average(gamma, 1.0)
    return _descend(grad, x0, callback, num_iters, lambda g, step: step_size * g / (np.sqrt(square(g * g)) + eps))


def adam(
    grad: Function,
    x0: Tree,
    callback: Function | None = None,
    num_iters: int = 100,
    step_size: float = 0.001,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
) -> Tree:
    """Like `sgd`, with Adam's steps."""
    mean, square = _Average(b1), _Average(b2)

    def move(g: np.ndarray, step: int) -> np.ndarray:
        size = np.sqrt(square(g * g) / (1 - b2 ** (step + 1)))
        return step_size / (1 - b1 ** (step + 1)) * mean(g) / (size + eps)

    return _descend(grad, x0, callback, num_iters, move)
