"""The metrics that `fit` knows by name."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tapegrad.autograd.tensor import Tensor

Metric = Callable[[Tensor, Tensor], Any]


def accuracy(logits: Tensor, target: Tensor, ignore_index: int = -100) -> Tensor:
    """The fraction that is classified rightly.

    Logits of shape (N, C, ...) go with labels (N, ...), or with probabilities (N, C, ...). Negative
    labels and `ignore_index` are padding. One logit for each example, (N,) or (N, 1), goes with 0 or 1.
    """
    if logits.ndim == 1 or logits.shape[1] == 1:
        return ((logits > 0) == (target.reshape(logits.shape) > 0.5)).mean()
    if target.shape == logits.shape:
        target = target.argmax(axis=1)
    if target.shape != (logits.shape[0], *logits.shape[2:]):
        raise ValueError(
            f"accuracy: logits of shape {logits.shape} do not go with labels of shape {target.shape}; "
            "put the classes on axis 1, or pass a function of your own as the metric"
        )
    counts = (target >= 0) & (target != ignore_index)
    return ((logits.argmax(axis=1) == target) & counts).sum() / counts.sum().clip(1, None)


def mae(prediction: Tensor, target: Tensor) -> Tensor:
    """The mean absolute error."""
    return abs(prediction - target.reshape(prediction.shape)).mean()


def named_metrics(metrics: Any, loss: Metric) -> dict[str, Metric]:
    """From a name, a function, a list of those, or a dict of them. Accuracy ignores the label that the loss does."""
    ignore_index = getattr(loss, "ignore_index", -100)
    known: dict[str, Metric] = {"accuracy": lambda logits, target: accuracy(logits, target, ignore_index), "mae": mae}
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        pairs = [(x if isinstance(x, str) else getattr(x, "__name__", type(x).__name__), x) for x in listed]
    named: dict[str, Metric] = {}
    for name, metric in pairs:
        if name in named or name in ("loss", "penalty", "grad_norm", "lr") or name.startswith("val_"):
            raise ValueError(f"fit: the name {name!r} is taken; name the metrics with a dict, as in {{'error': f}}")
        function = known.get(metric) if isinstance(metric, str) else metric
        if not callable(function):
            raise ValueError(f"fit: unknown metric {metric!r}; use {', '.join(map(repr, known))} or f(prediction, y)")
        named[name] = function
    return named
