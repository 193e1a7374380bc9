"""Data-parallel training: each rank takes a part of every batch, and all take the same step."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar

from tapegrad.autograd import trees
from tapegrad.autograd.core.tensor import Tensor, wrap
from tapegrad.backends.arrays.dtypes import FLOAT64
from tapegrad.backends.arrays.numpy_namespace import NUMPY
from tapegrad.backends.arrays.switch import namespace_of
from tapegrad.nn.module import Module
from tapegrad.nn.optim.clipping import AVERAGES
from tapegrad.nn.optim.lbfgs import LBFGS
from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.optim.vectors import flatten, gradients_of, unflatten
from tapegrad.nn.parallel import ranks, streams
from tapegrad.nn.parallel.collectives import sum_arrays
from tapegrad.nn.parallel.parts import part_of
from tapegrad.nn.parallel.shared_norm import share_statistics
from tapegrad.nn.training.progress import note

Batch = TypeVar("Batch")


class Average:
    """Gives each of an optimizer's gradients its mean over the ranks."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer

    def parameters(self) -> list[Tensor]:
        return [x for group in self.optimizer._groups() for x in group["params"]]

    def __call__(self, loss: Tensor | None = None) -> Any:
        """Averages the gradients in one buffer, and returns the average of `loss` if that is given."""
        parameters = self.parameters()
        grads = gradients_of(parameters)
        arrays = [*grads.values(), *([] if loss is None else [loss._live()._data])]
        if not arrays:
            return None
        vector = flatten(arrays)
        xp, label = namespace_of(vector), "".join("01"[x in grads] for x in parameters)
        parts = unflatten(sum_arrays(xp, vector / ranks.size(), label, optional=False), arrays)
        for x, part in zip(grads, parts):
            x.grad = wrap(part)
        return None if loss is None else wrap(xp.astype(parts[-1], FLOAT64))

    def before(self, step: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps a subclass's own `step`, which knows nothing of the ranks, so that it sees averaged gradients."""

        def averaged_step(closure: Callable[[], Any] | None = None, **options: Any) -> Any:
            if closure is None:
                self()
                return step(**options)

            def averaged_closure() -> Any:
                result = closure()
                loss = self(result.detach() if isinstance(result, Tensor) else None)
                return result if loss is None else loss

            return step(averaged_closure, **options)

        return averaged_step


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
    streams.share()


class Shards(Generic[Batch]):
    """This rank's part of each batch. `rank` and `size` are its number and the number of ranks.

    The parts of a batch are equal, or else all ranks get the whole. Nobody can tell here when a batch will be used, or
    with which others, and only with equal parts is a plain mean of the ranks' gradients right in every case.
    """

    def __init__(self, batches: Iterable[Batch], model: Module) -> None:
        self.batches, self._model, self._thread = batches, model, threading.current_thread()
        self.rank, self.size = ranks.join().rank, ranks.size()
        self._undivided = 0  # batches in a row

    def _shard(self, batch: Any) -> Any:
        lengths = {x.shape[0] if getattr(x, "shape", None) else None for x in trees.leaves(batch)}
        rows = lengths.pop() if len(lengths) == 1 else None
        if not rows:
            raise ValueError("data_parallel: a batch must be arrays or tensors with equally many rows, such as (x, y)")
        if rows % self.size == 0:
            self._undivided = 0
            return part_of(rows).cut(batch)
        self._undivided += 1
        if self._undivided == 2:
            message = f"{self.size} ranks cannot share {rows} rows equally, so each computes them all"
            note(f"{message}; to gain speed, make the batch size a multiple of {self.size}", "data_parallel")
        return batch

    def __iter__(self) -> Iterator[Batch]:
        if threading.current_thread() is not self._thread:  # one that reads ahead must leave the steps' stream alone
            yield from map(self._shard, self.batches)
            return
        job = ranks.join()
        sums = job.sums
        streams.share()
        for batch in self.batches:
            streams.set_separate(True)
            try:
                yield self._shard(batch)
            finally:
                streams.set_separate(False)
            streams.share()
        # With no step so far, the batches were collected, as by `list`, and their steps are still to come.
        streams.set_separate(job.sums == sums and self._model.training)

    def __len__(self) -> int:
        if not isinstance(self.batches, Sized):
            raise TypeError(f"data_parallel: a {type(self.batches).__name__} has no length")
        return len(self.batches)


def data_parallel(model: Module, optimizer: Optimizer, batches: Iterable[Batch]) -> Shards[Batch]:
    """Spreads a training loop over the processes of `mpiexec`: `loader = nn.data_parallel(model, optimizer, loader)`.

    Every rank starts from rank 0's state, and gets an equal part of each batch. `optimizer.step()` and
    gradient clipping first average the gradients, so the loss must be a mean over the rows. Only
    rank 0 prints and saves, and an error in any rank ends the job.
    """
    if not isinstance(model, Module) or not isinstance(optimizer, Optimizer) or not isinstance(batches, Iterable):
        raise TypeError("data_parallel: expected a module, its optimizer and an iterable of batches, in that order")
    synchronize(model, optimizer)
    ranks.join().has_users_loop = True
    share_statistics(model)
    streams.give_own_numbers(model)
    if optimizer._average is None:
        average = optimizer._average = Average(optimizer)
        AVERAGES.add(average)
        if type(optimizer).step not in (Optimizer.step, LBFGS.step):
            optimizer.step = average.before(optimizer.step)  # type: ignore[method-assign]
    return Shards(batches, model)
