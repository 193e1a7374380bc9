"""Makes an error short to read: the traceback has the user's own lines, and a place in a notebook is a cell."""

from __future__ import annotations

import dis
import functools
import os
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, cast

from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.jit.origins import is_ours, is_users

F = TypeVar("F", bound=Callable[..., Any])

SWITCH = "TAPEGRAD_TRACEBACKS"


def name_of_line(file: str, line: int) -> str:
    """Such as "train.py, line 3". IPython runs a cell from a temporary file, so there it is "Cell In[2], line 3"."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    cell = shell and shell.compile.format_code_name(file)
    return f"{' '.join(cell) if cell else file}, line {line}"


def hide_our_frames(error: BaseException) -> None:
    """Leaves out the frames of tapegrad, and of the libraries that it called. Follow it with a bare `raise`."""
    if current_trace() is not None or os.environ.get(SWITCH) == "full":  # `jit` does it when its trace has ended
        return
    *_, innermost = entries = list(_entries(error.__traceback__))
    if innermost not in _users_part(entries) and not _is_explained(error, innermost):
        vars(error)["_is_explained"] = True
        error.add_note(f"This came from inside tapegrad. To see where, set the environment variable {SWITCH}=full")
    for each in filter(None, (error, error.__cause__, error.__context__)):
        shortened = None
        for entry in reversed(_users_part(_entries(each.__traceback__))):
            shortened = types.TracebackType(shortened, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
        each.__traceback__ = shortened


def _entries(traceback: types.TracebackType | None) -> Iterator[types.TracebackType]:
    while traceback is not None:
        yield traceback
        traceback = traceback.tb_next


def _users_part(entries: Iterable[types.TracebackType]) -> list[types.TracebackType]:
    """The user's frames, and those of the libraries that the user called."""
    kept, is_hidden = [], False
    for entry in entries:
        is_hidden = is_ours(entry.tb_frame) or (is_hidden and not is_users(entry.tb_frame))
        kept += [] if is_hidden else [entry]
    return kept


def _is_explained(error: BaseException, innermost: types.TracebackType) -> bool:
    """Whether tapegrad wrote the error's message, which then names the cause. Python's or NumPy's may not."""
    frame = innermost.tb_frame
    is_raised = is_ours(frame) and dis.opname[frame.f_code.co_code[innermost.tb_lasti]] == "RAISE_VARARGS"
    return vars(error).setdefault("_is_explained", is_raised or not isinstance(error, Exception))


def with_short_errors(function: F) -> F:
    """Decorates a public function whose work goes many calls deep, so that its errors leave those calls out."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise

    return cast(F, call)


class ShortErrors:
    """A `with` block whose errors leave out tapegrad's own frames."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            hide_our_frames(error)
