"""When `fit` stops."""

from __future__ import annotations

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tapegrad.nn.training.history import History

_TICK = 0.1  # seconds between updates of the bar


@dataclass
class Limits:
    """The reasons to stop that the history alone decides, so that a resumed run stops where an unbroken one would."""

    epochs: int | None
    patience: int | None
    min_grad_norm: float | None
    tolerance: float | None
    tolerance_epochs: int

    def reached(self, history: History, losses: list[float]) -> str | None:
        done, held = len(losses), self.tolerance_epochs
        if self.tolerance is not None and done >= held and all(x < self.tolerance for x in losses[-held:]):
            return "tolerance"
        if self.min_grad_norm is not None and done and history["grad_norm"][-1] < self.min_grad_norm:
            return "min_grad_norm"
        if self.patience is not None and done - (history.best_epoch or 0) >= self.patience:
            return "patience"
        return "epochs" if self.epochs is not None and done >= self.epochs else None


class Alarm:
    """The loop compares the clock with `due` after each step. One test serves the bar, the time limit and Ctrl-C."""

    def __init__(self, max_time: float | None) -> None:
        self.deadline = math.inf if max_time is None else time.perf_counter() + max_time
        self.due, self.is_interrupted = 0.0, False

    def ring(self) -> str | None:
        """The reason to stop, if there is one."""
        now = time.perf_counter()
        self.due = min(now + _TICK, self.deadline)
        return "interrupt" if self.is_interrupted else "max_time" if now >= self.deadline else None

    @contextlib.contextmanager
    def catching_interrupts(self) -> Iterator[None]:
        """Puts a first Ctrl-C off until the step is over. A second one raises at once."""

        def handle(*_: Any) -> None:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            self.due, self.is_interrupted = 0.0, True

        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
