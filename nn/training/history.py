"""What `fit` records."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from tapegrad.autograd.hints import MaybeNone

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class History(dict[str, list[float]]):
    """A list for each measure, with one value for each finished epoch.

    The keys are "loss", each metric, "penalty" if there is one, "grad_norm" and "lr"; with validation
    data, also "val_loss" and "val_" before each metric. Training values are gathered as the weights change.

    `stopped` says what ended the run: "epochs", "max_time", "patience", "min_grad_norm", "tolerance",
    "callback", "interrupt" or "non-finite". `best_epoch` counts from 1.
    """

    stopped: str | None = None
    best_epoch: int | MaybeNone = None

    @property
    def epochs(self) -> int:
        """How many whole epochs are done."""
        return len(self.get("loss", ()))

    def summary(self) -> str:
        """The latest losses and metrics, in a short line. A metric's validation value stands for both."""
        hidden = {"grad_norm", "lr", "penalty", *(name for name in self if f"val_{name}" in self)} - {"loss"}
        return ", ".join(f"{name} {values[-1]:.3g}" for name, values in self.items() if values and name not in hidden)

    def __repr__(self) -> str:
        parts = [f"{self.epochs} epochs", self.stopped and f"stopped by {self.stopped}", self.summary()]
        return f"History({', '.join(filter(None, parts))})"

    def plot(self) -> Figure:
        """Draws the loss, each metric and the gradient norm against the epoch. Returns the Matplotlib figure."""
        try:
            from matplotlib import pyplot, ticker
        except ImportError:
            raise ImportError('History.plot needs Matplotlib; pip install "tapegrad[plot]"') from None

        names = [name for name in self if not name.startswith("val_") and name != "lr"]
        names += ["lr"] * (len(set(self["lr"])) > 1)
        rows = -(-len(names) // 4)
        columns = -(-len(names) // rows)
        figure, epochs = pyplot.figure(figsize=(3.6 * columns, 3 * rows), layout="constrained"), range(self.epochs + 1)
        for i, name in enumerate(names):
            axes = figure.add_subplot(rows, columns, i + 1)
            curves = {"training": self[name]} | ({"validation": self[key]} if (key := f"val_{name}") in self else {})
            for label, values in curves.items():
                axes.plot(epochs[1:], values, label=label, marker="." if self.epochs < 30 else None)
            values = [value for curve in curves.values() for value in curve]
            if values and 0 < 30 * min(values) < max(values):
                axes.set_yscale("log")
            if len(curves) > 1:
                if self.best_epoch:
                    axes.axvline(self.best_epoch, color="gray", linestyle=":", label="best epoch")
                axes.legend()
            axes.set(title={"grad_norm": "gradient norm", "lr": "learning rate"}.get(name, name), xlabel="epoch")
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, integer=True))
            axes.grid(alpha=0.3)
        if "inline" in pyplot.get_backend():  # once a notebook shows it as a cell's result, pyplot need not
            vars(figure)["_repr_html_"] = functools.partial(pyplot.close, figure)
        return figure
