"""What the tape keeps only for `tg.explore`: the line that made an entry, and in a notebook copies of its data.

Finding a line takes a tenth as long as a small op, and a copy takes memory. So each has an allowance, which a notebook
renews for every cell. A training loop soon uses it up, and from then on pays nothing.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType

from numpy import ndarray

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.recording.interfaces import Line
from tapegrad.backends.arrays.dtypes import Array
from tapegrad.backends.arrays.namespace import DEVICE_ARRAYS

MOST_LINES = 5000
_MOST_BYTES = 16 << 20
_LIBRARIES = ("tapegrad", "numpy", "contextlib", "einops")


@dataclass(slots=True)
class Allowance:
    lines: int = MOST_LINES
    nbytes: int = 0

    def renew(self, cell: object = None) -> None:
        self.lines, self.nbytes = MOST_LINES, _MOST_BYTES


ALLOWANCE = Allowance()
if shell := getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)():
    shell.events.register("pre_run_cell", ALLOWANCE.renew)
    ALLOWANCE.renew()


@contextlib.contextmanager
def keeping() -> Iterator[None]:
    """Gives a block an allowance of its own."""
    earlier = ALLOWANCE.lines, ALLOWANCE.nbytes
    ALLOWANCE.renew()
    try:
        yield
    finally:
        ALLOWANCE.lines, ALLOWANCE.nbytes = earlier


def users_frame() -> FrameType:
    """The innermost frame of the user's code, outside tapegrad and the libraries that only pass a call on."""
    frame = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    return frame


def running_line() -> Line | None:
    if trace := current_trace():
        return trace.running_line()
    ALLOWANCE.lines = max(ALLOWANCE.lines - 1, 0)
    frame = users_frame()
    return frame.f_code, frame.f_lasti


def copy_if_allowed(data: Array) -> Array | None:
    """A copy of an array, or None if it would take more than a quarter of what is left of the allowance."""
    if type(data) not in (ndarray, *DEVICE_ARRAYS) or 4 * data.nbytes > ALLOWANCE.nbytes:
        return None
    ALLOWANCE.nbytes -= data.nbytes
    return data.copy()
