"""The part of a batch that one rank computes in a data-parallel job."""

from __future__ import annotations

from typing import Any, NamedTuple

from tapegrad.autograd import trees
from tapegrad.autograd.core.tensor import Tensor
from tapegrad.autograd.ops.creation import zeros
from tapegrad.autograd.ops.joining import concatenate
from tapegrad.autograd.ops.shapes import moveaxis
from tapegrad.nn.parallel import ranks
from tapegrad.nn.parallel.collectives import sum_over_ranks
from tapegrad.nn.parameter import Parameter


class Part(NamedTuple):
    """The rows from `start` up to `stop`, of `rows` in all."""

    start: int
    stop: int
    rows: int

    @property
    def is_split(self) -> bool:
        return self.stop - self.start < self.rows

    @property
    def share(self) -> float:
        """The weight of this part in a mean over the whole batch."""
        return (self.stop - self.start) / self.rows if self.is_split else 1 / ranks.size()

    def cut(self, batch: Any) -> Any:
        """This part's rows of an array, or of each array in a tuple, list or dict."""
        return trees.map_leaves(lambda x: x[self.start : self.stop], batch)

    def joined(self, prediction: Any) -> Any:
        """The prediction for the whole batch, from each rank's for its part. Gradients go back to the parts."""
        own = self.stop - self.start
        if isinstance(prediction, Tensor) and prediction.ndim and own not in prediction.shape[1:]:
            if len(prediction) % own == 0:  # a sequence model may flatten its rows and positions into one axis
                return self._along(prediction, 0)
        elif any(own in getattr(x, "shape", ()) for x in trees.leaves(prediction)):
            return trees.map_leaves(self._joined_leaf, prediction)
        raise ValueError(
            f"fit: to compute a loss or metric of your own in parallel, it needs a prediction for each of the {own} "
            "rows that the model got, but none has an axis of that length; return tensors with the rows on axis 0"
        )

    def _joined_leaf(self, x: Any) -> Any:
        own = self.stop - self.start
        has_rows = isinstance(x, Tensor) and not isinstance(x, Parameter) and own in x.shape
        return self._along(x, x.shape.index(own)) if has_rows else x

    def _along(self, x: Tensor, axis: int) -> Tensor:
        own = moveaxis(x.astype("int64") if x.dtype.kind == "b" else x, axis, 0)
        each = len(own) // (self.stop - self.start)
        before, after = (
            zeros((rows * each, *own.shape[1:]), dtype=own.dtype, device=own.device)
            for rows in (self.start, self.rows - self.stop)
        )
        whole = sum_over_ranks(concatenate([before, own, after]), f"the predictions, along axis {axis}")
        return moveaxis(whole, 0, axis).astype(x.dtype)


def part_of(rows: int) -> Part:
    """This rank's part. If any rank would get under two rows, which batch norm refuses, all take the whole batch."""
    job = ranks.join()
    if rows < 2 * job.size:
        return Part(0, rows, rows)
    return Part(rows * job.rank // job.size, rows * (job.rank + 1) // job.size, rows)
