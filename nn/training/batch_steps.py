"""The work that `fit` does for one batch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.autograd.recording.grad_modes import no_grad
from tapegrad.backends.arrays.dtypes import FLOAT64, Array
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.nn.module import Module
from tapegrad.nn.optim.clipping import check_finite, limit_norm
from tapegrad.nn.optim.lbfgs import LBFGS
from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.optim.vectors import gradients_of, total_norm
from tapegrad.nn.parallel import ranks
from tapegrad.nn.parallel.collectives import relative_to_ranks
from tapegrad.nn.parallel.data_parallel import Average
from tapegrad.nn.parallel.parts import part_of
from tapegrad.nn.parallel.streams import own_numbers
from tapegrad.nn.training.compiling import Compiling, undoing
from tapegrad.nn.training.metrics import Measure, Metric, as_float64, is_library_loss, one_number, score
from tapegrad.nn.training.totals import Totals

NOT_FINITE = "not finite: "
"""Starts the message of a step's own checks, which tells them from a bad label's."""

Fetch = Callable[[Any], Sequence[Tensor]]


class Measured(NamedTuple):
    objective: Tensor  # in parallel, scaled so that the mean of the ranks' gradients is the whole batch's
    sums: list[Any]  # for `Totals`, starting with the rows
    share: float = 1  # of those sums, that this rank stands for
    scale: float = 1  # for what is added to the objective


def _measuring(
    model: Module, loss: Metric, metrics: Sequence[Measure], is_parallel: bool
) -> Callable[[Sequence[Tensor]], Measured]:
    """The function that scores a batch."""
    adds_up = is_library_loss(loss) and all(each.adds_up for each in metrics)

    def compare(prediction: Any, target: Tensor) -> tuple[Tensor, Any, list[Any]]:
        result = score("the loss", loss, prediction, target)
        with no_grad():
            sums = [len(target), *result.sums()]
            for each in metrics:
                sums += each.sums(prediction, target, result.terms)
        return result.value, result.weight, sums

    def alone(batch: Sequence[Tensor]) -> Measured:
        value, _, sums = compare(model(*batch[:-1]), batch[-1])
        return Measured(value, sums)

    def with_others(batch: Sequence[Tensor]) -> Measured:
        part = part_of(len(batch[0]))
        *inputs, target = [x.detach() for x in part.cut(list(batch))]
        prediction, scale = model(*inputs), part.share * ranks.size()
        if not (part.is_split and adds_up):  # a function of the user's may be anything, so it gets the whole batch
            value, _, sums = compare(part.joined(prediction) if part.is_split else prediction, batch[-1])
            return Measured(value * scale, sums, part.share, scale)
        value, weight, sums = compare(prediction, target)
        if isinstance(weight, Tensor):
            divisor = weight._live()._data
            return Measured(value * wrap(relative_to_ranks(namespace_of(divisor), divisor)), sums, 1, scale)
        return Measured(value * (ranks.size() if weight is None else scale), sums, 1, scale)

    return with_others if is_parallel else alone


class Steps:
    """Makes the functions that train on a batch and validate on one. `state` is the model's tensors."""

    def __init__(
        self,
        model: Module,
        state: list[Tensor],
        loss: Metric,
        metrics: Sequence[Measure],
        average: Average | None,
        compiling: Compiling,
    ) -> None:
        self._state, self._average, self._compiled = state, average, compiling.step
        self._model, self._measure = model, _measuring(model, loss, metrics, average is not None)
        self._drawing: Callable[[], Any] = contextlib.nullcontext if average is None else own_numbers

    def validation(self, fetch: Fetch, totals: Totals) -> Callable[[Any], None]:
        measure, drawing = self._measure, self._drawing

        def validate(key: Any) -> None:
            with no_grad(), drawing():
                measured = measure(fetch(key))
                totals.add(measured.sums, measured.share)

        return self._compiled("validation", validate)

    def training(
        self,
        fetch: Fetch,
        totals: Totals,
        optimizer: Optimizer,
        penalty: Callable[[Module], Any] | None,
        max_norm: float | None,
    ) -> Callable[[Any], None]:
        model, measure, average, searches = self._model, self._measure, self._average, isinstance(optimizer, LBFGS)
        drawing = self._drawing

        def differentiate(key: Any) -> tuple[Tensor, Measured, dict[Tensor, Array]]:
            optimizer.zero_grad()
            with drawing():
                measured = measure(fetch(key))
                objective = measured.objective
                if penalty is not None:
                    extra = one_number("the penalty", penalty(model))
                    objective = objective + extra * measured.scale
                    measured.sums.append(as_float64(extra) * measured.sums[0])
                objective.backward()
            if average is not None:
                objective = average(objective)
            grads = gradients_of(x for group in optimizer._groups() for x in group["params"])
            if not grads:
                raise ValueError("fit: none of the optimizer's parameters got a gradient; give it model.parameters()")
            return objective, measured, grads

        def train(key: Any) -> None:
            objective, measured, grads = differentiate(key)
            norm = total_norm(grads.values(), dtype=None if max_norm is None else FLOAT64)
            loss = as_float64(objective)
            check_finite(loss, NOT_FINITE + "the loss is {}")
            # Compiled checks run in any order, so this one passes where the loss is to blame.
            check_finite(namespace_of(norm).where(loss - loss == 0, norm, 0.0), NOT_FINITE + "the gradient norm is {}")
            if max_norm is not None:
                limit_norm(grads, norm, max_norm)
            if not searches:
                optimizer.step()
            totals.add([*measured.sums, norm * measured.sums[0]], measured.share)

        if not searches:
            return self._compiled("training", train)
        record, closure = self._compiled("training", train), self._compiled("search", lambda key: differentiate(key)[0])

        def search(key: Any) -> None:
            record(key)
            optimizer.step(lambda: closure(key))
            weights = total_norm([x._data for x in optimizer._parameters()], dtype=FLOAT64)
            check_finite(weights, NOT_FINITE + "the weights became {}")

        return undoing(search, self._state)
