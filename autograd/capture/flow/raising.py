"""`raise` and `assert` on a side of a compiled branch: a check, whose message is made from that call's values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from tapegrad.autograd.capture.state.recipes import recipe_for
from tapegrad.autograd.capture.tracebacks import note_line, with_users_lines
from tapegrad.autograd.core.context import current_trace
from tapegrad.autograd.core.tensor import Tensor

if TYPE_CHECKING:
    from tapegrad.autograd.capture.interpreter import Interpreter


def raised_again(
    kind: type[BaseException], args: tuple[Any, ...], attributes: dict[str, Any], lines: list[Any]
) -> BaseException:
    error = kind.__new__(kind, *args)
    error.args = args
    if isinstance(error, SystemExit):
        SystemExit.__init__(error, *args)  # which sets the status
    vars(error).update(attributes, _lines=list(lines))
    return with_users_lines(error)


def compile_raise(interpreter: Interpreter, error: Exception) -> bool:
    """Returns whether the program will raise this error when it gets here."""
    is_in_loop = any(region.is_loop for region in interpreter.outside.regions)
    has_printed = interpreter.effects.reports or any(region.has_calls for region in interpreter.outside.regions)
    if (
        error is not interpreter.raised
        or interpreter.handlers
        or ((has_printed or interpreter.cleanups) and not is_in_loop)
    ):
        return False
    note_line(error, interpreter.frame)
    lines, kind = vars(error).pop("_lines"), type(error)
    operands: list[Tensor] = []
    make = recipe_for(interpreter, (error.args, dict(vars(error))), operands)

    def complain(*values: np.ndarray) -> None:
        args, attributes = make(values)
        raise raised_again(kind, args, attributes, lines)

    current_trace().xp.fail_if(True, complain, *[x._data for x in operands])  # type: ignore[union-attr]
    return True
