"""What `fit` shows while it runs."""

from __future__ import annotations

import sys
from typing import Any

from tapegrad.nn.parallel import ranks
from tapegrad.nn.training.history import History


def note(message: str, caller: str = "fit") -> None:
    """One line, above the bar if there is one."""
    if ranks.is_first():
        from tqdm import tqdm

        tqdm.write(f"{caller}: {message}", file=sys.stderr)


class Progress:
    """A bar of plain text, which a notebook shows without any widgets. By default, logs and pipes get none."""

    def __init__(self, wanted: bool | None, history: History, epochs: int | None) -> None:
        in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self._history, self._epochs = history, epochs
        self._bar: Any = None
        if ranks.is_first() and (in_notebook or sys.stderr.isatty() if wanted is None else wanted):
            from tqdm import tqdm

            layout = "{desc} |{bar}| {elapsed}<{remaining}{postfix}" if epochs else "{desc} | {elapsed}{postfix}"
            stream = sys.stdout if in_notebook else sys.stderr
            options: dict[str, Any] = {"ncols": 110} if in_notebook else {"dynamic_ncols": True}
            options |= {"total": epochs, "initial": history.epochs}
            self._bar = tqdm(desc=self._title(), bar_format=layout, file=stream, **options)

    def _title(self) -> str:
        return f"epoch {self._history.epochs}" + (f"/{self._epochs}" if self._epochs else "")

    def show(self, fraction: float = 0.0) -> None:
        """`fraction` is how much of the next epoch is done."""
        if self._bar is not None:
            done = self._history.epochs
            self._bar.n = min(done + fraction, self._epochs or done)
            self._bar.desc = self._title()
            self._bar.set_postfix_str(self._history.summary())

    def close(self) -> None:
        if self._bar is not None:
            self.show()
            self._bar.close()
