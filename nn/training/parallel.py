"""Data-parallel training: each rank takes a part of every batch, and all take the same step."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sized
from typing import Any

import numpy as np

from tapegrad.autograd import trees
from tapegrad.autograd.creation import full_like
from tapegrad.autograd.random import get_rng_state, set_rng_state
from tapegrad.autograd.tensor import Tensor, wrap
from tapegrad.backends.compiler.symbolic import Symbol
from tapegrad.backends.dtypes import FLOAT64, Array
from tapegrad.backends.namespace import NUMPY
from tapegrad.backends.switch import namespace_of
from tapegrad.nn import ranks
from tapegrad.nn.class_losses import cross_entropy, nll_loss
from tapegrad.nn.loss_modules import CrossEntropyLoss, NLLLoss
from tapegrad.nn.module import Module
from tapegrad.nn.optimizer import Optimizer
from tapegrad.nn.training.metrics import Metric
from tapegrad.nn.utils import AVERAGES, flatten, gradients_of, unflatten


class Average:
    """Shards batches, and averages their gradients, with each rank's weighted by its part of the latest batch."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer, self.size = optimizer, ranks.join().size
        self.share = wrap(np.float64(1 / self.size))
        self.rows = wrap(np.float64(1))  # the share, times the rows of the whole batch

    def parameters(self) -> list[Tensor]:
        return [x for group in self.optimizer._groups() for x in group["params"]]

    def shard(self, batch: Any) -> Any:
        """This rank's rows of an array, or of each array in a tuple, list or dict."""
        lengths = {x.shape[0] if getattr(x, "shape", None) else None for x in trees.leaves(batch)}
        count = lengths.pop() if len(lengths) == 1 else None
        if not count:
            raise ValueError("data_parallel: a batch must be arrays or tensors with equally many rows, such as (x, y)")
        if count < 2 * self.size:  # no rank is left with no rows, or with one, which batch norm refuses
            rows, own = slice(None), count / self.size
        else:
            start, stop = (count * (ranks.join().rank + i) // self.size for i in (0, 1))
            rows, own = slice(start, stop), stop - start
        self.share._data, self.rows._data = np.float64(own / count), np.float64(own)
        return trees.map_leaves(lambda x: x[rows], batch)

    def __call__(self, loss: Tensor | None = None) -> Any:
        """Averages the gradients in one buffer, and returns the average of `loss` if that is given."""
        parameters = self.parameters()
        grads = gradients_of(parameters)
        arrays = [*grads.values(), *([] if loss is None else [loss._live()._data])]
        if not arrays:
            return None
        vector = flatten(arrays)
        xp, label = namespace_of(vector), "".join("01"[x in grads] for x in parameters)
        parts = unflatten(_sum_over_ranks(vector * self._share_like(vector), label), arrays)
        for x, part in zip(grads, parts):
            x.grad = wrap(part)
        return None if loss is None else wrap(xp.astype(parts[-1], FLOAT64))

    def _share_like(self, x: Array) -> Array:
        xp = namespace_of(x)
        return xp.astype(xp.asarray(self.share._live()._data), x.dtype)

    def reweighted(self, loss: Metric) -> Metric:
        """A loss over labels divides by their weights, not by the rows. This scales it so that the shares suit it."""
        if type(loss) not in (CrossEntropyLoss, NLLLoss) and loss not in (cross_entropy, nll_loss):
            return loss
        options = {name: getattr(loss, name) for name in ("weight", "ignore_index") if hasattr(loss, name)}

        def scaled(prediction: Tensor, target: Tensor) -> Tensor:
            value = loss(prediction, target)
            if target.dtype.kind == "f":
                return value
            divisor = nll_loss(full_like(prediction, -1), target, reduction="sum", **options)
            own = flatten([divisor._live()._data])
            total = _sum_over_ranks(own, "divisors")
            factor = own / (namespace_of(total).where(total == 0, 1, total) * self._share_like(own))
            return value * wrap(factor)[0]

        return scaled


def _sum_over_ranks(vector: Array, label: str) -> Array:
    xp, add_up = namespace_of(vector), functools.partial(ranks.join().sum, label=label)
    if type(vector) is Symbol:
        return xp.host_call(add_up, [vector], vector.shape, vector.dtype)
    return xp.asarray(add_up(NUMPY.asarray(vector)))


def broadcast_values(tensors: list[Tensor]) -> None:
    """Gives these tensors the values that they have in rank 0."""
    job = ranks.join()
    layout = [(x.shape, x.dtype) for x in tensors]
    if job.broadcast(layout) != layout:
        raise ValueError(
            f"data_parallel: the model of rank {job.rank} differs from rank 0's; build the same one in all"
        )
    for x in tensors:
        x._data = namespace_of(x._data).asarray(job.broadcast(NUMPY.asarray(x._data)))


def synchronize(model: Module, optimizer: Optimizer) -> None:
    """Starts every rank from rank 0's weights, optimizer state and random stream."""
    broadcast_values(list(dict.fromkeys([*model.parameters(), *model.buffers(), *optimizer._parameters()])))
    optimizer.load_state_dict(ranks.join().broadcast(optimizer.state_dict()))
    set_rng_state(ranks.join().broadcast(get_rng_state()))


class Shards:
    """This rank's part of each batch. `rank` and `size` are its number and the number of ranks."""

    def __init__(self, batches: Iterable[Any], average: Average) -> None:
        self.batches, self._average = batches, average
        self.rank, self.size = ranks.join().rank, average.size

    def __iter__(self) -> Iterator[Any]:
        return map(self._average.shard, self.batches)

    def __len__(self) -> int:
        if not isinstance(self.batches, Sized):
            raise TypeError(f"data_parallel: a {type(self.batches).__name__} has no length")
        return len(self.batches)


def data_parallel(model: Module, optimizer: Optimizer, batches: Iterable[Any]) -> Shards:
    """Spreads a training loop over the processes of `mpiexec`: `loader = nn.data_parallel(model, optimizer, loader)`.

    Every rank starts from rank 0's state, and gets its part of each batch. `optimizer.step()` and
    gradient clipping first average the gradients, so the loss must be a mean over the rows. Only
    rank 0 prints and saves, and an error in any rank ends the job.
    """
    if not isinstance(model, Module) or not isinstance(optimizer, Optimizer) or not isinstance(batches, Iterable):
        raise TypeError("data_parallel: expected a module, its optimizer and an iterable of batches, in that order")
    synchronize(model, optimizer)
    if not isinstance(average := optimizer._average, Average):
        average = optimizer._average = Average(optimizer)
        AVERAGES.add(average)
    return Shards(batches, average)
