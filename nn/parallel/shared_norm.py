"""Batch norm in a data-parallel job, with the statistics of the whole batch."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from tapegrad.autograd.core.context import is_grad_enabled
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.logic import where
from tapegrad.nn.checks import as_features
from tapegrad.nn.layers.batch_norm import BatchNormNd, batch_norm
from tapegrad.nn.module import Module
from tapegrad.nn.parallel import ranks
from tapegrad.nn.parallel.collectives import sum_over_ranks


def _statistics(x: Tensor, label: str) -> tuple[Tensor, Tensor, Tensor]:
    """Each channel's mean and variance over all ranks, and how many values they are of."""
    axes, channels, job = (0, *range(2, x.ndim)), x.shape[1], ranks.join()
    own = concatenate([Tensor([1.0], dtype=float, device=x.device), x.mean(axes), x.var(axes)]) * (x.size // channels)
    table = sum_over_ranks(where(np.arange(job.size)[:, None] == job.rank, own, 0), label)  # a row for each rank
    counts, sums, squares = table[:, :1].detach(), table[:, 1 : 1 + channels], table[:, 1 + channels :]
    count = counts.sum()
    mean = sums.sum(0) / count
    variance = (squares + counts * (sums / counts.maximum(1) - mean).square()).sum(0) / count
    is_unsplit = ((table == table[job.rank]) | (counts == 0)).all()  # then all ranks have counted the same values
    return mean, variance, where(is_unsplit, count / job.size, count)


def _forward(layer: BatchNormNd, name: str, even_unrecorded: bool, input: Any) -> Tensor:
    x = as_features(input, layer.running_mean if layer.weight is None else layer.weight)
    is_valid = x.ndim in layer.layouts and x.shape[1] == layer.num_features < x.size
    uses_batch = layer.training or layer.running_mean is None
    if not (is_valid and uses_batch and ranks.size() > 1 and (even_unrecorded or is_grad_enabled())):
        return BatchNormNd.forward(layer, x)
    mean, variance, count = _statistics(x, f"the statistics of {name}")
    if layer.track_running_stats and (batches := layer.num_batches_tracked) is not None:
        batches.data.copy_(batches + 1)
        rate = 1 / batches if layer.momentum is None else layer.momentum
        for running, latest in ((layer.running_mean, mean), (layer.running_var, variance * count / (count - 1))):
            assert running is not None
            running.data.copy_((1 - rate) * running.detach() + rate * latest.detach())
    return batch_norm(x, mean, variance, layer.weight, layer.bias, eps=layer.eps)


def share_statistics(model: Module, even_unrecorded: bool = False) -> None:
    """Makes a model's batch norms use the statistics of all ranks.

    By default they do not under `no_grad`, since a user's evaluation loop may be running in one rank alone.
    """
    for name, layer in model.named_modules():
        if isinstance(layer, BatchNormNd) and type(layer).forward is BatchNormNd.forward and ranks.size() > 1:
            layer.forward = functools.partial(_forward, layer, name, even_unrecorded)  # type: ignore[method-assign]


@contextlib.contextmanager
def sharing_statistics(model: Module) -> Iterator[None]:
    """Shares the statistics, under `no_grad` too, for a block in which all ranks take the same steps."""
    before = {layer: vars(layer).get("forward") for layer in model.modules() if isinstance(layer, BatchNormNd)}
    share_statistics(model, even_unrecorded=True)
    try:
        yield
    finally:
        for layer, forward in before.items():
            if forward is not None:
                layer.forward = forward  # type: ignore[method-assign]
            elif "forward" in vars(layer):
                del layer.forward
