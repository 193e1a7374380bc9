"""What `fit` shows while it runs."""

from __future__ import annotations

import contextlib
import shutil
import sys
from collections.abc import Callable
from typing import Any, TextIO

from tapegrad.nn.parallel import ranks
from tapegrad.nn.training.history import History


def note(message: str, caller: str = "fit") -> None:
    """One line, above the bar if there is one."""
    if ranks.is_first():
        from tqdm import tqdm

        tqdm.write(f"{caller}: {message}", file=sys.stderr)


class _Shared:
    """A stream that the bar shares with the user's prints. It tells the bar of each text before it writes that."""

    def __init__(self, stream: TextIO, make_way: Callable[[str], None]) -> None:
        self._stream, self._make_way = stream, make_way

    def write(self, text: str) -> int:
        self._make_way(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Progress:
    """A bar of plain text, which a notebook shows without any widgets. By default, logs and pipes get none."""

    def __init__(self, wanted: bool | None, history: History, epochs: int | None) -> None:
        self._in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
        self._history, self._epochs = history, epochs
        self._bar: Any = None
        self._is_drawn, self._is_mid_line, self._sharing = True, False, contextlib.ExitStack()
        if ranks.is_first() and (self._in_notebook or sys.stderr.isatty() if wanted is None else wanted):
            from tqdm import tqdm

            layout = "{desc} |{bar:10}| {elapsed}<{remaining}{postfix}" if epochs else "{desc} | {elapsed}{postfix}"
            stream = sys.stdout if self._in_notebook else sys.stderr
            self._bar = tqdm(desc=self._title(), bar_format=layout, file=stream, total=epochs, initial=history.epochs)
            self._bar.ncols = None  # or tqdm would cut the line, even in the middle of a number
            out: Any = _Shared(sys.stdout, self._make_way)
            errors: Any = _Shared(sys.stderr, self._make_way)
            self._sharing.enter_context(contextlib.redirect_stdout(out))
            self._sharing.enter_context(contextlib.redirect_stderr(errors))

    def _title(self) -> str:
        return f"epoch {self._history.epochs}" + (f"/{self._epochs}" if self._epochs else "")

    def _make_way(self, text: str) -> None:
        if text and self._is_drawn:
            self._bar.clear()
        if text:
            self._is_drawn, self._is_mid_line = False, not text.endswith("\n")

    def show(self, fraction: float = 0.0) -> None:
        """`fraction` is how much of the next epoch is done. In a narrow terminal, the last figures are left out."""
        if (bar := self._bar) is None or self._is_mid_line:
            return
        done, figures = self._history.epochs, self._history.summary()
        bar.n, bar.desc = min(done + fraction, self._epochs or done), self._title()
        bar.set_postfix_str(figures, refresh=False)
        while figures and not self._in_notebook and len(str(bar)) >= shutil.get_terminal_size((1000, 0)).columns:
            figures = figures.rpartition(", ")[0]
            bar.set_postfix_str(figures, refresh=False)
        bar.refresh()
        self._is_drawn = True

    def close(self) -> None:
        if self._bar is not None:
            self._sharing.close()
            if self._is_mid_line:
                print(file=self._bar.fp)
            self._is_mid_line = False
            self.show()
            self._bar.close()
