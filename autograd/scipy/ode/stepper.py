"""What a method of integration is to the loop that uses it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.elementary import sqrt

Field = Callable[[Tensor, Tensor], Tensor]
"""The right-hand side: from the time and a real vector to its slope."""


class Trial(NamedTuple):
    """One step, which may yet be rejected. `terms()` gives the coefficients of its polynomial, as `pieces` has them."""

    y: Tensor
    slope: Tensor
    errors: Sequence[Tensor]
    terms: Callable[[], list[Tensor]]
    stiffness: Callable[[], Tensor] | None = None  # the step's length times the quickest rate of decay


class Stepper:
    """A step's error grows as its length to the power `order + 1`. Its polynomial has `degree + 1` terms."""

    order: int
    degree: int
    evaluations: int  # of the right-hand side, in each step
    factorisations = 0

    def step(self, field: Field, t: Tensor, y: Tensor, slope: Tensor, h: Tensor) -> Trial:
        """From `y`, whose `slope` is known. `t` and `h` are float64, whatever the state is."""
        raise NotImplementedError

    def measure(self, errors: Sequence[Tensor]) -> Tensor:
        """One number for the errors, each of which has been divided by its tolerance."""
        return sqrt(sum_of(mean_square(x) for x in errors))


def mean_square(x: Tensor) -> Tensor:
    return (x * x).mean()


def sum_of(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def combined(weights: Iterable[float], vectors: Iterable[Tensor]) -> Tensor:
    """The weighted sum. Either sequence may be the longer."""
    return sum_of(x if weight == 1 else float(weight) * x for weight, x in zip(weights, vectors) if weight)
