"""The epochs of `fit`. A step may take only microseconds, so the loop does next to nothing between two."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.namespace import OutOfRangeError
from tapegrad.nn import files, ranks
from tapegrad.nn.lr_scheduler import LRScheduler, ReduceLROnPlateau
from tapegrad.nn.optimizer import Optimizer
from tapegrad.nn.training.history import History
from tapegrad.nn.training.parallel import broadcast_values
from tapegrad.nn.training.progress import Progress, note
from tapegrad.nn.training.state import State
from tapegrad.nn.training.steps import NOT_FINITE, Totals
from tapegrad.nn.training.stopping import Alarm, Limits


class NonFiniteError(FloatingPointError):
    """The loss or the gradient became NaN or infinite. `history` has the epochs before that."""

    history: History


class Phase(NamedTuple):
    """Training or validation. `epoch` gives the argument for each call of `step`."""

    epoch: Callable[[], Iterable[Any]]
    length: int | None
    step: Callable[[Any], None]
    totals: Totals


@dataclass
class Loop:
    state: State
    optimizer: Optimizer
    training: Phase
    validation: Phase | None
    limits: Limits
    alarm: Alarm
    schedule: LRScheduler | None
    schedule_each_step: bool
    callbacks: Sequence[Callable[[History], Any]]
    checkpoint: files.Path | None
    checkpoint_every: int
    is_parallel: bool

    def run(self, show_progress: bool | None) -> None:
        state, history = self.state, self.state.history
        progress = Progress(show_progress, history, self.limits.epochs)
        try:
            # Under MPI, Ctrl-C ends the whole job, as any error does.
            with contextlib.nullcontext() if self.is_parallel else self.alarm.catching_interrupts():
                state.model.train()
                history.stopped = self._epochs(progress)
        except KeyboardInterrupt:
            if self.alarm.is_interrupted or self.is_parallel:
                raise
            history.stopped = "interrupt"
        finally:
            progress.close()
            if self.limits.patience is not None and state.best is not None:
                state.set_weights(state.best)
            state.model.eval()
        if history.stopped == "interrupt":
            note(f"interrupted after {history.epochs} whole epochs; the model can be used")

    def _epochs(self, progress: Progress) -> str:
        """Runs them, and returns the reason that they ended."""
        state, history, limits = self.state, self.state.history, self.limits
        columns, losses = list(history.values()), history["loss" if self.validation is None else "val_loss"]
        least = losses[history.best_epoch - 1] if history.best_epoch else math.inf
        stopped = limits.reached(history, losses)
        while not stopped:
            rate = float(self.optimizer.param_groups[0]["lr"])
            stopped, is_whole = self._train(progress)
            if stopped and not is_whole:
                break
            row = self._means(self.training)
            row.append(rate)
            if self.is_parallel:
                broadcast_values(list(state.model.buffers()))
            if self.validation is not None:
                row += self._validate(self.validation)
            for column, value in zip(columns, row):
                column.append(value)

            if losses[-1] < least:
                least, history.best_epoch = losses[-1], len(losses)
                if limits.patience is not None:
                    state.best = state.weights()
            if isinstance(self.schedule, ReduceLROnPlateau):
                self.schedule.step(losses[-1])
            elif self.schedule is not None and not self.schedule_each_step:
                self.schedule.step()
            if self.callbacks:
                answers = [callback(history) for callback in self.callbacks]
                stopped = stopped or ("callback" if any(map(_is_true, answers)) else None)
                state.model.train()
            if self.is_parallel:
                stopped = _agree(stopped or self.alarm.ring())
            stopped = limits.reached(history, losses) or stopped
            if self.checkpoint is not None and (stopped or not len(losses) % self.checkpoint_every):
                state.save(self.checkpoint)
        if self.is_parallel:
            _agree(None)  # waits until rank 0 has saved
        return stopped

    def _train(self, progress: Progress) -> tuple[str | None, bool]:
        """One pass over the data. Returns the reason to stop, if there is one, and whether the pass was whole."""
        epoch, length, step, _ = self.training
        alarm, schedule, count = self.alarm, self.schedule if self.schedule_each_step else None, 0
        try:
            for count, key in enumerate(epoch(), 1):
                step(key)
                if schedule is not None:
                    schedule.step()
                if perf_counter() >= alarm.due:
                    progress.show(count / length if length else 0)
                    if (stopped := alarm.ring()) and not self.is_parallel:  # ranks must stop together
                        return stopped, count == length
        except OutOfRangeError as error:
            if not str(error).startswith(NOT_FINITE):
                raise
            raise self._non_finite(str(error).removeprefix(NOT_FINITE), count) from None
        return None, True

    def _validate(self, phase: Phase) -> list[float]:
        self.state.model.eval()
        for key in phase.epoch():
            phase.step(key)
        self.state.model.train()
        return self._means(phase)

    def _means(self, phase: Phase) -> list[float]:
        if means := phase.totals.take_means():
            return means
        raise ValueError(
            f"fit: the {'training' if phase is self.training else 'validation'} data gave no batch in epoch "
            f"{self.state.history.epochs + 1}; pass data that can be read once for each epoch"
        )

    def _non_finite(self, finding: str, step: int) -> NonFiniteError:
        history = self.state.history
        kept = "from before that step" if self.state.best is None else f"of epoch {history.best_epoch}, the best"
        error = NonFiniteError(
            f"fit: {finding} at step {step} of epoch {history.epochs + 1}; the model keeps the weights {kept}. "
            "Lower the learning rate, scale the data, or pass clip_grad_norm=1.0"
        )
        error.history, history.stopped = history, "non-finite"
        return error


def _is_true(answer: Any) -> bool:
    """Whether a callback said True, as a bool of any kind. What else it happens to return does not stop the run."""
    return answer is True or (getattr(answer, "dtype", None) == np.bool_ and bool(answer))


def _agree(stopped: str | None) -> str | None:
    """The reason that any rank has to stop."""
    reasons = ("callback", "max_time")
    votes = ranks.join().sum(np.array([stopped == reason for reason in reasons], np.int64))
    return next((reason for reason, count in zip(reasons, votes) if count), None)
