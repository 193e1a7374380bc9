"""Finds the line of the user's code that a refusal to compile should name."""

from __future__ import annotations

import types

from tapegrad.autograd.jit.origins import is_users
from tapegrad.autograd.recording.short_errors import name_of_line
from tapegrad.backends.compiler.ir.symbols import TraceError


class Refusal(TraceError):
    """A `TraceError` that names its own `line`, since it is found when no traceback leads to the user's code."""

    def __init__(self, message: str, line: str = "") -> None:
        super().__init__(message)
        self.line = line


def place(code: types.CodeType, line: int | None = None) -> str:
    return name_of_line(code.co_filename, line or code.co_firstlineno)


def users_line(traceback: types.TracebackType | None) -> str:
    """Where the innermost of the user's frames in a traceback was."""
    found = ""
    while traceback is not None:
        if is_users(traceback.tb_frame):
            found = place(traceback.tb_frame.f_code, traceback.tb_lineno)
        traceback = traceback.tb_next
    return found
