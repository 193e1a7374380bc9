"""The epochs of `fit`. A step may take only microseconds, so the loop does next to nothing between two."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from tapegrad.backends.arrays.namespace import OutOfRangeError
from tapegrad.nn.optim.optimizer import Optimizer
from tapegrad.nn.optim.plateau import ReduceLROnPlateau
from tapegrad.nn.optim.scheduler import LRScheduler
from tapegrad.nn.parallel import ranks, streams
from tapegrad.nn.parallel.data_parallel import broadcast_values
from tapegrad.nn.training.batch_steps import NOT_FINITE
from tapegrad.nn.training.frozen import Frozen
from tapegrad.nn.training.history import History
from tapegrad.nn.training.position import Position
from tapegrad.nn.training.progress import Progress, note
from tapegrad.nn.training.resuming import Checkpoint
from tapegrad.nn.training.state import State
from tapegrad.nn.training.stopping import Alarm, Limits
from tapegrad.nn.training.totals import Totals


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
    checkpoint: Checkpoint | None
    position: Position
    frozen: Frozen
    is_parallel: bool

    def run(self, show_progress: bool | None) -> None:
        history = self.state.history
        try:
            # Under MPI, Ctrl-C ends the whole job, as any error does.
            with contextlib.nullcontext() if self.is_parallel else self.alarm.catching_interrupts():
                self._train_and_save(show_progress)
            if self.alarm.is_interrupted:
                raise KeyboardInterrupt
        except KeyboardInterrupt as interrupt:
            vars(interrupt)["history"], history.stopped = history, "interrupt"
            note(f"interrupted after {history.epochs} whole epochs; the KeyboardInterrupt has the .history")
            raise
        if self.is_parallel:
            _agree(None)  # waits until rank 0 has saved

    def _train_and_save(self, show_progress: bool | None) -> None:
        state, history = self.state, self.state.history
        with contextlib.ExitStack() as ending:  # its callbacks run last to first, even if one fails
            ending.callback(self.frozen.finish)
            ending.callback(self._take_best)
            if (checkpoint := self.checkpoint) is not None:
                ending.callback(lambda: checkpoint.write(has_failed=history.stopped in (None, "non-finite")))
            progress = Progress(show_progress, history, self.limits.epochs)
            ending.callback(progress.close)
            if self.limits.patience is not None and history.best_epoch and state.best is None:
                # The run was saved without patience, so the latest weights are the only ones to go back to.
                history.best_epoch, state.best = history.epochs, state.weights()
            self.frozen.train()
            history.stopped = self._epochs(progress)

    def _take_best(self) -> None:
        if self.limits.patience is not None and self.state.best is not None:
            self.state.set_weights(self.state.best)

    def _epochs(self, progress: Progress) -> str:
        """Runs the epochs, and returns the reason that they ended."""
        state, history, limits, checkpoint = self.state, self.state.history, self.limits, self.checkpoint
        columns, losses = list(history.values()), history["loss" if self.validation is None else "val_loss"]
        least = losses[history.best_epoch - 1] if history.best_epoch else math.inf
        stopped, rate = limits.reached(history, losses), None
        if checkpoint is not None and not stopped:
            rate = checkpoint.resume_unfinished(self.training.length)
        while not stopped:
            rate = float(self.optimizer.param_groups[0]["lr"]) if rate is None else rate
            stopped, is_whole = self._train(progress)
            if stopped and not is_whole:
                if checkpoint is not None:
                    checkpoint.keep_unfinished(rate, self.training.length)
                break
            row, rate = [*self._figures(self.training), rate], None
            if self.is_parallel:
                broadcast_values(list(state.model.buffers()))
            if self.validation is not None:
                row += self._validate(self.validation)
            for column, value in zip(columns, row):
                column.append(value)

            if losses[-1] < least:
                least, history.best_epoch = losses[-1], len(losses)
                state.best = None if limits.patience is None else state.weights()
            if isinstance(self.schedule, ReduceLROnPlateau):
                self.schedule.step(losses[-1])
            elif self.schedule is not None and not self.schedule_each_step:
                self.schedule.step()
            try:
                if self.callbacks and self._call_back():
                    stopped = stopped or "callback"
            finally:  # the epoch is done even if a callback fails, and includes what the callbacks have changed
                if checkpoint is not None:
                    checkpoint.keep_epoch()
            if self.is_parallel:
                stopped = _agree(stopped or self.alarm.ring())
                streams.share()
            stopped = "interrupt" if self.alarm.is_interrupted else limits.reached(history, losses) or stopped
        return stopped

    def _call_back(self) -> bool:
        """Whether a callback asks to stop."""
        were_awake = self.frozen.awake()
        answers = [callback(self.state.history) for callback in self.callbacks]
        self.frozen.include(were_awake)
        self.frozen.train()
        return any(map(_is_true, answers))

    def _train(self, progress: Progress) -> tuple[str | None, bool]:
        """Trains to the end of the epoch. Returns any reason to stop, and whether the epoch is whole."""
        epoch, length, step, _ = self.training
        alarm, schedule = self.alarm, self.schedule if self.schedule_each_step else None
        stopped, count = None, self.position.in_epoch
        try:
            for key in epoch():
                count += 1
                step(key)
                if schedule is not None:
                    schedule.step()
                if perf_counter() >= alarm.due:
                    progress.show(count / length if length else 0)
                    stopped = alarm.ring()
                    if stopped and count != length and not self.is_parallel:  # ranks must stop together
                        return stopped, False
        except OutOfRangeError as error:
            if not str(error).startswith(NOT_FINITE):
                raise
            raise self._non_finite(str(error).removeprefix(NOT_FINITE), count) from None
        return stopped, True

    def _validate(self, phase: Phase) -> list[float]:
        self.state.model.eval()
        for key in phase.epoch():
            phase.step(key)
        self.frozen.train()
        return self._figures(phase)

    def _figures(self, phase: Phase) -> list[float]:
        if figures := phase.totals.take_figures():
            return figures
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
