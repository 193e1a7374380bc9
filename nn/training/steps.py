"""The work that `fit` does for one batch. Its measures add up in a tensor, so that Python need not look at each."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tapegrad.autograd.jit.function import jit
from tapegrad.autograd.modes import no_grad
from tapegrad.autograd.operands import as_tensor
from tapegrad.autograd.tensor import Tensor
from tapegrad.backends.compiler.symbolic import TraceError
from tapegrad.backends.dtypes import FLOAT64, Array
from tapegrad.backends.switch import namespace_of
from tapegrad.nn import ranks
from tapegrad.nn.lbfgs import LBFGS
from tapegrad.nn.module import Module
from tapegrad.nn.optimizer import Optimizer
from tapegrad.nn.training.metrics import Metric
from tapegrad.nn.training.parallel import Average
from tapegrad.nn.training.progress import note
from tapegrad.nn.utils import check_finite, flatten, gradients_of, limit_norm, total_norm

NOT_FINITE = "not finite: "
"""Starts the message of a step's own checks, which tells them from a bad label's."""

_MOST_PROGRAMS = 8
Fetch = Callable[[Any], Sequence[Tensor]]


def _scalar(name: str, value: Any) -> Tensor:
    if value is None or (tensor := as_tensor(value)).size != 1:
        found = "None" if value is None else f"shape {tensor.shape}"
        raise ValueError(f"fit: {name} must be one number for a batch, but got {found}; return its mean")
    return tensor


def _float64(x: Tensor) -> Array:
    data = x._live()._data
    xp = namespace_of(data)
    return xp.astype(xp.reshape(data, ()), FLOAT64)


class Totals:
    """The sums of some measures over an epoch's rows, and the number of rows."""

    def __init__(self, count: int, device: str, average: Average | None) -> None:
        self.sums, self.average = Tensor(np.zeros(count + 1), device=device), average

    def add(self, values: list[Array], rows: int) -> None:
        sums = self.sums._live()
        xp = namespace_of(sums._data)
        weight = rows if self.average is None else xp.asarray(self.average.rows._live()._data)
        sums._data = sums._data + flatten([xp.full((), 1, FLOAT64), *values]) * weight

    def take_means(self) -> list[float]:
        """The means over all ranks, or nothing if there were no rows. The sums start again from 0."""
        rows, *sums = (self.sums._data if self.average is None else ranks.join().sum(self.sums.numpy())).tolist()
        self.sums._data.fill(0)  # nothing else holds this array
        return [x / rows for x in sums] if rows else []


def _undoing(function: Callable[[Any], Any], tensors: list[Tensor]) -> Callable[[Any], Any]:
    """Gives an eager function what a compiled one has: if it raises, the tensors are as they were."""

    def call(key: Any) -> Any:
        before = [x._data for x in tensors]
        try:
            with np.errstate(over="ignore", invalid="ignore", divide="ignore"):  # the step's checks report these
                return function(key)
        except BaseException:
            for x, data in zip(tensors, before):
                x._data = data
            raise

    return call


class Steps:
    """Makes the functions that train on a batch and validate on one. `state` is the model's tensors."""

    def __init__(
        self,
        model: Module,
        state: list[Tensor],
        loss: Metric,
        metrics: dict[str, Metric],
        average: Average | None,
        use_jit: bool,
    ) -> None:
        self._state, self._average, self._use_jit, self._has_explained = state, average, use_jit, False

        # `jit` guards what a closure holds, so these functions leave `self` and its bookkeeping out.
        def measure(batch: Sequence[Tensor]) -> tuple[Tensor, list[Array]]:
            *inputs, target = batch
            prediction = model(*inputs)
            value = _scalar("the loss", loss(prediction, target))
            with no_grad():
                scores = [_scalar(f"the metric {name}", each(prediction, target)) for name, each in metrics.items()]
            return value, [_float64(x) for x in (value, *scores)]

        self._model, self._measure = model, measure

    def _compiled(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """The function under `jit` for as long as that works and pays, and eager from then on."""
        eager, compiled = _undoing(function, self._state), jit(function)
        programs = vars(compiled)["programs"]
        reason = ""

        def call(key: Any) -> Any:
            nonlocal reason
            if not reason:
                try:
                    if len(programs) <= _MOST_PROGRAMS:
                        return compiled(key)
                    reason = "the batches' shapes, or values that the model reads, keep changing"
                except TraceError as error:
                    reason = " ".join(str(error).removeprefix("jit: ").split())
                if not self._has_explained:
                    note(f"running without jit, because {reason}")
                self._has_explained = True
            return eager(key)

        return call if self._use_jit else eager

    def validation(self, fetch: Fetch, totals: Totals) -> Callable[[Any], None]:
        measure = self._measure

        def validate(key: Any) -> None:
            with no_grad():
                batch = fetch(key)
                totals.add(measure(batch)[1], len(batch[0]))

        return self._compiled(validate)

    def training(
        self,
        fetch: Fetch,
        totals: Totals,
        optimizer: Optimizer,
        penalty: Callable[[Module], Any] | None,
        max_norm: float | None,
    ) -> Callable[[Any], None]:
        model, measure, average, searches = self._model, self._measure, self._average, isinstance(optimizer, LBFGS)

        def differentiate(batch: Sequence[Tensor]) -> tuple[Tensor, list[Array], dict[Tensor, Array]]:
            optimizer.zero_grad()
            objective, values = measure(batch)
            if penalty is not None:
                extra = _scalar("the penalty", penalty(model))
                objective, values = objective + extra, [*values, _float64(extra)]
            objective.backward()
            if average is not None:
                objective = average(objective)
            grads = gradients_of(x for group in optimizer._groups() for x in group["params"])
            if not grads:
                raise ValueError("fit: none of the optimizer's parameters got a gradient; give it model.parameters()")
            return objective, values, grads

        def train(key: Any) -> None:
            batch = fetch(key)
            objective, values, grads = differentiate(batch)
            norm = total_norm(grads.values(), dtype=None if max_norm is None else FLOAT64)
            loss = _float64(objective)
            check_finite(loss, NOT_FINITE + "the loss is {}")
            # Compiled checks run in any order, so this one passes where the loss is to blame.
            check_finite(namespace_of(norm).where(loss - loss == 0, norm, 0.0), NOT_FINITE + "the gradient norm is {}")
            if max_norm is not None:
                limit_norm(grads, norm, max_norm)
            if not searches:
                optimizer.step()
            totals.add([*values, norm], len(batch[0]))

        if not searches:
            return self._compiled(train)
        record, closure = self._compiled(train), self._compiled(lambda key: differentiate(fetch(key))[0])

        def search(key: Any) -> None:
            record(key)
            optimizer.step(lambda: closure(key))
            weights = total_norm([x._data for x in optimizer._parameters()], dtype=FLOAT64)
            check_finite(weights, NOT_FINITE + "the weights became {}")

        return _undoing(search, self._state)
